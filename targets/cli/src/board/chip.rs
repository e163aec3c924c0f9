//! Real chips: their cores and memory maps, from `chips/chips.txt` and [`WITH_A_HAL`].

use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use rushlight::Isa;

use super::{Architecture, BOARDS, Board, KB, MB, Region};
use crate::cycles::Timing;

const TABLE: &str = include_str!("../../chips/chips.txt");

/// What a chip needs to start, and so what a project for it is built on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    /// A Cortex-M that starts from a vector table in its own flash.
    Bare,
    Rp2040,
    Rp2350,
    Esp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chip {
    /// As probe-rs spells it, or else its maker.
    pub name: &'static str,
    /// The board that uses the most of the chip's core. It may be named for a lesser core, as
    /// `m3` is for a Cortex-M33 with neither DSP nor FPU. [`Board::on`] gives it the chip's memory.
    pub board: &'static Board,
    pub platform: Platform,
    /// The Rust target that the chip's HAL asks for, if it is not the board's.
    target: Option<&'static str>,
    flash: Region,
    ram: Region,
}

/// The usual names of a chip, its board and platform, its Rust target, and its flash and RAM.
type Row = (&'static str, &'static str, Platform, Option<&'static str>, [(u32, u32); 2]);

/// The bootloader and the table of partitions take the first 64 KB of the usual module's 4 MB.
const ESP_FLASH: (u32, u32) = (0x1_0000, 4 * MB - 64 * KB);
/// The second stage of an RP2040's bootloader comes first.
const PICO_FLASH: (u32, u32) = (0x1000_0100, 2 * MB - 0x100);

/// The chips whose flash is a part of the board. RAM is as in the linker scripts of pico-sdk and esp-hal.
#[rustfmt::skip]
const WITH_A_HAL: &[Row] = &[
    ("RP2040 Pico Pico-W", "m0plus", Platform::Rp2040, None, [PICO_FLASH, (0x2000_0000, 256 * KB)]),
    ("RP2350 RP235x RP2350A RP2350B RP2354 RP2354A RP2354B", "m33", Platform::Rp2350, None, [(0x1000_0000, 2 * MB), (0x2000_0000, 512 * KB)]),
    ("Pico-2 Pico-2-W", "m33", Platform::Rp2350, None, [(0x1000_0000, 4 * MB), (0x2000_0000, 512 * KB)]),
    ("ESP32", "xtensa", Platform::Esp, None, [ESP_FLASH, (0x3ffb_0000, 192 * KB)]),
    ("ESP32-S3", "xtensa", Platform::Esp, Some("xtensa-esp32s3-none-elf"), [ESP_FLASH, (0x3fc8_8000, 0x5_3700)]),
    ("ESP32-C3", "rv32", Platform::Esp, Some("riscv32imc-unknown-none-elf"), [ESP_FLASH, (0x3fc8_0000, 313 * KB)]),
    ("ESP32-C6", "rv32", Platform::Esp, None, [ESP_FLASH, (0x4080_0000, 0x6_e610)]),
];

fn chips() -> impl Iterator<Item = Chip> {
    let listed = TABLE.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let words: Vec<_> = line.splitn(6, ' ').collect();
        let number =
            |index| u32::from_str_radix(words[index], 16).expect("the table is well formed");
        (words[5], words[0], Platform::Bare, None, [1, 3].map(|at| (number(at), number(at + 1))))
    });
    WITH_A_HAL.iter().copied().chain(listed).flat_map(|(names, board, platform, target, memory)| {
        let [flash, ram] = memory.map(|(origin, len)| Region { origin, len });
        let board = BOARDS.iter().find(|it| it.name == board).expect("the table names boards");
        names.split(' ').map(move |name| Chip { name, board, platform, target, flash, ram })
    })
}

/// A name without the marks that people write in different ways.
fn letters(name: &str) -> Vec<u8> {
    name.bytes().filter(|letter| !b"-_ ".contains(letter)).collect()
}

