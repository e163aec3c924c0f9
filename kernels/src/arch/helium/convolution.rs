//! Dense and grouped convolution: lays out tiles of evenly spaced windows for [`products`].
//!
//! Padding is staged as the input's zero point, whose effect is folded into the bias.

use super::copy::{Rows, copy, copy_rows, fill};
use super::even_part;
use super::products::{self, CHUNK, Products, fold_offset};
use super::requantize::Scales;
use crate::arch::plan::helium::{CONVOLUTION_SPARE, PIXEL_SUMS};
use crate::quantized::{Axis, Clip, ConvolutionJob, Window};

/// One group of a job. The pointers are to the group's first channel.
struct Group<'a> {
    window: &'a Window,
    input: *const i8,
    output: *mut i8,
    /// The channels of the whole input pixel, and of this group.
    input_channels: usize,
    inputs: usize,
    /// The same for the output.
    output_channels: usize,
    outputs: usize,
    depth: usize,
    weights: *const i8,
    bias: *const i32,
    scales: Scales<'a>,
    zero_point: i8,
    /// The sums of a tile, then its windows.
    scratch: *mut i32,
    /// The bytes of scratch that a tile's pixels share.
    space: usize,
}

pub(crate) fn convolve(job: &mut ConvolutionJob) {
    let (shape, filter) = (job.shape, job.filter);
    let (inputs, outputs, depth) = (job.group_inputs, job.group_outputs, shape.depth());
    let Some((bias, scratch)) = job.scratch.split_at_mut_checked(outputs.next_multiple_of(2))
    else {
        return;
    };
    for index in 0..shape.groups {
        let channels = index * outputs..(index + 1) * outputs;
        let (Some(weights), Some(multipliers), Some(shifts), Some(folded)) = (
            filter.weights.get(channels.start * depth..channels.end * depth),
            filter.multipliers.get(channels.clone()),
            filter.shifts.get(channels.clone()),
            bias.get_mut(..outputs),
        ) else {
            return;
        };
        let own = filter.bias.and_then(|bias| bias.get(channels.clone()));
        fold_offset(weights, own, filter.input_offset, folded);
        let group = Group {
            window: &shape.window,
            input: job.input.as_ptr().wrapping_add(index * inputs),
            output: job.output.as_mut_ptr().wrapping_add(channels.start),
            input_channels: shape.input_channels,
            inputs,
            output_channels: shape.output_channels,
            outputs,
            depth,
            weights: weights.as_ptr(),
            bias: bias.as_ptr(),
            scales: Scales::new(multipliers, shifts, filter.output),
            zero_point: job.zero_point,
            space: size_of_val(scratch).saturating_sub(CONVOLUTION_SPARE),
            scratch: scratch.as_mut_ptr(),
        };
        // SAFETY: a job's slices have the lengths of its shape, and its scratch holds the bias and
        // at least one pixel with its window.
        unsafe { group.run() };
    }
}

impl Axis {
    fn is_pointwise(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.padding == 0 && self.output == self.input
    }

    fn is_padded(&self) -> bool {
        self.padding > 0 || (self.output - 1) * self.stride + self.span() > self.input
    }
}

