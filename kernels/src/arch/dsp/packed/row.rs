//! One widened row times packed weights.

use core::arch::asm;

/// The words in one turn of the loop.
const UNROLL: usize = 32;

/// The kernel's constants, in the order of its registers. The first five are as in `product`.
#[repr(C)]
struct Frame {
    weights: *const i32,
    row: *const i32,
    advance: usize,
    entry: usize,
    last: *const i32,
    scale: [i32; 3],
}

/// The even and the odd elements, each widened to 16 bits.
#[inline(always)]
fn widen(elements: [i8; 4]) -> [i32; 2] {
    let (even, odd);
    // SAFETY: it touches only registers.
    unsafe {
        asm!(
            "sxtb16 {even}, {word}",
            "sxtb16 {odd}, {word}, ror #8",
            word = in(reg) bytemuck::must_cast::<_, u32>(elements),
            even = out(reg) even,
            odd = lateout(reg) odd,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [even, odd]
}

/// Multiplies `input` by `blocks` of four outputs. `scratch` has two words for every four inputs.
#[inline(always)]
pub(crate) fn multiply_row(
    blocks: &[i32],
    scale: [i32; 3],
    input: &[i8],
    output: &mut [i8],
    scratch: &mut [i32],
) -> Option<()> {
    let (quads, tail) = input.as_chunks::<4>();
    let (widened, _) = scratch.as_chunks_mut::<2>();
    widened.iter_mut().zip(quads).for_each(|(wide, &quad)| *wide = widen(quad));
    if let Some(wide) = widened.get_mut(quads.len()) {
        *wide = widen(core::array::from_fn(|at| tail.get(at).copied().unwrap_or(0)));
    }

    let (steps, block) = (scratch.len(), 4 * (scratch.len() + 1));
    (steps != 0 && blocks.len() == block * output.len().div_ceil(4)).then_some(())?;
    let skipped = steps.wrapping_neg() % UNROLL;
    let mut frame = Frame {
        weights: blocks.as_ptr().wrapping_sub(4 * UNROLL),
        row: scratch.as_ptr().wrapping_sub(skipped),
        advance: 16 * (UNROLL + 1 - skipped),
        entry: 36 * skipped,
        last: scratch.as_ptr_range().end.wrapping_sub(UNROLL),
        scale,
    };
    let (whole, rest) = output.as_chunks_mut::<4>();
    if !whole.is_empty() {
        // SAFETY: there is a block for each four outputs, with a word of each for every step.
        unsafe { multiply(&frame, whole.as_mut_ptr(), whole.len()) };
    }
    if !rest.is_empty() {
        let mut last = [0; 4];
        frame.weights = frame.weights.wrapping_add(block * whole.len());
        // SAFETY: as above.
        unsafe { multiply(&frame, &mut last, 1) };
        (0..3).for_each(|at| rest.get_mut(at).map_or((), |output| *output = last[at]));
    }
    Some(())
}

/// A word takes 10 cycles for 8 MACs, since each weight is used once, and a block 45 more.
///
/// | Registers | Hold |
/// |---|---|
/// | r0, r1 | the row and the weights |
/// | r2 to r5, r6 | a word of each output, and of the row |
/// | r7, r12, lr | the outputs, `last` and the blocks left |
/// | r8 to r11 | the sums |
///
/// The stack holds `row` (0), `advance` (4), the entry (8) and the scale (12 to 20).
#[unsafe(naked)]
unsafe extern "C" fn multiply(frame: &Frame, output: *mut [i8; 4], blocks: usize) {
    naked_asm!(
        ".macro next_block",
        "ldr r8, [r1, #{turn}]",
        "ldr r9, [r1, #{turn} + 4]",
        "ldr r10, [r1, #{turn} + 8]",
        "ldr r11, [r1, #{turn} + 12]",
        "ldr r2, [sp, #4]",
        "ldr r3, [sp, #8]",
        "ldr r0, [sp]",
        "add r1, r2",
        "bx r3",
        ".endm",
        "push {{r4-r11, lr}}",
        "mov r7, r1",
        "mov lr, r2",
        "ldm r0, {{r1-r5, r8-r10}}",
        "adr r6, 3f + 1",
        "add r4, r6",
        "mov r12, r5",
        "push {{r2-r4, r8-r10}}",
        "next_block",
        ".p2align 2",
        "2:",
        "add.w r0, r0, #4 * {unroll}",
        "add.w r1, r1, #{turn}",
        // Every instruction has 4 bytes, so that the loop can be entered at any word.
        "3:",
        ".set .Lstep, 0",
        ".rept {unroll}",
        "ldr.w r6, [r0, #4 * .Lstep]",
        "ldr.w r2, [r1, #16 * .Lstep]",
        "ldr.w r3, [r1, #16 * .Lstep + 4]",
        "ldr.w r4, [r1, #16 * .Lstep + 8]",
        "ldr.w r5, [r1, #16 * .Lstep + 12]",
        "smlad r8, r6, r2, r8",
        "smlad r9, r6, r3, r9",
        "smlad r10, r6, r4, r10",
        "smlad r11, r6, r5, r11",
        ".set .Lstep, .Lstep + 1",
        ".endr",
        "cmp r0, r12",
        "bne 2b",
        "ldr r2, [sp, #12]",
        "ldr r3, [sp, #16]",
        "ldr r4, [sp, #20]",
        ".set .Lstep, 0",
        ".irp sum, r8,r9,r10,r11",
        "add r0, r3, \\sum, asr #31",
        "smmlar r0, \\sum, r2, r0",
        "asrs r0, r4",
        "ssat r0, #8, r0",
        "strb r0, [r7, #.Lstep]",
        ".set .Lstep, .Lstep + 1",
        ".endr",
        "adds r7, #4",
        "subs lr, #1",
        "beq 4f",
        "next_block",
        "4:",
        "add sp, #24",
        "pop {{r4-r11, pc}}",
        ".purgem next_block",
        unroll = const UNROLL,
        turn = const 16 * UNROLL,
    )
}
