//! An operation over an image, and the rows and bytes that it reads and writes.

use std::ops::Range;
use std::sync::Arc;

use rushlight_kernels::quantized::{
    Axis, Convolution, TransposedAxis, TransposedConvolution, Travel, Window,
};
use rushlight_kernels::tensor::DType;

use super::{Activation, Binary, Conversion, Filter, FloatFilter, Limits, Operation, Pooling, Way};

/// One layer over one image, whose pixels lie row by row with their channels together.
///
/// A layer that [`checked`](Self::checked) has passed fits a stored record, and some kernel takes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layer {
    /// The type of its operands: int8, int16 or float32.
    pub element: DType,
    /// A layer without a window has pointwise ones.
    pub rows: Travel,
    pub columns: Travel,
    pub input_channels: usize,
    pub output_channels: usize,
    pub operation: Operation,
}

/// The most bytes in a tensor of a layer, which a chain's addresses can reach.
pub(crate) const MAX_BYTES: usize = 1 << rushlight_kernels::chain::OFFSET_BITS;

/// So many positions, each of which reads the input at its own.
pub(crate) fn pointwise(size: usize) -> Travel {
    Travel { input: size, output: size, ..*Axis::SINGLE }
}

/// A tensor with these sizes in memory as an image: its outermost long dimension, those between, and
/// its innermost. A single long dimension is the channels.
pub(crate) fn image_of(sizes: impl IntoIterator<Item = usize>) -> [usize; 3] {
    let sizes = Vec::from_iter(sizes.into_iter().filter(|&size| size != 1));
    match sizes[..] {
        [rows, ref between @ .., channels] if rows <= u16::MAX.into() => {
            match between.iter().product() {
                columns if columns > u16::MAX.into() => [rows, 1, columns * channels],
                columns => [rows, columns, channels],
            }
        }
        _ => [1, 1, sizes.iter().product()],
    }
}

impl Layer {
    /// A layer in int8 with this `window`, from and to so many `channels`.
    pub fn new(window: [Travel; 2], channels: [usize; 2], operation: Operation) -> Self {
        let ([rows, columns], [input_channels, output_channels]) = (window, channels);
        Self { element: DType::I8, rows, columns, input_channels, output_channels, operation }
    }

    /// One without a window, over an image of so many rows, columns and channels.
    pub fn over([rows, columns, channels]: [usize; 3], operation: Operation) -> Self {
        Self::new([rows, columns].map(pointwise), [channels; 2], operation)
    }

    /// The same layer, with a signal of one row turned into one column so that it has rows to divide.
    pub fn upright(self) -> Self {
        match self.rows.input == 1 && self.rows.is_pointwise() && self.period().is_none() {
            true => Self { rows: self.columns, columns: pointwise(1), ..self },
            false => self,
        }
    }

    /// The types of its operands, and of its output.
    pub fn elements(&self) -> [DType; 2] {
        match &self.operation {
            Operation::Unary(unary) => [self.element, unary.output],
            Operation::Convert(Conversion { way: Way::Dequantize, .. }) => [DType::I8, DType::F32],
            Operation::Requantize(_, output) => [self.element, *output],
            Operation::SoftmaxToInt16(_) => [DType::I8, DType::I16],
            Operation::Convert(_) => [DType::F32, DType::I8],
            _ => [self.element; 2],
        }
    }

    /// The bytes of those.
    pub fn widths(&self) -> [usize; 2] {
        self.elements().map(DType::width)
    }

    /// Whether each output reads just the inputs at its own position.
    pub fn is_pointwise(&self) -> bool {
        self.rows.is_pointwise() && self.columns.is_pointwise()
    }

    /// Whether it takes two operands element by element.
    pub fn is_binary(&self) -> bool {
        matches!(self.operation, Operation::Binary { .. })
    }

    /// The elements of a second operand that repeats.
    pub fn period(&self) -> Option<usize> {
        match &self.operation {
            Operation::Binary { period, .. } => *period,
            Operation::WithConstant { constant, .. } => Some(constant.len() / self.element.width()),
            _ => None,
        }
    }

    /// Whether it only moves elements, and so takes tensors of any type.
    pub fn only_moves(&self) -> bool {
        matches!(
            self.operation,
            Operation::Concatenate(_) | Operation::Copy(_) | Operation::Pad { .. }
        )
    }

    /// Whether it may round floats otherwise than the stock operator does.
    pub fn rounds_floats(&self) -> bool {
        match self.operation {
            Operation::Pool(pooling, _) | Operation::Global(pooling, _) => {
                self.element == DType::F32 && pooling != Pooling::Maximum
            }
            Operation::Activation(it) => !matches!(it, Activation::Clamp(_)),
            _ => matches!(self.operation, Operation::FloatConvolution { .. }),
        }
    }

    /// The limits of its outputs, if it is a float layer that has some.
    pub fn limits(&self) -> Option<Limits> {
        self.operation.clone().limits_mut().copied()
    }

    pub fn filter(&self) -> Option<&Arc<Filter>> {
        match &self.operation {
            Operation::Convolution { filter, .. }
            | Operation::OffsetLinear { filter, .. }
            | Operation::Transposed(filter) => Some(filter),
            _ => None,
        }
    }

