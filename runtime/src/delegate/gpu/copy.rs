//! The host's part of a transfer. One core moves fewer bytes than a GPU's bus does, so a long copy
//! is shared between several.

use std::sync::{Mutex, PoisonError};
use std::thread;

/// The bytes that a thread writes at a time. That takes several times as long as starting it.
const PART: usize = 2 << 20;
/// More threads would only wait for memory.
const MAX_THREADS: usize = 16;

/// Calls `work` on each of `parts`, in any order.
fn share<T>(parts: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    if parts.len() < 2 {
        return parts.for_each(work);
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (threads, parts) = (parts.len().min(cores).min(MAX_THREADS), Mutex::new(parts));
    let next = || parts.lock().unwrap_or_else(PoisonError::into_inner).next();
    let take_parts = || std::iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        // A thread that cannot be started leaves its parts to the others.
        (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, take_parts));
        take_parts();
    });
}

/// Copies `from` to a mapped buffer, whose further bytes become zeros.
pub fn send(from: &[u8], to: wgpu::WriteOnly<'_, [u8]>) {
    let (mut rest, mut padding) = to.split_at(from.len());
    padding.fill(0);
    let parts = from.chunks(PART).map(|from| {
        let part;
        (part, rest) = std::mem::take(&mut rest).split_at(from.len());
        (from, part)
    });
    share(parts, |(from, mut to)| to.copy_from_slice(from));
}

/// Fills `to` from the start of `from`.
pub fn receive(from: &[u8], to: &mut [u8]) {
    let parts = from.chunks(PART).zip(to.chunks_mut(PART));
    share(parts, |(from, to)| to.copy_from_slice(&from[..to.len()]));
}

/// Fills `to` with an 8-byte integer for each of `words`, less the first `skipped` bytes.
pub fn receive_widened(words: &[[u8; 4]], skipped: usize, to: &mut [u8]) {
    let widen = |word: &[u8; 4]| u64::from(u32::from_le_bytes(*word)).to_le_bytes();
    match to.as_chunks_mut() {
        (whole, []) if skipped == 0 => {
            let parts = words.chunks(PART / 8).zip(whole.chunks_mut(PART / 8));
            share(parts, |(from, to)| to.iter_mut().zip(from).for_each(|(to, it)| *to = widen(it)));
        }
        _ => {
            let bytes = words.iter().flat_map(widen).skip(skipped);
            to.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
        }
    }
}
