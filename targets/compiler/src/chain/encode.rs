//! A layer as a stored record and its constants.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::{Expansion, PairLayout};

use super::blocks;
use super::crossing;
use super::pairing::pair;
use crate::ir::{Filter, Layer, Operation, Pooling};
use crate::mixed::scale_words;

/// The constants of all the chains of a program. Layers that have equal ones share them.
#[derive(Default)]
pub struct Constants {
    words: Vec<i32>,
    offsets: HashMap<Vec<i32>, u32>,
    /// Where each layer's weights start, for later layers that differ only in bias or scales.
    weights: HashMap<Vec<i32>, u32>,
    /// A filter in each form that it has been stored in, which spares encoding it for each band. The
    /// filter is kept so that no other takes its address.
    filters: HashMap<Form, (Stored, Arc<Filter>)>,
}

/// What a layer's record says of its constants.
#[derive(Clone, Copy)]
struct Stored {
    kind: Kind,
    /// The word at which they start.
    start: u32,
    /// The flag that says if its weights lie elsewhere.
    shared: u8,
}

/// A filter, the kind of its layer, and the layout of its pairs.
type Form = (*const Filter, u8, Option<PairLayout>);

/// Bytes, padded to whole words.
fn byte_words(bytes: &[i8]) -> Vec<i32> {
    let mut words = vec![0; bytes.len().div_ceil(4)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

/// How a layer's weights are stored in pairs, if they are.
pub(super) fn pair_layout(layer: &Layer) -> Option<PairLayout> {
    match layer.operation {
        Operation::Convolution { paired: true, .. } => {
            Some(PairLayout::of(&layer.shape(&(0..layer.rows.output))))
        }
        Operation::Linear { paired: true, .. } => Some(PairLayout::of_row(layer.input_channels)),
        _ => None,
    }
}

/// Weights `[O, outer, inner, I]` as `[O, inner, outer, I]`.
pub(super) fn swap_taps(weights: &[i8], [outer, inner]: [usize; 2], depth: usize) -> Vec<i8> {
    let inputs = depth / (outer * inner);
    let taps =
        (0..inner).flat_map(|inside| (0..outer).map(move |outside| outside * inner + inside));
    let swapped = weights
        .chunks(depth)
        .flat_map(|channel| taps.clone().flat_map(move |tap| &channel[tap * inputs..][..inputs]));
    swapped.copied().collect()
}

/// The last of a layer's constants.
fn weight_words(layer: &Layer, by_columns: bool) -> Vec<i32> {
    if let Operation::Mixed(mixed) = &layer.operation {
        return mixed.constants()[1].to_vec();
    }
    let Some(filter) = layer.filter() else { return Vec::new() };
    let kernel = [layer.rows.kernel, layer.columns.kernel];
    match (pair_layout(layer), &layer.operation) {
        (Some(layout), &Operation::Convolution { groups, .. }) => {
            blocks::weights(filter, &layout, groups)
        }
        (Some(layout), _) => pair(filter, &layout, 1),
        (_, Operation::Expanded { expansion: Expansion::Spaced { segment }, words, .. }) => {
            [&[*segment as i32][..], words].concat()
        }
        (_, Operation::Expanded { words, .. }) => words.to_vec(),
        (_, Operation::Crossed(_)) => crossing::cross(filter),
        _ if by_columns => byte_words(&swap_taps(&filter.weights, kernel, filter.depth())),
        _ => byte_words(&filter.weights),
    }
}

/// The constants before a layer's weights.
fn words(layer: &Layer) -> Vec<i32> {
    let by_channel = |filter: &Filter, bias: Vec<i32>| {
        let (multipliers, shifts) =
            filter.scales.iter().map(|it| (it.multiplier, it.shift)).unzip();
        [bias, multipliers, shifts].concat()
    };
    match &layer.operation {
        Operation::Convolution { filter, groups, paired: true } => blocks::heads(filter, *groups).1,
        Operation::Convolution { filter, .. } | Operation::Expanded { filter, .. } => {
            by_channel(filter, filter.folded_bias(filter.input_zero_point.into(), 0))
        }
        Operation::Depthwise(filter) | Operation::Transposed(filter) => {
            by_channel(filter, filter.bias.clone())
        }
        Operation::Linear { filter, weight_offset, .. } => {
            let bias = filter.folded_bias(filter.input_zero_point.into(), *weight_offset);
            [scale_words(filter.scales[0]).to_vec(), bias].concat()
        }
        Operation::Crossed(filter) => crossing::heads(filter),
        Operation::Add { add, .. } => {
            let addends = [add.left, add.right]
                .map(|it| [&[it.zero_point.into()][..], &scale_words(it.requantization)].concat());
            [addends.concat(), scale_words(add.requantization).to_vec()].concat()
        }
        Operation::Multiply { product, .. } => [
            [product.left_zero_point.into(), product.right_zero_point.into()],
            scale_words(product.requantization),
        ]
        .concat(),
        Operation::Mixed(mixed) => mixed.constants()[0].to_vec(),
        Operation::LookUp(table) => byte_words(&table[..]),
        Operation::Softmax(softmax) => {
            [&scale_words(softmax.scale)[..], &[softmax.least_difference]].concat()
        }
        Operation::Global(Pooling::Sum { zero_points, scale }) => {
            [&[zero_points[0].into()][..], &scale_words(*scale)].concat()
        }
        Operation::Pool(_) | Operation::Global(_) | Operation::Concatenate(_) => Vec::new(),
    }
}

/// The bytes of a layer's constants.
pub fn constant_bytes(layer: &Layer) -> usize {
    4 * (words(layer).len() + weight_words(layer, false).len())
}

/// A layer's kind, its record's `detail`, and its output's zero point and limits.
fn describe(layer: &Layer) -> (Kind, usize, [i8; 3]) {
    let full = |zero_point| [zero_point, i8::MIN, i8::MAX];
    let output = layer.filter().map_or(full(0), |filter| filter.output.to_array());
    match &layer.operation {
        Operation::Convolution { groups, paired: false, .. } => {
            (Kind::Convolution, *groups, output)
        }
        Operation::Convolution { groups, .. } => (Kind::BlockedConvolution, *groups, output),
        Operation::Expanded { expansion, .. } => {
            let kind = match expansion {
                Expansion::Winograd => Kind::WinogradConvolution,
                Expansion::Spaced { .. } => Kind::SpacedConvolution,
                Expansion::Fitted => Kind::FittedConvolution,
            };
            (kind, 1, output)
        }
        Operation::Depthwise(_) => (Kind::Depthwise, layer.input_channels, output),
        Operation::Transposed(_) => (Kind::Transposed, 1, output),
        Operation::Linear { weight_offset, paired: false, .. } => {
            (Kind::Linear, *weight_offset as usize, output)
        }
        Operation::Linear { .. } => (Kind::PairedLinear, 0, output),
        Operation::Crossed(filter) => {
            (Kind::CrossedLinear, crossing::one_scale(filter).is_none().into(), output)
        }
        Operation::Pool(Pooling::Average) => (Kind::AveragePool, 0, output),
        Operation::Pool(Pooling::Maximum(range)) => (Kind::MaxPool, 0, range.to_array()),
        Operation::Global(Pooling::Average) => (Kind::GlobalAverage, 0, output),
        Operation::Global(Pooling::Maximum(range)) => (Kind::GlobalMax, 0, range.to_array()),
        Operation::Pool(Pooling::Sum { zero_points, .. })
        | Operation::Global(Pooling::Sum { zero_points, .. }) => {
            (Kind::GlobalSum, 0, full(zero_points[1]))
        }
        Operation::Add { add, period } => (Kind::Add, period.unwrap_or(0), add.output.to_array()),
        Operation::Multiply { product, period } => {
            (Kind::Multiply, period.unwrap_or(0), full(product.output_zero_point))
        }
        Operation::LookUp(_) => (Kind::LookUp, 0, output),
        Operation::Concatenate(_) => (Kind::Concatenate, 0, output),
        Operation::Softmax(_) => (Kind::Softmax, 0, output),
        Operation::Mixed(mixed) => (mixed.kind, mixed.detail, [0; 3]),
    }
}

impl Constants {
    pub fn words(&self) -> &[i32] {
        &self.words
    }

    fn add(&mut self, words: Vec<i32>) -> u32 {
        *self.offsets.entry(words).or_insert_with_key(|words| {
            self.words.extend(words);
            (self.words.len() - words.len()) as u32
        })
    }

    /// Of a convolution in blocks, the `kind` is still to be narrowed down by its scales.
    fn add_layer(&mut self, layer: &Layer, kind: Kind) -> Stored {
        let (kind, head) = match &layer.operation {
            Operation::Convolution { filter, groups, paired: true } => {
                let (scaling, heads) = blocks::heads(filter, *groups);
                (Kind::in_blocks(scaling), heads)
            }
            _ => (kind, words(layer)),
        };
        let weights = weight_words(layer, kind == Kind::ColumnConvolution);
        let whole = [&head[..], &weights].concat();
        match self.weights.get(&weights) {
            Some(&start) if weights.len() > 1 && !self.offsets.contains_key(&whole) => {
                let start = self.add([head, vec![start as i32]].concat());
                Stored { kind, start, shared: LayerRecord::SHARES_WEIGHTS }
            }
            _ => {
                let start = self.add(whole);
                self.weights.entry(weights).or_insert(start + head.len() as u32);
                Stored { kind, start, shared: 0 }
            }
        }
    }

    /// Stores a layer's constants, with the weights of a convolution perhaps `by_columns`. Returns its
    /// record, or one for each piece of a concatenation, without the places of its tensors.
    pub fn encode(&mut self, layer: &Layer, by_columns: bool) -> Vec<LayerRecord> {
        let (kind, detail, output) = describe(layer);
        let kind = if by_columns { Kind::ColumnConvolution } else { kind };
        let Stored { kind, start: constants, shared } = match layer.filter() {
            Some(filter) => {
                let key = (Arc::as_ptr(filter), kind as u8, pair_layout(layer));
                let known = self.filters.get(&key).map(|it| it.0);
                let place = known.unwrap_or_else(|| self.add_layer(layer, kind));
                self.filters.insert(key, (place, filter.clone()));
                place
            }
            None => self.add_layer(layer, kind),
        };
        let is_regular = layer.filter().is_some_and(|filter| filter.is_regular());
        let record = LayerRecord {
            flags: shared | if is_regular { LayerRecord::REGULAR } else { 0 },
            input_zero_point: layer.filter().map_or(0, |filter| filter.input_zero_point),
            output,
            constants,
            ..layer.record(kind, detail)
        };
        let Operation::Concatenate(widths) = &layer.operation else { return vec![record] };
        let mut end = 0;
        let piece = |&width: &usize| {
            end += width;
            LayerRecord { input_channels: width as u32, detail: (end - width) as i32, ..record }
        };
        widths.iter().map(piece).collect()
    }
}
