//! Finds what each instruction calls. Verification, the interpreter and the GPU all start from this.

mod call;
mod delegate;
mod linked;

pub(crate) use call::{Callee, ResolvedCall};
pub use delegate::Delegate;
pub(crate) use linked::LinkedProgram;
