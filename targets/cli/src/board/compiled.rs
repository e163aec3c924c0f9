//! The source that puts a compiled model and its first case into an image.

use anyhow::{Context, Result, ensure};
use rushlight::{Isa, Program, Value};
use rushlight_compiler::compile::{Engine, RustModule, Tables, entries};
use rushlight_compiler::host::{Direction, Port};
use rushlight_compiler::selection::Selection;

use super::case;
use crate::model::Model;

/// The files that the source includes, by name.
pub type Included = Vec<(&'static str, Vec<u8>)>;

/// The least feature of the runtime that a user's build may give a compiled model.
pub fn feature(tables: &Tables) -> Option<&'static str> {
    tables.needs_full.then_some("full")
}

/// The bytes of a case's tensors, each in the dim order of its port.
#[derive(Default)]
struct Case(Vec<u8>);

impl Case {
    /// An expression for `value`: its bytes if the port is a fixed tensor, and else a `Value`.
    fn add(&mut self, port: &Port<'_>, value: Value<'_>) -> Result<String> {
        let start = self.0.len().next_multiple_of(8);
        if port.fixed().is_none() {
            let stored = case::stored(value, |bytes| {
                self.0.resize(start, 0);
                self.0.extend(bytes);
                Ok(start..self.0.len())
            })?;
            return Ok(format!("rushlight_firmware::{stored}.value(case(0..CASE.0.len()))"));
        }
        let bytes = port
            .lay_out(value)
            .with_context(|| format!("its first case has another value for a {}", port.value))?;
        self.0.resize(start, 0);
        self.0.extend(bytes);
        Ok(format!("case({start}..{})", self.0.len()))
    }
}

/// A model as `firmware --compiled` builds it.
pub struct Compiled<'a> {
    /// It has the case.
    pub model: &'a Model,
    /// The file that the interpreter would run.
    pub bytes: &'a [u8],
    pub program: &'a Program<'a>,
    pub engine: &'a Engine,
    pub tolerances: (f64, f64),
    /// Whether the model and the case go to the sections `.model` and `.case`, which tell their sizes.
    pub has_sections: bool,
}

impl Compiled<'_> {
    /// A module with `Model`, `set_inputs`, `infer` and `first_mismatch`, which finds the files in `folder`.
    pub fn source(&self, isa: Isa, folder: &str) -> Result<(String, Included)> {
        let Self { model, bytes, program, engine, tolerances: (rtol, atol), has_sections } = *self;
        let (name, values) = model.first_case(None)?.context("it is not a bundle with a case")?;
        let entry = entries(program).into_iter().find(|entry| entry.name == name);
        let entry = entry.context("its first case is for a method that only states a constant")?;
        let counts = (values.inputs().len(), values.outputs().len());
        ensure!(
            counts == (entry.inputs.len(), entry.outputs.len()),
            "its first case has another number of values"
        );

        let (prefix, mut case) = (entry.prefix(), Case::default());
        let (mut set, mut infer) = (String::new(), format!("model.{prefix}run().map(drop)"));
        let takes_rows = engine.tables().is_some_and(|it| it.by_rows == Some(entry.index));
        for (index, (port, value)) in entry.inputs.iter().zip(values.inputs()).enumerate() {
            let (variable, value) =
                (entry.variable(Direction::Input, index), case.add(port, value?)?);
            match port.fixed() {
                Some(info) if takes_rows && index == 0 => {
                    let row = info.byte_len() / port.long_sizes()[0];
                    infer = format!(
                        "{value}.as_chunks::<{row}>().0.iter().try_for_each(|row| \
                         model.{prefix}push_rows(from_ref(array(row)?)).map(drop))"
                    );
                }
                Some(_) => {
                    set += &format!("fill(model.{prefix}{variable}_mut()?, array({value})?);\n")
                }
                None => set += &format!("model.{prefix}set_{variable}({value})?;\n"),
            }
        }
        let mut compare = format!("let outputs = model.{prefix}output()?;\n");
        for (index, (port, value)) in entry.outputs.iter().zip(values.outputs()).enumerate() {
            let found = if entry.outputs.len() == 1 {
                "outputs".into()
            } else {
                format!("outputs.{index}")
            };
            let expected = case.add(port, value?)?;
            let is_close = match port.fixed().map(|info| info.dtype()) {
                Some(dtype) => format!(
                    "TOLERANCE.accepts::<{{ 1 << {} }}>(DType::{dtype:?}, {expected}, bytes(from_ref({found})))",
                    dtype.code()
                ),
                None => format!("TOLERANCE.compare(&{expected}, &{found}).is_ok()"),
            };
            compare += &format!("if !{is_close} {{ return Ok(Some({index})); }}\n");
        }

        let stored = |name: &str, section: &str, file: &str, len: usize| {
            let place = format!("#[unsafe(link_section = {section:?})]\n");
            let place = if has_sections { &place } else { "" };
            format!(
                "{place}static {name}: rushlight::Aligned<[u8; {len}]> = rushlight::Aligned(*include_bytes!(\"{folder}/{file}\"));\n"
            )
        };
        let tables_file = &format!("{folder}/tables.bin");
        let mut module = RustModule {
            program,
            engine,
            isa,
            tables_file,
            section: has_sections.then_some(".model"),
        }
        .source();
        let data = model.data_bytes();
        if engine.tables().is_none() {
            let with_data = if data.is_empty() { "" } else { "?.with_data(DATA)" };
            module += &format!(
                "{}{}{}static BYTES: &[u8] = &FILE.0;\nstatic DATA: &[u8] = &WEIGHTS.0;\n\
                 fn program() -> Result<rushlight::Program<'static>> {{ rushlight::Program::parse(BYTES){with_data} }}\n",
                stored("FILE", ".model", "program.pte", bytes.len()),
                stored("WEIGHTS", ".model", "data.ptd", data.len()),
                Selection::of(program).to_source(),
            );
        }
        let source = format!(
            "#![allow(unused)]\n\
             use core::slice::from_ref;\n\
             use rushlight::compiled::{{array, bytes, fill}};\n\
             use rushlight::{{Result, Tolerance, tensor::DType}};\n\
             pub use model::Model;\n\
             macro_rules! checked_by_the_compiler {{ ($plan:expr) => {{ unsafe {{ $plan }} }} }}\n\
             mod model {{\n{module}}}\n{}\
             const TOLERANCE: Tolerance = Tolerance::new({rtol:?}, {atol:?});\n\
             fn case(bytes: core::ops::Range<usize>) -> &'static [u8] {{\n\
                 core::hint::black_box(CASE.0.get(bytes).unwrap_or_default())\n}}\n\
             pub fn set_inputs(model: &mut Model) -> Result<()> {{\n{set}Ok(())\n}}\n\
             pub fn infer(model: &mut Model) -> Result<()> {{\n{infer}\n}}\n\
             pub fn first_mismatch(model: &mut Model) -> Result<Option<usize>> {{\n{compare}Ok(None)\n}}\n",
            stored("CASE", ".case", "case.bin", case.0.len()),
        );
        let tables = engine.tables().map_or(&[][..], |it| bytemuck::cast_slice(&it.words));
        let files = [
            ("tables.bin", tables),
            ("program.pte", bytes),
            ("data.ptd", data),
            ("case.bin", &case.0),
        ];
        Ok((source, files.map(|(name, bytes)| (name, bytes.to_vec())).into()))
    }
}
