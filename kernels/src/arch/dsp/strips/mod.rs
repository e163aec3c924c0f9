//! Depthwise convolution over strips of the image.
//!
//! Neighbouring bytes belong to different channels, so they cannot share an `smlad`. A strip
//! therefore holds *cells*: for each of four channels, a word with two neighbouring columns. A row
//! of the strip has as many cells (*slots*) as two outputs read. The next strip starts one stride
//! of cells further on in the same buffer, so only its new slots are gathered, over the oldest.
//!
//! ```text
//!            slot 0       slot 1        a cell: | channel 0 | channel 1 | channel 2 | channel 3 |
//! row 0   columns 0, 1  columns 2, 3             each word holds the slot's two columns
//! row 1   columns 0, 1  columns 2, 3
//! ```
//!
//! "Rows" run along whichever axis wastes less. A dilated axis is split into undilated phases, and
//! a single line of pixels is *folded*, two to a row.

mod gather;
mod kernel;
mod table;

use crate::arch::plan::strips::{self, CONSTANTS, LANES};
use crate::arch::requantizer;
use crate::layer::{Axis, ConvolutionJob, ConvolutionParts, Travel, Window};
use crate::{Error, Result};
use gather::{Gather, Half, gather_columns};
use kernel::{Body, Frame};

/// An axis, with the bytes from one place on it to the next.
#[derive(Clone, Copy)]
struct Steps<'a> {
    axis: &'a Axis,
    input_step: usize,
    output_step: usize,
    weight_step: usize,
}

/// Every `dilation`th output of an axis: an undilated convolution of every `dilation`th input.
struct Phase {
    outputs: usize,
    inputs: isize,
    /// The input under the first tap of the first output, which is negative in the padding.
    start: isize,
    /// In bytes, as are the others.
    input_offset: usize,
    input_step: usize,
    output_offset: usize,
    output_step: usize,
}

impl Steps<'_> {
    #[inline(never)]
    fn phase(&self, phase: usize) -> Option<Phase> {
        let Travel { input, output, dilation, .. } = **self.axis;
        (phase < dilation && phase < output).then_some(())?;
        let position = self.axis.position(phase, 0) as isize;
        let start = position.checked_div_euclid(dilation as isize)?;
        let first = (position - start * dilation as isize) as usize;
        Some(Phase {
            outputs: (output - phase).div_ceil(dilation),
            inputs: input.saturating_sub(first).div_ceil(dilation) as isize,
            start,
            input_offset: first.wrapping_mul(self.input_step),
            input_step: dilation.wrapping_mul(self.input_step),
            output_offset: phase * self.output_step,
            output_step: dilation.wrapping_mul(self.output_step),
        })
    }
}

/// How a layer lies on its strips.
#[derive(Clone, Copy)]
struct Geometry<'a> {
    along: Steps<'a>,
    across: Steps<'a>,
    /// 1 if the line is folded, else 0.
    fold: usize,
    slots: usize,
    /// The rows that an output reads.
    window_rows: usize,
    /// The elements of the window from one tap to the next along the strip.
    row_elements: usize,
    /// The elements from the left output's window to the right one's.
    right_offset: usize,
    table_words: usize,
}

impl<'a> Geometry<'a> {
    fn new(job: &ConvolutionParts<'a>) -> Self {
        let Window { rows, columns } = &job.shape.window;
        let (input_step, step) = (job.shape.input_channels, job.shape.output_channels);
        let mut across = Steps { axis: columns, input_step, output_step: step, weight_step: step };
        let mut along = Steps {
            axis: rows,
            input_step: input_step * columns.input,
            output_step: step * columns.output,
            weight_step: step * columns.kernel,
        };
        // Starting a strip costs about as much as one of its blocks.
        let cost =
            |along: &Axis, across: &Axis| across.output.div_ceil(2) * ((along.output + 5) / 3);
        let is_line = |along: &Axis, across: &Axis| {
            across.output == 1 && across.kernel == 1 && along.stride <= along.kernel
        };
        if is_line(columns, rows) || cost(columns, rows) < cost(rows, columns) {
            (along, across) = (across, along);
        }
        let Travel { kernel, stride, .. } = **along.axis;
        let (fold, slots, window_rows, right_offset) = match is_line(along.axis, across.axis) {
            true => (1, 1, strips::slots(along.axis), stride),
            false => (0, strips::slots(across.axis), kernel, across.axis.stride),
        };
        let (row_elements, table_words) =
            ((2 * slots) >> fold, CONSTANTS + 2 * window_rows * slots);
        Self { along, across, fold, slots, window_rows, row_elements, right_offset, table_words }
    }

