//! Sends `defmt` frames to a file of the host. `defmt-semihosting` would link `core::panicking`.

use core::ffi::CStr;
use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use semihosting::fd::{AsFd, BorrowedFd};
use semihosting::sys::arm_compat::{OpenMode, sys_open, sys_write_orig};

/// The open file's handle; semihosting never gives zero.
static FILE: AtomicI32 = AtomicI32::new(0);

/// Sends the log to the host's file `path`, where `:tt` is standard output.
pub fn open(path: &CStr) {
    if let Ok(file) = sys_open(path, OpenMode::WRONLY_TRUNC_BINARY) {
        FILE.store(ManuallyDrop::new(file).as_fd().as_raw_fd(), Relaxed);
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
            // SAFETY: `open` never closes the handle.
            _ = sys_write_orig(unsafe { BorrowedFd::borrow_raw(handle) }, bytes);
        }
    }
}
