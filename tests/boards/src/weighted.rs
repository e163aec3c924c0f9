//! The layers of chains whose weights are plain bytes, pairs or blocks.

use bytemuck::cast_slice_mut;
use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::chain::{Banks, Chain, Kind, LayerRecord, StepRecord};
use rushlight_kernels::kernel::blocked::BlockScaling;
use rushlight_kernels::kernel::depthwise::sliding_stride;
use rushlight_kernels::quantized::scratch::helium::{RowTile, has_whole_vectors};
use rushlight_kernels::quantized::scratch::{direct, gathered, tiled};
use rushlight_kernels::quantized::{Convolution, Filter, OutputRange, Requantization, Window};

use crate::chain::{KERNELS, fenced_copy, pointwise, record, run, run_step, table, two_bands};
use crate::fence::{CAPACITY, Fences};
use crate::words::Words;
use crate::{convolution, linear};

/// The nearest scale that the quickest loops take.
pub fn regular(scale: Requantization) -> Requantization {
    Requantization { multiplier: scale.multiplier.max(1 << 30), shift: scale.shift.min(-2) }
}

pub fn make_regular(filter: &mut Filter<'static>, fences: &mut Fences) {
    let [multipliers, shifts] =
        [filter.multipliers, filter.shifts].map(|all| fences.unfenced(|it| fenced_copy(it, all)));
    for (multiplier, shift) in multipliers.iter_mut().zip(&mut *shifts) {
        let scale = regular(Requantization { multiplier: *multiplier, shift: *shift });
        (*multiplier, *shift) = (scale.multiplier, scale.shift);
    }
    (filter.multipliers, filter.shifts, filter.is_regular) = (multipliers, shifts, true);
}

/// Brings a filter within the bounds of rectified or shifted scales.
fn make_bounded(filter: &mut Filter<'static>, scaling: BlockScaling, fences: &mut Fences) {
    let [multipliers, shifts] =
        [filter.multipliers, filter.shifts].map(|all| fences.unfenced(|it| fenced_copy(it, all)));
    let mut bias = filter.bias.map(|all| fences.unfenced(|it| fenced_copy(it, all)));
    for (channel, weights) in filter.weights.chunks(filter.weights.len() / shifts.len()).enumerate()
    {
        let products = 255 * weights.iter().map(|&it| i32::from(it).abs()).sum::<i32>();
        let shift = &mut shifts[channel];
        if scaling == BlockScaling::Rectified {
            (multipliers[channel], *shift) =
                (multipliers[channel].max(1 << 28), (*shift).clamp(-24, -1));
        }
        *shift = (*shift).min(products.leading_zeros() as i32 - 3);
        let room = (1 << 29 >> (*shift).max(0)) - products;
        bias.iter_mut().for_each(|bias| bias[channel] = bias[channel].clamp(-room, room));
    }
    (filter.multipliers, filter.shifts, filter.bias) = (multipliers, shifts, bias.map(|it| &*it));
    if scaling == BlockScaling::Rectified {
        let [zero_point, min, max] = filter.output.to_array().map(i32::from);
        filter.output = OutputRange::new(zero_point.min(min), min, max).unwrap();
    }
}

/// Makes the sums small, so that large scales and short multipliers leave the outputs unsaturated.
fn make_faint(filter: &mut Filter<'static>, random: &mut Rng, fences: &mut Fences) {
    let (channels, is_mostly_regular) = (filter.shifts.len(), random.bool());
    filter.weights = fences.buffer(filter.weights.len(), || random.i8(-1..=1));
    filter.bias = Some(fences.buffer(channels, || random.i32(-100..100)));
    let (multipliers, shifts) = (fences.buffer(channels, || 0), fences.buffer(channels, || 0));
    for (multiplier, shift) in multipliers.iter_mut().zip(&mut *shifts) {
        let whole = if random.bool() { 1 << 30 } else { random.i32(1 << 30..) };
        *shift = if is_mostly_regular && random.u8(..5) != 0 { -2 } else { random.i32(-1..=9) };
        *multiplier = whole >> random.i32(0..=*shift + 2);
    }
    (filter.multipliers, filter.shifts) = (multipliers, shifts);
}

/// Whether a kernel takes a layer in whichever two bands.
fn takes(kind: Kind, whole: &Convolution) -> bool {
    let (channels, all) = ([whole.input_channels, whole.output_channels], whole.window.rows.output);
    let takes_band = |shape: &Convolution| match kind {
        Kind::PointwiseConvolution => {
            let Window { rows, columns } = whole.window;
            rows.is_pointwise()
                && columns.is_pointwise()
                && shape.groups == 1
                && has_whole_vectors(channels)
        }
        Kind::PixelConvolution => direct::takes_pixels(shape, true),
        Kind::SpreadConvolution => RowTile::spread(shape).is_some(),
        Kind::IndirectConvolution => RowTile::indirect(shape).is_some(),
        Kind::SlidingDepthwise | Kind::IrregularSlidingDepthwise => {
            sliding_stride(shape) == Some(1)
        }
        Kind::StridedDepthwise | Kind::IrregularStridedDepthwise => {
            sliding_stride(shape) == Some(2)
        }
        Kind::PixelDepthwise => channels[0] >= 4 && channels[0] == channels[1],
        Kind::TiledDepthwise => tiled::slides(shape),
        Kind::GatheredDepthwise => gathered::least_bytes(shape, false).is_some(),
        Kind::OverlappingDepthwise => gathered::least_bytes(shape, true).is_some(),
        _ => true,
    };
    let mut bands = (0..all).flat_map(|split| [split..all, 0..split + 1]);
    bands.all(|rows| {
        takes_band(&Convolution { window: whole.window.band(rows).unwrap().1, ..*whole })
    })
}

