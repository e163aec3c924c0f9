//! No input makes the runtime panic. If a bug does, the firmware's own fault handler runs.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(target_arch = "arm")]
    // SAFETY: an undefined instruction traps, and touches no memory.
    unsafe {
        core::arch::asm!("udf #0", options(noreturn))
    }
    #[cfg(target_arch = "riscv32")]
    // SAFETY: as above.
    unsafe {
        core::arch::asm!("unimp", options(noreturn))
    }
    #[cfg(target_arch = "xtensa")]
    {
        unsafe extern "C" {
            safe fn abort() -> !;
        }
        abort()
    }
}
