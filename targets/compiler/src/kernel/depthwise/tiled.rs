//! The cycles of the depthwise kernels on Cortex-M0+, Cortex-M3 and RV32, with or without vectors.

use rushlight::Isa;
use rushlight_kernels::quantized::scratch::tiled::walks_down;
use rushlight_kernels::quantized::{Convolution, Window};

use crate::cost::{Costs, Estimate, cut_alike, taps_inside, when};
use crate::kernel::linear::VECTOR_LANES;

pub fn sliding(costs: Costs, shape: &Convolution) -> Estimate {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let (along, across) = if walks_down(shape) { (rows, columns) } else { (columns, rows) };
    let (outputs, runs) =
        (rows.output * columns.output * channels, cut_alike(across) * along.dilation);
    costs.of(
        "tiled sliding depthwise",
        &[
            ("start", 1),
            ("runs", runs),
            ("channels of runs", runs * channels),
            ("lines", across.output * along.dilation * channels),
            ("outputs", outputs),
            ("strided outputs", outputs * (along.stride - 1)),
        ],
    )
}

pub fn any_window(costs: Costs, shape: &Convolution) -> Estimate {
    let (Window { rows, columns }, channels) = (&shape.window, shape.output_channels);
    let [down, right] = [rows, columns].map(taps_inside);
    let (runs, pixels) = (rows.output * cut_alike(columns), rows.output * columns.output);
    let (kernel, passes) = match costs.isa {
        Isa::Rv32Vector => ("tiled depthwise", channels.div_ceil(VECTOR_LANES)),
        _ if channels >= 4 => ("tiled depthwise", channels.div_ceil(4)),
        _ => ("tiled narrow depthwise", channels),
    };
    // With a depth multiplier, each lane of a vector gathers its input.
    let gathering = when(costs.isa == Isa::Rv32Vector && channels > shape.groups, passes);
    costs.of(
        kernel,
        &[
            ("start", 1),
            ("runs", runs),
            ("passes of runs", runs * passes),
            ("passes", pixels * passes),
            ("rows of windows", down * columns.output * passes),
            ("taps", down * right * passes),
            ("gathering passes", gathering * pixels),
            ("gathering taps", gathering * down * right),
        ],
    )
}
