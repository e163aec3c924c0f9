//! The int8 calls that kernels do not take as they are: other dim orders, zero points outside int8,
//! negative pads and the signatures of an older ExecuTorch.

use rushlight::{Isa, Loader, Program, TensorRef, Value, ops};
use rushlight_compiler::{Argument, Goal, Optimizer, selection};

use crate::*;

const ROW_MAJOR: &[u8] = &[0, 1, 2, 3];
const CHANNELS_LAST: &[u8] = &[0, 2, 3, 1];
/// A multiplier and a shift that scale by 1.
const ONE: (i64, i64) = (1 << 30, 1);

fn int8(sizes: &[i32]) -> Tensor {
    Tensor::new(DType::I8, sizes)
}

/// A program of one call. `write` gets the input, and returns the output.
fn one_call(
    input: Tensor,
    write: impl FnOnce(&mut MethodBuilder, ValueId) -> ValueId,
) -> AlignedBytes {
    program(|method| {
        let x = method.input(input);
        let y = write(method, x);
        method.output(y);
    })
}

/// The output for `input`, both row-major. It must be the same after `optimize`, for any goal.
fn run(bytes: &[u8], sizes: &[u32], input: &[i8]) -> Vec<i8> {
    let run = |bytes: &[u8]| {
        assert_eq!(selection::rehearse(&Program::parse(bytes).unwrap(), &[]), Ok(()));
        with_instance(bytes, |model| {
            let mut forward = model.method("forward")?;
            forward.set_value(0, TensorRef::new(input, sizes)?.into())?;
            let Value::Tensor(out) = forward.execute()?.value(0)? else { panic!("not a tensor") };
            Ok((0..).map_while(|at| Some(out.element(at)?[0] as i8)).collect::<Vec<_>>())
        })
        .unwrap()
    };
    let output = run(bytes);
    for goal in [Goal::Balanced, Goal::Speed, Goal::Ram, Goal::Portable] {
        for isa in [Isa::Dsp, Isa::Helium] {
            let optimized = Optimizer::new(goal).isa(isa).optimize(bytes).unwrap();
            assert_eq!(run(&optimized.bytes), output, "{goal:?} {isa:?}");
        }
    }
    output
}

fn is_plain(bytes: &[u8]) -> bool {
    let loader = Loader::new(Program::parse(bytes).unwrap(), ops::all());
    loader.requirements(Isa::Dsp).unwrap().is_plain()
}

/// An add of operands with a scale of 1. `limits` are empty in the form of ExecuTorch 1.2.
fn sum(
    method: &mut MethodBuilder,
    [a, b]: [&dyn Argument; 2],
    zeros: [i64; 3],
    limits: &[i64],
    out: Tensor,
) -> ValueId {
    let half = 1i64 << 30;
    let mut arguments: Vec<&dyn Argument> =
        vec![a, &zeros[0], &half, &0, b, &zeros[1], &half, &0, &zeros[2], &half, &-18];
    arguments.extend(limits.iter().map(|limit| limit as &dyn Argument));
    method.compute("cortex_m::quantized_add.out", &arguments, out)
}

