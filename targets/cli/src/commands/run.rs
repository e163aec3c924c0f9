//! `rushlight run`: executes one method once.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use rushlight::MethodInfo;
use rushlight_compiler::selection::Selection;

use super::status::Status;
use crate::engine::{Placement, Stepped, Watcher};
use crate::inputs::{self, InputFile, RawOrder};
use crate::instruction::instruction_name;
use crate::model::{self, Model, ModelFiles};
use crate::origin::Origins;
use crate::output::spinner;
use crate::results::{Contents, ResultFolder};
use crate::saturation;
use crate::value::Owned;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    files: ModelFiles,
    #[command(flatten)]
    call: CallArguments,
    /// Write the outputs there, as output_0.npy, output_1.npy, ...
    #[arg(long, value_name = "D")]
    output_dir: Option<PathBuf>,
    /// Write every instruction's results there, as STEP_OPERATOR_RESULT.npy
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Say which tensors of a quantized model the inputs drive beyond their ranges
    #[arg(long)]
    saturation: bool,
    #[command(flatten)]
    placement: Placement,
}

/// The flags that say what is executed.
#[derive(Args)]
pub struct CallArguments {
    /// An input, as .npy, .npz, .npz:NAME, .bin or .raw; give each, in order [default: a bundle's
    /// first case]
    #[arg(long = "input", value_name = "X.npy")]
    inputs: Vec<InputFile>,
    /// How a .bin or .raw input is ordered, where the input is not row-major
    #[arg(long, value_name = "ORDER")]
    raw_order: Option<RawOrder>,
    /// The method [default: that of a bundle's first case, or forward]
    #[arg(long, value_name = "M")]
    method: Option<String>,
}

impl CallArguments {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().map(|file| &*file.path)
    }

    pub fn method<'a>(&self, model: &'a Model) -> Result<MethodInfo<'a>> {
        model.method(self.method.as_deref())
    }

    /// The inputs from the flags, or else from the bundle; `None` if neither has any.
    pub fn inputs(&self, model: &Model, method: &MethodInfo<'_>) -> Result<Option<Vec<Owned>>> {
        if self.inputs.is_empty() {
            let case = model.first_case(Some(method.name()))?;
            return case.map(|(_, case)| model::inputs(&case, method)).transpose();
        }
        inputs::read(&self.inputs, self.raw_order, &model.program(), method).map(Some)
    }

    /// As [`inputs`](Self::inputs), or else zeros, and the numbers that the method was exported with.
    pub fn inputs_or_zeros(&self, model: &Model, method: &MethodInfo<'_>) -> Result<Vec<Owned>> {
        let zeros = || method.inputs().map(Owned::placeholder).collect();
        Ok(self.inputs(model, method)?.unwrap_or_else(zeros))
    }
}

impl Run {
    pub fn run(self) -> Result<Status> {
        let model = self.placement.adapt(self.files.open()?).with_context(|| self.files.name())?;
        let output_dir = self.result_folder(self.output_dir.as_deref(), Contents::Outputs)?;
        let dump = self.result_folder(self.dump.as_deref(), Contents::Steps)?;
        let outputs = self.execute(&model, dump).with_context(|| self.files.name())?;
        if let Some(folder) = output_dir {
            folder.clear()?;
            folder.save_outputs(&outputs)?;
        }
        for (index, output) in outputs.iter().enumerate() {
            writeln!(io::stdout(), "output {index}: {output}")?;
            if let Some(index) = output.to_array().and_then(|scores| scores.largest()) {
                writeln!(io::stdout(), "largest at index {index}")?;
            }
        }
        if self.saturation {
            let method = self.call.method(&model)?;
            let inputs = self.call.inputs(&model, &method)?.unwrap_or_default();
            saturation::print(&model, &method, &inputs).with_context(|| self.files.name())?;
        }
        Ok(Status::Done)
    }

    fn result_folder<'a>(
        &self,
        path: Option<&'a Path>,
        contents: Contents,
    ) -> Result<Option<ResultFolder<'a>>> {
        let inputs: Vec<_> = self.files.paths().chain(self.call.paths()).collect();
        path.map(|path| ResultFolder::new(path, contents, &inputs)).transpose()
    }

    fn execute(&self, model: &Arc<Model>, dump: Option<ResultFolder<'_>>) -> Result<Vec<Owned>> {
        self.placement.admit(model)?;
        let method = self.call.method(model)?;
        let inputs = self.call.inputs(model, &method)?.unwrap_or_default();
        model::check_input_count(inputs.len(), &method).context("give each input with --input")?;
        let mut engine = self.placement.engine(Selection::of(&model.program()))?;

        let (mut steps, mut saved) = (0.., Ok(()));
        let mut origins = Origins::new(model.program(), method);
        let mut save = |Stepped { index, results, .. }| {
            if let (Some(folder), Some(step), Ok(())) = (&dump, steps.next(), &saved) {
                let (name, origin) = (instruction_name(&method, index), origins.of_next(index));
                saved = folder.save_step(step, &name, &origin, &results);
            }
        };
        let watcher = dump.is_some().then_some(&mut save as Watcher<'_>);
        let progress = spinner("running".to_owned());
        engine.load(model)?;
        dump.iter().try_for_each(ResultFolder::clear)?;
        let outputs = engine.call(method.name(), inputs, watcher)?.outputs;
        drop(progress);
        if let Some(gpu_use) = engine.take_gpu_use() {
            eprintln!("{gpu_use}");
        }
        saved.map(|()| outputs)
    }
}