    fn body(&self) -> Body {
        let (along, across) = (self.along.axis, self.across.axis);
        match (along.kernel, across.kernel, along.stride, across.stride) {
            (3, 3, 1, 1) => Body::Stride1,
            (3, 3, 2, 2) => Body::Stride2,
            _ => Body::General,
        }
    }
}

/// The work on up to four channels.
struct Sweep<'a> {
    geometry: Geometry<'a>,
    frame: Frame<'a>,
    gather: Gather,
    cells: &'a mut [[u32; 4]],
    /// The most output rows that `cells` holds: a multiple of 3.
    tile: usize,
    /// The lanes before the first channel's. A last word of a pixel overlaps the one before it.
    skipped_lanes: usize,
    /// The first lane of the first pixel.
    input: *const i8,
    output: *mut i8,
}

impl Sweep<'_> {
    /// Computes every output that lies in both phases.
    #[inline(never)]
    fn run(&mut self, along: &Phase, across: &Phase) {
        let Geometry { fold, slots, window_rows, .. } = self.geometry;
        let (stride, advance) = (self.geometry.along.axis.stride, self.geometry.across.axis.stride);
        let input = self.input.wrapping_add(along.input_offset.wrapping_add(across.input_offset));
        let output = self.output.wrapping_add(along.output_offset + across.output_offset);
        (self.gather.step, self.frame.row_step) =
            (along.input_step << fold, along.output_step << fold);
        let mut done = 0;
        while done < along.outputs {
            // The odd last output of a folded line is a row with one column.
            let whole_rows = ((along.outputs - done) >> fold).min(self.tile);
            let rows = whole_rows.max(1);
            (self.frame.rows, self.gather.rows) = (rows, (rows - 1) * stride + window_rows);
            let room =
                self.cells.len() - ((rows.div_ceil(3) * 3 - 1) * stride + window_rows) * slots;
            let lines = [0, fold as isize].map(|half| {
                let top = along.start + (done * stride) as isize + half;
                let row_of = |input: isize| ((input - top + fold as isize) >> fold).max(0);
                let (start, end) = (row_of(0), row_of(along.inputs));
                let first = input.wrapping_add(
                    ((top + (start << fold)) as usize).wrapping_mul(along.input_step),
                );
                Half { first, start: start as usize, end: end as usize }
            });

            let mut columns =
                (fold == 0 && self.gather.whole_words).then(|| self.gather.columns(&lines[0]));
            let (mut base, mut known) = (0, 0);
            for x in (0..across.outputs).step_by(2) {
                let cells = self.cells.as_mut_ptr().wrapping_add(base);
                for slot in known..slots {
                    let left = across.start + (x * advance + 2 * slot) as isize;
                    if let Some(columns) = &mut columns {
                        let source = |column: usize| match column < across.inputs as usize {
                            true => (
                                lines[0].first.wrapping_add(column * across.input_step),
                                along.input_step,
                            ),
                            false => (self.gather.padding.as_ptr(), 0),
                        };
                        let (low, high) = (source(left as usize), source((left + 1) as usize));
                        (columns.sources, columns.steps) = ([low.0, high.0], [low.1, high.1]);
                        columns.cell = cells.wrapping_add(slot);
                        // SAFETY: `base` is at most `room`, and the line's rows lie in the image.
                        unsafe { gather_columns(columns) };
                        continue;
                    }
                    let half = |line: Half, column: isize| Half {
                        first: line
                            .first
                            .wrapping_add((column as usize).wrapping_mul(across.input_step)),
                        end: if (column as usize) < across.inputs as usize { line.end } else { 0 },
                        ..line
                    };
                    let halves = [half(lines[0], left), half(lines[1], left + 1 - fold as isize)];
                    // SAFETY: `base` is at most `room`, and a half's rows lie in the image.
                    unsafe { self.gather.slot(cells.wrapping_add(slot), &halves) };
                }
                self.frame.output =
                    output.wrapping_add(done * along.output_step + x * across.output_step);
                self.frame.column_step = match fold {
                    0 if x + 1 < across.outputs => across.output_step,
                    1 if whole_rows != 0 => along.output_step,
                    _ => 0,
                };
                // SAFETY: `room` leaves cells for whole blocks, and the outputs lie in both phases.
                unsafe { kernel::convolve(cells.byte_add(4 * self.skipped_lanes), &self.frame) };
                (base, known) = match base + advance <= room {
                    true => (base + advance, slots.saturating_sub(advance)),
                    false => (0, 0),
                };
            }
            done += rows << fold;
        }
    }
}

