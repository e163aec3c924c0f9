//! Index arithmetic: which elements an operation visits, apart from what it does with them.

mod runs;

#[doc(hidden)]
pub use runs::{Runs, advance, gather_run, scatter_run};
