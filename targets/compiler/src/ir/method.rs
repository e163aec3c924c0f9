//! A method: its values and its instructions.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight::format::notes::{LeastSize, TiedSize};

use super::{Data, Datum, Labels, Port, Step, Tensor, ValueId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    None,
    Int(i64),
    Bool(bool),
    /// The bits of an `f64`, so that equal values are interchangeable.
    Double(u64),
    Tensor(Tensor),
    String(String),
    IntList(Vec<ValueId>),
    DoubleList(Vec<u64>),
    BoolList(Vec<bool>),
    TensorList(Vec<ValueId>),
    OptionalTensorList(Vec<ValueId>),
}

impl Value {
    /// The values that a list refers to.
    pub fn items(&self) -> &[ValueId] {
        match self {
            Self::IntList(ids) | Self::TensorList(ids) | Self::OptionalTensorList(ids) => ids,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    /// `namespace::name.overload`, or `namespace::name` if the overload is empty.
    pub operator: String,
    pub arguments: Vec<ValueId>,
    /// In a graph, the planned tensor that the kernel has for its scratch.
    pub scratch: Option<ValueId>,
    pub labels: Labels,
}

impl Call {
    pub fn new(operator: &str, arguments: impl Into<Vec<ValueId>>) -> Self {
        let (operator, arguments) = (operator.to_owned(), arguments.into());
        Self { operator, arguments, scratch: None, labels: Labels::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Instruction {
    Kernel(Call),
    Delegate {
        delegate: usize,
        arguments: Vec<ValueId>,
    },
    Move {
        from: ValueId,
        to: ValueId,
    },
    JumpFalse {
        condition: ValueId,
        target: usize,
    },
    Free(ValueId),
    /// Only in a graph. A file holds a run of steps as one call of a chain.
    Step(Step),
    /// Likewise: a chain's move of the rows that a line buffer keeps. The two may overlap.
    Copy {
        from: ValueId,
        to: ValueId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Delegate {
    pub backend: String,
    pub data: Vec<u8>,
}

/// One test case of a bundle.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub inputs: Vec<Datum>,
    pub outputs: Vec<Datum>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Method {
    pub name: String,
    pub values: Vec<Value>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub instructions: Vec<Instruction>,
    pub delegates: Vec<Delegate>,
    /// Bytes by memory id. Entry 0 is reserved.
    pub memories: Vec<u64>,
    /// How the exporter nested the inputs and the outputs; only Python reads it.
    pub nesting: Option<[String; 2]>,
    pub least_sizes: Vec<LeastSize>,
    pub tied_sizes: Vec<TiedSize>,
    /// For an imported model, one for each input and then each output.
    pub ports: Vec<Port>,
}

impl Method {
    pub fn add(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() as i32 - 1)
    }

    /// Adds a list, and a value for each of its items.
    pub fn add_ints(&mut self, numbers: &[i64]) -> ValueId {
        let items = numbers.iter().map(|&number| self.add(Value::Int(number))).collect();
        self.add(Value::IntList(items))
    }

    /// Replaces some instructions, by their index, each with any number. Jumps follow.
    pub fn replace(&mut self, mut replacements: HashMap<usize, Vec<Instruction>>) {
        let (mut instructions, mut starts) = (Vec::new(), Vec::new());
        for (index, instruction) in std::mem::take(&mut self.instructions).into_iter().enumerate() {
            starts.push(instructions.len());
            instructions.extend(replacements.remove(&index).unwrap_or_else(|| vec![instruction]));
        }
        starts.push(instructions.len());
        for instruction in &mut instructions {
            if let Instruction::JumpFalse { target, .. } = instruction {
                *target = starts[*target];
            }
        }
        self.instructions = instructions;
    }

    /// The data of each tensor that has some.
    pub fn data(&self) -> impl Iterator<Item = &Data> {
        self.values.iter().filter_map(|value| match value {
            Value::Tensor(tensor) => tensor.data.as_ref(),
            _ => None,
        })
    }
}

impl Labels {
    /// Labels the instructions that take the place of a labelled one. Calls that only prepare its
    /// operands have results of another scale.
    pub fn pass_on(&self, replacement: &mut [Instruction]) {
        let Some((_, label)) = self.0.first() else { return };
        let mut label = label.clone();
        for instruction in replacement.iter_mut().rev() {
            let (labels, keeps_scale) = match instruction {
                Instruction::Kernel(call) => {
                    let copies = ["aten::clone.out", "aten::as_strided_copy.out"];
                    (&mut call.labels, copies.contains(&call.operator.as_str()))
                }
                Instruction::Step(step) => (&mut Arc::make_mut(&mut step.call).labels, true),
                _ => continue,
            };
            if labels.0.is_empty() {
                labels.0.push((0, label.clone()));
            }
            label.quantization = label.quantization.filter(|_| keeps_scale);
        }
    }
}

impl Instruction {
    pub(crate) fn labels(&self) -> Option<&Labels> {
        match self {
            Self::Kernel(call) => Some(&call.labels),
            Self::Step(step) => Some(&step.call.labels),
            _ => None,
        }
    }
}
