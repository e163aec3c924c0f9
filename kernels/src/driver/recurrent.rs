//! The loops that SVDF and LSTM share, over slices.

use core::mem::MaybeUninit;

use bytemuck::Pod;

#[cfg(arm_dsp)]
use crate::arch::dsp::recurrent as native;
#[cfg(arm_helium)]
use crate::arch::helium::recurrent as native;
use crate::arguments::float::Row;
use crate::driver::{Loops, Native};
use crate::layer::Requantization;
use crate::requantizer::multiply_high;

/// Working memory with any content. Clearing it would take a small layer a tenth of its time.
#[inline(always)]
pub(crate) fn uncleared<T: Pod>(memory: &mut MaybeUninit<T>) -> &mut T {
    cfg_select! {
        // SAFETY: the assembly counts as writing all of it, and any bits are a `T`.
        any(arm_dsp, arm_helium) => { unsafe {
            core::arch::asm!("/* {} */", in(reg) memory.as_mut_ptr(), options(nostack, preserves_flags));
            memory.assume_init_mut()
        } }
        _ => { memory.write(T::zeroed()) }
    }
}

/// Sets each of `sums` to its bias plus the dot product of `input` and its row of `weights`. `None` if a row
/// or a bias is missing.
#[inline(always)]
pub(crate) fn multiply_rows(
    input: &[i8],
    weights: &[i8],
    bias: &[i32],
    sums: &mut [i32],
) -> Option<()> {
    let bias = bias.get(..sums.len())?;
    cfg_select! {
        arm_helium => {
            let weights = weights.get(..input.len().checked_mul(sums.len())?)?;
            let (rows, count) = (weights.first().and(Some(weights.as_ptr()))?, sums.len());
            let (length, bias, sums) = (input.len(), bias.as_ptr(), sums.as_mut_ptr());
            // SAFETY: every sum has a bias and a row as long as the input, and the weights are not empty.
            unsafe { crate::arch::helium::linear::add_products(input.as_ptr(), length, rows, count, bias, sums) };
        }
        _ => {
            Native::dot_rows(input, weights, sums)?;
            sums.iter_mut().zip(bias).for_each(|(sum, &bias)| *sum = sum.wrapping_add(bias));
        }
    }
    Some(())
}

/// Rows of `i8` or `i16`, each a `step` of elements after the last.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub elements: &'a [T],
    pub step: usize,
}

/// Sets each of `sums` to its `bias` plus the dot product of a left and a right row of this `length`. The right
/// elements are no wider than the left. `None` if a row is missing, or there is nothing to do.
#[inline(always)]
pub(crate) fn add_dots<Left: Copy + Into<i32>, Right: Copy + Into<i32>>(
    left: Strided<Left>,
    right: Strided<Right>,
    length: usize,
    bias: &[i32],
    sums: &mut [i32],
) -> Option<()> {
    const { assert!(size_of::<Right>() <= size_of::<Left>() && size_of::<Left>() <= 2) };
    let last = sums.len().checked_sub(1).filter(|_| length != 0)?;
    bias.get(last)?;
    left.elements.get(last.checked_mul(left.step)?..)?.get(..length)?;
    right.elements.get(last.checked_mul(right.step)?..)?.get(..length)?;
    cfg_select! {
        any(arm_dsp, arm_helium) => {
            let passed = length.next_multiple_of(native::lanes(size_of::<Left>()));
            let skip = |step: usize, width: usize| step.wrapping_sub(passed).wrapping_mul(width);
            let core::ops::Range { start, end } = sums.as_mut_ptr_range();
            let dots = crate::arguments::recurrent::Dots {
                left: left.elements.as_ptr(),
                right: right.elements.as_ptr(),
                length,
                bias: bias.as_ptr(),
                sums: start,
                end,
                skips: [skip(left.step, size_of::<Left>()), skip(right.step, size_of::<Right>())],
            };
            // SAFETY: the last sum has both of its rows, and so have the others.
            unsafe { native::add_dots(&dots) };
        }
        _ => {
            for (row, (sum, &bias)) in sums.iter_mut().zip(bias).enumerate() {
                let values = left.elements.get(row * left.step..)?.get(..length)?;
                let pairs = values.iter().zip(right.elements.get(row * right.step..)?);
                *sum = pairs.fold(bias, |sum, (&a, &b)| sum.wrapping_add(a.into() * b.into()));
            }
        }
    }
    Some(())
}

/// Whether a scale is below 1, with a multiplier of full precision.
#[inline(always)]
pub(crate) fn shrinks(&[multiplier, shift]: &[i32; 2]) -> bool {
    multiplier >= 1 << 30 && shift < 0
}

/// [`to_int16`] for a scale that [`shrinks`].
#[inline(always)]
pub(crate) fn shrink_to_int16(&[multiplier, shift]: &[i32; 2], value: i32) -> i16 {
    let high = multiply_high(value, multiplier << 1, value).wrapping_add(value >> 31);
    (high.wrapping_shr(!shift as u32).wrapping_add(1) >> 1).clamp(-32768, 32767) as i16
}

