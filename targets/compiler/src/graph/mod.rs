//! A method with its memory plan taken apart, so that passes can rewrite it.
//!
//! Each planned tensor lies in a [`Storage`]: bytes that move as one. Tensors share data only by
//! sharing a storage, and a tensor's `Place::memory` is its storage's index. Calls hold their
//! schema's arguments, without the return value that the file repeats after them.
//!
//! A graph comes from a program that the runtime has verified, so indices, sizes and argument kinds
//! are sound. The arguments' values are not: a pass leaves alone what it does not understand.

mod edit;
mod effects;
mod lower;
mod recover;
mod signature;
mod spans;

use std::collections::HashSet;
use std::ops::Range;

use bytemuck::Pod;
pub use effects::Uses;
pub use recover::Setting;
use rushlight::limits::ALIGNMENT;
use rushlight_kernels::tensor::MAX_RANK;
pub use signature::{Role, Signatures};
pub use spans::Span;

use crate::budget::{Budget, Share};
use crate::ir::{Call, Instruction, Method, Step, Tensor, Value, ValueId};

/// The operator that points its result at its input's bytes while the method runs.
pub const BORROWING_VIEW: &str = "executorch_prim::et_view.default";

/// How a storage's content changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each byte has one writer, which runs before every reader.
    Once,
    /// Bytes have several writers, but nothing outlives an execution.
    Reused,
    /// The bytes are never lent to anything else: state, or memory that a value borrows.
    Pinned,
    /// A memory that no plan touches: the one that all methods share, or an input that arrives by rows.
    Shared,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub kind: Kind,
    /// The memory id that the program chose for it.
    pub memory: u32,
    pub size: u64,
    pub tensors: Vec<ValueId>,
    /// Whether it is planned as one block, though its parts are live at different times.
    pub solid: bool,
    /// Whether a call has some of it for its scratch.
    pub has_scratch: bool,
}

/// The bytes of a planned tensor that has some.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    pub storage: usize,
    pub bytes: Range<u64>,
}

impl Extent {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.storage == other.storage && intersect(&self.bytes, &other.bytes)
    }
}

pub fn intersect<T: Ord>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start < b.end && b.start < a.end
}

#[derive(Clone)]
pub struct Graph<'a> {
    pub method: Method,
    pub storages: Vec<Storage>,
    /// Outputs, each with an input that is read in an order which lets the two overlap.
    pub overlaps: Vec<[ValueId; 2]>,
    pub signatures: &'a Signatures,
    pub share: Share,
    /// What the rewrites have left.
    pub budget: Budget,
    /// Values that the caller or an instruction sets.
    assigned: HashSet<ValueId>,
    /// How many of the values come from the file, and not from a pass.
    original_values: usize,
}

impl Graph<'_> {
    pub fn value(&self, id: ValueId) -> &Value {
        self.method.values.get(id.index()).unwrap_or(&Value::None)
    }

    pub fn tensor(&self, id: ValueId) -> Option<&Tensor> {
        match self.value(id) {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// A value that is the same in every execution, as far as the value itself goes: a list's
    /// items and a tensor's elements may still change.
    pub fn literal(&self, id: ValueId) -> Option<&Value> {
        (!self.assigned.contains(&id)).then(|| self.value(id))
    }

    pub fn int(&self, id: ValueId) -> Option<i64> {
        match self.literal(id)? {
            Value::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// An int or a float.
    pub fn number(&self, id: ValueId) -> Option<f64> {
        match self.literal(id)? {
            Value::Double(bits) => Some(f64::from_bits(*bits)),
            _ => self.int(id).map(|value| value as f64),
        }
    }

    /// A list of at most two ints for each dimension.
    pub fn ints(&self, id: ValueId) -> Option<Vec<i64>> {
        match self.literal(id)? {
            Value::IntList(items) if items.len() <= 2 * MAX_RANK => {
                items.iter().map(|&item| self.int(item)).collect()
            }
            _ => None,
        }
    }

    /// The elements, in memory order, of a constant that the program itself holds, if the
    /// budget allows a copy.
    pub fn constant<T: Pod>(&self, id: ValueId) -> Option<Vec<T>> {
        let Value::Tensor(tensor @ Tensor { place: None, .. }) = self.literal(id)? else {
            return None;
        };
        let data = tensor.data.as_deref()?;
        self.budget.spend(data.len() as u64)?;
        Some(data.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    pub fn extent(&self, id: ValueId) -> Option<Extent> {
        let tensor = self.tensor(id)?;
        let place = tensor.place.filter(|_| tensor.bytes() > 0)?;
        let bytes = place.offset..place.offset + tensor.bytes();
        Some(Extent { storage: place.memory as usize, bytes })
    }

    /// The extent of a tensor of static shape that, once computed, never changes.
    pub fn settled(&self, id: ValueId) -> Option<Extent> {
        let extent = self.extent(id)?;
        (self.storages[extent.storage].kind == Kind::Once && !self.tensor(id)?.dynamic)
            .then_some(extent)
    }

    /// The storage of a [settled](Self::settled) tensor that fills it.
    pub fn own_storage(&self, id: ValueId) -> Option<usize> {
        let Extent { storage, bytes } = self.settled(id)?;
        (bytes == (0..self.storages[storage].size)).then_some(storage)
    }

    /// What a storage's address must be a multiple of.
    pub fn alignment(&self, storage: usize) -> u64 {
        if self.storages[storage].has_scratch {
            return ALIGNMENT as u64;
        }
        let tensors = self.storages[storage].tensors.iter().filter_map(|&id| self.tensor(id));
        tensors.map(|tensor| tensor.dtype.alignment() as u64).max().unwrap_or(1)
    }

    /// The instruction at `index`, if it calls an operator.
    pub fn call(&self, index: usize) -> Option<&Call> {
        match self.method.instructions.get(index)? {
            Instruction::Kernel(call) => Some(call),
            _ => None,
        }
    }

    /// The instruction at `index`, if it is a step of a layer.
    pub fn step(&self, index: usize) -> Option<&Step> {
        match self.method.instructions.get(index)? {
            Instruction::Step(step) => Some(step),
            _ => None,
        }
    }

    /// The number of instructions.
    pub fn len(&self) -> usize {
        self.method.instructions.len()
    }
}
