//! Elementwise functions with broadcasting, and the copies, casts and fills among them.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::elementwise::encode;
use rushlight_kernels::index::broadcast::common_shape;
use rushlight_kernels::tensor::DType::{self, *};
use rushlight_kernels::tensor::{DTypes, DimOrder, Layout, Scalar, Shape};

use super::stripes::Stripes;
use crate::delegate::gpu::function::{Function, Numbers};
use crate::delegate::gpu::shader::Shader;
use crate::delegate::gpu::stream::{DECLINED, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The dtypes that shaders compute on.
pub const COMPUTED: DTypes = DTypes::of(&[Bool, U8, I8, U16, I16, U32, I32, I64, F16, BF16, F32]);
/// The dtypes that they copy, bit for bit.
pub const MOVED: DTypes = COMPUTED.union(DTypes::of(&[U64, F64, Complex32, Complex64]));

/// An input of a function. It is rounded to the dtype in which the operands meet, unless it is
/// [`unrounded`](Self::unrounded).
#[derive(Clone)]
pub struct Operand {
    source: Source,
    is_rounded: bool,
}

#[derive(Clone)]
enum Source {
    Tensor(Box<Tensor>),
    Scalar(Scalar),
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        Self { source: Source::Tensor(Box::new(tensor.clone())), is_rounded: true }
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(scalar: T) -> Self {
        Self { source: Source::Scalar(scalar.into()), is_rounded: true }
    }
}

impl Operand {
    pub fn unrounded(self) -> Self {
        Self { is_rounded: false, ..self }
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.source {
            Source::Tensor(tensor) => Some(tensor),
            Source::Scalar(_) => None,
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self.source {
            Source::Tensor(_) => None,
            Source::Scalar(scalar) => Some(scalar),
        }
    }

    fn describe(&self, meet: DType) -> Result<Description> {
        let (dtype, offset, scalar) = match &self.source {
            Source::Tensor(tensor) => (tensor.dtype, tensor.offset(), None),
            Source::Scalar(scalar) => {
                let dtype = if meet.is_float() { F32 } else { meet };
                (dtype, 0, Some(bits_of(*scalar, dtype)?))
            }
        };
        DECLINED.unless(COMPUTED.contains(dtype))?;
        Ok(Description {
            scalar: scalar.unwrap_or_default(),
            is_scalar: scalar.is_some().into(),
            dtype: dtype.code().into(),
            meets_in: if self.is_rounded { meet } else { dtype }.code().into(),
            offset,
            padding: [0; 2],
        })
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Description {
    scalar: [u32; 2],
    is_scalar: u32,
    dtype: u32,
    meets_in: u32,
    offset: u32,
    padding: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    stripes: Stripes,
    operands: [Description; 3],
    dtype: u32,
    offset: u32,
}

/// The words of `scalar` as an element of `dtype`.
fn bits_of(scalar: Scalar, dtype: DType) -> Result<[u32; 2]> {
    let cell = encode::<{ MOVED.bits() }>(scalar, dtype)?;
    Ok(bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&cell)[..8]))
}

/// The same bits as integers, which pass through a shader unchanged.
fn as_bits(tensor: &Tensor) -> Result<Tensor> {
    DECLINED.unless(MOVED.contains(tensor.dtype))?;
    Ok(Tensor { dtype: if tensor.words() == 1 { U32 } else { I64 }, ..tensor.clone() })
}

impl Stream {
    /// `function` of up to three operands that meet in the dtype `meet`, as a tensor of `result`.
    pub fn map(
        &self,
        function: Function,
        operands: &[Operand],
        meet: DType,
        result: DType,
    ) -> Result<Tensor> {
        let tensors = || operands.iter().filter_map(Operand::tensor);
        let shape =
            tensors().try_fold(Shape::default(), |all, it| common_shape(&all, it.shape()))?;
        // As in PyTorch, the result lies in memory as its first operand of full size does.
        let out = match tensors().find(|tensor| *tensor.shape() == *shape) {
            Some(tensor) => self.tensor_in(result, &shape, &tensor.dim_order())?,
            None => self.tensor(result, &shape)?,
        };
        self.map_into(function, operands, meet, &out).map(|()| out)
    }

    /// As [`map`](Self::map), all in `float32`.
    pub fn map_f32(&self, function: Function, operands: &[Operand]) -> Result<Tensor> {
        self.map(function, operands, F32, F32)
    }

    fn map_into(
        &self,
        function: Function,
        operands: &[Operand],
        meet: DType,
        out: &Tensor,
    ) -> Result<()> {
        DECLINED.unless(COMPUTED.contains(meet) && COMPUTED.contains(out.dtype))?;
        let absent = Operand::from(0);
        let operands = [0, 1, 2].map(|position| operands.get(position).unwrap_or(&absent));
        let mut descriptions = [Description::default(); 3];
        for (description, operand) in descriptions.iter_mut().zip(operands) {
            *description = operand.describe(meet)?;
        }
        let stripes = Stripes::new(operands.map(Operand::tensor), out)?;

        let only = |dtype: DType| {
            let code = u32::from(dtype.code());
            [meet, out.dtype] == [dtype; 2] && descriptions.iter().all(|it| it.dtype == code)
        };
        let float = meet.is_float() || out.dtype.is_float();
        let numbers = function.variants().iter().copied().find(|numbers| match numbers {
            Numbers::F32 => only(F32),
            Numbers::Floats => float,
            Numbers::U32 => only(U32),
            Numbers::Integers => !float,
        });
        let parameters = Parameters {
            stripes,
            operands: descriptions,
            dtype: out.dtype.code().into(),
            offset: out.offset(),
        };
        let reads = operands.map(|it| self.buffer_of(it.tensor()));
        let shader = Shader::Map(function, numbers.ok_or(DECLINED)?);
        self.dispatch(shader, &parameters, &reads, &[&out.buffer], stripes.threads())
    }

    /// Writes `source`, broadcast and cast, to `out`: a view of a tensor that is being made.
    pub fn copy_into(&self, source: &Tensor, out: &Tensor) -> Result<()> {
        let (source, out) = match source.dtype == out.dtype {
            true => (&as_bits(source)?, &as_bits(out)?),
            false => (source, out),
        };
        self.map_into(Function::Identity, &[source.into()], source.dtype, out)
    }

    /// Writes `value` to all of `out`, which is being made.
    pub fn fill(&self, value: Scalar, out: &Tensor) -> Result<()> {
        let bits: i64 = bytemuck::must_cast(bits_of(value, out.dtype)?);
        let out = as_bits(out)?;
        self.map_into(Function::Identity, &[bits.into()], out.dtype, &out)
    }

    /// `tensor` as `dtype`, dense in a dim order. It is copied only if it is not so already.
    pub fn arrange(&self, tensor: &Tensor, dtype: DType, order: &[u8]) -> Result<Tensor> {
        let dense = Layout::with_dim_order(tensor.shape(), DimOrder::new(order)?)?;
        if tensor.dtype == dtype && tensor.layout.has_dim_order(DimOrder::new(order)?) {
            return Ok(tensor.view(Layout::from_axes(dense.axes(), tensor.layout.offset())?));
        }
        let out = self.tensor_in(dtype, tensor.shape(), order)?;
        self.copy_into(tensor, &out).map(|()| out)
    }

    /// `tensor` in row-major order.
    pub fn contiguous(&self, tensor: &Tensor) -> Result<Tensor> {
        self.arrange(tensor, tensor.dtype, &DimOrder::contiguous(tensor.rank())?)
    }

    /// `tensor` as `dtype`, in any layout.
    pub fn cast(&self, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
        match tensor.dtype == dtype {
            true => Ok(tensor.clone()),
            false => self.arrange(tensor, dtype, &tensor.dim_order()),
        }
    }
}
