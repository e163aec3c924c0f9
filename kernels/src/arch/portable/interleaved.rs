//! The loops for int16 activations and int4 weights. Each tuned instruction set has items of the same names.

use crate::arguments::interleaved::{BLOCK, Products, Requantize, Runs};
use crate::layer::FilterHeader;

pub(crate) const INT4_SHIFT: u32 = 0;

/// Whether three patches go through [`merge`] before [`products`] takes them.
pub(crate) const MERGES: bool = false;

/// Interleaves three patches, with a halfword for each element.
///
/// # Safety
///
/// The runs are readable, and `target` has room for them.
#[inline(always)]
pub(crate) unsafe fn merge<const INT4: bool>(_: &Runs, _target: *mut i32) {}

/// # Safety
///
/// The fields are as [`Products`] says, and the patches are staged and aligned.
#[inline(always)]
pub(crate) unsafe fn products<const INT4: bool>(it: &Products, is_single: bool) {
    // SAFETY: they have this function's contract.
    unsafe { if is_single { multiply::<INT4, 1>(it) } else { multiply::<INT4, 3>(it) } }
}

#[inline(never)]
unsafe fn multiply<const INT4: bool, const PIXELS: usize>(it: &Products) {
    for pair in 0..it.pairs {
        let weights = it.weights.wrapping_byte_add(pair * it.pair_bytes).cast::<i8>();
        let [mut a, mut b, mut c] = [[0; 2]; 3];
        for at in 0..it.depth {
            // SAFETY: the pair has the weights of `depth` inputs.
            let both = unsafe {
                match INT4 {
                    true => [*weights.add(at) << 4 >> 4, *weights.add(at) >> 4],
                    false => *weights.cast::<[i8; 2]>().add(at),
                }
            };
            // SAFETY: each patch has that many inputs.
            unsafe {
                add_products::<INT4>(&mut a, it.patches[0], at, both);
                if PIXELS == 3 {
                    add_products::<INT4>(&mut b, it.patches[1], at, both);
                    add_products::<INT4>(&mut c, it.patches[2], at, both);
                }
            }
        }
        // SAFETY: there is a block of sums for each of three pixels.
        unsafe {
            let sums = it.sums.add(2 * pair);
            (*sums.cast(), *sums.add(BLOCK).cast(), *sums.add(2 * BLOCK).cast()) = (a, b, c);
        }
    }
}

/// Adds both channels' products with input `at` of a patch, which has to have it.
#[inline(always)]
unsafe fn add_products<const INT4: bool>(
    sums: &mut [i32; 2],
    patch: *const i8,
    at: usize,
    [c, d]: [i8; 2],
) {
    // SAFETY: the caller vouches for it.
    let value: i32 = unsafe {
        if INT4 { (*patch.add(at)).into() } else { (*patch.cast::<i16>().add(at)).into() }
    };
    *sums =
        [sums[0].wrapping_add(value * i32::from(c)), sums[1].wrapping_add(value * i32::from(d))];
}

/// The loop for sums that fit 32 bits and scales that are regular, if there is one.
#[inline(always)]
pub(crate) fn requantizer<const INT4: bool>(_: &FilterHeader) -> Option<Requantize> {
    None
}

/// Applies the limits that such a loop has not.
#[inline(always)]
pub(crate) fn clamp<const INT4: bool>(_: &mut [i8], _: &FilterHeader) {}
