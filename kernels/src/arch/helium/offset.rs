//! Folds the zero point of the input into a bias.

/// Sets each of `sums` to its `bias` plus `offset` times the sum of its row of `weights`: all that
/// the input's zero point adds to a product, once padding holds that zero point.
pub(super) fn fold_offset(weights: &[i8], bias: Option<&[i32]>, offset: i32, sums: &mut [i32]) {
    let (to, bytes) = (sums.as_mut_ptr(), size_of_val(sums));
    let depth = weights.len().checked_div(sums.len()).unwrap_or(0);
    // SAFETY: `bytes` is the size of `sums`, and `bias` has no less; the rows lie in `weights`.
    unsafe {
        match bias.filter(|bias| bias.len() >= sums.len()) {
            Some(bias) => super::copy::copy(bias.as_ptr().cast(), to.cast(), bytes),
            None => super::copy::fill(to.cast(), 0, bytes),
        }
        if offset != 0 && depth != 0 {
            add_row_sums(weights.as_ptr(), depth, to, sums.len(), offset);
        }
    }
}

/// 2 cycles a vector and 10 a row. Registers: q0, and eight scalars.
#[unsafe(naked)]
unsafe extern "C" fn add_row_sums(
    weights: *const i8,
    depth: usize,
    sums: *mut i32,
    rows: usize,
    offset: i32,
) {
    assembly!(
        "ldr r12, [sp]",
        "push {{r4, r5, r6, lr}}",
        "1:",
        "movs r4, #0",
        "mov r5, r0",
        "dlstp.8 lr, r1",
        "2:",
        "vldrb.u8 q0, [r5], #16",
        "vaddva.s8 r4, q0",
        "letp lr, 2b",
        "ldr r5, [r2]",
        "add r0, r1",
        "mla r5, r4, r12, r5",
        "subs r3, #1",
        "str r5, [r2], #4",
        "bne 1b",
        "pop {{r4, r5, r6, pc}}",
    )
}
