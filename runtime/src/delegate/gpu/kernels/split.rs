//! How reductions and running sums split rows into parts, with a team for each; `split.wgsl` is the
//! other half.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::MAX_RANK;

use super::team::{LINE, Teams};
use super::walk::{Axis, Step, Walk};
use crate::delegate::gpu::stream::GROUP;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The most elements that one lane takes.
const FAN_IN: usize = 64;

/// The first stride of each is the input's.
pub type Axes = [Step];

/// The first three fields of such a shader's parameters.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    axes: [Axis; MAX_RANK],
    teams: Teams,
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    part: u32,
    parts: u32,
    offset: u32,
    dtype: u32,
}

impl Split {
    /// For an `input` whose `kept` axes lead from row to row, and whose others lead `along` a row.
    pub fn new(input: &Tensor, kept: &Axes, along: &Axes) -> Result<Self> {
        let [rows, len] = [kept, along].map(|axes| axes.iter().map(|axis| axis.0).product());
        let teams = Teams::new(rows, len, (step(kept) < step(along)).then_some(LINE));
        let part = teams.members() * FAN_IN;
        let mut walk = Walk::default();
        walk.extend(kept.iter().copied())?;
        let kept_rank = walk.rank;
        walk.extend(along.iter().copied())?;
        Ok(Self {
            axes: walk.axes,
            teams,
            kept_rank,
            rank: walk.rank,
            rows: rows as u32,
            len: len as u32,
            part: part as u32,
            parts: len.div_ceil(part) as u32,
            offset: input.offset(),
            dtype: input.dtype.code().into(),
        })
    }

    /// The rows, and the parts of each.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows as usize, self.parts as usize]
    }

    /// The dim order of a matrix with a result for each part, in which neighbouring teams write neighbours.
    pub fn dim_order(&self) -> [u8; 2] {
        if self.teams.is_interleaved() { [1, 0] } else { [0, 1] }
    }

    pub fn threads(&self) -> usize {
        let [rows, parts] = self.shape();
        parts * self.teams.groups(rows) * GROUP
    }
}

/// The least distance in the input between two elements that `axes` reach.
fn step(axes: &Axes) -> usize {
    let strides = axes.iter().filter(|axis| axis.0 > 1).map(|axis| axis.1[0].unsigned_abs());
    strides.min().unwrap_or(usize::MAX)
}
