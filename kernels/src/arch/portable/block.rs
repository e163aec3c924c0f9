//! The sums of a float layer, for blocks of four channels.

use crate::arguments::float::Windows;

/// Writes those of one pixel, or of four, for each block. It may change the `bias` of `windows`.
///
/// # Safety
///
/// The runs and the biases can be read, and the sums can be written from `output` on.
#[inline(always)]
pub unsafe fn multiply(
    windows: &mut Windows,
    is_four: bool,
    weights: *const [f32; 4],
    output: *mut f32,
) {
    let pixels = if is_four { pixels::<true> } else { pixels::<false> };
    let (mut weights, mut output) = (weights, output);
    while windows.bias != windows.bias_end {
        // SAFETY: it has this function's contract, for one block.
        weights = unsafe { pixels(windows, weights, output) }.wrapping_byte_add(windows.block_skip);
        (windows.bias, output) = (windows.bias.wrapping_add(1), output.wrapping_add(4));
    }
}

/// Returns where another run's weights would start.
unsafe fn pixels<const IS_FOUR: bool>(
    windows: &Windows,
    mut weights: *const [f32; 4],
    output: *mut f32,
) -> *const [f32; 4] {
    // Written out, since firmware is built to unroll nothing.
    macro_rules! each_pixel {
        ($function:ident) => {
            $function(0);
            if IS_FOUR {
                let _ = ($function(1), $function(2), $function(3));
            }
        };
    }
    // SAFETY: the caller vouches for the bias.
    let (mut sums, mut input) = ([unsafe { *windows.bias }; 4], windows.input);
    for _ in 0..windows.runs {
        for _ in 0..windows.run {
            let mut add = |pixel: usize| {
                let at = input.wrapping_byte_add(windows.pixel_step.wrapping_mul(pixel));
                // SAFETY: the caller vouches for the runs.
                let ([a, b, c, d], [w, x, y, z], value) = unsafe { (sums[pixel], *weights, *at) };
                sums[pixel] = [a + w * value, b + x * value, c + y * value, d + z * value];
            };
            each_pixel!(add);
            (input, weights) = (input.wrapping_add(1), weights.wrapping_add(1));
        }
        input = input.wrapping_byte_add(windows.input_skip);
        weights = weights.wrapping_byte_add(windows.weight_skip);
    }
    // SAFETY: the caller vouches for the sums.
    let store = |pixel: usize| unsafe {
        output.byte_add(windows.output_step * pixel).cast::<[f32; 4]>().write(sums[pixel])
    };
    each_pixel!(store);
    weights
}
