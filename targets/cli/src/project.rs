//! The files of a firmware project: `template/` with a board and a model filled in.

use std::path::Path;

use anyhow::Result;
use rushlight::tensor::DType;
use rushlight::{MethodInfo, ValueInfo};
use serde_json::json;

use crate::board::Board;
use crate::board::cache::SOURCES;
use crate::model::Model;
use crate::value::Owned;

const TEMPLATE: &[(&str, &str)] = &[
    (".cargo/config.toml", include_str!("../template/cargo/config.toml")),
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("../template/Cargo.toml.in")),
    ("README.md", include_str!("../template/README.md")),
    ("build.rs", include_str!("../template/build.rs.in")),
    ("src/main.rs", include_str!("../template/src/main.rs.in")),
];

/// The folder of the project that holds a copy of the crates.
const COPY: &str = "rushlight";
/// The parts of the workspace that a project builds.
const CRATES: &[&str] =
    &["Cargo.toml", "kernels/", "memory-planner/", "runtime/", "targets/compiler/"];

pub struct Project<'a> {
    pub board: Board,
    pub model: &'a Model,
    pub method: MethodInfo<'a>,
    pub inputs: &'a [Owned],
    /// How `cargo run` starts this command.
    pub command: &'a Path,
    /// The checkout whose crates it depends on, or none for a copy of its own.
    pub checkout: Option<&'a Path>,
}

impl Project<'_> {
    /// Each file's path in the project, and its contents.
    pub fn files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let mut files = vec![
            ("memory.x".to_owned(), self.board.memory_map().into_bytes()),
            ("model/model.pte".to_owned(), self.model.program_bytes().to_vec()),
        ];
        if let data @ [_, ..] = self.model.data_bytes() {
            files.push(("model/model.ptd".to_owned(), data.to_vec()));
        }
        for (index, input) in self.inputs.iter().enumerate() {
            if let Owned::Tensor(array) = input {
                let elements = array.row_major(array.tensor().info().dtype())?;
                files.push((format!("model/input_{index}.bin"), elements.tensor().bytes().into()));
            }
        }
        let fields = [self.board_fields(), self.model_fields(), self.path_fields()?].concat();
        files
            .extend(TEMPLATE.iter().map(|&(name, text)| (name.into(), fill(text, &fields).into())));
        if self.checkout.is_none() {
            let copied =
                SOURCES.iter().filter(|(name, _)| CRATES.iter().any(|it| name.starts_with(it)));
            files.extend(
                copied.map(|(name, contents)| (format!("{COPY}/{name}"), contents.to_vec())),
            );
        }
        Ok(files)
    }

    /// A JSON string is a TOML string too.
    fn path_fields(&self) -> Result<Vec<(&'static str, String)>> {
        let crates = self.checkout.unwrap_or(Path::new(COPY));
        Ok(vec![
            ("command", serde_json::to_string(self.command)?),
            ("runtime", serde_json::to_string(&crates.join("runtime"))?),
            ("compiler", serde_json::to_string(&crates.join("targets/compiler"))?),
        ])
    }

    fn board_fields(&self) -> Vec<(&'static str, String)> {
        let board = self.board;
        let (core, mut dependencies) = match board.is_arm() {
            true => (
                "cortex_m",
                "cortex-m = { version = \"0.7\", features = [\"critical-section-single-core\"] }\n\
                 cortex-m-rt = { version = \"0.7.5\", features = [\"set-vtor\"] }\n"
                    .to_owned(),
            ),
            false => (
                "riscv",
                "riscv = { version = \"0.16\", features = [\"critical-section-single-hart\"] }\n\
                 riscv-rt = { version = \"0.18\", features = [\"single-hart\"] }\n"
                    .to_owned(),
            ),
        };
        if board.target.starts_with("thumbv6m") {
            dependencies += "# This core has no atomic swap, which `static_cell` needs.\n\
                portable-atomic = { version = \"1\", features = [\"critical-section\"] }\n";
        }
        let flags: Vec<_> = board.cpu_flag().into_iter().chain(board.link_flags(&[])).collect();
        vec![
            ("board", board.name.to_owned()),
            ("core", core.to_owned()),
            ("core_dependencies", dependencies),
            ("core_name", board.core.to_owned()),
            ("machine", board.machine.to_owned()),
            ("rustflags", json!(flags).to_string().replace(',', ", ")),
            ("target", board.target.to_owned()),
        ]
    }

    fn model_fields(&self) -> Vec<(&'static str, String)> {
        let has_data = !self.model.data_bytes().is_empty();
        let inputs = || self.inputs.iter().enumerate();
        let tensors = inputs().filter(|(_, input)| matches!(input, Owned::Tensor(_)));
        let declare = |(index, _)| {
            let bytes = format!("include_bytes!(\"../model/input_{index}.bin\")");
            format!("static INPUT_{index}: &Aligned<[u8]> = &Aligned(*{bytes});\n")
        };
        vec![
            ("data", if has_data { ".data(\"model/model.ptd\")" } else { "" }.to_owned()),
            ("method", format!("{:?}", self.method.name())),
            ("statics", tensors.map(declare).collect()),
            ("inputs", inputs().map(set_input).collect()),
            ("outputs", self.method.outputs().enumerate().map(show_output).collect()),
        ]
    }
}

/// The statements that set an input.
fn set_input((index, input): (usize, &Owned)) -> String {
    match input {
        Owned::Tensor(array) => {
            let tensor = array.tensor();
            let (dtype, sizes) = (tensor.info().dtype(), tensor.info().sizes());
            format!(
                "    let info = TensorInfo::new(DType::{dtype:?}, &{sizes:?})?;\n    \
                 method.set_value({index}, TensorRef::from_bytes(info, &INPUT_{index}.0)?.into())?;\n"
            )
        }
        Owned::Scalar(scalar) => {
            let literal =
                format!("{scalar:?}").replace("inf", "f64::INFINITY").replace("NaN", "f64::NAN");
            format!(
                "    method.set_value({index}, rushlight::tensor::Scalar::{literal}.into())?;\n"
            )
        }
        // The program fixes these.
        Owned::None | Owned::String(_) => String::new(),
    }
}

/// The statement that logs an output.
fn show_output((index, port): (usize, ValueInfo<'_>)) -> String {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    match port {
        ValueInfo::Tensor { info, .. }
            if let F32 | F64 | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 = info.dtype() =>
        {
            let element = format!("{:?}", info.dtype()).to_lowercase();
            format!("    show({index}, outputs.get::<{element}>({index})?); // {port}\n")
        }
        _ => format!("    defmt::info!(\"output {index}: {{}}\", outputs.value({index})?);\n"),
    }
}

/// `text` with each `{{name}}` replaced. It makes one pass, so a field's text is never read as a name.
fn fill(text: &str, fields: &[(&str, String)]) -> String {
    let replace = |piece: &str| {
        let Some((before, name)) = piece.rsplit_once("{{") else { return piece.to_owned() };
        let field = fields.iter().find(|(field, _)| *field == name);
        format!("{before}{}", field.expect("the template names only fields").1)
    };
    text.split("}}").map(replace).collect()
}
