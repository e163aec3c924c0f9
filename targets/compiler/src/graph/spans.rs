//! Liveness: when each part of a storage holds something that is still needed.

use std::ops::Range;

use super::{Graph, Kind, intersect};

/// A storage whose accesses cover more pieces than this on average is live as a whole.
const PIECES_AN_ACCESS: usize = 256;

/// Bytes of a storage, and [times](Graph::timeline) at which nothing else may have them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub bytes: Range<u64>,
    pub times: Range<usize>,
}

impl Span {
    /// The smallest span that holds all of `spans`.
    pub fn hull(spans: &[Self]) -> Option<Self> {
        spans.iter().cloned().reduce(|a, b| Self {
            bytes: a.bytes.start.min(b.bytes.start)..a.bytes.end.max(b.bytes.end),
            times: a.times.start.min(b.times.start)..a.times.end.max(b.times.end),
        })
    }
}

#[derive(Clone, Copy)]
struct Access {
    time: usize,
    is_write: bool,
}

/// The shape of a method's control flow.
struct Flow {
    blocks: Vec<usize>,
    /// The times that loops cover, in order; loops that overlap count as one.
    loops: Vec<Range<usize>>,
}

impl Graph<'_> {
    /// The spans of each storage. They do not intersect each other.
    pub fn spans(&self) -> Vec<Vec<Span>> {
        let mut accesses = vec![Vec::new(); self.storages.len()];
        for (time, effects) in self.timeline().into_iter().enumerate() {
            for (ids, is_write) in [(effects.reads, false), (effects.writes, true)] {
                for extent in ids.into_iter().filter_map(|id| self.extent(id)) {
                    accesses[extent.storage].push((extent.bytes, Access { time, is_write }));
                }
            }
        }
        let flow = Flow::new(self);
        let storages = self.storages.iter().zip(accesses);
        storages
            .map(|(storage, accesses)| match storage.kind {
                Kind::Once | Kind::Reused => flow.spans(&accesses),
                Kind::Pinned => vec![Span { bytes: 0..storage.size, times: 0..self.len() + 2 }],
                Kind::Shared => Vec::new(),
            })
            .collect()
    }
}

impl Flow {
    fn new(graph: &Graph) -> Self {
        let backward = graph.jumps().filter(|(time, target)| target <= time);
        let mut loops: Vec<_> = backward.map(|(time, target)| target..time + 1).collect();
        loops.sort_by_key(|times| times.start);
        loops.dedup_by(|next, run| {
            let joined = intersect(run, next);
            if joined {
                run.end = run.end.max(next.end);
            }
            joined
        });
        Self { blocks: graph.blocks(), loops }
    }

    /// Cuts a storage wherever an access starts or ends, and joins pieces that are live together.
    fn spans(&self, accesses: &[(Range<u64>, Access)]) -> Vec<Span> {
        let mut cuts: Vec<u64> = accesses.iter().flat_map(|(at, _)| [at.start, at.end]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let covered = |bytes: &Range<u64>| {
            let cut = |at| cuts.partition_point(|&cut| cut < at);
            cut(bytes.start)..cut(bytes.end)
        };
        let work: usize = accesses.iter().map(|(bytes, _)| covered(bytes).len()).sum();
        if work > PIECES_AN_ACCESS * accesses.len() {
            // A write to a part leaves the rest as it is, so none ends the life of the whole.
            let whole = cuts[0]..cuts[cuts.len() - 1];
            let reads =
                accesses.iter().map(|&(_, it)| (whole.clone(), Access { is_write: false, ..it }));
            return self.spans(&reads.collect::<Vec<_>>());
        }
        let mut pieces = vec![Vec::new(); cuts.len().saturating_sub(1)];
        for (bytes, access) in accesses {
            pieces[covered(bytes)].iter_mut().for_each(|piece| piece.push(*access));
        }
        let mut spans = Vec::new();
        for (piece, bytes) in pieces.iter().zip(cuts.windows(2)) {
            let lives = self.lives(piece).into_iter();
            spans.extend(lives.map(|times| Span { bytes: bytes[0]..bytes[1], times }));
        }
        spans.sort_by_key(|span| (span.times.start, span.times.end, span.bytes.start));
        spans.dedup_by(|next, run| {
            let joined = run.times == next.times && run.bytes.end == next.bytes.start;
            if joined {
                run.bytes.end = next.bytes.end;
            }
            joined
        });
        spans
    }

    /// When bytes are live that are not state, given all their accesses in order.
    fn lives(&self, accesses: &[Access]) -> Vec<Range<usize>> {
        let (Some(first), Some(last)) = (accesses.first(), accesses.last()) else {
            return Vec::new();
        };
        if self.blocks[first.time] != self.blocks[last.time] {
            // They may be carried round any loop that they touch.
            let around = |time| {
                let next = self.loops.partition_point(|times| times.end <= time);
                self.loops.get(next).filter(|times| times.contains(&time))
            };
            let start = around(first.time).map_or(first.time, |times| times.start);
            let times = start..around(last.time).map_or(last.time + 1, |times| times.end);
            return vec![times];
        }
        // Within a block, a write makes the earlier content worthless.
        let mut lives: Vec<Range<usize>> = Vec::new();
        for &Access { time, is_write } in accesses {
            match lives.last_mut() {
                Some(life) if !is_write || life.end > time => life.end = time + 1,
                _ => lives.push(time..time + 1),
            }
        }
        lives
    }
}
