//! The inner loops of normalization, along a line of evenly spaced elements.

/// Every `stride`-th element of a slice, from its first.
///
/// Holding one proves that `count` such elements lie in the slice.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    values: &'a [i8],
    stride: usize,
    count: usize,
}

/// What takes an element `x` to an output: `(high(z * gain) + offset) >> 8`, saturated, where
/// `z = x * factor + addend`, and `high` is the upper word. Sums and `z` wrap.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'a> {
    pub factor: i32,
    pub addend: i32,
    /// One for each element of the line, or one for all. So are the offsets.
    pub gains: &'a [i32],
    pub offsets: &'a [i32],
}

impl<'a> Line<'a> {
    #[inline(always)]
    pub fn new(values: &'a [i8], stride: usize, count: usize) -> Option<Self> {
        let values = values.get(..=count.checked_sub(1)?.checked_mul(stride)?)?;
        Some(Self { values, stride, count })
    }

    /// The sum of the elements, which wraps, and that of their squares.
    #[inline(never)]
    pub fn moments(self) -> (i32, i64) {
        let (values, stride, count) = (self.values.as_ptr(), self.stride, self.count);
        // SAFETY: the line's elements lie in its slice.
        unsafe {
            cfg_select! {
                arm_helium => { crate::arch::helium::line::moments(values, stride, count) }
                _ => {
                    let (mut sum, mut squares) = (0i32, 0);
                    repeat(count, stride, #[inline(always)] |_, at| {
                        let value = i32::from(*values.add(at));
                        (sum, squares) = (sum.wrapping_add(value), squares + i64::from(value) * i64::from(value));
                    });
                    (sum, squares)
                }
            }
        }
    }

    /// Writes each element's result to its own place in `output`. `None` if a slice is too short.
    #[inline(never)]
    pub fn rescale(self, affine: &Affine, output: &mut [i8]) -> Option<()> {
        let (&Affine { factor, addend, gains, offsets }, Self { stride, count, .. }) =
            (affine, self);
        let (values, output) =
            (self.values.as_ptr(), output.get_mut(..self.values.len())?.as_mut_ptr());
        let shared =
            if let (&[gain], &[offset]) = (gains, offsets) { Some([gain, offset]) } else { None };
        if shared.is_none() && gains.len().min(offsets.len()) < count {
            return None;
        }
        // SAFETY: the line's elements lie in its slice, and the output is as long as that. Unless
        // they are shared, there is a gain and an offset for each.
        unsafe {
            cfg_select! {
                arm_helium => {{
                    let repeated = shared.unwrap_or_default().map(|word| [word; 4]);
                    let ([gains, offsets], step) = match shared {
                        Some(_) => ([repeated[0].as_ptr(), repeated[1].as_ptr()], 0),
                        None => ([gains.as_ptr(), offsets.as_ptr()], 16),
                    };
                    let job = crate::arch::helium::line::Rescale { factor, addend, gains, offsets, step, stride };
                    crate::arch::helium::line::rescale(values, output, count, &job);
                }}
                _ => {{
                    let line = ([factor, addend], values, output);
                    match shared {
                        Some(constants) => repeat(count, stride, #[inline(always)] |_, at| {
                            rescale_one(line, at, constants);
                        }),
                        None => repeat(count, stride, #[inline(always)] |index, at| {
                            let constants = [*gains.get_unchecked(index), *offsets.get_unchecked(index)];
                            rescale_one(line, at, constants);
                        }),
                    }
                }}
            }
        }
        Some(())
    }
}

/// # Safety
///
/// `at` lies in both buffers.
#[cfg(not(arm_helium))]
#[inline(always)]
unsafe fn rescale_one(
    ([factor, addend], values, output): ([i32; 2], *const i8, *mut i8),
    at: usize,
    [gain, offset]: [i32; 2],
) {
    // SAFETY: the caller vouches for `at`.
    unsafe {
        let z = i32::from(*values.add(at)).wrapping_mul(factor).wrapping_add(addend);
        let high = ((i64::from(z) * i64::from(gain)) >> 32) as i32;
        *output.add(at) = (high.wrapping_add(offset) >> 8).clamp(-128, 127) as i8;
    }
}

/// Calls `visit` with each index below `count` and its multiple of `stride`, four a turn.
#[cfg(not(arm_helium))]
#[inline(always)]
fn repeat(count: usize, stride: usize, mut visit: impl FnMut(usize, usize)) {
    let (mut index, mut at) = (0, 0);
    while index != count & !3 {
        visit(index, at);
        visit(index + 1, at + stride);
        visit(index + 2, at + 2 * stride);
        visit(index + 3, at + 3 * stride);
        (index, at) = (index + 4, at + 4 * stride);
    }
    while index != count {
        visit(index, at);
        (index, at) = (index + 1, at + stride);
    }
}
