//! Every kernel against a naive one over coordinates, on seeded tensors in random layouts.

use fastrand::Rng;
use half::f16;

use super::*;
use crate::Error;
use crate::index::Dims;
use crate::tensor::random::{self, Sample, Split};
use crate::tensor::{Bool, Element, Tensor, TensorMut, View, ViewMut};

/// A small shape. Often one size is long enough for bands, or for several buffers.
fn shape(rng: &mut Rng) -> Vec<usize> {
    let mut shape = random::shape(rng, 4);
    if let Some(dim) = rng.choice(0..shape.len()) {
        let long = if shape.len() < 3 { 300 } else { 17 };
        shape[dim] = [shape[dim], 8, 11, long][rng.usize(..4)];
    }
    shape
}

/// A few small numbers, so that ties are common; now and then an extreme or a NaN.
fn element<T: Element>(rng: &mut Rng) -> T {
    match rng.u8(..120) {
        0 => f32::NAN.cast(),
        1 => T::LOWEST,
        2 => T::HIGHEST,
        _ => rng.i32(-6..7).cast(),
    }
}

/// An input, the dimensions to reduce, and the elements of each output.
struct Case<T> {
    rng: Rng,
    input: Sample<T>,
    split: Split,
    /// For a kernel that takes one dimension, its number.
    dim: i64,
    keepdim: bool,
    lanes: Vec<Vec<T>>,
}

impl<T: Element> Case<T> {
    fn all(one_dim: bool, element: fn(&mut Rng) -> T) -> impl Iterator<Item = Self> {
        (0..150).map(move |seed| {
            let mut rng = Rng::with_seed(seed);
            let shape = shape(&mut rng);
            let input = Sample::new(&mut rng, &shape, element);
            let (split, dim) = if one_dim {
                Split::one(&mut rng, &shape)
            } else {
                (Split::new(&mut rng, &shape), 0)
            };
            let lanes = input.lanes(&split);
            Self { keepdim: rng.bool(), rng, input, split, dim, lanes }
        })
    }

    fn reduced<U: Element>(&mut self) -> Sample<U> {
        Sample::output(&mut self.rng, &self.split.shape(self.keepdim))
    }

    fn whole<U: Element>(&mut self) -> Sample<U> {
        Sample::output(&mut self.rng, self.input.view().shape())
    }

    fn expect<U>(&self, naive: impl Fn(&[T]) -> U) -> Vec<U> {
        self.lanes.iter().map(|lane| naive(lane)).collect()
    }
}

#[track_caller]
fn assert_close<T: Element>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (actual, &expected) in actual.iter().map(|value| value.cast::<f64>()).zip(expected) {
        let near = (actual - expected).abs() <= tolerance * (1.0 + expected.abs());
        let same = actual == expected || actual.is_nan() && expected.is_nan();
        assert!(same || near && expected.is_finite(), "{actual} is not {expected}");
    }
}

/// Equality that holds between NaNs.
#[track_caller]
fn assert_same(actual: impl core::fmt::Debug, expected: impl core::fmt::Debug) {
    assert_eq!(format!("{actual:?}"), format!("{expected:?}"));
}

fn doubles<T: Element>(lane: &[T]) -> impl Iterator<Item = f64> + Clone {
    lane.iter().map(|value| value.cast())
}

fn check_moments<T: Element>(tolerance: f64) {
    let average = |lane: &[T]| doubles(lane).sum::<f64>() / lane.len() as f64;
    for mut case in Case::<T>::all(false, |rng| element::<f32>(rng).cast()) {
        let (mut a, mut b) = (case.reduced::<T>(), case.reduced::<T>());
        let (input, dims) = (case.input.view(), case.split.dims);
        sum(&input, dims, &mut a.view_mut()).unwrap();
        assert_close(&a.to_vec(), &case.expect(|lane| doubles(lane).sum()), tolerance);
        mean(&input, dims, &mut a.view_mut()).unwrap();
        assert_close(&a.to_vec(), &case.expect(average), tolerance);

        let correction = [0.0, 1.0, 2.5][case.rng.usize(..3)];
        var_mean(&input, dims, correction, &mut a.view_mut(), &mut b.view_mut()).unwrap();
        let variances = case.expect(|lane| {
            let (mean, freedom) = (average(lane), lane.len() as f64 - correction);
            doubles(lane).map(|x| (x - mean).powi(2)).sum::<f64>() / freedom.max(0.0)
        });
        assert_close(&a.to_vec(), &variances, tolerance);
        assert_close(&b.to_vec(), &case.expect(average), tolerance);
        var(&input, dims, correction, &mut b.view_mut()).unwrap();
        assert_same(a.to_vec(), b.to_vec());
    }
}

