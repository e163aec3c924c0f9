//! Dense and grouped convolution: lays out tiles of evenly spaced windows for [`products`].
//!
//! Padding is staged as the input's zero point, whose effect is folded into the bias.

use super::copy::{Rows, copy, copy_rows, fill};
use super::offset::fold_offset;
use super::products::{self, Kernel, Tile};
use super::requantize::{VectorRequantizer, are_regular};
use super::{Direction, even_part};
use crate::arch::plan::helium::{CONVOLUTION_SPARE, PIXEL_SUMS};
use crate::layer::{ConvolutionJob, ConvolutionParts, Travel};
use crate::{Error, Result};

/// One group of a job. The pointers are to the group's first channel.
struct Group<'a> {
    tile: Tile<'a>,
    rows: Direction<'a>,
    columns: Direction<'a>,
    input: *const i8,
    output: *mut i8,
    /// The channels of this group.
    inputs: usize,
    outputs: usize,
    zero_point: i8,
    /// The bytes of scratch that a tile's pixels share, for their sums and then their windows.
    space: usize,
}

pub(crate) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    // SAFETY: the group describes the job's buffers.
    for_each_group(job, |group| unsafe { group.run() })
}

/// With weights `[O, W, H, I]`, windows overlap along each row of outputs.
pub(crate) fn convolve_by_columns(job: &mut ConvolutionJob) -> Result<()> {
    for_each_group(job, |group| {
        let (along, across) = (group.columns, group.rows);
        // SAFETY: the group describes the job's buffers, and a strip of that length fits.
        unsafe { group.strips(along, across, group.strip_length(along, across)) }
    })
}

/// Each group's scratch holds the bias, and at least one pixel with its window.
#[inline(never)]
fn for_each_group(job: &mut ConvolutionJob, run: fn(&mut Group)) -> Result<()> {
    let ConvolutionParts { shape, filter, input, group_inputs: inputs, group_outputs: outputs } =
        **job;
    let depth = shape.window.rows.kernel * shape.window.columns.kernel * inputs;
    let (output, scratch) = job.buffers();
    // A folded bias is read where it lies, unless the last channel lacks its partner's.
    let is_ready = filter.is_folded && filter.bias.is_some() && outputs % 2 == 0;
    let copied = if is_ready { 0 } else { outputs.next_multiple_of(2) };
    let (copy, scratch) = scratch.split_at_mut_checked(copied).ok_or(Error::ScratchTooSmall)?;
    let space = size_of_val(scratch).saturating_sub(CONVOLUTION_SPARE);
    Error::ScratchTooSmall.unless(space >= PIXEL_SUMS + depth)?;
    let regular = filter.is_regular || are_regular(filter.multipliers, filter.shifts);
    let (mut all_weights, mut all_bias) = (filter.weights, filter.bias.unwrap_or_default());
    let (mut all_multipliers, mut all_shifts) = (filter.multipliers, filter.shifts);
    let (mut input, mut output) = (input.as_ptr(), output.as_mut_ptr());
    while let Some(shifts) = all_shifts.split_off(..outputs) {
        let weights = all_weights.split_off(..outputs * depth).ok_or(Error::ShapeMismatch)?;
        let multipliers = all_multipliers.split_off(..outputs).ok_or(Error::ShapeMismatch)?;
        let own = all_bias.split_off(..outputs);
        let bias = match (copy.get_mut(..outputs), own) {
            (Some(folded), _) => {
                fold_offset(weights, own, filter.input_offset(), folded);
                copy.as_ptr()
            }
            (None, own) => own.ok_or(Error::ShapeMismatch)?.as_ptr(),
        };
        let (rows, columns) = Direction::both(shape);
        let mut group = Group {
            tile: Tile {
                windows: core::ptr::null(),
                depth,
                sums: scratch.as_mut_ptr(),
                head: products::head(depth),
                stride: depth,
                bias,
                weights: weights.as_ptr(),
                pixels: 0,
                output: core::ptr::null_mut(),
                requantizer: VectorRequantizer::new(multipliers, shifts, filter.output, regular),
            },
            rows,
            columns,
            input,
            output,
            inputs,
            outputs,
            zero_point: filter.input_zero_point,
            space,
        };
        run(&mut group);
        (input, output) = (input.wrapping_add(inputs), output.wrapping_add(outputs));
    }
    Ok(())
}

/// The cycles to stage `length` bytes that are a row of a larger copy.
fn copy_cycles(length: usize) -> usize {
    4 * length.div_ceil(16) + 1
}

