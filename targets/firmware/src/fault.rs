//! Ends the emulation with a message when the firmware panics or the core faults.

use core::panic::PanicInfo;

use crate::host::exit;

/// The exit status of an image that crashed.
const CRASHED: i32 = 3;

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    match info.location() {
        Some(place) => defmt::error!("panic at {=str}:{=u32}", place.file(), place.line()),
        None => defmt::error!("panic"),
    }
    exit(CRASHED)
}

#[cfg(target_arch = "arm")]
#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    defmt::error!(
        "hard fault at {=u32:#010x}, with link register {=u32:#010x}",
        frame.pc(),
        frame.lr()
    );
    exit(CRASHED)
}

/// No interrupt is enabled, so the shortest table that `cortex-m-rt` accepts does.
#[cfg(target_arch = "arm")]
#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [usize; 1] = [0];

#[cfg(target_arch = "riscv32")]
#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn trap(_: &riscv_rt::TrapFrame) -> ! {
    let (cause, address): (u32, u32);
    // SAFETY: reading these registers has no effect.
    unsafe {
        core::arch::asm!("csrr {}, mcause", "csrr {}, mepc", out(reg) cause, out(reg) address)
    };
    report_exception(cause, address)
}

/// On Xtensa, `start.s` calls this.
#[cfg(not(target_arch = "arm"))]
#[cfg_attr(target_arch = "xtensa", unsafe(no_mangle))]
extern "C" fn report_exception(cause: u32, address: u32) -> ! {
    defmt::error!("exception {=u32} at {=u32:#010x}", cause, address);
    exit(CRASHED)
}
