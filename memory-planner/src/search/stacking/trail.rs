//! The sides that are taken, in order, each with its reason.
//!
//! Choice `c` has the sides `2c` and `2c + 1`. A *level* is a decision and the sides that it
//! implies; level 0 holds those that need no decision.

use bytemuck::{Pod, Zeroable};

use crate::search::NONE;
use crate::workspace::{Workspace, words};

pub(super) fn choice_of(side: u32) -> usize {
    side as usize / 2
}

pub(super) fn opposite(side: u32) -> u32 {
    side ^ 1
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct State {
    /// The side that is taken, or else the one to try first.
    side: u32,
    /// [`NONE`] while the choice is open.
    level: u32,
    /// The clause that implied the side.
    reason: u32,
}

pub(super) struct Trail<'w> {
    states: &'w mut [State],
    sides: &'w mut [u32],
    len: usize,
    /// The position of each decision, which is where the level before it ends.
    decisions: &'w mut [u32],
    level: u32,
}

impl<'w> Trail<'w> {
    pub(super) const fn words(choices: usize) -> usize {
        words::<State>(choices) + 2 * words::<u32>(choices)
    }

    pub(super) fn new(choices: usize, workspace: &mut Workspace<'w>) -> Self {
        Self {
            states: workspace.take(choices, State { side: 0, level: NONE, reason: NONE }),
            sides: workspace.take(choices, 0),
            len: 0,
            decisions: workspace.take(choices, 0),
            level: 0,
        }
    }

    pub(super) fn sides(&self) -> &[u32] {
        &self.sides[..self.len]
    }

    pub(super) fn level(&self) -> u32 {
        self.level
    }

    /// The number of sides up to and including `level`.
    pub(super) fn end_of_level(&self, level: u32) -> usize {
        if level < self.level { self.decisions[level as usize] as usize } else { self.len }
    }

    pub(super) fn level_of(&self, side: u32) -> u32 {
        self.states[choice_of(side)].level
    }

    pub(super) fn reason(&self, side: u32) -> u32 {
        self.states[choice_of(side)].reason
    }

    pub(super) fn is_open(&self, choice: usize) -> bool {
        self.states[choice].level == NONE
    }

    pub(super) fn holds(&self, side: u32) -> bool {
        let state = &self.states[choice_of(side)];
        state.level != NONE && state.side == side
    }

    /// Makes `side`, of an open choice, the one to try first.
    pub(super) fn prefer(&mut self, side: u32) {
        self.states[choice_of(side)].side = side;
    }

    /// Opens a level with the side of `choice` that was last taken or preferred.
    pub(super) fn decide(&mut self, choice: usize) {
        self.decisions[self.level as usize] = self.len as u32;
        self.level += 1;
        self.imply(self.states[choice].side, NONE);
    }

    pub(super) fn imply(&mut self, side: u32, reason: u32) {
        self.states[choice_of(side)] = State { side, level: self.level, reason };
        self.sides[self.len] = side;
        self.len += 1;
    }

    /// Reopens the last side's choice.
    pub(super) fn pop(&mut self) -> u32 {
        self.len -= 1;
        if self.decisions[..self.level as usize].last() == Some(&(self.len as u32)) {
            self.level -= 1;
        }
        let side = self.sides[self.len];
        self.states[choice_of(side)].level = NONE;
        side
    }
}
