//! Convolutions, linear layers and products of matrices.

use std::ops::RangeInclusive;

use rushlight_compiler::{Argument, Tensor};

use crate::net::{Net, Real, ints};
use crate::{assert_left, assert_lowered, assert_lowered_in_int8, assert_lowered_unless_int16};

fn convolution(net: &mut Net, batches: RangeInclusive<i32>, is_transposed: bool) -> Real {
    let (groups, inputs, outputs) = (net.size(1..=3), net.size(1..=3), net.size(1..=3));
    let sizes = [net.size(batches), groups * inputs, net.size(5..=8), net.size(5..=8)];
    let mut x = net.input(&sizes[..3 + usize::from(net.random.clone().bool())]);
    if net.random.bool() {
        let (pads, value) =
            ([net.size(0..=3), net.size(0..=2)], [0.0, 0.0, 0.3][net.random.usize(..3)]);
        let (grid, mut sizes) = (net.grid(), x.sizes.clone());
        *sizes.last_mut().unwrap() += pads[0] + pads[1];
        x = net.call("constant_pad_nd.out", &[&x.id, &ints(&pads), &value], &sizes);
        x = if value == 0.0 { x } else { net.rounded(&x, grid) };
    }
    let mut each = |range: RangeInclusive<i32>| {
        Vec::from_iter(x.sizes[2..].iter().map(|_| net.size(range.clone())))
    };
    let (kernel, stride, dilation, padding) = (each(1..=3), each(1..=3), each(1..=2), each(0..=2));
    let extra = Vec::from_iter(
        stride.iter().map(|&stride| if is_transposed { net.size(0..=stride - 1) } else { 0 }),
    );
    let output = |at: usize| {
        let (size, reach) = (x.sizes[2 + at], (kernel[at] - 1) * dilation[at]);
        match is_transposed {
            true => (size - 1) * stride[at] - 2 * padding[at] + reach + extra[at] + 1,
            false => (size + 2 * padding[at] - reach - 1) / stride[at] + 1,
        }
    };
    let sizes = Vec::from_iter(
        [x.sizes[0], groups * outputs].into_iter().chain((0..kernel.len()).map(output)),
    );
    let channels =
        if is_transposed { [groups * inputs, outputs] } else { [groups * outputs, inputs] };
    let weights = net.weights(&[&channels, &kernel[..]].concat(), is_transposed.into());
    let bias = Some(net.floats(&sizes[1..2], [-1.0, 1.0])).filter(|_| net.random.bool());
    let [stride, padding, dilation, extra] = [stride, padding, dilation, extra].map(|it| ints(&it));
    let arguments: [&dyn Argument; 9] = [
        &x.id,
        &weights.id,
        &bias,
        &stride,
        &padding,
        &dilation,
        &is_transposed,
        &extra,
        &i64::from(groups),
    ];
    let y = net.call("convolution.out", &arguments, &sizes);
    let y = if net.random.bool() { net.batch_norm(&y) } else { y };
    net.clamp(y)
}

#[test]
fn convolutions_with_all_options() {
    assert_lowered(30, 0.02, |net| convolution(net, 1..=2, false));
}

#[test]
fn transposed_convolutions_with_all_options() {
    assert_lowered(30, 0.02, |net| convolution(net, 1..=2, true));
}

#[test]
fn a_batch_too_large_for_a_chain_runs_as_a_stock_call() {
    assert_lowered_in_int8(6, 0.02, |net| convolution(net, 257..=257, false));
    assert_lowered_in_int8(6, 0.02, |net| convolution(net, 257..=257, true));
}

/// Batch normalization of each channel in each band of rows, whatever the image's dim order.
#[test]
fn sub_spectral_normalization() {
    assert_lowered(40, 0.02, |net| {
        let [channels, bands, rows, width] = [2..=5, 2..=4, 1..=3, 2..=4].map(|it| net.size(it));
        let sizes = [1, channels, bands * rows, width];
        let x = net.input(&sizes);
        let banded = net.reshape(&x, &[1, channels * bands, rows, width]);
        let normal = net.batch_norm(&banded);
        net.reshape(&normal, &sizes)
    });
}

