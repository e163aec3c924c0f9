//! The sparse kernels against sets and linear searches, on seeded matrices.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::Error;
use crate::tensor::random::Sample;

/// Distinct entries of a square matrix of side `6 * scale`, in random order.
fn entries(rng: &mut Rng, scale: i64) -> Vec<[i64; 2]> {
    let drawn = (0..rng.usize(..30)).map(|_| [rng.i64(0..6) * scale, rng.i64(0..6) * scale]);
    let mut entries = Vec::from_iter(BTreeSet::from_iter(drawn));
    rng.shuffle(&mut entries);
    entries
}

fn column(entries: &[[i64; 2]], axis: usize) -> Vec<i64> {
    entries.iter().map(|entry| entry[axis]).collect()
}

#[test]
fn an_intersection_has_every_shared_entry_in_row_major_order() {
    let mut rng = Rng::with_seed(11);
    for scale in [1, 1 << 60].repeat(150) {
        let (shape, left, right) =
            ([6 * scale as u64; 2], entries(&mut rng, scale), entries(&mut rng, scale));
        let (rows, cols) = (column(&left, 0), column(&left, 1));
        let mut stacked = Sample::<i64>::output(&mut rng, &[2, right.len()]);
        stacked.view_mut().fill_from([column(&right, 0), column(&right, 1)].concat());
        let lhs = Coo::new(shape, &rows, &cols).unwrap();
        let rhs = Coo::from_view(shape, &stacked.view()).unwrap();

        let mut scratch = vec![77; intersection_scratch_len(left.len(), right.len())];
        let shared = intersection(&lhs, &rhs, &mut scratch).unwrap();
        let expected = left.iter().enumerate().filter_map(|(at, entry)| {
            Some((*entry, at, right.iter().position(|other| other == entry)?))
        });
        let shared = shared.map(|entry| ([entry.row, entry.col], entry.lhs, entry.rhs));
        assert!(shared.eq(BTreeSet::from_iter(expected)));
    }
}

/// The original id of each label.
fn naive_labels(ids: &[i64], leading: &[i64]) -> Vec<i64> {
    let rest = BTreeSet::from_iter(ids).into_iter().filter(|id| !leading.contains(id));
    leading.iter().chain(rest).copied().collect()
}

fn leading(rng: &mut Rng) -> Vec<i64> {
    let mut ids = Vec::from_iter((0..6).filter(|_| rng.u8(..4) == 0));
    rng.shuffle(&mut ids);
    ids
}

#[test]
fn indices_are_relabelled_leading_first() {
    let mut rng = Rng::with_seed(12);
    for _ in 0..300 {
        let indices = Vec::from_iter((0..rng.usize(..20)).map(|_| rng.i64(-3..12)));
        let leading = leading(&mut rng);
        let expected = naive_labels(&indices, &leading);
        let (mut labels, mut ids) = (vec![77; indices.len()], vec![77; expected.len()]);
        let scratch = &mut vec![77; compact_scratch_len(indices.len(), leading.len())];
        let count = compact_indices(&indices, &leading, &mut labels, &mut ids, scratch);
        assert_eq!((count, &ids), (Ok(expected.len()), &expected));
        assert!(labels.iter().map(|&label| ids[label as usize]).eq(indices));
    }
}

