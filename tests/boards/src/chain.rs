//! The layers of chains, in two bands of rows and any scratch, against the references of the stock
//! ones. The records are written here from `docs/format.md`, without the compiler.

use core::ops::Range;

use bytemuck::{Zeroable, bytes_of, cast_slice, cast_slice_mut};
use fastrand::Rng;
use rushlight_kernels::chain::{
    Banks, Chain, Header, KernelSet, Kind, LayerRecord, MoveRecord, OFFSET_BITS, StepRecord,
};
use rushlight_kernels::quantized::{
    Axis, BlockScaling, Convolution, Filter, OutputRange, Requantization, Travel, Window,
};

use rushlight_kernels::{Error, Isa, Result};

use crate::fence::{CAPACITY, Fences};
use crate::words::Words;
use crate::{convolution, linear, random};

static KERNELS: KernelSet = KernelSet::of(u32::MAX);

pub fn fenced_copy<T: bytemuck::Pod>(fences: &mut Fences, items: &[T]) -> &'static mut [T] {
    let mut items = items.iter();
    fences.buffer(items.len(), || *items.next().unwrap())
}

pub fn record(
    kind: Kind,
    axes: [Travel; 2],
    channels: [usize; 2],
    range: OutputRange,
) -> LayerRecord {
    let [rows, columns] = axes.map(|it| {
        [it.input, it.output, it.kernel, it.stride, it.dilation, it.padding].map(|it| it as u16)
    });
    let [input_channels, output_channels] = channels.map(|count| count as u32);
    let (kind, output) = (kind as u8, range.to_array());
    LayerRecord {
        kind,
        rows,
        columns,
        input_channels,
        output_channels,
        output,
        ..Zeroable::zeroed()
    }
}

pub fn pointwise(size: usize) -> Travel {
    Travel { input: size, output: size, ..*Axis::SINGLE }
}

/// A chain of one step, whose input, output and scratch each fill a bank.
pub fn table(layer: &LayerRecord, rows: &Range<usize>, scratch_bytes: usize) -> [i32; 24] {
    let step = StepRecord {
        layer: 0,
        rows: rows.len() as u16,
        first_row: rows.start as u16,
        scratch_words: (scratch_bytes / 4) as u16,
        input: 0,
        output: 1 << OFFSET_BITS,
        extra: 2 << OFFSET_BITS,
    };
    let (header, mut table) = (Header { layers: 1, ..Zeroable::zeroed() }, [0; _]);
    let bytes = [bytes_of(&header), bytes_of(layer), bytes_of(&step)].into_iter().flatten();
    cast_slice_mut::<_, u8>(&mut table).iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    table
}

pub fn run_step(table: &[i32], constants: &[i32], buffers: [&mut [u8]; 3]) -> Result<()> {
    let mut banks = Banks::default();
    buffers.into_iter().for_each(|buffer| banks.push(buffer));
    let next = Chain::new(table, constants).unwrap().run(0, 1, &KERNELS, &mut banks, &mut []);
    next.map(|next| assert_eq!(next, None))
}

fn two_bands(random: &mut Rng, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let split = random.usize(..rows);
    [0..split, split..rows].into_iter().filter(|rows| !rows.is_empty())
}

/// Runs a layer in two bands, each with buffers of its own, and returns the whole output.
pub fn run(
    (random, fences): (&mut Rng, &mut Fences),
    layer: &LayerRecord,
    words: &Words,
    input: &[i8],
) -> &'static [i8] {
    let (constants, window) = (fenced_copy(fences, words.all()), layer.window());
    let (rows, columns) = window.map(|it| (it.rows, it.columns)).unwrap();
    let input_row = columns.input * layer.input_channels as usize * layer.widths()[0];
    let output_row = columns.output * layer.output_channels as usize * layer.widths()[1];
    let whole = fences.unfenced(|it| it.buffer(rows.output * output_row, || 0));
    for band in two_bands(random, rows.output) {
        let read = rows.band(band.clone()).unwrap().0;
        let input = fenced_copy(fences, &input[read.start * input_row..read.end * input_row]);
        let output = fences.buffer(band.len() * output_row, || 0x55i8);

        let mut sizes = Banks::default();
        [input.len(), output.len(), 0].into_iter().for_each(|len| sizes.push_size(len));
        let bare = table(layer, &band, 0);
        let least = Chain::new(&bare, constants).unwrap().check(&KERNELS, &mut sizes, Isa::NATIVE);
        let more = [0, 4 * random.usize(..100), 4 * random.usize(..2000)][random.usize(..3)];
        let scratch = fences.scratch((least.unwrap() + more).min(CAPACITY));

        // With too little scratch, a loop has to fail or to write all of its output.
        let short = if random.u8(..4) == 0 {
            random.usize(..=scratch.len() / 4) * 4
        } else {
            scratch.len()
        };
        let mut run = |bytes: usize| {
            let buffers = [cast_slice_mut(input), cast_slice_mut(output), &mut scratch[..bytes]];
            run_step(&table(layer, &band, bytes), constants, buffers)
        };
        if let Err(error) = run(short) {
            assert!(error == Error::ScratchTooSmall && short < least.unwrap());
            run(least.unwrap()).unwrap();
        }
        whole[band.start * output_row..][..output.len()].copy_from_slice(output);
    }
    whole
}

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

fn convolve(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let case = fences.unfenced(|it| convolution::Case::draw(random, it, kind == Kind::Depthwise));
    convolve_case(random, fences, kind, case);
}

