//! The code and the stack that a model takes, before there is any machine code to look at.
//!
//! `rushlight code-sizes` reads them off the code for each instruction set, and writes the [`TABLES`]. Code
//! that several parts share is counted once. A table has these lines:
//!
//! ```text
//! shared BOARD BYTES ...         for each of the COLUMNS, the sizes of up to 64 pieces of shared code
//! PART STACK/BYTES/PIECES ...    for each of the COLUMNS: its stack, its own code, and a bit for each piece
//! ```

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::LazyLock;

use rushlight::format::Instruction;
use rushlight::tensor::DType::{Bool, F32, I8, I16, I32, I64, U8};
use rushlight::tensor::DTypes;
use rushlight::{Isa, Program, ops};
use rushlight_kernels::chain::Kind;

use crate::graph::BORROWING_VIEW;
use crate::selection::{chain_at, dtypes_of};

/// The instruction sets of a table, in its order.
pub const COLUMNS: [Isa; 7] =
    [Isa::Armv6m, Isa::Armv7m, Isa::Dsp, Isa::Helium, Isa::Rv32, Isa::Rv32Vector, Isa::Xtensa];

/// The name of each table, the dtypes that its operators have code for, and its text. The first has the
/// kernels of chains, and the interpreter without `full`. The others have the operators, and the last the full interpreter.
pub const TABLES: [(&str, DTypes, &str); 4] = [
    ("loops", DTypes::of(&[]), include_str!("loops.txt")),
    ("float32", DTypes::of(&[F32, I64]), include_str!("float32.txt")),
    ("int8", DTypes::of(&[I8, I16, I32, F32, U8, Bool]), include_str!("int8.txt")),
    ("all", DTypes::ALL, include_str!("all.txt")),
];

/// An operator that a compiled model calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DirectCall {
    /// A built-in operator's name.
    pub name: &'static str,
    /// Whether it needs the slow path of an int8 operator.
    pub is_general: bool,
}

impl DirectCall {
    /// The function of the runtime's `DirectCall` that makes it.
    pub fn constructor(&self) -> &'static str {
        if self.is_general { "general" } else { "plain" }
    }
}

/// A part of a model's code that has a line in a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// What a compiled model takes beside the kernel or the call that is running.
    Executor,
    /// Likewise an interpreted one.
    Interpreter,
    /// A kernel of a chain.
    Loop(Kind),
    /// A compiled model's call of an operator.
    Call(DirectCall),
    /// The operator of that name, as the interpreter calls it.
    Operator(&'static str),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Executor => f.write_str("executor"),
            Self::Interpreter => f.write_str("interpreter"),
            Self::Loop(kind) => f.write_str(kind.name()),
            Self::Call(call) => write!(f, "{}/{}", call.constructor(), call.name),
            Self::Operator(name) => write!(f, "operator/{name}"),
        }
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// An upper bound, in a build with the manual's settings.
    pub stack: usize,
    /// An estimate, without `memcpy` and the compiler's helpers, which firmware has anyway.
    pub code: usize,
}

/// One column of a table.
#[derive(Default)]
struct Column {
    pieces: Vec<usize>,
    /// Each part's stack and own code, and its pieces.
    parts: HashMap<&'static str, (Sizes, u64)>,
}

static PARSED: LazyLock<[[Column; COLUMNS.len()]; TABLES.len()]> = LazyLock::new(|| {
    TABLES.map(|(_, _, text)| {
        let mut columns: [Column; COLUMNS.len()] = Default::default();
        let (shared, parts): (Vec<_>, _) = text.lines().partition(|it| it.starts_with("shared "));
        for (column, line) in columns.iter_mut().zip(shared) {
            column.pieces = line.split(' ').skip(2).filter_map(|it| it.parse().ok()).collect();
        }
        for (name, cells) in parts.into_iter().filter_map(|line| line.split_once(' ')) {
            let cells = cells.split(' ').filter_map(|cell| {
                let [stack, code, pieces] = Vec::from_iter(cell.split('/')).try_into().ok()?;
                let sizes = Sizes { stack: stack.parse().ok()?, code: code.parse().ok()? };
                Some((sizes, u64::from_str_radix(pieces, 16).ok()?))
            });
            columns
                .iter_mut()
                .zip(cells)
                .for_each(|(column, cell)| _ = column.parts.insert(name, cell));
        }
        columns
    })
});

