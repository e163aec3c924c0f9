//! The constants of a layer with weights, and the layers that apply them.

use rushlight_kernels::quantized::{Axis, Requantization, TransposedAxis, Travel};

use super::emit::{Emitter, View};
use super::form::{Affine, Operand, in_one_dtype};
use super::grid::{Grid, Target, requantization};
use crate::DType;
use crate::builder::layer;
use crate::ir;

/// For each output channel, a scale and the weights as whole steps of it.
pub type Channels = Vec<(f64, Vec<i16>)>;

/// How a window moves along the rows or the columns.
#[derive(Clone, Copy)]
pub struct Slide {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after. A transposed convolution has its padding here, and its output padding.
    pub padding: [usize; 2],
}

impl Slide {
    pub const POINT: Self = Self { kernel: 1, stride: 1, dilation: 1, padding: [0; 2] };

    pub fn travel(self, input: usize, output: usize) -> Travel {
        let Self { kernel, stride, dilation, padding: [padding, _] } = self;
        Travel { input, output, kernel, stride, dilation, padding }
    }
}

/// A layer's constants for one input grid and one target.
pub struct Filter {
    /// With the output channel first.
    weights: Vec<i16>,
    /// It fits 32 bits unless the layer runs in int16.
    bias: Vec<i64>,
    scales: Vec<Requantization>,
    input: Grid,
    target: Target,
}

impl Filter {
    /// `affines` has each channel's gain and bias, or is empty.
    pub fn new(
        channels: &Channels,
        affines: &[Affine],
        input: Grid,
        target: Target,
    ) -> Option<Self> {
        let (weights, bias, scales) = Default::default();
        let mut filter = Self { weights, bias, scales, input, target };
        let is_int16 = filter.is_int16();
        let [input, output] =
            [input, target.grid].map(|it| if is_int16 { it.in_int16() } else { it }.scale);
        let reach = |steps: &[i16]| steps.iter().map(|&it| f64::from(it).abs()).sum::<f64>();
        for (channel, (scale, steps)) in channels.iter().enumerate() {
            let Affine { gain, offset } = Affine::IDENTITY.then(affines, channel);
            let own = input * scale * gain;
            // A pruned channel's scale can be too fine for its bias to fit, or for a shift to reach.
            let (unit, own) = match is_int16 {
                false => (own.abs().max(offset.abs() / 2f64.powi(30)), own),
                true if own.abs() * 32768.0 * reach(steps) < output / 4.0 => (output / 256.0, 0.0),
                true => (own.abs(), own),
            };
            let unit = unit.max(output / 2f64.powi(31));
            let (ratio, bias, start) = (own / unit, (offset / unit).round(), filter.weights.len());
            filter
                .weights
                .extend(steps.iter().map(|&step| (f64::from(step) * ratio).round() as i16));
            let most = if is_int16 { 2f64.powi(62) } else { i32::MAX.into() };
            if !(own + offset).is_finite()
                || 255.0 * reach(&filter.weights[start..]) + bias.abs() > most
            {
                return None;
            }
            filter.bias.push(bias as i64);
            filter.scales.push(requantization(unit / output)?);
        }
        Some(filter)
    }

    fn is_int16(&self) -> bool {
        self.input.is_int16() || self.target.grid.is_int16()
    }

    /// Has `run` apply these constants, whose weights then lack `weight_offset`, to `input`. A channel has
    /// `depth` weights.
    fn apply(
        &self,
        emitter: &mut Emitter,
        input: &View,
        (depth, weight_offset): (usize, i16),
        run: impl FnOnce(&mut Emitter, &View, ir::Filter) -> Option<View>,
    ) -> Option<View> {
        let byte = |weight: &i16| weight.checked_sub(weight_offset)?.try_into().ok();
        let weights: Vec<i8> = self.weights.iter().map(byte).collect::<Option<_>>()?;
        (depth.checked_mul(self.bias.len()) == Some(weights.len())).then_some(())?;
        let input = Operand { view: input.clone(), grid: self.input };
        in_one_dtype(emitter, [&input], self.target, |emitter, [input], target| {
            let filter = ir::Filter {
                weights,
                bias: self.bias.clone(),
                scales: self.scales.clone(),
                input_zero_point: input.grid.zero_point,
                output: target.output(),
                rounds_twice: !self.is_int16(),
            };
            run(emitter, &input.view, filter)
        })
    }

