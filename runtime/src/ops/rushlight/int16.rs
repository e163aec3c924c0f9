//! The operators on int16 activations. `docs/format.md` describes their arguments.
//!
//! Those that a chain can also run take the same record and constants as it does, in one tensor.

use rushlight_kernels::Error;
use rushlight_kernels::kernel::mixed::{
    Int16Binary, Int16Convolution, Int16Depthwise, Int16GlobalPool, Int16Pool, Int16Unary,
    MixedLayer, Whole,
};
use rushlight_kernels::quantized::int16;
use rushlight_kernels::tensor::{DType, cast_elements_mut};

use super::integer::scale;
use crate::ops::Kind::{Out, Tensor};
use crate::ops::cortex_m::elementwise::output_like;
use crate::ops::family::{INT16, family};
use crate::ops::scratch::{bytes_for, planned_isa};
use crate::ops::{Call, Operator, Result};

/// An operator whose arguments are so many operands, the layer and `out`.
macro_rules! layer {
    ($name:literal, $layer:ident, $operands:literal) => {
        Operator::new($name, [Tensor, Tensor, Tensor, Out].split_at(2 - $operands).1, |call| {
            run(&Whole::<$layer>::read(call.data($operands)?)?, call, $operands)
        })
        .for_dtypes(INT16)
    };
    ($name:literal, $layer:ident with scratch) => {
        layer!($name, $layer, 1).with_scratch(|args, isa| {
            bytes_for(Whole::<$layer>::read(args.data(1)?)?.layer.scratch_words(planned_isa(isa)?))
        })
    };
}

family! {
    + layer!("rushlight::int16_convolution.v1", Int16Convolution with scratch);
    + layer!("rushlight::int16_depthwise_convolution.v1", Int16Depthwise with scratch);
    + layer!("rushlight::int16_global_pool.v1", Int16GlobalPool with scratch);
    + layer!("rushlight::int16_pool.v1", Int16Pool, 1);
    + layer!("rushlight::int16_unary.v1", Int16Unary, 1);
    + layer!("rushlight::int16_binary.v1", Int16Binary, 2);
    "rushlight::int16_matmul.v1"(Tensor, Tensor, Int, Int, Int, Int, Out) for INT16 => matmul;
    "rushlight::int16_softmax.v1"(Tensor, Tensor, Int, Int, Out) for INT16 => softmax;
}

fn run<'a>(
    whole: &Whole<'a, impl MixedLayer<'a>>,
    call: &mut Call<'_>,
    operands: usize,
) -> Result<()> {
    let [from, to] = whole.layer.widths().map(|it| if it == 1 { DType::I8 } else { DType::I16 });
    let mut inputs = [&[][..]; 2];
    for (position, slot) in inputs.iter_mut().enumerate().take(operands) {
        let input = call.raw(position)?;
        Error::DtypeMismatch.unless(input.info().dtype() == from)?;
        *slot = bytemuck::must_cast_slice(input.bytes());
    }
    let output = call.output(0)?;
    Error::DtypeMismatch.unless(output.dtype() == to)?;
    let (output, scratch) = (cast_elements_mut(output.into_bytes())?, call.scratch());
    let scratch = cast_elements_mut(scratch.as_chunks_mut::<4>().0.as_flattened_mut())?;
    Ok(whole.run(inputs, output, scratch)?)
}

fn matmul(call: &mut Call<'_>) -> Result<()> {
    let (left, right, mut output) = (call.info(0)?, call.info(1)?, call.output(0)?);
    let (&[batch, rows, depth], &[_, columns, _]) = (left.sizes(), right.sizes()) else {
        return Err(Error::ShapeMismatch.into());
    };
    Error::ShapeMismatch.unless(right.sizes() == [batch, columns, depth])?;
    output.set_sizes(&[batch, rows, columns])?;
    let is_plain = left.is_contiguous() && right.is_contiguous() && output.info().is_contiguous();
    Error::UnsupportedLayout.unless(is_plain)?;
    let sizes = [rows, columns, depth].map(|size| size as usize);
    let scaling = (scale(call, 2)?, [call.int_as(4)?, call.int_as(5)?]);
    Ok(int16::matmul(sizes, scaling, [call.data(0)?, call.data(1)?], output.into_data()?)?)
}

fn softmax(call: &mut Call<'_>) -> Result<()> {
    let (info, tables) = (&call.info(0)?, call.data::<i16>(1)?.as_chunks().0);
    Error::UnsupportedLayout.unless(info.is_contiguous())?;
    let tables = tables.try_into().or(Err(Error::ShapeMismatch))?;
    let length = info.sizes().last().map_or(1, |&size| size as usize);
    Ok(int16::softmax(scale(call, 2)?, tables, length, call.data(0)?, output_like(call, info)?)?)
}
