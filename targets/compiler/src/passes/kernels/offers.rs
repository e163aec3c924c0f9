//! Every way to compute one layer: each layer that gives the same bits, with each kernel that takes it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;

use rushlight::Isa;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::blocked::BlockHead;
use rushlight_kernels::quantized::Travel;

use crate::DType;
use crate::budget::Budget;
use crate::cost::{Costs, when};
use crate::ir::{Filter, Layer, Operation, Packed, pointwise};
use crate::kernel::{self, Band, MAX_SCRATCH};
use crate::objective::Prices;

/// Enough scratch for any loop to show its speed.
const SCRATCH: usize = 4096;
/// The bytes that a chip's cache for data in flash holds, at the least.
const CACHED: usize = 128;
/// A kernel that takes more than so many times the fewest cycles is never drawn by lot.
const SLOWEST_DRAWN: f64 = 5.0;

/// One way to compute a layer.
pub struct Offer {
    pub layer: Layer,
    pub packed: Arc<Packed>,
    /// Of all rows at once, with the waits for flash.
    pub cycles: f64,
    /// The least that it needs for those.
    pub scratch: usize,
}

/// Makes the offers for each layer, once.
pub struct Offers {
    pub isa: Isa,
    /// The cycles that the core waits for a byte of flash.
    waiting: f64,
    /// With one, each layer gets a single offer, by lot.
    seed: Option<u64>,
    known: HashMap<Layer, Rc<[Offer]>>,
}

impl Offers {
    pub fn new(isa: Isa, waiting: f64, seed: Option<u64>) -> Self {
        Self { isa, waiting, seed, known: HashMap::new() }
    }

    /// There is at least one. Once the `budget` is spent, they are only the general kernels'.
    pub fn of(&mut self, layer: &Layer, budget: &Budget) -> Rc<[Offer]> {
        if let Some(known) = self.known.get(layer) {
            return known.clone();
        }
        let work = layer.filter().map_or(0, |it| 16 * it.weights.len() + 1024 * it.bias.len());
        let work = work + when((kernel::of(Kind::FittedAdd).applies)(layer), 1 << 19);
        let (mut forms, mut isa, mut is_spent) = (vec![layer.clone()], self.isa, false);
        if budget.spend(work as u64).is_none() {
            (isa, is_spent) = (Isa::Portable, true);
        } else if layer.convolves(DType::I8) {
            forms.extend(with_merged_groups(layer));
            forms.extend(flattened(layer).filter(|_| isa == Isa::Dsp));
        }
        forms.extend(as_linear(layer));
        let offers =
            forms.iter().flat_map(|it| kernel::candidates(it, isa).map(move |kind| (it, kind)));
        let offers = offers.filter(|it| !(is_spent && it.1 == Kind::FittedAdd));
        let mut offers = Vec::from_iter(offers.filter_map(|(form, kind)| self.offer(form, kind)));
        if offers.iter().any(|it| it.scratch <= MAX_SCRATCH) {
            offers.retain(|it| it.scratch <= MAX_SCRATCH);
        }
        // Whoever gave up accuracy for int4 weights did so for flash. A layer that small needs no such loop.
        if let Some(int4) = offers.iter().find(|it| it.packed.kind == Kind::Int4Convolution) {
            let bytes = int4.packed.bytes();
            offers.retain(|it| it.packed.bytes() <= bytes + (bytes / 8).max(512));
        }
        if let Some(seed) = self.seed {
            let fewest = offers.iter().map(|it| it.cycles).fold(f64::MAX, f64::min);
            offers.retain(|it| it.cycles <= SLOWEST_DRAWN * fewest);
            let lot = BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, layer));
            offers = vec![offers.swap_remove(lot as usize % offers.len())];
        }
        self.known.entry(layer.clone()).or_insert(offers.into()).clone()
    }

    /// The cycles of the best, with the price of its constants.
    pub fn least_cost(&mut self, layer: &Layer, prices: Prices, budget: &Budget) -> f64 {
        let cost = |it: &Offer| it.cycles + prices.flash * it.packed.bytes() as f64;
        self.of(layer, budget).iter().map(cost).fold(f64::MAX, f64::min)
    }

    fn offer(&self, layer: &Layer, kind: Kind) -> Option<Offer> {
        let (packed, kernel) = (Arc::new(kernel::pack(kind, layer)?), kernel::of(kind));
        let band = &Band { scratch: SCRATCH, segment: packed.segment, ..Band::whole(layer) };
        let read = match packed.bytes() {
            bytes @ ..=CACHED => bytes,
            bytes => (kernel.flash_reads)(band, bytes),
        };
        let cycles = kernel::step(Costs::interpreted(self.isa), kind, band).cycles() as f64;
        let (cycles, scratch) =
            (cycles + self.waiting * read as f64, (kernel.scratch)(band, self.isa));
        Some(Offer { layer: layer.clone(), packed, cycles, scratch })
    }
}

/// A convolution whose groups have fewer outputs than a block, with two or three groups taken as one. The
/// loops compute a whole block from each input that they load, so the zeros cost little time.
fn with_merged_groups(layer: &Layer) -> Option<Layer> {
    let Operation::Convolution { ref filter, groups, .. } = layer.operation else { return None };
    let (inputs, outputs) = (layer.input_channels / groups, layer.output_channels / groups);
    let merged = (2..=3).find(|&count| groups.is_multiple_of(count));
    let merged = merged.filter(|_| outputs < BlockHead::CHANNELS && inputs > 1)?;
    let mut weights = vec![0; merged * filter.weights.len()];
    for (tap, own) in filter.weights.chunks(inputs).enumerate() {
        let place = tap * inputs / filter.depth() / outputs % merged;
        weights[(tap * merged + place) * inputs..][..inputs].copy_from_slice(own);
    }
    let operation =
        Operation::convolution(Filter { weights, ..Filter::clone(filter) }, groups / merged);
    Some(Layer { operation, ..layer.clone() })
}

/// A convolution with one output channel is also a depthwise one over an image of one channel, whose
/// columns are the bytes of a row. The DSP extension's loop for that wastes nothing on further channels.
fn flattened(layer: &Layer) -> Option<Layer> {
    let Layer { columns, input_channels: bytes, .. } = *layer;
    (layer.output_channels == 1 && bytes > 1 && columns.dilation == 1).then_some(())?;
    let [input, kernel, stride, padding] =
        [columns.input, columns.kernel, columns.stride, columns.padding].map(|it| it * bytes);
    let columns = Travel { input, kernel, stride, padding, ..columns };
    Layer { columns, input_channels: 1, ..layer.clone() }.checked()
}

/// A convolution whose one window is its whole image is also a linear layer, with the same weights.
fn as_linear(layer: &Layer) -> Option<Layer> {
    let is_whole = |it: Travel| {
        (it.output, it.kernel, it.padding) == (1, it.input, 0) && it.span() == it.input
    };
    let is_dense = matches!(
        layer.operation,
        Operation::Convolution { groups: 1, .. } | Operation::FloatConvolution { groups: 1, .. }
    );
    (is_dense && is_whole(layer.rows) && is_whole(layer.columns) && !layer.is_pointwise())
        .then_some(())?;
    let input_channels = layer.rows.input * layer.columns.input * layer.input_channels;
    Layer { rows: pointwise(1), columns: pointwise(1), input_channels, ..layer.clone() }.checked()
}
