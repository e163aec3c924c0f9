//! The host's half of the table of kernels, whose rows are in `rushlight_kernels`' `kind.rs`.
//!
//! Each row names a function here, at the same path as the one that runs it on the device. That gives a
//! [`Kernel`]: which layers it takes, how it packs and unpacks them, its scratch and its cycles.

mod blocked;
mod conversion;
mod convolution;
mod crossed;
mod depthwise;
mod elementwise;
mod expanded;
mod float;
pub mod legacy;
mod linear;
mod look_up;
mod mixed;
mod movement;
mod plane;
mod pooling;
mod recurrent;
mod rescale;
mod resize;
mod row;
mod signal;
mod softmax;
mod transposed;

use rushlight::Isa;
use rushlight_kernels::chain::{Class, Kind, LayerRecord, StoredConstants};
use rushlight_kernels::with_kernels;

pub use self::row::{Band, magnitude, scale_words};
use self::row::{Kernel, Stored};
use crate::DType;
use crate::cost::{Costs, Estimate};
use crate::ir::{Layer, Operation, Packed};

macro_rules! rows {
    ($($kind:ident = $number:literal, $name:literal, $class:ident, $width:literal, $path:path;)*) => {
        [$($path()),*]
    };
}

static TABLE: [Kernel; Kind::ALL.len()] = with_kernels!(rows);

/// The most scratch that a step's record has room for.
pub const MAX_SCRATCH: usize = 4 * u16::MAX as usize;

/// A core without SIMD does one multiplication where the DSP extension does two.
const PORTABLE: f64 = 2.0;

pub fn of(kind: Kind) -> &'static Kernel {
    &TABLE[kind as usize]
}

/// The kernels for `layer` on `isa`, as far as its shapes tell.
pub fn candidates(layer: &Layer, isa: Isa) -> impl Iterator<Item = Kind> {
    Kind::ALL
        .iter()
        .copied()
        .filter(move |&kind| (of(kind).is_tuned)(isa) && (of(kind).applies)(layer))
}

/// A kernel that takes `layer` on every core, whatever its constants.
pub fn general(layer: &Layer) -> Kind {
    let mut all = candidates(layer, Isa::Portable).filter(|&kind| kind != Kind::Int4Convolution);
    all.next().expect("some kernel takes a checked layer")
}

pub fn pack(kind: Kind, layer: &Layer) -> Option<Packed> {
    (of(kind).pack)(layer).map(|packed| Packed { kind, ..packed })
}

/// The layer of a stored record, not yet checked, and the length of its [segments](Packed::segment).
pub fn unpack<'a>(
    record: &'a LayerRecord,
    constants: StoredConstants<'a>,
) -> Option<(Layer, usize)> {
    let stored = &mut Stored { record, constants, segment: 0 };
    let operation = (of(record.kind()?).unpack)(stored)?;
    let channels = [record.input_channels, record.output_channels].map(|it| it as usize);
    let [element, _] = record.dtypes();
    Some((Layer { element, ..Layer::new(record.travels(), channels, operation) }, stored.segment))
}

/// The time of a step, on any core. It counts on the scratch that the kernel needs, if the band has less.
pub fn step(costs: Costs, kind: Kind, band: &Band) -> Estimate {
    let kernel = of(kind);
    let own = match kernel.fallback {
        _ if (kernel.is_tuned)(costs.isa) => {
            let scratch = band.scratch.max((kernel.scratch)(band, costs.isa));
            on_core(costs, (kernel.cycles)(costs, &Band { scratch, ..band.clone() }))
        }
        Some(general) => return step(costs, general, band),
        None => legacy::plain_cycles(costs, band),
    };
    own + costs.interpreting(&[("steps", 1)])
}

/// The time of a whole layer as the stock operator with the loop of `kind` runs it, apart from reading the
/// call's arguments.
pub fn stock(costs: Costs, kind: Kind, layer: &Layer) -> Estimate {
    let name = match (kind.class(), &layer.operation) {
        _ if layer.widths() != [1; 2] => "stock int16 layer",
        _ if kind == Kind::Depthwise => "stock depthwise",
        (Class::Convolution | Class::Transposed, _) => "stock convolution",
        (Class::Linear, _) => "stock linear",
        (Class::Binary, _) => "stock binary",
        (_, Operation::Pool(..) | Operation::Global(..)) => "stock pool",
        _ => "other stock layer",
    };
    // A layer in int8 first checks its scales, and folds the input's zero point into its bias.
    let filter = layer.filter().filter(|_| layer.element == DType::I8);
    let (weights, channels) = filter.map_or((0, 0), |it| (it.weights.len(), it.bias.len()));
    let cycles = of(kind).stock_cycles.unwrap_or(of(kind).cycles);
    on_core(costs, cycles(costs, &Band::whole(layer)))
        + costs.of(name, &[("start", 1), ("channels", channels), ("weights", weights)])
}

/// The portable loops have no costs of their own, and go by those of the DSP extension.
fn on_core(costs: Costs, estimate: Estimate) -> Estimate {
    if costs.isa == Isa::Portable { estimate.times(PORTABLE) } else { estimate }
}
