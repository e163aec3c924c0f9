//! What the loader verifies, beyond the structure that [`Program::parse`](crate::Program::parse)
//! has: each call against the operator table, the views, and whether methods share state.

mod calls;
mod sharing;
mod views;

pub use calls::calls;
pub use sharing::shares_state;
pub use views::views;
