//! The 3x3 depthwise loop, in about 37 instructions an output.

use crate::arch::tiled::packed_arguments::Lines;

unsafe extern "C" {
    #[link_name = "__rushlight_slide_1"]
    fn slide_by_one(lines: &mut Lines);
    #[link_name = "__rushlight_slide_2"]
    fn slide_by_two(lines: &mut Lines);
}

// The assembly takes each of its fields for a word.
const _: () = assert!(size_of::<Lines>() == 4 * 28);

/// # Safety
///
/// `lines` is as its type describes.
#[inline(always)]
pub(in super::super) unsafe fn slide<const STRIDE: usize>(lines: &mut Lines) {
    // SAFETY: both have this function's contract.
    unsafe { if STRIDE == 1 { slide_by_one(lines) } else { slide_by_two(lines) } }
}
