//! The constants of a float layer with weights.

use crate::Result;
use crate::layer::product;
use crate::step::{StoredConstants, take, take_one, typed};

/// Its output channels come in blocks of four, of which the last is filled with zeros.
pub struct FloatFilter<'a> {
    /// The least output, and the greatest.
    pub limits: &'a [f32; 2],
    /// Of each block.
    pub bias: &'a [[f32; 4]],
    /// For each block, `[H, W, I / groups]`.
    pub weights: &'a [[f32; 4]],
}

impl<'a> StoredConstants<'a> {
    /// That of a layer with `depth` weights for each channel.
    #[inline(always)]
    pub fn float_filter(&mut self, depth: usize) -> Result<FloatFilter<'a>> {
        let blocks = (self.layer.output_channels as usize).div_ceil(4);
        let (limits, bias) = (take_one(self.rest())?, take(self.rest(), blocks)?);
        let weights = self.weights(product(product(depth, blocks)?, 16)?)?;
        Ok(FloatFilter { limits, bias, weights: typed(weights)? })
    }
}
