//! The search behind every goal and budget: which variants of a program are planned, and which plan wins.

use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::assemble::Assembler;
use super::goal::{Aim, Goal};
use super::variant::{ATTEMPTS, Candidate, Rewritten, Variant};
use crate::Error;
use crate::graph::Graph;
use crate::ir::Instruction;
use crate::objective::{Objective, Usage};
use crate::passes::kernels::{self, Offers};
use crate::passes::{self, Recipe};
use crate::plan::Memories;

pub struct Searcher<'a, 'g> {
    pub graphs: &'a [Graph<'g>],
    /// What the program took as it came.
    pub before: Usage,
    pub assembler: &'a Assembler<'a>,
    pub offers: &'a RefCell<Offers>,
    pub keeps_dead_channels: bool,
    /// The method whose first input arrives by rows, and a memory id that nothing else has.
    pub by_rows: Option<(usize, u32)>,
    /// Whether [sorting](passes::sort_by_operands) the instructions pays, once that is known.
    pub sorts: &'a Cell<Option<bool>>,
}

/// How one variant is made.
#[derive(Clone, Copy)]
struct Attempt {
    objective: Objective,
    /// What the plan is expected to take, which sets the prices of memory.
    expected: Usage,
    most_flash: u64,
    may_link_more: bool,
    starts_small: bool,
    reorders: bool,
}

impl Rewritten<'_> {
    /// Equal for two variants that have the same calls, layers and forms of constants.
    fn digest(&self) -> u64 {
        let hasher = &mut DefaultHasher::new();
        for instruction in self.graphs.iter().flat_map(|graph| &graph.method.instructions) {
            match instruction {
                Instruction::Step(step) => (step.layer(), step.call.kernels[0].kind).hash(hasher),
                other => other.hash(hasher),
            }
        }
        hasher.finish()
    }
}

fn best_by(objective: Objective, all: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
    all.into_iter().min_by(|a, b| objective.score(a.usage()).total_cmp(&objective.score(b.usage())))
}

