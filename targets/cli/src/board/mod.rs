//! The emulated boards: what each is, how firmware is built for it, and how it is started.

pub mod cache;
pub mod cargo;
mod case;
pub mod chip;
pub mod compiled;
pub mod compiled_runner;
pub mod image;
mod plugin;
pub mod prebuilt;
pub mod qemu;
mod reach;
pub mod runner;
pub mod xtensa;

use std::fmt;

use anyhow::{Error, Result, anyhow, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use rushlight::Isa;

use crate::cycles::{SlowFlash, Timing};

const KB: u32 = 1024;
const MB: u32 = 1024 * KB;
/// The most stack that the firmware measures, and that a board keeps free.
const MAX_STACK: u32 = 64 * KB;
/// What a real chip keeps free for a runner's stack and variables. A runner finds an overflow itself.
const CHIP_RESERVE: u32 = 4 * KB;

/// A range of a board's addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub origin: u32,
    pub len: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Architecture {
    Arm,
    RiscV,
    Xtensa,
}

/// All that differs between two boards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Board {
    pub name: &'static str,
    pub core: &'static str,
    /// QEMU's name for the board.
    pub machine: &'static str,
    /// QEMU's arguments that change that machine.
    pub options: &'static [&'static str],
    /// The Rust target.
    pub target: &'static str,
    /// The compiler's flag that enables the core's extensions, where the target alone does not.
    pub cpu: Option<&'static str>,
    /// `-Ctarget-feature`, for a core that lacks a part of what `cpu` names.
    pub features: Option<&'static str>,
    pub isa: Isa,
    /// How cycles are estimated, where there is a model of the core.
    pub timing: Option<Timing>,
    /// The wait states that the estimate includes, where the user has asked for some.
    pub slow_flash: Option<SlowFlash>,
    pub flash: Region,
    pub ram: Region,
    /// Where the core looks for its stack pointer and reset vector, if not at the start of flash.
    pub boot: Option<u32>,
    /// The real chip that the memory is of, if it is not the emulated board's.
    pub chip: Option<&'static str>,
}

pub const M4: Board = Board {
    name: "m4",
    core: "Cortex-M4F",
    machine: "mps2-an386",
    options: &[],
    target: "thumbv7em-none-eabihf",
    cpu: None,
    features: None,
    isa: Isa::Dsp,
    timing: Some(Timing::M4),
    slow_flash: None,
    flash: Region { origin: 0, len: 4 * MB },
    ram: Region { origin: 0x2000_0000, len: 4 * MB },
    boot: None,
    chip: None,
};

const M0: Board = Board {
    name: "m0",
    core: "Cortex-M0",
    machine: "microbit",
    options: &["-global", "nrf51-soc.flash-size=4194304", "-global", "nrf51-soc.sram-size=4194304"],
    target: "thumbv6m-none-eabi",
    isa: Isa::Armv6m,
    timing: Some(Timing::M0),
    ..M4
};

const M33: Board = Board {
    name: "m33",
    core: "Cortex-M33",
    machine: "mps2-an505",
    target: "thumbv8m.main-none-eabihf",
    cpu: Some("-Ctarget-cpu=cortex-m33"),
    timing: Some(Timing::M33),
    flash: Region { origin: 0x1000_0000, len: 4 * MB },
    ram: Region { origin: 0x3800_0000, len: 4 * MB },
    ..M4
};

const M55: Board = Board {
    name: "m55",
    core: "Cortex-M55",
    machine: "mps3-an547",
    target: "thumbv8m.main-none-eabihf",
    cpu: Some("-Ctarget-cpu=cortex-m55"),
    isa: Isa::Helium,
    timing: Some(Timing::M55),
    flash: Region { origin: 0x2800_0000, len: 8 * MB },
    ram: Region { origin: 0x2100_0000, len: 4 * MB },
    boot: Some(0),
    ..M4
};

const RV32: Board = Board {
    name: "rv32",
    core: "RV32IMAC",
    machine: "virt",
    target: "riscv32imac-unknown-none-elf",
    isa: Isa::Rv32,
    timing: Some(Timing::Cv32e40p),
    flash: Region { origin: 0x8000_0000, len: 8 * MB },
    ram: Region { origin: 0x8080_0000, len: 4 * MB },
    ..M4
};

