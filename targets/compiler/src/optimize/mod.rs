//! A program in, an equivalent program out.

mod assemble;
mod goal;
mod optimizer;
mod other_core;
mod read_back;
mod report;
mod search;
mod trial;
mod variant;

pub use goal::Goal;
pub use optimizer::Optimizer;
pub(crate) use optimizer::is_optimized;
pub use other_core::lay_out_for;
pub use report::{Footprint, LeftAlone, Optimized};
