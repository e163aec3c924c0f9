//! Dense and grouped convolution: lays out tiles of evenly spaced windows for [`products`].
//!
//! Padding is staged as the input's zero point, whose effect is folded into the bias.

use core::ops::Range;

use super::copy::{Rows, copy, copy_rows, fill};
use super::offset::fold_offset;
use super::products::{self, Kernel, Tile};
use super::requantize::{VectorRequantizer, are_regular};
use super::{Direction, even_part};
use crate::arch::plan::helium::{CONVOLUTION_SPARE, PIXEL_SUMS};
use crate::layer::{Axis, ConvolutionJob, ConvolutionParts, Travel};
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
    for index in 0..shape.groups {
        let channels = index * outputs..(index + 1) * outputs;
        let (Some(weights), Some(multipliers), Some(shifts)) = (
            filter.weights.get(channels.start * depth..channels.end * depth),
            filter.multipliers.get(channels.clone()),
            filter.shifts.get(channels.clone()),
        ) else {
            return Err(Error::ShapeMismatch);
        };
        let own = filter.bias.and_then(|bias| bias.get(channels.clone()));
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
            input: input.as_ptr().wrapping_add(index * inputs),
            output: output.as_mut_ptr().wrapping_add(channels.start),
            inputs,
            outputs,
            zero_point: filter.input_zero_point,
            space,
        };
        // SAFETY: a job's slices have the lengths of its shape, and its scratch holds the bias and
        // at least one pixel with its window.
        unsafe { group.run() };
    }
    Ok(())
}

impl Axis {
    /// Those of `outputs` for which `tap` lies in the input.
    #[inline(never)]
    fn reading(&self, tap: usize, outputs: &Range<usize>) -> Range<usize> {
        let before =
            |at: usize| at.saturating_sub(tap * self.dilation).div_ceil(self.stride.max(1));
        before(self.padding).max(outputs.start)..before(self.padding + self.input).min(outputs.end)
    }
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
        let taps = self.taps_together(self.columns, !columns.is_padded());

        // The weights' order lets windows overlap down a column, or along a kernel of one row.
        let (along, across) =
            if rows.kernel == 1 { (self.columns, self.rows) } else { (self.rows, self.columns) };
        let Travel { kernel, stride, .. } = **along.axis;
        if kernel > stride {
            let line = across.axis.kernel * self.inputs;
            let most =
                (self.space - (kernel - stride) * line) / (PIXEL_SUMS + stride * line).max(1);
            let length = even_part(along.axis.undilated_outputs(), most).max(1);
            // Cycles for each pixel, either way.
            let start =
                |pixels| 90 + self.outputs.div_ceil(2) * (Kernel::new(depth, pixels).overhead + 20);
            let piece = self.taps_together(across, true) * self.inputs;
            let strip = start(length) / length + stride * line / piece.max(1) * copy_cycles(piece);
            let (pixels, piece) = ((width * height).max(1), taps * self.inputs);
            let copies = depth / piece.max(1);
            let patch = (start(pixels) + copies * (70 + 12 * height)) / pixels;
            if strip <= patch + copies * copy_cycles(piece) {
                // SAFETY: `most` counts what a strip of that length takes.
                return unsafe { self.strips(along, across, length) };
            }
        }
        // SAFETY: so many windows and their sums fit the space.
        unsafe { self.patches(height, width, taps) }
    }

    /// How many taps along `direction` are one run of bytes, where all are `present`.
    fn taps_together(&self, direction: Direction, present: bool) -> usize {
        let adjacent = direction.input.wrapping_mul(direction.axis.dilation) == self.inputs;
        if adjacent && present { direction.axis.kernel } else { 1 }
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
        let (kernel, together) =
            (Kernel::new(self.tile.depth, most), self.taps_together(across, true));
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
                    // The padding at the strip's ends stays from one strip to the next.
                    if taps.taps < across.axis.kernel || place == 0 && down.taps < reach {
                        fill(stage, self.zero_point, reach * line);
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
    /// They are staged `taps` taps at a time.
    #[inline(never)]
    unsafe fn patches(&mut self, height: usize, width: usize, taps: usize) {
        let (rows, columns, depth) = (self.rows, self.columns, self.tile.depth);
        let (stage, kernel) = (self.stage(height * width), Kernel::new(depth, height * width));
        let padded = rows.axis.is_padded() || columns.axis.is_padded();
        let mut pieces = Rows {
            from_stride: columns.input.wrapping_mul(columns.axis.stride),
            to_stride: depth,
            count: 0,
            length: taps * self.inputs,
            planes: 0,
            from_pitch: rows.input.wrapping_mul(rows.axis.stride),
            to_pitch: width * depth,
        };
        self.tile.windows = stage;
        let (mut y, mut x) = (0, 0);
        while y < rows.axis.output {
            let (ys, xs) =
                (y..rows.axis.output.min(y + height), x..columns.axis.output.min(x + width));
            self.tile.pixels = ys.len() * xs.len();
            self.tile.output = self.output.wrapping_add(y * rows.output + x * columns.output);
            // SAFETY: the tile's windows fit the stage, and the spare vector follows them. Each copy
            // takes only the pixels for which its taps lie in the input.
            unsafe {
                if padded {
                    fill(stage, self.zero_point, self.tile.pixels * depth);
                }
                let mut j = 0;
                while j < columns.axis.kernel {
                    let right = columns.axis.reading(j, &xs);
                    for i in 0..if right.is_empty() { 0 } else { rows.axis.kernel } {
                        let down = rows.axis.reading(i, &ys);
                        if down.is_empty() {
                            continue;
                        }
                        (pieces.planes, pieces.count) = (down.len(), right.len());
                        let from = rows.axis.position(down.start, i) * rows.input
                            + columns.axis.position(right.start, j) * columns.input;
                        let pixel = (down.start - y) * width + right.start - x;
                        let to = pixel * depth + (i * columns.axis.kernel + j) * self.inputs;
                        copy_rows(self.input.add(from), stage.add(to), &pieces);
                    }
                    j += taps;
                }
                (kernel.run)(&self.tile);
            }
            (y, x) = if xs.end == columns.axis.output { (ys.end, 0) } else { (y, xs.end) };
        }
    }
}
