//! Writes the files that `scripts/fuzz`, `scripts/damage` and `scripts/mutate` run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Parser;
use fastrand::Rng;
use rushlight::{Bundle, Isa};
use rushlight_compiler::{Goal, Optimizer};
use rushlight_tests::networks::random_bundle;
use rushlight_tests::untrusted::{
    choices, damage, damage_chain, edited_with_outputs, seeds, without_checksum,
};
use rushlight_tests::{Listed, fixture, read};
use serde_json::json;

#[derive(Parser)]
enum Command {
    /// The first inputs of each fuzz target, in a folder of its name
    Seeds { output: PathBuf },
    /// Damaged copies of the bundles that some manifests list, and a manifest of the copies
    Damaged {
        output: PathBuf,
        /// Each copy's seed is its number
        first: u64,
        count: u64,
        #[arg(required = true)]
        folders: Vec<PathBuf>,
    },
    /// Fixtures with wrong arguments, half of them int8, that expect what the host gives
    Edited { output: PathBuf, first: u64, count: u64 },
    /// Random int8 networks, optimized for each goal in turn, that expect the stock operators' bits
    Networks {
        output: PathBuf,
        first: u64,
        count: u64,
        /// Optimize for Helium, not for the DSP extension
        #[arg(long)]
        helium: bool,
        /// Also write so many copies of each with a damaged chain
        #[arg(long, default_value_t = 0)]
        damaged: u64,
    },
}

fn main() -> io::Result<()> {
    match Command::parse() {
        Command::Seeds { output } => write_seeds(&output),
        Command::Damaged { output, first, count, folders } => {
            let bundles: Vec<_> = folders.iter().flat_map(|it| Listed::all_in(it)).collect();
            write_set(&output, "damaged", first..first + count, |rng| {
                let listed = rng.choice(&bundles).expect("the manifests list a bundle");
                let (bundle, data) = (read(&listed.file), listed.data.as_deref().map(read));
                match data {
                    Some(data) if rng.bool() => (bundle.to_vec(), Some(damage(&data, rng))),
                    _ => (damage(&bundle, rng), data.map(|data| data.to_vec())),
                }
            })
        }
        Command::Edited { output, first, count } => {
            let (int8, others): (Vec<_>, _) = seeds().iter().partition(|seed| seed.is_int8());
            write_set(&output, "edited", first..first + count, |rng| {
                let seeds = if rng.bool() { &int8 } else { &others };
                (edited_with_outputs(seeds, &choices(rng)).to_vec(), None)
            })
        }
        Command::Networks { output, first, count, helium, damaged } => {
            let optimized = |seed: u64| {
                let goal = [Goal::Balanced, Goal::Speed, Goal::Ram][seed as usize % 3];
                let isa = if helium { Isa::Helium } else { Isa::Dsp };
                // Every other one has its kernels by lot.
                let optimizer =
                    Optimizer::new(goal).isa(isa).draw_kernels((seed % 2 == 1).then_some(seed));
                optimizer.optimize(&random_bundle(seed)).unwrap().bytes
            };
            let bundles: Vec<_> = (first..first + count).map(optimized).collect();
            let mut each = bundles.iter();
            write_set(&output.join("networks"), "network", first..first + count, |_| {
                (each.next().unwrap().to_vec(), None)
            })?;
            let numbers = first * damaged..(first + count) * damaged;
            write_set(&output.join("chains"), "chain", numbers, |rng| {
                let bundle = rng.choice(&bundles).unwrap();
                (damage_chain(bundle, rng).unwrap_or_else(|| bundle.to_vec()), None)
            })
        }
    }
}

fn write(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(name), contents)
}

/// `make` gives a bundle, and perhaps its weights.
fn write_set(
    output: &Path,
    stem: &str,
    numbers: std::ops::Range<u64>,
    mut make: impl FnMut(&mut Rng) -> (Vec<u8>, Option<Vec<u8>>),
) -> io::Result<()> {
    let mut manifest = String::new();
    for number in numbers {
        let (bundle, data) = make(&mut Rng::with_seed(number));
        let (file, weights) = (format!("{stem}-{number}.bpte"), format!("{stem}-{number}.ptd"));
        write(output, &file, &bundle)?;
        data.iter().try_for_each(|data| write(output, &weights, data))?;
        manifest += &format!(
            "{}\n",
            json!({ "file": file, "data": data.map(|_| weights), "rtol": 0.01, "atol": 0.01 })
        );
    }
    write(output, "manifest.jsonl", manifest.as_bytes())
}

fn write_seeds(output: &Path) -> io::Result<()> {
    for (number, listed) in Listed::all_in(&fixture("tflite")).iter().enumerate() {
        write(&output.join("tflite"), &format!("seed-{number}"), &read(&listed.file))?;
    }
    for (number, seed) in seeds().iter().enumerate() {
        let add =
            |target, bytes: &[u8]| write(&output.join(target), &format!("seed-{number}"), bytes);
        // The first bytes of these choices name the seed, and the rest are any edits.
        let mut choices = choices(&mut Rng::with_seed(number as u64));
        choices[..2].copy_from_slice(&(number as u16).to_be_bytes());
        add("arguments", &choices)?;
        add("bundle", &without_checksum(seed.bundle()))?;
        add("program", &without_checksum(Bundle::parse(seed.bundle()).unwrap().program()))?;
        if seed.is_network() {
            add("optimize", &without_checksum(seed.bundle()))?;
            write(&output.join("optimize"), &format!("edits-{number}"), &choices)?;
        }
        seed.listed.data.iter().try_for_each(|data| add("weights", &read(data)))?;
    }
    Ok(())
}
