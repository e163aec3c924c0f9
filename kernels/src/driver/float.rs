//! The innermost loop of `f32` convolution and matrix products, the square root, and the ReLU.
//!
//! Every version multiplies, rounds and adds in the same order, so all give the same bits.

#[cfg(arm_fpu)]
pub(crate) use crate::arch::fpu::block::{four_pixels, one_pixel, one_row};
#[cfg(arm_fpu)]
use crate::arch::fpu::product as fpu;
#[cfg(not(arm_fpu))]
pub(crate) use crate::arch::portable::block::{four_pixels, one_pixel, one_row};
pub(crate) use crate::arguments::float::{Band, LANES, Lanes, ZERO};

/// `sums += weight * values`, spelled out because firmware is built without loop unrolling.
#[inline(always)]
pub fn add_scaled(sums: &mut Lanes, weight: f32, values: &Lanes) {
    for ([a, b, c, d], [w, x, y, z]) in sums.iter_mut().zip(values) {
        (*a, *b, *c, *d) = (*a + weight * w, *b + weight * x, *c + weight * y, *d + weight * z);
    }
}

/// The square root, rounded correctly.
#[inline(always)]
pub fn square_root(value: f32) -> f32 {
    #[cfg(arm_fpu)]
    return fpu::square_root(value);
    #[cfg(not(arm_fpu))]
    libm::sqrtf(value)
}

/// The ReLU of a float's bits. It needs no comparison of floats: as integers, the negative ones lie below every NaN.
#[inline(always)]
pub fn rectified(bits: i32) -> i32 {
    const LEAST_NAN: i32 = f32::NEG_INFINITY.to_bits() as i32 + 1;
    cfg_select! {
        any(arm_dsp, arm_helium) => {{
            let result;
            // SAFETY: it touches only these registers, and the flag of saturation.
            unsafe {
                core::arch::asm!(
                    "qsub {result}, {bits}, {least}",
                    "bic {result}, {bits}, {result}, asr #31",
                    bits = in(reg) bits, least = in(reg) LEAST_NAN, result = out(reg) result,
                    options(pure, nomem, nostack),
                );
            }
            result
        }}
        _ => { bits & !(bits.saturating_sub(LEAST_NAN) >> 31) }
    }
}

/// Whether all of `band`, with rows of `len` elements, lies below `end`.
#[inline(always)]
fn fits((start, stride): Band, len: usize, end: usize) -> bool {
    // No slice of floats is longer than an eighth of the address space, so this does not overflow.
    start <= end && stride <= end && start + 3 * stride + len <= end
}

/// Adds the product of four rows of `data` and the panel to four rows of `out`; or, with `bias`,
/// sets them to the sum of that and the product. A band that does not fit writes nothing.
#[inline(always)]
pub fn tile(
    data: &[f32],
    rows: Band,
    panel: &[Lanes],
    bias: Option<&[f32; 4]>,
    out: &mut [f32],
    targets: Band,
) {
    if !(fits(rows, panel.len(), data.len()) && fits(targets, LANES, out.len())) {
        return;
    }
    #[cfg(arm_fpu)]
    // SAFETY: both bands fit, as checked above.
    unsafe {
        fpu::tile(data, rows, panel, bias, out, targets);
    }
    #[cfg(not(arm_fpu))]
    portable_tile(data, rows, panel, bias, out, targets);
}

#[cfg(not(arm_fpu))]
#[inline(never)]
fn portable_tile(
    data: &[f32],
    rows: Band,
    panel: &[Lanes],
    bias: Option<&[f32; 4]>,
    out: &mut [f32],
    targets: Band,
) -> Option<()> {
    let row = |index: usize| data.get(rows.0 + index * rows.1..)?.get(..panel.len());
    let initial = |index: usize| match bias {
        Some(bias) => Some([[bias[index]; 4]; _]),
        None => Some(bytemuck::must_cast(
            *out.get(targets.0 + index * targets.1..)?.first_chunk::<LANES>()?,
        )),
    };
    let mut sums: [Lanes; 4] = [initial(0)?, initial(1)?, initial(2)?, initial(3)?];
    for ((((values, a), b), c), d) in
        panel.iter().zip(row(0)?).zip(row(1)?).zip(row(2)?).zip(row(3)?)
    {
        add_scaled(&mut sums[0], *a, values);
        add_scaled(&mut sums[1], *b, values);
        add_scaled(&mut sums[2], *c, values);
        add_scaled(&mut sums[3], *d, values);
    }
    for (index, sums) in sums.into_iter().enumerate() {
        *out.get_mut(targets.0 + index * targets.1..)?.first_chunk_mut::<LANES>()? =
            bytemuck::must_cast(sums);
    }
    Some(())
}
