//! Which bytes of an instance's memory have a copy on the GPU, and which of the two is newer.
//!
//! It goes by address and not by value, since views and reused slots share bytes. Nothing moves
//! until the other side reads it, so state that only the GPU uses stays there between executions.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rushlight_kernels::tensor::{DType, Layout};

use super::buffers::Buffer;
use super::copy;
use super::stream::Stream;
use super::tensor::{Tensor, WORD};
use crate::memory::{Fragment, Located, Location};
use crate::ops::Result;
use crate::{ErrorKind, TensorInfo};

/// A range of addresses whose bytes are in a buffer. It may end inside an element.
#[derive(Clone)]
struct Segment {
    end: usize,
    buffer: Buffer,
    /// The address that the buffer's first element stands for; it wraps if that is below zero.
    origin: usize,
    /// Bytes of an element on the host.
    width: usize,
    /// Whether the buffer has only the [low words](super::tensor::Output::LowWords) of 8-byte elements.
    has_low_words: bool,
    /// Whether the host's bytes are out of date.
    is_newer: bool,
}

impl Segment {
    /// The elements that hold the addresses from `start` on, and the bytes of the first before that.
    fn elements(&self, start: usize) -> (Range<usize>, usize) {
        let [from, to] = [start, self.end].map(|at| at.wrapping_sub(self.origin));
        (from / self.width..to.div_ceil(self.width), from % self.width)
    }
}

#[derive(Default)]
pub struct Mirror {
    /// By their first address. No two overlap.
    segments: BTreeMap<usize, Segment>,
    /// By the address of their bytes in the file, their length and their elements' width.
    constants: HashMap<[usize; 3], Buffer>,
}

