//! The cycles of the dot products and the requantizing that Helium's kernels share.

use super::table::{Costs, Estimate};
use super::work::when;
use crate::ir::Filter;

/// The number of parts, of at most `most`, that make up `total`.
pub fn parts(total: usize, most: usize) -> usize {
    total.div_ceil(most.max(1))
}

/// What decides how quickly a layer's sums are requantized.
#[derive(Clone, Copy)]
pub struct Scales {
    /// Whether its limits are narrower than int8's.
    pub is_limited: bool,
    /// The share of its blocks of eight channels whose negative values need a step of their own.
    signed: f64,
    /// The share that has a shift which is not to the right.
    pub unusual: f64,
}

impl Scales {
    pub fn of(filter: &Filter) -> Self {
        let share = |holds: fn(i32) -> bool| {
            let blocks = filter.scales.chunks(8);
            let all = blocks.len().max(1);
            blocks.filter(|block| block.iter().any(|it| holds(it.shift))).count() as f64
                / all as f64
        };
        Self {
            is_limited: filter.output.is_limited(),
            signed: if filter.output.is_signed() { share(|shift| shift < -11) } else { 0. },
            unusual: share(|shift| shift >= 0),
        }
    }

    /// How many of these blocks are signed.
    pub fn signed_of(self, blocks: usize) -> usize {
        (blocks as f64 * self.signed) as usize
    }

    /// How many of these blocks are unusual.
    pub fn unusual_of(self, blocks: usize) -> usize {
        (blocks as f64 * self.unusual) as usize
    }
}

/// Requantizing so many channels of so many pixels, eight at a time.
pub fn narrowing(costs: Costs, scales: Scales, channels: usize, pixels: usize) -> Estimate {
    // Up to three last channels go one at a time, with pixels in the lanes.
    let few = when(channels % 8 <= 3 && channels % 8 < pixels, channels % 8);
    let (blocks, whole) = (pixels * (channels - few).div_ceil(8), pixels * ((channels - few) / 8));
    let is_free = !scales.is_limited;
    costs.of(
        "helium requantizing",
        &[
            ("last channels", pixels * few),
            ("eights", when(is_free, whole)),
            ("part eights", when(is_free, blocks - whole)),
            ("signed eights", when(is_free, scales.signed_of(blocks))),
            ("limited eights", when(!is_free, blocks)),
            ("unusual eights", scales.unusual_of(blocks)),
        ],
    )
}

/// The sums of a linear layer: blocks of 128 outputs, four at a time, against chunks of 128 inputs.
pub fn linear_products(costs: Costs, inputs: usize, outputs: usize, rows: usize) -> Estimate {
    let (blocks, fours) = (rows * outputs.div_ceil(128), rows * (outputs / 4));
    let (chunks, rest) = (inputs / 128, (inputs % 128).div_ceil(16));
    let last = rows * (outputs % 4).min(2);
    costs.of(
        "helium linear products",
        &[
            ("blocks", blocks),
            ("chunks of blocks", blocks * chunks),
            ("chunks of fours", fours * chunks),
            ("part chunks of fours", fours * rest.min(1)),
            ("last vectors of fours", fours * rest),
            ("last rows", last),
            ("vectors of last rows", last * inputs.div_ceil(16)),
        ],
    )
}

/// The dot products of so many channels and pixels, in so many tiles.
pub fn products(
    costs: Costs,
    [depth, channels]: [usize; 2],
    pixels: usize,
    tiles: usize,
) -> Estimate {
    let (each, vectors, chunks) =
        (parts(pixels, tiles), depth.div_ceil(16), depth.saturating_sub(17) / 48);
    let (fours, pairs) = (channels.div_ceil(4), channels.div_ceil(2));
    if each == 1 {
        return costs.of(
            "helium products of a pixel",
            &[("fours", fours * pixels), ("vectors", fours * pixels * vectors)],
        );
    }
    if vectors == 1 {
        return costs
            .of("helium short products", &[("fours", fours * tiles), ("pixels", fours * pixels)]);
    }
    // Even parts leave the last tile with the rest.
    let last = pixels.saturating_sub((tiles - 1) * each);
    let odd = (tiles - 1) * (each % 2) + last % 2;
    // This is the kernel's own choice between its two loops.
    if chunks > 0 && 16 + 9 * each + each % 2 * (9 + depth / 4) < 14 + depth * 3 / 8 {
        return costs.of(
            "helium streaming products",
            &[
                ("pairs", pairs * tiles),
                ("pixels", pairs * (pixels + odd)),
                ("vectors", pairs * (pixels + odd) * vectors),
            ],
        );
    }
    costs.of(
        "helium resident products",
        &[
            ("pairs", pairs * tiles),
            ("long pairs", pairs * tiles * chunks.min(1)),
            ("chunks", pairs * tiles * chunks),
            ("odd pixels", pairs * odd * (1 + chunks)),
            ("stalling pixels", when(vectors - 3 * chunks == 2, pairs * pixels)),
            ("chunks of pixels", pairs * pixels * (1 + chunks)),
            ("vectors", pairs * pixels * vectors),
        ],
    )
}

/// Requantizing so many channels of so many pixels, a pixel at a time.
pub fn pixel_narrowing(costs: Costs, scales: Scales, channels: usize, pixels: usize) -> Estimate {
    let fours = pixels * channels.div_ceil(4);
    costs.of(
        "helium requantizing by pixels",
        &[
            ("pixels", pixels),
            ("fours", fours),
            ("unusual fours", when(scales.unusual > 0., fours)),
        ],
    )
}
