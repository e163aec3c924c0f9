//! Writes the words that a compiled model runs from. `rushlight::compiled::tables` draws them.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable, cast_slice};
use rushlight::compiled::tables::{
    CallRecord, Condition, MAX_BANK_BYTES, ROWS, Signature, Span, ValueHeader,
};
use rushlight::format::{Tag, Values};
use rushlight::limits::{ALIGNMENT, MAX_BANKS};
use rushlight::ops::{self, Operator};
use rushlight::{Isa, Loader, Program};
use rushlight_kernels::chain::compiled::{END, Pause, TablesHeader, Task};
use rushlight_kernels::chain::{Chain, Entry, Kind, LayerRecord, MoveRecord, StepRecord};

use super::flatten::{Call, Flat, Flattener, Home, Item, Operand, Reason};
use super::interface::is_constant;
use super::outputs;
use super::state::{RESERVED, Relocation};
use super::steps::{self, Moved};
use crate::chain::moves;
use crate::selection::{dtypes_of, main_method};
use crate::sizes::DirectCall;

/// A compiled model.
#[derive(Default)]
pub struct Tables {
    /// Its schedules, arguments and weights.
    pub words: Vec<u32>,
    /// The kernels that its tasks count.
    pub loops: Vec<Kind>,
    /// The operators that its calls count.
    pub calls: Vec<DirectCall>,
    /// A mask of the dtypes that those need code for.
    pub dtypes: u32,
    /// The bytes of each bank.
    pub bank_sizes: Vec<usize>,
    /// Whether the last bank holds state.
    pub has_state: bool,
    /// The number of the method whose first input arrives by rows.
    pub by_rows: Option<usize>,
    /// Whether it needs the runtime's feature `full`.
    pub needs_full: bool,
}

/// What a compiled model is laid out for.
pub(super) struct Layout<'a> {
    pub isa: Isa,
    pub custom: &'a [Operator],
    pub by_rows: bool,
    pub keeps_outputs_apart: bool,
}

struct Writer<'a> {
    tables: Tables,
    isa: Isa,
    has_slow_call: bool,
    /// The loop of each, the position of its chain's constants, and its layer.
    tasks: Vec<(u32, u32, LayerRecord)>,
    /// The position of each value, by its words.
    values: HashMap<Vec<u32>, u32>,
    /// The offset of each constant, by its address and its length in the file.
    constants: HashMap<*const [u8], u32>,
    /// That of the method that is being written.
    relocation: &'a Relocation,
    schedule: Vec<u32>,
    /// All of an input that arrives by rows, of which so many bytes have been asked for.
    rows: Option<(Span, u32)>,
    /// Whether the schedule so far writes any state.
    has_written_state: bool,
    /// The inputs of all methods, if outputs are to lie apart from them.
    inputs: Vec<Span>,
}

fn words_of<T: Pod>(record: &T) -> &[u32] {
    cast_slice(bytemuck::bytes_of(record))
}

/// Bytes as words, with zeros after them.
fn padded(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0; bytes.len().div_ceil(4)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

/// The index of `item` in `list`, to which it is added if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> u32 {
    list.iter().position(|it| *it == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    }) as u32
}

