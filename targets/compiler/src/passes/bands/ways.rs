//! Lists the ways to run each stretch of a method, with the RAM and the cycles of each.

use std::ops::Range;

use rushlight::Isa;

use super::buffers::{Buffers, parkings};
use super::group::Group;
use super::pieces::Pieces;
use super::price::{self, Pricer};
use super::schedule::{Direction, Pace, Schedule};
use super::stage::Stage;
use crate::cost::{self, Costs};
use crate::graph::{Graph, Span, Uses};
use crate::ir::Instruction;
use crate::layers::cycles_of_call;
use crate::passes::{in_place, scratch};

/// The most stages in a group.
const LONGEST: usize = 24;
/// The heights of bands that are tried, beside those that make so many bands of a stage.
const HEIGHTS: [usize; 7] = [1, 2, 3, 4, 5, 6, 8];
const COUNTS: [usize; 9] = [2, 3, 4, 6, 8, 12, 16, 24, 32];
/// The most rounds in a schedule.
const MAX_ROUNDS: usize = 128;
/// The most whose memory is in pieces. With more, the first and the last round gain too little.
const MAX_PIECED_ROUNDS: usize = 16;
/// The most bands that are scheduled in the search. Beyond it, only single stages are tried.
const MAX_TRIED_BANDS: u64 = 20_000_000;

/// How a group is divided.
#[derive(Clone, Copy, Debug)]
pub struct Banding {
    pub pace: Pace,
    pub layout: Layout,
}

/// Where a group's buffers lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// In blocks, with a bit for each member whose line buffer is [parked](super::buffers).
    Blocks { parked: u32 },
    /// In [pieces](super::pieces).
    Pieces,
}

/// One way to run a stretch.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    /// `None` for one instruction as it is.
    pub banding: Option<Banding>,
    /// The working block of a group, or the scratch of a whole layer.
    pub working_bytes: u64,
    /// All that is live meanwhile.
    pub bytes: u64,
    /// Those of the bytes that have to find a gap beside tensors whose place is given.
    pub loose_bytes: u64,
    /// Those that it only needs if its pieces pack badly.
    pub slack: u64,
    pub cycles: u64,
    /// The steps, copies and calls that it takes.
    pub events: u64,
}

impl Way {
    /// Whether all of its buffers have to find one gap together, where blocks could take two.
    pub fn needs_one_gap(&self) -> bool {
        self.loose_bytes > 0 && self.banding.is_some_and(|it| it.layout == Layout::Pieces)
    }
}

/// Some instructions, with the ways to run them. Each needs more bytes than the one before, and
/// fewer cycles.
pub struct Stretch {
    pub instructions: Range<usize>,
    pub ways: Vec<Way>,
}

impl Stretch {
    fn new(instructions: Range<usize>, mut ways: Vec<Way>) -> Self {
        ways.sort_by_key(|way| (way.bytes, way.cycles));
        ways.dedup_by(|next, known| next.cycles >= known.cycles);
        Self { instructions, ways }
    }
}

/// The stretches of a method, in the order of their start. Every instruction is one, by itself.
pub fn stretches<'g>(
    graph: &Graph<'g>,
    uses: &[Uses],
    stages: &[Option<Stage>],
    pricer: &mut Pricer<'g>,
    isa: Isa,
    has_one_bank: bool,
) -> Vec<Stretch> {
    let (spans, blocks) = (graph.spans(), graph.blocks());
    let (before, during) = (live_bytes(&spans, graph.len(), 1), live_bytes(&spans, graph.len(), 0));
    let whole = |index: usize| whole(graph, uses, index, [before[index], during[index]], isa);
    let whole: Vec<Stretch> =
        (0..graph.len()).map(|index| Stretch::new(index..index + 1, whole(index))).collect();
    // No group can get below what the other instructions need, or below the inputs. Stages that need
    // half of that fit any gap.
    let fixed = whole
        .iter()
        .zip(stages)
        .filter(|(_, stage)| stage.is_none())
        .map(|(it, _)| it.ways[0].bytes);
    let floor = fixed.chain(before.first().copied()).max().unwrap_or(0);
    let needs: Vec<u64> = whole.iter().map(|it| it.ways[it.ways.len() - 1].bytes).collect();

    let (mut stretches, mut tried) = (Vec::new(), 0);
    for (start, whole) in whole.into_iter().enumerate() {
        stretches.push(whole);
        let longest = if tried < graph.share.of(MAX_TRIED_BANDS) { LONGEST } else { 1 };
        let mut highest = 0;
        for end in (start + 1..=graph.len()).take(longest) {
            if stages[end - 1].is_none() || blocks[end] != blocks[start + 1] {
                break;
            }
            highest = needs[end - 1].max(highest);
            let Some(group) = (2 * highest > floor)
                .then(|| Group::new(graph, uses, stages, start..end))
                .flatten()
            else {
                continue;
            };
            let (mut ways, mut in_pieces) = (Vec::new(), Vec::new());
            for height in heights(&group) {
                let schedule = Schedule::new(&group, Pace::Steady { height }, Direction::Down);
                let first = ways.len();
                ways.extend(banded(
                    uses,
                    stages,
                    pricer,
                    (&group, &schedule),
                    height,
                    before[start],
                ));
                tried += schedule.events.len() as u64;
                // Pieces lie in one block, which several banks could not share.
                if has_one_bank
                    && schedule.kept.iter().any(|&rows| rows > 0)
                    && group.is_all_layers
                    && group.tallest() / height <= MAX_PIECED_ROUNDS
                {
                    for pace in Pace::counted(&group, height) {
                        in_pieces.extend(pieced(pricer, &group, pace, before[start]));
                        tried += schedule.events.len() as u64;
                    }
                }
                // Lower bands would only take longer.
                if ways[first..].iter().any(|way| way.bytes + way.loose_bytes <= floor) {
                    break;
                }
            }
            // They stay apart, so that a cautious search still finds the ways in blocks.
            for mut ways in [ways, in_pieces] {
                ways.retain(|way| way.bytes < highest);
                stretches.extend((!ways.is_empty()).then(|| Stretch::new(start..end, ways)));
            }
        }
    }
    // A layer after a call starts a chain. The method's first chain is entered beforehand.
    let is_layer = |index: usize| graph.step(index).is_some();
    let first = (0..graph.len()).find(|&index| is_layer(index)).unwrap_or(0);
    for Stretch { instructions: Range { start, .. }, ways } in &mut stretches {
        if *start > first && is_layer(*start) && !is_layer(*start - 1) {
            ways.iter_mut().for_each(|way| way.cycles += cost::entering(isa));
        }
    }
    stretches
}

