//! Arm's semihosting, which RISC-V shares.

use core::ffi::CStr;
use core::mem::ManuallyDrop;

use semihosting::fd::{AsFd, BorrowedFd};
pub use semihosting::process::exit;
use semihosting::sys::arm_compat::{OpenMode, sys_open, sys_read_orig, sys_seek, sys_write_orig};

/// The handle of a file that is never closed. It is above zero.
#[derive(Clone, Copy)]
pub struct File(pub i32);

impl File {
    /// The path `:tt` is standard input or output.
    #[inline(always)]
    pub fn open(path: &CStr, writes: bool) -> Option<Self> {
        let mode = if writes { OpenMode::WRONLY_TRUNC_BINARY } else { OpenMode::RDONLY_BINARY };
        Some(Self(ManuallyDrop::new(sys_open(path, mode).ok()?).as_fd().as_raw_fd()))
    }

    #[inline(always)]
    fn handle(self) -> BorrowedFd<'static> {
        // SAFETY: no file is closed.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }

    /// Returns how many bytes it has read.
    pub fn read(self, buffer: &mut [u8]) -> Option<usize> {
        buffer.len().checked_sub(sys_read_orig(self.handle(), buffer).ok()?)
    }

    #[inline(always)]
    pub fn write(self, bytes: &[u8]) {
        _ = sys_write_orig(self.handle(), bytes);
    }

    pub fn rewind(self) -> Option<()> {
        // SAFETY: the start lies within every file.
        unsafe { sys_seek(self.handle(), 0) }.ok()
    }
}
