//! Loading and running: a [`Loader`] makes an [`Instance`], which lends its memory to a [`Method`].

mod execute;
mod instance;
mod loader;
#[cfg(feature = "std")]
mod offloaded;
mod ports;
mod site;

pub use execute::{Method, Step};
pub use instance::Instance;
pub use loader::Loader;
pub use ports::Outputs;
pub(crate) use site::{Callee, Site};