#[test]
fn every_format_compacts_along_either_axis() {
    let mut rng = Rng::with_seed(13);
    for _ in 0..600 {
        let (mut entries, format, along) = (entries(&mut rng, 1), rng.usize(..3), rng.usize(..2));
        let (shape, major, len) = ([6, 7], format % 2, entries.len());
        if format < 2 {
            entries.sort_by_key(|entry| entry[major]);
        }
        let below = |line| entries.iter().filter(|entry| entry[major] < line).count() as i64;
        let pointers = Vec::from_iter((0..=shape[major] as i64).map(below));
        let (rows, cols) = (column(&entries, 0), column(&entries, 1));
        let values = Vec::from_iter((0..len).map(|_| rng.f32()));
        let picks = Vec::from_iter((0..len).map(|_| rng.i64(0..len as i64)));
        let picks = rng.bool().then_some(&picks[..]);
        let compressed = |entries| Matrix::compressed(entries, &values, picks);
        let matrix = match format {
            0 => Compressed::csr(shape, &pointers, &cols).and_then(compressed),
            1 => Compressed::csc(shape, &pointers, &rows).and_then(compressed),
            _ => Matrix::coo(Coo::new(shape, &rows, &cols).unwrap(), &values, picks),
        };

        let (axis, leading) = ([Axis::Rows, Axis::Columns][along], leading(&mut rng));
        let [rows, cols, original] = &mut [[77; 40]; 3];
        let buffers = Buffers { rows, cols, values: &mut [0.0; 40], original };
        let scratch = &mut vec![77; compact_scratch_len(len, leading.len())];
        let (small, ids) = compact(&matrix.unwrap(), axis, &leading, buffers, scratch).unwrap();

        assert_eq!(ids, naive_labels(&column(&entries, along), &leading));
        assert_eq!(small.shape()[along], ids.len() as u64);
        assert_eq!((small.shape()[1 - along], small.nnz()), (shape[1 - along], len));
        let expected = entries.iter().copied().enumerate().map(|(at, mut entry)| {
            entry[along] = ids.iter().position(|&id| id == entry[along]).unwrap() as i64;
            (entry[0], entry[1], values[picks.map_or(at, |picks| picks[at] as usize)])
        });
        assert!(small.entries().eq(expected));
    }
}

#[test]
fn an_inverse_undoes_its_permutation() {
    let mut rng = Rng::with_seed(14);
    for len in 0..50 {
        let (mut permutation, mut inverse) = (Vec::from_iter(0..len), vec![77; len as usize]);
        rng.shuffle(&mut permutation);
        invert_permutation::<i32>(&permutation, &mut inverse).unwrap();
        assert!(permutation.iter().map(|&at| inverse[at as usize]).eq(0..len));
    }
    for outside in [-1, 2, 1 << 32] {
        assert_eq!(invert_permutation(&[0i64, outside], &mut [0; 2]), Err(Error::IndexOutOfRange));
    }
}

#[test]
fn malformed_matrices_are_refused() {
    let coo = |rows, cols| Coo::<i32>::new([2, 3], rows, cols).err();
    assert_eq!(coo(&[0], &[]), Some(Error::ShapeMismatch));
    assert_eq!([coo(&[2], &[0]), coo(&[0], &[-1])], [Some(Error::IndexOutOfRange); 2]);
    for (pointers, cols, error) in [
        (&[0, 1][..], &[0][..], Error::ShapeMismatch),
        (&[1, 1, 1], &[0], Error::InvalidArgument),
        (&[0, 2, 1], &[0], Error::InvalidArgument),
        (&[0, 0, 2], &[0], Error::InvalidArgument),
        (&[0, 0, 1], &[3], Error::IndexOutOfRange),
    ] {
        assert_eq!(Compressed::csr([2, 3], pointers, cols).err(), Some(error));
        assert_eq!(Compressed::csc([3, 2], pointers, cols).err(), Some(error));
    }
    let one = Coo::new([2, 3], &[1], &[2]).unwrap();
    assert_eq!(Matrix::coo(one, &[1.0, 2.0], None).err(), Some(Error::ShapeMismatch));
    assert_eq!(Matrix::coo(one, &[1.0], Some(&[1])).err(), Some(Error::IndexOutOfRange));
}

#[test]
fn duplicates_and_short_buffers_are_refused() {
    let one = Coo::new([2, 3], &[1], &[2]).unwrap();
    let twice = Coo::new([2, 3], &[1, 0, 1], &[2, 0, 2]).unwrap();
    assert_eq!(intersection(&one, &twice, &mut [0; 4]).err(), Some(Error::DuplicateIndex));
    assert_eq!(intersection(&one, &one, &mut [0]).err(), Some(Error::ScratchTooSmall));

    let relabel = |leading: &[i32], room: usize, words: usize| {
        compact_indices(&[4, 5], leading, &mut [0; 2], &mut vec![0; room], &mut vec![0; words])
    };
    assert_eq!(relabel(&[9, 9], 4, 4), Err(Error::DuplicateIndex));
    assert_eq!(relabel(&[9], 2, 3), Err(Error::OutputTooSmall));
    assert_eq!(relabel(&[9], 3, 2), Err(Error::ScratchTooSmall));
}
