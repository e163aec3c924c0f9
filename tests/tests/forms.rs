//! Layers of unusual shapes become other layers that give the same bits, and are read back as those.

use fastrand::Rng;
use rushlight::kernels::chain::{Kind, LayerRecord};
use rushlight::{Bundle, Isa, Program};
use rushlight_compiler::selection::{Selection, chain_at};
use rushlight_compiler::{AlignedBytes, Goal, Optimizer, repair};
use rushlight_tests::networks::{self, Geometry, Network, Sizes, passes};
use rushlight_tests::{fixture, read};

/// The layers of a network after it is optimized for a Cortex-M4.
#[track_caller]
fn layers(goal: Goal, sizes: Sizes, build: impl FnOnce(&mut Network)) -> Vec<LayerRecord> {
    let bundle = networks::bundle(&mut Rng::with_seed(0), sizes, build);
    let optimized = Optimizer::new(goal).optimize(&bundle).unwrap().bytes;
    let again = Optimizer::new(goal).isa(Isa::Helium).optimize(&optimized).unwrap().bytes;
    assert!(passes(&optimized) && passes(&again));
    let program = Program::parse(Bundle::parse(&optimized).unwrap().program()).unwrap();
    chain_at(&program, &program.method("forward").unwrap(), 0).unwrap().layers().to_vec()
}

fn has(layers: &[LayerRecord], kind: Kind) -> bool {
    layers.iter().any(|layer| layer.kind == kind as u8)
}

#[test]
fn a_classifier_gets_a_kernel_of_its_own_only_where_that_is_worth_the_code() {
    let is_crossed = |goal, side| {
        let build = |network: &mut Network| {
            // Some of these have a ReLU and some have none, whichever the last layer has.
            (0..6).for_each(|_| network.convolve(Geometry::same(3, 1), Some(16)));
            network.convolve(Geometry::same(1, side), Some(96));
            network.convolve(Geometry::same(1, 1), Some(24));
        };
        has(&layers(goal, [16, side, side], build), Kind::ScaledCrossedLinear)
    };
    let cases = [(Goal::Balanced, 12), (Goal::Speed, 12), (Goal::Balanced, 1)];
    assert_eq!(cases.map(|(goal, side)| is_crossed(goal, side)), [false, true, true]);
}

#[test]
fn taps_that_only_see_padding_go() {
    for (image, taps) in [([1, 1], 1), ([1, 2], 3), ([9, 1], 5), ([2, 3], 15), ([3, 3], 25)] {
        for filters in [None, Some(6)] {
            let build = |network: &mut Network| network.convolve(Geometry::same(5, 1), filters);
            let [rows, columns] = layers(Goal::Speed, [8, image[0], image[1]], build)[0].travels();
            assert_eq!(rows.kernel * columns.kernel, taps, "{image:?}, {filters:?}");
        }
    }
}

#[test]
fn a_transposed_convolution_becomes_ordinary_ones_if_its_phases_are_equally_long() {
    // The image, the kernel, the stride and the padding.
    for (shape @ [image, kernel, stride, padding], is_split) in [
        ([[6, 6], [4, 4], [2, 2], [1, 1]], true),
        ([[6, 5], [2, 2], [2, 2], [0, 0]], true),
        ([[7, 8], [5, 3], [3, 1], [1, 1]], true),
        ([[1, 40], [1, 8], [1, 4], [0, 2]], true),
        ([[6, 6], [3, 3], [2, 2], [1, 1]], false),
    ] {
        let build = |network: &mut Network| network.spread([kernel, stride, padding], 8);
        let layers = layers(Goal::Speed, [16, image[0], image[1]], build);
        assert_eq!(has(&layers, Kind::Transposed), !is_split, "{shape:?}");
    }
}

#[test]
fn a_transposed_convolution_is_kept_to_save_ram_if_its_output_need_not_exist_whole() {
    let build = |network: &mut Network| {
        network.spread([[2; 2], [2; 2], [0; 2]], 16);
        network.convolve(Geometry::same(1, 2), Some(2));
    };
    let is_kept = |goal| has(&layers(goal, [8, 16, 16], build), Kind::Transposed);
    assert_eq!([Goal::Ram, Goal::Speed].map(is_kept), [true, false]);
}

#[test]
fn one_output_channel_is_a_depthwise_layer_over_the_bytes_of_a_row() {
    for (channels, kernel, stride) in [(16, 3, 1), (32, 1, 1), (12, 3, 2), (1, 3, 1)] {
        let build =
            |network: &mut Network| network.convolve(Geometry::same(kernel, stride), Some(1));
        let layers = layers(Goal::Speed, [channels, 24, 24], build);
        let is_depthwise = layers[0].kind().unwrap().name().contains("depthwise");
        assert!(is_depthwise && layers[0].input_channels == 1, "{channels}");
    }
}

#[test]
fn groups_of_few_output_channels_are_merged() {
    for (groups, outputs, merged) in [(4, 1, 2), (9, 1, 3), (6, 2, 3)] {
        let build = |network: &mut Network| {
            network.convolve_groups(Geometry::same(3, 1), Some(outputs * groups), groups)
        };
        assert_eq!(layers(Goal::Speed, [4 * groups, 12, 12], build)[0].detail, merged);
    }
}

/// A layer whose scale has no rectified form of its own, and takes that of a neighbour. Mixing the two
/// up changes the output for the sum 2,084.
fn with_a_neighbouring_scale() -> AlignedBytes {
    networks::bundle(&mut Rng::with_seed(0), [4, 16, 16], |network| {
        network.rectify(2084, 1_384_484_736, -7)
    })
}

#[test]
fn a_scale_that_is_stored_as_its_neighbour_keeps_every_output() {
    let bundle = with_a_neighbouring_scale();
    let is_rectified = |&seed: &u64| {
        let optimizer = Optimizer::new(Goal::Speed).draw_kernels(Some(seed)).bank(1 << 20);
        let optimized = optimizer.optimize(&bundle).unwrap().bytes;
        assert!(passes(&optimized), "seed {seed}");
        let program = Program::parse(Bundle::parse(&optimized).unwrap().program()).unwrap();
        Selection::of(&program).kinds().contains(&Kind::RectifiedConvolution)
    };
    assert!((0..20).filter(is_rectified).count() > 0);
}

/// The fixture is that same layer, as version 0.2.0 optimized it.
#[test]
fn a_file_that_was_stored_with_a_wrong_scale_is_mended_wherever_it_is_opened() {
    let stored = AlignedBytes::from(&*read(&fixture("wrong_scale_0.2.0.bpte")));
    assert!(!passes(&stored) && passes(&repair(&stored, None).unwrap().unwrap()));
    for isa in [Isa::Dsp, Isa::Helium, Isa::Armv6m] {
        assert!(passes(&Optimizer::new(Goal::Balanced).isa(isa).optimize(&stored).unwrap().bytes));
    }
}
