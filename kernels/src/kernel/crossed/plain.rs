//! A linear layer with [crossed weights](Crossed), in plain Rust.
//!
//! The DSP extension replaces it. Other cores run it as it is here, with the same results but slowly.

use super::layout::{Crossed, CrossedJob, CrossedSumsJob};
use crate::arch::clamp;
use crate::arguments::Steps;
use crate::layer::Requantization;
use crate::requantizer::Requantizer;

/// A function from each block's head in turn to its sums.
fn blocks<'a>(
    (first, others): Steps<'a>,
    weights: &'a [i32],
) -> impl FnMut([i32; Crossed::BLOCK]) -> [i32; Crossed::BLOCK] + use<'a> {
    let first: [i8; 4] = bytemuck::must_cast(first.to_le_bytes());
    let steps = move || {
        core::iter::once(first).chain(others.iter().copied()).map(|step| step.map(i32::from))
    };
    // What the inputs alone add to a product of low bytes: by each other, and by the weights' 128.
    let (crossed, raised) = steps().fold((0i32, 0i32), |(crossed, raised), [a, b, c, d]| {
        (crossed.wrapping_add(a * b + c * d), raised.wrapping_add(128 * (a + b + c + d)))
    });
    let mut weights = bytemuck::must_cast_slice::<_, i16>(weights).as_chunks::<16>().0.iter();
    move |mut sums| {
        for ([x0, x1, x2, x3], step) in steps().zip(&mut weights) {
            for ([low, both], &[a, b, c, d]) in
                sums.as_chunks_mut().0.iter_mut().zip(step.as_chunks().0)
            {
                let (w0, w2, w1, w3) = (i32::from(a), i32::from(b), i32::from(c), i32::from(d));
                *both = both.wrapping_add(w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3);
                *low = low.wrapping_add(
                    ((w0 & 255) + x1) * ((w1 & 255) + x0) + ((w2 & 255) + x3) * ((w3 & 255) + x2),
                );
            }
        }
        for [low, both] in sums.as_chunks_mut().0 {
            let product = low.wrapping_sub(crossed);
            (*low, *both) = (product.wrapping_sub(raised), both.wrapping_sub(product) >> 8);
        }
        sums
    }
}

pub(super) fn sums(job: CrossedSumsJob) {
    let (steps, [heads, weights], sums) = job.into_parts();
    let mut next = blocks(steps, weights);
    sums.as_chunks_mut()
        .0
        .iter_mut()
        .zip(heads.as_chunks().0)
        .for_each(|(sums, &head)| *sums = next(head));
}

pub(super) fn linear(job: &mut CrossedJob) {
    let layer = **job;
    let mut next = blocks(job.steps(), layer.weights);
    let heads = layer.heads.chunks(Crossed::head_words(layer.scale.is_some()));
    for (results, head) in job.buffer().chunks_mut(Crossed::BLOCK).zip(heads) {
        let Some((&head, scales)) = head.split_first_chunk() else { return };
        let sums = next(head);
        let scales = scales.as_chunks().0.iter();
        let mut scales = scales.map(|&[multiplier, shift]| Requantization { multiplier, shift });
        for (result, sum) in results.iter_mut().zip(sums) {
            let Some(scale) = layer.scale.or(scales.next()) else { return };
            *result = Requantizer::of_any(scale, layer.output.zero_point).apply(sum);
        }
    }
    clamp(job.buffer(), layer.output);
}
