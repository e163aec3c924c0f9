//! What every front end writes with: calls with their [arguments](Arg), and [layers](layer).
//!
//! [`ProgramBuilder`] is the front end for Rust. It checks nothing, so that tests can write wrong programs too.

mod arg;
mod argument;
mod evaluate;
pub(crate) mod layer;
mod method;

pub(crate) use arg::{Arg, add_args, args};
pub(crate) use evaluate::evaluate;
pub use method::{Argument, MethodBuilder};

use crate::AlignedBytes;
use crate::ir::Method;
use crate::write::{Constants, Header, write_bundle, write_data, write_program};

/// Writes a program (`.pte`), a bundle (`.bpte`) or external weights (`.ptd`).
///
/// Each tensor gets bytes of its own unless it is given a place.
///
/// ```
/// use rushlight_compiler::{DType, ProgramBuilder, Tensor};
///
/// let mut program = ProgramBuilder::new();
/// let forward = program.method("forward");
/// let x = forward.input(Tensor::new(DType::F32, &[2, 3]));
/// let bias = Tensor::of(&[3], &[1f32, 2.0, 3.0]);
/// let sum = forward.compute("aten::add.out", &[&x, &bias, &1], Tensor::new(DType::F32, &[2, 3]));
/// let total = forward.compute(
///     "aten::sum.IntList_out",
///     &[&sum, &[1], &false, &()],
///     Tensor::new(DType::F32, &[2]),
/// );
/// forward.output(total);
/// assert_eq!(&program.build()[4..8], b"ET12");
/// ```
#[derive(Clone, Debug, Default)]
pub struct ProgramBuilder {
    methods: Vec<MethodBuilder>,
    header: Header,
}

impl ProgramBuilder {
    /// A program with no methods.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a method.
    pub fn method(&mut self, name: &str) -> &mut MethodBuilder {
        self.methods.push_mut(MethodBuilder::new(name))
    }

    /// Keeps constants inside the FlatBuffer, as old files do, and not in a segment after it.
    pub fn inline_constants(&mut self) {
        self.header.constants = Constants::Inline;
    }

    /// Records whether memory 2 is common to all methods. Without this, the runtime decides as it
    /// does for an exported file.
    pub fn share_state(&mut self, shared: bool) {
        self.header.shares_state = Some(shared);
    }

    /// Writes the file as ExecuTorch would, so that a test can have its views distrusted.
    #[doc(hidden)]
    pub fn as_exported(&mut self) {
        self.header.as_exported = true;
    }

    /// The `.pte` file.
    pub fn build(&self) -> AlignedBytes {
        write_program(&self.finished_methods(), self.header)[..].into()
    }

    /// The `.bpte` file: the program with each method's [cases](MethodBuilder::case).
    pub fn build_bundle(&self) -> AlignedBytes {
        let suites: Vec<_> = self.methods.iter().filter_map(MethodBuilder::suite).collect();
        write_bundle(&self.build(), &suites)[..].into()
    }

    /// The `.ptd` file that holds the data of the [external](crate::Tensor::external) tensors.
    pub fn build_data(&self) -> AlignedBytes {
        write_data(&self.finished_methods())[..].into()
    }

    fn finished_methods(&self) -> Vec<Method> {
        self.methods.iter().map(MethodBuilder::finish).collect()
    }
}
