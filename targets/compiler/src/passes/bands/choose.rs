//! Divides a method into chains: first for the lowest peak, then for the fewest calls near it.

use std::collections::HashMap;
use std::ops::Range;

use rushlight::Isa;

use super::chain::Chain;
use super::emit::emit;
use super::layer::Layer;
use super::schedule::{Direction, Schedule};
use super::{Banding, Caution};
use crate::graph::{Graph, Span, Uses};
use crate::passes::{in_place, scratch};

/// The numbers of bands that are tried for a chain.
const STEPS: [usize; 10] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 64];
/// The peak may lie this fraction of itself above the lowest, where that takes fewer calls.
const SLACK: u64 = 32;
/// The most bands that are scheduled in the search. Beyond it, only single layers are tried.
const MAX_TRIED_BANDS: u64 = 20_000_000;
/// The most calls that bands may add to a method, beyond which it gets none.
const MAX_ADDED_CALLS: u64 = 1 << 16;

/// One way to run some instructions: in so many `steps`, or one instruction as it is.
#[derive(Clone)]
struct Way {
    instructions: Range<usize>,
    steps: Option<usize>,
    bytes: u64,
    /// Those of the bytes that have to find a gap beside tensors whose place is given.
    loose_bytes: u64,
    calls: u64,
}

struct Search<'a, 'g> {
    graph: &'a Graph<'g>,
    uses: &'a [Uses],
    layers: &'a [Option<Layer>],
    isa: Isa,
    /// A copy of the graph, to try calls in.
    draft: Graph<'g>,
    /// The scratch of a layer's bands, by its instruction and their height.
    scratch: HashMap<(usize, usize), u64>,
}

pub fn choose<'a>(
    graph: &Graph,
    layers: &'a [Option<Layer>],
    banding: Banding,
    isa: Isa,
) -> Vec<(Chain<'a>, Schedule)> {
    let uses = graph.uses();
    let (draft, scratch) = (graph.clone(), HashMap::new());
    let ways = Search { graph, uses: &uses, layers, isa, draft, scratch }.ways(banding.longest);
    let (peak, _) = best_path(&ways, graph.len(), |cost: u64, way| Some(way.bytes.max(cost)));
    let limit = peak + peak / SLACK;
    let ((_, calls), path) = best_path(&ways, graph.len(), |(risk, calls): (u64, u64), way| {
        let doubt = match (banding.caution, way.steps) {
            (Caution::Nothing, _) | (Caution::Buffers, None) => 0,
            _ => way.loose_bytes,
        };
        let excess = (way.bytes + doubt).saturating_sub(limit);
        (way.bytes <= limit).then_some((risk + excess, calls + way.calls))
    });
    if calls > graph.len() as u64 + graph.share.of(MAX_ADDED_CALLS) {
        return Vec::new();
    }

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
fn best_path<C: Copy + Default + Ord>(
    ways: &[Way],
    len: usize,
    extend: impl Fn(C, &Way) -> Option<C>,
) -> (C, Vec<&Way>) {
    let mut best: Vec<Option<(C, Option<&Way>)>> = vec![None; len + 1];
    best[0] = Some((C::default(), None));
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
    (best[len].unwrap_or_default().0, path)
}

impl Search<'_, '_> {
    fn ways(&mut self, longest: usize) -> Vec<Way> {
        let (graph, layers) = (self.graph, self.layers);
        let (spans, blocks) = (graph.spans(), graph.blocks());
        let (before, alone) = (live_bytes(&spans, graph.len(), 1), self.alone(&spans));
        // No chain can get below what the other instructions need, or below the inputs. Layers
        // that need half of that fit any gap.
        let fixed = alone.iter().zip(layers).filter(|(_, layer)| layer.is_none());
        let floor = fixed.map(|(bytes, _)| bytes).chain(before.first()).copied().max().unwrap_or(0);

        let mut ways = Vec::new();
        let mut tried = 0;
        for start in 0..graph.len() {
            let (instructions, bytes) = (start..start + 1, alone[start]);
            let loose_bytes = bytes.saturating_sub(before[start]);
            ways.push(Way { instructions, steps: None, bytes, loose_bytes, calls: 1 });
            let longest = if tried < graph.share.of(MAX_TRIED_BANDS) { longest } else { 1 };
            let mut highest = 0;
            for end in (start + 1..=graph.len()).take(longest) {
                if layers[end - 1].is_none() || blocks[end] != blocks[start + 1] {
                    break;
                }
                highest = alone[end - 1].max(highest);
                let chain =
                    (2 * highest > floor).then(|| Chain::new(graph, self.uses, layers, start..end));
                let Some(chain) = chain.flatten() else { continue };
                let mut previous = 0;
                for steps in STEPS {
                    let way = self.way(&chain, steps, before[start]);
                    let is_enough = way.bytes + way.loose_bytes <= floor;
                    tried += way.calls;
                    let is_new = way.calls != std::mem::replace(&mut previous, way.calls);
                    if is_new && way.bytes < highest {
                        ways.push(way);
                    }
                    if is_enough {
                        break;
                    }
                }
            }
        }
        ways
    }

    /// The bytes that each instruction needs as it is.
    fn alone(&self, spans: &[Vec<Span>]) -> Vec<u64> {
        let mut alone = live_bytes(spans, self.graph.len(), 0);
        for (index, bytes) in alone.iter_mut().enumerate() {
            let Some(call) = self.graph.call(index) else { continue };
            if let Some((result, operands)) = in_place::candidates(self.graph, call)
                && operands.iter().any(|it| self.uses[it.storage].last_read() == Some(index))
            {
                *bytes = bytes.saturating_sub(result.bytes.end - result.bytes.start);
            }
            *bytes += scratch::bytes(self.graph, call, self.isa);
        }
        alone
    }

    /// Running `chain` in so many `steps`, with `live` bytes at its start.
    fn way(&mut self, chain: &Chain, steps: usize, live: u64) -> Way {
        let schedule = Schedule::new(chain, steps, Direction::Down);
        let instructions = chain.instructions.clone();
        let scratch =
            instructions.clone().map(|index| self.band_scratch(index, steps).unwrap_or(0));
        let loose_bytes = schedule.working_bytes(chain, scratch);
        Way {
            instructions,
            steps: Some(steps),
            bytes: live + schedule.output_bytes(chain) + loose_bytes,
            loose_bytes: if chain.overlap.is_some() { loose_bytes } else { 0 },
            calls: schedule.calls() as u64,
        }
    }

    /// The scratch of the first of a layer's bands, which is as high as any.
    fn band_scratch(&mut self, index: usize, steps: usize) -> Option<u64> {
        let layer = self.layers[index].as_ref()?;
        self.graph.signatures.of(&layer.call).takes_scratch().then_some(())?;
        let key = (index, layer.band_height(steps));
        if !self.scratch.contains_key(&key) {
            let chain = Chain::new(self.graph, self.uses, self.layers, index..index + 1)?;
            let mut schedule = Schedule::new(&chain, steps, Direction::Down);
            schedule.bands.truncate(1);
            let call = emit(&mut self.draft, &chain, &schedule).pop()?;
            self.scratch.insert(key, scratch::bytes(&self.draft, &call, self.isa));
        }
        Some(self.scratch[&key])
    }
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
