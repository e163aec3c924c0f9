//! The calls that the lowerings of several operators share. Operands and results are row-major.

use rushlight_kernels::quantized::Rescaling;

use super::emitter::Emitter;
use super::operand::{Arg, Operand, SHAPES, args, describe, describe_image};
use super::quantization::Clamp;
use super::reason::{Result, malformed, well_formed};
use crate::DType;
use crate::ir::Tensor;

/// The shape that two others broadcast to.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size =
        |shape: &[usize], dim: usize| (dim + shape.len()).checked_sub(rank).map(|at| shape[at]);
    let common = |dim| match [size(a, dim).unwrap_or(1), size(b, dim).unwrap_or(1)] {
        [1, size] | [size, 1] => Ok(size),
        [a, b] => (a == b).then_some(a).ok_or_else(|| malformed(SHAPES)),
    };
    (0..rank).map(common).collect()
}

impl Emitter<'_> {
    /// An element-wise call of one tensor, which comes before `rest`, with a result of `dtype`.
    pub fn map_to(
        &mut self,
        name: &str,
        x: &Operand,
        rest: Vec<Arg>,
        dtype: DType,
    ) -> Result<Operand> {
        let computed = self.as_computed(x);
        let out = Tensor { dtype, ..computed.tensor.clone() };
        self.call(name, [args![computed], rest].concat(), out)?.reshaped(&x.shape())
    }

    pub fn map(&mut self, name: &str, x: &Operand, rest: Vec<Arg>) -> Result<Operand> {
        self.map_to(name, x, rest, x.dtype())
    }

    /// An element-wise call of two tensors, which `arrange` puts into its arguments.
    pub fn zip_with(
        &mut self,
        name: &str,
        [a, b]: [&Operand; 2],
        dtype: DType,
        arrange: impl FnOnce(Operand, Operand) -> Vec<Arg>,
    ) -> Result<Operand> {
        let shape = common_shape(&a.shape(), &b.shape())?;
        let (mut a, mut b) = (a.with_rank(shape.len())?, b.with_rank(shape.len())?);
        let mut out = describe(dtype, &shape);
        if a.shape() == b.shape() {
            a = self.as_computed(&a);
            b = b.seen_as(Tensor { dtype: b.dtype(), ..a.tensor.clone() })?;
            out = Tensor { dtype, ..a.tensor.clone() };
        }
        self.call(name, arrange(a, b), out)?.reshaped(&shape)
    }

    /// Likewise, with the tensors before `rest`, and a result of their dtype.
    pub fn zip(&mut self, name: &str, pair: [&Operand; 2], rest: Vec<Arg>) -> Result<Operand> {
        self.zip_with(name, pair, pair[0].dtype(), |a, b| [args![a, b], rest].concat())
    }

    pub fn add(&mut self, a: &Operand, b: &Operand) -> Result<Operand> {
        self.zip("aten::add.out", [a, b], args![1])
    }

    pub fn subtract(&mut self, a: &Operand, b: &Operand) -> Result<Operand> {
        self.zip("aten::sub.out", [a, b], args![1])
    }

    pub fn multiply(&mut self, a: &Operand, b: &Operand) -> Result<Operand> {
        self.zip("aten::mul.out", [a, b], args![])
    }

    pub fn select(&mut self, mask: &Operand, a: &Operand, b: &Operand) -> Result<Operand> {
        let shape = common_shape(&mask.shape(), &common_shape(&a.shape(), &b.shape())?)?;
        self.call("aten::where.self_out", args![mask, a, b], describe(a.dtype(), &shape))
    }

    /// Any function of an int8, as a table. Its results saturate.
    pub fn look_up(&mut self, x: &Operand, function: impl Fn(i32) -> i32) -> Result<Operand> {
        let table: Vec<i8> = (-128..128).map(|x| function(x).clamp(-128, 127) as i8).collect();
        if table.iter().copied().eq(-128..=127) {
            return Ok(x.clone());
        }
        self.map("cortex_m::quantized_activation.out", x, args![Operand::constant(&[256], &table)])
    }

    pub fn requantize(&mut self, x: &Operand, by: Rescaling, dtype: DType) -> Result<Operand> {
        if [x.dtype(), dtype] == [DType::I8; 2] {
            return self.look_up(x, |x| by.apply(x));
        }
        let Rescaling { input_zero_point, headroom, requantization, output_zero_point } = by;
        let rest = args![input_zero_point, headroom as i32, requantization, output_zero_point];
        self.map_to("rushlight::requantize.v1", x, rest, dtype)
    }

    /// A fused activation, on floats or on integers that have no scale.
    pub fn clamp(&mut self, x: &Operand, clamp @ Clamp([min, max]): Clamp) -> Result<Operand> {
        let limits = match clamp {
            Clamp::NONE => return Ok(x.clone()),
            Clamp::RELU => return self.map("aten::relu.out", x, args![]),
            _ if x.dtype() == DType::F32 => args![f64::from(min), f64::from(max)],
            _ => args![min as i32, max as i32],
        };
        self.map("aten::hardtanh.out", x, limits)
    }

    /// The input's dimension for each of the result's is in `order`.
    pub fn permute(&mut self, x: &Operand, order: &[usize]) -> Result<Operand> {
        let sizes = x.shape();
        let shape: Vec<_> = order.iter().map(|&dim| sizes[dim]).collect();
        if order.iter().filter(|&&dim| sizes[dim] != 1).is_sorted() {
            return x.reshaped(&shape);
        }
        let is_int8 = x.dtype() == DType::I8;
        let name = if is_int8 { "cortex_m::transpose.out" } else { "aten::permute_copy.out" };
        self.call(name, args![x, order], describe(x.dtype(), &shape))
    }

    pub fn expand(&mut self, x: &Operand, shape: &[usize]) -> Result<Operand> {
        well_formed(common_shape(&x.shape(), shape)? == shape, SHAPES)?;
        x.reshaped(shape).or_else(|_| {
            self.call("aten::expand_copy.out", args![x, shape, false], describe(x.dtype(), shape))
        })
    }

    /// `len` positions along `dim`, from `start` on.
    pub fn narrow(&mut self, x: &Operand, dim: usize, start: usize, len: usize) -> Result<Operand> {
        let mut shape = x.shape();
        well_formed(start.saturating_add(len) <= shape[dim], SHAPES)?;
        if std::mem::replace(&mut shape[dim], len) == len {
            return Ok(x.clone());
        }
        let args = args![x, dim, start, start + len, 1];
        self.call("aten::slice_copy.Tensor_out", args, describe(x.dtype(), &shape))
    }

    /// The positions along `dim` that a list of `indices` names.
    pub fn take(&mut self, x: &Operand, dim: usize, indices: &Operand) -> Result<Operand> {
        let (mut shape, indices) = (x.shape(), indices.reshaped(&[indices.count()])?);
        shape[dim] = indices.count();
        self.call("aten::index_select.out", args![x, dim, indices], describe(x.dtype(), &shape))
    }

    /// `pieces` is not empty, and its first has a dimension `dim`.
    pub fn concatenate(&mut self, mut pieces: Vec<Operand>, dim: usize) -> Result<Operand> {
        let (dtype, mut shape) = (pieces[0].dtype(), pieces[0].shape());
        let mut total = 0;
        for piece in &pieces {
            shape[dim] = piece.shape().get(dim).copied().unwrap_or(0);
            well_formed(piece.shape() == shape, SHAPES)?;
            total += shape[dim];
        }
        shape[dim] = total;
        match pieces.len() {
            1 => Ok(pieces.remove(0)),
            _ => self.call("aten::cat.out", args![pieces, dim], describe(dtype, &shape)),
        }
    }

    /// Adds so many of `value` before and after each dimension.
    pub fn pad(&mut self, x: &Operand, amounts: &[[usize; 2]], value: Arg) -> Result<Operand> {
        let sizes = x.shape().into_iter().zip(amounts);
        let shape: Vec<_> = sizes.map(|(size, [before, after])| before + size + after).collect();
        if shape == x.shape() {
            return Ok(x.clone());
        }
        // An image is padded as the convolution after it sees it, so that the two can be fused.
        let (x, out, order) = match shape[..].try_into() {
            Ok(image) => (x.as_image()?, describe_image(x.dtype(), image), vec![0, 3, 1, 2]),
            _ => (x.clone(), describe(x.dtype(), &shape), (0..shape.len()).collect()),
        };
        let padded = if x.dtype() == DType::I8 && x.rank() == 4 {
            let side = |side: usize| Vec::from_iter(amounts.iter().map(|pair| pair[side] as i64));
            self.call("cortex_m::pad.out", args![x, side(0), side(1), value], out)
        } else {
            let pairs: Vec<_> = order.into_iter().rev().flat_map(|dim| amounts[dim]).collect();
            self.call("aten::constant_pad_nd.out", args![x, &pairs[..], value], out)
        };
        padded?.row_major()
    }
}
