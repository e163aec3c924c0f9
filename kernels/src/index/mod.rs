//! Index arithmetic: which elements an operation visits, apart from what it does with them.

pub mod broadcast;
mod dims;
mod lines;
mod positions;
mod reduction;
mod region;
mod slice;

#[doc(hidden)]
pub use crate::tensor::runs::{Runs, advance, gather_run, scatter_run};
pub use dims::Dims;
pub(crate) use lines::Lines;
pub(crate) use positions::Positions;
pub(crate) use reduction::Extent;
pub use reduction::Reduction;
pub use region::Region;
pub use slice::{Padding, Slice, Span};
