//! The `rushlight` command: runs, checks and profiles ExecuTorch programs, on the host and on
//! emulated boards.

mod board;
mod c;
mod case_archive;
mod cases;
mod cleanup;
mod commands;
mod compiling;
mod cycles;
mod drawn_case;
mod engine;
mod estimate;
mod fallback;
mod files;
mod gdb;
mod heap;
mod inputs;
mod instruction;
mod literal;
mod manifest;
mod measurement;
mod model;
mod npy;
mod origin;
mod output;
mod profile;
mod project;
mod results;
mod saturation;
mod size;
mod value;
mod wait_states;
mod work;

use std::io::{self, ErrorKind};
use std::panic;
use std::process::ExitCode;

use clap::Parser;

use commands::{Command, Status};
use output::{printable, printable_lines};

/// Runs, checks and profiles ExecuTorch programs, on the host and on emulated boards.
///
/// Exit status: 0 done, 1 a check failed, 2 bad usage or a refused file.
#[derive(Parser)]
#[command(name = "rushlight", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        // The message repeats the argument, which may be a file's name.
        Err(error) if error.use_stderr() => {
            eprint!("{}", printable_lines(&error.to_string()));
            return ExitCode::from(Status::Refused as u8);
        }
        Err(help) => help.exit(),
    };
    // A panic has printed its message, and ends as every other refusal does.
    let status = panic::catch_unwind(|| run(command)).unwrap_or(Status::Refused);
    ExitCode::from(status as u8)
}

fn run(command: Command) -> Status {
    command.run().unwrap_or_else(|error| {
        // A reader such as `head` has seen enough, which needs no message.
        if error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) {
            eprintln!("error: {}", printable(&format!("{error:#}")));
        }
        Status::Refused
    })
}
