//! `rushlight report`: checks some models on a real chip, and prints their cycles beside the estimates.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::status::Status;
use crate::board::Board;
use crate::board::chip::Chip;
use crate::drawn_case::ensure_case;
use crate::engine::Placement;
use crate::manifest::{Entry, Overrides};
use crate::output::{printable, progress_bar};
use crate::project::fit::AMPLE_FLASH;
use crate::project::folder::Folder;
use crate::project::frame::Frame;
use crate::project::report::{self, Subject};

#[derive(Args)]
pub struct Report {
    /// A folder with a manifest.jsonl, or a model. Without cases, it gets random inputs and the host's outputs
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The chip, such as RP2040, ESP32-S3 or STM32F411RE. This overwrites its flash
    #[arg(long, value_name = "NAME")]
    chip: Chip,
    /// The core to build for [default: the chip's]
    #[arg(long, value_name = "B")]
    board: Option<Board>,
    /// The folder for the firmware's project, which must be new or empty
    #[arg(short, long, value_name = "DIR", default_value = "report")]
    output: PathBuf,
    /// Depend on the crates of this checkout of Rushlight [default: on a copy in DIR/rushlight]
    #[arg(long, value_name = "PATH")]
    checkout: Option<PathBuf>,
}

impl Report {
    pub fn run(self) -> Result<Status> {
        let folder = Folder::new(&self.output)?;
        let frame =
            Frame::new(self.chip.device(self.board)?, Some(self.chip), self.checkout.as_deref())?;
        folder.write(&report::files(&frame, &self.subjects(&frame)?)?)?;
        eprintln!(
            "Wrote {}. `cargo run` there builds the firmware and {}.",
            folder.name,
            frame.effect()
        );

        let status = folder.cargo("run").status();
        Ok(match status.context("cargo is not on the PATH: install Rust from rustup.rs")?.code() {
            Some(0) => Status::Done,
            // It could not build the firmware, or start the tool that flashes it.
            Some(101) => Status::Refused,
            _ => Status::CheckFailed,
        })
    }

    /// The models that fit the chip together. Each other one is named, with the cause.
    fn subjects(&self, frame: &Frame<'_>) -> Result<Vec<Subject>> {
        let entries = Entry::all_at(&self.paths)?;
        let (progress, board) = (progress_bar(entries.len()), frame.board);
        let leave_out = |name: &str, error: anyhow::Error| {
            progress
                .suspend(|| eprintln!("{}", printable(&format!("{name} is left out: {error:#}"))));
        };
        let mut taken = AMPLE_FLASH.min(board.flash.len as usize / 3);
        let mut prepare = |entry: &Entry| {
            let model = self.overrides.open(entry)?;
            Placement::on_host().admit(&model)?;
            let model = ensure_case(model)?.laid_out_for(board.isa)?;
            let (plan, tolerances) =
                (frame.fit(&model, &entry.name, 0)?, self.overrides.tolerances(entry));
            let subject = Subject { name: entry.name.clone(), model, tolerances, plan };
            let stored = subject.stored()?;
            let left = board.flash.len as usize - taken;
            anyhow::ensure!(
                stored <= left,
                "it needs {stored} bytes of flash, and {left} are left beside the code"
            );
            taken += stored;
            Ok(subject)
        };
        let prepared = progress
            .wrap_iter(entries.iter())
            .filter_map(|entry| prepare(entry).map_err(|error| leave_out(&entry.name, error)).ok());
        let mut subjects = Vec::from_iter(prepared);

        // The models share their RAM, so each must leave the stack that the deepest needs. A new plan may be deeper still.
        loop {
            let stack = subjects.iter().map(|it| it.plan.stack).max().unwrap_or(0);
            subjects.retain_mut(|Subject { name, model, plan, .. }| {
                plan.stack = stack;
                frame
                    .room(plan)
                    .1
                    .or_else(|_| frame.fit(model, name, stack).map(|it| *plan = it))
                    .map_err(|error| leave_out(name, error))
                    .is_ok()
            });
            if subjects.iter().all(|it| it.plan.stack == stack) {
                return Ok(subjects);
            }
        }
    }
}
