//! Whole programs: their layouts, ports, state and branches.

use std::collections::BTreeSet;

use rushlight::Program;
use rushlight_compiler::{Argument, DType, Goal, Optimizer, Tensor};

use crate::net::{Net, Real};
use crate::{floats_in, lowered, program, run};

fn operators(file: &[u8]) -> Vec<String> {
    let method = Program::parse(file).unwrap().method("forward").unwrap();
    BTreeSet::from_iter(method.operators().map(|name| name.to_string())).into_iter().collect()
}

/// The lowered program, which has no float operator and gives exactly the same outputs.
fn exactly_lowered(build: impl FnOnce(&mut Net)) -> Vec<String> {
    let plain = program(1, build);
    let lowered = lowered(&plain, 0);
    assert_eq!(run(&lowered), run(&plain));
    assert_eq!(floats_in(&lowered), BTreeSet::new());
    operators(&lowered)
}

#[test]
fn a_network_with_a_channels_last_input_is_one_chain() {
    let plain = program(1, |net| {
        let (grid, sizes) = ((0.05, -20), [1, 4, 6, 6]);
        let codes = net.method.input(Tensor::new(DType::I8, &sizes).dim_order(&[0, 2, 3, 1]));
        let x = net.dequantize(codes, &sizes, grid);
        let padded = net.call("constant_pad_nd.out", &[&x.id, &[2, 0, 1, 1], &0.0], &[1, 4, 8, 8]);
        let (padded, weights) = (net.rounded(&padded, grid), net.weights(&[4, 4, 3, 3], 0));
        let arguments: [&dyn Argument; 9] =
            [&padded.id, &weights.id, &(), &[1], &[0], &[1], &false, &[0], &1];
        let y = net.call("convolution.out", &arguments, &sizes);
        let y = net.rounded(&y, (0.1, 0));
        let y = net.permute(&y, &[0, 2, 3, 1]);
        let y = net.map("tanh.out", &y, &[]);
        let y = net.rounded(&y, (0.01, 0));
        let y = net.permute(&y, &[0, 3, 1, 2]);
        let y = net.map("add.out", &y, &[&x.id, &1]);
        let y = net.rounded(&y, grid);
        let (row, weights) = (net.reshape(&y, &[1, 144]), net.weights(&[10, 144], 0));
        let scores = net.call("linear.out", &[&row.id, &weights.id, &()], &[1, 10]);
        let codes = net.quantize(&scores, (0.4, 0));
        net.method.output(codes);
    });
    let lowered = lowered(&plain, 0);
    assert_eq!(operators(&lowered), ["rushlight::chain.v1"]);
    assert!(run(&plain).into_iter().zip(run(&lowered)).all(|(a, b)| (a - b).abs() <= 1.0));
    assert!(floats_in(&plain).contains("aten::convolution.out"));
}

#[test]
fn the_conversions_of_float_ports_join_the_chain() {
    let operators = exactly_lowered(|net| {
        let x = Real { id: net.method.input(Tensor::new(DType::F32, &[3, 9])), sizes: vec![3, 9] };
        let x = net.rounded(&x, (0.02, 5));
        let y = net.map("erf.out", &x, &[]);
        let y = net.rounded(&y, (0.01, 0));
        net.method.output(y.id);
    });
    assert_eq!(operators, ["rushlight::chain.v1"]);
}

#[test]
fn a_float_input_needs_little_ram_beside_its_own() {
    for order in [[0, 1, 2, 3], [0, 2, 3, 1]] {
        let sizes = [1, 3, 64, 64];
        let plain = program(1, |net| {
            let id = net.method.input(Tensor::new(DType::F32, &sizes).dim_order(&order));
            let arguments: [&dyn Argument; 6] = [&id, &0.02, &0, &-128, &127, &1];
            let out = Tensor::new(DType::I8, &sizes).dim_order(&order);
            let codes = net.method.compute(
                "quantized_decomposed::quantize_per_tensor.out",
                &arguments,
                out,
            );
            let (x, weights) =
                (net.dequantize(codes, &sizes, (0.02, 0)), net.weights(&[3, 3, 3, 3], 0));
            let y = net.same_convolution(&x, weights.id);
            let codes = net.quantize(&y, (0.05, 0));
            net.method.output(codes);
        });
        let ram = Optimizer::new(Goal::Balanced).integer(true).optimize(&plain).unwrap().after.ram;
        let input = 4 * 3 * 64 * 64;
        assert!(ram < input + input / 10, "{ram} bytes in the order {order:?}");
    }
}

