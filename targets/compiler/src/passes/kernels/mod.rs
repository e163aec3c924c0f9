//! Names a kernel for each layer, in two steps.
//!
//! Before the search for bands, [`choose`] settles each layer's form of constants, by the time of the whole
//! layer. It leaves the search all kernels whose constants are no larger, since low bands suit others than
//! whole images do. Once the bands and their scratch are known, [`settle`] keeps one of those.

mod linking;
mod offers;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use rushlight::tensor::DTypes;
use rushlight::{Isa, ops};
use rushlight_kernels::chain::{Kind, LayerRecord, StepRecord};

use self::linking::{Bid, Choice, Linker};
use self::offers::Offer;
pub use self::offers::Offers;
use super::state;
use crate::cost::Costs;
use crate::graph::Graph;
use crate::ir::{Call, Instruction, Packed, Step};
use crate::kernel::{self, Band, MAX_SCRATCH};
use crate::layers::cycles_of_call;
use crate::objective::{Objective, Prices, Usage};
use crate::sizes::{DirectCall, Linked};

/// About the bytes that a call takes in a file, beside its constants.
const CALL_BYTES: u64 = 300;
/// A kernel that takes so many times as long for a whole layer is not tried for its bands.
const HOPELESS: f64 = 3.0;

/// What the choice of kernels aims for.
#[derive(Clone, Copy)]
pub struct Aim {
    pub objective: Objective,
    /// The RAM that the plan is expected to take.
    pub ram: u64,
    /// A budget of flash.
    pub most_flash: u64,
    /// Whether the search for bands may take a kernel that no whole layer has chosen.
    pub may_link_more: bool,
    /// Whether it starts from the smallest choice, and not from the fastest. The two may end at different ones.
    pub starts_small: bool,
}

/// What [`choose`] expects of the program with whole layers.
#[derive(Clone)]
pub struct Forecast {
    /// Its RAM is just the stack.
    pub usage: Usage,
    pub kinds: BTreeSet<Kind>,
    /// Those of calls that the search for bands still sees, and that no finished program has.
    pub dropped_cycles: u64,
}

/// What the calls that are no layers link and take in the finished program, without their code; and the cycles of
/// those that it will lack.
fn calls_of(graphs: &[Graph], isa: Isa) -> (Linked, Usage, u64) {
    let (mut linked, mut usage, mut constants) =
        (Linked::default(), Usage::default(), HashSet::new());
    let (cycles, mut at_first) = (
        |graph: &Graph, call: &Call| cycles_of_call(Costs::interpreted(isa), graph, call).cycles(),
        0,
    );
    // The estimates spend a budget of their own.
    for original in graphs {
        let mut graph = original.clone();
        at_first += (0..graph.len())
            .filter_map(|index| graph.call(index))
            .map(|it| cycles(&graph, it))
            .sum::<u64>();
        state::drop_copies(&mut graph, isa);
        let calls = (0..graph.len()).filter_map(|index| graph.call(index));
        for call in calls.filter(|it| !state::is_idle(&graph, it)) {
            usage.cycles += cycles(&graph, call);
            usage.flash += CALL_BYTES;
            let operator = ops::all().iter().find(|it| it.name() == call.operator);
            linked
                .calls
                .extend(operator.map(|it| DirectCall { name: it.name(), is_general: false }));
            for tensor in call.arguments.iter().filter_map(|&id| graph.tensor(id)) {
                linked.dtypes |= DTypes::of(&[tensor.dtype]).bits();
                let is_new = tensor.data.clone().is_some_and(|data| constants.insert(data));
                usage.flash += if is_new { tensor.bytes() } else { 0 };
            }
        }
    }
    (linked, usage, at_first.saturating_sub(usage.cycles))
}

fn steps<'a>(graphs: &'a [Graph]) -> impl Iterator<Item = (&'a Graph<'a>, &'a Step)> {
    graphs
        .iter()
        .flat_map(|graph| (0..graph.len()).filter_map(move |at| Some((graph, graph.step(at)?))))
}

/// Equal layers, which share their constants and their choice.
struct Site {
    offers: Rc<[Offer]>,
    calls: usize,
    /// For each offer, the bytes that count against this site: weights that several have are stored once.
    bytes: Vec<f64>,
}

