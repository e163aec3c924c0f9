//! A depthwise convolution that writes over the input rows that it is done with.
//!
//! ```text
//! image: | output ...             |
//!        | lead | input ...              |
//! ```

use bytemuck::must_cast_slice_mut;

use crate::driver::{Loops, Native};
use crate::layer::{Convolution, ConvolutionJob, Filter, Measured, Window, product};
use crate::plan::scratch;
use crate::step::{LayerRecord, Step, StoredConstants};
use crate::{Error, Isa, Result};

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

/// Runs or checks a step whose output overlaps its input. Returns false for any other step.
#[inline(always)]
pub(super) fn overwrite(
    step: &mut Step,
    constants: &StoredConstants,
    least_scratch: impl FnOnce(&Convolution, Isa) -> Result<usize>,
    run: impl FnOnce(&mut OverlappingJob) -> Result<()>,
) -> Result<bool> {
    let shape = &step.band()?;
    let (sizes, distance) =
        (Measured::new(shape)?, step.record.input.wrapping_sub(step.record.output));
    let overlaps = |&[lead, _]: &[usize; 2]| lead == distance as usize && lead < sizes.lengths()[1];
    let may_overlap = step.layer.flags & LayerRecord::OVERLAPS_INPUT != 0;
    let Some([_, len]) = OverlappingJob::extent(sizes).filter(|it| may_overlap && overlaps(it))
    else {
        return Ok(false);
    };
    Error::ShapeMismatch.unless(shape.groups == shape.input_channels)?;
    let filter = &constants.clone().filter(sizes.depth()?, false)?;
    match step.operands([0, len], |isa| least_scratch(shape, isa))? {
        Some(it) => run(&mut OverlappingJob::new(sizes, filter, it.output, it.scratch)?)?,
        None => step.check_scales(filter)?,
    }
    Ok(true)
}

/// The scratch of [`by_rows`]: a row of the output, and then the general loop's own.
#[inline]
pub(super) fn row_scratch(shape: &Convolution, isa: Isa) -> usize {
    let row = shape.window.columns.output.saturating_mul(shape.output_channels);
    scratch::least_depthwise(shape, isa).saturating_add(row.saturating_add(3) & !3)
}

/// On any core: each row goes to scratch, and from there to its place.
#[inline(never)]
pub(super) fn by_rows(job: &mut OverlappingJob) -> Result<()> {
    let ((whole, filter), (image, lead, scratch)) = (job.layer(), job.buffers());
    let Window { rows, columns } = whole.window;
    let [inputs, outputs] = [columns.input, columns.output].map(|it| it * whole.input_channels);
    let (output, scratch) =
        scratch.split_at_mut_checked(outputs.div_ceil(4)).ok_or(Error::ScratchTooSmall)?;
    let output = must_cast_slice_mut(output).get_mut(..outputs).ok_or(Error::ScratchTooSmall)?;
    for row in 0..rows.output {
        let (read, rows) = rows.band(row..row + 1)?;
        let shape = &Convolution { window: Window { rows, columns }, ..*whole };
        let input = image.get(lead + read.start * inputs..lead + read.end * inputs);
        let input = input.ok_or(Error::BufferTooSmall)?;
        Native::depthwise_direct(&mut ConvolutionJob::new(
            Measured::new(shape)?,
            filter,
            input,
            output,
            scratch,
        )?)?;
        let place = image.get_mut(row * outputs..).and_then(|it| it.get_mut(..output.len()));
        place.ok_or(Error::BufferTooSmall)?.copy_from_slice(output);
    }
    Ok(())
}
