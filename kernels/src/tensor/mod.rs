//! Tensors over borrowed memory.
//!
//! A [`Layout`] says where each element lies. [`View`] and [`ViewMut`] lay one over a typed slice;
//! [`Tensor`] and [`TensorMut`] lay one over bytes and carry their [`DType`] at run time. Holding
//! any of the four proves that every element of the layout lies inside the memory.
//!
//! ```
//! use rushlight_kernels::tensor::{DimOrder, Layout, View};
//!
//! // A 2 x 3 matrix stored column by column.
//! let layout = Layout::with_dim_order(&[2, 3], DimOrder::new(&[1, 0])?)?;
//! let matrix = View::with_layout(&[1, 4, 2, 5, 3, 6], layout)?;
//! assert_eq!(matrix.get(&[1, 0])?, 4);
//! assert!(matrix.iter().eq([1, 2, 3, 4, 5, 6]));
//! # Ok::<(), rushlight_kernels::Error>(())
//! ```

#[doc(hidden)]
pub mod convert;
mod dim_order;
mod dtype;
mod element;
mod erased;
pub(crate) mod index_type;
mod layout;
mod operand;
pub(crate) mod random;
pub(crate) mod runs;
mod scalar;
mod shape;
mod view;

pub use dim_order::DimOrder;
pub use dtype::{DType, DTypes};
pub use element::{Bool, Element};
pub use erased::{Tensor, TensorMut};
#[doc(hidden)]
pub use erased::{TensorSlot, cast_elements, cast_elements_mut};
pub use half::{bf16, f16};
pub use layout::Layout;
#[doc(hidden)]
pub use operand::Selected;
pub use operand::{AsTensor, AsTensorMut};
pub use scalar::Scalar;
pub use shape::{MAX_RANK, Shape, resolve_dim};
pub use view::{View, ViewMut};