pub fn dense(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let is_wanted = |shape: &Convolution| takes(kind, shape);
    let is_short = match kind {
        Kind::PointwiseConvolution => true,
        Kind::Convolution | Kind::StripConvolution | Kind::SpreadConvolution => random.u8(..3) == 0,
        _ => false,
    };
    let mut case = fences.unfenced(|it| match is_short {
        true => convolution::Case::draw_short(random, it, is_wanted),
        false => convolution::Case::draw_if(random, it, false, is_wanted),
    });
    let scaling = match kind {
        Kind::BlockedConvolution => Some(BlockScaling::Regular),
        Kind::RectifiedConvolution => Some(BlockScaling::Rectified),
        Kind::ShiftedConvolution => Some(BlockScaling::Shifted),
        _ => None,
    };
    let is_blocked = scaling.is_some();
    let is_paired = is_blocked || kind == Kind::PairedConvolution;
    if let Some(scaling @ (BlockScaling::Rectified | BlockScaling::Shifted)) = scaling {
        make_bounded(&mut case.filter, scaling, fences);
    } else if is_paired || random.bool() {
        make_regular(&mut case.filter, fences);
    }
    let (shape, filter, mut words) = (case.shape, case.filter, Words::new(fences));
    let (depth, each) = (shape.depth(), shape.output_channels / shape.groups);
    if is_paired && (each < 2 || filter.weights.len() > CAPACITY / 8) {
        return;
    }
    words.folded_bias(filter.bias, filter.weights, depth, filter.input_zero_point.into());
    words.extend(filter.multipliers.iter().chain(filter.shifts).copied());
    if scaling.is_some_and(|it| words.scale_blocks(it, filter.output.to_array()[0]).is_none()) {
        return;
    }
    let (rows, columns) = (*shape.window.rows, *shape.window.columns);
    let taps = rows.kernel * columns.kernel;
    if is_paired {
        // An image of one column is a signal, whose rows are a window's columns.
        let is_signal = columns.input == 1 && columns.is_pointwise();
        let across = if is_signal { rows } else { columns };
        let together = if across.dilation == 1 && shape.groups == 1 { across.kernel } else { 1 };
        let lay_out = if is_blocked { Words::blocks } else { Words::pairs };
        lay_out(
            &mut words,
            filter.weights,
            depth,
            each,
            together * shape.input_channels / shape.groups,
        );
    } else if kind == Kind::ColumnConvolution {
        let (inputs, mut all) = (shape.input_channels / shape.groups, filter.weights.iter());
        let stored: &mut [i8] = cast_slice_mut(words.take(all.len().div_ceil(4)));
        for (tap, channel) in (0..all.len() / inputs).map(|at| (at % taps, at / taps)) {
            let tap = tap % columns.kernel * rows.kernel + tap / columns.kernel;
            stored[channel * depth + tap * inputs..][..inputs].fill_with(|| *all.next().unwrap());
        }
    } else {
        words.bytes(filter.weights);
    }
    case.check(run((random, fences), &record_of(&case, kind), &words, case.input));
}

fn record_of(
    convolution::Case { shape, filter, .. }: &convolution::Case,
    kind: Kind,
) -> LayerRecord {
    let travels = [*shape.window.rows, *shape.window.columns];
    LayerRecord {
        flags: if filter.is_regular { LayerRecord::REGULAR } else { 0 },
        input_zero_point: filter.input_zero_point,
        detail: shape.groups as i32,
        ..record(kind, travels, [shape.input_channels, shape.output_channels], filter.output)
    }
}

fn depthwise_constants(case: &convolution::Case, fences: &mut Fences) -> Words {
    let (filter, mut words) = (case.filter, Words::new(fences));
    words.folded_bias(filter.bias, filter.weights, case.shape.depth(), 0);
    words.extend(filter.multipliers.iter().chain(filter.shifts).copied());
    words.bytes(filter.weights);
    words
}

