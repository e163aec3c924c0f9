//! The C API's crate for a core, as one object: prebuilt, or built by Cargo.

use std::fs;
use std::io::{self, Cursor};

use anyhow::{Context, Result};
use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};

use super::contents::{Contents, Flavour};
use crate::board::cache::{Cache, write_files};
use crate::board::cargo::{cargo, check_target, emit, run_cargo};
use crate::board::{Architecture, Board, prebuilt, xtensa};
use crate::files::write_file;
use crate::output::spinner;

/// The crate's folder in the workspace, and its one source file that differs between objects.
const CRATE: &str = "targets/c";
const SELECTION: &str = "targets/c/src/selection.rs";
/// The crate with all the Rust code that it uses, which LTO makes one object.
const OBJECT: &str = "rushlight.o";

/// Where an object lies among the prebuilt files. Boards with one core share it.
pub fn prebuilt_name(board: Board, flavour: Flavour) -> String {
    format!("objects/{}/{}.o", board.core_key(), flavour.name)
}

/// The least of the prebuilt objects that has these contents, if there is one.
pub fn find_prebuilt(board: Board, contents: &Contents) -> Result<Option<Vec<u8>>> {
    let flavours = Flavour::ALL.into_iter().filter(|&flavour| contents.fits(flavour));
    let mut objects = flavours.map(|flavour| prebuilt::read(&prebuilt_name(board, flavour)));
    objects.find_map(Result::transpose).transpose()
}

/// Runs Cargo, unless the cache has the object.
pub fn build(board: Board, contents: &Contents) -> Result<Vec<u8>> {
    let (compiler, cache) = (check_target(board)?, Cache::open()?);
    let path = cache.image((compiler, board.core_key(), contents));
    if !path.exists() {
        let _progress = spinner(format!("building the library for {board}"));
        let claim = cache.claim(SELECTION).context("cannot write the library's sources")?;
        // Another process may have built it while this one waited for the claim.
        if path.exists() {
            return Ok(fs::read(path)?);
        }
        write_files(&cache.workspace(), [(SELECTION, contents.source().as_bytes())])?;
        let mut cargo = cargo(&cache, board, CRATE, contents.feature);
        cargo.arg("--lib");
        let object = if board.architecture() == Architecture::Xtensa {
            xtensa::object(&cache, cargo, board)?
        } else {
            let outputs = [emit("obj", OBJECT), emit("link", "unused.a")];
            run_cargo(cargo.arg("--").args(outputs), board)?;
            fs::read(claim.private.path().join(OBJECT))?
        };
        write_file(&path, &object)?;
    }
    Ok(fs::read(path)?)
}

/// An archive of the crate's own object. Cargo's also holds Rust's `sinf`, `memcpy` and many more,
/// which a linker would take instead of those of the firmware's C library.
pub fn archive(object: &[u8]) -> io::Result<Vec<u8>> {
    let members = [NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, OBJECT.to_owned())];
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, false, Some(false))?;
    Ok(archive.into_inner())
}
