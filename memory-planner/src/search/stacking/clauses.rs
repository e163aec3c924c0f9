//! What failures have taught: lists of sides, of which at least one must hold.
//!
//! A clause is named by its position in the pool, where it has its length, two links and its
//! sides. It *watches* its first two sides, and is looked at only when one of them is ruled out;
//! the links chain the clauses that watch the same side.

use super::trail::{Trail, opposite};
use crate::search::NONE;
use crate::search::budget::Budget;
use crate::workspace::{Workspace, words};

const LINKS: usize = 1;
const SIDES: usize = 3;
/// The pool's length, for each choice that there is room for.
const POOL_A_CHOICE: usize = 16;
/// When clauses are forgotten, all from this length on count as equally long.
const LONG: usize = 32;

pub(super) struct Clauses<'w> {
    pool: &'w mut [u32],
    len: usize,
    /// By side: the first clause that watches it.
    watchers: &'w mut [u32],
}

impl<'w> Clauses<'w> {
    pub(super) const fn words(room: usize) -> usize {
        words::<u32>(POOL_A_CHOICE * room) + words::<u32>(2 * room)
    }

    pub(super) fn new(choices: usize, room: usize, workspace: &mut Workspace<'w>) -> Self {
        Self {
            pool: workspace.take_uninitialized(POOL_A_CHOICE * room),
            len: 0,
            watchers: workspace.take(2 * choices, NONE),
        }
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
        self.watchers.fill(NONE);
    }

    pub(super) fn sides(&self, clause: u32) -> &[u32] {
        &self.pool[clause as usize + SIDES..][..self.pool[clause as usize] as usize]
    }

    /// Stores a clause of two sides or more, unless the pool is full.
    pub(super) fn add(&mut self, sides: &[u32]) -> Option<u32> {
        let slot = self.pool[self.len..].get_mut(..SIDES + sides.len())?;
        slot[0] = sides.len() as u32;
        slot[SIDES..].copy_from_slice(sides);
        Some(self.commit())
    }

    /// Takes in the clause that is written just past the pool's used part.
    fn commit(&mut self) -> u32 {
        let clause = self.len;
        self.watch(clause, 0);
        self.watch(clause, 1);
        self.len += SIDES + self.pool[clause] as usize;
        clause as u32
    }

    fn watch(&mut self, clause: usize, slot: usize) {
        let first = &mut self.watchers[self.pool[clause + SIDES + slot] as usize];
        self.pool[clause + LINKS + slot] = core::mem::replace(first, clause as u32);
    }

    /// Takes the sides that clauses imply, now that `side` holds.
    ///
    /// # Errors
    ///
    /// A clause of which no side can hold.
    pub(super) fn propagate(
        &mut self,
        side: u32,
        trail: &mut Trail<'_>,
        budget: &mut Budget,
    ) -> Result<(), u32> {
        let lost = opposite(side);
        let mut result = Ok(());
        let mut next = core::mem::replace(&mut self.watchers[lost as usize], NONE);
        while next != NONE {
            let (clause, len) = (next as usize, self.pool[next as usize] as usize);
            let slot = usize::from(self.pool[clause + SIDES] != lost);
            next = self.pool[clause + LINKS + slot];
            let sides = &mut self.pool[clause + SIDES..][..len];
            let other = sides[1 - slot];
            budget.spend(3);
            if result.is_ok() && !trail.holds(other) {
                let spare = (2..len).find(|&index| !trail.holds(opposite(sides[index])));
                budget.spend(spare.unwrap_or(len) as u64);
                match spare {
                    Some(index) => sides.swap(slot, index),
                    None if trail.holds(opposite(other)) => result = Err(clause as u32),
                    None => trail.imply(other, clause as u32),
                }
            }
            self.watch(clause, slot);
        }
        result
    }

    /// Frees half of the pool or more. The trail must be at level 0, whose reasons nothing reads.
    pub(super) fn forget_the_longer_half(&mut self, budget: &mut Budget) {
        let mut taken = [0; LONG + 1];
        let (mut clause, end) = (0, self.len);
        while clause < end {
            let len = self.pool[clause] as usize;
            taken[len.min(LONG)] += SIDES + len;
            clause += SIDES + len;
        }
        // From here on, the words of each length that must go, which the oldest clauses give.
        let mut room = end / 2;
        for words in &mut taken {
            let kept = room.min(*words);
            (room, *words) = (room - kept, *words - kept);
        }
        self.clear();
        clause = 0;
        while clause < end {
            let len = self.pool[clause] as usize;
            let surplus = &mut taken[len.min(LONG)];
            if *surplus > 0 {
                *surplus = surplus.saturating_sub(SIDES + len);
            } else {
                self.pool.copy_within(clause..clause + SIDES + len, self.len);
                self.commit();
            }
            clause += SIDES + len;
        }
        budget.spend((end + self.watchers.len()) as u64);
    }
}
