//! The project of `rushlight new`: it runs one model on sample inputs, and logs the outputs.

use anyhow::{Context, Result};
use rushlight::Isa;
use rushlight::tensor::DType;
use rushlight_compiler::compile::Entry;
use rushlight_compiler::host::{Direction, Port};

use super::fit::Plan;
use super::frame::Frame;
use super::template::{Fields, Files, fill, template};
use crate::board::chip::Platform;
use crate::cycles::Timing;
use crate::literal;
use crate::model::Model;
use crate::value::Owned;

const TEMPLATE: &[(&str, &str)] = &[
    ("README.md", template!("README.md")),
    ("build.rs", template!("build.rs.in")),
    ("src/main.rs", template!("src/main.rs.in")),
];

const CACHES: &str = "    \
    // The caches are off after a reset. With the data cache on, clean or invalidate DMA buffers.
    let mut core = cortex_m::Peripherals::take().unwrap();
    core.SCB.enable_icache();
    core.SCB.enable_dcache(&mut core.CPUID);
";
const LOOP_CACHE: &str = "    \
    // SAFETY: bits 19 and 18 only turn on the loop cache and, on a Cortex-M85, branch prediction.
    unsafe { core.SCB.ccr.modify(|bits| bits | 1 << 19 | 1 << 18) };
    cortex_m::asm::dsb();
    cortex_m::asm::isb();
";

pub struct Project<'a> {
    pub frame: &'a Frame<'a>,
    pub plan: &'a Plan,
    pub model: &'a Model,
    pub entry: &'a Entry<'a>,
    pub inputs: &'a [Owned],
}

