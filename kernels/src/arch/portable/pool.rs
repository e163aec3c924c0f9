//! Pooling, four channels at a time in one word.

use crate::layer::{PoolingRun, PoolingRunParts};

const SIGNS: u32 = 0x8080_8080;
const EVEN_BYTES: u32 = 0x00ff_00ff;

impl PoolingRunParts<'_> {
    /// Folds the `N` channels that begin at `start` over every tap of a patch.
    ///
    /// # Safety
    ///
    /// They lie in the first tap of one of the patches.
    #[inline(always)]
    unsafe fn fold<const N: usize, T>(
        &self,
        mut start: usize,
        mut state: T,
        step: impl Fn(T, [u8; N]) -> T,
    ) -> T {
        for _ in 0..self.rows {
            let (mut at, mut left) = (self.input.as_ptr().wrapping_add(start), self.columns);
            loop {
                // SAFETY: the input ends with the last channel of the last patch's last tap.
                state = step(state, unsafe { *at.cast() });
                (at, left) = (at.wrapping_add(self.column_stride), left - 1);
                if left == 0 {
                    break;
                }
            }
            start = start.wrapping_add(self.row_stride);
        }
        state
    }

    /// Fills `output` through `four` where words can be used, else through `one`. Both get the
    /// position of a patch's first tap. The last word of a pixel overlaps the one before it.
    #[inline(always)]
    fn fill(
        &self,
        output: &mut [i8],
        words: bool,
        four: impl Fn(usize) -> [i8; 4],
        one: impl Fn(usize) -> i8,
    ) {
        let (mut rest, mut start) = (output, 0);
        while let Some((pixel, after)) = rest.split_at_mut_checked(self.channels.max(1)) {
            let mut done = 0;
            while done < pixel.len() {
                if let Some(last) = pixel.len().checked_sub(4).filter(|_| words) {
                    done = done.min(last);
                    if let Some(word) = pixel.get_mut(done..).and_then(<[i8]>::first_chunk_mut) {
                        *word = four(start + done);
                    }
                    done += 4;
                } else {
                    pixel[done] = one(start + done);
                    done += 1;
                }
            }
            (rest, start) = (after, start.wrapping_add(self.step));
        }
    }
}

pub(crate) fn average(run: &mut PoolingRun) {
    let (patches, output) = (&{ **run }, run.output());
    let count = (patches.rows * patches.columns).max(1) as u32;
    // Sums are of values plus 128. A tie below 128 rounds down, which is away from zero.
    let mean = |sum: u32| ((sum + (count - u32::from(sum < count << 7)) / 2) / count) as i8 ^ -128;
    let four = |start| {
        // SAFETY: `fill` gives such positions.
        let (even, odd) = unsafe {
            patches.fold(start, (0, 0), |(even, odd), tap| {
                let word = u32::from_le_bytes(tap) ^ SIGNS;
                (even + (word & EVEN_BYTES), odd + (word >> 8 & EVEN_BYTES))
            })
        };
        [mean(even & 0xffff), mean(odd & 0xffff), mean(even >> 16), mean(odd >> 16)]
    };
    // SAFETY: as above.
    let one =
        |start| mean(unsafe { patches.fold(start, 0, |sum, [tap]| sum + u32::from(tap ^ 0x80)) });
    // Sixteen bits hold the sum of 257 bytes.
    patches.fill(output, count <= 257, four, one);
}

pub(crate) fn accumulate(mut input: &[i8], sums: &mut [i32]) {
    let channels = sums.len();
    // Sixteen bits hold the sum of 256 bytes.
    while let Some(count @ 1..) = input.len().checked_div(channels).map(|count| count.min(256)) {
        let Some(pixels) = input.split_off(..count * channels) else { return };
        let (fours, rest) = sums.as_chunks_mut::<4>();
        for (index, sums) in fours.iter_mut().enumerate() {
            let (mut even, mut odd, mut at) = (0, 0, 4 * index);
            while at < pixels.len() {
                // SAFETY: `at` is the first of four channels of a whole pixel.
                let word =
                    unsafe { pixels.as_ptr().add(at).cast::<u32>().read_unaligned() } ^ SIGNS;
                (even, odd) = (even + (word & EVEN_BYTES), odd + (word >> 8 & EVEN_BYTES));
                at += channels;
            }
            // Each byte had 128 added to it.
            for (sum, part) in
                sums.iter_mut().zip([even & 0xffff, odd & 0xffff, even >> 16, odd >> 16])
            {
                *sum = sum.wrapping_add(part as i32 - 128 * count as i32);
            }
        }
        accumulate_rest(pixels, channels, rest);
    }
}

