//! A linear layer with [crossed weights](super::layout::Crossed): 1.13 cycles a MAC.

use core::mem::offset_of;

use super::layout::{Crossed, CrossedJob, CrossedSumsJob};
use crate::arch::clamp;
use crate::arch::dsp::assembly::{check_code_size, naked_asm};
use crate::arguments::Steps;
use crate::layer::Requantization;

/// The steps in one turn of the loop. With one more, a block's code would not fit 1 KB.
const fn unroll(has_one_scale: bool) -> usize {
    if has_one_scale { 7 } else { 6 }
}

/// Whether weights are loaded a word at a time, which Cortex-M7 does more quickly. The M4 prefers two at once.
const LOADS_WORDS: bool = cfg!(arm_dual_issue);

/// The bytes of code that a step takes: those of 27 long instructions, with either kind of load.
const STEP_CODE: usize = 27 * 4;

/// The kernel's arguments, which it copies to its stack.
#[repr(C)]
struct Product {
    /// The inputs, as a block's first turn indexes them.
    first_turn: *const [i8; 4],
    /// The same at the start of its last turn.
    last_turn: *const [i8; 4],
    /// The first block's, or if it [loads words](LOADS_WORDS), the word before them.
    weights: *const i32,
    /// The next block's head.
    head: *const i32,
    /// Where the next block's results go, and where the last one's end.
    output: *mut i8,
    end: *mut i8,
    /// The inputs of the step that is stored first.
    first_step: u32,
    /// The code that the first turn skips. The kernel adds the loop's address.
    entry: usize,
    /// Of the scale that all channels share, if they do.
    multiplier: i32,
    /// Its right shift.
    shift: i32,
    /// The zero point and a half: before that shift, or without one scale in halves.
    rounding: i32,
    /// From [`input_terms`].
    terms: u64,
}

impl Product {
    /// For a row of inputs and the blocks from these on, with no output and no scale yet.
    #[inline(always)]
    fn new((first_step, others): Steps, [heads, weights]: [&[i32]; 2], unroll: usize) -> Self {
        let (inputs, skipped) = (others.as_ptr_range(), unroll - 1 - others.len() % unroll);
        Self {
            first_turn: inputs.start.wrapping_sub(skipped + 1),
            last_turn: inputs.end.wrapping_sub(unroll),
            weights: weights.as_ptr().wrapping_sub(LOADS_WORDS.into()),
            head: heads.as_ptr(),
            output: core::ptr::null_mut(),
            end: core::ptr::null_mut(),
            first_step,
            entry: STEP_CODE * skipped,
            multiplier: 0,
            shift: 0,
            rounding: 0,
            // SAFETY: the range is a slice's.
            terms: unsafe { input_terms(first_step, inputs.start, inputs.end) },
        }
    }
}

#[inline(always)]
pub(super) fn sums(job: CrossedSumsJob) {
    let (steps, constants, sums) = job.into_parts();
    let core::ops::Range { start, end } = sums.as_mut_ptr_range();
    let product = Product::new(steps, constants, const { unroll(true) });
    // SAFETY: the job has at least one block of sums, and the head and the weights of each.
    unsafe {
        multiply::<true, true>(&Product { output: start.cast(), end: end.cast(), ..product })
    };
}

#[inline(always)]
pub(super) fn linear(job: &mut CrossedJob) {
    let (layer, inputs) = (**job, job.steps());
    let (steps, halves) = (inputs.1.len() + 1, 2 * i32::from(layer.output.zero_point) + 1);
    let (unroll, multiply): (_, unsafe extern "C" fn(&Product)) = match layer.scale {
        Some(_) => (const { unroll(true) }, multiply::<true, false>),
        None => (const { unroll(false) }, multiply::<false, false>),
    };
    let (multiplier, shift, rounding) = match layer.scale {
        Some(Requantization { multiplier, shift }) => {
            (multiplier, shift.wrapping_neg(), halves.wrapping_shl(!shift as u32))
        }
        None => (0, 0, halves),
    };
    let (blocks, rest) = job.buffer().as_chunks_mut::<{ Crossed::BLOCK }>();
    let (whole, mut last) = (blocks.as_mut_ptr_range(), [0; Crossed::BLOCK]);
    let mut product = Product {
        output: whole.start.cast(),
        end: whole.end.cast(),
        multiplier,
        shift,
        rounding,
        ..Product::new(inputs, [layer.heads, layer.weights], unroll)
    };
    if !blocks.is_empty() {
        // SAFETY: the job has the head and the weights of each of these blocks.
        unsafe { multiply(&product) };
    }
    if !rest.is_empty() {
        let (head, own) = (Crossed::head_words(layer.scale.is_some()), last.as_mut_ptr_range());
        product.weights = product.weights.wrapping_add(blocks.len() * steps * Crossed::BLOCK);
        product.head = product.head.wrapping_add(blocks.len() * head);
        (product.output, product.end) = (own.start, own.end);
        // SAFETY: the job has those of one more block, whose results go to `last`.
        unsafe { multiply(&product) };
        rest.iter_mut().zip(&last).for_each(|(result, &value)| *result = value);
    }
    clamp(job.buffer(), layer.output);
}

