//! Takes any bytes as far through the product as they go.

use std::hash::{DefaultHasher, Hash, Hasher};

use rushlight::{
    AlignedVec, Bundle, Case, ErrorKind, Instance, Isa, Loader, Method, Program, Result, TensorRef,
    Tolerance, Value, ValueInfo, ops,
};
use rushlight_compiler::{Goal, Optimizer, import_tflite};

use super::sketch::Item;
use crate::with_instance;

// One instruction's work is bounded only by its tensors, so a small arena keeps every run short.
const MAX_ARENA: usize = 256 << 10;
const BUDGET: u32 = 200;
/// Of methods, suites, cases and ports, only this many are looked at.
const FIRST: usize = 16;

/// How far a file got. A test asserts that its files are not all refused at the door.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reached {
    /// It is not well formed.
    Nothing,
    /// It is well formed, and was not loaded.
    Parsed,
    /// It was loaded, and no execution came to its end.
    Loaded,
    /// An execution gave outputs.
    Outputs,
}

/// Loads a `.pte` and runs each method on inputs of its own making.
pub fn program(file: &[u8]) -> Reached {
    with_program(file, None, run_methods)
}

/// As [`program`], with a `.ptd`.
pub fn weights(file: &[u8], data: &[u8]) -> Reached {
    with_program(file, Some(data), run_methods)
}

/// Loads a `.bpte` and runs its cases.
pub fn bundle(file: &[u8]) -> Reached {
    let file = AlignedVec::copy_of(file).unwrap();
    let Ok(bundle) = Bundle::parse(&file) else { return Reached::Nothing };
    with_program(bundle.program(), None, |instance| {
        let mut results = Vec::new();
        for suite in bundle.suites().take(FIRST).flatten() {
            let Ok(mut method) = instance.method(suite.method()) else { continue };
            let cases = suite.cases().take(FIRST).flatten();
            results.extend(cases.map(|case| run_case(&mut method, &case)));
        }
        results
    })
}

/// Optimizes a `.pte` or a `.bpte` as `choice` says, and runs the result, which must be well formed.
pub fn optimize(file: &[u8], choice: u8) -> Reached {
    let goal = [Goal::Balanced, Goal::Speed, Goal::Ram, Goal::Portable][usize::from(choice % 4)];
    let isa = [Isa::Dsp, Isa::Helium, Isa::Portable][usize::from(choice / 4 % 3)];
    let optimized = match Optimizer::new(goal).isa(isa).integer(choice & 128 != 0).optimize(file) {
        Ok(optimized) => optimized.bytes,
        Err(error) => {
            assert!(!error.to_string().is_empty());
            return Reached::Nothing;
        }
    };
    let reached = bundle(&optimized).max(program(&optimized));
    assert_ne!(reached, Reached::Nothing, "the optimizer wrote a malformed file");
    reached
}

/// Imports a `.tflite`, and runs the result, as it is or optimized. It must be well formed.
pub fn tflite(file: &[u8], choice: u8) -> Reached {
    let imported = match import_tflite(file) {
        Ok(imported) => imported,
        Err(error) => {
            assert!(!error.to_string().is_empty());
            return Reached::Nothing;
        }
    };
    let reached = program(&imported);
    assert_ne!(reached, Reached::Nothing, "the importer wrote a malformed file");
    if reached > Reached::Parsed && choice < 24 { optimize(&imported, choice) } else { reached }
}

/// The outputs of the first case of a bundle that the builder wrote.
pub(super) fn first_outputs(file: &[u8]) -> Result<Vec<Item>> {
    let bundle = Bundle::parse(file)?;
    let suite = bundle.suites().next().unwrap()?;
    let needed =
        Loader::new(Program::parse(bundle.program())?, ops::all()).requirements(Isa::NATIVE)?;
    ErrorKind::ArenaTooSmall.unless(needed.total() <= MAX_ARENA)?;
    with_instance(bundle.program(), |instance| {
        let mut method = instance.method(suite.method())?;
        run_case(&mut method, &suite.cases().next().unwrap()?)?;
        let outputs = method.outputs()?;
        (0..outputs.len()).map(|index| outputs.value(index).map(Item::from)).collect()
    })
}

