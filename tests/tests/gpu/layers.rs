//! Products, convolutions and pooling, at sizes on both sides of a tile.

use fastrand::Rng;
use rushlight_compiler::DType::{F32, I64};
use rushlight_compiler::Tensor;

use crate::{CLOSE, EXACT, agree, constant, room};

/// Small whole numbers, whose sums are the same in any order.
fn whole(rng: &mut Rng, sizes: &[i32]) -> Tensor {
    let mut order: Vec<u8> = (0..sizes.len() as u8).collect();
    rng.shuffle(&mut order);
    constant(sizes, || rng.i8(-4..5) as f32).dim_order(&order)
}

#[test]
fn matrix_products() {
    let rng = &mut Rng::with_seed(1);
    for [rows, depth, columns] in [[1, 70, 9], [8, 1, 8], [32, 16, 32], [33, 17, 65], [70, 50, 7]] {
        let (left, right) = (whole(rng, &[rows, depth]), whole(rng, &[depth, columns]));
        let (bias, out) = (whole(rng, &[columns]), [Tensor::new(F32, &[rows, columns])]);
        agree("aten::addmm.out", &[&bias, &left, &right, &2, &-0.5], &out, EXACT);
        let (left, right) = (whole(rng, &[3, rows, depth]), whole(rng, &[3, depth, columns]));
        agree("aten::bmm.out", &[&left, &right], &[Tensor::new(F32, &[3, rows, columns])], EXACT);
    }
}

#[test]
fn convolutions() {
    let rng = &mut Rng::with_seed(2);
    for case in 0..36 {
        let (rank, transposed, groups) = (1 + case % 3, case % 4 == 0, rng.i32(1..3));
        let (inputs, filters) = (rng.i32(1..5), *rng.choice(&[1, 9, 33]).unwrap());
        let mut list = |range: std::ops::Range<i64>| -> Vec<i64> {
            (0..rank).map(|_| rng.i64(range.clone())).collect()
        };
        let (image, kernel) = (list(5..7), list(1..4));
        let (stride, padding, dilation) = (list(1..3), list(0..2), list(1..3));
        let extra: Vec<_> = stride.iter().map(|stride| stride - 1).collect();
        let sizes = |first: [i32; 2], rest: &[i64]| -> Vec<i32> {
            first.into_iter().chain(rest.iter().map(|&size| size as i32)).collect()
        };
        let channels =
            if transposed { [groups * inputs, filters] } else { [groups * filters, inputs] };
        let input = whole(rng, &sizes([2, groups * inputs], &image));
        let (weight, bias) =
            (whole(rng, &sizes(channels, &kernel)), whole(rng, &[groups * filters]));
        agree(
            "aten::convolution.out",
            &[
                &input,
                &weight,
                &bias,
                &stride,
                &padding,
                &dilation,
                &transposed,
                &extra,
                &i64::from(groups),
            ],
            &[room(F32, 2 + rank, 600_000)],
            EXACT,
        );
    }
}

#[test]
fn pooling() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..30 {
        let mut pair = |range: std::ops::Range<i64>| [rng.i64(range.clone()), rng.i64(range)];
        let (kernel, stride, padding) = (pair(2..5), pair(1..4), pair(0..2));
        let (dilation, counts) = (pair(1..3), pair(1..14));
        let (input, ceil, padded) = (whole(rng, &[2, 3, 11, 9]), rng.bool(), rng.bool());
        let outputs = [room(F32, 4, 2000), room(I64, 4, 2000)];
        let name = "aten::max_pool2d_with_indices.out";
        agree(name, &[&input, &kernel, &stride, &padding, &dilation, &ceil], &outputs, EXACT);
        let name = "aten::avg_pool2d.out";
        agree(
            name,
            &[&input, &kernel, &stride, &padding, &ceil, &padded, &()],
            &outputs[..1],
            CLOSE,
        );
        agree("aten::_adaptive_avg_pool2d.out", &[&input, &counts], &outputs[..1], CLOSE);
    }
}
