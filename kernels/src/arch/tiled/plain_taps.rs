//! The depthwise loop for any window, in plain Rust. On RV32 it takes 5.75 instructions a MAC, or 6.5 with a depth multiplier.

use crate::arch::tiled::packed_arguments::{Pass, ROOM};

/// # Safety
///
/// `pass` is as its type describes, with these `inputs`.
#[inline(always)]
unsafe fn with_inputs(pass: &Pass, [b, c, d]: [usize; 3]) {
    let &Pass { ref run, offset, bias, sums, .. } = pass;
    for pixel in 0..run.pixels {
        // SAFETY: each tap has these inputs and four weights, and the pixel has room among the sums.
        unsafe {
            let [mut first, mut second, mut third, mut fourth] = *bias;
            run.for_each_tap(
                pixel,
                #[inline(always)]
                |input, weights| {
                    let product = |at: usize, lane: usize| {
                        (i32::from(*input.add(at)) + offset) * i32::from(*weights.add(lane))
                    };
                    first = first.wrapping_add(product(0, 0));
                    second = second.wrapping_add(product(b, 1));
                    third = third.wrapping_add(product(c, 2));
                    fourth = fourth.wrapping_add(product(d, 3));
                },
            );
            let sums = sums.add(pixel);
            (*sums, *sums.add(ROOM), *sums.add(2 * ROOM), *sums.add(3 * ROOM)) =
                (first, second, third, fourth);
        }
    }
}

/// # Safety
///
/// `pass` is as its type describes.
#[inline(always)]
pub(in crate::arch::tiled) unsafe fn sum_taps(pass: &mut Pass) {
    // SAFETY: it has this function's contract. Three steps of at most 1 that reach 3 are all 1.
    unsafe {
        if pass.inputs[2] == 3 {
            with_inputs(pass, [1, 2, 3])
        } else {
            with_inputs(pass, pass.inputs)
        }
    }
}
