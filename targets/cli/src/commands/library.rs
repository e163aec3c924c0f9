//! `rushlight library`: builds a static library for C, with some models and only their operators.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Cursor, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};
use clap::Args;
use rushlight::Isa;
use rushlight_compiler::selection::Selection;

use super::Status;
use crate::board::Board;
use crate::board::cache::{Cache, PRIVATE, write_files};
use crate::board::image::{cargo, check_target, emit, run_cargo};
use crate::c_header::{Header, identifier};
use crate::files::{check_not_input, create_folder, write_file};
use crate::model::{Model, State};
use crate::output::{grouped, spinner};

/// The crate's folder in the workspace, and its one source file that differs between libraries.
const CRATE: &str = "targets/c";
const SELECTION: &str = "targets/c/src/selection.rs";
/// The crate with all the Rust code that it uses, which LTO makes one object.
const OBJECT: &str = "rushlight.o";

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
    /// Where to write librushlight.a, rushlight.h and rushlight_models.h
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

/// A file that the library holds as an array.
struct Array {
    symbol: String,
    bytes: Vec<u8>,
}

impl Library {
    pub fn run(self) -> Result<Status> {
        let (mut selection, mut names) = (Selection::default(), BTreeSet::new());
        let (mut arrays, mut arenas, mut data) = (Vec::new(), Vec::new(), Vec::new());
        let mut header = Header::default();
        for path in &self.models {
            let name = identifier(path);
            let in_file = || path.display().to_string();
            ensure!(names.insert(name.clone()), "two models are called {name} in C: rename one");
            let model =
                Model::open(path, self.data.as_deref(), self.state).with_context(in_file)?;
            let model = model.laid_out_for(self.board.isa).with_context(in_file)?;
            let arena = model.arena_size(self.board.isa).with_context(in_file)?;
            model.rehearse().with_context(in_file)?;
            header.add_model(&name, &model.program(), arena);
            selection.add(&model.program());
            let bytes = model.program_bytes().to_vec();
            arrays.push(Array { symbol: format!("{name}_program"), bytes });
            arenas.push((format!("{}_ARENA_SIZE", name.to_uppercase()), arena));
            data = model.data_bytes().to_vec();
        }
        if let Some(path) = &self.data {
            arrays.push(Array { symbol: format!("{}_data", identifier(path)), bytes: data });
        }

        arrays.iter().for_each(|array| header.add_array(&array.symbol, array.bytes.len()));
        let paths =
            ["librushlight.a", "rushlight.h", "rushlight_models.h"].map(|it| self.output.join(it));
        for path in &paths {
            check_not_input(path, self.models.iter().chain(&self.data).map(PathBuf::as_path))?;
        }
        let (archive, api) = build(self.core(), &selection, &arrays)?;
        create_folder(&self.output)?;
        for (path, contents) in paths.iter().zip([archive, api, header.text().into()]) {
            write_file(path, &contents)?;
        }

        let arrays = arrays.into_iter().map(|array| (array.symbol, array.bytes.len()));
        for (name, size) in arrays.chain(arenas) {
            writeln!(io::stdout(), "{name}: {} bytes", grouped(size as u64))?;
        }
        Ok(Status::Done)
    }

    /// The board, with the Rust target of the chosen calling convention.
    fn core(&self) -> Board {
        let board = self.board;
        match board.isa {
            Isa::Helium if self.soft_float => Board { target: "thumbv8m.main-none-eabi", ..board },
            // A Cortex-M33 runs this code too, and naming that core would turn its FPU on.
            Isa::Dsp if self.soft_float => {
                Board { target: "thumbv7em-none-eabi", cpu: None, ..board }
            }
            _ => board,
        }
    }
}

/// The source of the crate's `selection` module.
fn source(selection: &Selection, arrays: &[Array]) -> String {
    let statics = arrays.iter().map(|Array { symbol, bytes }| {
        format!(
            "#[unsafe(no_mangle)]\nstatic {symbol}: rushlight::Aligned<[u8; {}]> = \
             rushlight::Aligned(*include_bytes!(\"../../../{PRIVATE}/{symbol}.bin\"));\n",
            bytes.len()
        )
    });
    format!(
        "{}pub fn operators() -> &'static [rushlight::ops::Operator] {{ OPERATORS }}\n{}",
        selection.to_source(),
        String::from_iter(statics)
    )
}

/// Runs Cargo, and returns the contents of the archive and of the API's header.
fn build(board: Board, selection: &Selection, arrays: &[Array]) -> Result<(Vec<u8>, Vec<u8>)> {
    check_target(board)?;
    let cache = Cache::open()?;
    let _progress = spinner(format!("building the library for {board}"));
    let claim = cache.claim(SELECTION).context("cannot write the library's sources")?;
    let folder = cache.workspace().join(CRATE);
    write_files(&cache.workspace(), [(SELECTION, source(selection, arrays).as_bytes())])?;
    for Array { symbol, bytes } in arrays {
        write_files(claim.private.path(), [(&*format!("{symbol}.bin"), &bytes[..])])?;
    }
    let outputs = [emit("obj", OBJECT), emit("link", "unused.a")];
    run_cargo(cargo(&cache, board, CRATE, selection).args(["--lib", "--"]).args(outputs), board)?;
    let object = fs::read(claim.private.path().join(OBJECT))?;
    Ok((archive(&object)?, fs::read(folder.join("rushlight.h"))?))
}

/// An archive of the crate's own object. Cargo's also holds Rust's `sinf`, `memcpy` and many more,
/// which a linker would take instead of those of the firmware's C library.
fn archive(object: &[u8]) -> io::Result<Vec<u8>> {
    let members = [NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, OBJECT.to_owned())];
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, false, Some(false))?;
    Ok(archive.into_inner())
}
