//! Bilinear resizing in int8.

use rushlight_kernels::quantized::Sampling;

use super::row::Kernel;
use crate::ir::{Operation, Packed};

pub const fn bilinear() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::Bilinear { .. }),
        pack: |layer| {
            let Operation::Bilinear { axes, channels } = layer.operation else { return None };
            let words = |Sampling { input, output, start, step }| {
                [input as i64, output as i64, start, start >> 32, step, step >> 32]
                    .map(|it| it as i32)
            };
            Some(Packed::of(channels, axes.map(words).concat()))
        },
        unpack: |stored| {
            let axes = [stored.constants.sampling().ok()?, stored.constants.sampling().ok()?];
            Some(Operation::Bilinear { axes, channels: stored.record.detail as u32 as usize })
        },
        // The loop is that of the operator.
        cycles: |costs, band| {
            let Operation::Bilinear { channels, .. } = band.layer.operation else {
                unreachable!("the kernel applies to the layer")
            };
            let outputs = band.outputs();
            costs.of(
                "resize",
                &[("start of a layer", 1), ("pixels", outputs / channels), ("elements", outputs)],
            )
        },
        ..Kernel::BASE
    }
}
