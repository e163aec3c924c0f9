//! Copies and fills of short strided rows.

/// Planes of rows of equal length in two buffers. No count or length is zero.
#[repr(C)]
pub(super) struct Rows {
    /// From one row to the next.
    pub from_stride: usize,
    pub to_stride: usize,
    /// The rows of a plane.
    pub count: usize,
    pub length: usize,
    pub planes: usize,
    /// From one plane to the next.
    pub from_pitch: usize,
    pub to_pitch: usize,
}

/// Copies a column of 16 bytes at a time: 4 cycles a vector, 6 in a last partial column.
///
/// Registers: q0; r2-r9 the rows, with r7 the planes left; r10 and r11 the pointers, r12 the column.
///
/// # Safety
///
/// Every row lies inside its buffer.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn copy_rows(from: *const i8, to: *mut i8, rows: &Rows) {
    assembly!(
        "push {{r4-r11, lr}}",
        "ldm r2, {{r2-r5, r7-r9}}",
        "ands r6, r5, #15",
        "vctp.8 r6",
        "bic r5, #15",
        "1:",
        "movs r12, r5",
        "beq 3f",
        "2:",
        "subs r12, #16",
        "add r10, r0, r12",
        "add r11, r1, r12",
        "dls lr, r4",
        "6:",
        "vldrb.u8 q0, [r10]",
        "add r10, r2",
        "vstrb.8 q0, [r11]",
        "add r11, r3",
        "le lr, 6b",
        "bne 2b",
        "cbz r6, 5f",
        "3:",
        "add r10, r0, r5",
        "add r11, r1, r5",
        "dls lr, r4",
        "4:",
        "vpst",
        "vldrbt.u8 q0, [r10]",
        "add r10, r2",
        "vpst",
        "vstrbt.8 q0, [r11]",
        "add r11, r3",
        "le lr, 4b",
        "5:",
        "subs r7, #1",
        "add r0, r8",
        "add r1, r9",
        "bne 1b",
        "pop {{r4-r11, pc}}",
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
