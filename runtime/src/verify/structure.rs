//! Checks that need no operator table: indices, sizes, offsets and jumps.

use rushlight_kernels::tensor::DType;

use super::Fuel;
use crate::ErrorKind::{self, BadIndex};
use crate::format::{Entry, Instruction, MethodInfo, TensorEntry, Values};
use crate::limits::{MAX_BANKS, MAX_METHODS, MAX_PORTS};
use crate::ops::Result;
use crate::{Place, Program, TensorInfo};

/// Verifies every method of `program`.
pub fn structure(program: &Program<'_>) -> crate::Result<()> {
    let mut fuel = Fuel::new(program);
    let count = program.method_count()?;
    ErrorKind::TooMany.unless(count <= MAX_METHODS)?;
    for index in 0..count {
        let mut place = Place::Method;
        program
            .method_at(index)
            .and_then(|info| method(program, &info, &mut fuel, &mut place))
            .map_err(|kind| kind.at(index, place))?;
    }
    Ok(())
}

/// Verifies that the program's `.ptd` file, of `entries` tensors, holds each external tensor.
pub fn external_data(program: &Program<'_>, entries: usize) -> crate::Result<()> {
    let mut fuel = Fuel::new(program);
    for method in program.methods() {
        for index in 0..method.values.count() {
            let Ok(tensor) = method.tensor(index) else { continue };
            if tensor.is_external()? {
                // A search compares a name with each entry's, mostly by length or a few words.
                fuel.spend(entries.saturating_mul(1 + tensor.name()?.len() / 256) / 8)
                    .and_then(|()| data(program, &tensor))
                    .map_err(|kind| kind.at(method.index, Place::Value(index)))?;
            }
        }
    }
    Ok(())
}

/// Leaves `place` at the fault, if it finds one.
fn method(
    program: &Program<'_>,
    method: &MethodInfo<'_>,
    fuel: &mut Fuel,
    place: &mut Place,
) -> Result<()> {
    let (inputs, outputs) = (method.input_values()?, method.output_values()?);
    let banks = method.bank_sizes()?;
    ErrorKind::TooMany
        .unless(banks.len() <= MAX_BANKS && inputs.len().max(outputs.len()) <= MAX_PORTS)?;
    for size in banks {
        size.size()?;
    }
    fuel.spend(method.name_bytes()?.len() + inputs.len() + outputs.len())?;
    for index in 0..method.operator_count()? {
        let operator = method.operator(index)?;
        fuel.spend(operator.name.len().saturating_add(operator.overload.len()))?;
    }

    for index in 0..method.values.count() {
        *place = Place::Value(index);
        value(program, method, index, fuel)?;
    }
    for (number, &index) in (0..).zip(inputs) {
        *place = Place::Input(number);
        if let Entry::Tensor(tensor) = method.values.get(index)? {
            ErrorKind::WriteToConstant.unless(!tensor.is_constant()?)?;
        }
    }
    for (number, &index) in (0..).zip(outputs) {
        *place = Place::Output(number);
        method.values.get(index)?;
    }
    for index in 0..method.instruction_count() {
        *place = Place::Instruction(index);
        instruction(program, method, index, fuel)?;
    }
    Ok(())
}

fn value(
    program: &Program<'_>,
    method: &MethodInfo<'_>,
    index: u32,
    fuel: &mut Fuel,
) -> Result<()> {
    let values = &method.values;
    fuel.spend(0)?;
    match values.get(index)? {
        Entry::Tensor(entry) => tensor(program, method, &entry)?,
        Entry::IntList(items) => {
            fuel.spend(items.len())?;
            for item in items {
                BadIndex
                    .unless(matches!(values.get(item.index())?, Entry::Scalar(_) | Entry::None))?;
            }
        }
        Entry::TensorList(items) | Entry::OptionalTensorList(items) => {
            fuel.spend(items.len())?;
            for &item in items.iter().filter(|&&item| item != Values::ABSENT) {
                BadIndex.unless(matches!(values.get(item)?, Entry::Tensor(_) | Entry::None))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn tensor(program: &Program<'_>, method: &MethodInfo<'_>, tensor: &TensorEntry<'_>) -> Result<()> {
    let TensorInfo { dtype, sizes, dim_order } = tensor.info;
    let len = TensorInfo::with_dim_order(dtype, sizes, dim_order)?.byte_len();
    ErrorKind::UnsupportedTensor.unless(tensor.is_plain()?)?;
    tensor.name()?;
    if let Some(allocation) = tensor.allocation {
        let bank = method.bank_sizes()?.get(allocation.memory_id.wrapping_sub(1) as usize);
        let (offset, size) =
            (allocation.offset as usize, bank.ok_or(ErrorKind::OutsideBank)?.size()?);
        ErrorKind::OutsideBank.unless(offset.saturating_add(len) <= size)?;
        aligned(offset, len, dtype)?;
    }
    if tensor.is_external()? { Ok(()) } else { data(program, tensor) }
}

fn data(program: &Program<'_>, tensor: &TensorEntry<'_>) -> Result<()> {
    let bytes = program.tensor_data(tensor)?.unwrap_or_default();
    aligned(bytes.as_ptr().addr(), bytes.len(), tensor.info.dtype)
}

fn aligned(address: usize, len: usize, dtype: DType) -> Result<()> {
    ErrorKind::MisalignedTensor.unless(len == 0 || address & (dtype.alignment() - 1) == 0)
}

fn instruction<'a>(
    program: &Program<'a>,
    method: &MethodInfo<'a>,
    index: u32,
    fuel: &mut Fuel,
) -> Result<()> {
    let values = &method.values;
    let args = match method.instruction(index)? {
        Instruction::Kernel { operator, args } => method.operator(operator).map(|_| args)?,
        Instruction::Delegate { delegate, args } => {
            program.payload(method, delegate).map(|_| args)?
        }
        Instruction::Move { from, to } => {
            BadIndex.unless(match (values.get(from)?, values.get(to)?) {
                (Entry::Tensor(from), Entry::Tensor(to)) => from.info.dtype == to.info.dtype,
                (Entry::Scalar(_), Entry::Scalar(_)) | (Entry::None, Entry::None) => true,
                _ => false,
            })?;
            &[]
        }
        Instruction::JumpFalse { condition, target } => {
            ErrorKind::BadJump.unless(target <= method.instruction_count())?;
            BadIndex.unless(match values.get(condition)? {
                Entry::Tensor(tensor) => tensor.info.dtype == DType::Bool,
                entry => matches!(entry, Entry::Scalar(_)),
            })?;
            &[]
        }
        Instruction::Free { value } => values.get(value).map(|_| &[][..])?,
    };
    fuel.spend(args.len())?;
    BadIndex.unless(args.iter().all(|&arg| arg < values.count()))
}
