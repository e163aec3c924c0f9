//! The constants of an integer layer with weights, and its call. The callers have checked the shapes.

use rushlight_kernels::quantized::Requantization;

use super::prelude::*;
use crate::ir::{Filter, Layer};
use crate::tflite::quantization::shortened;

/// Where a node has the constants of its layer. In int8 they may also be computed while the model runs: the
/// layer then has zeros in their place, and its call reads the tensors.
pub struct Weighted<'a> {
    pub terms: Terms,
    /// Their output channel comes first, unless the layer is depthwise.
    pub weights: &'a Operand,
    pub is_depthwise: bool,
    /// If 32-bit sums are a choice in int16, the slot of the options with the type of a bias that is absent.
    pub bias_type: Option<usize>,
    pub clamp: Clamp,
}

impl Weighted<'_> {
    /// Runs the `layer` with these constants on NHWC images, or in int8 with one scale on a matrix.
    pub fn run(
        self,
        emitter: &mut Emitter,
        node: &Node,
        x: &Operand,
        layer: impl FnOnce(Filter) -> Result<Layer>,
    ) -> Result<Operand> {
        let bias = node.bias(emitter, self.terms, self.channels())?;
        let (layer, is_linear) =
            (layer(self.filter(emitter, node, bias.as_ref())?)?, x.rank() == 2);
        let sizes = [x.shape()[0], layer.rows.output, layer.columns.output, layer.output_channels];
        let (x, out) = match layer.element {
            DType::I16 => (x.clone(), describe(DType::I16, &sizes)),
            _ if is_linear => (x.clone(), describe(DType::I8, &[sizes[0], sizes[3]])),
            _ => (x.as_image()?, describe_image(DType::I8, sizes)),
        };
        let mut call = emitter.spell(&layer, vec![x], self.is_depthwise)?;
        if is_computed(self.weights) {
            call.set_weights(self.weights.clone());
        }
        // A convolution in int8 stores no bias if the model has none.
        let lacks_bias = bias.is_none() && layer.element == DType::I8 && !is_linear;
        if lacks_bias
            || bias.as_ref().is_some_and(is_computed)
            || is_linear && is_computed(self.weights)
        {
            call.set_bias(bias);
        }
        emitter.call(&call.operator, call.args, out)?.row_major()
    }

    fn channels(&self) -> usize {
        self.weights.shape()[if self.is_depthwise { 3 } else { 0 }]
    }

    fn filter(&self, emitter: &Emitter, node: &Node, stored: Option<&Operand>) -> Result<Filter> {
        /// It rounds every sum of up to [`MOST_TERMS`] products to zero.
        const TINIEST: Requantization = Requantization { multiplier: 1 << 30, shift: -31 };
        const MOST_TERMS: usize = 1 << 16;
        const INT32: u8 = 2;
        let (input, result) = (node.grid(self.terms.input)?, node.output_grid()?);
        let (dtype, channels, is_linear) =
            (node.main_dtype()?, self.channels(), self.weights.rank() == 2);
        let is_left_out = |it: &Operand| dtype == DType::I8 && is_computed(it);
        let weights = match self.weights {
            it if is_left_out(it) => emitter.spend(it.tensor.bytes()).map(|()| vec![0; it.count()]),
            it => emitter.elements(it),
        }?;
        emitter.spend(16 * channels as u64)?;
        let bias = match stored.filter(|it| !is_left_out(it)) {
            None => vec![0; channels],
            Some(bias) if bias.dtype() == DType::I64 => emitter.elements(bias)?,
            Some(bias) => emitter.integers(bias)?,
        };
        let scales = match is_linear {
            true => vec![factor(input.scale * node.grid(1)?.scale / result.scale); channels],
            false => node.channel_factors(emitter, self.terms, channels)?,
        };
        let (input_zero_point, output) = (input.zero_point as i8, self.clamp.output(result, dtype));
        let mut filter =
            Filter { weights, bias, scales, input_zero_point, output, rounds_twice: true };
        if dtype == DType::I16 {
            input.symmetric().and(result.symmetric())?;
            filter.rounds_twice = match (self.bias_type, stored) {
                (None, _) => false,
                (Some(_), Some(bias)) => bias.dtype() == DType::I32,
                (Some(slot), None) => node.options.get::<u8>(slot)? == INT32,
            };
            if !filter.rounds_twice {
                filter.scales.iter_mut().for_each(|scale| *scale = shortened(*scale));
            }
        } else if !is_linear && !stored.is_some_and(is_computed) && filter.depth() <= MOST_TERMS {
            // Training leaves channels so faint that their factor is zero, which the quickest loops do not
            // take. Without its bias, such a channel gives the same with the tiniest factor.
            let channels = filter.scales.iter_mut().zip(&mut filter.bias);
            for (scale, bias) in channels.filter(|it| it.0.multiplier == 0) {
                (*scale, *bias) = (TINIEST, 0);
            }
        }
        Ok(if self.is_depthwise { filter.transposed(channels) } else { filter })
    }
}

fn is_computed(operand: &Operand) -> bool {
    operand.home.is_some()
}
