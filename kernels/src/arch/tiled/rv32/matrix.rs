//! The loops of convolutions and linear layers.

use core::arch::asm;
use core::mem::offset_of;

use crate::arch::tiled::PIXELS;
use crate::arch::tiled::packed_arguments::{Product, ROUNDING};

/// Stages `count` inputs from `offset` past each source, in 3.25 instructions an input.
///
/// # Safety
///
/// The inputs are readable, and there is room for two words for each.
#[inline(always)]
pub(in crate::arch::tiled) unsafe fn pack(
    &[a, b, c, d]: &[*const i8; PIXELS],
    count: usize,
    mut staged: *mut i32,
    offset: usize,
) {
    // SAFETY: the loop visits `count` inputs.
    unsafe {
        let mut sources = [a.add(offset), b.add(offset), c.add(offset), d.add(offset)];
        let end = staged.add(2 * count);
        let pack = |[a, b, c, d]: [*const i8; PIXELS], staged: *mut i32, at: usize| {
            *staged.add(2 * at) = i32::from(*a.add(at)) - (i32::from(*b.add(at)) << 16);
            *staged.add(2 * at + 1) = i32::from(*c.add(at)) - (i32::from(*d.add(at)) << 16);
        };
        let skip =
            |[a, b, c, d]: [*const i8; PIXELS], by| [a.add(by), b.add(by), c.add(by), d.add(by)];
        if count % 2 == 1 {
            pack(sources, staged, 0);
            (sources, staged) = (skip(sources, 1), staged.add(2));
        }
        while staged != end {
            pack(sources, staged, 0);
            pack(sources, staged, 1);
            (sources, staged) = (skip(sources, 2), staged.add(4));
        }
    }
}

/// Adds the products in t0 to a `total` and a `high`.
macro_rules! accumulate {
    ($total:literal, $high:literal) => {
        concat!(
            concat!("add ", $total, ", ", $total, ", t0\n"),
            "add t0, t0, ra\n",
            "srai t0, t0, 16\n",
            concat!("add ", $high, ", ", $high, ", t0\n"),
        )
    };
}

/// Two inputs of a tile, times the two weights at `\at` from a pointer.
macro_rules! two_inputs {
    ($weights:literal, [$total:literal, $high:literal, $other_total:literal, $other_high:literal]) => {
        concat!(
            concat!("lb t2, \\at(", $weights, ")\n"),
            concat!("lb t3, \\at + 1(", $weights, ")\n"),
            "mul t0, s8, t2
            mul t1, s10, t3
            add t0, t0, t1\n",
            accumulate!($total, $high),
            "mul t0, s9, t2
            mul t1, s11, t3
            add t0, t0, t1\n",
            accumulate!($other_total, $other_high),
        )
    };
}

/// Stores the sums of a pair of pixels at `$at`, with the bias in t2.
macro_rules! split {
    ($total:literal, $high:literal, $at:literal) => {
        concat!(
            concat!("slli t0, ", $high, ", 16\n", "sub t0, ", $total, ", t0\n"),
            concat!("add t0, t0, t2\n", "sw t0, ", $at, "(a6)\n"),
            concat!("sub t0, t2, ", $high, "\n", "sw t0, ", $at, " + 4(a6)"),
        )
    };
}

