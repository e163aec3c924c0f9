//! Packs a fixed set of units into one bank, by asking both solvers for ever longer.

use super::Outcome;
use super::budget::Budget;
use super::skyline::Skyline;
use super::stacking::Stacking;
use crate::model::{Model, bank_base};
use crate::sort::Sorter;
use crate::workspace::Workspace;

/// The steps that a solver gets for its first try, a unit.
const FIRST_STEPS_A_UNIT: u64 = 4096;
/// After so many limits without an answer, the tries get longer.
const PATIENCE: u32 = 3;
/// The solver that is less likely to answer gets this fraction of the steps.
const SECOND_BEST: u64 = 8;
/// More permanent units than this cost the solvers more than a hole could gain.
const FEW_PERMANENT: usize = 8;

pub(super) struct Packer<'w> {
    model: &'w Model<'w>,
    bank: usize,
    /// Units that conflict with nothing, and lie at offset 0.
    idle: &'w [u32],
    /// Units that conflict with all others, and lie one on another at the bottom.
    permanent: &'w [u32],
    /// The bytes that `permanent` takes.
    floor: u64,
    /// The units that the solvers place, in order of birth.
    units: &'w [u32],
    skyline: Skyline<'w>,
    /// Absent if the units have too many conflicts for it.
    stacking: Option<Stacking<'w>>,
    steps_a_try: u64,
}

impl<'w> Packer<'w> {
    pub(super) const fn words(buffers: usize, overlaps: usize) -> usize {
        Skyline::words(buffers) + Stacking::words(buffers, overlaps)
    }

    pub(super) fn new(
        model: &'w Model<'w>,
        bank: usize,
        units: &'w mut [u32],
        sorter: &mut Sorter<'_>,
        workspace: &mut Workspace<'w>,
        budget: &mut Budget,
    ) -> Self {
        let is_idle = |unit: usize| model.duration(unit) == 0;
        let (mut start, mut end, mut alignment) = (u32::MAX, 0, 1);
        for unit in units.iter().map(|&unit| unit as usize).filter(|&unit| !is_idle(unit)) {
            (start, end) = (start.min(model.span[unit][0]), end.max(model.span[unit][1]));
            alignment = alignment.max(model.alignment[unit]);
        }
        let spans_all = |unit: usize| {
            let root = &model.buffers[unit];
            root.lifetime() == (start..end)
                && root.size == model.extent[unit]
                && root.size.is_multiple_of(alignment)
                && model.partners(unit).next().is_none()
        };
        // At the bottom those lose nothing, unless one could lie in a hole of another unit.
        let each = || units.iter().map(|&unit| unit as usize);
        let set_aside = each().filter(|&unit| spans_all(unit)).count() > FEW_PERMANENT
            || !each().any(|unit| !is_idle(unit) && has_hole(model, unit, sorter));
        let is_permanent = |unit: usize| set_aside && spans_all(unit);
        sorter.sort_by_key(units, &|unit| model.span[unit][0].into());
        sorter.sort_by_key(units, &|unit| {
            if is_idle(unit) { 0 } else { 2 - u64::from(is_permanent(unit)) }
        });
        let (idle, units) = units.split_at(units.partition_point(|&unit| is_idle(unit as usize)));
        let (permanent, units) =
            units.split_at(units.partition_point(|&unit| is_permanent(unit as usize)));
        budget.spend(64 * model.buffers.len() as u64);
        Self {
            model,
            bank,
            idle,
            permanent,
            floor: permanent.iter().map(|&unit| model.extent[unit as usize]).sum(),
            units,
            skyline: Skyline::new(model, units, workspace),
            stacking: budget.lend(budget.left() / 2, |budget| {
                Stacking::new(model, units, sorter, workspace, budget)
            }),
            steps_a_try: FIRST_STEPS_A_UNIT * (units.len() as u64 + 1),
        }
    }

    /// Tells whether it moved the units to within `limit` bytes.
    pub(super) fn fit(&mut self, limit: u64, addresses: &mut [u64], budget: &mut Budget) -> bool {
        while !budget.is_spent() {
            match self.attempt(limit, addresses, budget) {
                Outcome::OutOfSteps => self.lengthen_tries(),
                outcome => return outcome == Outcome::Found,
            }
        }
        false
    }