/// Each layer maps `[1, 2, 2, 4]` to these sizes, and is linear or picks elements.
type Layer = (&'static [i32], fn(&mut MethodBuilder, ValueId, Tensor) -> ValueId, [i8; 16], usize);

#[test]
fn every_layer_takes_any_dim_order() {
    fn scales(channels: usize) -> [Tensor; 2] {
        [ONE.0, ONE.1].map(|it| Tensor::of(&[channels as i32], &vec![it as i32; channels]))
    }
    let input = [1, 2, 3, 4, 5, 6, 7, 8, -1, 0, 1, 2, 10, 20, 30, 40];
    let layers: [Layer; 9] = [
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                // Channel 0 is the sum of the two, and channel 1 the second, stored by columns.
                let weights = Tensor::of(&[2, 1, 1, 2], &[1i8, 0, 1, 1]).dim_order(&[3, 1, 2, 0]);
                let ([m, s], unit) = (scales(2), [1i64, 1]);
                let arguments: [&dyn Argument; 12] =
                    [&x, &weights, &(), &unit, &[0, 0], &unit, &0, &0, &m, &s, &-128, &127];
                method.compute("cortex_m::quantized_conv2d.out", &arguments, out)
            },
            [0, 2, 4, 6, 15, 26, 37, 48, -1, 0, 1, 2, 10, 20, 30, 40],
            16,
        ),
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                let (weights, [m, s]) = (Tensor::of(&[1, 1, 1, 2], &[2i8, -1]), scales(2));
                let unit = [1i64, 1];
                let arguments: [&dyn Argument; 13] =
                    [&x, &weights, &(), &unit, &[0, 0], &unit, &1, &0, &0, &m, &s, &-128, &127];
                method.compute("cortex_m::quantized_depthwise_conv2d.out", &arguments, out)
            },
            [2, 4, 6, 8, 10, 12, 14, 16, 1, 0, -1, -2, -10, -20, -30, -40],
            16,
        ),
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                let (weights, [m, s]) = (Tensor::of(&[2, 1, 1, 2], &[0i8, 1, 1, 0]), scales(2));
                let (unit, none) = ([1i64, 1], [0i64, 0]);
                let arguments: [&dyn Argument; 13] =
                    [&x, &weights, &(), &unit, &none, &none, &unit, &0, &0, &m, &s, &-128, &127];
                method.compute("cortex_m::quantized_transpose_conv2d.out", &arguments, out)
            },
            [-1, 0, 1, 2, 10, 20, 30, 40, 1, 2, 3, 4, 5, 6, 7, 8],
            16,
        ),
        (
            &[1, 2, 2, 2],
            |method, x, out| {
                let (pair, unit) = ([1i64, 2], [1i64, 1]);
                let arguments: [&dyn Argument; 10] =
                    [&x, &pair, &pair, &[0, 0], &unit, &false, &0, &0, &-128, &127];
                method.compute("cortex_m::quantized_max_pool2d.out", &arguments, out)
            },
            [2, 4, 6, 8, 0, 2, 20, 40, 0, 0, 0, 0, 0, 0, 0, 0],
            8,
        ),
        (
            &[1, 2, 2, 2],
            |method, x, out| {
                let pair = [1i64, 2];
                let arguments: [&dyn Argument; 8] =
                    [&x, &pair, &pair, &[0, 0], &false, &0, &ONE.0, &ONE.1];
                method.compute("cortex_m::quantized_avg_pool2d.out", &arguments, out)
            },
            [2, 4, 6, 8, -1, 2, 15, 35, 0, 0, 0, 0, 0, 0, 0, 0],
            8,
        ),
        (
            &[1, 2, 2, 2],
            |method, x, out| {
                let weights = Tensor::of(&[2, 4], &[1i8, 1, 1, 1, 0, 0, 0, -1]);
                let arguments: [&dyn Argument; 11] =
                    [&x, &weights, &(), &(), &0, &0, &0, &[ONE.0], &[ONE.1], &127, &-128];
                method.compute("cortex_m::quantized_linear.out", &arguments, out)
            },
            [10, -4, 26, -8, 2, -2, 100, -40, 0, 0, 0, 0, 0, 0, 0, 0],
            8,
        ),
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                let channels = Tensor::of(&[2, 1, 1], &[10i8, -10]);
                sum(method, [&x, &channels], [0; 3], &[-128, 127], out)
            },
            [11, 12, 13, 14, 15, 16, 17, 18, -11, -10, -9, -8, 0, 10, 20, 30],
            16,
        ),
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                let rows = Tensor::of(&[1, 1, 2, 1], &[2i8, -1]);
                let arguments: [&dyn Argument; 7] = [&rows, &0, &x, &0, &0, &ONE.0, &ONE.1];
                method.compute("cortex_m::quantized_mul.out", &arguments, out)
            },
            [2, 4, 6, 8, -5, -6, -7, -8, -2, 0, 2, 4, -10, -20, -30, -40],
            16,
        ),
        (
            &[1, 2, 2, 4],
            |method, x, out| {
                // A step is worth 1. These are `torch.softmax(x, -1) * 256 - 128`, rounded.
                let arguments: [&dyn Argument; 7] = [&x, &-1, &0, &-128, &(1 << 30), &27, &-15];
                method.compute("cortex_m::softmax.out", &arguments, out)
            },
            [-120, -106, -67, 37, -120, -106, -67, 37, -120, -106, -67, 37, -128, -128, -128, 127],
            16,
        ),
    ];
    let orders = [ROW_MAJOR, CHANNELS_LAST, &[3, 1, 0, 2]];
    for (number, (sizes, write, expected, len)) in layers.into_iter().enumerate() {
        for (from, to) in orders.into_iter().flat_map(|from| orders.map(|to| (from, to))) {
            let bytes = one_call(int8(&[1, 2, 2, 4]).dim_order(from), |method, x| {
                write(method, x, int8(sizes).dim_order(to))
            });
            let found = run(&bytes, &[1, 2, 2, 4], &input);
            assert_eq!(found, expected[..len], "layer {number}, {from:?} to {to:?}");
        }
    }
}

