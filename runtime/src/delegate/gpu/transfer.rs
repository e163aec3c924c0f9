//! Bytes between the host and the device.
//!
//! Elements of one or two bytes cross the bus packed, as the host has them. A shader gives each a
//! word of its own on arrival, and packs them again before they return.

use std::ops::Range;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};

use super::buffers::Buffer;
use super::shader::{Plain, Shader};
use super::stream::{MAX_BUFFER_BYTES, Piece, Stream};
use super::tensor::WORD;
use crate::ops::Result;

/// A transfer of this many bytes is waited for apart from other work, so that its time is known.
const LARGE_TRANSFER: usize = 1 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    elements: u32,
    offset: u32,
    bits: u32,
}

impl Stream {
    /// A buffer that starts with the elements in `bytes`, which are `width` bytes each.
    pub fn upload(&self, bytes: &[u8], width: usize) -> Result<Buffer> {
        let elements = bytes.len() / width;
        let buffer = self.allocate(elements * width.max(WORD))?;
        if width >= WORD {
            return self.send(&buffer, bytes).map(|()| buffer);
        }
        let packed = self.allocate(bytes.len())?;
        self.send(&packed, bytes)?;
        let parameters =
            Parameters { elements: elements as u32, offset: 0, bits: 8 * width as u32 };
        self.dispatch(Shader::Plain(Plain::Unpack), &parameters, &[&packed], &[&buffer], elements)?;
        Ok(buffer)
    }

    fn send(&self, to: &Buffer, bytes: &[u8]) -> Result<()> {
        let is_large = bytes.len() >= LARGE_TRANSFER;
        if is_large { self.finish() } else { self.submit_dispatches() }?;
        let start = Instant::now();
        if is_large {
            self.write_now(to, bytes)?
        } else {
            self.write_later(to, bytes)
        }
        self.count(|activity| {
            activity.uploaded_bytes += bytes.len() as u64;
            activity.transfer_time += start.elapsed();
        });
        Ok(())
    }

    /// Where the host can download some `elements` of `buffer` from, at `width` bytes each.
    pub fn piece(&self, buffer: &Buffer, elements: Range<usize>, width: usize) -> Result<Piece> {
        if width >= WORD {
            let bytes = elements.start * width..elements.end * width;
            return Ok(Piece { buffer: buffer.clone(), bytes });
        }
        let words = (elements.len() * width).div_ceil(WORD);
        // The CPU cannot take this over, so the memory limit does not apply.
        let packed = self.allocate_past_limit(words * WORD)?;
        let [elements, offset, bits] =
            [elements.len(), elements.start, 8 * width].map(|it| it as u32);
        let parameters = Parameters { elements, offset, bits };
        self.dispatch(Shader::Plain(Plain::Pack), &parameters, &[buffer], &[&packed], words)?;
        Ok(Piece { buffer: packed, bytes: 0..words * WORD })
    }

    /// Calls `receive` with the number and the bytes of each piece, once all earlier work has run.
    /// Pieces share a round trip, as far as one buffer holds them.
    pub fn download(
        &self,
        pieces: &[Piece],
        mut receive: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut next = 0;
        while next < pieces.len() {
            let (first, mut len) = (next, 0);
            while let Some(piece) = pieces.get(next)
                && (next == first || len + piece.bytes.len() <= MAX_BUFFER_BYTES)
            {
                (next, len) = (next + 1, len + piece.bytes.len());
            }
            let is_large = len >= LARGE_TRANSFER;
            if is_large {
                self.finish()?;
            }
            let mut start = Instant::now();
            self.read(&pieces[first..next], |mut bytes| {
                if !is_large {
                    start = Instant::now();
                }
                for (number, piece) in pieces.iter().enumerate().take(next).skip(first) {
                    let own;
                    (own, bytes) = bytes.split_at(piece.bytes.len());
                    receive(number, own)?;
                }
                Ok(())
            })?;
            self.count(|activity| {
                activity.downloaded_bytes += len as u64;
                activity.transfer_time += start.elapsed();
            });
        }
        Ok(())
    }

    /// The first word of `buffer`, once all earlier work has run.
    pub fn download_word(&self, buffer: &Buffer) -> Result<u32> {
        let mut word = 0;
        self.download(&[self.piece(buffer, 0..1, WORD)?], |_, bytes| {
            word = bytemuck::pod_read_unaligned(bytes);
            Ok(())
        })?;
        Ok(word)
    }
}
