//! Dense and grouped convolutions, and so linear layers.

use super::requantize::Requantizers;
use super::staging::Stager;
use super::{SAFE_DEPTH, SumBlocks, native, store};
use crate::arguments::interleaved::{BLOCK, Products, Runs, Sums};
use crate::driver::patches::Patches;
use crate::layer::{FilterHeader, InterleavedFilter, InterleavedJob, InterleavedParts, pair_words};
use crate::plan::interleaved::{patch_words, reads_in_place, scratch_words};
use crate::{Error, Isa, Result};

/// The channels whose 64-bit sums the stack holds.
const LONG_BLOCK: usize = 8;

/// Up to three pixels of one group. Missing pixels repeat the last.
struct Tile<'a> {
    filter: &'a InterleavedFilter<'a>,
    /// Over the whole depth, from the group's first pair.
    products: Products,
    /// The group's first channel, and the one after its last.
    channels: [usize; 2],
    /// Channel 0 of each pixel.
    outputs: [*mut i8; 3],
    is_single: bool,
}

impl Tile<'_> {
    /// # Safety
    ///
    /// The patches are staged, and all else is as the fields say.
    #[inline(always)]
    unsafe fn compute<const INT4: bool>(&mut self, requantize: Requantizers) {
        let ([mut first, end], weights) = (self.channels, self.products.weights);
        while first < end {
            let channels = BLOCK.min(end - first);
            self.products.pairs = channels.div_ceil(2);
            let outputs = (&self.outputs, if INT4 { 1 } else { 2 });
            // SAFETY: these channels and their pairs are the group's.
            unsafe {
                native::products::<INT4>(&self.products, self.is_single);
                requantize.run(&Sums::new(
                    self.products.sums,
                    self.filter,
                    [first, channels],
                    outputs,
                ));
            }
            first += BLOCK;
            self.products.weights =
                self.products.weights.wrapping_byte_add(BLOCK / 2 * self.products.pair_bytes);
        }
        self.products.weights = weights;
    }

    /// The same for sums of any size.
    ///
    /// # Safety
    ///
    /// As for [`compute`](Self::compute).
    #[inline(never)]
    unsafe fn compute_long<const INT4: bool>(&self) {
        let ([start, end], whole) = (self.channels, &self.products);
        let pixels = if self.is_single { 1 } else { 3 };
        // The bytes from an input of a staged patch to the next.
        let stride = if native::MERGES && !self.is_single { 6 } else { 2 - usize::from(INT4) };
        for first in (start..end).step_by(LONG_BLOCK) {
            let (channels, mut totals) = (LONG_BLOCK.min(end - first), [[0i64; LONG_BLOCK]; 3]);
            let weights = whole.weights.wrapping_byte_add((first - start) / 2 * whole.pair_bytes);
            for done in (0..whole.depth).step_by(SAFE_DEPTH) {
                let depth = SAFE_DEPTH.min(whole.depth - done);
                let piece = Products {
                    patches: whole.patches.map(|patch| patch.wrapping_add(done * stride)),
                    weights: weights.wrapping_add(pair_words(done, INT4)),
                    words: pair_words(depth, INT4),
                    pairs: channels.div_ceil(2),
                    depth,
                    ..*whole
                };
                // SAFETY: the piece lies in the patches and the pairs.
                unsafe { native::products::<INT4>(&piece, self.is_single) };
                for (pixel, totals) in totals.iter_mut().enumerate().take(pixels) {
                    for (channel, total) in totals.iter_mut().enumerate().take(channels) {
                        // SAFETY: the loop has just written this sum.
                        let sum = unsafe { *whole.sums.add(pixel * BLOCK + channel) };
                        *total += i64::from(sum >> if INT4 { native::INT4_SHIFT } else { 0 });
                    }
                }
            }
            for (totals, output) in totals.iter().zip(self.outputs).take(pixels) {
                for (channel, &total) in (first..first + channels).zip(totals) {
                    let value = self.filter.output::<INT4>(channel, total);
                    // SAFETY: the pixel has this channel, and is aligned.
                    unsafe { store::<INT4>(output, channel, value) };
                }
            }
        }
    }
}

