//! What a schedule costs in cycles, and how that falls as its members get more scratch.

use std::collections::HashMap;
use std::rc::Rc;

use rushlight::Isa;
use rushlight_kernels::quantized::Travel;

use super::buffers::{Buffers, alignment};
use super::emit::{Arrangement, Memory, emit};
use super::group::{Group, Home};
use super::schedule::{Direction, Event, Pace, Schedule};
use super::stage::{Stage, Task};
use crate::cost::{self, Costs};
use crate::graph::{Graph, Uses};
use crate::ir::{Instruction, Layer, LayerCall, Operation, Packed};
use crate::kernel::{self, Band, MAX_SCRATCH};
use crate::passes::scratch;

/// The scratch beyond which no loop gains, unless it needs more.
const AMPLE_SCRATCH: usize = 16 * 1024;

/// Each edge has so many bands priced at most. One that is missed and needs more borrows spare scratch,
/// which only the interpreter has.
const MOST_STARTS: usize = 16;

/// More scratch is taken only if it saves this fraction of the cycles.
const WORTH: u64 = 400;

/// Bytes of scratch, each with the cycles that some work then takes: fewer on each rung.
pub type Ladder = Vec<(u64, u64)>;

/// Likewise for every size that was tried, whether it gains or not.
type Rungs = [(usize, u64)];

/// The scratch and the cycles of a band of this `height`, for each size of scratch that is tried. They are
/// as many for every height. One in the middle of the image stands for all such bands.
fn rungs(layer: &Layer, packed: &Packed, height: usize, isa: Isa) -> Vec<(usize, u64)> {
    let (kernel, last) = (kernel::of(packed.kind), layer.rows.output - height);
    let at = |rows, scratch| Band { layer, rows, scratch, segment: packed.segment };
    let needed = |rows| (kernel.scratch)(&at(rows, 0), isa);
    let least =
        unlike_starts(layer, last).map(|first| needed(first..first + height)).fold(0, usize::max);
    let cycles = |bytes| {
        kernel::step(Costs::interpreted(isa), packed.kind, &at(last / 2..last / 2 + height, bytes))
            .cycles()
    };
    if !(kernel.gains_by_scratch)(isa) {
        return vec![(least, cycles(least))];
    }
    let first = needed(0..layer.rows.output);
    let most = AMPLE_SCRATCH.max(4 * first).min(MAX_SCRATCH);
    let next = |&bytes: &usize| Some((bytes + bytes / 8 + 16) & !15).filter(|&next| next <= most);
    measured(std::iter::successors(Some(first), next).map(|bytes| bytes.max(least)), cycles)
}

/// The first rows, from 0 to `last`, of bands of one height that may differ in their scratch. Those of a
/// transposed convolution differ with their phase too, at each edge and in between.
fn unlike_starts(layer: &Layer, last: usize) -> impl Iterator<Item = usize> + use<> {
    let Travel { kernel, stride, dilation, .. } = layer.rows;
    let is_transposed = matches!(layer.operation, Operation::Transposed(_));
    let count = if is_transposed { ((kernel - 1) * dilation + stride).min(MOST_STARTS) } else { 1 };
    (0..count.min(last + 1)).flat_map(move |by| [by, (last / 2 + by).min(last), last - by])
}

/// The `cycles` with each of some rising `sizes` of scratch. Where they fall, the size is lowered to
/// within a few words of where they do.
fn measured(
    sizes: impl Iterator<Item = usize>,
    cycles: impl Fn(usize) -> u64,
) -> Vec<(usize, u64)> {
    let (mut all, mut below) = (Vec::<(usize, u64)>::new(), 0);
    for size in sizes {
        let (mut low, mut high, own) = (below, size, cycles(size));
        if let Some(&last) = all.last() {
            if own >= last.1 {
                (low, high) = (size, if own == last.1 { last.0 } else { size });
            }
            while low + 16 < high {
                let middle = low.midpoint(high) & !3;
                *(if cycles(middle) <= own { &mut high } else { &mut low }) = middle;
            }
        }
        all.push((high, own));
        below = size;
    }
    all
}

/// The rungs that gain enough on the one before. A step that needs more than a record holds takes
/// the runtime's scratch.
fn ladder(rungs: impl Iterator<Item = (usize, u64)>) -> Ladder {
    let mut ladder: Ladder = Vec::new();
    for (bytes, cycles) in rungs {
        if ladder.last().is_none_or(|&(_, known)| cycles < known - known / WORTH) {
            ladder.push((if bytes <= MAX_SCRATCH { bytes as u64 } else { 0 }, cycles));
        }
    }
    ladder
}

/// The best of several ladders for the same work.
pub fn best_of(ladders: impl Iterator<Item = Ladder>) -> Ladder {
    let mut all: Ladder = ladders.flatten().collect();
    all.sort_unstable();
    all.dedup_by(|next, known| next.1 >= known.1);
    all
}