    /// Convolves NHWC images. A channel's weights lie as `[rows, columns, inputs / groups]`.
    pub fn convolve(
        &self,
        emitter: &mut Emitter,
        images: &View,
        [rows, columns]: [Slide; 2],
        groups: usize,
    ) -> Option<View> {
        let ([batch, height, width, inputs], outputs) =
            (images.sizes().try_into().ok()?, self.bias.len());
        if inputs.checked_rem(groups)? != 0 || outputs % groups != 0 {
            return None;
        }
        let travel =
            |size, it: Slide| Axis::new(size, it.kernel, it.stride, it.dilation, it.padding).ok();
        let window = [*travel(height, rows)?, *travel(width, columns)?];
        let depth = (rows.kernel * columns.kernel).checked_mul(inputs / groups)?;
        self.apply(emitter, images, (depth, 0), |emitter, images, filter| {
            let layer = layer::convolution(emitter.dtype(images), window, inputs, filter, groups);
            emitter.layer(layer, &[images], &[batch, window[0].output, window[1].output, outputs])
        })
    }

    /// A transposed convolution of one group, with weights as for [`convolve`](Self::convolve).
    pub fn spread(&self, emitter: &mut Emitter, images: &View, slides: [Slide; 2]) -> Option<View> {
        let ([batch, height, width, inputs], outputs) =
            (images.sizes().try_into().ok()?, self.bias.len());
        let travel = |size, it: Slide| {
            TransposedAxis::new(size, it.kernel, it.stride, it.dilation, it.padding).ok()
        };
        let axes @ [rows, columns] =
            [travel(height, slides[0])?.travel(), travel(width, slides[1])?.travel()];
        let depth = (rows.kernel * columns.kernel).checked_mul(inputs)?;
        self.apply(emitter, images, (depth, 0), |emitter, images, filter| {
            if emitter.dtype(images) == DType::I8 {
                let sizes = [batch, rows.output, columns.output, outputs];
                return emitter.layer(layer::transposed(axes, inputs, filter), &[images], &sizes);
            }
            let layer = layer::transposed_by_cells(axes, inputs, filter, &emitter.graph.budget)?;
            let (down, across) = (layer.rows.output, layer.columns.output);
            let sizes = [batch, down, across, rows.stride, columns.stride * outputs];
            let cells = emitter.layer(layer, &[images], &sizes)?.permute(&[0, 1, 3, 2, 4]);
            let image =
                cells.reshape(&[batch, down * rows.stride, across * columns.stride, outputs])?;
            let image = emitter.moved(&image, &|it| it.slice(1, rows.padding, rows.output, 1))?;
            emitter.moved(&image, &|it| it.slice(2, columns.padding, columns.output, 1))
        })
    }

    /// A linear layer on the rows of a matrix.
    pub fn multiply(&self, emitter: &mut Emitter, matrix: &View) -> Option<View> {
        let (sizes @ [rows, inputs], outputs) = (matrix.sizes().try_into().ok()?, self.bias.len());
        if self.is_int16() || self.scales.iter().any(|&scale| scale != self.scales[0]) {
            let images = matrix.reshape(&[1, rows, 1, inputs])?;
            return self
                .convolve(emitter, &images, [Slide::POINT; 2], 1)?
                .reshape(&[rows, outputs]);
        }
        // Weights that had a zero point get one again.
        let (&least, &most) = self.weights.iter().min().zip(self.weights.iter().max())?;
        let offset = if most > 127 { most - 127 } else { least.min(-128) + 128 }.clamp(-127, 128);
        self.apply(emitter, matrix, (inputs, offset), |emitter, matrix, filter| {
            emitter.layer(layer::linear(sizes, filter, offset.into()), &[matrix], &[rows, outputs])
        })
    }
}

/// Multiplies the sum of each window of NHWC images by `factor`, and applies each channel's affine
/// function: a depthwise convolution whose weights are all the same.
pub fn scaled_sums(
    emitter: &mut Emitter,
    images: &Operand,
    (slides, factor): ([Slide; 2], f64),
    affines: &[Affine],
    target: Target,
) -> Option<View> {
    let (count, taps) = (*images.view.sizes().last()?, slides[0].kernel * slides[1].kernel);
    emitter.graph.budget.spend(64 * count as u64)?;
    // Large weights make the scale a small one, which the quickest loops need.
    let channels = vec![(factor / 127.0, vec![127; taps]); count];
    Filter::new(&channels, affines, images.grid, target)?.convolve(
        emitter,
        &images.view,
        slides,
        count,
    )
}
