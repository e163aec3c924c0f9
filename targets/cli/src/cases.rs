//! Runs the cases of bundles, and compares the outputs with those that they expect.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use rushlight::{Bundle, Case, Mismatch, Tolerance};
use rushlight_compiler::selection::Selection;

use crate::drawn_case::ensure_case;
use crate::engine::{Engine, Failure, Finished, Placement};
use crate::manifest::{Entry, Overrides};
use crate::model::{self, Model};
use crate::output::counted;
use crate::value::Owned;

/// The arguments that name bundles, and say where and how exactly they run.
#[derive(Args)]
pub struct Bundles {
    /// A folder with a manifest.jsonl, a model that one lists, or a bundle (.bpte)
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    pub placement: Placement,
}

impl Bundles {
    pub fn entries(&self) -> Result<Vec<Entry>> {
        Entry::all_at(&self.paths)
    }

    fn open(&self, entry: &Entry) -> Result<Arc<Model>> {
        self.placement.adapt(self.overrides.open(entry)?)
    }

    /// Likewise, with a drawn case if the model has none.
    pub fn open_with_case(&self, entry: &Entry) -> Result<Arc<Model>> {
        let model = self.overrides.open(entry)?;
        self.placement.admit(&model)?;
        self.placement.adapt(ensure_case(model)?)
    }

    /// An engine from `start`. A board's has the operators of all entries that can be loaded.
    pub fn engine(
        &self,
        entries: &[Entry],
        start: fn(&Placement, Selection) -> Result<Box<dyn Engine>>,
    ) -> Result<Box<dyn Engine>> {
        let listed = if self.placement.device()?.is_some() { entries } else { &[] };
        let models = listed.iter().filter_map(|entry| self.open(entry).ok());
        let mut selection = Selection::default();
        models
            .filter(|model| self.placement.admit(model).is_ok())
            .for_each(|model| selection.add(&model.program()));
        start(&self.placement, selection)
    }

    /// Runs all cases of `entry` in one instance, and returns how many there were.
    pub fn run(&self, engine: &mut dyn Engine, entry: &Entry) -> Result<usize, Failure> {
        let model = self.open(entry)?;
        model.bundle().context(
            "it is a program with no cases, not a bundle, and no manifest.jsonl names its cases",
        )?;
        engine.load(&model)?;
        let call = |method: &str, inputs| engine.call(method, inputs, None);
        Ok(self.check(entry, &model, usize::MAX, call)?.0)
    }

    /// Gives the first `limit` cases of `model` to `call`, which must return the expected outputs.
    /// Returns the number of cases, and how the last one ended.
    pub fn check(
        &self,
        entry: &Entry,
        model: &Model,
        limit: usize,
        mut call: impl FnMut(&str, Vec<Owned>) -> Result<Finished, Failure>,
    ) -> Result<(usize, Finished), Failure> {
        let (rtol, atol) = self.overrides.tolerances(entry);
        let damaged = |error| Failure::Refused(format!("a case is unreadable: {error}"));
        let (mut count, mut last) = (0, None);
        for suite in model.bundle().iter().flat_map(Bundle::suites) {
            let suite = suite.map_err(damaged)?;
            let method = model.method(Some(suite.method()))?;
            for (index, case) in suite.cases().take(limit - count).enumerate() {
                let (case, name) = (case.map_err(damaged)?, method.name());
                let finished = call(name, model::inputs(&case, &method)?)?;
                let mismatch = compare(&case, &finished.outputs, Tolerance::new(rtol, atol));
                if let Some(cause) = mismatch.map_err(damaged)? {
                    return Err(Failure::Failed(format!("method {name:?}, case {index}: {cause}")));
                }
                // The outputs of one case may be large, so they go before the next runs.
                (count, last) = (count + 1, Some(Finished { outputs: Vec::new(), ..finished }));
            }
        }
        Ok((count, last.ok_or_else(|| Failure::Refused("the bundle has no cases".to_owned()))?))
    }
}

/// The first way in which `outputs` differ from what `case` expects.
fn compare(
    case: &Case<'_>,
    outputs: &[Owned],
    tolerance: Tolerance,
) -> rushlight::Result<Option<String>> {
    if outputs.len() != case.outputs().len() {
        let (found, expected) = (counted(outputs.len(), "output"), case.outputs().len());
        return Ok(Some(format!("the method gave {found}, and the case expects {expected}")));
    }
    for (port, (expected, found)) in case.outputs().zip(outputs).enumerate() {
        let expected = expected?;
        let Err(mismatch) = tolerance.compare(&expected, &found.value()) else { continue };
        let describe = |value: &Owned| match (mismatch, value.to_array()) {
            (Mismatch::Element { index }, Some(array)) => array.element(index),
            _ => value.type_name(),
        };
        let (expected, found) = (describe(&expected.into()), describe(found));
        return Ok(Some(format!("output {port}: {mismatch}: expected {expected}, got {found}")));
    }
    Ok(None)
}
