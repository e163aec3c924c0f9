//! Depthwise convolution of up to 3x3 taps: cuts the image into tiles for the loops of [`kernel`].
//!
//! A strip is the cells under one or two rows of outputs. A table says where each row of the input
//! lies, so the loops know no edges. With a dilation, a tile takes the outputs that lie so far apart.
//!
//! ```text
//! scratch: | what `kernel` needs | a line for each row of a tile | a pixel of padding |
//! ```

mod frame;
mod kernel;

use core::slice;

use super::elementwise::clamp_in_place;
use super::requantize::VectorRequantizer;
use crate::layer::{Axis, Convolution, ConvolutionJob, ConvolutionParts, Filter, Window};
use crate::plan::gathered::{CELL, LINE, Tiling, fixed_bytes};
use crate::plan::helium::PIXEL_SUMS;
use crate::{Error, Result};
use frame::{Cell, Form, Line, Tile, WEIGHT_CELLS};

const _: () = assert!(size_of::<Cell>() == CELL && size_of::<Line>() == LINE && WEIGHT_CELLS == 4);

/// It fails if the kernel is larger, or one window does not fit the scratch.
#[inline(always)]
pub(crate) fn convolve(job: &mut ConvolutionJob) -> Result<()> {
    let ConvolutionParts { shape, filter, input, group_outputs: multiplier, .. } = **job;
    let (output, scratch) = job.buffers();
    let (input, output) = (input.as_ptr(), output.as_mut_ptr());
    let mut layer = Layer { shape, filter, input, output, multiplier, scratch };
    // SAFETY: a job's slices have the lengths of its shape.
    Error::ScratchTooSmall.unless(unsafe { layer.convolve(false) })
}

/// A tile stages the inputs of some channels before it writes their outputs, and other channels lie in
/// other bytes. So tiles of whole rows may write over their input, from the top down.
///
/// # Safety
///
/// The layer has one output for each channel, and constants of the lengths of its shape. The image holds
/// the output at its start, and the input after `lead` bytes.
#[inline(always)]
pub(crate) unsafe fn overwrite(
    (shape, filter): (&Convolution, &Filter),
    (image, lead, scratch): (&mut [i8], usize, &mut [i32]),
) -> Result<()> {
    let output = image.as_mut_ptr();
    let mut layer =
        Layer { shape, filter, input: output.wrapping_add(lead), output, multiplier: 1, scratch };
    // SAFETY: it has this function's contract.
    Error::ScratchTooSmall.unless(unsafe { layer.convolve(true) })
}

struct Layer<'a> {
    shape: &'a Convolution,
    filter: &'a Filter<'a>,
    input: *const i8,
    output: *mut i8,
    /// The output's channels for each of the input's.
    multiplier: usize,
    scratch: &'a mut [i32],
}