/// Runs `run` on a fresh instance, and again after a reset: errors or not, both must agree.
fn with_program(
    file: &[u8],
    data: Option<&[u8]>,
    run: impl Fn(&mut Instance<'_>) -> Vec<Result<u64>>,
) -> Reached {
    let file = AlignedVec::copy_of(file).unwrap();
    let data = data.map(|data| AlignedVec::copy_of(data).unwrap());
    let parsed = Program::parse(&file)
        .and_then(|program| data.as_ref().map_or(Ok(program), |data| program.with_data(data)));
    let Ok(program) = parsed else { return Reached::Nothing };
    let describe = |error: &rushlight::Error| {
        assert!(!error.describe(&program).to_string().is_empty());
    };

    let loader = Loader::new(program, ops::all());
    let [.., needed] = [Isa::Dsp, Isa::Helium, Isa::NATIVE].map(|isa| loader.requirements(isa));
    let size = needed.inspect_err(describe).map(|needed| needed.total());
    let Ok(size @ ..=MAX_ARENA) = size else { return Reached::Parsed };
    let mut arena = AlignedVec::zeroed(size).unwrap();
    if let Some(short) = size.checked_sub(1) {
        let refusal = Loader::new(program, ops::all()).load(&mut arena[..short]).err();
        assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::ArenaTooSmall));
    }
    arena.fill(0xa5);
    let Ok(mut instance) = loader.load(&mut arena).inspect_err(describe) else {
        return Reached::Parsed;
    };

    let results = run(&mut instance);
    results.iter().filter_map(|result| result.as_ref().err()).for_each(describe);
    instance.reset().unwrap();
    instance.seed(0);
    assert_eq!(run(&mut instance), results, "a reset instance differs from a fresh one");
    if results.iter().any(Result::is_ok) { Reached::Outputs } else { Reached::Loaded }
}

fn run_methods(instance: &mut Instance<'_>) -> Vec<Result<u64>> {
    let methods = instance.program().methods().take(FIRST);
    let run = |info: rushlight::MethodInfo<'_>| {
        let mut method = instance.method(info.name())?;
        for (index, input) in info.inputs().enumerate().take(FIRST) {
            let mut bytes = Vec::new();
            let value = match input {
                ValueInfo::Scalar(scalar) => scalar.into(),
                ValueInfo::Tensor { info, .. } => {
                    // Mostly zeros, so that a wide element is often a valid index.
                    let byte = |at: usize| if at.is_multiple_of(8) { at as u8 / 8 % 3 } else { 0 };
                    bytes.extend((0..info.byte_len().min(MAX_ARENA)).map(byte));
                    TensorRef::from_bytes(info, &bytes)?.into()
                }
                _ => continue,
            };
            method.set_value(index, value)?;
        }
        execute(&mut method)
    };
    methods.map(run).collect()
}

fn run_case(method: &mut Method<'_, '_>, case: &Case<'_>) -> Result<u64> {
    for (index, input) in case.inputs().enumerate().take(FIRST) {
        method.set_value(index, input?)?;
    }
    let digest = execute(method)?;
    let outputs = method.outputs()?;
    for (index, expected) in case.outputs().enumerate().take(FIRST) {
        _ = Tolerance::new(1e-3, 1.0).compare(&expected?, &outputs.value(index)?);
    }
    Ok(digest)
}

/// Executes, and hashes every byte of the outputs.
fn execute(method: &mut Method<'_, '_>) -> Result<u64> {
    method.set_budget(BUDGET);
    let (outputs, mut hasher) = (method.execute()?, DefaultHasher::new());
    for index in 0..outputs.len().min(FIRST) {
        match outputs.value(index)? {
            Value::Tensor(tensor) => (tensor.info().sizes(), tensor.bytes()).hash(&mut hasher),
            other => format!("{other:?}").hash(&mut hasher),
        }
    }
    Ok(hasher.finish())
}
