//! Estimates cycles, so that the search can weigh them against RAM.
//!
//! Each estimate counts the turns of the loops that a kernel will run, and multiplies them by the
//! cycles of a turn. Those are a least-squares fit to the profiles of about 850 layers on each
//! emulated board, whole and in bands. `scripts/benchmark` fails if the estimates of
//! int8 networks drift from the measurements. Those of other operators are rough.

mod calls;
mod dsp;
mod expanded;
mod flash;
mod helium;
mod in_place;
mod integer;
mod mixed;
mod scalar;
mod tiled;

use std::ops::Range;

pub use calls::{call, call_parts};
pub use flash::bytes_read;
pub use helium::is_quicker_by_columns;
use rushlight::Isa;
use rushlight_kernels::quantized::{Expansion, scratch};

use crate::ir::{Layer, Operation};

/// No estimate is larger, so that sums of them do not overflow.
const MOST: f64 = (1u64 << 40) as f64;

/// A core without SIMD does one multiplication where the DSP extension does two.
const PORTABLE: u64 = 2;

/// The most scratch that a step's record has room for.
pub const MAX_SCRATCH: usize = 4 * u16::MAX as usize;

/// Adds up things that each happen so many times, and take so many cycles.
fn total(terms: &[(usize, f64)]) -> u64 {
    terms.iter().map(|&(count, cycles)| count as f64 * cycles).sum::<f64>().min(MOST) as u64
}

/// Starting a chain.
pub fn entering(isa: Isa) -> u64 {
    if isa == Isa::Helium { 2000 } else { 2600 }
}

/// A chain's move of so many bytes.
pub fn copy(len: usize, isa: Isa) -> u64 {
    if isa.is_tiled() {
        return tiled::copy(len, isa);
    }
    let (start, each) = if isa == Isa::Helium { (50.0, 0.25) } else { (85.0, 0.77) };
    total(&[(1, start), (len, each)])
}

/// A call that copies so many bytes which do not lie in one piece.
pub fn gather(bytes: u64) -> u64 {
    total(&[(1, 5000.0), (bytes as usize, 3.0)])
}

/// The bytes of scratch without which a step cannot compute `rows` of a layer.
pub fn least_scratch(layer: &Layer, rows: &Range<usize>, isa: Isa) -> usize {
    match layer.operation {
        Operation::Convolution { paired: false, .. } if isa.is_tiled() => {
            tiled::scratch(&layer.shape(rows), isa)
        }
        Operation::Convolution { paired: false, .. } => {
            scratch::least_convolution(&layer.shape(rows), isa)
        }
        Operation::Convolution { .. } => {
            scratch::least_blocked_convolution(&layer.shape(rows), isa)
        }
        Operation::Expanded { expansion, .. } => {
            scratch::least_expanded_convolution(&layer.shape(rows), expansion, isa)
        }
        Operation::Depthwise(_) => scratch::least_depthwise(&layer.shape(rows), isa),
        Operation::Transposed(_) => {
            layer.transposed_shape(rows).scratch_bytes(isa).unwrap_or(usize::MAX)
        }
        Operation::Mixed(ref mixed) => mixed.scratch(layer, rows, isa).unwrap_or(usize::MAX),
        Operation::Global(_) => 4 * layer.output_channels,
        _ => 0,
    }
}

/// Whether a layer's loop can go faster with more scratch than it needs.
pub fn gains_by_scratch(layer: &Layer, isa: Isa) -> bool {
    match layer.operation {
        Operation::Depthwise(_) => isa == Isa::Helium,
        Operation::Convolution { paired, .. } => isa == Isa::Helium && !paired,
        Operation::Expanded { expansion, .. } => expansion == Expansion::Fitted,
        _ => false,
    }
}

/// How far before its input a step's output starts, if the two can overlap at no cost in cycles.
pub fn lead(layer: &Layer, rows: &Range<usize>, scratch: usize, isa: Isa) -> Option<usize> {
    let is_candidate = isa == Isa::Helium && matches!(layer.operation, Operation::Depthwise(_));
    let shape = is_candidate.then(|| layer.shape(rows))?;
    let fits = scratch >= scratch::least_overlapping_depthwise(&shape, isa);
    shape.lead().filter(|_| fits && helium::stages_whole_rows(&shape, scratch))
}

