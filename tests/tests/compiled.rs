//! A compiled model gives the interpreter's outputs, bit for bit.
//!
//! These tests link the tables with their loops as they run, so they cover every fixture without a build
//! for each. `tests/typed` tests the generated source.

#![allow(unsafe_code, reason = "generated code makes a `Plan` in the same way")]

use std::path::Path;

use fastrand::Rng;
use rushlight::compiled::{Code, DirectCall, Progress};
use rushlight::kernels::chain::compiled::{Loop, Plan};
use rushlight::{AlignedVec, Bundle, Isa, Program, Step, Value, ValueInfo, ops};
use rushlight_compiler::compile::{Compiler, Engine, Prepared, Tables};
use rushlight_tests::{Listed, corpus_folders, fixture, map_in_parallel, networks, read};

macro_rules! loops {
    ($($kind:ident = $number:literal, $name:literal, $class:ident, $width:literal, $path:path;)*) => {
        [$(Loop::of::<$number>()),*]
    };
}
static LOOPS: &[Loop] = &rushlight::kernels::with_kernels!(loops);

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn link(tables: &Tables) -> Code {
    let loops = tables.loops.iter().map(|&kind| &LOOPS[kind as usize]);
    let calls = tables.calls.iter().map(|call| {
        let operator = ops::all().iter().find(|it| it.name() == call.name).unwrap();
        leak(if call.is_general {
            DirectCall::general(operator)
        } else {
            DirectCall::plain(operator)
        })
    });
    let words = leak(AlignedVec::copy_of(bytemuck::cast_slice(&tables.words)).unwrap());
    // SAFETY: the compiler has written the tables for this machine's instruction set.
    let plan = unsafe { Plan::new(words, Vec::from_iter(loops).leak()) };
    Code { plan: leak(plan), calls: Vec::from_iter(calls).leak() }
}

/// Every output of every case. Between cases, all but the state is overwritten, as by another model.
fn outputs(
    bundle: &[u8],
    program: &Program<'_>,
    tables: &Tables,
) -> rushlight::Result<Vec<Vec<u8>>> {
    let (code, random) = (&link(tables), &mut Rng::with_seed(0));
    let memory = tables.bank_sizes.iter().map(|&size| AlignedVec::zeroed(size).unwrap());
    let mut memory = Vec::from_iter(memory);
    let banks = &mut Vec::from_iter(memory.iter_mut().map(|bank| &mut **bank));
    let (mut progress, mut found) = (Progress::NEW, Vec::new());
    for suite in Bundle::parse(bundle)?.suites() {
        let suite = suite?;
        let number = program.methods().position(|it| it.name() == suite.method()).unwrap();
        let method = program.method(suite.method())?;
        for case in suite.cases() {
            let (case, mut rows) = (case?, None);
            let shared = banks.len() - usize::from(tables.has_state);
            banks[..shared].iter_mut().for_each(|bank| random.fill(bank));
            for (index, (value, port)) in case.inputs().zip(method.inputs()).enumerate() {
                let (Value::Tensor(value), ValueInfo::Tensor { info, .. }) = (value?, port) else {
                    panic!("a compiled model takes tensors")
                };
                let mut bytes = vec![0; info.byte_len()];
                value.copy_to(&mut bytes, info.dim_order());
                if index == 0 && tables.by_rows == Some(number) {
                    rows = Some(bytes);
                } else {
                    let lent = &mut Vec::from_iter(banks.iter_mut().map(|bank| &mut **bank));
                    progress.input(code, lent, number, index)?.copy_from_slice(&bytes);
                }
            }
            match rows.as_deref() {
                Some(mut rest) => {
                    while !rest.is_empty() {
                        let part = rest.split_off(..random.usize(1..200).min(rest.len())).unwrap();
                        let step = progress.push(code, banks, number, part)?;
                        assert_eq!(step == Step::Done, rest.is_empty());
                    }
                }
                None => {
                    while progress.advance(code, banks, number, random.usize(1..4))? == Step::More {
                    }
                }
            }
            let banks = Vec::from_iter(banks.iter().map(|bank| &**bank));
            for index in 0..case.outputs().len() {
                found.push(progress.output(code, &banks, number, index)?.to_vec());
            }
        }
    }
    Ok(found)
}

