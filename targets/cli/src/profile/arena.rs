//! Which planned bytes are in use at each step: an instruction, or a step of a chain.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rushlight::format::Instruction;
use rushlight::kernels::chain::{Chain, Entry, OFFSET_BITS};
use rushlight::tensor::DType;
use rushlight::{MethodInfo, Program};
use rushlight_compiler::selection::chain_at;
use serde::Serialize;

use crate::instruction::{arguments, instruction_name, results};

/// A planned tensor, with the views of it.
#[derive(Serialize)]
pub struct Buffer {
    /// Its type, and where it comes from.
    pub name: String,
    pub memory_id: u32,
    pub offset: u64,
    pub bytes: u64,
    /// The first and the last step that need it.
    pub first: u32,
    pub last: u32,
}

struct Timeline<'a> {
    method: &'a MethodInfo<'a>,
    buffers: Vec<Buffer>,
    /// The buffer that each value lies in.
    homes: HashMap<u32, usize>,
    /// While a chain runs: from each address on, the buffer that was last written there.
    owners: BTreeMap<u64, Option<usize>>,
}

impl Timeline<'_> {
    /// Notes a use of `value` at step `at`; `origin` names what writes it there.
    fn touch(&mut self, value: u32, at: u32, origin: Option<&str>) -> Option<usize> {
        let tensor = self.method.tensor(value).ok()?;
        let (place, bytes) = (tensor.allocation?, tensor.info.byte_len() as u64);
        let (memory_id, offset) = (place.memory_id, u64::from(place.offset));
        // A value that is read but never written is a view of the latest buffer there, or state.
        let holds = |buffer: &Buffer| {
            buffer.memory_id == memory_id
                && (buffer.offset..buffer.offset + buffer.bytes).contains(&offset)
        };
        let viewed = || self.buffers.iter().rposition(holds).filter(|_| origin.is_none());
        let home = self.homes.get(&value).copied().or_else(viewed).unwrap_or_else(|| {
            let (first, last) = if origin.is_some() { (at, at) } else { (0, u32::MAX) };
            let name = format!("{} from {}", tensor.info, origin.unwrap_or("state"));
            self.buffers.push(Buffer { name, memory_id, offset, bytes, first, last });
            self.buffers.len() - 1
        });
        self.homes.insert(value, home);
        self.buffers[home].last = self.buffers[home].last.max(at);
        Some(home)
    }

    /// The addresses by which a chain knows a buffer.
    fn addresses(&self, buffer: usize) -> Range<u64> {
        let Buffer { memory_id, offset, bytes, .. } = self.buffers[buffer];
        let start = (u64::from(memory_id.saturating_sub(1)) << OFFSET_BITS) + offset;
        start..start + bytes
    }

    fn own(&mut self, buffer: usize) {
        let Range { start, end } = self.addresses(buffer);
        let after = self.owners.range(..=end).next_back().and_then(|(_, &owner)| owner);
        self.owners.extract_if(start..end, |_, _| true).for_each(drop);
        self.owners.extend([(start, Some(buffer)), (end, after)]);
    }

    fn read(&mut self, addresses: Range<u64>, at: u32) {
        let first =
            self.owners.range(..=addresses.start).next_back().filter(|_| !addresses.is_empty());
        for &owner in first
            .into_iter()
            .chain(self.owners.range(addresses))
            .filter_map(|(_, owner)| owner.as_ref())
        {
            self.buffers[owner].last = self.buffers[owner].last.max(at);
        }
    }

    fn write(&mut self, name: String, address: u32, bytes: u64, at: u32) {
        let (memory_id, offset) =
            ((address >> OFFSET_BITS) + 1, u64::from(address % (1 << OFFSET_BITS)));
        self.buffers.push(Buffer { name, memory_id, offset, bytes, first: at, last: at });
        self.own(self.buffers.len() - 1);
    }

    /// Follows a chain whose first step is `at`, and returns its last.
    fn chain(&mut self, chain: &Chain<'_>, [inputs, outputs]: [&[u32]; 2], mut at: u32) -> u32 {
        let (first, span) =
            (at, |address: u32, len: usize| address.into()..u64::from(address) + len as u64);
        self.owners.clear();
        for &input in inputs {
            self.touch(input, at, None).into_iter().for_each(|home| self.own(home));
        }
        for entry in chain.entries(0) {
            let (step, layer) = match entry {
                Entry::Step(step, layer) => (step, layer),
                Entry::Move(kept) => {
                    self.read(span(kept.from, kept.len.into()), at);
                    self.write(
                        "rows that a line buffer keeps".to_owned(),
                        kept.to,
                        kept.len.into(),
                        at,
                    );
                    continue;
                }
            };
            layer
                .read(step)
                .into_iter()
                .for_each(|(address, len)| self.read(span(address, len), at));
            self.write(
                "a kernel's scratch".to_owned(),
                step.extra,
                4 * u64::from(step.scratch_words),
                at,
            );
            let (sizes, kind) = (layer.written(step), layer.kind().map_or("", |kind| kind.name()));
            let name =
                format!("{}{sizes:?} from layer {} ({kind})", layer.dtypes()[1].name(), step.layer);
            self.write(name, step.output, layer.written_bytes(step) as u64, at);
            at += 1;
        }
        let last = at.saturating_sub(1).max(first);
        for &output in outputs {
            self.touch(output, last, Some("a chain"))
                .into_iter()
                .for_each(|home| self.read(self.addresses(home), last));
        }
        last
    }
}

/// The method's buffers that hold any bytes, in the order of their first use.
pub fn buffers<'a>(program: &Program<'a>, method: &MethodInfo<'a>) -> Vec<Buffer> {
    let mut timeline =
        Timeline { method, buffers: Vec::new(), homes: HashMap::new(), owners: BTreeMap::new() };
    for &input in method.input_values() {
        timeline.touch(input, 0, Some("an input"));
    }
    let mut at = 0;
    for index in 0..method.instruction_count() {
        at += u32::from(index > 0);
        let (name, written) = (instruction_name(method, index), results(method, index));
        let read: Vec<_> =
            arguments(method, index).into_iter().filter(|value| !written.contains(value)).collect();
        if let Some(chain) = chain_at(program, method, index) {
            at = timeline.chain(&chain, [&read, &written], at);
            continue;
        }
        for value in read {
            // The int8 operators declare their scratch, their only bytes tensor, as an input.
            let is_bytes =
                method.tensor(value).is_ok_and(|tensor| tensor.info.dtype() == DType::U8);
            let is_scratch = is_bytes && name.starts_with("cortex_m::");
            timeline.touch(value, at, is_scratch.then_some("a kernel's scratch"));
        }
        if let Ok(Instruction::Kernel { args, .. }) = method.instruction(index)
            && let (_, Some(scratch)) = method.split_scratch(args)
        {
            // Calls far apart may name the same scratch, which is not live between them.
            timeline.homes.remove(&scratch);
            timeline.touch(scratch, at, Some("a kernel's scratch"));
        }
        written.into_iter().for_each(|value| _ = timeline.touch(value, at, Some(&name)));
    }
    for &output in method.output_values() {
        timeline.touch(output, at, None);
    }
    timeline.buffers.retain(|buffer| buffer.bytes > 0);
    timeline.buffers.iter_mut().for_each(|buffer| buffer.last = buffer.last.min(at));
    timeline.buffers
}