/// A step that computes `rows` of a layer, with at least the [least](least_scratch) `scratch`.
pub fn step(layer: &Layer, rows: &Range<usize>, scratch: usize, isa: Isa) -> u64 {
    ordered_step(layer, rows, scratch, isa, Order::Best)
}

/// How a convolution's weights are stored. All steps of a layer have to agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Whichever suits the step.
    Best,
    Rows,
    Columns,
}

/// The orders among which a layer has to choose.
pub fn orders(layer: &Layer, isa: Isa) -> &'static [Order] {
    let is_plain = matches!(layer.operation, Operation::Convolution { paired: false, .. });
    match isa == Isa::Helium && is_plain && layer.rows.kernel > 1 {
        true => &[Order::Rows, Order::Columns],
        false => &[Order::Best],
    }
}

/// As [`step`], with the weights in that `order`.
pub fn ordered_step(
    layer: &Layer,
    rows: &Range<usize>,
    scratch: usize,
    isa: Isa,
    order: Order,
) -> u64 {
    match isa {
        Isa::Helium => helium::step(layer, rows, scratch, order),
        Isa::Dsp => dsp::step(layer, rows, scratch),
        _ if isa.is_tiled() => tiled::step(layer, rows, isa),
        _ => scalar::untuned(layer, rows) * PORTABLE,
    }
}

/// A step whose weights are laid out for another instruction set, and so go through a plain loop.
pub fn for_another_core(layer: &Layer, rows: &Range<usize>) -> u64 {
    let Work { outputs, depth, .. } = Work::of(layer, rows);
    total(&[(outputs, 40.0), (outputs * depth, 10.0)])
}

/// A whole layer as a stock call runs it, apart from reading the arguments.
fn stock(layer: &Layer, isa: Isa) -> u64 {
    let rows = &(0..layer.rows.output);
    match isa {
        Isa::Helium => {}
        Isa::Dsp => return dsp::stock(layer, rows),
        _ if isa.is_tiled() => return tiled::stock(layer, isa),
        _ => return scalar::stock(layer, rows) * PORTABLE,
    }
    let scratch = match layer.operation {
        Operation::Convolution { ref filter, .. }
            if scratch::in_place::has_few_pixels(&layer.shape(rows), false) =>
        {
            return in_place::few_pixels(&layer.shape(rows), helium::Scales::of(filter), false);
        }
        Operation::Convolution { .. } => scratch::convolution(&layer.shape(rows), isa),
        Operation::Depthwise(_) => scratch::depthwise(&layer.shape(rows), isa),
        _ => 0,
    };
    // It first folds the input's zero point into the bias.
    let folded = match layer.operation {
        Operation::Convolution { ref filter, .. } => [filter.weights.len(), filter.bias.len()],
        _ => [0; 2],
    };
    step(layer, rows, scratch.max(least_scratch(layer, rows, isa)), isa)
        + total(&[(folded[0], 0.125), (folded[1], 12.0)])
}

/// The sizes of some rows of a layer that most estimates need.
struct Work {
    pixels: usize,
    /// The elements of the result; for a global pooling, those that it reads.
    outputs: usize,
    taps: usize,
    /// The weights of one output channel.
    depth: usize,
}

impl Work {
    fn of(layer: &Layer, rows: &Range<usize>) -> Self {
        let pixels = rows.len() * layer.columns.output;
        let (taps, depth) =
            (layer.rows.kernel * layer.columns.kernel, layer.filter().map_or(0, |it| it.depth()));
        Self { pixels, outputs: pixels * layer.output_channels, taps, depth }
    }

    /// How often an operand of that `period` repeats, which starts its loop anew.
    fn repeats(&self, period: Option<usize>) -> usize {
        period.map_or(0, |period| self.outputs / period)
    }

    /// The products that a transposed convolution takes.
    fn spread_products(&self, layer: &Layer) -> usize {
        self.outputs * self.depth.div_ceil(layer.rows.stride * layer.columns.stride)
    }
}
