//! Copies what the runtime's reader has verified into the form that can be edited.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight::format::{self, Entry, TensorEntry};
use rushlight::tensor::Scalar;
use rushlight::{Bundle, ErrorKind, MethodInfo, Program, TensorInfo};

use crate::ir::{Call, Case, Datum, Instruction, Method, Place, Tensor, Value, ValueId};

type Result<T> = std::result::Result<T, ErrorKind>;

/// Reads the methods of a program that calls no delegate. External data stays where it is.
pub fn read_methods(program: &Program) -> Result<Vec<Method>> {
    let mut reader = Reader { program, data: HashMap::new() };
    program.methods().map(|method| reader.method(&method)).collect()
}

/// Reads each method's name and cases.
pub fn read_suites(bundle: &Bundle) -> rushlight::Result<Vec<(String, Vec<Case>)>> {
    let case = |case: rushlight::Result<rushlight::Case>| {
        let case = case?;
        let inputs = case.inputs().map(datum).collect::<rushlight::Result<_>>()?;
        Ok(Case { inputs, outputs: case.outputs().map(datum).collect::<rushlight::Result<_>>()? })
    };
    let suites = bundle.suites().map(|suite| {
        let suite = suite?;
        Ok((suite.method().to_owned(), suite.cases().map(case).collect::<rushlight::Result<_>>()?))
    });
    suites.collect()
}

fn datum(value: rushlight::Result<rushlight::Value>) -> rushlight::Result<Datum> {
    Ok(match value? {
        rushlight::Value::Tensor(tensor) => describe(tensor.info()).data(tensor.bytes()).into(),
        rushlight::Value::Scalar(Scalar::Int(value)) => Datum::Int(value),
        rushlight::Value::Scalar(Scalar::Bool(value)) => Datum::Bool(value),
        rushlight::Value::Scalar(Scalar::Float(value)) => Datum::Double(value),
        _ => return Err(ErrorKind::NotABundle.into()),
    })
}

fn describe(info: &TensorInfo) -> Tensor {
    Tensor::new(info.dtype(), bytemuck::cast_slice(info.sizes())).dim_order(info.dim_order())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn id(index: u32) -> ValueId {
    ValueId(index as i32)
}

fn ids(indices: &[u32]) -> Vec<ValueId> {
    indices.iter().copied().map(id).collect()
}

struct Reader<'a> {
    program: &'a Program<'a>,
    /// Data by its address and length, so that tensors which share it do not each get a copy.
    data: HashMap<(usize, usize), Arc<[u8]>>,
}

impl Reader<'_> {
    fn method(&mut self, method: &MethodInfo) -> Result<Method> {
        let values =
            (0..method.values().count()).map(|index| self.value(method.values().get(index)?));
        let instructions = (0..method.instruction_count()).map(|index| instruction(method, index));
        let sizes = method.bank_sizes().iter().map(|size| size.int() as u64);
        Ok(Method {
            name: method.name().to_owned(),
            values: values.collect::<Result<_>>()?,
            inputs: ids(method.input_values()),
            outputs: ids(method.output_values()),
            instructions: instructions.collect::<Result<_>>()?,
            delegates: Vec::new(),
            memories: [0].into_iter().chain(sizes).collect(),
            nesting: Some(method.containers().map(text)),
        })
    }

    fn value(&mut self, entry: Entry) -> Result<Value> {
        Ok(match entry {
            Entry::None => Value::None,
            Entry::Scalar(Scalar::Int(value)) => Value::Int(value),
            Entry::Scalar(Scalar::Bool(value)) => Value::Bool(value),
            Entry::Scalar(Scalar::Float(value)) => Value::Double(value.to_bits()),
            Entry::Scalar(_) => return Err(ErrorKind::UnsupportedVersion),
            Entry::Tensor(tensor) => Value::Tensor(self.tensor(&tensor)?),
            Entry::String(bytes) => Value::String(text(bytes)),
            Entry::IntList(items) => {
                Value::IntList(items.iter().map(|it| id(it.index())).collect())
            }
            Entry::FloatList(items) => {
                Value::DoubleList(items.iter().map(|item| item.float().to_bits()).collect())
            }
            Entry::BoolList(items) => Value::BoolList(items.iter().map(|&it| it != 0).collect()),
            Entry::TensorList(items) => Value::TensorList(ids(items)),
            Entry::OptionalTensorList(items) => Value::OptionalTensorList(ids(items)),
        })
    }

    fn tensor(&mut self, entry: &TensorEntry) -> Result<Tensor> {
        let external = entry.is_external();
        let data = if external { None } else { self.program.tensor_data(entry)? };
        let data = data.map(|bytes| {
            let key = (bytes.as_ptr().addr(), bytes.len());
            self.data.entry(key).or_insert_with(|| bytes.into()).clone()
        });
        let place =
            entry.allocation.map(|at| Place { memory: at.memory_id, offset: at.offset.into() });
        let name = Some(text(entry.name())).filter(|name| !name.is_empty());
        Ok(Tensor { dynamic: entry.dynamic, data, place, name, external, ..describe(&entry.info) })
    }
}

fn instruction(method: &MethodInfo, index: u32) -> Result<Instruction> {
    Ok(match method.instruction(index)? {
        format::Instruction::Kernel { operator, args } => {
            Instruction::Kernel(Call::new(&method.operator(operator)?.to_string(), ids(args)))
        }
        format::Instruction::Delegate { delegate, args } => {
            Instruction::Delegate { delegate: delegate as usize, arguments: ids(args) }
        }
        format::Instruction::Move { from, to } => Instruction::Move { from: id(from), to: id(to) },
        format::Instruction::JumpFalse { condition, target } => {
            Instruction::JumpFalse { condition: id(condition), target: target as usize }
        }
        format::Instruction::Free { value } => Instruction::Free(id(value)),
    })
}
