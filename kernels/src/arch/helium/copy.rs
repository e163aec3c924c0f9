//! Copies and fills of short strided rows.

/// Rows of equal length in two buffers.
#[repr(C)]
pub(super) struct Rows {
    pub from_stride: usize,
    pub to_stride: usize,
    /// Not zero.
    pub count: usize,
    /// Not zero.
    pub length: usize,
}

/// Copies a column of 16 bytes at a time: 4 cycles a vector, 6 in a last partial column.
///
/// Registers: q0, and nine scalars.
///
/// # Safety
///
/// Every row lies inside its buffer.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn copy_rows(from: *const i8, to: *mut i8, rows: &Rows) {
    assembly!(
        "push {{r4-r6, lr}}",
        "ldm r2, {{r2-r4, r12}}",
        "subs r12, #16",
        "blo 3f",
        "1:",
        "mov r5, r0",
        "mov r6, r1",
        "dls lr, r4",
        "2:",
        "vldrb.u8 q0, [r5]",
        "add r5, r2",
        "vstrb.8 q0, [r6]",
        "add r6, r3",
        "le lr, 2b",
        "adds r0, #16",
        "adds r1, #16",
        "subs r12, #16",
        "bhs 1b",
        "3:",
        "ands r12, #15",
        "beq 5f",
        "vctp.8 r12",
        "dls lr, r4",
        "4:",
        "vpst",
        "vldrbt.u8 q0, [r0]",
        "add r0, r2",
        "vpst",
        "vstrbt.8 q0, [r1]",
        "add r1, r3",
        "le lr, 4b",
        "5:",
        "pop {{r4-r6, pc}}",
    )
}

/// # Safety
///
/// Both buffers hold `length` bytes.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn copy(from: *const i8, to: *mut i8, length: usize) {
    assembly!(
        "mov r12, lr",
        "wlstp.8 lr, r2, 2f",
        "1:",
        "vldrb.u8 q0, [r0], #16",
        "vstrb.8 q0, [r1], #16",
        "letp lr, 1b",
        "2:",
        "bx r12",
    )
}

/// # Safety
///
/// The buffer holds `length` bytes.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn fill(to: *mut i8, value: i8, length: usize) {
    assembly!(
        "mov r12, lr",
        "vdup.8 q0, r1",
        "wlstp.8 lr, r2, 2f",
        "1:",
        "vstrb.8 q0, [r0], #16",
        "letp lr, 1b",
        "2:",
        "bx r12",
    )
}
