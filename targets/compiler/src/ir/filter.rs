//! The constants of a layer that has weights.

use rushlight_kernels::quantized::{self, Linear, OutputRange, Requantization};

/// What is added to a layer's scaled results, and what they are then held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    /// It is 0 in int16.
    pub zero_point: i8,
    /// The least output, and the greatest.
    pub limits: [i32; 2],
}

impl Output {
    /// All of int8.
    pub fn full(zero_point: i8) -> Self {
        Self { zero_point, limits: [-128, 127] }
    }

    /// That of a checked layer in int8, as the kernels take it.
    pub fn int8(self) -> OutputRange {
        OutputRange::new(self.zero_point.into(), self.limits[0], self.limits[1])
            .expect("the layer is checked")
    }

    /// Whether its limits are narrower than int8's.
    pub fn is_limited(self) -> bool {
        self.limits != [-128, 127]
    }

    /// Whether negative sums have to be rounded, which they do not under a ReLU.
    pub fn is_signed(self) -> bool {
        self.limits[0] < self.zero_point.into()
    }
}

impl From<OutputRange> for Output {
    fn from(range: OutputRange) -> Self {
        let [zero_point, min, max] = range.to_array();
        Self { zero_point, limits: [min.into(), max.into()] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    /// `[O, H, W, I / groups]`.
    pub weights: Vec<i8>,
    /// One for each output channel. It goes with inputs less their zero point. In int8 it has 32 bits.
    pub bias: Vec<i64>,
    /// One for each output channel.
    pub scales: Vec<Requantization>,
    /// It is 0 in int16.
    pub input_zero_point: i8,
    pub output: Output,
    /// Whether a sum is scaled in 32 bits, with two roundings. In int8 it always is.
    pub rounds_twice: bool,
}

impl Filter {
    /// That of a layer in int8.
    pub fn int8(
        weights: Vec<i8>,
        channels: impl IntoIterator<Item = (i32, Requantization)>,
        input_zero_point: i8,
        output: OutputRange,
    ) -> Self {
        let (bias, scales) =
            channels.into_iter().map(|(bias, scale)| (i64::from(bias), scale)).unzip();
        Self { weights, bias, scales, input_zero_point, output: output.into(), rounds_twice: true }
    }

    /// A copy of a filter as the kernels take it, unless it is empty.
    pub fn from_stored(stored: &quantized::Filter) -> Option<Self> {
        let scales = stored.multipliers.iter().zip(stored.shifts);
        let scales = scales.map(|(&multiplier, &shift)| Requantization { multiplier, shift });
        let channels = stored.bias?.iter().copied().zip(scales);
        let filter =
            Self::int8(stored.weights.to_vec(), channels, stored.input_zero_point, stored.output);
        (filter.weights.len().checked_div(filter.bias.len())? != 0)
            .then(|| if stored.is_folded { filter.unfolded(0) } else { filter })
    }

    /// One with these weights, and a folded bias and a regular scale for each channel, unless it is empty.
    pub fn from_folded(
        weights: Vec<i8>,
        channels: Vec<(i32, Requantization)>,
        input_zero_point: i8,
        output: OutputRange,
    ) -> Option<Self> {
        let is_whole = weights.len().checked_div(channels.len())? != 0;
        (is_whole && channels.iter().all(|it| it.1.is_regular()))
            .then(|| Self::int8(weights, channels, input_zero_point, output).unfolded(0))
    }

    /// A copy of a linear layer whose bias is folded, and so goes with any `input_zero_point`.
    pub fn from_linear(layer: &Linear, input_zero_point: i8) -> Option<Self> {
        let channels = layer.bias?.iter().map(|&bias| (bias, layer.requantization));
        let filter = Self::int8(layer.weights.to_vec(), channels, input_zero_point, layer.output);
        (!layer.weights.is_empty() && layer.weight_offset.unsigned_abs() <= 128)
            .then(|| filter.unfolded(layer.weight_offset))
    }

    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        self.weights.len() / self.bias.len()
    }

    /// The weights of each output channel.
    pub fn channels(&self) -> std::slice::Chunks<'_, i8> {
        self.weights.chunks(self.depth())
    }

    /// The bias in 32 bits, less `factor` times the sum of each channel's weights.
    fn bias_less(&self, factor: i32, weight_offset: i32) -> impl Iterator<Item = i32> {
        self.channels().zip(&self.bias).map(move |(weights, &bias)| {
            let terms = weights.iter().map(|&weight| i32::from(weight) + weight_offset);
            (bias as i32).wrapping_sub(terms.fold(0, i32::wrapping_add).wrapping_mul(factor))
        })
    }

    /// The bias that goes with inputs as they are stored.
    pub fn folded_bias(&self, weight_offset: i32) -> Vec<i32> {
        self.bias_less(self.input_zero_point.into(), weight_offset).collect()
    }

    /// The filter whose [folded bias](Self::folded_bias) this one holds.
    pub fn unfolded(self, weight_offset: i32) -> Self {
        let bias = self.bias_less(-i32::from(self.input_zero_point), weight_offset);
        Self { bias: bias.map(i64::from).collect(), ..self }
    }

    /// The filter with its weights, which are a matrix of so many `columns`, transposed. Kernels for depthwise
    /// layers take `[H, W, O]`.
    pub fn transposed(&self, columns: usize) -> Self {
        let column = |first: usize| self.weights[first..].iter().step_by(columns).copied();
        Self { weights: (0..columns).flat_map(column).collect(), ..self.clone() }
    }

    /// The bias and the scales of some output channels, with no weights yet.
    pub fn with_channels(&self, channels: &[usize]) -> Self {
        let (bias, scales) = channels.iter().map(|&at| (self.bias[at], self.scales[at])).unzip();
        Self { weights: Vec::new(), bias, scales, ..*self }
    }

    pub fn has_one_scale(&self) -> bool {
        self.scales.iter().all(|&scale| scale == self.scales[0])
    }

    /// How many of its scales are not [regular](Requantization::is_regular).
    pub fn irregular(&self) -> usize {
        self.scales.iter().filter(|scale| !scale.is_regular()).count()
    }
}
