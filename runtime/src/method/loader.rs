//! Everything that decides what an instance needs.

use crate::ops::Operator;
use crate::resolve::{Delegate, LinkedProgram};
use crate::{ErrorKind, OperatorName, Program, Result, verify};

/// A program, and the operators and delegates to run it with.
///
/// [`Instance::new`](crate::Instance::new) is the short form for a program that needs none of the options here.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub(crate) linked: LinkedProgram<'a>,
    pub(crate) caller_buffers: bool,
    share_state: Option<bool>,
}

impl<'a> Loader<'a> {
    /// Runs `program` with a table from [`operators!`](crate::operators) or [`ops::all`](crate::ops::all).
    pub fn new(program: Program<'a>, operators: &'a [Operator]) -> Self {
        let linked = LinkedProgram { program, operators, custom: &[], delegates: &[] };
        Self { linked, caller_buffers: false, share_state: None }
    }

    /// Adds operators of the caller's own. One of them replaces a built-in one of the same name.
    pub fn custom_operators(self, custom: &'a [Operator]) -> Self {
        Self { linked: LinkedProgram { custom, ..self.linked }, ..self }
    }

    /// Adds backends for the parts of the program that were lowered to them.
    pub fn delegates(self, delegates: &'a [&'a dyn Delegate]) -> Self {
        Self { linked: LinkedProgram { delegates, ..self.linked }, ..self }
    }

    /// Leaves unplanned inputs and outputs out of the arena: each execution brings a
    /// [`Buffer`](crate::Buffer) for every one.
    pub fn caller_buffers(self) -> Self {
        Self { caller_buffers: true, ..self }
    }

    /// Says whether the methods share their state, as ExecuTorch's `share_mutable_buffers` has them
    /// do. It counts only for a file that does not tell, and such a file is refused without it.
    pub fn share_state(self, shared: bool) -> Self {
        Self { share_state: Some(shared), ..self }
    }

    /// Whether memory id 2 is common to all methods.
    #[doc(hidden)]
    pub fn shares_state(&self) -> Result<bool> {
        let known = verify::shares_state(&self.linked.program)?.or(self.share_state);
        Ok(known.ok_or(ErrorKind::StateUndecided)?)
    }

    /// Fails if ExecuTorch has declared a view in the wrong order.
    #[doc(hidden)]
    pub fn check_views(&self) -> Result<()> {
        verify::views(&self.linked.program)
    }

    /// The operators that the program names and the table lacks, once for each method naming them.
    pub fn missing_operators(&self) -> impl Iterator<Item = OperatorName<'a>> + '_ {
        self.linked
            .program
            .methods()
            .flat_map(|method| method.operators())
            .filter(|name| self.linked.find(name).is_none())
    }

    /// The backends that the program calls and no delegate serves, once for each lowered part.
    pub fn missing_backends(&self) -> impl Iterator<Item = &'a str> + '_ {
        let backends = self.linked.program.methods().flat_map(|method| method.backends());
        backends.filter(|name| self.linked.delegate(name.as_bytes()).is_none())
    }
}
