//! How an image that checks itself ends.

use rushlight::ErrorKind;

use crate::host::exit;
use crate::stack;

/// Exits with 2 at an error.
#[inline(always)]
pub fn or_exit<T>(result: rushlight::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => refuse(error.kind()),
    }
}

/// Logs an error's code, and exits with 2.
#[inline(never)]
pub fn refuse(cause: ErrorKind) -> ! {
    // The names of all causes would take 400 bytes of flash.
    defmt::error!("error {=u8:#04x}; `rushlight verify` names its cause and place", cause.code());
    exit(2)
}

/// Logs the stack's high-water mark.
#[inline(always)]
pub fn log_stack() {
    defmt::info!("stack: {=usize} bytes", stack::high_water_mark().unwrap_or(usize::MAX));
}

/// Exits with 1 if there is an output that does not match, and else with 0.
#[inline(always)]
pub fn conclude(mismatch: Option<usize>) -> ! {
    match mismatch {
        Some(index) => defmt::error!("output {=usize} does not match", index),
        None => defmt::info!("the outputs match"),
    }
    exit(mismatch.is_some().into())
}
