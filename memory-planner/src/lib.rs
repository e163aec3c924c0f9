//! Gives every buffer of a program a bank and an offset, in as few bytes as it can find.
//!
//! The planner knows sizes, alignments, lifetimes, aliases, allowed overlaps and banks, and
//! nothing of tensors. It needs no heap and does not recurse: the caller lends it a workspace.
//! The same problem and [`Effort`] give the same plan on every machine, and [`plan`] returns only
//! plans that [`check`] has accepted.
//!
//! ```
//! use rushlight_planner::{Bank, Buffer, Effort, Overlap, Placement, Problem, plan, workspace_len};
//!
//! // Two layers, at times 1 and 2. Each may write over the input rows that it is done with.
//! let buffers = [Buffer::new(800, 0..2), Buffer::new(800, 1..3), Buffer::new(800, 2..4)];
//! let overlaps = [Overlap::starts_before(1, 0, 80), Overlap::starts_before(2, 1, 80)];
//! let banks = [Bank::new(1024), Bank::new(65_536)];
//! let problem = Problem::new(&buffers).with_overlaps(&overlaps).with_banks(&banks);
//!
//! let mut workspace = [0; workspace_len(3, 2, Effort::DEFAULT)];
//! let mut placements = [Placement::default(); 3];
//! let plan = plan(&problem, Effort::DEFAULT, &mut workspace, &mut placements)?;
//!
//! assert_eq!(placements.map(|placement| placement.offset), [160, 80, 0]);
//! assert_eq!((plan.peak(0), plan.peak(1)), (960, 0));
//! # Ok::<(), rushlight_planner::Error>(())
//! ```

#![no_std]

mod aliases;
mod bound;
mod check;
mod effort;
mod error;
mod first_fit;
mod gaps;
mod greedy;
mod lifetimes;
mod limits;
mod model;
mod planner;
mod problem;
mod search;
mod sort;
mod workspace;

pub use check::check;
pub use effort::Effort;
pub use error::Error;
pub use limits::{MAX_BANKS, MAX_BUFFERS, MAX_BYTES};
pub use planner::{Plan, lower_bound, plan, workspace_len};
pub use problem::{Bank, Buffer, Overlap, Placement, Problem};
