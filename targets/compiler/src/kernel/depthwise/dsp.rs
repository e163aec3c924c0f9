//! The cycles of the depthwise kernels on a Cortex-M4.

use rushlight_kernels::kernel::depthwise::{Traversal, tile_columns, whole_axis};
use rushlight_kernels::quantized::{Axis, Window};

use crate::cost::{Costs, Estimate, cut_alike, taps_inside, when};
use crate::kernel::row::Band;

/// The compact loop takes four channels of a rectangle of equally cut windows at a time.
pub fn compact(costs: Costs, band: &Band) -> Estimate {
    let (layer, pixels, taps, window) =
        (band.layer, band.pixels(), band.taps(), band.shape().window);
    let fours = layer.input_channels.div_ceil(4) * (layer.output_channels / layer.input_channels);
    let bands = cut_alike(&window.rows);
    let rectangles = bands * cut_alike(&window.columns);
    costs.of(
        "dsp compact depthwise",
        &[
            ("start", 1),
            ("rectangles", rectangles),
            ("weights", fours * bands * taps),
            ("rectangles of words", fours * rectangles),
            ("words", fours * pixels),
            ("words of irregular scales", band.if_irregular(fours * pixels)),
            ("taps", fours * taps_inside(&window.rows) * taps_inside(&window.columns)),
        ],
    )
}

/// A few pixels, one at a time.
pub fn by_pixels(costs: Costs, band: &Band) -> Estimate {
    let (shape, has_any_scales) = (&band.shape(), band.filter().irregular() > 0);
    let Window { rows, columns } = &shape.window;
    let (pixels, taps) = (rows.output * columns.output, taps_inside(rows) * taps_inside(columns));
    let words = shape.input_channels.div_ceil(4);
    costs.of(
        "dsp depthwise by pixels",
        &[
            ("start", 1),
            ("pixels", pixels),
            ("taps", taps),
            ("regular words", when(!has_any_scales, words * pixels)),
            ("other words", when(has_any_scales, words * pixels)),
            ("taps of words", words * taps),
        ],
    )
}

/// A 3x3 window, two rows at a time.
pub fn sliding(costs: Costs, band: &Band, stride: usize) -> Estimate {
    let (shape, is_signed) = (&band.shape(), band.filter().output.is_signed());
    let (width, words) = (shape.window.columns.output, shape.input_channels.div_ceil(4));
    let tiles = width.div_ceil(tile_columns(shape, stride));
    let sweeps = words * shape.window.rows.output.div_ceil(2);
    costs.of(
        if stride == 1 { "dsp sliding depthwise" } else { "dsp strided depthwise" },
        &[
            ("start", 1),
            ("tiles", tiles),
            ("words of tiles", tiles * words),
            ("sweeps", tiles * sweeps),
            ("columns", sweeps * width),
            ("signed columns", when(is_signed, sweeps * width)),
            ("unaligned columns", when(!shape.input_channels.is_multiple_of(4), sweeps * width)),
        ],
    )
}

/// The channels that the sliding loop gets wrong, one output at a time.
pub fn correcting(costs: Costs, band: &Band) -> Estimate {
    let (rows, columns) = (band.filter().irregular() * band.rows.len(), band.layer.columns);
    costs.of(
        "dsp irregular depthwise",
        &[
            ("channels", band.if_irregular(band.layer.output_channels)),
            ("rows", rows),
            ("inputs", rows * columns.output * columns.stride),
            ("outputs", rows * columns.output),
        ],
    )
}

/// Runs of outputs along an axis, in each of which the windows have the same taps in the image.
#[derive(Clone, Copy)]
struct Runs {
    count: usize,
    /// The outputs of each, and their taps, on average.
    length: usize,
    taps: usize,
}

impl Runs {
    /// The one that reads no padding, and all others.
    fn of(axis: &Axis) -> [Self; 2] {
        let (inside, step) = (axis.inside().len(), (axis.stride / axis.dilation.max(1)).max(1));
        let edges = axis.output - inside;
        let length = (axis.dilation / axis.stride.max(1)).min(edges).max(1);
        let taps = axis.kernel - axis.kernel.div_ceil(4).next_multiple_of(step).min(axis.kernel);
        let taps = taps.min(axis.input);
        [
            Self { count: inside.min(1), length: inside, taps: axis.kernel },
            Self { count: edges.div_ceil(length), length, taps },
        ]
    }
}

/// One channel at a time, in each rectangle of outputs whose windows are cut alike.
pub fn by_planes(costs: Costs, band: &Band, shared: usize) -> Estimate {
    let (shape, mut sum) = (&band.shape(), costs.of("dsp depthwise by planes", &[("start", 1)]));
    let (whole, channels) = (whole_axis(shape, shared), shape.output_channels);
    let runs = |axis: &Axis, is_rows: bool| match whole == Some(is_rows) {
        true => [1, 0].map(|count| Runs { count, length: axis.output, taps: axis.kernel }),
        false => Runs::of(axis),
    };
    for down in runs(&shape.window.rows, true).iter().filter(|it| it.count != 0) {
        for beside in runs(&shape.window.columns, false).iter().filter(|it| it.count != 0) {
            let Traversal { is_vertical, size: [height, width], entry_taps, .. } = Traversal::of(
                shape,
                (shared, whole),
                [down.length, beside.length],
                [down.taps, beside.taps],
            );
            let (lines, along) =
                if is_vertical { (width, height.div_ceil(4)) } else { (height, width.div_ceil(4)) };
            let (taps, fours) = (down.taps * beside.taps, channels * lines * along);
            let counts = [
                ("rectangles", 1),
                ("taps", taps),
                ("channels", channels),
                ("weights", channels * taps),
                ("strips", channels * along.min(3 * lines)),
                ("fours", fours),
                ("fours of irregular scales", fours / channels * band.filter().irregular()),
                ("single taps", when(entry_taps == 1, fours * taps)),
                ("shared taps", when(matches!(entry_taps, 3 | 5), fours * taps)),
                ("taps in words", when(entry_taps == 4, fours * taps)),
            ];
            sum += costs
                .of("dsp depthwise by planes", &counts)
                .times((down.count * beside.count) as f64);
        }
    }
    sum
}
