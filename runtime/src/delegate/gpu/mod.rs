//! Runs parts of stock programs on the host's GPU, through `wgpu`.
//!
//! Each layer uses only those listed below it.
//!
//! | Module | Job |
//! |---|---|
//! | `offload`, `claims` | which instructions run on the GPU, and what happens around each |
//! | `probe` | timing both sides |
//! | `ops`, `call` | argument binding, as [`crate::ops`] is for the CPU |
//! | `mirror` | which bytes of the instance's memory are on the GPU |
//! | `kernels`, `shader`, `function`, `fold`, `wgsl` | tensors in, dispatches of WGSL out |
//! | `transfer` | uploads and downloads |
//! | `stream`, `buffers`, `copy`, `serial`, `device` | submission, memory and errors: all that touches `wgpu` |
//! | `cost` | whether work pays on the GPU, given its paces |
//!
//! A kernel writes only new buffers, so an operator can give up at any point. The CPU then runs the
//! instruction, and is also the one to report an argument that is wrong.

mod buffers;
mod call;
mod claims;
mod copy;
mod cost;
mod device;
mod fold;
mod function;
mod kernels;
mod mirror;
mod offload;
mod ops;
mod probe;
mod serial;
mod shader;
mod stream;
mod tensor;
mod transfer;
mod wgsl;

pub use device::Gpu;
pub(crate) use offload::Offload;
pub use stream::GpuActivity;
