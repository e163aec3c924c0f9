//! Lowers the operators of a subgraph in their order.

use std::collections::BTreeSet;

use super::emitter::{Emitter, TOO_LARGE};
use super::file::{Declared, Model, Operator, Subgraph};
use super::node::Node;
use super::operand::{Operand, describe};
use super::reason::{Causes, Result, ensure, malformed, well_formed};
use super::state::{Key, Variables};
use super::table::Lowering;
use crate::ir::Tensor;

/// How deep subgraphs may call each other.
const MAX_DEPTH: usize = 16;
/// What an operator costs of the budget even if it makes no call, and what each tensor does.
const OPERATOR_STEPS: u64 = 500;
const TENSOR_STEPS: u64 = 20;

/// What a tensor of the file has become.
#[derive(Clone)]
pub enum Slot<'a> {
    /// Some values, and the tensor whose scale and zero point they have.
    Tensor(Operand, &'a Declared),
    Resource(Key),
    /// What a refused operator would have computed, where not even a stand-in can be made.
    Unknown,
}

impl<'a> Slot<'a> {
    pub fn operand(&self) -> Result<&Operand> {
        Ok(self.tensor()?.0)
    }

    fn tensor(&self) -> Result<(&Operand, &'a Declared)> {
        match self {
            Self::Tensor(operand, declared) => Ok((operand, declared)),
            _ => Err(malformed("it has a resource where a tensor belongs")),
        }
    }
}

pub fn description(tensor: &Declared) -> Result<Tensor> {
    Ok(describe(tensor.dtype()?, &tensor.shape()?))
}

/// The tensors of one pass through a subgraph.
struct Scope<'a> {
    index: usize,
    subgraph: &'a Subgraph<'a>,
    slots: Vec<Option<Slot<'a>>>,
    /// For each tensor, the last operator that reads it. An output's is past the end.
    last_reads: Vec<usize>,
    /// The tensors that were read from a variable, and still lie in its bytes.
    borrowed: BTreeSet<usize>,
    /// The operator that is being lowered.
    position: usize,
}

/// Writes one method, and collects the causes that keep it from running.
pub struct Walker<'a, 'w> {
    pub model: &'a Model<'a>,
    pub emitter: Emitter<'w>,
    pub variables: &'w mut Variables<'a>,
    pub causes: &'w mut Causes,
    pub depth: usize,
}

