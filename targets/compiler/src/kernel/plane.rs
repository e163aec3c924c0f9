//! Finds the [`Plane`] that gives a sum's output for every pair of elements.
//!
//! For given slopes, each pair bounds the intercept. The exact slopes mostly leave room for one. Otherwise a few
//! pairs lie so near to a tie that the framework's roundings decide them, and a tilted plane decides them alike.

use rushlight_kernels::quantized::{Add, Addend, Plane, Requantization};

/// How many tilts of each slope are tried on each side, and how far they are apart.
const TILTS: i32 = 8;
const TILT: f64 = 3.0;
/// The pairs whose heights lie within this of a tie are tried first, since they rule out a plane soonest.
const NEAR: i64 = 1 << (Plane::BITS - 12);

fn real(Requantization { multiplier, shift }: Requantization) -> f64 {
    f64::from(multiplier) * 2f64.powi(shift - 31)
}

/// A pair of elements as indices, and its output.
type Point = ([u8; 2], i8);

/// What each element adds to the height, by its index.
fn rises(slope: i32) -> [i64; 256] {
    std::array::from_fn(|index| Plane::rise(slope, index as i8).into())
}

/// The plane with these slopes that goes through all `points` and never overflows, if there is one.
fn with_slopes(slopes: [f64; 2], add: &Add, points: &[Point]) -> Option<Plane> {
    slopes.iter().all(|it| it.abs() < f64::from(i32::MAX)).then_some(())?;
    let slopes = slopes.map(|it| it.round() as i32);
    let [left, right] = slopes.map(rises);
    let [_, min, max] = add.output.to_array();
    let reach = left[128].abs() + right[128].abs() + 2;
    let (mut least, mut end) = (i64::from(i32::MIN) + reach, i64::from(i32::MAX) - reach);
    for &([a, b], output) in points {
        let floor =
            (i64::from(output) << Plane::BITS) - left[usize::from(a)] - right[usize::from(b)];
        if output > min {
            least = least.max(floor);
        }
        if output < max {
            end = end.min(floor + (1 << Plane::BITS));
        }
        (least < end).then_some(())?;
    }
    Some(Plane { slopes, intercept: least as i32 })
}

/// Its outputs are the sum's once they are held to the sum's limits.
pub fn fit(add: &Add) -> Option<Plane> {
    let unit = real(add.requantization) * 2f64.powi((Addend::HEADROOM + Plane::BITS + 8) as i32);
    let exact @ [a, b] = [add.left, add.right].map(|it| real(it.requantization) * unit);
    let [left, right] = exact.map(|it| rises(it as i32));
    let zero =
        left[add.left.zero_point as u8 as usize] + right[add.right.zero_point as u8 as usize];
    let pairs = (0..=u16::MAX).map(u16::to_le_bytes);
    let (mut points, far): (Vec<Point>, Vec<Point>) =
        pairs.map(|it| (it, add.apply(it[0] as i8, it[1] as i8))).partition(|&([a, b], _)| {
            let height = left[usize::from(a)] + right[usize::from(b)] - zero;
            (height.rem_euclid(1 << Plane::BITS) - (1 << (Plane::BITS - 1))).abs() < NEAR
        });
    points.extend(far);

    // Scales in a simple ratio give many true ties. Those round away from zero, as on a slightly steeper plane.
    let steeper = (14..=20).rev().map(|bits| exact.map(|it| it + it * 0.5f64.powi(bits)));
    let tilts = || (1..=2 * TILTS + 1).map(|it| f64::from(it / 2 * (it % 2 * 2 - 1)) * TILT);
    let tilted = tilts().flat_map(|first| tilts().map(move |second| [a + first, b + second]));
    tilted.chain(steeper).find_map(|slopes| with_slopes(slopes, add, &points))
}

#[cfg(test)]
mod tests {
    use rushlight_kernels::quantized::OutputRange;

    use super::*;

    fn scale(real: f64) -> Requantization {
        let shift = real.abs().log2().floor() as i32 + 1;
        Requantization { multiplier: (real * 2f64.powi(31 - shift)) as i32, shift }
    }

    /// As the converters write it, for operands with these multiples of the output's scale.
    fn sum(ratios: [f64; 2], random: &mut fastrand::Rng) -> Add {
        let twice = 2.0 * ratios[0].abs().max(ratios[1].abs());
        let [left, right] = ratios
            .map(|it| Addend { zero_point: random.i8(..), requantization: scale(it / twice) });
        let zero_point = random.i32(-128..127);
        let output =
            OutputRange::new(zero_point, if random.bool() { -128 } else { zero_point }, 127)
                .unwrap();
        Add { left, right, requantization: scale(twice / f64::from(1 << Addend::HEADROOM)), output }
    }

    #[test]
    fn nearly_every_sum_has_a_plane_and_it_gives_every_output() {
        let (random, mut missing) = (&mut fastrand::Rng::with_seed(1), 0);
        let simple = [[0.5, 0.5], [1.0, 1.0], [0.25, 0.5], [1.0, -0.5]];
        for case in 0..200 {
            let drawn = [(); 2].map(|()| 2f64.powf(4.0 * random.f64() - 3.0));
            let add = sum(simple.get(case).copied().unwrap_or(drawn), random);
            let Some(plane) = fit(&add) else {
                assert!(case >= simple.len(), "{add:?}");
                missing += 1;
                continue;
            };
            let [_, min, max] = add.output.to_array();
            for [a, b] in (0..=u16::MAX).map(bytemuck::must_cast::<_, [i8; 2]>) {
                assert_eq!(plane.apply(a, b).clamp(min, max), add.apply(a, b), "{add:?}");
            }
        }
        assert!(missing <= 4, "{missing}");
    }

    #[test]
    fn a_sum_that_is_too_steep_has_none() {
        assert_eq!(fit(&sum([9.0, 1.0], &mut fastrand::Rng::with_seed(2))), None);
    }
}
