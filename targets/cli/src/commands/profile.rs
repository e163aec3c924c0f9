//! `rushlight profile`: executes a method one instruction at a time, and reports on each.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use rushlight_compiler::selection::Selection;

use super::run::CallArguments;
use super::status::Status;
use crate::engine::{Placement, Stepped};
use crate::files::{check_not_input, write_file};
use crate::model::{Model, ModelFiles};
use crate::output::{print_json, progress_bar};
use crate::profile::{Recorder, Report, page};
use crate::wait_states::WaitStates;

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    files: ModelFiles,
    #[command(flatten)]
    call: CallArguments,
    /// Also write one self-contained page, with a picture of the arena over time
    #[arg(long, value_name = "F")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    wait_states: WaitStates,
    #[command(flatten)]
    placement: Placement,
}

impl Profile {
    pub fn run(mut self) -> Result<Status> {
        self.wait_states.apply(&mut self.placement)?;
        if let Some(path) = &self.html {
            check_not_input(path, self.files.paths().chain(self.call.paths()))?;
        }
        let model = self.placement.adapt(self.files.open()?).with_context(|| self.files.name())?;
        let report = self.record(&model).with_context(|| self.files.name())?;
        if let Some(path) = &self.html {
            write_file(path, page::render(&report).as_bytes())?;
        }
        match self.json {
            true => print_json(&report)?,
            false => report.print(&mut io::stdout().lock())?,
        }
        Ok(Status::Done)
    }

    fn record(&self, model: &Arc<Model>) -> Result<Report> {
        let ram_bytes = self.placement.admit(model)?;
        let method = self.call.method(model)?;
        let inputs = self.call.inputs_or_zeros(model, &method)?;
        let mut engine = self.placement.metered_engine(Selection::of(&model.program()))?;

        let progress = progress_bar(method.instruction_count() as usize);
        let mut recorder = Recorder::new(model.program(), method, &inputs);
        engine.load(model)?;
        if self.placement.gpu.wanted {
            // The first execution compiles pipelines and sends the weights.
            engine.call(method.name(), inputs.clone(), None)?;
        }
        let mut watcher = |step: Stepped| {
            progress.set_position(step.index.into());
            recorder.record(&step);
        };
        let counter = engine.call(method.name(), inputs, Some(&mut watcher))?.counter;
        let adapter = engine.take_gpu_use().map(|gpu_use| gpu_use.adapter);
        Ok(recorder.finish(
            self.files.name(),
            self.placement.device()?,
            counter,
            adapter,
            ram_bytes,
        ))
    }
}
