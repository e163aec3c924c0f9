//! The weights and the bias of a layer, and the scales of its sums.

use rushlight_kernels::quantized::Requantization;

use super::emitter::Emitter;
use super::node::Node;
use super::operand::Operand;
use super::quantization::{are_near, factor};
use super::reason::{Result, ensure, well_formed};
use crate::DType::{self, F32, I8, I16, I32, I64, U8};

/// Where a layer has the terms of its sums among the node's inputs.
#[derive(Clone, Copy)]
pub struct Terms {
    pub input: usize,
    pub weights: usize,
    pub bias: usize,
    /// The dimension of the weights, as the file has them, that lists the output channels.
    pub channel_dim: usize,
}

impl Terms {
    /// Those of `CONV_2D` and `FULLY_CONNECTED`.
    pub const USUAL: Self = Self { input: 0, weights: 1, bias: 2, channel_dim: 0 };
    /// A position at which no operator has an input.
    pub const NO_BIAS: usize = usize::MAX;
}

impl Node<'_> {
    /// The weights of a layer whose activations are of `dtype`.
    pub fn weights(&self, index: usize, dtype: DType) -> Result<&Operand> {
        let is_integer = matches!(self.input(index)?.dtype(), I8 | U8);
        ensure!(
            !(is_integer && dtype == F32),
            "integer weights with float activations (dynamic-range quantization) do not run on \
             microcontrollers: give the converter a representative dataset, or leave the model float"
        );
        self.input_of(index, if dtype == I16 { I8 } else { dtype })
    }

    /// The one scale of some weights that a kernel takes without a zero point.
    pub fn weight_scale(&self, index: usize) -> Result<f64> {
        self.check_symmetric(index)?;
        Ok(self.grid(index)?.scale)
    }

    fn check_symmetric(&self, index: usize) -> Result<()> {
        let is_symmetric = self.declared(index)?.zero_points.iter().all(|&it| it == 0);
        well_formed(is_symmetric, "its weights have a zero point")
    }

    /// The scale of each channel's sum of products.
    fn sum_scales(&self, emitter: &Emitter, terms: Terms, channels: usize) -> Result<Vec<f64>> {
        let (input, weights) = (self.grid(terms.input)?, self.declared(terms.weights)?);
        let (scales, dim) = (&weights.scales, weights.quantized_dimension);
        well_formed(scales.len() == 1 || scales.len() == channels, "its weights lack scales")?;
        emitter.spend(16 * (channels + weights.zero_points.len()) as u64)?;
        // Some files name a dimension that cannot be meant, since its size is not the count of scales.
        let is_along_channels = dim == terms.channel_dim
            || weights.shape()?.get(dim) != Some(&scales.len())
            || scales.iter().all(|&scale| scale == scales[0]);
        well_formed(
            is_along_channels,
            "its weights have scales along another dimension than the output channels",
        )?;
        check_scales(scales)?;
        Ok(scales.iter().cycle().take(channels).map(|&it| input.scale * f64::from(it)).collect())
    }

    /// The factor from each channel's sum to the output.
    pub fn channel_factors(
        &self,
        emitter: &Emitter,
        terms: Terms,
        channels: usize,
    ) -> Result<Vec<Requantization>> {
        let (scales, output) = (self.sum_scales(emitter, terms, channels)?, self.output_grid()?);
        self.check_symmetric(terms.weights)?;
        self.mark_read(terms.weights);
        Ok(scales.into_iter().map(|scale| factor(scale / output.scale)).collect())
    }

    /// The bias, if there is one, on the scales of the sums. With int16 activations it is int32 if
    /// the file's is, and else int64.
    pub fn bias(
        &self,
        emitter: &Emitter,
        terms: Terms,
        channels: usize,
    ) -> Result<Option<Operand>> {
        if !self.has(terms.bias) {
            return Ok(None);
        }
        let dtype = match (self.main_dtype()?, self.input(terms.bias)?.dtype()) {
            (F32, _) => F32,
            (I16, wide @ (I16 | I64)) => wide,
            _ => I32,
        };
        let mut bias = self.input_of(terms.bias, dtype)?.reshaped(&[channels])?;
        if dtype == I16 {
            let wide = emitter.elements::<i16>(&bias)?.into_iter().map(i64::from);
            bias = Operand::constant(&[channels], &Vec::from_iter(wide));
        }
        let declared = self.declared(terms.bias)?;
        if !declared.has_scale() {
            return Ok(Some(bias));
        }
        self.mark_read(terms.bias);
        let (scales, sums) = (&declared.scales, self.sum_scales(emitter, terms, channels)?);
        well_formed(scales.len() == 1 || scales.len() == channels, "its bias lacks scales")?;
        emitter.spend(scales.len() as u64)?;
        check_scales(scales)?;
        let zero_points = declared.zero_points.iter().copied().cycle().chain(std::iter::repeat(0));
        let change = |((&sum, &scale), zero_point): ((&f64, &f32), i64)| {
            // A product that is too small for float32 is stored as 0.
            let is_kept = scale == 0.0 || are_near(scale.into(), sum);
            let ratio = if is_kept { 1.0 } else { f64::from(scale) / sum };
            (!is_kept || zero_point != 0).then_some(Change { zero_point, ratio })
        };
        let changes = sums.iter().zip(scales.iter().cycle()).zip(zero_points).map(change);
        rescale_bias(emitter, bias, &Vec::from_iter(changes)).map(Some)
    }
}

/// A channel that training has left without weights may have the scale 0.
fn check_scales(scales: &[f32]) -> Result<()> {
    let is_valid = |scale: &f32| scale.is_finite() && *scale >= 0.0;
    well_formed(scales.iter().all(is_valid), "a scale is not a positive number")
}

/// What takes one channel's bias to the scale of its sum.
#[derive(Clone, Copy)]
struct Change {
    zero_point: i64,
    ratio: f64,
}

fn rescale_bias(emitter: &Emitter, bias: Operand, changes: &[Option<Change>]) -> Result<Operand> {
    const REMEDY: &str = "give it the product of the input's scale and the weights'";
    if changes.iter().all(Option::is_none) {
        return Ok(bias);
    }
    ensure!(
        bias.home.is_none(),
        "its bias is computed while the model runs, on another scale than its sums: {REMEDY}"
    );
    // A sum has 32 or 48 bits. The bias may take up half of that range.
    let (mut values, limit): (Vec<i64>, _) = match bias.dtype() {
        I32 => (emitter.integers(&bias)?, 2f64.powi(30)),
        _ => (emitter.elements(&bias)?, 2f64.powi(46)),
    };
    for (value, change) in values.iter_mut().zip(changes) {
        let Some(Change { zero_point, ratio }) = *change else { continue };
        let steps = *value as f64 - zero_point as f64;
        let rescaled = if steps == 0.0 { 0.0 } else { (steps * ratio).round() };
        ensure!(
            rescaled.abs() <= limit,
            "its bias is too large for the scale of its sums: {REMEDY}"
        );
        *value = rescaled as i64;
    }
    Ok(match bias.dtype() {
        I32 => {
            Operand::constant(&bias.shape(), &Vec::from_iter(values.iter().map(|&it| it as i32)))
        }
        _ => Operand::constant(&bias.shape(), &values),
    })
}