/// All of a layer at once.
pub fn whole(LayerCall { layer, kernels, .. }: &LayerCall, isa: Isa) -> Ladder {
    best_of(kernels.iter().map(|it| ladder(rungs(layer, it, layer.rows.output, isa).into_iter())))
}

/// The highest rung within so many bytes, or else the first.
pub fn rung(ladder: &Ladder, bytes: u64) -> (u64, u64) {
    ladder[ladder.partition_point(|rung| rung.0 <= bytes).saturating_sub(1)]
}

/// The price of each member of a schedule.
pub struct Prices {
    pub ladders: Vec<Ladder>,
    /// The bytes of the copies and by-products that it needs beside its scratch.
    pub temporaries: Vec<u64>,
}

impl Prices {
    /// The bytes of the working block that a member cannot have for its scratch.
    pub fn taken_by(&self, member: usize, buffers: &Buffers) -> u64 {
        buffers.taken_by(member) + self.temporaries[member]
    }

    /// For each member, the bytes beside its buffers with which it is within a fiftieth of its best.
    pub fn wants(&self) -> Vec<u64> {
        let want = |(ladder, temporaries): (&Ladder, &u64)| {
            let best = ladder[ladder.len() - 1].1;
            ladder[ladder.partition_point(|rung| rung.1 > best + best / 50)].0 + temporaries
        };
        self.ladders.iter().zip(&self.temporaries).map(want).collect()
    }

    /// The cycles of all members, for each size of the working block that makes a difference.
    pub fn by_working_bytes(&self, buffers: &Buffers) -> Ladder {
        let ladders = self.ladders.iter().enumerate().map(|(member, ladder)| {
            let taken = self.taken_by(member, buffers);
            ladder.iter().map(move |&(bytes, cycles)| (taken + bytes, cycles))
        });
        shared(ladders, 0)
    }
}

/// The ladder of several pieces of work that take turns in the same bytes, which are at `least` so many.
pub fn shared(
    ladders: impl Iterator<Item = impl Iterator<Item = (u64, u64)>>,
    mut least: u64,
) -> Ladder {
    let (mut cycles, mut gains) = (0, Vec::new());
    for mut ladder in ladders {
        let Some((bytes, mut last)) = ladder.next() else { continue };
        (least, cycles) = (least.max(bytes), cycles + last);
        gains.extend(ladder.map(|(bytes, own)| (bytes, std::mem::replace(&mut last, own) - own)));
    }
    gains.sort_unstable();
    let mut all = vec![(least, cycles)];
    for (bytes, gain) in gains {
        cycles -= gain;
        all.pop_if(|last| last.0 >= bytes);
        all.push((bytes.max(least), cycles));
    }
    all
}

/// Prices schedules, and remembers what it has worked out for each stage.
pub struct Pricer<'g> {
    pub isa: Isa,
    /// A copy of the graph, to try calls in.
    draft: Graph<'g>,
    /// By instruction, kernel and height: the scratch and the cycles of one band, on each of its rungs.
    bands: HashMap<[usize; 3], Rc<Rungs>>,
    /// By instruction and the count of each height: the best of all kernels.
    layers: HashMap<(usize, Vec<(usize, u64)>), Ladder>,
    /// By instruction: a call's cycles for each band, and for all of its rows.
    calls: HashMap<usize, [u64; 2]>,
}

impl<'g> Pricer<'g> {
    pub fn new(graph: &Graph<'g>, isa: Isa) -> Self {
        let (bands, layers, calls) = Default::default();
        Self { isa, draft: graph.clone(), bands, layers, calls }
    }