/// Every unsafe method needs a group whose fields describe live buffers.
impl Group<'_> {
    /// Chooses the cheapest layout of the windows.
    unsafe fn run(&self) {
        let Window { rows, columns } = self.window;
        let pixels = rows.output * columns.output;
        let pointwise = rows.is_pointwise() && columns.is_pointwise();
        if pointwise && self.inputs == self.input_channels {
            // SAFETY: each window is its input pixel.
            return unsafe { self.in_place(pixels) };
        }
        let patch = even_part(pixels, self.space / (PIXEL_SUMS + self.depth).max(1));
        if rows.kernel > rows.stride {
            let line = columns.kernel * self.inputs;
            let room = self.space - (rows.kernel - rows.stride) * line;
            let most = room / (PIXEL_SUMS + rows.stride * line).max(1);
            let strip = even_part(rows.undilated_outputs(), most);
            // Cycles: to start a tile, and to stage one line of a window.
            let start = 200 + self.outputs.div_ceil(2) * (56 + 19 * (self.depth / CHUNK));
            let stage = 4 * line.div_ceil(16) + 2;
            let edges = 150 / columns.output.max(1);
            if start / strip.max(1) + rows.stride * stage
                < start / patch.max(1) + rows.kernel * (stage + edges)
            {
                // SAFETY: `room` counts what a strip of that height takes.
                return unsafe { self.strips(strip) };
            }
        }
        // SAFETY: so many windows and their sums fit the space.
        unsafe { self.patches(pixels, patch.max(1)) }
    }

    /// Where windows are staged when a tile has at most `pixels`.
    fn stage(&self, pixels: usize) -> *mut i8 {
        self.scratch.wrapping_byte_add((pixels + 2) * PIXEL_SUMS).cast()
    }

    /// Computes `pixels` outputs `step` pixels apart from the one numbered `first`, from windows
    /// that lie `stride` apart.
    #[inline(never)]
    unsafe fn tile(
        &self,
        windows: *const i8,
        stride: usize,
        pixels: usize,
        first: usize,
        step: usize,
    ) {
        let head = products::head(self.depth);
        let kernel = products::kernel(head);
        let mut products = Products {
            input: windows,
            depth: self.depth,
            sums: self.scratch,
            head,
            stride,
            bias: self.bias,
            weights: self.weights,
            pixels,
            channels: 0,
        };
        let output = self.output.wrapping_add(first * self.output_channels);
        let step = step.wrapping_mul(self.output_channels);
        let mut channel = 0;
        while channel < self.outputs {
            let block = self.scales.block(channel, step);
            products.channels = block.lanes;
            // SAFETY: the caller vouches for the windows and the outputs, and for the scratch of
            // so many pixels; the block's channels belong to the group.
            unsafe {
                kernel(&products);
                block.narrow(self.scratch.add(8), output.add(channel), pixels);
            }
            products.bias = products.bias.wrapping_add(8);
            products.weights = products.weights.wrapping_add(8 * self.depth);
            channel += 8;
        }
    }

    /// Reads the windows from the input itself, except where the kernel would read beyond it.
    unsafe fn in_place(&self, pixels: usize) {
        let (depth, overread) = (self.depth, products::overread(self.depth));
        let each = PIXEL_SUMS + if overread > 0 { depth } else { 0 };
        let most = even_part(pixels, self.space / each.max(1)).max(1);
        let mut first = 0;
        while first < pixels {
            let count = most.min(pixels - first);
            let mut windows = self.input.wrapping_add(first * depth);
            // SAFETY: the tile lies in the input, and `each` leaves room to stage it.
            unsafe {
                if (pixels - first - count) * depth < overread {
                    copy(windows, self.stage(most), count * depth);
                    windows = self.stage(most);
                }
                self.tile(windows, depth, count, first, 1);
            }
            first += count;
        }
    }

    /// Copies the taps that `across` names from the input's row `row` into the line at `to`; and
    /// so for `rows.count` lines.
    #[inline(never)]
    unsafe fn copy_lines(&self, row: usize, across: Clip, to: *mut i8, rows: &mut Rows) {
        let columns = &self.window.columns;
        let pixel = row * columns.input + across.position;
        let mut from = self.input.wrapping_add(pixel * self.input_channels);
        let mut to = to.wrapping_add(across.skipped * self.inputs);
        let spacing = self.input_channels.wrapping_mul(columns.dilation);
        let (taps, pieces) =
            if spacing == self.inputs { (across.taps, 1) } else { (1, across.taps) };
        rows.length = taps * self.inputs;
        for _ in 0..pieces {
            // SAFETY: clipped taps lie in the input, and the caller vouches for the lines.
            unsafe { copy_rows(from, to, rows) };
            (from, to) = (from.wrapping_add(spacing), to.wrapping_add(self.inputs));
        }
    }

    /// A tile is up to `most` pixels of one column. Their windows overlap in the stage, so that a
    /// line of the input is copied once for all the windows that hold it.
    unsafe fn strips(&self, most: usize) {
        let Window { rows, columns } = self.window;
        let (stage, line) = (self.stage(most), columns.kernel * self.inputs);
        let from_stride = (columns.input * self.input_channels).wrapping_mul(rows.dilation);
        let step = columns.output.wrapping_mul(rows.dilation);
        for (y, count) in rows.tiles(most) {
            let down = rows.clip(y, rows.reach(count));
            let mut lines = Rows { from_stride, to_stride: line, count: down.taps, length: 0 };
            for x in 0..columns.output {
                let across = columns.clip(x, columns.kernel);
                // SAFETY: the strip's lines fit the stage, and the clipped ones lie in the input.
                unsafe {
                    // The padding above and below stays from one column to the next.
                    if across.taps < columns.kernel || x == 0 {
                        fill(stage, self.zero_point, rows.reach(count) * line);
                    }
                    if across.taps > 0 && down.taps > 0 {
                        self.copy_lines(
                            down.position,
                            across,
                            stage.add(down.skipped * line),
                            &mut lines,
                        );
                    }
                    self.tile(stage, rows.stride * line, count, y * columns.output + x, step);
                }
            }
        }
    }

    /// A tile is up to `most` pixels in the order of the output, each with a window of its own.
    unsafe fn patches(&self, pixels: usize, most: usize) {
        let Window { rows, columns } = self.window;
        let (stage, line) = (self.stage(most), columns.kernel * self.inputs);
        let from_stride = self.input_channels.wrapping_mul(columns.stride);
        let padded = rows.is_padded() || columns.is_padded();
        let (mut first, mut y, mut x) = (0, 0, 0);
        while first < pixels {
            let (count, mut staged) = (most.min(pixels - first), 0);
            if padded {
                // SAFETY: the stage holds `most` windows.
                unsafe { fill(stage, self.zero_point, count * self.depth) };
            }
            while staged < count {
                let (down, (across, run)) = (rows.clip(y, rows.kernel), columns.run(x));
                let run = run.min(count - staged);
                let mut lines = Rows { from_stride, to_stride: self.depth, count: run, length: 0 };
                for tap in 0..if across.taps > 0 { down.taps } else { 0 } {
                    let to = stage.wrapping_add(staged * self.depth + (down.skipped + tap) * line);
                    // SAFETY: every pixel of the run has these taps, and a window in the stage.
                    unsafe {
                        self.copy_lines(down.position + tap * rows.dilation, across, to, &mut lines)
                    };
                }
                (staged, x) = (staged + run, x + run);
                if x == columns.output {
                    (y, x) = (y + 1, 0);
                }
            }
            // SAFETY: the windows are staged, and the spare vector follows them.
            unsafe { self.tile(stage, self.depth, count, first, 1) };
            first += count;
        }
    }
}
