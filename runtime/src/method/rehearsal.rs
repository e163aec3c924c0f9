//! Finds, on a host, the calls that the fixed shapes and arguments of a file already rule out.
//!
//! An operator checks its arguments as it runs, which keeps verification small on a device. So each
//! call is run here once, alone and on zeros, and an error counts if other elements could not have
//! spared it.

use core::cell::Cell;

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::tensor::DType;

use super::machine::{Machine, Pace};
use crate::format::{Entry, TensorEntry};
use crate::memory::{Location, Slot};
use crate::ops::{self, Kind, Overlap};
use crate::resolve::{Callee, ResolvedCall};
use crate::{ErrorKind, FULL, Method, Place, Result};

/// The multiplications that one method may spend. A call that needs more than is left is passed over.
const WORK: u64 = 1 << 30;

/// What the arguments of a call have in them.
#[derive(Default)]
struct Survey {
    /// A size or a scalar that is known only when the method runs.
    varies: bool,
    /// Indices, counts or a mask that are not constant.
    is_steered: bool,
    /// How many float operands are not constant. One after the first may be a scale.
    floats: usize,
    /// The elements of the three largest tensors.
    largest: [u64; 3],
}

impl Survey {
    fn add(&mut self, tensor: &TensorEntry<'_>, is_read: bool) {
        let (dtype, is_variable) = (tensor.info.dtype, is_read && !tensor.is_constant());
        let steers = matches!(dtype, DType::I32 | DType::I64 | DType::U8 | DType::Bool);
        let is_float = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        self.varies |= tensor.dynamic;
        self.is_steered |= is_variable && steers;
        self.floats += usize::from(is_variable && is_float);
        let mut numel = tensor.info.numel() as u64;
        for slot in &mut self.largest {
            (*slot, numel) = (numel.max(*slot), numel.min(*slot));
        }
    }

    /// The multiplications of a matrix product of such tensors, which stands for any call's work.
    fn work(&self) -> u64 {
        self.largest.iter().map(|&numel| u128::from(numel)).product::<u128>().isqrt() as u64
    }

    /// Whether the call fails for this cause whatever its operands hold.
    fn always_fails(&self, cause: ErrorKind) -> bool {
        use KernelError::*;
        match cause {
            ErrorKind::ArgumentCount | ErrorKind::ArgumentKind => true,
            ErrorKind::Kernel(
                UnsupportedLayout | DtypeMismatch | UnsupportedDtype | DimOutOfRange | RepeatedDim,
            ) => true,
            ErrorKind::Kernel(DivisionByZero) => false,
            ErrorKind::Kernel(InvalidQuantization) => !self.is_steered && self.floats <= 1,
            ErrorKind::Kernel(_) => !self.is_steered,
            _ => false,
        }
    }
}

impl Method<'_, '_> {
    /// Fails with the first call of a built-in operator that no input can make succeed. It
    /// overwrites the method's tensors, state included.
    #[doc(hidden)]
    pub fn rehearse(&mut self) -> Result<()> {
        let (machine, mut work) = (&mut self.machine, WORK);
        for index in 0..machine.info.instruction_count() {
            let Ok(Some(survey)) = machine.prepare(index) else { continue };
            let Some(left) = work.checked_sub(survey.work()) else { continue };
            work = left;
            let argument = Cell::new(None);
            if let Err(cause) = machine.run(index, Pace::Instruction, &mut [], &argument)
                && survey.always_fails(cause)
            {
                let error = cause.at(machine.info.index, Place::Instruction(index));
                return Err(error.with_argument(argument.get()));
            }
        }
        Ok(())
    }
}

impl Machine<'_, '_> {
    /// Zeroes the operands of instruction `index`, if it is a call whose shapes are all fixed.
    fn prepare(&mut self, index: u32) -> ops::Result<Option<Survey>> {
        let (linked, info) = (self.linked, self.info);
        ResolvedCall::with(linked, &info, index, Some(self.records.operators), |resolved| {
            let Callee::Operator(operator) = resolved.callee else { return Ok(None) };
            if operator.kernels().is_some() {
                // Verification has been through all of a chain.
                return Ok(None);
            }
            let mut survey = Survey::default();
            for (position, argument) in resolved.args.iter().enumerate() {
                let kind = resolved.kind(position);
                let is_read = !kind.may_be_absent() && !matches!(kind, Kind::Out | Kind::Outs);
                let items = info.values.tensor_list(*argument);
                for &value in items.unwrap_or(core::slice::from_ref(argument)) {
                    let is_computed = |value| FULL && self.records.slot(value).is_some();
                    match info.values.get(value) {
                        Ok(Entry::Tensor(tensor)) => {
                            survey.add(&tensor, is_read);
                            survey.varies |= !self.zero(value)?;
                        }
                        Ok(Entry::IntList(items)) => {
                            survey.varies |= items.iter().any(|item| is_computed(item.index()));
                        }
                        _ => survey.varies |= is_computed(value),
                    }
                }
            }
            // An element-wise operator only computes with its integers.
            survey.is_steered &= operator.overlap() != Overlap::SameElements
                || resolved.output_kind() == Kind::InOut;
            Ok(Some(survey).filter(|it| !it.varies && !linked.is_custom(operator)))
        })
    }

    /// Zeroes a tensor unless it is constant. Returns whether its place is known before a run.
    fn zero(&mut self, value: u32) -> ops::Result<bool> {
        let tensor = self.frame().tensor(value)?;
        if let (Location::Ram(address), len) = (tensor.location, tensor.info.byte_len()) {
            let bytes = self.memory.iter_mut().find_map(|fragment| fragment.write(address, len));
            bytes.unwrap_or_default().fill(0);
        }
        let slot = if FULL { self.records.slot(value) } else { None };
        Ok(slot.is_none_or(|slot| matches!(slot.tag, Slot::UNPLANNED | Slot::EXTERNAL)))
    }
}