impl Tables {
    /// Compiles a verified program. For input by rows, the optimizer has planned it so.
    pub(super) fn new(program: &Program<'_>, options: Layout<'_>) -> Result<Self, Reason> {
        let loader = Loader::new(*program, ops::all()).custom_operators(options.custom);
        let needs = loader.requirements(options.isa).map_err(|error| error.to_string())?;
        let flats = program.methods().map(|method| match is_constant(&method) {
            true => Ok(Flat::default()),
            false => Flattener::run(program, method, options.custom, needs.scratch()),
        });
        let mut flats: Vec<Flat> = flats.collect::<Result<_, _>>()?;
        let by_rows = options.by_rows.then(|| main_method(program));
        let rows = by_rows.map(|main| match flats.get(main).and_then(|it| it.inputs.first()) {
            Some(&Home::Ram(input)) => Ok(input),
            _ => Err("it has no input"),
        });
        let rows = rows.transpose()?;
        if let Some((main, input)) = by_rows.zip(rows) {
            flats[main].bank_sizes[input.bank as usize] = 0;
        }

        let shared = (loader.shares_state() == Ok(true)).then(|| Span {
            bank: 1,
            offset: 0,
            len: needs.bank(1) as u32,
        });
        let mut state = RESERVED + shared.map_or(0, |bank| bank.len.into());
        let relocations = flats.iter().map(|flat| match needs.is_plain() {
            true => Relocation::default(),
            false => Relocation::new(&flat.accesses, shared, &mut state),
        });
        let relocations: Vec<_> = relocations.collect();
        let tables = Self {
            bank_sizes: bank_sizes(&flats, &relocations, state)?,
            has_state: state > RESERVED,
            dtypes: dtypes_of(program),
            by_rows,
            needs_full: state > RESERVED,
            ..Self::default()
        };
        let mut writer = Writer {
            tables,
            isa: options.isa,
            has_slow_call: needs.has_slow_call(),
            tasks: Vec::new(),
            values: HashMap::new(),
            constants: HashMap::new(),
            relocation: &Relocation::default(),
            schedule: Vec::new(),
            rows: None,
            has_written_state: false,
            inputs: Vec::new(),
        };
        let rows_of = |index| rows.filter(|_| by_rows == Some(index)).map(|input| (input, 0));
        if options.keeps_outputs_apart {
            for (index, (flat, relocation)) in flats.iter().zip(&relocations).enumerate() {
                (writer.rows, writer.relocation) = (rows_of(index), relocation);
                let inputs = writer.homes(&flat.inputs);
                writer.inputs.extend(inputs);
            }
        }
        let head = size_of::<TablesHeader>() + flats.len() * (4 + size_of::<Signature>());
        writer.tables.words.resize(head / 4, 0);
        let (mut starts, mut signatures) = (Vec::new(), Vec::new());
        for (index, (flat, relocation)) in flats.iter().zip(&relocations).enumerate() {
            (writer.rows, writer.relocation) = (rows_of(index), relocation);
            let (start, signature) = writer.method(flat)?;
            starts.push(start);
            signatures.push(signature);
        }
        if writer.tables.has_state {
            let initial = writer.initial(&flats, &relocations);
            signatures.iter_mut().for_each(|signature| signature.initial = initial);
        }
        writer.finish(&starts, &signatures)
    }
}

/// The banks in which all methods take turns, and then that of so many bytes of `state`.
fn bank_sizes(
    flats: &[Flat],
    relocations: &[Relocation],
    state: u64,
) -> Result<Vec<usize>, Reason> {
    let mut sizes = vec![0; MAX_BANKS];
    for (flat, relocation) in flats.iter().zip(relocations) {
        for (bank, (most, &size)) in sizes.iter_mut().zip(&flat.bank_sizes).enumerate() {
            *most = relocation.bank_size(bank, size).max(*most);
        }
    }
    sizes.truncate(sizes.iter().rposition(|&size| size > 0).unwrap_or(0) + 1);
    sizes.extend((state > RESERVED).then_some(state as usize));
    if sizes.len() > MAX_BANKS || sizes.iter().any(|&size| size >= MAX_BANK_BYTES) {
        return Err("its state leaves it too many or too large banks".into());
    }
    Ok(sizes.into_iter().map(|size| size.next_multiple_of(ALIGNMENT)).collect())
}

