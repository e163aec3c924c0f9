//! The layers of chains, in two bands of rows and any scratch, against the references of the stock
//! ones. The records are written here from `docs/format.md`, without the compiler.

use core::ops::Range;

use bytemuck::{Zeroable, bytes_of, cast_slice, cast_slice_mut};
use fastrand::Rng;
use rushlight_kernels::chain::{
    Banks, Chain, Header, KernelSet, Kind, LayerRecord, MoveRecord, OFFSET_BITS, StepRecord,
};
use rushlight_kernels::quantized::{Axis, OutputRange, Travel};
use rushlight_kernels::{Error, Isa, Result};

use crate::fence::{CAPACITY, Fences};
use crate::random;
use crate::words::Words;

pub static KERNELS: KernelSet = KernelSet::of(Kind::ALL);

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

pub fn two_bands(random: &mut Rng, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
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

pub fn global_pool(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let [rows, columns, channels] = [12, 30, 40].map(|most| random.usize(1..=most));
    let (averages, row) = (kind == Kind::GlobalAverage, columns * channels);
    // A constant image gives the largest sums.
    let constant = (random.u8(..6) == 0).then(|| random::value(random));
    let input: &[i8] = fences
        .unfenced(|it| it.buffer(rows * row, || constant.unwrap_or_else(|| random::value(random))));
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
