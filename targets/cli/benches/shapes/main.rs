//! The sweep for cliffs: single int8 layers of many shapes on emulated boards, as exported and after
//! `optimize`. `scripts/benchmark-shapes` runs it.
//!
//! It lists each layer that takes over twice as long for a MAC as a neighbour does, or longer than
//! CMSIS-NN would on the cores with DSP or Helium instructions.

#[path = "../calls/mod.rs"]
mod calls;
#[path = "../command/mod.rs"]
mod command;
mod layer;
mod peer;
mod series;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::HumanCount;
use rushlight_compiler::{AlignedBytes, Goal, Isa, Optimizer};
use serde::Deserialize;

use layer::Layer;
use series::Series;

/// A layer is a cliff if a MAC takes this many times as long as in a neighbour.
const CLIFF: f64 = 2.0;

const BOARDS: [(&str, Isa); 8] = [
    ("m4", Isa::Dsp),
    ("m7", Isa::Dsp),
    ("m33", Isa::Dsp),
    ("m55", Isa::Helium),
    ("m0plus", Isa::Armv6m),
    ("m3", Isa::Armv7m),
    ("rv32", Isa::Rv32),
    ("rv32v", Isa::Rv32Vector),
];

#[derive(Parser)]
#[command(name = "scripts/benchmark-shapes")]
struct Arguments {
    /// Only the series whose names contain this, such as "depthwise, stride"
    #[arg(default_value = "")]
    filter: String,
    #[arg(long, value_delimiter = ',', default_value = "m4,m55", value_parser = BOARDS.map(|(name, _)| name))]
    board: Vec<String>,
    /// The file as exported, or after `optimize` for this
    #[arg(long, value_delimiter = ',', default_value = "stock,default", value_parser = ["stock", "default", "speed"])]
    variant: Vec<String>,
    /// List every layer, and not only the slow ones
    #[arg(long)]
    all: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Deserialize)]
struct Figures {
    instructions: u64,
    /// RISC-V has no estimate of them.
    cycles: Option<u64>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut all = series::all();
    all.retain(|series| series.name.contains(&arguments.filter));
    ensure!(!all.is_empty(), "no series has {:?} in its name", arguments.filter);

    for board in &arguments.board {
        let &(_, isa) = BOARDS.iter().find(|(name, _)| name == board).context("no such board")?;
        let layers = all.iter().flat_map(|series| &series.layers);
        let bundles = layers.map(|(_, layer)| layer.bundle(isa == Isa::Helium));
        let bundles = bundles.collect::<Result<Vec<_>>>()?;
        let variants = arguments
            .variant
            .iter()
            .flat_map(|variant| bundles.iter().map(move |bundle| in_variant(bundle, variant, isa)));
        let figures: Vec<Figures> = calls::measure(board, variants)?;
        for (variant, figures) in arguments.variant.iter().zip(figures.chunks(bundles.len())) {
            let unit = if figures[0].cycles.is_some() { "Cycles" } else { "Instructions" };
            println!(
                "| {board}, {variant} | | {unit} | A MAC | Over a neighbour | Over CMSIS-NN |"
            );
            println!("|---|---|--:|--:|--:|--:|");
            let mut figures = figures.iter();
            let slow = all.iter().map(|series| {
                let own = figures.by_ref().take(series.layers.len());
                print(
                    series,
                    &Vec::from_iter(own.map(|it| it.cycles.unwrap_or(it.instructions))),
                    isa,
                    arguments.all,
                )
            });
            println!("\n{} of {} layers are slow.\n", slow.sum::<usize>(), bundles.len());
        }
    }
    println!("Cycles are estimated under QEMU, and CMSIS-NN's come from a model of it.");
    Ok(())
}

fn in_variant(stock: &AlignedBytes, variant: &str, isa: Isa) -> Result<AlignedBytes> {
    let goal = match variant {
        "stock" => return Ok(stock.clone()),
        "speed" => Goal::Speed,
        _ => Goal::Balanced,
    };
    Ok(Optimizer::new(goal).isa(isa).optimize(stock)?.bytes)
}

/// Prints the slow layers of a series, or `all`, and returns how many are slow.
fn print(series: &Series, cycles: &[u64], isa: Isa, all: bool) -> usize {
    let over_neighbours = |at: usize, macs: fn(&Layer) -> i32| {
        let pace =
            |at: usize| Some(*cycles.get(at)? as f64 / f64::from(macs(&series.layers[at].1)));
        let neighbours = [at.checked_sub(1).and_then(pace), pace(at + 1)];
        pace(at).unwrap_or(0.0) / neighbours.into_iter().flatten().fold(f64::INFINITY, f64::min)
    };
    let mut slow = 0;
    for (at, ((value, layer), &cycles)) in series.layers.iter().zip(cycles).enumerate() {
        let own = cycles as f64 / f64::from(layer.macs());
        // A neighbour is not quick just because some of its taps only ever see padding.
        let over_neighbour =
            over_neighbours(at, Layer::macs).min(over_neighbours(at, Layer::live_macs));
        let over_peer = matches!(isa, Isa::Dsp | Isa::Helium)
            .then(|| cycles as f64 / peer::cycles(layer, isa == Isa::Helium));
        let is_slow = over_neighbour > CLIFF || over_peer.is_some_and(|ratio| ratio > 1.0);
        if is_slow || all {
            let cell = |ratio: f64, limit| match ratio > limit {
                true => format!("**{ratio:.2}**"),
                false => format!("{ratio:.2}"),
            };
            let (cliff, peer) = (
                cell(over_neighbour, CLIFF),
                over_peer.map_or(String::new(), |ratio| cell(ratio, 1.0)),
            );
            let (name, cycles) = (&series.name, HumanCount(cycles));
            println!("| {name} | {value} | {cycles} | {own:.2} | {cliff} | {peer} |");
        }
        slow += usize::from(is_slow);
    }
    slow
}
