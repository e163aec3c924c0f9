//! The runner's end of the files, or of the debugger's mailbox, that carry the
//! [protocol](crate::protocol).

use core::{mem, slice};

use crate::debugger;
use crate::host::File;
use crate::protocol::{BLOB_ALIGNMENT, Elapsed, REPLY_FILE, REQUEST_FILE, Sink, Source, YOUR_TURN};

unsafe extern "C" {
    static mut _free_flash: u8;
}

/// It is shared, since the runner keeps apart what it receives and what it sends.
pub enum Link {
    /// Under QEMU.
    Files(Files),
    /// On a chip.
    Debugger,
}

impl Link {
    /// Waits for the command.
    pub fn open() -> Option<Self> {
        if debugger::is_attached() {
            return Some(Self::Debugger);
        }
        crate::log::open(c"log");
        Files::open().map(Self::Files)
    }

    /// Fills `buffer` from this request or the next, unless the command has gone.
    #[inline(never)]
    pub fn read(&self, buffer: &mut [u8]) -> Option<()> {
        match self {
            Self::Files(files) => files.read(buffer)?,
            Self::Debugger => debugger::read(buffer),
        }
        Some(())
    }

    /// Adds `bytes` to the reply. If that fails, the command finds the reply cut short.
    #[inline(never)]
    pub fn write(&self, bytes: &[u8]) {
        match self {
            Self::Files(files) => files.reply.write(bytes),
            Self::Debugger => debugger::write(bytes),
        }
    }

    /// Does `work`, and on a chip sets `elapsed` to the cycles that it took.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "arm"), expect(unused_variables))]
    pub fn timed<T>(&self, elapsed: &mut Elapsed, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "arm")]
        if let Self::Debugger = self {
            crate::stopwatch::start();
            let result = work();
            *elapsed = crate::stopwatch::stop();
            return result;
        }
        work()
    }
}

impl Sink for &Link {
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.write(bytes);
    }
}

/// The stream from the command, and the memory that is left for its blobs.
pub struct Input<'a> {
    pub link: &'a Link,
    pub room: &'a mut [u8],
}

impl<'a> Input<'a> {
    /// An input whose blobs go into the flash that the image leaves free.
    ///
    /// # Safety
    ///
    /// Flash ends at address `end`, and there is no other such input.
    pub unsafe fn into_flash(link: &'a Link, end: usize) -> Self {
        let start = &raw mut _free_flash;
        // SAFETY: the linker puts nothing in flash past this symbol.
        Self { link, room: unsafe { slice::from_raw_parts_mut(start, end - start.addr()) } }
    }

    /// An input whose blobs give their room back when it is dropped.
    pub fn scope(&mut self) -> Input<'_> {
        Input { link: self.link, room: self.room }
    }

    /// Receives a blob's length, and takes the room for it.
    pub fn place(&mut self) -> Option<&'a mut [u8]> {
        let len = self.word()? as usize;
        let taken = len.checked_next_multiple_of(BLOB_ALIGNMENT)?;
        let (blob, rest) = mem::take(&mut self.room).split_at_mut_checked(taken)?;
        self.room = rest;
        blob.get_mut(..len)
    }
}

impl<'a> Source for Input<'a> {
    type Blob = &'a [u8];

    fn word(&mut self) -> Option<u32> {
        let mut bytes = [0; 4];
        self.link.read(&mut bytes).map(|()| u32::from_le_bytes(bytes))
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let blob = self.place()?;
        self.link.read(blob)?;
        Some(blob)
    }
}

pub struct Files {
    request: File,
    reply: File,
    stdin: File,
    stdout: File,
}

impl Files {
    /// Waits for the command's first request.
    fn open() -> Option<Self> {
        let (stdin, stdout) = (File::open(c":tt", false)?, File::open(c":tt", true)?);
        wait_for_turn(stdin)?;
        let (request, reply) = (File::open(REQUEST_FILE, false)?, File::open(REPLY_FILE, true)?);
        Some(Self { request, reply, stdin, stdout })
    }

    fn read(&self, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            match self.request.read(buffer)? {
                0 => self.next_turn()?,
                len => buffer = buffer.get_mut(len..)?,
            }
        }
        Some(())
    }

    fn next_turn(&self) -> Option<()> {
        self.stdout.write(&[YOUR_TURN]);
        wait_for_turn(self.stdin)?;
        self.request.rewind()?;
        self.reply.rewind()
    }
}

fn wait_for_turn(stdin: File) -> Option<()> {
    (stdin.read(&mut [0])? == 1).then_some(())
}
