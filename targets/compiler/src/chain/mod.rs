//! Between the steps of a graph and the calls of `rushlight::chain.v1` that a file holds.

mod constants;
mod raise;
mod store;

pub use constants::Constants;
pub use raise::{StepEstimates, join_raised, raise};
pub use store::{moves, store};
