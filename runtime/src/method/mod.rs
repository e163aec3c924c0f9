//! Loading and running: a [`Loader`] makes an [`Instance`], which lends its memory to a [`Method`].

mod buffers;
mod chain;
mod decoded;
mod execute;
mod inputs;
mod instance;
mod loader;
mod machine;
mod needs;
#[cfg(feature = "std")]
mod offloaded;
mod outputs;
mod parked;
mod rehearsal;
mod requirements;
mod unfinished;

use decoded::Decoded;
pub use execute::{Method, Step};
pub use instance::Instance;
pub use loader::Loader;
pub use outputs::Outputs;
pub(crate) use parked::Parked;
pub use requirements::Requirements;