#[test]
fn sums_means_and_variances() {
    check_moments::<f32>(1e-6);
    check_moments::<f64>(1e-13);
    check_moments::<f16>(1e-3);
}

fn check_integers<T: Element, U: Element>() {
    for mut case in Case::<T>::all(false, element) {
        let (mut out, mut flags) = (case.reduced::<U>(), case.reduced::<Bool>());
        let (input, dims) = (case.input.view(), case.split.dims);
        let fold = |start: i64, step: fn(i64, i64) -> i64| {
            let terms = |lane: &[T]| Vec::from_iter(lane.iter().map(|x| x.cast::<U>().cast()));
            case.expect(|lane| terms(lane).into_iter().fold(start, step).cast::<U>())
        };
        sum(&input, dims, &mut out.view_mut()).unwrap();
        assert_eq!(out.to_vec(), fold(0, i64::wrapping_add));
        prod(&input, dims, &mut out.view_mut()).unwrap();
        assert_eq!(out.to_vec(), fold(1, i64::wrapping_mul));
        any(&input, dims, &mut flags.view_mut()).unwrap();
        assert_eq!(flags.to_vec(), case.expect(|lane| lane.iter().any(|&x| x != T::ZERO).into()));
    }
}

#[test]
fn integer_sums_and_products_are_cast_first_and_wrap() {
    check_integers::<i8, i64>();
    check_integers::<u64, u64>();
    check_integers::<f32, i16>();
    check_integers::<i32, Bool>();
}

/// The first NaN, or else the first element that none beats, and its position.
fn naive_extreme<T: Element>(lane: &[T], greatest: bool) -> (T, i64) {
    let unbeaten = |x: &T| !lane.iter().any(|y| if greatest { y > x } else { y < x });
    let at = lane.iter().position(|x| x.is_nan()).or_else(|| lane.iter().position(unbeaten));
    (lane[at.unwrap()], at.unwrap() as i64)
}

fn check_extremes<T: Element>() {
    for mut case in Case::<T>::all(false, element) {
        let (mut values, mut alone) = (case.reduced::<T>(), case.reduced::<T>());
        let (mut indices, mut narrow) = (case.reduced::<i64>(), case.reduced::<i32>());
        let (input, dims, greatest) = (case.input.view(), case.split.dims, case.rng.bool());
        let (a, b) = (&mut values.view_mut(), &mut indices.view_mut());
        let (c, d) = (&mut alone.view_mut(), &mut narrow.view_mut());
        let results = if greatest {
            [max(&input, dims, a, b), amax(&input, dims, c), argmax(&input, dims, d)]
        } else {
            [min(&input, dims, a, b), amin(&input, dims, c), argmin(&input, dims, d)]
        };
        let is_empty = |(dim, &size): (usize, &usize)| size == 0 && dims.contains(dim);
        let defined = !input.shape().iter().enumerate().any(is_empty);
        assert_eq!(results, [Error::EmptyReduction.unless(defined); 3]);
        if defined {
            let expected: (Vec<_>, Vec<_>) =
                case.expect(|lane| naive_extreme(lane, greatest)).into_iter().unzip();
            assert_same((values.to_vec(), indices.to_vec()), &expected);
            assert_same((alone.to_vec(), narrow.to_vec()), &expected);
        }
    }
}

#[test]
fn extremes_and_their_first_positions() {
    check_extremes::<f32>();
    check_extremes::<f16>();
    check_extremes::<i8>();
    check_extremes::<u64>();
    check_extremes::<Bool>();
}

#[test]
fn running_sums_and_extremes() {
    for mut case in Case::<f32>::all(true, element) {
        let (mut values, mut indices) = (case.whole::<f32>(), case.whole::<i64>());
        let (input, dim, greatest) = (case.input.view(), case.dim, case.rng.bool());
        cumsum(&input, dim, &mut values.view_mut()).unwrap();
        for (actual, lane) in values.lanes(&case.split).iter().zip(&case.lanes) {
            let sums = (1..=lane.len()).map(|end| doubles(&lane[..end]).sum());
            assert_close(actual, &Vec::from_iter(sums), 0.0);
        }
        let (a, b) = (&mut values.view_mut(), &mut indices.view_mut());
        if greatest { cummax(&input, dim, a, b) } else { cummin(&input, dim, a, b) }.unwrap();
        let actual = values.lanes(&case.split).into_iter().zip(indices.lanes(&case.split));
        for (actual, lane) in actual.zip(&case.lanes) {
            // Backwards, the last of equals is the first.
            let backwards = Vec::from_iter(lane.iter().rev().copied());
            let so_far = (0..lane.len()).map(|at| {
                let (value, back) = naive_extreme(&backwards[lane.len() - 1 - at..], greatest);
                (value, at as i64 - back)
            });
            assert_same(actual, so_far.collect::<(Vec<_>, Vec<_>)>());
        }
    }
}

