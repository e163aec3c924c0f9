//! A model's types in C, such as `kws_model`, and the functions that all its methods share.

use rushlight_compiler::compile::{Engine, Entry, Tables};

use super::contents::{call_symbol, loop_symbol, tables_symbol};
use super::syntax::function;

pub struct Model<'a> {
    /// Its [identifier](super::syntax::identifier).
    pub name: &'a str,
    pub engine: &'a Engine,
    /// The symbol of its external weights.
    pub data: Option<&'a str>,
    /// Whether the interpreter may keep state for it.
    pub may_keep_state: bool,
}

/// One way in which the caller gives a model's memory to its functions.
pub struct Handle {
    /// What the functions' names end with.
    pub suffix: &'static str,
    /// Their first parameters.
    pub parameters: String,
    /// The same as arguments.
    pub arguments: &'static str,
    /// The first arguments of the library's functions: the model's constants, and its progress.
    pub model: String,
    /// The same, and then its state or its arena.
    pub memory: String,
}

/// Where an interpreted model keeps each output of a method, and where the last one ends.
pub fn output_offsets(entry: &Entry<'_>) -> Vec<usize> {
    let lengths = entry.outputs.iter().map(|port| port.fixed().map_or(0, |it| it.byte_len()));
    let ends = lengths.scan(0, |end, len| {
        *end += len.next_multiple_of(8);
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

fn bytes_field(name: &str, len: usize) -> String {
    // C has no empty array.
    format!("uint8_t {name}[{}] __attribute__((aligned(16)));", len.max(1))
}

fn structure(doc: &str, name: &str, fields: &[String]) -> String {
    format!("/* {doc} */\ntypedef struct {{\n  {}\n}} {name};\n\n", fields.join("\n  "))
}

impl Model<'_> {
    /// What the names of the library's functions for it start with.
    pub fn library(&self) -> &'static str {
        if self.engine.tables().is_some() { "rushlight_model" } else { "rushlight_interpreted" }
    }

    /// The bytes of its type, but for those that tell how far it has got.
    pub fn memory_size(&self, entries: &[Entry<'_>]) -> usize {
        self.engine.bank_sizes().iter().sum::<usize>() + self.outputs_size(entries)
    }

    fn outputs_size(&self, entries: &[Entry<'_>]) -> usize {
        let copied = entries.iter().filter(|_| self.engine.tables().is_none());
        copied.flat_map(output_offsets).max().unwrap_or(0)
    }

    /// The whole model, and for a compiled one with state also its two parts.
    pub fn handles(&self) -> Vec<Handle> {
        let name = self.name;
        let (model, rest) = match self.engine {
            Engine::Compiled(_) => (format!("{name}_code(), &model->progress"), "NULL"),
            Engine::Interpreted { .. } => {
                (format!("{name}_source(), &model->instance"), "model->memory")
            }
        };
        let (parameters, memory) = (format!("{name}_model *model"), format!("{model}, {rest}"));
        let mut handles =
            vec![Handle { suffix: "", parameters, arguments: "model", model, memory }];
        if self.engine.tables().is_some_and(|it| it.has_state) {
            // With no state given, the library would look for it after the scratch.
            let model = format!("{name}_code(), state ? &scratch->progress : NULL");
            handles.push(Handle {
                suffix: "_within",
                parameters: format!("{name}_scratch *scratch, {name}_state *state"),
                arguments: "scratch, state",
                memory: format!("{model}, state"),
                model,
            });
        }
        handles
    }

    /// Its types, and the functions that belong to no method.
    pub fn source(&self, entries: &[Entry<'_>]) -> String {
        let mut source = match self.engine {
            Engine::Compiled(tables) => self.compiled_types(tables) + &self.code(tables),
            Engine::Interpreted { reason, .. } => self.interpreted(reason, entries),
        };
        let (name, library) = (self.name, self.library());
        for Handle { suffix, parameters, model, memory, .. } in self.handles() {
            source += &function(
                "Puts all state back to its initial value. A model that is not all zeros starts with this.",
                &format!("void {name}_reset{suffix}({parameters})"),
                &[format!("{library}_reset({memory});")],
            );
            source += &function(
                "Abandons the execution and its inputs. State that it has begun to write needs a reset.",
                &format!("void {name}_cancel{suffix}({parameters})"),
                &[format!("{library}_cancel({model});")],
            );
        }
        source
    }

    fn compiled_types(&self, tables: &Tables) -> String {
        let (name, size) = (self.name, tables.bank_sizes.iter().sum());
        let fields = |size| ["rushlight_progress progress;".into(), bytes_field("memory", size)];
        let whole = structure(
            "The model with its memory. It is compiled.",
            &format!("{name}_model"),
            &fields(size),
        );
        let Some(&state) = tables.bank_sizes.last().filter(|_| tables.has_state) else {
            return whole;
        };
        whole
            + &structure(
                "The same in two parts, for the functions that end in _within. Other models may use this one between two executions.",
                &format!("{name}_scratch"),
                &fields(size - state),
            )
            + &structure(
                "This one lasts from one execution to the next. With all bytes zero, it is new.",
                &format!("{name}_state"),
                &[bytes_field("memory", state)],
            )
    }

    fn code(&self, tables: &Tables) -> String {
        let (name, mut declarations, mut body) = (self.name, String::new(), Vec::new());
        let loops = Vec::from_iter(tables.loops.iter().copied().map(loop_symbol));
        let calls = Vec::from_iter(tables.calls.iter().map(call_symbol));
        let [loop_list, call_list] = [("loop", loops), ("call", calls)].map(|(kind, symbols)| {
            if symbols.is_empty() {
                return "NULL".to_owned();
            }
            body.push(format!("static const rushlight_{kind} *const {kind}s[] = {{"));
            for symbol in symbols {
                declarations += &format!("extern const rushlight_{kind} {symbol};\n");
                body.push(format!("  &{symbol},"));
            }
            body.push("};".into());
            format!("{kind}s")
        });
        let (count, symbol) = (tables.calls.len(), tables_symbol(name, tables));
        body.push(format!(
            "static const rushlight_code code = {{{symbol}, {loop_list}, {call_list}, {count}}};"
        ));
        body.push("return &code;".into());
        let signature = format!("const rushlight_code *{name}_code(void)");
        declarations
            + "\n"
            + &function("Its tables, and all the code that it links.", &signature, &body)
    }

    fn interpreted(&self, reason: &str, entries: &[Entry<'_>]) -> String {
        let (name, arena) = (self.name, self.engine.bank_sizes().iter().sum());
        let fields = [
            "rushlight_instance instance;".into(),
            bytes_field("memory", arena),
            bytes_field("outputs", self.outputs_size(entries)),
        ];
        let doc =
            format!("The model with its memory. It runs on the interpreter, because {reason}.");
        let data = self.data.map_or("NULL, 0".into(), |it| format!("{it}, sizeof {it}"));
        let source = format!(
            "{name}_program, sizeof {name}_program, {data}, {arena}, {}",
            self.may_keep_state
        );
        structure(&doc, &format!("{name}_model"), &fields)
            + &function(
                "Its program and its weights.",
                &format!("const rushlight_source *{name}_source(void)"),
                &[
                    format!("static const rushlight_source source = {{{source}}};"),
                    "return &source;".into(),
                ],
            )
    }
}
