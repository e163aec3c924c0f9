//! The order in which a group's members compute their bands.
//!
//! It goes in rounds. In each, every member in turn computes one band at the most: as far as its
//! inputs have got, and no further than its readers want. Rows are counted in the order of
//! computation, which is from the bottom in an upward schedule.

use std::ops::Range;

use super::group::{Group, Home};
use super::stage::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Down,
    Up,
}

impl Direction {
    /// Converts between positions among `size` rows and the order of computation, either way.
    pub fn map(self, rows: &Range<usize>, size: usize) -> Range<usize> {
        match self {
            Self::Down => rows.clone(),
            Self::Up => size - rows.end..size - rows.start,
        }
    }
}

/// How many rows a round takes, counted in those of the member that has the most. The others keep pace.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    /// No member computes more than `height` at a time. So the outputs start late, and rounds are added.
    Steady { height: usize },
    /// The outputs get `first` rows and then `height` at a time. The last of the `rounds` takes the rest.
    Counted { first: usize, height: usize, rounds: usize },
}

impl Pace {
    /// The paces that share the rows which `height` leaves over between the first round and the last. In
    /// the first the early members run ahead of the outputs, and in the last the outputs catch up.
    pub fn counted(group: &Group, height: usize) -> impl Iterator<Item = Self> + use<> {
        let (tallest, rounds) = (group.tallest(), group.tallest() / height);
        let pace = move |first| Self::Counted { first, height, rounds };
        let ends = Scheduler::new(group, Direction::Down).ends(1, pace(height));
        let reached = group.members.iter().zip(ends).map(|(it, end)| end * tallest / it.stage.rows);
        let ahead = reached.max().unwrap_or(0).saturating_sub(height);
        let both = (tallest % height + 2 * height).saturating_sub(ahead);
        (both / 2..=both.div_ceil(2)).filter(move |&first| first > 0 && rounds > 1).map(pace)
    }

    /// How far the outputs are to get in so many rounds.
    fn reach(self, round: usize, tallest: usize) -> usize {
        match self {
            Self::Steady { height } => round * height,
            Self::Counted { rounds, .. } if round >= rounds => tallest,
            Self::Counted { first, height, .. } => first + (round - 1) * height,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A member computes `rows`. Its earlier ones are still needed from `kept_from` on.
    Band { member: usize, rows: Range<usize>, kept_from: usize },
    /// A line buffer that took a band has been read for this round, and has to keep these rows.
    Rest { stream: usize, kept: Range<usize> },
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub direction: Direction,
    pub events: Vec<Event>,
    /// The most rows that each stream's line buffer holds at once.
    pub capacities: Vec<usize>,
    /// The most that it keeps from one round to the next.
    pub kept: Vec<usize>,
    /// The height of each member's highest band.
    pub heights: Vec<usize>,
    /// How far the overlapping output gets past the first input byte that is still needed.
    pub lead: u64,
}

struct Scheduler<'a> {
    group: &'a Group<'a>,
    /// The rows that each member has computed.
    done: Vec<usize>,
    schedule: Schedule,
}

impl Schedule {
    pub fn new(group: &Group, pace: Pace, direction: Direction) -> Self {
        let (mut scheduler, tallest) = (Scheduler::new(group, direction), group.tallest());
        for round in 1.. {
            let mut ends = scheduler.ends(round, pace);
            if ends == scheduler.done && pace.reach(round, tallest) >= tallest {
                break;
            }
            scheduler.grow(&mut ends);
            scheduler.run_ahead(&mut ends);
            scheduler.round(&ends);
        }
        scheduler.schedule
    }

    /// What the `rows` of a member that has `of` read of an operand.
    pub fn reads(&self, operand: &Operand, rows: &Range<usize>, of: usize) -> Range<usize> {
        self.direction.map(&operand.read_by(&self.direction.map(rows, of)), operand.rows.count)
    }

    /// Each band, with its member.
    pub fn bands(&self) -> impl Iterator<Item = (usize, &Range<usize>)> {
        self.events.iter().filter_map(|event| match event {
            Event::Band { member, rows, .. } => Some((*member, rows)),
            Event::Rest { .. } => None,
        })
    }