impl Mirror {
    /// Whether the GPU has a copy of nothing but constants.
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// `tensor` on the GPU, where it is sent unless it is there.
    pub fn read(
        &mut self,
        stream: &Stream,
        host: &mut [Fragment<'_>],
        tensor: &Located<'_>,
    ) -> Result<Tensor> {
        let (dtype, layout) = (tensor.info.dtype, tensor.info.layout()?);
        let (len, width) = (tensor.info.byte_len(), dtype.width());
        let start = match tensor.location {
            Location::Constant(bytes) => {
                let bytes = bytes.get(..len).ok_or(ErrorKind::ShortData)?;
                let buffer = match self.constants.entry([bytes.as_ptr().addr(), len, width]) {
                    Entry::Occupied(resident) => resident.into_mut(),
                    Entry::Vacant(slot) => slot.insert(stream.upload(bytes, width)?),
                };
                return Ok(Tensor { buffer: buffer.clone(), dtype, layout });
            }
            Location::Ram(start) => start,
            Location::Nowhere => return Err(ErrorKind::NoStorage),
        };
        let Some((segment, offset)) = self.find(start..start + len, width) else {
            self.fetch(stream, host, std::iter::once(start..start + len))?;
            let bytes = host.iter().find_map(|fragment| fragment.read(start, len));
            let buffer = stream.upload(bytes.ok_or(ErrorKind::NoStorage)?, width)?;
            let sent = Tensor { buffer, dtype, layout };
            self.insert(start, &tensor.info, sent.clone(), false);
            return Ok(sent);
        };
        let (buffer, layout) = (segment.buffer.clone(), Layout::from_axes(layout.axes(), offset)?);
        if segment.has_low_words {
            let words = Tensor { buffer, dtype: DType::U32, layout };
            return Ok(Tensor {
                dtype,
                ..stream.arrange(&words, DType::I64, tensor.info.dim_order)?
            });
        }
        Ok(Tensor { buffer, dtype, layout })
    }

    /// Makes `tensor` the contents of address `start` on. It is dense as `info` describes it, and has
    /// that dtype or its low words.
    pub fn write(&mut self, start: usize, info: &TensorInfo<'_>, tensor: Tensor) {
        self.insert(start, info, tensor, true);
    }

    /// Brings the host's bytes in all of `ranges` up to date, in one download.
    pub fn fetch(
        &mut self,
        stream: &Stream,
        host: &mut [Fragment<'_>],
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<()> {
        let is_stale =
            |bytes: &Range<usize>| self.overlapping(bytes).any(|(_, segment)| segment.is_newer);
        let ranges = Vec::from_iter(ranges.into_iter().filter(is_stale));
        ranges.iter().for_each(|bytes| self.split(bytes));
        let segments = ranges.into_iter().flat_map(|bytes| self.segments.range(bytes));
        let mut starts = Vec::from_iter(segments.filter(|(_, it)| it.is_newer).map(|(&at, _)| at));
        // Ranges may overlap.
        starts.sort_unstable();
        starts.dedup();

        let piece = |start: &usize| {
            let segment = &self.segments[start];
            let width = if segment.has_low_words { WORD } else { segment.width };
            stream.piece(&segment.buffer, segment.elements(*start).0, width)
        };
        let pieces = starts.iter().map(piece).collect::<Result<Vec<_>>>()?;
        stream.download(&pieces, |number, bytes| {
            let start = starts[number];
            let segment = self.segments.get_mut(&start).ok_or(ErrorKind::NoStorage)?;
            let target = host.iter_mut().find_map(|it| it.write(start, segment.end - start));
            let (target, (_, skipped)) =
                (target.ok_or(ErrorKind::NoStorage)?, segment.elements(start));
            match segment.has_low_words {
                true => copy::receive_widened(bytes.as_chunks().0, skipped, target),
                false => copy::receive(&bytes[skipped..], target),
            }
            segment.is_newer = false;
            Ok(())
        })
    }

    /// Drops the copy of `bytes`, which the host has written.
    pub fn forget(&mut self, bytes: Range<usize>) {
        if self.overlapping(&bytes).next().is_some() {
            self.split(&bytes);
            self.segments.extract_if(bytes, |_, _| true).for_each(drop);
        }
    }

    /// A segment whose buffer holds all of `bytes` as elements of `width`, and where they start in it.
    fn find(&self, bytes: Range<usize>, width: usize) -> Option<(&Segment, usize)> {
        let (_, first) = self.segments.range(..=bytes.start).next_back()?;
        // A partial read by the host splits a segment, and leaves its pieces in one buffer.
        let mut end = first.end;
        while end < bytes.end {
            let next = self.segments.get(&end)?;
            let same = next.origin == first.origin && Buffer::ptr_eq(&next.buffer, &first.buffer);
            end = same.then_some(next.end)?;
        }
        let offset = bytes.start.wrapping_sub(first.origin);
        (first.width == width && offset.is_multiple_of(width)).then_some((first, offset / width))
    }

    fn insert(&mut self, start: usize, info: &TensorInfo<'_>, tensor: Tensor, is_newer: bool) {
        let (end, width) = (start + info.byte_len(), info.dtype.width());
        let origin = start.wrapping_sub(tensor.layout.offset() * width);
        let (buffer, has_low_words) = (tensor.buffer, tensor.dtype.width() < width);
        self.forget(start..end);
        self.segments
            .insert(start, Segment { end, buffer, origin, width, has_low_words, is_newer });
    }

    fn overlapping(&self, bytes: &Range<usize>) -> impl Iterator<Item = (&usize, &Segment)> {
        let (start, end) = (bytes.start, if bytes.is_empty() { 0 } else { bytes.end });
        self.segments.range(..end).rev().take_while(move |(_, segment)| segment.end > start)
    }

    /// Leaves no segment across either end of `bytes`.
    fn split(&mut self, bytes: &Range<usize>) {
        for at in [bytes.start, bytes.end] {
            if let Some((_, segment)) = self.segments.range_mut(..at).next_back()
                && segment.end > at
            {
                let after = segment.clone();
                segment.end = at;
                self.segments.insert(at, after);
            }
        }
    }
}