#[test]
fn only_a_program_that_needs_the_slow_path_is_not_plain() {
    for (order, zero_point, plain) in
        [(CHANNELS_LAST, 5, true), (ROW_MAJOR, 5, false), (CHANNELS_LAST, 200, false)]
    {
        let image = || int8(&[1, 2, 2, 4]).dim_order(order);
        let bytes = one_call(image(), |method, x| {
            let channels = Tensor::of(&[1, 2, 1, 1], &[1i8, 2]);
            sum(method, [&x, &channels], [zero_point, 0, 0], &[-128, 127], image())
        });
        assert_eq!(is_plain(&bytes), plain);
    }
}

#[test]
fn zero_points_may_lie_outside_int8() {
    let other = || Tensor::of(&[3], &[-128i8, -127, -100]);
    let product = one_call(int8(&[3]), |method, x| {
        let arguments: [&dyn Argument; 7] = [&x, &0, &other(), &-130, &-200, &ONE.0, &ONE.1];
        method.compute("cortex_m::quantized_mul.out", &arguments, int8(&[3]))
    });
    assert_eq!(run(&product, &[3], &[50, 100, 1]), [-100, 100, -128]);
    let total = one_call(int8(&[3]), |method, x| {
        sum(method, [&x, &other()], [300, -400, 0], &[-128, 20], int8(&[3]))
    });
    assert_eq!(run(&total, &[3], &[0, 10, 100]), [-28, -17, 20]);
    let moved = one_call(int8(&[3]), |method, x| {
        let to_real: [&dyn Argument; 6] = [&x, &0.5, &-200, &-128, &127, &1];
        let real = method.compute("cortex_m::dequantize_per_tensor.out", &to_real, floats(&[3]));
        let back: [&dyn Argument; 6] = [&real, &0.25, &-400, &-128, &127, &1];
        method.compute("cortex_m::quantize_per_tensor.out", &back, int8(&[3]))
    });
    assert_eq!(run(&moved, &[3], &[-10, 3, 100]), [-20, 6, 127]);
}

#[test]
fn a_negative_pad_crops() {
    let bytes = one_call(int8(&[2, 4]), |method, x| {
        let arguments: [&dyn Argument; 4] = [&x, &[0, 0, 1, -1], &[0, 0, -1, -1], &9];
        method.compute("cortex_m::pad.out", &arguments, int8(&[2, 2]))
    });
    assert_eq!(run(&bytes, &[2, 4], &[1, 2, 3, 4, 5, 6, 7, 8]), [9, 9, 2, 3]);
}

#[test]
fn older_signatures_run() {
    let bytes = one_call(int8(&[2]), |method, x| sum(method, [&x, &x], [0; 3], &[], int8(&[2])));
    assert_eq!(run(&bytes, &[2], &[-100, 30]), [-128, 60]);

    // A zero point of 7 stands where `ceil_mode` does now. ExecuTorch 1.4 added the scratch.
    for (has_scratch, ceil_mode) in [(false, None), (true, None), (true, Some(true))] {
        let expected = if ceil_mode.is_some() { &[3, 9][..] } else { &[3] };
        let bytes = one_call(int8(&[1, 1, 1, 3]), |method, x| {
            let (pair, scratch) = ([1i64, 2], method.tensor(Tensor::new(DType::U8, &[16])));
            let mut arguments: Vec<&dyn Argument> = vec![&x, &pair, &pair, &[0, 0]];
            arguments.extend(ceil_mode.as_ref().map(|it| it as &dyn Argument));
            arguments.extend([&7i64 as &dyn Argument, &ONE.0, &ONE.1]);
            arguments.extend(has_scratch.then_some(&scratch as &dyn Argument));
            let out = int8(&[1, 1, 1, expected.len() as i32]);
            method.compute("cortex_m::quantized_avg_pool2d.out", &arguments, out)
        });
        assert_eq!(run(&bytes, &[1, 1, 1, 3], &[2, 4, 9]), expected);
    }
}
