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

use core::ops::Range;

use crate::arch::plan::strips::{self, CONSTANTS, LANES};
use crate::arch::requantizer;
use crate::layer::{Axis, ConvolutionJob, ConvolutionParts, Travel, Window};
use crate::{Error, Result};
use gather::{Columns, Gather, Half, gather_columns};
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
    body: Body,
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
        let body = match (kernel, across.axis.kernel, stride, across.axis.stride) {
            (3, 3, 1, 1) => Body::Stride1,
            (3, 3, 2, 2) => Body::Stride2,
            _ => Body::General,
        };
        Self {
            along,
            across,
            fold,
            slots,
            window_rows,
            row_elements,
            right_offset,
            table_words,
            body,
        }
    }
}

/// Some rows of outputs that lie in one phase of each axis. It is the same for every channel.
struct Tile {
    /// The outputs along the axis that it ends at.
    end: usize,
    /// Its rows of outputs and of cells.
    rows: [usize; 2],
    /// The cells that a strip can move on by.
    room: usize,
    /// For each half of a cell: the offset of its first input, and the rows that lie in the image.
    lines: [(usize, Range<usize>); 2],
    /// Unless it is folded, or a pixel is less than a word.
    columns: Option<Columns>,
    output_offset: usize,
    /// To the second column of outputs of a folded line.
    folded_step: usize,
}

/// The work on up to four channels.
struct Sweep<'a> {
    geometry: Geometry<'a>,
    frame: Frame<'a>,
    gather: Gather,
    cells: &'a mut [[u32; 4]],
    /// The most output rows that `cells` holds: a multiple of 3.
    most_rows: usize,
    /// The lanes before the first channel's. A last word of a pixel overlaps the one before it.
    skipped_lanes: usize,
    /// The first lane of the first pixel.
    input: *const i8,
    output: *mut i8,
}

impl Sweep<'_> {
    /// The tile that starts after `done` outputs along the axis.
    #[inline(never)]
    fn tile(&self, along: &Phase, across: &Phase, done: usize) -> Tile {
        let Geometry { fold, slots, window_rows, .. } = self.geometry;
        let stride = self.geometry.along.axis.stride;
        // The odd last output of a folded line is a row with one column.
        let whole_rows = ((along.outputs - done) >> fold).min(self.most_rows);
        let rows = whole_rows.max(1);
        let cell_rows = (rows - 1) * stride + window_rows;
        let lines = [0, fold as isize].map(|half| {
            let top = along.start + (done * stride) as isize + half;
            let row_of = |input: isize| ((input - top + fold as isize) >> fold).max(0);
            let (start, end) = (row_of(0), row_of(along.inputs));
            let first = ((top + (start << fold)) as usize).wrapping_mul(along.input_step);
            let corner = along.input_offset.wrapping_add(across.input_offset);
            (first.wrapping_add(corner), start as usize..end as usize)
        });
        let steps = [along.input_step, across.input_step];
        let is_plain = fold == 0 && self.gather.whole_words;
        Tile {
            end: done + (rows << fold),
            rows: [rows, cell_rows],
            room: self.cells.len() - ((rows.div_ceil(3) * 3 - 1) * stride + window_rows) * slots,
            columns: is_plain.then(|| {
                self.gather.columns((&lines[0].1, cell_rows), across.inputs as usize, steps)
            }),
            lines,
            output_offset: along.output_offset + across.output_offset + done * along.output_step,
            folded_step: if fold == 1 && whole_rows != 0 { along.output_step } else { 0 },
        }
    }

    /// Computes every output from `done` on that lies in both phases.
    #[inline(never)]
    fn run_from(&mut self, along: &Phase, across: &Phase, mut done: usize) {
        while done < along.outputs {
            let tile = &mut self.tile(along, across, done);
            self.run(tile, along, across);
            done = tile.end;
        }
    }

    /// Computes a tile of these phases.
    #[inline(never)]
    fn run(&mut self, tile: &mut Tile, along: &Phase, across: &Phase) {
        let Geometry { fold, slots, .. } = self.geometry;
        let advance = self.geometry.across.axis.stride;
        (self.frame.rows, self.frame.row_step) = (tile.rows[0], along.output_step << fold);
        self.frame.output = self.output.wrapping_add(tile.output_offset);
        if let Some(columns) = &mut tile.columns {
            columns.first = self.input.wrapping_add(tile.lines[0].0);
        }
        let (mut base, mut known, mut start, mut left_over) = (0, 0, across.start, across.outputs);
        while left_over > 0 {
            let cells = self.cells.as_mut_ptr().wrapping_add(base);
            for slot in known..slots {
                let (cell, left) = (cells.wrapping_add(slot), start + 2 * slot as isize);
                // SAFETY: `base` is at most `room`, and the tile's lines lie in the image.
                unsafe {
                    match &tile.columns {
                        Some(columns) => gather_columns(cell, left, columns),
                        None => self.gather_halves(tile, cell, left, along, across),
                    }
                }
            }
            self.frame.column_step =
                if left_over > 1 { across.output_step } else { tile.folded_step };
            // SAFETY: `room` leaves cells for whole blocks, and the outputs lie in both phases.
            unsafe { kernel::convolve(cells.byte_add(4 * self.skipped_lanes), &self.frame) };
            self.frame.output = self.frame.output.wrapping_add(2 * across.output_step);
            (start, left_over) = (start + 2 * advance as isize, left_over.saturating_sub(2));
            (base, known) = match base + advance <= tile.room {
                true => (base + advance, slots.saturating_sub(advance)),
                false => (0, 0),
            };
        }
    }

    /// Fills the slot whose first column is `left`, in a tile that has no [`Columns`].
    ///
    /// # Safety
    ///
    /// `cell` starts the tile's rows of cells.
    #[inline(never)]
    unsafe fn gather_halves(
        &mut self,
        tile: &Tile,
        cell: *mut [u32; 4],
        left: isize,
        along: &Phase,
        across: &Phase,
    ) {
        let fold = self.geometry.fold;
        (self.gather.rows, self.gather.step) = (tile.rows[1], along.input_step << fold);
        let half = |(offset, rows): &(usize, Range<usize>), column: isize| Half {
            first: (self.input.wrapping_add(*offset))
                .wrapping_add((column as usize).wrapping_mul(across.input_step)),
            start: rows.start,
            end: if (column as usize) < across.inputs as usize { rows.end } else { 0 },
        };
        let halves = [half(&tile.lines[0], left), half(&tile.lines[1], left + 1 - fold as isize)];
        // SAFETY: a half's rows lie in the image.
        unsafe { self.gather.slot(cell, &halves) };
    }
}

