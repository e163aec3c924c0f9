//! The loops of convolutions and linear layers.

use core::mem::MaybeUninit;

use crate::arch::tiled::PIXELS;
use crate::arch::tiled::packed_arguments::{BATCH, Product};

/// The most inputs that a convolution sums at once. Weights count 256 times, and the sum must fit 32 bits.
const SPAN: usize = 256;
/// Likewise for a row, whose inputs have nine bits.
const ROW_SPAN: usize = 128;

/// Some channels of a staged tile, over at most [`SPAN`] inputs.
#[repr(C)]
struct Span {
    staged: *const i16,
    /// From a pixel's inputs to the next's.
    pixel_bytes: usize,
    inputs: usize,
    weights: *const i8,
    channel_step: usize,
    weight_step: usize,
    bias: *const i32,
    sums: *mut [i32; PIXELS],
    sums_end: *mut [i32; PIXELS],
}

unsafe extern "C" {
    /// Writes the sums, of which there is at least one. It reads up to a word past each pixel's inputs.
    #[link_name = "__rushlight_products"]
    fn span_products(span: &Span);

    /// Adds the products of so many `quads` of `inputs` to each sum, from rows that lie `step` apart. There
    /// is at least one quad and one sum, and the inputs have a quad to spare.
    #[link_name = "__rushlight_dots"]
    fn dots(
        inputs: *const i16,
        quads: usize,
        weights: *const i8,
        step: usize,
        sums: *mut i32,
        end: *mut i32,
    );
}

/// Stages `count` inputs from `offset` past each source, as the elements from `at` on of so many.
///
/// # Safety
///
/// `count` is not 0, the inputs are readable, and the tile has room for those elements.
#[inline(always)]
pub(crate) unsafe fn stage(
    sources: &[*const i8; PIXELS],
    offset: usize,
    count: usize,
    staged: *mut i32,
    at: usize,
    depth: usize,
) {
    unsafe extern "C" {
        #[link_name = "__rushlight_stage"]
        fn widen(
            sources: &[*const i8; PIXELS],
            offset: usize,
            count: usize,
            to: *mut i16,
            pixel_bytes: usize,
        );
    }
    // SAFETY: it has this function's contract.
    unsafe { widen(sources, offset, count, staged.cast::<i16>().add(at), pixel_bytes(depth)) }
}

/// Each pixel has whole quads, as `plan::tiled::staged_words` allows for.
#[inline(always)]
fn pixel_bytes(depth: usize) -> usize {
    (2 * depth + 7) & !7
}

/// # Safety
///
/// `product` is as its type describes, with at most [`BATCH`] channels.
#[inline(always)]
pub(in super::super) unsafe fn products(product: &Product) {
    let &Product { staged, weights, bias, sums, sums_end, channel_step, weight_step, .. } = product;
    let depth = (product.staged_end.addr() - staged.addr()) / 8;
    let (staged, pixel_bytes, inputs) = (staged.cast(), pixel_bytes(depth), depth.min(SPAN));
    let span = &mut Span {
        staged,
        pixel_bytes,
        inputs,
        weights,
        channel_step,
        weight_step,
        bias,
        sums,
        sums_end,
    };
    // SAFETY: the span is the first of the product's.
    unsafe {
        span_products(span);
        if depth > SPAN {
            add_later_spans(span, depth);
        }
    }
}

/// # Safety
///
/// `span` is the first of a product of that `depth`, and its sums have been written.
#[inline(never)]
unsafe fn add_later_spans(span: &mut Span, depth: usize) {
    let mut more = MaybeUninit::<[[i32; PIXELS]; BATCH]>::uninit();
    let (more, sums) = (more.as_mut_ptr().cast::<[i32; PIXELS]>(), span.sums.cast::<i32>());
    // SAFETY: each span lies within the tile and the weights, and writes the sums that are then read.
    unsafe {
        let channels = span.sums_end.offset_from_unsigned(span.sums);
        (span.bias, span.sums, span.sums_end) =
            (const { &[0; BATCH] }.as_ptr(), more, more.add(channels));
        for first in (SPAN..depth).step_by(SPAN) {
            span.staged = span.staged.add(SPAN);
            span.weights = span.weights.add(SPAN * span.weight_step);
            span.inputs = SPAN.min(depth - first);
            span_products(span);
            for at in 0..channels * PIXELS {
                *sums.add(at) = (*sums.add(at)).wrapping_add(*more.cast::<i32>().add(at));
            }
        }
    }
}

/// Adds to each sum the dot product of its row of `weights` and `input` plus `offset`.
///
/// # Safety
///
/// There is a sum, and a row for each.
#[inline(always)]
pub(crate) unsafe fn add_dots(input: &[i8], offset: i32, weights: *const i8, sums: &mut [i32]) {
    let ((quads, rest), range) = (input.as_chunks::<4>(), sums.as_mut_ptr_range());
    let mut wide = MaybeUninit::<[u32; ROW_SPAN / 2 + 2]>::uninit();
    let (wide, mut column) = (wide.as_mut_ptr().cast::<[i16; 4]>(), weights);
    let widened = |value: i8| i16::from(value) + offset as i16;
    // SAFETY: `wide` has room for a span and a quad, and each row has a weight for each input.
    unsafe {
        for span in quads.chunks(ROW_SPAN / 4) {
            for (at, &[a, b, c, d]) in span.iter().enumerate() {
                wide.add(at).write([widened(a), widened(b), widened(c), widened(d)]);
            }
            dots(wide.cast(), span.len(), column, input.len(), range.start, range.end);
            column = column.add(4 * span.len());
        }
        for (at, &value) in rest.iter().enumerate() {
            let (value, mut weight) = (i32::from(widened(value)), column.add(at));
            for sum in &mut *sums {
                *sum = sum.wrapping_add(value * i32::from(*weight));
                weight = weight.wrapping_add(input.len());
            }
        }
    }
}
