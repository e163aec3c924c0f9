//! Convolution with [spaced weights](super::layout::Expansion): 0.83 cycles a MAC.
//!
//! The patches of three output pixels, a *triple*, are staged as 32-bit operands. Every block of four
//! channels then streams past them.

mod product;
mod requantize;
mod stage;

use super::layout::{ExpandedJob, Expansion};
use super::scratch as plan;
use crate::driver::patches::Patches;
use crate::layer::{Convolution, ConvolutionParts, Window};
use product::Product;
use stage::{Runs, Stager};

/// Computes so many staged triples. The first starts at an output pixel, and the other two pixels of
/// each lie at two offsets from its first.
type Multiply<'a> = &'a mut dyn FnMut(*mut i8, [usize; 2], usize);

/// The parts of the scratch.
struct Staging {
    /// Three sums a channel, if the plan has them.
    sums: *mut i32,
    /// Three patches of bytes, likewise.
    patches: *mut i8,
    triples: *mut i32,
    /// How many triples fit.
    capacity: usize,
}

impl Staging {
    #[inline(always)]
    fn new(shape: &Convolution, expansion: Expansion, scratch: &mut [i32]) -> Self {
        let capacity = plan::staged_triples(shape, expansion, scratch.len());
        let sums = scratch.as_mut_ptr();
        let patches = sums.wrapping_add(plan::sum_words(shape, expansion)).cast();
        let triples = sums.wrapping_add(plan::words_before_triples(shape, expansion));
        Self { sums, patches, triples, capacity }
    }

    /// Stages the patches of all pixels in their order, and has them multiplied.
    ///
    /// # Safety
    ///
    /// The scratch has the words of the job's plan, and `output` is the job's.
    #[inline(never)]
    unsafe fn run(&self, job: &ConvolutionParts, mut output: *mut i8, multiply: Multiply) {
        let (patches, window @ Window { rows, columns }) =
            (Patches::of_group(job, 0), &job.shape.window);
        let (pixel, channels) = (job.group_inputs, job.group_outputs);
        let (line, step) = (pixel.wrapping_mul(columns.input), pixel.wrapping_mul(columns.stride));
        let runs = if rows.kernel == 1 && columns.dilation > 1 {
            Runs {
                count: columns.kernel,
                length: pixel,
                step: pixel.wrapping_mul(columns.dilation),
            }
        } else {
            let step = line.wrapping_mul(rows.dilation);
            Runs { count: rows.kernel, length: pixel * columns.kernel, step }
        };
        let depth = runs.count * runs.length;
        let (mut stager, patch_bytes) = (Stager::new(runs, step), 4 * plan::window_words(depth));

        let (mut height, mut width, mut along) = (rows.output, columns.output, columns.inside());
        if rows.is_pointwise() && columns.is_pointwise() {
            (height, width, along) = (1, height * width, 0..height * width);
        }
        let whole_rows = if plan::has_even_runs(window) { rows.inside() } else { 0..0 };
        let (mut lane, mut staged) = (0, 0);
        for y in 0..height {
            // These pixels are read where they lie.
            let direct = if whole_rows.contains(&y) { along.clone() } else { 0..0 };
            let first = rows.position(y, 0).wrapping_mul(line);
            let first = first.wrapping_sub(columns.padding.wrapping_mul(pixel));
            let in_image = |x: usize| {
                job.input.as_ptr().wrapping_add(first.wrapping_add(x.wrapping_mul(step)))
            };
            let mut x = 0;
            while x < width {
                let mut triples = 1;
                if lane == 0 && x >= direct.start && x + 3 <= direct.end {
                    stager.set(0, in_image(x), runs.step);
                    stager.set(1, in_image(x + 1), runs.step);
                    stager.set(2, in_image(x + 2), runs.step);
                    triples = ((direct.end - x) / 3).min(self.capacity - staged);
                    x += 3 * triples;
                } else {
                    let (patch, step) = if direct.contains(&x) {
                        (in_image(x), runs.step)
                    } else {
                        // SAFETY: the plan then has a patch for each lane, which is longer than the
                        // taps, so that they are always copied there.
                        let patch = unsafe {
                            let own = self.patches.add(lane * patch_bytes);
                            patches.gather(y, x, core::slice::from_raw_parts_mut(own, patch_bytes))
                        };
                        (patch.as_ptr(), runs.length)
                    };
                    stager.set(lane, patch, step);
                    if lane == 0 {
                        // The last triple may get no pixels for these lanes.
                        stager.set(1, patch, step);
                        stager.set(2, patch, step);
                    }
                    (x, lane) = (x + 1, lane + 1);
                    if lane < 3 {
                        continue;
                    }
                    lane = 0;
                }
                // SAFETY: each lane has a patch, and the triples fit.
                unsafe { stager.run(self.triples.add(2 * depth * staged), 2 * depth * triples) };
                staged += triples;
                if staged == self.capacity {
                    multiply(output, [channels, 2 * channels], staged);
                    (output, staged) = (output.wrapping_add(3 * channels * staged), 0);
                }
            }
        }
        if staged > 0 {
            multiply(output, [channels, 2 * channels], staged);
        }
        if lane > 0 {
            // SAFETY: each lane has a patch, and one triple always fits.
            unsafe { stager.run(self.triples, 2 * depth) };
            multiply(output.wrapping_add(3 * channels * staged), [(lane - 1) * channels, 0], 1);
        }
    }
}

