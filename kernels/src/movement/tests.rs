//! Padding, joining and indexing against naive references, with every tensor in a random layout.

use fastrand::Rng;

use super::*;
use crate::Error;
use crate::tensor::random::{Sample, all_coordinates, shape};
use crate::tensor::{Bool, Layout, Scalar, Tensor, TensorMut};

const ALL: u32 = u32::MAX;

fn numbers(rng: &mut Rng, shape: &[usize]) -> Sample<i32> {
    Sample::new(rng, shape, |rng| rng.i32(1..1000))
}

/// One to four sizes, none of them zero.
fn solid_shape(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(1..5)).map(|_| rng.usize(1..5)).collect()
}

fn with(at: &[usize], dim: usize, position: usize) -> Vec<usize> {
    [&at[..dim], &[position], &at[dim + 1..]].concat()
}

#[test]
fn pads_and_crops_take_each_element_from_its_place() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..900 {
        let shape = solid_shape(rng);
        let padded = shape.iter().rev().take(rng.usize(..=shape.len()));
        let pads: Vec<i64> =
            padded.flat_map(|&size| [(); 2].map(|()| rng.i64(-5..size as i64))).collect();
        let input = numbers(rng, &shape);
        let Ok(out_shape) = padded_shape(input.tensor().shape(), &pads) else { continue };
        for border in [None, Some(Border::Reflect), Some(Border::Replicate)] {
            let mut out = Sample::<i32>::output(rng, &out_shape);
            match border {
                None => pad_constant::<ALL>(
                    &input.tensor(),
                    &pads,
                    Scalar::Int(-1),
                    &mut out.tensor_mut(),
                ),
                Some(border) => pad_border(&input.tensor(), &pads, border, &mut out.tensor_mut()),
            }
            .unwrap();
            for at in all_coordinates(&out_shape) {
                let source = at.iter().zip(&shape).enumerate().map(|(dim, (&at, &size))| {
                    let (at, last) = (
                        at as i64 - pads.get(2 * (shape.len() - 1 - dim)).unwrap_or(&0),
                        size as i64 - 1,
                    );
                    match border {
                        None => (0..=last).contains(&at).then_some(at as usize),
                        Some(Border::Reflect) => Some((last - (last - at.abs()).abs()) as usize),
                        Some(Border::Replicate) => Some(at.clamp(0, last) as usize),
                    }
                });
                let expected =
                    source.collect::<Option<Vec<_>>>().map_or(-1, |from| input.get(&from));
                assert_eq!(out.get(&at), expected, "{shape:?} {pads:?} {border:?}");
            }
        }
    }
}

#[test]
fn absurd_paddings_are_refused_or_exact() {
    let (input, mut data) = (Tensor::new(&[1, 2], &[2]).unwrap(), [0; 2]);
    for pads in [[i64::MAX, 1], [i64::MIN, 0], [-2, -1]] {
        assert_eq!(padded_shape(input.shape(), &pads), Err(Error::InvalidArgument));
    }
    let mut out = TensorMut::new(&mut data, &[2]).unwrap();
    assert_eq!(
        pad_border(&input, &[2, -2], Border::Reflect, &mut out),
        Err(Error::InvalidArgument)
    );
    pad_constant::<ALL>(&input, &[-i64::MAX, i64::MAX], Scalar::Int(7), &mut out).unwrap();
    assert_eq!(data, [7, 7]);
}

#[test]
fn rolls_wrap_around() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..300 {
        let shape = solid_shape(rng);
        let (input, mut out) = (numbers(rng, &shape), Sample::<i32>::output(rng, &shape));
        let dims: Vec<i64> = (0..rng.usize(1..4)).map(|_| rng.i64(0..shape.len() as i64)).collect();
        let shifts: Vec<i64> = dims.iter().map(|_| rng.i64(-9..9)).collect();
        roll(&input.tensor(), &shifts, &dims, &mut out.tensor_mut()).unwrap();
        for at in all_coordinates(&shape) {
            let mut to = at.clone();
            for (&dim, shift) in dims.iter().zip(&shifts) {
                to[dim as usize] = (to[dim as usize] as i64 + shift)
                    .rem_euclid(shape[dim as usize] as i64)
                    as usize;
            }
            assert_eq!(out.get(&to), input.get(&at));
        }
        roll(&input.tensor(), &shifts[..1], &[], &mut out.tensor_mut()).unwrap();
        let mut flat = input.to_vec();
        let by = shifts[0].rem_euclid(flat.len() as i64);
        flat.rotate_right(by as usize);
        assert_eq!(out.to_vec(), flat);
    }
}

