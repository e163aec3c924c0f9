//! The cycles of the layers with interleaved weights.

use rushlight::Isa;
use rushlight_kernels::chain::Kind;

use crate::cost::{Costs, Estimate, padded_pixels, when};
use crate::kernel::row::Band;

/// Three pixels at a time, for two channels at a time. A last single pixel has a loop of its own.
pub fn cycles(costs: Costs, band: &Band, kind: Kind) -> Estimate {
    let (layer, shape, pixels, outputs, taps) =
        (band.layer, band.shape(), band.pixels(), band.outputs(), band.taps());
    let (channels, depth, groups) = (layer.output_channels, shape.depth(), shape.groups);
    let (tiles, singles) = (pixels.div_ceil(3), usize::from(pixels % 3 == 1));
    let (is_short, is_regular) = (band.segment != 0, band.filter().irregular() == 0);
    let padded = padded_pixels(&shape.window);
    let slow = costs.of(
        "int16 requantizing",
        &[
            ("irregular scales", when(is_short && !is_regular, outputs)),
            ("long sums", when(!is_short, outputs)),
            ("products of long sums", when(!is_short, outputs * depth)),
        ],
    );
    if kind == Kind::Int16Depthwise {
        return slow
            + costs.of(
                "int16 depthwise",
                &[
                    ("start", 1),
                    ("blocks", tiles * channels.div_ceil(32)),
                    ("taps of blocks", tiles * channels.div_ceil(32) * taps),
                    ("padded taps", padded.min(tiles) * taps),
                    ("channels", tiles * channels),
                    ("taps", tiles * channels * taps),
                    ("taps of last channels", tiles * (channels % 4) * taps),
                ],
            );
    }
    let (pairs, triples) = (groups * (channels / groups).div_ceil(2), tiles - singles);
    let is_int4 = kind == Kind::Int4Convolution;
    // Helium takes whole vectors.
    let lanes = if costs.isa != Isa::Helium {
        2
    } else if is_int4 {
        16
    } else {
        8
    };
    let (gathered, length) = (when(taps > 1, groups * pixels), depth.next_multiple_of(lanes));
    slow + costs.of(
        if is_int4 { "int4 convolution" } else { "int16 convolution" },
        &[
            ("start", 1),
            ("tiles", groups * tiles),
            ("gathered windows", gathered),
            ("gathered rows", gathered * shape.window.rows.kernel),
            ("gathered inputs", gathered * depth),
            (
                "gathered taps",
                when(groups > 1 || shape.window.columns.dilation > 1, gathered * taps),
            ),
            ("inputs", groups * pixels * depth),
            ("padded windows", groups * padded),
            ("padded inputs", groups * padded * depth),
            ("pairs of triples", triples * pairs),
            ("pairs of singles", singles * pairs),
            ("products of triples", triples * pairs * length),
            ("products of singles", singles * pairs * length),
        ],
    )
}