/// The heights to try for a group, highest first.
fn heights(group: &Group) -> Vec<usize> {
    let rows = group.tallest();
    let mut heights: Vec<_> =
        COUNTS.map(|count| rows.div_ceil(count)).into_iter().chain(HEIGHTS).collect();
    heights.extend([rows.div_ceil(MAX_ROUNDS), rows.div_ceil(MAX_ROUNDS / 2)]);
    heights.retain(|&height| height < rows && height * MAX_ROUNDS >= rows);
    heights.sort_unstable_by(|a, b| b.cmp(a));
    heights.dedup();
    heights
}

/// The ways to run one instruction as it is, given the bytes that are live before and during it.
fn whole(
    graph: &Graph,
    uses: &[Uses],
    index: usize,
    [before, mut during]: [u64; 2],
    isa: Isa,
) -> Vec<Way> {
    if let Some((result, operands)) = in_place::candidates(graph, index)
        && operands.iter().any(|it| uses[it.storage].last_read() == Some(index))
    {
        during = during.saturating_sub(result.bytes.end - result.bytes.start);
    }
    let ladder = match &graph.method.instructions[index] {
        Instruction::Step(step) => price::whole(&step.call, isa),
        Instruction::Kernel(call) => {
            vec![(
                scratch::bytes(graph, call, isa),
                cycles_of_call(Costs::interpreted(isa), graph, call).cycles(),
            )]
        }
        _ => vec![(0, 0)],
    };
    let way = |(working_bytes, cycles)| {
        let bytes = during + working_bytes;
        Way {
            banding: None,
            working_bytes,
            bytes,
            loose_bytes: bytes.saturating_sub(before),
            slack: 0,
            cycles,
            events: 1,
        }
    };
    ladder.into_iter().map(way).collect()
}

/// The ways to run a schedule, with `live` bytes at its start.
fn banded(
    uses: &[Uses],
    stages: &[Option<Stage>],
    pricer: &mut Pricer,
    (group, schedule): (&Group, &Schedule),
    height: usize,
    live: u64,
) -> Vec<Way> {
    let (prices, mut ways) = (pricer.members(uses, stages, group, schedule), Vec::new());
    for parked in parkings(group, schedule, &prices.wants()) {
        let buffers = Buffers::new(group, schedule, parked);
        let (copies, events) = (
            pricer.copies(group, schedule, |it| buffers.slots[it].is_some()),
            schedule.events.len() as u64,
        );
        ways.extend(prices.by_working_bytes(&buffers).into_iter().map(
            |(working_bytes, cycles)| {
                let blocks = buffers.lasting_bytes + working_bytes;
                Way {
                    banding: Some(Banding {
                        pace: Pace::Steady { height },
                        layout: Layout::Blocks { parked },
                    }),
                    working_bytes,
                    bytes: live + schedule.output_bytes(group) + blocks,
                    loose_bytes: if group.overlap.is_some() { blocks } else { 0 },
                    slack: 0,
                    cycles: cycles + copies,
                    events,
                }
            },
        ));
    }
    ways
}

/// The ways to run a group at a `pace` with its memory in pieces, with `live` bytes at its start.
fn pieced(pricer: &mut Pricer, group: &Group, pace: Pace, live: u64) -> Vec<Way> {
    let schedule = &Schedule::new(group, pace, Direction::Down);
    let copies = pricer.copies(group, schedule, |_| true);
    let pieces = Pieces::new(group, schedule, pricer);
    let way = |(working_bytes, cycles)| Way {
        banding: Some(Banding { pace, layout: Layout::Pieces }),
        working_bytes,
        bytes: live + schedule.output_bytes(group) + working_bytes,
        loose_bytes: if group.overlap.is_some() { working_bytes } else { 0 },
        slack: pieces.slack,
        cycles: cycles + copies,
        events: schedule.events.len() as u64,
    };
    pieces.by_bytes().into_iter().map(way).collect()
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