impl<'a> Walker<'a, '_> {
    /// The outputs of subgraph `index`. It fails only where going on is of no use.
    pub fn run(&mut self, index: usize, inputs: Vec<Slot<'a>>) -> Result<Vec<Slot<'a>>> {
        let subgraph = self.model.subgraphs.get(index);
        let subgraph =
            subgraph.ok_or_else(|| malformed("it calls a subgraph that the file lacks"))?;
        well_formed(
            inputs.len() == subgraph.inputs.len(),
            "a subgraph gets too many or too few inputs",
        )?;
        ensure!(self.depth < MAX_DEPTH, "{TOO_LARGE}");
        let count = subgraph.tensors.len();
        self.emitter
            .spend(TENSOR_STEPS * (count + inputs.len() + subgraph.outputs.len()) as u64)?;
        let (slots, last_reads, borrowed) = (vec![None; count], vec![0; count], BTreeSet::new());
        let scope = &mut Scope { index, subgraph, slots, last_reads, borrowed, position: 0 };
        for (position, operator) in subgraph.operators.iter().enumerate() {
            let ports = (operator.inputs.len() + operator.outputs.len()) as u64;
            self.emitter.spend(OPERATOR_STEPS + TENSOR_STEPS * ports)?;
            operator
                .inputs
                .iter()
                .flatten()
                .for_each(|&tensor| scope.last_reads[tensor] = position);
        }
        subgraph.outputs.iter().for_each(|&tensor| scope.last_reads[tensor] = usize::MAX);
        for (&tensor, slot) in subgraph.inputs.iter().zip(inputs) {
            self.bind(scope, tensor, slot)?;
        }

        for (position, operator) in subgraph.operators.iter().enumerate() {
            scope.position = position;
            match self.operator(scope, operator) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(reason) if reason == TOO_LARGE => return Err(reason),
                Err(reason) => self.causes.add(self.model.codes[operator.code].name(), reason),
            }
            // Stand-ins let the later operators be checked too.
            for &tensor in &operator.outputs {
                let declared = &subgraph.tensors[tensor];
                let stand_in = description(declared).and_then(|it| self.emitter.planned(it));
                scope.slots[tensor] =
                    Some(stand_in.map_or(Slot::Unknown, |it| Slot::Tensor(it, declared)));
            }
        }
        subgraph.outputs.iter().map(|&tensor| self.slot(scope, tensor)).collect()
    }

    /// Gives a tensor its value, on its own scale. The type and the shape have to be as declared.
    fn bind(&mut self, scope: &mut Scope<'a>, tensor: usize, mut slot: Slot<'a>) -> Result<()> {
        let declared = &scope.subgraph.tensors[tensor];
        well_formed(!declared.is_variable, "it overwrites a layer's state")?;
        if let Slot::Tensor(operand, from) = &mut slot {
            let expected = description(declared)?;
            well_formed(
                operand.dtype() == expected.dtype,
                "the types of its tensors do not fit together",
            )?;
            (*operand, *from) = (self.emitter.rescale(operand, from, declared)?, declared);
            match operand.seen_as(expected) {
                Ok(as_declared) => *operand = as_declared,
                Err(_) if declared.is_open && operand.rank() <= super::file::MAX_RANK => {}
                Err(reason) => return Err(reason),
            }
            scope.borrowed.extend(self.variables.hold(operand).then_some(tensor));
        }
        scope.slots[tensor] = Some(slot);
        Ok(())
    }

    fn slot(&mut self, scope: &Scope<'a>, tensor: usize) -> Result<Slot<'a>> {
        if let Some(slot) = &scope.slots[tensor] {
            return Ok(slot.clone());
        }
        let declared = &scope.subgraph.tensors[tensor];
        let mut description = description(declared)?;
        if declared.is_variable {
            let key = Key::Tensor([scope.index, tensor]);
            return self.read(key, declared);
        }
        let mut data = declared
            .data
            .clone()
            .or((description.checked_bytes() == Some(0)).then(|| [][..].into()));
        if let Some(packed) = data.as_mut().filter(|_| declared.is_packed()) {
            self.emitter.spend(4 * packed.len() as u64)?;
            // The low half of a byte comes first, and an odd count leaves the last half unused.
            let halves = packed.iter().flat_map(|&byte| [byte << 4, byte]);
            let mut bytes = Vec::from_iter(halves.map(|high| (high as i8 >> 4) as u8));
            bytes.truncate(bytes.len() - description.checked_bytes().unwrap_or(0) as usize % 2);
            *packed = bytes[..].into();
        }
        let len =
            data.as_ref().ok_or_else(|| malformed("a tensor is read before it is computed"))?.len();
        well_formed(
            description.checked_bytes() == Some(len as u64),
            "a constant's data has another size",
        )?;
        description.data = data;
        Ok(Slot::Tensor(Operand { tensor: description, home: None }, declared))
    }

    /// The value of a variable, for the tensor `declared`.
    fn read(&mut self, key: Key, declared: &'a Declared) -> Result<Slot<'a>> {
        if let Some((value, from)) =
            self.variables.initial.get(&key).filter(|_| self.emitter.folds_all)
        {
            return Ok(Slot::Tensor(value.clone(), from));
        }
        let (state, storage) = self.variables.get(&mut self.emitter, key, declared)?;
        storage.add_reader(declared)?;
        Ok(Slot::Tensor(state, storage.declared))
    }

    /// Copies the tensors that are still needed out of `variable`, or out of all, before it changes.
    fn release(&mut self, scope: &mut Scope<'a>, variable: Option<&Operand>) -> Result<()> {
        self.emitter.spend(TENSOR_STEPS * scope.borrowed.len() as u64)?;
        for tensor in std::mem::take(&mut scope.borrowed) {
            match &mut scope.slots[tensor] {
                Some(Slot::Tensor(operand, _)) if scope.last_reads[tensor] >= scope.position => {
                    if variable.is_none_or(|variable| variable.home == operand.home) {
                        *operand = self.emitter.copy(operand)?;
                    } else {
                        scope.borrowed.insert(tensor);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Lowers an operator, unless one of its inputs is unknown.
    fn operator(&mut self, scope: &mut Scope<'a>, operator: &'a Operator<'a>) -> Result<bool> {
        let (builtin, tensors) =
            (self.model.codes[operator.code].admitted()?, &scope.subgraph.tensors);
        for &tensor in operator.inputs.iter().flatten().chain(&operator.outputs) {
            if !tensors[tensor].is_resource() {
                tensors[tensor].dtype()?;
            }
        }
        let has_state = operator.inputs.iter().flatten().any(|&tensor| tensors[tensor].is_variable);
        if has_state || matches!(builtin.lowering, Lowering::If | Lowering::While) {
            self.release(scope, None)?;
        }
        let inputs = operator.inputs.iter().map(|it| it.map(|it| self.slot(scope, it)).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if inputs.iter().flatten().any(|slot| matches!(slot, Slot::Unknown)) {
            return Ok(false);
        }
        let present = || inputs.iter().flatten().cloned().collect::<Vec<_>>();
        let called = |slot| operator.options.get::<u32>(slot).map(|index| index as usize);
        let outputs: Vec<_> = operator.outputs.iter().map(|&tensor| &tensors[tensor]).collect();
        let results = match (builtin.lowering, &inputs[..], &outputs[..]) {
            (Lowering::Function(function), _, [_, ..]) => {
                let input =
                    |slot: &Slot<'a>| slot.tensor().map(|(x, declared)| (x.clone(), declared));
                let inputs = inputs.iter().map(|slot| slot.as_ref().map(input).transpose());
                let inputs = inputs.collect::<Result<_>>()?;
                let node = Node::new(
                    (builtin.name, builtin.dtypes),
                    inputs,
                    outputs.clone(),
                    operator.options,
                )?;
                let results = function.lower(&mut self.emitter, node)?;
                results.into_iter().map(|(x, declared)| Slot::Tensor(x, declared)).collect()
            }
            (Lowering::If, [Some(condition), ..], _) => {
                let branches = [called(0)?, called(1)?];
                self.branch(condition.operand()?, branches, &present()[1..], &outputs)?
            }
            (Lowering::While, ..) => self.repeat([called(0)?, called(1)?], present(), &outputs)?,
            // Its subgraph has run already, when the model was imported.
            (Lowering::CallOnce, ..) => Vec::new(),
            (Lowering::VariableHandle, ..) => {
                vec![Slot::Resource(Key::Resource(operator.variable))]
            }
            (Lowering::ReadVariable, &[Some(Slot::Resource(key))], [value]) => {
                vec![self.read(key, value)?]
            }
            (Lowering::AssignVariable, [Some(Slot::Resource(key)), Some(Slot::Tensor(..))], []) => {
                self.assign(scope, *key, operator.inputs[1].unwrap_or_default())?;
                Vec::new()
            }
            _ => return Err(malformed("it has too many or too few inputs or outputs")),
        };
        well_formed(results.len() == outputs.len(), "it has too many or too few outputs")?;
        for (&tensor, slot) in operator.outputs.iter().zip(results) {
            self.bind(scope, tensor, slot)?;
        }
        Ok(true)
    }

    fn assign(&mut self, scope: &mut Scope<'a>, key: Key, tensor: usize) -> Result<()> {
        let declared = &scope.subgraph.tensors[tensor];
        if self.emitter.folds_all {
            let value = self.slot(scope, tensor)?.operand()?.clone();
            ensure!(
                value.home.is_none(),
                "a variable's initial value is not a constant: make it one"
            );
            self.variables.initial.insert(key, (value, declared));
            return Ok(());
        }
        let (state, storage) = self.variables.get(&mut self.emitter, key, declared)?;
        storage.add_writer(declared)?;
        let stored = storage.declared;
        self.release(scope, Some(&state))?;
        let value = self.slot(scope, tensor)?;
        let value = self.emitter.rescale(value.operand()?, declared, stored)?;
        self.emitter.assign(&state, &value)
    }
}
