//! int8 networks give the same bits after `optimize`, and each goal and budget keeps its promise.

use fastrand::Rng;
use rushlight::kernels::chain::{Kind, LayerRecord};
use rushlight::{Bundle, Isa, Loader, Program, ops};
use rushlight_compiler::compile::Compiler;
use rushlight_compiler::selection::{Selection, chain_at};
use rushlight_compiler::{AlignedBytes, Error, Footprint, Goal, Optimized, Optimizer, lay_out_for};
use rushlight_tests::networks::{self, Geometry, Network, Sizes, passes};
use rushlight_tests::{fixture, read};

const GOALS: [Goal; 3] = [Goal::Balanced, Goal::Speed, Goal::Ram];
const ISAS: [Isa; 5] = [Isa::Portable, Isa::Dsp, Isa::Helium, Isa::Armv6m, Isa::Rv32Vector];

fn network(sizes: Sizes, build: impl FnOnce(&mut Network)) -> AlignedBytes {
    networks::bundle(&mut Rng::with_seed(0), sizes, build)
}

#[track_caller]
fn checked(optimizer: Optimizer, bundle: &[u8]) -> Optimized {
    let optimized = optimizer.optimize(bundle).unwrap();
    assert!(passes(&optimized.bytes));
    optimized
}

fn program(bundle: &[u8]) -> Program<'_> {
    Program::parse(Bundle::parse(bundle).unwrap().program()).unwrap()
}

/// The RAM and the flash that budgets count.
fn totals(it: &Footprint) -> [usize; 2] {
    [it.ram + it.stack, it.file + it.code]
}

fn planned_bytes(goal: Goal, bundle: &[u8]) -> usize {
    let optimized = checked(Optimizer::new(goal), bundle);
    program(&optimized.bytes).method("forward").unwrap().planned_bytes()
}

/// Three separable blocks.
fn mobile(dead_one_in: u32) -> AlignedBytes {
    network([3, 32, 16], |network| {
        network.dead_one_in = dead_one_in;
        network.convolve(Geometry::same(3, 1), Some(16));
        for (stride, filters) in [(1, 24), (2, 32), (1, 4)] {
            network.convolve(Geometry::same(3, stride), None);
            network.convolve(Geometry::same(1, 1), Some(filters));
        }
    })
}

/// Dense convolutions, deep enough to gain by expanded weights. The last is too deep for one segment.
fn dense(seed: u64) -> AlignedBytes {
    networks::bundle(&mut Rng::with_seed(seed), [15, 12, 10], |network| {
        network.convolve(Geometry::same(3, 1), Some(37));
        network.convolve(Geometry::same(1, 1), Some(26));
        network.convolve(Geometry::same(3, 2), Some(47));
    })
}

/// The layers that random networks lack.
fn rare() -> AlignedBytes {
    network([6, 1, 30], |network| {
        network.convolve(Geometry::along(5), None);
        let filtered = network.last().0;
        network.convolve(Geometry::same(1, 1), Some(6));
        network.maximum(filtered);
        network.scale_channels();
        network.convolve(Geometry::along(26), Some(20));
        network.prelu();
    })
}

/// Whether the first chain of a bundle has Winograd's, spaced and fitted weights.
fn expansions(bundle: &[u8]) -> [bool; 3] {
    let program = program(bundle);
    let chain = chain_at(&program, &program.method("forward").unwrap(), 0).unwrap();
    [Kind::WinogradConvolution, Kind::SpacedConvolution, Kind::FittedConvolution]
        .map(|kind| chain.kinds().any(|it| it == kind))
}

