//! The folder that a project is written to.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::template::Files;
use crate::board::cache::write_files;
use crate::output::printable;

/// A folder that was empty or not there.
pub struct Folder<'a> {
    pub path: &'a Path,
    /// As messages give it.
    pub name: String,
    was_there: bool,
}

impl<'a> Folder<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let name = printable(&path.to_string_lossy());
        match fs::read_dir(path).map(Iterator::count) {
            Ok(0) => {}
            Ok(_) => bail!("{name} is not empty: name a new folder"),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| format!("cannot use {name}")),
        }
        Ok(Self { path, name, was_there: path.exists() })
    }

    /// Writes all or nothing. Half a project is of no use, and would make the next try fail too.
    pub fn write(&self, files: &Files) -> Result<()> {
        write_files(self.path, files.iter().map(|(name, contents)| (&**name, &**contents)))
            .inspect_err(|_| _ = self.restore())
            .with_context(|| format!("cannot write {}", self.name))
    }

    /// A `subcommand` of Cargo for the project, with the project's own toolchain and flags.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new("cargo");
        // rustup has set the first if Cargo started this command.
        for name in ["RUSTUP_TOOLCHAIN", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
            cargo.env_remove(name);
        }
        cargo.args([subcommand, "--quiet"]).current_dir(self.path);
        cargo
    }

    /// Leaves the folder as it was before.
    pub fn restore(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.path)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
        if self.was_there { Ok(()) } else { fs::remove_dir(self.path) }
    }
}
