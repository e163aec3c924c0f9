//! Fills a slot of a strip from two columns of the image.

use core::arch::asm;

use crate::arch::dsp::both_halves;

/// The elements of one half of each cell.
#[derive(Clone, Copy)]
pub(super) struct Half {
    /// The element of row `start`.
    pub first: *const i8,
    /// The rows outside `start..end` are padding.
    pub start: usize,
    pub end: usize,
}

/// What the slots of a strip have in common.
pub(super) struct Gather {
    pub rows: usize,
    /// The cells in a row.
    pub slots: usize,
    /// The bytes of input from one row to the next.
    pub step: usize,
    pub channels: usize,
    /// Whether all four channels are read as one word.
    pub whole_words: bool,
    /// The zero point, once for each channel.
    pub padding: [i8; 4],
}

impl Gather {
    /// It takes 2.5 cycles an element in whole words, and 6.5 otherwise.
    ///
    /// # Safety
    ///
    /// `cell` starts `rows` rows of cells, and each half's rows have `channels` elements.
    #[inline(never)]
    pub(super) unsafe fn slot(&self, mut cell: *mut [u32; 4], [low, high]: &[Half; 2]) {
        let mut row = 0;
        while row < self.rows {
            // Rows go in runs over which each half is either in the image or in the padding.
            let mut end = self.rows;
            let mut source = |half: &Half| {
                if row < half.start {
                    end = end.min(half.start);
                } else if row < half.end {
                    end = end.min(half.end);
                    return (
                        half.first.wrapping_add((row - half.start).wrapping_mul(self.step)),
                        self.step,
                    );
                }
                (self.padding.as_ptr(), 0)
            };
            let (low, high) = (source(low), source(high));
            // SAFETY: the run is not empty, and it lies within the rows of cells and of each source.
            unsafe { self.run(cell, low, high, end - row) };
            (cell, row) = (cell.wrapping_add((end - row) * self.slots), end);
        }
    }

    #[inline(always)]
    unsafe fn run(
        &self,
        cell: *mut [u32; 4],
        low: (*const i8, usize),
        high: (*const i8, usize),
        rows: usize,
    ) {
        let offset = both_halves(-i32::from(self.padding[0]));
        if self.whole_words {
            // SAFETY: it reads a word of each source and writes a cell, for each of `rows` rows.
            unsafe {
                asm!(
                    "2:",
                    "ldr {a}, [{low}]",
                    "ldr {b}, [{high}]",
                    "add {low}, {low_step}",
                    "add {high}, {high_step}",
                    "pkhbt {c}, {a}, {b}, lsl #16",
                    "pkhtb {b}, {b}, {a}, asr #16",
                    "sxtab16 {a}, {offset}, {c}",
                    "str {a}, [{cell}]",
                    "sxtab16 {a}, {offset}, {c}, ror #8",
                    "str {a}, [{cell}, #4]",
                    "sxtab16 {a}, {offset}, {b}",
                    "str {a}, [{cell}, #8]",
                    "sxtab16 {a}, {offset}, {b}, ror #8",
                    "str {a}, [{cell}, #12]",
                    "add {cell}, {cell}, {slots}, lsl #4",
                    "subs {rows}, #1",
                    "bne 2b",
                    low = inout(reg) low.0 => _,
                    high = inout(reg) high.0 => _,
                    cell = inout(reg) cell => _,
                    rows = inout(reg) rows => _,
                    low_step = in(reg) low.1,
                    high_step = in(reg) high.1,
                    slots = in(reg) self.slots,
                    offset = in(reg) offset,
                    a = out(reg) _,
                    b = out(reg) _,
                    c = out(reg) _,
                    options(nostack),
                );
            }
            return;
        }
        for channel in 0..self.channels {
            // SAFETY: it reads a byte of each source and writes a word of a cell, for each row.
            unsafe {
                asm!(
                    "2:",
                    "ldrb {a}, [{low}]",
                    "ldrb {b}, [{high}]",
                    "add {low}, {low_step}",
                    "add {high}, {high_step}",
                    "orr {a}, {a}, {b}, lsl #16",
                    "sxtab16 {a}, {offset}, {a}",
                    "str {a}, [{cell}]",
                    "add {cell}, {cell}, {slots}, lsl #4",
                    "subs {rows}, #1",
                    "bne 2b",
                    low = inout(reg) low.0.wrapping_add(channel) => _,
                    high = inout(reg) high.0.wrapping_add(channel) => _,
                    cell = inout(reg) cell.cast::<u32>().wrapping_add(channel) => _,
                    rows = inout(reg) rows => _,
                    low_step = in(reg) low.1,
                    high_step = in(reg) high.1,
                    slots = in(reg) self.slots,
                    offset = in(reg) offset,
                    a = out(reg) _,
                    b = out(reg) _,
                    options(nostack),
                );
            }
        }
    }
}
