//! What the examples share: a log, a way to end, and stand-ins for a chip's devices.

#![no_std]

pub mod radio;
pub mod watchdog;

use semihosting::process::exit;
use {cortex_m as _, defmt_semihosting as _};

/// Ends the emulation with the example's result.
pub fn finish(result: Result<(), impl defmt::Format>) -> ! {
    if let Err(error) = result {
        defmt::error!("{}", error);
        exit(1)
    }
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("panic at {}", info.location().map(|place| (place.file(), place.line())));
    exit(1)
}
