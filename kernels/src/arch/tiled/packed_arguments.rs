//! What [`packed`](super::packed) hands to the assembly of a core, which it calls `native`.

use super::PIXELS;
use super::depthwise::Run;

/// The channels whose sums are taken before they are requantized.
pub(super) const BATCH: usize = 16;

/// It takes a low half from -32,512 to 32,768 into 16 bits without a sign, so that it borrows nothing.
#[cfg(not(mac16))]
pub(super) const ROUNDING: i32 = 32_512;

/// Some channels of a staged tile, whose sums `native::products` writes, with their bias.
#[repr(C)]
pub(super) struct Product {
    pub staged: *const i32,
    pub weights: *const i8,
    pub bias: *const i32,
    pub sums: *mut [i32; PIXELS],
    /// After `sums`.
    pub sums_end: *mut [i32; PIXELS],
    /// After `staged`.
    pub staged_end: *const i32,
    pub channel_step: usize,
    pub weight_step: usize,
}

/// An output's zero point, as the loops take it.
#[repr(C)]
pub(super) struct ZeroPoint {
    /// It and a half, in halves.
    pub rounding: i32,
    /// Every sum below this gives -128. After a ReLU, that is half of them.
    pub floor: i32,
}

impl ZeroPoint {
    #[inline(always)]
    pub fn new(zero_point: i8) -> Self {
        let floor = if zero_point == i8::MIN { 0 } else { i32::MIN };
        Self { rounding: 2 * i32::from(zero_point) + 1, floor }
    }
}

/// The sums of some channels, which `native::requantize` turns into outputs: wrong ones where a scale is
/// not regular. There is at least one channel, each with a scale, a sum, and an output for each sum.
#[repr(C)]
pub(super) struct Sums {
    pub sums: *const i32,
    pub end: *const i32,
    /// A channel's sums, and what lies between them and the next channel's.
    pub used_bytes: usize,
    pub unused_bytes: usize,
    pub multipliers: *const i32,
    pub shifts: *const i32,
    /// That of the first sum. Each channel's follow those of the one before by a byte.
    pub output: *mut i8,
    /// From one output of a channel to its next.
    pub output_step: usize,
    pub zero_point: ZeroPoint,
}

/// Neighbouring lines, whose windows the image's edges cut alike. Distances are in bytes. Pointers
/// lead to the first channel, and the loop advances them.
#[repr(C)]
pub(super) struct Lines {
    pub count: usize,
    /// The first line's first input in the image.
    pub input: *const i8,
    /// From an input to the two beside it. A tap in the padding reads any line of the image.
    pub beside: [usize; 2],
    pub input_step: usize,
    /// A line's inputs, times their step. It is 0 if all three taps across lie in the padding.
    pub input_length: usize,
    pub input_line_step: usize,
    /// The places of padding before a line: at most 2, or 1 with a stride of 2.
    pub padding: usize,
    pub output: *mut i8,
    /// After the last channel of the first output.
    pub pixel_end: *mut i8,
    pub output_step: usize,
    /// A line's outputs, times their step.
    pub output_length: usize,
    pub output_line_step: usize,
    pub weights: *const i8,
    /// From a weight to the next along, and to the next across.
    pub tap_step: usize,
    pub side_tap_step: usize,
    /// For each tap across: all ones, or 0 in the padding.
    pub masks: [i32; 3],
    pub bias: *const i32,
    /// 0 if there is no bias.
    pub bias_step: usize,
    pub multipliers: *const i32,
    pub shifts: *const i32,
    /// The outputs of each input channel, and those that the current one has yet to serve.
    pub depth_multiplier: usize,
    pub to_serve: usize,
    pub input_zero_point: i32,
    pub zero_point: ZeroPoint,
}

/// The pixels whose sums are taken before they are requantized.
pub(super) const ROOM: usize = 16;

/// Four channels of some pixels, whose sums `native::sum_taps` writes. It may change the fields.
#[repr(C)]
pub(super) struct Pass {
    /// It leads to the first channel, and has at most [`ROOM`] pixels.
    pub run: Run,
    /// From the first channel's input to those of the others.
    pub inputs: [usize; 3],
    /// What is added to each input.
    pub offset: i32,
    pub bias: *const [i32; 4],
    /// [`ROOM`] for each channel.
    pub sums: *mut i32,
}
