//! The operator table, and how to add to it.
//!
//! A program runs with the table that its caller passes, so the linker drops every other operator.
//! An operator of the caller's own is declared as the built-in ones are: it checks its arguments,
//! sizes its output, then computes.
//!
//! ```
//! use rushlight::ops::{Call, Kind, Operator, Result};
//!
//! /// `my::scale.out(Tensor x, float factor, *, Tensor(a!) out)`
//! fn scale(call: &mut Call<'_>) -> Result<()> {
//!     let (x, factor) = (call.tensor(0)?.view::<f32>()?, call.float(1)? as f32);
//!     let mut out = call.out(x.shape())?;
//!     out.view_mut::<f32>()?.fill_from(x.iter().map(|value| value * factor));
//!     Ok(())
//! }
//!
//! const CUSTOM: &[Operator] =
//!     &[Operator::new("my::scale.out", &[Kind::Tensor, Kind::Float, Kind::Out], scale)];
//! ```

mod args;
pub(crate) mod aten;
mod call;
mod cortex_m;
pub(crate) mod decoder;
mod family;
mod general;
mod legacy;
mod operator;
mod output;
mod prim;
mod quantized;
mod rushlight;
mod scratch;
mod table;

pub use args::{Args, Ints};
pub use call::Call;
pub(crate) use call::{Effect, Part};
#[doc(hidden)]
pub use operator::Overlap;
pub use operator::{Kind, Operator};
pub use output::Output;
pub(crate) use prim::COPY_INDEX;
#[doc(hidden)]
pub use rushlight::chain;
pub use table::all;
#[doc(hidden)]
pub use table::select;

/// The result of an operator. The runtime adds the place to its error.
pub type Result<T> = core::result::Result<T, crate::ErrorKind>;
