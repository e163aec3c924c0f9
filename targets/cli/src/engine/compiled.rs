//! Runs compiled models on an emulated board: one image and one QEMU for all of them, started again
//! only after a crash or a hang.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use rushlight::{TensorRef, Value};
use rushlight_compiler::AlignedBytes;
use rushlight_compiler::compile::{Entry, Tables};

use super::emulator::EmulatorLink;
use super::interface::{Failure, Finished};
use super::placement::Placement;
use super::protocol::{RUN_TABLES, Sink, Source, TABLES_RAN};
use super::wire::Wire;
use crate::board::compiled_runner::CompiledRunner;
use crate::cycles::Cost;
use crate::value::Owned;

pub struct CompiledEngine {
    placement: Placement,
    pub runner: CompiledRunner,
    wire: Option<Wire>,
}

/// What an execution took, beyond what [`Finished`] holds.
#[derive(Default)]
pub struct Details {
    /// The bytes of the model's banks and of its own record.
    pub ram: usize,
    /// One for each step, or one for the whole execution.
    pub costs: Vec<Cost>,
}

struct Reply {
    /// An error's, or 0.
    code: u32,
    ram: u32,
    stack: u32,
    costs: Vec<Cost>,
    outputs: Vec<AlignedBytes>,
}

impl CompiledEngine {
    pub fn new(placement: Placement, runner: CompiledRunner) -> Self {
        Self { placement, runner, wire: None }
    }

    /// Executes a method of a new instance, whole or `by_steps`.
    pub fn call(
        &mut self,
        tables: &Tables,
        method: &Entry<'_>,
        inputs: &[Owned],
        by_steps: bool,
    ) -> Result<(Finished, Details), Failure> {
        let (image, banks) = (&self.runner.image, tables.bank_sizes.iter().sum());
        image.board.check_ram(banks)?;
        image.board.check_flash(image.flash_size()?, size_of_val(&*tables.words))?;
        let inputs = method.inputs.iter().zip(inputs).map(|(port, input)| {
            port.lay_out(input.value()).ok_or_else(|| {
                anyhow!("its first case has a {} for a {}", input.type_name(), port.value)
            })
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let [loops, calls] = self.runner.parts(tables)?;

        let mut wire = match self.wire.take() {
            Some(wire) => wire,
            None => {
                let meter = image.meter(&["rushlight_inference"])?;
                Wire::new(EmulatorLink::start(image, Some(meter))?)
            }
        };
        wire.deadline = self.placement.deadline();
        wire.put_word(RUN_TABLES);
        for words in [&tables.words, &loops, &calls] {
            wire.put_blob(bytemuck::cast_slice(words));
        }
        for word in [method.index, by_steps.into(), inputs.len()] {
            wire.put_word(word as u32);
        }
        inputs.iter().for_each(|bytes| wire.put_blob(bytes));
        wire.put_word(method.outputs.len() as u32);

        let Reply { code, ram, stack, costs, outputs } =
            match receive(&mut wire, method.outputs.len()) {
                Some(Reply { stack: 0, .. }) => return Err(image.board.out_of_stack(banks).into()),
                Some(reply) => reply,
                None if let Some(error) = wire.error.take() => return Err(error.into()),
                None if Instant::now() >= wire.deadline => return Err(self.placement.timed_out()),
                None => {
                    let (report, image) = (wire.link.crash_report(image)?, image.path.display());
                    return Err(Failure::Failed(format!(
                        "the board crashed: {report} (in {image})"
                    )));
                }
            };
        self.wire = Some(wire);
        if code != 0 {
            let advice = "`rushlight verify` names its cause and place";
            return Err(Failure::Failed(format!("it ended with error {code:#04x}; {advice}")));
        }
        let outputs = method.outputs.iter().zip(&outputs).map(|(port, bytes)| {
            let tensor = port.fixed().and_then(|info| TensorRef::from_bytes(info, bytes).ok());
            tensor.map(|it| Value::Tensor(it).into()).context("the board garbled an output")
        });
        let (outputs, mut cost) = (outputs.collect::<Result<_>>()?, Cost::default());
        costs.iter().for_each(|&step| cost += step);
        Ok((
            Finished { outputs, cost, stack: Some(stack), counter: None },
            Details { ram: ram as usize, costs },
        ))
    }
}

fn receive(wire: &mut Wire, outputs: usize) -> Option<Reply> {
    wire.word().filter(|&tag| tag == TABLES_RAN)?;
    let (code, ram, stack) = (wire.word()?, wire.word()?, wire.word()?);
    let costs = (0..wire.word()?).map(|_| wire.link.next_cost()).collect::<Option<_>>()?;
    let outputs = (0..if code == 0 { outputs } else { 0 }).map(|_| wire.blob());
    Some(Reply { code, ram, stack, costs, outputs: outputs.collect::<Option<_>>()? })
}
