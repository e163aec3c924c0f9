//! A program together with all that its instructions may call.

use super::Delegate;
use crate::ops::Operator;
use crate::{OperatorName, Program};

/// A program, and the operators and delegates to run it with.
#[derive(Clone, Copy)]
pub struct LinkedProgram<'a> {
    pub program: Program<'a>,
    pub operators: &'a [Operator],
    /// The caller's own operators, which come before the others.
    pub custom: &'a [Operator],
    pub delegates: &'a [&'a dyn Delegate],
}

impl<'a> LinkedProgram<'a> {
    /// The operator's index, for [`operator`](Self::operator).
    pub fn find(&self, name: &OperatorName<'_>) -> Option<u32> {
        (0..)
            .map_while(|index| self.operator(index))
            .position(|operator| name.is(operator.name()))
            .map(|at| at as u32)
    }

    #[inline]
    pub fn operator(&self, index: u32) -> Option<&'a Operator> {
        self.custom
            .get(index as usize)
            .or_else(|| self.operators.get((index as usize).wrapping_sub(self.custom.len())))
    }

    /// Whether `operator` is the caller's own, and so may not mean what its name does in PyTorch.
    pub fn is_custom(&self, operator: &Operator) -> bool {
        self.custom.as_ptr_range().contains(&core::ptr::from_ref(operator))
    }

    pub fn delegate(&self, backend: &[u8]) -> Option<&'a dyn Delegate> {
        self.delegates.iter().copied().find(|delegate| delegate.backend().as_bytes() == backend)
    }
}
