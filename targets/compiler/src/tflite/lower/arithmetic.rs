//! Element-wise operators of several tensors, which broadcast as in NumPy.

use rushlight_kernels::quantized::int16::BinaryFunction;
use rushlight_kernels::quantized::{Addend, Rescaling};

use super::prelude::*;
use crate::ir::Binary;
use crate::layers::StockCall;

/// The quantization of an operator on int8 or int16, whose operands lie on `grids`.
fn binary_scales(node: &Node, grids: [Grid; 2], clamp: Clamp) -> Result<layer::BinaryScales> {
    let (element, [a, b], result) = (node.main_dtype()?, grids, node.output_grid()?);
    if element == DType::I16 {
        a.symmetric().and(b.symmetric()).and(result.symmetric())?;
    }
    Ok(layer::BinaryScales {
        element,
        scales: [a.scale, b.scale, result.scale],
        zero_points: grids.map(|grid| grid.zero_point as i8),
        output: clamp.output(result, element),
        round: |real| Some(factor(real)),
    })
}

fn grids(node: &Node) -> Result<[Grid; 2]> {
    Ok([node.grid(0)?, node.grid(1)?])
}

/// A function that [`binary_scales`] has given, whose rounding refuses no factor.
fn rounded(function: Option<Binary>) -> Binary {
    function.expect("every factor has a nearest one")
}

/// If one int8 operand is a single constant, `function` of the two as a table of the other.
fn with_scalar(
    emitter: &mut Emitter,
    pair: [&Operand; 2],
    function: impl Fn(i8, i8) -> i8,
) -> Result<Option<Operand>> {
    let Some(at) = pair.iter().position(|it| it.home.is_none() && it.count() == 1) else {
        return Ok(None);
    };
    let (scalar, other) = (emitter.elements::<i8>(pair[at])?[0], pair[1 - at]);
    emitter
        .look_up(&other.with_rank(pair[at].rank())?, |x| match at {
            0 => function(scalar, x as i8).into(),
            _ => function(x as i8, scalar).into(),
        })
        .map(Some)
}

/// From int8 to int32, in units of `unit / 2^headroom`.
pub fn widening(grid: Grid, headroom: u32, unit: f64) -> Rescaling {
    let requantization = factor(grid.scale / unit);
    Rescaling { input_zero_point: grid.zero_point, headroom, requantization, output_zero_point: 0 }
}

/// From int32 in units of `unit` to `grid`.
pub fn narrowing(unit: f64, grid: Grid) -> Rescaling {
    let (requantization, output_zero_point) = (factor(unit / grid.scale), grid.zero_point);
    Rescaling { input_zero_point: 0, headroom: 0, requantization, output_zero_point }
}

/// The way back from a running int32 sum of int8 values on `input`, each widened to half its steps.
/// TensorFlow Lite Micro starts such a sum as if it had one more term, a stored 0.
pub fn narrowing_of_total(input: Grid, output: Grid) -> Rescaling {
    let input_zero_point = input.zero_point << (Addend::HEADROOM - 1);
    let unit = 2.0 * input.scale / f64::from(1 << Addend::HEADROOM);
    Rescaling { input_zero_point, ..narrowing(unit, output) }
}

pub fn add(emitter: &mut Emitter, node: &Node, subtracts: bool) -> Result<Operand> {
    let (pair @ [a, b], clamp) = (node.pair()?, node.clamp(0)?);
    if !matches!(a.dtype(), DType::I8 | DType::I16) {
        if matches!(clamp, Clamp::NONE | Clamp::RELU) {
            node.cancel_common_scale();
        }
        let result = if subtracts { emitter.subtract(a, b) } else { emitter.add(a, b) }?;
        return emitter.clamp(&result, clamp);
    }
    let mut scales = binary_scales(node, grids(node)?, clamp)?;
    let positive = rounded(scales.sum());
    scales.scales[1] *= if subtracts { -1.0 } else { 1.0 };
    let function = rounded(scales.sum());
    if let (Binary::Add(sum), Binary::Add(signed)) = (positive, function) {
        let apply = |a, b| if subtracts { sum.subtract(a, b) } else { sum.apply(a, b) };
        if let Some(result) = with_scalar(emitter, pair, apply)? {
            return Ok(result);
        }
        // A negative multiplier subtracts, unless a tie then rounds the other way.
        let [right, negated] = [sum, signed].map(|it| it.right.requantization);
        let negates_exactly = (-255..=255)
            .map(|steps| steps << Addend::HEADROOM)
            .all(|value| negated.apply(value) == -right.apply(value));
        if subtracts && !negates_exactly {
            return emitter.zip_with(pair, DType::I8, |emitter, pair, out| {
                // It takes the arguments of a sum.
                let call = StockCall::binary(positive, &pair, None).ok_or(SHAPES)?;
                emitter.call("rushlight::quantized_sub.v1", call.args, out)
            });
        }
    }
    emitter.binary(function, pair, scales.output.limits)
}

