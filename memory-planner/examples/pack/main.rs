//! Packs the buffers of a CSV file, and prints one offset a line in the order of its rows.
//!
//! The peak and the lower bound go to standard error. The exit status is 1 if the buffers do not
//! fit, and 2 if the file is refused.

mod table;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use rushlight_planner::{Bank, Effort, Error, Placement, Problem, plan};

/// Packs buffers into one memory, and prints one offset a line.
#[derive(Parser)]
struct Arguments {
    /// A CSV file with the columns id, lower, upper and size, and optionally alignment.
    file: PathBuf,
    /// Stop at the first plan within so many bytes, rather than look for the smallest.
    #[arg(long, value_name = "BYTES")]
    capacity: Option<u64>,
    /// The most steps that the search may take; 0 runs the heuristic alone.
    #[arg(long, default_value_t = Effort::THOROUGH.steps())]
    steps: u64,
}

fn main() -> ExitCode {
    let Err(error) = pack(&Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::from(if error.downcast_ref().is_some_and(Error::is_out_of_memory) { 1 } else { 2 })
}

fn pack(arguments: &Arguments) -> Result<()> {
    let buffers = table::read(&arguments.file)?;
    let effort = Effort::search(arguments.steps);
    let (banks, effort) = match arguments.capacity {
        Some(capacity) => ([Bank::new(capacity)], effort.until_it_fits()),
        None => ([Bank::UNBOUNDED], effort),
    };
    let problem = Problem::new(&buffers).with_banks(&banks);
    let mut placements = vec![Placement::default(); buffers.len()];
    let plan =
        plan(&problem, effort, &mut vec![0; problem.workspace_len(effort)], &mut placements)?;

    let mut out = BufWriter::new(std::io::stdout().lock());
    for placement in placements {
        writeln!(out, "{}", placement.offset)?;
    }
    out.flush()?;
    eprintln!("peak {} bytes, lower bound {}", plan.total(), plan.lower_bound());
    Ok(())
}
