//! What the kernel reads of a layer, and what it keeps on its stack.

/// The channels that are convolved together, which are the bytes of a word.
pub(super) const LANES: usize = 4;

/// The taps in one turn of the loop.
pub(super) const UNROLL: usize = 9;

/// The bytes of code that a tap takes.
pub(super) const TAP_CODE: usize = 32;

#[repr(C)]
pub(super) struct Tap {
    /// In bytes, from the window's first column in its first row that lies in the image.
    pub offset: usize,
    /// Of lanes 0, 2, 1 and 3, as `sxtb16` splits the input.
    pub weights: [i16; LANES],
}

/// One side of a rectangle.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Side {
    pub pixels: usize,
    /// The bytes from one window to the next, and from one output to the next.
    pub input_step: usize,
    pub output_step: usize,
}

/// Outputs whose windows have the same taps in the image. It is computed line by line.
#[repr(C)]
pub(super) struct Rectangle {
    /// Where the table would start if the first turn of the loop skipped nothing.
    pub first_turn: *const Tap,
    pub last_turn: *const Tap,
    /// That of the first tap.
    pub first_offset: usize,
    /// The bytes of code that the first turn skips. It is negative if pixels are read by bytes.
    pub skipped_code: isize,
    /// The first window and the first output, in bytes from the start of their images.
    pub input: usize,
    pub output: usize,
    pub along: Side,
    pub across: Side,
}

/// What the kernel reads of a layer, and of one band of its rows.
#[repr(C)]
pub(super) struct Band {
    /// Null if there is none.
    pub bias: *const i32,
    pub multipliers: *const i32,
    pub shifts: *const i32,
    /// As `rounding` if every scale is regular, and otherwise 0.
    pub regular_rounding: i32,
    /// From the first lane's output channel to each one's. A lane with no input lands on the first.
    pub lanes: [usize; LANES],
    pub table: *mut Tap,
    /// From the band's first row of taps.
    pub weights: *const i8,
    /// The columns and the rows of the table.
    pub columns: usize,
    pub rows: usize,
    /// The bytes from a tap's weights to those of the tap beside it, and of the tap below it.
    pub weights_beside: usize,
    pub weights_below: usize,
    pub rectangles: *const Rectangle,
    pub rectangles_end: *const Rectangle,
    /// The input's offset, in both halves.
    pub offset: u32,
    /// Twice the zero point, plus one.
    pub rounding: i32,
    /// The input channels of the second lane and the third, if a pixel is less than a word.
    pub narrow_lanes: [usize; 2],
}

/// The constants of one of the four channels.
#[repr(C)]
pub(super) struct Lane {
    pub bias: i32,
    /// Twice the multiplier, and one less than the right shift. If a scale of the layer is not regular,
    /// they are the multiplier and the shift.
    pub scale: [i32; 2],
    /// From the first lane's output.
    pub output: usize,
}

/// The kernel's stack.
#[repr(C, align(8))]
pub(super) struct Frame {
    pub band: *const Band,
    pub input: *const i8,
    pub output: *mut i8,
    pub regular_rounding: i32,
    pub lanes: [Lane; LANES],
    /// Where each pixel of the rectangle enters the loop over taps.
    pub entry: usize,
    /// The first window and the first output of the line, and the lines that are left.
    pub line_input: *const i8,
    pub line_output: *mut i8,
    pub lines: usize,
    /// The output after the line's last.
    pub line_end: *mut i8,
}