/// Every unsafe method needs a group whose fields describe live buffers.
impl<'a> Group<'a> {
    /// Chooses the cheapest layout of the windows.
    unsafe fn run(&mut self) {
        let (rows, columns, depth) = (self.rows.axis, self.columns.axis, self.tile.depth);
        self.tile.requantizer.stride = self.columns.output;
        if rows.is_pointwise() && columns.is_pointwise() && depth == self.columns.input {
            // SAFETY: each window is its input pixel.
            return unsafe { self.in_place(rows.output * columns.output) };
        }
        let most = (self.space / (PIXEL_SUMS + depth).max(1)).max(1);
        let width = even_part(columns.output, most);
        let height = even_part(rows.output, (most / columns.output.max(1)).max(1));
        let taps = self.taps_together(self.columns);

        // The weights' order lets windows overlap down a column, or along a kernel of one row.
        let (along, across) =
            if rows.kernel == 1 { (self.columns, self.rows) } else { (self.rows, self.columns) };
        let Travel { kernel, stride, .. } = **along.axis;
        if kernel > stride {
            let line = across.axis.kernel * self.inputs;
            let length = self.strip_length(along, across);
            // Cycles for each pixel, either way.
            let start =
                |pixels| 90 + self.outputs.div_ceil(2) * (Kernel::new(depth, pixels).overhead + 20);
            let piece = self.taps_together(across) * self.inputs;
            let strip = start(length) / length + stride * line / piece.max(1) * copy_cycles(piece);
            let (pixels, piece) = ((width * height).max(1), taps * self.inputs);
            let copies = depth / piece.max(1);
            let patch = (start(pixels) + height * (150 + 14 * copies)) / pixels;
            if strip <= patch + copies * copy_cycles(piece) {
                // SAFETY: a strip of that length fits.
                return unsafe { self.strips(along, across, length) };
            }
        }
        // SAFETY: so many windows and their sums fit the space.
        unsafe { self.patches(height, width, taps) }
    }

    /// The pixels of the longest even strips that fit the space.
    #[inline(always)]
    fn strip_length(&self, along: Direction, across: Direction) -> usize {
        let each = along.axis.stride.saturating_mul(across.axis.kernel * self.inputs);
        let more = (self.space - PIXEL_SUMS - self.tile.depth) / each.saturating_add(PIXEL_SUMS);
        even_part(along.axis.undilated_outputs(), 1 + more).max(1)
    }

    /// How many taps along `direction` are one run of bytes.
    fn taps_together(&self, direction: Direction) -> usize {
        let adjacent = direction.input.wrapping_mul(direction.axis.dilation) == self.inputs;
        if adjacent { direction.axis.kernel } else { 1 }
    }

    /// Where windows are staged when a tile has at most `pixels`.
    fn stage(&self, pixels: usize) -> *mut i8 {
        self.tile.sums.wrapping_byte_add((pixels + 2) * PIXEL_SUMS).cast()
    }

    /// Reads the windows from the input itself, except where the kernel would read beyond it.
    unsafe fn in_place(&mut self, pixels: usize) {
        let depth = self.tile.depth;
        let most = even_part(pixels, self.space / PIXEL_SUMS).max(1);
        let kernel = Kernel::new(depth, most);
        // The last pixels are staged: a tile of them, or all that would be read beyond the input.
        let last = most.min(self.space / (PIXEL_SUMS + depth).max(1));
        let staged = match kernel.overread {
            0 => 0,
            bytes => last.max(bytes.div_ceil(depth.max(1))).min(pixels),
        };
        let (mut first, end) = (0, pixels - staged);
        while first < pixels {
            self.tile.pixels =
                if first < end { most.min(end - first) } else { last.min(pixels - first) };
            self.tile.windows = self.input.wrapping_add(first * depth);
            self.tile.output = self.output.wrapping_add(first * self.columns.output);
            // SAFETY: the windows lie in the input, and so does what is read beyond those that are
            // not staged. A tile of the others fits the stage.
            unsafe {
                if first >= end {
                    copy(self.tile.windows, self.stage(last), self.tile.pixels * depth);
                    self.tile.windows = self.stage(last);
                }
                (kernel.run)(&self.tile);
            }
            first += self.tile.pixels;
        }
    }

    /// A tile is up to `most` pixels in a line `along`. Their windows overlap in the stage, so that
    /// the taps `across` are copied once for all the windows that hold them.
    #[inline(never)]
    unsafe fn strips(&mut self, along: Direction<'a>, across: Direction<'a>, most: usize) {
        let (stage, line) = (self.stage(most), across.axis.kernel * self.inputs);
        let (kernel, together) = (Kernel::new(self.tile.depth, most), self.taps_together(across));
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
                    for _ in 0..run {
                        if any {
                            copy_rows(from, to, &lines);
                        }
                        (kernel.run)(&self.tile);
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
    unsafe fn patches(&mut self, height: usize, width: usize, together: usize) {
        let (rows, columns, depth) = (self.rows, self.columns, self.tile.depth);
        let (stage, kernel) = (self.stage(height * width), Kernel::new(depth, height * width));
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
                        copy_rows(from, to, &pieces);
                        from = from.wrapping_add(columns.input.wrapping_mul(columns.axis.dilation));
                        (to, left) = (to.wrapping_add(self.inputs), left - taps);
                    }
                    let ends_row = x == columns.axis.output;
                    let is_last = ends_row && (height == 1 || y + 1 == rows.axis.output);
                    if is_last || self.tile.pixels == height * width {
                        (kernel.run)(&self.tile);
                        let done = core::mem::take(&mut self.tile.pixels) * columns.output;
                        self.tile.output = self.tile.output.wrapping_add(done);
                    }
                }
            }
        }
    }
}