fn sweep(job: &ConvolutionParts, image: &mut [i8], scratch: &mut [i32]) -> Option<()> {
    let geometry @ Geometry { slots, window_rows, table_words, .. } = Geometry::new(job);
    let (stride, channels) = (geometry.along.axis.stride, job.shape.input_channels);
    let (tables, cells) = scratch.split_at_mut_checked(LANES * table_words)?;
    tables.fill(0);
    let cells: &mut [[u32; 4]] = bytemuck::must_cast_slice_mut(cells).as_chunks_mut().0;
    let tile = (cells.len().checked_div(slots)?.checked_sub(window_rows)?.checked_div(stride)? + 1)
        / 3
        * 3;
    (tile != 0).then_some(())?;
    let (input, output) = (job.input.as_ptr(), image.as_mut_ptr());
    let frame = Frame {
        output,
        column_step: 0,
        row_step: 0,
        channel_step: job.group_outputs,
        tables: tables.as_ptr(),
        tables_end: tables.as_ptr(),
        cell_step: stride * slots * size_of::<[u32; 4]>(),
        window: window_rows * slots,
        rows: 0,
        body: geometry.body(),
        filter: job.filter,
    };
    let (whole_words, padding) = (channels >= LANES, [job.filter.input_zero_point; 4]);
    let gather = Gather { rows: 0, slots, step: 0, channels: LANES, whole_words, padding };
    let mut sweep = Sweep { geometry, frame, gather, cells, tile, skipped_lanes: 0, input, output };
    let first_phases = geometry.along.phase(0).zip(geometry.across.phase(0))?;
    let dilations =
        [geometry.along, geometry.across].map(|steps| steps.axis.dilation.min(steps.axis.output));

    for channel in (0..channels).step_by(LANES) {
        sweep.gather.channels = LANES.min(channels - channel);
        sweep.skipped_lanes = if whole_words { LANES - sweep.gather.channels } else { 0 };
        sweep.input = input.wrapping_add(channel - sweep.skipped_lanes);
        let tables = tables.get_mut(..sweep.gather.channels * table_words)?;
        for first in channel * job.group_outputs..(channel + 1) * job.group_outputs {
            table::fill(tables, &sweep.geometry, job.filter, first, job.group_outputs)?;
            (sweep.frame.tables, sweep.frame.tables_end) =
                (tables.as_ptr(), tables.as_ptr_range().end);
            sweep.output = output.wrapping_add(first);
            sweep.run(&first_phases.0, &first_phases.1);
            for phase in 1..dilations[0] * dilations[1] {
                let (i, j) = (phase.checked_div(dilations[1])?, phase.checked_rem(dilations[1])?);
                sweep.run(&geometry.along.phase(i)?, &geometry.across.phase(j)?);
            }
        }
    }
    requantizer::clamp(image, job.filter.output);
    Some(())
}

/// For a layer that [`strips::fits`].
pub(super) fn depthwise(job: &mut ConvolutionJob) -> Result<()> {
    let (parts, (output, scratch)) = (**job, job.buffers());
    // The job has proved every other length.
    sweep(&parts, output, scratch).ok_or(Error::ScratchTooSmall)
}
