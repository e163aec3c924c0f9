//! `rushlight optimize`: rewrites a model to need less RAM or less time.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use rushlight_compiler::{Goal, Optimized, Optimizer};

use super::Status;
use crate::board::Board;
use crate::files::{check_not_input, write_file};
use crate::model::ModelFiles;
use crate::output::{grouped, spinner};

#[derive(Args)]
pub struct Optimize {
    #[command(flatten)]
    files: ModelFiles,
    /// Where to write the result; a bundle stays a bundle
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The board that RAM is counted and weights are packed for
    #[arg(long, value_name = "B", default_value = "m4")]
    board: Board,
    /// What to spend flash on [default: less RAM where that is next to free]
    #[arg(long = "for", value_name = "GOAL")]
    aim: Option<Aim>,
    /// Only plan memory anew, so that ExecuTorch still runs the result
    #[arg(long, conflicts_with = "aim")]
    portable: bool,
    /// A memory for tensors; repeat it for each, fastest first
    #[arg(long = "bank", value_name = "NAME=BYTES", value_parser = parse_bank)]
    banks: Vec<(String, u64)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Aim {
    /// Pack weights for the board's instruction set
    Speed,
    /// Run chains of layers row by row
    Ram,
}

fn parse_bank(text: &str) -> Result<(String, u64)> {
    let (name, bytes) = text.split_once('=').context("a bank is NAME=BYTES, such as dtcm=65536")?;
    Ok((name.to_owned(), bytes.parse().context("its size is not a whole number of bytes")?))
}

impl Optimize {
    pub fn run(self) -> Result<Status> {
        // The result is the same model, so it may take the model's own place.
        check_not_input(&self.output, self.files.data.as_deref())?;
        let optimized = self.optimize()?;
        write_file(&self.output, &optimized.bytes)?;

        let (out, Optimized { before, after, banks, .. }) = (&mut io::stdout(), optimized);
        let ram = format!("RAM on {}", self.board);
        for (label, before, after) in
            [(&*ram, before.ram, after.ram), ("program", before.file, after.file)]
        {
            let percent = 100.0 * (after as f64 - before as f64) / before.max(1) as f64;
            let [before, after] = [before, after].map(|bytes| grouped(bytes as u64));
            writeln!(out, "{label}: {before} -> {after} bytes ({percent:+.0}%)")?;
        }
        for (((name, capacity), used), id) in self.banks.iter().zip(banks).zip(1..) {
            writeln!(out, "bank {id} ({name}): {} of {} bytes", grouped(used), grouped(*capacity))?;
        }
        Ok(Status::Done)
    }

    fn optimize(&self) -> Result<Optimized> {
        let model = self.files.open()?;
        // This names all that is missing at once.
        model.arena_size(self.board.isa).with_context(|| self.files.name())?;
        let goal = match self.aim {
            Some(Aim::Speed) => Goal::Speed,
            Some(Aim::Ram) => Goal::Ram,
            None if self.portable => Goal::Portable,
            None => Goal::Balanced,
        };
        let optimizer = Optimizer::new(goal).isa(self.board.isa);
        let optimizer = self.banks.iter().fold(optimizer, |it, &(_, bytes)| it.bank(bytes));
        let _progress = spinner("optimizing".to_owned());
        optimizer.optimize(model.file_bytes()).with_context(|| self.files.name())
    }
}
