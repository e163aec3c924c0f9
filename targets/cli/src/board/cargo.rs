//! Runs Cargo for a board's core, in the cache's workspace.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::cache::{Cache, PRIVATE};
use super::{Architecture, Board};
use crate::output::printable_lines;

/// Checks that the board's Rust target is installed, and returns a text that names the toolchain.
pub fn check_target(board: Board) -> Result<String> {
    let target = board.target;
    // Cargo builds `core` for Xtensa, and itself says what that lacks.
    let builds_core = board.architecture() == Architecture::Xtensa;
    let query: &[_] =
        if builds_core { &["-vV"] } else { &["--print", "target-libdir", "--target", target] };
    let output = Command::new("rustc").args(query).current_dir(env::temp_dir()).output().context(
        "firmware is built with Rust, and rustc is not on the PATH: install it from rustup.rs",
    )?;
    ensure!(output.status.success(), "rustc failed: {}", String::from_utf8_lossy(&output.stderr));
    let answer = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if builds_core {
        return Ok(answer);
    }
    let libraries = fs::read_dir(Path::new(&answer)).into_iter().flatten().flatten();
    let mut names = libraries.map(|library| library.file_name().to_string_lossy().into_owned());
    names.find(|name| name.starts_with("libcore-")).with_context(|| {
        format!("board {board} needs the Rust target {target}: run `rustup target add {target}`")
    })
}

/// The flag that has `rustc` write its output of `kind` to `name` in the cache's private folder,
/// from a crate in `targets`. Cargo then misses its own output, and so never skips that step.
pub fn emit(kind: &str, name: &str) -> String {
    format!("--emit={kind}=../../{PRIVATE}/{name}")
}

/// `cargo rustc` for the board's core, on the crate in `folder` of the cache's workspace.
pub fn cargo(cache: &Cache, board: Board, folder: &str, feature: Option<&str>) -> Command {
    let mut cargo = Command::new("cargo");
    // Flags and profiles meant for the caller's own builds must not change an image's figures.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PROFILE_")) {
            cargo.env_remove(name);
        }
    }
    let flags = board.cpu_flags().join("\x1f");
    cargo.current_dir(cache.workspace().join(folder)).env("CARGO_ENCODED_RUSTFLAGS", flags);
    cargo.args(["rustc", "--quiet", "--release"]);
    if feature != Some("full") {
        cargo.arg("--no-default-features");
        cargo.args(feature.map(|feature| format!("--features=rushlight/{feature}")));
    }
    // `xtensa` has a target and a folder of its own.
    if board.architecture() != Architecture::Xtensa {
        cargo.args(["--target", board.target, "--target-dir"]).arg(cache.target());
    }
    cargo
}

/// Returns its standard output.
pub fn run_cargo(cargo: &mut Command, board: Board) -> Result<Vec<u8>> {
    // A signal leaves Cargo to finish: its lock keeps the next build clear of its compilers.
    let output = cargo.output().context("cargo is not on the PATH: install Rust from rustup.rs")?;
    if !output.status.success() {
        eprint!("{}", printable_lines(&String::from_utf8_lossy(&output.stderr)));
        bail!("the firmware for {board} did not build; Cargo's messages are above");
    }
    Ok(output.stdout)
}
