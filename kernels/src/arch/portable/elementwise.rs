//! The elementwise int8 kernels and copies of bytes, for cores with no vector unit.
//!
//! Each loop stops at the end of its shortest slice.

use super::pool::larger;
use crate::arch::rarely;
use crate::arguments::broadcast;
use crate::arguments::strided::{self, Axis};
use crate::layer::{Extremum, Multiply, Quantization, Source};

/// Sets each of `count` outputs to `element` of the operands at its place, four a turn.
///
/// # Safety
///
/// Each pointer leads to `count` elements. An operand is the output or lies apart from it.
#[inline(always)]
pub(crate) unsafe fn map<A: Copy, T>(
    [mut left, mut right]: [*const A; 2],
    mut output: *mut T,
    count: usize,
    element: impl Fn(A, A) -> T,
) {
    // SAFETY: the loops visit `count` places, and read each before they write it.
    unsafe {
        let (fours, end) = (output.add(count & !3), output.add(count));
        while output != fours {
            // With the stores last, the loads can follow each other and pipeline.
            let (a, b, c, d) = (*left, *left.add(1), *left.add(2), *left.add(3));
            let (a, b) = (element(a, *right), element(b, *right.add(1)));
            let (c, d) = (element(c, *right.add(2)), element(d, *right.add(3)));
            (*output, *output.add(1), *output.add(2), *output.add(3)) = (a, b, c, d);
            (left, right, output) = (left.add(4), right.add(4), output.add(4));
        }
        while output != end {
            *output = element(*left, *right);
            (left, right, output) = (left.add(1), right.add(1), output.add(1));
        }
    }
}

/// As [`map`], for one slice.
#[inline(always)]
fn map_slice<A: Copy, T>(input: &[A], output: &mut [T], element: impl Fn(A) -> T) {
    let count = input.len().min(output.len());
    // SAFETY: both slices hold the count.
    unsafe {
        map(
            [input.as_ptr(); 2],
            output.as_mut_ptr(),
            count,
            #[inline(always)]
            |value, _| element(value),
        )
    }
}

/// `tuned` takes the arguments of a [loop](broadcast::Loop), computes the first elements, and returns their number.
pub(crate) fn multiply(
    product: &Multiply,
    left: Source,
    right: Source,
    output: &mut [i8],
    tuned: impl Fn(&Multiply, [*const i8; 2], *mut i8, usize) -> usize + Copy,
) {
    broadcast::for_each(left, right, output, &move |left, right, output, count| {
        // SAFETY: a loop's pointers lead to `count` elements.
        let (left, right, output, count) = unsafe {
            let done = tuned(product, [left, right], output, count);
            (left.add(done), right.add(done), output.add(done), count - done)
        };
        let (multiplier, shift) =
            (product.requantization.multiplier, -product.requantization.shift);
        if !(1..=23).contains(&shift) {
            // SAFETY: a loop's pointers are as `map` needs them.
            return unsafe { map([left, right], output, count, |a, b| product.apply(a, b)) };
        }
        // A product has 17 bits, so it can be doubled, and the zero point fits above the rounding.
        let zeros = (-2 * i32::from(product.left_zero_point), i32::from(product.right_zero_point));
        let rounding = (2 * i32::from(product.output_zero_point) + 1) << (shift - 1);
        // SAFETY: as above.
        unsafe {
            map(
                [left, right],
                output,
                count,
                #[inline(always)]
                |a, b| {
                    let doubled = (zeros.0 + 2 * i32::from(a)) * (i32::from(b) - zeros.1);
                    let high =
                        ((i64::from(doubled) * i64::from(multiplier) + (1 << 31)) >> 32) as i32;
                    ((high + (high >> 31) + rounding) >> shift).clamp(-128, 127) as i8
                },
            );
        }
    });
}

/// Sets each output to `element` of its operands. `right` may be shorter, and then repeats.
#[inline(always)]
pub(crate) fn pairs(
    left: Source,
    right: Source,
    output: &mut [i8],
    element: impl Fn(i8, i8) -> i8,
) {
    // SAFETY: a loop's pointers are as `map` needs them.
    broadcast::for_each(left, right, output, &|left, right, output, count| unsafe {
        map([left, right], output, count, &element)
    });
}

