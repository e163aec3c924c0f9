//! What lets one kernel take typed and untyped tensors, and link only the dtypes that they can have.

use super::{DType, DTypes, Element, Layout, Tensor, TensorMut, View, ViewMut};

mod sealed {
    use super::{DType, Layout};

    pub trait Described {
        /// The bits of the dtypes that a value of this type can have.
        const DTYPES: u32;
        fn dtype(&self) -> DType;
        fn layout(&self) -> &Layout;
    }
}
use sealed::Described;

/// An input: a [`View`] links a kernel's code for its own type only, a [`Tensor`] for every dtype.
pub trait AsTensor: Described {
    #[doc(hidden)]
    fn memory(&self) -> &[u8];
}

/// An output: a [`ViewMut`] or a [`TensorMut`], with the same choice as [`AsTensor`].
pub trait AsTensorMut: Described {
    #[doc(hidden)]
    fn memory_mut(&mut self) -> (&mut [u8], &Layout);
}

/// A reference to an untyped tensor that links code for the dtypes in the mask `D` only.
#[derive(Debug)]
pub struct Selected<const D: u32, T>(pub T);

macro_rules! described {
    ($([$($generics:tt)*] $type:ty, $dtypes:expr, |$this:ident| $dtype:expr, $layout:expr;)*) => {$(
        impl<$($generics)*> Described for $type {
            const DTYPES: u32 = $dtypes;

            #[inline]
            fn dtype(&$this) -> DType {
                $dtype
            }

            #[inline]
            fn layout(&$this) -> &Layout {
                $layout
            }
        }
    )*};
}

described! {
    [T: Element] View<'_, T>, DTypes::NONE.with(T::DTYPE).bits(), |self| T::DTYPE, self.layout();
    [T: Element] ViewMut<'_, T>, DTypes::NONE.with(T::DTYPE).bits(), |self| T::DTYPE, self.layout();
    [] Tensor<'_>, DTypes::ALL.bits(), |self| self.dtype(), self.layout();
    [] TensorMut<'_>, DTypes::ALL.bits(), |self| self.dtype(), self.layout();
    [const D: u32] Selected<D, &Tensor<'_>>, D, |self| self.0.dtype(), self.0.layout();
    [const D: u32] Selected<D, &mut TensorMut<'_>>, D, |self| self.0.dtype(), self.0.layout();
}

impl<T: Element> AsTensor for View<'_, T> {
    #[inline]
    fn memory(&self) -> &[u8] {
        bytemuck::must_cast_slice(self.data())
    }
}

impl AsTensor for Tensor<'_> {
    #[inline]
    fn memory(&self) -> &[u8] {
        self.bytes()
    }
}

impl<const D: u32> AsTensor for Selected<D, &Tensor<'_>> {
    #[inline]
    fn memory(&self) -> &[u8] {
        self.0.memory()
    }
}

impl<T: Element> AsTensorMut for ViewMut<'_, T> {
    #[inline]
    fn memory_mut(&mut self) -> (&mut [u8], &Layout) {
        let (data, layout) = self.parts();
        (bytemuck::must_cast_slice_mut(data), layout)
    }
}

impl AsTensorMut for TensorMut<'_> {
    #[inline]
    fn memory_mut(&mut self) -> (&mut [u8], &Layout) {
        self.parts()
    }
}

impl<const D: u32> AsTensorMut for Selected<D, &mut TensorMut<'_>> {
    #[inline]
    fn memory_mut(&mut self) -> (&mut [u8], &Layout) {
        self.0.memory_mut()
    }
}
