//! From one type or scale to another.

use rushlight_kernels::quantized::Rescaling;

use super::prelude::*;
use crate::ir::Tensor;

/// The same bytes as another dtype of their width.
fn reinterpret(x: &Operand, dtype: DType) -> Result<Operand> {
    x.seen_as(Tensor { dtype, ..x.tensor.clone() })
}

/// From a byte on the grid `from` to one on `to`, each int8 or uint8, through one table.
fn between_bytes(emitter: &mut Emitter, x: &Operand, by: Rescaling, to: DType) -> Result<Operand> {
    let is_unsigned = x.dtype() == DType::U8;
    let looked_up = emitter.look_up(&reinterpret(x, DType::I8)?, |byte| {
        let result = by.apply(if is_unsigned { (byte as u8).into() } else { byte });
        if to == DType::U8 { (result.clamp(0, 255) as i8).into() } else { result }
    })?;
    reinterpret(&looked_up, to)
}

pub fn rescaling(from: Grid, to: Grid) -> Rescaling {
    Rescaling {
        input_zero_point: from.zero_point,
        headroom: 0,
        requantization: factor(from.scale / to.scale),
        output_zero_point: to.zero_point,
    }
}

/// The int8 grid that has the real values of a uint8 one.
fn signed(grid: Grid) -> Grid {
    Grid { zero_point: grid.zero_point - 128, ..grid }
}

pub fn quantize(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    use DType::{F32, I8, I16, I32, U8};
    let (x, to, dtype) = (node.input(0)?, node.output_grid()?, node.output_dtype()?);
    let mut from_float = |grid: Grid, dtype| {
        emitter.map_to("rushlight::quantize.v1", x, args![grid.scale, grid.zero_point], dtype)
    };
    match (x.dtype(), dtype) {
        (F32, I8 | I16) => from_float(to, dtype),
        (F32, U8) => {
            let bytes = from_float(signed(to), I8)?;
            between_bytes(emitter, &bytes, rescaling(signed(to), to), U8)
        }
        (I8 | U8, I8 | U8) => between_bytes(emitter, x, rescaling(node.grid(0)?, to), dtype),
        (I8 | I16 | I32, I8 | I16 | I32) => {
            emitter.requantize(x, rescaling(node.grid(0)?, to), dtype)
        }
        (from, to) => {
            Err(malformed(format_args!("it cannot take {} to {}", from.name(), to.name())))
        }
    }
}

/// The real values of `x`, which lies on `grid`.
pub fn to_float(emitter: &mut Emitter, x: &Operand, grid: Grid) -> Result<Operand> {
    let (x, grid) = match x.dtype() {
        DType::U8 => {
            (between_bytes(emitter, x, rescaling(grid, signed(grid)), DType::I8)?, signed(grid))
        }
        _ => (x.clone(), grid),
    };
    let max = if x.dtype() == DType::I8 { 127 } else { 32767 };
    let rest = args![grid.scale, grid.zero_point, -max - 1, max, i32::from(x.dtype().code())];
    emitter.map_to("cortex_m::dequantize_per_tensor.out", &x, rest, DType::F32)
}

pub fn dequantize(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    ensure!(
        node.declared(0)?.scales.len() <= 1,
        "its weights have a scale for each channel, and feed a float layer: quantize the whole model, \
         with a representative dataset"
    );
    to_float(emitter, node.input(0)?, node.grid(0)?)
}

pub fn cast(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    emitter.map_to("aten::_to_copy.out", node.input(0)?, args![false, ()], node.output_dtype()?)
}