/// Each goal is applied to the network with a tight plan, as the exporter's are, and a second goal
/// to that result, so that layers are read back from every kind of chain. `RUSHLIGHT_SEEDS` sets the
/// number of networks.
#[test]
fn random_networks_keep_their_bits() {
    let count = std::env::var("RUSHLIGHT_SEEDS").map_or(60, |count| count.parse().unwrap());
    let mut dead_channels = 0;
    for seed in 0..count {
        let (random, built) = (&mut Rng::with_seed(seed), networks::random_bundle(seed));
        let planned = checked(Optimizer::new(Goal::Portable), &built).bytes;
        for goal in GOALS {
            let isa = random.choice(ISAS).unwrap();
            let context = format!("seed {seed}, {goal:?} on {isa:?}");
            let once = Optimizer::new(goal).isa(isa).optimize(&planned).expect(&context);
            assert!(passes(&once.bytes), "{context}");
            assert!(goal == Goal::Speed || once.after.ram <= once.before.ram, "{context}");
            dead_channels += once.dead_channels;

            let again = Optimizer::new(random.choice(GOALS).unwrap());
            let again = again.isa(random.choice(ISAS).unwrap());
            let again = again.bank(random.u64(..once.after.ram as u64)).bank(1 << 24);
            let twice = again.optimize(&once.bytes).expect(&context);
            assert!(passes(&twice.bytes), "{context}, again");
        }
    }
    assert!(dead_channels as u64 > count);
}

/// The optimizer also reads the layers of each result back.
#[test]
fn kernels_that_are_drawn_by_lot_keep_the_bits() {
    let wide = network([16, 6, 6], |network| network.convolve(Geometry::same(3, 1), Some(8)));
    let (usual, mut unseen) = ([mobile(0), wide, rare()], Kind::ALL.to_vec());
    for seed in 0..280 {
        let isa = [Isa::Dsp, Isa::Helium, Isa::Dsp, Isa::Helium, Isa::Armv6m][seed as usize % 5];
        let bundle =
            usual.get(seed as usize % 7).cloned().unwrap_or_else(|| networks::random_bundle(seed));
        let optimizer = Optimizer::new(GOALS[seed as usize % 3]).isa(isa).draw_kernels(Some(seed));
        let drawn = checked(optimizer.bank(1 << 24), &bundle).bytes;
        let selection = Selection::of(&program(&drawn));
        unseen.retain(|kind| !selection.kinds().contains(kind));
    }
    // Only stored files have the first two, and these networks have no layer for the others.
    let excused = [
        "paired_",
        "any_",
        "int16",
        "int4",
        "global_sum",
        "float_",
        "move",
        "copy",
        "_constant",
        "quantize",
        "svdf",
        "lstm",
        "lowered_",
        "bilinear",
    ];
    unseen.retain(|kind| !excused.iter().any(|it| kind.name().contains(it)));
    assert_eq!(unseen, []);
}

#[test]
fn functions_of_each_channel_become_one_look_up_where_the_image_is_large_enough() {
    let kinds = |sizes: Sizes| {
        let bundle = network(sizes, |network| network.scale_channels());
        let optimized = checked(Optimizer::new(Goal::Balanced), &bundle).bytes;
        Vec::from_iter(Selection::of(&program(&optimized)).kinds().iter().copied())
    };
    assert_eq!(kinds([3, 40, 40]), [Kind::ChannelLookUp]);
    assert!(!kinds([200, 1, 1]).contains(&Kind::ChannelLookUp));
}

#[test]
fn the_goals_lie_in_order_and_the_default_is_best_by_its_measure() {
    let measure = |it: &Footprint| {
        let [ram, flash] = totals(it).map(|bytes| bytes as f64);
        it.cycles as f64 * (ram * flash).cbrt() * (it.code as f64 / 60_000.0).powi(2).exp()
    };
    for (isa, bundle) in ISAS.into_iter().flat_map(|isa| [(isa, mobile(0)), (isa, dense(0))]) {
        let [default, speed, ram] =
            GOALS.map(|goal| checked(Optimizer::new(goal).isa(isa), &bundle).after);
        assert!(speed.cycles <= default.cycles.min(ram.cycles), "{isa:?}");
        assert!(totals(&ram)[0] <= totals(&default)[0] && default.ram <= speed.ram, "{isa:?}");
        assert!(
            measure(&default) <= 1.01 * measure(&speed).min(measure(&ram)),
            "{isa:?}: {:?}",
            [default, speed, ram]
        );
    }
}