/// Gives every layer of a program its form, and the kernels that may run it.
pub fn choose(graphs: &mut [Graph], offers: &mut Offers, aim: Aim) -> Forecast {
    let (mut sites, mut numbers) = (Vec::<Site>::new(), HashMap::new());
    let site_of_step = Vec::from_iter(steps(graphs).map(|(graph, step)| {
        let own = offers.of(step.layer(), &graph.budget);
        let number = *numbers.entry(Rc::as_ptr(&own).cast::<Offer>()).or_insert(sites.len());
        if number == sites.len() {
            sites.push(Site { offers: own, calls: 0, bytes: Vec::new() });
        }
        sites[number].calls += 1;
        number
    }));
    let (all, mut sharers) =
        (Vec::from_iter(sites.iter().map(|it| it.offers.clone())), HashMap::new());
    for Offer { packed, .. } in all.iter().flat_map(|it| &**it) {
        *sharers.entry((packed.kind, &packed.weights)).or_insert(0.0) += 1.0;
    }
    let share = |Offer { packed: it, .. }: &Offer| {
        4.0 * (it.head.len() as f64 + it.weights.len() as f64 / sharers[&(it.kind, &it.weights)])
    };
    sites.iter_mut().for_each(|site| site.bytes = site.offers.iter().map(share).collect());

    let (others, mut fixed, dropped_cycles) = calls_of(graphs, offers.isa);
    fixed.flash +=
        (site_of_step.len() * (size_of::<LayerRecord>() + size_of::<StepRecord>())) as u64;
    let linker = Linker { others: &others, isa: offers.isa, known: HashMap::new() };
    let (choice, usage) = Market { sites: &sites, fixed, linker, aim }.choose();

    let mut site_of_step = site_of_step.into_iter();
    for graph in graphs {
        graph.replace(|_, _, instruction| {
            let Instruction::Step(step) = instruction else { return None };
            let number = site_of_step.next()?;
            let (offers, chosen) = (&sites[number].offers, choice.bids[number]);
            let Offer { layer, packed, cycles, .. } = &offers[chosen];
            let is_rival = |(index, it): &(usize, &Offer)| {
                *index != chosen
                    && (it.layer.input_channels, it.layer.groups())
                        == (layer.input_channels, layer.groups())
                    && it.packed.bytes() <= packed.bytes() + 4
                    && it.cycles <= HOPELESS * cycles
                    && (aim.may_link_more || choice.kinds.contains(&it.packed.kind))
            };
            let rivals = offers.iter().enumerate().filter(is_rival).map(|(_, it)| &it.packed);
            let kernels = [packed].into_iter().chain(rivals).cloned().collect();
            let step = Step::whole(layer.clone(), step.inputs.clone(), step.call.output);
            Some(vec![Instruction::Step(step.with_kernels(kernels))])
        });
    }
    Forecast { usage, kinds: choice.kinds, dropped_cycles }
}

/// The offers of all layers, and what the rest of the program takes.
struct Market<'a> {
    sites: &'a [Site],
    fixed: Usage,
    linker: Linker<'a>,
    aim: Aim,
}

impl Market<'_> {
    /// The prices follow from the choice, and the choice from the prices, so the two take turns.
    fn choose(&mut self) -> (Choice, Usage) {
        let Aim { objective, ram, most_flash, starts_small, .. } = self.aim;
        let mut prices =
            Prices { flash: if starts_small { 1e9 } else { 0.0 }, ..Prices::default() };
        for _ in 0..3 {
            prices = objective.prices(Usage { ram, ..self.at(prices).1 });
        }
        let mut best = self.at(prices);
        // The lowest price of flash that keeps to the budget, or else a very high one.
        let (mut low, mut high) = (prices.flash.max(1e-6), 1e9);
        if best.1.flash > most_flash {
            best = self.at(Prices { flash: high, ..prices });
            while best.1.flash <= most_flash && high > 1.02 * low {
                let flash = (low * high).sqrt();
                match self.at(Prices { flash, ..prices }) {
                    fitting if fitting.1.flash <= most_flash => (high, best) = (flash, fitting),
                    _ => low = flash,
                }
            }
        }
        best
    }

    fn at(&mut self, prices: Prices) -> (Choice, Usage) {
        let bids = |site: &Site| {
            // Beside small tensors, scratch has room below the peak.
            let layer = &site.offers[0].layer;
            let tensors = layer.input_bytes().iter().sum::<usize>() + layer.output_bytes();
            let room = (self.aim.ram as usize).saturating_sub(tensors);
            Vec::from_iter(site.offers.iter().zip(&site.bytes).map(|(offer, bytes)| Bid {
                kind: offer.packed.kind,
                cost: offer.cycles * site.calls as f64 + prices.flash * bytes,
                scratch: offer.scratch.saturating_sub(room),
            }))
        };
        let choice = self.linker.choose(&Vec::from_iter(self.sites.iter().map(bids)), prices);
        let mut usage =
            Usage { ram: choice.sizes.stack as u64, code: choice.sizes.code as u64, ..self.fixed };
        usage.flash += usage.code;
        for (site, &bid) in self.sites.iter().zip(&choice.bids) {
            usage.cycles += (site.offers[bid].cycles * site.calls as f64) as u64;
            usage.flash += site.bytes[bid] as u64;
        }
        (choice, usage)
    }
}

