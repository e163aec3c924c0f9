//! `quantized_decomposed`: PyTorch's reference operators for affine quantization.
//!
//! The tensors' own dtypes decide, so the arguments that repeat them are not read.

use rushlight_kernels::affine::{self, Grid, Packing, Spread, Weights};
use rushlight_kernels::tensor::{DType, DTypes};

use super::Kind::{self, Any, OptTensor, Out, Tensor};
use super::aten::operands::{elementwise, exactly};
use super::family::family;
use super::{Args, Call, Result};

const CODES: DTypes = DTypes::of(&[DType::U8, DType::I8, DType::U16, DType::I16, DType::I32]);
const BYTES: DTypes = DTypes::of(&[DType::U8, DType::I8]);
const LOOKUP: &[Kind] = &[Tensor, Tensor, OptTensor, Any, Any, Tensor, Out];
const LOOKUP_AS: &[Kind] = &[Tensor, Tensor, OptTensor, Any, Any, Tensor, Any, Out];

family! {
    "quantized_decomposed::quantize_per_tensor.out"(Tensor, Float, Int, Int, Int, Any, Out)
        for DTypes::FLOAT => |call| quantize::<D>(call, grid(call, 1)?);
    "quantized_decomposed::quantize_per_tensor.Tensor_out"(
        Tensor, Tensor, Tensor, Int, Int, Any, Out,
    ) for DTypes::FLOAT => |call| quantize::<D>(call, computed_grid::<D>(call)?);
    "quantized_decomposed::quantize_per_channel.out"(
        Tensor, Tensor, Tensor, Int, Int, Int, Any, Out,
    ) for DTypes::FLOAT => |call| quantize_each::<D>(call, Spread::Channels(call.int(3)?), 4);
    "quantized_decomposed::quantize_per_token.out"(Tensor, Tensor, Tensor, Int, Int, Any, Out)
        for DTypes::FLOAT => |call| quantize_each::<D>(call, Spread::Tokens, 3);
    "quantized_decomposed::dequantize_per_tensor.out"(
        Tensor, Float, Int, Any, Any, Any, Unused, Out,
    ) for CODES => |call| dequantize::<D>(call, grid(call, 1)?);
    "quantized_decomposed::dequantize_per_tensor.Tensor_out"(
        Tensor, Tensor, Tensor, Any, Any, Any, Unused, Out,
    ) for CODES => |call| dequantize::<D>(call, computed_grid::<D>(call)?);
    "quantized_decomposed::dequantize_per_channel.out"(
        Tensor, Tensor, OptTensor, Int, Any, Any, Any, Unused, Out,
    ) for CODES => |call| dequantize_each::<D>(call, Spread::Channels(call.int(3)?));
    "quantized_decomposed::dequantize_per_token.out"(
        Tensor, Tensor, Tensor, Any, Any, Any, Any, Out,
    ) for CODES => |call| dequantize_each::<D>(call, Spread::Tokens);
    "quantized_decomposed::choose_qparams.Tensor_out"(Tensor, Int, Int, Float, Any, Out, Out)
        for DTypes::FLOAT => choose_per_tensor::<D>;
    "quantized_decomposed::choose_qparams_per_token_asymmetric.out"(Tensor, Any, Out, Out)
        for DTypes::FLOAT => choose_per_token::<D>;
    "quantized_decomposed::add.out"(
        Tensor, Float, Int, Any, Any, Tensor, Float, Int, Any, Any, Float, Int, Int, Int, Out,
    ) for CODES => add::<D>, in_place();
    "quantized_decomposed::embedding_byte.out": LOOKUP for BYTES =>
        |call| embed::<D>(call, Packing::Byte);
    "quantized_decomposed::embedding_byte.dtype_out": LOOKUP_AS for BYTES =>
        |call| embed::<D>(call, Packing::Byte);
    "quantized_decomposed::embedding_4bit.out": LOOKUP for BYTES =>
        |call| embed::<D>(call, Packing::Nibbles);
    "quantized_decomposed::embedding_4bit.dtype_out": LOOKUP_AS for BYTES =>
        |call| embed::<D>(call, Packing::Nibbles);
    "quantized_decomposed::embedding_2bit.out": LOOKUP for BYTES =>
        |call| embed::<D>(call, Packing::Pairs);
    "quantized_decomposed::embedding_2bit.dtype_out": LOOKUP_AS for BYTES =>
        |call| embed::<D>(call, Packing::Pairs);
    "quantized_decomposed::mixed_mm.out"(Tensor, Tensor, Tensor, OptTensor, Out)
        for DTypes::FLOAT => |call| multiply::<D>(call, false);
    "quantized_decomposed::mixed_linear.out"(Tensor, Tensor, Tensor, OptTensor, Any, Out)
        for DTypes::FLOAT => |call| multiply::<D>(call, true);
}

