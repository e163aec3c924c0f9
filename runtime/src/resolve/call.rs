//! An instruction with its callee found and its outputs known: what verification and execution
//! both work from.

use core::ops::Range;

use super::{Delegate, LinkedProgram};
use crate::format::{Allocation, Entry, Instruction, MethodInfo, Values};
use crate::limits::{ALIGNMENT, MAX_OUTPUTS};
use crate::ops::{Kind, Operator, Overlap, Result};
use crate::{ErrorKind, FULL, PLANNED_SCRATCH};

#[derive(Clone, Copy)]
pub enum Callee<'a> {
    Operator(&'a Operator),
    /// The delegate, and the index of its payload in the method.
    Delegate(&'a dyn Delegate, u32),
    /// Copies argument 0 to argument 1, which is of this kind.
    Move(Kind),
    /// Goes to this instruction unless argument 0 is true.
    JumpFalse(u32),
    Nothing,
}

pub struct ResolvedCall<'a> {
    pub callee: Callee<'a>,
    /// Value indices, without the repeated return value.
    pub args: &'a [u32],
    /// Which of the arguments are written.
    pub outputs: Range<usize>,
    /// The value that stands where the return value would, if it is another.
    stand_in: Option<u32>,
}

impl ResolvedCall<'_> {
    /// Calls `then` with instruction `index`. `operators` spares the search for an operator's name.
    #[inline(always)]
    pub fn with<'p, T>(
        linked: &LinkedProgram<'p>,
        method: &MethodInfo<'p>,
        index: u32,
        operators: Option<&[u32]>,
        then: impl FnOnce(ResolvedCall<'_>) -> Result<T>,
    ) -> Result<T> {
        then(ResolvedCall::new(linked, method, index, operators, &mut [0; 2])?)
    }

    /// `operands` holds the arguments of the instructions that have no list of them in the file.
    #[cfg_attr(all(feature = "full", target_os = "none"), inline(never))]
    #[cfg_attr(not(all(feature = "full", target_os = "none")), inline(always))]
    fn new<'a>(
        linked: &LinkedProgram<'a>,
        method: &MethodInfo<'a>,
        index: u32,
        operators: Option<&[u32]>,
        operands: &'a mut [u32; 2],
    ) -> Result<ResolvedCall<'a>> {
        let mut stand_in = None;
        let (callee, args, outputs): (_, &[u32], _) = match method.instruction(index)? {
            Instruction::Kernel { operator, args } => {
                let found = match operators {
                    Some(operators) => operators.get(operator as usize).copied(),
                    None => linked.find(&method.operator(operator)?),
                };
                let operator = found
                    .and_then(|found| linked.operator(found))
                    .ok_or(ErrorKind::MissingOperator)?;
                let (own, outputs) = operator.split(args)?;
                stand_in = args.get(own.len()).filter(|&it| Some(it) != own.get(outputs.start));
                (Callee::Operator(operator), own, outputs)
            }
            Instruction::Delegate { delegate: number, args } => {
                let delegate = linked
                    .delegate(method.delegate(number)?.backend)
                    .ok_or(ErrorKind::MissingBackend)?;
                let outputs = delegate.outputs(&linked.program.payload(method, number)?)?;
                ErrorKind::TooMany.unless(outputs <= MAX_OUTPUTS)?;
                let first = args.len().checked_sub(outputs).ok_or(ErrorKind::ArgumentCount)?;
                (Callee::Delegate(delegate, number), args, first..args.len())
            }
            Instruction::Move { from, to } => {
                *operands = [from, to];
                match method.values.get(to)? {
                    Entry::Tensor(_) if from != to => (Callee::Move(Kind::Out), operands, 1..2),
                    Entry::Scalar(_) => (Callee::Move(Kind::ScalarOut), operands, 1..2),
                    _ => (Callee::Nothing, &[], 0..0),
                }
            }
            Instruction::JumpFalse { condition, target } => {
                operands[0] = condition;
                (Callee::JumpFalse(target), &operands[..1], 0..0)
            }
            Instruction::Free { .. } => (Callee::Nothing, &[], 0..0),
        };
        Ok(ResolvedCall { callee, args, outputs, stand_in: stand_in.copied() })
    }

    /// Whether it calls a chain, or an operator that writes one tensor.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        let is_out = |it: &Operator| it.output_kind() == Kind::Out || it.kernels().is_some();
        matches!(self.callee, Callee::Operator(it) if is_out(it)) && self.outputs.len() == 1
    }

    /// What the callee takes its outputs for.
    #[inline(always)]
    pub fn output_kind(&self) -> Kind {
        if FULL { self.kind(self.outputs.start) } else { Kind::Out }
    }

    /// What the callee takes argument `position` for.
    #[cfg_attr(not(feature = "full"), inline(always))]
    pub fn kind(&self, position: usize) -> Kind {
        match self.callee {
            Callee::Operator(operator) if self.outputs.contains(&position) => {
                operator.output_kind()
            }
            Callee::Operator(operator) => {
                operator.kinds().get(position).copied().unwrap_or(Kind::Unused)
            }
            Callee::Move(kind) if position == 1 => kind,
            _ if self.outputs.contains(&position) => Kind::Out,
            _ => Kind::Any,
        }
    }

    pub fn overlap(&self) -> Overlap {
        match self.callee {
            Callee::Operator(operator) => operator.overlap(),
            Callee::Move(_) => Overlap::SameElements,
            _ => Overlap::None,
        }
    }
}

impl<'a> ResolvedCall<'a> {
    /// The place and length of the scratch that `optimize` has planned, which stands in for the
    /// return value. The call gets this or the instance's scratch, whichever is longer.
    #[inline(always)]
    pub fn scratch(&self, values: &Values<'a>) -> Option<(Allocation, usize)> {
        #[inline(never)]
        fn place(values: &Values<'_>, index: u32) -> Option<(Allocation, usize)> {
            let tensor = values.tensor(index).ok()?;
            let allocation = tensor.allocation.filter(|it| it.offset % ALIGNMENT as u32 == 0)?;
            Some((allocation, tensor.info.byte_len()))
        }
        place(values, self.stand_in.filter(|_| PLANNED_SCRATCH)?)
    }

    /// The values that are written: the outputs, or the items of a list of them.
    #[inline]
    pub fn written(&self, values: &Values<'a>) -> Result<&'a [u32]> {
        let outputs = self.args.get(self.outputs.clone()).unwrap_or_default();
        match outputs {
            &[list] if self.output_kind() == Kind::Outs => match values.get(list)? {
                Entry::TensorList(items) => Ok(items),
                _ => Err(ErrorKind::ArgumentKind),
            },
            _ => Ok(outputs),
        }
    }
}
