//! The axes that a shader steps through; `walk.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::MAX_RANK;

use crate::delegate::gpu::stream::DECLINED;
use crate::ops::Result;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    strides: [u32; 4],
    size: u32,
    padding: [u32; 3],
}

/// Axes from the outermost to the innermost, each with a stride for four layouts.
#[derive(Default)]
pub struct Walk {
    pub axes: [Axis; MAX_RANK],
    pub rank: u32,
}

/// An axis on the host: its size, and its stride in each layout.
pub type Step = (usize, [isize; 4]);

/// Joins the neighbours that every layout steps through evenly, since an axis costs each thread a division.
fn merged(axes: impl IntoIterator<Item = Step>) -> Vec<Step> {
    let mut merged: Vec<Step> = Vec::new();
    for (size, strides) in axes.into_iter().filter(|&(size, _)| size != 1) {
        match merged.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride * size as isize) => {
                *outer = (outer.0 * size, strides);
            }
            _ => merged.push((size, strides)),
        }
    }
    merged
}

/// The axes in the memory order of the last layout, so that neighbouring threads write neighbours.
pub fn merged_in_memory_order(axes: impl Iterator<Item = Step>) -> Vec<Step> {
    let mut axes: Vec<_> = axes.collect();
    axes.sort_by_key(|&(_, [.., stride])| -stride.abs());
    merged(axes)
}

impl Walk {
    /// Appends at least one axis that stands for `axes`.
    pub fn extend(&mut self, axes: impl IntoIterator<Item = Step>) -> Result<()> {
        let mut axes = merged(axes);
        if axes.is_empty() {
            axes.push((1, [0; 4]));
        }
        for (size, strides) in axes {
            let strides = strides.map(|stride| stride as u32);
            *self.axes.get_mut(self.rank as usize).ok_or(DECLINED)? =
                Axis { strides, size: size as u32, padding: [0; 3] };
            self.rank += 1;
        }
        Ok(())
    }

    /// The size of the outermost axis.
    pub fn outermost(&self) -> usize {
        self.axes[0].size as usize
    }
}
