//! The fully connected layer. Each weight is used once a row, so a load goes with every dot
//! product, and whatever else a loop does comes on top of the floor.

use core::mem::{MaybeUninit, offset_of};
use core::slice;

use super::offset::fold_offset;
use super::requantize::narrow_alike;
use crate::layer::{Linear, LinearJob};
use crate::{Error, Result};

/// The sums that the stack holds, so that a layer with a folded bias needs no scratch.
pub(crate) const OWN_SUMS: usize = 128;

/// Rows of weights to multiply by one input, in the order of the registers that hold them. No count
/// is zero.
#[repr(C)]
struct Rows<'a> {
    input: *const i8,
    /// Of the input, and of each row.
    length: usize,
    /// What each row's sum starts from. It may be `sums`, if there is one block.
    bias: *const i32,
    /// Room for those of a block.
    sums: *mut i32,
    /// The rows of a block.
    block: usize,
    output: *mut i8,
    weights: *const i8,
    count: usize,
    /// It has the scale and the limits. Without it, the sums are left as they are.
    layer: Option<&'a Linear<'a>>,
}

impl<'a> Rows<'a> {
    /// Those of a job's first row of input, with room for a `block` of `sums` and no bias yet.
    #[inline(always)]
    fn first(job: &mut LinearJob<'a>, sums: *mut i32, block: usize) -> Self {
        let (layer, _, input) = job.parts();
        Self {
            input: input.as_ptr(),
            length: layer.inputs,
            bias: core::ptr::null(),
            sums,
            block,
            output: job.buffers().0.as_mut_ptr(),
            weights: layer.weights.as_ptr(),
            count: layer.outputs,
            layer: Some(layer),
        }
    }
}

/// The bias, if it has all that the zero points add to the sums.
#[inline(always)]
fn folded_bias<'a>(layer: &Linear<'a>) -> Option<&'a [i32]> {
    layer.bias.filter(|_| layer.input_offset | layer.weight_offset == 0)
}

#[inline(always)]
pub(crate) fn linear(job: &mut LinearJob) -> Result<()> {
    let (layer, scratch) = (job.parts().0, job.buffers().1);
    let (sums, block) = (scratch.as_mut_ptr(), scratch.len() & !7);
    if block == 0 {
        return with_own_sums(job);
    }
    match folded_bias(layer) {
        Some(bias) if block >= layer.outputs.min(OWN_SUMS) => {
            let mut rows = Rows::first(job, sums, block);
            // SAFETY: the scratch has a block of sums, which is not empty.
            unsafe { each_row(job, &mut rows, bias) };
            Ok(())
        }
        _ => with_own_sums(job),
    }
}

#[inline(never)]
fn with_own_sums(job: &mut LinearJob) -> Result<()> {
    let mut own = MaybeUninit::<[i32; OWN_SUMS]>::uninit();
    let mut rows = Rows::first(job, own.as_mut_ptr().cast(), OWN_SUMS);
    // SAFETY: the stack has the sums of the rows.
    unsafe {
        match folded_bias(job.parts().0) {
            Some(bias) => each_row(job, &mut rows, bias),
            None => with_offsets(job, &mut rows)?,
        }
    }
    Ok(())
}

/// # Safety
///
/// `rows` are those of the job's first row of input, with room for a block of sums. `bias` is the job's.
#[inline(always)]
unsafe fn each_row(job: &LinearJob, rows: &mut Rows, bias: &[i32]) {
    let end = job.parts().2.as_ptr_range().end;
    rows.bias = bias.as_ptr();
    loop {
        // SAFETY: a job's slices have the lengths of its shape, and at least one row.
        unsafe { multiply(rows) };
        rows.input = rows.input.wrapping_add(rows.length);
        if rows.input >= end {
            return;
        }
        rows.output = rows.output.wrapping_add(rows.count);
    }
}

