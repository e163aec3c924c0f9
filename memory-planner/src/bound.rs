//! A number of bytes that no plan can go below.
//!
//! At each birth, the live buffers cover at least the bytes of their units, less the most that
//! each pair with an overlap can share. Sizes count in whole granules, since no buffer starts
//! inside one; only the topmost buffer's padding is free.

use crate::model::{Model, align_up};
use crate::sort::Sorter;

#[derive(Clone, Copy, Default)]
pub(crate) struct Bound {
    pub(crate) bytes: u64,
    /// When the live buffers need that much.
    pub(crate) time: u32,
    /// The work that finding it took.
    pub(crate) steps: u64,
}

/// The bound on the sum of the peaks of `banks` banks that hold the `included` units.
pub(crate) fn live_bound(
    model: &Model<'_>,
    included: &dyn Fn(usize) -> bool,
    banks: u32,
    sorter: &mut Sorter<'_>,
) -> Bound {
    let weight = |buffer: usize| {
        u64::from(included(model.root(buffer))) * padded(model, model.buffers[buffer].size)
    };
    // The plain sum of sizes is cheap and no smaller, so after the fullest time few need a look.
    let totals = || model.lifetimes.totals(&weight);
    let mut times = totals().max_by_key(|&(_, total)| total).into_iter().chain(totals()).peekable();
    let mut bound = Bound { steps: 8 * model.buffers.len() as u64, ..Bound::default() };
    while let Some((time, total)) = times.next() {
        let grows = times.peek().is_some_and(|next| next.0 == time && next.1 >= total);
        if total > bound.bytes && !grows {
            let (bytes, steps) = bytes_at(model, time, included, banks, sorter);
            bound.steps += steps;
            if bytes > bound.bytes {
                (bound.bytes, bound.time) = (bytes, time);
            }
        }
    }
    bound
}

/// As [`live_bound`], and no less than the largest unit, whose members need not be live together.
pub(crate) fn peak_bound(
    model: &Model<'_>,
    included: &dyn Fn(usize) -> bool,
    banks: u32,
    sorter: &mut Sorter<'_>,
) -> Bound {
    let extents = model.units().filter(|&unit| included(unit)).map(|unit| model.extent[unit]);
    let live = live_bound(model, included, banks, sorter);
    Bound { bytes: extents.fold(live.bytes, u64::max), ..live }
}

fn padded(model: &Model<'_>, bytes: u64) -> u64 {
    align_up(bytes, model.granule)
}

/// The bound at one time, and the steps that it took.
fn bytes_at(
    model: &Model<'_>,
    time: u32,
    included: &dyn Fn(usize) -> bool,
    banks: u32,
    sorter: &mut Sorter<'_>,
) -> (u64, u64) {
    let mut steps = 16;
    let (mut covered, mut shared, mut padding, mut aliases) = (0, 0u64, 0, 0);
    model.lifetimes.during(time..time + 1, |buffer| {
        let (root, size) = (model.root(buffer), model.buffers[buffer].size);
        steps += 3;
        if !included(root) {
            return;
        }
        padding = padding.max(padded(model, size) - size);
        if model.has_aliases(root) {
            sorter.pairs[aliases] = [model.aliases.shift[buffer], buffer as u64];
            aliases += 1;
        } else {
            covered += padded(model, size);
        }
        for partner in model.partners(buffer).filter(|&partner| partner < buffer) {
            let (other, is_live) =
                (model.root(partner), model.buffers[partner].lifetime().contains(&time));
            if is_live && other != root && included(other) {
                shared = shared.saturating_add(most_shared(model, buffer, partner));
            }
        }
    });
    covered += union_of_aliases(model, aliases, sorter);
    (covered.saturating_sub(shared).saturating_sub(padding * u64::from(banks)), steps)
}

/// The most padded bytes that two buffers can have in common.
fn most_shared(model: &Model<'_>, first: usize, second: usize) -> u64 {
    let clearance = model.clearance(first, second);
    let [a, b] = [first, second].map(|buffer| padded(model, model.buffers[buffer].size));
    if clearance.level {
        return a.min(b);
    }
    let beyond =
        |size: u64, distance: i64| size.saturating_sub(padded(model, distance.max(0) as u64));
    beyond(a, clearance.below).max(beyond(b, clearance.above)).min(a).min(b)
}

/// The padded bytes that the sorter's first `count` pairs of shift and buffer cover.
fn union_of_aliases(model: &Model<'_>, count: usize, sorter: &mut Sorter<'_>) -> u64 {
    sorter.sort(count);
    for pair in &mut sorter.pairs[..count] {
        pair[0] = model.root(pair[1] as usize) as u64;
    }
    sorter.sort(count);
    let mut covered = 0;
    for unit in sorter.pairs[..count].chunk_by(|a, b| a[0] == b[0]) {
        let mut reached = 0;
        for buffer in unit.iter().map(|pair| pair[1] as usize) {
            let start = model.aliases.shift[buffer];
            let end = reached.max(start + padded(model, model.buffers[buffer].size));
            covered += end - start.max(reached);
            reached = end;
        }
    }
    covered
}