/// Narrow separable layers keep few bytes between rounds, so budgets give them a few high bands. In those
/// the first and the last round are higher than the others, and a depthwise layer writes over its input.
#[test]
fn high_bands_share_their_memory_and_keep_their_bits() {
    let bundle = network([1, 21, 4], |network| {
        network.convolve(Geometry::same(3, 1), Some(32));
        for filters in [32, 32, 1] {
            network.convolve(Geometry::same(3, 1), None);
            network.convolve(Geometry::same(1, 1), Some(filters));
        }
        network.classify();
    });
    let overlaps = |bytes: &usize| {
        let optimized =
            checked(Optimizer::new(Goal::Balanced).isa(Isa::Helium).ram(*bytes), &bundle);
        assert!(totals(&optimized.after)[0] <= *bytes);
        let program = program(&optimized.bytes);
        let chain = chain_at(&program, &program.method("forward").unwrap(), 0).unwrap();
        chain.layers().iter().any(|layer| layer.flags & LayerRecord::OVERLAPS_INPUT != 0)
    };
    assert!((4500..7500).step_by(500).filter(overlaps).count() > 1);
}

#[test]
fn a_budget_is_met_or_the_least_that_would_be_is_named() {
    let (bundle, optimizer) = (mobile(0), || Optimizer::new(Goal::Balanced));
    let Err(Error::OverBudget { ram, .. }) = optimizer().ram(100).optimize(&bundle) else {
        panic!("100 bytes are too few")
    };
    let [tight, roomy] = [ram, 2 * ram].map(|bytes| checked(optimizer().ram(bytes), &bundle).after);
    assert!(
        totals(&tight)[0] <= ram && totals(&roomy)[0] <= 2 * ram && roomy.cycles < tight.cycles
    );

    let Err(Error::OverBudget { file, .. }) = optimizer().flash(100).optimize(&bundle) else {
        panic!("100 bytes are too few")
    };
    assert!(totals(&checked(optimizer().flash(file), &bundle).after)[1] <= file);
}

#[test]
fn two_small_banks_share_the_buffers_of_a_group() {
    let bundle = read(&fixture("benchmark/mlperf_kws_int8io_m4.bpte"));
    let whole = checked(Optimizer::new(Goal::Balanced), &bundle).after;
    let bank = whole.ram as u64 * 2 / 3;
    let shared =
        Optimizer::new(Goal::Balanced).bank(bank).bank(bank).optimize(&bundle).unwrap().after;
    assert!(shared.cycles <= whole.cycles + whole.cycles / 40, "{shared:?} against {whole:?}");
}

#[test]
fn speed_expands_weights_and_another_goal_takes_them_back() {
    let mut seen = [false; 3];
    for seed in 0..3 {
        let bundle = dense(seed);
        let speed = checked(Optimizer::new(Goal::Speed), &bundle);
        seen.iter_mut().zip(expansions(&speed.bytes)).for_each(|(seen, has)| *seen |= has);
        // With a bank, the file as it came is no candidate.
        let [back, direct] = [&speed.bytes, &bundle]
            .map(|file| checked(Optimizer::new(Goal::Balanced).bank(1 << 20), file).after);
        assert_eq!((back.ram, back.cycles), (direct.ram, direct.cycles), "seed {seed}");
    }
    assert_eq!(seen, [true; 3]);
}

#[test]
fn a_slow_flash_gets_only_the_expansions_that_read_fewer_bytes() {
    let (bundle, speed) = (dense(2), || Optimizer::new(Goal::Speed));
    let chosen = [speed(), speed().wait_states(31, 8)]
        .map(|optimizer| expansions(&checked(optimizer, &bundle).bytes));
    assert_eq!(chosen.map(|[winograd, spaced, _]| [winograd, spaced]), [[true; 2], [true, false]]);
}