#[test]
fn cat_promotes_and_skips_the_legacy_empty_tensor() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..200 {
        let shape = solid_shape(rng);
        let dim = rng.usize(..shape.len());
        let other_shape = with(&shape, dim, rng.usize(..3));
        let (first, second) =
            (numbers(rng, &shape), Sample::new(rng, &other_shape, |rng| rng.i8(..)));
        let parts = [first.tensor(), Tensor::new::<f32>(&[], &[0]).unwrap(), second.tensor()];
        let join = Join {
            parts: &|i| Ok(parts[i].clone()),
            count: 3,
            dim: dim as i64 - shape.len() as i64,
            stack: false,
        };
        let joined = join.shape().unwrap();
        let mut out = Sample::<i32>::output(rng, &joined);
        join.run::<ALL>(&mut out.tensor_mut()).unwrap();
        assert_eq!(*joined, with(&shape, dim, shape[dim] + other_shape[dim]));
        for at in all_coordinates(&joined) {
            let expected = match at[dim].checked_sub(shape[dim]) {
                None => first.get(&at),
                Some(position) => second.get(&with(&at, dim, position)).into(),
            };
            assert_eq!(out.get(&at), expected);
        }
    }
}

#[test]
fn gather_and_scatter_follow_their_indices() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..300 {
        let shape = solid_shape(rng);
        let dim = rng.usize(..shape.len());
        let smaller: Vec<usize> = shape.iter().map(|&size| rng.usize(1..=size)).collect();
        let index_shape = with(&smaller, dim, rng.usize(..6));
        let index = Sample::new(rng, &index_shape, |rng| rng.i64(0..shape[dim] as i64));
        let place = |at: &[usize]| with(at, dim, index.get(at) as usize);
        let (input, mut picked) = (numbers(rng, &shape), Sample::<i32>::output(rng, &index_shape));
        gather(&input.tensor(), dim as i64, &index.tensor(), &mut picked.tensor_mut()).unwrap();
        assert!(
            all_coordinates(&index_shape).iter().all(|at| picked.get(at) == input.get(&place(at)))
        );

        let source = numbers(rng, &index_shape);
        for accumulate in [false, true] {
            let mut out = Sample::<i32>::output(rng, &shape);
            scatter::<ALL>(
                &source.tensor(),
                dim as i64,
                &index.tensor(),
                accumulate,
                &mut out.tensor_mut(),
            )
            .unwrap();
            let writes: Vec<_> = all_coordinates(&index_shape)
                .iter()
                .map(|at| (place(at), source.get(at)))
                .collect();
            for at in all_coordinates(&shape) {
                let arriving = writes.iter().filter(|(to, _)| *to == at);
                assert_eq!(
                    out.get(&at),
                    arriving.fold(77, |old, (_, new)| if accumulate { old + new } else { *new })
                );
            }
        }
    }
}

#[test]
fn take_puts_the_index_shape_in_place_of_the_dimension() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..200 {
        let (sizes, index_shape) = (solid_shape(rng), shape(rng, 3));
        let dim = rng.usize(..sizes.len());
        let (input, index) = (
            numbers(rng, &sizes),
            Sample::new(rng, &index_shape, |rng| rng.i32(0..sizes[dim] as i32)),
        );
        let taken = taken_shape(input.tensor().shape(), dim, index.tensor().shape()).unwrap();
        let mut out = Sample::<i32>::output(rng, &taken);
        take(&input.tensor(), dim, &index.tensor(), &mut out.tensor_mut()).unwrap();
        for at in all_coordinates(&taken) {
            let end = dim + index_shape.len();
            let from = [&at[..dim], &[index.get(&at[dim..end]) as usize], &at[end..]].concat();
            assert_eq!(out.get(&at), input.get(&from));
        }
    }
}

#[test]
fn indices_out_of_range_are_refused() {
    let (input, mut data) = (Tensor::new(&[1, 2], &[2]).unwrap(), [0]);
    for bad in [[2], [-3], [i64::MIN], [1 << 32]] {
        let (index, mut out) =
            (Tensor::new(&bad, &[1]).unwrap(), TensorMut::new(&mut data, &[1]).unwrap());
        let list = |_| Ok(Some(index.clone()));
        let results = [
            gather(&input, 0, &index, &mut out),
            take(&input, 0, &index, &mut out),
            scatter_value::<ALL>(Scalar::Int(1), 0, &index, &mut out),
            Indexing::new(input.shape(), &list, 1).unwrap().get(&input, &mut out),
        ];
        assert_eq!(results, [Err(Error::IndexOutOfRange); 4]);
    }
}

