//! Loading and running: a [`Loader`] makes an [`Instance`], which lends its memory to a [`Method`].

mod buffers;
mod chain;
mod decoded;
mod execute;
mod inputs;
mod instance;
mod loader;
#[cfg(feature = "std")]
mod offloaded;
mod outputs;
mod rehearsal;
mod site;

pub(crate) use decoded::Decoded;
pub use execute::{Method, Step};
pub use instance::Instance;
pub use loader::Loader;
pub use outputs::Outputs;
pub(crate) use site::{Callee, Site};
