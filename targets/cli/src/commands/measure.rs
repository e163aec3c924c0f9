//! `rushlight measure`: what one inference takes on a board, for many models with one build.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::status::Status;
use crate::cases::Bundles;
use crate::engine::Failure;
use crate::measurement::{Figures, Measurement};
use crate::output::{grouped, print_json, printable, progress_bar};
use crate::wait_states::WaitStates;

#[derive(Args)]
pub struct Measure {
    #[command(flatten)]
    bundles: Bundles,
    /// Optimize and compile each model first, as firmware does, and count its code too
    #[arg(long, conflicts_with_all = ["gdb", "as_is"])]
    compiled: bool,
    #[command(flatten)]
    wait_states: WaitStates,
    /// Print a line of JSON for each file
    #[arg(long)]
    json: bool,
    /// Add the terms of the optimizer's estimate, for scripts/fit-costs
    #[arg(long, hide = true, requires = "json")]
    sample: bool,
}

impl Measure {
    pub fn run(mut self) -> Result<Status> {
        self.wait_states.apply(&mut self.bundles.placement)?;
        let board =
            self.bundles.placement.device()?.context("name a board to measure on with --board")?;
        let entries = self.bundles.entries()?;
        let mut all =
            Measurement::new(&self.bundles, board, self.sample).start(&entries, self.compiled)?;
        if !self.json {
            let titles = ["instructions", "cycles", "MACs", "RAM", "stack", "code"];
            self.print_row(titles.map(str::to_owned), "file")?;
        }
        let (progress, mut status) = (progress_bar(entries.len()), Status::Done);
        let mut counted_by = None;
        for entry in progress.wrap_iter(entries.iter()) {
            progress.set_message(printable(&entry.name));
            match all.next().expect("each entry has a result") {
                Ok(figures) => {
                    counted_by = figures.counter;
                    progress.suspend(|| self.print(&figures))?;
                }
                Err(failure) => {
                    let line = printable(&format!("{}: {failure}", entry.name));
                    progress.suspend(|| eprintln!("{line}"));
                    let refused =
                        matches!(failure, Failure::Refused(_)) && status != Status::CheckFailed;
                    status = if refused { Status::Refused } else { Status::CheckFailed };
                }
            }
        }
        if let (Some(counter), false) = (counted_by, self.json) {
            progress.suspend(|| {
                writeln!(io::stdout(), "Cycles are counted by the chip's {counter}.")
            })?;
        }
        Ok(status)
    }

    fn print(&self, figures: &Figures) -> io::Result<()> {
        if self.json {
            return print_json(figures);
        }
        let Figures { cost, macs, ram_bytes, stack_bytes, code_bytes, .. } = *figures;
        let cells = [
            cost.instructions,
            cost.cycles,
            Some(macs),
            Some(ram_bytes as u64),
            Some(stack_bytes.into()),
            code_bytes.map(|bytes| bytes as u64),
        ];
        self.print_row(cells.map(|cell| cell.map_or("-".to_owned(), grouped)), &figures.file)
    }

    fn print_row(&self, cells: [String; 6], file: &str) -> io::Result<()> {
        let ([instructions, cycles, macs, ram, stack, code], file) = (cells, printable(file));
        let code = if self.compiled { format!(" {code:>8}") } else { String::new() };
        let row = format!("{instructions:>13} {cycles:>13} {macs:>12} {ram:>9} {stack:>6}{code}");
        writeln!(io::stdout(), "{row}  {file}")
    }
}
