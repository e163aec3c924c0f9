//! An instance that owns the bytes it borrows.

use std::collections::BTreeSet;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rushlight::{AlignedVec, Bundle, ErrorKind, Instance, Isa, Loader, Program, Step, ops};
use self_cell::{MutBorrow, self_cell};

use crate::value::{self, Carried};

/// How many instructions run between two looks for Ctrl-C.
const SIGNAL_INTERVAL: usize = 256;

/// A method's name, inputs, outputs and operators.
pub type Signature = (String, Vec<Declared>, Vec<Declared>, Vec<String>);
type Declared = Option<Carried<bool>>;

struct Memory {
    file: AlignedVec,
    data: Option<AlignedVec>,
    arena: AlignedVec,
}

self_cell! {
    struct Cell {
        owner: MutBorrow<Memory>,
        #[not_covariant]
        dependent: Instance,
    }
}

/// A verified program with its arena and its state.
pub struct Loaded(Cell);

// SAFETY: an instance is not `Send` only because it may borrow delegates, and this one has none.
// All else that it borrows is the `Memory` that moves with it, or the static operator table.
unsafe impl Send for Loaded {}

impl Loaded {
    /// Loads a program or a bundle, with the contents of a `.ptd` file if it has one.
    pub fn new(file: &[u8], data: Option<&[u8]>) -> PyResult<Self> {
        let memory = Memory {
            file: AlignedVec::copy_of(file).map_err(raise)?,
            data: data.map(AlignedVec::copy_of).transpose().map_err(raise)?,
            arena: AlignedVec::default(),
        };
        Cell::try_new(MutBorrow::new(memory), |memory| load(memory.borrow_mut())).map(Self)
    }

    pub fn signatures(&self) -> Vec<Signature> {
        self.0.with_dependent(|_, instance| {
            let signatures = instance.program().methods().map(|method| {
                (
                    method.name().into(),
                    method.inputs().map(value::declared).collect(),
                    method.outputs().map(value::declared).collect(),
                    method.operators().map(|name| name.to_string()).collect(),
                )
            });
            signatures.collect()
        })
    }

    pub fn run(
        &mut self,
        name: &str,
        inputs: &[Option<Carried<PyBackedBytes>>],
    ) -> PyResult<Vec<Option<Carried<Vec<u8>>>>> {
        self.0.with_dependent_mut(|_, instance| {
            let fail = raise_in(*instance.program());
            let mut method = instance.method(name).map_err(fail)?;
            for (index, input) in inputs.iter().enumerate() {
                let input = value::input(input).map_err(|kind| fail(kind.into()))?;
                method.set_value(index, input).map_err(fail)?;
            }
            for count in 1.. {
                if method.step().map_err(fail)? != Step::More {
                    break;
                } else if count % SIGNAL_INTERVAL == 0 {
                    Python::attach(|py| py.check_signals())?;
                }
            }
            let outputs = method.outputs().map_err(fail)?;
            let values = (0..outputs.len()).map(|index| outputs.value(index).map(value::output));
            values.collect::<Result<_, _>>().map_err(fail)
        })
    }

    pub fn reset(&mut self) -> PyResult<()> {
        self.0.with_dependent_mut(|_, instance| instance.reset().map_err(raise))
    }
}

fn load(Memory { file, data, arena }: &mut Memory) -> PyResult<Instance<'_>> {
    let bytes = match Bundle::parse(file) {
        Err(error) if error.kind() == ErrorKind::NotABundle => file,
        bundle => bundle.map_err(raise)?.program(),
    };
    let mut program = Program::parse(bytes).map_err(raise)?;
    if let Some(data) = data {
        program = program.with_data(data).map_err(raise)?;
    }
    let loader = Loader::new(program, ops::all());
    let missing: BTreeSet<_> = loader.missing_operators().map(|name| name.to_string()).collect();
    if !missing.is_empty() {
        let message = format!("Rushlight lacks {}", Vec::from_iter(missing).join(", "));
        return Err(crate::Error::new_err((message, ErrorKind::MissingOperator.code())));
    }
    let needed = loader.requirements(Isa::NATIVE).map_err(raise_in(program))?;
    *arena = AlignedVec::zeroed(needed.total()).map_err(raise)?;
    loader.load(arena).map_err(raise_in(program))
}

fn raise(error: rushlight::Error) -> PyErr {
    crate::Error::new_err((error.to_string(), error.code()))
}

/// As [`raise`], with the names that `program` has for the error's place.
fn raise_in(program: Program<'_>) -> impl Fn(rushlight::Error) -> PyErr + Copy {
    move |error| crate::Error::new_err((error.describe(&program).to_string(), error.code()))
}