impl Layer<'_> {
    /// Returns whether it has taken the layer. With `whole_rows`, it makes no narrower tiles.
    ///
    /// # Safety
    ///
    /// The images and the constants have the lengths that the shape implies.
    #[inline(never)]
    unsafe fn convolve(&mut self, whole_rows: bool) -> bool {
        let window @ Window { rows, columns } = self.shape.window;
        let is_usual = |axis: Axis| {
            axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > 1
        };
        // The commonest band gets a copy of the code in which its window is constant, and it is one tile.
        if is_usual(rows) && is_usual(columns) && self.multiplier == 1 {
            let strip = 2 * (CELL + size_of::<Line>()) + columns.output * (CELL + 2 * PIXEL_SUMS);
            let strips = (rows.output + 1) >> 1;
            if strip.checked_mul(strips).is_some_and(|bytes| bytes <= self.space()) {
                // SAFETY: the scratch holds all of these strips.
                unsafe {
                    self.columns::<true>(&window, 0, columns.output, 2, strips);
                    self.clamp();
                }
                return true;
            }
        }
        // SAFETY: it has this function's contract.
        unsafe { self.in_tiles(whole_rows) }
    }

    /// The bytes of scratch that the strips of a tile may take.
    #[inline(always)]
    fn space(&self) -> usize {
        size_of_val(self.scratch).saturating_sub(fixed_bytes(self.shape))
    }

    /// Holds the output to limits that are narrower than int8's.
    ///
    /// # Safety
    ///
    /// As for [`convolve`](Self::convolve), and nothing reads the input any more.
    #[inline(always)]
    unsafe fn clamp(&mut self) {
        let (Window { rows, columns }, range) = (&self.shape.window, self.filter.output);
        if (range.min, range.max) != (i8::MIN, i8::MAX) {
            let len = rows.output * columns.output * self.shape.output_channels;
            // SAFETY: this is the output.
            clamp_in_place(unsafe { slice::from_raw_parts_mut(self.output, len) }, range);
        }
    }

    /// As [`convolve`](Self::convolve), for any window and scratch.
    #[inline(never)]
    unsafe fn in_tiles(&mut self, whole_rows: bool) -> bool {
        let tiling = Tiling::of(self.shape, self.space(), whole_rows);
        let Some(Tiling { side, width, strips }) = tiling else { return false };
        // SAFETY: `space` holds so many strips of that width. A last single column takes its rows one by
        // one, in as many strips.
        unsafe {
            for (x, width) in self.shape.window.columns.tiles(width) {
                self.any_columns(x, width, if width > 1 { side } else { 1 }, strips);
            }
            self.clamp();
        }
        true
    }

    /// As [`columns`](Self::columns), in one copy for all windows.
    #[inline(never)]
    unsafe fn any_columns(&mut self, x: usize, width: usize, side: usize, strips: usize) {
        // SAFETY: it has this function's contract.
        unsafe { self.columns::<false>(&self.shape.window, x, width, side, strips) }
    }

    /// Computes `width` columns from `x` on, from the top down, in tiles of so many `strips` that each give
    /// `side` rows. `ALL` says that one tile is the whole image, and that there is no depth multiplier.
    ///
    /// # Safety
    ///
    /// As for [`convolve`](Self::convolve). The window is the layer's, and the scratch holds such a tile.
    #[inline(always)]
    unsafe fn columns<const ALL: bool>(
        &mut self,
        window: &Window,
        x: usize,
        width: usize,
        side: usize,
        strips: usize,
    ) {
        let (Window { rows, columns }, filter) = (window, self.filter);
        let (inputs, channels) = (self.shape.input_channels, self.shape.output_channels);
        // The cells of a strip. Those beyond a smaller kernel meet weights of zero.
        let reach = (width - 1) * columns.stride + 3;
        let inside = columns.clip(x, reach);
        let (advance, row_sums) = (side * rows.stride, width * PIXEL_SUMS);
        let cells = self.scratch.as_mut_ptr().cast::<Cell>();
        let sums = cells.wrapping_add(WEIGHT_CELLS + strips * reach).wrapping_byte_add(PIXEL_SUMS);
        let lines = sums.wrapping_byte_add(strips * side * row_sums).cast::<Line>();
        let (form, strip_gap) = match (side, width % 2) {
            (1, _) => (Form::Single, 3usize.wrapping_sub(columns.stride).wrapping_mul(CELL)),
            (_, 0) => (Form::Even, 2 * CELL),
            _ => (Form::Odd, CELL),
        };
        let (pixel_step, output_row) =
            (channels.wrapping_mul(columns.dilation), columns.output * channels);
        let mut tile = Tile {
            channel: 0,
            end: channels,
            weights: filter.weights.as_ptr(),
            scratch: cells,
            channels,
            weights_step: columns.kernel * channels,
            has_rows: [(rows.kernel > 1).into(), (rows.kernel > 2).into()],
            columns: columns.kernel,
            lines,
            staged: cells.wrapping_add(WEIGHT_CELLS + inside.skipped),
            cells: inside.taps,
            lines_step: advance * size_of::<Line>(),
            padding: (reach - inside.taps) * CELL,
            strips,
            picks: core::ptr::null(),
            source: 0,
            multiplier: self.multiplier,
            form,
            row_sums,
            sums_end: core::ptr::null(),
            strip_gap,
            sums: sums.cast(),
            patch_step: columns.stride * CELL,
            bias: filter.bias.unwrap_or(&[0; 8]).as_ptr(),
            bias_step: if filter.bias.is_some() { size_of::<i32>() } else { 0 },
            output: core::ptr::null_mut(),
            runs: 1,
            pixels: width,
            run_gap: (output_row.wrapping_mul(rows.dilation))
                .wrapping_sub((width - 1).wrapping_mul(pixel_step)),
            requantizer: VectorRequantizer::saturating(filter, pixel_step),
            input_offset: filter.input_offset(),
        };
        let padding = lines.wrapping_add(strips * advance + 3).cast::<i8>();
        let corner = self.input.wrapping_add(inside.position.wrapping_mul(inputs));
        let (input_row, step) = (columns.input * inputs, inputs.wrapping_mul(columns.dilation));
        // SAFETY: the scratch has the cells, the sums and the lines of so many strips, and a pixel. A line
        // starts at a pixel of the input, which has the cells that are not padding after it, or else at
        // that pixel of padding.
        unsafe {
            frame::pad(&tile, filter.input_zero_point, padding, inputs);
            let mut next = if ALL { (0, rows.output) } else { rows.tile(0, strips * side) };
            loop {
                let (y, height) = next;
                tile.strips = (height + side - 1) >> (side - 1);
                tile.sums_end = tile.sums.byte_add(height * row_sums);
                tile.output = self.output.add(y * output_row + x * channels);
                match ALL || tile.run_gap == tile.requantizer.stride {
                    true => tile.pixels = height * width,
                    false => tile.runs = height,
                }
                let (mut row, count) =
                    (rows.position(y, 0), ((height - 1) >> (side - 1)) * advance + 4);
                for index in 0..count {
                    *lines.add(index) = match row < rows.input {
                        true => Line { start: corner.wrapping_add(row * input_row), step },
                        false => Line { start: padding, step: 0 },
                    };
                    row = row.wrapping_add(rows.dilation);
                }
                if ALL || tile.multiplier == 1 {
                    kernel::convolve(&mut tile)
                } else {
                    picked(&mut tile)
                }
                let Some(y) = rows.after_tile(y, height).filter(|_| !ALL) else { return };
                (next, tile.channel) = (rows.tile(y, strips * side), 0);
            }
        }
    }
}

/// Computes a tile under a depth multiplier, 16 channels at a time.
///
/// # Safety
///
/// As for [`kernel::convolve`], with an input channel for each `multiplier` outputs.
#[inline(never)]
unsafe fn picked(tile: &mut Tile) {
    let multiplier = tile.multiplier;
    let (mut picks, mut source, mut left) = ([0; 16], 0, multiplier);
    while tile.channel < tile.channels {
        (tile.source, tile.end) = (source, tile.channels.min(tile.channel + 16));
        for pick in &mut picks {
            (*pick, left) = ((source - tile.source) as u8, left - 1);
            if left == 0 {
                (source, left) = (source + 1, multiplier);
            }
        }
        tile.picks = &picks;
        // SAFETY: each channel before the end picks the input that it comes from.
        unsafe { kernel::convolve(tile) };
    }
}
