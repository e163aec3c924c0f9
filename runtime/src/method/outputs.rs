//! Reading a method's outputs, where they lie.

use rushlight_kernels::tensor::Element;

use super::buffers::read;
use super::execute::State;
use crate::format::MethodInfo;
use crate::memory::Frame;
use crate::{Buffer, ErrorKind, Method, Place, Result, Value};

impl Method<'_, '_> {
    /// The outputs of the execution that has just ended.
    pub fn outputs(&self) -> Result<Outputs<'_>> {
        if self.state != State::Finished {
            return Err(ErrorKind::NotFinished.at(self.machine.info.index, Place::Method));
        }
        Ok(Outputs::new(self.machine.frame(), &self.machine.info, &[]))
    }

    /// Any value of the method as it is now, by its index in the file.
    #[doc(hidden)]
    pub fn value(&self, index: u32) -> Result<Value<'_>> {
        let frame = self.machine.frame();
        frame
            .value(index, |tensor| frame.read(tensor))
            .map_err(|kind| kind.at(self.info().index, Place::Value(index)))
    }
}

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
