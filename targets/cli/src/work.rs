//! The work that an instruction asks for, from its operands' shapes.

use std::collections::HashMap;
use std::iter;
use std::ops::AddAssign;

use rushlight::kernels::chain::{LayerRecord, StepRecord};
use rushlight::kernels::kernel::legacy::{
    FoldedConvolution, LinearChain, PackedConvolution, PackedDepthwise,
};
use rushlight::kernels::quantized::Filter;
use rushlight::{MethodInfo, Program};
use rushlight_compiler::selection::chain_at;
use serde::Serialize;

use crate::instruction::{arguments, instruction_name, results};
use crate::value::Owned;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Work {
    /// Multiply-accumulates of a convolution or a matrix product, padding included.
    pub macs: u64,
    /// The sizes of the tensors that go in, weights included.
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Work {
    /// That of one step of a chain. Its constants are not counted among the bytes that it reads.
    pub fn of_step(step: &StepRecord, layer: &LayerRecord) -> Self {
        let bytes_read = layer.read(step).iter().map(|&(_, len)| len as u64).sum();
        Self { macs: layer.macs(step), bytes_read, bytes_written: layer.written_bytes(step) as u64 }
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.macs = self.macs.saturating_add(other.macs);
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
    }
}

/// The MACs of each of the method's instructions once, at the sizes that it declares.
pub fn static_macs(program: Program<'_>, method: &MethodInfo<'_>) -> u64 {
    let shapes = Shapes::new(program, *method);
    (0..method.instruction_count())
        .fold(0, |sum, index| sum.saturating_add(shapes.work(index).macs))
}

/// The sizes of a method's tensors: the last that were seen, or else the declared ones.
pub struct Shapes<'a> {
    program: Program<'a>,
    method: MethodInfo<'a>,
    seen: HashMap<u32, Vec<u32>>,
}

impl<'a> Shapes<'a> {
    pub fn new(program: Program<'a>, method: MethodInfo<'a>) -> Self {
        Self { program, method, seen: HashMap::new() }
    }

    pub fn update(&mut self, indices: &[u32], values: &[Owned]) {
        for (&index, value) in indices.iter().zip(values) {
            if let Owned::Tensor(array) = value {
                self.seen.insert(index, array.tensor().info().sizes().to_vec());
            }
        }
    }

    fn sizes(&self, value: u32) -> Option<&[u32]> {
        let declared = self.method.tensor(value).ok()?.info.sizes();
        Some(self.seen.get(&value).map_or(declared, Vec::as_slice))
    }

    fn bytes(&self, value: u32) -> Option<u64> {
        Some(
            numel(self.sizes(value)?) * self.method.tensor(value).ok()?.info.dtype().width() as u64,
        )
    }

    pub fn work(&self, index: u32) -> Work {
        let written = results(&self.method, index);
        let read =
            arguments(&self.method, index).into_iter().filter(|value| !written.contains(value));
        Work {
            macs: self.macs(index).unwrap_or(0),
            bytes_read: read.filter_map(|value| self.bytes(value)).sum(),
            bytes_written: written.iter().filter_map(|&value| self.bytes(value)).sum(),
        }
    }

    fn macs(&self, index: u32) -> Option<u64> {
        if let Some(chain) = chain_at(&self.program, &self.method, index) {
            return Some(
                chain.steps(0).map(|(step, layer)| layer.macs(step)).fold(0, u64::saturating_add),
            );
        }
        let (name, args) = (instruction_name(&self.method, index), arguments(&self.method, index));
        let operand = |position: usize| self.sizes(*args.get(position)?);
        let out = self.sizes(*results(&self.method, index).first()?)?;
        // Each element of `image` meets the weights of its own channel.
        let channels = if name.contains("_nhwc") { 3 } else { 1 };
        let convolution = |image: &[u32]| {
            Some(numel(image) * numel(operand(1)?).checked_div((*image.get(channels)?).into())?)
        };
        let product = |left: &[u32]| Some(numel(out) * u64::from(*left.last()?));
        match name.split_once("::")?.1.split('.').next()?.trim_end_matches("_nhwc") {
            "convolution" if self.is_true(*args.get(6)?) => convolution(operand(0)?),
            "quantized_transpose_conv2d" => convolution(operand(0)?),
            "convolution" | "quantized_conv2d" | "quantized_depthwise_conv2d" => convolution(out),
            "mm"
            | "bmm"
            | "linear"
            | "mixed_mm"
            | "mixed_linear"
            | "quantized_linear"
            | "packed_linear"
            | "quantized_batch_matmul" => product(operand(0)?),
            "lstm" | "gru" => {
                let weights = numel(operand(2)?).saturating_add(numel(operand(3)?));
                Some(numel(out.split_last()?.1).saturating_mul(weights))
            }
            layer @ ("quantized_lstm" | "int16_lstm" | "float_lstm" | "quantized_svdf") => {
                // Each row of the input meets both sets of weights.
                let first = if layer == "quantized_svdf" { 2 } else { 3 };
                let weights = numel(operand(first)?).saturating_add(numel(operand(4)?));
                Some(numel(operand(1)?.split_last()?.1).saturating_mul(weights))
            }
            "addmm" => product(operand(1)?),
            layer => self.first_release_macs(layer, *args.get(1)?, out),
        }
    }

    /// The MACs of a layer whose constants 0.1.0 put into one tensor of words.
    fn first_release_macs(&self, layer: &str, constants: u32, out: &[u32]) -> Option<u64> {
        let bytes = self.program.tensor_data(&self.method.tensor(constants).ok()?).ok()??;
        let words = bytemuck::try_cast_slice(bytes).ok()?;
        let depth = |filter: Filter| filter.weights.len().checked_div(filter.shifts.len());
        let (times, each) = match layer {
            "folded_conv2d" | "folded_depthwise_conv2d" => (
                numel(out),
                depth(FoldedConvolution::read(words, layer.contains("depthwise")).ok()?.filter)?,
            ),
            "packed_depthwise_conv2d" => {
                (numel(out), depth(PackedDepthwise::read(words).ok()?.filter)?)
            }
            "packed_conv2d" => {
                let mut layer = PackedConvolution::read(words).ok()?;
                let parts = iter::from_fn(|| layer.pop().ok()?).map(|it| {
                    [it.window.rows.output, it.window.columns.output, it.outputs]
                        .into_iter()
                        .fold(it.depth(), usize::saturating_mul)
                });
                ((*out.first()?).into(), parts.fold(0, usize::saturating_add))
            }
            "linear_chain" => {
                let mut chain = LinearChain::read(words).ok()?;
                (
                    numel(out.split_last()?.1),
                    iter::from_fn(|| chain.pop().ok()?).map(|it| it.weights.len()).sum(),
                )
            }
            _ => return None,
        };
        Some(times.saturating_mul(each as u64))
    }

    fn is_true(&self, value: u32) -> bool {
        use rushlight::{format::Entry, tensor::Scalar};
        matches!(self.method.values().get(value), Ok(Entry::Scalar(Scalar::Bool(true))))
    }
}

fn numel(sizes: &[u32]) -> u64 {
    // The sizes before a zero can be of any size.
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size.into()))
}
