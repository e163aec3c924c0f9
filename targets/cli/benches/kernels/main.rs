//! The kernel benchmark, on the emulated Cortex-M4: single operators beside ExecuTorch's recorded
//! figures, and how the sorting kernels grow. `scripts/benchmark-kernels` runs it.
//!
//! Every figure is deterministic, so it fails when one misses its limit.

mod programs;

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use programs::{Input, SORTING};

/// How many times fewer instructions than ExecuTorch each operator takes, and all in the mean.
const LEAST_RATIO: f64 = 2.0;
const LEAST_MEAN_RATIO: f64 = 6.0;
/// The two sizes at which growth is measured.
const SIZES: [i32; 2] = [1_000, 10_000];

#[derive(Deserialize)]
struct Figures {
    instructions: u64,
    cycles: u64,
}

fn main() -> Result<()> {
    let operators = programs::single_operators();
    let growth = || SORTING.iter().flat_map(|kernel| Input::ALL.map(|input| (kernel, input)));
    let sized = growth().flat_map(|((_, program), input)| SIZES.map(|size| program(input, size)));
    let all = operators.iter().map(|(.., program)| program.clone()).chain(sized);
    let figures = measure(all)?;
    let (single, pairs) = figures.split_at(operators.len());
    let mut faults = Vec::new();

    println!("| Operator | ExecuTorch | Rushlight | Ratio | Cycles |\n|---|--:|--:|--:|--:|");
    let mut product = 1.0;
    for ((name, peer, _), figures) in operators.iter().zip(single) {
        let ratio = *peer as f64 / figures.instructions as f64;
        let [peer, ours, cycles] = [*peer, figures.instructions, figures.cycles].map(HumanCount);
        println!("| {name} | {peer} | {ours} | {ratio:.1} | {cycles} |");
        faults.extend((ratio < LEAST_RATIO).then(|| format!("{name}: under {LEAST_RATIO}")));
        product *= ratio;
    }
    let mean = product.powf(1.0 / operators.len() as f64);
    println!("| Geometric mean | | | {mean:.1} | |\n");
    faults.extend((mean < LEAST_MEAN_RATIO).then(|| format!("mean: under {LEAST_MEAN_RATIO}")));

    let [small, large] = SIZES.map(f64::from);
    let limit = large * large.ln() / (small * small.ln());
    let [small, large] = SIZES.map(|size| HumanCount(size as u64));
    println!("| Kernel | Input | n = {small} | n = {large} | Growth |\n|---|---|--:|--:|--:|");
    for (((name, _), input), [small, large]) in growth().zip(pairs.as_chunks().0) {
        let factor = large.instructions as f64 / small.instructions as f64;
        let [small, large] = [small, large].map(|figures| HumanCount(figures.instructions));
        println!("| {name} | {} | {small} | {large} | {factor:.1} |", input.name());
        faults.extend((factor > limit).then(|| format!("{name}, {}: over n log n", input.name())));
    }
    println!("\nFigures are instructions under QEMU. n log n grows by {limit:.1}.");
    ensure!(faults.is_empty(), "the check failed:\n{}", faults.join("\n"));
    Ok(())
}

/// Runs the programs in one image, which must give the host's outputs bit for bit.
fn measure(programs: impl Iterator<Item = programs::Benchmark>) -> Result<Vec<Figures>> {
    let (folder, mut manifest) = (TempDir::new()?, String::new());
    for (number, program) in programs.enumerate() {
        let file = format!("{number}.bpte");
        fs::write(folder.path().join(&file), &*program.bundle()?)?;
        manifest += &format!("{}\n", json!({ "file": file, "rtol": 0, "atol": 0 }));
    }
    fs::write(folder.path().join("manifest.jsonl"), manifest)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_rushlight"));
    command.args(["measure", "--json", "--timeout", "3600", "--board", "m4"]).arg(folder.path());
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()?)
}
