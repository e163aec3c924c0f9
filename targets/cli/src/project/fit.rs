//! Finds a plan of a model that fits a board or a chip.

use anyhow::{Context, Result, anyhow};
use rushlight::Program;
use rushlight_compiler::AlignedBytes;
use rushlight_compiler::compile::Engine;

use super::frame::Frame;
use crate::compiling::Compiling;
use crate::model::Model;

/// The code of a project is seldom larger. Where models leave less flash, only the linker can tell.
pub const AMPLE_FLASH: usize = 128 * 1024;

pub struct Plan {
    /// The optimized file.
    pub program: AlignedBytes,
    pub engine: Engine,
    /// The budget of RAM that it takes, if the default plan needs more.
    pub budget: Option<usize>,
    /// The bytes of stack that the firmware needs with it.
    pub stack: usize,
    /// Those of them that a budget counts.
    model_stack: usize,
    /// The bytes that it takes of flash, without code.
    pub stored: usize,
}

impl Frame<'_> {
    /// The default plan of `model`, or else the fastest that fits the RAM and leaves `least_stack` too.
    pub fn fit(&self, model: &Model, name: &str, least_stack: usize) -> Result<Plan> {
        let compile = |budget| {
            let (compiling, isa) = (Compiling { ram: budget, by_rows: false }, self.board.isa);
            let (program, engine) = compiling.compile(model, isa, name)?;
            let model_stack = engine.sizes(&Program::parse(&program)?, isa).stack;
            let stack = model_stack.max(least_stack);
            let interpreted = program.len() + model.data_bytes().len();
            let stored = engine.stored(interpreted);
            anyhow::Ok(Plan { program, engine, budget, stack, model_stack, stored })
        };
        let mut plan = compile(None)?;
        // A smaller plan may have other loops, whose stack leaves less room again.
        while let (room, Err(refusal)) = self.room(&plan) {
            let budget = room + plan.model_stack;
            if plan.budget.is_some_and(|last| last <= budget) {
                return Err(refusal);
            }
            plan = compile(Some(budget)).context(refusal)?;
        }
        Ok(plan)
    }

    /// The bytes of RAM that a plan leaves for the model's memory, and whether that suffices.
    pub fn room(&self, plan: &Plan) -> (usize, Result<()>) {
        let (board, needed) = (self.board, plan.engine.ram());
        let Some(chip) = board.chip else {
            return (board.arena_capacity(), board.check_ram(needed));
        };
        let (stack, own, ram) = (plan.stack, self.own_ram(), board.ram.len as usize);
        let refusal = anyhow!(
            "the model needs {needed} bytes of RAM and up to {stack} of stack, the rest of the firmware \
             {own}, and {chip} has {ram} in all"
        );
        let room = ram.saturating_sub(stack + own);
        (room, if needed <= room { Ok(()) } else { Err(refusal) })
    }
}
