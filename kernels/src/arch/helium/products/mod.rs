//! The matrix product behind convolution, with weights in the order of the file.
//!
//! [`Tile::multiply`] takes a tile of pixels through every channel, in blocks of eight. A [`Kernel`] leaves
//! a block's sums in scratch, from where [`narrow`] takes them.
//!
//! Mostly, 48 weights of each of two channels stay in six registers while the pixels stream past,
//! and the sums live in memory. A pixel then takes six dot products and exactly six other
//! instructions: three loads, a load and a store of the two sums, and a step. That is the floor of
//! 0.125 cycles a MAC, with each weight read once a tile. Changing the weights takes 17 cycles, so
//! a few long windows go to [`streaming`] instead.

macro_rules! dot {
    ($sum:literal, $pixel:literal, $weights:literal) => {
        concat!("vmlava.s8 ", $sum, ", ", $pixel, ", ", $weights)
    };
}

mod fused;
mod quads;
mod resident;
mod streaming;

use core::mem::offset_of;

use self::quads::{one_pixel, one_vector};
pub(super) use self::resident::listed;
use self::resident::{
    four_and_chunks, four_vectors, three_and_chunks, three_vectors, two_and_chunks, two_vectors,
};
use self::streaming::streaming;
use super::requantize::{VectorRequantizer, narrow};

pub(super) use crate::plan::helium::CHUNK;

/// A tile of pixels, in the order of the registers that hold it. No count is zero.
#[repr(C)]
pub(super) struct Tile<'a> {
    /// The first pixel's window. Each is read up to [`Tile::choose_kernel`]'s bytes beyond its end.
    pub windows: *const i8,
    pub kernel: Option<Kernel>,
    /// Eight words a pixel, after one spare pixel and before another.
    pub sums: *mut i32,
    /// The length of a window's first chunk.
    pub head: usize,
    /// From one window to the next.
    pub stride: usize,
    /// The length of a window.
    pub depth: usize,
    pub pixels: usize,
    /// One for each channel, and one more if they are odd.
    pub bias: *const i32,
    /// `[channels, depth]`.
    pub weights: *const i8,
    /// The first pixel's first channel.
    pub output: *mut i8,
    pub requantizer: VectorRequantizer<'a>,
}

/// Computes the sums of a block, for [`multiply`] alone. It finds the windows in r1, the sums in r3,
/// the head in r4, the stride in r5, the depth in r8, the pixels in r11 and the block's channels in
/// r12. It moves the bias in r7 and the weights in r9 past those, and keeps no other register.
pub(super) type Kernel = unsafe extern "C" fn();

/// The length of the first chunk of a window that has several. The odd part comes first, where zero weights can mask what
/// is read beyond it, and joins a whole chunk if it is a single vector.
#[inline(always)]
fn head(depth: usize) -> usize {
    (depth - 17) % CHUNK + 17
}

/// The cycles that a pair of channels takes beside its dot products, with its weights in registers
/// and [`streaming`].
#[inline(always)]
fn overheads(depth: usize, pixels: usize) -> [usize; 2] {
    [14 + depth * 3 / 8, 16 + 9 * pixels + pixels % 2 * (9 + depth / 4)]
}

impl Tile<'_> {
    /// Chooses the quickest kernel for tiles of up to so many pixels. Returns the bytes after a window that it reads
    /// and ignores: at most 16.
    #[inline(always)]
    pub fn choose_kernel(&mut self, pixels: usize) -> usize {
        const SHORT: [Kernel; 4] = [one_vector, two_vectors, three_vectors, four_vectors];
        const LONG: [Kernel; 4] = [streaming, two_and_chunks, three_and_chunks, four_and_chunks];
        if pixels == 1 {
            self.kernel = Some(one_pixel);
            return 0;
        }
        let depth = self.depth;
        if depth <= CHUNK + 16 {
            let (vectors, overread) = ((depth - 1) / 16 % 4, depth.wrapping_neg() % 16);
            (self.head, self.kernel) = (depth, Some(SHORT[vectors]));
            return overread;
        }
        self.head = head(depth);
        let vectors = (self.head - 1) / 16 % 4;
        let [resident, streamed] = overheads(depth, pixels);
        let (kernel, overread) =
            if streamed < resident { (LONG[0], 16) } else { (LONG[vectors], 0) };
        self.kernel = Some(kernel);
        overread
    }
}

/// As [`Tile::multiply`], by the tile's kernel.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn multiply(tile: &Tile) {
    assembly!(
        "push {{r4-r11, lr}}",
        "vpush {{d8-d15}}",
        "ldrd r7, r9, [r0, #{bias}]",
        "ldr r12, [r0, #{requantizer} + {channels}]",
        // The stack holds the arguments of `narrow`, the tile in r10, and the number of channels.
        "mov r10, r0",
        "ldr r0, [r10, #{sums}]",
        "ldr r1, [r10, #{output}]",
        "ldr r11, [r10, #{pixels}]",
        "adds r0, #32",
        "add r3, r10, #{requantizer}",
        "mov r8, #0",
        "push {{r0, r1, r3, r8, r10-r12}}",
        "1:",
        "ldm r10, {{r1-r5, r8, r11}}",
        "cmp r12, #8",
        "it gt",
        "movgt r12, #8",
        "blx r2",
        "ldm sp, {{r0, r1, r3, r8, r10, r11}}",
        "bl {narrow}",
        "ldr r12, [sp, #24]",
        "add r8, #8",
        "subs r12, r8",
        "str r8, [sp, #12]",
        "bgt 1b",
        "add sp, #28",
        "vpop {{d8-d15}}",
        "pop {{r4-r11, pc}}",
        sums = const offset_of!(Tile, sums),
        pixels = const offset_of!(Tile, pixels),
        bias = const offset_of!(Tile, bias),
        output = const offset_of!(Tile, output),
        requantizer = const offset_of!(Tile, requantizer),
        channels = const VectorRequantizer::CHANNELS,
        narrow = sym narrow,
    )
}
