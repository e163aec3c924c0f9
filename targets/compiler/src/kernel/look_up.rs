//! The functions of one int8 element, as tables.

use std::sync::Arc;

use super::row::{Kernel, byte_words};
use crate::ir::{Operation, Packed};

pub const fn shared() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::LookUp(_)),
        pack: |layer| match &layer.operation {
            Operation::LookUp(table) => Some(Packed::of(0, byte_words(&table[..]))),
            _ => None,
        },
        unpack: |stored| Some(Operation::LookUp(Arc::new(*stored.constants.table().ok()?))),
        cycles: |costs, band| costs.of("look up", &[("start", 1), ("outputs", band.outputs())]),
        ..Kernel::BASE
    }
}

/// From a table that starts at -128 to one that starts at 0, and back.
fn with_halves_swapped(table: &[i8; 256]) -> [i8; 256] {
    std::array::from_fn(|at| table[at ^ 128])
}

pub const fn by_channel() -> Kernel {
    Kernel {
        applies: |layer| matches!(layer.operation, Operation::ChannelLookUp(_)),
        pack: |layer| {
            let Operation::ChannelLookUp(tables) = &layer.operation else { return None };
            Some(Packed::of(
                0,
                byte_words(&Vec::from_iter(tables.iter().flat_map(with_halves_swapped))),
            ))
        },
        unpack: |stored| {
            let tables = stored.constants.channel_tables().ok()?;
            Some(Operation::ChannelLookUp(tables.iter().map(with_halves_swapped).collect()))
        },
        cycles: |costs, band| {
            let channels = band.layer.output_channels;
            let last = channels * (band.pixels() % 4);
            costs.of(
                "look up by channel",
                &[
                    ("start", 1),
                    ("channels", channels),
                    ("outputs", band.outputs()),
                    ("last outputs", last),
                ],
            )
        },
        flash_reads: |band, bytes| bytes.min(8 * band.outputs()),
        ..Kernel::BASE
    }
}
