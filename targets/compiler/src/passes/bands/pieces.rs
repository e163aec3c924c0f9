//! Gives each band of a line buffer, its parked rows and each step's scratch a place of their own.
//!
//! The [blocks](super::buffers) keep a place for every buffer's rows throughout. But in the first round
//! the later layers have kept nothing yet, and in the last the earlier ones keep nothing more. With few
//! rounds that counts, since those two can then have higher bands. So here each piece of memory lasts
//! only while it is needed, and a step's scratch is what the others leave free.
//!
//! An event has two times: its step, and then its move. Kept rows are so put before a new band only once
//! that has been computed, and may take the place of its input.

use std::ops::Range;

use super::emit::Places;
use super::group::{Group, Home};
use super::packing::{Part, Piece, pack};
use super::price::{self, Ladder, Pricer};
use super::schedule::{Event, Schedule};
use crate::kernel::{self, Band};

/// One way to run a step.
#[derive(Clone, Copy, Debug, Default)]
struct Choice {
    /// Those of all pieces that are live in the step, its scratch included.
    bytes: u64,
    cycles: u64,
    scratch: u64,
    /// How far before its input its output starts, if the two overlap.
    lead: Option<u64>,
}

/// The pieces of a schedule, in the order of their birth.
#[derive(Default)]
struct Lifetimes {
    pieces: Vec<Piece>,
    /// For each event: the piece of its frame with the frame's distance from it, and that of its scratch.
    frames: Vec<Option<(usize, i64)>>,
    scratches: Vec<Option<usize>>,
}

/// The rows of a stream that lie in a piece, from `start` bytes on.
#[derive(Clone)]
struct Frame {
    piece: usize,
    start: i64,
    rows: Range<usize>,
    /// The parts of the piece that hold them.
    parts: Range<usize>,
}

impl Lifetimes {
    fn add(&mut self, piece: Piece) -> usize {
        self.pieces.push(piece);
        self.pieces.len() - 1
    }

    /// There is a choice for each event.
    fn new(group: &Group, schedule: &Schedule, choices: &[Choice]) -> Self {
        let mut all = Self::default();
        let (mut frames, mut sums) =
            (vec![None::<Frame>; group.streams.len()], vec![None; group.members.len()]);
        // Where some rows of a frame lie in its piece.
        let bytes = |stream: usize, frame: &Frame, rows: &Range<usize>| {
            let within = rows.start - frame.rows.start..rows.end - frame.rows.start;
            let (within, row) = (
                schedule.direction.map(&within, frame.rows.len()),
                group.streams[stream].row_bytes as i64,
            );
            frame.start + within.start as i64 * row..frame.start + within.end as i64 * row
        };
        for (index, (event, choice)) in schedule.events.iter().zip(choices).enumerate() {
            let (stepping, moving) = (2 * index, 2 * index + 1);
            let (mut host, mut scratch) = (None, None);
            let (stream, kept, new) = match *event {
                Event::Rest { stream, ref kept } => (stream, kept.clone(), kept.end..kept.end),
                Event::Band { member: number, ref rows, kept_from } => {
                    let member = &group.members[number];
                    for (operand, &input) in member.stage.operands.iter().zip(&member.inputs) {
                        let Some(frame) = &frames[input] else { continue };
                        let parts = &mut all.pieces[frame.piece][frame.parts.clone()];
                        parts.iter_mut().for_each(|part| part.times.end = moving);
                        let read = schedule.reads(operand, rows, member.stage.rows);
                        host = choice.lead.map(|lead| {
                            (frame.piece, bytes(input, frame, &read).start - lead as i64)
                        });
                    }
                    let part =
                        |bytes: u64| vec![Part { bytes: 0..bytes as i64, times: stepping..moving }];
                    if member.stage.is_global() {
                        let channels =
                            member.stage.layer().map_or(0, |it| it.layer.output_channels);
                        let piece =
                            *sums[number].get_or_insert_with(|| all.add(part(4 * channels as u64)));
                        (all.pieces[piece][0].times.end, scratch) = (moving, Some(piece));
                    } else if choice.scratch > 0 {
                        scratch = Some(all.add(part(choice.scratch)));
                    }
                    (member.output, kept_from..rows.start, rows.clone())
                }
            };
            all.scratches.push(scratch);
            if group.streams[stream].home != Home::Buffer {
                all.frames.push(None);
                continue;
            }
            if let Some(old) = frames[stream].as_ref().filter(|_| !kept.is_empty()) {
                let piece = &mut all.pieces[old.piece];
                // The kept rows outlast the others.
                let since = piece[old.parts.start].times.end;
                piece.push(Part { bytes: bytes(stream, old, &kept), times: since..moving + 1 });
            }
            let (piece, start) = host.unwrap_or_else(|| (all.add(Vec::new()), 0));
            let first = all.pieces[piece].len();
            let mut frame = Frame { piece, start, rows: kept.start..new.end, parts: first..first };
            for (rows, since) in [(new, stepping), (kept, moving)] {
                let part = Part { bytes: bytes(stream, &frame, &rows), times: since..moving + 1 };
                all.pieces[piece].extend((!rows.is_empty()).then_some(part));
            }
            frame.parts.end = all.pieces[piece].len();
            all.frames.push(Some((piece, start)));
            frames[stream] = Some(frame);
        }
        all
    }
}

