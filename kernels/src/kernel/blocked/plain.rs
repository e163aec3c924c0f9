//! A convolution with [blocked constants](crate::layer::BlockedFilter), in plain Rust. It lets any
//! core run a chain that was laid out for the DSP extension, with the same results but slowly.

use super::layout::{BlockHead, BlockedFilter, BlockedJob, BlockedParts};
use super::pairs::PairLayout;
use super::scaling::BlockScaling;
use super::scratch::patch_words;
use crate::driver::patches::Patches;
use crate::{Error, Result};

/// The products of a patch with the weights of each channel of a block.
#[inline(always)]
fn sums(patch: &[i8], block: &[i32], layout: &PairLayout) -> Option<[i32; 4]> {
    let (bytes, mut sums): (&[i8], _) = (bytemuck::must_cast_slice(block), [0i32; 4]);
    for (run, values) in patch.chunks(layout.length.max(1)).enumerate() {
        for (element, &value) in values.iter().enumerate() {
            let first = BlockedFilter::byte(0, layout.halfword(run, element));
            let &[a, b, _, _, c, d] = bytes.get(first..)?.first_chunk()?;
            let weights = [BlockedFilter::flip(a), b, BlockedFilter::flip(c), d];
            for (sum, weight) in sums.iter_mut().zip(weights) {
                *sum = sum.wrapping_add(i32::from(value) * i32::from(weight));
            }
        }
    }
    Some(sums)
}

pub(super) fn convolve(job: &mut BlockedJob, scaling: BlockScaling) -> Result<()> {
    // The job has proved every other length.
    run(job, scaling).ok_or(Error::ScratchTooSmall)
}

fn run(job: &mut BlockedJob, scaling: BlockScaling) -> Option<()> {
    let parts @ BlockedParts { shape, layout, words: pair_words, filter, group_outputs, .. } =
        **job;
    let (mut output, scratch) = job.buffers();
    let staging = scratch.get_mut(..patch_words(shape))?;
    let staging: &mut [i8] = bytemuck::must_cast_slice_mut(staging);
    for y in 0..shape.window.rows.output {
        for x in 0..shape.window.columns.output {
            let (mut heads, mut words) = (filter.heads.iter(), filter.words);
            for group in 0..shape.groups {
                let (patches, results) =
                    (Patches::of_blocks(&parts, group), output.split_off_mut(..group_outputs)?);
                let patch = patches.checked_gather(y, x, staging)?.get(..shape.depth())?;
                for (lanes, head) in BlockHead::lanes(group_outputs).zip(&mut heads) {
                    let sums = sums(patch, words.split_off(..2 * pair_words)?, layout)?;
                    for (lane, sum) in sums.into_iter().enumerate() {
                        let (bias, scale) = head.channel(lane);
                        *results.get_mut(*lanes.get(lane)?)? =
                            scaling.apply(sum.wrapping_add(bias), scale, filter.output);
                    }
                }
            }
        }
    }
    Some(())
}
