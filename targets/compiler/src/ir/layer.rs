//! An integer layer as the passes see it, whichever operator it came from, and the steps that run it.

use std::ops::Range;
use std::sync::Arc;

use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::{
    self, Add, Axis, BlockScaling, Convolution, Expansion, Linear, Multiply, OutputRange,
    Requantization, Softmax, TransposedAxis, TransposedConvolution, Travel, Window,
};

use super::{Labels, Mixed, ValueId};

/// The constants of a layer that has weights.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    /// `[O, H, W, I / groups]`, or `[H, W, O]` in a depthwise layer.
    pub weights: Vec<i8>,
    /// One for each output channel. It goes with inputs less their zero point.
    pub bias: Vec<i32>,
    /// One for each output channel.
    pub scales: Vec<Requantization>,
    pub input_zero_point: i8,
    pub output: OutputRange,
}

impl Filter {
    /// A copy of a filter as the kernels take it, unless it is empty.
    pub fn from_stored(stored: &quantized::Filter) -> Option<Self> {
        let scales = stored.multipliers.iter().zip(stored.shifts);
        let mut filter = Self {
            weights: stored.weights.to_vec(),
            bias: stored.bias?.to_vec(),
            scales: scales
                .map(|(&multiplier, &shift)| Requantization { multiplier, shift })
                .collect(),
            input_zero_point: stored.input_zero_point,
            output: stored.output,
        };
        if filter.weights.len().checked_div(filter.bias.len())? == 0 {
            return None;
        } else if stored.is_folded {
            filter.bias = filter.folded_bias(-i32::from(filter.input_zero_point), 0);
        }
        Some(filter)
    }

    /// Likewise of a linear layer whose bias is folded, as if its input's zero point were 0.
    pub fn from_linear(layer: &Linear) -> Option<Self> {
        let (weights, bias) = (layer.weights.to_vec(), layer.bias?.to_vec());
        let scales = vec![layer.requantization; bias.len()];
        (!weights.is_empty()).then_some(Self {
            weights,
            bias,
            scales,
            input_zero_point: 0,
            output: layer.output,
        })
    }

    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        self.weights.len() / self.bias.len()
    }

    /// The bias with `zero_point` times each channel's weights taken from it. That folds the input's
    /// zero point into it, and its negative unfolds it. Weights have their channel first.
    pub fn folded_bias(&self, zero_point: i32, weight_offset: i32) -> Vec<i32> {
        let channels = self.weights.chunks(self.depth()).zip(&self.bias);
        let fold = |(weights, bias): (&[i8], &i32)| {
            let terms = weights.iter().map(|&weight| i32::from(weight) + weight_offset);
            bias.wrapping_sub(terms.fold(0, i32::wrapping_add).wrapping_mul(zero_point))
        };
        channels.map(fold).collect()
    }

    /// The bias and the scales of some output channels, with no weights yet.
    pub fn with_channels(&self, channels: &[usize]) -> Self {
        let (bias, scales) = channels.iter().map(|&at| (self.bias[at], self.scales[at])).unzip();
        Self { weights: Vec::new(), bias, scales, ..*self }
    }

    pub fn has_one_scale(&self) -> bool {
        self.scales.iter().all(|&scale| scale == self.scales[0])
    }

    /// The scaling that its blocks nearly always get. It is quick enough for every estimate of a band.
    pub fn likely_scaling(&self) -> BlockScaling {
        let takes =
            |it: &BlockScaling| self.scales.iter().all(|&scale| it.suits(scale, self.output, 0));
        BlockScaling::ALL.into_iter().find(takes).unwrap_or(BlockScaling::Shifted)
    }

    pub fn is_regular(&self) -> bool {
        self.scales.iter().all(|scale| scale.is_regular())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pooling {
    Average,
    /// Held to these limits.
    Maximum(OutputRange),
    /// Only over the whole image. The zero points are the input's and the output's.
    Sum {
        zero_points: [i8; 2],
        scale: Requantization,
    },
}

/// What a layer computes. `paired` weights are stored in the order of the DSP extension.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Convolution {
        filter: Arc<Filter>,
        groups: usize,
        paired: bool,
    },
    /// A convolution with one group, and the `words` that store its weights. Only the last rewrite
    /// makes one.
    Expanded {
        filter: Arc<Filter>,
        expansion: Expansion,
        words: Arc<[i32]>,
    },
    Depthwise(Arc<Filter>),
    /// Its strides are from the outputs of one input to those of the next.
    Transposed(Arc<Filter>),
    /// All of its scales are the same.
    Linear {
        filter: Arc<Filter>,
        weight_offset: i32,
        paired: bool,
    },
    /// A linear layer with crossed weights, whose scales may differ. Only the choice of forms makes one.
    Crossed(Arc<Filter>),
    Pool(Pooling),
    /// Over the whole image. Its rows and columns are the input's.
    Global(Pooling),
    /// With a `period`, the second operand has so many elements, and repeats.
    Add {
        add: Add,
        period: Option<usize>,
    },
    Multiply {
        product: Multiply,
        period: Option<usize>,
    },
    LookUp(Arc<[i8; 256]>),
    /// Joins the channels of its operands, which have so many each.
    Concatenate(Vec<usize>),
    Softmax(Softmax),
    Mixed(Mixed),
}

