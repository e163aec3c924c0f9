//! Tables, arithmetic with broadcasting, and functions of each channel.

use rushlight_compiler::{DType, Tensor};

use crate::net::{Net, Real};
use crate::{assert_left, assert_lowered, assert_lowered_in_int8, assert_lowered_unless_int16};

#[test]
fn any_function_of_one_tensor_is_an_exact_table() {
    assert_lowered_in_int8(12, 0.0, |net| {
        let mut x = net.input(&[4, 3, 20]);
        for _ in 0..4 {
            x = match net.random.u8(..6) {
                0 => {
                    let gate = net.map("sigmoid.out", &x, &[]);
                    net.map("mul.out", &x, &[&gate.id])
                }
                1 => net.map("gelu.out", &x, &[&"tanh"]),
                2 => net.map("sub.out", &x, &[&Tensor::of(&[], &[0.4f64]), &2]),
                3 => {
                    let is_large =
                        net.call_as(DType::Bool, "gt.Scalar_out", &[&x.id, &0.5], &x.sizes);
                    let other = net.map("cos.out", &x, &[]);
                    net.call("where.self_out", &[&is_large, &x.id, &other.id], &x.sizes)
                }
                4 => net.permute(&x, &[2, 0, 1]),
                _ => {
                    let grid = net.grid();
                    net.rounded(&x, grid)
                }
            };
        }
        x
    });
}

/// The sizes of a result, and two operands that broadcast to them.
fn broadcast_pair(net: &mut Net) -> (Vec<i32>, Real, Real) {
    let sizes = net.sizes(4);
    let mut parts = [sizes.clone(), sizes.clone()];
    for dim in 0..4 {
        parts.get_mut(net.random.usize(..4)).into_iter().for_each(|part| part[dim] = 1);
    }
    let second = parts[1].strip_prefix(&[1]).unwrap_or(&parts[1]);
    let (a, grid) = (net.input(&parts[0]), net.grid());
    let b = match net.random.u8(..4) {
        0 => {
            let codes = net.codes(second);
            net.dequantize(codes, second, grid)
        }
        _ => net.input(second),
    };
    if net.random.bool() { (sizes, a, b) } else { (sizes, b, a) }
}

#[test]
fn sums_differences_and_products_with_any_broadcast() {
    assert_lowered(40, 0.02, |net| {
        let (sizes, a, b) = broadcast_pair(net);
        let y = match net.random.u8(..3) {
            0 => net.call("add.out", &[&a.id, &b.id, &1], &sizes),
            1 => net.call("sub.out", &[&a.id, &b.id, &0.7], &sizes),
            _ => net.call("mul.out", &[&a.id, &b.id], &sizes),
        };
        net.clamp(y)
    });
}

#[test]
fn extrema_of_tensors_on_different_grids() {
    assert_lowered(8, 0.001, |net| {
        let ((sizes, a, b), name) =
            (broadcast_pair(net), ["maximum.out", "minimum.out"][net.random.usize(..2)]);
        let b = net.map("neg.out", &b, &[]);
        net.call(name, &[&a.id, &b.id], &sizes)
    });
}

#[test]
fn a_float_addend_is_rounded_if_that_costs_half_a_step_at_most() {
    assert_lowered_in_int8(3, 0.15, |net| {
        let (x, positions) = (net.input(&[2, 9, 8]), net.floats(&[9, 8], [-1.0, 1.0]));
        net.map("add.out", &x, &[&positions, &1])
    });
    assert_left("aten::add.out", |net| {
        let (x, positions) = (net.input(&[2, 9, 8]), net.floats(&[9, 8], [-20.0, 1.0]));
        let y = net.map("add.out", &x, &[&positions, &1]);
        net.map("hardtanh.out", &y, &[&0.0, &1.0])
    });
}

#[test]
fn batch_norm_and_constants_for_each_channel() {
    assert_lowered(15, 0.02, |net| {
        let (rank, count) = (net.random.usize(2..5), net.size(2..=9));
        let mut sizes = net.sizes(rank);
        sizes[1] = count;
        let x = net.input(&sizes);
        let each = net.floats(&[count, 1, 1][..rank - 1], [0.5, 2.0]);
        let y = match net.random.u8(..4) {
            0 => net.map("div.out", &x, &[&each]),
            1 => net.call("sub.out", &[&each, &x.id, &2], &sizes),
            _ => x,
        };
        let y = net.batch_norm(&y);
        net.clamp(y)
    });
}

#[test]
fn prelu_with_a_slope_for_each_channel() {
    assert_lowered(8, 0.02, |net| {
        let (x, slopes) = (net.input(&[2, 5, 3, 4]), net.floats(&[1, 5, 1, 1], [-0.5, 1.5]));
        let is_positive = net.call_as(DType::Bool, "gt.Scalar_out", &[&x.id, &0], &x.sizes);
        let scaled = net.call("mul.out", &[&slopes, &x.id], &x.sizes);
        let y = net.call("where.self_out", &[&is_positive, &x.id, &scaled.id], &x.sizes);
        net.clamp(y)
    });
}

#[test]
fn quotients_with_any_broadcast() {
    assert_lowered_unless_int16(8, 0.02, |net| {
        let (sizes, a, b) = broadcast_pair(net);
        let b = net.map("hardtanh.out", &b, &[&0.2, &9.0]);
        let b = net.rounded(&b, (0.02, -128));
        let y = net.call("div.out", &[&a.id, &b.id], &sizes);
        net.clamp(y)
    });
}
