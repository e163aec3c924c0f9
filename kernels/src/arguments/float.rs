//! The tiles of a matrix product of `f32`.

/// Groups of four columns in a tile. A device holds 16 sums in its 32 registers; a host holds 8
/// vectors of sums in its 16.
const GROUPS: usize = if cfg!(target_os = "none") { 1 } else { 2 };

/// Columns in a tile.
pub const LANES: usize = 4 * GROUPS;

/// One row of a panel or of a tile.
pub type Lanes = [[f32; 4]; GROUPS];

pub const ZERO: Lanes = [[0.0; 4]; GROUPS];

/// Four rows of a matrix: where the first starts, and how far apart they are.
pub type Band = (usize, usize);

/// The windows of one pixel or of four, as runs of the input that meet runs of the weights, for some blocks of
/// four channels. Distances are in bytes.
#[repr(C)]
pub struct Windows {
    /// The floats of a run, which may be none.
    pub run: usize,
    /// There is at least one.
    pub runs: usize,
    /// From the end of a run to the start of the next.
    pub input_skip: usize,
    pub weight_skip: usize,
    /// From where another run's weights would start, to the next block's first.
    pub block_skip: usize,
    /// From one pixel's window to the next, and likewise for their sums.
    pub pixel_step: usize,
    pub output_step: usize,
    /// The first pixel's first run.
    pub input: *const f32,
    /// The first block's, and the end of the last's. There is at least one block.
    pub bias: *const [f32; 4],
    pub bias_end: *const [f32; 4],
}

impl Windows {
    /// The rest of the fields, for windows of one run.
    pub const ONE_RUN: Self = Self {
        run: 0,
        runs: 1,
        input_skip: 0,
        weight_skip: 0,
        block_skip: 0,
        pixel_step: 0,
        output_step: 0,
        input: core::ptr::null(),
        bias: core::ptr::null(),
        bias_end: core::ptr::null(),
    };
}
