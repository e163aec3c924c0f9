//! Bundles give the same outputs after `optimize`, for every goal, and need no more RAM.

use std::collections::HashSet;
use std::path::Path;

use rushlight::kernels::chain::Kind;
use rushlight::{Bundle, Isa, Program, Result, ops};
use rushlight_compiler::selection::chain_at;
use rushlight_compiler::{Error, Goal, Optimizer};
use rushlight_tests::{Listed, Outcome, corpus_folders, fixture, map_in_parallel, read};

const MODES: [(Goal, Isa); 7] = [
    (Goal::Portable, Isa::Dsp),
    (Goal::Balanced, Isa::Dsp),
    (Goal::Speed, Isa::Dsp),
    (Goal::Ram, Isa::Dsp),
    (Goal::Balanced, Isa::Helium),
    (Goal::Speed, Isa::Helium),
    (Goal::Ram, Isa::Helium),
];

fn outcomes(bundle: &[u8], listed: &Listed) -> Result<Vec<Outcome>> {
    listed.outcomes(bundle, Bundle::parse(bundle)?.program(), |_| Ok(()))
}

/// The RAM of a bundle in each mode, or what is wrong in one.
type Verdict = std::result::Result<[usize; MODES.len()], String>;

fn check(listed: &Listed) -> Verdict {
    let file = read(&listed.file);
    let before = outcomes(&file, listed).map_err(|error| format!("as exported: {error}"))?;
    let (mut ram, mut seen) = ([0; _], HashSet::new());
    for ((goal, isa), ram) in MODES.into_iter().zip(&mut ram) {
        let fault = |fault: &dyn std::fmt::Display| format!("{goal:?} on {isa:?}: {fault}");
        let optimized = match Optimizer::new(goal).isa(isa).optimize(&file) {
            Err(Error::NotPortable { operator, .. }) if operator.starts_with("rushlight::") => {
                continue;
            }
            optimized => optimized.map_err(|it| fault(&it))?,
        };
        *ram = optimized.after.ram;
        if goal != Goal::Speed && *ram > optimized.before.ram {
            return Err(fault(&"it needs more RAM"));
        }
        if !seen.insert(optimized.bytes.to_vec()) {
            continue;
        }
        let after = outcomes(&optimized.bytes, listed).map_err(|it| fault(&it))?;
        // Floats may round differently, unless only the memory plan is new.
        let is_same = |(old, new): (&Outcome, &Outcome)| {
            new.mismatch.is_none()
                && (old.bytes == new.bytes || goal != Goal::Portable && old.is_float)
        };
        if after.len() != before.len() || !before.iter().zip(&after).all(is_same) {
            return Err(fault(&"the outputs differ"));
        }
    }
    Ok(ram)
}

/// Checks a folder, prints the RAM of its networks, and returns its faults.
fn check_folder(folder: &Path) -> Vec<String> {
    let mut bundles = Listed::all_in(folder);
    bundles.retain(|listed| !listed.expects_refusal());
    assert!(!bundles.is_empty());
    let (mut faults, mut ratios) = (Vec::new(), Vec::new());
    for (listed, verdict) in bundles.iter().zip(map_in_parallel(&bundles, check)) {
        match verdict {
            Ok(ram) if listed.tags.iter().any(|tag| tag == "network") => {
                let program = listed.program();
                let methods = Program::parse(&program).unwrap().methods();
                let planned = methods.map(|method| method.planned_bytes()).max().unwrap();
                println!("{planned:7} {ram:7?} {}", listed.file.file_stem().unwrap().display());
                ratios.push(ram.map(|ram| (planned as f64 / ram as f64).ln()));
            }
            Ok(_) => {}
            Err(fault) => faults.push(format!("{}: {fault}", listed.file.display())),
        }
    }
    if !ratios.is_empty() {
        println!("ExecuTorch's planned bytes over the RAM, geometric mean of {}:", ratios.len());
        for (index, (goal, isa)) in MODES.into_iter().enumerate() {
            let sum: f64 = ratios.iter().map(|ratios| ratios[index]).sum();
            println!("{:7.2} {goal:?} on {isa:?}", (sum / ratios.len() as f64).exp());
        }
    }
    println!("{}: {} bundles, {} faults", folder.display(), bundles.len(), faults.len());
    faults
}

fn check_fixtures(folder: &str) {
    assert_eq!(check_folder(&fixture(folder)).join("\n"), "");
}

#[test]
fn single_operators() {
    ["conformance", "int8", "onnx_nodes"].into_iter().for_each(check_fixtures);
}

#[test]
fn features_of_the_format() {
    check_fixtures("features");
}

#[test]
fn int8_networks() {
    check_fixtures("benchmark");
}

#[test]
#[ignore = "RUSHLIGHT_CORPUS names the folder that it reads"]
fn a_corpus() {
    let faults: Vec<_> = corpus_folders().iter().flat_map(|folder| check_folder(folder)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// What earlier releases wrote. These files are never made anew, and more may be added.
#[test]
fn stored_files_keep_their_outputs_and_cover_every_versioned_operator() {
    let is_versioned = |name: &&str| name.starts_with("rushlight::") && name.contains(".v");
    let mut uncovered: Vec<_> =
        ops::all().iter().map(|it| it.name()).filter(is_versioned).collect();
    for listed in Listed::all_in(&fixture("stored")) {
        let program = listed.program();
        assert_eq!(listed.fault(&program), None);
        for called in Program::parse(&program).unwrap().methods().flat_map(|it| it.operators()) {
            uncovered.retain(|name| !called.is(name));
        }
    }
    assert_eq!(uncovered, [""; 0], "store a file that calls each of these");
}

#[test]
fn stored_files_cover_every_kind_of_layer_and_every_flag() {
    let (mut uncovered, mut flags) = (Kind::ALL.to_vec(), 0);
    for listed in Listed::all_in(&fixture("stored")) {
        let bytes = listed.program();
        let program = Program::parse(&bytes).unwrap();
        let method = program.methods().next().unwrap();
        for chain in
            (0..method.instruction_count()).filter_map(|at| chain_at(&program, &method, at))
        {
            uncovered.retain(|&kind| chain.kinds().all(|it| it != kind));
            flags = chain.layers().iter().fold(flags, |flags, layer| flags | layer.flags);
        }
    }
    assert_eq!((uncovered, flags), (Vec::new(), 63), "store a file with each of these");
}

#[test]
fn stored_files_become_chains_with_the_same_outputs() {
    for listed in Listed::all_in(&fixture("stored")) {
        for (goal, isa) in MODES.into_iter().filter(|&(goal, _)| goal != Goal::Portable) {
            let bytes = Optimizer::new(goal).isa(isa).optimize(&listed.program()).unwrap().bytes;
            assert_eq!(listed.fault(&bytes), None, "{goal:?} on {isa:?}");
            let called = Program::parse(&bytes).unwrap().methods().flat_map(|it| it.operators());
            for name in called.map(|name| name.to_string()) {
                let is_old =
                    ["packed_", "folded_", "linear_chain"].iter().any(|it| name.contains(it));
                assert!(!is_old, "{} keeps {name}", listed.file.display());
            }
        }
    }
}
