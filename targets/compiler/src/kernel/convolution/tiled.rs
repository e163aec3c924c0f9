//! The cycles of a convolution on Cortex-M0+, Cortex-M3 and RV32, with or without vectors.

use rushlight::Isa;
use rushlight_kernels::quantized::scratch::tiled::tile_pixels;
use rushlight_kernels::quantized::{Convolution, Window};

use crate::cost::{Costs, Estimate, padded_pixels, when};
use crate::kernel::linear::{VECTOR_LANES, one_by_one};

/// In tiles, but for the pixels that are computed `alone`. `transposed` weights are loaded one by one.
pub fn convolution(costs: Costs, shape: &Convolution, alone: usize, transposed: bool) -> Estimate {
    let &Convolution { window: Window { rows, columns }, groups, output_channels, .. } = shape;
    let (in_tiles, depth) = (rows.output * columns.output - alone, shape.depth());
    let (tiles, taps) =
        (groups * in_tiles.div_ceil(tile_pixels(costs.isa)), rows.kernel * columns.kernel);
    // A tile is staged by the rows of its windows, or else by their taps.
    let (by_taps, runs) = match columns.kernel == 1 || groups == 1 && columns.dilation == 1 {
        true => (tiles.min(groups * padded_pixels(&shape.window).div_ceil(2)), rows.kernel),
        false => (tiles, taps),
    };
    // The channels of a pass over a tile, and the inputs of a turn of its loop.
    let (channels, turn) = match costs.isa {
        Isa::Rv32 => (2, 8),
        Isa::Rv32Vector => (VECTOR_LANES, 4),
        _ => (1, 4),
    };
    let passes = tiles * (output_channels / groups).div_ceil(channels);
    // Xtensa takes its turns only over weights that are whole words.
    let by_turns = !transposed && (costs.isa != Isa::Xtensa || depth % turn == 0);
    let (turns, gathered) = (when(by_turns, depth / turn), when(taps > 1, groups * alone));
    one_by_one(costs, groups * alone, output_channels / groups, depth)
        + costs.of(
            "tiled convolution",
            &[
                ("start", 1),
                ("groups", groups),
                ("tiles", tiles),
                ("staged rows", (tiles - by_taps) * rows.kernel),
                ("staged taps", by_taps * taps),
                ("staged inputs", tiles * depth),
                ("passes", passes),
                ("turns", passes * turns),
                ("last inputs", passes * (depth - turns * turn)),
                ("outputs", in_tiles * output_channels),
                ("lone runs", gathered * runs),
                ("lone inputs", gathered * depth),
            ],
        )
}
