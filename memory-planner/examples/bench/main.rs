//! Times the planner on generated problems, and on the CSV problems of a folder.
//!
//! Exits with status 1 if a problem of the folder does not fit, or a time limit is missed.

#[path = "../../tests/planner/networks.rs"]
mod networks;
#[path = "../pack/table.rs"]
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use networks::{Network, chain_optimum, drifting_layers, layers};
use rushlight_planner::{Bank, Effort, Error, Placement, Plan, Problem, plan};

const SEARCH_LIMIT: Duration = Duration::from_secs(60);
const HEURISTIC_LIMIT: Duration = Duration::from_secs(2);

/// Times the memory planner.
#[derive(Parser)]
struct Arguments {
    /// A folder of CSV problems, in the format of the `pack` example.
    folder: Option<PathBuf>,
    /// The bytes in which each problem of the folder must fit.
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    capacity: u64,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let mut passed = heuristic()?;
    networks()?;
    if let Some(folder) = &arguments.folder {
        passed &= files(folder, arguments.capacity)?;
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn timed(network: &Network, bank: Bank, effort: Effort) -> (Result<Plan, Error>, Duration) {
    let banks = [bank];
    let problem =
        Problem::new(&network.buffers).with_overlaps(&network.overlaps).with_banks(&banks);
    let mut workspace = vec![0; problem.workspace_len(effort)];
    let mut placements = vec![Placement::default(); network.buffers.len()];
    let start = Instant::now();
    let result = plan(&problem, effort, &mut workspace, &mut placements);
    (result, start.elapsed())
}

fn heuristic() -> Result<bool> {
    println!(
        "| 10,000 buffers, lifetimes up to | Lower bound | Heuristic | Seconds |\n|--:|--:|--:|--:|"
    );
    let mut passed = true;
    for longest in [20, 200, 2000, 20_000] {
        let network = Network::scattered(&mut Rng::with_seed(1), 10_000, longest);
        let (plan, time) = timed(&network, Bank::UNBOUNDED, Effort::HEURISTIC);
        let plan = plan?;
        println!(
            "| {longest} | {} | {} | {:.2} |",
            plan.lower_bound(),
            plan.total(),
            time.as_secs_f64()
        );
        passed &= time <= HEURISTIC_LIMIT;
    }
    Ok(passed)
}

fn networks() -> Result<()> {
    println!("\n| Network | Buffers | Lower bound | Optimum | Heuristic | Search | Seconds |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut cases = Vec::new();
    for count in [100, 3000] {
        let rng = || Rng::with_seed(2);
        let chains = [
            ("chain, forwards", layers(&mut rng(), count, false)),
            ("chain, both ways", layers(&mut rng(), count, true)),
            ("chain, drifting", drifting_layers(&mut rng(), count)),
        ];
        cases.extend(chains.map(|(name, layers)| {
            (name, Network::chain(&layers), chain_optimum(&layers).to_string())
        }));
        cases.push((
            "residual blocks",
            Network::residual(&mut rng(), count as u32 / 7),
            "unknown".to_owned(),
        ));
    }
    for (name, network, optimum) in cases {
        let quick = timed(&network, Bank::UNBOUNDED, Effort::HEURISTIC).0?;
        let (plan, time) = timed(&network, Bank::UNBOUNDED, Effort::DEFAULT);
        println!(
            "| {name} | {} | {} | {optimum} | {} | {} | {:.3} |",
            network.buffers.len(),
            quick.lower_bound(),
            quick.total(),
            plan?.total(),
            time.as_secs_f64()
        );
    }
    Ok(())
}

fn files(folder: &Path, capacity: u64) -> Result<bool> {
    let entries = folder.read_dir().with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
    });
    paths.sort();
    ensure!(!paths.is_empty(), "{} holds no CSV file", folder.display());

    println!("\n| File | Buffers | Lower bound | Heuristic | Search | Seconds |");
    println!("|---|--:|--:|--:|--:|--:|");
    let mut passed = true;
    for path in paths {
        let network = Network { buffers: table::read(&path)?, overlaps: Vec::new() };
        let quick = timed(&network, Bank::UNBOUNDED, Effort::HEURISTIC).0?;
        let (plan, time) = timed(&network, Bank::new(capacity), Effort::THOROUGH.until_it_fits());
        println!(
            "| {} | {} | {} | {} | {} | {:.2} |",
            path.file_stem().unwrap_or_default().display(),
            network.buffers.len(),
            quick.lower_bound(),
            quick.total(),
            plan.map_or_else(|error| error.to_string(), |plan| plan.total().to_string()),
            time.as_secs_f64()
        );
        passed &= plan.is_ok() && time <= SEARCH_LIMIT;
    }
    Ok(passed)
}
