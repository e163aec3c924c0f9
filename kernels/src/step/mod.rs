//! What the executor of a chain gives a kernel: a step's stored records, its constants and its memory.

mod constants;
mod context;
mod memory;
mod record;
mod recurrent;

pub use constants::StoredConstants;
pub(crate) use constants::{take, take_one};
pub(crate) use context::{Findings, Step, band_window};
pub use memory::Banks;
pub(crate) use memory::{BANKS, Elements, Operands, Places};
pub(crate) use memory::{typed, typed_mut};
pub use record::{Header, LayerRecord, MoveRecord, OFFSET_BITS, StepRecord, Widths};
