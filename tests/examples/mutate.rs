//! Writes the files that `scripts/fuzz`, `scripts/damage` and `scripts/corpus` run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Parser;
use fastrand::Rng;
use rushlight::Bundle;
use rushlight_tests::untrusted::{damage, random_edit, seeds};
use rushlight_tests::{Listed, read};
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
    /// Fixtures with wrong arguments, and their manifest
    Edited { output: PathBuf, first: u64, count: u64 },
}

fn main() -> io::Result<()> {
    match Command::parse() {
        Command::Seeds { output } => write_seeds(&output),
        Command::Damaged { output, first, count, folders } => {
            let bundles: Vec<_> = folders.iter().flat_map(|it| Listed::all_in(it)).collect();
            write_set(&output, first..first + count, |rng| {
                let listed = rng.choice(&bundles).expect("the manifests list a bundle");
                let (bundle, data) = (read(&listed.file), listed.data.as_deref().map(read));
                match data {
                    Some(data) if rng.bool() => (bundle.to_vec(), Some(damage(&data, rng))),
                    _ => (damage(&bundle, rng), data.map(|data| data.to_vec())),
                }
            })
        }
        Command::Edited { output, first, count } => {
            let seeds = Vec::from_iter(seeds());
            write_set(&output, first..first + count, |rng| {
                (random_edit(&seeds, rng).to_vec(), None)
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
    numbers: std::ops::Range<u64>,
    make: impl Fn(&mut Rng) -> (Vec<u8>, Option<Vec<u8>>),
) -> io::Result<()> {
    let mut manifest = String::new();
    for number in numbers {
        let (bundle, data) = make(&mut Rng::with_seed(number));
        let (file, weights) = (format!("{number}.bpte"), format!("{number}.ptd"));
        write(output, &file, &bundle)?;
        data.iter().try_for_each(|data| write(output, &weights, data))?;
        manifest += &format!("{}\n", json!({ "file": file, "data": data.map(|_| weights) }));
    }
    write(output, "manifest.jsonl", manifest.as_bytes())
}

fn write_seeds(output: &Path) -> io::Result<()> {
    for (number, seed) in seeds().iter().enumerate() {
        let add =
            |target, bytes: &[u8]| write(&output.join(target), &format!("seed-{number}"), bytes);
        // The first bytes of these choices name the seed, and the rest are any edits.
        let mut choices = [0; 32];
        Rng::with_seed(number as u64).fill(&mut choices);
        choices[..2].copy_from_slice(&(number as u16).to_be_bytes());
        add("arguments", &choices)?;
        add("bundle", seed.bundle())?;
        add("program", Bundle::parse(seed.bundle()).unwrap().program())?;
        if seed.is_network() {
            add("optimize", seed.bundle())?;
            write(&output.join("optimize"), &format!("edits-{number}"), &choices)?;
        }
        seed.listed.data.iter().try_for_each(|data| add("weights", &read(data)))?;
    }
    Ok(())
}
