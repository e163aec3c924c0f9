//! Measures the stack's high-water mark, by painting it and looking for where the paint ends.
//!
//! The two loops are functions of their own, which the command keeps out of QEMU's log by their names.

const PAINT: u32 = 0xc0de_57ac;
/// The most bytes that are painted.
const WINDOW: usize = 64 * 1024;
/// Xtensa keeps some of a caller's registers below the stack pointer.
const SAVE_AREA: usize = if cfg!(target_arch = "xtensa") { 16 } else { 0 };

unsafe extern "C" {
    /// The end of the static variables.
    static __sheap: u32;
    static _stack_start: u32;
    /// The caller's, from `xtensa/start.s`.
    #[cfg(target_arch = "xtensa")]
    fn stack_pointer() -> usize;
}

/// The first address that no static variable takes.
#[inline(always)]
pub fn free_ram() -> usize {
    (&raw const __sheap) as usize
}

/// The painted range: from its lowest address to the start of the stack.
#[inline(always)]
fn window(floor: usize) -> (usize, usize) {
    let top = (&raw const _stack_start) as usize;
    (floor.max(top - WINDOW), top)
}

#[inline(always)]
fn pointer() -> usize {
    let address;
    // SAFETY: this only reads the stack pointer.
    unsafe {
        #[cfg(target_arch = "arm")]
        core::arch::asm!("mov {}, sp", out(reg) address);
        #[cfg(target_arch = "riscv32")]
        core::arch::asm!("mv {}, sp", out(reg) address);
        #[cfg(target_arch = "xtensa")]
        (address = stack_pointer());
    }
    address
}

/// The bytes of stack that the caller and its own callers take.
#[inline(always)]
pub fn in_use() -> usize {
    (&raw const _stack_start) as usize - pointer()
}

/// Paints the stack below the caller's frame.
pub fn paint() {
    // SAFETY: nothing lives between the static variables and the stack.
    unsafe { paint_above(free_ram()) }
}

/// As [`paint`], where the RAM below `floor` is in use.
///
/// # Safety
///
/// Nothing may live between `floor`, which is aligned to 4, and the stack.
#[inline(never)]
pub unsafe fn paint_above(floor: usize) {
    let mut address = pointer() - SAVE_AREA;
    while address > window(floor).0 {
        address -= 4;
        // SAFETY: the caller promises that this is free RAM.
        unsafe { (address as *mut u32).write_volatile(PAINT) };
    }
}

/// The most bytes of stack in use since [`paint`], or `None` if no paint is left.
pub fn high_water_mark() -> Option<usize> {
    high_water_mark_above(free_ram())
}

/// As [`high_water_mark`], since [`paint_above`].
#[inline(never)]
pub fn high_water_mark_above(floor: usize) -> Option<usize> {
    let (bottom, top) = window(floor.max(free_ram()) & !3);
    let mut address = bottom;
    // SAFETY: the window is aligned RAM.
    while address < top && unsafe { (address as *const u32).read_volatile() } == PAINT {
        address += 4;
    }
    (address > bottom).then_some(top - address)
}
