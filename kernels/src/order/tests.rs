//! Sorting and grouping against `std`'s stable sort, on seeded tensors in random layouts.

use core::cmp::Ordering;

use fastrand::Rng;
use half::bf16;

use super::*;
use crate::Error;
use crate::tensor::random::{self, Sample, Split};
use crate::tensor::{Bool, Element, View, ViewMut, resolve_dim};

/// Few values, so that they repeat: both zeros, both NaNs, and neighbours that `f64` cannot tell.
fn element<T: Element>(rng: &mut Rng) -> T {
    match rng.u8(..12) {
        0 => [f32::NAN, -f32::NAN][rng.usize(..2)].cast(),
        1 => [T::LOWEST, T::HIGHEST][rng.usize(..2)],
        2 | 3 => ((1 << 60) + rng.i64(0..2)).cast(),
        4 => (-0f32).cast(),
        _ => rng.i32(-1..2).cast(),
    }
}

fn naive_order<T: Element>(a: &[T], b: &[T]) -> Ordering {
    let key = |&x: &T| (x.is_nan(), if x.is_nan() { T::ZERO } else { x });
    a.iter().map(key).partial_cmp(b.iter().map(key)).unwrap()
}

fn bits<T: Element>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

fn check_sort<T: Element>() {
    let mut rng = Rng::with_seed(8);
    for round in 0..200 {
        let shape = if round % 4 == 0 { vec![rng.usize(..90)] } else { random::shape(&mut rng, 5) };
        let input = Sample::new(&mut rng, &shape, element::<T>);
        let (split, dim) = Split::one(&mut rng, &shape);
        let direction = [Direction::Ascending, Direction::Descending][rng.usize(..2)];
        let (len, mut cut) = (sort_scratch_len(&shape, dim).unwrap(), shape.clone());
        let k = if shape.is_empty() || rng.bool() { len } else { rng.usize(..=len) };
        cut.get_mut(resolve_dim(dim, shape.len()).unwrap()).into_iter().for_each(|size| *size = k);

        let mut values = Sample::<T>::output(&mut rng, &cut);
        let mut indices = Sample::<i64>::output(&mut rng, &cut);
        let (a, b) = (&mut values.view_mut(), &mut indices.view_mut());
        let scratch = &mut vec![77; topk_scratch_len(k)];
        if k == len {
            sort(&input.view(), dim, direction, a, b, scratch).unwrap();
        } else {
            topk(&input.view(), k, dim, direction, a, b, scratch).unwrap();
        }
        let out = Split::along(&cut, dim);
        let results = values.lanes(&out).into_iter().zip(indices.lanes(&out));
        for ((values, indices), lane) in results.zip(input.lanes(&split)) {
            let mut expected = Vec::from_iter(lane.into_iter().zip(0..));
            expected.sort_by(|a, b| match direction {
                Direction::Ascending => naive_order(&[a.0], &[b.0]),
                Direction::Descending => naive_order(&[b.0], &[a.0]),
            });
            let expected: (Vec<T>, Vec<i64>) = expected.into_iter().take(k).unzip();
            assert_eq!((bits(&values), indices), (bits(&expected.0), expected.1));
        }
    }
}

#[test]
fn sorts_are_stable_and_exact() {
    check_sort::<f32>();
    check_sort::<bf16>();
    check_sort::<i64>();
    check_sort::<u64>();
    check_sort::<Bool>();
}

/// The elements, or the slices along `dim`, each in row-major order.
fn items<T: Element>(tensor: &Sample<T>, dim: Option<i64>) -> Vec<Vec<T>> {
    let Some(dim) = dim else { return tensor.view().iter().map(|x| vec![x]).collect() };
    let shape = tensor.view().shape().clone();
    let lanes = tensor.lanes(&Split::along(&shape, dim));
    let slice = |at| lanes.iter().map(|lane| lane[at]).collect();
    (0..shape[resolve_dim(dim, shape.rank()).unwrap()]).map(slice).collect()
}

