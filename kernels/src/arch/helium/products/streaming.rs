//! The kernel for a few long windows, which keeps no weights in registers.

/// Keeps the sums of two pixels and two channels in registers, and loads both operands: also 0.125
/// cycles a MAC, and 18 for each four sums. The last of an odd number of pixels or channels is
/// computed twice.
///
/// Registers: q0 and q1 the pixels, q2 and q3 the weights, r0, r2 and r4, r6 the sums; r1 and r8 the
/// windows, r11 the pixels left, r12 how far the loop moves its pointers. The stack holds the
/// windows, the pair's sums, the depth, the pixels and the channels left.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn streaming() {
    assembly!(
        "push {{r1, r3, r8, r11, r12, lr}}",
        "1:",
        "subs r0, r12, #2",
        "str r0, [sp, #16]",
        "add r10, r9, r8",
        "csel r10, r9, r10, mi",
        "add r12, r8, #15",
        "bic r12, #15",
        "2:",
        "subs r11, #2",
        "vldrb.u8 q0, [r1]",
        "add r8, r1, r5",
        "csel r8, r1, r8, mi",
        "ldr lr, [sp, #8]",
        "ldrd r0, r2, [r7]",
        "ldrd r4, r6, [r7]",
        "dlstp.8 lr, lr",
        "3:",
        "vldrb.u8 q2, [r9], #16",
        dot!("r0", "q0", "q2"),
        "vldrb.u8 q1, [r8], #16",
        dot!("r4", "q1", "q2"),
        "vldrb.u8 q3, [r10], #16",
        dot!("r2", "q0", "q3"),
        "vldrb.u8 q0, [r1, #16]!",
        dot!("r6", "q1", "q3"),
        "letp lr, 3b",
        "sub r9, r12",
        "sub r10, r12",
        "sub r1, r8, r12",
        "add r1, r5",
        "strd r0, r2, [r3, #32]",
        "strd r4, r6, [r3, #64]!",
        "bgt 2b",
        "ldm sp, {{r1, r3, r8, r11, r12}}",
        "adds r3, #8",
        "str r3, [sp, #4]",
        "adds r7, #8",
        "add r9, r10, r8",
        "cmp r12, #0",
        "bgt 1b",
        "add sp, #20",
        "pop {{pc}}",
    )
}
