//! The runner's end of the files that carry the [protocol](crate::protocol).

use core::cell::Cell;

use semihosting::fs::File;
use semihosting::io::{self, Read, Seek, SeekFrom, Write};
use semihosting::sys::arm_compat::{OpenMode, sys_open};

use crate::protocol::{REPLY_FILE, REQUEST_FILE, YOUR_TURN};

/// It is shared, since the runner keeps apart what it receives and what it sends.
pub struct Link {
    request: File,
    reply: File,
    streams: Cell<Option<(io::Stdin, io::Stdout)>>,
}

impl Link {
    /// Waits for the command's first request.
    pub fn open() -> Option<Self> {
        let (mut stdin, stdout) = (io::stdin().ok()?, io::stdout().ok()?);
        stdin.read_exact(&mut [0]).ok()?;
        let request = sys_open(REQUEST_FILE, OpenMode::RDONLY_BINARY).ok()?.into();
        let reply = sys_open(REPLY_FILE, OpenMode::WRONLY_TRUNC_BINARY).ok()?.into();
        Some(Self { request, reply, streams: Cell::new(Some((stdin, stdout))) })
    }

    /// Fills `buffer` from this request or the next, unless the command has gone.
    #[inline(never)]
    pub fn read(&self, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            match (&self.request).read(buffer).ok()? {
                0 => self.next_turn()?,
                len => buffer = buffer.get_mut(len..)?,
            }
        }
        Some(())
    }

    /// Adds `bytes` to the reply. If that fails, the command finds the reply cut short.
    pub fn write(&self, bytes: &[u8]) {
        _ = (&self.reply).write_all(bytes);
    }

    fn next_turn(&self) -> Option<()> {
        let (mut stdin, mut stdout) = self.streams.take()?;
        stdout.write_all(&[YOUR_TURN]).ok()?;
        stdin.read_exact(&mut [0]).ok()?;
        self.streams.set(Some((stdin, stdout)));
        (&self.request).seek(SeekFrom::Start(0)).ok()?;
        (&self.reply).seek(SeekFrom::Start(0)).ok().map(drop)
    }
}
