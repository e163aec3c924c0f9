//! What a model keeps from one run to the next: resource variables, and layers' variable tensors.

use std::collections::{HashMap, HashSet};

use rushlight::limits::ALIGNMENT;

use super::emitter::Emitter;
use super::operand::Operand;
use super::reason::{Result, well_formed};
use crate::ir::{Data, Tensor, ValueId};

/// The memory id that methods share.
pub const SHARED_MEMORY: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// The number of a resource variable.
    Resource(usize),
    /// The indices of a subgraph and of its tensor.
    Tensor([usize; 2]),
}

/// The variables of a whole model.
#[derive(Default)]
pub struct Variables {
    /// Whether there are several methods, which then keep all variables in one memory.
    are_shared: bool,
    /// What the subgraphs of `CALL_ONCE` assign.
    pub initial: HashMap<Key, Operand>,
    /// Each variable that some method has used, with its initial value and its place.
    known: HashMap<Key, Tensor>,
    pub shared_bytes: u64,
    /// Those of the method that is being written.
    current: HashMap<Key, Operand>,
    homes: HashSet<ValueId>,
}

impl Variables {
    pub fn new(are_shared: bool) -> Self {
        Self { are_shared, ..Self::default() }
    }

    pub fn start_method(&mut self) {
        (self.current, self.homes) = Default::default();
    }

    /// Whether an operand lies in a variable's bytes.
    pub fn hold(&self, operand: &Operand) -> bool {
        operand.home.is_some_and(|home| self.homes.contains(&home))
    }

    /// A variable, as `description` has it. Without an initial value, each of its bytes starts as `fill`.
    pub fn get(
        &mut self,
        emitter: &mut Emitter,
        key: Key,
        description: Tensor,
        fill: u8,
    ) -> Result<Operand> {
        if !self.current.contains_key(&key) {
            let tensor = match self.known.get(&key) {
                Some(tensor) => tensor.clone(),
                None => self.declare(emitter, key, description.clone(), fill)?,
            };
            let state = emitter.planned(tensor)?;
            self.homes.extend(state.home);
            self.current.insert(key, state);
        }
        let state = &self.current[&key];
        well_formed(state.dtype() == description.dtype, "a variable changes its type")?;
        state.seen_as(description)
    }

    fn declare(
        &mut self,
        emitter: &Emitter,
        key: Key,
        mut tensor: Tensor,
        fill: u8,
    ) -> Result<Tensor> {
        let bytes = tensor.checked_bytes().unwrap_or(u64::MAX);
        emitter.spend(bytes)?;
        let data = match self.initial.get(&key) {
            Some(initial) => initial.seen_as(tensor.clone())?.tensor.data,
            None => Some(Data::from(&vec![fill; bytes as usize][..])),
        };
        // State that has no data starts as zeros.
        tensor.data = data.filter(|data| data.iter().any(|&byte| byte != 0));
        if self.are_shared {
            tensor = tensor.at(SHARED_MEMORY, self.shared_bytes);
            self.shared_bytes += bytes.next_multiple_of(ALIGNMENT as u64);
        }
        self.known.insert(key, tensor.clone());
        Ok(tensor)
    }
}
