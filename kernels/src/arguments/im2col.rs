//! The arguments of the loops that `driver::im2col` calls.

use crate::layer::OutputRange;

/// Three patches, four elements of each at a time, as two words in an order that the instruction set chooses.
pub(crate) type Columns = [[[i32; 2]; 3]];

/// At least one output channel. Every slice has an element, or a row, for each, except that all
/// channels of a linear layer share one scale.
pub(crate) struct Tile<'a> {
    /// Rows of `depth` each.
    pub weights: &'a [i8],
    pub depth: usize,
    pub channels: usize,
    pub bias: Option<&'a [i32]>,
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    /// What is taken from each input: 0 if the bias is folded.
    pub zero_point: i8,
    pub output: OutputRange,
}

/// Where the elements of some neighbouring patches lie: each in runs of bytes, which follow each other in
/// the weights.
#[repr(C)]
pub(crate) struct Runs {
    /// What is added to each element.
    pub offset: i32,
    /// Those of a patch.
    pub count: usize,
    /// The bytes of a run.
    pub length: usize,
    /// The bytes from the end of a run to the start of the next.
    pub gap: usize,
    /// The bytes from a patch to the next.
    pub step: usize,
}
