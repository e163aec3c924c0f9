//! Compiles a program with its firmware: to tables, and the names of the loops that they use.
//!
//! ```text
//! .pte ─> optimize ─> flatten ─> state ─> tables ─> rust, or the command's C header
//!                        └─ or the reason why it needs the interpreter
//! ```

mod engine;
mod flatten;
mod interface;
mod outputs;
mod rust;
mod state;
mod steps;
mod tables;

pub use engine::Engine;
pub use interface::{Entry, entries};
use rushlight::ops::{self, Operator};
use rushlight::{Isa, Loader, Program};
pub use rust::RustModule;
use tables::Layout;
pub use tables::Tables;

use crate::host::explain_foreign;
use crate::optimize::{Optimizer, is_optimized};
use crate::selection::{arena_size_with, rehearse};
use crate::{AlignedBytes, Error, Goal, lay_out_for};

/// How a program is prepared for firmware. Each error is a sentence that names the cause.
#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    /// The firmware's instruction set.
    pub isa: Isa,
    /// With none, a program that is not optimized yet gets the default.
    pub goal: Option<Goal>,
    /// A budget of RAM.
    pub ram: Option<usize>,
    /// A budget of flash.
    pub flash: Option<usize>,
    /// Whether the first input of the main method arrives by rows.
    pub by_rows: bool,
    /// Whether setting an input leaves the outputs as they are, as a caller in C needs.
    pub keeps_outputs_apart: bool,
    /// The firmware's own operators.
    pub custom: &'a [Operator],
    /// External weights.
    pub data: Option<&'a [u8]>,
}

/// A model that is ready for firmware.
pub struct Prepared {
    /// The optimized program.
    pub program: AlignedBytes,
    /// What runs the model.
    pub engine: Engine,
    /// Why it is slower or larger than users expect. Each completes a sentence that starts with its name.
    pub warnings: Vec<String>,
}

impl<'a> Compiler<'a> {
    /// With every default.
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            goal: None,
            ram: None,
            flash: None,
            by_rows: false,
            keeps_outputs_apart: false,
            custom: &[],
            data: None,
        }
    }

    /// The program, if firmware can load it and no call's fixed shapes rule it out.
    pub fn open<'p>(&self, bytes: &'p [u8]) -> Result<Program<'p>, String>
    where
        'a: 'p,
    {
        let add_data = |it: Program<'p>| self.data.map_or(Ok(it), |data| it.with_data(data));
        let program = Program::parse(bytes).and_then(add_data).map_err(|error| {
            explain_foreign(error.kind(), bytes, self.data).unwrap_or(error.to_string())
        })?;
        arena_size_with(&program, self.custom, self.isa)?;
        rehearse(&program, self.custom).map(|()| program)
    }

    fn optimizer(&self, program: &Program<'_>) -> Optimizer<'a> {
        let optimizer = match self.goal {
            None if self.ram.or(self.flash).is_none() => Optimizer::as_recorded(program),
            goal => Optimizer::new(goal.unwrap_or_default()),
        };
        let optimizer = optimizer.isa(self.isa).custom_operators(self.custom);
        self.flash
            .into_iter()
            .fold(self.ram.into_iter().fold(optimizer, Optimizer::ram), Optimizer::flash)
    }

    /// Whether a goal or a budget was named.
    pub fn has_aim(&self) -> bool {
        self.goal.is_some() || self.ram.or(self.flash).is_some()
    }

    /// The program for this core, changed only if it was optimized for another.
    pub fn laid_out(&self, bytes: &AlignedBytes) -> Result<AlignedBytes, String> {
        self.open(bytes)?;
        let rewritten = lay_out_for(bytes, self.isa, self.custom).map_err(|it| it.to_string())?;
        Ok(rewritten.unwrap_or_else(|| bytes.clone()))
    }

    /// The program after the optimizer. Without an aim, one that is optimized already stays as it is;
    /// and so does one with several banks, whose sizes its author has chosen.
    fn optimized(
        &self,
        bytes: &AlignedBytes,
        warnings: &mut Vec<String>,
    ) -> Result<AlignedBytes, String> {
        let program = self.open(bytes)?;
        if !self.has_aim() && (is_optimized(&program) || self.bank_sizes(&program)?.len() > 1) {
            return self.laid_out(bytes);
        }
        match self.optimizer(&program).optimize(bytes) {
            // This is a limit of the optimizer's, and no fault of the program, which runs as it is.
            Err(error @ Error::TooTangled { .. }) if !self.has_aim() => {
                warnings.push(format!("is not optimized, because {error}"));
                Ok(bytes.clone())
            }
            optimized => optimized.map(|it| it.bytes).map_err(|error| error.to_string()),
        }
    }

    /// What the interpreter needs of each bank. The last is its arena, which also holds shared state.
    pub fn bank_sizes(&self, program: &Program<'_>) -> Result<Vec<usize>, String> {
        let loader = Loader::new(*program, ops::all()).custom_operators(self.custom);
        let needs = loader.requirements(self.isa).map_err(|error| error.to_string())?;
        let last = (0..rushlight::limits::MAX_BANKS).rposition(|bank| needs.bank(bank) > 0);
        let apart = last.filter(|&it| it > 1 || loader.shares_state() != Ok(true)).unwrap_or(0);
        Ok((0..apart).map(|bank| needs.bank(bank)).chain([needs.arena(apart)]).collect())
    }

    /// Optimizes and compiles a program.
    pub fn compile(&self, bytes: &AlignedBytes) -> Result<Prepared, String> {
        let mut warnings = Vec::new();
        // A budget for a model that is fed by rows may be too small for one that is not.
        let whole = Self { ram: self.ram.filter(|_| !self.by_rows), ..*self };
        let optimized = whole.optimized(bytes, &mut warnings)?;
        let program = &self.open(&optimized)?;
        let tables = match self.by_rows {
            true => Ok(self
                .tables_by_rows(bytes)
                .map_err(|it| format!("it cannot take rows, because {it}"))?),
            false => Tables::new(program, self.layout()),
        };
        let engine = match tables {
            Ok(tables) => Engine::Compiled(tables),
            Err(reason) => {
                warnings.push(format!("runs on the interpreter, because {reason}"));
                Engine::Interpreted { reason, bank_sizes: self.bank_sizes(program)? }
            }
        };
        if let Some(budget) = self.ram.filter(|_| self.keeps_outputs_apart) {
            let needed = engine.ram() + engine.sizes(program, self.isa).stack;
            if needed > budget {
                return Err(format!(
                    "no plan fits the budget: with its outputs apart from its inputs, it needs {needed} bytes of RAM"
                ));
            }
        }
        Ok(Prepared { program: optimized, engine, warnings })
    }

    fn layout(&self) -> Layout<'a> {
        let Self { isa, custom, by_rows, keeps_outputs_apart, .. } = *self;
        Layout { isa, custom, by_rows, keeps_outputs_apart }
    }

    fn tables_by_rows(&self, bytes: &AlignedBytes) -> Result<Tables, String> {
        let optimizer = self.optimizer(&self.open(bytes)?).input_by_rows();
        let optimized = optimizer.optimize(bytes).map_err(|error| error.to_string())?;
        Tables::new(&self.open(&optimized.bytes)?, self.layout())
    }
}
