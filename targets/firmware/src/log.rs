//! Sends `defmt` frames to a file of the host. `defmt-semihosting` would link `core::panicking`.

use core::ffi::CStr;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::host::File;

/// The open file's handle, or zero.
static FILE: AtomicI32 = AtomicI32::new(0);

/// Sends the log to the host's file `path`, where `:tt` is standard output.
pub fn open(path: &CStr) {
    if let Some(File(handle)) = File::open(path, true) {
        FILE.store(handle, Relaxed);
    }
}

#[defmt::global_logger]
struct Logger;

// SAFETY: there is one core and no interrupt, and a fault handler that logs never returns, so
// frames cannot interleave. The raw encoding keeps no state.
unsafe impl defmt::Logger for Logger {
    fn acquire() {}

    unsafe fn flush() {}

    unsafe fn release() {}

    #[inline(never)]
    unsafe fn write(bytes: &[u8]) {
        if let handle @ 1.. = FILE.load(Relaxed) {
            File(handle).write(bytes);
        }
    }
}
