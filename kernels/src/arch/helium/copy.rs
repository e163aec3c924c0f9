//! Copies and fills of short strided rows.

/// Planes of rows of equal length in two buffers. No count or length is zero.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Rows {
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

impl Rows {
    /// The same bytes, with the planes as rows if they are more: a plane costs more to start.
    #[inline(always)]
    pub fn arranged(self) -> Self {
        if self.planes <= self.count {
            return self;
        }
        let Self { from_stride, to_stride, count, length, planes, from_pitch, to_pitch } = self;
        Self {
            from_stride: from_pitch,
            to_stride: to_pitch,
            count: planes,
            length,
            planes: count,
            from_pitch: from_stride,
            to_pitch: to_stride,
        }
    }

    /// Whether [`scatter_rows`] takes them, and is quicker than [`copy_rows`].
    #[inline(always)]
    pub fn are_packed(&self) -> bool {
        self.from_stride == self.length && self.length <= 5 && self.to_stride <= 16 * self.length
    }
}

/// For rows that are [packed](Rows::are_packed): it loads 16 bytes of them and scatters those, in 11
/// cycles.
///
/// Registers: q0, q1 each byte's place; r2-r9 the rows, with r4 the bytes of a plane and r7 the planes
/// left; r10 and r11 the pointers, r2 and r3 their steps.
///
/// # Safety
///
/// Every row lies inside its buffer.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn scatter_rows(from: *const i8, to: *mut i8, rows: &Rows) {
    assembly!(
        "push {{r4-r11, lr}}",
        "ldm r2, {{r2-r5, r7-r9}}",
        // A byte's row is its number over the length, which a product by 128 over that gives.
        "movs r6, #0",
        "vidup.u8 q1, r6, #1",
        "add r6, r5, #127",
        "udiv r6, r6, r5",
        "vdup.8 q2, r6",
        "muls r4, r5",
        "vshl.i8 q0, q1, #1",
        "vmulh.u8 q0, q0, q2",
        "lsrs r6, #3",
        "sub r10, r3, r5",
        "vmla.s8 q1, q0, r10",
        "muls r2, r6",
        "muls r3, r6",
        // The loop takes 16 from its count in each pass, but moves on by whole rows.
        "subs r6, r4, #1",
        "udiv r6, r6, r2",
        "rsb r10, r2, #16",
        "mla r6, r6, r10, r4",
        "1:",
        "mov r10, r0",
        "mov r11, r1",
        "dlstp.8 lr, r6",
        "2:",
        "vldrb.u8 q0, [r10]",
        "add r10, r2",
        "vstrb.8 q0, [r11, q1]",
        "add r11, r3",
        "letp lr, 2b",
        "subs r7, #1",
        "add r0, r8",
        "add r1, r9",
        "bne 1b",
        "pop {{r4-r11, pc}}",
    )
}

/// Copies a column of 16 bytes at a time: 4 cycles a vector, 6 in a last partial column.
///
/// Registers: q0; r2-r9 the rows, with r7 the planes left; r10 and r11 the pointers, r12 the column.
///
/// # Safety
///
/// Every row lies inside its buffer.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn copy_rows(from: *const i8, to: *mut i8, rows: &Rows) {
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
pub(crate) unsafe extern "C" fn copy(from: *const i8, to: *mut i8, length: usize) {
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

/// Copies from the end, so `to` may lie inside the source.
///
/// # Safety
///
/// Both buffers hold `length` bytes.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn copy_backward(from: *const i8, to: *mut i8, length: usize) {
    assembly!(
        "mov r12, lr",
        "bic r3, r2, #15",
        "add r0, r3",
        "add r1, r3",
        "subs r2, r3",
        "vctp.8 r2",
        "vpstt",
        "vldrbt.u8 q0, [r0]",
        "vstrbt.8 q0, [r1]",
        "lsrs r3, #4",
        "wls lr, r3, 2f",
        "1:",
        "vldrb.u8 q0, [r0, #-16]!",
        "vstrb.8 q0, [r1, #-16]!",
        "le lr, 1b",
        "2:",
        "bx r12",
    )
}

/// # Safety
///
/// The buffer holds `length` bytes.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn fill(to: *mut i8, value: i8, length: usize) {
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