/// `right` may be one value for all.
pub(crate) fn extremum(kind: Extremum, left: Source, right: Source, output: &mut [i8]) {
    let (len, output) = (output.len(), output.as_mut_ptr());
    let (mut count, repeated) = (left.len(len).min(len), &mut [0; 4]);
    let (right, step) = match right {
        Source::Slice(&[value]) => {
            *repeated = [value; 4];
            (repeated.as_ptr(), 0)
        }
        _ => {
            count = count.min(right.len(len));
            (right.start(output), 1)
        }
    };
    // Flipping all bits reverses the order.
    let (left, flip) = (left.start(output), if kind == Extremum::Minimum { !0 } else { 0 });
    // SAFETY: all three hold the count, or `right` a word. Each element is read before it is written.
    unsafe {
        for at in (0..count / 4).map(|word| 4 * word) {
            let word = |from: *const i8| from.cast::<u32>().read_unaligned() ^ flip;
            let result = larger(word(left.add(at)), word(right.add(at * step))) ^ flip;
            output.add(at).cast::<u32>().write_unaligned(result);
        }
        for at in count & !3..count {
            let flip = flip as i8;
            *output.add(at) = (*left.add(at) ^ flip).max(*right.add(at * step) ^ flip) ^ flip;
        }
    }
}

/// It takes one channel after the other, four pixels a turn.
pub(crate) fn look_up_by_channel(tables: &[[i8; 256]], input: Source, output: &mut [i8]) {
    let (count, output) = (input.len(output.len()).min(output.len()), output.as_mut_ptr());
    let (input, step) = (input.start(output).cast::<u8>(), tables.len());
    let pixels = count.checked_div(step).unwrap_or(0);
    for (channel, table) in tables.iter().enumerate() {
        let (mut from, mut to) = (input.wrapping_add(channel), output.wrapping_add(channel));
        let entry = |value: u8| table[usize::from(value)];
        // SAFETY: these are the channel's elements of whole pixels, and each is read before it is written.
        unsafe {
            for _ in 0..pixels / 4 {
                let (a, b, c, d) =
                    (*from, *from.add(step), *from.add(2 * step), *from.add(3 * step));
                let (a, b, c, d) = (entry(a), entry(b), entry(c), entry(d));
                (*to, *to.add(step), *to.add(2 * step), *to.add(3 * step)) = (a, b, c, d);
                (from, to) = (from.wrapping_add(4 * step), to.wrapping_add(4 * step));
            }
            for _ in 0..pixels % 4 {
                *to = entry(*from);
                (from, to) = (from.wrapping_add(step), to.wrapping_add(step));
            }
        }
    }
}

pub(crate) fn look_up(table: &[i8; 256], input: Source, output: &mut [i8]) {
    let (count, output) = (input.len(output.len()).min(output.len()), output.as_mut_ptr());
    let middle = table.as_ptr().wrapping_add(128);
    // SAFETY: both hold the count, a `Source` is the output or a borrow apart from it, and any value
    // leads from the table's middle to an entry.
    unsafe {
        map(
            [input.start(output); 2],
            output,
            count,
            #[inline(always)]
            |value, _| *middle.offset(value.into()),
        )
    }
}

pub(crate) fn quantize(&to: &Quantization, inverse_scale: f32, input: &[f32], output: &mut [i8]) {
    map_slice(
        input,
        output,
        #[inline(always)]
        |value| to.round(value * inverse_scale) as i8,
    );
}

/// `value / scale`, rounded with ties away from zero.
#[inline(always)]
pub(crate) fn rounded_quotient(value: f32, scale: f32) -> i32 {
    // Doubling is exact, and the cast drops the fraction: an odd count of halves rounds away.
    let halves = (value / scale * 2.0) as i32;
    halves - halves / 2
}