/// Leaves each layer one kernel, which takes all of its steps with the scratch that they have. Returns the
/// cycles that this gives up for less code and stack.
pub fn settle(graphs: &mut [Graph], isa: Isa, prices: Prices) -> u64 {
    // The bands of a layer share its list of kernels, even where each is a layer of its own.
    let key = |step: &Step| Arc::as_ptr(&step.call.kernels).cast::<Arc<Packed>>();
    let (mut layers, mut numbers) = (Vec::<Vec<(Bid, bool)>>::new(), HashMap::new());
    for (graph, step) in steps(graphs) {
        let (kernels, number) =
            (&step.call.kernels, *numbers.entry(key(step)).or_insert(layers.len()));
        if number == layers.len() {
            layers.push(
                kernels
                    .iter()
                    .map(|it| (Bid { kind: it.kind, cost: 0.0, scratch: 0 }, true))
                    .collect(),
            );
        }
        let scratch =
            step.scratch.and_then(|id| graph.tensor(id)).map_or(0, |it| it.bytes() as usize);
        for (packed, (bid, fits)) in
            kernels.iter().zip(&mut layers[number]).filter(|_| kernels.len() > 1)
        {
            let band = &Band {
                layer: step.layer(),
                rows: step.rows.clone(),
                scratch,
                segment: packed.segment,
            };
            let (kernel, overlaps) = (kernel::of(packed.kind), graph.overwrites_input(step));
            let needed = (kernel.scratch)(band, isa);
            *fits &= (needed <= scratch || needed > MAX_SCRATCH)
                && (!overlaps || (kernel.lead)(band).is_some());
            bid.cost += kernel::step(Costs::interpreted(isa), packed.kind, band).cycles() as f64;
        }
    }
    // If none has its scratch, the runtime lends some.
    let fitting = |all: Vec<(Bid, bool)>| {
        let has_any = all.iter().any(|it| it.1);
        Vec::from_iter(all.into_iter().filter(|it| it.1 || !has_any).map(|it| it.0))
    };
    let layers = Vec::from_iter(layers.into_iter().map(fitting));
    let linker = &mut Linker { others: &Linked::default(), isa, known: HashMap::new() };
    let chosen = linker.choose(&layers, prices).bids;

    // The old calls are kept until the end, so that no new list takes the address of one.
    let mut calls = HashMap::new();
    for instruction in graphs.iter_mut().flat_map(|graph| &mut graph.method.instructions) {
        let Instruction::Step(step) = instruction else { continue };
        let (number, old) = (numbers[&key(step)], step.call.clone());
        let is_chosen = |it: &&Arc<Packed>| it.kind == layers[number][chosen[number]].kind;
        let settled = || {
            step.clone().with_kernels(old.kernels.iter().filter(is_chosen).cloned().collect()).call
        };
        let call =
            calls.entry(Arc::as_ptr(&old)).or_insert_with(|| (settled(), old.clone())).0.clone();
        step.call = call;
    }
    let lost = |(bids, &chosen): (&Vec<Bid>, &usize)| {
        bids[chosen].cost - bids.iter().map(|it| it.cost).fold(f64::MAX, f64::min)
    };
    layers.iter().zip(&chosen).map(lost).sum::<f64>() as u64
}
