//! The transposed convolution, whose bias is not folded.

use std::sync::Arc;

use rushlight_kernels::quantized::Travel;

use super::convolution;
use super::row::{Band, Kernel, byte_words};
use crate::cost::{Costs, Estimate};
use crate::ir::{Filter, Layer, Operation, Packed, pointwise};

/// The bytes of weights, and of results, that a transposed convolution stages at once.
const PIECE: usize = 1536;

pub const fn general() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Transposed(_)),
        pack: |layer| Packed::by_channel(layer, false, byte_words(&layer.filter()?.weights)),
        unpack: |stored| {
            let [rows, columns] = stored.record.travels();
            let depth = (rows.kernel * columns.kernel)
                .saturating_mul(stored.record.input_channels as usize);
            let filter = Filter::from_stored(&stored.constants.filter(depth, false).ok()?)?;
            Some(Operation::Transposed(Arc::new(filter)))
        },
        scratch: |band, isa| {
            band.layer.transposed_shape(&band.rows).scratch_bytes(isa).unwrap_or(usize::MAX)
        },
        cycles,
        ..Kernel::BASE
    }
}

/// Each phase of the strides is an ordinary convolution, which runs for a few channels at a time.
fn cycles(costs: Costs, band: &Band) -> Estimate {
    let (Band { layer, rows, .. }, filter) = (band, band.filter());
    let (channels, is_small) = (layer.output_channels, filter.weights.len() <= PIECE);
    // How many convolutions an axis has of each size, and how many phases each computes at once.
    let phases = |axis: Travel, outputs: usize| {
        let (Travel { kernel, stride, .. }, size) = (axis, outputs.div_ceil(axis.stride));
        let of = |taps: usize| Travel {
            kernel: taps.max(1),
            padding: taps.saturating_sub(1),
            ..pointwise(size)
        };
        let (count, longer) = (stride.min(outputs), (kernel % stride).min(outputs));
        match is_small && kernel == stride {
            true => vec![(1, of(1), stride)],
            false => {
                vec![(longer, of(kernel / stride + 1), 1), (count - longer, of(kernel / stride), 1)]
            }
        }
    };
    let mut sum = costs.of("transposed convolution", &[("start", 1)]);
    for (high, down, merged_rows) in phases(layer.rows, rows.len()) {
        for (wide, across, merged_columns) in phases(layer.columns, layer.columns.output) {
            let (taps, pixels) = (down.kernel * across.kernel, down.output * across.output);
            let (depth, merged) = (taps * layer.input_channels, merged_rows * merged_columns);
            let pieces = channels.div_ceil(((PIECE / depth) & !7).max(8));
            let own = channels.div_ceil(pieces) * merged;
            let mut piece = filter.with_channels(&Vec::from_iter((0..own).map(|at| at % channels)));
            piece.weights = vec![0; own * depth];
            let phase = Layer::new(
                [down, across],
                [layer.input_channels, own],
                Operation::convolution(piece, 1),
            );
            let bands = down.output.div_ceil((PIECE / (across.output * own)).max(1));
            let staging = costs.of(
                "transposed convolution",
                &[
                    ("pieces", 1),
                    ("bands", bands),
                    ("taps", taps * merged),
                    ("runs of weights", taps * own),
                    ("weights", own * depth),
                    ("channels of bands", bands * own),
                    ("weights of bands", bands * own * depth),
                    ("rows", down.output * merged),
                    ("pixels", pixels * merged),
                    ("outputs", pixels * own),
                ],
            );
            let sums = phase
                .checked()
                .map(|phase| convolution::stock(costs, &Band::whole(&phase)))
                .unwrap_or_default();
            sum += (staging + sums).times((high * wide * pieces) as f64);
        }
    }
    sum
}
