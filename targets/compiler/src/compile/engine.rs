//! What runs a model in firmware.

use rushlight::{Isa, Loader, Program, ops};

use super::Tables;
use crate::sizes::{Linked, Runner, Sizes};

/// What runs a model.
pub enum Engine {
    /// These, with no interpreter.
    Compiled(Tables),
    /// The interpreter.
    Interpreted {
        /// It completes the sentence "It needs the interpreter, because …".
        reason: String,
        /// The bytes of each bank. The last is the arena.
        bank_sizes: Vec<usize>,
    },
}

impl Engine {
    /// Its tables, if it is compiled.
    pub fn tables(&self) -> Option<&Tables> {
        if let Self::Compiled(tables) = self { Some(tables) } else { None }
    }

    /// The bytes of each bank, and then of any state.
    pub fn bank_sizes(&self) -> &[usize] {
        match self {
            Self::Compiled(tables) => &tables.bank_sizes,
            Self::Interpreted { bank_sizes, .. } => bank_sizes,
        }
    }

    /// The bytes of all its memory, without the stack.
    pub fn ram(&self) -> usize {
        self.bank_sizes().iter().sum()
    }

    /// The bytes of flash that the model takes without code: its tables, or else the `files` that the interpreter reads.
    pub fn stored(&self, files: usize) -> usize {
        self.tables().map_or(files, |it| size_of_val(&*it.words))
    }

    /// The stack and the code that running `program` takes on a board.
    pub fn sizes(&self, program: &Program<'_>, isa: Isa) -> Sizes {
        let linked = match self.tables() {
            Some(Tables { loops, calls, dtypes, .. }) => Linked {
                kinds: loops.iter().copied().collect(),
                calls: calls.iter().copied().collect(),
                dtypes: *dtypes,
                runner: Runner::Executor,
            },
            None => {
                let needs = Loader::new(*program, ops::all()).requirements(isa);
                // With custom operators there are no requirements, and any call may be slow.
                let has_slow_call = needs.map_or(true, |it| it.has_slow_call());
                Linked::of(program, has_slow_call, Runner::FullInterpreter)
            }
        };
        linked.sizes(isa)
    }
}
