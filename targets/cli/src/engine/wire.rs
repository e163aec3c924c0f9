//! The command's end of the runner's standard streams, with a deadline on every read.

use std::io::{Cursor, Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Instant;

use rushlight_compiler::AlignedBytes;

use super::protocol::{Sink, Source};

/// No board has the memory for a longer blob, so such a length is garbage.
const MAX_BLOB: u32 = 1 << 26;

pub struct Wire {
    input: ChildStdin,
    chunks: Receiver<Vec<u8>>,
    chunk: Cursor<Vec<u8>>,
    pub deadline: Instant,
}

impl Wire {
    pub fn new(input: ChildStdin, mut output: ChildStdout) -> Self {
        let (sender, chunks) = sync_channel(16);
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(len @ 1..) = output.read(&mut buffer)
                && sender.send(buffer[..len].to_vec()).is_ok()
            {}
        });
        Self { input, chunks, chunk: Cursor::default(), deadline: Instant::now() }
    }

    fn fill(&mut self, mut buffer: &mut [u8]) -> Option<()> {
        loop {
            let len = self.chunk.read(buffer).ok()?;
            buffer = &mut buffer[len..];
            if buffer.is_empty() {
                return Some(());
            }
            let left = self.deadline.checked_duration_since(Instant::now())?;
            self.chunk = Cursor::new(self.chunks.recv_timeout(left).ok()?);
        }
    }
}

impl Sink for Wire {
    fn put_bytes(&mut self, bytes: &[u8]) {
        // A write fails only if QEMU has ended, which the next read finds.
        _ = self.input.write_all(bytes);
    }
}

impl Source for Wire {
    type Blob = AlignedBytes;

    fn word(&mut self) -> Option<u32> {
        let mut bytes = [0; 4];
        self.fill(&mut bytes).map(|()| u32::from_le_bytes(bytes))
    }

    fn blob(&mut self) -> Option<AlignedBytes> {
        let mut blob = AlignedBytes::zeroed(self.word().filter(|&len| len <= MAX_BLOB)? as usize);
        self.fill(&mut blob).map(|()| blob)
    }
}
