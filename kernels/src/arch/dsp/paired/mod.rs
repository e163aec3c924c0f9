//! Convolution with [paired weights](crate::layer::PairedWeights): 1.0 cycles a MAC.
//!
//! The patches of three output pixels are widened to 16 bits, and every pair of channels then
//! streams past them.

mod gather;
mod product;
mod row;

use core::ops::Range;

pub(in crate::arch) use row::dot_pairs;

use crate::arch::patches::Patches;
use crate::arch::{plan, requantizer};
use crate::layer::{Axis, ConvolutionParts, Exception, PairLayout, PairedJob, Window};
use crate::{Error, Result};
use gather::Gather;
use product::Product;

/// The outputs whose every tap lies in the image.
fn inside(axis: &Axis) -> Range<usize> {
    let stride = axis.stride.max(1);
    let end =
        (axis.padding + axis.input).checked_sub(axis.span()).map_or(0, |last| last / stride + 1);
    axis.padding.div_ceil(stride)..end.min(axis.output)
}

/// The work on one group of channels.
struct Group {
    gather: Gather,
    /// The whole pairs, and then the pair that holds an odd last channel.
    product: Product,
    odd_product: Option<Product>,
    widened: *mut i32,
    /// Channel 0 of the three pixels.
    outputs: [*mut i8; 3],
}

impl Group {
    /// # Safety
    ///
    /// The gather leads to three patches, and the outputs to their pixels.
    #[inline(always)]
    unsafe fn compute(&mut self) {
        // SAFETY: the job that the products were made for has what they need, and the scratch has
        // room for the widened patches.
        unsafe {
            self.gather.patches(self.widened);
            self.product.run(&self.outputs);
            if let Some(product) = &self.odd_product {
                product.run(&self.outputs);
            }
        }
    }

    /// Computes every pixel, three at a time.
    ///
    /// # Safety
    ///
    /// `output` has `pixel_bytes` for each place of the window. If a patch may have to be put
    /// together, `staging` has three of `patch_bytes`.
    #[inline(never)]
    unsafe fn run(
        &mut self,
        patches: &Patches,
        layout: &PairLayout,
        (mut output, pixel_bytes): (*mut i8, usize),
        (staging, patch_bytes): (*mut i8, usize),
    ) {
        let Window { rows, columns } = patches.window;
        let (pixel, line) = (patches.pixel_step, patches.pixel_step * columns.input);
        // From one run to the next, and from one round of runs to the next.
        let (down, beside) =
            (line.wrapping_mul(rows.dilation), pixel.wrapping_mul(columns.dilation));
        let in_image = [if layout.across == 1 { down } else { beside }, down];
        let in_staging = [layout.length, layout.across * layout.length];

        let (mut height, mut width, mut along) = (rows.output, columns.output, inside(columns));
        if rows.is_pointwise() && columns.is_pointwise() {
            (height, width, along) = (1, height * width, 0..height * width);
        }
        let (whole_rows, step) = (inside(rows), pixel.wrapping_mul(columns.stride));
        // From a patch's first byte to the end of the last word that is read of it.
        let reach = (layout.down - 1).wrapping_mul(down).wrapping_add(
            (layout.across - 1)
                .wrapping_mul(beside)
                .wrapping_add(layout.length.next_multiple_of(4)),
        );
        let mut lane = 0;
        for y in 0..height {
            let row = rows.position(y, 0).wrapping_mul(line);
            let first = row.wrapping_sub(columns.padding.wrapping_mul(pixel));
            // These pixels are read where they lie.
            let mut direct = if whole_rows.contains(&y) { along.clone() } else { 0..0 };
            while !direct.is_empty()
                && first.wrapping_add((direct.end - 1) * step) + reach > patches.input.len()
            {
                direct.end -= 1;
            }
            let (mut from, mut x) = (patches.input.as_ptr().wrapping_add(first), 0);
            while x < width {
                if lane == 0 && x >= direct.start && x + 3 <= direct.end {
                    (self.gather.steps, self.gather.round_steps) =
                        ([in_image[0]; 3], [in_image[1]; 3]);
                    while x + 3 <= direct.end {
                        self.gather.sources = three(from, step);
                        self.outputs = three(output, pixel_bytes).map(<*const i8>::cast_mut);
                        // SAFETY: all three patches lie in the input, to the end of their last words.
                        unsafe { self.compute() };
                        from = from.wrapping_add(step.wrapping_mul(3));
                        (output, x) = (output.wrapping_add(3 * pixel_bytes), x + 3);
                    }
                    continue;
                }
                let (patch, steps) = if direct.contains(&x) {
                    (from, in_image)
                } else {
                    let (y, x) = if width == columns.output { (y, x) } else { place(x, columns) };
                    // SAFETY: each lane has a patch of `staging` to itself, which is longer than the
                    // taps, so that they are always copied there.
                    let patch = unsafe {
                        let staging = staging.add(lane * patch_bytes);
                        patches.gather(y, x, core::slice::from_raw_parts_mut(staging, patch_bytes))
                    };
                    (patch.as_ptr(), in_staging)
                };
                // Until they have pixels of their own, the later lanes repeat this one.
                for later in lane..3 {
                    (self.gather.sources[later], self.outputs[later]) = (patch, output);
                    (self.gather.steps[later], self.gather.round_steps[later]) =
                        (steps[0], steps[1]);
                }
                (from, output) = (from.wrapping_add(step), output.wrapping_add(pixel_bytes));
                (x, lane) = (x + 1, lane + 1);
                if lane == 3 || (y + 1, x) == (height, width) {
                    // SAFETY: each lane has a patch and its pixel.
                    unsafe { self.compute() };
                    lane = 0;
                }
            }
        }
    }
}