fn check_softmax<T: Element>(tolerance: f64) {
    for mut case in Case::<T>::all(true, element) {
        let (mut plain, mut logs) = (case.whole::<T>(), case.whole::<T>());
        softmax(&case.input.view(), case.dim, &mut plain.view_mut()).unwrap();
        log_softmax(&case.input.view(), case.dim, &mut logs.view_mut()).unwrap();
        let expected = case.expect(|lane| {
            let peak = doubles(lane).fold(f64::NEG_INFINITY, f64::max);
            let norm = doubles(lane).map(|x| (x - peak).exp()).sum::<f64>().ln();
            Vec::from_iter(doubles(lane).map(|x| x - peak - norm))
        });
        let expected = expected.concat();
        assert_close(&logs.lanes(&case.split).concat(), &expected, tolerance);
        let expected = Vec::from_iter(expected.into_iter().map(f64::exp));
        assert_close(&plain.lanes(&case.split).concat(), &expected, tolerance);
    }
}

#[test]
fn softmax_and_its_logarithm() {
    check_softmax::<f32>(3e-7);
    check_softmax::<f64>(1e-14);
    check_softmax::<f16>(1e-3);
}

/// A plain `f32` loop is off by several per cent here.
#[test]
fn long_sums_keep_their_accuracy() {
    let tenths = vec![0.1f32; 1 << 22];
    for (shape, dim) in [([1, 1 << 22], 1), ([1 << 19, 8], 0), ([1 << 21, 2], 0)] {
        let mut sums = vec![0f32; shape[1 - dim]];
        let mut out = ViewMut::new(&mut sums, &[shape[1 - dim]]).unwrap();
        let dims = Dims::new([dim as i64], 2).unwrap();
        sum(&View::new(&tenths, &shape).unwrap(), dims, &mut out).unwrap();
        assert_close(&sums, &vec![f64::from(0.1f32) * shape[dim] as f64; sums.len()], 3e-7);
    }
}

#[test]
fn a_large_mean_leaves_the_variance_exact() {
    let (values, mut out) = ([16_000_000f32, 16_000_001.0, 16_000_001.0, 16_000_001.0], [0f32]);
    let input = View::new(&values, &[4]).unwrap();
    var(&input, Dims::ALL, 1.0, &mut ViewMut::new(&mut out, &[]).unwrap()).unwrap();
    assert_eq!(out, [0.25]);
}

#[test]
fn a_variance_overflows_only_where_pytorch_does() {
    let outlier = [&[3e19][..], &[0.0; 99]].concat();
    let cases: [(&[f32], [f32; 2]); 6] = [
        (&[3e38; 3], [0.0, 3e38]),
        (&[1e37; 100], [0.0, 1e37]),
        (&[1.5e19, -1.5e19, 1.5e19, -1.5e19], [2.25e38, 0.0]),
        (&outlier, [8.91e36, 3e17]),
        (&[3e38, -3e38], [f32::INFINITY, 0.0]),
        (&[1.0, f32::INFINITY], [f32::NAN, f32::INFINITY]),
    ];
    for (values, expected) in cases {
        let mut found = [0f32; 2];
        let [mut a, mut b] =
            found.each_mut().map(|slot| ViewMut::new(core::slice::from_mut(slot), &[]).unwrap());
        let input = View::new(values, &[values.len()]).unwrap();
        var_mean(&input, Dims::ALL, 0.0, &mut a, &mut b).unwrap();
        for (found, expected) in found.into_iter().zip(expected) {
            let same = found == expected || found.is_nan() && expected.is_nan();
            assert!(same || (found / expected - 1.0).abs() < 1e-6, "{found} for {expected}");
        }
    }
}

#[test]
fn wrong_outputs_are_refused() {
    let (input, rows) = (Tensor::new(&[0f32; 6], &[2, 3]).unwrap(), Dims::new([1], 2).unwrap());
    for shape in [&[][..], &[3], &[1, 2], &[2, 3], &[2, 1, 1]] {
        let mut floats = [0f32; 6];
        let result = sum(&input, rows, &mut TensorMut::new(&mut floats, shape).unwrap());
        assert_eq!(result, Err(Error::OutputShape));
    }
    let mut shorts = [0i16; 2];
    let out = &mut TensorMut::new(&mut shorts, &[2]).unwrap();
    assert_eq!(mean(&input, rows, out), Err(Error::UnsupportedDtype));
    assert_eq!(amax(&input, rows, out), Err(Error::DtypeMismatch));
    assert_eq!(argmax(&input, rows, out), Err(Error::DtypeMismatch));
    assert_eq!(cumsum(&input, 1, out), Err(Error::OutputShape));
    assert_eq!(cumsum(&input, 2, out), Err(Error::DimOutOfRange));
}
