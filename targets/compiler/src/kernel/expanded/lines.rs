//! Finds the [`Line`] that gives a channel's outputs for every sum that it can reach.
//!
//! The outputs rise in at most 255 stairs, and so do a line's. So the two are equal everywhere if they are
//! on both sides of each stair and at both ends. For one slope, each of those points bounds the intercept.
//! The exact slope nearly always leaves room for a whole intercept, and otherwise one near it does.

use rushlight_kernels::kernel::expanded::{Expansion, Line};
use rushlight_kernels::quantized::{OutputRange, Requantization};

/// The most fraction bits that leave room for the outputs.
const MOST_BITS: i32 = 23;
/// How many slopes are tried on each side of the exact one.
const SLOPES: i64 = 128;

/// Sums, each with an output.
type Points = Vec<(i64, i64)>;

/// The line of a channel with a folded `bias` and a regular `scale`, whose outputs stand for no less than
/// zero. Its sums have to fit a lane.
pub fn fit(weights: &[i8], bias: i32, scale: Requantization, range: OutputRange) -> Option<Line> {
    let products = weights.iter().map(|&it| [-128 * i32::from(it), 127 * i32::from(it)]);
    let ends = products.fold([0, 0], |[low, high], [a, b]| [low + a.min(b), high + a.max(b)]);
    let output = |sum: i32| Some(i64::from(range.narrow(scale.apply(sum.checked_add(bias)?))));
    let (first, last, ends) = (output(ends[0])?, output(ends[1])?, ends.map(i64::from));
    if first == last {
        return Some(Line { slope: 0, intercept: first as i32, shift: 0 });
    }
    let ([zero_point, min, max], right) = (range.to_array().map(i64::from), -scale.shift);
    // The least sum that gives an output. Above zero, both roundings take ties upward.
    let stair = |output: i64| {
        let product = (((2 * (output - zero_point) - 1) as u128) << (30 + right)) - (1 << 30);
        product.div_ceil(scale.multiplier as u128) as i64 - i64::from(bias)
    };
    // Where the line has to give at least an output, and where it has to give less.
    let mut at_least: Points = (first + 1..=last).map(|output| (stair(output), output)).collect();
    let mut below: Points = at_least.iter().map(|&(sum, output)| (sum - 1, output)).collect();
    let span = stair(last) - stair(first + 1) + 1;
    at_least.extend((first > min).then_some((ends[0], first)));
    below.extend((last < max).then_some((ends[1], last + 1)));

    let lane = 1i64 << Expansion::LANE_BITS;
    let with = |slope: i64, shift: i32| {
        let rise = |sum: i64| (sum * slope) >> Expansion::LANE_BITS;
        let reaching = |&(sum, output): &(i64, i64)| (output << shift) - rise(sum);
        // Nor may either end overflow.
        let least =
            at_least.iter().map(reaching).fold(i64::from(i32::MIN) - rise(ends[0]), i64::max);
        let end = below.iter().map(reaching).fold((1 << 31) - rise(ends[1]), i64::min);
        let slope = i32::try_from(slope).ok().filter(|&slope| slope > 0 && least < end)?;
        Some(Line { slope, intercept: least as i32, shift })
    };
    // Each try tilts the line by a quarter of its last bit, from the first stair to the last.
    let tilts = (1..=2 * SLOPES).map(|it| it / 2 * (it % 2 * 2 - 1) * (lane / 4 / span).max(1));
    let most = MOST_BITS.min(right + 10);
    tilts.into_iter().find_map(|tilt| {
        (most - 2..=most).rev().find_map(|shift| {
            // A tiny scale has one stair, for which any slope will do that tells neighbours apart.
            with((i64::from(scale.multiplier) >> (right + 10 - shift)).max(lane) + tilt, shift)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A channel whose outputs mostly change somewhere among its sums.
    fn draw(random: &mut fastrand::Rng) -> (Vec<i8>, i32, Requantization, OutputRange) {
        let weights = std::iter::repeat_with(|| random.i8(..)).take(63);
        let mut weights: Vec<i8> = weights.collect();
        weights.truncate([1, 8, 63][random.usize(..3)]);
        let multiplier =
            [1 << 30, 3 << 29, i32::MAX, random.i32(1 << 30..)][random.usize(..8).min(3)];
        let shift = if random.bool() { random.i32(-12..-1) } else { random.i32(-31..-1) };
        let zero_point = if random.bool() { -128 } else { random.i32(-128..127) };
        let max = if random.bool() { 127 } else { random.i32(zero_point..=127) };
        let stair = (2.0 * random.f64().powi(4) * 100.0).floor() + 0.5;
        let bias = stair * 2f64.powi(31 - shift) / f64::from(multiplier)
            + f64::from(random.i32(-9000..9000));
        let range = OutputRange::new(zero_point, zero_point, max).unwrap();
        (weights, bias.min(2e9) as i32, Requantization { multiplier, shift }, range)
    }

    #[test]
    fn a_line_gives_every_output_of_its_channel() {
        let (mut random, mut missing) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let (weights, bias, scale, range) = draw(&mut random);
            let Some(line) = fit(&weights, bias, scale, range) else {
                missing += 1;
                continue;
            };
            let [_, min, max] = range.to_array().map(i32::from);
            let expected = |sum: i32| i32::from(range.narrow(scale.apply(sum + bias)));
            let sum = |up: bool| -> i32 {
                weights
                    .iter()
                    .map(|&it| i32::from(it) * if (it > 0) == up { 127 } else { -128 })
                    .sum()
            };
            // Both rise, so they are equal between two sums at which all four outputs are.
            let mut spans = vec![(sum(false), sum(true))];
            while let Some((low, high)) = spans.pop() {
                for sum in [low, high] {
                    assert_eq!(
                        line.apply(sum).clamp(min, max),
                        expected(sum),
                        "{sum}, {bias}, {scale:?}"
                    );
                }
                assert!(line.apply(low) <= line.apply(high));
                if high - low > 1 && expected(low) != expected(high) {
                    spans.extend([(low, low.midpoint(high)), (low.midpoint(high), high)]);
                }
            }
        }
        assert_eq!(missing, 0);
    }
}