#[inline(always)]
fn three(first: *const i8, step: usize) -> [*const i8; 3] {
    [first, first.wrapping_add(step), first.wrapping_add(step.wrapping_mul(2))]
}

/// The row and the column of a pixel.
fn place(pixel: usize, columns: &Axis) -> (usize, usize) {
    (pixel / columns.output.max(1), pixel % columns.output.max(1))
}

/// What is left of `exceptions` from `channel` on. The last one stays.
fn from_channel(mut exceptions: &[Exception], channel: usize) -> &[Exception] {
    while let [first, rest @ ..] = exceptions
        && (first.channel as usize) < channel
        && !rest.is_empty()
    {
        exceptions = rest;
    }
    exceptions
}

pub(in crate::arch) fn convolve(job: &mut PairedJob) -> Result<()> {
    let (parts @ ConvolutionParts { shape, filter, group_outputs, .. }, (weights, layout)) =
        (**job, job.weights());
    let (output, scratch) = job.buffers();
    Error::ScratchTooSmall.unless(scratch.len() >= plan::paired::scratch_words(shape))?;
    let widened = scratch.as_mut_ptr();
    let staging = widened.wrapping_add(plan::paired::widened_words(&layout)).cast();
    let staging = (staging, 4 * plan::paired::patch_words(shape));

    let (words, even) = (layout.words(), group_outputs & !1);
    let (mut pairs, mut exceptions) = (weights.words.as_ptr(), weights.exceptions);
    for index in 0..shape.groups {
        let first = index * group_outputs;
        let mut product = |end: usize, channels: usize| {
            exceptions = from_channel(exceptions, end - channels + 1);
            let product =
                Product::new(filter, [end, channels], (pairs, words), exceptions, widened);
            pairs = pairs.wrapping_add(channels / 2 * words);
            product
        };
        let mut group = Group {
            gather: Gather::new(&layout),
            product: product(first + even, even),
            odd_product: (even != group_outputs).then(|| product(first + group_outputs, 2)),
            widened,
            outputs: [output.as_mut_ptr(); 3],
        };
        let pixels = (output.as_mut_ptr(), shape.output_channels);
        // SAFETY: the job's output has every pixel, and the scratch has the staging that the plan
        // finds a need for.
        unsafe { group.run(&Patches::of_group(&parts, index), &layout, pixels, staging) };
    }
    requantizer::clamp(output, filter.output);
    Ok(())
}
