//! The Rust source of a model's types, constants and functions.
//!
//! Text from the model reaches it only as a [word](super::Entry::words) or through `comment`.

use rushlight::compiled::SOURCES_DIGEST;
use rushlight::tensor::DType;
use rushlight::{Isa, Program};

use super::interface::{Entry, entries};
use super::{Engine, Tables};
use crate::host::{Direction, Port, Quantization};
use crate::selection::main_method;

/// The part of a generated module that is about its `Model`.
///
/// An interpreted model uses the module's `BYTES`, `DATA`, `OPERATORS` and `program`. A compiled one
/// uses its macro `checked_by_the_compiler`, which `include_program!` defines as an `unsafe` block.
pub struct RustModule<'a> {
    /// The program, of which only the ports matter.
    pub program: &'a Program<'a>,
    /// What runs it.
    pub engine: &'a Engine,
    /// The instruction set that it was compiled for.
    pub isa: Isa,
    /// The file of the tables' words, as `include_bytes!` finds it.
    pub tables_file: &'a str,
    /// The linker's section for them.
    pub section: Option<&'a str>,
}

/// Text from a model, without any character that means something in a doc comment.
fn comment(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"_:/.- ".contains(c), "?")
}

fn element(dtype: DType) -> String {
    let name = format!("{dtype:?}");
    match dtype {
        DType::Bool => "::rushlight::tensor::Bool".into(),
        DType::F16 | DType::BF16 => format!("::rushlight::tensor::{}", name.to_lowercase()),
        DType::Complex32 => "[::rushlight::tensor::f16; 2]".into(),
        DType::Complex64 | DType::Complex128 => format!("[f{}; 2]", 4 * dtype.width()),
        _ if dtype.is_float() || dtype.is_integer() => name.to_lowercase(),
        // Rust has no such type, so these are its bits.
        _ => format!("u{}", 8 * dtype.width()),
    }
}