/// Two channels at a time, eight inputs a turn, in 2.31 instructions a MAC. Left-over inputs take 3.5.
///
/// | Registers | Hold |
/// |---|---|
/// | s0 to s7 | `total` and `high` of each pair of pixels, for each channel |
/// | s8 to s11, t2, t3 | two inputs of each pair, and two weights |
/// | t0, t1, ra | products, and the rounding |
/// | a1, a2, a3 | the staged inputs, and the weights of both channels |
/// | a4, a5 | the ends of the whole turns and of the staged inputs |
/// | a6, a7, t4 | the sums, the place of the last channel's, and the bias |
/// | t5, t6 | the step of weights, and from the end of a channel's to those of the next but one |
#[unsafe(naked)]
pub(in crate::arch::tiled) unsafe extern "C" fn products(product: &Product) {
    function!([
        "li ra, {rounding}",
        "lw a4, {staged}(a0)",
        "lw a5, {staged_end}(a0)",
        "lw a2, {weights}(a0)",
        "lw t5, {weight_step}(a0)",
        "lw t6, {channel_step}(a0)",
        "lw t4, {bias}(a0)",
        "lw a6, {sums}(a0)",
        "lw a7, {sums_end}(a0)",
        "addi a7, a7, -16",
        "add a3, a2, t6",
        "sub t0, a5, a4",
        "srli t1, t0, 3",
        "mul t1, t1, t5",
        "slli t6, t6, 1",
        "sub t6, t6, t1",
        // A turn needs weights that are neighbours.
        "addi t1, t5, -1",
        "bnez t1, 2f",
        "andi t0, t0, -64",
        "add a4, a4, t0",
        // Two channels. An odd last one stands in for its partner.
        "2:",
        "bne a6, a7, 3f",
        "mv a3, a2",
        "3:",
        "lw a1, {staged}(a0)",
        ".irp sum, s0, s1, s2, s3, s4, s5, s6, s7",
        "li \\sum, 0",
        ".endr",
        "beq a1, a4, 5f",
        "4:",
        ".irp at, 0, 2, 4, 6",
        "lw s8, 8 * \\at(a1)",
        "lw s9, 8 * \\at + 4(a1)",
        "lw s10, 8 * \\at + 8(a1)",
        "lw s11, 8 * \\at + 12(a1)",
        two_inputs!("a2", ["s0", "s1", "s2", "s3"]),
        two_inputs!("a3", ["s4", "s5", "s6", "s7"]),
        ".endr",
        "addi a1, a1, 64",
        "addi a2, a2, 8",
        "addi a3, a3, 8",
        "bne a1, a4, 4b",
        "beq a1, a5, 6f",
        "5:",
        "lw s8, (a1)",
        "lw s9, 4(a1)",
        "lb t2, (a2)",
        "lb t3, (a3)",
        "mul t0, s8, t2",
        accumulate!("s0", "s1"),
        "mul t0, s9, t2",
        accumulate!("s2", "s3"),
        "mul t0, s8, t3",
        accumulate!("s4", "s5"),
        "mul t0, s9, t3",
        accumulate!("s6", "s7"),
        "addi a1, a1, 8",
        "add a2, a2, t5",
        "add a3, a3, t5",
        "bne a1, a5, 5b",
        "6:",
        "lw t2, (t4)",
        split!("s0", "s1", 0),
        split!("s2", "s3", 8),
        "beq a6, a7, 7f",
        "lw t2, 4(t4)",
        split!("s4", "s5", 16),
        split!("s6", "s7", 24),
        "addi t4, t4, 8",
        "addi a6, a6, 32",
        "add a2, a2, t6",
        "add a3, a3, t6",
        "bleu a6, a7, 2b",
        "7:",
    ],
        rounding = const ROUNDING,
        staged = const offset_of!(Product, staged),
        weights = const offset_of!(Product, weights),
        bias = const offset_of!(Product, bias),
        sums = const offset_of!(Product, sums),
        sums_end = const offset_of!(Product, sums_end),
        staged_end = const offset_of!(Product, staged_end),
        channel_step = const offset_of!(Product, channel_step),
        weight_step = const offset_of!(Product, weight_step),
    )
}

/// Visits the registers that hold `{width}` inputs, with `.Lindex` counting them.
macro_rules! for_each_input {
    ($($line:literal),*) => {
        concat!(
            ".set .Lindex, 0\n",
            ".irp input, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, t3, t4, t5, t6, a6, a7\n",
            ".if .Lindex < {width}\n",
            $($line, "\n",)*
            ".endif\n",
            ".set .Lindex, .Lindex + 1\n",
            ".endr",
        )
    };
}

