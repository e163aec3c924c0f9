//! Counts the instructions that a function executes under QEMU, and estimates its cycles.
//!
//! A plugin does the work inside QEMU, with the models of `targets/cycles`. This module gives it its
//! arguments and reads its reports.

use std::ops::{AddAssign, Range};

use clap::ValueEnum;
use serde::Serialize;

/// The cores that `targets/cycles` has a model of, by the names that it gives them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    M0,
    M0Plus,
    M3,
    M4,
    M7,
    M33,
    M55,
    Cv32e40p,
    /// It only counts instructions.
    Xtensa,
}

/// Chips whose flash is as ST's reference manuals RM0090 and RM0351 describe it.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Family {
    /// Reads of 16 bytes; caches of 1 KB for code and 128 bytes for data
    #[default]
    Stm32f4,
    /// Reads of 8 bytes; caches of 1 KB for code and 256 bytes for data
    Stm32l4,
}

impl Family {
    pub fn piece_bytes(self) -> u32 {
        match self {
            Self::Stm32f4 => 16,
            Self::Stm32l4 => 8,
        }
    }

    fn pieces_in_line(self) -> u32 {
        match self {
            Self::Stm32f4 => 1,
            Self::Stm32l4 => 4,
        }
    }
}

/// A flash that is slower than the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowFlash {
    pub wait_states: u8,
    pub family: Family,
}

/// What the flash cost some code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Waits {
    pub code_waits: u64,
    pub data_waits: u64,
    /// The least cache that holds the hot loops: most of the code that runs more than once.
    pub loop_bytes: u64,
}

impl AddAssign for Waits {
    fn add_assign(&mut self, other: Self) {
        self.code_waits += other.code_waits;
        self.data_waits += other.data_waits;
        self.loop_bytes = self.loop_bytes.max(other.loop_bytes);
    }
}

/// What some code cost, in each unit that is known where it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nanoseconds: Option<u64>,
    /// With a [`SlowFlash`]. The cycles include them.
    #[serde(flatten)]
    pub waits: Option<Waits>,
}

impl Cost {
    /// The name and the amount of each unit that is known; the last is the nearest to time.
    pub fn amounts(self) -> impl DoubleEndedIterator<Item = (&'static str, u64)> {
        let amounts = [
            ("instructions", self.instructions),
            ("loop bytes", self.waits.map(|it| it.loop_bytes)),
            ("code waits", self.waits.map(|it| it.code_waits)),
            ("data waits", self.waits.map(|it| it.data_waits)),
            ("cycles", self.cycles),
            ("nanoseconds", self.nanoseconds),
        ];
        amounts.into_iter().filter_map(|(unit, amount)| Some((unit, amount?)))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            *sum = more.map(|more| more + sum.unwrap_or(0))
        };
        add(&mut self.instructions, other.instructions);
        add(&mut self.cycles, other.cycles);
        add(&mut self.nanoseconds, other.nanoseconds);
        if let Some(waits) = other.waits {
            *self.waits.get_or_insert_default() += waits;
        }
    }
}

/// Asks the plugin for the cost of each call of some functions.
pub struct Meter {
    /// The addresses of the functions. They must be reached by a call: never inlined, and never
    /// jumped to.
    pub entries: Vec<u32>,
    pub timing: Timing,
    /// Whether `timing` is a model of this core. If not, it only decodes the instructions.
    pub has_cycles: bool,
    pub slow_flash: Option<SlowFlash>,
    pub flash_addresses: Range<u32>,
}

impl Meter {
    pub fn plugin_arguments(&self) -> Vec<String> {
        let mut arguments = vec![format!("core={:?}", self.timing)];
        arguments.extend(self.entries.iter().map(|address| format!("entry={address}")));
        arguments.extend(self.slow_flash.map(|SlowFlash { wait_states, family }| {
            let (Range { start, end }, piece) = (&self.flash_addresses, family.piece_bytes());
            format!("flash={start}:{end}:{wait_states}:{piece}:{}", family.pieces_in_line())
        }));
        arguments
    }

    /// The cost that a line of QEMU's standard error reports, if it is one of the plugin's.
    pub fn parse(&self, line: &str) -> Option<Cost> {
        let numbers = line.strip_prefix("cost ")?.split_whitespace().map(|it| it.parse().ok());
        let [instructions, cycles, code_waits, data_waits, loop_bytes] =
            numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()?;
        Some(Cost {
            instructions: Some(instructions),
            cycles: self.has_cycles.then_some(cycles),
            waits: self.slow_flash.map(|_| Waits { code_waits, data_waits, loop_bytes }),
            nanoseconds: None,
        })
    }
}
