//! The layers of TensorFlow Lite that carry state: LSTM and SVDF.
//! `docs/format.md` describes their arguments.
//!
//! Each takes the old state first, and gives the new one as its first output, which may lie over it.

use bytemuck::{Pod, must_cast_slice};
use rushlight_kernels::Error;
use rushlight_kernels::nn::FloatLstm;
use rushlight_kernels::quantized::{
    self, GateWeights, Integer, LstmOperands, LstmScales, RowMajor, Svdf,
};
use rushlight_kernels::tensor::{DType, DTypes, Element};

use super::integer::{has_int16, range, scale};
use crate::ops::Kind::{self, Bool, Float, Int, Out, Tensor};
use crate::ops::cortex_m::elementwise::output_like;
use crate::ops::family::{INT8, INT16, family};
use crate::ops::{Call, Result};
use crate::value::copy_prefix;

const FLOAT32: DTypes = DTypes::of(&[DType::F32]);
const LSTM: &[Kind] = &[
    Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Int, Int, Int, Int, Bool, Out,
    Out,
];
const FLOAT_LSTM: &[Kind] =
    &[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Float, Bool, Out, Out];
const SVDF: &[Kind] = &[
    Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Int, Int, Int, Int, Int, Int, Int, Int, Out,
    Out,
];

family! {
    "rushlight::quantized_lstm.v1": LSTM for INT8 => lstm::<i8, i32, i32>, in_place();
    "rushlight::int16_lstm.v1": LSTM for INT16 => lstm::<i16, i64, [i32; 2]>, in_place();
    "rushlight::float_lstm.v1": FLOAT_LSTM for FLOAT32 => float_lstm, in_place();
    "rushlight::quantized_svdf.v1": SVDF for INT8 =>
        |call| match call.info(0)?.dtype() {
            DType::I16 if has_int16::<D>() => svdf::<i16>(call),
            _ => svdf::<i8>(call),
        },
        in_place();
}

/// The first output, which holds the old state.
fn state<'a, T: Element>(call: &mut Call<'a>) -> Result<&'a mut [T]> {
    let (info, is_in_place) = (call.info(0)?, call.is_output(0)?);
    let state = output_like(call, &info)?;
    if !is_in_place {
        copy_prefix(state, call.data(0)?);
    }
    Ok(state)
}

/// The kernel takes each bias of the type `Stored` as a `Bias`.
fn lstm<T: Integer + Element, Stored: Element + Pod, Bias: Pod>(call: &mut Call<'_>) -> Result<()>
where
    for<'a> RowMajor<'a, Bias>: GateWeights<T>,
{
    let pairs = call.data::<i32>(7)?.as_chunks::<2>().0;
    let &[a, b, c, d, e, f, g, h, i, j, k] = pairs else { return Err(Error::ShapeMismatch.into()) };
    let scales = LstmScales {
        gates: [[a, b, c, d], [e, f, g, h]],
        products: [i, j, k],
        output_zero_point: call.int_as(8)?,
        cell_exponent: call.int_as(9)?,
        cell_limits: [call.int_as(10)?, call.int_as(11)?],
    };
    let weights = [
        RowMajor { weights: call.data(3)?, bias: must_cast_slice(call.data::<Stored>(5)?) },
        RowMajor { weights: call.data(4)?, bias: must_cast_slice(call.data::<Stored>(6)?) },
    ];
    Ok(quantized::lstm(&weights, &scales, call.bool(12)?, lstm_operands(call)?)?)
}

fn float_lstm(call: &mut Call<'_>) -> Result<()> {
    let fours = |position| -> Result<_> {
        let (fours, rest) = call.data::<f32>(position)?.as_chunks();
        Ok(rest.is_empty().then_some(fours).ok_or(Error::ShapeMismatch)?)
    };
    let layer =
        FloatLstm { weights: [fours(3)?, fours(4)?], bias: fours(5)?, clip: call.float(6)? as f32 };
    Ok(layer.run(call.bool(7)?, lstm_operands(call)?)?)
}

fn lstm_operands<'a, T: Element, Cell: Element>(
    call: &mut Call<'a>,
) -> Result<LstmOperands<'a, T, Cell>> {
    let (cells, output) = (state(call)?, call.output(1)?.into_data()?);
    Ok(LstmOperands { input: call.data(1)?, previous: call.data(2)?, cells, output })
}

fn svdf<T: Integer + Element>(call: &mut Call<'_>) -> Result<()> {
    let layer = Svdf::<T> {
        feature_weights: call.data(2)?,
        feature_bias: call.data(3)?,
        time_weights: call.data(4)?,
        bias: call.data(5)?,
        feature_scale: scale(call, 6)?,
        state_zero_point: call.int_as(8)?,
        output_scale: scale(call, 9)?,
        output: range(call, 11)?,
    };
    let (state, output) = (state(call)?, call.output(1)?.into_data()?);
    Ok(quantized::svdf(&layer, call.data(1)?, state, output)?)
}