    pub fn float_filter(&self) -> Option<&FloatFilter> {
        if let Operation::FloatConvolution { filter, .. } = &self.operation {
            Some(filter)
        } else {
            None
        }
    }

    /// The same layer with another `filter`, if it has one.
    pub fn with_filter(mut self, filter: Filter) -> Self {
        if let Operation::Convolution { filter: own, .. }
        | Operation::OffsetLinear { filter: own, .. }
        | Operation::Transposed(own) = &mut self.operation
        {
            *own = Arc::new(filter);
        }
        self
    }

    /// The groups of channels that are mixed only with each other.
    pub fn groups(&self) -> usize {
        match self.operation {
            Operation::Convolution { groups, .. } | Operation::FloatConvolution { groups, .. } => {
                groups
            }
            _ => 1,
        }
    }

    /// Whether it is a convolution of such an `element`.
    pub fn convolves(&self, element: DType) -> bool {
        self.element == element && matches!(self.operation, Operation::Convolution { .. })
    }

    pub fn is_global(&self) -> bool {
        matches!(self.operation, Operation::Global(..))
    }

    pub fn is_int8_sum(&self) -> bool {
        self.element == DType::I8
            && matches!(self.operation, Operation::Global(Pooling::Sum { .. }, _))
    }

    /// Whether its output may lie where an operand of the same length does.
    pub fn runs_in_place(&self) -> bool {
        match &self.operation {
            Operation::Unary(unary) => unary.output == self.element,
            Operation::Recurrent(it) => it.runs_in_place(),
            Operation::Binary { function: Binary::Float(function, _), .. } => function.commutes(),
            Operation::Activation(it) => {
                !matches!(it, Activation::Softmax | Activation::LogSoftmax)
            }
            it => matches!(
                it,
                Operation::LookUp(_)
                    | Operation::ChannelLookUp(_)
                    | Operation::Binary { .. }
                    | Operation::WithConstant { .. }
            ),
        }
    }

    /// For each operand, the bytes of one of its rows; `None` for one that every row reads whole.
    pub fn input_rows(&self) -> Vec<Option<usize>> {
        let row = |channels: usize| Some(self.columns.input * channels * self.widths()[0]);
        let whole = row(self.input_channels);
        match &self.operation {
            _ if self.is_binary() => vec![whole, whole.filter(|_| self.period().is_none())],
            Operation::Concatenate(widths) => widths.iter().map(|&width| row(width)).collect(),
            Operation::Recurrent(it) => {
                [whole].into_iter().chain(it.state_channels().map(row)).collect()
            }
            _ => vec![whole],
        }
    }

    /// The bytes of each operand.
    pub fn input_bytes(&self) -> Vec<usize> {
        let period = self.period().map(|period| period * self.widths()[0]);
        let bytes =
            |row: Option<usize>| row.map(|row| row * self.rows.input).or(period).unwrap_or(0);
        self.input_rows().into_iter().map(bytes).collect()
    }

    pub fn output_bytes(&self) -> usize {
        let pixels = if self.is_global() { 1 } else { self.rows.output * self.columns.output };
        pixels * self.output_channels * self.widths()[1]
    }

    /// The input rows that `rows` read, and the travel that computes just those.
    fn band_travel(&self, rows: &Range<usize>) -> (Range<usize>, Travel) {
        let band = match self.operation {
            Operation::Transposed(_) => TransposedAxis::checked(self.rows)
                .and_then(|axis| axis.band(rows.clone()))
                .map(|(inputs, axis)| (inputs, axis.travel())),
            _ => Axis::checked(self.rows)
                .and_then(|axis| axis.band(rows.clone()))
                .map(|(inputs, axis)| (inputs, *axis)),
        };
        band.expect("the rows lie in a checked layer")
    }

    /// The input rows that the output's `rows` read.
    pub fn rows_read(&self, rows: &Range<usize>) -> Range<usize> {
        self.band_travel(rows).0
    }

    /// The layer that computes just `rows`, from the rows that they read.
    pub fn band(&self, rows: &Range<usize>) -> Self {
        Self { rows: self.band_travel(rows).1, ..self.clone() }
    }

    /// The convolution that the kernels get for `rows` of any layer but a transposed one.
    pub fn shape(&self, rows: &Range<usize>) -> Convolution {
        let axis = |travel| Axis::checked(travel).expect("the layer is checked");
        let window = Window { rows: axis(self.rows), columns: axis(self.columns) };
        let (input_channels, output_channels) = (self.input_channels, self.output_channels);
        let window = window.band(rows.clone()).expect("the rows lie in the layer").1;
        Convolution { window, input_channels, output_channels, groups: self.groups() }
    }

    /// As [`shape`](Self::shape), for a transposed convolution.
    pub fn transposed_shape(&self, rows: &Range<usize>) -> TransposedConvolution {
        let axis = |travel| TransposedAxis::checked(travel).expect("the layer is checked");
        let (input_channels, output_channels) = (self.input_channels, self.output_channels);
        TransposedConvolution {
            rows: axis(self.band_travel(rows).1),
            columns: axis(self.columns),
            input_channels,
            output_channels,
        }
    }
}