#[test]
fn a_larger_budget_buys_more_expanded_weights() {
    let (bundle, optimizer) = (dense(1), || Optimizer::new(Goal::Balanced));
    let [default, speed, _] = GOALS.map(|goal| checked(Optimizer::new(goal), &bundle).after);
    let Err(Error::OverBudget { file: least, .. }) = optimizer().flash(0).optimize(&bundle) else {
        panic!("no bytes are too few")
    };
    let [most_ram, most] = totals(&speed).map(|it| it + 256);
    let [small, middle, large] = [least, least.midpoint(most), most].map(|budget| {
        let after = checked(optimizer().flash(budget), &bundle).after;
        assert!(totals(&after)[1] <= budget);
        after
    });
    assert!(large.cycles < middle.cycles && middle.cycles < small.cycles);

    let roomy = checked(optimizer().ram(most_ram), &bundle).after;
    assert!([roomy, large].iter().all(|it| it.cycles <= speed.cycles + speed.cycles / 50));
    let tight = checked(optimizer().ram(totals(&default)[0]), &bundle).after;
    assert!(
        totals(&tight)[0] <= totals(&default)[0]
            && tight.cycles <= default.cycles + default.cycles / 50
    );
}

#[test]
fn a_file_with_a_budget_of_flash_does_not_grow_for_another_core() {
    let optimizer = Optimizer::new(Goal::Speed).isa(Isa::Helium).ram(1 << 20);
    let grows = |optimizer| {
        let file = checked(optimizer, &dense(1)).bytes;
        lay_out_for(&file, Isa::Dsp, &[]).unwrap().unwrap().len() > file.len() + file.len() / 4
    };
    assert_eq!([optimizer.clone(), optimizer.flash(1 << 20)].map(grows), [true, false]);
}

#[test]
fn blocks_take_any_scale_and_are_read_back() {
    let mut seen = Vec::new();
    for seed in 0..20 {
        let bundle = networks::bundle(&mut Rng::with_seed(seed), [6, 7, 5], |network| {
            for (kernel, has_large_scales) in [(3, false), (1, true), (1, false), (1, true)] {
                network.has_large_scales = has_large_scales;
                network.convolve(Geometry::same(kernel, 1), Some(7));
            }
        });
        let blocked = checked(Optimizer::new(Goal::Speed).draw_kernels(Some(seed)), &bundle).bytes;
        let program = program(&blocked);
        seen.extend(chain_at(&program, &program.method("forward").unwrap(), 0).unwrap().kinds());
        // With a bank, the file as it came is no candidate.
        checked(Optimizer::new(Goal::Balanced).isa(Isa::Rv32).bank(1 << 20), &blocked);
    }
    for kind in [Kind::BlockedConvolution, Kind::RectifiedConvolution, Kind::ShiftedConvolution] {
        assert!(seen.contains(&kind), "{kind:?}");
    }
}

#[test]
fn layers_of_few_rows_get_crossed_weights_with_one_scale_or_many_and_are_read_back() {
    let bundle = network([83, 1, 1], |network| {
        network.convolve(Geometry::same(1, 1), Some(23));
        network.repeat_linear(2);
    });
    let dsp = checked(Optimizer::new(Goal::Speed), &bundle).bytes;
    let program = program(&dsp);
    let chain = chain_at(&program, &program.method("forward").unwrap(), 0).unwrap();
    let kinds = Vec::from_iter(chain.kinds());
    assert_eq!(kinds, [Kind::ScaledCrossedLinear, Kind::CrossedLinear, Kind::CrossedLinear]);

    let [back, direct] =
        [&dsp, &bundle].map(|file| checked(Optimizer::new(Goal::Speed).isa(Isa::Helium), file));
    assert_eq!(back.after.cycles, direct.after.cycles);
}

#[test]
fn dead_channels_cost_neither_flash_nor_time() {
    let (bundle, optimizer) = (mobile(2), Optimizer::new(Goal::Speed));
    let kept = checked(optimizer.clone().keep_dead_channels(), &bundle);
    let removed = checked(optimizer, &bundle);
    assert!(kept.dead_channels == 0 && removed.dead_channels > 40, "{}", removed.dead_channels);
    assert!(
        removed.after.file < kept.after.file && 3 * removed.after.cycles < 2 * kept.after.cycles
    );
}

