//! The search's strategy: make the plan fit, move units to better banks, then shrink each bank.
//!
//! Between any two moves the plan keeps every rule but perhaps the capacities, and a bank that
//! fits goes on fitting, so the budget may end anywhere.

use super::budget::Budget;
use super::packer::Packer;
use crate::Effort;
use crate::bound::{live_bound, peak_bound};
use crate::gaps::Gaps;
use crate::greedy::peaks;
use crate::model::{Model, bank_base, placement};
use crate::sort::{Sorter, collect};
use crate::workspace::{Workspace, words};

/// One move of a unit may take this fraction of the steps that are left.
const SHARE_OF_A_MOVE: u64 = 16;

pub(crate) const fn search_words(buffers: usize, overlaps: usize) -> usize {
    2 * words::<u32>(buffers) + Packer::words(buffers, overlaps)
}

/// Improves `addresses`, which hold a plan from the heuristic.
pub(crate) fn search(
    model: &Model<'_>,
    effort: Effort,
    addresses: &mut [u64],
    sorter: &mut Sorter<'_>,
    mut workspace: Workspace<'_>,
) {
    let order = collect(workspace.take(addresses.len(), 0), model.units());
    sorter.sort_by_key(order, &|unit| !model.extent[unit]);
    sorter.sort_by_key(order, &|unit| (!model.priority[unit]).into());
    let mut search = Search { model, addresses, sorter, workspace };
    let mut budget = Budget::new(effort.steps);
    let banks = model.problem.banks.len();

    if banks > 1 && !(effort.stop_at_fit && search.all_fit()) {
        budget.lend(budget.left() / 4, |budget| search.gather(budget));
        for bank in 0..banks {
            budget.lend(budget.left() / 2, |budget| search.relieve(bank, order, budget));
        }
    }
    for bank in 0..banks {
        if !search.fits(bank) && !search.repack(bank, &|_| false, &mut budget) {
            return;
        }
    }
    if effort.stop_at_fit {
        return;
    }
    budget.lend(budget.left() / 2, |budget| search.promote(order, budget));
    for bank in 0..banks {
        budget.lend(budget.left() / (banks - bank) as u64, |budget| search.shrink(bank, budget));
    }
}

struct Search<'a, 'm, 's, 'w> {
    model: &'a Model<'m>,
    addresses: &'a mut [u64],
    sorter: &'a mut Sorter<'s>,
    workspace: Workspace<'w>,
}

impl Search<'_, '_, '_, '_> {
    fn bank_of(&self, unit: usize) -> usize {
        placement(self.addresses[unit]).bank
    }

    fn fits(&self, bank: usize) -> bool {
        peaks(self.model, self.addresses)[bank] <= self.model.capacity(bank)
    }

    fn all_fit(&self) -> bool {
        (0..self.model.problem.banks.len()).all(|bank| self.fits(bank))
    }

    /// Tries to give every unit its first choice.
    fn gather(&mut self, budget: &mut Budget) {
        let model = self.model;
        for bank in 0..model.problem.banks.len() {
            let prefers = |unit: usize| model.allowed_banks(unit).next() == Some(bank);
            if model.units().any(|unit| prefers(unit) && self.bank_of(unit) != bank) {
                self.repack(bank, &prefers, budget);
            }
        }
    }

    /// Takes load off a bank that overflows until it fits: by moving a unit out, the last of
    /// `order` first, or else by exchanging it for a smaller one.
    fn relieve(&mut self, bank: usize, order: &[u32], budget: &mut Budget) {
        let model = self.model;
        while !self.fits(bank)
            && !budget.lend(budget.left() / 8, |budget| self.repack(bank, &|_| false, budget))
        {
            let trouble = self.trouble(bank, budget);
            let is_there = |&unit: &usize| {
                model.span[unit][0] < trouble[1] && trouble[0] < model.span[unit][1]
            };
            let suspects = || order.iter().rev().map(|&unit| unit as usize).filter(is_there);
            let moved = suspects().any(|unit| {
                let mut others = model.allowed_banks(unit).filter(|&other| other != bank);
                self.bank_of(unit) == bank && others.any(|other| self.try_move(unit, other, budget))
            });
            let mut exchange = |unit: usize| {
                self.bank_of(unit) == bank
                    && !budget.is_spent()
                    && suspects().any(|smaller| self.try_exchange(unit, smaller, budget))
            };
            if !moved && !suspects().any(&mut exchange) {
                return;
            }
        }
    }

