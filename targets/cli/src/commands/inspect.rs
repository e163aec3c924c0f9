//! `rushlight inspect`: what a model needs, without running it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use rushlight::{MethodInfo, ValueInfo};
use rushlight_compiler::selection::missing_operators;
use serde::Serialize;

use super::Status;
use crate::board::Board;
use crate::fallback::float_fallbacks;
use crate::model::ModelFiles;
use crate::output::{counted, grouped, print_json, printable};

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    files: ModelFiles,
    /// The board that RAM is worked out for
    #[arg(long, value_name = "B", default_value = "m4")]
    board: Board,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    board: &'static str,
    program_bytes: usize,
    methods: Vec<Method>,
    /// Why the model cannot be loaded on the board.
    refusal: Option<String>,
}

#[derive(Serialize)]
struct Method {
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    instructions: u32,
    planned_bytes: usize,
    /// The arena of an instance, which all its methods share. Unknown if the model is refused.
    ram_bytes: Option<usize>,
    operators: BTreeSet<String>,
    /// Operators and backends.
    missing: BTreeSet<String>,
    warnings: Vec<String>,
}

impl Method {
    fn new(method: &MethodInfo<'_>, ram_bytes: Option<usize>) -> Self {
        let backends = method.backends().map(str::to_owned);
        Self {
            name: method.name().to_owned(),
            inputs: method.inputs().map(describe).collect(),
            outputs: method.outputs().map(describe).collect(),
            instructions: method.instruction_count(),
            planned_bytes: method.planned_bytes(),
            ram_bytes,
            operators: method.operators().map(|name| name.to_string()).collect(),
            missing: missing_operators(method).into_iter().chain(backends).collect(),
            warnings: float_fallbacks(method),
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let instructions = counted(self.instructions as usize, "instruction");
        let planned = grouped(self.planned_bytes as u64);
        writeln!(out, "method {:?}: {instructions}, {planned} planned bytes", self.name)?;
        for (kind, ports) in [("input", &self.inputs), ("output", &self.outputs)] {
            for (index, port) in ports.iter().enumerate() {
                writeln!(out, "  {:<10}{port}", format!("{kind} {index}"))?;
            }
        }
        let present = self.operators.difference(&self.missing).map(|name| ("operator", name));
        let missing = self.missing.iter().map(|name| ("MISSING", name));
        let warnings = self.warnings.iter().map(|warning| ("warning", warning));
        let mut lines = present.chain(missing).chain(warnings);
        lines.try_for_each(|(kind, text)| writeln!(out, "  {kind:<10}{}", printable(text)))
    }
}

/// A port's type, with the dim order that firmware must lay its elements out in, unless row-major.
fn describe(port: ValueInfo<'_>) -> String {
    match port {
        ValueInfo::Tensor { info, .. } if !info.is_contiguous() => {
            format!("{port} in dim order {:?}", info.dim_order())
        }
        _ => port.to_string(),
    }
}

impl Inspect {
    pub fn run(self) -> Result<Status> {
        let (model, board) = (self.files.open()?, self.board);
        let arena = model.arena_size(board.isa);
        let ram_bytes = arena.as_ref().ok().copied();
        let program_bytes = model.stored_len();
        let fits =
            arena.and_then(|size| board.check_ram(size).and(board.check_flash(0, program_bytes)));
        let report = Report {
            board: board.name,
            program_bytes,
            methods: model
                .program()
                .methods()
                .map(|method| Method::new(&method, ram_bytes))
                .collect(),
            refusal: fits.and_then(|()| model.rehearse()).err().map(|error| format!("{error:#}")),
        };

        let out = &mut io::stdout().lock();
        if self.json {
            print_json(&report)?;
            return Ok(Status::Done);
        }
        report.methods.iter().try_for_each(|method| method.print(out))?;
        writeln!(out, "program: {} bytes", grouped(program_bytes as u64))?;
        if let Some(bytes) = ram_bytes {
            writeln!(
                out,
                "RAM on {board} ({}): {} bytes, stack aside",
                board.core,
                grouped(bytes as u64)
            )?;
        }
        if let Some(cause) = report.refusal {
            writeln!(out, "cannot be loaded: {}", printable(&cause))?;
        }
        Ok(Status::Done)
    }
}
