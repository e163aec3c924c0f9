//! A depthwise convolution that writes over the input rows that it is done with.
//!
//! ```text
//! image: | output ...             |
//!        | lead | input ...              |
//! ```

use super::{Convolution, Filter, Measured, product};
use crate::{Error, Result};

/// Holding one proves that the shape is depthwise with one output for each channel, that the constants
/// have the lengths that it implies, and that the image holds the output at its start and the input
/// after the shape's [lead](Convolution::lead). It proves nothing of the scratch.
pub(crate) struct OverlappingJob<'a> {
    shape: &'a Convolution,
    filter: &'a Filter<'a>,
    lead: usize,
    image: &'a mut [i8],
    scratch: &'a mut [i32],
}

impl<'a> OverlappingJob<'a> {
    /// The shape's lead, and the length of its image.
    #[inline(always)]
    pub fn extent(sizes: Measured) -> Option<[usize; 2]> {
        let ([inputs, outputs], lead) = (sizes.lengths(), sizes.shape().lead()?);
        Some([lead, lead.checked_add(inputs)?.max(outputs)])
    }

    #[inline(always)]
    pub fn new(
        sizes: Measured<'a>,
        filter: &'a Filter<'a>,
        image: &'a mut [i8],
        scratch: &'a mut [i32],
    ) -> Result<Self> {
        let (shape, [lead, len]) =
            (sizes.shape(), Self::extent(sizes).ok_or(Error::ShapeMismatch)?);
        let is_whole = filter.has_channels(shape.output_channels)
            && filter.weights.len() == product(sizes.depth()?, shape.output_channels)?;
        Error::ShapeMismatch
            .unless(shape.groups == shape.input_channels && is_whole && image.len() == len)?;
        Ok(Self { shape, filter, lead, image, scratch })
    }

    #[inline(always)]
    pub fn layer(&self) -> (&'a Convolution, &'a Filter<'a>) {
        (self.shape, self.filter)
    }

    /// The image, where the input starts in it, and the scratch.
    #[inline(always)]
    pub fn buffers(&mut self) -> (&mut [i8], usize, &mut [i32]) {
        (self.image, self.lead, self.scratch)
    }
}