pub const BOARDS: &[Board] = &[
    M0,
    // QEMU has no Cortex-M0+. Its Cortex-M0 has the same instructions.
    Board { name: "m0plus", core: "Cortex-M0+", timing: Some(Timing::M0Plus), ..M0 },
    Board {
        name: "m3",
        core: "Cortex-M3",
        machine: "mps2-an385",
        target: "thumbv7m-none-eabi",
        isa: Isa::Armv7m,
        timing: Some(Timing::M3),
        ..M4
    },
    M4,
    Board {
        name: "m4+nofp",
        core: "Cortex-M4 without FPU",
        options: &["-global", "armv7m.vfp=false"],
        ..M4.soft_float()
    },
    Board {
        name: "m7",
        core: "Cortex-M7",
        machine: "mps2-an500",
        cpu: Some("--cfg=rushlight_cortex_m7"),
        timing: Some(Timing::M7),
        ..M4
    },
    M33,
    Board {
        name: "m33+nofp",
        core: "Cortex-M33 without FPU",
        options: &["-global", "iotkit.CPU0_FPU=false"],
        ..M33.soft_float()
    },
    Board {
        name: "m33+nodsp",
        core: "Cortex-M33 without DSP",
        options: &["-global", "iotkit.CPU0_DSP=false"],
        cpu: None,
        isa: Isa::Armv7m,
        ..M33
    },
    M55,
    // QEMU's Cortex-M55 always has Helium. Its Cortex-M33 has the instructions that this code uses.
    Board { name: "m55+nomve", core: "Cortex-M55 without Helium", timing: M55.timing, ..M33 },
    Board {
        name: "m55+nomve.fp",
        core: "Cortex-M55 with integer Helium",
        features: Some("-mve.fp"),
        ..M55
    },
    Board {
        name: "m55+nofp",
        core: "Cortex-M55 with integer Helium and no FPU",
        // LLVM cannot compile floats for Helium with no FPU, so only the assembly uses the unit.
        features: Some("-mve.fp,+soft-float"),
        ..M55.soft_float()
    },
    RV32,
    Board {
        name: "rv32+f",
        core: "RV32IMAFC",
        options: &["-cpu", "rv32,d=false"],
        target: "riscv32imafc-unknown-none-elf",
        ..RV32
    },
    Board {
        name: "rv32v",
        core: "RV32IMAC with 128-bit vectors",
        options: &["-cpu", "rv32,v=true,vlen=128,vext_spec=v1.0"],
        cpu: Some("--cfg=rushlight_zve32x"),
        isa: Isa::Rv32Vector,
        timing: None,
        ..RV32
    },
    // QEMU has no ESP32. This core has the instructions that the code for one uses.
    Board {
        name: "xtensa",
        core: "Xtensa LX6 or LX7",
        machine: "sim",
        options: &["-cpu", "de212"],
        target: "xtensa-esp32-none-elf",
        isa: Isa::Xtensa,
        timing: None,
        flash: Region { origin: 0x6000_0000, len: 8 * MB },
        ram: Region { origin: 0x6080_0000, len: 4 * MB },
        ..M4
    },
];

impl Board {
    pub fn architecture(&self) -> Architecture {
        match self.target {
            target if target.starts_with("thumb") => Architecture::Arm,
            target if target.starts_with("riscv") => Architecture::RiscV,
            _ => Architecture::Xtensa,
        }
    }

    pub fn is_arm(&self) -> bool {
        self.architecture() == Architecture::Arm
    }

    /// The compiler's flags for the core.
    pub fn cpu_flags(&self) -> Vec<String> {
        let features = self.features.map(|features| format!("-Ctarget-feature={features}"));
        self.cpu.map(str::to_owned).into_iter().chain(features).collect()
    }

    /// This board with the calling convention that passes floats in the core's own registers.
    pub const fn soft_float(self) -> Self {
        match (self.isa, self.target.as_bytes()) {
            (Isa::Helium, _) => Self { target: "thumbv8m.main-none-eabi", ..self },
            // A Cortex-M33 runs this code too, and naming that core would turn its FPU on.
            (Isa::Dsp, _) => Self { target: "thumbv7em-none-eabi", cpu: None, ..self },
            (_, [.., b'h', b'f']) => Self { target: "thumbv7m-none-eabi", ..self },
            (_, b"riscv32imafc-unknown-none-elf") => Self { target: RV32.target, ..self },
            _ => self,
        }
    }

    /// A text that is the same for all boards whose code is.
    pub fn core_key(&self) -> String {
        [self.target.to_owned()].into_iter().chain(self.cpu_flags()).collect()
    }

