//! `rushlight emulate`: runs any image on a board, as Cargo's runner.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::status::Status;
use crate::board::image::Image;
use crate::board::{Board, qemu};

#[derive(Args)]
pub struct Emulate {
    /// A linked ELF file
    #[arg(value_name = "IMAGE.elf")]
    image: PathBuf,
    /// The board that it is linked for
    #[arg(long, value_name = "B")]
    board: Board,
    /// Another of QEMU's machines with that core, such as netduinoplus2 for an STM32F405
    #[arg(long, value_name = "M")]
    machine: Option<String>,
}

impl Emulate {
    pub fn run(self) -> Result<Status> {
        let name = || self.image.display().to_string();
        let other = |machine: String| Board { machine: machine.leak(), options: &[], ..self.board };
        let board = self.machine.map_or(self.board, other);
        emulate(&Image::open(board, &self.image).with_context(name)?)
    }
}

/// Runs `image` and prints its log. The check fails unless the firmware exits with 0.
pub fn emulate(image: &Image) -> Result<Status> {
    qemu::check_installed(image.board)?;
    let status = qemu::run(image, |log| image.copy_log(log, &mut io::stdout()))?;
    if status.success() {
        return Ok(Status::Done);
    }
    eprintln!("the firmware ended with {status}");
    Ok(Status::CheckFailed)
}
