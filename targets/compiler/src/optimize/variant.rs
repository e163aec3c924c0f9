//! A program whose rewrites and forms of constants are settled, and the plans that it can have.
//!
//! The search over bands gives the fewest cycles within any limit of live bytes. That limit is only a lower
//! bound of the RAM, so a few plans near it are made in full, and the finished files are compared.

use std::collections::BTreeSet;

use rushlight::Program;
use rushlight_kernels::chain::{Kind, StepRecord};

use super::assemble::{Assembler, Verified};
use crate::Error;
use crate::graph::Graph;
use crate::objective::{Objective, Prices, Usage};
use crate::passes::bands::{Caution, Division, Search};
use crate::passes::kernels::{self, Forecast};
use crate::passes::{self, Findings};
use crate::selection::is_static;
use crate::sizes::{Linked, Runner, Sizes};

/// How often a limit is lowered for a plan that came out over its budget.
pub const ATTEMPTS: usize = 6;
/// How many groups are each tried with fewer bytes, where a plan has gaps.
const SUSPECTS: usize = 6;
/// What alignment may add to a plan that has no gaps.
const PADDING: u64 = 64;

/// A finished program.
#[derive(Clone)]
pub struct Candidate {
    pub program: Verified,
    /// The estimate for all of its methods.
    pub cycles: u64,
    pub sizes: Sizes,
    /// The kernels that it links.
    pub kinds: BTreeSet<Kind>,
    pub findings: Vec<Findings>,
    /// The bytes of an input that arrives by rows, and so is never in RAM.
    pub absent: usize,
    /// How far the search's bytes may be off for such a plan: by its gaps, and by the slack of its pieces.
    pub error: u64,
    /// Whether its floats may be summed in another order, which changes their rounding.
    pub is_reordered: bool,
}

impl Candidate {
    /// A program that is compiled if it can be and `is_compiled`, with nothing known of how it was found.
    pub fn new(program: Verified, cycles: u64, isa: rushlight::Isa, is_compiled: bool) -> Self {
        let parsed = &Program::parse(&program.bytes).expect("it is verified");
        let runner = match (is_compiled && is_static(parsed), program.needs.is_plain()) {
            (true, _) => Runner::Executor,
            (false, true) => Runner::LeanInterpreter,
            (false, false) => Runner::FullInterpreter,
        };
        let linked = Linked::of(parsed, program.needs.has_slow_call(), runner);
        let (sizes, findings) = (linked.sizes(isa), Vec::new());
        Self {
            program,
            cycles,
            sizes,
            kinds: linked.kinds,
            findings,
            absent: 0,
            error: 0,
            is_reordered: false,
        }
    }

    /// The bytes of all RAM but the stack.
    pub fn arena(&self) -> usize {
        self.program.needs.total() - self.absent
    }

    pub fn usage(&self) -> Usage {
        let (ram, flash) =
            (self.arena() + self.sizes.stack, self.program.bytes.len() + self.sizes.code);
        Usage {
            cycles: self.cycles,
            ram: ram as u64,
            flash: flash as u64,
            code: self.sizes.code as u64,
        }
    }
}

/// The methods of a program after the rewrites and the choice of kernels.
#[derive(Clone)]
pub struct Rewritten<'g> {
    pub graphs: Vec<Graph<'g>>,
    pub findings: Vec<Findings>,
    pub forecast: Forecast,
    /// What memory is worth when the kernels are settled.
    pub prices: Prices,
    /// The bank of an input that arrives by rows.
    pub absent: Option<usize>,
}

pub struct Variant<'a, 'g> {
    assembler: &'a Assembler<'a>,
    /// Its graphs have moved to the searches.
    rewritten: Rewritten<'g>,
    searches: Vec<Search<'g>>,
    /// The least limit of live bytes that each method can keep to.
    least: Vec<u64>,
}

impl<'a, 'g> Variant<'a, 'g> {
    pub fn new(assembler: &'a Assembler<'a>, mut rewritten: Rewritten<'g>) -> Self {
        let (isa, has_one_bank) = (assembler.isa, assembler.memories.banks.len() <= 1);
        let searches =
            Vec::from_iter(rewritten.graphs.drain(..).map(|it| Search::new(it, isa, has_one_bank)));
        let least = searches.iter().map(Search::least_limit).collect();
        Self { assembler, rewritten, searches, least }
    }

