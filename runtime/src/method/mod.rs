//! Loading and running: a [`Loader`] makes an [`Instance`], which lends its memory to a [`Method`].

mod decoded;
mod execute;
mod instance;
mod loader;
#[cfg(feature = "std")]
mod offloaded;
mod ports;
mod site;

pub(crate) use decoded::Decoded;
pub use execute::{Method, Step};
pub use instance::Instance;
pub use loader::Loader;
pub use ports::Outputs;
pub(crate) use site::{Callee, Site};
