//! The 3x3 depthwise convolution: cuts the image into tiles for the loops of [`gathered`].
//!
//! A unit is what one patch gives: 2x2 outputs, or one if there is a stride or a dilation. A strip
//! is the cells under a line of units, which runs along whichever axis has more outputs. Tables say
//! where a tile's lines, patches and outputs lie, so the loops know no edges, and serve every channel.

use core::ops::Range;

use super::copy::fill;
use super::elementwise::clamp_in_place;
use super::gathered::{self, Block, Cell, Lines, Strips};
use super::slab::ChannelPicker;
use super::{Direction, even_part};
use crate::layer::{Axis, Clip, ConvolutionJob, Travel};

/// The cells of weights, with one of zeros on each side.
const WEIGHT_CELLS: usize = 5;

/// The bytes of the table for each unit, and those that round it up and finish its last pass.
const ENTRY: usize = 2 * size_of::<usize>();
const TABLE_SPARE: usize = 7 * ENTRY;

/// A layer, laid over scratch: the weights, a pixel of padding, then a tile's cells, lines and table.
struct Layer<'a> {
    along: Direction<'a>,
    across: Direction<'a>,
    /// The outputs on each side of a unit.
    side: usize,
    weights: *mut Cell,
    padding: *const i8,
    slab: *mut Cell,
    /// The outputs along and across the tile that the table was written for.
    tabulated: (usize, usize),
}

/// Runs a job whose scales are regular, unless its kernel is another or one strip does not fit.
pub(super) fn try_convolve(job: &mut ConvolutionJob) -> bool {
    let (mut across, mut along) = Direction::both(job.shape);
    if across.axis.output > along.axis.output {
        core::mem::swap(&mut along, &mut across);
    }
    let is_plain = |axis: &Axis| axis.stride == 1 && axis.dilation == 1 && axis.output > 1;
    let side = if is_plain(along.axis) && is_plain(across.axis) { 2 } else { 1 };
    let padding = job.shape.input_channels.next_multiple_of(4);
    let before = WEIGHT_CELLS * size_of::<Cell>() + padding;
    let space = size_of_val(job.buffers().1).saturating_sub(before + TABLE_SPARE);
    // A strip takes so much for each unit, beside its lines and the cells of one window.
    let each = side * along.axis.stride * size_of::<Cell>() + ENTRY;
    let rest = size_of::<Lines>() + along.axis.span() * size_of::<Cell>();
    if (along.axis.kernel, across.axis.kernel) != (3, 3) || space < rest + each {
        return false;
    }
    let (length, breadth) = (along.axis.output.div_ceil(side), across.axis.output.div_ceil(side));
    let units = even_part(length, (space - rest) / each.max(1));
    let strips = even_part(breadth, space / (rest + units * each).max(1));

    let weights = job.buffers().1.as_mut_ptr().cast::<Cell>();
    let (pixel, slab) =
        (weights.wrapping_add(WEIGHT_CELLS).cast(), weights.wrapping_byte_add(before));
    let mut layer = Layer { along, across, side, weights, padding: pixel, slab, tabulated: (0, 0) };
    // SAFETY: a job's slices have the lengths of its shape, and `space` counts what a tile takes.
    unsafe {
        fill(weights.cast(), 0, WEIGHT_CELLS * size_of::<Cell>());
        fill(pixel, job.filter.input_zero_point, padding);
        let (mut y, mut x) = (0, 0);
        while y < breadth {
            let (down, right) = (y..breadth.min(y + strips), x..length.min(x + units));
            (y, x) = if right.end == length { (down.end, 0) } else { (y, right.end) };
            layer.tile(job, right, down);
        }
    }
    let range = job.filter.output;
    if (range.min, range.max) != (i8::MIN, i8::MAX) {
        clamp_in_place(job.buffers().0, range);
    }
    true
}

