//! What each instruction reads and writes, and where execution can branch.

use super::{Graph, Role};
use crate::ir::{Call, Instruction, Step, Value, ValueId};

/// The values that an instruction reads and writes, lists' items included.
#[derive(Default)]
pub struct Effects {
    pub reads: Vec<ValueId>,
    pub writes: Vec<ValueId>,
}

/// Who touches a storage.
#[derive(Clone, Default)]
pub struct Uses {
    /// Each read, in program order: the instruction and the tensor. An output of the method is
    /// read by the instruction after the last.
    pub reads: Vec<(usize, ValueId)>,
    /// The instructions that write it, in program order.
    pub writers: Vec<usize>,
}

impl Uses {
    pub fn last_read(&self) -> Option<usize> {
        self.reads.last().map(|&(index, _)| index)
    }
}

fn step_effects(step: &Step) -> Effects {
    // A global pooling goes on from the sums that its last step left.
    let sums = step.scratch.filter(|_| step.layer().is_global() && step.rows.start > 0);
    Effects {
        reads: step.inputs.iter().copied().chain(sums).collect(),
        writes: step.output.into_iter().chain(step.scratch).collect(),
    }
}

impl Graph<'_> {
    /// The items of a list, or else the value itself.
    pub fn flatten(&self, id: ValueId) -> Vec<ValueId> {
        match self.value(id).items() {
            [] => vec![id],
            items => items.iter().copied().filter(|&item| item != ValueId::ABSENT).collect(),
        }
    }

    /// A call's arguments, each with what the operator does to it.
    pub fn roles<'c>(&self, call: &'c Call) -> impl Iterator<Item = (ValueId, Role)> + use<'c> {
        let mut roles = self.signatures.of(call).roles(call.arguments.len());
        for (&id, role) in call.arguments.iter().zip(&mut roles) {
            if *role == Role::Scratch && matches!(self.value(id), Value::Int(_) | Value::Bool(_)) {
                *role = Role::Read;
            }
        }
        call.arguments.iter().copied().zip(roles)
    }

    /// The values that a call computes anew.
    pub fn results(&self, call: &Call) -> Vec<ValueId> {
        let written = self.roles(call).filter(|&(_, role)| role == Role::Write);
        written.flat_map(|(id, _)| self.flatten(id)).collect()
    }

    pub fn call_effects(&self, call: &Call) -> Effects {
        let mut effects = Effects::default();
        for (id, role) in self.roles(call) {
            if matches!(role, Role::Read | Role::Update) {
                effects.reads.extend(self.flatten(id));
            }
            if role != Role::Read {
                effects.writes.extend(self.flatten(id));
            }
        }
        effects.writes.extend(call.scratch);
        effects
    }

    /// The effects at each time. Inputs are written at time 0, instruction `i` runs at time
    /// `i + 1`, and outputs are read at the last.
    pub fn timeline(&self) -> Vec<Effects> {
        let all = |ids: &[ValueId]| ids.iter().flat_map(|&id| self.flatten(id)).collect();
        let effects = |reads: &[ValueId], writes: &[ValueId]| Effects {
            reads: all(reads),
            writes: all(writes),
        };
        let instructions = self.method.instructions.iter().map(|instruction| match instruction {
            Instruction::Kernel(call) => self.call_effects(call),
            Instruction::Delegate { arguments, .. } => effects(arguments, arguments),
            Instruction::Step(step) => step_effects(step),
            Instruction::Move { from, to } | Instruction::Copy { from, to } => {
                effects(&[*from], &[*to])
            }
            Instruction::JumpFalse { condition, .. } => effects(&[*condition], &[]),
            Instruction::Free(_) => Effects::default(),
        });
        let (start, end) = (effects(&[], &self.method.inputs), effects(&self.method.outputs, &[]));
        [start].into_iter().chain(instructions).chain([end]).collect()
    }

    /// The uses of each storage. Setting an input is not among them.
    pub fn uses(&self) -> Vec<Uses> {
        let mut uses = vec![Uses::default(); self.storages.len()];
        for (index, effects) in self.timeline().into_iter().skip(1).enumerate() {
            for id in effects.reads {
                if let Some(extent) = self.extent(id) {
                    uses[extent.storage].reads.push((index, id));
                }
            }
            for extent in effects.writes.into_iter().filter_map(|id| self.extent(id)) {
                uses[extent.storage].writers.push(index);
            }
        }
        uses
    }

    /// Each jump's own time and that of its target.
    pub fn jumps(&self) -> impl Iterator<Item = (usize, usize)> {
        let instructions = self.method.instructions.iter().enumerate();
        instructions.filter_map(|(index, instruction)| match instruction {
            Instruction::JumpFalse { target, .. } => Some((index + 1, target + 1)),
            _ => None,
        })
    }

    /// The number of the basic block at each time.
    pub fn blocks(&self) -> Vec<usize> {
        let mut blocks = vec![0; self.len() + 2];
        for (time, target) in self.jumps() {
            (blocks[time + 1], blocks[target]) = (1, 1);
        }
        for time in 1..blocks.len() {
            blocks[time] += blocks[time - 1];
        }
        blocks
    }
}
