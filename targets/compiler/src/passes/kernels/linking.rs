//! Chooses the kernels that a program links. Each costs its code and its stack once, however many layers
//! use it, so no layer can choose alone.
//!
//! It is a local search over sets of kernels, in which each layer takes its cheapest bid among the set.

use std::collections::{BTreeSet, HashMap};

use rushlight::Isa;
use rushlight_kernels::chain::Kind;

use crate::objective::Prices;
use crate::sizes::{Linked, Sizes};

/// What one layer would cost with one kernel.
#[derive(Clone, Copy)]
pub struct Bid {
    pub kind: Kind,
    /// In cycles, with the price of its constants.
    pub cost: f64,
    /// The scratch that it would add to the peak of RAM. Only the largest counts.
    pub scratch: usize,
}

/// A bid for each layer.
#[derive(Clone)]
pub struct Choice {
    pub bids: Vec<usize>,
    pub kinds: BTreeSet<Kind>,
    pub sizes: Sizes,
    cost: f64,
    scratch: usize,
}

pub struct Linker<'a> {
    /// The calls that the program has beside its layers.
    pub others: &'a Linked,
    pub isa: Isa,
    pub known: HashMap<BTreeSet<Kind>, Sizes>,
}

impl Linker<'_> {
    /// The cheapest choice that it finds. Each of the `layers` has at least one bid.
    pub fn choose(&mut self, layers: &[Vec<Bid>], prices: Prices) -> Choice {
        let all = BTreeSet::from_iter(layers.iter().flatten().map(|bid| bid.kind));
        let mut best =
            self.improve(layers, &all, usize::MAX, prices).expect("every layer has a bid");
        let mut most = best.scratch;
        while most > 0
            && let Some(lean) = self.improve(layers, &all, most * 3 / 4, prices)
        {
            most = lean.scratch;
            if lean.cost < best.cost {
                best = lean;
            }
        }
        best
    }

    /// Drops a kernel, adds one or does both, as long as that gains. No bid may have more than `most` scratch.
    fn improve(
        &mut self,
        layers: &[Vec<Bid>],
        all: &BTreeSet<Kind>,
        most: usize,
        prices: Prices,
    ) -> Option<Choice> {
        let mut best = self.among(layers, all, most, prices)?;
        loop {
            let with_none =
                |kinds: Vec<Kind>| Vec::from_iter(kinds.into_iter().map(Some).chain([None]));
            let dropped = with_none(best.kinds.iter().copied().collect());
            let added = with_none(all.difference(&best.kinds).copied().collect());
            let mut next = best.clone();
            for (dropped, added) in
                dropped.iter().flat_map(|it| added.iter().map(move |other| (it, other)))
            {
                let kinds =
                    best.kinds.iter().filter(|&it| Some(it) != dropped.as_ref()).chain(added);
                let choice = self.among(layers, &kinds.copied().collect(), most, prices);
                next = choice.filter(|it| it.cost < next.cost).unwrap_or(next);
            }
            if next.cost >= best.cost {
                return Some(best);
            }
            best = next;
        }
    }

    /// `None` if some layer has no bid among these.
    fn among(
        &mut self,
        layers: &[Vec<Bid>],
        linked: &BTreeSet<Kind>,
        most: usize,
        prices: Prices,
    ) -> Option<Choice> {
        let (mut bids, mut kinds, mut cost, mut scratch) = (Vec::new(), BTreeSet::new(), 0.0, 0);
        for own in layers {
            let allowed = own
                .iter()
                .enumerate()
                .filter(|(_, it)| it.scratch <= most && linked.contains(&it.kind));
            let (index, bid) = allowed.min_by(|a, b| a.1.cost.total_cmp(&b.1.cost))?;
            (cost, scratch) = (cost + bid.cost, bid.scratch.max(scratch));
            bids.push(index);
            kinds.insert(bid.kind);
        }
        let sizes = *self.known.entry(kinds.clone()).or_insert_with(|| {
            Linked { kinds: kinds.clone(), calls: self.others.calls.clone(), ..*self.others }
                .sizes(self.isa)
        });
        cost += (prices.flash + prices.code) * sizes.code as f64
            + prices.ram * (sizes.stack + scratch) as f64;
        Some(Choice { bids, kinds, sizes, cost, scratch })
    }
}
