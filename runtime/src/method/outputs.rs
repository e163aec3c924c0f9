//! Reading a method's outputs, where they lie.

use rushlight_kernels::tensor::Element;

use crate::format::MethodInfo;
use crate::memory::{Frame, Located};
use crate::{Buffer, ErrorKind, FULL, Place, Result, TensorRef, Value, ops};

/// The outputs of an execution, read where they lie.
#[derive(Clone, Copy)]
pub struct Outputs<'a> {
    frame: Frame<'a>,
    method: &'a MethodInfo<'a>,
    buffers: &'a [Buffer<'a>],
}

impl<'a> Outputs<'a> {
    pub(super) fn new(
        frame: Frame<'a>,
        method: &'a MethodInfo<'a>,
        buffers: &'a [Buffer<'a>],
    ) -> Self {
        Self { frame, method, buffers }
    }

    /// The number of outputs.
    pub fn len(&self) -> usize {
        self.method.output_values().len()
    }

    /// Whether the method returns nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements of a tensor output, in the dim order that the program declares for it.
    pub fn get<T: Element>(&self, index: usize) -> Result<&'a [T]> {
        match self.value(index)? {
            Value::Tensor(tensor) if tensor.info.dtype == T::DTYPE => Ok(tensor.data()?),
            _ => Err(ErrorKind::WrongType.at(self.method.index, Place::Output(index as u32))),
        }
    }

    /// An output of any kind; a tensor comes with its current shape.
    pub fn value(&self, index: usize) -> Result<Value<'a>> {
        let value = self.method.output_values().get(index).ok_or(ErrorKind::NoSuchPort);
        value
            .and_then(|&value| {
                self.frame.value(value, |tensor| read(&self.frame, self.buffers, tensor))
            })
            .map_err(|kind| kind.at(self.method.index, Place::Output(index as u32)))
    }
}

impl core::fmt::Debug for Outputs<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_list().entries((0..self.len()).map(|index| self.value(index))).finish()
    }
}

/// A tensor's elements, from the instance's memory or from a caller's buffer.
pub(super) fn read<'a>(
    frame: &Frame<'a>,
    buffers: &'a [Buffer<'a>],
    tensor: &Located<'a>,
) -> ops::Result<TensorRef<'a>> {
    if !FULL {
        return frame.read(tensor);
    }
    let mut sources =
        buffers.iter().map(|buffer| core::slice::from_ref(&buffer.fragment)).chain([frame.memory]);
    sources
        .find_map(|memory| Frame { memory, ..*frame }.read(tensor).ok())
        .ok_or(ErrorKind::NoStorage)
}
