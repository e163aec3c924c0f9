//! Requantization by any scale, for the loops whose own covers only the regular ones.

use super::assembly::naked_asm;

/// [`Requantization::apply`](crate::layer::Requantization::apply), plus the zero point, saturated to
/// int8. `rounding` is twice the zero point, plus one.
///
/// It takes 16 cycles for a factor under 1/2. A larger one takes 19, and 7 for each bit of its shift.
/// It changes only r0 to r2 and the flags, so a loop may keep its state in all other registers.
#[unsafe(naked)]
pub(super) extern "C" fn requantize(sum: i32, multiplier: i32, shift: i32, rounding: i32) -> i8 {
    naked_asm!(
        "smull r1, r0, r0, r1",
        // A damaged chain may hold any shift, which must not keep the loop below turning.
        "ssat r2, #6, r2",
        "cmp r2, #0",
        "bge 4f",
        "adds r1, #1 << 30",
        "adc r0, r0, #0",
        "lsrs r1, r1, #31",
        "qdadd r0, r1, r0",
        "add r0, r0, r0, asr #31",
        "mvns r2, r2",
        "asrs r0, r2",
        // r0 is the result in halves, rounded down.
        "2:",
        "qadd r0, r0, r3",
        "ssat r0, #8, r0, asr #1",
        "bx lr",
        // The product doubles for each bit of the shift. Once it is too large, it stays so.
        "3:",
        "adds r1, r1",
        "adcs r0, r0",
        "subs r2, #1",
        "4:",
        "ssat r0, #16, r0",
        "bne 3b",
        "lsls r0, r0, #2",
        "orr r0, r0, r1, lsr #30",
        "b 2b",
    )
}
