//! Chooses each group's direction, so that a run of overlapping tensors stays within the same bytes.
//!
//! A downward group's output starts below its input, and an upward one's ends above it.

use std::collections::HashMap;
use std::ops::Range;

use super::group::Group;
use super::schedule::{Direction, Schedule};
use crate::graph::Graph;

/// Where a tensor lies, and all the bytes that it and those it overlaps have taken so far. They are
/// counted from the first one's start.
#[derive(Clone)]
struct Position {
    own: Range<i64>,
    taken: Range<i64>,
}

/// The positions of the outputs so far, by their storages.
#[derive(Default)]
pub struct Drift(HashMap<usize, Position>);

impl Drift {
    /// The direction that takes the fewest new bytes, or else leaves the widest gap beside the output.
    pub fn direction(&mut self, graph: &Graph, group: &Group, downward: &Schedule) -> Direction {
        let Some(pair) = group.overlap else { return Direction::Down };
        let [output, input] = pair.map(|stream| &group.streams[stream]);
        let known = graph.own_storage(input.rows.value).and_then(|storage| self.0.remove(&storage));
        let whole = 0..input.bytes() as i64;
        let Position { own, taken } =
            known.unwrap_or(Position { own: whole.clone(), taken: whole });

        let (len, lead) = (output.bytes() as i64, downward.lead as i64);
        let at = |start: i64| Position {
            own: start..start + len,
            taken: taken.start.min(start)..taken.end.max(start + len),
        };
        let cost = |(_, Position { own, taken }): &(Direction, Position)| {
            (taken.end - taken.start, -(own.start - taken.start).max(taken.end - own.end))
        };
        let down = (Direction::Down, at(own.start - lead));
        let (direction, position) =
            std::cmp::min_by_key(down, (Direction::Up, at(own.end + lead - len)), cost);
        self.0.extend(graph.own_storage(output.rows.value).map(|storage| (storage, position)));
        direction
    }
}
