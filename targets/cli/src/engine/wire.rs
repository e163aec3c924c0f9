//! The command's end of the link to the runner, with a deadline on every read.

use std::ffi::CStr;
use std::fs;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Instant;
use std::{mem, thread};

use rushlight_compiler::AlignedBytes;

use super::protocol::{REPLY_FILE, REQUEST_FILE, Sink, Source, YOUR_TURN};

/// No board has the memory for a longer blob, so such a length is garbage.
const MAX_BLOB: u32 = 1 << 26;

pub struct Wire {
    input: ChildStdin,
    /// A message each time that the runner hands the turn back.
    turns: Receiver<()>,
    request_file: PathBuf,
    reply_file: PathBuf,
    /// What is sent when the next read finds `reply` used up.
    request: Vec<u8>,
    reply: Cursor<Vec<u8>>,
    pub deadline: Instant,
    /// Why a read gave nothing, if that was the host's fault and not the board's.
    pub file_error: Option<io::Error>,
}

impl Wire {
    /// For a runner that has these standard streams, and opens its files in `folder`.
    pub fn new(input: ChildStdin, output: ChildStdout, folder: &Path) -> Self {
        let (sender, turns) = sync_channel(1);
        thread::spawn(move || {
            let bytes = BufReader::new(output).bytes().map_while(Result::ok);
            bytes.filter(|&byte| byte == YOUR_TURN).try_for_each(|_| sender.send(()))
        });
        let file = |name: &CStr| folder.join(&*name.to_string_lossy());
        Self {
            input,
            turns,
            request_file: file(REQUEST_FILE),
            reply_file: file(REPLY_FILE),
            request: Vec::new(),
            reply: Cursor::default(),
            deadline: Instant::now(),
            file_error: None,
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Option<()> {
        let is_used_up = self.reply.position() == self.reply.get_ref().len() as u64;
        if is_used_up && !buffer.is_empty() && !self.request.is_empty() {
            let reply = self.exchange().map_err(|error| self.file_error = Some(error));
            self.reply = Cursor::new(reply.ok()??);
        }
        self.reply.read_exact(buffer).ok()
    }

    /// Gives the runner its turn, and returns what it wrote, unless QEMU or the time has ended.
    fn exchange(&mut self) -> io::Result<Option<Vec<u8>>> {
        fs::write(&self.request_file, mem::take(&mut self.request))?;
        fs::write(&self.reply_file, [])?;
        // This fails only if QEMU has ended, and then the turn never comes back.
        _ = self.input.write_all(&[YOUR_TURN]);
        let left = self.deadline.checked_duration_since(Instant::now());
        let turn = left.and_then(|left| self.turns.recv_timeout(left).ok());
        turn.map(|()| fs::read(&self.reply_file)).transpose()
    }
}

impl Sink for Wire {
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.request.extend_from_slice(bytes);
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
