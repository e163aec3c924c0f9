//! The subcommands, one a file, each with its arguments.

mod code_sizes;
mod emulate;
mod firmware;
mod inspect;
mod library;
mod measure;
mod new;
mod optimize;
mod prebuild;
mod profile;
mod report;
mod run;
mod status;
mod verify;

use anyhow::Result;
use clap::Subcommand;

pub use status::Status;

#[derive(Subcommand)]
pub enum Command {
    /// Run a model once and print its outputs
    Run(run::Run),
    /// Run every case of some bundles and compare the outputs
    Verify(verify::Verify),
    /// List a model's methods, operators and memory, and all that is missing
    Inspect(inspect::Inspect),
    /// Rewrite a model to need less RAM or less time
    Optimize(optimize::Optimize),
    /// Write a firmware project that runs a model with `cargo run`
    New(new::New),
    /// Run an image of your own under QEMU, and decode its log
    Emulate(emulate::Emulate),
    /// Build an image that runs a model's first case under QEMU
    Firmware(firmware::Firmware),
    /// Build a static library and headers for firmware in C
    Library(library::Library),
    /// Show what each instruction costs, and the arena over time
    Profile(profile::Profile),
    /// Count the cycles, RAM and stack of each model's first case on a board
    Measure(measure::Measure),
    /// Check some models on a real chip, and print their cycles beside the estimates
    Report(report::Report),
    /// Build the objects and runners that the wheel holds
    #[command(hide = true)]
    Prebuild(prebuild::Prebuild),
    /// Work out the code and the stack of every loop and operator, for the compiler
    #[command(hide = true)]
    CodeSizes(code_sizes::CodeSizes),
}

impl Command {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Run(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Optimize(command) => command.run(),
            Self::New(command) => command.run(),
            Self::Emulate(command) => command.run(),
            Self::Firmware(command) => command.run(),
            Self::Library(command) => command.run(),
            Self::Profile(command) => command.run(),
            Self::Measure(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Prebuild(command) => command.run(),
            Self::CodeSizes(command) => command.run(),
        }
    }
}