pub fn depthwise(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    // The planes have a way of their own for each of these sorts.
    let (sort, shared) = match kind {
        Kind::PlaneDepthwise => (random.u8(2..5), 1),
        Kind::PlaneDepthwiseBy3 => (random.u8(1..5), 3),
        Kind::PlaneDepthwiseBy4 => (4 * (random.u8(..4) / 3), 4),
        Kind::PlaneDepthwiseBy5 => (random.u8(1..5), 5),
        _ => (4, 1),
    };
    let is_wanted = |shape @ &Convolution { window, input_channels, .. }: &Convolution| match sort {
        0 => input_channels == 1 && window.columns.kernel.is_multiple_of(4),
        1 => window.rows.inside().len() >= 4 && window.rows.kernel == shared,
        2 => window.columns.inside().len() >= 4 && window.columns.kernel.is_multiple_of(shared),
        3 => window.rows.output * window.columns.output <= 9,
        _ => takes(kind, shape),
    };
    let mut case = fences.unfenced(|it| convolution::Case::draw_if(random, it, true, is_wanted));
    let must_be_regular = matches!(kind, Kind::SlidingDepthwise | Kind::StridedDepthwise);
    match if must_be_regular { 0 } else { random.u8(..3) } {
        0 => make_regular(&mut case.filter, fences),
        1 => {}
        _ => fences.unfenced(|it| make_faint(&mut case.filter, random, it)),
    }
    let words = depthwise_constants(&case, fences);
    case.check(run((random, fences), &record_of(&case, kind), &words, case.input));
}

/// Depthwise layers whose bands each lie in one buffer with the rows that they read.
pub fn overlapping(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    // Such a kernel also takes steps whose output lies apart.
    if random.u8(..3) == 0 {
        return depthwise(random, fences, kind);
    }
    let is_wanted = |shape: &Convolution| {
        let columns = shape.window.columns;
        shape.output_channels == shape.input_channels
            && (2..=columns.input).contains(&columns.output)
            && takes(kind, shape)
    };
    let case = fences.unfenced(|it| convolution::Case::draw_if(random, it, true, is_wanted));
    let (Window { rows, columns }, channels) = (case.shape.window, case.shape.input_channels);
    let words = depthwise_constants(&case, fences);
    let constants = fenced_copy(fences, words.all());
    let layer = &LayerRecord { flags: LayerRecord::OVERLAPS_INPUT, ..record_of(&case, kind) };
    let [input_row, output_row] = [columns.input, columns.output].map(|it| it * channels);
    let whole = fences.unfenced(|it| it.buffer(rows.output * output_row, || 0));
    for band in two_bands(random, rows.output) {
        let (read, travel) = rows.band(band.clone()).unwrap();
        let (lead, outputs) = (travel.padding * input_row, band.len() * output_row);
        let input = &case.input[read.start * input_row..read.end * input_row];
        let len = outputs.max(lead + input.len());
        if len.max(output_row + 4096) > CAPACITY {
            return;
        }
        let image = fences.buffer(len, || 0x55i8);
        image[lead..][..input.len()].copy_from_slice(input);
        let table = |scratch_bytes| {
            let mut table = table(layer, &band, scratch_bytes);
            let step: &mut StepRecord = &mut cast_slice_mut(&mut table[19..])[0];
            (step.input, step.output) = (lead as u32, 0);
            table
        };
        let mut sizes = Banks::default();
        sizes.push_size(len);
        let least =
            Chain::new(&table(0), constants).unwrap().check(&KERNELS, &mut sizes, Isa::NATIVE);
        let more = [0, 4 * random.usize(..400), 4 * random.usize(..2000)][random.usize(..3)];
        let scratch = fences.scratch((least.unwrap() + more).min(CAPACITY));
        run_step(&table(scratch.len()), constants, [cast_slice_mut(image), &mut [], scratch])
            .unwrap();
        whole[band.start * output_row..][..outputs].copy_from_slice(&image[..outputs]);
        // The rows that a later band reads are still there.
        let done = (band.len() * rows.stride).saturating_sub(travel.padding) * input_row;
        let done = done.min(input.len());
        assert!(image[lead + done..lead + input.len()] == input[done..]);
    }
    case.check(whole);
}

pub fn linear(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let mut case = fences.unfenced(|it| linear::Case::draw(random, it));
    let (layer, mut words) = (&mut case.layer, Words::new(fences));
    let is_paired = kind == Kind::PairedLinear;
    if is_paired && (layer.outputs < 2 || layer.weights.len() > CAPACITY / 8) {
        return;
    } else if is_paired {
        (layer.requantization, layer.weight_offset) = (regular(layer.requantization), 0);
    }
    words.extend([layer.requantization.multiplier, layer.requantization.shift]);
    words.folded_bias(layer.bias, layer.weights, layer.inputs, -layer.input_offset);
    let product = layer.inputs as i32 * layer.input_offset * layer.weight_offset;
    words.all_mut()[2..].iter_mut().for_each(|bias| *bias = bias.wrapping_add(product));
    match is_paired {
        true => words.pairs(layer.weights, layer.inputs, layer.outputs, layer.inputs),
        false => words.bytes(layer.weights),
    }
    let (axes, channels) = ([case.rows, 1].map(pointwise), [layer.inputs, layer.outputs]);
    let layer =
        LayerRecord { detail: layer.weight_offset, ..record(kind, axes, channels, layer.output) };
    case.check(run((random, fences), &layer, &words, case.input));
}
