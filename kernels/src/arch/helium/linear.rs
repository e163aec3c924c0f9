//! The fully connected layer. Each weight is used once a row, so a load goes with every dot
//! product, and whatever else a loop does comes on top of the floor.

use core::mem::MaybeUninit;
use core::ops::Range;
use core::slice;

use super::offset::fold_offset;
use super::requantize::VectorRequantizer;
use crate::layer::{Linear, LinearJob, Requantization};
use crate::{Error, Result};

/// The inputs that [`rows_apart`] takes.
const CHUNK: usize = 128;

/// The sums that the stack holds, so that a layer with a folded bias needs no scratch.
const OWN_SUMS: usize = 128;

/// Rows of weights to multiply by one input. No count is zero.
#[repr(C)]
#[derive(Clone, Copy)]
struct Rows {
    weights: *const i8,
    /// From one row to the next.
    stride: usize,
    count: usize,
    /// Where each row's sum comes from, and where it goes. They may be the same.
    from: *const i32,
    to: *mut i32,
}

/// Takes as many outputs at a time as the scratch has sums for.
#[inline(never)]
pub(crate) fn linear(job: &mut LinearJob) -> Result<()> {
    let (layer @ &Linear { inputs, outputs, .. }, rows, input) = job.parts();
    let (output, scratch) = job.buffers();
    let folded = layer.bias.filter(|_| layer.input_offset == 0);
    // A bias that is folded here for several rows is kept beside their sums.
    let keeps_bias = folded.is_none() && rows > 1;
    let mut own = MaybeUninit::<[i32; OWN_SUMS]>::uninit();
    let uses_own = folded.is_some() && scratch.len() < OWN_SUMS;
    let block = if uses_own { OWN_SUMS } else { (scratch.len() >> u32::from(keeps_bias)) & !7 };
    Error::ScratchTooSmall.unless(block != 0)?;

    let Requantization { multiplier, shift } = layer.requantization;
    let mut scales = MaybeUninit::uninit();
    // SAFETY: it writes all sixteen words.
    let [multipliers, shifts] = unsafe {
        repeat(multiplier, shift, &mut scales);
        scales.assume_init_ref()
    };
    let mut requantizer =
        VectorRequantizer::new(multipliers, shifts, layer.output, shift & !multiplier < 0);
    requantizer.stride = 8;

    let mut first = 0;
    while first < outputs {
        let count = block.min(outputs - first);
        let from = match folded {
            Some(bias) => bias.as_ptr().wrapping_add(first),
            None => {
                fold(layer, first..first + count, scratch);
                scratch.as_ptr()
            }
        };
        let sums = if uses_own { own.as_mut_ptr().cast() } else { scratch.as_mut_ptr() };
        let to = sums.wrapping_add(if keeps_bias { block } else { 0 });
        let weights = layer.weights.as_ptr().wrapping_add(first * inputs);
        let (mut input, mut output) = (input.as_ptr(), output.as_mut_ptr().wrapping_add(first));
        for _ in 0..rows {
            let mut block = Rows { weights, stride: inputs, count, from, to };
            // SAFETY: a job's slices have the lengths of its shape, and `to` has room for the
            // block's sums, rounded up to eight.
            unsafe { row(layer, &requantizer, input, &mut block, output) };
            (input, output) = (input.wrapping_add(inputs), output.wrapping_add(outputs));
        }
        first += count;
    }
    Ok(())
}

#[inline(never)]
pub(crate) fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
    let weights = weights.get(..input.len().checked_mul(sums.len())?)?;
    sums.fill(0);
    if !weights.is_empty() {
        let (stride, count, to) = (input.len(), sums.len(), sums.as_mut_ptr());
        // SAFETY: `weights` has a row as long as `input` for each sum, and no count is zero.
        unsafe {
            multiply(input, &mut Rows { weights: weights.as_ptr(), stride, count, from: to, to })
        };
    }
    Some(())
}

/// Writes the bias of some outputs, with the input's offset folded into it.
#[inline(never)]
fn fold(layer: &Linear, outputs: Range<usize>, scratch: &mut [i32]) {
    let weights = layer.weights.get(outputs.start * layer.inputs..outputs.end * layer.inputs);
    if let (Some(weights), Some(folded)) = (weights, scratch.get_mut(..outputs.len())) {
        let bias = layer.bias.and_then(|bias| bias.get(outputs));
        fold_offset(weights, bias, layer.input_offset, folded);
    }
}