/// Writes outputs that are only saturated to int8.
///
/// # Safety
///
/// The job's weights are [`Expansion::Fitted`], and its scratch has the words of the plan.
pub(super) unsafe fn convolve_fitted(job: &mut ExpandedJob) {
    let (parts, (_, weights)) = (**job, job.weights());
    let (output, scratch) = job.buffers();
    let staging = Staging::new(parts.shape, Expansion::Fitted, scratch);
    let mut product = Product::new(staging.triples, weights.as_ptr(), parts.shape.depth());
    // SAFETY: the job has at least four channels and all their blocks, and staging names only its pixels.
    unsafe {
        staging.run(&parts, output.as_mut_ptr(), &mut |output, offsets, triples| {
            product.write((output, parts.group_outputs), offsets, triples);
        });
    }
}

/// Likewise, one triple at a time. Its sums are collected over all segments, and then requantized.
///
/// # Safety
///
/// The job's weights are [`Expansion::Spaced`] in this `segment`, and its scratch has the words of the
/// plan.
pub(super) unsafe fn convolve(job: &mut ExpandedJob, segment: usize) {
    let (parts @ ConvolutionParts { shape, filter, .. }, (_, weights)) = (**job, job.weights());
    let (expansion, (output, scratch)) = (Expansion::Spaced { segment }, job.buffers());
    let staging = Staging::new(shape, expansion, scratch);
    let (depth, blocks) = (shape.depth(), shape.output_channels.div_ceil(4));
    // SAFETY: the plan has these words, and staging leaves them alone.
    let sums: &mut [[[i32; 3]; 4]] =
        unsafe { core::slice::from_raw_parts_mut(staging.sums.cast(), blocks) };
    let mut bias = filter.bias.unwrap_or_default().iter();
    sums.as_flattened_mut().fill_with(|| [bias.next().map_or(0, |&bias| bias); 3]);
    let multiply: Multiply = &mut |output, offsets, _| {
        let mut first = 0;
        while first < depth {
            let own = weights.as_ptr().wrapping_add(2 * first * blocks);
            let (patches, length) =
                (staging.triples.wrapping_add(2 * first), segment.min(depth - first));
            // SAFETY: the segment is staged, and the job has every block of its weights.
            unsafe { Product::new(patches, own, length).add_to(sums) };
            first += length;
        }
        // SAFETY: the job has each channel's constants, and staging names only its pixels.
        unsafe { requantize::write(sums.as_mut_ptr().cast(), filter, output, offsets) };
    };
    // SAFETY: the caller vouches for the scratch.
    unsafe { staging.run(&parts, output.as_mut_ptr(), multiply) };
}