/// Whether a member's output may take the place of the input rows that it has read: nothing else reads
/// those, and no kept rows have to lie before its own. Only a downward schedule allows that,
/// and a group is certain to have one if none of its whole tensors overlap.
fn may_overlap(group: &Group, schedule: &Schedule, member: usize) -> bool {
    let member = &group.members[member];
    let [input] = member.inputs[..] else { return false };
    let [input, output] = [input, member.output].map(|stream| &group.streams[stream]);
    let are_buffers = input.home == Home::Buffer && output.home == Home::Buffer;
    are_buffers
        && input.readers.len() == 1
        && schedule.kept[member.output] == 0
        && group.overlap.is_none()
}

/// The choices for each step of one member, by one of its kernels. Each of a step's choices needs
/// more bytes than the one before, and fewer cycles.
struct Steps(Vec<(usize, Vec<Choice>)>);

impl Steps {
    /// `live` has the bytes of the pieces at each time, without scratch.
    fn new(
        (group, schedule): (&Group, &Schedule),
        member: usize,
        number: usize,
        live: &[u64],
        pricer: &mut Pricer,
    ) -> Self {
        let (stage, instruction) = (group.members[member].stage, group.instructions.start + member);
        let call = stage.layer().expect("it is a layer");
        let (layer, packed) = (&call.layer, &call.kernels[number]);
        let row_bytes = group.streams[group.members[member].output].row_bytes;
        let (may_overlap, mut steps) = (may_overlap(group, schedule, member), Vec::new());
        for (index, event) in schedule.events.iter().enumerate() {
            let rows = match event {
                Event::Band { member: own, rows, .. } if *own == member => rows,
                _ => continue,
            };
            let (output, mut choices) = (rows.len() as u64 * row_bytes, Vec::new());
            for (scratch, cycles) in pricer.layer(instruction, call, number, &[(rows.len(), 1)]) {
                let scratch = if stage.is_global() { 0 } else { scratch.next_multiple_of(4) };
                let apart =
                    Choice { bytes: live[2 * index] + scratch, cycles, scratch, lead: None };
                let band = &Band {
                    layer,
                    rows: rows.clone(),
                    scratch: scratch as usize,
                    segment: packed.segment,
                };
                let lead = may_overlap.then(|| (kernel::of(packed.kind).lead)(band));
                let lead = lead.flatten().map(|lead| lead as u64).filter(|&lead| lead < output);
                choices.push(apart);
                choices.extend(lead.map(|own| Choice {
                    bytes: apart.bytes + own - output,
                    lead,
                    ..apart
                }));
            }
            choices.sort_by_key(|it| (it.bytes, it.cycles));
            choices.dedup_by(|next, known| next.cycles >= known.cycles);
            steps.push((index, choices));
        }
        Self(steps)
    }