/// It multiplies by the inverse, which rounds as the quotient does unless it is near a tie. Only then does it divide.
pub(crate) fn quantize_by_division(scale: f32, zero_point: i8, input: &[f32], output: &mut [i8]) {
    /// In 65,536ths of a step: twice what a product can be from its quotient, while that is within int8.
    const DOUBT: i32 = 8;
    let inverse = 65536.0 / scale;
    let sure = if inverse.is_normal() { 0x1_0000 - 2 * DOUBT } else { 0 };
    let start = (i32::from(zero_point) << 16) + (1 << 15) + DOUBT;
    for (slot, &value) in output.iter_mut().zip(input) {
        let mut fixed = ((value * inverse) as i32).saturating_add(start);
        if fixed & sure == 0 {
            rarely();
            fixed = (rounded_quotient(value, scale) + i32::from(zero_point)).clamp(-128, 127) << 16;
        }
        *slot = (fixed >> 16).clamp(-128, 127) as i8;
    }
}

pub(crate) fn dequantize(scale: f32, zero_point: i32, input: &[i8], output: &mut [f32]) {
    map_slice(
        input,
        output,
        #[inline(always)]
        |value| (i32::from(value) - zero_point) as f32 * scale,
    );
}

/// Copies a grid of bytes, a word at a time if its rows are dense; false where `memcpy` or a loop
/// over bytes is as quick.
///
/// # Safety
///
/// The grid lies inside both buffers, which are disjoint.
#[inline(always)]
pub(crate) unsafe fn copy_bytes(to: *mut u8, from: *const u8, &[row, rows]: &[Axis; 2]) -> bool {
    if cfg!(arm_dsp) && row.steps[0] == 1 && row.steps[1] != 1 && row.count.max(rows.count) >= 8 {
        let (inner, outer) = if row.count >= 8 { (row, rows) } else { (rows, row) };
        // SAFETY: it has this function's contract.
        unsafe { gather_bytes(to, from, inner, outer) };
        return true;
    }
    let starts = to.addr() | from.addr() | (rows.steps[0] | rows.steps[1]) as usize;
    let suits_memcpy = row.count >= 32 && starts.is_multiple_of(4);
    if !cfg!(arm_dsp) || row.steps[0] != 1 || row.steps[1] != 1 || row.count < 4 || suits_memcpy {
        return false;
    }
    let (words, last) = (Axis { count: row.count / 4, steps: [4; 2] }, row.count - 4);
    // SAFETY: the words lie in the rows. A last one overlaps the word before it.
    unsafe {
        strided::copy_units::<[u8; 4]>(to, from, words, rows);
        if !row.count.is_multiple_of(4) {
            strided::copy_units::<[u8; 4]>(
                to.add(last),
                from.add(last),
                Axis { count: 1, ..words },
                rows,
            );
        }
    }
    true
}

/// Copies a grid of single bytes, as a transposition has them. Four loads in a row take five cycles.
///
/// # Safety
///
/// The grid lies inside both buffers, which are disjoint.
#[inline(never)]
unsafe fn gather_bytes(mut to: *mut u8, mut from: *const u8, inner: Axis, outer: Axis) {
    let [write, read] = inner.steps;
    for _ in 0..outer.count {
        let (mut target, mut source) = (to, from);
        // SAFETY: each turn reads and writes the next elements of one line of the grid.
        unsafe {
            for _ in 0..inner.count / 4 {
                let (a, b) = (*source, *source.offset(read));
                let (c, d) = (*source.offset(2 * read), *source.offset(3 * read));
                (*target, *target.offset(write)) = (a, b);
                (*target.offset(2 * write), *target.offset(3 * write)) = (c, d);
                (target, source) =
                    (target.wrapping_offset(4 * write), source.wrapping_offset(4 * read));
            }
            for _ in 0..inner.count % 4 {
                *target = *source;
                (target, source) = (target.wrapping_offset(write), source.wrapping_offset(read));
            }
        }
        (to, from) = (to.wrapping_offset(outer.steps[0]), from.wrapping_offset(outer.steps[1]));
    }
}
