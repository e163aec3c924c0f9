//! The layers that are packed for the DSP extension, against the references of the stock ones.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::quantized::{PackedConvolution, PackedDepthwise, PackedLinear};

use crate::fence::{CAPACITY, Fences};
use crate::{convolution, linear, transposed};

/// Cases that have been drawn, and those of them that could not be packed.
static COUNTS: [AtomicU32; 2] = [AtomicU32::new(0), AtomicU32::new(0)];

/// What `pack` writes, unless it refuses.
fn words(
    fences: &mut Fences,
    pack: impl Fn(&mut dyn FnMut(i32)) -> Option<()>,
) -> Option<&'static [i32]> {
    let mut count = 0;
    let packed = pack(&mut |_| count += 1).filter(|()| 4 * count <= CAPACITY);
    let drawn = COUNTS[0].fetch_add(1, Relaxed);
    let refused = COUNTS[1].fetch_add(packed.is_none().into(), Relaxed);
    assert!(drawn < 100 || 2 * refused < drawn, "most layers are not packed");
    packed?;
    let words = fences.buffer(count, || 0);
    let mut slots = words.iter_mut();
    pack(&mut |word| *slots.next().unwrap() = word).unwrap();
    Some(words)
}

fn convolve(fences: &mut Fences, words: &[i32], input: &[i8], output: &mut [i8]) {
    let layer = PackedConvolution::read(words).unwrap();
    layer.run(input, output, fences.scratch(layer.scratch_bytes(Isa::NATIVE).unwrap())).unwrap();
}

pub fn convolution(random: &mut Rng, fences: &mut Fences) {
    let depthwise = random.u8(..4) == 0;
    fences.spare_first();
    let case = convolution::Case::draw(random, fences, depthwise);
    let pack = |sink: &mut dyn FnMut(i32)| {
        PackedConvolution::pack(&case.shape, &case.filter, depthwise, sink)
    };
    if let Some(words) = words(fences, pack) {
        let output = case.output(fences);
        convolve(fences, words, case.input, output);
        case.check(output);
    }
}

pub fn transposed(random: &mut Rng, fences: &mut Fences) {
    fences.spare_first();
    let case = transposed::Case::draw(random, fences);
    let channels = [case.shape.input_channels, case.shape.output_channels];
    let pack = |sink: &mut dyn FnMut(i32)| {
        PackedConvolution::pack_transposed(case.spreads, channels, &case.filter, sink)
    };
    if let Some(words) = words(fences, pack) {
        let output = case.output(fences);
        convolve(fences, words, case.input, output);
        case.check(output);
    }
}

pub fn depthwise(random: &mut Rng, fences: &mut Fences) {
    fences.spare_first();
    let case = convolution::Case::draw(random, fences, true);
    if let Some(words) =
        words(fences, |sink| PackedDepthwise::pack(&case.shape, &case.filter, sink))
    {
        let (layer, output) = (PackedDepthwise::read(words).unwrap(), case.output(fences));
        let scratch = fences.scratch(layer.scratch_bytes(Isa::NATIVE).unwrap());
        layer.run(case.input, output, scratch).unwrap();
        case.check(output);
    }
}

pub fn linear(random: &mut Rng, fences: &mut Fences) {
    let case = linear::Case::draw(random, fences);
    if let Some(words) = words(fences, |sink| PackedLinear::pack(&case.layer, sink)) {
        let layer = PackedLinear::read(words).unwrap();
        let output = fences.buffer(case.rows * layer.outputs, || 0x55);
        layer.run(case.input, output, fences.scratch(layer.scratch_bytes(Isa::NATIVE))).unwrap();
        case.check(output);
    }
}
