//! The flags that say where a model runs, and its limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, FromArgMatches};
use rushlight::limits::DEFAULT_BUDGET;
use rushlight::{Isa, ValueInfo};

use super::gpu::GpuFlags;
use super::interface::Failure;
use super::protocol::Cause;
use crate::board::Board;
use crate::board::chip::{Chip, Platform};
use crate::model::{Model, port_bytes};
use crate::value::Owned;
use crate::work::static_macs;

/// The flags that say where a model runs and what it may use.
#[derive(Args, Clone)]
#[command(group = ArgGroup::new("device").args(["board", "chip"]).multiple(true))]
pub struct Placement {
    /// Run on this emulated board instead of the host
    #[arg(long, value_name = "B")]
    pub board: Option<Board>,
    /// Run on a real chip through the GDB server at HOST:PORT or at a Unix
    /// socket. This overwrites the chip's flash
    #[arg(long, value_name = "ADDRESS", requires = "chip", conflicts_with = "gpu")]
    pub(super) gdb: Option<String>,
    /// That chip. Its core is the default of --board
    #[arg(long, value_name = "NAME", requires = "gdb")]
    chip: Option<Chip>,
    /// Do not lay out again a file that was optimized for another core
    #[arg(long, requires = "device")]
    as_is: bool,
    #[command(flatten)]
    pub gpu: GpuFlags,
    /// Refuse a model whose arena, inputs or outputs are larger
    #[arg(long, value_name = "MIB", default_value_t = 512, help_heading = "Limits")]
    max_memory: u32,
    /// Refuse a method whose layers ask for more billions of multiply-accumulates
    #[arg(long, value_name = "N", default_value_t = 100, help_heading = "Limits")]
    max_gmacs: u32,
    /// Stop an execution after this many of the program's instructions
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BUDGET, help_heading = "Limits")]
    pub(super) max_instructions: u32,
    /// Stop a file after this long [default: 15, 120 on a board, 600 on a chip]
    #[arg(long, value_name = "SECONDS", env = "RUSHLIGHT_TIMEOUT", help_heading = "Limits")]
    timeout: Option<u32>,
}

impl Placement {
    /// With no flags: the host, and the usual limits.
    pub fn on_host() -> Self {
        let flags = Self::augment_args(clap::Command::new("")).get_matches_from([""]);
        Self::from_arg_matches(&flags).expect("every flag has a default")
    }

    /// The board, with the chip's memory if there is one.
    pub fn device(&self) -> Result<Option<Board>> {
        let Some(chip @ Chip { name, platform, .. }) = self.chip else { return Ok(self.board) };
        ensure!(
            platform == Platform::Bare,
            "--gdb needs a Cortex-M that starts from a plain vector table: check and time models on \
             your {name} with `rushlight report --chip {name}`"
        );
        chip.device(self.board).map(Some)
    }

    /// The model as it will run: on a board, laid out for that board's core.
    pub fn adapt(&self, model: Model) -> Result<Arc<Model>> {
        Ok(Arc::new(match self.device()?.filter(|_| !self.as_is) {
            Some(board) => model.laid_out_for(board.isa)?,
            None => model,
        }))
    }

    /// The size of the model's arena, unless it lacks something or is over a limit.
    pub fn admit(&self, model: &Model) -> Result<usize> {
        let size = model.arena_size(self.device()?.map_or(Isa::NATIVE, |board| board.isa))?;
        if let Some(board) = self.device()? {
            board.check_ram(size)?;
            board.check_flash(0, model.stored_len())?;
        }
        self.check_memory("its arena", size as u64)?;
        let program = model.program();
        for method in program.methods() {
            // The command holds a copy of each, even where they are views of the same bytes.
            self.check_memory("its inputs", total_bytes(method.inputs()))?;
            self.check_memory("its outputs", total_bytes(method.outputs()))?;
            let (macs, limit) =
                (static_macs(program, &method), u64::from(self.max_gmacs) * 1_000_000_000);
            ensure!(
                macs <= limit,
                "method {:?} asks for {macs} multiply-accumulates, and the limit is {limit}: \
                 --max-gmacs raises it",
                method.name()
            );
        }
        Ok(size)
    }

    fn check_memory(&self, what: &str, bytes: u64) -> Result<()> {
        let limit = u64::from(self.max_memory) << 20;
        ensure!(
            bytes <= limit,
            "the model needs {bytes} bytes for {what}, and the limit is {limit}: --max-memory raises it"
        );
        Ok(())
    }

    fn seconds(&self) -> u32 {
        self.timeout.unwrap_or(match (self.board, self.chip) {
            (None, None) => 15,
            (_, None) => 120,
            _ => 600,
        })
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + Duration::from_secs(self.seconds().into())
    }

    pub(super) fn timed_out(&self) -> Failure {
        let seconds = self.seconds();
        Failure::Refused(format!("it ran past the limit of {seconds} s: --timeout raises it"))
    }

    /// The failure for a runtime's error, with what its words alone do not say.
    pub(super) fn explain(&self, message: String, cause: Cause, inputs: &[Owned]) -> Failure {
        match cause {
            Cause::Budget => Failure::Refused(format!(
                "{message} of {}: --max-instructions raises it",
                self.max_instructions
            )),
            Cause::Input(index) if let Some(input) = inputs.get(index as usize) => {
                Failure::Failed(format!("{message}; it is {}", input.type_name()))
            }
            _ => Failure::Failed(message),
        }
    }
}

fn total_bytes<'a>(ports: impl Iterator<Item = ValueInfo<'a>>) -> u64 {
    ports.map(|port| port_bytes(&port) as u64).sum()
}