/// The scale at `position` and the zero point after it.
fn grid(args: &Args<'_>, position: usize) -> Result<Grid> {
    Ok(Grid { scale: args.float(position)?, zero_point: args.int(position + 1)? })
}

/// The scale and zero point in the second and third argument, tensors of one element.
fn computed_grid<const D: u32>(args: &Args<'_>) -> Result<Grid> {
    Ok(Grid { scale: args.item::<D>(1)?.to(), zero_point: args.item::<D>(2)?.to() })
}

fn range(args: &Args<'_>, position: usize) -> Result<[i64; 2]> {
    Ok([args.int(position)?, args.int(position + 1)?])
}

fn quantize<const D: u32>(call: &mut Call<'_>, grid: Grid) -> Result<()> {
    let (input, range) = (call.tensor(0)?, range(call, 3)?);
    Ok(affine::quantize::<D>(&input, grid, range, &mut call.out(input.shape())?)?)
}

fn dequantize<const D: u32>(call: &mut Call<'_>, grid: Grid) -> Result<()> {
    let input = call.tensor(0)?;
    Ok(affine::dequantize::<D>(&input, grid, &mut call.out(input.shape())?)?)
}

fn quantize_each<const D: u32>(call: &mut Call<'_>, spread: Spread, range_at: usize) -> Result<()> {
    let (input, scales, zero_points) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    let (range, mut out) = (range(call, range_at)?, call.out(input.shape())?);
    Ok(affine::quantize_each::<D>(&input, spread, [&scales, &zero_points], range, &mut out)?)
}

fn dequantize_each<const D: u32>(call: &mut Call<'_>, spread: Spread) -> Result<()> {
    let (input, scales) = (call.tensor(0)?, call.tensor(1)?);
    let (zero_points, mut out) = (call.optional(2, Args::tensor)?, call.out(input.shape())?);
    Ok(affine::dequantize_each::<D>(&input, spread, &scales, zero_points.as_ref(), &mut out)?)
}

fn choose_per_tensor<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let (input, range, eps) = (call.tensor(0)?, range(call, 1)?, call.float(3)?);
    let (mut scale, mut zero_point) = (call.out(&[1])?, call.output(1)?.into_tensor(&[1])?);
    Ok(affine::choose_per_tensor::<D>(&input, range, eps, [&mut scale, &mut zero_point])?)
}

fn choose_per_token<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    let shape = input.shape().with_size(input.shape().rank().wrapping_sub(1), 1)?;
    let (mut scales, mut zero_points) = (call.out(&shape)?, call.output(1)?.into_tensor(&shape)?);
    Ok(affine::choose_per_token::<D>(&input, [&mut scales, &mut zero_points])?)
}

fn add<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 5], |args, operands, out| {
        let [a, b] = exactly(operands)?;
        let addends = [(a, grid(args, 1)?), (b, grid(args, 6)?)];
        Ok(affine::add::<D>(addends, grid(args, 10)?, range(args, 12)?, out)?)
    })
}

/// The weights at `position`, with their scales and zero points after them.
fn weights<'a, const D: u32>(
    args: &Args<'a>,
    position: usize,
    packing: Packing,
) -> Result<Weights<'a>> {
    let (codes, scales) = (args.tensor(position)?, args.tensor(position + 1)?);
    let zero_points = args.optional(position + 2, Args::tensor)?;
    Ok(Weights::new::<D>(&codes, packing, &scales, zero_points.as_ref())?)
}

fn embed<const D: u32>(call: &mut Call<'_>, packing: Packing) -> Result<()> {
    let (weights, indices) = (weights::<D>(call, 0, packing)?, call.tensor(5)?);
    Ok(weights.embed::<D>(&indices, &mut call.out(&weights.embedded_shape(indices.shape())?)?)?)
}

fn multiply<const D: u32>(call: &mut Call<'_>, transposed: bool) -> Result<()> {
    let (input, weights) = (call.tensor(0)?, weights::<D>(call, 1, Packing::Byte)?);
    let ([count, _], [rows, columns]) = (input.shape().sizes()?, weights.sizes());
    let mut out = call.out(&[count, if transposed { rows } else { columns }])?;
    Ok(weights.multiply::<D>(&input, transposed, &mut out)?)
}