/// For a layer whose zero points are yet to be folded into its bias. That is done once for each block
/// of outputs, in scratch. The weights' zero point then adds the same to every output of a row.
///
/// # Safety
///
/// `rows` are those of the job's first row of input, with room for a block of sums.
#[inline(never)]
unsafe fn with_offsets(job: &mut LinearJob, rows: &mut Rows) -> Result<()> {
    let (layer @ &Linear { inputs, outputs, input_offset, weight_offset, .. }, count, input) =
        job.parts();
    let (output, scratch) = job.buffers();
    let folded = layer.bias.filter(|_| input_offset == 0);
    let block = if folded.is_some() { rows.block } else { scratch.len().min(rows.block) & !7 };
    Error::ScratchTooSmall.unless(block != 0)?;
    let mut first = 0;
    while first < outputs {
        rows.count = block.min(outputs - first);
        // SAFETY: a job's slices have the lengths of its shape. The block's bias fits the scratch
        // unless it is folded, and its sums fit theirs.
        unsafe {
            rows.weights = layer.weights.as_ptr().add(first * inputs);
            let bias = folded.map_or(scratch.as_ptr(), |bias| bias.as_ptr().add(first));
            if folded.is_none() {
                let weights = slice::from_raw_parts(rows.weights, rows.count * inputs);
                let own = layer.bias.and_then(|bias| bias.get(first..));
                fold_offset(weights, own, input_offset, scratch.get_unchecked_mut(..rows.count));
            }
            for row in 0..count {
                (rows.input, rows.bias) = (input.as_ptr().add(row * inputs), bias);
                rows.output = output.as_mut_ptr().add(row * outputs + first);
                if weight_offset != 0 {
                    let (input, mut total) = (slice::from_raw_parts(rows.input, inputs), [0]);
                    fold_offset(
                        input,
                        Some(&[input_offset.wrapping_mul(inputs as i32)]),
                        1,
                        &mut total,
                    );
                    let term = total[0].wrapping_mul(weight_offset);
                    (0..rows.count)
                        .for_each(|at| *rows.sums.add(at) = term.wrapping_add(*bias.add(at)));
                    rows.bias = rows.sums;
                }
                multiply(rows);
            }
        }
        first += rows.count;
    }
    Ok(())
}

#[inline(never)]
pub(crate) fn dot_rows(input: &[i8], weights: &[i8], sums: &mut [i32]) -> Option<()> {
    let weights = weights.get(..input.len().checked_mul(sums.len())?)?;
    sums.fill(0);
    if !weights.is_empty() {
        let (count, sums) = (sums.len(), sums.as_mut_ptr());
        // SAFETY: `weights` has a row as long as `input` for each sum, and no count is zero.
        unsafe { add_products(input.as_ptr(), input.len(), weights.as_ptr(), count, sums, sums) };
    }
    Some(())
}

