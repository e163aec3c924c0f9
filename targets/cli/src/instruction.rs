//! What an instruction of a method is called, and which values it reads and writes.

use rushlight::MethodInfo;
use rushlight::format::{Entry, Instruction};

/// The names of the instructions that call no operator.
pub const NOT_OPERATORS: [&str; 4] = ["delegate", "move", "jump", "free"];

/// The operator of instruction `index`, or what else it does.
pub fn instruction_name(method: &MethodInfo<'_>, index: u32) -> String {
    match method.instruction(index) {
        Ok(Instruction::Kernel { operator, .. }) => {
            method.operator(operator).map(|name| name.to_string()).unwrap_or_default()
        }
        Ok(Instruction::Delegate { .. }) => "delegate".to_owned(),
        Ok(Instruction::Move { .. }) => "move".to_owned(),
        Ok(Instruction::JumpFalse { .. }) => "jump".to_owned(),
        _ => "free".to_owned(),
    }
}

/// The indices of the values that instruction `index` uses, with the tensors of each list.
pub fn arguments(method: &MethodInfo<'_>, index: u32) -> Vec<u32> {
    let args = match method.instruction(index) {
        Ok(Instruction::Kernel { args, .. }) => method.split_scratch(args).0,
        Ok(Instruction::Delegate { args, .. }) => args,
        Ok(Instruction::Move { from, to }) => &[from, to],
        Ok(Instruction::JumpFalse { condition, .. }) => &[condition],
        _ => &[],
    };
    args.iter().flat_map(|&value| unlisted(method, value)).collect()
}

/// The indices of the values that instruction `index` writes.
pub fn results(method: &MethodInfo<'_>, index: u32) -> Vec<u32> {
    let last = match method.instruction(index) {
        Ok(Instruction::Kernel { args, .. }) => method.split_scratch(args).0.last().copied(),
        Ok(Instruction::Move { to, .. }) => Some(to),
        _ => None,
    };
    last.map_or(Vec::new(), |last| unlisted(method, last))
}

fn unlisted(method: &MethodInfo<'_>, value: u32) -> Vec<u32> {
    match method.values().get(value) {
        Ok(Entry::TensorList(items) | Entry::OptionalTensorList(items)) => items.to_vec(),
        _ => vec![value],
    }
}
