//! The decoders of the operators whose output lies in memory as their input does.

use bytemuck::{must_cast, must_cast_ref};
use rushlight_kernels::Error;
use rushlight_kernels::quantized::{self, Requantization, Softmax};
use rushlight_kernels::tensor::DType::{self, F32, I8};

use super::ends;
use crate::ops::cortex_m::{add, elementwise};
use crate::ops::decoder::{Constants, Decoder, Words};
use crate::ops::{Args, Result};

/// `values`, and zeros after them.
fn pack<const N: usize>(values: [i32; N]) -> Words {
    must_cast::<[i32; 13], _>(core::array::from_fn(|at| values.get(at).copied().unwrap_or(0)))
}

#[inline(always)]
fn unpack<const N: usize>(words: &Words) -> &[i32; N] {
    must_cast_ref::<_, [i32; 13]>(words).first_chunk().unwrap_or(&[0; N])
}

/// Fails unless the output is laid out as the first argument is, and the two have these dtypes.
fn check_alike(args: &Args<'_>, output: usize, dtypes: [DType; 2]) -> Result<()> {
    let [input, output] = ends(args, output, dtypes)?;
    Ok(Error::OutputShape.unless(add::is_laid_out_as(&output, &input))?)
}

/// Fails unless the output is what the operands at these positions broadcast to.
fn check_pair(args: &Args<'_>, positions: [usize; 2], output: usize) -> Result<()> {
    let (whole, [_, output]) = (add::broadcast(args, positions)?, ends(args, output, [I8; 2])?);
    Ok(Error::OutputShape.unless(add::is_laid_out_as(&output, &whole))?)
}

pub(in crate::ops) const ADD: &Decoder = &Decoder::new(
    |args, output| check_pair(args, [0, 4], output).and(add::numbers(args).map(pack)),
    |words, operands| {
        let [left, right] = operands.inputs;
        Ok(quantized::add(&add::sum(unpack(words))?, left, right, operands.output)?)
    },
)
.with_second_input(4);

pub(in crate::ops) const MULTIPLY: &Decoder = &Decoder::new(
    |args, output| check_pair(args, [0, 2], output).and(elementwise::numbers(args).map(pack)),
    |words, operands| {
        let ([left, right], product) = (operands.inputs, elementwise::product(unpack(words))?);
        Ok(quantized::multiply(&product, left, right, operands.output)?)
    },
)
.with_second_input(2);

pub(in crate::ops) const ACTIVATION: &Decoder = &Decoder::new(
    |args, output| {
        check_alike(args, output, [I8; 2])?;
        Ok(pack([Constants::of(args).offset::<i8>(args.data(1)?, 256)? as i32]))
    },
    |words, operands| {
        let table = operands.constants.get(words[0], 256)?.first_chunk();
        let table = table.ok_or(Error::ShapeMismatch)?;
        Ok(quantized::look_up(table, operands.inputs[0], operands.output)?)
    },
);

pub(in crate::ops) const SOFTMAX: &Decoder = &Decoder::new(
    |args, output| {
        check_alike(args, output, [I8; 2])?;
        let (layer, length) = elementwise::softmax_layer(args, &args.info(0)?)?;
        Ok(pack([layer.scale.multiplier, layer.scale.shift, layer.least_difference, length as i32]))
    },
    |words, operands| {
        let &[multiplier, shift, least_difference, length] = unpack(words);
        let layer = Softmax { scale: Requantization { multiplier, shift }, least_difference };
        Ok(quantized::softmax::<true>(&layer, length as usize, operands.input()?, operands.output)?)
    },
);

/// The two words of the scale, the zero point and the limits of a conversion from or to int8.
fn conversion(args: &Args<'_>, output: usize, dtypes: [DType; 2]) -> Result<Words> {
    check_alike(args, output, dtypes)?;
    Error::UnsupportedDtype.unless(args.dtype(5)? == I8)?;
    let ([low, high], mut rest) = (must_cast(args.float(1)?), [0; 3]);
    args.words(2, &mut rest)?;
    Ok(pack([low, high, rest[0], rest[1], rest[2]]))
}

pub(in crate::ops) const QUANTIZE: &Decoder = &Decoder::new(
    |args, output| conversion(args, output, [F32, I8]),
    |words, operands| {
        let &[low, high, zero_point, min, max] = unpack(words);
        let input = bytemuck::try_cast_slice(operands.input()?).map_err(|_| Error::Misaligned)?;
        let scale = must_cast([low, high]);
        Ok(quantized::quantize(scale, zero_point, [min, max], input, operands.output)?)
    },
);

pub(in crate::ops) const DEQUANTIZE: &Decoder = &Decoder::new(
    |args, output| conversion(args, output, [I8, F32]),
    |words, operands| {
        let (&[low, high, zero_point], input) = (unpack(words), operands.input()?);
        let output =
            bytemuck::try_cast_slice_mut(operands.output).map_err(|_| Error::Misaligned)?;
        Ok(quantized::dequantize(must_cast([low, high]), zero_point, input, output)?)
    },
);
