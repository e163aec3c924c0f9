//! The kernels that take four channels at once: for the shortest windows, and for a single pixel.

/// Given the channels that are left less 4 in r12, lets those that do not exist take the weights of the
/// first, in r9. A pair that does not takes the first one's bias. The flags end as "less".
macro_rules! fewer_than_four {
    ($second:literal, $third:literal, $fourth:literal) => {
        lines!(
            concat!("mov ", $fourth, ", r9"),
            "cmn r12, #2",
            concat!("csel ", $second, ", r9, ", $second, ", lt"),
            concat!("csel ", $third, ", r9, ", $third, ", le"),
            "csel r10, r7, r10, le",
            "cmp r12, #0",
        )
    };
}

/// For windows of up to 16 bytes: four channels stay in registers, and a pixel takes 10 cycles.
///
/// Registers: q0-q3 the weights, q6 the pixel; r0, r2, r4 and r6 the sums, r7 and r10 their bias, r12
/// the channels left. The stack holds the windows.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn one_vector() {
    assembly!(
        "push {{r1, r3, lr}}",
        "vctp.8 r8",
        "1:",
        "add r0, r9, r8",
        "add r2, r0, r8",
        "add r4, r2, r8",
        "add r10, r7, #8",
        "subs r12, #4",
        "bmi 4f",
        "3:",
        "vpstttt",
        "vldrbt.u8 q0, [r9]",
        "vldrbt.u8 q1, [r0]",
        "vldrbt.u8 q2, [r2]",
        "vldrbt.u8 q3, [r4]",
        "add r9, r4, r8",
        "dls lr, r11",
        "2:",
        "ldrd r0, r2, [r7]",
        "vldrb.u8 q6, [r1]",
        dot!("r0", "q6", "q0"),
        "strd r4, r6, [r3, #8]",
        dot!("r2", "q6", "q1"),
        "ldrd r4, r6, [r10]",
        dot!("r4", "q6", "q2"),
        "strd r0, r2, [r3, #32]!",
        dot!("r6", "q6", "q3"),
        "add r1, r5",
        "le lr, 2b",
        "strd r4, r6, [r3, #8]",
        "ldrd r1, r3, [sp]",
        "add r3, #16",
        "add r7, #16",
        "bgt 1b",
        "pop {{r1, r3, pc}}",
        "4:",
        fewer_than_four!("r0", "r2", "r4"),
        "b 3b",
    )
}

/// For a tile of one pixel: four channels take 10 cycles a vector, and 19 to start.
///
/// Registers: q0 the pixel, q1 the weights; r0, r2, r4 and r6 the sums, r9, r5, r11 and r3 the weights,
/// r12 the channels left. The stack holds the window and the sums.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn one_pixel() {
    assembly!(
        "adds r3, #32",
        "push {{r1, r3, lr}}",
        "1:",
        "add r5, r9, r8",
        "add r11, r5, r8",
        "add r3, r11, r8",
        "add r10, r7, #8",
        "subs r12, #4",
        "bmi 4f",
        "2:",
        "ldrd r0, r2, [r7], #16",
        "ldrd r4, r6, [r10]",
        "add r10, r3, r8",
        "dlstp.8 lr, r8",
        "3:",
        "vldrb.u8 q0, [r1], #16",
        "vldrb.u8 q1, [r9], #16",
        dot!("r0", "q0", "q1"),
        "vldrb.u8 q1, [r5], #16",
        dot!("r2", "q0", "q1"),
        "vldrb.u8 q1, [r11], #16",
        dot!("r4", "q0", "q1"),
        "vldrb.u8 q1, [r3], #16",
        dot!("r6", "q0", "q1"),
        "letp lr, 3b",
        "ldrd r1, r3, [sp]",
        "mov r9, r10",
        "stm r3!, {{r0, r2, r4, r6}}",
        "str r3, [sp, #4]",
        "bgt 1b",
        "pop {{r1, r3, pc}}",
        "4:",
        fewer_than_four!("r5", "r11", "r3"),
        "b 2b",
    )
}
