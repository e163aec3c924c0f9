//! Finds the buffers that are live during an interval, in time proportional to their number.

use core::ops::Range;

use crate::Buffer;
use crate::sort::{Sorter, collect};
use crate::workspace::{Workspace, words};

/// Buffers under one leaf of the tree, which are cheaper to scan than to descend to.
const LEAF: usize = 16;

/// The solid buffers in order of birth, under a binary tree of their latest deaths.
pub(crate) struct Lifetimes<'w> {
    buffers: &'w [Buffer],
    pub(crate) by_start: &'w [u32],
    by_end: &'w [u32],
    /// Start and end, in the order of `by_start`.
    spans: &'w [[u32; 2]],
    /// Node `n` has children `2n` and `2n + 1`; the second half are leaves.
    latest_end: &'w [u32],
}

const fn tree_len(buffers: usize) -> usize {
    2 * buffers.div_ceil(LEAF).next_power_of_two()
}

impl<'w> Lifetimes<'w> {
    pub(crate) const fn words(buffers: usize) -> usize {
        2 * words::<u32>(buffers) + words::<[u32; 2]>(buffers) + words::<u32>(tree_len(buffers))
    }

    pub(crate) fn new(
        buffers: &'w [Buffer],
        sorter: &mut Sorter<'_>,
        workspace: &mut Workspace<'w>,
    ) -> Self {
        let solid = (0..buffers.len()).filter(|&b| buffers[b].is_solid());
        let by_start = collect(workspace.take(buffers.len(), 0), solid);
        sorter.sort_by_key(by_start, &|b| buffers[b].start.into());
        let by_end =
            collect(workspace.take(buffers.len(), 0), by_start.iter().map(|&b| b as usize));
        sorter.sort_by_key(by_end, &|b| buffers[b].end.into());
        let spans = workspace.take(by_start.len(), [0; 2]);
        let latest_end = workspace.take(tree_len(by_start.len()), 0u32);
        let leaves = latest_end.len() / 2;
        for (index, &buffer) in by_start.iter().enumerate() {
            let Buffer { start, end, .. } = buffers[buffer as usize];
            spans[index] = [start, end];
            let leaf = &mut latest_end[leaves + index / LEAF];
            *leaf = end.max(*leaf);
        }
        for node in (1..leaves).rev() {
            latest_end[node] = latest_end[2 * node].max(latest_end[2 * node + 1]);
        }
        Self { buffers, by_start, by_end, spans, latest_end }
    }

    /// For each solid buffer in order of birth, its start, and the sum of `weight` over itself and
    /// the buffers before it that are still live.
    pub(crate) fn totals(&self, weight: &dyn Fn(usize) -> u64) -> impl Iterator<Item = (u32, u64)> {
        let (mut deaths, mut total) = (self.by_end.iter().map(|&b| b as usize).peekable(), 0);
        self.by_start.iter().map(move |&buffer| {
            let time = self.buffers[buffer as usize].start;
            while let Some(dead) = deaths.next_if(|&b| self.buffers[b].end <= time) {
                total -= weight(dead);
            }
            total += weight(buffer as usize);
            (time, total)
        })
    }

    /// The number of pairs of buffers that are live together.
    pub(crate) fn conflicts(&self) -> u64 {
        self.totals(&|_| 1).map(|(_, live)| live - 1).sum()
    }

    /// Calls `visit` with each solid buffer that is live at some time of `interval`.
    pub(crate) fn during(&self, interval: Range<u32>, mut visit: impl FnMut(usize)) {
        let leaves = self.latest_end.len() / 2;
        let mut node = 1;
        loop {
            if self.latest_end[node] > interval.start {
                if node < leaves {
                    node *= 2;
                    continue;
                }
                let first = (node - leaves) * LEAF;
                for (&[start, end], &buffer) in
                    self.spans[first..].iter().zip(&self.by_start[first..]).take(LEAF)
                {
                    if start >= interval.end {
                        return;
                    }
                    if end > interval.start {
                        visit(buffer as usize);
                    }
                }
            }
            node >>= node.trailing_ones();
            if node == 0 {
                return;
            }
            node += 1;
        }
    }
}