#[test]
fn an_argmax_reads_codes() {
    exactly_lowered(|net| {
        let x = net.input(&[7, 9]);
        let x = net.map("hardtanh.out", &x, &[&-9.0, &0.0]);
        let best = net.call_as(DType::I64, "argmax.out", &[&x.id, &1, &false], &[7]);
        net.method.output(best);
    });
}

#[test]
fn max_and_min_give_their_values_and_their_positions() {
    for (operator, returned) in
        [("max.dim_max", 0), ("max.dim_max", 1), ("min.dim_min", 0), ("min.dim_min", 1)]
    {
        exactly_lowered(|net| {
            let x = net.input_on(&[3, 9, 4], (0.25, 3));
            let outs = [DType::F32, DType::I64]
                .map(|dtype| net.method.tensor(Tensor::new(dtype, &[3, 4])));
            net.method.call(&format!("aten::{operator}"), &[&x.id, &-2, &false], &outs);
            net.method.output(outs[returned]);
        });
    }
}

#[test]
fn unsigned_codes_and_ports_in_the_callers_memory() {
    exactly_lowered(|net| {
        let codes = net.method.input_value(Tensor::new(DType::U8, &[2, 40]));
        let x = net.dequantize(codes, &[2, 40], (0.5, 100));
        let y = net.call("sum.IntList_out", &[&x.id, &[0], &false, &()], &[40]);
        let arguments: [&dyn Argument; 6] = [&y.id, &0.5, &120, &3, &250, &0];
        let out = Tensor::new(DType::U8, &[40]);
        let codes =
            net.method.compute("quantized_decomposed::quantize_per_tensor.out", &arguments, out);
        net.method.output(codes);
    });
}

#[test]
fn state_is_read_before_it_is_overwritten() {
    exactly_lowered(|net| {
        let (state, grid) = (net.method.tensor(Tensor::of(&[6], &[3i8; 6])), (0.5, 0));
        let (old, x) = (net.dequantize(state, &[6], grid), net.input_on(&[6], grid));
        let new = net.quantize(&x, grid);
        net.method.call_exactly("aten::copy_", &[&state, &new, &false, &state]);
        let change = net.map("sub.out", &x, &[&old.id, &1]);
        let codes = net.quantize(&change, grid);
        net.method.output(codes);
    });
}

#[test]
fn a_branch_does_not_lend_its_tables_to_the_code_after_it() {
    let plain = program(1, |net| {
        let (x, skips) = (net.input(&[30]), net.method.value(false));
        let y = net.map("sin.out", &x, &[]);
        let jump = net.method.jump_unless(skips, 0);
        net.quantize(&y, (0.01, 0));
        net.method.land(jump);
        let codes = net.quantize(&y, (0.01, 0));
        net.method.output(codes);
    });
    assert_eq!(run(&lowered(&plain, 0)), run(&plain));
}

#[test]
fn a_long_row_of_calls_before_a_quantize_stays_in_float() {
    let plain = program(1, |net| {
        let (a, b) = (net.input(&[2, 3]), net.input(&[2, 3]));
        let sum = net.map("add.out", &a, &[&b.id, &1]);
        let y = (0..300).fold(sum, |x, _| net.permute(&x, &[1, 0]));
        let codes = net.quantize(&y, (0.1, 0));
        net.method.output(codes);
    });
    let lowered = lowered(&plain, 0);
    assert!(floats_in(&lowered).contains("aten::add.out"));
    assert_eq!(run(&lowered), run(&plain));
}
