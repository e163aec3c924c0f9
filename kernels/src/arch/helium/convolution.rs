//! Dense and grouped convolution: lays out tiles of evenly spaced windows for [`Tile::multiply`].
//!
//! Padding is staged as the input's zero point, whose effect is folded into the bias.
//!
//! | Windows lie | For | What is staged |
//! |---|---|---|
//! | In the input | Pointwise layers, also in groups, and one row without padding | Nothing |
//! | At the addresses in a table: [`indirect`] | Channels in sixteens, where a window's row is a multiple of 48 bytes | What the left and right edges cut |
//! | In strips, which overlap | Other layers, if a line of outputs is long | Each input once for each line. With weights by columns, the line is a row. |
//! | In strips, and then in whole rows: [`spread`] | Low bands whose windows have rows of up to 16 bytes | Each input once for each column of outputs, and then each window |
//! | In patches | The rest | Each window |

use core::slice;

use super::copy::{Rows, copy, copy_rows, fill, scatter_rows};
use super::offset::fold_offset;
use super::products::Tile;
use super::requantize::VectorRequantizer;
use super::{Direction, few_pixels, indirect, spread};
use crate::layer::{Convolution, ConvolutionJob, ConvolutionParts, Filter, Window};
use crate::plan::direct::has_few_pixels;
use crate::plan::helium::{
    CONVOLUTION_SPARE, PIXEL_SUMS, even_part, prefers_strips, reads_in_place,
};
use crate::{Error, Result};

/// One group of a job. The pointers are to the group's first channel.
struct Group<'a> {
    tile: Tile<'a>,
    shape: &'a Convolution,
    input: *const i8,
    /// The end of the whole input.
    input_end: *const i8,
    output: *mut i8,
    /// The channels of this group.
    inputs: usize,
    outputs: usize,
    zero_point: i8,
    /// The bytes of scratch that a tile's pixels share, for their sums and then their windows.
    space: usize,
}

/// For a stock call, which no host has chosen a loop for.
pub(crate) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    if has_few_pixels(job.shape, job.filter.is_folded) {
        few_pixels::convolve(job);
        return Ok(());
    }
    for_each_group(job, if reads_in_place(job.shape) { Group::in_place } else { Group::by_shape })
}

/// For any layer: its windows are read where they lie if they can be, and are else staged as patches.
pub(crate) fn by_patches(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, if reads_in_place(job.shape) { Group::in_place } else { Group::by_patches })
}

pub(crate) fn by_strips(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, Group::by_strips)
}

pub(crate) fn by_columns(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, Group::by_columns)
}

pub(crate) fn indirect(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, Group::indirect)
}

pub(crate) fn spread(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, Group::spread)
}

/// Computes a group. It returns false if it does not take the shape, or lacks scratch.
type Layout<'a> = unsafe fn(&mut Group<'a>) -> bool;

/// Gives `run` each group, with scratch for at least one pixel and its window.
#[inline(always)]
fn for_each_group<'a>(job: &mut ConvolutionJob<'a>, run: Layout<'a>) -> Result<()> {
    let ConvolutionParts { shape, filter, input, group_inputs: inputs, group_outputs: outputs } =
        **job;
    let depth = shape.window.rows.kernel * shape.window.columns.kernel * inputs;
    let (output, scratch) = job.buffers();
    // A folded bias is read where it lies, unless the last channel lacks its partner's.
    let ready = filter.bias.filter(|_| filter.is_folded && outputs % 2 == 0);
    let copied = if ready.is_some() { 0 } else { outputs.next_multiple_of(2) };
    let space = size_of_val(scratch).saturating_sub(4 * copied + CONVOLUTION_SPARE);
    Error::ScratchTooSmall.unless(space >= PIXEL_SUMS + depth)?;
    let scratch = scratch.as_mut_ptr();
    // SAFETY: a job has a scale for each channel of each group.
    let [multipliers, shifts] = unsafe {
        [filter.multipliers.get_unchecked(..outputs), filter.shifts.get_unchecked(..outputs)]
    };
    let mut group = Group {
        tile: Tile {
            windows: core::ptr::null(),
            kernel: None,
            sums: scratch.wrapping_add(copied),
            head: 0,
            stride: depth,
            depth,
            pixels: 0,
            bias: ready.map_or(scratch.cast_const(), <[i32]>::as_ptr),
            weights: filter.weights.as_ptr(),
            output: core::ptr::null_mut(),
            requantizer: VectorRequantizer::new(multipliers, shifts, filter.output),
        },
        shape,
        input: input.as_ptr(),
        input_end: input.as_ptr_range().end,
        output: output.as_mut_ptr(),
        inputs,
        outputs,
        zero_point: filter.input_zero_point,
        space,
    };
    // SAFETY: the group describes the job's buffers, and the scratch starts with room for a copy of its
    // bias unless that is ready.
    Error::ScratchTooSmall.unless(unsafe {
        match ready.is_some() && shape.groups == 1 {
            true => run(&mut group),
            false => group.with_others(filter, ready.is_some(), run),
        }
    })
}

