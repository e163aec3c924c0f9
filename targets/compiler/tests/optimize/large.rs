//! Well-formed programs whose cost could grow far faster than their files: each gives a result or
//! an error, soon and in little memory.

use rushlight::{ErrorKind, Isa, Program};
use rushlight_compiler::{
    AlignedBytes, Argument, DType, Error, Goal, Optimizer, ProgramBuilder, Tensor,
};

use crate::{GOALS, assert_same_outputs, float, program, run};

fn optimize(program: &ProgramBuilder, goal: Goal) -> Result<AlignedBytes, Error> {
    Optimizer::new(goal).optimize(&program.build()).map(|optimized| optimized.bytes)
}

fn operators(file: &[u8]) -> Vec<String> {
    let method = Program::parse(file).unwrap().method("forward").unwrap();
    method.operators().map(|name| name.to_string()).collect()
}

fn assert_too_complex(program: &ProgramBuilder) {
    assert!(Program::parse(&program.build()).is_ok());
    match optimize(program, Goal::Portable) {
        Err(Error::Refused { cause, .. }) => assert_eq!(cause.kind(), ErrorKind::TooComplex),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_long_list_in_every_call_is_refused() {
    assert_too_complex(&program(|method| {
        let (x, zero) = (method.input(float(&[1])), method.value(0));
        let dims = method.int_list(&vec![zero; 5000]);
        (0..5000).for_each(|_| _ = method.compute("aten::flip.out", &[&x, &dims], float(&[1])));
    }));
}

#[test]
fn constants_that_are_all_parts_of_one_are_refused() {
    assert_too_complex(&program(|method| {
        let bytes = vec![1u8; 50_000];
        (0..100)
            .for_each(|less| method.output(Tensor::new(DType::U8, &[50_000 - less]).data(&bytes)));
    }));
}

#[test]
fn too_many_tensors_that_are_live_together_are_refused() {
    let program = program(|method| {
        (0..21_000).for_each(|_| _ = method.tensor(float(&[1]).named("state")));
    });
    assert!(matches!(optimize(&program, Goal::Portable), Err(Error::TooTangled { .. })));
}

#[test]
fn a_constant_that_every_call_reads_is_folded_once() {
    let program = program(|method| {
        let weights = Tensor::of(&[1 << 18], &vec![0.5f32; 1 << 18]);
        let x = method.input(float(&[]));
        let sum = (0..2000).fold(x, |sum, _| {
            let greatest = method.compute("aten::max.unary_out", &[&weights], float(&[]));
            method.compute("aten::add.out", &[&sum, &greatest, &1], float(&[]))
        });
        method.output(sum);
    });
    assert_eq!(operators(&optimize(&program, Goal::Balanced).unwrap()), ["rushlight::chain.v1"]);
}

#[test]
fn a_constant_that_takes_billions_of_products_is_not_folded() {
    let program = program(|method| {
        let [signal, filter] =
            [200_000, 100_001].map(|len| Tensor::of(&[1, 1, len], &vec![1f32; len as usize]));
        let arguments: [&dyn Argument; 9] =
            [&signal, &filter, &(), &[1], &[0], &[1], &false, &[0], &1];
        let y = method.compute("aten::convolution.out", &arguments, float(&[1, 1, 100_000]));
        let negated = method.compute("aten::neg.out", &[&y], float(&[1, 1, 100_000]));
        method.output(negated);
    });
    let optimized = optimize(&program, Goal::Speed).unwrap();
    assert!(operators(&optimized).contains(&"aten::convolution.out".to_owned()));
}

#[test]
fn a_constant_with_many_large_views_is_not_folded() {
    let program = program(|method| {
        let elements: Vec<_> = (0..10_000u16).map(f32::from).collect();
        let constant = Tensor::of(&[10_000], &elements);
        let whole = method.compute("aten::neg.out", &[&constant], float(&[10_000]));
        let x = method.input(float(&[9000]));
        let sum = (0..100).fold(x, |sum, start| {
            let part = method.view(whole, 4 * start, float(&[9000]));
            method.compute("aten::add.out", &[&sum, &part, &1], float(&[9000]))
        });
        method.output(sum);
    });
    assert!(optimize(&program, Goal::Speed).unwrap().len() < 2 * program.build().len());
}

#[test]
fn a_transposed_convolution_of_many_phases_keeps_its_size() {
    const OPERATOR: &str = "cortex_m::quantized_transpose_conv2d_nhwc.out";
    for stride in [1, 256] {
        let program = program(|method| {
            let image = |side| Tensor::new(DType::I8, &[1, side, side, 256]);
            let (x, weights) =
                (method.input(image(2)), Tensor::of(&[256, 1, 1, 256], &vec![1i8; 1 << 16]));
            let [multipliers, shifts] = [1 << 30, -4].map(|it: i32| Tensor::of(&[256], &[it; 256]));
            let (stride, side) = ([i64::from(stride); 2], stride + 1);
            let geometry: [&dyn Argument; 7] =
                [&x, &weights, &(), &stride, &[0, 0], &[0, 0], &[1, 1]];
            let scales: [&dyn Argument; 6] = [&0, &0, &multipliers, &shifts, &-128, &127];
            let y = method.compute(OPERATOR, &[&geometry[..], &scales].concat(), image(side));
            method.output(y);
        });
        let optimized = optimize(&program, Goal::Speed).unwrap();
        assert!(optimized.len() < program.build().len() + 4096, "{}", optimized.len());
    }
}

#[test]
fn layers_that_share_weights_through_many_tensors_do_not_each_get_a_copy() {
    let program = program(|method| {
        let (weights, row) =
            (Tensor::of(&[128, 128], &[1i8; 1 << 14]), Tensor::new(DType::I8, &[1, 128]));
        let x = method.input(row.clone());
        let y = (0..50).fold(x, |x, layer: i64| {
            let arguments: [&dyn Argument; 11] =
                [&x, &weights, &(), &(), &layer, &0, &0, &[1 << 30], &[-8], &127, &-128];
            method.compute("cortex_m::quantized_linear.out", &arguments, row.clone())
        });
        method.output(y);
    });
    let optimized =
        Optimizer::new(Goal::Speed).isa(Isa::Helium).optimize(&program.build()).unwrap();
    // Each channel of each layer may gain a bias and a scale, where a copy would add 128 bytes.
    assert!(optimized.after.file < optimized.before.file + 50 * 128 * 12, "{optimized:?}");
}

#[test]
fn a_tensor_that_is_read_whole_and_in_many_parts_keeps_its_content() {
    let program = program(|method| {
        let x = method.input(float(&[600]));
        let whole = method.compute("aten::neg.out", &[&x], float(&[600]));
        let first = method.input(float(&[1]));
        let sum = (0..600).fold(first, |sum, index| {
            let part = method.view(whole, 4 * index, float(&[1]));
            let greatest = method.compute("aten::max.unary_out", &[&whole], float(&[]));
            let product = method.compute("aten::mul.out", &[&part, &greatest], float(&[1]));
            method.compute("aten::add.out", &[&sum, &product, &1], float(&[1]))
        });
        method.output(sum);
    });
    assert_same_outputs(&run(&program.build()), &optimize(&program, Goal::Speed).unwrap(), "");
}

#[test]
fn the_most_methods_are_each_optimized() {
    let mut program = ProgramBuilder::new();
    for number in 0..rushlight::limits::MAX_METHODS {
        let method = program.method(&number.to_string());
        let x = method.input(float(&[1000]));
        let y = method.compute("aten::neg.out", &[&x], float(&[1000]));
        method.output(y);
    }
    let optimized = Optimizer::new(Goal::Speed).optimize(&program.build()).unwrap();
    assert_eq!(optimized.before.ram - optimized.after.ram, 4000);
}

#[test]
fn vast_tensors_with_no_elements_take_no_work() {
    let program = program(|method| {
        let (tall, wide) = (float(&[1 << 28, 0]), float(&[0, 1 << 28]));
        let x = method.input(tall.clone());
        let y = method.compute("aten::neg.out", &[&x], tall);
        let turned = method.compute("aten::permute_copy.out", &[&y, &[1, 0]], wide);
        let sum = method.compute("aten::sum.IntList_out", &[&turned, &(), &false, &()], float(&[]));
        let negated = method.compute("aten::neg.out", &[&sum], float(&[]));
        method.output(negated);
    });
    for goal in GOALS {
        optimize(&program, goal).unwrap();
    }
}