/// How many of the first letters of `given` fit `name`, in which `x` stands for any letter or digit.
fn common_prefix(name: &[u8], given: &[u8]) -> usize {
    let fits = |(own, given): &(&u8, &u8)| **own == b'x' || own.eq_ignore_ascii_case(given);
    name.iter().zip(given).take_while(fits).count()
}

impl FromStr for Chip {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let given = letters(text);
        let fitting = |chip: &Chip| common_prefix(&letters(chip.name), &given);
        let longest = chips().map(|chip| fitting(&chip)).max().unwrap_or(0);
        let nearest: Vec<_> = chips().filter(|chip| fitting(chip) == longest).collect();
        let names = Vec::from_iter(nearest.iter().take(8).map(|chip| chip.name)).join(", ");
        if longest == given.len() {
            let whole = nearest.iter().filter(|it| letters(it.name).len() == longest);
            if let Some(chip) = whole.max_by_key(|it| letters(it.name).eq_ignore_ascii_case(&given))
            {
                return Ok(*chip);
            }
            // A plain name, such as `nRF52840`, ends with the whole number of the part.
            let ends_number = |it: &Chip| !letters(it.name)[longest].is_ascii_digit();
            if given.last().is_some_and(u8::is_ascii_digit) && nearest.iter().all(ends_number) {
                let first = nearest[0];
                let are_alike = nearest.iter().all(|it| Chip { name: first.name, ..*it } == first);
                ensure!(are_alike, "such chips differ in their memory: name one, such as {names}");
                return Ok(first);
            }
        }
        let hint = if longest > 4 { format!("Near it are {names}. ") } else { "".into() };
        bail!("no such chip is known. {hint}The manual's page on chips lists the families that are")
    }
}

impl Chip {
    /// The core that `board` names, or else the chip's own, with the chip's memory.
    pub fn device(self, board: Option<Board>) -> Result<Board> {
        board.unwrap_or(*self.board).on(self)
    }
}

