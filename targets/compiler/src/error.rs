//! Why a program cannot be imported or optimized.

use std::fmt;

/// Why a program cannot be imported or optimized. It displays as a sentence that names the cause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The runtime refuses the file.
    #[non_exhaustive]
    Refused {
        /// The runtime's error.
        cause: rushlight::Error,
        /// The same in words, with the program's names.
        description: String,
    },
    /// A TensorFlow Lite model cannot be imported.
    #[non_exhaustive]
    NotImported {
        /// Each cause in words, with the operators that it holds for and what to do.
        causes: Vec<String>,
    },
    /// The goal is a portable file, and the program has a call that only Rushlight runs.
    #[non_exhaustive]
    NotPortable {
        /// The call's operator.
        operator: String,
    },
    /// The tensors do not fit the banks.
    #[non_exhaustive]
    DoesNotFit {
        /// The bytes that they would need in a single bank.
        needed: u64,
    },
    /// No plan keeps to the budgets. These figures are of the one that comes nearest, and as budgets
    /// they can be met.
    #[non_exhaustive]
    OverBudget {
        /// Its bytes of RAM, with the stack.
        ram: usize,
        /// Its bytes of flash: the file and the code.
        file: usize,
    },
    /// A chain's records do not tell what its steps compute, so it cannot be taken apart.
    #[non_exhaustive]
    UnreadableChain {
        /// The method's name.
        method: String,
    },
    /// The optimizer has checked its own result, and found that it is not the same model.
    #[non_exhaustive]
    Miscompiled {
        /// The method's name.
        method: String,
        /// What is wrong, in words.
        finding: String,
    },
    /// The first input is not a tensor that can arrive by rows.
    #[doc(hidden)]
    NoRows,
    /// There are more banks than the program has memory ids for.
    #[non_exhaustive]
    TooManyBanks {
        /// The most that it can use: one, if its methods share state.
        most: usize,
    },
    /// Following a method's tensors through its instructions, or placing them, would take too long.
    #[non_exhaustive]
    TooTangled {
        /// The method's name.
        method: String,
    },
    /// A view may be of either of two constants, which have the same bytes in different dim orders.
    #[non_exhaustive]
    AmbiguousView {
        /// The method's name.
        method: String,
    },
    /// The memory planner refuses a method.
    #[non_exhaustive]
    Plan {
        /// The method's name.
        method: String,
        /// The planner's error.
        cause: rushlight_planner::Error,
    },
}

impl From<rushlight::Error> for Error {
    fn from(cause: rushlight::Error) -> Self {
        Self::Refused { cause, description: cause.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { description, .. } => f.write_str(description),
            Self::NotImported { causes } => {
                write!(f, "the TensorFlow Lite model cannot run: {}", causes.join("; "))
            }
            Self::NotPortable { operator } => write!(
                f,
                "the result cannot be portable, since only Rushlight runs this program's call of \
                 {operator}: start from the file as it was exported, with ExecuTorch's own operators"
            ),
            Self::DoesNotFit { needed } => {
                write!(f, "the tensors do not fit the banks: in one bank they need {needed} bytes")
            }
            Self::OverBudget { ram, file } => write!(
                f,
                "no plan fits the budget: the nearest needs {ram} bytes of RAM and {file} bytes of flash"
            ),
            Self::UnreadableChain { method } => write!(
                f,
                "method {method:?} has a chain whose records do not fit together: start from the file \
                 as it was exported"
            ),
            Self::Miscompiled { method, finding } => write!(
                f,
                "the optimizer's check of its result fails in method {method:?}: {finding}; this is a \
                 fault in Rushlight, so please report it with the model"
            ),
            Self::NoRows => f.write_str(
                "its first input is not a planned tensor of a fixed shape, with 2 to 65,535 rows",
            ),
            Self::TooManyBanks { most: 1 } => {
                f.write_str("a program whose methods share state can use only one bank")
            }
            Self::TooManyBanks { most } => write!(f, "a program can use at most {most} banks"),
            Self::TooTangled { method } => {
                write!(f, "method {method:?} keeps too many tensors for too many instructions")
            }
            Self::AmbiguousView { method } => write!(
                f,
                "method {method:?} views one of two constants that differ only in dim order, and \
                 the file does not tell which: export again with remove_view_copy=False"
            ),
            Self::Plan { method, cause } => write!(f, "method {method:?} has no plan: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