/// Why a bundle needs the interpreter, if it does; or else what is wrong.
fn check(listed: &Listed) -> Result<Option<String>, String> {
    let (bundle, data) = (read(&listed.file), listed.data.as_deref().map(read));
    let compiler = Compiler { data: data.as_deref(), ..Compiler::new(Isa::NATIVE) };
    let Prepared { program: bytes, engine, .. } = compiler.compile(&(*listed.program()).into())?;
    let tables = match engine {
        Engine::Compiled(tables) => tables,
        Engine::Interpreted { reason, .. } => return Ok(Some(reason)),
    };
    let program = &compiler.open(&bytes)?;
    let is_constant = |suite: rushlight::Result<rushlight::Suite<'_>>| {
        let method = program.method(suite.unwrap().method()).unwrap();
        method.instruction_count() == 0 && method.inputs().len() == 0
    };
    if Bundle::parse(&bundle).unwrap().suites().any(is_constant) {
        return Ok(Some("a case is for a constant".into()));
    }
    let expected = listed.outcomes(&bundle, &bytes, |_| Ok(())).map_err(|it| it.to_string())?;
    if let Some(mismatch) = expected.iter().find_map(|it| it.mismatch.clone()) {
        return Err(mismatch);
    }
    let found = outputs(&bundle, program, &tables).map_err(|it| it.to_string())?;
    let is_same = found.iter().eq(expected.iter().map(|it| &it.bytes));
    if is_same { Ok(None) } else { Err("the outputs differ".into()) }
}

/// Fails on any fault. Returns the bundles that need the interpreter, by name, with the reasons.
fn check_folder(folder: &Path, keep: fn(&Listed) -> bool) -> Vec<(String, String)> {
    let mut bundles = Listed::all_in(folder);
    bundles.retain(|listed| !listed.expects_refusal() && keep(listed));
    let (mut faults, mut interpreted) = (Vec::new(), Vec::new());
    for (listed, verdict) in bundles.iter().zip(map_in_parallel(&bundles, check)) {
        let name = listed.file.file_stem().unwrap().display().to_string();
        match verdict {
            Ok(reason) => interpreted.extend(reason.map(|reason| (name, reason))),
            Err(fault) => faults.push(format!("{name}: {fault}")),
        }
    }
    println!(
        "{}: {} of {} need the interpreter",
        folder.display(),
        interpreted.len(),
        bundles.len()
    );
    assert_eq!(faults.join("\n"), "");
    interpreted
}

#[test]
fn every_operator_of_fixed_shape_is_called_directly() {
    for folder in ["conformance", "onnx_nodes"] {
        for (name, reason) in check_folder(&fixture(folder), |_| true) {
            let is_expected =
                ["shape changes", "not a tensor", "scalars"].map(|it| reason.contains(it));
            assert!(is_expected.contains(&true), "{name}: {reason}");
        }
    }
}

#[test]
fn int8_programs_and_stored_files_are_compiled() {
    for folder in ["int8", "benchmark", "stored"] {
        let interpreted = check_folder(&fixture(folder), |_| true);
        assert!(interpreted.iter().all(|(name, _)| name.starts_with("scan")), "{interpreted:?}");
    }
}

#[test]
fn state_banks_and_methods_are_compiled_and_control_flow_is_not() {
    let interpreted = check_folder(&fixture("features"), |_| true);
    let is_dynamic = |name: &str| {
        let families =
            ["cond", "map", "scan", "dynamic", "data_dependent", "scalar_io", "constant"];
        families.iter().any(|family| name.starts_with(family))
    };
    assert!(interpreted.iter().all(|(name, _)| is_dynamic(name)), "{interpreted:?}");
    assert!(
        interpreted.iter().any(|(name, reason)| name == "cond" && reason.contains("control flow"))
    );
}

#[test]
fn random_networks_keep_their_bits_when_fed_by_rows() {
    for seed in 0..std::env::var("RUSHLIGHT_SEEDS").map_or(25, |count| count.parse().unwrap()) {
        let bundle = networks::random_bundle(seed);
        let given = Bundle::parse(&bundle).unwrap().program();
        let expected = Listed::default().outcomes(&bundle, given, |_| Ok(())).unwrap();
        let compiler = Compiler { by_rows: true, ..Compiler::new(Isa::NATIVE) };
        let Prepared { program: bytes, engine, .. } =
            compiler.compile(&given.into()).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
        let found = outputs(&bundle, &compiler.open(&bytes).unwrap(), engine.tables().unwrap());
        assert!(found.unwrap().iter().eq(expected.iter().map(|it| &it.bytes)), "seed {seed}");
    }
}

#[test]
#[ignore = "RUSHLIGHT_CORPUS names the folder that it reads"]
fn the_networks_of_a_corpus() {
    for folder in corpus_folders() {
        let is_network = |listed: &Listed| listed.tags.iter().any(|tag| tag == "network");
        check_folder(&folder, is_network).iter().for_each(|it| println!("{it:?}"));
    }
}
