//! How the threads of an elementwise shader share a result; `quarters.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::MAX_RANK;

use super::walk::{Axis, Walk};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The first two fields of such a shader's parameters.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Quarters {
    axes: [Axis; MAX_RANK],
    rank: u32,
    count: u32,
    share: u32,
    threads: u32,
}

impl Quarters {
    /// For `operands` that are broadcast to `out`.
    pub fn new(operands: [Option<&Tensor>; 3], out: &Tensor) -> Result<Self> {
        let mut strides = [[0; 3]; MAX_RANK];
        for (position, operand) in operands.iter().enumerate() {
            let Some(tensor) = operand else { continue };
            let stretched = tensor.layout.broadcast_to(out.shape())?;
            strides.iter_mut().zip(stretched.strides()).for_each(|(all, &own)| all[position] = own);
        }
        let axes = out.layout.axes().zip(strides);
        let walk = Walk::in_memory_order(axes.map(|((size, d), [a, b, c])| (size, [a, b, c, d])))?;
        let share = walk.outermost().div_ceil(4);
        Ok(Self {
            axes: walk.axes,
            rank: walk.rank,
            count: out.numel() as u32,
            share: share as u32,
            threads: (out.numel().checked_div(walk.outermost()).unwrap_or(0) * share) as u32,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads as usize
    }
}
