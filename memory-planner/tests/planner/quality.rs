//! The search reaches optima that are known by other means.

use fastrand::Rng;
use rushlight_planner::{Bank, Buffer, Effort, Overlap, Plan, Problem};

use crate::networks::{Layer, Network, chain_optimum, drifting_layers, layers};
use crate::solve;

fn plan(network: &Network, effort: Effort) -> Plan {
    let problem = Problem::new(&network.buffers).with_overlaps(&network.overlaps);
    solve(&problem, network.buffers.len(), effort).unwrap().0
}

#[test]
fn long_chains_reach_their_optimum() {
    for seed in 0..40 {
        let layers = layers(&mut Rng::with_seed(seed), 10 + 10 * seed as usize, seed % 2 == 0);
        assert_eq!(
            plan(&Network::chain(&layers), Effort::DEFAULT).total(),
            chain_optimum(&layers),
            "seed {seed}"
        );
    }
}

#[test]
fn drifting_chains_jump_at_the_best_places() {
    for seed in 0..20 {
        let layers = drifting_layers(&mut Rng::with_seed(seed), 20 + 10 * seed as usize);
        let plan = plan(&Network::chain(&layers), Effort::DEFAULT);
        assert_eq!(plan.total(), chain_optimum(&layers), "seed {seed}");
        assert!(plan.total() > plan.lower_bound(), "seed {seed}");
    }
}

#[test]
fn layers_that_run_both_ways_need_one_distance_in_all() {
    let layers = [Layer { size: 8000, forwards: Some(320), backwards: Some(320) }; 50];
    assert_eq!(plan(&Network::chain(&layers), Effort::DEFAULT).total(), 8320);
}

#[test]
fn residual_networks_come_close_to_the_bound() {
    for seed in 0..5 {
        let network = Network::residual(&mut Rng::with_seed(seed), 20);
        let plan = plan(&network, Effort::DEFAULT);
        assert!(plan.total() <= plan.lower_bound() * 51 / 50, "seed {seed}: {plan:?}");
    }
}

#[test]
fn the_heuristic_stays_near_the_bound_on_scattered_buffers() {
    let plan = plan(&Network::scattered(&mut Rng::with_seed(0), 2000, 200), Effort::HEURISTIC);
    assert!(plan.total() <= plan.lower_bound() * 11 / 10, "{plan:?}");
}

/// Fills `height` bytes at all times: neighbours end together, and others take their bytes.
fn tiling(rng: &mut Rng, height: u64, times: u32) -> Vec<Buffer> {
    let (mut live, mut buffers) = (vec![(height, 0)], Vec::new());
    for time in 1..times {
        let from = rng.usize(..live.len());
        let to = live.len().min(from + rng.usize(1..=2 + live.len() / 8));
        let mut freed = 0;
        for (size, start) in live.drain(from..to) {
            buffers.push(Buffer::new(size, start..time));
            freed += size;
        }
        for _ in 0..rng.u32(..3) {
            let size = rng.u64(freed / 4..=freed / 2);
            live.insert(from, (size, time));
            freed -= size;
        }
        live.insert(from, (freed, time));
    }
    buffers.extend(live.into_iter().map(|(size, start)| Buffer::new(size, start..times)));
    rng.shuffle(&mut buffers);
    buffers
}

#[test]
fn problems_without_slack_are_solved() {
    let mut beyond_the_heuristic = 0;
    for seed in 0..10 {
        let buffers = tiling(&mut Rng::with_seed(seed), 100_000, 60);
        let banks = [Bank::new(100_000)];
        let problem = Problem::new(&buffers).with_banks(&banks);
        beyond_the_heuristic +=
            u32::from(solve(&problem, buffers.len(), Effort::HEURISTIC).is_err());
        let result = solve(&problem, buffers.len(), Effort::THOROUGH.until_it_fits());
        assert_eq!(result.map(|(plan, _)| plan.total()), Ok(100_000), "seed {seed}");
    }
    assert!(beyond_the_heuristic >= 5);
}

/// A tensor whose rows of 100 bytes have lifetimes of their own.
fn add_rows(buffers: &mut Vec<Buffer>, rows: u32, lifetime: impl Fn(u32) -> std::ops::Range<u32>) {
    let whole = buffers.len();
    buffers.push(Buffer::new(u64::from(rows) * 100, 0..0));
    buffers.extend(
        (0..rows).map(|row| Buffer::new(100, lifetime(row)).alias_of(whole, u64::from(row) * 100)),
    );
}

#[test]
fn rows_that_die_make_room_for_rows_that_are_born() {
    let mut buffers = Vec::new();
    // Output row `r` is written at time `r + 1`, from input rows `r - 1` to `r + 1`.
    add_rows(&mut buffers, 20, |row| 0..row + 3);
    add_rows(&mut buffers, 20, |row| row + 1..30);
    let network = Network { buffers, overlaps: Vec::new() };
    assert_eq!(plan(&network, Effort::DEFAULT).total(), 2200);
}

#[test]
fn state_that_is_always_live_does_not_hinder_the_search() {
    let layers = layers(&mut Rng::with_seed(1), 200, true);
    let mut network = Network::chain(&layers);
    network.buffers.extend([Buffer::new(64, 0..201).aligned(16); 100]);
    assert_eq!(plan(&network, Effort::DEFAULT).total(), chain_optimum(&layers) + 6400);
}

#[test]
fn a_family_whose_rows_interleave_with_many_buffers_is_placed() {
    // Thirty teeth against thirty teeth block more ranges than the workspace has room for.
    let mut buffers = Vec::new();
    for pitch in [1000, 31_000] {
        let whole = buffers.len();
        buffers.push(Buffer::new(1, 0..1));
        buffers.extend((1..30).map(|tooth| Buffer::new(1, 0..1).alias_of(whole, tooth * pitch)));
    }
    let network = Network { buffers, overlaps: Vec::new() };
    assert!(plan(&network, Effort::DEFAULT).total() <= 29 * 32_000 + 2);
}

#[test]
fn an_output_in_place_frees_the_rest_of_its_input() {
    let buffers = vec![Buffer::new(100, 0..2), Buffer::new(60, 1..3), Buffer::new(40, 2..3)];
    let network = Network { buffers, overlaps: vec![Overlap::in_place(1, 0)] };
    assert_eq!(plan(&network, Effort::DEFAULT).total(), 100);
}