    /// The bytes that the group's outputs take beyond those of its inputs.
    pub fn output_bytes(&self, group: &Group) -> u64 {
        let outputs: u64 = group.outputs().map(|member| group.streams[member.output].bytes()).sum();
        let shared = group.overlap.map_or(0, |pair| {
            let [output, input] = pair.map(|index| group.streams[index].bytes());
            (output + input).saturating_sub(output.max(input + self.lead))
        });
        outputs - shared
    }
}

impl<'a> Scheduler<'a> {
    fn new(group: &'a Group<'a>, direction: Direction) -> Self {
        let (streams, members) = (vec![0; group.streams.len()], vec![0; group.members.len()]);
        let (capacities, kept, heights) = (streams.clone(), streams, members.clone());
        let schedule =
            Schedule { direction, events: Vec::new(), capacities, kept, heights, lead: 0 };
        Self { group, done: members, schedule }
    }

    /// The rows of an operand that a member needs to get as far as `end`.
    fn needs(&self, member: usize, operand: &Operand, end: usize) -> usize {
        let rows = self.group.members[member].stage.rows;
        if end == 0 { 0 } else { self.schedule.reads(operand, &(end - 1..end), rows).end }
    }

    /// How far each member gets in a round.
    fn ends(&self, round: usize, pace: Pace) -> Vec<usize> {
        let (Group { members, streams, .. }, tallest) = (self.group, self.group.tallest());
        // What each would like to reach, from the last to the first.
        let mut ends = self.done.clone();
        for (index, member) in members.iter().enumerate().rev() {
            let (stream, rows) = (&streams[member.output], member.stage.rows);
            let read = stream
                .readers
                .iter()
                .map(|&(reader, operand)| self.needs(reader, operand, ends[reader]));
            let own = if stream.home == Home::Whole {
                (rows * pace.reach(round, tallest)).div_ceil(tallest)
            } else {
                0
            };
            let most = match pace {
                Pace::Steady { height } => {
                    rows.min(self.done[index] + (rows * height).div_ceil(tallest))
                }
                Pace::Counted { .. } => rows,
            };
            ends[index] = read.fold(own, usize::max).clamp(self.done[index], most);
        }
        // What its inputs allow.
        let wanted = ends.clone();
        let is_ready =
            |ends: &[usize], member: usize, operand: &Operand, input: usize, end: usize| {
                streams[input]
                    .writer
                    .is_none_or(|writer| self.needs(member, operand, end) <= ends[writer])
            };
        for (index, member) in members.iter().enumerate() {
            for (operand, &input) in member.stage.operands.iter().zip(&member.inputs) {
                while ends[index] > self.done[index]
                    && !is_ready(&ends, index, operand, input, ends[index])
                {
                    ends[index] -= 1;
                }
            }
        }
        // A branch that no reader waits for does not run ahead of the one that they do wait for.
        let mut is_awaited: Vec<bool> =
            members.iter().map(|it| streams[it.output].home == Home::Whole).collect();
        for (index, member) in members
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, it)| streams[it.output].home != Home::Whole)
        {
            let readers = &streams[member.output].readers;
            is_awaited[index] = readers.iter().any(|&(reader, operand)| {
                let next = ends[reader] + 1;
                is_awaited[reader]
                    && next <= wanted[reader]
                    && !is_ready(&ends, reader, operand, member.output, next)
            });
            if !is_awaited[index] {
                let read = readers
                    .iter()
                    .map(|&(reader, operand)| self.needs(reader, operand, ends[reader]));
                ends[index] = read.fold(self.done[index], usize::max).min(ends[index]);
            }
        }
        ends
    }

    /// A single layer whose output is smaller than its input frees more bytes with each band than it
    /// fills. So its later bands can be higher, at no cost in RAM.
    fn grow(&self, ends: &mut [usize]) {
        let Group { members, streams, overlap, is_all_layers, .. } = self.group;
        if let ([member], &Some([output, input]), true) = (&members[..], overlap, is_all_layers) {
            let consumed = self.first_needed(input) as u64 * streams[input].row_bytes;
            let room = (self.schedule.lead + consumed) / streams[output].row_bytes.max(1);
            ends[0] = ends[0].max(member.stage.rows.min(room as usize));
        }
    }

    /// A shortcut that shrinks its input keeps up with that input's other readers. Its own rows then
    /// wait in place of the larger ones that it would have held back.
    fn run_ahead(&self, ends: &mut [usize]) {
        let Group { members, streams, .. } = self.group;
        for (index, member) in members.iter().enumerate() {
            let ([operand], &[input]) = (&member.stage.operands[..], &member.inputs[..]) else {
                continue;
            };
            let (input, output) = (&streams[input], &streams[member.output]);
            let are_buffers = input.home == Home::Buffer && output.home == Home::Buffer;
            let others = input.readers.iter().filter(|reader| reader.0 != index);
            let Some(writer) = input.writer.filter(|_| are_buffers) else { continue };
            let Some(needed) = self.first_read(others, ends) else { continue };
            while output.bytes() < input.bytes()
                && self.first_read(&[(index, operand)], ends).is_some_and(|own| own < needed)
                && self.needs(index, operand, ends[index] + 1) <= ends[writer]
            {
                ends[index] += 1;
            }
        }
    }

    fn round(&mut self, ends: &[usize]) {
        let (Group { members, streams, .. }, before) = (self.group, self.done.clone());
        for (index, member) in members.iter().enumerate() {
            if ends[index] > self.done[index] {
                self.band(index, self.done[index]..ends[index]);
            }
            for (position, &input) in member.inputs.iter().enumerate() {
                let stream = &streams[input];
                let is_last = stream.readers.last().is_some_and(|&(reader, _)| reader == index);
                let is_repeated = member.inputs[..position].contains(&input);
                let Some(writer) = stream
                    .writer
                    .filter(|_| stream.home == Home::Buffer && is_last && !is_repeated)
                else {
                    continue;
                };
                let kept = self.first_needed(input)..self.done[writer];
                if self.done[writer] > before[writer] && !kept.is_empty() {
                    self.schedule.kept[input] = kept.len().max(self.schedule.kept[input]);
                    self.schedule.events.push(Event::Rest { stream: input, kept });
                }
            }
        }
    }

    fn band(&mut self, index: usize, rows: Range<usize>) {
        let (group, output) = (self.group, self.group.members[index].output);
        let mut kept_from = rows.start;
        if group.streams[output].home == Home::Buffer {
            kept_from = self.first_needed(output).min(rows.start);
            let capacity = &mut self.schedule.capacities[output];
            *capacity = (rows.end - kept_from).max(*capacity);
        }
        if let Some([_, input]) = group.overlap.filter(|pair| pair[0] == output) {
            let written = rows.end as u64 * group.streams[output].row_bytes;
            let consumed = self.first_needed(input) as u64 * group.streams[input].row_bytes;
            self.schedule.lead = written.saturating_sub(consumed).max(self.schedule.lead);
        }
        self.schedule.heights[index] = rows.len().max(self.schedule.heights[index]);
        self.done[index] = rows.end;
        self.schedule.events.push(Event::Band { member: index, rows, kept_from });
    }

    /// The first row of a stream that some member has yet to read.
    fn first_needed(&self, stream: usize) -> usize {
        let stream = &self.group.streams[stream];
        self.first_read(&stream.readers, &self.done).unwrap_or(stream.rows.count)
    }

    /// The first row that some `readers` go on with once they have `done` so many, unless all are done.
    fn first_read<'r>(
        &self,
        readers: impl IntoIterator<Item = &'r (usize, &'r Operand)>,
        done: &[usize],
    ) -> Option<usize> {
        let next = readers.into_iter().filter_map(|&(reader, operand)| {
            let (row, rows) = (done[reader], self.group.members[reader].stage.rows);
            (row < rows).then(|| self.schedule.reads(operand, &(row..row + 1), rows).start)
        });
        next.min()
    }
}