/// Scales a value by a multiplier and a shift, and saturates it.
#[inline(never)]
pub(crate) fn to_int16(&[multiplier, shift]: &[i32; 2], value: i32) -> i16 {
    Requantization { multiplier, shift }.apply(value).clamp(-32768, 32767) as i16
}

/// [`to_int16`] of each of `sums` that has a place among `results`.
#[inline(always)]
pub(crate) fn scale_sums(scale: &[i32; 2], sums: &[i32], results: &mut [i16]) {
    #[cfg(any(arm_dsp, arm_helium))]
    if scale[0] >= 1 << 30 && scale[1] <= 13 {
        let run =
            if scale[1] < 0 { native::scale_sums::<true> } else { native::scale_sums::<false> };
        // SAFETY: both slices have that many elements.
        return unsafe {
            run(sums.as_ptr(), results.as_mut_ptr(), sums.len().min(results.len()), scale)
        };
    }
    scale_each(scale, sums, results);
}

#[inline(never)]
fn scale_each(scale: &[i32; 2], sums: &[i32], results: &mut [i16]) {
    let pairs = results.iter_mut().zip(sums);
    if cfg!(not(any(arm_dsp, arm_helium))) && shrinks(scale) {
        pairs.for_each(|(result, &sum)| *result = shrink_to_int16(scale, sum));
    } else {
        pairs.for_each(|(result, &sum)| *result = to_int16(scale, sum));
    }
}

/// Adds a zero point within int16 to each of `steps`, and stores it saturated as an `i8` or an `i16`, a `stride`
/// of elements after the last. If it `SATURATES_TWICE`, it also does so before it adds. `None` if a place is
/// missing, or there is nothing to do.
#[inline(always)]
pub(crate) fn store_steps<T: Copy + Into<i32>, const SATURATES_TWICE: bool>(
    steps: &[i16],
    zero_point: i32,
    (output, stride): (&mut [T], usize),
    saturated: impl Fn(i32) -> T,
) -> Option<()> {
    output.get(steps.len().checked_sub(1)?.checked_mul(stride)?)?;
    #[cfg(any(arm_dsp, arm_helium))]
    if size_of::<T>() <= 2 {
        let (output, places) =
            (output.as_mut_ptr(), &[zero_point, (stride * size_of::<T>()) as i32]);
        // SAFETY: there is a step, and the last one has its place.
        unsafe {
            native::store_steps::<T, SATURATES_TWICE>(steps.as_ptr(), output, steps.len(), places)
        };
        return Some(());
    }
    for (at, &steps) in steps.iter().enumerate() {
        let steps = if SATURATES_TWICE { saturated(steps.into()).into() } else { i32::from(steps) };
        *output.get_mut(at * stride)? = saturated(steps + zero_point);
    }
    Some(())
}

/// Moves every element but the first one place towards the start.
#[inline(always)]
pub(crate) fn drop_first<T: Copy>(elements: &mut [T]) {
    if let Some(bytes) = size_of_val(elements).checked_sub(size_of::<T>()) {
        let start = elements.as_mut_ptr();
        // SAFETY: so many bytes follow the first element, and whole elements are copied.
        unsafe { Native::move_bytes(start.cast(), start.add(1).cast(), bytes) };
    }
}

/// Updates a block of an LSTM's cells, and computes its outputs. Each scale of a product [`shrinks`].
#[cfg(any(arm_dsp, arm_helium))]
#[inline(always)]
pub(crate) fn update_cells<T: Copy + Into<i32>>(
    (scales, table): (&crate::layer::LstmScales, &[u16; 256]),
    terms: &crate::arguments::recurrent::GateTerms,
    cells: &mut [i16],
    output: &mut [T],
) {
    const { assert!(size_of::<T>() <= 2) };
    let count = cells.len().min(output.len()).min(terms[0][0].len());
    let cell_scale = crate::arguments::recurrent::CellScale::new(scales.cell_exponent);
    let (cells, output) = (cells.as_mut_ptr(), output.as_mut_ptr());
    if count != 0 {
        // SAFETY: there are so many cells and outputs, and no more than a block.
        unsafe {
            native::update_cells(&crate::arguments::recurrent::Cells {
                terms,
                cells,
                output,
                count,
                scales,
                table,
                cell_scale,
            })
        };
    }
}

/// Adds the products of `values` with each block's `weights` to its `bias`, or without one to its `sums`.
/// `None` if any of those is missing, or there is nothing to do.
#[inline(never)]
pub(crate) fn add_float_sums(
    values: &[f32],
    weights: &[[f32; 4]],
    bias: Option<&[[f32; 4]]>,
    sums: &mut [[f32; 4]],
) -> Option<()> {
    let (run, count, sums) = (values.len(), sums.len(), sums.as_mut_ptr());
    weights.get(run.checked_mul(count)?.checked_sub(1)?)?;
    let bias = bias.map_or(Some(sums.cast_const()), |it| it.get(..count).map(<[_]>::as_ptr))?;
    let row = Row { inputs: run, channels: 4 * count, weights: weights.as_ptr(), bias };
    // SAFETY: there is a block, and each has a weight for each value.
    unsafe { super::float::one_row(row, values.as_ptr(), sums.cast()) };
    Some(())
}