impl<'g> Searcher<'_, 'g> {
    /// Before any plan is known, it is expected to halve the time and the RAM.
    fn first_attempt(&self, objective: Objective) -> Attempt {
        let expected =
            Usage { cycles: self.before.cycles / 2, ram: self.before.ram / 2, ..self.before };
        Attempt {
            objective,
            expected,
            most_flash: u64::MAX,
            may_link_more: true,
            starts_small: false,
            reorders: false,
        }
    }

    fn rewrite(&self, attempt: Attempt) -> Result<Rewritten<'g>, Error> {
        let Attempt { objective, expected, most_flash, may_link_more, starts_small, reorders } =
            attempt;
        let recipe = Recipe {
            prices: objective.prices(expected),
            reorders,
            keeps_dead_channels: self.keeps_dead_channels,
        };
        let (offers, mut graphs) = (&mut *self.offers.borrow_mut(), self.graphs.to_vec());
        let findings =
            graphs.iter_mut().map(|graph| passes::simplify(graph, recipe, offers)).collect();
        if let Some((method, memory)) = self.by_rows {
            passes::feed_by_rows(&mut graphs[method], memory).ok_or(Error::NoRows)?;
        }
        let aim =
            kernels::Aim { objective, ram: expected.ram, most_flash, may_link_more, starts_small };
        let forecast = kernels::choose(&mut graphs, offers, aim);
        let prices = objective.prices(Usage { ram: expected.ram, ..forecast.usage });
        let absent = self.by_rows.map(|(_, memory)| memory as usize - 1);
        self.in_better_order(Rewritten { graphs, findings, forecast, prices, absent })
    }

    /// The program with its instructions as they came, or sorted. The first one is planned both ways to tell.
    fn in_better_order(&self, given: Rewritten<'g>) -> Result<Rewritten<'g>, Error> {
        if self.sorts.get() == Some(false) {
            return Ok(given);
        }
        let mut sorted = given.clone();
        let has_moved =
            sorted.graphs.iter_mut().fold(false, |any, it| passes::sort_by_operands(it) | any);
        let score = |it: &Rewritten<'g>| {
            let all =
                Variant::new(self.assembler, it.clone()).best(Objective::BALANCED, u64::MAX)?;
            Ok::<_, Error>(
                all.iter().map(|it| Objective::BALANCED.score(it.usage())).fold(f64::MAX, f64::min),
            )
        };
        let sorts = match self.sorts.get() {
            Some(known) => known,
            None => has_moved && score(&sorted)? < score(&given)?,
        };
        self.sorts.set(Some(sorts));
        Ok(if sorts { sorted } else { given })
    }

    /// The program with nothing but a new memory plan, if that fits the banks.
    pub fn replanned(&self) -> Result<Option<Candidate>, Error> {
        let (fitted, isa) = (self.assembler.fit(self.graphs)?, self.assembler.isa);
        Ok(fitted.map(|(program, _)| Candidate::new(program, self.before.cycles, isa, false)))
    }

    /// Why the banks are too small.
    pub fn shortage(&self, goal: Goal) -> Error {
        let memories = Memories { banks: vec![(1, u64::MAX)], ..self.assembler.memories.clone() };
        let unbounded = Searcher { assembler: &Assembler { memories, ..*self.assembler }, ..*self };
        let candidates = match goal {
            Goal::Portable => unbounded.replanned().map(Vec::from_iter),
            _ => unbounded
                .fastest(Aim { ram: Some(0), ..Aim::default() })
                .map(|it| it.map_or_else(|misses| misses, |it| vec![it])),
        };
        match candidates {
            Ok(all) => Error::DoesNotFit {
                needed: all.iter().map(|it| it.program.needs.bank(0) as u64).min().unwrap_or(0),
            },
            Err(error) => error,
        }
    }

    /// The best program by an `objective` whose arena has at `most` so many bytes, unless none fits that or
    /// the banks. The first plan tells what memory is worth, and others follow if that changes a choice.
    pub fn best(&self, objective: Objective, most: usize) -> Result<Option<Candidate>, Error> {
        let plan = |rewritten| {
            let all = Variant::new(self.assembler, rewritten).best(objective, most as u64)?;
            Ok::<_, Error>(best_by(objective, all.into_iter().filter(|it| it.arena() <= most)))
        };
        let attempt = self.first_attempt(objective);
        let first = self.rewrite(attempt)?;
        let (mut digests, Some(mut found)) = (vec![first.digest()], plan(first)?) else {
            return Ok(None);
        };
        for starts_small in [false, true] {
            let expected = found.usage();
            let next =
                self.rewrite(Attempt { expected, may_link_more: false, starts_small, ..attempt })?;
            let links_less = !starts_small && !found.kinds.is_subset(&next.forecast.kinds);
            if links_less || !digests.contains(&next.digest()) {
                digests.push(next.digest());
                found = best_by(objective, [found].into_iter().chain(plan(next)?))
                    .expect("there is one");
            }
        }
        Ok(Some(found))
    }

    /// The least RAM within 1.4 times the cycles of the fastest plan, likewise.
    pub fn smallest(&self, most: usize) -> Result<Option<Candidate>, Error> {
        // Plans have gaps, so the default's may be smaller than any for a lower limit.
        let mut best = self.best(Objective::BALANCED, most)?;
        let mut attempt = self.first_attempt(Objective { ram: 1.0, ..Objective::BALANCED });
        attempt.expected = best.as_ref().map_or(attempt.expected, Candidate::usage);
        let (mut cycles, mut digests) = (None, Vec::new());
        // The default's kernels may pack better than those that a high price of RAM chooses. Another dim order
        // changes roundings, and can be slow even without bands.
        let usual = Attempt { may_link_more: false, ..self.first_attempt(Objective::BALANCED) };
        for attempt in [attempt, usual, Attempt { reorders: true, ..attempt }] {
            let rewritten = self.rewrite(attempt)?;
            let digest = (rewritten.digest(), attempt.may_link_more);
            if digests.contains(&digest) {
                continue;
            }
            digests.push(digest);
            let mut variant = Variant::new(self.assembler, rewritten);
            let cycles = *cycles.get_or_insert(variant.fewest_cycles() / 5 * 7);
            let found = variant
                .smallest(cycles)?
                .into_iter()
                .filter(|it| it.cycles <= cycles && it.arena() <= most);
            let found = found.min_by_key(|it| (it.usage().ram, it.cycles));
            best = best.into_iter().chain(found).min_by_key(|it| it.usage().ram);
        }
        Ok(best)
    }

    /// The fastest program within the budgets and the banks; or else all that came near. Each attempt prices
    /// the memory that is short higher than the one before.
    pub fn fastest(&self, aim: Aim) -> Result<Result<Candidate, Vec<Candidate>>, Error> {
        const EXPONENTS: [f64; ATTEMPTS] =
            [Objective::SPEED.ram, 0.1, Objective::BALANCED.ram, 1.0, 10.0, 1000.0];
        let banks = self
            .assembler
            .memories
            .banks
            .iter()
            .map(|&(_, bytes)| bytes)
            .reduce(u64::saturating_add);
        let [ram, flash] = [aim.ram, aim.flash].map(|it| it.map_or(u64::MAX, |bytes| bytes as u64));
        let (mut all, mut digests) = (Vec::<Candidate>::new(), Vec::new());
        for reorders in [false, true] {
            let mut attempt =
                Attempt { most_flash: flash, reorders, ..self.first_attempt(Objective::SPEED) };
            attempt.expected.ram = attempt.expected.ram.min(ram).max(attempt.expected.ram / 8);
            let mut is_tight = aim.ram.is_some();
            for next in 1..=ATTEMPTS {
                let rewritten = self.rewrite(attempt)?;
                let digest = (rewritten.digest(), attempt.may_link_more);
                if !digests.contains(&digest) {
                    digests.push(digest);
                    let mut variant = Variant::new(self.assembler, rewritten);
                    all.extend(variant.within(ram, banks.unwrap_or(u64::MAX))?);
                    // Kernels with less scratch cannot gain more than the bands have cost.
                    let fewest = variant.fewest_cycles();
                    let enough = fewest + fewest / 50;
                    if all.iter().any(|it| fits(aim, it) && it.cycles <= enough) {
                        is_tight = false;
                        break;
                    }
                }
                let exponent = EXPONENTS.get(next).copied().unwrap_or_default();
                let in_ram = all.iter().map(Candidate::usage).filter(|it| it.ram <= ram);
                match in_ram.map(|it| it.flash.saturating_sub(flash)).min() {
                    // The forecast of flash was too low, or a rewrite has spent it.
                    Some(excess @ 1..) => {
                        attempt.most_flash =
                            attempt.most_flash.saturating_sub(excess + (32 << next));
                        attempt.objective.flash =
                            if next > 1 { exponent } else { attempt.objective.flash };
                        attempt.may_link_more = false;
                    }
                    Some(0) if exponent > 1.0 => break,
                    _ => attempt.objective.ram = exponent,
                }
            }
            // Plans have gaps, so a search for less RAM may find one that is faster too.
            if !reorders && is_tight {
                all.extend(self.smallest(usize::MAX)?);
            }
            let fitting = all.iter().filter(|it| fits(aim, it));
            if let Some(best) = fitting.min_by_key(|it| (it.cycles, it.arena())) {
                return Ok(Ok(best.clone()));
            }
        }
        Ok(Err(all))
    }
}

pub fn fits(aim: Aim, candidate: &Candidate) -> bool {
    let Usage { ram, flash, .. } = candidate.usage();
    aim.ram.is_none_or(|most| ram <= most as u64)
        && aim.flash.is_none_or(|most| flash <= most as u64)
}
