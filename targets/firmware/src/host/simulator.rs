//! The calls of Xtensa's simulator, which QEMU passes on to the host's C library.

use core::ffi::CStr;

const EXIT: u32 = 1;
const READ: u32 = 3;
const WRITE: u32 = 4;
const OPEN: u32 = 5;
const SEEK: u32 = 19;

unsafe extern "C" {
    /// In `xtensa/start.s`. The result is negative after an error.
    fn simcall(number: u32, first: usize, second: usize, third: usize) -> i32;
}

pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: it touches no memory.
        unsafe { simcall(EXIT, status as usize, 0, 0) };
    }
}

/// The handle of a file that is never closed. It is above zero if the file is for writing.
#[derive(Clone, Copy)]
pub struct File(pub i32);

impl File {
    /// The path `:tt` is standard input or output. Any other file must exist, since the flag that
    /// creates one differs between hosts.
    pub fn open(path: &CStr, writes: bool) -> Option<Self> {
        if path == c":tt" {
            return Some(Self(writes.into()));
        }
        // SAFETY: the host reads a C string.
        let handle = unsafe { simcall(OPEN, path.as_ptr().expose_provenance(), writes.into(), 0) };
        (handle >= 0).then_some(Self(handle))
    }

    /// Returns how many bytes it has read.
    pub fn read(self, buffer: &mut [u8]) -> Option<usize> {
        let start = buffer.as_mut_ptr().expose_provenance();
        // SAFETY: the host writes only to the buffer.
        unsafe { simcall(READ, self.0 as usize, start, buffer.len()) }.try_into().ok()
    }

    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the host only reads the bytes.
        unsafe { simcall(WRITE, self.0 as usize, bytes.as_ptr().expose_provenance(), bytes.len()) };
    }

    pub fn rewind(self) -> Option<()> {
        // SAFETY: it touches no memory.
        (unsafe { simcall(SEEK, self.0 as usize, 0, 0) } == 0).then_some(())
    }
}