#[inline(never)]
pub(crate) fn convolve<const INT4: bool>(job: &mut InterleavedJob<INT4, false>) -> Result<()> {
    let InterleavedParts { shape, filter, group_inputs, group_outputs, input } = **job;
    let ((output, scratch), header) = (job.buffers(), filter.header);
    let least = scratch_words::<INT4, false>(shape, Isa::NATIVE);
    Error::ScratchTooSmall.unless(scratch.len() >= least)?;
    let (width, depth) = (InterleavedJob::<INT4, false>::WIDTH, shape.depth());
    let (words, staging, blocks) =
        (pair_words(depth, INT4), scratch.as_mut_ptr(), &mut SumBlocks::uninit());
    let sums = blocks.as_mut_ptr().cast();
    let merged = staging.wrapping_add(patch_words(shape, INT4, Isa::NATIVE)[0]);

    // A product of int8 and int4 has 10 bits beside its sign.
    let is_short =
        header.has(FilterHeader::SHORT_SUMS) || INT4 && depth >> (21 - native::INT4_SHIFT) == 0;
    let requantize = is_short.then(|| Requantizers::of::<INT4>(header));
    let (columns, in_place) = (shape.window.columns.output, reads_in_place(shape, INT4));
    let (count, output_step) = (shape.window.rows.output * columns, shape.output_channels * width);
    for group in 0..shape.groups {
        let patches = Patches {
            window: &shape.window,
            input: input.get(group * group_inputs * width..).unwrap_or_default(),
            pixel_step: shape.input_channels * width,
            channels: group_inputs * width,
            zero_point: if INT4 { header.input_zero_point as i8 } else { 0 },
        };
        let weights = filter.pairs.as_ptr().wrapping_add(group * group_outputs.div_ceil(2) * words);
        let (none, pair_bytes) = ([core::ptr::null(); 3], 4 * words);
        let tile = &mut Tile {
            filter,
            products: Products { patches: none, weights, words, pair_bytes, sums, pairs: 0, depth },
            channels: [group * group_outputs, (group + 1) * group_outputs],
            outputs: [output.as_mut_ptr(); 3],
            is_single: false,
        };
        let (mut stager, mut pixel) = (Stager::new(&patches, words, staging), 0);
        while pixel < count {
            let pixels = (count - pixel).min(3);
            let three = |start: *const i8, step: usize| {
                let first = start.wrapping_add(pixel * step);
                [
                    first,
                    first.wrapping_add(pixels / 2 * step),
                    first.wrapping_add((pixels - 1) * step),
                ]
            };
            let [a, b, c] = three(output.as_mut_ptr(), output_step);
            (tile.outputs, tile.is_single) =
                ([a.cast_mut(), b.cast_mut(), c.cast_mut()], pixels == 1);
            // SAFETY: the job's input has every pixel, and each patch has whole words. The scratch has
            // room for the patches and their merged copy, and the job has the group's pairs, scales
            // and outputs.
            unsafe {
                let runs = if in_place {
                    let starts = three(patches.input.as_ptr(), patches.pixel_step);
                    Runs { starts, words, steps: [0; 3], count: 1 }
                } else {
                    stager.stage(pixels)
                };
                tile.products.patches = runs.starts;
                if native::MERGES && pixels > 1 {
                    native::merge::<INT4>(&runs, merged);
                    tile.products.patches[0] = merged.cast();
                }
                match requantize {
                    Some(requantize) => tile.compute::<INT4>(requantize),
                    None => tile.compute_long::<INT4>(),
                }
            }
            pixel += 3;
        }
    }
    if requantize.is_some() {
        native::clamp::<INT4>(output, header);
    }
    Ok(())
}
