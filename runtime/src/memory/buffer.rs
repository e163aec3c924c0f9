//! The caller's own memory as an input or output.

use rushlight_kernels::tensor::{DType, Element};

use super::{Fragment, Memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Input,
    Output,
}

/// Memory of the caller's, such as a DMA buffer, that an unplanned input or output lies in for one
/// [execution](crate::Method::execute_with). Elements are in the program's dim order.
#[derive(Debug)]
pub struct Buffer<'a> {
    pub(crate) direction: Direction,
    pub(crate) port: usize,
    pub(crate) dtype: DType,
    pub(crate) fragment: Fragment<'a>,
}

impl<'a> Buffer<'a> {
    /// Input number `index` is read from `data`.
    pub fn input<T: Element>(index: usize, data: &'a [T]) -> Self {
        Self::new::<T>(Direction::Input, index, Memory::Shared(bytemuck::must_cast_slice(data)))
    }

    /// Output number `index` is written to `data`, which has room for its largest size.
    pub fn output<T: Element>(index: usize, data: &'a mut [T]) -> Self {
        Self::new::<T>(
            Direction::Output,
            index,
            Memory::Exclusive(bytemuck::must_cast_slice_mut(data)),
        )
    }

    fn new<T: Element>(direction: Direction, port: usize, memory: Memory<'a>) -> Self {
        Self { direction, port, dtype: T::DTYPE, fragment: Fragment { start: 0, memory } }
    }
}