fn check_unique<T: Element>() {
    let mut rng = Rng::with_seed(9);
    for _ in 0..300 {
        let mut shape = random::shape(&mut rng, 3);
        shape.insert(rng.usize(..=shape.len()), rng.usize(1..12));
        let input = Sample::new(&mut rng, &shape, element::<T>);
        let dim = Some(Split::one(&mut rng, &shape).1).filter(|_| rng.bool());
        let (view, sorted, items) = (input.view(), rng.bool(), items(&input, dim));
        let mut scratch = vec![77; Unique::scratch_len(&shape, dim).unwrap()];
        let unique = match sorted {
            true => Unique::sorted(&view, dim, &mut scratch),
            false => Unique::consecutive(&view, dim),
        };
        if items.first().is_some_and(Vec::is_empty) {
            assert_eq!(unique.err(), Some(Error::ShapeMismatch));
            continue;
        }

        let mut order = Vec::from_iter(0..items.len());
        if sorted {
            order.sort_by(|&a, &b| naive_order(&items[a], &items[b]));
        }
        let groups = Vec::from_iter(order.chunk_by(|&a, &b| items[a] == items[b]));
        let unique = unique.unwrap();
        assert_eq!((unique.len(), unique.is_empty()), (groups.len(), groups.is_empty()));

        let mut values = Sample::<T>::output(&mut rng, &unique.values_shape());
        unique.values(&mut values.view_mut()).unwrap();
        let expected = Vec::from_iter(groups.iter().flat_map(|group| items[group[0]].clone()));
        assert_eq!(bits(&self::items(&values, dim).concat()), bits(&expected));

        let mut numbers = Sample::<i32>::output(&mut rng, &[groups.len()]);
        unique.counts(&mut numbers.view_mut()).unwrap();
        assert!(groups.iter().map(|group| group.len() as i32).eq(numbers.to_vec()));
        unique.first_positions(&mut numbers.view_mut()).unwrap();
        assert!(groups.iter().map(|group| group[0] as i32).eq(numbers.to_vec()));

        let mut inverse = Sample::<i64>::output(&mut rng, unique.inverse_shape());
        unique.inverse(&mut inverse.view_mut()).unwrap();
        let group_of = |at| groups.iter().position(|group| group.contains(&at)).unwrap() as i64;
        assert!((0..items.len()).map(group_of).eq(inverse.to_vec()));
    }
}

#[test]
fn groups_are_exact_in_all_four_forms() {
    check_unique::<f32>();
    check_unique::<i64>();
    check_unique::<u8>();
    check_unique::<Bool>();
}

#[test]
fn no_input_takes_more_than_two_comparisons_a_level() {
    let (len, mut rng) = (1 << 12, Rng::with_seed(10));
    let patterns: [&mut dyn FnMut(u32) -> u32; 5] =
        [&mut |_| rng.u32(..), &mut |at| at, &mut |at| len - at, &mut |_| 0, &mut |at| {
            at.min(len - at)
        }];
    for pattern in patterns {
        let (keys, mut order) = (Vec::from_iter((0..len).map(pattern)), vec![0; len as usize]);
        let mut comparisons = 0;
        heap::sort(&mut order, |a, b| {
            comparisons += 1;
            keys[a].cmp(&keys[b])
        });
        assert!(order.is_sorted_by(|&a, &b| (keys[a as usize], a) < (keys[b as usize], b)));
        assert!(comparisons <= 2 * len * len.ilog2(), "{comparisons}");
    }
}

#[test]
fn bad_arguments_are_named() {
    let input = View::new(&[3, 1, 2], &[3]).unwrap();
    let first = |k, len, scratch: &mut [u32]| {
        let (mut values, mut indices) = ([0; 4], [0i64; 4]);
        let values = &mut ViewMut::new(&mut values, &[len]).unwrap();
        let indices = &mut ViewMut::new(&mut indices, &[len]).unwrap();
        topk(&input, k, 0, Direction::Descending, values, indices, scratch)
    };
    assert_eq!(first(4, 4, &mut [0; 4]), Err(Error::InvalidArgument));
    assert_eq!(first(2, 3, &mut [0; 4]), Err(Error::OutputShape));
    assert_eq!(first(2, 2, &mut [0]), Err(Error::ScratchTooSmall));
    assert_eq!(Unique::sorted(&input, None, &mut [0; 2]).err(), Some(Error::ScratchTooSmall));

    let scalar = View::new(&[5], &[]).unwrap();
    assert_eq!(Unique::consecutive(&scalar, Some(0)).err(), Some(Error::DimOutOfRange));
    let unique = Unique::consecutive(&scalar, None).unwrap();
    assert_eq!((&unique.values_shape()[..], &unique.inverse_shape()[..]), (&[1][..], &[][..]));
    let mut two = [0; 2];
    assert_eq!(unique.counts(&mut ViewMut::new(&mut two, &[2]).unwrap()), Err(Error::OutputShape));
}
