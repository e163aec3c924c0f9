//! What the loops of SVDF and LSTM take.

use crate::layer::LstmScales;

/// For the input and for the previous output, what each adds to the four gates of a block of units, in Q3.12.
pub(crate) type GateTerms = [[[i16; LstmScales::BLOCK]; 4]; 2];

/// Pairs of rows, whose dot products are added to a `bias` for `sums`. Neither `length` nor the sums are empty.
#[cfg(any(arm_dsp, arm_helium))]
#[repr(C)]
pub(crate) struct Dots<Left, Right> {
    pub left: *const Left,
    pub right: *const Right,
    pub length: usize,
    pub sums: *mut i32,
    pub end: *mut i32,
    /// The bytes from where the loop leaves a left and a right row to where the next one starts.
    pub skips: [usize; 2],
    pub bias: *const i32,
}

/// How a cell comes to 12,288ths: `(cell * factor + rounding) >> shift`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CellScale {
    pub factor: i32,
    pub rounding: i32,
    pub shift: u32,
}

impl CellScale {
    /// For cells whose scale is 2 to the power of `exponent`, in `-30..=0`.
    #[inline(always)]
    pub fn new(exponent: i32) -> Self {
        let (left, shift) = ((exponent + 12).max(0) as u32, (-12 - exponent).max(0) as u32);
        Self { factor: 3i32.wrapping_shl(left), rounding: 1i32.wrapping_shl(shift) >> 1, shift }
    }
}

/// A block of an LSTM's units, in the order of the registers that hold the fields.
#[cfg(any(arm_dsp, arm_helium))]
#[repr(C)]
pub(crate) struct Cells<'a, T> {
    pub terms: &'a GateTerms,
    pub cells: *mut i16,
    pub output: *mut T,
    pub count: usize,
    /// Each scale of a product has a multiplier of at least 2^30, and a negative shift.
    pub scales: &'a LstmScales,
    /// The logistic function at steps of 1/24, in units of 2^-16.
    pub table: &'a [u16; 256],
    pub cell_scale: CellScale,
}