/// Every unsafe method needs the job that the layer was made for, and a tile that fits its scratch.
impl Layer<'_> {
    /// The first output of a unit. The last unit overlaps the one before if the outputs are odd.
    #[inline(always)]
    fn first_output(&self, direction: Direction, unit: usize) -> usize {
        (unit * self.side).min(direction.axis.output - self.side)
    }

    /// The units of a pass.
    #[inline(always)]
    fn width(&self) -> usize {
        if self.side == 2 { 1 } else { 4 }
    }

    /// Computes every channel of these units.
    #[inline(never)]
    unsafe fn tile(&mut self, job: &mut ConvolutionJob, units: Range<usize>, strips: Range<usize>) {
        let (along, filter) = (self.along, job.filter);
        let first = self.first_output(along, units.start);
        let outputs = self.first_output(along, units.end - 1) + self.side - first;
        let cells = (outputs - 1) * along.axis.stride + along.axis.span();
        let inside = Travel { dilation: 1, ..**along.axis }.clip(first, cells);
        let lines = self.slab.wrapping_add(strips.len() * cells).cast::<Lines>();
        let table = lines.wrapping_add(strips.len()).cast::<usize>();
        let image = Strips {
            lines,
            count: strips.len(),
            cells: inside.taps,
            gap: (cells - inside.taps) * size_of::<Cell>(),
        };
        let input = job.input.as_ptr().wrapping_add(inside.position.wrapping_mul(along.input));
        let top = self.first_output(self.across, strips.start);
        let size = (outputs, self.first_output(self.across, strips.end - 1) + self.side - top);
        let corner = first * along.output + top * self.across.output;
        let passes = (units.len() * strips.len()).div_ceil(self.width()) + 1;
        // SAFETY: the cells, the lines and the table follow each other in scratch.
        unsafe {
            // The padding at the strips' ends stays for every block of channels.
            if inside.taps < cells {
                self.pad(cells, &inside, image.count, job.filter.input_zero_point);
            }
            self.write_lines(input, strips.clone(), lines);
            if core::mem::replace(&mut self.tabulated, size) != size {
                fill(table.cast(), 0, passes * self.width() * ENTRY);
                self.write_table(size, cells, table);
            }
        }

        let row = |row: usize| filter.weights.as_ptr().wrapping_add(row * self.across.weights);
        let rows = Lines { starts: [row(0), row(1), row(2), row(2)], steps: [along.weights; 4] };
        let taps = Strips { lines: &rows, count: 1, cells: 3, gap: 0 };
        let weights = |cell| self.weights.wrapping_add(cell).cast_const();
        let patch = |tap: usize| self.slab.wrapping_add(tap * along.axis.dilation).cast_const();
        let mut block = Block {
            bias: core::ptr::null(),
            multipliers: filter.multipliers.as_ptr(),
            shifts: filter.shifts.as_ptr(),
            sources: core::ptr::null(),
            weights: [weights(1), weights(2), weights(3), weights(4)],
            patch: [patch(0), patch(1), patch(2), patch(1 + self.side)],
            corners: [0, along.output, self.across.output, along.output + self.across.output],
            input_offset: filter.input_offset(),
            output: job.buffers().0.as_mut_ptr().wrapping_add(corner),
            table,
            passes,
            zero_point: filter.output.zero_point.into(),
            channels: 0,
        };
        let kernel: gathered::Kernel = match self.side {
            1 => gathered::single,
            _ if filter.output.min >= filter.output.zero_point => gathered::rectified_square,
            _ => gathered::square,
        };
        let staged = self.slab.wrapping_add(inside.skipped);
        let mut channel = 0;
        while channel < filter.shifts.len() {
            block.channels = (filter.shifts.len() - channel).min(8);
            block.bias =
                filter.bias.and_then(|bias| bias.get(channel..)).unwrap_or(&[0; 8]).as_ptr();
            let (source, sources) = ChannelPicker::pick(channel, block.channels, job.group_outputs);
            let lanes = (job.shape.input_channels - source).min(8);
            block.sources = sources.bytes().as_ptr();
            // SAFETY: these channels exist, and the tables name only what lies in the input, the
            // padding, the cells and the output.
            unsafe {
                let to = self.weights.add(1);
                gathered::stage(false, block.channels)(&taps, to, channel, block.channels);
                if image.cells > 0 {
                    gathered::stage(self.side == 2, lanes)(&image, staged, source, lanes);
                }
                kernel(&block);
            }
            block.multipliers = block.multipliers.wrapping_add(8);
            block.shifts = block.shifts.wrapping_add(8);
            block.output = block.output.wrapping_add(8);
            channel += 8;
        }
    }

    /// Fills the cells that are not `inside`, of so many strips.
    #[inline(never)]
    unsafe fn pad(&self, cells: usize, inside: &Clip, strips: usize, zero_point: i8) {
        let (mut at, end) = (0, strips * cells);
        let mut count = inside.skipped;
        // The end of one strip and the start of the next are filled together.
        while at < end {
            let bytes = count.min(end - at) * size_of::<Cell>();
            // SAFETY: these cells lie before the end.
            unsafe { fill(self.slab.add(at).cast(), zero_point, bytes) };
            (at, count) = (at + count + inside.taps, cells - inside.taps);
        }
    }

    /// Writes the lines of each strip, which begin at `input` on the image's first.
    #[inline(never)]
    unsafe fn write_lines(&self, input: *const i8, strips: Range<usize>, to: *mut Lines) {
        let across = self.across;
        for (index, strip) in strips.enumerate() {
            // SAFETY: there is room for each strip's, and scratch is initialized.
            let lines = unsafe { &mut *to.add(index) };
            let mut at = across.axis.position(self.first_output(across, strip), 0);
            for line in 0..4 {
                (lines.starts[line], lines.steps[line]) = match at < across.axis.input {
                    true => (input.wrapping_add(at * across.input), self.along.input),
                    false => (self.padding, 0),
                };
                at = at.wrapping_add(across.axis.dilation);
            }
        }
    }

    /// Writes the offsets of each unit's patch and output from the first, for a tile of so many
    /// outputs. Entries that no unit fills stay zero, and so repeat the first unit.
    #[inline(never)]
    unsafe fn write_table(&self, (pixels, lines): (usize, usize), cells: usize, table: *mut usize) {
        let (side, width) = (self.side, self.width());
        let steps = (self.along.axis.stride * size_of::<Cell>(), self.along.output);
        let (mut y, mut strip, mut index) = (0, 0, 0);
        while y < lines {
            let line = y.min(lines - side) * self.across.output;
            let mut enter = {
                #[inline(always)]
                |patch: usize, output: usize| {
                    // SAFETY: the table has an entry for each unit, and the spare ones. A pass's
                    // entry has its patches, and then the outputs of the pass before.
                    unsafe {
                        let slot = table.add(index + (index & width.wrapping_neg()));
                        (*slot, *slot.add(3 * width)) = (patch, output);
                    }
                    index += 1;
                }
            };
            let (mut patch, mut output) = (strip, line);
            for _ in 1..pixels.div_ceil(side) {
                enter(patch, output);
                (patch, output) = (patch + side * steps.0, output + side * steps.1);
            }
            enter(strip + (pixels - side) * steps.0, line + (pixels - side) * steps.1);
            (y, strip) = (y + side, strip + cells * size_of::<Cell>());
        }
    }
}