impl Column {
    /// The most stack of any of these parts, and the code of all. One without a line, such as a kernel that
    /// has not been measured yet, has the most stack of the table.
    fn sum<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Sizes {
        let (mut sum, mut shared) = (Sizes::default(), 0);
        for part in parts {
            let (own, pieces) = self.parts.get(&*part.to_string()).copied().unwrap_or_else(|| {
                let stack = self.parts.values().map(|it| it.0.stack).max().unwrap_or(0);
                (Sizes { stack, code: 0 }, 0)
            });
            (sum.stack, sum.code, shared) =
                (sum.stack.max(own.stack), sum.code + own.code, shared | pieces);
        }
        let pieces = self.pieces.iter().enumerate().filter(|(bit, _)| shared >> bit & 1 != 0);
        Sizes { code: sum.code + pieces.map(|(_, bytes)| bytes).sum::<usize>(), ..sum }
    }
}

/// What runs a model.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Runner {
    /// That of a compiled model.
    #[default]
    Executor,
    /// The interpreter without the runtime's feature `full`.
    LeanInterpreter,
    /// The interpreter with it.
    FullInterpreter,
}

/// The code that a model links.
#[derive(Default)]
pub struct Linked {
    /// The kernels of its chains.
    pub kinds: BTreeSet<Kind>,
    /// Its other operators.
    pub calls: BTreeSet<DirectCall>,
    /// A mask of the dtypes that those need code for.
    pub dtypes: u32,
    /// What runs it.
    pub runner: Runner,
}

impl Linked {
    /// For a verified program, which may have a call that needs an operator's slow path. The caller's own
    /// operators are left out.
    pub fn of(program: &Program<'_>, has_slow_call: bool, runner: Runner) -> Self {
        let mut linked = Self { dtypes: dtypes_of(program), runner, ..Self::default() };
        for method in program.methods() {
            let mut called = BTreeSet::new();
            for index in 0..method.instruction_count() {
                match (chain_at(program, &method, index), method.instruction(index)) {
                    (Some(chain), _) => linked.kinds.extend(chain.kinds()),
                    _ if runner == Runner::Executor && method.is_idle(index) => {}
                    (_, Ok(Instruction::Kernel { operator, .. })) => _ = called.insert(operator),
                    _ => {}
                }
            }
            let names = called.into_iter().filter_map(|it| method.operator(it).ok());
            let operators =
                names.filter_map(|name| ops::all().iter().find(|it| name.is(it.name())));
            linked.calls.extend(operators.filter(|it| it.name() != BORROWING_VIEW).map(|it| {
                DirectCall { name: it.name(), is_general: has_slow_call && it.has_slow_path() }
            }));
        }
        linked
    }

    /// Its stack has an eighth to spare, since another core or firmware gets other frames. An instruction
    /// set without a column has the largest figures of the others.
    pub fn sizes(&self, isa: Isa) -> Sizes {
        let columns =
            (0..COLUMNS.len()).filter(|&at| COLUMNS[at] == isa || !COLUMNS.contains(&isa));
        let all = Vec::from_iter(columns.map(|column| self.in_column(column)));
        let most = |field: fn(&Sizes) -> usize| all.iter().map(field).max().unwrap_or(0);
        Sizes { stack: (most(|it| it.stack) * 9 / 8).next_multiple_of(8), code: most(|it| it.code) }
    }

    fn in_column(&self, column: usize) -> Sizes {
        let has_dtypes = |(_, dtypes, _): &(_, DTypes, _)| self.dtypes & !dtypes.bits() == 0;
        let table = 1 + TABLES[1..].iter().position(has_dtypes).unwrap_or(TABLES.len() - 2);
        let [loops, own, all] = [0, table, TABLES.len() - 1].map(|table| &PARSED[table][column]);
        // Each table counts the executor's code, and what the other parts share with it.
        let beside_executor = |table: &Column, parts: Vec<Part>| {
            let [with, alone] =
                [&parts[..], &[]].map(|it| table.sum(it.iter().chain([&Part::Executor])));
            Sizes { stack: table.sum(&parts).stack, code: with.code - alone.code }
        };
        let kernels = beside_executor(loops, self.kinds.iter().copied().map(Part::Loop).collect());
        let calls = beside_executor(own, self.calls.iter().copied().map(Part::Call).collect());
        let (caller, stack) = if self.runner != Runner::Executor {
            let chain = self.kinds.first().map(|_| ops::chain::NAME);
            let names = self.calls.iter().map(|call| call.name).chain(chain);
            (
                if self.runner == Runner::LeanInterpreter { loops } else { all }
                    .sum([&Part::Interpreter]),
                all.sum(&Vec::from_iter(names.map(Part::Operator))).stack,
            )
        } else {
            let table = if self.calls.is_empty() { loops } else { own };
            (table.sum([&Part::Executor]), kernels.stack.max(calls.stack))
        };
        Sizes { stack: caller.stack + stack, code: caller.code + kernels.code + calls.code }
    }
}