/// One layer over one image, whose pixels lie row by row with their channels together.
///
/// A layer that [`checked`](Self::checked) has passed fits a stored record, and the kernels take it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layer {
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
    /// A layer without a window, over an image of so many rows, columns and channels.
    pub fn over([rows, columns, channels]: [usize; 3], operation: Operation) -> Self {
        let (input_channels, output_channels) = (channels, channels);
        Self {
            rows: pointwise(rows),
            columns: pointwise(columns),
            input_channels,
            output_channels,
            operation,
        }
    }

    /// The layer, unless its sizes do not fit together or are too large for a record.
    pub fn checked(self) -> Option<Self> {
        let Self { rows, columns, input_channels: inputs, output_channels: outputs, .. } = self;
        let is_spread = matches!(self.operation, Operation::Transposed(_));
        let is_valid = |travel: Travel| {
            let Travel { input, output, kernel, stride, dilation, padding } = travel;
            let fits = (input | output | kernel | stride | dilation | padding) <= u16::MAX.into();
            let axis = if is_spread {
                TransposedAxis::checked(travel).map(drop)
            } else {
                Axis::checked(travel).map(drop)
            };
            fits && input != 0 && axis.is_ok()
        };
        let is_sized = |channels| (1..MAX_BYTES).contains(&channels);
        if !(is_valid(rows) && is_valid(columns) && is_sized(inputs) && is_sized(outputs)) {
            return None;
        }
        let has = |filter: &Filter, groups: usize| {
            let depth = (rows.kernel * columns.kernel).saturating_mul(inputs / groups.max(1));
            inputs.checked_rem(groups) == Some(0)
                && outputs % groups == 0
                && filter.weights.len() == depth.saturating_mul(outputs)
                && (filter.bias.len(), filter.scales.len()) == (outputs, outputs)
                && filter.scales.iter().all(|scale| scale.check().is_ok())
        };
        let (is_pointwise, row) =
            (rows.is_pointwise() && columns.is_pointwise(), columns.output * outputs);
        let is_elementwise = |period: Option<usize>, scales: &[Requantization]| {
            is_pointwise
                && inputs == outputs
                && period.is_none_or(|period| row.checked_rem(period) == Some(0))
                && scales.iter().all(|scale| scale.check().is_ok())
        };
        let is_consistent = match &self.operation {
            Operation::Convolution { filter, groups, .. } => has(filter, *groups),
            Operation::Depthwise(filter) => has(filter, inputs),
            Operation::Transposed(filter) | Operation::Expanded { filter, .. } => has(filter, 1),
            Operation::Linear { filter, weight_offset, .. } => {
                is_pointwise && has(filter, 1) && (-127..=128).contains(weight_offset)
            }
            Operation::Crossed(filter) => is_pointwise && has(filter, 1),
            Operation::Pool(_) => inputs == outputs && rows.kernel * columns.kernel <= 1 << 23,
            Operation::Global(Pooling::Sum { scale, .. }) if scale.check().is_err() => false,
            Operation::Global(_) => {
                is_elementwise(None, &[])
                    && rows.input * columns.input <= 1 << 23
                    && inputs <= u16::MAX.into()
            }
            Operation::Add { add, period } => is_elementwise(
                *period,
                &[add.left.requantization, add.right.requantization, add.requantization],
            ),
            Operation::Multiply { product, period } => {
                is_elementwise(*period, &[product.requantization])
            }
            Operation::LookUp(_) => is_elementwise(None, &[]),
            Operation::Concatenate(widths) => {
                is_elementwise(None, &[])
                    && !widths.contains(&0)
                    && widths.iter().sum::<usize>() == outputs
            }
            Operation::Softmax(Softmax { scale, least_difference }) => {
                is_elementwise(None, &[*scale])
                    && scale.multiplier.min(scale.shift) >= 0
                    && *least_difference <= 0
            }
            Operation::Mixed(mixed) => mixed.fits(&self),
        };
        let [from, to] = self.widths();
        let largest = (rows.input * columns.input * inputs * from)
            .max(rows.output * columns.output * outputs * to);
        (is_consistent && largest < MAX_BYTES).then_some(self)
    }

    /// The same layer, with a signal of one row turned into one column so that it has rows to divide.
    pub fn upright(self) -> Self {
        match self.rows.input == 1 && self.rows.is_pointwise() && self.period().is_none() {
            true => Self { rows: self.columns, columns: pointwise(1), ..self },
            false => self,
        }
    }

    /// Its record, without the output's range, the flags and the places of its constants and tensors.
    pub fn record(&self, kind: Kind, detail: usize) -> LayerRecord {
        let [rows, columns] = [self.rows, self.columns].map(|it| {
            [it.input, it.output, it.kernel, it.stride, it.dilation, it.padding].map(|it| it as u16)
        });
        LayerRecord {
            kind: kind as u8,
            rows,
            columns,
            input_channels: self.input_channels as u32,
            output_channels: self.output_channels as u32,
            detail: detail as i32,
            ..bytemuck::Zeroable::zeroed()
        }
    }

    /// The bytes of an element of its operands, and of its output.
    pub fn widths(&self) -> [usize; 2] {
        match &self.operation {
            Operation::Mixed(mixed) => mixed.record(self).widths(),
            _ => [1; 2],
        }
    }

    /// Whether it takes two operands element by element.
    pub fn is_binary(&self) -> bool {
        matches!(
            self.operation,
            Operation::Add { .. }
                | Operation::Multiply { .. }
                | Operation::Mixed(Mixed { kind: Kind::Int16Binary, .. })
        )
    }

    /// The elements of a second operand that repeats.
    pub fn period(&self) -> Option<usize> {
        match self.operation {
            Operation::Add { period, .. } | Operation::Multiply { period, .. } => period,
            Operation::Mixed(Mixed { kind: Kind::Int16Binary, detail: period @ 1.., .. }) => {
                Some(period)
            }
            _ => None,
        }
    }

    pub fn filter(&self) -> Option<&Arc<Filter>> {
        match &self.operation {
            Operation::Convolution { filter, .. }
            | Operation::Expanded { filter, .. }
            | Operation::Crossed(filter)
            | Operation::Depthwise(filter)
            | Operation::Transposed(filter)
            | Operation::Linear { filter, .. } => Some(filter),
            _ => None,
        }
    }

    pub fn filter_mut(&mut self) -> Option<&mut Arc<Filter>> {
        match &mut self.operation {
            Operation::Convolution { filter, .. }
            | Operation::Expanded { filter, .. }
            | Operation::Crossed(filter)
            | Operation::Depthwise(filter)
            | Operation::Transposed(filter)
            | Operation::Linear { filter, .. } => Some(filter),
            _ => None,
        }
    }

    pub fn is_global(&self) -> bool {
        matches!(
            self.operation,
            Operation::Global(_) | Operation::Mixed(Mixed { kind: Kind::Int16GlobalPool, .. })
        )
    }

    /// Whether its output may lie where an operand of the same length does.
    pub fn runs_in_place(&self) -> bool {
        match self.operation {
            Operation::Mixed(Mixed { kind: Kind::Int16Unary, .. }) => self.widths() == [2; 2],
            Operation::LookUp(_) => true,
            _ => self.is_binary(),
        }
    }

    /// For each operand, the bytes of one of its rows; `None` for one that every row reads whole.
    pub fn input_rows(&self) -> Vec<Option<usize>> {
        let row = |channels: usize| Some(self.columns.input * channels * self.widths()[0]);
        let whole = row(self.input_channels);
        match &self.operation {
            _ if self.is_binary() => vec![whole, whole.filter(|_| self.period().is_none())],
            Operation::Concatenate(widths) => widths.iter().map(|&width| row(width)).collect(),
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
        let groups = match self.operation {
            Operation::Convolution { groups, .. } => groups,
            Operation::Depthwise(_) => self.input_channels,
            Operation::Mixed(ref mixed) if mixed.filter_header().is_some() => mixed.detail,
            _ => 1,
        };
        let (input_channels, output_channels) = (self.input_channels, self.output_channels);
        let window = window.band(rows.clone()).expect("the rows lie in the layer").1;
        Convolution { window, input_channels, output_channels, groups }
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

/// A layer with its whole tensors. Only their bytes matter to it, not their shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LayerCall {
    pub layer: Layer,
    pub inputs: Vec<ValueId>,
    pub output: ValueId,
    pub labels: Labels,
}

/// The place of a layer among several that take turns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Turn {
    /// Tells one such group of layers from the others in a method.
    pub group: usize,
    /// The layer's number in the group.
    pub stage: usize,
    /// For each operand, the layer of the group that computes it.
    pub sources: Vec<Option<usize>>,
    /// Whether its output only ever lies in a line buffer.
    pub is_buffered: bool,
}

/// Some rows of a layer, with the tensors that hold just what they read and write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub call: Arc<LayerCall>,
    pub rows: Range<usize>,
    pub inputs: Vec<ValueId>,
    /// A global pooling writes none before its last step.
    pub output: Option<ValueId>,
    pub scratch: Option<ValueId>,
    /// `None` if this one step is the whole layer, and has the call's own tensors.
    pub turn: Option<Arc<Turn>>,
}

impl Step {
    /// All of a layer at once.
    pub fn whole(layer: Layer, inputs: Vec<ValueId>, output: ValueId) -> Self {
        let rows = 0..layer.rows.output;
        let labels = Labels::default();
        let call = Arc::new(LayerCall { layer, inputs: inputs.clone(), output, labels });
        Self { call, rows, inputs, output: Some(output), scratch: None, turn: None }
    }

    pub fn labelled(mut self, labels: Labels) -> Self {
        Arc::make_mut(&mut self.call).labels = labels;
        self
    }

    pub fn layer(&self) -> &Layer {
        &self.call.layer
    }
}