/// Every unsafe method needs a group whose fields describe live buffers.
impl<'a> Group<'a> {
    /// Gives `run` this group and each later one. A bias that is not ready is first written to where the
    /// tile looks for it.
    #[inline(never)]
    unsafe fn with_others(&mut self, filter: &Filter, is_ready: bool, run: Layout<'a>) -> bool {
        let (outputs, weights) = (self.outputs, self.outputs * self.tile.depth);
        for group in 0..self.shape.groups {
            // SAFETY: the group's channels exist, and their bias has its room unless it is ready.
            unsafe {
                if !is_ready {
                    let weights = slice::from_raw_parts(self.tile.weights, weights);
                    let own = filter.bias.and_then(|bias| bias.get(group * outputs..));
                    let folded = slice::from_raw_parts_mut(self.tile.bias.cast_mut(), outputs);
                    fold_offset(weights, own, filter.input_offset(), folded);
                }
                if !run(self) {
                    return false;
                }
            }
            self.input = self.input.wrapping_add(self.inputs);
            self.output = self.output.wrapping_add(outputs);
            self.tile.weights = self.tile.weights.wrapping_add(weights);
            self.tile.bias = self.tile.bias.wrapping_add(if is_ready { outputs } else { 0 });
            self.tile.requantizer.advance();
        }
        true
    }

    /// With weights `[O, W, H, I]`, windows overlap along each row of outputs.
    unsafe fn by_columns(&mut self) -> bool {
        let (across, along) = Direction::both(self.shape);
        // SAFETY: a strip of that length fits.
        unsafe { self.strips(&along, &across, self.strip_length(&along, &across)) };
        true
    }

    /// With weights `[O, H, W, I]`, they overlap down a column, or along a kernel of one row.
    unsafe fn by_strips(&mut self) -> bool {
        let (down, right) = &Direction::both(self.shape);
        let (along, across) = if down.axis.kernel == 1 { (right, down) } else { (down, right) };
        // SAFETY: a strip of that length fits.
        unsafe { self.strips(along, across, self.strip_length(along, across)) };
        true
    }

    unsafe fn by_patches(&mut self) -> bool {
        let (down, right) = &Direction::both(self.shape);
        let (rows, columns) = (down.axis.output, right.axis.output);
        let most = (self.space / (PIXEL_SUMS + self.tile.depth).max(1)).max(1);
        let size = [even_part(rows, (most / columns.max(1)).max(1)), even_part(columns, most)];
        // SAFETY: so many windows and their sums fit the space.
        unsafe { self.patches(down, right, size, self.taps_together(right)) };
        true
    }

    #[inline(never)]
    unsafe fn indirect(&mut self) -> bool {
        let Self { shape, input, output, zero_point, space, .. } = *self;
        // SAFETY: it takes only a layer of one group, which this then is.
        unsafe { indirect::try_convolve(&mut self.tile, shape, (input, output), zero_point, space) }
    }

    unsafe fn spread(&mut self) -> bool {
        let Self { shape, input, output, zero_point, space, .. } = *self;
        // SAFETY: as above.
        unsafe { spread::try_convolve(&mut self.tile, shape, (input, output), zero_point, space) }
    }

    /// The layout that usually suits a whole image.
    unsafe fn by_shape(&mut self) -> bool {
        let window = &self.shape.window;
        // SAFETY: they have this function's contract.
        unsafe {
            window.rows.output * window.columns.output >= 8 && self.indirect()
                || if prefers_strips(window) { self.by_strips() } else { self.by_patches() }
        }
    }

