//! Damaged and wrong files end in a result or an error. These are quick, seeded runs of what the
//! fuzz targets do; `RUSHLIGHT_ROUNDS=N` makes them N times as long.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use rushlight::{ErrorKind, Isa, kernels};
use rushlight_compiler::{DType, Goal, Optimizer, ProgramBuilder, Tensor};
use rushlight_tests::untrusted::{
    self, Reached, Seed, choices, damage, damage_chain, edited, seeds,
};
use rushlight_tests::{Listed, fixture, networks, read, with_instance};

/// Runs `count` trials, each with a seed of its own. Some must run to the end, and some must not.
fn survive(count: u64, trial: impl Fn(&mut Rng) -> Reached) {
    let rounds = std::env::var("RUSHLIGHT_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (mut panicked, mut finished) = (Vec::new(), 0);
    for seed in 0..count * rounds {
        match catch_unwind(AssertUnwindSafe(|| trial(&mut Rng::with_seed(seed)))) {
            Ok(reached) => finished += u64::from(reached == Reached::Outputs),
            Err(_) => panicked.push(seed),
        }
    }
    assert_eq!(panicked, [0; 0], "the trials with these seeds panicked");
    assert!((count / 20..count * 19 / 20).contains(&(finished / rounds)), "{finished} finished");
}

fn seeds_where(wanted: impl Fn(&Seed) -> bool) -> Vec<&'static Seed> {
    seeds().iter().filter(|seed| wanted(seed)).collect()
}

#[test]
fn damaged_bundles() {
    survive(3000, |rng| untrusted::bundle(&damage(rng.choice(seeds()).unwrap().bundle(), rng)));
}

#[test]
fn damaged_programs() {
    survive(1000, |rng| {
        untrusted::program(&damage(&rng.choice(seeds()).unwrap().listed.program(), rng))
    });
}

#[test]
fn damaged_chains() {
    let optimized = |seed| {
        let isa = [Isa::Dsp, Isa::Helium][seed as usize % 2];
        let optimizer = Optimizer::new(Goal::Ram).isa(isa);
        optimizer.optimize(&networks::random_bundle(seed)).unwrap().bytes
    };
    let bundles: Vec<_> = (0..24).map(optimized).collect();
    survive(400, |rng| {
        let Some(damaged) = damage_chain(rng.choice(&bundles).unwrap(), rng) else {
            return Reached::Nothing;
        };
        untrusted::optimize(&damaged, rng.u8(..));
        untrusted::bundle(&damaged)
    });
}

#[test]
fn damaged_weights() {
    let listed = &seeds_where(|seed| seed.listed.data.is_some())[0].listed;
    let (program, data) = (listed.program(), read(listed.data.as_ref().unwrap()));
    survive(500, |rng| untrusted::weights(&program, &damage(&data, rng)));
}

#[test]
fn damaged_tensorflow_lite_models() {
    let models = Listed::all_in(&fixture("tflite")).into_iter().map(|listed| read(&listed.file));
    let models: Vec<_> = models.collect();
    survive(400, |rng| untrusted::tflite(&damage(rng.choice(&models).unwrap(), rng), rng.u8(..)));
}

#[test]
fn wrong_arguments() {
    let seeds = seeds_where(|_| true);
    survive(2500, |rng| untrusted::bundle(&edited(&seeds, &choices(rng))));
}

#[test]
fn wrong_programs_through_the_optimizer() {
    let seeds = seeds_where(Seed::is_network);
    survive(300, |rng| untrusted::optimize(&edited(&seeds, &choices(rng)), rng.u8(..)));
}

#[test]
fn small_indices_that_broadcast_to_a_vast_shape_are_refused() {
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    let cube = Tensor::of(&[1, 1, 1], &[0f32]);
    let indices = [[2048, 1, 1], [1, 2048, 1], [1, 1, 2048]]
        .map(|sizes| forward.value(Tensor::of(&sizes, &[0i32; 2048])));
    let out = Tensor::new(DType::F32, &[1, 1, 1]);
    forward.compute("aten::index_put.out", &[&cube, &indices, &cube, &true], out);
    let result = with_instance(&program.build(), |it| it.method("forward")?.execute().map(drop));
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Kernel(kernels::Error::SizeOverflow));
}
