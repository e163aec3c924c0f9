//! Each rewrite happens where it should, and saves what it should.

use rushlight::ops::{Kind, Operator};
use rushlight::{Isa, Program};
use rushlight_compiler::{
    Argument, Error, Goal, MethodBuilder, Optimizer, ProgramBuilder, Tensor, ValueId,
};

use crate::{assert_same_outputs, float, program, run};

/// The planned bytes and the operators that remain, once the outputs are known to be the same. For the
/// host, float calls stay calls, so each rewrite shows.
fn optimized(program: &ProgramBuilder, goal: Goal) -> (usize, Vec<String>) {
    let file = program.build();
    let bytes = Optimizer::new(goal).isa(Isa::Portable).optimize(&file).unwrap().bytes;
    assert_same_outputs(&run(&file), &bytes, "");
    let method = Program::parse(&bytes).unwrap().method("forward").unwrap();
    (method.planned_bytes(), method.operators().map(|name| name.to_string()).collect())
}

fn assert_becomes(program: &ProgramBuilder, bytes: usize, operators: &[&str]) {
    let (planned, remaining) = optimized(program, Goal::Balanced);
    assert_eq!(remaining, operators);
    assert_eq!(planned, bytes);
}

#[test]
fn weights_are_transposed_once_and_dead_calls_go() {
    let program = program(|method| {
        let x = method.input(float(&[1, 8]));
        let weight = Tensor::of(&[16, 8], &(0..128u8).map(f32::from).collect::<Vec<_>>());
        let weight = method.compute("aten::permute_copy.out", &[&weight, &[1, 0]], float(&[8, 16]));
        let y = method.compute("aten::mm.out", &[&x, &weight], float(&[1, 16]));
        method.compute("aten::exp.out", &[&y], float(&[1, 16]));
        method.output(y);
    });
    assert_becomes(&program, 4 * (8 + 16), &["aten::mm.out"]);
}

#[test]
fn a_constant_that_would_swell_the_file_is_not_folded() {
    let program = program(|method| {
        let x = method.input(float(&[1000]));
        let ones = method.compute("aten::full.out", &[&[1000], &1], float(&[1000]));
        let y = method.compute("aten::add.out", &[&x, &ones, &1], float(&[1000]));
        method.output(y);
    });
    assert_becomes(&program, 8000, &["aten::full.out", "aten::add.out"]);
}

#[test]
fn constants_that_double_again_and_again_stop_being_folded() {
    let program = program(|method| {
        let first = method.value(Tensor::of(&[64], &(0..64u8).map(f32::from).collect::<Vec<_>>()));
        let doubled = (1..=8).fold(first, |half, round| {
            method.compute("aten::cat.out", &[&[half, half], &0], float(&[64 << round]))
        });
        let x = method.input(float(&[1]));
        let y = method.compute("aten::mul.out", &[&doubled, &x], float(&[64 << 8]));
        method.output(y);
    });
    let optimized = Optimizer::new(Goal::Ram).optimize(&program.build()).unwrap();
    assert!(optimized.after.file < 4 * optimized.before.file, "{optimized:?}");
}

#[test]
fn slices_and_concatenations_of_rows_take_no_copy() {
    let program = program(|method| {
        let x = method.input(float(&[2, 10]));
        let rows = [(0, "aten::neg.out"), (1, "aten::exp.out")].map(|(row, operator)| {
            let slice: [&dyn Argument; 5] = [&x, &0, &row, &(row + 1i64), &1];
            let row = method.compute("aten::slice_copy.Tensor_out", &slice, float(&[1, 10]));
            method.compute(operator, &[&row], float(&[1, 10]))
        });
        let y = method.compute("aten::cat.out", &[&rows, &0], float(&[2, 10]));
        method.output(y);
    });
    let (bytes, operators) = optimized(&program, Goal::Balanced);
    assert_eq!(operators, ["aten::neg.out", "aten::exp.out"]);
    assert!(bytes <= 120, "{bytes}");
}

#[test]
fn a_convolution_does_its_own_uneven_padding() {
    let program = program(|method| {
        let x = method.input(float(&[1, 2, 4, 4]));
        let padded = float(&[1, 2, 5, 5]);
        let padded =
            method.compute("aten::constant_pad_nd.out", &[&x, &[0, 1, 0, 1], &0.0], padded);
        let weight = Tensor::of(&[2, 2, 3, 3], &[0.5f32; 36]);
        let arguments: [&dyn Argument; 9] =
            [&padded, &weight, &(), &[2, 2], &[0, 0], &[1, 1], &false, &[0, 0], &1];
        let y = method.compute("aten::convolution.out", &arguments, float(&[1, 2, 2, 2]));
        method.output(y);
    });
    assert_becomes(&program, 4 * (32 + 8), &["rushlight::convolution.v1"]);
}