#[test]
fn separated_indices_move_to_the_front_and_neighbours_stay() {
    let rng = &mut Rng::with_seed(6);
    let input = numbers(rng, &[2, 3, 4, 2]);
    // More picks than one buffer holds.
    let (rows, columns) = (
        Sample::new(rng, &[90, 1], |rng| rng.i64(-2..2)),
        Sample::new(rng, &[3], |rng| rng.i32(0..2)),
    );
    for (second, expected) in [(2, [2, 90, 3, 2]), (3, [90, 3, 2, 4])] {
        let list =
            |i| Ok((i == 1).then(|| rows.tensor()).or((i == second).then(|| columns.tensor())));
        let indexing = Indexing::new(input.tensor().shape(), &list, second + 1).unwrap();
        assert_eq!(*indexing.shape().unwrap(), expected);
        let (mut out, mut sums) =
            (Sample::<i32>::output(rng, &expected), Sample::new(rng, &[2, 3, 4, 2], |_| 0));
        indexing.get(&input.tensor(), &mut out.tensor_mut()).unwrap();
        indexing.put::<ALL>(&out.tensor(), true, &mut sums.tensor_mut()).unwrap();
        let mut counts = std::collections::HashMap::new();
        for at in all_coordinates(&expected) {
            let (row, column) =
                (|i| rows.get(&[i, 0]).rem_euclid(3) as usize, |j| columns.get(&[j]) as usize);
            let from = if second == 2 {
                [at[0], row(at[1]), column(at[2]), at[3]]
            } else {
                [at[2], row(at[0]), at[3], column(at[1])]
            };
            assert_eq!(out.get(&at), input.get(&from));
            *counts.entry(from).or_insert(0) += 1;
        }
        assert!(counts.iter().all(|(at, count)| sums.get(at) == count * input.get(at)));
    }
}

#[test]
fn masks_select_scatter_and_index_in_row_major_order() {
    let rng = &mut Rng::with_seed(7);
    for round in 0..200 {
        let shape = if round == 0 { vec![30, 20] } else { solid_shape(rng) };
        let (input, mask) =
            (numbers(rng, &shape), Sample::new(rng, &shape, |rng| Bool::from(rng.bool())));
        let set: Vec<_> =
            all_coordinates(&shape).into_iter().filter(|at| mask.get(at).into()).collect();
        let expected: Vec<i32> = set.iter().map(|at| input.get(at)).collect();
        assert_eq!(masked_len(&input.tensor(), &mask.tensor()), Ok(set.len()));

        let [mut selected, mut indexed] =
            [(); 2].map(|()| Sample::<i32>::output(rng, &[set.len()]));
        masked_select(&input.tensor(), &mask.tensor(), &mut selected.tensor_mut()).unwrap();
        let list = |_| Ok(Some(mask.tensor()));
        Indexing::new(input.tensor().shape(), &list, 1)
            .unwrap()
            .get(&input.tensor(), &mut indexed.tensor_mut())
            .unwrap();
        assert_eq!((selected.to_vec(), indexed.to_vec()), (expected.clone(), expected));

        let mut out = Sample::<i32>::output(rng, &shape);
        masked_scatter(&selected.tensor(), &mask.tensor(), &mut out.tensor_mut()).unwrap();
        assert!(
            all_coordinates(&shape)
                .iter()
                .all(|at| out.get(at) == if mask.get(at).into() { input.get(at) } else { 77 })
        );

        let mut places = Sample::<i64>::output(rng, &[set.len(), shape.len()]);
        nonzero(&mask.tensor(), &mut places.tensor_mut()).unwrap();
        assert!(places.to_vec().into_iter().eq(set.concat().into_iter().map(|at| at as i64)));
    }
}

#[test]
fn minus_zero_is_zero_and_nan_is_not() {
    assert_eq!(count_set(&Tensor::new(&[-0f32, 0.0, f32::NAN, 1e-45], &[4]).unwrap()), Ok(2));
    assert_eq!(count_set(&Tensor::new(&[i16::MIN, 0], &[2]).unwrap()), Ok(1));
}

