//! Makes a layer of a function of one code, where its input or its output is int16.
//!
//! No table can list all of int16. So such a function becomes two straight lines that meet at zero, if
//! it is that, or else lines between points that lie as close together as its curve needs.

use rushlight_kernels::quantized::int16::{Interpolation, Unary, UnaryFunction};

use super::grid::{all_codes, requantization, rounding};
use crate::DType;
use crate::builder::layer::unary;
use crate::ir::Layer;
use crate::kernel::scale_words;

/// The place of the input 0 in a function's positions.
const ZERO: usize = 1 << 15;

fn by_table(dtype: DType) -> Unary {
    let (min, max) = all_codes(dtype).into_inner();
    let function = UnaryFunction::Table as i32;
    Unary { function, zero_points: [0; 2], limits: [min.into(), max.into()], scales: [[0; 2]; 2] }
}

/// An even number of halfwords, as words.
fn words(halfwords: &[i16]) -> Vec<i32> {
    bytemuck::cast_slice::<_, u8>(halfwords)
        .chunks_exact(4)
        .map(bytemuck::pod_read_unaligned)
        .collect()
}

/// From int8 to int16, on a tensor of these `sizes`.
pub fn widening(sizes: &[usize], table: &[i16]) -> Layer {
    unary(sizes, [DType::I8, DType::I16], by_table(DType::I16), words(table))
}

/// From int16 to `dtype`. `positions` has the output for each input, before it is rounded.
pub fn fitted(sizes: &[usize], positions: &[f64], dtype: DType) -> Option<Layer> {
    let (function, table) = match two_lines(positions, dtype) {
        Some(function) => (function, Vec::new()),
        None => (by_table(dtype), many_lines(positions, dtype)?),
    };
    Some(unary(sizes, [DType::I16, dtype], function, table))
}

/// Rescaling, clamps, leaky ReLU and the absolute value.
fn two_lines(positions: &[f64], dtype: DType) -> Option<Unary> {
    let (low, high) =
        positions.iter().fold((f64::MAX, f64::MIN), |(a, b), &it| (a.min(it), b.max(it)));
    let zero_point = if dtype == DType::I16 { 0.0 } else { positions[ZERO].round() };
    let input = |at: usize| at as f64 - ZERO as f64;
    // The farthest point within the limits gives a side's slope.
    let is_free = |at: &usize| low < positions[*at] && positions[*at] < high;
    let farthest = [(ZERO + 1..positions.len()).rfind(is_free), (0..ZERO).find(is_free)];
    let slopes = farthest.map(|at| at.map_or(0.0, |at| (positions[at] - zero_point) / input(at)));
    let is_on_line = |(at, position): (usize, &f64)| {
        let line = (zero_point + slopes[usize::from(at < ZERO)] * input(at)).clamp(low, high);
        (line - position).abs() <= rounding(DType::I16)
    };
    if !positions.iter().enumerate().all(is_on_line) {
        return None;
    }
    Some(Unary {
        function: UnaryFunction::Linear as i32,
        zero_points: [0, zero_point as i16],
        limits: [low, high].map(|limit| limit.round() as i32),
        scales: [rounding_once(slopes[0])?, rounding_once(slopes[1])?],
    })
}

/// A slope without a right shift, which would round a second time.
fn rounding_once(slope: f64) -> Option<[i32; 2]> {
    let [multiplier, shift] = scale_words(requantization(slope)?);
    Some([multiplier >> -shift.min(0), shift.max(0)])
}

/// The stored form of an [`Interpolation`], unless the function has too many corners for one.
fn many_lines(positions: &[f64], dtype: DType) -> Option<Vec<i32>> {
    // For an int8 output the points are in 256ths of a step, and a line may miss by a 32nd of one.
    let (unit, tolerance) = if dtype == DType::I16 { (1.0, 1) } else { (256.0, 8) };
    let mut wanted = Vec::from_iter(positions.iter().map(|it| (it * unit).round() as i16));
    // The last line ends one past the last input.
    let &[.., before, last] = &wanted[..] else { return None };
    wanted.push(last.saturating_add(last.saturating_sub(before)));

    let (mut segments, mut points) = (Vec::new(), Vec::new());
    for segment in wanted.windows(257).step_by(256) {
        let spaced = |bits: u16| Vec::from_iter(segment.iter().copied().step_by(1 << bits));
        let is_near = |&bits: &u16| {
            let lines = Interpolation { segments: &[bits; 256], points: &spaced(bits) };
            (0..256)
                .zip(segment)
                .all(|(at, &it)| (lines.apply(at) - i32::from(it)).abs() <= tolerance)
        };
        let bits = (1..=8).rev().find(is_near).unwrap_or(0);
        // Its first point is the last of the segment before.
        points.pop();
        segments.push((u16::try_from(16 * points.len()).ok()? + bits) as i16);
        points.extend(spaced(bits));
    }
    points.resize(points.len().next_multiple_of(2), 0);
    Some([words(&segments), vec![points.len() as i32 / 2], words(&points)].concat())
}