fn array(dtype: DType, lengths: &[usize]) -> String {
    lengths.iter().rev().fold(element(dtype), |inner, len| format!("[{inner}; {len}]"))
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    match &Vec::from_iter(items)[..] {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

/// A port with its names.
struct Named<'a> {
    port: &'a Port<'a>,
    index: usize,
    variable: String,
    /// The alias of its array, unless it is a `Value`.
    alias: Option<String>,
}

impl<'a> Named<'a> {
    fn all(entry: &'a Entry<'a>, direction: Direction) -> Vec<Self> {
        let named = |(index, port): (usize, &'a Port<'a>)| {
            let variable = entry.variable(direction, index);
            let alias = port.fixed().map(|_| entry.type_name(&variable));
            Self { port, index, variable, alias }
        };
        entry.ports(direction).iter().enumerate().map(named).collect()
    }

    fn type_name(&self) -> String {
        self.alias.as_ref().map_or("::rushlight::Value<'_>".into(), |alias| format!("&{alias}"))
    }
}

fn scale_constants(name: &str, found: Quantization) -> String {
    format!(
        "/// `real = scale * (integer - zero_point)`.\n\
         pub const {name}_SCALE: f32 = {:?};\n\
         /// The integer that stands for zero.\n\
         pub const {name}_ZERO_POINT: i32 = {};\n",
        found.scale as f32, found.zero_point
    )
}

impl RustModule<'_> {
    /// The source.
    pub fn source(&self) -> String {
        let entries = entries(self.program);
        let ports: String = entries.iter().map(|entry| self.ports(entry)).collect();
        let methods: String = entries.iter().map(|entry| self.method(entry)).collect();
        format!(
            "use ::rushlight::{{Result, Step, compiled}};\n\n{ports}\n{}\n{}\n\
             impl<M: compiled::Memory<{}>> Model<M> {{\n{methods}{}}}\n",
            self.code(),
            self.constructors(),
            self.engine.bank_sizes().len(),
            self.controls(),
        )
    }

    fn takes_rows(&self, entry: &Entry<'_>) -> bool {
        self.engine.tables().is_some_and(|tables| tables.by_rows == Some(entry.index))
    }

    /// The types, the constants and the conversions of a method's ports.
    fn ports(&self, entry: &Entry<'_>) -> String {
        let (mut source, prefix) = (String::new(), entry.prefix());
        for direction in [Direction::Input, Direction::Output] {
            for Named { port, index, variable, alias } in Named::all(entry, direction) {
                let (side, method) = (direction.name(), comment(entry.name));
                if let Some((info, alias)) = port.fixed().zip(alias) {
                    let name = port
                        .name
                        .as_ref()
                        .map_or(String::new(), |it| format!(" (`{}`)", comment(it)));
                    source += &format!(
                        "/// The {side} {index}{name} of `{method}`: `{port}`.\npub type {alias} = {};\n",
                        array(info.dtype(), &port.nesting())
                    );
                }
                let (Some(found), Some(dtype)) = (port.quantization, port.dtype()) else {
                    continue;
                };
                let (name, integer) =
                    (format!("{prefix}{side}{index}").to_uppercase(), element(dtype));
                source += &scale_constants(&name, found);
                if entry.index == main_method(self.program) && !prefix.is_empty() {
                    source += &scale_constants(&name[prefix.len()..], found);
                }
                let number = &variable[side.len()..];
                source += &match direction {
                    Direction::Input => format!(
                        "/// The element of that input for a real number.\n\
                         pub fn {prefix}quantize{number}(real: f32) -> {integer} {{\n    \
                             compiled::quantize(real, {:?}, {name}_ZERO_POINT, {:?}) as {integer}\n}}\n",
                        (1.0 / found.scale) as f32,
                        [found.min, found.max],
                    ),
                    Direction::Output => format!(
                        "/// The real number that an element of that output stands for.\n\
                         pub fn {prefix}dequantize{number}(integer: {integer}) -> f32 {{\n    \
                             {name}_SCALE * i32::from(integer).wrapping_sub({name}_ZERO_POINT) as f32\n}}\n"
                    ),
                };
            }
        }
        if let (true, Some(port)) = (self.takes_rows(entry), entry.inputs.first())
            && let (Some(dtype), [_, row @ ..]) = (port.dtype(), &port.long_sizes()[..])
        {
            let (alias, row) = (entry.type_name("row"), array(dtype, row));
            source += &format!("/// One row of input 0.\npub type {alias} = {row};\n");
        }
        source
    }

    /// All that lies in flash.
    fn code(&self) -> String {
        let Some(tables) = self.engine.tables() else {
            return format!(
                "static CODE: compiled::Source = compiled::Source {{\n    \
                     bytes: BYTES,\n    data: DATA,\n    program: |_| program(),\n    operators: OPERATORS,\n    \
                     bank_sizes: &{:?},\n}};\n",
                self.engine.bank_sizes()
            );
        };
        let lines = |items: &mut dyn Iterator<Item = String>| {
            String::from_iter(items.map(|item| format!("        &{item},\n")))
        };
        let mut loops = tables.loops.iter().copied().map(crate::selection::loop_of);
        let mut calls = tables.calls.iter().map(|call| {
            let operator =
                format!("::rushlight::ops::select::<{:#x}>({:?})", tables.dtypes, call.name);
            format!("compiled::DirectCall::{}(&{operator})", call.constructor())
        });
        let section = self.section.map(|name| format!("#[unsafe(link_section = {name:?})]\n"));
        format!(
            "{}/// The schedules, the arguments and the weights.\n\
             {}static TABLES: ::rushlight::Aligned<[u8; {}]> = ::rushlight::Aligned(*::core::include_bytes!({:?}));\n\
             /// All the code that the model links.\n\
             const CODE: compiled::Code = {{\n    \
                 use ::rushlight::kernels::chain::compiled::{{Loop, Plan}};\n    \
                 const LOOPS: &[&Loop] = &[\n{}    ];\n    \
                 const CALLS: &[&compiled::DirectCall] = &[\n{}    ];\n    \
                 static PLAN: Plan = checked_by_the_compiler!(Plan::new(&TABLES.0, LOOPS));\n    \
                 compiled::Code {{ plan: &PLAN, calls: CALLS }}\n}};\n",
            self.assertions(tables),
            section.unwrap_or_default(),
            4 * tables.words.len(),
            self.tables_file,
            lines(&mut loops),
            lines(&mut calls),
        )
    }

    /// What the tables take for granted of the build that they are part of.
    fn assertions(&self, tables: &Tables) -> String {
        let same_sources =
            format!("compiled::SOURCES_DIGEST.eq_ignore_ascii_case({SOURCES_DIGEST:?})");
        let same_core =
            format!("::core::matches!(::rushlight::Isa::NATIVE, ::rushlight::Isa::{:?})", self.isa);
        let needs = [
            Some((&*same_sources, "this model was compiled for other sources of rushlight")),
            Some((&*same_core, "this model was compiled for another core")),
            tables
                .needs_full
                .then_some(("::rushlight::FULL", "this program needs rushlight's feature `full`")),
        ];
        let assertion = |(condition, message)| {
            format!("const _: () = ::core::assert!({condition}, {message:?});\n")
        };
        needs.into_iter().flatten().map(assertion).collect()
    }

    /// The type `Model`, and the ways to give it memory.
    fn constructors(&self) -> String {
        let (all, has_state) =
            (self.engine.bank_sizes(), self.engine.tables().is_some_and(|it| it.has_state));
        let (count, total, banks) =
            (all.len(), all.iter().sum::<usize>(), &all[..all.len() - usize::from(has_state)]);
        let (engine, how) = match self.engine {
            Engine::Compiled(_) => ("Compiled", "It is compiled, and has nothing to load.".into()),
            Engine::Interpreted { reason, .. } => {
                ("Interpreted", format!("It runs on the interpreter, because {reason}."))
            }
        };
        let each = |item: fn(usize) -> String| Vec::from_iter((0..banks.len()).map(item));
        let (mut parameters, mut lent) = (
            each(|bank| format!("bank{bank}: &'a mut ::rushlight::Arena<N{bank}>")),
            each(|bank| format!("&mut **bank{bank}")),
        );
        let (mut state, stack) = (String::new(), self.engine.sizes(self.program, self.isa).stack);
        if has_state {
            parameters.push("state: &'a mut State".into());
            lent.push("&mut *state.0".into());
            state = format!(
                "/// What the model keeps from one execution to the next, for [`Model::within`].\n\
                 #[derive(Default)]\n\
                 pub struct State(::rushlight::Arena<{}>);\n\n\
                 impl State {{\n    /// The initial state.\n    \
                     pub const fn new() -> Self {{\n        Self(::rushlight::Arena::new())\n    }}\n}}\n\n",
                all[count - 1]
            );
        }
        format!(
            "/// An upper bound of the stack that [`Model`]'s functions take on a board, in an optimized build.\n\
             pub const STACK_SIZE: usize = {stack};\n\
             /// The bytes that [`Model::within`] needs of each bank.\n\
             pub const BANK_SIZES: [usize; {}] = {banks:?};\n\n{state}\
             /// The model with its memory. {how}\n\
             pub struct Model<M = ::rushlight::Arena<{total}>>(compiled::{engine}<M, {count}>);\n\n\
             impl Model {{\n    \
                 /// A model that owns its memory. It is all zeros, so in a `static` it takes no flash.\n    \
                 pub const fn new() -> Self {{\n        \
                     Self(compiled::{engine}::new(::rushlight::Arena::new()))\n    }}\n}}\n\n\
             impl Default for Model {{\n    fn default() -> Self {{\n        Self::new()\n    }}\n}}\n\n\
             impl<'a> Model<[&'a mut [u8]; {count}]> {{\n    \
                 /// A model in borrowed memory, which others may use once it is dropped.\n    \
                 pub fn within<{}>({}) -> Self {{\n        \
                     const {{ assert!({}, \"an arena is smaller than BANK_SIZES says\") }};\n        \
                     Self(compiled::{engine}::new([{}]))\n    }}\n}}\n",
            banks.len(),
            each(|bank| format!("const N{bank}: usize")).join(", "),
            parameters.join(", "),
            each(|bank| format!("N{bank} >= BANK_SIZES[{bank}]")).join(" && "),
            lent.join(", "),
        )
    }

    /// The functions of one method.
    fn method(&self, entry: &Entry<'_>) -> String {
        let (prefix, method, name) = (entry.prefix(), entry.index, comment(entry.name));
        let [inputs, outputs] =
            [Direction::Input, Direction::Output].map(|it| Named::all(entry, it));
        let results = tuple(outputs.iter().map(Named::type_name));
        let (pushed, set) = inputs.split_at(self.takes_rows(entry).into());

        let (mut predict, mut source) = (vec!["self.cancel();".to_owned()], String::new());
        for input @ Named { index, variable, alias, .. } in set {
            source += &match alias {
                Some(alias) => {
                    predict.push(format!(
                        "compiled::fill(compiled::array_mut(self.0.input(&CODE, {method}, {index})?)?, {variable});"
                    ));
                    function(
                        &format!(
                            "Input {index}, to fill in place for one execution. It does not hold its last value, so write all of it."
                        ),
                        &format!("{prefix}{variable}_mut(&mut self) -> Result<&mut {alias}>"),
                        &[format!("compiled::array_mut(self.0.lend(&CODE, {method}, {index})?)")],
                    )
                }
                None => {
                    predict.push(format!("self.{prefix}set_{variable}({variable})?;"));
                    function(
                        &format!(
                            "Sets input {index}, a `{}`, for one execution.",
                            input.port.type_name()
                        ),
                        &format!(
                            "{prefix}set_{variable}(&mut self, value: {}) -> Result<()>",
                            input.type_name()
                        ),
                        &[format!("self.0.set(&CODE, {method}, {index}, value)")],
                    )
                }
            };
        }
        let outputs_call = format!("self.{prefix}output()");
        if let [Named { variable, .. }] = pushed {
            let whole = format!("compiled::bytes(::core::slice::from_ref({variable}))");
            predict.extend([format!("_ = self.0.push(&CODE, {method}, {whole})?;"), outputs_call]);
            source += &function(
                "Takes the next rows of input 0 and computes what they allow. The last gives `Step::Done`.",
                &format!(
                    "{prefix}push_rows(&mut self, rows: &[{}]) -> Result<Step>",
                    entry.type_name("row")
                ),
                &[format!("self.0.push(&CODE, {method}, compiled::bytes(rows))")],
            );
            source += &function(
                "Says that the next row is the first of a frame. Returns whether the last frame lacked rows, and is dropped.",
                &format!("{prefix}start_frame(&mut self) -> bool"),
                &["self.0.start_frame()".into()],
            );
        } else {
            predict.push(format!("self.{prefix}run()"));
            source += &function(
                "Runs to the end, from inputs that are set or from where `step` has got to.",
                &format!("{prefix}run(&mut self) -> Result<{results}>"),
                &[format!("self.0.run(&CODE, {method})?;"), outputs_call],
            );
            source += &function(
                "Runs one operator or one band of rows, so that the caller can yield in between.",
                &format!("{prefix}step(&mut self) -> Result<Step>"),
                &[format!("self.0.step(&CODE, {method})")],
            );
        }

        let cast = if self.engine.tables().is_some() { "array" } else { "array_of" };
        let typed = outputs.iter().map(|Named { variable, alias, .. }| match alias {
            Some(_) => format!("compiled::{cast}({variable})?"),
            None => variable.clone(),
        });
        let variables = Vec::from_iter(outputs.iter().map(|it| &*it.variable)).join(", ");
        source += &function(
            "What the execution that has just ended gives.",
            &format!("{prefix}output(&mut self) -> Result<{results}>"),
            &[
                format!("let [{variables}] = self.0.outputs(&CODE, {method})?;"),
                format!("Ok({})", tuple(typed)),
            ],
        );
        let parameters = inputs.iter().map(|it| format!(", {}: {}", it.variable, it.type_name()));
        let signature = format!(
            "{prefix}predict(&mut self{}) -> Result<{results}>",
            String::from_iter(parameters)
        );
        function(&format!("Runs `{name}`."), &signature, &predict) + &source
    }

    /// The functions that belong to no method.
    fn controls(&self) -> String {
        let mut controls = vec![
            (
                "Puts all state back to its initial value.",
                "reset(&mut self) -> Result<()>",
                "reset(&CODE)",
            ),
            (
                "Abandons the execution that is under way, and its inputs. State that it has begun to write needs a `reset`.",
                "cancel(&mut self)",
                "cancel();",
            ),
            ("Seeds the generator of random tensors.", "seed(&mut self, seed: u64)", "seed(seed);"),
        ];
        controls.extend(self.engine.tables().is_none().then_some((
            "Adds the firmware's own operators. The model starts again.",
            "set_operators(&mut self, custom: &'static [::rushlight::ops::Operator])",
            "set_operators(custom);",
        )));
        let functions = controls
            .iter()
            .map(|(doc, signature, call)| function(doc, signature, &[format!("self.0.{call}")]));
        let mut source = String::from_iter(functions);
        source.pop();
        source
    }
}

/// A function in an `impl` block, with an empty line after it.
fn function(doc: &str, signature: &str, body: &[String]) -> String {
    format!(
        "    /// {doc}\n    #[inline]\n    pub fn {signature} {{\n        {}\n    }}\n\n",
        body.join("\n        ")
    )
}
