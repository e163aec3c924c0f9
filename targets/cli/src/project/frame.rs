//! What every project for a board or a chip has, whatever it runs: how it is built, started and flashed.

use std::path::Path;

use anyhow::{Result, ensure};

use super::template::{Fields, Files, fill, template};
use crate::board::cache::SOURCES;
use crate::board::chip::{Chip, Platform};
use crate::board::{Architecture, Board};

/// The folder of the project that holds a copy of the crates.
const COPY: &str = "rushlight";
/// The parts of the workspace that a project builds.
const CRATES: &[&str] =
    &["Cargo.toml", "kernels/", "memory-planner/", "runtime/", "targets/compiler/"];

pub struct Frame<'a> {
    /// With the chip's memory, if there is one.
    pub board: Board,
    pub chip: Option<Chip>,
    /// The checkout whose crates it depends on, or none for a copy of its own.
    pub checkout: Option<&'a Path>,
}

impl<'a> Frame<'a> {
    pub fn new(board: Board, chip: Option<Chip>, checkout: Option<&'a Path>) -> Result<Self> {
        if let Some(path) = checkout {
            let is_checkout = path.join("runtime/Cargo.toml").is_file();
            ensure!(is_checkout, "{} is not a checkout of Rushlight", path.display());
        }
        ensure!(
            chip.is_some() || board.architecture() != Architecture::Xtensa,
            "a project for Xtensa is for a real chip: add --chip ESP32 or --chip ESP32-S3"
        );
        Ok(Self { board, chip, checkout })
    }

    pub fn platform(&self) -> Platform {
        self.chip.map_or(Platform::Bare, |chip| chip.platform)
    }

    /// The bytes of stack that a project's own functions and an interrupt get, beside the model's.
    pub(super) fn own_stack(&self) -> usize {
        if self.platform() == Platform::Bare { 512 } else { 4096 }
    }

    /// What a project for a chip takes of RAM beside the model's memory and stack.
    pub fn own_ram(&self) -> usize {
        let variables = match self.platform() {
            // The log's buffer, the model's progress, and a few more.
            Platform::Bare => 1024 + 768,
            Platform::Rp2040 | Platform::Rp2350 => 2048,
            // Some of the HAL's code runs from RAM too.
            Platform::Esp => 16 * 1024,
        };
        variables + self.own_stack()
    }

    /// What tells a chip's `memory.x` the bytes of stack that its model needs now.
    pub fn stack_symbol(&self, expression: &str) -> String {
        if self.chip.is_none() || self.platform() == Platform::Esp {
            return String::new();
        }
        format!(
            "\n// `memory.x` fails the build if the RAM that is left for the stack is too little for this.\n\
             core::arch::global_asm!(\".global MODEL_STACK_SIZE\", \".set MODEL_STACK_SIZE, {{}}\", const {expression});\n"
        )
    }

    /// What `cargo run` does, as the end of a sentence.
    pub fn effect(&self) -> String {
        let Some(Chip { name, platform, .. }) = self.chip else {
            return format!("runs it on QEMU's `{}`", self.board.machine);
        };
        match platform {
            Platform::Bare => format!("writes it to your {name} with probe-rs, and shows its log"),
            Platform::Esp => format!("writes it to your {name} with espflash, and shows its log"),
            Platform::Rp2040 | Platform::Rp2350 => format!(
                "writes it to your {name} with picotool: hold BOOTSEL while you plug it in. The board \
                 then is a serial port, and prints its log each time that a terminal opens that"
            ),
        }
    }

    /// The fields of all templates, for a model that needs so much `stack`.
    pub fn fields(&self, stack: usize) -> Result<Fields> {
        let board = self.board;
        let crates = self.checkout.map_or(Ok(COPY.into()), Path::canonicalize)?;
        let toolchain = match board.architecture() {
            Architecture::Xtensa => {
                "Espressif's Rust:\n`cargo install espup`, then `espup install`. On Linux and macOS, \
                 `. ~/export-esp.sh` then puts its linker on the `PATH`"
                    .into()
            }
            _ => format!("the Rust target:\n`rustup target add {}`", board.target),
        };
        let mut fields = self.platform_fields(stack)?;
        // A JSON string is a TOML string too.
        fields.extend([
            ("runtime", serde_json::to_string(&crates.join("runtime"))?),
            ("compiler", serde_json::to_string(&crates.join("targets/compiler"))?),
            ("chip", board.chip.unwrap_or_default().into()),
            ("device", format!("the {}", board.chip.unwrap_or(board.core))),
            ("purpose", format!("This builds the firmware and {}.", self.effect())),
            ("target", board.target.into()),
            ("toolchain", toolchain),
        ]);
        Ok(fields)
    }

    /// The files around the program's own. `fields` has those above, and `more_dependencies`.
    pub fn files(&self, fields: &Fields) -> Files {
        let mut texts = vec![
            (".cargo/config.toml", fill(template!("cargo/config.toml"), fields)),
            (".gitignore", "/target\n".into()),
            ("Cargo.toml", fill(template!("Cargo.toml.in"), fields)),
        ];
        texts.extend(self.memory_map().map(|map| ("memory.x", map)));
        let board = match self.platform() {
            Platform::Bare => None,
            Platform::Rp2040 | Platform::Rp2350 => Some(template!("pico/board.rs.in")),
            Platform::Esp => Some(template!("esp/board.rs.in")),
        };
        texts.extend(board.map(|text| ("src/board.rs", fill(text, fields))));
        if self.board.architecture() == Architecture::Xtensa {
            texts.push(("rust-toolchain.toml", "[toolchain]\nchannel = \"esp\"\n".into()));
        }
        let mut files =
            Files::from_iter(texts.into_iter().map(|(name, text)| (name.into(), text.into())));
        if self.checkout.is_none() {
            let copied =
                SOURCES.iter().filter(|(name, _)| CRATES.iter().any(|it| name.starts_with(it)));
            files.extend(
                copied.map(|(name, contents)| (format!("{COPY}/{name}"), contents.to_vec())),
            );
        }
        files
    }

    /// `memory.x`, unless the HAL brings its own.
    fn memory_map(&self) -> Option<String> {
        let mut map = self.board.memory_map();
        if self.chip.is_some() {
            map += &format!(
                "ASSERT(_stack_start - __sheap >= MODEL_STACK_SIZE + {}, \
                 \"the model and the variables leave too little stack\");\n",
                self.own_stack()
            );
        }
        match self.platform() {
            Platform::Bare => Some(map),
            Platform::Rp2040 => Some(map + template!("pico/rp2040.x")),
            Platform::Rp2350 => Some(map + template!("pico/rp2350.x")),
            Platform::Esp => None,
        }
    }
}
