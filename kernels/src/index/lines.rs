//! The lines of a tensor along one dimension, for kernels that write a line for each that they read.

use super::{Extent, Reduction, Runs};
use crate::Result;
use crate::tensor::{Layout, resolve_dim};

/// The lines of an input and of two outputs. A scalar is one line of one element.
pub(crate) struct Lines {
    /// Elements in a line of the input.
    pub len: usize,
    /// The distance between a line's elements in the input and in each output.
    pub strides: [isize; 3],
    runs: Runs<3>,
}

impl Lines {
    /// The outputs have the input's shape, apart from their `extent` along `dim`.
    pub fn new(input: &Layout, dim: i64, outputs: [&Layout; 2], extent: Extent) -> Result<Self> {
        let mut runs = Runs::single([0; 3]);
        Reduction::along(input, dim)?.plan_kept(outputs, extent, &mut runs)?;
        let dim = resolve_dim(dim, input.rank())?;
        let axis = |layout: &Layout| layout.axis(dim).unwrap_or((1, 1));
        let (len, stride) = axis(input);
        Ok(Self { len, strides: [stride, axis(outputs[0]).1, axis(outputs[1]).1], runs })
    }

    /// The offsets at which each line starts. Empty lines are left out, however many there are.
    pub fn starts(self) -> impl Iterator<Item = [usize; 3]> {
        self.runs.elements().take_while(move |_| self.len > 0)
    }
}