    /// The times that make `bank` overflow: its fullest, or else those of its highest unit.
    fn trouble(&mut self, bank: usize, budget: &mut Budget) -> [u32; 2] {
        let (model, addresses) = (self.model, &*self.addresses);
        let is_here = |unit: usize| placement(addresses[unit]).bank == bank;
        let bound = live_bound(model, &is_here, 1, self.sorter);
        budget.spend(bound.steps);
        let highest = model
            .units()
            .filter(|&unit| is_here(unit))
            .max_by_key(|&unit| addresses[unit] + model.extent[unit]);
        match highest {
            Some(unit) if bound.bytes <= model.capacity(bank) => model.span[unit],
            _ => [bound.time, bound.time + 1],
        }
    }

    /// Swaps the banks of two units, if that of `smaller` then fits. That of `unit` need not.
    fn try_exchange(&mut self, unit: usize, smaller: usize, budget: &mut Budget) -> bool {
        let (model, here, there) = (self.model, self.bank_of(unit), self.bank_of(smaller));
        budget.spend(1);
        let may_use =
            |unit: usize, bank: usize| model.allowed_banks(unit).any(|allowed| allowed == bank);
        let helps = here != there && model.extent[smaller] < model.extent[unit];
        if budget.is_spent() || !helps || !may_use(unit, there) || !may_use(smaller, here) {
            return false;
        }
        let address = self.lowest_gap(smaller, here, budget);
        let home = core::mem::replace(&mut self.addresses[smaller], address);
        let moved = self.try_move(unit, there, budget);
        if !moved {
            self.addresses[smaller] = home;
        }
        moved
    }

    fn lowest_gap(&mut self, unit: usize, bank: usize, budget: &mut Budget) -> u64 {
        let gaps = Gaps::find(self.model, self.addresses, unit, self.sorter);
        budget.spend(gaps.steps);
        gaps.lowest(bank)
    }

    /// Moves each unit of `order` to the best bank that can be made to hold it.
    fn promote(&mut self, order: &[u32], budget: &mut Budget) {
        let model = self.model;
        for unit in order.iter().map(|&unit| unit as usize) {
            for bank in model.allowed_banks(unit) {
                if bank == self.bank_of(unit) || self.try_move(unit, bank, budget) {
                    break;
                }
            }
        }
    }

    /// Puts `unit` into a gap of `bank`, or else repacks the bank with it.
    fn try_move(&mut self, unit: usize, bank: usize, budget: &mut Budget) -> bool {
        let Some(highest) = self.model.capacity(bank).checked_sub(self.model.extent[unit]) else {
            return false;
        };
        if budget.is_spent() {
            return false;
        }
        let address = self.lowest_gap(unit, bank, budget);
        if address <= bank_base(bank) + highest {
            self.addresses[unit] = address;
            return true;
        }
        budget.lend(budget.left().div_ceil(SHARE_OF_A_MOVE), |budget| {
            self.repack(bank, &|other| other == unit, budget)
        })
    }

    /// Packs the units of `bank` and the `newcomers` within its capacity, or changes nothing.
    fn repack(
        &mut self,
        bank: usize,
        newcomers: &dyn Fn(usize) -> bool,
        budget: &mut Budget,
    ) -> bool {
        let capacity = self.model.capacity(bank);
        self.with_packer(bank, newcomers, capacity, budget, &|packer, addresses, _, budget| {
            packer.fit(capacity, addresses, budget)
        })
    }

    fn shrink(&mut self, bank: usize, budget: &mut Budget) {
        let peak = peaks(self.model, self.addresses)[bank];
        if let Some(limit) = peak.checked_sub(1) {
            self.with_packer(
                bank,
                &|_| false,
                limit,
                budget,
                &|packer, addresses, bound, budget| packer.minimize(bound, peak, addresses, budget),
            );
        }
    }

    /// Runs `task` on the units of `bank` and the `newcomers`, unless their bound is above `limit`.
    fn with_packer(
        &mut self,
        bank: usize,
        newcomers: &dyn Fn(usize) -> bool,
        limit: u64,
        budget: &mut Budget,
        task: &Task<'_>,
    ) -> bool {
        if budget.is_spent() {
            return false;
        }
        let (model, addresses) = (self.model, &*self.addresses);
        let included = |unit: usize| placement(addresses[unit]).bank == bank || newcomers(unit);
        let bound = peak_bound(model, &included, 1, self.sorter);
        budget.spend(bound.steps);
        if bound.bytes > limit {
            return false;
        }
        let mut workspace = self.workspace.scope();
        let units = collect(
            workspace.take(addresses.len(), 0),
            model.units().filter(|&unit| included(unit)),
        );
        let mut packer = Packer::new(model, bank, units, self.sorter, &mut workspace, budget);
        task(&mut packer, self.addresses, bound.bytes, budget)
    }
}

/// Work on one bank, given the addresses and the bank's lower bound. Tells whether it succeeded.
type Task<'t> = dyn Fn(&mut Packer<'_>, &mut [u64], u64, &mut Budget) -> bool + 't;
