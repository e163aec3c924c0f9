//! Xtensa, of whose pipeline there is no model: each instruction counts as a cycle.

use crate::pipeline::{Decode, Pipeline, Step};

pub struct Instruction {
    length: u32,
}

impl Decode for Instruction {
    /// The narrow instructions have the top bit of their first four set.
    fn decode([first, _]: [u16; 2]) -> Self {
        Self { length: if first & 8 == 0 { 3 } else { 2 } }
    }

    fn length(&self) -> u32 {
        self.length
    }

    fn may_load(&self) -> bool {
        true
    }
}

pub struct Xtensa {
    cycles: u64,
}

impl Pipeline for Xtensa {
    type Instruction = Instruction;

    fn new(_: u32) -> Self {
        Self { cycles: 0 }
    }

    fn run(&mut self, _: &Step<'_, Instruction>) {
        self.cycles += 1;
    }

    fn cycles(&self) -> u64 {
        self.cycles
    }
}
