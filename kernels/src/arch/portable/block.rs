//! The sums of a float layer, for blocks of four channels.

use crate::arguments::float::{Pixels, Row, Windows};

/// Writes those of one pixel.
///
/// # Safety
///
/// The runs and the biases can be read, and the sums can be written. A block's bias may be its sums.
#[inline(never)]
pub unsafe fn one_pixel(windows: &Windows, input: *const f32, output: *mut f32) {
    // SAFETY: it has this function's contract.
    unsafe { multiply::<false>(windows, &Pixels { inputs: [input; 4], outputs: [output; 4] }) }
}

/// Likewise for a linear layer, whose window is one run.
///
/// # Safety
///
/// As for [`one_pixel`].
#[inline(always)]
pub unsafe fn one_row(
    Row { inputs: run, channels, weights, bias }: Row,
    input: *const f32,
    output: *mut f32,
) {
    let windows = &Windows {
        run,
        runs: 1,
        input_skip: 0,
        weight_skip: 0,
        block_skip: 0,
        weights,
        bias,
        channels,
    };
    // SAFETY: it has this function's contract.
    unsafe { one_pixel(windows, input, output) }
}

/// Likewise for four pixels.
///
/// # Safety
///
/// As for [`one_pixel`], for each.
#[inline(always)]
pub unsafe fn four_pixels(windows: &Windows, pixels: &Pixels) {
    // SAFETY: it has this function's contract.
    unsafe { multiply::<true>(windows, pixels) }
}

#[inline(always)]
unsafe fn multiply<const IS_FOUR: bool>(windows: &Windows, pixels: &Pixels) {
    // Written out, since firmware is built to unroll nothing.
    macro_rules! each_pixel {
        ($function:ident) => {
            $function(0);
            if IS_FOUR {
                let _ = ($function(1), $function(2), $function(3));
            }
        };
    }
    let (mut weights, mut first) = (windows.weights, 0);
    while first < windows.channels {
        // SAFETY: the caller vouches for the bias.
        let (mut sums, mut offset) = ([unsafe { *windows.bias.add(first / 4) }; 4], 0usize);
        for _ in 0..windows.runs {
            for _ in 0..windows.run {
                let mut add = |pixel: usize| {
                    let at = pixels.inputs[pixel].wrapping_byte_add(offset);
                    // SAFETY: the caller vouches for the runs.
                    let ([a, b, c, d], [w, x, y, z], value) =
                        unsafe { (sums[pixel], *weights, *at) };
                    sums[pixel] = [a + w * value, b + x * value, c + y * value, d + z * value];
                };
                each_pixel!(add);
                (offset, weights) = (offset.wrapping_add(4), weights.wrapping_add(1));
            }
            offset = offset.wrapping_add(windows.input_skip);
            weights = weights.wrapping_byte_add(windows.weight_skip);
        }
        let store = |pixel: usize| {
            for (channel, sum) in (first..windows.channels).zip(sums[pixel]) {
                // SAFETY: the caller vouches for the sums.
                unsafe { pixels.outputs[pixel].add(channel).write(sum) };
            }
        };
        each_pixel!(store);
        (weights, first) = (weights.wrapping_byte_add(windows.block_skip), first + 4);
    }
}
