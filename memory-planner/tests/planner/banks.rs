//! Which bank a buffer gets.

use fastrand::Rng;
use rushlight_planner::{Bank, Buffer, Effort, Problem};

use crate::networks::{Network, chain_optimum, layers};
use crate::solve;

fn banks_of(buffers: &[Buffer], capacities: [u64; 2], effort: Effort) -> Vec<usize> {
    let banks = capacities.map(Bank::new);
    let (_, placements) =
        solve(&Problem::new(buffers).with_banks(&banks), buffers.len(), effort).unwrap();
    placements.iter().map(|placement| placement.bank).collect()
}

#[test]
fn preference_priority_and_masks_decide() {
    let [small, large] = [60, 80].map(|size| Buffer::new(size, 0..1));
    let cases = [
        ([small, large], [200, 200], [0, 0]),
        ([small, large], [100, 200], [1, 0]),
        ([small.with_priority(1), large], [100, 200], [0, 1]),
        // A priority gives way where the rest would not fit.
        ([small.with_priority(1), large], [100, 60], [1, 0]),
        ([small.in_banks(0b01), large.with_priority(9)], [100, 200], [0, 1]),
        ([small.in_banks(0b10), large], [200, 200], [1, 0]),
        ([small.in_banks(0b10).alias_of(1, 0), large], [200, 200], [1, 1]),
    ];
    for (buffers, capacities, expected) in cases {
        for effort in [Effort::HEURISTIC, Effort::DEFAULT] {
            assert_eq!(
                banks_of(&buffers, capacities, effort),
                expected,
                "{buffers:?} in {capacities:?}"
            );
        }
    }
}

#[test]
fn the_second_bank_stays_empty_if_a_search_fits_all_in_the_first() {
    let layers = layers(&mut Rng::with_seed(2), 100, true);
    let network = Network::chain(&layers);
    let banks = [Bank::new(chain_optimum(&layers)), Bank::UNBOUNDED];
    let problem =
        Problem::new(&network.buffers).with_overlaps(&network.overlaps).with_banks(&banks);
    let spilled = |effort| solve(&problem, layers.len(), effort).unwrap().0.peak(1);
    assert!(spilled(Effort::HEURISTIC) > 0);
    assert_eq!(spilled(Effort::DEFAULT), 0);
}

#[test]
fn banks_that_only_an_exchange_fills_are_filled() {
    let buffers = [5, 4, 4, 3, 2, 2].map(|size| Buffer::new(size, 0..1));
    let banks = banks_of(&buffers, [10, 10], Effort::DEFAULT);
    let first = buffers.iter().zip(banks).filter(|&(_, bank)| bank == 0);
    assert_eq!(first.map(|(buffer, _)| buffer.size()).sum::<u64>(), 10);
}