    /// Lowers `peak` towards `bound`, and tells whether it is as low as the solvers can get it.
    ///
    /// Each round tries the bound, which is often met, and then bisects. Within a round, a limit
    /// without an answer counts as too low.
    pub(super) fn minimize(
        &mut self,
        mut bound: u64,
        mut peak: u64,
        addresses: &mut [u64],
        budget: &mut Budget,
    ) -> bool {
        while bound < peak && !budget.is_spent() {
            let (mut low, mut limit, mut unanswered) = (bound, bound, 0);
            while low < peak && unanswered < PATIENCE && !budget.is_spent() {
                match budget.lend(budget.left().div_ceil(2), |budget| {
                    self.attempt(limit, addresses, budget)
                }) {
                    Outcome::Found => peak = self.peak(addresses),
                    Outcome::Exhausted => (bound, low) = (limit + 1, limit + 1),
                    Outcome::OutOfSteps => (low, unanswered) = (limit + 1, unanswered + 1),
                }
                limit = low.midpoint(peak.saturating_sub(1));
            }
            self.lengthen_tries();
        }
        bound >= peak
    }

    fn lengthen_tries(&mut self) {
        self.steps_a_try = self.steps_a_try.saturating_mul(2);
    }

    fn peak(&self, addresses: &[u64]) -> u64 {
        let end = |&unit: &u32| addresses[unit as usize] + self.model.extent[unit as usize];
        self.units.iter().map(|unit| end(unit) - bank_base(self.bank)).fold(self.floor, u64::max)
    }

    /// One try of each solver. Writes `addresses` only if it finds a plan.
    fn attempt(&mut self, limit: u64, addresses: &mut [u64], budget: &mut Budget) -> Outcome {
        budget.spend(16 + self.units.len() as u64);
        let fits =
            |room: &u64| self.units.iter().all(|&unit| self.model.extent[unit as usize] <= *room);
        let Some(room) = limit.checked_sub(self.floor).filter(fits) else {
            return Outcome::Exhausted;
        };
        let (steps, before) = (self.steps_a_try, budget.left());
        let mut outcome = budget.lend(steps, |budget| self.skyline.solve(room, budget));
        // On plain rectangles, a skyline that had the steps to start is the better bet.
        let steps = if self.skyline.is_exact() && before - budget.left() >= steps {
            steps / SECOND_BEST
        } else {
            steps
        };
        if outcome == Outcome::Found {
            self.store(&|index| self.skyline.offset(index), addresses);
        } else if let Some(stacking) = &mut self.stacking
            && !(outcome == Outcome::Exhausted && self.skyline.is_exact())
        {
            outcome = budget.lend(steps, |budget| stacking.solve(room, addresses, budget));
            if let (Outcome::Found, Some(stacking)) = (outcome, &self.stacking) {
                self.store(&|index| stacking.offset(index), addresses);
            }
        }
        outcome
    }

    fn store(&self, offset: &dyn Fn(usize) -> u64, addresses: &mut [u64]) {
        let mut floor = bank_base(self.bank);
        for &unit in self.idle {
            addresses[unit as usize] = floor;
        }
        for &unit in self.permanent {
            addresses[unit as usize] = floor;
            floor += self.model.extent[unit as usize];
        }
        for (index, &unit) in self.units.iter().enumerate() {
            addresses[unit as usize] = floor + offset(index);
        }
    }
}

/// Whether some bytes within the extent of `unit` are never live.
fn has_hole(model: &Model<'_>, unit: usize, sorter: &mut Sorter<'_>) -> bool {
    let mut count = 0;
    for (pair, member) in sorter.pairs.iter_mut().zip(model.members(unit)) {
        *pair = [model.aliases.shift[member], model.buffers[member].size];
        count += 1;
    }
    sorter.sort(count);
    let reach = |reached: u64, &[shift, size]: &[u64; 2]| {
        (shift <= reached).then(|| reached.max(shift + size))
    };
    sorter.pairs[..count].iter().try_fold(0, reach) != Some(model.extent[unit])
}
