//! Divides a method into chains: first for the lowest peak, then for the fewest calls near it.

use std::ops::Range;

use super::chain::Chain;
use super::layer::Layer;
use super::schedule::{Direction, Schedule};
use crate::graph::{Graph, Span, Uses};
use crate::passes::in_place;

/// The numbers of bands that are tried for a chain.
const STEPS: [usize; 9] = [2, 3, 4, 6, 8, 12, 16, 32, 64];
/// The peak may lie this fraction of itself above the lowest, where that takes fewer calls.
const SLACK: u64 = 32;
/// The most bands that are scheduled in the search. Beyond it, only single layers are tried.
const MAX_TRIED_BANDS: usize = 20_000_000;

/// One way to run some instructions: in so many `steps`, or one instruction as it is.
#[derive(Clone)]
struct Way {
    instructions: Range<usize>,
    steps: Option<usize>,
    bytes: u64,
    calls: usize,
}

pub fn choose<'a>(
    graph: &Graph,
    layers: &'a [Option<Layer>],
    longest: usize,
) -> Vec<(Chain<'a>, Schedule)> {
    let uses = graph.uses();
    let ways = ways(graph, &uses, layers, longest);
    let (peak, _) = best_path(&ways, graph.len(), |cost, way| Some(way.bytes.max(cost)));
    let fewest =
        |cost, way: &Way| (way.bytes <= peak + peak / SLACK).then(|| cost + way.calls as u64);
    let (_, path) = best_path(&ways, graph.len(), fewest);

    // A downward chain's output starts below its input and an upward one's ends above it. By taking
    // turns, chains stay within the same bytes.
    let mut direction = Direction::Down;
    let chains = path.into_iter().filter_map(|way| {
        let steps = way.steps?;
        let chain = Chain::new(graph, &uses, layers, way.instructions.clone())?;
        let schedule = Schedule::new(&chain, steps, direction);
        let keeps_going = chain.overlap.is_none() || direction == Direction::Up;
        direction = if keeps_going { Direction::Down } else { Direction::Up };
        Some((chain, schedule))
    });
    chains.collect()
}

/// The cheapest division of `len` instructions into `ways`, which come in order of their start.
/// `extend` gives the cost after a way, or refuses it.
fn best_path(
    ways: &[Way],
    len: usize,
    extend: impl Fn(u64, &Way) -> Option<u64>,
) -> (u64, Vec<&Way>) {
    let mut best: Vec<Option<(u64, Option<&Way>)>> = vec![None; len + 1];
    best[0] = Some((0, None));
    for way in ways {
        let Range { start, end } = way.instructions;
        if let Some(cost) = best[start].and_then(|(cost, _)| extend(cost, way))
            && best[end].is_none_or(|(known, _)| cost < known)
        {
            best[end] = Some((cost, Some(way)));
        }
    }
    let last = |end: usize| best[end]?.1;
    let mut path: Vec<_> =
        std::iter::successors(last(len), |way| last(way.instructions.start)).collect();
    path.reverse();
    (best[len].map_or(0, |(cost, _)| cost), path)
}

fn ways(graph: &Graph, uses: &[Uses], layers: &[Option<Layer>], longest: usize) -> Vec<Way> {
    let (spans, blocks) = (graph.spans(), graph.blocks());
    let before = live_bytes(&spans, graph.len(), 1);
    let mut alone = live_bytes(&spans, graph.len(), 0);
    for (index, bytes) in alone.iter_mut().enumerate() {
        let candidates = graph.call(index).and_then(|call| in_place::candidates(graph, call));
        if let Some((result, operands)) = candidates
            && operands.iter().any(|operand| uses[operand.storage].last_read() == Some(index))
        {
            *bytes = bytes.saturating_sub(result.bytes.end - result.bytes.start);
        }
    }
    // No chain can get below what the other instructions need, or below the inputs.
    let fixed =
        alone.iter().zip(layers).filter(|(_, layer)| layer.is_none()).map(|(bytes, _)| bytes);
    let floor = fixed.chain(before.first()).copied().max().unwrap_or(0);

    let mut ways = Vec::new();
    let mut tried = 0;
    for start in 0..graph.len() {
        ways.push(Way {
            instructions: start..start + 1,
            steps: None,
            bytes: alone[start],
            calls: 1,
        });
        let longest = if tried < MAX_TRIED_BANDS { longest } else { 1 };
        let mut highest = 0;
        for end in (start + 1..=graph.len()).take(longest) {
            if layers[end - 1].is_none() || blocks[end] != blocks[start + 1] {
                break;
            }
            highest = alone[end - 1].max(highest);
            let chain = (highest > floor).then(|| Chain::new(graph, uses, layers, start..end));
            let Some(chain) = chain.flatten() else { continue };
            let mut previous = 0;
            for steps in STEPS {
                let schedule = Schedule::new(&chain, steps, Direction::Down);
                let (bytes, calls) = (before[start] + schedule.extra_bytes, schedule.calls());
                tried += calls;
                if bytes < highest && calls != previous {
                    ways.push(Way { instructions: start..end, steps: Some(steps), bytes, calls });
                }
                previous = calls;
                if bytes <= floor {
                    break;
                }
            }
        }
    }
    ways
}

/// The bytes that are live at each instruction, and have been for at least `age` instructions.
fn live_bytes(spans: &[Vec<Span>], len: usize, age: usize) -> Vec<u64> {
    let mut changes = vec![0u64; len + 4];
    for Span { bytes, times } in spans.iter().flatten() {
        let size = bytes.end - bytes.start;
        changes[times.start + age] = changes[times.start + age].wrapping_add(size);
        changes[times.end] = changes[times.end].wrapping_sub(size);
    }
    let live = changes.into_iter().scan(0u64, |live, change| {
        *live = live.wrapping_add(change);
        Some(*live)
    });
    live.skip(1).take(len).collect()
}