/// Sets each of `count` sums to its `bias` plus the product of `length` inputs with its row of weights.
///
/// # Safety
///
/// All of those exist, and no count is zero. The bias may be the sums.
#[inline(always)]
pub(crate) unsafe fn add_products(
    input: *const i8,
    length: usize,
    weights: *const i8,
    count: usize,
    bias: *const i32,
    sums: *mut i32,
) {
    let (block, output) = (count, core::ptr::null_mut());
    // SAFETY: the rows are one block, and without a layer nothing is written to the output.
    unsafe {
        multiply(&Rows { input, length, bias, sums, block, output, weights, count, layer: None })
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

/// Four rows a pass against 128 inputs: 70 cycles, or 0.137 a MAC, if the rows are adjacent and
/// aligned, else 74.
///
/// Registers: q0-q5 the first 96 inputs, q6 the others in turn, q7 the weights; r0 the inputs, r4, r6,
/// r8 and r10 the sums, r1 and r12 the rows, r2 their length, r3 and r5 where sums come from and go.
macro_rules! chunk {
    ($rows:tt) => {
        lines!(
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
        )
    };
}

/// Four rows at a time against the last r7 inputs: 10 cycles a vector, or 0.156 a MAC.
///
/// Registers: q0 the input, q1 the weights, r4, r6, r8 and r10 the sums, r1, r3, r5 and r7 the rows, r9
/// the next four, r0 and r11 where sums come from and go, r12 the input. The stack holds the input, its
/// length, the end of the sums, and r11.
macro_rules! rest {
    () => {
        lines!(
            "bic r8, r11, #3",
            "add r8, r5, r8, lsl #2",
            "push {{r0, r7, r8, r11}}",
            "mov r0, r3",
            "mov r11, r5",
            "1:",
            "ldrd r12, lr, [sp]",
            "mov r1, r9",
            "adds r3, r1, r2",
            "adds r5, r3, r2",
            "adds r7, r5, r2",
            "add r9, r7, r2",
            "ldrd r4, r6, [r0], #8",
            "ldrd r8, r10, [r0], #8",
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
            "stm r11!, {{r4, r6, r8, r10}}",
            "cmp r11, r1",
            "bne 1b",
            "pop {{r0, r7, r8, r11}}",
        )
    };
}

/// The rows after the block's last whole four. Three take 8 cycles a vector together, and fewer take 4
/// each, from the last one back.
macro_rules! odd_rows {
    () => {
        lines!(
            "ldm sp, {{r0, r2, r3, r5-r7, r9}}",
            "mov r6, r11",
            "mvn r4, r11",
            "lsls r4, #30",
            "beq 3f",
            "1:",
            "subs r6, #1",
            "ldr r4, [r3, r6, lsl #2]",
            "mla r1, r6, r2, r9",
            "mov r12, r0",
            "dlstp.8 lr, r2",
            "2:",
            "vldrb.u8 q0, [r12], #16",
            "vldrb.u8 q1, [r1], #16",
            "vmlava.s8 r4, q1, q0",
            "letp lr, 2b",
            "str r4, [r5, r6, lsl #2]",
            "tst r6, #3",
            "bne 1b",
            "b 13b",
            "3:",
            "subs r6, #3",
            "add r3, r3, r6, lsl #2",
            "add r5, r5, r6, lsl #2",
            "mla r1, r6, r2, r9",
            "ldm r3, {{r4, r6, r8}}",
            "adds r3, r1, r2",
            "adds r7, r3, r2",
            "dlstp.8 lr, r2",
            "4:",
            "vldrb.u8 q0, [r0], #16",
            "vldrb.u8 q1, [r1], #16",
            "vmlava.s8 r4, q1, q0",
            "vldrb.u8 q1, [r3], #16",
            "vmlava.s8 r6, q1, q0",
            "vldrb.u8 q1, [r7], #16",
            "vmlava.s8 r8, q1, q0",
            "letp lr, 4b",
            "stm r5, {{r4, r6, r8}}",
        )
    };
}

/// Computes the rows a block at a time, and narrows each block.
///
/// The stack holds a copy of `rows`, which moves from block to block. Registers: r11 the block's
/// rows, r7 the inputs that are left, and r9 the first row's weights for them.
///
/// # Safety
///
/// The input, each row's weights and bias, a block's sums, and with a layer each row's output
/// exist.
#[unsafe(naked)]
unsafe extern "C" fn multiply(rows: &Rows) {
    assembly!(
        "push {{r4-r11, lr}}",
        "vpush {{d8-d15}}",
        "ldm r0, {{r0, r2, r3, r5-r7, r9, r11, r12}}",
        "push {{r0, r2, r3, r5-r7, r9, r11, r12}}",
        "10:",
        "cmp r11, r6",
        "csel r11, r11, r6, lo",
        "mov r7, r2",
        "cmp r11, #4",
        "blo 21f",
        "cmp r7, #128",
        "blo 20f",
        "11:",
        "vldrb.u8 q0, [r0]",
        "lsr lr, r11, #2",
        "vldrb.u8 q1, [r0, #16]",
        "sub r1, r9, #48",
        "vldrb.u8 q2, [r0, #32]",
        "add r9, #128",
        "vldrb.u8 q3, [r0, #48]",
        "sub r4, r2, #128",
        "vldrb.u8 q4, [r0, #64]",
        "orrs r4, r4, r9, lsl #30",
        "vldrb.u8 q5, [r0, #80]",
        "sub r7, #128",
        "vldrb.u8 q6, [r0, #96]",
        "bne 22f",
        chunk!(adjacent),
        "12:",
        "tst r11, #3",
        "bne 21f",
        "13:",
        "ldr r3, [sp, #{layer}]",
        "cbz r3, 15f",
        "ldr r0, [sp, #{sums}]",
        "ldr r1, [sp, #{output}]",
        "bl {narrow}",
        "ldr r0, [sp, #{count}]",
        "subs r11, r0, r11",
        "bne 24f",
        "15:",
        "add sp, #36",
        "vpop {{d8-d15}}",
        "pop {{r4-r11, pc}}",
        // The next block.
        "24:",
        "ldm sp, {{r0, r2, r3, r5-r7, r9}}",
        "add r3, r3, r6, lsl #2",
        "add r7, r6",
        "mla r9, r6, r2, r9",
        "stm sp, {{r0, r2, r3, r5-r7, r9, r11}}",
        "b 10b",
        // Rows that are not adjacent.
        "22:",
        "adds r1, #48",
        "add r12, r1, r2",
        chunk!(apart),
        "ldr r3, [sp, #{sums}]",
        "adds r0, #128",
        "mov r5, r3",
        "cmp r7, #128",
        "bhs 11b",
        "cmp r7, #0",
        "beq 12b",
        "20:",
        rest!(),
        "b 12b",
        "21:",
        odd_rows!(),
        "b 13b",
        sums = const offset_of!(Rows, sums),
        output = const offset_of!(Rows, output),
        count = const offset_of!(Rows, count),
        layer = const offset_of!(Rows, layer),
        narrow = sym narrow_alike,
    )
}

/// One row with no set-up. Sixteen elements take 4 cycles.
#[inline(always)]
pub(crate) fn dot(mut sum: i32, input: &[i8], weights: &[i8]) -> i32 {
    // SAFETY: both rows have the count, and the last vector is predicated.
    unsafe {
        core::arch::asm!(
            "wlstp.8 lr, {count}, 3f",
            "2:",
            "vldrb.u8 q0, [{input}], #16",
            "vldrb.u8 q1, [{weights}], #16",
            "vmladava.s8 r12, q0, q1",
            "letp lr, 2b",
            "3:",
            count = in(reg) input.len().min(weights.len()),
            input = inout(reg) input.as_ptr() => _,
            weights = inout(reg) weights.as_ptr() => _,
            inout("r12") sum,
            out("lr") _,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            options(pure, readonly, nostack),
        );
    }
    sum
}