    /// The fastest division of each method within a `limit`, or else within its least.
    fn divisions(&self, limit: u64, caution: Caution) -> Vec<Division> {
        let division = |(search, &least): (&Search, &u64)| {
            search.within(limit.max(least), caution).unwrap_or_else(|| search.fastest())
        };
        self.searches.iter().zip(&self.least).map(division).collect()
    }

    fn cycles(&self, divisions: &[Division]) -> u64 {
        let (all, forecast) =
            (divisions.iter().map(|it| it.cycles).sum::<u64>(), &self.rewritten.forecast);
        // A dropped call may have had bands, with cycles of their own.
        all.saturating_sub(forecast.dropped_cycles).max(forecast.usage.cycles / 2)
    }

    /// The most live bytes of the fastest plan within a `limit`, and what that plan is expected to take.
    fn forecast(&self, limit: u64, caution: Caution) -> (u64, Usage) {
        let (divisions, whole) = (self.divisions(limit, caution), self.rewritten.forecast.usage);
        let peak = divisions.iter().map(Division::peak).max().unwrap_or(0);
        let table =
            size_of::<StepRecord>() as u64 * divisions.iter().map(|it| it.events).sum::<u64>();
        let cycles = self.cycles(&divisions);
        (peak, Usage { cycles, ram: whole.ram + peak, flash: whole.flash + table, ..whole })
    }

    pub fn fewest_cycles(&self) -> u64 {
        self.forecast(u64::MAX, Caution::Nothing).1.cycles
    }

    /// The limit, of at `most` so many bytes, whose plan is expected to be best by the `objective`.
    fn best_limit(&self, objective: Objective, most: u64) -> u64 {
        let least = self.least.iter().copied().max().unwrap_or(0);
        let next = |&(peak, _): &(u64, Usage)| {
            (peak > least)
                .then(|| self.forecast(peak - peak.div_ceil(100), Caution::Nothing))
                .filter(|it| it.0 < peak)
        };
        let all = std::iter::successors(Some(self.forecast(most, Caution::Nothing)), next);
        all.min_by(|a, b| objective.score(a.1).total_cmp(&objective.score(b.1)))
            .map_or(most, |it| it.0)
    }

    /// Programs near the best by an `objective`, among those that have at `most` so many bytes live.
    pub fn best(&mut self, objective: Objective, most: u64) -> Result<Vec<Candidate>, Error> {
        let limit = self.best_limit(objective, most);
        self.around(|_, _| limit)
    }

    /// Programs near the least RAM within so many `cycles`.
    pub fn smallest(&mut self, cycles: u64) -> Result<Vec<Candidate>, Error> {
        self.around(|variant, caution| {
            let (mut low, mut high) = (0, variant.forecast(u64::MAX, Caution::Nothing).0);
            while low < high {
                let middle = low.midpoint(high);
                if variant.forecast(middle, caution).1.cycles <= cycles {
                    high = middle
                } else {
                    low = middle + 1
                }
            }
            high
        })
    }

    /// Programs [near](Self::near) a limit. Where those leave gaps, higher bands may need no more RAM.
    fn around(&mut self, limit: impl Fn(&Self, Caution) -> u64) -> Result<Vec<Candidate>, Error> {
        let mut candidates = self.near(&limit)?;
        let error = candidates.iter().min_by_key(|it| it.arena()).map_or(u64::MAX, |it| it.error);
        if error > PADDING {
            candidates.extend(
                self.near(|variant, caution| limit(variant, caution).saturating_add(error))?,
            );
        }
        Ok(candidates)
    }

