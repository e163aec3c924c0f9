//! `rushlight firmware`: builds an image that checks itself against a model's first case.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use clap::Args;
use rushlight::MethodInfo;
use rushlight_compiler::selection::Selection;

use super::emulate::emulate;
use super::status::Status;
use crate::board::Board;
use crate::board::compiled::Compiled;
use crate::board::image::{Image, Role};
use crate::board::qemu;
use crate::compiling::Compiling;
use crate::drawn_case::ensure_case;
use crate::engine::Placement;
use crate::files::{check_not_input, write_file};
use crate::manifest::{Entry, Overrides};
use crate::model::{self, Model};
use crate::output::{grouped, printable};
use crate::value::Owned;

#[derive(Args)]
pub struct Firmware {
    /// A bundle (.bpte), or a model. Without cases, it gets random inputs and the host's outputs
    #[arg(value_name = "MODEL")]
    bundle: PathBuf,
    /// The board to build for
    #[arg(long, value_name = "B")]
    board: Board,
    /// Where to write the image
    #[arg(short, long, value_name = "IMAGE.elf")]
    output: PathBuf,
    /// Then run it under QEMU, and print its log
    #[arg(long)]
    run: bool,
    /// Compile the model into the image, which then has no interpreter
    #[arg(long)]
    compiled: bool,
    #[command(flatten)]
    compiling: Compiling,
    #[command(flatten)]
    overrides: Overrides,
}

impl Firmware {
    pub fn run(self) -> Result<Status> {
        let Compiling { by_rows, ram } = self.compiling;
        ensure!(self.compiled || !by_rows && ram.is_none(), "--by-rows and --ram need --compiled");
        if self.run {
            qemu::check_installed(self.board)?;
        }
        let entry = Entry::of_file(&self.bundle)?;
        check_not_input(&self.output, self.overrides.paths(&entry).iter().map(PathBuf::as_path))?;
        let name = || entry.name.clone();
        let model = self
            .overrides
            .open(&entry)
            .and_then(|it| it.laid_out_for(self.board.isa))
            .and_then(Self::with_case)
            .with_context(name)?;
        let (method, inputs) = first_call(&model).with_context(name)?;
        let build = if self.compiled { Self::compile } else { Self::build };
        let (image, arena_size) = build(&self, &model, &entry).with_context(name)?;
        let (held, case) = (image.section_size(".model")?, image.section_size(".case")?);
        let code = image.flash_size()? - held - case;
        self.board.check_flash(code, held + case).with_context(name)?;
        write_file(&self.output, &image.bytes)?;

        let [code, held, arena] = [code, held, arena_size].map(|bytes| grouped(bytes as u64));
        let (out, path) = (&mut io::stdout(), printable(&self.output.to_string_lossy()));
        writeln!(out, "{path}: {code} bytes of code and {held} of model, {arena} bytes of arena")?;
        let status = if self.run { emulate(&image)? } else { Status::Done };
        // The image has no flash to spare for an error's words, and the host has the same runtime.
        if status != Status::Done
            && let Err(error) = model.try_out(&method, &inputs, |call| call.execute().map(drop))
        {
            eprintln!("on the host, the case fails too: {}", printable(&error.to_string()));
        }
        Ok(status)
    }

    /// A model that has no case runs on the host, so it is held to the limits that `run` has there.
    fn with_case(model: Model) -> Result<Model> {
        if model.first_case(None)?.is_none() {
            Placement::on_host().admit(&model)?;
        }
        ensure_case(model)
    }

    fn build(&self, model: &Model, entry: &Entry) -> Result<(Image, usize)> {
        let board = self.board;
        let arena_size = model.arena_size(board.isa)?;
        board.check_ram(arena_size)?;
        board.check_flash(0, model.file_bytes().len() + model.data_bytes().len())?;

        let tolerances = self.overrides.tolerances(entry);
        let role = Role::Check { model, arena_size, tolerances };
        Ok((Image::build(board, &Selection::of(&model.program()), &role)?, arena_size))
    }

    fn compile(&self, model: &Model, entry: &Entry) -> Result<(Image, usize)> {
        let board = self.board;
        let (bytes, engine) = &self.compiling.compile(model, board.isa, &entry.name)?;
        let program = &model.compiler(board.isa).open(bytes).map_err(Error::msg)?;
        let arena_size = engine.bank_sizes().iter().sum();
        board.check_ram(arena_size)?;

        let compiled = Compiled {
            model,
            bytes,
            program,
            engine,
            tolerances: self.overrides.tolerances(entry),
            has_sections: true,
        };
        Ok((Image::build(board, &Selection::of(program), &Role::Compiled(&compiled))?, arena_size))
    }
}

/// The method and the inputs of the case that the image runs.
fn first_call(model: &Model) -> Result<(MethodInfo<'_>, Vec<Owned>)> {
    let (name, case) = model.first_case(None)?.context("it is not a bundle with a case")?;
    let method = model.method(Some(name))?;
    Ok((method, model::inputs(&case, &method)?))
}
