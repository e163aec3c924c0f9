//! The inner loop of bilinear resizing.

#[cfg(not(arm_helium))]
use crate::arguments::WEIGHT_BITS;

/// Sets each output to the weighted sum of the elements at its place after each of four `starts` in
/// `image`, with ties away from zero. The weights add up to 1. `None` if the image is too short.
#[inline(never)]
pub(crate) fn blend(
    image: &[i8],
    starts: &[usize; 4],
    weights: &[i32; 4],
    output: &mut [i8],
) -> Option<()> {
    let last = image.len().checked_sub(output.len())?;
    if starts[0].max(starts[1]).max(starts[2]).max(starts[3]) > last {
        return None;
    }
    let at = |corner: usize| image.as_ptr().wrapping_add(starts[corner]);
    let pixels = [at(0), at(1), at(2), at(3)];
    // SAFETY: from each start on, the image holds as many elements as the output.
    unsafe {
        cfg_select! {
            arm_helium => { crate::arch::helium::blend::blend(&pixels, output.as_mut_ptr(), output.len(), weights) }
            _ => {
                let ([a, b, c, d], &[e, f, g, h]) = (pixels, weights);
                let term = |pixel: *const i8, at: usize, weight: i32| i32::from(*pixel.add(at)).wrapping_mul(weight);
                for (at, slot) in output.iter_mut().enumerate() {
                    let sum = term(a, at, e).wrapping_add(term(b, at, f)).wrapping_add(term(c, at, g)).wrapping_add(term(d, at, h));
                    *slot = (sum.wrapping_add((sum >> 31) + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS) as i8;
                }
            }
        }
    }
    Some(())
}
