//! Moves runs of any dtype to and from a small buffer of the type that a kernel computes in.
//!
//! A kernel so needs code for each compute type only, not for each combination of dtypes.

use super::runs::{gather_run, scatter_run};
use super::{DType, Element, cast_elements, cast_elements_mut};
use crate::{Result, dispatch};

/// Elements in a conversion buffer: enough to hide the indirect call, little enough for the stack.
pub const CHUNK: usize = if cfg!(target_os = "none") { 32 } else { 256 };

/// `(bytes, start, stride, buffer)`: fills the buffer from a run. Offsets count elements.
pub type Load<C> = fn(&[u8], usize, isize, &mut [C]);
/// `(buffer, bytes, start, stride)`: writes the buffer to a run. Offsets count elements.
pub type Store<C> = fn(&[C], &mut [u8], usize, isize);

/// The function that reads `dtype` as `C`, if `dtype` is in the mask `D`.
pub fn loader<const D: u32, C: Element>(dtype: DType) -> Result<Load<C>> {
    dispatch!(D, dtype, T in real => Ok(load::<T, C> as Load<C>))
}

/// The function that writes `C` as `dtype`, if `dtype` is in the mask `D`.
pub fn storer<const D: u32, C: Element>(dtype: DType) -> Result<Store<C>> {
    dispatch!(D, dtype, T in real => Ok(store::<C, T> as Store<C>))
}

pub(crate) fn load<T: Element, C: Element>(
    bytes: &[u8],
    start: usize,
    stride: isize,
    buffer: &mut [C],
) {
    gather_run(cast_elements::<T>(bytes).unwrap_or_default(), start, stride, buffer, T::cast);
}

pub(crate) fn store<C: Element, T: Element>(
    buffer: &[C],
    bytes: &mut [u8],
    start: usize,
    stride: isize,
) {
    scatter_run(buffer, cast_elements_mut::<T>(bytes).unwrap_or_default(), start, stride, C::cast);
}

/// Gives each of `values` the value that it would have after a cast to `T`.
pub(crate) fn round<T: Element, C: Element>(values: &mut [C]) {
    values.iter_mut().for_each(|value| *value = value.cast::<T>().cast());
}
