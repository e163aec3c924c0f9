//! The project of `rushlight report`: it checks several models on a chip, and prints their cycles.

use anyhow::{Context, Error, Result, ensure};
use rushlight_compiler::compile::entries;
use rushlight_compiler::estimate::Costs;
use xxhash_rust::xxh32::xxh32;

use super::fit::Plan;
use super::frame::Frame;
use super::template::{Files, fill, template};
use crate::board::cache::{SOURCES, source};
use crate::board::chip::Platform;
use crate::board::compiled::Compiled;
use crate::estimate::estimated_steps;
use crate::model::Model;
use crate::output::printable;

/// The folder of the firmware's stopwatch, which a project for a bare chip takes as a module.
const FIRMWARE: &str = "targets/firmware/src/";

/// A model of a report, ready to be written.
pub struct Subject {
    pub name: String,
    /// A bundle, whose first case is checked.
    pub model: Model,
    pub tolerances: (f64, f64),
    pub plan: Plan,
}

impl Subject {
    /// The bytes of flash that the model and its case take. It refuses a model whose case has no one size.
    pub fn stored(&self) -> Result<usize> {
        let (program, method) = (self.model.program(), self.model.method(None)?);
        let entry = entries(&program).into_iter().find(|entry| entry.name == method.name());
        let entry = entry.context("its first case is for a method that only states a constant")?;
        let sizes =
            entry.inputs.iter().chain(&entry.outputs).map(|port| Some(port.fixed()?.byte_len()));
        let case = sizes
            .sum::<Option<usize>>()
            .context("its inputs and outputs are not all tensors of one shape")?;
        Ok(self.plan.stored + case)
    }

    /// The files of the module `src/MODULE`, and the line that runs it.
    fn files(&self, frame: &Frame<'_>, module: &str) -> Result<(Files, String)> {
        let (Self { model, plan: Plan { program: bytes, engine, .. }, tolerances, .. }, isa) =
            (self, frame.board.isa);
        let program = &model.compiler(isa).open(bytes).map_err(Error::msg)?;
        let compiled = Compiled {
            model,
            bytes,
            program,
            engine,
            tolerances: *tolerances,
            has_sections: false,
        };
        let (text, included) = compiled.source(isa, ".")?;
        let files = included.into_iter().chain([("mod.rs", text.into())]);
        let files = files.map(|(name, bytes)| (format!("src/{module}/{name}"), bytes)).collect();

        let costs = Costs { isa, is_compiled: engine.tables().is_some(), keeps_terms: false };
        let steps = estimated_steps(bytes, program, model.method(None)?.name(), costs);
        let estimate: u64 = steps.iter().flatten().map(|step| step.cycles()).sum();
        let name = printable(&self.name).replace('"', "\"\"");
        let columns = format!("{:08x},\"{name}\"", xxh32(model.program_bytes(), 0));
        Ok((files, format!("            check!(clock, {module}, {estimate}, {columns:?}),\n")))
    }
}

/// The project for a chip and some models that fit it together.
pub fn files(frame: &Frame<'_>, subjects: &[Subject]) -> Result<Files> {
    ensure!(!subjects.is_empty(), "no model is left to report on");
    let (mut files, [mut modules, mut members, mut checks]) =
        (Files::new(), <[String; 3]>::default());
    for (index, subject) in subjects.iter().enumerate() {
        let module = format!("model_{index}");
        let (own, check) = subject.files(frame, &module).with_context(|| subject.name.clone())?;
        files.extend(own);
        modules += &format!("mod {module};\n");
        members += &format!("    {module}: ManuallyDrop<{module}::Model>,\n");
        checks += &check;
    }
    let stack = subjects.iter().map(|it| it.plan.stack).max().unwrap_or(0);
    let mut fields = frame.fields(stack)?;
    let mut more_dependencies = String::new();
    if frame.platform() == Platform::Bare {
        modules += "\nuse board::protocol;";
        more_dependencies += "bytemuck = { version = \"1\", features = [\"must_cast\"] }\n";
        files.push(("src/board.rs".into(), fill(template!("bare/board.rs.in"), &fields).into()));
        files.push((
            "src/board/protocol.rs".into(),
            source(&format!("{FIRMWARE}protocol.rs")).into(),
        ));
        let in_firmware =
            SOURCES.iter().filter_map(|(name, text)| Some((name.strip_prefix(FIRMWARE)?, text)));
        let stopwatch = in_firmware.filter(|(name, _)| name.starts_with("stopwatch/"));
        files.extend(stopwatch.map(|(name, text)| (format!("src/board/{name}"), text.to_vec())));
    }
    fields.extend([
        ("modules", modules),
        ("members", members),
        ("checks", checks),
        ("stack_symbol", frame.stack_symbol(&stack.to_string())),
        ("more_dependencies", more_dependencies),
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("digest", rushlight::compiled::SOURCES_DIGEST.into()),
        ("board", frame.board.name.into()),
    ]);
    files.push(("README.md".into(), fill(template!("report.md"), &fields).into()));
    files.push(("src/main.rs".into(), fill(template!("src/report.rs.in"), &fields).into()));
    files.extend(frame.files(&fields));
    Ok(files)
}