    pub fn members(
        &mut self,
        uses: &[Uses],
        stages: &[Option<Stage>],
        group: &Group,
        schedule: &Schedule,
    ) -> Prices {
        // How many bands of each height each member has.
        let mut counts = vec![Vec::<(usize, u64)>::new(); group.members.len()];
        for (member, rows) in schedule.bands() {
            match counts[member].iter_mut().find(|(height, _)| *height == rows.len()) {
                Some((_, count)) => *count += 1,
                None => counts[member].push((rows.len(), 1)),
            }
        }
        let (mut prices, align) =
            (Prices { ladders: Vec::new(), temporaries: Vec::new() }, alignment(group));
        for (index, (member, counts)) in group.members.iter().zip(counts).enumerate() {
            let (instruction, bands) =
                (group.instructions.start + index, counts.iter().map(|it| it.1).sum::<u64>());
            let (mut temporaries, mut extra) = (0, 0);
            let mut ladder = match &member.stage.task {
                Task::Layer(call) => {
                    extra = if group.is_all_layers { 0 } else { bands * cost::entering(self.isa) };
                    let key = (instruction, counts);
                    if !self.layers.contains_key(&key) {
                        let all = (0..call.kernels.len())
                            .map(|it| self.layer(instruction, call, it, &key.1));
                        let best = best_of(all);
                        self.layers.insert(key.clone(), best);
                    }
                    self.layers[&key].clone()
                }
                Task::Call { call, by_products, .. } => {
                    let (height, rows) = (schedule.heights[index], member.stage.rows);
                    for &id in by_products {
                        let bytes = self
                            .draft
                            .tensor(id)
                            .map_or(0, |it| it.bytes() / rows as u64 * height as u64);
                        temporaries += bytes.next_multiple_of(align);
                    }
                    for (operand, &input) in member.stage.operands.iter().zip(&member.inputs) {
                        if group.streams[input].home == Home::Scattered {
                            let own = schedule.bands().filter(|band| band.0 == index);
                            let read = own.map(|(_, band)| {
                                schedule.reads(operand, band, rows).len() as u64
                                    * group.streams[input].row_bytes
                            });
                            let (most, cycles) = read.fold((0, 0), |(most, cycles), bytes| {
                                (bytes.max(most), cycles + cost::gather(bytes, self.isa))
                            });
                            (temporaries, extra) =
                                (temporaries + most.next_multiple_of(align), extra + cycles);
                        }
                    }
                    let [each, all] = *self.calls.entry(instruction).or_insert_with(|| {
                        cost::call_parts(Costs::interpreted(self.isa), &self.draft, call)
                            .map(|it| it.cycles())
                    });
                    vec![(self.call_scratch(uses, stages, instruction, height), bands * each + all)]
                }
            };
            for (bytes, cycles) in &mut ladder {
                (*bytes, *cycles) = (
                    if member.stage.is_global() { 0 } else { bytes.next_multiple_of(align) },
                    *cycles + extra,
                );
            }
            prices.ladders.push(ladder);
            prices.temporaries.push(temporaries);
        }
        prices
    }

    /// The copies that keep a schedule's rows, given which streams are parked between rounds.
    pub fn copies(
        &self,
        group: &Group,
        schedule: &Schedule,
        is_parked: impl Fn(usize) -> bool,
    ) -> u64 {
        let copy = |stream: usize, rows: usize| match (
            rows as u64 * group.streams[stream].row_bytes,
            group.is_all_layers,
        ) {
            (0, _) => 0,
            (bytes, true) => cost::copy(bytes as usize, self.isa),
            (bytes, false) => cost::move_call(bytes, self.isa),
        };
        let cycles = schedule.events.iter().map(|event| match *event {
            Event::Band { member, ref rows, kept_from } => {
                copy(group.members[member].output, rows.start - kept_from)
            }
            Event::Rest { stream, ref kept } if is_parked(stream) => copy(stream, kept.len()),
            Event::Rest { .. } => 0,
        });
        cycles.sum()
    }

    /// So many bands of each height, by the layer's `kernel` of that number.
    pub fn layer(
        &mut self,
        instruction: usize,
        call: &LayerCall,
        kernel: usize,
        counts: &[(usize, u64)],
    ) -> Ladder {
        let (isa, mut sums) = (self.isa, Vec::new());
        for &(height, count) in counts {
            let band = self.bands.entry([instruction, kernel, height]);
            let band = band
                .or_insert_with(|| rungs(&call.layer, &call.kernels[kernel], height, isa).into());
            sums.resize(band.len(), (0, 0));
            for (sum, &(bytes, cycles)) in sums.iter_mut().zip(band.iter()) {
                *sum = (bytes.max(sum.0), sum.1 + count * cycles);
            }
        }
        ladder(sums.into_iter().chain(counts.is_empty().then_some((0, 0))))
    }

    /// The scratch of a call's first band of this height, which needs as much as any.
    fn call_scratch(
        &mut self,
        uses: &[Uses],
        stages: &[Option<Stage>],
        instruction: usize,
        height: usize,
    ) -> u64 {
        let Some(Stage { task: Task::Call { call, .. }, .. }) = &stages[instruction] else {
            return 0;
        };
        if !self.draft.signatures.of(call).takes_scratch()
            || self.draft.results(call).len() != 1
            || height == 0
        {
            return 0;
        }
        let (draft, isa) = (&mut self.draft, self.isa);
        let mut ask = || {
            let group = &Group::new(draft, uses, stages, instruction..instruction + 1)?;
            let schedule = &mut Schedule::new(group, Pace::Steady { height }, Direction::Down);
            schedule.events.truncate(1);
            let buffers = &Buffers::new(group, schedule, 0);
            let memory = Memory::Blocks { buffers, working_bytes: 0, scratch: &[0] };
            match emit(draft, &Arrangement { group, schedule, memory }).pop()? {
                Instruction::Kernel(call) => Some(scratch::bytes(draft, &call, isa) as usize),
                _ => None,
            }
        };
        let known = self
            .bands
            .entry([instruction, 0, height])
            .or_insert_with(|| [(ask().unwrap_or(0), 0)].into());
        known[0].0 as u64
    }
}
