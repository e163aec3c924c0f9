//! Whether a layer's sizes and constants fit together.

use rushlight_kernels::kernel::float::takes_window;
use rushlight_kernels::kernel::look_up::MOST_TABLES;
use rushlight_kernels::quantized::{
    Axis, MOST_TAPS, Requantization, Sampling, Softmax, TabledSoftmax, TransposedAxis, Travel,
    int16,
};
use rushlight_kernels::tensor::DType;

use super::{Binary, Filter, Layer, MAX_BYTES, Operation, Output, Pooling, pointwise};

impl Layer {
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
        let is_int8 = self.element == DType::I8;
        let are_valid = |scales: &[Requantization]| scales.iter().all(|it| it.check().is_ok());
        let is_ordered = |&Output { limits: [min, max], .. }: &Output| {
            let end = if is_int8 { 1 << 7 } else { 1 << 15 };
            -end <= min && min <= max && max < end
        };
        let has = |filter: &Filter, groups: usize| {
            let depth = (rows.kernel * columns.kernel).saturating_mul(inputs / groups.max(1));
            inputs.checked_rem(groups) == Some(0)
                && outputs % groups == 0
                && filter.weights.len() == depth.saturating_mul(outputs)
                && (filter.bias.len(), filter.scales.len()) == (outputs, outputs)
                && is_ordered(&filter.output)
                && (!is_int8 || are_valid(&filter.scales))
        };
        let pools = |pooling: &Pooling, output: &Output, taps: usize| {
            inputs == outputs
                && is_ordered(output)
                && taps <= if is_int8 { MOST_TAPS } else { int16::Pool::MOST_TAPS }
                && !matches!(*pooling, Pooling::Sum { scale, .. } if !are_valid(&[scale]))
        };
        let keeps_shape = self.is_pointwise() && inputs == outputs;
        let repeats = |function: &Binary| {
            let has_scales = match function {
                Binary::Add(it) => {
                    are_valid(&[it.left.requantization, it.right.requantization, it.requantization])
                }
                Binary::Multiply(product) => are_valid(&[product.requantization]),
                Binary::Prelu(it) => are_valid(&[it.positive, it.negative]) && !self.is_binary(),
                Binary::Extremum(_) | Binary::Int16(_) | Binary::Float(..) => true,
            };
            let divides = |period| (columns.output * outputs).checked_rem(period) == Some(0);
            keeps_shape && has_scales && self.period().is_none_or(divides)
        };
        let is_consistent = match &self.operation {
            Operation::Convolution { filter, groups } => has(filter, *groups),
            Operation::Transposed(filter) => has(filter, 1),
            Operation::OffsetLinear { filter, weight_offset } => {
                self.is_pointwise() && has(filter, 1) && (-127..=128).contains(weight_offset)
            }
            Operation::Pool(pooling, output) => {
                pools(pooling, output, rows.kernel * columns.kernel)
            }
            Operation::Global(pooling, output) => {
                keeps_shape
                    && inputs <= u16::MAX.into()
                    && pools(pooling, output, rows.input * columns.input)
            }
            Operation::Binary { function, .. } | Operation::WithConstant { function, .. } => {
                repeats(function)
            }
            Operation::Unary(_)
            | Operation::LookUp(_)
            | Operation::Activation(_)
            | Operation::Convert(_) => keeps_shape,
            Operation::ChannelLookUp(tables) => {
                keeps_shape && tables.len() == outputs && outputs <= MOST_TABLES
            }
            Operation::LoweredSoftmax(it) => {
                let [multiplier, shift] = it.scale;
                keeps_shape
                    && (it.is_logarithm
                        || TabledSoftmax::takes(Requantization { multiplier, shift }))
            }
            Operation::Bilinear { axes, channels } => self.resizes(axes, *channels),
            Operation::FloatConvolution { filter, groups, .. } => {
                let depth = (rows.kernel * columns.kernel).saturating_mul(inputs / groups.max(&1));
                let has_loop = if *groups == 1 {
                    takes_window(&rows, &columns)
                } else {
                    [inputs, outputs] == [*groups; 2]
                };
                has_loop
                    && (filter.weights.len(), filter.bias.len())
                        == (depth.saturating_mul(outputs), outputs)
            }
            Operation::Copy(strides) => self.is_pointwise() && strides.fits([inputs, outputs]),
            Operation::Pad { first_channel, .. } => {
                let encloses =
                    |it: Travel| it.kernel | it.stride == 1 && it.padding + it.input <= it.output;
                encloses(rows)
                    && encloses(columns)
                    && first_channel.saturating_add(inputs) <= outputs
            }
            Operation::Concatenate(widths) => {
                keeps_shape && !widths.contains(&0) && widths.iter().sum::<usize>() == outputs
            }
            Operation::Recurrent(it) => {
                let channels = it.channels().map(|[input, _, output]| [input, output]);
                self.is_pointwise() && rows.input == 1 && channels == Some([inputs, outputs])
            }
            Operation::Requantize(by, _) => {
                keeps_shape && are_valid(&[by.requantization]) && by.headroom <= 30
            }
            &(Operation::Softmax(Softmax { scale, least_difference })
            | Operation::SoftmaxToInt16(Softmax { scale, least_difference })) => {
                keeps_shape
                    && are_valid(&[scale])
                    && scale.multiplier.min(scale.shift) >= 0
                    && least_difference <= 0
            }
        };
        let [from, to] = self.widths();
        let largest = (rows.input * columns.input * inputs * from)
            .max(rows.output * columns.output * outputs * to);
        (is_consistent && largest < MAX_BYTES).then_some(self)
    }

    /// Whether its rows divide the images of a resizing, and each finds the pixels that it blends in its window.
    fn resizes(&self, [rows, columns]: &[Sampling; 2], channels: usize) -> bool {
        let (inputs, outputs) = (rows.input / self.rows.input, rows.output / self.rows.output);
        let bytes = |rows: usize, columns: usize| rows.checked_mul(columns)?.checked_mul(channels);
        let has_sizes = self.columns == pointwise(1)
            && [inputs * self.rows.input, outputs * self.rows.output] == [rows.input, rows.output]
            && bytes(inputs, columns.input) == Some(self.input_channels)
            && bytes(outputs, columns.output) == Some(self.output_channels);
        has_sizes
            && rows.output <= u16::MAX.into()
            && (0..rows.output).all(|row| {
                let (own, (top, weight)) = (row / outputs, rows.locate(row));
                let read = self.rows_read(&(own..own + 1));
                read.start * inputs <= top && top + usize::from(weight != 0) < read.end * inputs
            })
    }
}
