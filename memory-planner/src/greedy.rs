//! The heuristic: first fit in several orders, of which the best plan is kept.

use crate::MAX_BANKS;
use crate::first_fit::FirstFit;
use crate::gaps::Gaps;
use crate::model::{Model, UNPLACED, bank_base, placement};
use crate::sort::{Sorter, collect};
use crate::workspace::{Workspace, words};

/// No further order starts after this much work, unless no plan fits yet.
const STEPS: u64 = 50_000_000;

/// Sort keys for units. Size and area suit most programs; the orders in time follow chains of
/// overlaps, which drift one way.
const ORDERS: [fn(&Model<'_>, usize) -> u64; 5] = [
    |model, unit| !model.extent[unit],
    |model, unit| (!model.span[unit][1]).into(),
    |model, unit| model.span[unit][0].into(),
    |model, unit| !model.extent[unit].saturating_mul(model.duration(unit)),
    |model, unit| !model.duration(unit),
];

/// How bad a plan is, with the weightiest fault first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    /// Bytes beyond the banks' capacities.
    pub(crate) excess: u64,
    /// Bytes outside their preferred bank, weighted by priority and by how far down they went.
    pub(crate) displaced: u128,
    /// The sum of the peaks.
    pub(crate) bytes: u64,
}

/// The highest end in each bank.
pub(crate) fn peaks(model: &Model<'_>, addresses: &[u64]) -> [u64; MAX_BANKS] {
    let mut peaks = [0; MAX_BANKS];
    for unit in model.units() {
        let at = placement(addresses[unit]);
        peaks[at.bank] = peaks[at.bank].max(at.offset + model.extent[unit]);
    }
    peaks
}

pub(crate) fn cost(model: &Model<'_>, addresses: &[u64]) -> Cost {
    let peaks = peaks(model, addresses);
    let excess = peaks
        .iter()
        .zip(model.problem.banks)
        .map(|(peak, bank)| peak.saturating_sub(bank.capacity));
    let displaced = model.units().map(|unit| {
        let rank = model
            .allowed_banks(unit)
            .take_while(|&bank| bank < placement(addresses[unit]).bank)
            .count();
        u128::from(model.extent[unit]) * rank as u128 * (u128::from(model.priority[unit]) + 1)
    });
    Cost { excess: excess.sum(), displaced: displaced.sum(), bytes: peaks.iter().sum() }
}

pub(crate) const fn greedy_words(buffers: usize) -> usize {
    words::<u32>(buffers) + words::<u64>(buffers) + FirstFit::words(buffers)
}

/// Fills `best` with a plan that keeps every rule but perhaps the capacities. Stops at a plan that
/// displaces nothing and takes no more than `enough` bytes.
pub(crate) fn greedy(
    model: &Model<'_>,
    enough: u64,
    best: &mut [u64],
    sorter: &mut Sorter<'_>,
    mut workspace: Workspace<'_>,
) {
    let order = collect(workspace.take(best.len(), 0), model.units());
    let addresses = workspace.take(best.len(), UNPLACED);
    let mut lowest = Cost { excess: u64::MAX, displaced: 0, bytes: 0 };
    let has_priorities =
        model.problem.banks.len() > 1 && model.units().any(|unit| model.priority[unit] > 0);
    let mut steps = 0;
    // Priorities give way when nothing fits with them.
    for by_priority in [true, false].into_iter().skip(usize::from(!has_priorities)) {
        for key in ORDERS {
            sorter.sort_by_key(order, &|unit| !model.extent[unit]);
            sorter.sort_by_key(order, &|unit| key(model, unit));
            if by_priority {
                sorter.sort_by_key(order, &|unit| (!model.priority[unit]).into());
            }
            sorter.sort_by_key(order, &|unit| model.banks[unit].count_ones().into());
            steps += first_fit(model, order, addresses, sorter, workspace.scope());
            let cost = cost(model, addresses);
            if cost < lowest {
                lowest = cost;
                best.copy_from_slice(addresses);
            }
            let is_enough = lowest.displaced == 0 && lowest.bytes <= enough;
            if lowest.excess == 0 && (is_enough || steps > STEPS) {
                return;
            }
        }
        if lowest.excess == 0 {
            return;
        }
    }
}

/// Puts each unit at its lowest address in the first bank that holds it, or else in the bank that
/// it overflows least. Returns the steps taken.
fn first_fit(
    model: &Model<'_>,
    order: &[u32],
    addresses: &mut [u64],
    sorter: &mut Sorter<'_>,
    mut workspace: Workspace<'_>,
) -> u64 {
    addresses.fill(UNPLACED);
    let mut first_fit = FirstFit::new(model, &mut workspace);
    let mut steps = 0;
    for unit in order.iter().map(|&unit| unit as usize) {
        addresses[unit] = match &first_fit {
            Some(first_fit) if model.is_plain(unit) && model.buffers[unit].is_solid() => {
                steps += first_fit.len() as u64 / 3;
                choose_bank(model, unit, &|bank| first_fit.lowest(model, unit, bank))
            }
            _ => {
                let gaps = Gaps::find(model, addresses, unit, sorter);
                steps += gaps.steps;
                choose_bank(model, unit, &|bank| gaps.lowest(bank))
            }
        };
        if let Some(first_fit) = &mut first_fit {
            first_fit.add(model, unit, addresses[unit]);
        }
    }
    steps
}

fn choose_bank(model: &Model<'_>, unit: usize, lowest: &dyn Fn(usize) -> u64) -> u64 {
    let mut best = (u64::MAX, UNPLACED);
    for bank in model.allowed_banks(unit) {
        let address = lowest(bank);
        let end = address - bank_base(bank) + model.extent[unit];
        best = best.min((end.saturating_sub(model.capacity(bank)), address));
        if best.0 == 0 {
            break;
        }
    }
    best.1
}
