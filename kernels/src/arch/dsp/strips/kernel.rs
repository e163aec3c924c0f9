//! Convolves a strip: two columns of outputs, three rows and one channel at a time.

use crate::arch::requantizer::requantize;
use crate::layer::{Filter, Requantization};

/// The loop that sums a block.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Body {
    /// Any window, at 15.5 cycles for each of its words.
    General,
    /// 3x3 with strides of 1: 57 cycles for 54 MACs.
    Stride1,
    /// 3x3 with strides of 2: 81 cycles for 54 MACs.
    Stride2,
}

/// The kernel's arguments, which it copies to its stack. Distances are in bytes.
#[repr(C)]
pub(super) struct Frame<'a> {
    /// The first channel of the first output.
    pub output: *mut i8,
    /// To the second column, or 0 if there is none.
    pub column_step: usize,
    /// To the next row of outputs.
    pub row_step: usize,
    /// To the next table's output.
    pub channel_step: usize,
    pub tables: *const i32,
    pub tables_end: *const i32,
    /// From one output row's first cell to the next one's.
    pub cell_step: usize,
    /// The words that an output reads.
    pub window: usize,
    /// At least 1.
    pub rows: usize,
    pub body: Body,
    pub filter: &'a Filter<'a>,
}

/// Finishes the doubled sums of a channel whose scale the assembly does not cover.
extern "C" fn finish(sums: &mut [i32; 6], channel: usize, filter: &Filter) {
    let of = |values: &[i32]| values.get(channel).map_or(0, |&value| value);
    let scale = Requantization { multiplier: of(filter.multipliers), shift: of(filter.shifts) };
    let bias = filter.bias.map_or(0, of);
    for sum in sums {
        *sum = requantize(bias.wrapping_add(*sum >> 1), scale, filter.output).into();
    }
}

/// Loads registers from `$base` at the given offsets.
macro_rules! load {
    ($base:literal + $start:literal: $($register:ident $offset:literal),*) => {
        concat!($("ldr ", stringify!($register), ", [", $base, ", #", $start, " + ", $offset, "]\n",)*)
    };
}

/// One instruction `$op` for each `sum = elements * weights + addend`.
macro_rules! multiply {
    ($op:literal: $($sum:tt = $x:tt * $w:tt + $addend:tt),*) => {
        concat!($($op, " ", stringify!($sum, $x, $w, $addend), "\n",)*)
    };
}

/// A slot's share of both columns, with strides of 1. The sums start from `$a` to `$e`, and lr.
macro_rules! slot {
    ($weights:literal, $cells:literal, $left:literal, $right:literal, $a:tt $b:tt $c:tt $d:tt $e:tt) => {
        concat!(
            load!("r1" + $weights: r2 0, r3 16, r4 32),
            load!("r0" + $cells: r5 0, r6 32, r7 64),
            multiply!($left: r8 = r5 * r2 + $a, r9 = r6 * r2 + $b, r10 = r7 * r2 + $c),
            multiply!($left: r8 = r6 * r3 + r8, r9 = r7 * r3 + r9, r8 = r7 * r4 + r8),
            multiply!($right: r11 = r5 * r2 + $d, r12 = r6 * r2 + $e, lr = r7 * r2 + lr),
            multiply!($right: r11 = r6 * r3 + r11, r12 = r7 * r3 + r12, r11 = r7 * r4 + r11),
            load!("r0" + $cells: r5 96, r6 128),
            multiply!($left: r10 = r5 * r3 + r10, r9 = r5 * r4 + r9, r10 = r6 * r4 + r10),
            multiply!($right: lr = r5 * r3 + lr, r12 = r5 * r4 + r12, lr = r6 * r4 + lr),
        )
    };
}

/// A slot's share of the column `$a $b $c`, with strides of 2. The sums start from `$x $y $z`.
macro_rules! column {
    ($cells:literal, $a:tt $b:tt $c:tt, $x:tt $y:tt $z:tt) => {
        concat!(
            load!("r0" + $cells: r5 0, r6 48, r7 96),
            multiply!("smlad": $a = r5 * r2 + $x, $a = r6 * r3 + $a, $a = r7 * r4 + $a),
            multiply!("smlad": $b = r7 * r2 + $y),
            load!("r0" + $cells: r5 144, r6 192, r7 240),
            multiply!("smlad": $b = r5 * r3 + $b, $b = r6 * r4 + $b),
            multiply!("smlad": $c = r6 * r2 + $z, $c = r7 * r3 + $c),
            load!("r0" + $cells: r5 288),
            multiply!("smlad": $c = r5 * r4 + $c),
        )
    };
}

