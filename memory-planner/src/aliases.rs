//! Follows every alias to its root: the buffer at the end of its chain of bases.

use crate::workspace::{Workspace, words};
use crate::{Buffer, Error};

const UNRESOLVED: u32 = u32::MAX;

/// Each buffer's root and its offset from that root. A buffer that is no alias is its own root.
pub(crate) struct Aliases<'w> {
    pub(crate) root: &'w [u32],
    pub(crate) shift: &'w [u64],
}

impl<'w> Aliases<'w> {
    pub(crate) const fn words(buffers: usize) -> usize {
        words::<u32>(buffers) + words::<u64>(buffers)
    }

    /// Takes linear time: a chain is walked once to find its end and once to record it.
    pub(crate) fn resolve(
        buffers: &[Buffer],
        workspace: &mut Workspace<'w>,
    ) -> Result<Self, Error> {
        let root = workspace.take(buffers.len(), UNRESOLVED);
        let shift = workspace.take(buffers.len(), 0u64);
        for buffer in 0..buffers.len() {
            let (mut known, mut distance, mut hops) = (buffer, 0u64, 0);
            while let (UNRESOLVED, Some((base, offset))) = (root[known], buffers[known].alias) {
                (known, distance, hops) = (base, distance.saturating_add(offset), hops + 1);
                if hops > buffers.len() {
                    return Err(Error::AliasCycle { buffer });
                }
            }
            if root[known] == UNRESOLVED {
                root[known] = known as u32;
            }
            let mut link = buffer;
            while let (UNRESOLVED, Some((base, offset))) = (root[link], buffers[link].alias) {
                (root[link], shift[link]) = (root[known], shift[known] + distance);
                (link, distance) = (base, distance - offset);
            }
        }
        Ok(Self { root, shift })
    }
}
