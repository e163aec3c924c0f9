//! Checks that need no operator table: indices, sizes, offsets and jumps.

use rushlight_kernels::tensor::DType;

use super::{Entry, Fuel, Instruction, MethodInfo, Program, Tag, TensorEntry, Values};
use crate::ErrorKind::{self, BadIndex};
use crate::error::{KindResult as Result, in_place};
use crate::limits::{MAX_BANKS, MAX_METHODS, MAX_PORTS};
use crate::{FULL, Place, TensorInfo};

/// Whether all that verification has met so far may stand in a plain program.
#[derive(Clone, Copy)]
pub struct Plain(pub bool);

impl Plain {
    /// Notes a program that is not plain unless `condition` holds, or refuses it if it cannot run.
    #[inline(always)]
    pub fn only_if(&mut self, condition: bool) -> Result<()> {
        self.0 &= condition || !FULL;
        ErrorKind::NotPlain.unless(condition || FULL)
    }
}

/// Verifies every method of `program`, and says whether its structure is that of a plain one.
pub fn structure(program: &Program<'_>) -> crate::Result<bool> {
    let (mut fuel, mut plain) = (Fuel::for_bytes(program.byte_len()), Plain(true));
    let count = program.method_count();
    ErrorKind::TooMany.unless(count <= MAX_METHODS)?;

    for index in 0..count {
        let mut place = Place::Method;
        method(program, &program.method_at(index), &mut fuel, &mut plain, &mut place)
            .map_err(|kind| kind.at(index, place))?;
    }
    Ok(plain.0)
}

/// Verifies that the program's `.ptd` file, of `entries` tensors, holds each external tensor.
pub fn external_data(program: &Program<'_>, entries: usize) -> crate::Result<()> {
    let mut fuel = Fuel::for_bytes(program.byte_len());
    for method in program.methods() {
        for index in 0..method.values.count() {
            let Ok(tensor) = method.tensor(index) else { continue };
            if tensor.is_external() {
                // A search compares a name with each entry's, mostly by length or a few words.
                fuel.spend(entries.saturating_mul(1 + tensor.name().len() / 256) / 8)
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
    plain: &mut Plain,
    place: &mut Place,
) -> Result<()> {
    let (inputs, outputs) = (method.input_values(), method.output_values());
    let banks = method.bank_sizes();
    ErrorKind::TooMany
        .unless(banks.len() <= MAX_BANKS && inputs.len().max(outputs.len()) <= MAX_PORTS)?;
    ErrorKind::UnsupportedVersion.unless(method.chain_count() <= 1)?;
    plain.only_if(banks.len() <= 1)?;
    for size in banks {
        size.size()?;
    }
    fuel.spend(method.name_bytes().len() + inputs.len() + outputs.len())?;
    for index in 0..method.operator_count() {
        let operator = method.operator(index)?;
        fuel.spend(operator.name.len().saturating_add(operator.overload.len()))?;
    }
    if FULL {
        for payload in (0..).map_while(|index| method.delegate(index).ok()) {
            fuel.spend(payload.backend.len())?;
        }
    }

    for index in 0..method.values.count() {
        *place = Place::Value(index);
        value(program, method, index, fuel, plain)?;
    }
    for (number, &index) in (0..).zip(inputs) {
        *place = Place::Input(number);
        port(method, index, Tag::TENSOR.bit(), plain)?;
        let is_constant = method.values.tensor(index).is_ok_and(|tensor| tensor.is_constant());
        ErrorKind::WriteToConstant.unless(!is_constant)?;
    }
    for (number, &index) in (0..).zip(outputs) {
        *place = Place::Output(number);
        port(method, index, Tag::TENSOR.bit() | Tag::SCALARS, plain)?;
    }
    for index in 0..method.instruction_count() {
        *place = Place::Instruction(index);
        let found = method.instruction(index)?;
        plain.only_if(matches!(found, Instruction::Kernel { .. }))?;
        instruction(program, method, found, fuel)?;
    }
    Ok(())
}

/// Checks an input or an output, which is of one of the `kinds` in a plain program.
fn port(method: &MethodInfo<'_>, index: u32, kinds: u16, plain: &mut Plain) -> Result<()> {
    BadIndex.unless(index < method.values.count())?;
    plain.only_if(method.values.tag(index).is_in(kinds))
}

fn value(
    program: &Program<'_>,
    method: &MethodInfo<'_>,
    index: u32,
    fuel: &mut Fuel,
    plain: &mut Plain,
) -> Result<()> {
    let values = &method.values;
    let tag = values.tag(index);
    BadIndex.unless(tag.is_in(Tag::ALL))?;
    if tag == Tag::TENSOR {
        let entry = values.tensor(index);
        let entry = in_place(&entry)?;
        let is_inline = entry.data_index != 0 && program.has_inline_constants();
        plain.only_if(entry.is_plain() && !is_inline)?;
        tensor(program, method, entry)?;
    }
    let (ints, tensors) = (values.int_list(index), values.tensor_list(index));
    let (ints, tensors) = (ints.unwrap_or_default(), tensors.unwrap_or_default());
    fuel.spend(ints.len() + tensors.len())?;
    for item in ints {
        BadIndex.unless(values.tag(item.index()).is_in(Tag::SCALARS | Tag::NONE.bit()))?;
    }
    for &item in tensors.iter().filter(|&&item| item != Values::ABSENT) {
        BadIndex.unless(matches!(values.tag(item), Tag::TENSOR | Tag::NONE))?;
    }
    Ok(())
}

fn tensor(program: &Program<'_>, method: &MethodInfo<'_>, tensor: &TensorEntry<'_>) -> Result<()> {
    let TensorInfo { dtype, sizes, dim_order } = tensor.info;
    let len = TensorInfo::with_dim_order(dtype, sizes, dim_order)?.byte_len();
    tensor.check_storage()?;
    if let Some(allocation) = tensor.allocation {
        let bank = method.bank_sizes().get(allocation.memory_id.wrapping_sub(1) as usize);
        let (offset, size) =
            (allocation.offset as usize, bank.ok_or(ErrorKind::OutsideBank)?.size()?);
        ErrorKind::OutsideBank.unless(offset.saturating_add(len) <= size)?;
        aligned(offset, len, dtype)?;
    }
    if tensor.is_external() { Ok(()) } else { data(program, tensor) }
}

fn data(program: &Program<'_>, tensor: &TensorEntry<'_>) -> Result<()> {
    let bytes = program.tensor_data(tensor)?.unwrap_or_default();
    // The initial value of state is copied to RAM, so the exporter packs it with no padding.
    if FULL && tensor.allocation.is_some() {
        return Ok(());
    }
    aligned(bytes.as_ptr().addr(), bytes.len(), tensor.info.dtype)
}

#[inline(never)]
fn aligned(address: usize, len: usize, dtype: DType) -> Result<()> {
    ErrorKind::MisalignedTensor.unless(len == 0 || address & (dtype.alignment() - 1) == 0)
}

#[inline(always)]
fn instruction<'a>(
    program: &Program<'a>,
    method: &MethodInfo<'a>,
    instruction: Instruction<'a>,
    fuel: &mut Fuel,
) -> Result<()> {
    let values = &method.values;
    let args = match instruction {
        Instruction::Kernel { operator, args } => {
            BadIndex.unless(operator < method.operator_count()).map(|()| args)?
        }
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
