//! `rushlight library`: builds a static library for C, with some models and only their operators.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use clap::Args;
use rushlight::{Loader, ops};
use rushlight_compiler::compile::{Compiler, Engine, entries};
use rushlight_compiler::selection::{self, Selection};

use super::status::Status;
use crate::board::Board;
use crate::c::contents::{Contents, tables_symbol};
use crate::c::guard::Guard;
use crate::c::header::Header;
use crate::c::specialize::{Array, specialize, with_guards};
use crate::c::stack::Stack;
use crate::c::syntax::identifier;
use crate::c::{self, arduino, object, target};
use crate::compiling::Compiling;
use crate::files::{check_not_input, create_folder, write_file};
use crate::model::{Model, State};
use crate::output::grouped;

const FILES: [&str; 3] = ["librushlight.a", "rushlight.h", "rushlight_models.h"];

#[derive(Args)]
pub struct Library {
    /// Programs (.pte), TensorFlow Lite models (.tflite), or bundles (.bpte), whose cases are left out
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    /// External weights, which the models share
    #[arg(long, value_name = "FILE.ptd")]
    data: Option<PathBuf>,
    #[command(flatten)]
    state: State,
    /// The board whose core to build for
    #[arg(long, value_name = "B")]
    board: Board,
    /// Link with C built for -mfloat-abi=soft or softfp; only m55 then still uses the FPU
    #[arg(long)]
    soft_float: bool,
    #[command(flatten)]
    compiling: Compiling,
    /// Build with Cargo, even if this installation has a prebuilt object for the core
    #[arg(long)]
    from_source: bool,
    /// Write an Arduino library, which PlatformIO also takes
    #[arg(long)]
    arduino: bool,
    /// The folder for librushlight.a, rushlight.h and rushlight_models.h; or the .zip, with --arduino
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

/// A model, as the interpreter and as its own functions run it.
struct Member {
    name: String,
    model: Model,
    /// The interpreter's arena, which suits the file as it was given and as it is optimized.
    arena: usize,
    engine: Engine,
    may_keep_state: bool,
}

impl Member {
    /// Its program, and its tables if it has any.
    fn arrays(&self) -> impl Iterator<Item = Array> {
        let (name, symbol) = (&self.name, format!("{}_program", self.name));
        let program =
            Array { section: symbol.clone(), symbol, bytes: self.model.program_bytes().into() };
        let tables = self.engine.tables().map(|tables| Array {
            symbol: tables_symbol(name, tables),
            section: format!("{name}_tables"),
            bytes: bytemuck::cast_slice(&tables.words).to_vec(),
        });
        [program].into_iter().chain(tables)
    }
}

impl Library {
    pub fn run(self) -> Result<Status> {
        let (mut selection, mut names, mut members) =
            (Selection::default(), BTreeSet::new(), Vec::new());
        for path in &self.models {
            let name = identifier(path);
            ensure!(names.insert(name.clone()), "two models are called {name} in C: rename one");
            let member = self.member(name, path, &mut selection);
            members.push(member.with_context(|| path.display().to_string())?);
        }
        let data = self.data.as_ref().map(|path| format!("{}_data", identifier(path)));
        let weights = data.clone().zip(members.last()).map(|(symbol, it)| Array {
            section: symbol.clone(),
            symbol,
            bytes: it.model.data_bytes().into(),
        });
        let arrays = Vec::from_iter(members.iter().flat_map(Member::arrays).chain(weights));
        let paths = match self.arduino {
            true => vec![self.output.clone()],
            false => FILES.map(|it| self.output.join(it)).into(),
        };
        for path in &paths {
            check_not_input(path, self.models.iter().chain(&self.data).map(PathBuf::as_path))?;
        }
        let tables = Vec::from_iter(members.iter().filter_map(|it| it.engine.tables()));
        let (core, needed) = (
            if self.soft_float { self.board.soft_float() } else { self.board },
            &Contents::of(&selection, &tables),
        );
        let prebuilt = if self.from_source { None } else { object::find_prebuilt(core, needed)? };
        let code = prebuilt.map_or_else(|| object::build(core, needed), Ok)?;
        let object = specialize(&code, needed, &arrays)?;

        let (mut header, mut stack) = (Header::default(), Stack::new(&object)?);
        let mut sizes =
            Vec::from_iter(arrays.iter().map(|it| (it.section.clone(), it.bytes.len())));
        arrays.iter().for_each(|it| header.add_array(&it.symbol, it.bytes.len()));
        for &Member { ref name, ref model, arena, ref engine, may_keep_state } in &members {
            let (in_c, program) = (
                c::model::Model { name, engine, data: data.as_deref(), may_keep_state },
                model.program(),
            );
            let stack = stack.of_model(engine)?;
            header.add_model(&in_c, &program, arena, stack);
            sizes.push((format!("{name}_model's memory"), in_c.memory_size(&entries(&program))));
            sizes.push((format!("{}_STACK_SIZE", name.to_uppercase()), stack));
            sizes.push((format!("{}_ARENA_SIZE", name.to_uppercase()), arena));
        }
        let headers = [target::api_header(core), header.text()];
        let guards = [0, 1].map(|at| Guard::new(FILES[1 + at], &headers[at]));
        let mut files = vec![object::archive(&with_guards(&object, &guards)?)?];
        files.extend(
            headers.into_iter().zip(&guards).map(|(text, guard)| (text + &guard.source()).into()),
        );
        if self.arduino {
            let (Member { name, model, .. }, files_by_name) =
                (&members[0], FILES.into_iter().zip(files));
            files = vec![arduino::library(core, name, &model.program(), files_by_name.collect())?];
        } else {
            create_folder(&self.output)?;
        }
        for (path, contents) in paths.iter().zip(files) {
            write_file(path, &contents)?;
        }

        for (name, size) in sizes {
            writeln!(io::stdout(), "{name}: {} bytes", grouped(size as u64))?;
        }
        Ok(Status::Done)
    }

    /// Compiles a model, and adds to `selection` what the interpreter needs for its updates. Those may
    /// come as the model was given, or as `optimize` makes it.
    fn member(&self, name: String, path: &Path, selection: &mut Selection) -> Result<Member> {
        let isa = self.board.isa;
        let model = Model::open(path, self.data.as_deref(), self.state)?.laid_out_for(isa)?;
        let compiler = Compiler { keeps_outputs_apart: true, ..model.compiler(isa) };
        let (optimized, mut engine) = self.compiling.compile_with(compiler, &model, &name)?;
        let (given, optimized) = (model.program(), compiler.open(&optimized).map_err(Error::msg)?);
        selection.add(&given);
        selection.add(&optimized);
        let own_arena = model.arena_size(isa)?;
        let arena = own_arena.max(selection::arena_size(&optimized, isa).map_err(Error::msg)?);
        // Its functions then run the program that the library holds anyway.
        if let Engine::Interpreted { bank_sizes, .. } = &mut engine {
            *bank_sizes = vec![own_arena];
        }
        let may_keep_state = Loader::new(given, ops::all()).requirements(isa)?.may_keep_state();
        Ok(Member { name, model, arena, engine, may_keep_state })
    }
}
