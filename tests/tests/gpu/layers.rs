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

/// So many batches make enough groups for each of the larger tiles.
#[test]
fn every_size_of_tile() {
    let rng = &mut Rng::with_seed(4);
    for [batches, rows, columns] in [[64, 67, 70], [128, 33, 35], [64, 20, 67], [64, 66, 31]] {
        let (left, right) = (whole(rng, &[batches, rows, 19]), whole(rng, &[batches, 19, columns]));
        agree(
            "aten::bmm.out",
            &[&left, &right],
            &[Tensor::new(F32, &[batches, rows, columns])],
            EXACT,
        );
    }
    for [filters, transposed] in [[33, 0], [9, 0], [33, 1]] {
        let channels = if transposed == 1 { [2, filters] } else { [filters, 2] };
        let (input, weight) =
            (whole(rng, &[2, 2, 66, 65]), whole(rng, &[channels, [3, 2]].concat()));
        let (ones, zeros) = ([1, 1], [0, 0]);
        agree(
            "aten::convolution.out",
            &[&input, &weight, &(), &ones, &ones, &ones, &(transposed == 1), &zeros, &1],
            &[room(F32, 4, 400_000)],
            EXACT,
        );
    }
}

/// With so many results, each team of a thin product takes several columns.
#[test]
fn wide_thin_products() {
    let rng = &mut Rng::with_seed(7);
    let (left, right) = (whole(rng, &[7, 3]), whole(rng, &[3, 150_001]));
    agree("aten::mm.out", &[&left, &right], &[Tensor::new(F32, &[7, 150_001])], EXACT);
    let (input, weight) = (whole(rng, &[1, 6, 421, 421]), whole(rng, &[6, 1, 2, 2]));
    let (ones, zeros) = ([1, 1], [0, 0]);
    for transposed in [false, true] {
        agree(
            "aten::convolution.out",
            &[&input, &weight, &(), &ones, &zeros, &ones, &transposed, &zeros, &6],
            &[room(F32, 4, 1_070_000)],
            EXACT,
        );
    }
}

/// Up to the most terms that the GPU takes, which Mesa's software device would cut short if a shader looped more.
#[test]
fn deep_products() {
    let rng = &mut Rng::with_seed(5);
    for [rows, depth, columns] in
        [[1, 1000, 40], [40, 3000, 2], [1, 32_768, 33], [8, 32_768, 8], [91, 300, 91]]
    {
        let (left, out) = (whole(rng, &[rows, depth]), [Tensor::new(F32, &[rows, columns])]);
        for order in [[0, 1], [1, 0]] {
            let right = constant(&[depth, columns], || f32::from(rng.i8(-4..5))).dim_order(&order);
            agree("aten::mm.out", &[&left, &right], &out, EXACT);
        }
    }
    for order in [[0, 1, 2, 3], [0, 2, 3, 1]] {
        for [height, width] in [[1, 1], [3, 5]] {
            let input = constant(&[1, 300, 4, 6], || f32::from(rng.i8(-4..5))).dim_order(&order);
            let (weight, ones, zeros) = (whole(rng, &[3, 300, height, width]), [1, 1], [0, 0]);
            agree(
                "aten::convolution.out",
                &[&input, &weight, &(), &ones, &ones, &ones, &false, &zeros, &1],
                &[room(F32, 4, 200)],
                EXACT,
            );
        }
    }
}

/// The depth does not fill a tile, and what pads it must not turn an infinity into NaN.
#[test]
fn an_infinite_operand_gives_an_infinite_product() {
    for size in [3, 9] {
        let (ones, infinite) =
            (constant(&[size; 2], || 1f32), constant(&[size; 2], || f32::INFINITY));
        for [left, right] in [[&ones, &infinite], [&infinite, &ones]] {
            agree("aten::mm.out", &[left, right], &[Tensor::new(F32, &[size; 2])], EXACT);
        }
    }
}

/// Padding is zeros, which make NaN of it. What lies between the inputs of a transposed convolution is not.
#[test]
fn an_infinite_weight_spoils_the_outputs_that_it_does_on_the_cpu() {
    let rng = &mut Rng::with_seed(6);
    for (filters, transposed) in [(2, false), (9, false), (2, true), (9, true)] {
        let input = constant(&[1, 4, 5, 5], || [0.0, -0.0, 1.0, 2.0, -3f32][rng.usize(..5)]);
        let channels = if transposed { [4, filters] } else { [filters, 4] };
        let mut weights = (0..).map(|at| if at % 71 == 20 { f32::INFINITY } else { 1.0 });
        let weight = constant(&[channels, [3, 3]].concat(), || weights.next().unwrap());
        let (ones, twos, zeros) = ([1, 1], [2, 2], [0, 0]);
        agree(
            "aten::convolution.out",
            &[&input, &weight, &(), &twos, &ones, &ones, &transposed, &zeros, &1],
            &[room(F32, 4, 1000)],
            EXACT,
        );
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