/// Adds the products of `input` plus `offset` and the next weights of each row to the row's sum. The
/// inputs stay in registers while the rows stream past, four a turn: 3.22 instructions a MAC for 16.
///
/// # Safety
///
/// There is a sum, and each has a row with so many weights. The rows lie `length` apart.
#[inline(always)]
unsafe fn add_block<const WIDTH: usize>(
    input: &[i8; WIDTH],
    offset: i32,
    (weights, length): (*const i8, usize),
    fours: &mut [[i32; 4]],
) {
    const { assert!(WIDTH <= 16) };
    let fours = fours.as_mut_ptr_range();
    // SAFETY: it has this function's contract.
    unsafe {
        asm!(
            for_each_input!("lb \\input, .Lindex({t})"),
            "beqz {sum}, 2f",
            for_each_input!("add \\input, \\input, {sum}"),
            "2:",
            ".irp row, 0, 4, 8, 12",
            "lw {sum}, \\row({sums})",
            for_each_input!(
                "lb {t}, .Lindex({weights})",
                "mul {t}, {t}, \\input",
                "add {sum}, {sum}, {t}"
            ),
            "sw {sum}, \\row({sums})",
            "add {weights}, {weights}, {length}",
            ".endr",
            "addi {sums}, {sums}, 16",
            "bne {sums}, {end}, 2b",
            t = inout(reg) input.as_ptr() => _,
            sum = inout(reg) offset => _,
            weights = inout(reg) weights => _,
            sums = inout(reg) fours.start => _,
            end = in(reg) fours.end,
            length = in(reg) length,
            width = const WIDTH,
            out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _, out("s7") _,
            out("s8") _, out("s9") _, out("s10") _, out("s11") _, out("t3") _, out("t4") _,
            out("t5") _, out("t6") _, out("a6") _, out("a7") _,
            options(nostack),
        );
    }
}

/// Adds to each sum the dot product of its row of `weights` and `input` plus `offset`.
///
/// # Safety
///
/// There is a row for each sum.
#[inline(always)]
pub(crate) unsafe fn add_dots(input: &[i8], offset: i32, weights: *const i8, sums: &mut [i32]) {
    let (length, (blocks, rest)) = (input.len(), input.as_chunks::<16>());
    let ((halves, rest), (fours, others)) = (rest.as_chunks::<8>(), sums.as_chunks_mut::<4>());
    let term = |value: i8, weight: *const i8| {
        // SAFETY: it gets only weights of the rows.
        (i32::from(value) + offset) * i32::from(unsafe { *weight })
    };
    if !fours.is_empty() {
        let mut column = weights;
        // SAFETY: each row has a weight for each input.
        unsafe {
            for block in blocks {
                add_block(block, offset, (column, length), fours);
                column = column.add(16);
            }
            if let [half] = halves {
                add_block(half, offset, (column, length), fours);
            }
        }
    }
    let mut row = weights.wrapping_add(length - rest.len());
    for sums in fours.iter_mut().take_while(|_| !rest.is_empty()) {
        let [mut a, mut b, mut c, mut d] = *sums;
        for (at, &value) in rest.iter().enumerate() {
            let of = |index: usize| term(value, row.wrapping_add(index * length + at));
            (a, b) = (a.wrapping_add(of(0)), b.wrapping_add(of(1)));
            (c, d) = (c.wrapping_add(of(2)), d.wrapping_add(of(3)));
        }
        (*sums, row) = ([a, b, c, d], row.wrapping_add(4 * length));
    }
    let mut row = weights.wrapping_add(4 * fours.len() * length);
    for sum in others {
        let terms = input.iter().enumerate().map(|(at, &value)| term(value, row.wrapping_add(at)));
        (*sum, row) = (terms.fold(*sum, i32::wrapping_add), row.wrapping_add(length));
    }
}
