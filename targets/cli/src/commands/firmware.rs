//! `rushlight firmware`: builds an image that checks itself against a bundle's first case.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use rushlight_compiler::selection::Selection;

use super::Status;
use super::emulate::emulate;
use crate::board::Board;
use crate::board::image::{Image, Role};
use crate::board::qemu;
use crate::manifest::{Entry, Overrides};
use crate::model;
use crate::output::{grouped, write_file};

#[derive(Args)]
pub struct Firmware {
    /// A bundle (.bpte)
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
    #[command(flatten)]
    overrides: Overrides,
}

impl Firmware {
    pub fn run(self) -> Result<Status> {
        if self.run {
            qemu::check_installed(self.board)?;
        }
        let entry = Entry::of_file(&self.bundle)?;
        let (image, arena_size) = self.build(&entry).with_context(|| entry.name.clone())?;
        write_file(&self.output, &image.bytes)?;

        let model = image.section_size(".model")?;
        let [code, model, arena] =
            [image.flash_size()? - model, model, arena_size].map(|bytes| grouped(bytes as u64));
        let (out, path) = (&mut io::stdout(), self.output.display());
        writeln!(out, "{path}: {code} bytes of code and {model} of model, {arena} bytes of arena")?;
        if self.run { emulate(&image) } else { Ok(Status::Done) }
    }

    fn build(&self, entry: &Entry) -> Result<(Image, usize)> {
        let (model, board) = (self.overrides.open(entry)?, self.board);
        let (method, case) = model.first_case(None)?.context("it is not a bundle with a case")?;
        model::inputs(&case, &model.method(Some(method))?)?;
        let arena_size = model.arena_size(board.isa)?;
        let (bundle, data) = (model.file_bytes(), model.data_bytes());
        board.check_ram(arena_size)?;
        board.check_flash(0, bundle.len() + data.len())?;

        let tolerances = self.overrides.tolerances(entry);
        let role = Role::Check { bundle, data, arena_size, tolerances };
        let image = Image::build(board, &Selection::of(&model.program()), &role)?;
        let model = image.section_size(".model")?;
        board.check_flash(image.flash_size()? - model, model)?;
        Ok((image, arena_size))
    }
}