    /// The compiler's flags that name the linker's scripts, with `more` after the start-up crate's.
    pub fn link_flags(&self, more: &[&str]) -> Vec<String> {
        let start_up: &[_] = if self.is_arm() { &["link.x"] } else { &["memory.x", "link.x"] };
        let scripts = [start_up, more, &["defmt.x"]].concat();
        scripts.iter().map(|script| format!("-Clink-arg=-T{script}")).collect()
    }

    /// The largest arena: the RAM that the stack leaves.
    pub fn arena_capacity(&self) -> usize {
        let reserve = if self.chip.is_some() { CHIP_RESERVE } else { MAX_STACK };
        (self.ram.len - (self.ram.len / 2).min(reserve)) as usize
    }

    /// What a message calls the owner of the memory.
    fn owner(&self) -> String {
        self.chip.map_or_else(|| format!("board {self}"), str::to_owned)
    }

    /// The bytes of stack that a runner has beside an arena.
    pub fn stack_size(&self, arena: usize) -> usize {
        (self.ram.len as usize).saturating_sub(arena).min(MAX_STACK as usize)
    }

    /// The refusal of a model that has used up the stack.
    pub fn out_of_stack(&self, arena: usize) -> Error {
        let (stack, ram, owner) = (self.stack_size(arena), self.ram.len, self.owner());
        anyhow!(
            "the model needs {arena} bytes of RAM and over {stack} of stack, and {owner} has \
             {ram} in all"
        )
    }

    pub fn check_ram(&self, arena: usize) -> Result<()> {
        let (capacity, ram, owner) = (self.arena_capacity(), self.ram.len, self.owner());
        ensure!(
            arena <= capacity,
            "the model needs {arena} bytes of RAM, and {owner} has {capacity} beside the \
             stack, of {ram} in all"
        );
        Ok(())
    }

    pub fn check_flash(&self, code: usize, model: usize) -> Result<()> {
        let (flash, code_too) = (self.flash.len as usize, format!(" and its code {code}"));
        ensure!(
            code + model <= flash,
            "the model needs {model} bytes of flash{}, and {} has {flash}",
            if code > 0 { &code_too } else { "" },
            self.owner()
        );
        Ok(())
    }

    /// The linker's memory map, as `cortex-m-rt` and `riscv-rt` read it from `memory.x`.
    pub fn memory_map(&self) -> String {
        let region = |name, Region { origin, len }| {
            let len = if len % KB == 0 { format!("{}K", len / KB) } else { len.to_string() };
            format!("  {name} : ORIGIN = {origin:#010x}, LENGTH = {len}\n")
        };
        let mut map =
            format!("MEMORY\n{{\n{}{}}}\n", region("FLASH", self.flash), region("RAM", self.ram));
        if let Some(address) = self.boot {
            map += &format!(
                "/* The core boots from this address, which lies outside the flash. */\n\
                 MEMORY {{ BOOT : ORIGIN = {address:#x}, LENGTH = 8 }}\n\
                 SECTIONS {{ .boot : {{ LONG(_stack_start); LONG(Reset | 1); }} > BOOT }}\n"
            );
        }
        if self.architecture() == Architecture::RiscV {
            for alias in ["TEXT", "RODATA", "DATA", "BSS", "HEAP", "STACK"] {
                let region = if matches!(alias, "TEXT" | "RODATA") { "FLASH" } else { "RAM" };
                map += &format!("REGION_ALIAS(\"REGION_{alias}\", {region});\n");
            }
        }
        map
    }
}

impl fmt::Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ValueEnum for Board {
    fn value_variants<'a>() -> &'a [Self] {
        BOARDS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_of_a_board_select_its_kernels() {
        for board in BOARDS.iter().flat_map(|board| [*board, board.soft_float()]) {
            let selected = Isa::of_target(board.target, &board.cpu_flags().join("\x1f"));
            assert_eq!(selected, board.isa, "{board} on {}", board.target);
        }
    }

    #[test]
    fn a_feature_that_is_turned_off_selects_the_kernels_of_the_lesser_core() {
        for (cpu, features, lesser) in [
            ("m33", "-dsp", "m33+nodsp"),
            ("m33", "-fpregs", "m33+nofp"),
            ("m55", "-mve", "m55+nomve"),
            ("m85", "-fpregs", "m33+nofp"),
            ("m55", "-mve.fp", "m55+nomve.fp"),
            ("m55", "-mve,+mve", "m55"),
        ] {
            let flags = format!("-Ctarget-cpu=cortex-{cpu}\x1f-C\x1ftarget-feature={features}");
            let expected = Board::from_str(lesser, false).unwrap().isa;
            assert_eq!(Isa::of_target("thumbv8m.main-none-eabi", &flags), expected, "{flags}");
        }
    }
}
