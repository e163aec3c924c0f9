//! The calls and the layers that the lowerings of several operators share. Operands and results are row-major.

use rushlight_kernels::quantized::Rescaling;

use super::emitter::{Emitter, check_size};
use super::operand::{Arg, Operand, SHAPES, args, describe, describe_image};
use super::quantization::Clamp;
use super::reason::{Result, malformed, well_formed};
use crate::DType;
use crate::builder::layer;
use crate::ir::{Binary, Layer, Tensor};
use crate::layers::StockCall;

pub const INT16_LIMITS: &str = "in int16 a layer may have 65,535 rows, columns and pooled elements, and \
    512 MiB a tensor: divide the input";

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
    /// The stock call of a layer, which the imported program runs until it is optimized.
    pub fn spell(
        &self,
        layer: &Layer,
        mut operands: Vec<Operand>,
        is_depthwise: bool,
    ) -> Result<StockCall<Operand>> {
        if layer.element == DType::I16 {
            self.spend(4 * layer.filter().map_or(0, |it| it.weights.len()) as u64)?;
            // Its operator takes the bytes in any shape.
            operands.iter_mut().for_each(|operand| *operand = self.as_computed(operand));
        }
        let input = operands[0].tensor.clone();
        Ok(StockCall::of(layer, operands, &input, is_depthwise).ok_or(INT16_LIMITS)?)
    }

    /// Runs a layer that has no weights.
    pub fn layer(&mut self, layer: &Layer, operands: Vec<Operand>, out: Tensor) -> Result<Operand> {
        let call = self.spell(layer, operands, false)?;
        self.call(&call.operator, call.args, out)
    }

    /// A function of two integer tensors, which is held to `limits` if it is a product in int8.
    pub fn binary(
        &mut self,
        function: Binary,
        pair: [&Operand; 2],
        limits: [i32; 2],
    ) -> Result<Operand> {
        let [a, b] = pair.map(Operand::shape);
        let shape = common_shape(&a, &b)?;
        let out = describe(pair[0].dtype(), &shape);
        check_size(&out)?;
        let (layer, sources) = layer::binary(&shape, [&a, &b], function);
        if layer.element == DType::I16 {
            let operands = sources.iter().map(|it| match it.is_expanded {
                true => self.expand(pair[it.operand], &shape),
                false => Ok(pair[it.operand].clone()),
            });
            let operands = operands.collect::<Result<_>>()?;
            return self.layer(&layer, operands, out);
        }
        let is_limited = matches!(function, Binary::Multiply(_)) && limits != [-128, 127];
        self.zip_with(pair, DType::I8, |emitter, pair, out| {
            if is_limited || sources.iter().any(|it| it.is_expanded) {
                let call = StockCall::binary(function, &pair, Some(limits)).ok_or(SHAPES)?;
                return emitter.call(&call.operator, call.args, out);
            }
            emitter.layer(&layer, sources.map(|it| pair[it.operand].clone()).into(), out)
        })
    }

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

    /// An element-wise function of two tensors. `call` gets them with one rank, and its result's description.
    pub fn zip_with(
        &mut self,
        [a, b]: [&Operand; 2],
        dtype: DType,
        call: impl FnOnce(&mut Self, [Operand; 2], Tensor) -> Result<Operand>,
    ) -> Result<Operand> {
        let shape = common_shape(&a.shape(), &b.shape())?;
        let (mut a, mut b) = (a.with_rank(shape.len())?, b.with_rank(shape.len())?);
        let mut out = describe(dtype, &shape);
        if a.shape() == b.shape() {
            a = self.as_computed(&a);
            b = b.seen_as(Tensor { dtype: b.dtype(), ..a.tensor.clone() })?;
            out = Tensor { dtype, ..a.tensor.clone() };
        }
        call(self, [a, b], out)?.reshaped(&shape)
    }

    /// An element-wise call of two tensors, which come before `rest`, with a result of their dtype.
    pub fn zip(&mut self, name: &str, pair: [&Operand; 2], rest: Vec<Arg>) -> Result<Operand> {
        self.zip_with(pair, pair[0].dtype(), |emitter, [a, b], out| {
            emitter.call(name, [args![a, b], rest].concat(), out)
        })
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
        let table = std::array::from_fn(|at| function(at as i32 - 128).clamp(-128, 127) as i8);
        if table.iter().copied().eq(-128..=127) {
            return Ok(x.clone());
        }
        let computed = self.as_computed(x);
        let out = computed.tensor.clone();
        self.layer(&layer::look_up(&x.shape(), table), vec![computed], out)?.reshaped(&x.shape())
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
