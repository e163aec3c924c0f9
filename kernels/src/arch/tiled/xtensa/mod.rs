//! The inner loops for Xtensa with the options MAC16 and loops: the ESP32 and the ESP32-S3.
//!
//! MAC16 multiplies halves of registers into one accumulator, and can load a word in the same instruction.
//! So inputs are staged as plain 16-bit numbers, a pixel after another, and not packed as on other cores.
//!
//! The assembly has a file of its own, since only Espressif's Rust takes it inline. With any other, the
//! command sets `rushlight_assembled_apart` and assembles that file itself. It therefore cannot use
//! `offset_of!`, and lists the fields of each `#[repr(C)]` argument in their order.

mod matrix;
mod sliding;

pub(super) use matrix::products;
pub(crate) use matrix::{add_dots, stage};
pub(super) use sliding::slide;

use super::packed_arguments::Sums;
pub(super) use super::plain_taps::sum_taps;

#[cfg(not(rushlight_assembled_apart))]
core::arch::global_asm!(include_str!("loops.s"), options(raw));

unsafe extern "C" {
    /// `sums` is as its type describes.
    #[link_name = "__rushlight_requantize"]
    pub(super) fn requantize(sums: &mut Sums);
}

// The assembly takes each of its fields for a word.
const _: () = assert!(size_of::<Sums>() == 40);