    /// The pixels of the longest even strips that fit the space.
    #[inline(always)]
    fn strip_length(&self, along: &Direction, across: &Direction) -> usize {
        let each = along.axis.stride.saturating_mul(across.axis.kernel * self.inputs);
        let more = (self.space - PIXEL_SUMS - self.tile.depth) / each.saturating_add(PIXEL_SUMS);
        even_part(along.axis.undilated_outputs(), 1 + more).max(1)
    }

    /// How many taps along `direction` are one run of bytes.
    fn taps_together(&self, direction: &Direction) -> usize {
        let adjacent = direction.input.wrapping_mul(direction.axis.dilation) == self.inputs;
        if adjacent { direction.axis.kernel } else { 1 }
    }

    /// Where windows are staged when a tile has at most `pixels`.
    fn stage(&self, pixels: usize) -> *mut i8 {
        self.tile.sums.wrapping_byte_add((pixels + 2) * PIXEL_SUMS).cast()
    }

    /// For a group whose windows are evenly spaced runs of the input. It reads them there, except
    /// where the kernel would read beyond it.
    unsafe fn in_place(&mut self) -> bool {
        let Window { rows, columns } = &self.shape.window;
        let (depth, mut left) = (self.tile.depth, rows.output * columns.output);
        let stride = if left > 1 { columns.stride * self.shape.input_channels } else { depth };
        let mut most = even_part(left, self.space / PIXEL_SUMS);
        let overread = self.tile.choose_kernel(most);
        (self.tile.stride, self.tile.output) = (stride, self.output);
        self.tile.requantizer.stride = self.shape.output_channels;
        // The last pixels are staged: all that would be read beyond the input, or more if that saves a tile.
        let (mut last, mut staged) = (0, 0);
        if overread > 0
            && self.input.wrapping_add((left - 1) * stride + depth + overread) > self.input_end
        {
            last = (1 + (self.space - PIXEL_SUMS - depth) / (PIXEL_SUMS + stride).max(1)).min(left);
            let room = (self.space / PIXEL_SUMS).max(1);
            let left_over = left.saturating_sub((left - last).next_multiple_of(room));
            staged = left_over.max(overread.div_ceil(stride.max(1))).min(left);
            most = even_part(left - staged, self.space / PIXEL_SUMS);
        }
        let mut windows = self.input;
        while left > 0 {
            // SAFETY: the windows lie in the input, and so does what is read beyond those that are
            // not staged. A tile of the others fits the stage.
            unsafe {
                if left > staged {
                    (self.tile.windows, self.tile.pixels) = (windows, most.min(left - staged));
                } else {
                    (self.tile.windows, self.tile.pixels) = (self.stage(last), last.min(left));
                    copy(windows, self.stage(last), (self.tile.pixels - 1) * stride + depth);
                }
                self.tile.multiply();
            }
            windows = windows.wrapping_add(self.tile.pixels * stride);
            self.tile.output =
                self.tile.output.wrapping_add(self.tile.pixels * self.tile.requantizer.stride);
            left -= self.tile.pixels;
        }
        true
    }

