//! `Optimizer::integer` gives the outputs of the float operators, which the conformance tests hold to
//! PyTorch's, within a step.

mod elementwise;
mod layers;
mod mixed;
mod movement;
mod net;
mod programs;
mod statistics;

use std::collections::BTreeSet;

use fastrand::Rng;
use rushlight::{Isa, Loader, Program, TensorRef, Value, ValueInfo, ops};
use rushlight_compiler::host::float_operators;
use rushlight_compiler::{AlignedBytes, DType, Goal, Optimizer, ProgramBuilder};

use self::net::{Net, Precision, Real};

/// The first output of three executions on seeded inputs, in row-major order.
fn run(file: &[u8]) -> Vec<f32> {
    let program = Program::parse(file).unwrap();
    let loader = Loader::new(program, ops::all());
    let mut arena = AlignedBytes::zeroed(loader.requirements(Isa::NATIVE).unwrap().total());
    let (mut instance, mut random) = (loader.load(&mut arena).unwrap(), Rng::with_seed(1));
    let mut results = Vec::new();
    for _ in 0..3 {
        let mut method = instance.method("forward").unwrap();
        for (index, input) in program.method("forward").unwrap().inputs().enumerate() {
            let ValueInfo::Tensor { info, .. } = input else { panic!("inputs are tensors") };
            let mut bytes = AlignedBytes::zeroed(info.byte_len());
            match info.dtype() {
                DType::F32 => {
                    bytemuck::cast_slice_mut(&mut bytes).fill_with(|| 4.0 * random.f32() - 2.0)
                }
                DType::Bool => bytes.fill_with(|| random.bool().into()),
                _ => random.fill(&mut bytes),
            }
            method.set_value(index, TensorRef::from_bytes(info, &bytes).unwrap().into()).unwrap();
        }
        let outputs =
            method.execute().unwrap_or_else(|error| panic!("{}", error.describe(&program)));
        let Value::Tensor(output) = outputs.value(0).unwrap() else {
            panic!("outputs are tensors")
        };
        let output = output.tensor().unwrap();
        match output.dtype() {
            DType::I8 => results.extend(output.view::<i8>().unwrap().iter().map(f32::from)),
            DType::I16 => results.extend(output.view::<i16>().unwrap().iter().map(f32::from)),
            DType::U8 => results.extend(output.view::<u8>().unwrap().iter().map(f32::from)),
            DType::I64 => results.extend(output.view::<i64>().unwrap().iter().map(|it| it as f32)),
            _ => results.extend(output.view::<f32>().unwrap().iter()),
        }
    }
    results
}

fn program(seed: u64, build: impl FnOnce(&mut Net)) -> AlignedBytes {
    program_in((seed, Precision::Int8), build)
}

/// What draws a program.
type Draw = (u64, Precision);

fn program_in((seed, precision): Draw, build: impl FnOnce(&mut Net)) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    build(&mut Net { method: program.method("forward"), random: Rng::with_seed(seed), precision });
    program.build()
}

fn lowered(file: &[u8], seed: u64) -> AlignedBytes {
    let goal = [Goal::Balanced, Goal::Ram, Goal::Speed][seed as usize % 3];
    Optimizer::new(goal).integer(true).optimize(file).unwrap().bytes
}

fn floats_in(file: &[u8]) -> BTreeSet<String> {
    let program = Program::parse(file).unwrap();
    float_operators(&program, &program.method("forward").unwrap())
}

/// The result of `build`, in float.
fn observed(draw: Draw, build: fn(&mut Net) -> Real) -> Vec<f32> {
    run(&program_in(draw, |net| {
        let result = build(net);
        net.method.output(result.id);
    }))
}

/// The program that quantizes that result, on a grid that covers it.
fn calibrated(draw: Draw, build: fn(&mut Net) -> Real, observed: &[f32]) -> AlignedBytes {
    let finite = || observed.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().fold(0.0, f32::min), finite().fold(1e-3, f32::max));
    let scale = f64::from(high - low) / 255.0;
    program_in(draw, |net| {
        let result = build(net);
        let activation = net.activation((scale, (-128.0 - f64::from(low) / scale).round() as i64));
        let codes = net.quantize_as(&result, activation);
        net.method.output(codes);
    })
}

