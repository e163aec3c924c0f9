//! What only int16 activations and int4 weights have. The other tests also draw programs with int16.

use std::collections::BTreeSet;

use rushlight::{Isa, Program};
use rushlight_compiler::selection::chain_at;
use rushlight_compiler::{DType, Goal, Optimizer, Tensor};
use rushlight_kernels::chain::Kind;

use crate::net::{Net, Precision, Real};
use crate::{floats_in, floats_with_int16, lowered, program, program_in, run};

#[test]
fn lines_follow_any_function_within_a_step() {
    let build = |net: &mut Net| {
        let x = net.input(&[4, 500]);
        match net.random.u8(..4) {
            0 => net.map("leaky_relu.out", &x, &[&-0.3]),
            1 => net.map("gelu.out", &x, &[&"none"]),
            _ => {
                // It is steep at zero, and has a corner there.
                let magnitude = net.map("abs.out", &x, &[]);
                let positive = net.map("add.Scalar_out", &magnitude, &[&1e-4, &1]);
                net.map("log.out", &positive, &[])
            }
        }
    };
    assert_eq!(floats_with_int16(1.0, build), BTreeSet::new());
}

#[test]
fn a_function_with_many_corners_stays_in_float() {
    let floats = floats_with_int16(1.0, |net| {
        let x = net.input(&[300]);
        net.map("fmod.Scalar_out", &x, &[&0.05])
    });
    assert!(floats.contains("aten::fmod.Scalar_out"), "{floats:?}");
}

#[test]
fn averages_with_and_without_their_padding() {
    let floats = floats_with_int16(2.0, |net| {
        let (x, counts_padding) = (net.input(&[2, 3, 6, 5]), net.random.bool());
        net.map("avg_pool2d.out", &x, &[&[3, 3], &[1, 1], &[1, 1], &false, &counts_padding, &()])
    });
    assert_eq!(floats, BTreeSet::new());
}

#[test]
fn an_int16_result_of_int8_operands_has_all_its_precision() {
    let builds: [fn(&mut Net, &Real) -> Real; 2] = [
        |net, x| net.batch_norm(x),
        |net, x| net.map("avg_pool2d.out", x, &[&[3, 3], &[1, 1], &[1, 1], &false, &false, &()]),
    ];
    for build in builds {
        let plain = program(1, |net| {
            let x = net.input_on(&[1, 8, 5, 5], (0.03, 7));
            let y = build(net, &x);
            let codes = net.quantize_as(&y, (DType::I16, (2e-4, 0)));
            net.method.output(codes);
        });
        let lowered = lowered(&plain, 0);
        assert_eq!(floats_in(&lowered), BTreeSet::new());
        assert!(most_steps(&lowered, &plain) <= 1.0);
    }
}

#[test]
fn a_softmax_keeps_twelve_bits() {
    let floats = floats_with_int16(8.0, |net| {
        let (x, dim) = (net.input(&[6, 9, 4]), net.random.i64(0..3));
        net.map("_softmax.out", &x, &[&dim, &false])
    });
    assert_eq!(floats, BTreeSet::new());
}

#[test]
fn sums_and_biases_beyond_32_bits() {
    let floats = floats_with_int16(1.0, |net| {
        let (x, weights) = (net.input(&[4, 1200]), net.weights(&[3, 1200], 0));
        let bias = Tensor::of(&[3], &[0.0f32, 5000.0, -3.0]);
        net.call("linear.out", &[&x.id, &weights.id, &bias], &[4, 3])
    });
    assert_eq!(floats, BTreeSet::new());
}

/// Two convolutions of 16 channels, whose weights are the same and have this greatest magnitude.
fn two_layers(net: &mut Net, most: i8) {
    let sizes = [16, 16, 3, 3];
    let codes = Vec::from_iter((0..16 * 16 * 9).map(|_| net.random.i8(-most..=most)));
    let codes = net.method.value(Tensor::of(&sizes, &codes));
    let weights = net.dequantize(codes, &sizes, (0.1 / f64::from(most), 0));
    let activation = net.activation((0.02, 3));
    let input =
        net.method.input(Tensor::new(activation.0, &[1, 16, 9, 7]).dim_order(&[0, 2, 3, 1]));
    let mut x: Real = net.dequantize_as(input, &[1, 16, 9, 7], activation);
    for grid in [(0.03, -5), (0.05, 9)] {
        let y = net.same_convolution(&x, weights.id);
        x = net.rounded(&y, grid);
    }
    let codes = net.quantize_as(&x, (DType::I8, (0.05, 9)));
    net.method.output(codes);
}

/// The largest difference between the outputs of two programs.
fn most_steps(first: &[u8], second: &[u8]) -> f32 {
    run(first).into_iter().zip(run(second)).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

/// The kinds of layer in a file's chains, and the words of their constants.
fn stored(file: &[u8]) -> (Vec<Kind>, usize) {
    let program = Program::parse(file).unwrap();
    let method = program.method("forward").unwrap();
    let chains = (0..method.instruction_count()).filter_map(|at| chain_at(&program, &method, at));
    chains.fold((Vec::new(), 0), |(mut kinds, _), chain| {
        kinds.extend(chain.kinds());
        (kinds, chain.all_constants().len())
    })
}

#[test]
fn weights_that_fit_int4_take_half_a_byte_whatever_the_goal() {
    let optimized = |file: &[u8], goal, isa| {
        Optimizer::new(goal).isa(isa).integer(true).optimize(file).unwrap().bytes
    };
    let [small, large] = [7, 9].map(|most| program(1, |net| two_layers(net, most)));
    let is_int4 = |(kinds, _): (Vec<Kind>, usize)| kinds.contains(&Kind::Int4Convolution);
    for (goal, isa) in [(Goal::Speed, Isa::Dsp), (Goal::Ram, Isa::Helium)] {
        let (packed, plain) = (optimized(&small, goal, isa), stored(&optimized(&large, goal, isa)));
        assert!(is_int4(stored(&packed)) && !is_int4(plain));
        // The two layers share their weights. Each has three words a channel, and a header. The copy
        // to the output's order has seven.
        assert_eq!(stored(&packed).1, 16 * 16 * 9 / 8 + 2 * (3 * 16 + 5) + 1 + 7);
        assert!(most_steps(&packed, &small) <= 1.0);
    }
}

#[test]
fn int16_layers_run_in_bands_and_can_be_optimized_again() {
    let plain = program_in((1, Precision::Int16), |net| two_layers(net, 127));
    let whole = Optimizer::new(Goal::Speed).integer(true).optimize(&plain).unwrap();
    let banded = Optimizer::new(Goal::Ram).isa(Isa::Helium).optimize(&whole.bytes).unwrap();
    let kinds = BTreeSet::from_iter(stored(&banded.bytes).0);
    assert_eq!(kinds, [Kind::Int16Convolution, Kind::Int16Unary, Kind::StridedCopy].into());
    assert_eq!(run(&banded.bytes), run(&whole.bytes));
    assert!(most_steps(&whole.bytes, &plain) <= 1.0);
}
