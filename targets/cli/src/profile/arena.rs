//! Which planned bytes are in use at each instruction.

use std::collections::HashMap;

use rushlight::MethodInfo;
use rushlight::format::Instruction;
use rushlight::tensor::DType;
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
    /// The first and the last instruction that need it.
    pub first: u32,
    pub last: u32,
}

struct Timeline<'a> {
    method: &'a MethodInfo<'a>,
    buffers: Vec<Buffer>,
    /// The buffer that each value lies in.
    homes: HashMap<u32, usize>,
}

impl Timeline<'_> {
    /// Notes a use of `value` at instruction `at`; `origin` names what writes it there.
    fn touch(&mut self, value: u32, at: u32, origin: Option<&str>) -> Option<()> {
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
            let end = self.method.instruction_count().saturating_sub(1);
            let (first, last) = if origin.is_some() { (at, at) } else { (0, end) };
            let name = format!("{} from {}", tensor.info, origin.unwrap_or("state"));
            self.buffers.push(Buffer { name, memory_id, offset, bytes, first, last });
            self.buffers.len() - 1
        });
        self.homes.insert(value, home);
        self.buffers[home].last = self.buffers[home].last.max(at);
        Some(())
    }
}

/// The method's buffers that hold any bytes, in the order of their first use.
pub fn buffers(method: &MethodInfo<'_>) -> Vec<Buffer> {
    let mut timeline = Timeline { method, buffers: Vec::new(), homes: HashMap::new() };
    for &input in method.input_values() {
        timeline.touch(input, 0, Some("an input"));
    }
    for at in 0..method.instruction_count() {
        let (name, written) = (instruction_name(method, at), results(method, at));
        for value in arguments(method, at).into_iter().filter(|value| !written.contains(value)) {
            // The int8 operators declare their scratch, their only bytes tensor, as an input.
            let is_bytes =
                method.tensor(value).is_ok_and(|tensor| tensor.info.dtype() == DType::U8);
            let is_scratch = is_bytes && name.starts_with("cortex_m::");
            timeline.touch(value, at, is_scratch.then_some("a kernel's scratch"));
        }
        if let Ok(Instruction::Kernel { args, .. }) = method.instruction(at)
            && let (_, Some(scratch)) = method.split_scratch(args)
        {
            // Calls far apart may name the same scratch, which is not live between them.
            timeline.homes.remove(&scratch);
            timeline.touch(scratch, at, Some("a kernel's scratch"));
        }
        written.into_iter().for_each(|value| _ = timeline.touch(value, at, Some(&name)));
    }
    for &output in method.output_values() {
        timeline.touch(output, method.instruction_count().saturating_sub(1), None);
    }
    timeline.buffers.retain(|buffer| buffer.bytes > 0);
    timeline.buffers
}
