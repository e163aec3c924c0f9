//! Packs the [pieces](super::pieces) of a schedule into one block.
//!
//! Few pieces are live at once, but they fit tightly, and the memory planner's search leaves a tenth of
//! such a block empty. This is a beam search in the order of time. Each piece is tried against both ends of
//! every gap, and the layouts survive whose lasting pieces lie nearest to the ends of the block.

use std::ops::Range;

use crate::graph::intersect;

/// The layouts that are kept after each piece.
const BEAM: usize = 256;
/// The block's size is sought to within this fraction.
const PRECISION: i64 = 128;
/// Every piece starts at a multiple of this.
const ALIGNMENT: i64 = 4;

/// Some bytes of a piece, counted from its offset, and when they are live.
#[derive(Clone, Debug)]
pub struct Part {
    pub bytes: Range<i64>,
    pub times: Range<usize>,
}

/// Parts at fixed distances from each other. There is at least one.
pub type Piece = Vec<Part>;

/// The offsets of the pieces that are still live, and the entry in the history of its last choice.
#[derive(Clone)]
struct Layout {
    offsets: Vec<i64>,
    last: usize,
}

fn times(piece: &Piece) -> Range<usize> {
    let all = piece.iter().map(|part| part.times.clone());
    all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

fn bytes(piece: &Piece) -> Range<i64> {
    let all = piece.iter().map(|part| part.bytes.clone());
    all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

/// The offset of each of the `pieces`, which are in the order of their birth, in a small block of at
/// `least` so many bytes.
pub fn pack(pieces: &[Piece], least: u64) -> Vec<i64> {
    let (mut low, mut high) = (least as i64, least as i64);
    let mut best = loop {
        // A block that has room for all of them at once is enough.
        match within(pieces, high) {
            Some(offsets) => break offsets,
            None => (low, high) = (high, high + high / 8 + ALIGNMENT),
        }
    };
    while high - low > high / PRECISION + ALIGNMENT {
        let middle = low.midpoint(high);
        match within(pieces, middle) {
            Some(offsets) => (best, high) = (offsets, middle),
            None => low = middle,
        }
    }
    best
}

/// The offsets at which a piece that has `own` bytes touches an end of the block, or of one of the ranges
/// of offsets that are `barred` to it.
fn places(own: &Range<i64>, size: i64, barred: &[Range<i64>]) -> impl Iterator<Item = i64> {
    let (up, down) = (|at: i64| (at + ALIGNMENT - 1) & -ALIGNMENT, |at: i64| at & -ALIGNMENT);
    let inside = up(-own.start)..=down(size - own.end);
    let ends = barred.iter().flat_map(move |it| [up(it.end), down(it.start - 1)]);
    let all = [*inside.start(), *inside.end()].into_iter().chain(ends);
    all.filter(move |at| inside.contains(at) && !barred.iter().any(|it| it.contains(at)))
}

/// The offsets in a block of `size` bytes, if the search finds any.
fn within(pieces: &[Piece], size: i64) -> Option<Vec<i64>> {
    // Each choice of an offset, after the entry of the choice before it.
    let mut history = vec![(0, 0)];
    let (mut beam, mut live) =
        (vec![Layout { offsets: Vec::new(), last: 0 }], Vec::<&Piece>::new());
    for (index, piece) in pieces.iter().enumerate() {
        // The distances from each live piece at which this one collides with it.
        let mut collisions = Vec::new();
        for (slot, other) in live.iter().enumerate() {
            for (theirs, own) in other.iter().flat_map(|it| piece.iter().map(move |own| (it, own)))
            {
                let distances =
                    theirs.bytes.start - own.bytes.end + 1..theirs.bytes.end - own.bytes.start;
                collisions
                    .extend(intersect(&theirs.times, &own.times).then_some((slot, distances)));
            }
        }
        live.push(piece);
        let next_birth = pieces.get(index + 1).map_or(usize::MAX, |next| times(next).start);
        let lasts: Vec<usize> =
            live.iter().map(|it| times(it).end.saturating_sub(next_birth)).collect();
        let staying: Vec<usize> = (0..live.len()).filter(|&slot| lasts[slot] > 0).collect();
        let (extents, mut next): (Vec<_>, _) =
            (live.iter().map(|it| bytes(it)).collect(), Vec::new());
        for Layout { offsets, last } in &beam {
            let shifted = |(slot, it): &(usize, Range<i64>)| {
                offsets[*slot] + it.start..offsets[*slot] + it.end
            };
            let barred: Vec<_> = collisions.iter().map(shifted).collect();
            for place in places(&extents[live.len() - 1], size, &barred) {
                let offset = |slot: usize| offsets.get(slot).copied().unwrap_or(place);
                let intrusion = |&slot: &usize| {
                    let (below, above) = (
                        offset(slot) + extents[slot].start,
                        size - offset(slot) - extents[slot].end,
                    );
                    below.min(above) * lasts[slot] as i64
                };
                let offsets: Vec<_> = staying.iter().map(|&slot| offset(slot)).collect();
                next.push((staying.iter().map(intrusion).sum::<i64>(), offsets, (*last, place)));
            }
        }
        next.sort_unstable();
        next.dedup_by(|a, b| a.1 == b.1);
        let survivor = |(_, offsets, choice)| {
            history.push(choice);
            Layout { offsets, last: history.len() - 1 }
        };
        beam = next.into_iter().take(BEAM).map(survivor).collect();
        live = staying.iter().map(|&slot| live[slot]).collect();
    }
    let choices =
        std::iter::successors(Some(history[beam.first()?.last]), |it| Some(history[it.0]));
    let mut offsets: Vec<_> = choices.take(pieces.len()).map(|it| it.1).collect();
    offsets.reverse();
    Some(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(bytes: Range<i64>, times: Range<usize>) -> Part {
        Part { bytes, times }
    }

    #[test]
    fn a_piece_waits_at_the_end_that_a_later_one_leaves_free() {
        // First fit puts the second above the first, and then the third has no room below it.
        let pieces = [part(0..40, 0..2), part(0..20, 1..4), part(0..80, 2..4)].map(|it| vec![it]);
        let offsets = pack(&pieces, 100);
        assert!([[0, 80], [20, 0]].contains(&[offsets[2], offsets[1]]), "{offsets:?}");
    }

    #[test]
    fn parts_that_are_live_together_lie_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let mut draw = |birth: usize| {
                let (start, time) = (random.i64(-30..30), birth + random.usize(..3));
                let later = part(start..start + random.i64(1..90), time..time + random.usize(1..5));
                vec![part(0..random.i64(1..90), birth..birth + random.usize(1..7)), later]
            };
            let pieces: Vec<Piece> = (0..12).map(&mut draw).collect();
            let offsets = pack(&pieces, 1);
            let placed =
                pieces.iter().zip(&offsets).enumerate().flat_map(|(index, (piece, at))| {
                    piece
                        .iter()
                        .map(move |it| (index, at + it.bytes.start..at + it.bytes.end, &it.times))
                });
            for (first, bytes, times) in placed.clone() {
                assert!(bytes.start >= 0 && offsets[first] % ALIGNMENT == 0);
                let mut others = placed.clone().filter(|other| other.0 != first);
                assert!(!others.any(|it| intersect(&it.1, &bytes) && intersect(it.2, times)));
            }
        }
    }
}