/// With a few of its sizes and arguments changed, a program is lowered or refused, and nothing panics.
fn survive_damage(file: &[u8], seed: u64) {
    let (mut file, mut random) = (AlignedBytes::from(file), Rng::with_seed(seed));
    let words: &mut [i32] =
        bytemuck::cast_slice_mut(file.as_chunks_mut::<4>().0.as_flattened_mut());
    let small = Vec::from_iter((0..words.len()).filter(|&at| (1..4).contains(&words[at])));
    for _ in 0..2 {
        words[small[random.usize(..small.len())]] =
            random.choice([0, 1, 2, 3, 5, -1, 300]).unwrap();
    }
    _ = Optimizer::new(Goal::Speed).integer(true).optimize(&file);
}

/// `count`, unless `RUSHLIGHT_SEEDS` sets another number of programs.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("RUSHLIGHT_SEEDS").map_or(count, |count| count.parse().unwrap())
}

/// Lowers a program, and returns it with the steps by which each of its outputs moved.
fn moves(draw @ (seed, _): Draw, build: fn(&mut Net) -> Real) -> (AlignedBytes, Vec<f32>) {
    let observed = observed(draw, build);
    let plain = calibrated(draw, build, &observed);
    let lowered = lowered(&plain, seed);
    survive_damage(&plain, seed);
    let (expected, found) = (run(&plain), run(&lowered));
    assert_eq!(expected.len(), found.len(), "{draw:?}");
    // NaN has no code.
    let pairs = expected.into_iter().zip(found).zip(observed).filter(|it| !it.1.is_nan());
    (lowered, pairs.map(|((expected, found), _)| (expected - found).abs()).collect())
}

/// Lowers seeded int8 programs, and returns the share of their outputs that moved by a step. None may
/// move further.
fn moved_share(count: u64, build: fn(&mut Net) -> Real, check: impl Fn(&[u8], u64)) -> f64 {
    let (mut moved, mut total) = (0, 0);
    for seed in seeds(count) {
        let (lowered, moves) = moves((seed, Precision::Int8), build);
        check(&lowered, seed);
        for steps in moves {
            assert!(steps <= 1.0, "seed {seed}: {steps} steps");
            (moved, total) = (moved + u32::from(steps != 0.0), total + 1);
        }
    }
    f64::from(moved) / f64::from(total)
}

/// In programs with int16 activations, and with some, no output moves by more than so many `steps`.
/// Returns the operators that are left in float.
fn floats_with_int16(steps: f32, build: fn(&mut Net) -> Real) -> BTreeSet<String> {
    let floats = |seed: u64| {
        let draw = (seed, [Precision::Int16, Precision::Mixed][seed as usize % 2]);
        let (lowered, moves) = moves(draw, build);
        let most = moves.into_iter().fold(0.0, f32::max);
        assert!(most <= steps, "{draw:?}: {most} steps");
        floats_in(&lowered)
    };
    seeds(2).flat_map(floats).collect()
}

/// No float is left of int8 programs, and no more than this share of the outputs moves.
fn assert_lowered_in_int8(count: u64, share: f64, build: fn(&mut Net) -> Real) {
    let check = |file: &[u8], seed| assert_eq!(floats_in(file), BTreeSet::new(), "seed {seed}");
    let moved = moved_share(count, build, check);
    assert!(moved <= share, "{moved} of the outputs moved");
}

/// Nor is any left with int16.
fn assert_lowered(count: u64, share: f64, build: fn(&mut Net) -> Real) {
    assert_lowered_in_int8(count, share, build);
    assert_eq!(floats_with_int16(1.0, build), BTreeSet::new());
}

/// Some of it has no int16 form, and is right all the same.
fn assert_lowered_unless_int16(count: u64, share: f64, build: fn(&mut Net) -> Real) {
    assert_lowered_in_int8(count, share, build);
    floats_with_int16(1.0, build);
}

/// This operator stays in float, and the outputs are right.
fn assert_left(operator: &str, build: fn(&mut Net) -> Real) {
    moved_share(2, build, |file, _| {
        assert!(floats_in(file).contains(operator), "{:?}", floats_in(file))
    });
}