#[inline(never)]
fn sweep(job: &ConvolutionParts, image: &mut [i8], scratch: &mut [i32]) -> Option<()> {
    let geometry @ Geometry { slots, window_rows, table_words, .. } = Geometry::new(job);
    let (stride, channels) = (geometry.along.axis.stride, job.shape.input_channels);
    let (tables, cells) = scratch.split_at_mut_checked(LANES * table_words)?;
    tables.fill(0);
    let cells: &mut [[u32; 4]] = bytemuck::must_cast_slice_mut(cells).as_chunks_mut().0;
    let cell_rows = cells.len().checked_div(slots)?;
    let most_rows = (cell_rows.checked_sub(window_rows)?.checked_div(stride)? + 1) / 3 * 3;
    if most_rows == 0 {
        return None;
    }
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
        body: geometry.body,
        filter: job.filter,
    };
    let (whole_words, padding) = (channels >= LANES, [job.filter.input_zero_point; 4]);
    let gather = Gather { rows: 0, slots, step: 0, channels: LANES, whole_words, padding };
    let mut sweep =
        Sweep { geometry, frame, gather, cells, most_rows, skipped_lanes: 0, input, output };
    let (along, across) = &geometry.along.phase(0).zip(geometry.across.phase(0))?;
    // A band of a few rows is one tile, so that is worked out once.
    let first_tile = &mut sweep.tile(along, across, 0);
    let phases = |steps: Steps| steps.axis.dilation.min(steps.axis.output);
    let dilations = [phases(geometry.along), phases(geometry.across)];
    let is_one_tile = first_tile.end == along.outputs && dilations == [1, 1];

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
            sweep.run(first_tile, along, across);
            if is_one_tile {
                continue;
            }
            sweep.run_from(along, across, first_tile.end);
            for phase in 1..dilations[0] * dilations[1] {
                let (i, j) = (phase.checked_div(dilations[1])?, phase.checked_rem(dilations[1])?);
                sweep.run_from(&geometry.along.phase(i)?, &geometry.across.phase(j)?, 0);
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
