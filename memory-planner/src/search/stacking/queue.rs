//! The order of decisions: the choices of the latest failures come first.

use bytemuck::{Pod, Zeroable};

use super::trail::Trail;
use crate::search::NONE;
use crate::search::budget::Budget;
use crate::workspace::{Workspace, words};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Link {
    /// Grows towards the front.
    stamp: u64,
    ahead: u32,
    behind: u32,
}

/// A doubly linked list of all choices.
pub(super) struct Queue<'w> {
    links: &'w mut [Link],
    front: u32,
    /// No choice ahead of this one is open. [`NONE`] is behind all.
    cursor: u32,
    clock: u64,
}

impl<'w> Queue<'w> {
    pub(super) const fn words(choices: usize) -> usize {
        words::<Link>(choices)
    }

    pub(super) fn new(choices: usize, workspace: &mut Workspace<'w>) -> Self {
        Self { links: workspace.take(choices, Link::zeroed()), front: NONE, cursor: NONE, clock: 0 }
    }

    /// Queues the choices by number. All are open.
    pub(super) fn reset(&mut self, last_first: bool) {
        self.front = NONE;
        for index in 0..self.links.len() {
            self.push_front(if last_first { index } else { self.links.len() - 1 - index });
        }
        self.cursor = self.front;
    }

    /// Moves a choice that is taken to the front.
    pub(super) fn bump(&mut self, choice: usize) {
        let Link { ahead, behind, .. } = self.links[choice];
        if ahead == NONE {
            return;
        }
        if self.cursor == choice as u32 {
            self.cursor = behind;
        }
        self.links[ahead as usize].behind = behind;
        if let Some(link) = self.links.get_mut(behind as usize) {
            link.ahead = ahead;
        }
        self.push_front(choice);
    }

    pub(super) fn reopen(&mut self, choice: usize) {
        let cursor = self.links.get(self.cursor as usize);
        if cursor.is_none_or(|cursor| cursor.stamp < self.links[choice].stamp) {
            self.cursor = choice as u32;
        }
    }

    /// The first open choice.
    pub(super) fn next(&mut self, trail: &Trail<'_>, budget: &mut Budget) -> Option<usize> {
        loop {
            let choice = self.cursor as usize;
            let link = self.links.get(choice)?;
            if trail.is_open(choice) {
                return Some(choice);
            }
            self.cursor = link.behind;
            budget.spend(1);
        }
    }

    fn push_front(&mut self, choice: usize) {
        self.clock += 1;
        self.links[choice] = Link { stamp: self.clock, ahead: NONE, behind: self.front };
        if let Some(link) = self.links.get_mut(self.front as usize) {
            link.ahead = choice as u32;
        }
        self.front = choice as u32;
    }
}
