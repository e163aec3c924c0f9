//! How the threads of an elementwise shader share a result; `stripes.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::MAX_RANK;

use super::walk::{Axis, Step, Walk, merged_in_memory_order};
use crate::delegate::gpu::stream::GROUP;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The most elements that a thread takes.
const STRIPES: usize = 8;
/// A transposition goes by tiles of this many elements along the result's rows, and this many across them.
const TILE: [usize; 2] = [8, 32];

/// The first two fields of such a shader's parameters.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stripes {
    axes: [Axis; MAX_RANK],
    rank: u32,
    count: u32,
    width: u32,
    threads: u32,
}

impl Stripes {
    /// For `operands` that are broadcast to `out`.
    pub fn new(operands: [Option<&Tensor>; 3], out: &Tensor) -> Result<Self> {
        let mut strides = [[0; 3]; MAX_RANK];
        for (position, operand) in operands.iter().enumerate() {
            let Some(tensor) = operand else { continue };
            let stretched = tensor.layout.broadcast_to(out.shape())?;
            strides.iter_mut().zip(stretched.strides()).for_each(|(all, &own)| all[position] = own);
        }
        let axes = out.layout.axes().zip(strides);
        let mut axes =
            merged_in_memory_order(axes.map(|((size, d), [a, b, c])| (size, [a, b, c, d])));
        tile_transposition(&mut axes);
        even_stripes(&mut axes);
        let mut walk = Walk::default();
        walk.extend(axes)?;
        let width = walk.outermost().div_ceil(STRIPES);
        Ok(Self {
            axes: walk.axes,
            rank: walk.rank,
            count: out.numel() as u32,
            width: width as u32,
            threads: (out.numel().checked_div(walk.outermost()).unwrap_or(0) * width) as u32,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads as usize
    }
}

/// Cuts `axis` into runs of `len`, which divides it. It then steps from run to run, and the axis that
/// is returned steps through a run.
fn cut(axis: &mut Step, len: usize) -> Step {
    let (size, strides) = *axis;
    *axis = (size / len, strides.map(|stride| stride * len as isize));
    (len, strides)
}

/// If the first operand's neighbours lie along another axis than the result's, gives each group a
/// [`TILE`] of those two. Otherwise each of its loads would fetch a cache line for one element.
fn tile_transposition(axes: &mut Vec<Step>) {
    let [along, across] = TILE;
    let has_room = axes.len() + 2 < MAX_RANK;
    let [outer @ .., row] = &mut axes[..] else { return };
    if let Some(column) = outer.iter_mut().find(|(_, [stride, ..])| *stride == 1)
        && has_room
        && row.1[0].unsigned_abs() >= across
        && row.0.is_multiple_of(along)
        && column.0.is_multiple_of(across)
    {
        let tile = [cut(column, across), cut(row, along)];
        axes.extend(tile);
    }
}

/// If the outermost axis is too short to fill the stripes evenly, takes them from one that does.
fn even_stripes(axes: &mut Vec<Step>) {
    let is_short = axes.first().is_some_and(|&(size, _)| size < 4 * STRIPES);
    // Neighbouring threads still have to write a run of neighbours.
    let suits = |&(size, [.., stride]): &Step| {
        size.is_multiple_of(STRIPES) && size / STRIPES * stride.unsigned_abs() >= GROUP
    };
    if let Some(at) = axes.iter().position(suits).filter(|_| is_short && axes.len() < MAX_RANK) {
        let mut outer = axes[at];
        axes[at] = cut(&mut outer, axes[at].0 / STRIPES);
        axes.insert(0, outer);
    }
}
