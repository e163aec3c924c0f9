//! Where a model runs: on the host, on an emulated board or on a chip, behind one interface.
//!
//! Each engine outlives a model that crashes or hangs, and can then load the next.

mod board;
mod chip;
mod compiled;
mod emulator;
mod gpu;
mod host;
mod interface;
mod placement;
mod start;
mod wire;
// The firmware's own `protocol` module.
include!(concat!(env!("OUT_DIR"), "/protocol.rs"));

pub use compiled::{CompiledEngine, Details};
pub use interface::{Engine, Failure, Finished, Stepped, Watcher};
pub use placement::Placement;