impl Writer<'_> {
    /// Appends some words, and returns their position.
    fn push(&mut self, words: &[u32]) -> u32 {
        self.tables.words.extend(words);
        (self.tables.words.len() - words.len()) as u32
    }

    fn constant(&mut self, bytes: &[u8], alignment: usize) -> Span {
        let known = self.constants.get(&std::ptr::from_ref(bytes)).copied();
        let offset =
            known.filter(|&it| (it as usize).is_multiple_of(alignment)).unwrap_or_else(|| {
                let words = &mut self.tables.words;
                words.resize(words.len().next_multiple_of(alignment.div_ceil(4)), 0);
                4 * self.push(&padded(bytes))
            });
        self.constants.insert(bytes, offset);
        Span { bank: Span::CONSTANT, offset, len: bytes.len() as u32 }
    }

    fn place(&self, span: Span) -> Span {
        match self.rows {
            Some((input, _)) if span == input => Span { bank: Span::NOWHERE, ..span },
            _ => self.relocation.span(span, self.tables.bank_sizes.len() as u32 - 1),
        }
    }

    fn home(&mut self, home: Home<'_>) -> Span {
        match home {
            Home::Ram(span) => self.place(span),
            Home::Constant(bytes) => self.constant(bytes, 8),
            Home::Nowhere => Span { bank: Span::NOWHERE, ..Span::default() },
        }
    }

    fn homes(&mut self, ports: &[Home<'_>]) -> Vec<Span> {
        ports.iter().map(|&port| self.home(port)).collect()
    }

    /// Writes a method's schedule and its ports. Returns the schedule's position, and the signature.
    fn method(&mut self, flat: &Flat<'_>) -> Result<(u32, Signature), Reason> {
        for item in &flat.items {
            match item {
                Item::Chain(chain) => self.chain(chain)?,
                Item::Call(call) => self.call(call)?,
            }
        }
        if let Some((input, asked)) = self.rows.filter(|(input, asked)| *asked < input.len) {
            self.pause(&[ROWS, Span::NOWHERE, 0, input.len - asked])?;
        }
        let inputs = self.homes(&flat.inputs);
        let outputs = self.settle_outputs(flat)?;
        if std::mem::take(&mut self.has_written_state) {
            self.set_condition(Condition::Whole);
        }
        self.schedule.push(END.into());
        let schedule = std::mem::take(&mut self.schedule);
        let start = self.push(&schedule);
        let ports = self.push(cast_slice(&[&inputs[..], &outputs].concat()));
        let (inputs, outputs) = (inputs.len() as u16, outputs.len() as u16);
        Ok((start, Signature { ports, inputs, outputs, initial: 0 }))
    }

    /// Moves the outputs that must not stay where they are computed, and returns the places of all.
    fn settle_outputs(&mut self, flat: &Flat<'_>) -> Result<Vec<Span>, Reason> {
        let computed = self.homes(&flat.outputs);
        if computed.iter().any(|it| it.bank == Span::NOWHERE) {
            return Err("an output is the input that arrives by rows".into());
        }
        let places = outputs::apart_from(&self.inputs, &computed);
        for (&from, &to) in computed.iter().zip(&places).filter(|(from, to)| from != to) {
            let size = &mut self.tables.bank_sizes[to.bank as usize];
            *size = ((to.offset + to.len) as usize).next_multiple_of(ALIGNMENT).max(*size);
            if *size >= MAX_BANK_BYTES {
                return Err(format!("it needs a bank of {MAX_BANK_BYTES} bytes or more"));
            }
            self.copy(from, to);
        }
        Ok(places)
    }

    fn copy(&mut self, from: Span, to: Span) {
        self.schedule.extend(cast_slice(&moves(steps::address(from), steps::address(to), to.len)));
    }

    /// The index of the state's bank.
    fn state_bank(&self) -> Option<u32> {
        self.tables.has_state.then(|| self.tables.bank_sizes.len() as u32 - 1)
    }

    fn set_condition(&mut self, condition: Condition) {
        if let Some(bank) = self.state_bank() {
            let byte = |offset| Span { bank, offset, len: 1 };
            self.copy(byte(condition as u32), byte(0));
        }
    }

    /// Before the schedule's first write to the state, has it note that the state is not whole.
    fn will_write(&mut self, bank: u32) {
        if Some(bank) == self.state_bank() && !std::mem::replace(&mut self.has_written_state, true)
        {
            self.set_condition(Condition::Partial);
        }
    }

    /// Writes the initial values of all state, and returns their position.
    fn initial(&mut self, flats: &[Flat<'_>], relocations: &[Relocation]) -> u32 {
        let (mut pairs, bank) = (Vec::new(), self.tables.bank_sizes.len() as u32 - 1);
        for (flat, relocation) in flats.iter().zip(relocations) {
            for &(span, bytes) in &flat.initial {
                pairs.push([self.constant(bytes, 4), relocation.span(span, bank)]);
            }
        }
        self.push(&[&[pairs.len() as u32], cast_slice(&pairs)].concat())
    }

    fn pause(&mut self, words: &[u32]) -> Result<(), Reason> {
        let len = words.len().try_into().or(Err("a call has too many outputs"))?;
        self.schedule
            .extend(words_of(&Pause { mark: Pause::MARK, words: len }).iter().chain(words));
        Ok(())
    }

    fn chain(&mut self, chain: &Chain<'_>) -> Result<(), Reason> {
        let constants = self.constant(cast_slice(chain.all_constants()), ALIGNMENT).offset / 4;
        let (mut tasks, mut entries) = (HashMap::new(), Vec::new());
        for entry in chain.entries(0) {
            let moved = steps::relocate(entry, &self.tables.bank_sizes, |span| self.place(span));
            let (Moved::Step(StepRecord { output: to, .. }) | Moved::Move(MoveRecord { to, .. })) =
                moved;
            self.will_write(steps::span(to, 0).bank);
            match (entry, moved, self.rows) {
                // The layer that copies an input's rows stands for the firmware that pushes them.
                (Entry::Step(step, layer), _, Some((input, asked)))
                    if steps::span(step.input, 0).bank == input.bank =>
                {
                    let [(address, len), _] = layer.read(step);
                    if steps::span(address, 0).offset != input.offset + asked {
                        return Err("its first layers do not read the rows in their order".into());
                    }
                    let to = self.place(steps::span(step.output, len));
                    self.rows = Some((input, asked + to.len));
                    self.pause(&[&[ROWS], words_of(&to)].concat())?;
                    continue;
                }
                (Entry::Step(_, &layer), Moved::Step(step), _) => {
                    let task = *tasks.entry(step.layer).or_insert(self.tasks.len());
                    if task == self.tasks.len() {
                        let kind = layer.kind().ok_or("a layer is unknown")?;
                        let function = intern(&mut self.tables.loops, kind);
                        self.tasks.push((function, constants, layer));
                    }
                    self.schedule.extend(words_of(&StepRecord { layer: task as u16, ..step }));
                }
                (_, Moved::Move(record), _) => self.schedule.extend(words_of(&record)),
                (Entry::Move(_), Moved::Step(_), _) => unreachable!("an entry keeps its kind"),
            }
            entries.push(moved);
        }
        steps::prove(chain, &entries, &self.tables.bank_sizes, self.isa)
    }

    fn call(&mut self, call: &Call<'_>) -> Result<(), Reason> {
        let is_general = self.has_slow_call && call.operator.has_slow_path();
        let is_list = call.operator.output_kind() == ops::Kind::Outs;
        self.tables.needs_full |=
            is_general || self.tables.bank_sizes.len() > 1 || call.outputs.len() > 1 && !is_list;
        for output in &call.outputs {
            if let Operand::Tensor(_, Home::Ram(span)) = *output {
                self.will_write(self.place(span).bank);
            }
        }
        let record = CallRecord {
            callee: intern(
                &mut self.tables.calls,
                DirectCall { name: call.operator.name(), is_general },
            ),
            instruction: call.instruction,
            arguments: call.arguments.len() as u16,
            first_output: call.first_output as u8,
            is_list: is_list.into(),
            scratch: self.place(call.scratch),
        };
        let mut words = words_of(&record).to_vec();
        words.extend(call.arguments.iter().chain(&call.outputs).map(|it| self.value(it)));
        self.pause(&words)
    }

    /// Writes a value unless an equal one is there, and returns its position.
    fn value(&mut self, operand: &Operand<'_>) -> u32 {
        let header =
            |Tag(tag), len: usize| ValueHeader { tag: tag.into(), dtype: 0, len: len as u32 };
        let (header, body) = match operand {
            Operand::Literal(tag, bytes) => (header(*tag, bytes.len()), padded(bytes)),
            Operand::Tensor(info, home) => {
                let dtype = info.dtype().code().into();
                let body =
                    [words_of(&self.home(*home)), info.sizes(), &padded(info.dim_order())].concat();
                (ValueHeader { dtype, ..header(Tag::TENSOR, info.rank()) }, body)
            }
            Operand::List(tag, items) => {
                let mut body = Vec::new();
                for item in items {
                    body.push(item.as_ref().map_or(Values::ABSENT, |item| self.value(item)));
                    // The items of a list of ints have 64 bits, as in a file.
                    body.extend((*tag == Tag::INT_LIST).then_some(0));
                }
                (header(*tag, 4 * body.len()), body)
            }
        };
        let words = [words_of(&header), &body].concat();
        let position = self.values.get(&words).copied().unwrap_or_else(|| self.push(&words));
        *self.values.entry(words).or_insert(position)
    }

    fn finish(mut self, starts: &[u32], signatures: &[Signature]) -> Result<Tables, Reason> {
        if self.tasks.len() > END.into() {
            return Err(format!("it has more than {END} layers"));
        }
        let positions = (self.tables.words.len() as u32..).step_by(size_of::<Task>() / 4);
        let tasks = self.tasks.iter().zip(positions).map(|(&(function, constants, layer), at)| {
            Task { function, distance: at - constants, layer }
        });
        let tasks: Vec<Task> = tasks.collect();
        let mut header =
            TablesHeader { tasks: self.push(cast_slice(&tasks)), ..Zeroable::zeroed() };
        let Tables { words, bank_sizes, .. } = &mut self.tables;
        if 4 * words.len() > rushlight::limits::MAX_BYTES {
            return Err("its tables would be over the limit of 2 GiB".into());
        }
        (header.words, header.methods) = (words.len() as u32, starts.len() as u32);
        header.banks = bank_sizes.len() as u32;
        header.bank_sizes.iter_mut().zip(bank_sizes).for_each(|(slot, size)| *slot = *size as u32);
        let head = [words_of(&header), starts, cast_slice(signatures)].concat();
        words[..head.len()].copy_from_slice(&head);
        Ok(self.tables)
    }
}
