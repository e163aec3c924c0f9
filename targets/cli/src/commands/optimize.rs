//! `rushlight optimize`: rewrites a model to need less RAM or less time.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use rushlight::Bundle;
use rushlight_compiler::{
    AlignedBytes, Footprint, Goal, LeftAlone, Optimized, Optimizer, is_tflite,
};

use super::status::Status;
use crate::board::Board;
use crate::files::{check_not_input, is_same_file, write_file};
use crate::manifest::Entry;
use crate::model::{Model, ModelFiles};
use crate::output::{counted, grouped, printable, spinner};
use crate::size::parse_size;
use crate::wait_states::WaitStates;

#[derive(Args)]
pub struct Optimize {
    #[command(flatten)]
    files: ModelFiles,
    /// Where to write the result: a .pte is the program alone, and a .bpte also has the cases
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The board that RAM and cycles are counted for, and weights are laid out for
    #[arg(long, value_name = "B", default_value = "m4")]
    board: Board,
    #[command(flatten)]
    wait_states: WaitStates,
    /// One end of the search [default: a balance, where 1% of time is worth 3% of RAM or flash]
    #[arg(long = "for", value_name = "GOAL")]
    aim: Option<Aim>,
    /// The fastest plan that needs at most so much RAM, stack included
    #[arg(long, value_name = "BYTES", value_parser = parse_size, conflicts_with = "aim")]
    ram: Option<usize>,
    /// The fastest plan that needs at most so much flash, code included
    #[arg(long, value_name = "BYTES", value_parser = parse_size, conflicts_with = "aim")]
    flash: Option<usize>,
    /// Keep the channels that make no difference, to see what removing them gains
    #[arg(long)]
    keep_dead_channels: bool,
    /// Also lower dequantize, float operator, quantize to integer layers; results may move by a step
    #[arg(long, conflicts_with = "portable")]
    integer: bool,
    /// Only plan memory anew, so that ExecuTorch still runs the result
    #[arg(long, conflicts_with = "aim")]
    portable: bool,
    /// Give each layer a kernel by lot, to test or to measure them all
    #[arg(long, value_name = "SEED", hide = true)]
    draw_kernels: Option<u64>,
    /// A memory for tensors; repeat it for each, fastest first
    #[arg(long = "bank", value_name = "NAME=BYTES", value_parser = parse_bank)]
    banks: Vec<(String, u64)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Aim {
    /// The fewest cycles; it may spend flash
    Speed,
    /// The least RAM, in up to 1.4 times the cycles
    Ram,
}

fn parse_bank(text: &str) -> Result<(String, u64)> {
    let (name, bytes) = text.split_once('=').context("a bank is NAME=BYTES, such as dtcm=64K")?;
    Ok((name.to_owned(), parse_size(bytes)? as u64))
}

impl Optimize {
    pub fn run(self) -> Result<Status> {
        let (model, cases) = self.open()?;
        let is_bundle = model.bundle().is_some() && !self.has_extension("pte");
        self.check_output(is_bundle, cases.as_deref())?;
        let optimized = self
            .optimize(&model, if is_bundle { model.file_bytes() } else { model.program_bytes() })?;
        write_file(&self.output, &optimized.bytes)?;

        let (out, Optimized { before, after, banks, dead_channels, left_alone, .. }) =
            (&mut io::stdout(), optimized);
        let figures =
            |it: &Footprint| [(it.ram + it.stack) as u64, (it.file + it.code) as u64, it.cycles];
        let [stack, code] = [after.stack, after.code].map(|it| grouped(it as u64));
        let labels = [
            ("RAM", "bytes", format!(", of which at most {stack} are stack")),
            ("flash", "bytes", format!(", of which about {code} are code")),
            ("time", "cycles, estimated", String::new()),
        ];
        for (((label, unit, part), before), after) in
            labels.into_iter().zip(figures(&before)).zip(figures(&after))
        {
            let percent = 100.0 * (after as f64 - before as f64) / before.max(1) as f64;
            let (board, [before, after]) = (self.board, [before, after].map(grouped));
            writeln!(out, "{label} on {board}: {before} -> {after} {unit} ({percent:+.0}%){part}")?;
        }
        for (((name, capacity), used), id) in self.banks.iter().zip(banks).zip(1..) {
            writeln!(out, "bank {id} ({name}): {} of {} bytes", grouped(used), grouped(*capacity))?;
        }
        if dead_channels > 0 {
            writeln!(out, "removed: {}", counted(dead_channels, "dead channel"))?;
        }
        for LeftAlone { operator, calls, reason, .. } in left_alone {
            writeln!(
                out,
                "left alone: {} ({}), because {reason}",
                printable(&operator),
                counted(calls, "call")
            )?;
        }
        Ok(Status::Done)
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.output.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
    }

    /// The model. For a `.bpte`, one with no cases gets those of its manifest, whose file comes too.
    fn open(&self) -> Result<(Model, Option<PathBuf>)> {
        let model = self.files.open()?;
        let lacks_cases = self.has_extension("bpte") && model.bundle().is_none();
        let cases = if lacks_cases { Entry::of_file(&self.files.path)?.cases } else { None };
        Ok((model.with_cases(cases.as_deref())?, cases))
    }

    /// The result is the same model, so it may take the model's own place if it has the same format.
    fn check_output(&self, is_bundle: bool, cases: Option<&Path>) -> Result<()> {
        ensure!(
            !self.has_extension("tflite"),
            "the result is no TensorFlow Lite model, so it cannot be {}: name it .pte",
            self.output.display()
        );
        check_not_input(&self.output, self.files.data.as_deref().into_iter().chain(cases))?;
        if is_same_file(&self.output, &self.files.path) {
            let old = AlignedBytes::from(&*fs::read(&self.output)?);
            let keeps_format = !is_tflite(&old) && Bundle::parse(&old).is_ok() == is_bundle;
            check_not_input(&self.output, (!keeps_format).then_some(&*self.files.path))?;
        }
        Ok(())
    }

    fn optimize(&self, model: &Model, file: &[u8]) -> Result<Optimized> {
        // This names all that is missing at once.
        model.arena_size(self.board.isa).with_context(|| self.files.name())?;
        let goal = match self.aim {
            Some(Aim::Speed) => Goal::Speed,
            Some(Aim::Ram) => Goal::Ram,
            None if self.portable => Goal::Portable,
            None => Goal::Balanced,
        };
        let optimizer = Optimizer::new(goal).isa(self.board.isa).integer(self.integer);
        let optimizer = optimizer.draw_kernels(self.draw_kernels);
        let optimizer = self.banks.iter().fold(optimizer, |it, &(_, bytes)| it.bank(bytes));
        let optimizer = self.ram.into_iter().fold(optimizer, Optimizer::ram);
        let optimizer = self.flash.into_iter().fold(optimizer, Optimizer::flash);
        let optimizer =
            if self.keep_dead_channels { optimizer.keep_dead_channels() } else { optimizer };
        let slow_flash = self.wait_states.on(self.board)?.slow_flash;
        let optimizer = slow_flash.into_iter().fold(optimizer, |it, flash| {
            it.wait_states(flash.wait_states.into(), flash.family.piece_bytes())
        });
        let _progress = spinner("optimizing".to_owned());
        optimizer.optimize(file).with_context(|| self.files.name())
    }
}
