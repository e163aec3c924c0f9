//! A depthwise convolution whose output overlaps its input, by any loop: each row goes to scratch, and
//! from there to its place.
//!
//! ```text
//! scratch: | a row of the output | the loop's own |
//! ```

use bytemuck::must_cast_slice_mut;

use super::{Loops, Native};
use crate::layer::{Convolution, ConvolutionJob, OverlappingJob, Window};
use crate::{Error, Result};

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
        Native::depthwise_tuned(&mut ConvolutionJob::new(shape, filter, input, output, scratch)?)?;
        let place = image.get_mut(row * outputs..).and_then(|it| it.get_mut(..output.len()));
        place.ok_or(Error::BufferTooSmall)?.copy_from_slice(output);
    }
    Ok(())
}
