//! The running sums of a global pooling.

use core::arch::asm;

use crate::arch::portable;

/// Sixteen bits hold the sum of so many bytes.
const MOST_PIXELS: usize = 256;

/// Adds each whole pixel of `input` to `sums`. Four channels of two pixels take 11 cycles.
pub(crate) fn accumulate(mut input: &[i8], sums: &mut [i32]) {
    let channels = sums.len();
    while let Some(count @ 1..) = input.len().checked_div(channels).map(|it| it.min(MOST_PIXELS)) {
        let Some(pixels) = input.split_off(..count * channels) else { return };
        let (fours, rest) = sums.as_chunks_mut::<4>();
        for (index, sums) in fours.iter_mut().enumerate() {
            // SAFETY: these are four channels of the first of `count` whole pixels.
            let [even, odd] = unsafe { four(pixels.as_ptr().add(4 * index), channels, count) };
            let add = |lane: usize, part: i32| sums[lane].wrapping_add(part >> 16);
            *sums = [add(0, even << 16), add(1, odd << 16), add(2, even), add(3, odd)];
        }
        portable::pool::accumulate_rest(pixels, channels, rest);
    }
}

/// The sums of the channels 0 and 2 in the halves of a word, and those of 1 and 3.
///
/// # Safety
///
/// `count` is at least 1, and so many words are readable from `first` on, `step` bytes apart.
#[inline(always)]
unsafe fn four(first: *const i8, step: usize, count: usize) -> [i32; 2] {
    let (mut even, mut odd) = (0, 0);
    // SAFETY: the index goes down from the last word, by two at a time. The first word is left over if
    // their count is odd.
    unsafe {
        asm!(
            "cmp {index}, {step}",
            "blo 3f",
            "2:",
            "ldr {a}, [{first}, {index}]",
            "ldr {b}, [{before}, {index}]",
            "sxtab16 {even}, {even}, {a}",
            "sxtab16 {odd}, {odd}, {a}, ror #8",
            "sxtab16 {even}, {even}, {b}",
            "sxtab16 {odd}, {odd}, {b}, ror #8",
            "subs {index}, {index}, {step}, lsl #1",
            "bhi 2b",
            "bne 4f",
            "3:",
            "ldr {a}, [{first}]",
            "sxtab16 {even}, {even}, {a}",
            "sxtab16 {odd}, {odd}, {a}, ror #8",
            "4:",
            first = in(reg) first,
            before = in(reg) first.wrapping_sub(step),
            step = in(reg) step,
            index = inout(reg) (count - 1) * step => _,
            even = inout(reg) even,
            odd = inout(reg) odd,
            a = out(reg) _,
            b = out(reg) _,
            options(readonly, nostack),
        );
    }
    [even, odd]
}