#[test]
fn linear_layers_as_each_is_exported() {
    assert_lowered(30, 0.02, |net| {
        let (sizes, outputs) = (net.sizes(4), net.size(2..=9));
        let [batch, rows, inputs] = [sizes[0], sizes[1], sizes[2] * sizes[3]];
        let (x, weights) = (net.input(&sizes), net.weights(&[outputs, inputs], 0));
        let (matrix, columns) =
            (net.reshape(&x, &[batch * rows, inputs]), net.permute(&weights, &[1, 0]));
        let (bias, result) = (net.floats(&[outputs], [-1.0, 1.0]), [batch * rows, outputs]);
        let y = match net.random.u8(..4) {
            0 => net.call("addmm.out", &[&bias, &matrix.id, &columns.id, &2, &0.5], &result),
            1 => net.call("linear.out", &[&matrix.id, &weights.id, &bias], &result),
            2 => net.call("mm.out", &[&matrix.id, &columns.id], &result),
            _ => {
                let (x, all) = (net.reshape(&x, &[batch, rows, inputs]), [batch, inputs, outputs]);
                let columns =
                    net.call("expand_copy.out", &[&columns.id, &ints(&all), &false], &all);
                net.call("bmm.out", &[&x.id, &columns.id], &[batch, rows, outputs])
            }
        };
        let y = net.reshape(&y, &[batch, rows, outputs]);
        let y = net.map("add.out", &y, &[&bias, &1]);
        net.clamp(y)
    });
}

#[test]
fn linear_weights_with_a_zero_point() {
    assert_lowered_unless_int16(4, 0.02, |net| {
        let (x, codes, zero_point) = (net.input(&[5, 16]), net.codes(&[16, 6]), net.grid().1);
        let weights = net.dequantize(codes, &[16, 6], (0.01, zero_point));
        net.call("mm.out", &[&x.id, &weights.id], &[5, 6])
    });
}

#[test]
fn products_of_two_activations() {
    assert_lowered(10, 0.02, |net| {
        let [batch, rows, columns, depth] = net.sizes(4)[..] else { unreachable!() };
        let (a, b) = (net.input(&[batch, rows, depth]), net.input(&[batch, depth, columns]));
        let a = net.map("mul.Scalar_out", &a, &[&0.3]);
        let y = net.call("bmm.out", &[&a.id, &b.id], &[batch, rows, columns]);
        let y = net.map("div.Scalar_out", &y, &[&8.0]);
        net.clamp(y)
    });
}

#[test]
fn a_pruned_channel_keeps_its_bias() {
    assert_lowered(2, 0.02, |net| {
        let (x, codes) = (net.input(&[8, 16]), net.codes(&[2, 16]));
        let scales = Tensor::of(&[2], &[1e-12f32, 0.002]);
        let weights = net.per_channel(codes, &[2, 16], 0, [&scales, &()]).id;
        net.call("linear.out", &[&x.id, &weights, &Tensor::of(&[2], &[1.5f32, 0.0])], &[8, 2])
    });
}

#[test]
fn layers_that_no_integer_kernel_computes_stay_in_float() {
    // Weights that were never quantized.
    assert_left("aten::convolution.out", |net| {
        let (x, weights) = (net.input(&[1, 2, 4, 4]), net.floats(&[2, 2, 3, 3], [-1.0, 1.0]));
        let weights = net.method.value(weights);
        net.same_convolution(&x, weights)
    });
    // Scales along the input channels.
    assert_left("aten::linear.out", |net| {
        let (x, codes, scales) =
            (net.input(&[3, 4]), net.codes(&[4, 4]), net.floats(&[4], [0.001, 0.01]));
        let weights = net.per_channel(codes, &[4, 4], 1, [&scales, &()]).id;
        net.map("linear.out", &x, &[&weights, &()])
    });
    // No scale between a layer and a function that is no clamp.
    assert_left("aten::tanh.out", |net| {
        let (x, weights) = (net.input(&[1, 2, 4, 4]), net.weights(&[2, 2, 3, 3], 0));
        let y = net.same_convolution(&x, weights.id);
        net.map("tanh.out", &y, &[])
    });
}
