//! Writes the graphs that a PT2E quantizer leaves: `dequantize`, float operators and `quantize`.

use fastrand::Rng;
use rushlight_compiler::{Argument, DType, MethodBuilder, Tensor, ValueId};

/// A float tensor.
#[derive(Clone)]
pub struct Real {
    pub id: ValueId,
    pub sizes: Vec<i32>,
}

/// A scale and a zero point.
pub type Grid = (f64, i64);

/// The dtypes of a program's activations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Int8,
    Int16,
    /// Each has either.
    Mixed,
}

pub struct Net<'a> {
    pub method: &'a mut MethodBuilder,
    pub random: Rng,
    pub precision: Precision,
}

pub fn ints(sizes: &[i32]) -> Vec<i64> {
    sizes.iter().map(|&size| size.into()).collect()
}

fn numel(sizes: &[i32]) -> usize {
    sizes.iter().product::<i32>() as usize
}

impl Net<'_> {
    pub fn size(&mut self, sizes: std::ops::RangeInclusive<i32>) -> i32 {
        self.random.i32(sizes)
    }

    pub fn sizes(&mut self, rank: usize) -> Vec<i32> {
        (0..rank).map(|_| self.size(1..=6)).collect()
    }

    pub fn grid(&mut self) -> Grid {
        (0.01 + 0.03 * self.random.f64(), self.random.i64(-100..100))
    }

    /// Calls `aten::NAME` into a tensor of these sizes.
    pub fn call(&mut self, name: &str, arguments: &[&dyn Argument], sizes: &[i32]) -> Real {
        Real { id: self.call_as(DType::F32, name, arguments, sizes), sizes: sizes.to_vec() }
    }

    /// Likewise for a result of any dtype.
    pub fn call_as(
        &mut self,
        dtype: DType,
        name: &str,
        arguments: &[&dyn Argument],
        sizes: &[i32],
    ) -> ValueId {
        self.method.compute(&format!("aten::{name}"), arguments, Tensor::new(dtype, sizes))
    }

    /// Likewise for an operator whose further results nothing reads.
    pub fn call_with(
        &mut self,
        name: &str,
        arguments: &[&dyn Argument],
        sizes: &[i32],
        others: &[Tensor],
    ) -> Real {
        let outs = [Tensor::new(DType::F32, sizes)].into_iter().chain(others.iter().cloned());
        let outs: Vec<_> = outs.map(|tensor| self.method.tensor(tensor)).collect();
        self.method.call(&format!("aten::{name}"), arguments, &outs);
        Real { id: outs[0], sizes: sizes.to_vec() }
    }

    /// Calls an operator that keeps the sizes of its first argument.
    pub fn map(&mut self, name: &str, x: &Real, rest: &[&dyn Argument]) -> Real {
        self.call(name, &[&[&x.id as &dyn Argument], rest].concat(), &x.sizes)
    }

    /// The dtype of an activation, and a grid for it that covers the range of this one of int8.
    pub fn activation(&mut self, (scale, zero_point): Grid) -> (DType, Grid) {
        match self.precision {
            Precision::Int8 => (DType::I8, (scale, zero_point)),
            Precision::Mixed if self.random.bool() => (DType::I8, (scale, zero_point)),
            _ => (DType::I16, (scale * (128 + zero_point.abs()) as f64 / 32767.0, 0)),
        }
    }

    /// Calls `quantize_per_tensor` or `dequantize_per_tensor` for codes of `dtype`.
    fn convert(
        &mut self,
        x: ValueId,
        (dtype, (scale, zero_point)): (DType, Grid),
        out: Tensor,
        is_dequantize: bool,
    ) -> ValueId {
        let (max, code) =
            (if dtype == DType::I8 { 127i64 } else { 32767 }, i64::from(dtype.code()));
        let arguments: [&dyn Argument; 7] =
            [&x, &scale, &zero_point, &(-max - 1), &max, &code, &()];
        let name = format!(
            "quantized_decomposed::{}quantize_per_tensor.out",
            if is_dequantize { "de" } else { "" }
        );
        self.method.compute(&name, &arguments[..6 + usize::from(is_dequantize)], out)
    }

    pub fn quantize_as(&mut self, x: &Real, codes: (DType, Grid)) -> ValueId {
        self.convert(x.id, codes, Tensor::new(codes.0, &x.sizes), false)
    }

    pub fn dequantize_as(&mut self, id: ValueId, sizes: &[i32], codes: (DType, Grid)) -> Real {
        Real {
            id: self.convert(id, codes, Tensor::new(DType::F32, sizes), true),
            sizes: sizes.to_vec(),
        }
    }

    pub fn quantize(&mut self, x: &Real, grid: Grid) -> ValueId {
        self.quantize_as(x, (DType::I8, grid))
    }

    pub fn dequantize(&mut self, codes: ValueId, sizes: &[i32], grid: Grid) -> Real {
        self.dequantize_as(codes, sizes, (DType::I8, grid))
    }

    pub fn rounded(&mut self, x: &Real, grid: Grid) -> Real {
        let activation = self.activation(grid);
        let codes = self.quantize_as(x, activation);
        self.dequantize_as(codes, &x.sizes, activation)
    }

    /// A dequantized input whose dimensions lie in any order.
    pub fn input_on(&mut self, sizes: &[i32], grid: Grid) -> Real {
        let mut order: Vec<u8> = (0..sizes.len() as u8).collect();
        self.random.shuffle(&mut order);
        let activation = self.activation(grid);
        let codes = self.method.input(Tensor::new(activation.0, sizes).dim_order(&order));
        self.dequantize_as(codes, sizes, activation)
    }

    pub fn input(&mut self, sizes: &[i32]) -> Real {
        let grid = self.grid();
        self.input_on(sizes, grid)
    }

    /// A float constant with elements from `low` to `high`.
    pub fn floats(&mut self, sizes: &[i32], [low, high]: [f32; 2]) -> Tensor {
        let values = (0..numel(sizes)).map(|_| low + (high - low) * self.random.f32());
        Tensor::of(sizes, &Vec::from_iter(values))
    }

    pub fn codes(&mut self, sizes: &[i32]) -> ValueId {
        let codes = Vec::from_iter((0..numel(sizes)).map(|_| self.random.i8(-127..)));
        self.method.value(Tensor::of(sizes, &codes))
    }

    /// Dequantized weights, with one scale or with one for each position along `axis`.
    pub fn weights(&mut self, sizes: &[i32], axis: usize) -> Real {
        let (codes, count) = (self.codes(sizes), sizes[axis]);
        if self.random.u8(..3) == 0 {
            return self.dequantize(codes, sizes, (0.004, 0));
        }
        let (scales, zeros) = (
            self.floats(&[count], [0.001, 0.006]),
            Tensor::of(&[count], &vec![0i64; count as usize]),
        );
        self.per_channel(codes, sizes, axis as i64, [&scales, &zeros])
    }

    /// Dequantizes weights, given their scales and their zero points along `axis`.
    pub fn per_channel(
        &mut self,
        codes: ValueId,
        sizes: &[i32],
        axis: i64,
        [scales, zeros]: [&dyn Argument; 2],
    ) -> Real {
        const NAME: &str = "quantized_decomposed::dequantize_per_channel.out";
        let arguments: [&dyn Argument; 8] = [&codes, scales, zeros, &axis, &-127, &127, &1, &()];
        let id = self.method.compute(NAME, &arguments, Tensor::new(DType::F32, sizes));
        Real { id, sizes: sizes.to_vec() }
    }

    pub fn permute(&mut self, x: &Real, order: &[i32]) -> Real {
        let sizes = Vec::from_iter(order.iter().map(|&dim| x.sizes[dim as usize]));
        self.call("permute_copy.out", &[&x.id, &ints(order)], &sizes)
    }

    /// A call, or as ExecuTorch has it, another tensor in the same bytes.
    pub fn reshape(&mut self, x: &Real, sizes: &[i32]) -> Real {
        if self.random.bool() {
            return self.call("view_copy.out", &[&x.id, &ints(sizes)], sizes);
        }
        Real {
            id: self.method.view(x.id, 0, Tensor::new(DType::F32, sizes)),
            sizes: sizes.to_vec(),
        }
    }

    /// Nothing, or an activation that a layer's limits can hold.
    pub fn clamp(&mut self, x: Real) -> Real {
        match self.random.u8(..4) {
            0 => self.map("relu.out", &x, &[]),
            1 => self.map("hardtanh.out", &x, &[&0.25, &2.0]),
            _ => x,
        }
    }

    pub fn batch_norm(&mut self, x: &Real) -> Real {
        let [gain, offset, mean, variance] = [[-2.0, 2.0], [-1.0, 1.0], [-1.0, 1.0], [0.5, 2.0]]
            .map(|range| self.floats(&x.sizes[1..2], range));
        let arguments: [&dyn Argument; 7] = [&x.id, &gain, &offset, &mean, &variance, &0.1, &1e-5];
        let unused = [(); 2].map(|()| Tensor::new(DType::F32, &[0]));
        self.call_with("_native_batch_norm_legit_no_training.out", &arguments, &x.sizes, &unused)
    }

    /// A 3 by 3 convolution that keeps the shape.
    pub fn same_convolution(&mut self, x: &Real, weights: ValueId) -> Real {
        self.map(
            "convolution.out",
            x,
            &[&weights, &(), &[1, 1], &[1, 1], &[1, 1], &false, &[0, 0], &1],
        )
    }
}
