//! One method and one case of a bundle, in a form that can be changed and written again.

use rushlight::format::{Entry, Instruction};
use rushlight::tensor::{DType, Scalar};
use rushlight::{Bundle, Program, Value};
use rushlight_compiler::{AlignedBytes, Datum, MethodBuilder, ProgramBuilder, Tensor, ValueId};

/// A tensor's data is cut off here, which makes a larger constant a fault of the file.
const MAX_DATA: usize = 64 << 10;

#[derive(Clone)]
pub struct Draft {
    pub dtype: DType,
    pub sizes: Vec<i32>,
    pub dim_order: Vec<u8>,
    pub dynamic: bool,
    /// Repeated to fill the tensor.
    pub data: Option<Vec<u8>>,
    pub storage: Storage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// A constant, or an unplanned tensor.
    None,
    /// Bytes of its own in the plan.
    Own,
    /// This memory id and offset.
    At(u32, u64),
    /// This many bytes into another value.
    Inside(ValueId, u64),
}

#[derive(Clone)]
pub enum Item {
    None,
    Int(i64),
    Bool(bool),
    Float(f64),
    Text(String),
    Tensor(Draft),
    Ints(Vec<ValueId>),
    Floats(Vec<f64>),
    Bools(Vec<bool>),
    Tensors(Vec<ValueId>),
}

#[derive(Clone)]
pub enum Step {
    Call(String, Vec<ValueId>),
    Move(ValueId, ValueId),
    JumpUnless(ValueId, usize),
    Free(ValueId),
}

pub struct Sketch {
    pub items: Vec<Item>,
    /// Each input, and what the case gives it.
    pub inputs: Vec<(ValueId, Item)>,
    pub outputs: Vec<ValueId>,
    pub steps: Vec<Step>,
}

fn id(index: u32) -> ValueId {
    ValueId(index as i32)
}

fn ids(indices: &[u32]) -> Vec<ValueId> {
    indices.iter().copied().map(id).collect()
}

impl From<Scalar> for Item {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Int(value) => Self::Int(value),
            Scalar::Bool(value) => Self::Bool(value),
            other => Self::Float(other.to()),
        }
    }
}

impl From<Value<'_>> for Item {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Tensor(tensor) => Self::Tensor(Draft::new(tensor.info(), Some(tensor.bytes()))),
            Value::Scalar(scalar) => scalar.into(),
            _ => Self::None,
        }
    }
}

impl Item {
    /// A bundle holds only tensors and numbers.
    fn datum(&self) -> Datum {
        match *self {
            Self::Tensor(ref draft) => draft.tensor().into(),
            Self::Bool(value) => Datum::Bool(value),
            Self::Float(value) => Datum::Double(value),
            Self::Int(value) => Datum::Int(value),
            _ => Datum::Int(0),
        }
    }
}

impl Draft {
    fn new(info: &rushlight::TensorInfo<'_>, data: Option<&[u8]>) -> Self {
        Self {
            dtype: info.dtype(),
            sizes: info.sizes().iter().map(|&size| size as i32).collect(),
            dim_order: info.dim_order().to_vec(),
            dynamic: false,
            data: data.map(<[u8]>::to_vec),
            storage: Storage::None,
        }
    }

    fn tensor(&self) -> Tensor {
        let mut tensor = Tensor::new(self.dtype, &self.sizes).dim_order(&self.dim_order);
        if let Some(data) = &self.data {
            let sizes = self.sizes.iter().map(|&size| size as usize);
            let len = sizes.fold(self.dtype.width(), usize::saturating_mul).min(MAX_DATA);
            let repeated = data.iter().cycle().chain(std::iter::repeat(&0));
            tensor = tensor.data(&repeated.take(len).copied().collect::<Vec<_>>());
        }
        if self.dynamic { tensor.dynamic() } else { tensor }
    }
}