    /// Programs that keep within a `limit`. If the fastest leaves gaps, so come cautious ones.
    fn near(&mut self, limit: impl Fn(&Self, Caution) -> u64) -> Result<Vec<Candidate>, Error> {
        let (mut candidates, mut tried, isa) = (Vec::new(), Vec::new(), self.assembler.isa);
        let mut cautions = vec![Caution::Results, Caution::Buffers, Caution::Nothing];
        let usual = limit(self, Caution::Nothing);
        while let Some(caution) = cautions.pop() {
            let is_exact = matches!(caution, Caution::Blocks | Caution::Shrink(_));
            let limit = if is_exact { limit(self, caution) } else { usual };
            let divisions = self.divisions(limit, caution);
            let summary: Vec<_> = divisions.iter().map(|it| (it.peak(), it.cycles)).collect();
            if tried.contains(&summary) {
                continue;
            }
            let graphs =
                self.searches.iter_mut().zip(&divisions).map(|(search, it)| search.divide(it));
            let mut graphs = Vec::from_iter(graphs);
            let lost = kernels::settle(&mut graphs, isa, self.rewritten.prices);
            graphs.iter_mut().for_each(|graph| passes::finish(graph, isa));
            let fitted = match self.assembler.fit(&graphs) {
                // Bands can make a method too large to plan, where it can be planned without.
                Err(Error::TooTangled { .. }) if limit < u64::MAX => None,
                fitted => fitted?,
            };
            if let Some((program, planned)) = fitted {
                let cycles = lost + self.cycles(&divisions);
                let absent = self.rewritten.absent.map_or(0, |bank| program.needs.bank(bank));
                let gaps = planned.iter().zip(&divisions).map(|(planned, division)| {
                    (planned.saturating_sub(division.peak() + absent as u64), division)
                });
                let widest = gaps.max_by_key(|&(gap, _)| gap);
                let error = widest.map_or(0, |(gap, division)| gap + division.slack());
                let mut divided = self.searches.iter().zip(&divisions);
                let divides_sums = divided.any(|(search, it)| search.divides_float_product(it));
                let findings = self.rewritten.findings.clone();
                let is_reordered = divides_sums || findings.iter().any(|it| it.is_reordered);
                candidates.push(Candidate {
                    findings,
                    absent,
                    error,
                    is_reordered,
                    ..Candidate::new(program, cycles, isa, true)
                });
                match (widest, caution) {
                    (_, Caution::Shrink(_)) => {}
                    (None | Some((..=PADDING, _)), _) => break,
                    (Some((_, division)), Caution::Nothing) if division.needs_one_gap() => {
                        cautions.push(Caution::Blocks)
                    }
                    (Some((gap, division)), Caution::Nothing | Caution::Blocks) => {
                        cautions.extend(division.suspects(gap).take(SUSPECTS).map(Caution::Shrink));
                    }
                    _ => {}
                }
            }
            tried.push(summary);
        }
        Ok(candidates)
    }

    /// Programs for a budget of `ram`, with `banks` bytes for their tensors. Unless one of them keeps to
    /// it, the smallest that there is comes last.
    pub fn within(&mut self, ram: u64, banks: u64) -> Result<Vec<Candidate>, Error> {
        let (stack, least) =
            (self.rewritten.forecast.usage.ram, self.least.iter().copied().min().unwrap_or(0));
        let mut limit = self.best_limit(Objective::SPEED, ram.saturating_sub(stack).min(banks));
        let mut candidates = Vec::<Candidate>::new();
        for attempt in 0..ATTEMPTS {
            if limit <= least {
                break;
            }
            let near = self.near(|_, _| limit)?;
            // A cautious plan that fits may be much slower than one for a lower limit.
            let quickest = near.first().map_or(0, |it| it.cycles);
            let quick = near.iter().filter(|it| it.cycles <= quickest + quickest / 100);
            let excess =
                quick.map(|it| it.usage().ram.saturating_sub(ram)).min().unwrap_or(limit / 8);
            candidates.extend(near);
            if excess == 0 && !candidates.is_empty() {
                return Ok(candidates);
            }
            limit = limit.saturating_sub(excess.min(limit / 8) << attempt);
        }
        candidates.extend(self.near(|_, _| 0)?);
        if candidates.is_empty() {
            candidates = self.near(|_, _| u64::MAX)?;
        }
        Ok(candidates)
    }
}
