//! Builds firmware images with Cargo, and reads their sizes and logs.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use defmt_decoder::{DecodeError, Table};
use object::elf::PT_LOAD;
use object::read::elf::{ElfFile32, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rushlight_compiler::selection::Selection;

use super::cache::{Cache, PRIVATE, write_files};
use super::cargo::{cargo, check_target, emit, run_cargo};
use super::compiled::{Compiled, Included, feature};
use super::{Architecture, Board, Region, case, xtensa};
use crate::cleanup::PrivateFolder;
use crate::cycles::{Meter, Timing};
use crate::files::write_file;
use crate::model::Model;
use crate::output::{printable, spinner};

/// The crate's folder in the workspace.
const FIRMWARE: &str = "targets/firmware";
/// The one source file that differs between images.
const SETTINGS: &str = "targets/firmware/src/bin/settings/mod.rs";
/// The linker's output, in the cache's private folder.
const LINKED: &str = "image.elf";
/// The program whose image keeps its relocations, which tell each model's share of the code.
const COMPILED_RUNNER: &str = "compiled_runner";

/// What an image does.
pub enum Role<'a> {
    /// Loads and runs whatever the host sends.
    Runner,
    /// Runs the tables of whatever compiled models the host sends. `statics` is the source of their
    /// loops and calls.
    CompiledRunner { statics: &'a str, feature: Option<&'static str> },
    /// Runs the first case of the bundle that it holds, and compares the outputs.
    Check { model: &'a Model, arena_size: usize, tolerances: (f64, f64) },
    /// Likewise with a model that is compiled into it.
    Compiled(&'a Compiled<'a>),
}

/// A linked ELF file.
pub struct Image {
    pub board: Board,
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// Where an image that holds a model lies, since the cache keeps no model.
    _folder: Option<PrivateFolder>,
}

impl Image {
    /// Builds an image that holds only the selected operators and dtypes, or finds a cached runner.
    /// It may be larger than the board's flash: see [`Image::flash_size`].
    pub fn build(board: Board, selection: &Selection, role: &Role<'_>) -> Result<Self> {
        let compiler = check_target(board)?;
        let (settings, private) = settings(board, selection, role)?;
        let (runner, feature) = match *role {
            Role::Runner => (Some("runner"), selection.feature()),
            Role::CompiledRunner { feature, .. } => (Some(COMPILED_RUNNER), feature),
            Role::Compiled(it) if let Some(tables) = it.engine.tables() => (None, feature(tables)),
            _ => (None, selection.feature()),
        };
        // The linker gets more flash than there is, so that a refusal can give the size needed.
        let roomy = Board { flash: Region { len: 256 << 20, ..board.flash }, ..board };
        let memory = roomy.memory_map();
        let files = [
            (SETTINGS, settings.as_bytes()),
            ("targets/firmware/memory.x", memory.as_bytes()),
            ("targets/firmware/device.x", b""),
        ];
        let cache = Cache::open()?;
        let claim = || cache.claim(SETTINGS).context("cannot write the firmware's sources");
        let link = |binary| {
            write_files(&cache.workspace(), files)?;
            compile(&cache, board, binary, feature)
        };
        let progress = || spinner(format!("building firmware for {board}"));

        let Some(runner) = runner else {
            let binary = if let Role::Check { .. } = role { "check" } else { "compiled" };
            let (_progress, claim) = (progress(), claim()?);
            write_files(
                claim.private.path(),
                private.iter().map(|(name, bytes)| (*name, &**bytes)),
            )?;
            return Self::temporary(board, link(binary)?);
        };
        let path = cache.image((compiler, board.target, board.cpu_flags(), feature, files));
        if !path.exists() {
            let (_progress, _claim) = (progress(), claim()?);
            if !path.exists() {
                write_file(&path, &link(runner)?)?;
            }
        }
        Ok(Self { board, bytes: fs::read(&path)?, path, _folder: None })
    }

    /// An image whose file lasts as long as it does.
    pub fn temporary(board: Board, bytes: Vec<u8>) -> Result<Self> {
        let folder = PrivateFolder::temporary()?;
        let path = folder.path().join(LINKED);
        write_file(&path, &bytes)?;
        Ok(Self { board, path, bytes, _folder: Some(folder) })
    }

    /// Reads an image that somebody else has linked.
    pub fn open(board: Board, path: &Path) -> Result<Self> {
        let bytes = fs::read(path).context("cannot read the file")?;
        let image = Self { board, path: path.to_owned(), bytes, _folder: None };
        let expected = match board.architecture() {
            Architecture::Arm => object::Architecture::Arm,
            Architecture::RiscV => object::Architecture::Riscv32,
            Architecture::Xtensa => object::Architecture::Xtensa,
        };
        let found = image.elf()?.architecture();
        ensure!(
            found == expected,
            "it is code for {found:?}, and board {board} is a {}",
            board.core
        );
        Ok(image)
    }

    pub fn elf(&self) -> Result<ElfFile32<'_, LittleEndian>> {
        ElfFile32::parse(&*self.bytes).context("the image is not a 32-bit ELF file")
    }

    /// The bytes from the start of flash to the end of all that is loaded there.
    pub fn flash_contents(&self) -> Result<Vec<u8>> {
        let (elf, mut contents) = (self.elf()?, Vec::new());
        for segment in elf.elf_program_headers() {
            let bytes = segment.data(LittleEndian, &*self.bytes).unwrap_or_default();
            let offset = segment.p_paddr(LittleEndian).checked_sub(self.board.flash.origin);
            if let (PT_LOAD, Some(offset), [_, ..]) = (segment.p_type(LittleEndian), offset, bytes)
            {
                let range = offset as usize..offset as usize + bytes.len();
                contents.resize(contents.len().max(range.end), 0);
                contents[range].copy_from_slice(bytes);
            }
        }
        Ok(contents)
    }

    pub fn flash_size(&self) -> Result<usize> {
        Ok(self.flash_contents()?.len())
    }

    /// The size of section `name`, or zero.
    pub fn section_size(&self, name: &str) -> Result<usize> {
        Ok(self.elf()?.section_by_name(name).map_or(0, |section| section.size() as usize))
    }

    /// A meter for the calls of these functions.
    pub fn meter(&self, functions: &[&str]) -> Result<Meter> {
        let entries = functions.iter().map(|name| self.address(name)).collect::<Result<_>>()?;
        let Board { timing, slow_flash, flash: Region { origin, len }, .. } = self.board;
        let (has_cycles, is_xtensa) =
            (timing.is_some(), self.board.architecture() == Architecture::Xtensa);
        let timing = timing.unwrap_or(if is_xtensa { Timing::Xtensa } else { Timing::Cv32e40p });
        Ok(Meter { entries, timing, has_cycles, slow_flash, flash_addresses: origin..origin + len })
    }

    /// The address of the function or the aligned variable `name`.
    pub fn address(&self, name: &str) -> Result<u32> {
        let elf = self.elf()?;
        let symbol = elf.symbol_by_name(name).with_context(|| format!("no {name} in the image"))?;
        Ok(symbol.address() as u32 & !1)
    }

    /// Writes a line for each of this image's `defmt` frames in `log`, as it arrives. If the image
    /// does not use `defmt`, its log is text already.
    pub fn copy_log(&self, log: impl Read, out: &mut impl Write) -> Result<()> {
        let mut log = BufReader::new(log);
        let Some(table) = Table::parse(&self.bytes)? else {
            return Ok(io::copy(&mut log, out).map(drop)?);
        };
        let mut decoder = table.new_stream_decoder();
        while let bytes @ [_, ..] = log.fill_buf()? {
            decoder.received(bytes);
            let len = bytes.len();
            log.consume(len);
            loop {
                match decoder.decode() {
                    Ok(frame) => writeln!(out, "{}", printable(&frame.display(false).to_string()))?,
                    Err(DecodeError::UnexpectedEof) => break,
                    Err(_) if table.encoding().can_recover() => writeln!(out, "(a damaged frame)")?,
                    Err(_) => bail!("the firmware's log is not this image's defmt"),
                }
            }
        }
        Ok(())
    }
}