impl Sketch {
    /// The first case of a sound bundle, and its method. External tensors become zeros.
    pub fn of(bundle: &[u8]) -> Self {
        let bundle = Bundle::parse(bundle).unwrap();
        let suite = bundle.suites().next().unwrap().unwrap();
        let program = Program::parse(bundle.program()).unwrap();
        let method = program.method(suite.method()).unwrap();
        let item = |index| match method.values().get(index).unwrap() {
            Entry::None => Item::None,
            Entry::Scalar(scalar) => scalar.into(),
            Entry::Tensor(entry) => Item::Tensor(Draft {
                dynamic: entry.dynamic,
                storage: (entry.allocation)
                    .map_or(Storage::None, |at| Storage::At(at.memory_id, at.offset.into())),
                ..Draft::new(&entry.info, program.tensor_data(&entry).unwrap_or(Some(&[])))
            }),
            Entry::String(text) => Item::Text(String::from_utf8_lossy(text).into_owned()),
            Entry::IntList(items) => Item::Ints(items.iter().map(|it| id(it.index())).collect()),
            Entry::FloatList(items) => Item::Floats(items.iter().map(|it| it.float()).collect()),
            Entry::BoolList(items) => Item::Bools(items.iter().map(|&it| it != 0).collect()),
            Entry::TensorList(items) | Entry::OptionalTensorList(items) => {
                Item::Tensors(ids(items))
            }
        };
        let step = |index| match method.instruction(index).unwrap() {
            Instruction::Kernel { operator, args } => {
                Step::Call(method.operator(operator).unwrap().to_string(), ids(args))
            }
            Instruction::Move { from, to } => Step::Move(id(from), id(to)),
            Instruction::JumpFalse { condition, target } => {
                Step::JumpUnless(id(condition), target as usize)
            }
            Instruction::Free { value } => Step::Free(id(value)),
            Instruction::Delegate { .. } => unreachable!("no seed calls a backend"),
        };
        let given = suite.cases().next().unwrap().unwrap().inputs().flatten().map(Item::from);
        Self {
            items: (0..method.values().count()).map(item).collect(),
            inputs: ids(method.input_values()).into_iter().zip(given).collect(),
            outputs: ids(method.output_values()),
            steps: (0..method.instruction_count()).map(step).collect(),
        }
    }

    /// The bundle, whose one case expects `outputs`.
    pub fn build(&self, outputs: &[Item]) -> AlignedBytes {
        let mut program = ProgramBuilder::new();
        let method = program.method("forward");
        self.items.iter().for_each(|item| _ = add(method, item));
        self.inputs.iter().for_each(|&(input, _)| _ = method.input_value(input));
        self.outputs.iter().for_each(|&output| method.output(output));
        for step in &self.steps {
            match *step {
                Step::Call(ref operator, ref arguments) => {
                    let arguments: Vec<_> = arguments.iter().map(|id| id as _).collect();
                    method.call_exactly(operator, &arguments);
                }
                Step::Move(from, to) => method.move_value(from, to),
                Step::JumpUnless(condition, target) => _ = method.jump_unless(condition, target),
                Step::Free(value) => method.free(value),
            }
        }
        let inputs = Vec::from_iter(self.inputs.iter().map(|(_, given)| given.datum()));
        method.case(&inputs, &Vec::from_iter(outputs.iter().map(Item::datum)));
        program.build_bundle()
    }
}

/// Adds exactly one value, so that every item keeps its index.
fn add(method: &mut MethodBuilder, item: &Item) -> ValueId {
    match item {
        Item::None => method.value(()),
        Item::Int(value) => method.value(value),
        Item::Bool(value) => method.value(value),
        Item::Float(value) => method.value(value),
        Item::Text(text) => method.value(text.as_str()),
        Item::Ints(items) => method.int_list(items),
        Item::Floats(items) => method.value(items),
        Item::Bools(items) => method.value(items),
        Item::Tensors(items) if items.contains(&ValueId(-1)) => {
            method.value(items.iter().copied().map(Some).collect::<Vec<_>>())
        }
        Item::Tensors(items) => method.value(items),
        Item::Tensor(draft) => match draft.storage {
            Storage::None => method.value(draft.tensor()),
            Storage::Own => method.tensor(draft.tensor()),
            Storage::At(memory, offset) => method.value(draft.tensor().at(memory, offset)),
            Storage::Inside(base, offset) => method.view(base, offset, draft.tensor()),
        },
    }
}
