//! The cycles of the DSP extension's convolution with weights as the exporter stores them.

use crate::cost::{Costs, Estimate, padded_pixels, when};
use crate::kernel::linear;
use crate::kernel::row::Band;

/// Three pixels by two channels at a time. A last pixel on its own goes as a linear layer does.
pub fn product(costs: Costs, band: &Band) -> Estimate {
    let (shape, pixels, taps) = (band.shape(), band.pixels(), band.taps());
    let (window, groups, depth) = (shape.window, shape.groups, shape.depth());
    let (channels, quads) = (shape.output_channels, depth.div_ceil(4));
    let triples = if pixels < 3 { 0 } else { (pixels + 1) / 3 };
    let blocks = triples * groups * (channels / groups).div_ceil(2);
    let alone = pixels.saturating_sub(3 * triples);
    let has_runs = window.columns.kernel == 1 || groups == 1 && window.columns.dilation == 1;
    let gathered = if has_runs && triples > 0 { padded_pixels(&window) } else { pixels };
    costs.of(
        "dsp convolution",
        &[
            ("start", 1),
            ("groups", groups),
            ("channels", channels),
            ("ragged weights", when(!depth.is_multiple_of(4), channels * depth)),
            ("triples", groups * triples),
            ("rows of windows", groups * (pixels - gathered) * window.rows.kernel),
            ("words of triples", groups * triples * quads),
            ("gathered windows", groups * gathered),
            ("gathered words", groups * gathered * quads),
            ("gathered taps", when(!has_runs, groups * gathered * taps)),
            ("blocks", blocks),
            ("words of blocks", blocks * quads),
            ("outputs of irregular scales", band.if_irregular((pixels - alone) * channels)),
        ],
    ) + linear::on_dsp(costs, band, alone)
}
