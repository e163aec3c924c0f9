//! The compiler, as `export` calls it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rushlight::{Isa, Program};
use rushlight_compiler::host::float_operators;
use rushlight_compiler::{Error, Goal, Optimizer};

pyo3::import_exception!(rushlight._error, BudgetError);

/// An optimized program, and what it needs of its board.
#[pyclass(frozen, get_all, module = "rushlight._native")]
pub struct Compiled {
    program: Vec<u8>,
    ram: usize,
    stack: usize,
    code: usize,
    cycles: u64,
    float_operators: Vec<String>,
}

/// What the compiler is asked for, from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    isa: String,
    integer: bool,
    /// Whether the program only gets a new memory plan.
    portable: bool,
    ram: Option<usize>,
    flash: Option<usize>,
}

/// Optimizes a program, whose calls come from the modules that `labels` names.
#[pyfunction]
pub fn compile(py: Python<'_>, file: &[u8], labels: &str, options: Options) -> PyResult<Compiled> {
    let Options { isa, integer, portable, ram, flash } = options;
    let isa = match isa.as_str() {
        "portable" => Isa::Portable,
        "armv6m" => Isa::Armv6m,
        "armv7m" => Isa::Armv7m,
        "rv32" => Isa::Rv32,
        "rv32v" => Isa::Rv32Vector,
        "xtensa" => Isa::Xtensa,
        "dsp" => Isa::Dsp,
        "helium" => Isa::Helium,
        _ => return Err(PyValueError::new_err(format!("no instruction set {isa:?}"))),
    };
    let compiled = py.detach(|| -> Result<Compiled, Error> {
        let goal = if portable { Goal::Portable } else { Goal::Balanced };
        let optimizer = Optimizer::new(goal).isa(isa).integer(integer).labels(labels);
        let optimizer = ram.into_iter().fold(optimizer, Optimizer::ram);
        let optimized = flash.into_iter().fold(optimizer, Optimizer::flash).optimize(file)?;
        let program = Program::parse(&optimized.bytes)?;
        Ok(Compiled {
            float_operators: float_operators(&program, &program.method("forward")?)
                .into_iter()
                .collect(),
            program: optimized.bytes.to_vec(),
            ram: optimized.after.ram,
            stack: optimized.after.stack,
            code: optimized.after.code,
            cycles: optimized.after.cycles,
        })
    });
    compiled.map_err(|error| match error {
        // A budget is the user's to change. Any other failure has its place in the model.
        Error::OverBudget { file, .. } => BudgetError::new_err((error.to_string(), file)),
        _ => PyValueError::new_err(error.to_string()),
    })
}