impl Project<'_> {
    pub fn files(&self) -> Result<Files> {
        let mut files = vec![("model/model.pte".to_owned(), self.model.program_bytes().to_vec())];
        if let data @ [_, ..] = self.model.data_bytes() {
            files.push(("model/model.ptd".to_owned(), data.to_vec()));
        }
        let (mut statics, mut arguments) = (String::new(), Vec::new());
        for (index, (port, input)) in self.entry.inputs.iter().zip(self.inputs).enumerate() {
            let Owned::Tensor(array) = input else {
                arguments.push(value(input)?);
                continue;
            };
            let (tensor, file) = (array.tensor(), format!("model/input_{index}.rs"));
            let info = port.fixed().unwrap_or(*tensor.info());
            let mut bytes = vec![0; info.byte_len()];
            tensor.copy_to(&mut bytes, info.dim_order());
            let (type_name, elements, argument) = match port.fixed() {
                Some(_) => (
                    format!(
                        "model::{}",
                        self.entry.type_name(&self.entry.variable(Direction::Input, index))
                    ),
                    literal::array(info.dtype(), &port.nesting(), &bytes),
                    format!("&INPUT_{index}"),
                ),
                None => (
                    format!("rushlight::Aligned<[u8; {}]>", bytes.len()),
                    format!("rushlight::Aligned({bytes:?})"),
                    format!(
                        "rushlight::TensorRef::from_bytes(\n        \
                             rushlight::TensorInfo::with_dim_order(rushlight::tensor::DType::{:?}, &{:?}, &{:?})?,\n        \
                             &INPUT_{index}.0,\n    )?.into()",
                        info.dtype(),
                        info.sizes(),
                        info.dim_order()
                    ),
                ),
            };
            statics += &format!("static INPUT_{index}: {type_name} = include!(\"../{file}\");\n");
            arguments.push(argument);
            files.push((file, (elements + "\n").into()));
        }
        let mut fields = self.frame.fields(self.plan.stack)?;
        let build =
            fill("\n[build-dependencies]\nrushlight-compiler = { path = {{compiler}} }\n", &fields);
        fields.push(("more_dependencies", build));
        fields.extend(self.start_fields());
        fields.extend(self.model_fields(statics, &arguments));
        files
            .extend(TEMPLATE.iter().map(|&(name, text)| (name.into(), fill(text, &fields).into())));
        files.extend(self.frame.files(&fields));
        Ok(files)
    }

    /// The macro that logs a line.
    fn log(&self) -> &'static str {
        if self.frame.platform() == Platform::Bare { "defmt::info!" } else { "println!" }
    }

    /// How the program starts and logs: by itself, or with the module `board`.
    fn start_fields(&self) -> Fields {
        const MEMORY: &str = "| `memory.x` | Where flash and RAM lie |\n";
        const BOARD: &str = "| `src/board.rs` | Starts the chip, and carries the log |\n";
        let (board, platform) = (self.frame.board, self.frame.platform());
        let start_up = match (board.isa, board.target.ends_with("hf")) {
            (Isa::Helium, false) => template!("bare/helium.rs.in"),
            _ => "",
        };
        let (memory, watch) = match platform {
            Platform::Esp => ("", ""),
            _ => (MEMORY, "    println!(\"cargo::rerun-if-changed=memory.x\");\n"),
        };
        let mut fields = vec![
            ("log", self.log().into()),
            ("stack_symbol", self.frame.stack_symbol("model::STACK_SIZE")),
            ("start_up", start_up.into()),
            ("watch", watch.into()),
        ];
        if platform != Platform::Bare {
            fields.extend([
                ("imports", "\nmod board;\nuse board::println;\n".into()),
                ("main", template!("src/main_on_board.rs.in").into()),
                ("format", "core::fmt::Debug".into()),
                ("ending", String::new()),
                ("board_files", [BOARD, memory].concat()),
            ]);
            return fields;
        }
        let core = if board.is_arm() { "cortex_m" } else { "riscv" };
        let log = if board.chip.is_some() { "defmt_rtt" } else { "defmt_semihosting" };
        let caches = match board.timing {
            Some(Timing::M7) => CACHES.to_owned(),
            Some(Timing::M55) => [CACHES, LOOP_CACHE].concat(),
            _ => String::new(),
        };
        fields.extend([
            ("imports", format!("use {{{core} as _, {log} as _}};\n")),
            (
                "main",
                fill(template!("bare/main.rs.in"), &[("core", core.into()), ("caches", caches)]),
            ),
            ("format", "defmt::Format".into()),
            ("board_files", memory.into()),
        ]);
        fields
    }

    fn model_fields(&self, statics: String, arguments: &[String]) -> Fields {
        let (entry, has_data) = (self.entry, !self.model.data_bytes().is_empty());
        let variables = Vec::from_iter(
            (0..entry.outputs.len()).map(|it| entry.variable(Direction::Output, it)),
        );
        let pattern = if let [only] = &variables[..] {
            only.clone()
        } else {
            format!("({})", variables.join(", "))
        };
        let call = format!(
            "    let {pattern} = model.{}predict({})?;\n",
            entry.prefix(),
            arguments.join(", ")
        );
        vec![
            ("data", if has_data { ".data(\"model/model.ptd\")" } else { "" }.to_owned()),
            ("ram", self.plan.budget.map_or_else(String::new, |bytes| format!(".ram({bytes})"))),
            ("statics", statics),
            ("call", call),
            (
                "outputs",
                entry
                    .outputs
                    .iter()
                    .zip(&variables)
                    .enumerate()
                    .map(|it| show_output(self.log(), it))
                    .collect(),
            ),
        ]
    }
}

/// The expression for an input that is not a tensor.
fn value(input: &Owned) -> Result<String> {
    Ok(match input {
        Owned::Scalar(scalar) => format!("{}.into()", literal::scalar(*scalar)),
        Owned::String(text) => {
            let text = str::from_utf8(text).context("an input is not UTF-8")?;
            format!("rushlight::Value::String({text:?}.as_bytes())")
        }
        _ => "rushlight::Value::None".into(),
    })
}

/// The statement that logs an output.
fn show_output(log: &str, (index, (port, variable)): (usize, (&Port<'_>, &String))) -> String {
    let flattened = ".as_flattened()".repeat(port.nesting().len() - 1);
    match port.fixed().map(|info| info.dtype()) {
        Some(dtype)
            if dtype.is_integer() || matches!(dtype, DType::F32 | DType::F64 | DType::Bool) =>
        {
            format!("    show({index}, {variable}{flattened}); // {port}\n")
        }
        Some(_) => format!("    _ = {variable}; // {port}\n"),
        None => format!("    {log}(\"output {index}: {{:?}}\", {variable});\n"),
    }
}
