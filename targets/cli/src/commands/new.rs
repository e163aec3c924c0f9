//! `rushlight new`: writes a firmware project that runs a model.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use rushlight_compiler::compile::entries;

use super::run::CallArguments;
use super::status::Status;
use crate::board::Board;
use crate::board::chip::{Chip, Platform};
use crate::model::{Model, State, port_bytes};
use crate::output::spinner;
use crate::project::fit::AMPLE_FLASH;
use crate::project::folder::Folder;
use crate::project::frame::Frame;
use crate::project::model::Project;

#[derive(Args)]
pub struct New {
    /// The project's folder, which must be new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A program (.pte), a bundle (.bpte) or a TensorFlow Lite model (.tflite)
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// External weights
    #[arg(long, value_name = "FILE.ptd")]
    data: Option<PathBuf>,
    #[command(flatten)]
    state: State,
    /// The core, and the emulated board that `cargo run` starts [default: the chip's]
    #[arg(long, value_name = "B", required_unless_present = "chip")]
    board: Option<Board>,
    /// Have `cargo run` flash this real chip instead, such as RP2040, ESP32-S3 or STM32F411RE
    #[arg(long, value_name = "NAME")]
    chip: Option<Chip>,
    #[command(flatten)]
    call: CallArguments,
    /// Depend on the crates of this checkout of Rushlight [default: on a copy in DIR/rushlight]
    #[arg(long, value_name = "PATH")]
    checkout: Option<PathBuf>,
}

impl New {
    pub fn run(self) -> Result<Status> {
        let folder = Folder::new(&self.folder)?;
        let board = self.chip.map(|chip| chip.device(self.board)).transpose()?.or(self.board);
        let frame = Frame::new(
            board.context("name a --board or a --chip")?,
            self.chip,
            self.checkout.as_deref(),
        )?;
        let spare_flash = self.write(&frame, &folder)?;
        // The linker script of an ESP32 does not know the size of its flash.
        let is_worth_building = spare_flash < AMPLE_FLASH && frame.platform() != Platform::Esp;
        if let Some(chip) = self.chip.filter(|_| is_worth_building)
            && let Some(excess) = flash_overflow(&folder)
        {
            folder.restore().with_context(|| format!("cannot remove {}", folder.name))?;
            bail!(
                "{}: the model leaves {spare_flash} bytes of the flash of {}, and its code needs \
                 {excess} more",
                self.model.display(),
                chip.name
            );
        }
        let effect = match self.chip {
            Some(_) => format!("builds the firmware and {}", frame.effect()),
            None => format!(
                "runs the model on an emulated {}, and its README.md says what to change for a real chip",
                frame.board.core
            ),
        };
        writeln!(io::stdout(), "Wrote {}. `cargo run` there {effect}.", folder.name)?;
        Ok(Status::Done)
    }

    /// Writes the project, and returns the bytes of flash that the model leaves for code.
    fn write(&self, frame: &Frame<'_>, folder: &Folder<'_>) -> Result<usize> {
        let board = frame.board;
        let prepare = || {
            let model = Model::open(&self.model, self.data.as_deref(), self.state)?;
            let model = &model.laid_out_for(board.isa)?;
            let (method, plan) = (self.call.method(model)?, &frame.fit(model, "the model", 0)?);
            let stored = plan.stored + method.inputs().map(|it| port_bytes(&it)).sum::<usize>();
            board.check_flash(0, stored)?;
            let inputs = &self.call.inputs_or_zeros(model, &method)?;
            model.try_out(&method, inputs, |_| Ok(()))?;
            let entries = entries(&model.program());
            let entry = entries.iter().find(|entry| entry.name == method.name());
            let entry =
                entry.context("that method only states a constant: name another with --method")?;
            anyhow::Ok((Project { frame, plan, model, entry, inputs }.files()?, stored))
        };
        let (files, stored) = prepare().with_context(|| self.model.display().to_string())?;
        folder.write(&files).map(|()| board.flash.len as usize - stored)
    }
}

/// Builds the project, as its first `cargo run` would, and returns by how many bytes the linker finds
/// it too large. Any other failure is left for that run to show.
fn flash_overflow(project: &Folder<'_>) -> Option<u32> {
    let _progress = spinner("building the project, to see whether its code fits".to_owned());
    let output = project.cargo("build").output().ok()?;
    let messages = String::from_utf8_lossy(&output.stderr);
    let rests = messages.split("region 'FLASH': overflowed by ").skip(1);
    rests.filter_map(|rest| rest.split(' ').next()?.parse().ok()).max()
}