    /// A tile is up to `most` pixels in a line `along`. Their windows overlap in the stage, so that
    /// the taps `across` are copied once for all the windows that hold them.
    #[inline(never)]
    unsafe fn strips(&mut self, along: &Direction, across: &Direction, most: usize) {
        let (stage, line) = (self.stage(most), across.axis.kernel * self.inputs);
        let together = self.taps_together(across);
        self.tile.choose_kernel(most);
        let mut lines = Rows {
            from_stride: along.input.wrapping_mul(along.axis.dilation),
            to_stride: line,
            count: 0,
            length: 0,
            planes: 0,
            from_pitch: across.input.wrapping_mul(across.axis.dilation),
            to_pitch: self.inputs,
        };
        (self.tile.windows, self.tile.stride) = (stage, along.axis.stride * line);
        self.tile.requantizer.stride = along.output.wrapping_mul(along.axis.dilation);
        let step = across.input.wrapping_mul(across.axis.stride);
        for (first, count) in along.axis.tiles(most) {
            let (reach, mut place) = (along.axis.reach(count), 0);
            let down = along.axis.clip(first, reach);
            (self.tile.pixels, lines.count) = (count, down.taps);
            self.tile.output = self.output.wrapping_add(first * along.output);
            while place < across.axis.output {
                let (taps, run) = across.axis.run(place);
                let corner = (down.position.wrapping_mul(along.input))
                    .wrapping_add(taps.position.wrapping_mul(across.input));
                let mut from = self.input.wrapping_add(corner);
                let to = stage.wrapping_add(down.skipped * line + taps.skipped * self.inputs);
                (lines.planes, lines.length) = if together > 1 {
                    (1, taps.taps * self.inputs)
                } else {
                    (taps.taps, self.inputs)
                };
                let any = down.taps > 0 && taps.taps > 0;
                // SAFETY: the strip's lines fit the stage, the spare vector follows them, and the
                // clipped ones lie in the input.
                unsafe {
                    if taps.taps < across.axis.kernel {
                        fill(stage, self.zero_point, reach * line);
                    } else if place == 0 && down.taps < reach {
                        // The padding at the strip's ends stays from one strip to the next.
                        let end = down.skipped + down.taps;
                        fill(stage, self.zero_point, down.skipped * line);
                        fill(stage.add(end * line), self.zero_point, (reach - end) * line);
                    }
                    let stage_rows = if lines.are_packed() { scatter_rows } else { copy_rows };
                    for _ in 0..run {
                        if any {
                            stage_rows(from, to, &lines);
                        }
                        self.tile.multiply();
                        from = from.wrapping_add(step);
                        self.tile.output = self.tile.output.wrapping_add(across.output);
                    }
                }
                place += run;
            }
        }
    }

    /// A tile is up to `height` whole rows, or `width` pixels of one, each with a window of its own.
    /// They are staged `together` taps at a time.
    #[inline(never)]
    unsafe fn patches(
        &mut self,
        rows: &Direction,
        columns: &Direction,
        [height, width]: [usize; 2],
        together: usize,
    ) {
        let (stage, depth) = (self.stage(height * width), self.tile.depth);
        self.tile.choose_kernel(height * width);
        (self.tile.stride, self.tile.requantizer.stride) = (depth, columns.output);
        let mut pieces = Rows {
            from_stride: columns.input.wrapping_mul(columns.axis.stride),
            to_stride: depth,
            count: 0,
            length: 0,
            planes: 0,
            from_pitch: rows.input.wrapping_mul(rows.axis.dilation),
            to_pitch: columns.axis.kernel * self.inputs,
        };
        (self.tile.windows, self.tile.pixels, self.tile.output) = (stage, 0, self.output);
        for y in 0..rows.axis.output {
            let (down, mut x) = (rows.axis.clip(y, rows.axis.kernel), 0);
            let line = self.input.wrapping_add(down.position.wrapping_mul(rows.input));
            while x < columns.axis.output {
                // A run of windows that the image's edges cut alike.
                let (right, run) = columns.axis.run(x);
                let run = run.min(height * width - self.tile.pixels);
                let windows = stage.wrapping_add(self.tile.pixels * depth);
                let mut from = line.wrapping_add(right.position.wrapping_mul(columns.input));
                let corner = down.skipped * pieces.to_pitch + right.skipped * self.inputs;
                let (mut to, taps) = (windows.wrapping_add(corner), together.min(right.taps));
                (pieces.planes, pieces.count, pieces.length) = (down.taps, run, taps * self.inputs);
                (x, self.tile.pixels) = (x + run, self.tile.pixels + run);
                // SAFETY: the tile's windows fit the stage, and the spare vector follows them. Only
                // the taps that lie in the input are copied.
                unsafe {
                    if down.taps < rows.axis.kernel || right.taps < columns.axis.kernel {
                        fill(windows, self.zero_point, run * depth);
                    }
                    let mut left = if down.taps == 0 { 0 } else { right.taps };
                    while left > 0 {
                        copy_rows(from, to, &pieces.arranged());
                        from = from.wrapping_add(columns.input.wrapping_mul(columns.axis.dilation));
                        (to, left) = (to.wrapping_add(self.inputs), left - taps);
                    }
                    let ends_row = x == columns.axis.output;
                    let is_last = ends_row && (height == 1 || y + 1 == rows.axis.output);
                    if is_last || self.tile.pixels == height * width {
                        self.tile.multiply();
                        let done = core::mem::take(&mut self.tile.pixels) * columns.output;
                        self.tile.output = self.tile.output.wrapping_add(done);
                    }
                }
            }
        }
    }
}