fn convolve_case(random: &mut Rng, fences: &mut Fences, kind: Kind, mut case: convolution::Case) {
    let (scaling, is_blocked) = (kind.block_scaling(), kind.block_scaling().is_some());
    let (is_paired, is_depthwise) =
        (is_blocked || kind == Kind::PairedConvolution, kind == Kind::Depthwise);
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
    let zero_point = if is_depthwise { 0 } else { filter.input_zero_point.into() };
    words.folded_bias(filter.bias, filter.weights, depth, zero_point);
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
    let channels = [shape.input_channels, shape.output_channels];
    let layer = LayerRecord {
        flags: if filter.is_regular { LayerRecord::REGULAR } else { 0 },
        input_zero_point: filter.input_zero_point,
        detail: shape.groups as i32,
        ..record(kind, [rows, columns], channels, filter.output)
    };
    case.check(run((random, fences), &layer, &words, case.input));
}

pub fn convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::Convolution);
}

pub fn paired_convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::PairedConvolution);
}

pub fn blocked_convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::BlockedConvolution);
}

pub fn rectified_convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::RectifiedConvolution);
}

pub fn shifted_convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::ShiftedConvolution);
}

pub fn column_convolution(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::ColumnConvolution);
}

pub fn depthwise(random: &mut Rng, fences: &mut Fences) {
    convolve(random, fences, Kind::Depthwise);
}

/// First layers and pointwise ones of whole blocks of channels, whose low bands have loops of their own.
pub fn short_windows(random: &mut Rng, fences: &mut Fences) {
    let case = fences.unfenced(|it| convolution::Case::draw_short(random, it));
    convolve_case(random, fences, Kind::Convolution, case);
}

/// Depthwise layers whose bands each lie in one buffer with the rows that they read.
pub fn overlapping_depthwise(random: &mut Rng, fences: &mut Fences) {
    let is_wanted = |shape: &Convolution| {
        let columns = shape.window.columns;
        shape.output_channels == shape.input_channels
            && (2..=columns.input).contains(&columns.output)
    };
    let case = fences.unfenced(|it| convolution::Case::draw_if(random, it, true, is_wanted));
    let (Window { rows, columns }, filter) = (case.shape.window, case.filter);
    let (channels, mut words) = (case.shape.input_channels, Words::new(fences));
    words.extend((0..channels).map(|channel| filter.bias.map_or(0, |bias| bias[channel])));
    words.extend(filter.multipliers.iter().chain(filter.shifts).copied());
    words.bytes(filter.weights);
    let constants = fenced_copy(fences, words.all());
    let layer = &LayerRecord {
        flags: LayerRecord::OVERLAPS_INPUT,
        input_zero_point: filter.input_zero_point,
        detail: channels as i32,
        ..record(Kind::Depthwise, [*rows, *columns], [channels; 2], filter.output)
    };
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

pub fn linear(random: &mut Rng, fences: &mut Fences) {
    let mut case = fences.unfenced(|it| linear::Case::draw(random, it));
    let (layer, mut words) = (&mut case.layer, Words::new(fences));
    let is_paired = random.bool() && layer.outputs >= 2 && layer.weights.len() <= CAPACITY / 8;
    if is_paired {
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
    let kind = if is_paired { Kind::PairedLinear } else { Kind::Linear };
    let (axes, channels) = ([case.rows, 1].map(pointwise), [layer.inputs, layer.outputs]);
    let layer =
        LayerRecord { detail: layer.weight_offset, ..record(kind, axes, channels, layer.output) };
    case.check(run((random, fences), &layer, &words, case.input));
}

pub fn moves(random: &mut Rng, fences: &mut Fences) {
    let (len, distance) = (random.usize(..150), random.usize(..200) >> random.u32(..8));
    let (from, to) = if random.bool() { (0, distance) } else { (distance, 0) };
    let bank = fences.buffer(len + distance, || random.u8(..));
    let expected = fenced_copy(fences, bank);
    expected.copy_within(from..from + len, to);
    let record =
        MoveRecord { mark: MoveRecord::MARK, len: len as u16, from: from as u32, to: to as u32 };
    let mut table = [0; 7];
    table[4..].copy_from_slice(cast_slice(&[record]));
    run_step(&table, &[], [bank, &mut [], &mut []]).unwrap();
    assert_eq!(bank, expected, "{record:?}");
}

pub fn global_pool(random: &mut Rng, fences: &mut Fences) {
    let [rows, columns, channels] = [12, 30, 40].map(|most| random.usize(1..=most));
    let (averages, row) = (random.bool(), columns * channels);
    // A constant image gives the largest sums.
    let constant = (random.u8(..6) == 0).then(|| random::value(random));
    let input: &[i8] = fences
        .unfenced(|it| it.buffer(rows * row, || constant.unwrap_or_else(|| random::value(random))));
    let kind = if averages { Kind::GlobalAverage } else { Kind::GlobalMax };
    let full = OutputRange::new(0, -128, 127).unwrap();
    let layer = record(kind, [rows, columns].map(pointwise), [channels; 2], full);
    let (output, scratch) = (fences.buffer(channels, || 0x55u8), fences.scratch(4 * channels));
    for band in two_bands(random, rows) {
        let input = fenced_copy(fences, cast_slice(&input[band.start * row..band.end * row]));
        run_step(&table(&layer, &band, scratch.len()), &[], [input, output, scratch]).unwrap();
    }
    for (channel, &value) in output.iter().enumerate() {
        let values = input[channel..].iter().step_by(channels).map(|&value| i32::from(value));
        let (sum, count) = (values.clone().sum::<i32>(), (rows * columns) as i32);
        let mean = (sum + sum.signum() * (count / 2)) / count;
        let expected = if averages { mean } else { values.max().unwrap() };
        assert_eq!(i32::from(value as i8), expected, "channel {channel} of {layer:?}");
    }
}