/// Computes the outputs of `rows`, which it changes, for one row of input.
///
/// # Safety
///
/// As for [`multiply`], and `output` has room for them.
#[inline(always)]
unsafe fn row(
    layer: &Linear,
    requantizer: &VectorRequantizer,
    input: *const i8,
    rows: &mut Rows,
    output: *mut i8,
) {
    let (sums, whole) = (rows.to, rows.count & !7);
    // SAFETY: the caller vouches for the sums and the outputs, which are narrowed in eights.
    unsafe {
        let input = slice::from_raw_parts(input, layer.inputs);
        multiply(input, rows);
        if layer.weight_offset != 0 {
            let sums = slice::from_raw_parts_mut(sums, rows.count);
            add_weight_offset(input, layer.input_offset, layer.weight_offset, sums);
        }
        if whole > 0 {
            requantizer.run(sums, output, whole / 8, 0);
        }
        if whole < rows.count {
            requantizer.truncated(rows.count - whole).run(sums.add(whole), output.add(whole), 1, 0);
        }
    }
}

/// Writes eight of each word, in a sixth of the time that compiled code takes.
#[unsafe(naked)]
extern "C" fn repeat(first: i32, second: i32, to: &mut MaybeUninit<[[i32; 8]; 2]>) {
    assembly!(
        "vdup.32 q0, r0",
        "vstrw.32 q0, [r2]",
        "vdup.32 q1, r1",
        "vstrw.32 q0, [r2, #16]",
        "vstrw.32 q1, [r2, #32]",
        "vstrw.32 q1, [r2, #48]",
        "bx lr",
    )
}

/// The weights' zero point adds the same to every output of a row.
#[inline(never)]
fn add_weight_offset(input: &[i8], input_offset: i32, weight_offset: i32, sums: &mut [i32]) {
    let mut total = [0];
    fold_offset(input, Some(&[input_offset.wrapping_mul(input.len() as i32)]), 1, &mut total);
    let term = total[0].wrapping_mul(weight_offset);
    sums.iter_mut().for_each(|sum| *sum = sum.wrapping_add(term));
}

/// Adds to each row's sum its product with `input`.
///
/// # Safety
///
/// Every row holds as many weights as `input` has elements, and has a sum at both places.
#[inline(always)]
unsafe fn multiply(input: &[i8], rows: &mut Rows) {
    let (chunks, rest) = input.as_chunks::<CHUNK>();
    let (whole, odd) = (rows.count & !3, rows.count % 4);
    // SAFETY: each call stays within the rows and the part of them that its input stands for.
    unsafe {
        if odd > 0 {
            let (weights, to) = (rows.weights.add(whole * rows.stride), rows.to.add(whole));
            let from = rows.from.add(whole);
            one_by_one(
                input.as_ptr(),
                input.len(),
                &Rows { weights, count: odd, from, to, ..*rows },
            );
        }
        if whole == 0 {
            return;
        }
        for chunk in chunks {
            match rows.stride == CHUNK && rows.weights.addr().is_multiple_of(4) {
                true => rows_adjacent(chunk, rows),
                false => rows_apart(chunk, rows),
            }
            (rows.weights, rows.from) = (rows.weights.add(CHUNK), rows.to);
        }
        if !rest.is_empty() {
            four_by_four(rest.as_ptr(), rest.len(), rows);
        }
    }
}

/// The products of the inputs in `$x` with the weights at `$offset` of two rows.
macro_rules! dot {
    (apart, $a:literal, $b:literal, $x:literal, $offset:literal, $last:literal) => {
        lines!(dot!(apart, $a, $b, $x, $offset), "add r1, r12, r2", "add r12, r1, r2")
    };
    (apart, $a:literal, $b:literal, $x:literal, $offset:literal) => {
        lines!(
            concat!("vldrb.u8 q7, [r1, #", $offset, "]"),
            concat!("vmlava.s8 ", $a, ", q7, ", $x),
            concat!("vldrb.u8 q7, [r12, #", $offset, "]"),
            concat!("vmlava.s8 ", $b, ", q7, ", $x),
        )
    };
    // The pointer trails the rows by 48 bytes, so that the last load can move it on by two rows.
    (adjacent, $a:literal, $b:literal, $x:literal, $offset:literal $(, $last:literal)?) => {
        lines!(
            concat!("vldrw.u32 q7, [r1, #48 + ", $offset, "]"),
            concat!("vmlava.s8 ", $a, ", q7, ", $x),
            concat!("vldrw.u32 q7, [r1, #176 + ", $offset, "]" $(, $last)?),
            concat!("vmlava.s8 ", $b, ", q7, ", $x),
        )
    };
}

/// The products of two rows with the inputs that stay in registers; then on to the next two.
macro_rules! resident {
    ($rows:tt, $a:literal, $b:literal) => {
        lines!(
            dot!($rows, $a, $b, "q0", 0),
            dot!($rows, $a, $b, "q1", 16),
            dot!($rows, $a, $b, "q2", 32),
            dot!($rows, $a, $b, "q3", 48),
            dot!($rows, $a, $b, "q4", 64),
            dot!($rows, $a, $b, "q5", 80, "!"),
        )
    };
}

