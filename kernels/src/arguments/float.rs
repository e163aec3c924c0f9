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

/// Windows that are cut alike, as runs of the input that meet runs of the weights. The weights lie in blocks of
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
    /// The first block's first run.
    pub weights: *const [f32; 4],
    /// Of each block.
    pub bias: *const [f32; 4],
    /// The sums of a pixel. There is at least one.
    pub channels: usize,
}

/// The constants of a linear layer, in blocks of four channels.
#[derive(Clone, Copy)]
pub struct Row {
    pub inputs: usize,
    pub channels: usize,
    pub weights: *const [f32; 4],
    pub bias: *const [f32; 4],
}

/// Four pixels, of which some may be the same.
#[repr(C)]
pub struct Pixels {
    /// Each one's first run.
    pub inputs: [*const f32; 4],
    /// Each one's first sum.
    pub outputs: [*mut f32; 4],
}
