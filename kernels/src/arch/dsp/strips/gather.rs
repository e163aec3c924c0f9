//! Fills a slot of a strip from two columns of the image.

use core::arch::asm;
use core::ops::Range;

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
    /// It takes 2.5 cycles an element in whole words, and 6.5 otherwise, and about 200 more.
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

    /// Fills `rows` rows from two sources, each a first element and a step.
    ///
    /// # Safety
    ///
    /// `rows` is not zero, and `cell` and both sources have so many rows.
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

/// The slots of whole words whose halves lie in the image in the same rows, or in none. They are
/// quicker to start than [`Gather::slot`]. The fields are in the order of the loop's registers.
#[repr(C)]
pub(super) struct Columns {
    /// The bytes of input from one row to the next, and from one column to the next.
    row_step: usize,
    column_step: usize,
    /// The bytes of a row of cells.
    cell_step: usize,
    offset: u32,
    /// Of padding, in the image, and of padding again.
    rows: [usize; 3],
    /// The columns of the image.
    width: usize,
    /// The first column's element in the first row that lies in the image.
    pub first: *const i8,
    padding: [i8; 4],
}

impl Gather {
    /// For so many `rows`, of which those of `line` lie in an image of that `width`.
    #[inline(always)]
    pub(super) fn columns(
        &self,
        (line, rows): (&Range<usize>, usize),
        width: usize,
        [row_step, column_step]: [usize; 2],
    ) -> Columns {
        let end = line.end.min(rows);
        let start = line.start.min(end);
        Columns {
            row_step,
            column_step,
            cell_step: self.slots * size_of::<[u32; 4]>(),
            offset: both_halves(-i32::from(self.padding[0])),
            rows: [start, end - start, rows - end],
            width,
            first: core::ptr::null(),
            padding: self.padding,
        }
    }
}

/// Fills the slot at `cell` from the column `left` and the next. One outside the image is padding.
///
/// Registers: r0 the cell, r1 and r2 the two sources, r3 and r4 their steps, r5-r9 as in `Columns`.
///
/// # Safety
///
/// The cell starts all rows, and each column has a word in every row that lies in the image.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn gather_columns(cell: *mut [u32; 4], left: isize, all: &Columns) {
    naked_asm!(
        ".macro padding rows",
        "mov r10, #0",
        "b 3f",
        "2:",
        ".irp at, 0,4,8,12",
        "str r10, [r0, #\\at]",
        ".endr",
        "add r0, r5",
        "3:",
        "subs \\rows, #1",
        "bcs 2b",
        ".endm",
        "push {{r4-r11}}",
        "ldm r2!, {{r3-r11}}",
        "add r12, r1, #1",
        "cmp r12, r10",
        "bcs 6f",
        "cmp r1, r10",
        "mla r1, r1, r4, r11",
        "bcs 7f",
        "adds r2, r1, r4",
        "mov r4, r3",
        "8:",
        "padding r7",
        "subs r8, #1",
        "bcc 5f",
        "4:",
        ".irp last, 0,1",
        "ldr r10, [r1]",
        "ldr r11, [r2]",
        "add r1, r3",
        "add r2, r4",
        "pkhbt r12, r10, r11, lsl #16",
        "pkhtb r11, r11, r10, asr #16",
        "sxtab16 r7, r6, r12",
        "sxtab16 r12, r6, r12, ror #8",
        "sxtab16 r10, r6, r11",
        "sxtab16 r11, r6, r11, ror #8",
        "str r7, [r0]",
        "str r12, [r0, #4]",
        "str r10, [r0, #8]",
        "str r11, [r0, #12]",
        "add r0, r5",
        "subs r8, #1",
        ".if \\last",
        "bcs 4b",
        ".else",
        "bcc 5f",
        ".endif",
        ".endr",
        "5:",
        "padding r9",
        "pop {{r4-r11}}",
        "bx lr",
        // The second column is padding, which r2 now points to. If both are, so is every row.
        "6:",
        "cmp r1, r10",
        "mla r1, r1, r4, r11",
        "mov r4, #0",
        "bcc 8b",
        "add r7, r8",
        "mov r8, #0",
        "b 8b",
        // Only the first is.
        "7:",
        "mov r1, r2",
        "mov r2, r11",
        "mov r4, r3",
        "movs r3, #0",
        "b 8b",
        ".purgem padding",
    )
}