/// What the inputs alone add to a pair's two doubled sums. The low word is for the second channel, and
/// the high word for the first. A step takes 11 cycles.
///
/// # Safety
///
/// The steps from `start` to `end` can be read.
#[unsafe(naked)]
unsafe extern "C" fn input_terms(
    first_step: u32,
    start: *const [i8; 4],
    end: *const [i8; 4],
) -> u64 {
    naked_asm!(
        "push {{r4, r5, lr}}",
        "movs r4, #0",
        "movs r5, #0",
        "mov r12, #0x10001",
        "b 3f",
        "2:",
        "ldr r0, [r1], #4",
        "3:",
        "sxtb16 r3, r0, ror #8",
        "sxtb16 r0, r0",
        "cmp r1, r2",
        "smlad r4, r3, r12, r4",
        "smlad r4, r0, r12, r4",
        "smlad r5, r0, r3, r5",
        "bne 2b",
        "negs r0, r5",
        "asrs r0, r0, #7",
        "add r1, r5, r4, lsl #7",
        "lsls r1, r1, #1",
        "pop {{r4, r5, pc}}",
    )
}

/// Eight channels at a time. A step of four inputs takes 36 cycles, a turn 5 more, and a block 82; or
/// with a scale for each channel, 122. If it `KEEPS_SUMS`, it stores them as words and a block takes 45. Its
/// heads are then those of one scale.
///
/// | Registers | Hold in the product | Hold in the requantization |
/// |---|---|---|
/// | r0, r1 | the inputs and the weights | the output and the weights |
/// | r2, r3 | one pair's weights | a result, and the shift |
/// | r4, r5 | the odd inputs and the even ones | the multiplier or the scales' address, and the rounding |
/// | r6 to lr | each pair's sums: of the low bytes, and of the halfwords | each channel's sum, doubled |
///
/// # Safety
///
/// - `output` is one or more whole blocks before `end`, and each has a head and weights for every step.
/// - The heads have scales unless there is one for all.
/// - The turns and the entry reach just the steps of the input, but for the first.
#[unsafe(naked)]
unsafe extern "C" fn multiply<const HAS_ONE_SCALE: bool, const KEEPS_SUMS: bool>(
    product: &Product,
) {
    naked_asm!(
        ".macro multiply_pair low, both, pair",
        ".if !{loads_words}",
        "ldrd r2, r3, [r1], #8",
        ".else",
        "ldr.n r2, [r1, #8 * \\pair + 4]",
        ".if \\pair == 3",
        "ldr.w r3, [r1, #32]!",
        ".else",
        "ldr.n r3, [r1, #8 * \\pair + 8]",
        ".endif",
        ".endif",
        "smlad \\both, r2, r5, \\both",
        "uxtab16 r2, r4, r2",
        "smlad \\both, r3, r4, \\both",
        "uxtab16 r3, r5, r3",
        "smlad \\low, r2, r3, \\low",
        ".endm",
        ".macro take_apart low, both",
        "sub \\both, \\both, \\low",
        ".if {keeps_sums}",
        "sub \\low, \\low, r3, asr #1",
        "rsb \\both, r2, \\both, asr #8",
        ".else",
        "rsb \\low, r3, \\low, lsl #1",
        "rsb \\both, r2, \\both, asr #7",
        ".endif",
        ".endm",
        "push {{r4-r11, lr}}",
        "adds r0, #{size} - 4 * 12",
        "ldm r0, {{r1-r12}}",
        "push {{r1-r12}}",
        "ldmdb r0, {{r1, r2}}",
        "push {{r1, r2}}",
        "ldr r0, [sp, #{entry}]",
        "ldr r1, [sp, #{weights}]",
        "ldr r3, [sp, #{head}]",
        // A block's first step comes in after the load of its inputs.
        "adr r2, 3f + 1",
        "add r0, r2",
        "str r0, [sp, #{entry}]",
        "b 5f",
        ".p2align 2",
        // On the M4 every instruction is long, so all lie on word boundaries and none waits to be fetched.
        "2:",
        ".set .Lstep, 0",
        ".rept {unroll}",
        ".if {loads_words}",
        "ldr.n r5, [r0, #4 * .Lstep]",
        ".else",
        "ldr.w r5, [r0, #4 * .Lstep]",
        ".endif",
        ".if .Lstep == 0",
        "3:",
        ".endif",
        check_code_size!("3b", "{step_code} * .Lstep"),
        // Nothing else in a step changes the flags.
        ".if .Lstep == {unroll} - 1",
        "ldr.w r4, [sp, #{last_turn}]",
        "cmp.w r0, r4",
        "add.w r0, r0, #4 * {unroll}",
        ".endif",
        "sxtb16 r4, r5, ror #8",
        "sxtb16 r5, r5",
        "multiply_pair r6, r7, 0",
        "multiply_pair r8, r9, 1",
        "multiply_pair r10, r11, 2",
        "multiply_pair r12, lr, 3",
        ".set .Lstep, .Lstep + 1",
        ".endr",
        "bne 2b",
        "ldr r2, [sp, #{terms}]",
        "ldr r3, [sp, #{terms} + 4]",
        "ldr r0, [sp, #{output}]",
        ".if {keeps_sums}",
        "asrs r2, #1",
        ".else",
        ".if {has_one_scale}",
        "ldr r4, [sp, #{multiplier}]",
        ".else",
        "ldr r4, [sp, #{head}]",
        ".endif",
        "ldr r5, [sp, #{rounding}]",
        ".endif",
        "take_apart r6, r7",
        "take_apart r8, r9",
        "take_apart r10, r11",
        "take_apart r12, lr",
        ".if {keeps_sums}",
        "stm r0, {{r6-r12, lr}}",
        ".else",
        // The multiplier is positive, so the sum's sign tells which way a tie rounds.
        ".set .Lchannel, 0",
        ".irp sum, r6, r7, r8, r9, r10, r11, r12, lr",
        ".if {has_one_scale}",
        ".if .Lchannel == 0",
        "ldr r3, [sp, #{shift}]",
        ".endif",
        "smmlar r2, \\sum, r4, r5",
        "add r2, r2, \\sum, asr #31",
        "asrs r2, r3",
        "ssat r2, #8, r2",
        ".else",
        "ldr r2, [r4, #8 * .Lchannel]",
        "ldr r3, [r4, #8 * .Lchannel + 4]",
        "smmulr r2, \\sum, r2",
        "mvns r3, r3",
        "add r2, r2, \\sum, asr #31",
        "asrs r2, r3",
        "add r2, r5",
        "ssat r2, #8, r2, asr #1",
        ".endif",
        "strb r2, [r0, #.Lchannel]",
        ".set .Lchannel, .Lchannel + 1",
        ".endr",
        ".endif",
        "ldr r3, [sp, #{head}]",
        "ldr r2, [sp, #{end}]",
        "adds r0, #8 + 24 * {keeps_sums}",
        "cmp r0, r2",
        "beq 6f",
        "str r0, [sp, #{output}]",
        ".if {has_one_scale} == 0",
        "adds r3, #64",
        ".endif",
        "5:",
        "ldm r3!, {{r6-r12, lr}}",
        "str r3, [sp, #{head}]",
        "ldr r0, [sp, #{first_turn}]",
        "ldr r5, [sp, #{first_step}]",
        "ldr pc, [sp, #{entry}]",
        "6:",
        "add sp, #{size}",
        "pop {{r4-r11, pc}}",
        ".purgem multiply_pair",
        ".purgem take_apart",
        has_one_scale = const HAS_ONE_SCALE as u8,
        keeps_sums = const KEEPS_SUMS as u8,
        unroll = const unroll(HAS_ONE_SCALE),
        loads_words = const LOADS_WORDS as u8,
        step_code = const STEP_CODE,
        size = const size_of::<Product>(),
        first_turn = const offset_of!(Product, first_turn),
        last_turn = const offset_of!(Product, last_turn),
        weights = const offset_of!(Product, weights),
        head = const offset_of!(Product, head),
        output = const offset_of!(Product, output),
        end = const offset_of!(Product, end),
        first_step = const offset_of!(Product, first_step),
        entry = const offset_of!(Product, entry),
        multiplier = const offset_of!(Product, multiplier),
        shift = const offset_of!(Product, shift),
        rounding = const offset_of!(Product, rounding),
        terms = const offset_of!(Product, terms),
    )
}

// The kernel copies its arguments as twelve words and two more.
const _: () = assert!(size_of::<Product>() == 4 * 14);
