//! What `rushlight library` writes for C.

pub mod arduino;
pub mod contents;
mod frames;
mod functions;
pub mod guard;
pub mod header;
pub mod model;
pub mod object;
pub mod specialize;
pub mod stack;
pub mod syntax;
pub mod target;
mod xtensa;
