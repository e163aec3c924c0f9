//! Programs with arguments changed at random end on the GPU as they do on the CPU: in the same
//! error, or in the same outputs. `RUSHLIGHT_ROUNDS=N` makes the test N times as long.

use fastrand::Rng;
use rushlight::delegate::Gpu;
use rushlight::{Bundle, Instance, Isa, Loader, Method, Program, Result, Suite, Tolerance, ops};
use rushlight_tests::untrusted::{choices, edited, seeds};
use rushlight_tests::with_instance;

use crate::gpu;

const MAX_ARENA: usize = 256 << 10;
/// Wide enough for `bfloat16`, and so tight that integers are equal.
const ROUGH: Tolerance = Tolerance::new(2e-2, 2e-2);

fn first_case<'m, 'a>(instance: &'m mut Instance<'a>, suite: &Suite<'_>) -> Result<Method<'m, 'a>> {
    let mut method = instance.method(suite.method())?;
    for (index, input) in suite.cases().next().unwrap()?.inputs().enumerate() {
        method.set_value(index, input?)?;
    }
    method.set_budget(200);
    method.execute()?;
    Ok(method)
}

/// How the two sides differ, if they do, and how many instructions were delegated. An error means
/// that the program was not loaded.
fn difference(gpu: &Gpu, bundle: &[u8]) -> Result<(Option<String>, u64)> {
    let bundle = Bundle::parse(bundle)?;
    let (program, suite) = (bundle.program(), bundle.suites().next().unwrap()?);
    let needed = Loader::new(Program::parse(program)?, ops::all()).requirements(Isa::NATIVE)?;
    rushlight::ErrorKind::ArenaTooSmall.unless(needed.total() <= MAX_ARENA)?;
    let both = |reference: &mut Instance<'_>, instance: &mut Instance<'_>| {
        instance.use_gpu(gpu).unwrap();
        let difference = match (first_case(reference, &suite), first_case(instance, &suite)) {
            (Ok(expected), Ok(found)) => {
                let (expected, found) = (expected.outputs()?, found.outputs()?);
                (0..expected.len()).find_map(|index| {
                    let (expected, found) =
                        (expected.value(index).ok()?, found.value(index).unwrap());
                    ROUGH.compare(&expected, &found).err().map(|it| format!("output {index}: {it}"))
                })
            }
            (expected, found) => {
                let errors = [expected.err(), found.err()];
                (errors[0] != errors[1]).then(|| format!("{errors:?}"))
            }
        };
        let operators = Program::parse(program)?.methods().flat_map(|method| method.operators());
        let operators: Vec<_> = operators.map(|name| name.to_string()).collect();
        let difference = difference.map(|difference| format!("{operators:?}: {difference}"));
        Ok((difference, instance.gpu_activity().unwrap().delegated))
    };
    with_instance(program, |reference| with_instance(program, |instance| both(reference, instance)))
}

#[test]
fn wrong_arguments_end_as_they_do_on_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let rounds = std::env::var("RUSHLIGHT_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let seeds: Vec<_> = seeds().iter().filter(|seed| !seed.is_int8()).collect();
    let (mut faults, mut delegated) = (Vec::new(), 0);
    for seed in 0..500 * rounds {
        let bundle = edited(&seeds, &choices(&mut Rng::with_seed(seed)));
        let (fault, count) = difference(gpu, &bundle).unwrap_or_default();
        faults.extend(fault.map(|fault| format!("seed {seed}: {fault}")));
        delegated += u64::from(count > 0);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(delegated > 25 * rounds, "only {delegated} programs reached the GPU");
}