#[test]
fn a_file_for_another_core_becomes_the_file_for_this_one() {
    let bundle = mobile(0);
    let [dsp, helium] =
        [Isa::Dsp, Isa::Helium].map(|isa| checked(Optimizer::new(Goal::Speed).isa(isa), &bundle));
    let moved = checked(Optimizer::new(Goal::Speed).isa(Isa::Helium), &dsp.bytes);
    assert!(moved.before.cycles > 5 * moved.after.cycles);
    assert_eq!(moved.after.cycles, helium.after.cycles);
    assert_eq!(lay_out_for(&dsp.bytes, Isa::Helium, &[]).unwrap().as_deref(), Some(&*moved.bytes));
    assert!(lay_out_for(&dsp.bytes, Isa::Dsp, &[]).unwrap().is_none());
}

#[test]
fn scratch_takes_room_only_while_its_layer_runs() {
    let bundle = network([1, 64, 64], |network| {
        network.convolve(Geometry::same(1, 32), Some(64));
        network.convolve(Geometry::same(3, 1), Some(4));
    });
    let scratch = |bundle: &[u8]| {
        Loader::new(program(bundle), ops::all()).requirements(Isa::Dsp).unwrap().scratch()
    };
    let optimized = checked(Optimizer::new(Goal::Balanced), &bundle);
    assert!(scratch(&bundle) > 1000 && scratch(&optimized.bytes) == 0);
    assert!(optimized.after.ram < 64 * 64 + scratch(&bundle));
}

#[test]
fn layers_of_one_size_overlap_without_drifting() {
    let bundle = network([16, 32, 16], |network| {
        (0..6).for_each(|_| network.convolve(Geometry::same(3, 1), None));
    });
    let image = 16 * 32 * 16;
    assert_eq!(planned_bytes(Goal::Portable, &bundle), 2 * image + 64);
    assert!(planned_bytes(Goal::Ram, &bundle) < image * 3 / 2);
}

#[test]
fn a_residual_block_never_exists_whole() {
    let bundle = network([1, 32, 16], |network| {
        network.convolve(Geometry::same(3, 1), Some(8));
        let (skip, _) = network.last();
        (0..2).for_each(|_| network.convolve(Geometry::same(3, 1), Some(8)));
        network.add(skip);
        network.convolve(Geometry::same(3, 2), Some(2));
    });
    let bytes = planned_bytes(Goal::Ram, &bundle);
    assert!(bytes < 8 * 32 * 16 * 2 / 3, "{bytes}");
}

#[test]
fn layers_that_differ_only_in_bias_and_scale_store_their_weights_once() {
    let bundle = network([48, 1, 1], |network| network.repeat_linear(6));
    for isa in ISAS {
        let optimized = checked(Optimizer::new(Goal::Balanced).isa(isa), &bundle);
        assert!(optimized.after.file < 4 * 48 * 48, "{optimized:?}");
        checked(Optimizer::new(Goal::Speed), &optimized.bytes);
    }
}

#[test]
fn every_band_of_a_transposed_convolution_has_its_scratch_and_so_compiles() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let stride = [random.i32(2..4), random.i32(1..4)];
        let geometry = [stride.map(|it| it + random.i32(0..3)), stride, [random.i32(0..2), 0]];
        let (sizes, filters) = ([1, 3, 3].map(|it| random.i32(it..20)), random.i32(1..20));
        let bundle = network(sizes, |network| {
            network.spread(geometry, filters);
            network.convolve(Geometry::same(1, 2), Some(1));
        });
        let least = checked(Optimizer::new(Goal::Ram).isa(Isa::Helium), &bundle).bytes;
        let least = Bundle::parse(&least).unwrap().program();
        let engine = Compiler::new(Isa::Helium).compile(&least.into()).unwrap().engine;
        assert!(engine.tables().is_some(), "seed {seed}");
    }
}
