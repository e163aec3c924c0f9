//! ExecuTorch's files, read in place.
//!
//! A file's offsets are checked as it is opened, and no reader leaves it. Field numbers follow
//! `program.fbs`, `flat_tensor.fbs` and `bundled_program_schema.fbs` of ExecuTorch 1.6.

mod bundle;
pub mod checksum;
mod container;
mod data;
mod flatbuffer;
mod fuel;
mod instruction;
mod method;
pub mod notes;
mod parse;
mod payload;
mod program;
mod schema;
mod structure;
mod value;

pub use bundle::{Bundle, Case, Suite};
pub use flatbuffer::Long;
pub(crate) use fuel::Fuel;
pub use instruction::Instruction;
pub use method::{MethodInfo, OperatorName};
pub use payload::Payload;
pub use program::Program;
pub(crate) use structure::Plain;
pub use value::{Allocation, Entry, Tag, TensorEntry, Values};

/// A name from a file; one that is not UTF-8 reads as the replacement character.
fn text(bytes: &[u8]) -> &str {
    core::str::from_utf8(bytes).unwrap_or("\u{fffd}")
}