#[test]
fn pixels_shuffle_and_come_back() {
    let rng = &mut Rng::with_seed(8);
    let input = numbers(rng, &[2, 8, 3, 2]);
    let (mut wide, mut back) =
        (Sample::<i32>::output(rng, &[2, 2, 6, 4]), Sample::<i32>::output(rng, &[2, 8, 3, 2]));
    Shuffle::ToSpace.run(&input.tensor(), 2, &mut wide.tensor_mut()).unwrap();
    Shuffle::ToDepth.run(&wide.tensor(), 2, &mut back.tensor_mut()).unwrap();
    for at in all_coordinates(&[2, 2, 6, 4]) {
        assert_eq!(
            wide.get(&at),
            input.get(&[at[0], at[1] * 4 + at[2] % 2 * 2 + at[3] % 2, at[2] / 2, at[3] / 2])
        );
    }
    assert_eq!(back.to_vec(), input.to_vec());
}

#[test]
fn tril_takes_any_diagonal() {
    let rng = &mut Rng::with_seed(9);
    for diagonal in [i64::MIN, -1, 0, 2, i64::MAX] {
        let (input, mut out) = (numbers(rng, &[2, 3, 4]), Sample::<i32>::output(rng, &[2, 3, 4]));
        tril(&input.tensor(), diagonal, &mut out.tensor_mut()).unwrap();
        for at in all_coordinates(&[2, 3, 4]) {
            assert_eq!(
                out.get(&at),
                if at[2] as i64 - at[1] as i64 <= diagonal { input.get(&at) } else { 0 }
            );
        }
    }
}

#[test]
fn views_have_pytorchs_shapes_and_strides() {
    let layout = Layout::contiguous(&[3, 1, 5]).unwrap();
    let parts = |view: crate::Result<Layout>| {
        view.map(|view| (view.axes().collect::<Vec<_>>(), view.offset()))
    };
    assert_eq!(parts(views::diagonal(&layout, -1, 0, 2)), Ok((vec![(1, 5), (2, 6)], 5)));
    assert_eq!(views::diagonal(&layout, i64::MIN, 0, 2).unwrap().numel(), 0);
    assert_eq!(
        parts(views::unfolded(&layout, -1, 2, 2)),
        Ok((vec![(3, 5), (1, 5), (2, 2), (2, 1)], 0))
    );
    assert_eq!(views::unfolded(&layout, 0, 2, 0), Err(Error::ZeroStep));
    assert_eq!(parts(views::squeezed(&layout, &[0, -2])), Ok((vec![(3, 5), (5, 1)], 0)));
    assert_eq!(parts(views::selected(&layout, 0, -1)), Ok((vec![(1, 5), (5, 1)], 10)));
    assert_eq!(*views::reshaped(15, &[-1, 3]).unwrap(), [5, 3]);
    assert_eq!(views::reshaped(0, &[-1, 0]), Err(Error::ShapeMismatch));
}

#[test]
fn ranges_have_pytorchs_lengths() {
    let of = |start: i64, end: i64, step: i64| arange_len([start.into(), end.into(), step.into()]);
    assert_eq!(
        [of(0, 5, 2), of(5, 0, -5), of(3, 3, -1), of(i64::MIN, i64::MAX, i64::MAX)],
        [3, 1, 0, 3].map(Ok)
    );
    assert_eq!([of(0, 1, 0), of(0, 1, -1)], [Err(Error::ZeroStep), Err(Error::InvalidArgument)]);
    assert_eq!(arange_len([0.into(), 1.into(), 0.3.into()]), Ok(4));
    assert_eq!(arange_len([0.into(), f64::NAN.into(), 1.into()]), Err(Error::InvalidArgument));
}

#[test]
fn a_mask_with_one_element_set_is_searched_once() {
    const LEN: usize = 100_000;
    let (values, mut flags) = (Vec::from_iter(0..2 * LEN as i32), vec![0u8; LEN]);
    flags[LEN / 2] = 1;
    let columns = Vec::from_iter((0..LEN as i32).map(|at| at % 2));
    let list = |i| if i == 0 { Tensor::new(&flags, &[LEN]) } else { Tensor::new(&columns, &[LEN]) };
    let (input, mut picked) = (Tensor::new(&values, &[LEN, 2]).unwrap(), vec![0i32; LEN]);
    Indexing::new(input.shape(), &|i| list(i).map(Some), 2)
        .and_then(|indexing| indexing.get(&input, &mut TensorMut::new(&mut picked, &[LEN])?))
        .unwrap();
    assert!(picked.into_iter().eq(columns.iter().map(|column| LEN as i32 + column)));
}
