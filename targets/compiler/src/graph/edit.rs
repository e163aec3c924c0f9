//! The changes that passes make to a graph.

use std::mem;

use super::{Graph, Kind, Storage};
use crate::ir::{Call, Data, Instruction, Place, Tensor, Value, ValueId};

impl Graph<'_> {
    pub fn add_int(&mut self, value: i64) -> ValueId {
        self.method.add(Value::Int(value))
    }

    pub fn add_ints(&mut self, values: &[i64]) -> ValueId {
        self.method.add_ints(values)
    }

    /// Whether a value was added to the graph, and did not come with the file.
    pub fn is_added(&self, id: ValueId) -> bool {
        id.index() >= self.original_values
    }

    /// Adds a tensor that has data, or no elements.
    pub fn add_constant(&mut self, tensor: Tensor) -> ValueId {
        self.method.add(Value::Tensor(tensor))
    }

    /// Adds a storage in the same memory as the planned tensor `beside`.
    pub fn add_storage(&mut self, kind: Kind, beside: ValueId) -> usize {
        let memory = self.extent(beside).map_or(1, |extent| self.storages[extent.storage].memory);
        self.storages.push(Storage {
            kind,
            memory,
            size: 0,
            tensors: Vec::new(),
            solid: false,
            has_scratch: false,
        });
        self.storages.len() - 1
    }

    /// Adds a planned tensor, and grows its storage to hold it.
    pub fn add_planned(&mut self, tensor: Tensor, storage: usize, offset: u64) -> ValueId {
        let id = self.method.add(Value::Tensor(tensor));
        self.place(id, storage, offset);
        id
    }

    pub fn tensor_mut(&mut self, id: ValueId) -> Option<&mut Tensor> {
        match self.method.values.get_mut(id.index())? {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Puts a tensor into a storage, and grows that to hold it.
    pub fn place(&mut self, id: ValueId, storage: usize, offset: u64) {
        let Some(tensor) = self.tensor_mut(id) else { return };
        tensor.place = Some(Place { memory: storage as u32, offset });
        let end = offset + tensor.bytes();
        let storage = &mut self.storages[storage];
        storage.size = storage.size.max(end);
        storage.tensors.push(id);
    }

    /// Empties a storage, and returns its tensors with their offsets.
    fn evict(&mut self, storage: usize) -> Vec<(ValueId, u64)> {
        self.storages[storage].size = 0;
        let tensors = mem::take(&mut self.storages[storage].tensors).into_iter();
        tensors.filter_map(|id| Some((id, self.tensor(id)?.place?.offset))).collect()
    }

    /// Whether [`merge`](Self::merge) would keep each tensor aligned and in its memory, and
    /// the budget allows it.
    pub fn can_merge(&self, from: usize, into: usize, offset: u64) -> bool {
        from != into
            && self.storages[from].memory == self.storages[into].memory
            && self.budget.spend(4 * self.storages[from].tensors.len() as u64).is_some()
            && offset.is_multiple_of(self.alignment(from))
    }

    /// Moves all tensors of the storage `from` to `offset` bytes into the storage `into`.
    pub fn merge(&mut self, from: usize, into: usize, offset: u64) {
        self.storages[into].solid |= self.storages[from].solid;
        self.storages[into].has_scratch |= self.storages[from].has_scratch;
        for (id, within) in self.evict(from) {
            self.place(id, into, offset + within);
        }
    }

    /// Turns the tensors of a storage into constants that hold their parts of `bytes`.
    pub fn freeze(&mut self, storage: usize, bytes: &Data) {
        for (id, offset) in self.evict(storage) {
            self.assigned.remove(&id);
            if let Some(tensor) = self.tensor_mut(id) {
                let part = &bytes[offset as usize..][..tensor.bytes() as usize];
                let part = if part.len() == bytes.len() { bytes.clone() } else { part.into() };
                (tensor.place, tensor.data) = (None, Some(part));
            }
        }
    }

    /// Replaces each instruction for which `replace`, given its index, returns some. Jumps follow.
    ///
    /// `replace` sees the old instructions throughout.
    pub fn replace(
        &mut self,
        mut replace: impl FnMut(&mut Self, usize, &Instruction) -> Option<Vec<Instruction>>,
    ) {
        let instructions = self.method.instructions.clone().into_iter().enumerate();
        let replaced = instructions.filter_map(|(index, old)| {
            let mut new = replace(self, index, &old)?;
            old.labels().inspect(|labels| labels.pass_on(&mut new));
            Some((index, new))
        });
        let replacements = replaced.collect();
        self.method.replace(replacements);
    }

    /// Whether a step of a layer with a window writes where some of its input lies.
    pub fn overwrites_input(&self, step: &crate::ir::Step) -> bool {
        let [input, output] = [Some(step.inputs[0]), step.output].map(|id| self.extent(id?));
        step.layer().filter().is_some()
            && input.zip(output).is_some_and(|(it, other)| it.overlaps(&other))
    }

    /// As [`replace`](Self::replace), for calls alone.
    pub fn rewrite(
        &mut self,
        mut rewrite: impl FnMut(&mut Self, usize, &Call) -> Option<Vec<Call>>,
    ) {
        self.replace(|graph, index, instruction| {
            let Instruction::Kernel(call) = instruction else { return None };
            Some(rewrite(graph, index, call)?.into_iter().map(Instruction::Kernel).collect())
        });
    }
}
