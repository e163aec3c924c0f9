//! The layers whose integers change their width: a rescaling, and a softmax to int16.

use super::row::{Kernel, scale_words};
use crate::cost::when;
use crate::ir::{Operation, Packed};

pub const fn requantize() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Requantize(..)),
        pack: |layer| {
            let Operation::Requantize(by, _) = layer.operation else { return None };
            let ([from, to], [multiplier, shift]) =
                (layer.widths(), scale_words(by.requantization));
            let head = vec![
                by.input_zero_point,
                by.headroom as i32,
                multiplier,
                shift,
                by.output_zero_point,
            ];
            Some(Packed::of(from / 2 + 4 * (to / 2), head))
        },
        unpack: |stored| {
            Some(Operation::Requantize(
                stored.constants.rescaling().ok()?,
                stored.record.dtypes()[1],
            ))
        },
        cycles: |costs, band| {
            let widths = band.layer.widths();
            let narrow = when(widths[0] < 4 && widths[1] == 1, band.outputs());
            costs.of(
                "requantizing layer",
                &[
                    ("start", 1),
                    ("outputs of int8", narrow),
                    ("other outputs", band.outputs() - narrow),
                ],
            )
        },
        ..Kernel::BASE
    }
}

pub const fn softmax_to_int16() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::SoftmaxToInt16(_)),
        pack: |layer| {
            let Operation::SoftmaxToInt16(it) = layer.operation else { return None };
            Some(Packed::of(0, super::softmax::head(it)))
        },
        unpack: |stored| stored.constants.softmax().ok().map(Operation::SoftmaxToInt16),
        cycles: |costs, band| {
            costs.of(
                "softmax to int16",
                &[("start", 1), ("pixels", band.pixels()), ("outputs", band.outputs())],
            )
        },
        ..Kernel::BASE
    }
}