macro_rules! long_chunk {
    ($name:ident, $rows:tt, $start:literal) => {
        /// Four rows a pass against 128 inputs: 70 cycles, or 0.137 a MAC, if the rows are adjacent
        /// and aligned, else 74. Rows after the last whole four are left out.
        ///
        /// Registers: q0-q5 the first 96 inputs, q6 the others in turn, q7 the weights; r4, r6, r8
        /// and r10 the sums, r1 and r12 the rows, r2 their stride, r3 and r5 where sums come from
        /// and go.
        #[unsafe(naked)]
        unsafe extern "C" fn $name(input: &[i8; CHUNK], rows: &Rows) {
            assembly!(
                "push {{r4-r6, r8, r10, lr}}",
                "vpush {{d8-d15}}",
                "vldrb.u8 q0, [r0]",
                "ldr lr, [r1, #8]",
                "vldrb.u8 q1, [r0, #16]",
                "ldrd r3, r5, [r1, #12]",
                "vldrb.u8 q2, [r0, #32]",
                "ldrd r1, r2, [r1]",
                "vldrb.u8 q3, [r0, #48]",
                "lsr lr, lr, #2",
                "vldrb.u8 q4, [r0, #64]",
                $start,
                "vldrb.u8 q5, [r0, #80]",
                "vldrb.u8 q6, [r0, #96]",
                "1:",
                "ldrd r4, r6, [r3], #8",
                dot!($rows, "r4", "r6", "q6", 96),
                "vldrb.u8 q6, [r0, #112]",
                "ldrd r8, r10, [r3], #8",
                dot!($rows, "r4", "r6", "q6", 112),
                resident!($rows, "r4", "r6"),
                dot!($rows, "r8", "r10", "q6", 112),
                "vldrb.u8 q6, [r0, #96]",
                "strd r4, r6, [r5], #8",
                dot!($rows, "r8", "r10", "q6", 96),
                resident!($rows, "r8", "r10"),
                "strd r8, r10, [r5], #8",
                "le lr, 1b",
                "vpop {{d8-d15}}",
                "pop {{r4-r6, r8, r10, pc}}",
            )
        }
    };
}

long_chunk!(rows_apart, apart, "add r12, r1, r2");
long_chunk!(rows_adjacent, adjacent, "subs r1, #48");

/// Four rows at a time against any number of inputs: 10 cycles a vector, or 0.156 a MAC. Rows
/// after the last whole four are left out.
///
/// Registers: q0 the input, q1 the weights, r4, r6, r8 and r10 the sums, r1, r3, r5 and r7 the rows,
/// r2 their stride, r9 and r11 where sums come from and go, r12 the input; the stack holds its
/// length and the groups left.
#[unsafe(naked)]
unsafe extern "C" fn four_by_four(input: *const i8, length: usize, rows: &Rows) {
    assembly!(
        "push {{r4-r11, lr}}",
        "ldm r2, {{r2-r4, r9, r11}}",
        "lsrs r4, #2",
        "push {{r0, r1, r4}}",
        "mov r0, r2",
        "mov r2, r3",
        "1:",
        "ldrd r12, lr, [sp]",
        "mov r1, r0",
        "adds r3, r1, r2",
        "adds r5, r3, r2",
        "adds r7, r5, r2",
        "ldrd r4, r6, [r9], #8",
        "ldrd r8, r10, [r9], #8",
        "dlstp.8 lr, lr",
        "2:",
        "vldrb.u8 q0, [r12], #16",
        "vldrb.u8 q1, [r1], #16",
        "vmlava.s8 r4, q1, q0",
        "vldrb.u8 q1, [r3], #16",
        "vmlava.s8 r6, q1, q0",
        "vldrb.u8 q1, [r5], #16",
        "vmlava.s8 r8, q1, q0",
        "vldrb.u8 q1, [r7], #16",
        "vmlava.s8 r10, q1, q0",
        "letp lr, 2b",
        "ldr r1, [sp, #8]",
        "strd r4, r6, [r11], #8",
        "add r0, r0, r2, lsl #2",
        "subs r1, #1",
        "strd r8, r10, [r11], #8",
        "str r1, [sp, #8]",
        "bne 1b",
        "add sp, #12",
        "pop {{r4-r11, pc}}",
    )
}

/// One row at a time: 4 cycles a vector. Registers: q0, q1 and ten scalars.
#[unsafe(naked)]
unsafe extern "C" fn one_by_one(input: *const i8, length: usize, rows: &Rows) {
    assembly!(
        "push {{r4-r9, lr}}",
        "ldm r2, {{r2-r6}}",
        "1:",
        "ldr r12, [r5], #4",
        "mov r8, r0",
        "mov r9, r2",
        "dlstp.8 lr, r1",
        "2:",
        "vldrb.u8 q0, [r8], #16",
        "vldrb.u8 q1, [r9], #16",
        "vmlava.s8 r12, q1, q0",
        "letp lr, 2b",
        "add r2, r3",
        "subs r4, #1",
        "str r12, [r6], #4",
        "bne 1b",
        "pop {{r4-r9, pc}}",
    )
}
