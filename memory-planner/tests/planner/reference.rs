//! Random problems in plain data, with the rules and the optimum written in the most naive way.

use std::ops::Range;

use fastrand::Rng;
use rushlight_planner::{Bank, Buffer, Overlap, Placement, Problem};

#[derive(Debug)]
pub struct Item {
    pub size: u64,
    alignment: u64,
    lifetime: Range<u32>,
    /// An earlier item, and the offset from it.
    alias: Option<(usize, u64)>,
    banks: u32,
    priority: u32,
}

#[derive(Debug)]
enum Rule {
    StartsBefore(u64),
    EndsAfter(u64),
    InPlace,
}

#[derive(Debug)]
pub struct Case {
    pub items: Vec<Item>,
    /// Output, input and rule.
    rules: Vec<(usize, usize, Rule)>,
    pub capacities: Vec<u64>,
}

impl Case {
    /// Each case switches each feature on or off, so that every mix of them occurs.
    pub fn random(rng: &mut Rng, count: usize, largest: u64) -> Self {
        let [aligned, aliased, overlapping] = [(); 3].map(|()| rng.bool());
        let (times, least_shift) = (rng.u32(1..=count as u32 + 1), rng.u32(..2));
        let mut items = Vec::new();
        for index in 0..count {
            let start = rng.u32(..times);
            let alias = (aliased && index > 0 && rng.u32(..3) == 0)
                .then(|| (rng.usize(..index), rng.u64(..largest)));
            let mut item = Item {
                size: if rng.u32(..20) == 0 { 0 } else { rng.u64(1..=largest) },
                alignment: if aligned { 1 << rng.u32(least_shift..3) } else { 1 },
                lifetime: start
                    ..start + if rng.u32(..20) == 0 { 0 } else { rng.u32(1..=times.min(8)) },
                alias,
                banks: u32::MAX,
                priority: rng.u32(..3),
            };
            if let Some((base, offset)) = alias {
                while !(root(&items, base).1 + offset).is_multiple_of(item.alignment) {
                    item.alignment /= 2;
                }
            }
            items.push(item);
        }
        let mut rules = Vec::new();
        for _ in 0..if overlapping { 2 * count } else { 0 } {
            let (output, input, distance) =
                (rng.usize(..count), rng.usize(..count), rng.u64(..largest));
            let rule = rng.choice([
                Rule::StartsBefore(distance),
                Rule::EndsAfter(distance),
                Rule::InPlace,
            ]);
            rules.extend(rule.filter(|_| output != input).map(|rule| (output, input, rule)));
        }
        Self { items, rules, capacities: vec![u64::MAX] }
    }

    /// Gives the case `banks` banks of up to `largest` bytes, and confines some items.
    pub fn split(&mut self, rng: &mut Rng, banks: usize, largest: u64) {
        self.capacities = (0..banks).map(|_| rng.u64(..=largest)).collect();
        for item in self.items.iter_mut().filter(|item| item.alias.is_none()) {
            if rng.u32(..4) == 0 {
                item.banks = rng.u32(1..1 << banks);
            }
        }
    }

    pub fn with_problem<T>(&self, task: impl FnOnce(&Problem<'_>) -> T) -> T {
        let buffer = |item: &Item| {
            let buffer = Buffer::new(item.size, item.lifetime.clone())
                .aligned(item.alignment)
                .in_banks(item.banks)
                .with_priority(item.priority);
            item.alias.map_or(buffer, |(base, offset)| buffer.alias_of(base, offset))
        };
        let overlap = |&(output, input, ref rule): &(usize, usize, Rule)| match *rule {
            Rule::StartsBefore(distance) => Overlap::starts_before(output, input, distance),
            Rule::EndsAfter(distance) => Overlap::ends_after(output, input, distance),
            Rule::InPlace => Overlap::in_place(output, input),
        };
        let buffers: Vec<_> = self.items.iter().map(buffer).collect();
        let overlaps: Vec<_> = self.rules.iter().map(overlap).collect();
        let banks: Vec<_> = self.capacities.iter().map(|&capacity| Bank::new(capacity)).collect();
        task(&Problem::new(&buffers).with_overlaps(&overlaps).with_banks(&banks))
    }

    pub fn is_valid(&self, placements: &[Placement]) -> bool {
        (1..=placements.len()).all(|len| self.last_is_valid(&placements[..len], &self.capacities))
    }

    /// Whether any plan fits `capacities`, by trying every offset of every item.
    pub fn fits(&self, capacities: &[u64]) -> bool {
        self.can_complete(&mut Vec::new(), capacities)
    }

    fn can_complete(&self, placements: &mut Vec<Placement>, capacities: &[u64]) -> bool {
        placements.len() == self.items.len()
            || (0..capacities.len()).any(|bank| {
                (0..=capacities[bank]).any(|offset| {
                    placements.push(Placement::new(bank, offset));
                    let works = self.last_is_valid(placements, capacities)
                        && self.can_complete(placements, capacities);
                    placements.pop();
                    works
                })
            })
    }

    fn last_is_valid(&self, placements: &[Placement], capacities: &[u64]) -> bool {
        let last = placements.len() - 1;
        let (item, at) = (&self.items[last], placements[last]);
        let bytes = |index: usize| {
            placements[index].offset..placements[index].offset + self.items[index].size
        };
        let is_allowed = |output: usize, input: usize| {
            self.rules.iter().filter(|rule| (rule.0, rule.1) == (output, input)).any(|rule| {
                match rule.2 {
                    Rule::StartsBefore(distance) => {
                        bytes(output).start + distance <= bytes(input).start
                    }
                    Rule::EndsAfter(distance) => bytes(output).end >= bytes(input).end + distance,
                    Rule::InPlace => bytes(output).start == bytes(input).start,
                }
            })
        };
        let collides = |other: usize| {
            placements[other].bank == at.bank
                && self.items[other].lifetime.clone().any(|time| item.lifetime.contains(&time))
                && bytes(other).start.max(at.offset) < bytes(other).end.min(bytes(last).end)
                && root(&self.items, other).0 != root(&self.items, last).0
                && !is_allowed(other, last)
                && !is_allowed(last, other)
        };
        capacities.get(at.bank).is_some_and(|&capacity| bytes(last).end <= capacity)
            && (item.banks >> at.bank) & 1 == 1
            && at.offset.is_multiple_of(item.alignment)
            && item.alias.is_none_or(|(base, offset)| {
                at == Placement::new(placements[base].bank, placements[base].offset + offset)
            })
            && !(0..last).any(collides)
    }
}

/// The outermost base of an item, and the offset from it.
fn root(items: &[Item], index: usize) -> (usize, u64) {
    items[index].alias.map_or((index, 0), |(base, offset)| {
        let (root, shift) = root(items, base);
        (root, shift + offset)
    })
}
