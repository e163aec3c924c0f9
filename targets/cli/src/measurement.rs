//! What `measure` finds for each model, on the interpreter or compiled, with no build for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rushlight_compiler::compile::{self, Tables, entries};
use rushlight_compiler::estimate::{Costs, Estimate};
use rushlight_compiler::selection::Selection;
use serde::Serialize;

use crate::board::compiled::feature;
use crate::board::compiled_runner::CompiledRunner;
use crate::board::{Board, qemu};
use crate::cases::Bundles;
use crate::compiling::Compiling;
use crate::cycles::Cost;
use crate::engine::{CompiledEngine, Details, Engine, Failure, Finished};
use crate::estimate::estimated_steps;
use crate::manifest::Entry;
use crate::model::Model;
use crate::output::progress_bar;
use crate::work;

#[derive(Serialize)]
pub struct Figures {
    pub file: String,
    #[serde(flatten)]
    pub cost: Cost,
    /// On a chip, what has counted the cycles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter: Option<&'static str>,
    /// What the optimizer expects of the cycles.
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate: Option<u64>,
    pub macs: u64,
    pub ram_bytes: usize,
    pub stack_bytes: u32,
    program_bytes: usize,
    /// Of a compiled model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    samples: Vec<Sample>,
}

/// For the fitter: a measurement, and the terms of its estimate.
#[derive(Serialize)]
struct Sample {
    #[serde(flatten)]
    cost: Cost,
    terms: Vec<(&'static str, &'static str, f64)>,
}

/// For the fitter, a compiled model runs by steps. It runs whole too, if it takes fewer instructions
/// than this: in a longer execution, starting and resuming would not show.
const SHORT: u64 = 20_000;

/// A model that is ready to run.
struct Subject {
    /// It has the case.
    given: Arc<Model>,
    /// The program that runs, or that the tables were made of.
    running: Arc<Model>,
    tables: Option<Tables>,
}

/// Some models, and the boards that are running for them.
pub struct Measurement<'a> {
    bundles: &'a Bundles,
    board: Board,
    /// Whether the fitter wants samples.
    samples: bool,
    interpreter: Option<Box<dyn Engine>>,
    /// One for each feature of the runtime.
    compiled: BTreeMap<Option<&'static str>, CompiledEngine>,
}

impl<'a> Measurement<'a> {
    pub fn new(bundles: &'a Bundles, board: Board, samples: bool) -> Self {
        Self { bundles, board, samples, interpreter: None, compiled: BTreeMap::new() }
    }

    /// Builds the images, and returns what measures each of the entries in turn.
    pub fn start(
        mut self,
        entries: &'a [Entry],
        compiles: bool,
    ) -> Result<impl Iterator<Item = Result<Figures, Failure>>> {
        let prepare = |entry| self.prepare(entry, compiles);
        let subjects =
            Vec::from_iter(progress_bar(entries.len()).wrap_iter(entries.iter()).map(prepare));
        let (mut selection, mut by_feature) = (None, BTreeMap::<_, Vec<_>>::new());
        for Subject { running, tables, .. } in subjects.iter().flatten() {
            match tables {
                Some(tables) => by_feature.entry(self.feature(tables)).or_default().push(tables),
                None => selection.get_or_insert_with(Selection::default).add(&running.program()),
            }
        }
        let placement = &self.bundles.placement;
        self.interpreter = selection.map(|it| placement.metered_engine(it)).transpose()?;
        for (feature, models) in by_feature {
            qemu::check_installed(self.board)?;
            let runner = CompiledRunner::build(self.board, &models, feature)?;
            self.compiled.insert(feature, CompiledEngine::new(placement.clone(), runner));
        }
        Ok(entries.iter().zip(subjects).map(move |(entry, it)| self.measure(entry, &it?)))
    }

    fn prepare(&self, entry: &Entry, compiles: bool) -> Result<Subject> {
        let given = self.bundles.open_with_case(entry)?;
        if !compiles {
            return Ok(Subject { running: Arc::clone(&given), given, tables: None });
        }
        let (bytes, engine) = Compiling::default().compile(&given, self.board.isa, &entry.name)?;
        let tables = if let compile::Engine::Compiled(it) = engine { Some(it) } else { None };
        Ok(Subject { running: Arc::new(given.with_program(bytes)?), given, tables })
    }

    /// The fitter's sweep has so many operators that it takes one image for all.
    fn feature(&self, tables: &Tables) -> Option<&'static str> {
        if self.samples { Some("full") } else { feature(tables) }
    }

    fn measure(&mut self, entry: &Entry, subject: &Subject) -> Result<Figures, Failure> {
        let (Subject { given, running, tables }, isa) = (subject, self.board.isa);
        let method = given.method(None)?;
        let costs = Costs { isa, is_compiled: tables.is_some(), keeps_terms: self.samples };
        let steps =
            estimated_steps(running.program_bytes(), &running.program(), method.name(), costs);
        let whole = steps.clone().map(|steps| steps.into_iter().sum::<Estimate>());

        let (finished, details) = self.run(entry, subject, self.samples)?;
        let mut samples = Vec::new();
        if let Some((steps, whole)) = steps.zip(whole.clone()).filter(|_| self.samples) {
            let mut add = |cost, it: Estimate| samples.push(Sample { cost, terms: it.terms });
            if details.costs.len() == 1 {
                add(finished.cost, whole);
            } else if details.costs.len() == steps.len() {
                for (index, (&cost, step)) in details.costs.iter().zip(steps).enumerate() {
                    add(cost, if index == 0 { step } else { step + costs.resuming() });
                }
                if finished.cost.instructions < Some(SHORT) {
                    add(self.run(entry, subject, false)?.0.cost, whole);
                }
            }
        }
        let code = |tables| self.compiled[&self.feature(tables)].runner.code_bytes(tables);
        Ok(Figures {
            file: entry.name.clone(),
            cost: finished.cost,
            counter: finished.counter,
            estimate: whole.map(|it| it.cycles()),
            macs: work::static_macs(given.program(), &method),
            ram_bytes: details.ram,
            stack_bytes: finished.stack.unwrap_or(0),
            program_bytes: tables
                .as_ref()
                .map_or(running.stored_len(), |it| size_of_val(&*it.words)),
            code_bytes: tables.as_ref().map(code).transpose()?,
            samples,
        })
    }

    /// Runs the first case in a new instance. Only a compiled model goes `by_steps`.
    fn run(
        &mut self,
        entry: &Entry,
        Subject { given, running, tables }: &Subject,
        by_steps: bool,
    ) -> Result<(Finished, Details), Failure> {
        const STARTED: &str = "it was started for this model";
        let Some(tables) = tables else {
            let engine = self.interpreter.as_mut().expect(STARTED);
            engine.load(running)?;
            let call = |method: &str, inputs| engine.call(method, inputs, None);
            let (_, finished) = self.bundles.check(entry, given, 1, call)?;
            let (ram, costs) = (running.arena_size(self.board.isa)?, vec![finished.cost]);
            return Ok((finished, Details { ram, costs }));
        };
        let (feature, methods) = (self.feature(tables), entries(&running.program()));
        let (engine, mut details) =
            (self.compiled.get_mut(&feature).expect(STARTED), Details::default());
        let (_, finished) = self.bundles.check(entry, given, 1, |name, inputs| {
            let method = methods.iter().find(|method| method.name == name);
            let method =
                method.context("its first case is for a method that only states a constant")?;
            let finished;
            (finished, details) = engine.call(tables, method, &inputs, by_steps)?;
            Ok(finished)
        })?;
        Ok((finished, details))
    }
}