/// Requantizing and storing a block takes 51 cycles, so a 3x3 output takes 18 in all.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the channel's cells and its table |
/// | r2 to r7 | weights and elements, then constants |
/// | r8, r9, r10 and r11, r12, lr | the sums of the left column and of the right |
///
/// The stack holds the output (0), column step (4), offsets of the second and third row (8, 12),
/// channel step (16), end of the tables (20), body (24), tables (28), cell step (32), window in
/// bytes of cells (36), rows (40), filter (44), the general loop's entry (48) and end (52), and the
/// block's first output (56) and cell (60).
///
/// # Safety
///
/// `cells` holds the windows of `rows` output rows, rounded up to a multiple of 3. The tables are
/// laid out as `table` describes, and every output that the frame implies is writable.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn convolve(cells: *const [u32; 4], frame: &Frame) {
    naked_asm!(
        "push {{r3-r11, lr}}",
        "sub sp, #64",
        "ldm r1, {{r2-r12}}",
        "strd r3, r4, [sp, #4]",
        "lsls r4, r4, #1",
        "strd r4, r5, [sp, #12]",
        "adr r3, 20f + 1",
        "cmp r11, #1",
        "bcc 10f",
        "ite eq",
        "adreq r3, 21f + 1",
        "adrne r3, 22f + 1",
        "10:",
        "strd r7, r3, [sp, #20]",
        "rsb r4, r9, #0",
        "and r4, r4, #3",
        "movs r5, #40",
        "adr r11, 23f + 1",
        "mla r4, r4, r5, r11",
        "str r4, [sp, #48]",
        "lsl r9, r9, #4",
        "add r4, sp, #28",
        "stm r4, {{r6, r8, r9, r10, r12}}",
        "mov r1, r6",
        "mov r4, r10",
        // Three of the r4 rows that are left. A missing row lands on the first, which overwrites it.
        "11:",
        "str r2, [sp]",
        "str r2, [sp, #56]",
        "str r0, [sp, #60]",
        "subs r4, #3",
        "str r4, [sp, #40]",
        "it pl",
        "bxpl r3",
        "movs r5, #0",
        "str r5, [sp, #12]",
        "adds r4, #1",
        "it mi",
        "strmi r5, [sp, #8]",
        "bx r3",
        ".p2align 2",
        "22:",
        "ldr lr, [r1]",
        load!("r1" + 4: r2 0, r3 24, r4 48),
        column!(0, r8 r9 r10, lr lr lr),
        column!(16, r11 r12 lr, lr lr lr),
        load!("r1" + 12: r2 0, r3 24, r4 48),
        column!(16, r8 r9 r10, r8 r9 r10),
        column!(32, r11 r12 lr, r11 r12 lr),
        "adds r1, #76",
        "b 12f",
        ".p2align 2",
        "20:",
        "ldr r2, [sp, #36]",
        "ldr r3, [sp, #48]",
        "ldr r7, [sp, #32]",
        "ldr r8, [r1], #4",
        "add r2, r0",
        "str r2, [sp, #52]",
        ".irp sum, r9,r10,r11,r12,lr",
        "mov \\sum, r8",
        ".endr",
        "bx r3",
        // Every word is 40 bytes of code, so that the loop can be entered at any.
        ".p2align 2",
        "23:",
        ".rept 4",
        "ldm r1!, {{r2, r3}}",
        "ldr.w r4, [r0]",
        "ldr.w r5, [r0, r7]",
        "ldr.w r6, [r0, r7, lsl #1]",
        "adds r0, #16",
        multiply!("smlad": r8 = r4 * r2 + r8, r9 = r5 * r2 + r9, r10 = r6 * r2 + r10),
        multiply!("smlad": r11 = r4 * r3 + r11, r12 = r5 * r3 + r12, lr = r6 * r3 + lr),
        ".endr",
        "ldr r2, [sp, #52]",
        "cmp r0, r2",
        "bne 23b",
        "ldr r2, [sp, #36]",
        "subs r0, r0, r2",
        "b 12f",
        ".p2align 2",
        "21:",
        "ldr lr, [r1]",
        slot!(4, 0, "smlad", "smlatb", lr lr lr lr lr),
        slot!(16, 16, "smlabt", "smlad", r8 r9 r10 r11 r12),
        "adds r1, #52",
        "12:",
        "ldm r1!, {{r2, r3, r4}}",
        "cmp r2, #0",
        "beq 14f",
        ".irp sum, r8,r9,r10,r11,r12,lr",
        "add r5, r3, \\sum, asr #31",
        "smmlar r5, \\sum, r2, r5",
        "asrs r5, r4",
        "ssat \\sum, #8, r5",
        ".endr",
        "13:",
        "ldm sp, {{r2-r7}}",
        "add r3, r2",
        "strb lr, [r3, r5]",
        "strb r12, [r3, r4]",
        "strb r11, [r3]",
        "strb r10, [r2, r5]",
        "strb r9, [r2, r4]",
        "strb r8, [r2]",
        "ldr r3, [sp, #24]",
        "add r2, r6",
        "str r2, [sp]",
        "adds r0, #4",
        "cmp r1, r7",
        "it ne",
        "bxne r3",
        "add r5, r4",
        "ldr r1, [sp, #28]",
        "ldr r6, [sp, #32]",
        "ldr r4, [sp, #40]",
        "ldr r2, [sp, #56]",
        "ldr r0, [sp, #60]",
        "add r2, r5",
        "add r6, r6, r6, lsl #1",
        "add r0, r6",
        "cmp r4, #0",
        "bgt 11b",
        "add sp, #64",
        "pop {{r3-r11, pc}}",
        "14:",
        "ldr r2, [sp, #44]",
        "mov r4, r0",
        "mov r5, r1",
        "push {{r8-r12, lr}}",
        "mov r0, sp",
        "mov r1, r3",
        "bl {finish}",
        "pop {{r8-r12, lr}}",
        "mov r0, r4",
        "mov r1, r5",
        "b 13b",
        finish = sym finish,
    )
}