#[test]
fn permutations_that_undo_each_other_go() {
    let program = program(|method| {
        let x = method.input(float(&[2, 3, 4]));
        let y = method.compute("aten::permute_copy.out", &[&x, &[1, 2, 0]], float(&[3, 4, 2]));
        let z = method.compute("aten::permute_copy.out", &[&y, &[-1, 0, 1]], float(&[2, 3, 4]));
        let negated = method.compute("aten::neg.out", &[&z], float(&[2, 3, 4]));
        method.output(negated);
    });
    assert_becomes(&program, 96, &["aten::neg.out"]);
}

#[test]
fn new_state_is_computed_over_the_old_unless_that_is_still_read() {
    for (reads_old, bytes) in [(false, 800), (true, 1200)] {
        let program = program(|method| {
            let (x, state) = (method.input(float(&[100])), method.tensor(float(&[100])));
            let sum = method.compute("aten::add.out", &[&state, &x, &1], float(&[100]));
            let factor = if reads_old { state } else { sum };
            let product = method.compute("aten::mul.out", &[&x, &factor], float(&[100]));
            method.call_exactly("aten::copy_", &[&state, &sum, &false, &state]);
            method.output(product);
        });
        assert_eq!(optimized(&program, Goal::Balanced).0, bytes);
    }
}

/// Two tensors of 400 bytes that are live together.
fn two_tensors(method: &mut MethodBuilder) {
    let x: ValueId = method.input(float(&[10, 10]));
    let y = method.compute("aten::permute_copy.out", &[&x, &[1, 0]], float(&[10, 10]));
    method.output(y);
}

#[test]
fn banks_fill_fastest_first_or_say_what_is_needed() {
    let file = program(two_tensors).build();
    let optimizer = Optimizer::new(Goal::Balanced).bank(500);
    assert_eq!(optimizer.clone().bank(1000).optimize(&file).unwrap().banks, [400, 400]);
    assert!(matches!(optimizer.optimize(&file), Err(Error::DoesNotFit { needed: 800, .. })));
    let nine = (0..8).fold(optimizer, Optimizer::bank);
    assert!(matches!(nine.optimize(&file), Err(Error::TooManyBanks { most: 8, .. })));
}

#[test]
fn state_in_second_banks_of_one_size_stays_apart() {
    let mut program = ProgramBuilder::new();
    for name in ["forward", "other"] {
        let method = program.method(name);
        let (x, state) = (method.input(float(&[4])), method.tensor(float(&[4])));
        let sum = method.compute("aten::add.out", &[&x, &state, &1], float(&[4]));
        method.call_exactly("aten::copy_", &[&state, &sum, &false, &state]);
        method.output(sum);
    }
    let file = program.build();
    let optimized = Optimizer::new(Goal::Balanced).bank(0).bank(1000).optimize(&file).unwrap();
    assert_same_outputs(&run(&file), &optimized.bytes, "");
    assert_eq!(optimized.banks, [0, 64]);

    // Each method's plan alone would fit the first bank, but both keep theirs.
    let optimized = Optimizer::new(Goal::Balanced).bank(48).bank(1000).optimize(&file).unwrap();
    assert_same_outputs(&run(&file), &optimized.bytes, "");
    assert!(optimized.banks[0] <= 48 && optimized.banks[0] + optimized.banks[1] == 64);
}

#[test]
fn a_custom_operator_is_kept_whatever_its_name() {
    const MINE: &[Operator] =
        &[Operator::new("mine::größe.out", &[Kind::Tensor, Kind::Out], |_| Ok(()))];
    let program = program(|method| {
        let x = method.input(float(&[1]));
        method.compute(MINE[0].name(), &[&x], float(&[1]));
    });
    let optimized = Optimizer::new(Goal::Ram).custom_operators(MINE).optimize(&program.build());
    let bytes = optimized.unwrap().bytes;
    let method = Program::parse(&bytes).unwrap().method("forward").unwrap();
    assert!(method.operators().any(|name| name.is(MINE[0].name())));
}

#[test]
fn what_is_not_a_program_is_refused() {
    let error = Optimizer::new(Goal::Ram).optimize(b"not a program, but long enough").unwrap_err();
    assert!(matches!(error, Error::Refused { .. }), "{error}");
}

/// A product of one or two rows sums in another order, which the optimizer's own check has to allow.
#[test]
fn float_matrix_products_run_in_bands_of_rows() {
    let random = &mut fastrand::Rng::with_seed(0);
    let mut weights = |sizes: [i32; 2]| {
        Tensor::of(&sizes, &Vec::from_iter((0..sizes[0] * sizes[1]).map(|_| random.f32() - 0.5)))
    };
    let (widening, narrowing) = (weights([37, 512]), weights([512, 5]));
    let program = program(|method| {
        let x = method.input(float(&[9, 37]));
        let y = method.compute("aten::mm.out", &[&x, &widening], float(&[9, 512]));
        let y = method.compute("aten::mm.out", &[&y, &narrowing], float(&[9, 5]));
        method.output(y);
    });
    assert!(optimized(&program, Goal::Ram).0 < 4 * 9 * 512);
}