pub fn multiply(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (pair @ [a, b], clamp) = (node.pair()?, node.clamp(0)?);
    if !matches!(a.dtype(), DType::I8 | DType::I16) {
        let product = emitter.multiply(a, b)?;
        return emitter.clamp(&product, clamp);
    }
    let scales = binary_scales(node, grids(node)?, clamp)?;
    let (function, limits @ [min, max]) = (rounded(scales.product()), scales.output.limits);
    if let Binary::Multiply(it) = function
        && let Some(result) =
            with_scalar(emitter, pair, |a, b| it.apply(a, b).clamp(min as i8, max as i8))?
    {
        return Ok(result);
    }
    emitter.binary(function, pair, limits)
}

pub fn divide(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (pair, clamp) = (node.pair()?, node.clamp(0)?);
    let quotient = match pair[0].dtype() {
        DType::F32 => emitter.zip("aten::div.out", pair, args![])?,
        DType::I8 => {
            let (a, b, output) = (node.grid(0)?, node.grid(1)?, node.output_grid()?);
            let (scale, [min, max]) =
                (factor(a.scale / (b.scale * output.scale)), clamp.on(output));
            let rest = args![a.zero_point, b.zero_point, scale, output.zero_point, min, max];
            return emitter.zip("rushlight::quantized_div.v1", pair, rest);
        }
        _ => emitter.zip("aten::div.out_mode", pair, args!["trunc"])?,
    };
    emitter.clamp(&quotient, clamp)
}

pub fn floor_divide(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let pair = node.pair()?;
    if pair[0].dtype() != DType::F32 {
        return emitter.zip("aten::div.out_mode", pair, args!["floor"]);
    }
    // PyTorch's floor division works from the remainder, which can give one less.
    let quotient = emitter.zip("aten::div.out", pair, args![])?;
    emitter.map("aten::floor.out", &quotient, args![])
}

/// An operator that PyTorch has too.
pub fn same_as(emitter: &mut Emitter, node: &Node, operator: &str) -> Result<Operand> {
    emitter.zip(operator, node.pair()?, args![])
}

/// `name` is `maximum` or `minimum`.
pub fn extremum(emitter: &mut Emitter, node: &Node, name: &str) -> Result<Operand> {
    let pair = node.pair()?;
    if pair[0].dtype() != DType::I8 {
        return same_as(emitter, node, &format!("aten::{name}.out"));
    }
    match with_scalar(emitter, pair, if name == "maximum" { i8::max } else { i8::min })? {
        Some(result) => Ok(result),
        None => same_as(emitter, node, &format!("cortex_m::{name}.out")),
    }
}

pub fn squared_difference(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    const HEADROOM: u32 = 7;
    let pair @ [a, b] = node.pair()?;
    if a.dtype() == DType::I16 {
        let scales = binary_scales(node, grids(node)?, Clamp::NONE)?;
        let [a, b, result] = scales.scales;
        let unit = 2.0 * a.max(b);
        let factors = [a / unit, b / unit, unit * unit / result];
        let function = rounded(scales.in_int16(BinaryFunction::SquaredDifference, factors));
        return emitter.binary(function, pair, scales.output.limits);
    } else if a.dtype() != DType::I8 {
        let difference = emitter.subtract(a, b)?;
        return emitter.multiply(&difference, &difference);
    }
    let unit = 2.0 * node.grid(0)?.scale.max(node.grid(1)?.scale);
    let a = emitter.requantize(a, widening(node.grid(0)?, HEADROOM, unit), DType::I32)?;
    let b = emitter.requantize(b, widening(node.grid(1)?, HEADROOM, unit), DType::I32)?;
    let difference = emitter.subtract(&a, &b)?;
    let square = emitter.multiply(&difference, &difference)?;
    let unit = unit * unit / f64::from(1 << (2 * HEADROOM));
    emitter.requantize(&square, narrowing(unit, node.output_grid()?), DType::I8)
}

