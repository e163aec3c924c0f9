//! Estimates cycles, so that the search can weigh them against RAM and flash.
//!
//! This code only counts: an estimate is a list of terms, such as the turns of a loop, with how often each
//! happens. `costs.csv` has the cycles of each term on each instruction set, and `scripts/fit-costs` writes
//! it. The counts of the kernels of chains are in `kernel`. Those of all other calls are here.

mod calls;
mod copies;
mod floats;
mod integers;
mod operands;
mod table;
mod vector_sums;
mod work;

use rushlight::Isa;

pub use self::calls::{parts as call_parts, reading};
pub use self::copies::strided_copy;
pub use self::table::{Costs, Estimate};
pub use self::vector_sums::{Scales, linear_products, narrowing, parts, pixel_narrowing, products};
pub use self::work::{cut_alike, padded_pixels, taps_inside, when};

impl Costs {
    /// Starting and ending an execution.
    pub(crate) fn execution(self) -> Estimate {
        self.of(if self.is_compiled { "compiled" } else { "interpreter" }, &[("executions", 1)])
    }

    /// Going on with a compiled model that has stopped after a step, as it does for the fitter.
    pub fn resuming(self) -> Estimate {
        self.of("compiled", &[("resumptions", 1)])
    }

    /// Starting a chain.
    pub(crate) fn entering(self) -> Estimate {
        self.interpreting(&[("chains", 1)])
    }

    /// A chain's move of so many bytes.
    pub(crate) fn moving(self, len: usize) -> Estimate {
        self.of(
            "move",
            &[("start", 1), ("bytes", len), ("ragged bytes", when(!len.is_multiple_of(4), len))],
        )
    }
}

// The search takes the cycles below. They are the interpreter's, so that a plan keeps its promises
// however it is run.

/// Starting a chain.
pub fn entering(isa: Isa) -> u64 {
    Costs::interpreted(isa).entering().cycles()
}

/// A chain's move of so many bytes.
pub fn copy(len: usize, isa: Isa) -> u64 {
    Costs::interpreted(isa).moving(len).cycles()
}

/// A call that copies so many bytes which do not lie in one piece.
pub fn gather(bytes: u64, isa: Isa) -> u64 {
    copies::gather(Costs::interpreted(isa), bytes as usize).cycles()
}

/// A call that moves so many bytes within a line buffer.
pub fn move_call(bytes: u64, isa: Isa) -> u64 {
    copies::move_call(Costs::interpreted(isa), bytes as usize).cycles()
}
