//! `rushlight inspect`: what a model needs, without running it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use rushlight::{MethodInfo, Program};
use rushlight_compiler::host::{Direction, Port, float_operators};
use rushlight_compiler::selection::missing_operators;
use rushlight_compiler::sizes::Sizes;
use serde::Serialize;

use super::status::Status;
use crate::board::Board;
use crate::fallback::float_fallbacks;
use crate::model::{Model, ModelFiles};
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
struct Report<'a> {
    board: &'static str,
    program_bytes: usize,
    methods: Vec<Method<'a>>,
    /// Why the model cannot be loaded on the board.
    refusal: Option<String>,
}

#[derive(Serialize)]
struct Scale {
    scale: f64,
    zero_point: i32,
}

#[derive(Serialize)]
struct Method<'a> {
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    input_names: Vec<Option<String>>,
    output_names: Vec<Option<String>>,
    input_quantization: Vec<Option<Scale>>,
    output_quantization: Vec<Option<Scale>>,
    /// The inputs and the outputs.
    #[serde(skip)]
    ports: [Vec<Port<'a>>; 2],
    instructions: u32,
    planned_bytes: usize,
    /// The arena of an instance, which all its methods share. Unknown if the model is refused.
    ram_bytes: Option<usize>,
    /// These two are the whole model's, once it is optimized and compiled.
    stack_bytes: Option<usize>,
    code_bytes: Option<usize>,
    operators: BTreeSet<String>,
    /// Those that compute in float, if the method is quantized.
    float_operators: BTreeSet<String>,
    /// Operators and backends.
    missing: BTreeSet<String>,
    warnings: Vec<String>,
}

impl<'a> Method<'a> {
    fn new(
        program: &Program<'a>,
        method: &MethodInfo<'a>,
        ram_bytes: Option<usize>,
        sizes: Option<Sizes>,
    ) -> Self {
        let backends = method.backends().map(str::to_owned);
        let ports = [Direction::Input, Direction::Output].map(|it| Port::all(program, method, it));
        let scale = |port: &Port<'_>| {
            port.quantization.map(|it| Scale { scale: it.scale, zero_point: it.zero_point })
        };
        Self {
            name: method.name().to_owned(),
            inputs: ports[0].iter().map(Port::type_name).collect(),
            outputs: ports[1].iter().map(Port::type_name).collect(),
            input_names: ports[0].iter().map(|port| port.name.clone()).collect(),
            output_names: ports[1].iter().map(|port| port.name.clone()).collect(),
            input_quantization: ports[0].iter().map(scale).collect(),
            output_quantization: ports[1].iter().map(scale).collect(),
            ports,
            instructions: method.instruction_count(),
            planned_bytes: method.planned_bytes(),
            ram_bytes,
            stack_bytes: sizes.map(|it| it.stack),
            code_bytes: sizes.map(|it| it.code),
            operators: method.operators().map(|name| name.to_string()).collect(),
            float_operators: float_operators(program, method),
            missing: missing_operators(method).into_iter().chain(backends).collect(),
            warnings: float_fallbacks(program, method),
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let instructions = counted(self.instructions as usize, "instruction");
        let planned = grouped(self.planned_bytes as u64);
        writeln!(out, "method {:?}: {instructions}, {planned} planned bytes", self.name)?;
        for (kind, ports) in ["input", "output"].iter().zip(&self.ports) {
            for (index, port) in ports.iter().enumerate() {
                let name = port.name.as_ref().map_or(String::new(), |name| format!("{name:?}: "));
                writeln!(out, "  {:<10}{name}{port}", format!("{kind} {index}"))?;
            }
        }
        let present = self.operators.difference(&self.missing).map(|name| ("operator", name));
        let missing = self.missing.iter().map(|name| ("MISSING", name));
        let warnings = self.warnings.iter().map(|warning| ("warning", warning));
        let mut lines = present.chain(missing).chain(warnings);
        lines.try_for_each(|(kind, text)| writeln!(out, "  {kind:<10}{}", printable(text)))
    }
}

/// What a model takes in the firmware that `new` or `library` makes of it.
struct Built {
    /// Without the stack.
    ram: usize,
    /// Without the code.
    stored: usize,
    sizes: Sizes,
    is_compiled: bool,
}

impl Built {
    /// `None` for a model that cannot be loaded.
    fn of(model: &Model, board: Board) -> Option<Self> {
        let prepared = model.compiler(board.isa).compile(&model.program_bytes().into()).ok()?;
        let (program, engine) = (Program::parse(&prepared.program).ok()?, &prepared.engine);
        let interpreted = prepared.program.len() + model.data_bytes().len();
        Some(Self {
            ram: engine.ram(),
            stored: engine.stored(interpreted),
            sizes: engine.sizes(&program, board.isa),
            is_compiled: engine.tables().is_some(),
        })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Sizes { stack, code } = self.sizes;
        let [ram, flash, stack, code] =
            [self.ram + stack, self.stored + code, stack, code].map(|it| grouped(it as u64));
        let how = if self.is_compiled { "compiled" } else { "optimized" };
        writeln!(out, "RAM once {how}: {ram} bytes, of which at most {stack} are stack")?;
        writeln!(out, "flash once {how}: {flash} bytes, of which about {code} are code")
    }
}

impl Inspect {
    pub fn run(self) -> Result<Status> {
        let (model, board) = (self.files.open()?, self.board);
        let model = model.laid_out_for(board.isa).with_context(|| self.files.name())?;
        let arena = model.arena_size(board.isa);
        let ram_bytes = arena.as_ref().ok().copied();
        let program_bytes = model.stored_len();
        let fits =
            arena.and_then(|size| board.check_ram(size).and(board.check_flash(0, program_bytes)));
        let built = Built::of(&model, board);
        let report = Report {
            board: board.name,
            program_bytes,
            methods: model
                .program()
                .methods()
                .map(|method| {
                    Method::new(
                        &model.program(),
                        &method,
                        ram_bytes,
                        built.as_ref().map(|it| it.sizes),
                    )
                })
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
        built.iter().try_for_each(|built| built.print(out))?;
        if let Some(cause) = report.refusal {
            writeln!(out, "cannot be loaded: {}", printable(&cause))?;
        }
        Ok(Status::Done)
    }
}
