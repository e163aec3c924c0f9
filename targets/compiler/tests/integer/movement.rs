//! Calls that only move or pick elements.

use rushlight_compiler::{DType, Tensor};

use crate::net::{Net, Real, ints};
use crate::{assert_lowered, assert_lowered_in_int8};

/// One call on a tensor of four dimensions, whose result has as many.
fn moved(net: &mut Net, x: &Real) -> Real {
    let (dim, mut sizes) = (net.random.usize(..4), x.sizes.clone());
    let (along, size, is_small) = (dim as i64, sizes[dim], sizes.iter().product::<i32>() < 500);
    match net.random.u8(..9) {
        0 => {
            net.random.shuffle(&mut sizes);
            net.reshape(x, &sizes)
        }
        1 => {
            let (start, step) = (net.size(0..=size - 1), net.size(1..=2));
            sizes[dim] = (size - start + step - 1) / step;
            net.call(
                "slice_copy.Tensor_out",
                &[&x.id, &along, &i64::from(start - size), &(), &i64::from(step)],
                &sizes,
            )
        }
        2 if size > 1 => {
            let lengths = [1, size - 1];
            let outs = lengths.map(|length| {
                sizes[dim] = length;
                net.method.tensor(Tensor::new(DType::F32, &sizes))
            });
            net.method.call_exactly(
                "aten::split_with_sizes_copy.out",
                &[&x.id, &ints(&lengths), &along, &outs, &outs],
            );
            Real { id: outs[1], sizes }
        }
        3 if is_small => {
            sizes[dim] = net.size(1..=3);
            let other = net.input(&sizes);
            sizes[dim] += size;
            net.call("cat.out", &[&[other.id, x.id], &(along - 4)], &sizes)
        }
        4 if is_small => {
            let pads = [net.size(0..=2), net.size(1 - sizes[3].min(2)..=1), net.size(0..=1), 0];
            (sizes[3], sizes[2]) = (sizes[3] + pads[0] + pads[1], sizes[2] + pads[2]);
            let value = [0.0, 0.37][net.random.usize(..2)];
            net.call("constant_pad_nd.out", &[&x.id, &ints(&pads), &value], &sizes)
        }
        5 => net.map("flip.out", x, &[&[along]]),
        6 => {
            sizes[dim] = 2;
            net.call(
                "index_select.out",
                &[&x.id, &along, &Tensor::of(&[2], &[i64::from(size) - 1, 0])],
                &sizes,
            )
        }
        7 if is_small => {
            (sizes[2], sizes[3]) = (net.size(1..=3 * sizes[2]), 2 * sizes[3]);
            net.call("upsample_nearest2d.vec_out", &[&x.id, &ints(&sizes[2..]), &()], &sizes)
        }
        _ => {
            let mut order = [0, 1, 2, 3];
            net.random.shuffle(&mut order);
            net.permute(x, &order)
        }
    }
}

#[test]
fn any_row_of_moves_is_exact() {
    assert_lowered(60, 0.001, |net| {
        let sizes = net.sizes(4);
        let x = net.input(&sizes);
        (0..5).fold(x, |x, _| moved(net, &x))
    });
}

#[test]
fn moves_between_a_layer_and_its_quantize() {
    assert_lowered(15, 0.03, |net| {
        let (x, weights) = (net.input(&[1, 3, 4, 5]), net.weights(&[3, 3, 3, 3], 0));
        let y = net.same_convolution(&x, weights.id);
        let y = (0..3).fold(y, |x, _| moved(net, &x));
        net.clamp(y)
    });
}

#[test]
fn an_embedding_reads_codes() {
    assert_lowered(4, 0.01, |net| {
        let (table, flags) =
            (net.weights(&[2, 12], 0), net.method.input(Tensor::new(DType::Bool, &[5])));
        let tokens = net.call_as(DType::I64, "_to_copy.out", &[&flags, &false, &()], &[5]);
        net.call("embedding.out", &[&table.id, &tokens, &-1, &false, &false], &[5, 12])
    });
}

/// The result keeps its input's scale, which a border of the extreme codes gives the test too.
#[test]
fn bilinear_resizing_by_size_or_by_factor() {
    assert_lowered_in_int8(20, 0.1, |net| {
        let from = [2, 3, net.size(1..=9), net.size(1..=9)];
        let (x, factors) =
            (net.input_on(&from, (0.02, 0)), [(); 2].map(|()| 1.0 + 2.0 * net.random.f64()));
        let (mut to, aligns_corners) =
            ([2, 3, net.size(1..=12), net.size(1..=12)], net.random.bool());
        let y = if net.random.bool() {
            (2..4).for_each(|dim| to[dim] = (f64::from(from[dim]) * factors[dim - 2]) as i32);
            net.call("upsample_bilinear2d.vec_out", &[&x.id, &(), &aligns_corners, &factors], &to)
        } else {
            net.call(
                "upsample_bilinear2d.vec_out",
                &[&x.id, &ints(&to[2..]), &aligns_corners, &()],
                &to,
            )
        };
        let pad = |net: &mut Net, x: Real, value: f64| {
            net.call(
                "constant_pad_nd.out",
                &[&x.id, &[0, 1], &value],
                &[2, 3, x.sizes[2], x.sizes[3] + 1],
            )
        };
        [-2.56, 2.54].into_iter().fold(y, |y, value| pad(net, y, value))
    });
}
