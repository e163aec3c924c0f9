//! What an operator is given on the GPU. Scalars and lists are read as on the CPU.

use std::cell::RefCell;
use std::ops::Deref;

use rushlight_kernels::tensor::{DType, Layout};

use super::kernels::Operand;
use super::mirror::Mirror;
use super::stream::{DECLINED, Stream};
use super::tensor::{Output, Tensor};
use crate::format::Entry;
use crate::memory::{Fragment, Frame};
use crate::ops::{Args, Result};
use crate::{ErrorKind, TensorInfo};

pub type Outputs = Result<Vec<Output>>;
pub type Run = fn(&Call<'_>) -> Outputs;
/// Operators, each with all the names under which programs call it.
pub type Table = &'static [(&'static [&'static str], Run)];

/// The outputs of an operator that has one.
pub fn only(tensor: Tensor) -> Outputs {
    Ok(vec![tensor.into()])
}

/// One call of an operator. It dereferences to its [`Args`], which hold no tensor's elements.
pub struct Call<'a> {
    pub gpu: &'a Stream,
    pub(super) args: Args<'a>,
    pub(super) frame: &'a Frame<'a>,
    /// The value indices of the arguments, and of the tensors that are written.
    pub(super) indices: &'a [u32],
    pub(super) written: &'a [u32],
    pub(super) memory: RefCell<(&'a mut Mirror, Vec<Fragment<'a>>)>,
}

impl<'a> Deref for Call<'a> {
    type Target = Args<'a>;

    fn deref(&self) -> &Args<'a> {
        &self.args
    }
}

impl Call<'_> {
    fn index(&self, position: usize) -> Result<u32> {
        self.indices.get(position).copied().ok_or(ErrorKind::ArgumentCount)
    }

    fn read(&self, index: u32) -> Result<Tensor> {
        let tensor = self.frame.tensor(index)?;
        if tensor.info.numel() == 0 {
            let (buffer, layout) = (self.gpu.placeholder().clone(), tensor.info.layout()?);
            return Ok(Tensor { buffer, dtype: tensor.info.dtype, layout });
        }
        let (mirror, host) = &mut *self.memory.borrow_mut();
        mirror.read(self.gpu, host, &tensor)
    }

    /// A tensor, on the GPU. An empty one is declined: it has edge cases, and no work to speed up.
    pub fn tensor(&self, position: usize) -> Result<Tensor> {
        let tensor = self.read(self.index(position)?)?;
        DECLINED.unless(tensor.numel() > 0).map(|()| tensor)
    }

    /// A `Tensor[]`, whose items may be empty.
    pub fn tensors(&self, position: usize) -> Result<Vec<Tensor>> {
        match self.frame.values.get(self.index(position)?)? {
            Entry::TensorList(items) => items.iter().map(|&index| self.read(index)).collect(),
            _ => Err(ErrorKind::ArgumentKind),
        }
    }

    /// A tensor or a scalar.
    pub fn operand(&self, position: usize) -> Result<Operand> {
        match self.frame.values.get(self.index(position)?)? {
            Entry::Tensor(_) => Ok((&self.tensor(position)?).into()),
            _ => Ok(self.scalar(position)?.into()),
        }
    }

    /// The dtype and dim order that the program gives output number `index`.
    pub fn output(&self, index: usize) -> Result<TensorInfo<'_>> {
        Ok(self.frame.tensor(*self.written.get(index).ok_or(ErrorKind::ArgumentCount)?)?.info)
    }

    /// A tensor of `shape` that holds anything, with the first output's dtype and dim order.
    pub fn allocate(&self, shape: &[usize]) -> Result<Tensor> {
        let out = self.output(0)?;
        self.gpu.tensor_in(out.dtype, shape, out.dim_order)
    }

    /// `U32` indices or counts as output number `index`, which is `I32` or `I64`.
    pub fn indices(&self, index: usize, indices: Tensor) -> Result<Output> {
        Ok(match self.output(index)?.dtype {
            // No tensor on the GPU has 2^31 elements.
            DType::I32 => Tensor { dtype: DType::I32, ..indices }.into(),
            _ => Output::LowWords(indices),
        })
    }

    /// Output number `index` with the shape `[0]`, as PyTorch gives one that is not asked for.
    pub fn unwanted(&self, index: usize) -> Result<Output> {
        let (buffer, dtype) = (self.gpu.placeholder().clone(), self.output(index)?.dtype);
        Ok(Tensor { buffer, dtype, layout: Layout::contiguous(&[0])? }.into())
    }
}
