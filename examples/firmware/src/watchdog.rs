//! The board's watchdog, Arm's CMSDK one. It interrupts where a product's would reset the chip.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const LOAD: *mut u32 = 0x4000_8000 as _;
const VALUE: *const u32 = 0x4000_8004 as _;
const CONTROL: *mut u32 = 0x4000_8008 as _;
const INTERRUPT_CLEAR: *mut u32 = 0x4000_800c as _;
const ENABLE_INTERRUPT: u32 = 1;

static BITES: AtomicU32 = AtomicU32::new(0);

/// From now on, it bites after `period` ticks without food.
pub fn start(period: u32) {
    // SAFETY: these are the watchdog's registers, which only this module uses.
    unsafe {
        LOAD.write_volatile(period);
        CONTROL.write_volatile(ENABLE_INTERRUPT);
    }
}

/// Starts the period again.
pub fn feed() {
    // SAFETY: as in `start`.
    unsafe { INTERRUPT_CLEAR.write_volatile(1) };
}

/// A count that rises by one a tick between two feeds.
pub fn ticks() -> u32 {
    // SAFETY: as in `start`.
    !unsafe { VALUE.read_volatile() }
}

/// How often it has bitten since the last call.
pub fn take_bites() -> u32 {
    BITES.swap(0, Relaxed)
}

#[cortex_m_rt::exception]
unsafe fn NonMaskableInt() {
    BITES.fetch_add(1, Relaxed);
    feed();
}