impl Board {
    /// What this board's firmware needs of a core, as a message calls it.
    ///
    /// A refusal names the first that the chip's own board does without. Armv8-M comes late because
    /// the board for a Cortex-M33 without FPU does without it though the chip has it.
    fn requirements(&self) -> Vec<&'static str> {
        let has_helium = self.isa == Isa::Helium;
        let has_integers_only = self.features.is_some_and(|it| it.contains("-mve.fp"));
        // A project for these cores turns their caches on, through registers that others lack.
        let has_caches = matches!(self.timing, Some(Timing::M7 | Timing::M55));
        [
            (self.is_arm(), "an Arm core"),
            (self.architecture() == Architecture::RiscV, "a RISC-V core"),
            (self.architecture() == Architecture::Xtensa, "an Xtensa core"),
            (self.isa == Isa::Rv32Vector, "the vector extension"),
            (self.is_arm() && self.isa != Isa::Armv6m, "the full Thumb-2 instruction set"),
            (has_helium, "Helium"),
            (has_helium || self.isa == Isa::Dsp, "the DSP extension"),
            (self.target.ends_with("eabihf") || self.target.contains("imafc"), "an FPU"),
            (has_helium && !has_integers_only, "floating-point Helium"),
            (self.target.starts_with("thumbv8m"), "the Armv8-M instructions"),
            (has_caches, "the cache registers of a Cortex-M7 or M55"),
        ]
        .into_iter()
        .filter_map(|(is_needed, name)| is_needed.then_some(name))
        .collect()
    }

    /// The first thing that this board's firmware needs, and that the core of `other` lacks.
    fn missing_from(&self, other: &Self) -> Option<&'static str> {
        let present = other.requirements();
        self.requirements().into_iter().find(|it| !present.contains(it))
    }

    /// This core with the memory of `chip`, if the chip can run its firmware.
    fn on(self, chip: Chip) -> Result<Self> {
        let Chip { name, board, target, flash, ram, .. } = chip;
        if let Some(missing) = self.missing_from(board) {
            bail!("{name} lacks {missing}, which board {self} needs: use --board {board}");
        }
        // On any other target, `rp235x-hal` lacks its own dependencies.
        ensure!(
            chip.platform != Platform::Rp2350 || self.target == board.target,
            "the HAL of {name} builds only for {}: use --board {board}",
            board.target
        );
        let target = target.unwrap_or(self.target);
        Ok(Self { chip: Some(name), target, flash, ram, boot: None, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn board(name: &str) -> Board {
        *BOARDS.iter().find(|board| board.name == name).unwrap()
    }

    #[test]
    fn a_chip_has_the_memory_of_its_data_sheet() {
        for (given, name, flash, ram) in [
            ("STM32F411RETx", "STM32F411RETx", (0x800_0000, 512), (0x2000_0000, 128)),
            ("stm32f411ret6", "STM32F411RETx", (0x800_0000, 512), (0x2000_0000, 128)),
            // Two blocks of RAM join, and the core-coupled one lies apart.
            ("STM32F405RG", "STM32F405RG", (0x800_0000, 1024), (0x2000_0000, 128)),
            ("STM32H743ZI", "STM32H743ZI", (0x800_0000, 2048), (0x2400_0000, 512)),
            // Not the alias for code, nor the radio's RAM, nor the graphics unit's window.
            ("nRF52840_xxAA", "nRF52840_xxAA", (0, 1024), (0x2000_0000, 256)),
            ("STM32WB55RG", "STM32WB55RG", (0x800_0000, 1024), (0x2000_0000, 192)),
            ("STM32U595ZIYx", "STM32U595ZIYx", (0x800_0000, 2048), (0x2000_0000, 2496)),
            // probe-rs gives these more than their makers do.
            ("nRF52832_xxAB", "nRF52832_xxAB", (0, 256), (0x2000_0000, 32)),
            ("nRF54L15", "nRF54L15", (0, 1524), (0x2000_0000, 256)),
            ("AT32F403ACGT7", "AT32F403ACGT7", (0x800_0000, 1024), (0x2000_0000, 96)),
            ("AT32F407VGT7", "AT32F407VGT7", (0x800_0000, 1024), (0x2000_0000, 96)),
            ("STM32WBA50KG", "STM32WBA50KG", (0x800_0000, 1024), (0x2000_0000, 64)),
        ] {
            let chip: Chip = given.parse().unwrap();
            let found = [chip.flash, chip.ram].map(|region| (region.origin, region.len / KB));
            assert_eq!((chip.name, found), (name, [flash, ram]));
        }
    }

    #[test]
    fn a_chip_is_found_by_the_name_that_people_give_it() {
        for (given, name, board) in [
            ("nRF52840", "nRF52840_xxAA", "m4"),
            ("nrf52840-qiaa", "nRF52840_xxAA", "m4"),
            ("nRF5340", "nRF5340_xxAA", "m33"),
            ("ATSAMD21G18", "ATSAMD21G18A", "m0plus"),
            ("rp2040", "RP2040", "m0plus"),
            ("RP2350", "RP2350", "m33"),
            ("rp235x", "RP235x", "m33"),
            ("Pico 2 W", "Pico-2-W", "m33"),
            ("esp32", "ESP32", "xtensa"),
            ("esp32s3", "ESP32-S3", "xtensa"),
            ("ESP32_C3", "ESP32-C3", "rv32"),
        ] {
            let found = given.parse::<Chip>().unwrap().device(None).unwrap();
            assert_eq!((found.chip, found.name), (Some(name), board));
        }
    }

    #[test]
    fn an_unknown_chip_is_refused() {
        let error = |name: &str| name.parse::<Chip>().unwrap_err().to_string();
        assert!(error("nRF5284").contains("Near it are nRF52840_xxAA."));
        assert!(
            error("nRF52832").contains("differ in their memory: name one, such as nRF52832_xx")
        );
        assert!(error("ESP32-S2").contains("Near it are ESP32-S3."));
        assert!(
            error("MIMXRT1062").contains("known. The manual") && error("").contains("no such chip")
        );
        // Their watchdogs run from reset.
        assert!(["MSP432P401R", "ATSAM3X8E"].map(error).iter().all(|it| it.contains("no such")));
    }

    #[test]
    fn a_refusal_names_what_the_chip_lacks_and_its_board() {
        let caches = "the cache registers of a Cortex-M7 or M55";
        for (name, given, missing, own) in [
            ("STM32F411RETx", "rv32", "a RISC-V core", "m4"),
            ("ESP32-C3", "m0", "an Arm core", "rv32"),
            ("ESP32-C6", "rv32+f", "an FPU", "rv32"),
            ("ESP32-C6", "rv32v", "the vector extension", "rv32"),
            ("ESP32-C3", "xtensa", "an Xtensa core", "rv32"),
            ("ESP32-S3", "rv32", "a RISC-V core", "xtensa"),
            ("RP2040", "m4", "the full Thumb-2 instruction set", "m0plus"),
            ("STM32F030C6", "m3", "the full Thumb-2 instruction set", "m0"),
            ("STM32F103C8", "m4", "the DSP extension", "m3"),
            ("nRF52810_xxAA", "m4", "an FPU", "m4+nofp"),
            ("STM32WLE5JB", "m33", "an FPU", "m4+nofp"),
            ("STM32U575ZI", "m55", "Helium", "m33"),
            ("STM32U575ZI", "m55+nofp", "Helium", "m33"),
            ("STM32H743ZI", "m33", "the Armv8-M instructions", "m7"),
            ("STM32F411RETx", "m33+nodsp", "the Armv8-M instructions", "m4"),
            ("STM32F411RETx", "m7", caches, "m4"),
            ("STM32U575ZI", "m55+nomve", caches, "m33"),
            // A Cortex-M33 with neither DSP nor FPU.
            ("MCXA153", "m33+nofp", "the DSP extension", "m3"),
            ("MCXA153", "m33+nodsp", "an FPU", "m3"),
        ] {
            let error = board(given).on(name.parse().unwrap()).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("{name} lacks {missing}, which board {given} needs: use --board {own}")
            );
        }
    }

    #[test]
    fn a_chip_takes_its_own_board_and_the_lesser_ones() {
        for (name, own, expected) in [
            ("STM32F030C6", "m0", "m0 m0plus"),
            ("STM32G030C6", "m0plus", "m0 m0plus"),
            ("MCXA153", "m3", "m0 m0plus m3"),
            // The code for `m33+nofp` is that for `m4+nofp`.
            ("nRF52810_xxAA", "m4+nofp", "m0 m0plus m3 m4+nofp m33+nofp"),
            ("nRF52840_xxAA", "m4", "m0 m0plus m3 m4 m4+nofp m33+nofp"),
            ("STM32H743ZI", "m7", "m0 m0plus m3 m4 m4+nofp m7 m33+nofp"),
            ("MCXA156", "m33", "m0 m0plus m3 m4 m4+nofp m33 m33+nofp m33+nodsp"),
            // Its HAL takes only one target.
            ("RP2350", "m33", "m33 m33+nodsp"),
        ] {
            let chip: Chip = name.parse().unwrap();
            let accepted: Vec<_> =
                BOARDS.iter().filter(|it| it.on(chip).is_ok()).map(|it| it.name).collect();
            assert_eq!((chip.board.name, accepted.join(" ").as_str()), (own, expected), "{name}");
        }
    }

    #[test]
    fn cores_that_no_known_chip_has_are_told_apart_too() {
        for (given, core, missing) in [
            ("m33", "m33+nodsp", Some("the DSP extension")),
            ("m33", "m33+nofp", Some("an FPU")),
            ("m33", "m55", None),
            ("m55", "m55+nomve", Some("Helium")),
            ("m55", "m55+nomve.fp", Some("floating-point Helium")),
            ("m55+nomve.fp", "m55+nofp", Some("an FPU")),
            ("m55+nofp", "m55+nomve.fp", None),
            ("m7", "m55+nomve", None),
        ] {
            assert_eq!(board(given).missing_from(&board(core)), missing, "{given} on {core}");
        }
    }
}