/// The grid that the int8 terms of an `ADD_N` are added on. TensorFlow Lite Micro knows only terms that
/// all have one. Others are added on the coarsest of their scales.
fn common_grid(node: &Node) -> Result<Grid> {
    let grids = (0..node.inputs.len()).map(|index| node.grid(index)).collect::<Result<Vec<_>>>()?;
    Ok(match grids.iter().all(|grid| grid.is_near(grids[0])) {
        true => grids[0],
        false => Grid { scale: grids.iter().map(|it| it.scale).fold(0.0, f64::max), zero_point: 0 },
    })
}

pub fn add_n(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let common = (node.input(0)?.dtype() == DType::I8).then(|| common_grid(node)).transpose()?;
    let mut total: Option<Operand> = None;
    for (index, mut term) in node.all()?.into_iter().enumerate() {
        if let Some(common) = common {
            let rescaling = widening(node.grid(index)?, Addend::HEADROOM, 2.0 * common.scale);
            term = emitter.requantize(&term, rescaling, DType::I32)?;
        }
        total = Some(total.map_or(Ok(term.clone()), |total| emitter.add(&total, &term))?);
    }
    let total = total.ok_or_else(|| malformed("it lacks an input"))?;
    let Some(common) = common else { return Ok(total) };
    emitter.requantize(&total, narrowing_of_total(common, node.output_grid()?), DType::I8)
}

/// `relation` is PyTorch's name for it, such as `lt`.
pub fn compare(emitter: &mut Emitter, node: &Node, relation: &str) -> Result<Operand> {
    let [mut a, mut b] = node.pair()?.map(Operand::clone);
    node.cancel_common_scale();
    if a.dtype() == DType::I8 && node.declared(0)?.has_scale() {
        // Real values are compared in 256ths, so that two steps of a finer scale can be equal.
        let grids = [node.grid(0)?, node.grid(1)?];
        if grids[0] != grids[1] || grids[0].scale < 2.0 / 256.0 {
            a = emitter.requantize(&a, widening(grids[0], 8, 1.0), DType::I32)?;
            b = emitter.requantize(&b, widening(grids[1], 8, 1.0), DType::I32)?;
        }
    }
    let name = format!("aten::{relation}.Tensor_out");
    emitter.zip_with([&a, &b], DType::Bool, |emitter, [a, b], out| {
        emitter.call(&name, args![a, b], out)
    })
}

pub fn select(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let chosen = node.input(1)?;
    emitter.select(node.input_of(0, DType::Bool)?, chosen, node.input_of(2, chosen.dtype())?)
}

pub fn prelu(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let x = node.input(0)?;
    let slopes = node.weights(1, x.dtype())?;
    if x.dtype() == DType::F32 {
        let is_negative = emitter.map_to("aten::lt.Scalar_out", x, args![0], DType::Bool)?;
        let product = emitter.multiply(x, slopes)?;
        return emitter.select(&is_negative, &product, x);
    }
    let (input, slope, output) = (node.grid(0)?, node.grid(1)?, node.output_grid()?);
    if x.dtype() == DType::I16 {
        // Its slopes are int8.
        let symmetric = Grid { zero_point: 0, ..slope };
        let scales = binary_scales(node, [input, symmetric], Clamp::NONE)?;
        let slopes = emitter.convert(slopes, slope, symmetric, DType::I16)?;
        let factors = [1.0, 0.0, slope.scale].map(|it| input.scale * it / output.scale);
        let function = rounded(scales.in_int16(BinaryFunction::Prelu, factors));
        return emitter.binary(function, [x, &slopes], scales.output.limits);
    }
    let [positive, negative] = [1.0, slope.scale].map(|it| factor(input.scale * it / output.scale));
    let rest = args![input.zero_point, slope.zero_point, positive, negative, output.zero_point];
    emitter.zip("rushlight::quantized_prelu.v1", [x, slopes], rest)
}
