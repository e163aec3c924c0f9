//! What a layer computes, whichever operator it came from. Nothing here says how it is stored or run.

use std::mem::swap;
use std::sync::Arc;

use rushlight_kernels::kernel::float::Function;
use rushlight_kernels::kernel::movement::Strides;
use rushlight_kernels::quantized::{
    Add, Extremum, Multiply, OutputRange, Prelu, Requantization, Rescaling, Sampling, Softmax,
    int16,
};
use rushlight_kernels::tensor::DType;

use super::{Activation, Conversion, Filter, FloatFilter, Limits, Output};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pooling {
    Average,
    Maximum,
    /// The scaled sum of the inputs less their zero point. In int8 it is only over the whole image.
    Sum {
        zero_point: i8,
        scale: Requantization,
    },
}

/// A function of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add(Add),
    Multiply(Multiply),
    Extremum(Extremum),
    /// Its second operand is the slope, which has to be a constant.
    Prelu(Prelu),
    Int16(int16::Binary),
    Float(Function, Limits),
}

impl Binary {
    /// The type of its operands and its results.
    pub fn element(&self) -> DType {
        match self {
            Self::Add(_) | Self::Multiply(_) | Self::Extremum(_) | Self::Prelu(_) => DType::I8,
            Self::Int16(_) => DType::I16,
            Self::Float(..) => DType::F32,
        }
    }

    /// The function that takes its operands in the other order, if there is one.
    pub fn commuted(mut self) -> Option<Self> {
        match &mut self {
            Self::Add(it) => swap(&mut it.left, &mut it.right),
            Self::Multiply(it) => swap(&mut it.left_zero_point, &mut it.right_zero_point),
            Self::Extremum(_) => {}
            Self::Prelu(_) => return None,
            Self::Int16(it) if it.function == int16::BinaryFunction::Prelu as i32 => return None,
            Self::Int16(it) => it.scales.swap(0, 1),
            Self::Float(function, _) => function.commutes().then_some(())?,
        }
        Some(self)
    }

    /// Its result, if it is a function of int8.
    pub fn apply(&self, left: i8, right: i8) -> Option<i8> {
        Some(match self {
            Self::Add(it) => it.apply(left, right),
            Self::Multiply(it) => it.apply(left, right),
            Self::Extremum(Extremum::Minimum) => left.min(right),
            Self::Extremum(Extremum::Maximum) => left.max(right),
            Self::Prelu(it) => it.apply(left, right),
            Self::Int16(_) | Self::Float(..) => return None,
        })
    }
}

/// The softmax of a lowered model, or its logarithm.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoweredSoftmax {
    pub is_logarithm: bool,
    /// The multiplier and the shift of a probability; or a step of the input and `ln 2`, for a logarithm.
    pub scale: [i32; 2],
    /// For the inputs from 0 to 255 steps below the largest.
    pub weights: [i32; 256],
    pub output: OutputRange,
}

/// A function of one element, from or to int16.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unary {
    pub function: int16::Unary,
    /// The points of a function that is a table.
    pub table: Vec<i32>,
    /// The type of its results.
    pub output: DType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// It is depthwise if each input channel is a group, and linear if it is pointwise with one group.
    Convolution {
        filter: Arc<Filter>,
        groups: usize,
    },
    /// A linear layer with one scale, to each of whose weights an offset other than 0 is added.
    OffsetLinear {
        filter: Arc<Filter>,
        weight_offset: i32,
    },
    /// Its strides are from the outputs of one input to those of the next.
    Transposed(Arc<Filter>),
    Pool(Pooling, Output),
    /// Over the whole image. Its rows and columns are the input's.
    Global(Pooling, Output),
    /// With a `period`, the second operand has so many elements, and repeats.
    Binary {
        function: Binary,
        period: Option<usize>,
    },
    /// The same, with the bytes of a constant as the second operand. It repeats.
    WithConstant {
        function: Binary,
        constant: Arc<[i8]>,
    },
    Unary(Arc<Unary>),
    /// The outputs for the inputs from -128 on.
    LookUp(Arc<[i8; 256]>),
    /// Likewise for each channel.
    ChannelLookUp(Arc<[[i8; 256]]>),
    /// Joins the channels of its operands, which have so many each. A channel is a byte.
    Concatenate(Vec<usize>),
    Softmax(Softmax),
    LoweredSoftmax(Arc<LoweredSoftmax>),
    /// The same from int8, with outputs of the scale 2^-16 and the zero point -32,768.
    SoftmaxToInt16(Softmax),
    /// From int8, int16 or int32 to this one of them.
    Requantize(Rescaling, DType),
    /// It has one row, a column for each sequence, and channels that count bytes unless they are floats.
    Recurrent(Arc<super::Recurrent>),
    /// It has one group, or is depthwise with an output for each input.
    FloatConvolution {
        filter: Arc<FloatFilter>,
        groups: usize,
        limits: Limits,
    },
    /// Resizes an image of int8 with so many `channels`. The layer has one column, whose channels count bytes.
    Bilinear {
        axes: [Sampling; 2],
        channels: usize,
    },
    Activation(Activation),
    Convert(Conversion),
    /// Picks each pixel's elements. They may have any type of the layer's width.
    Copy(Strides),
    /// Writes this byte where its window reads padding, and in the channels around the input's. A channel is a
    /// byte.
    Pad {
        value: i8,
        first_channel: usize,
    },
}

impl Operation {
    pub fn convolution(filter: Filter, groups: usize) -> Self {
        Self::Convolution { filter: Arc::new(filter), groups }
    }

    pub fn limits_mut(&mut self) -> Option<&mut Limits> {
        match self {
            Self::FloatConvolution { limits, .. }
            | Self::Activation(Activation::Clamp(limits))
            | Self::Binary { function: Binary::Float(_, limits), .. }
            | Self::WithConstant { function: Binary::Float(_, limits), .. } => Some(limits),
            _ => None,
        }
    }

    pub fn linear(filter: Filter, weight_offset: i32) -> Self {
        match weight_offset {
            0 => Self::convolution(filter, 1),
            _ => Self::OffsetLinear { filter: Arc::new(filter), weight_offset },
        }
    }
}
