//! `rushlight prebuild`: builds the archive with which the command needs no Rust.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::status::Status;
use crate::board::{Board, prebuilt, runner};
use crate::c::contents::Flavour;
use crate::c::object;
use crate::files::write_file;

#[derive(Args)]
pub struct Prebuild {
    /// The boards whose cores get objects [default: all, with each float convention]
    #[arg(long, value_name = "B", value_delimiter = ',')]
    objects: Option<Vec<Board>>,
    /// The kinds of object [default: all]
    #[arg(long, value_name = "F", value_delimiter = ',')]
    flavours: Option<Vec<Flavour>>,
    /// The boards that get a runner [default: all]
    #[arg(long, value_name = "B", value_delimiter = ',', num_args = 0..)]
    runners: Option<Vec<Board>>,
    /// Where to write the archive
    #[arg(short, long, value_name = "FILE.zip")]
    output: PathBuf,
}

impl Prebuild {
    pub fn run(self) -> Result<Status> {
        let (all, mut files) = (Board::value_variants(), BTreeMap::new());
        let every_core = || all.iter().flat_map(|board| [*board, board.soft_float()]).collect();
        for core in self.objects.unwrap_or_else(every_core) {
            for &flavour in self.flavours.as_deref().unwrap_or(&Flavour::ALL) {
                let object = object::build(core, &flavour.contents())?;
                files.insert(object::prebuilt_name(core, flavour), object);
            }
        }
        for &board in self.runners.as_deref().unwrap_or(all) {
            files.insert(runner::prebuilt_name(board), runner::build_universal(board)?.bytes);
        }
        write_file(&self.output, &prebuilt::write(files)?)?;
        Ok(Status::Done)
    }
}