    fn ladder(&self) -> Ladder {
        price::shared(self.0.iter().map(|step| step.1.iter().map(|it| (it.bytes, it.cycles))), 0)
    }

    /// Each step's event, with its quickest choice within so many `bytes`, or else its smallest.
    fn within(&self, bytes: u64) -> impl Iterator<Item = (usize, Choice)> {
        self.0.iter().map(move |(event, all)| {
            (*event, all[all.partition_point(|it| it.bytes <= bytes).saturating_sub(1)])
        })
    }
}

/// The ways to run a schedule whose members are all layers.
pub struct Pieces {
    /// For each member, and each of its kernels.
    members: Vec<Vec<Steps>>,
    /// The most bytes that are live during a move.
    moving: u64,
    /// What packing is expected to leave empty: the place of some kept rows, while they are in use.
    pub slack: u64,
}

impl Pieces {
    pub fn new(group: &Group, schedule: &Schedule, pricer: &mut Pricer) -> Self {
        let bare = vec![Choice::default(); schedule.events.len()];
        let mut live = vec![0; 2 * bare.len()];
        for Part { bytes, times } in
            Lifetimes::new(group, schedule, &bare).pieces.into_iter().flatten()
        {
            live[times].iter_mut().for_each(|live| *live += (bytes.end - bytes.start) as u64);
        }
        let mut members = Vec::new();
        for (index, member) in group.members.iter().enumerate() {
            let kernels = 0..member.stage.layer().map_or(0, |it| it.kernels.len());
            members.push(
                kernels.map(|it| Steps::new((group, schedule), index, it, &live, pricer)).collect(),
            );
        }
        let kept =
            schedule.kept.iter().zip(&group.streams).map(|(&rows, it)| rows as u64 * it.row_bytes);
        let moving = live.into_iter().skip(1).step_by(2).max().unwrap_or(0);
        Self { members, moving, slack: kept.max().unwrap_or(0) }
    }

    /// The cycles of all steps, for each size of the block that makes a difference.
    pub fn by_bytes(&self) -> Ladder {
        let ladder = |kernels: &Vec<Steps>| {
            let best = price::best_of(kernels.iter().map(Steps::ladder));
            best.into_iter().map(|(bytes, cycles)| (bytes + self.slack, cycles))
        };
        price::shared(self.members.iter().map(ladder), self.moving)
    }

    /// The places of each event, with the quickest choices for a block of so many `bytes`. The block may
    /// come out smaller or larger.
    pub fn place(&self, group: &Group, schedule: &Schedule, bytes: u64) -> Vec<Places> {
        let (bytes, mut choices) =
            (bytes.saturating_sub(self.slack), vec![Choice::default(); schedule.events.len()]);
        let cost = |steps: &&Steps| {
            steps.within(bytes).fold((bytes, 0), |(most, cycles), (_, it)| {
                (it.bytes.max(most), cycles + it.cycles)
            })
        };
        for steps in self.members.iter().filter_map(|kernels| kernels.iter().min_by_key(cost)) {
            steps.within(bytes).for_each(|(event, choice)| choices[event] = choice);
        }
        let Lifetimes { pieces, frames, scratches } = Lifetimes::new(group, schedule, &choices);
        let offsets = pack(&pieces, choices.iter().map(|it| it.bytes).fold(self.moving, u64::max));
        let places = |event: usize| Places {
            frame: frames[event].map_or(0, |(piece, start)| (offsets[piece] + start) as u64),
            scratch: scratches[event].map_or(0, |piece| offsets[piece] as u64),
            scratch_bytes: choices[event].scratch,
        };
        (0..choices.len()).map(places).collect()
    }
}