/// Adds those last channels of `pixels` that fill no word to their `sums`.
#[inline(always)]
pub(crate) fn accumulate_rest(pixels: &[i8], channels: usize, sums: &mut [i32]) {
    for (mut at, sum) in (channels & !3..).zip(sums) {
        while let Some(&value) = pixels.get(at) {
            (*sum, at) = (sum.wrapping_add(value.into()), at + channels);
        }
    }
}

/// The caller clamps the output.
#[inline(always)]
pub(crate) fn maximum(run: &mut PoolingRun) {
    let (patches, output) = (&{ **run }, run.output());
    if patches.rows.max(patches.columns) <= 2 && patches.channels >= 4 {
        // SAFETY: these are the parts and the output of a run.
        unsafe { maximum_of_corners(patches, output) };
    } else {
        let four = |start| {
            // SAFETY: `fill` gives such positions.
            bytemuck::must_cast(unsafe {
                patches.fold(start, SIGNS, |most, tap| larger(most, u32::from_ne_bytes(tap)))
            })
        };
        // SAFETY: as above.
        let one =
            |start| unsafe { patches.fold(start, i8::MIN, |most, [tap]| most.max(tap as i8)) };
        patches.fill(output, true, four, one);
    }
}

/// For windows of at most two by two, which need no loop over their taps.
///
/// # Safety
///
/// The parts and the output are those of a run with at least four channels.
#[inline(never)]
unsafe fn maximum_of_corners(patches: &PoolingRunParts, output: &mut [i8]) {
    let (below, beside) =
        ((patches.rows - 1) * patches.row_stride, (patches.columns - 1) * patches.column_stride);
    let (mut from, core::ops::Range { start: mut to, end }) =
        (patches.input.as_ptr(), output.as_mut_ptr_range());
    let (channels, step, corner) = (patches.channels, patches.step, below + beside);
    while to < end {
        let mut channel = channels;
        while channel != 0 {
            // The first word of a pixel overlaps the one after it.
            channel = channel.saturating_sub(4);
            // SAFETY: the input has these four channels of each tap, and the output has them too.
            unsafe {
                let word = |at| from.add(channel).add(at).cast::<u32>().read_unaligned();
                let (a, b, c, d) = (word(0), word(beside), word(below), word(corner));
                to.add(channel).cast::<u32>().write_unaligned(larger(larger(a, b), larger(c, d)));
            }
        }
        (from, to) = (from.wrapping_add(step), to.wrapping_add(channels));
    }
}

/// The larger of each pair of signed bytes.
#[cfg(not(any(arm_dsp, arm_helium)))]
#[inline(always)]
pub(super) fn larger(a: u32, b: u32) -> u32 {
    // Where the signs are equal, the low seven bits decide.
    let low_at_least = (a | SIGNS) - (b & !SIGNS);
    let at_least = (!a & b | !(a ^ b) & low_at_least) & SIGNS;
    let mask = (at_least >> 7) * 0xff;
    a & mask | b & !mask
}

/// The larger of each pair of signed bytes.
#[cfg(any(arm_dsp, arm_helium))]
#[inline(always)]
pub(super) fn larger(a: u32, b: u32) -> u32 {
    let result;
    // SAFETY: both instructions touch only the named registers and the flags.
    unsafe {
        core::arch::asm!(
            "ssub8 {result}, {a}, {b}",
            "sel {result}, {a}, {b}",
            a = in(reg) a, b = in(reg) b, result = out(reg) result,
            options(pure, nomem, nostack),
        );
    }
    result
}