/// The source of the firmware's `settings` module, and the files that it includes from the private folder.
fn settings(board: Board, selection: &Selection, role: &Role<'_>) -> Result<(String, Included)> {
    let (folder, mut files) = (format!("../../../../../{PRIVATE}"), Included::new());
    let memory = format!(
        "pub const ARENA_SIZE: usize = {};\npub const FLASH_END: usize = {:#x};",
        board.arena_capacity(),
        board.flash.origin + board.flash.len
    );
    let specific = match role {
        Role::Compiled(compiled) => return compiled.source(board.isa, &folder),
        Role::CompiledRunner { statics, .. } => return Ok((format!("{statics}{memory}\n"), files)),
        Role::Runner => memory,
        Role::Check { model, arena_size, tolerances } => {
            files = vec![
                ("bundle.bpte", model.file_bytes().into()),
                ("data.ptd", model.data_bytes().into()),
            ];
            format!(
                "pub const ARENA_SIZE: usize = {arena_size};\n\
             pub const TOLERANCES: (f64, f64) = {tolerances:?};\n\
             pub const BUNDLE: &[u8] = include_bytes!(\"{folder}/bundle.bpte\");\n\
             pub const DATA: &[u8] = include_bytes!(\"{folder}/data.ptd\");\n{}",
                case::source(model)?
            )
        }
    };
    Ok((format!("{}{specific}\n", selection.to_source()), files))
}

/// Runs Cargo, and returns the linked image.
fn compile(cache: &Cache, board: Board, binary: &str, feature: Option<&str>) -> Result<Vec<u8>> {
    let mut cargo = cargo(cache, board, FIRMWARE, feature);
    cargo.env("DEFMT_LOG", "info").args(["--bin", binary]);
    let (script, relocations) = ("src/sections.x", "--emit-relocs");
    let keeps_relocations = binary == COMPILED_RUNNER;
    if board.architecture() == Architecture::Xtensa {
        let flags =
            [&["-T", script][..], keeps_relocations.then_some(relocations).as_slice()].concat();
        return xtensa::image(cache, cargo, board, FIRMWARE, &flags);
    }
    cargo.args(["--", "-L.", &emit("link", LINKED)]);
    cargo.args(keeps_relocations.then(|| format!("-Clink-arg={relocations}")));
    run_cargo(cargo.args(board.link_flags(&[script])), board)?;
    Ok(fs::read(cache.private().join(LINKED))?)
}
