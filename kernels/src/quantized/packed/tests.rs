//! `tests/boards` compares packed layers with a reference. These tests damage their words.

use super::*;
use crate::Isa;
use crate::quantized::{Convolution, Filter, Linear, Requantization};

const WEIGHTS: [i8; 16] = [1, -2, 3, 4, -128, 127, 7, -8, 9, 10, -11, 12, 13, 0, 15, -16];
const INPUT: [i8; 18] = [5, -9, 127, -128, 0, 3, 44, -70, 8, 1, 2, -3, 90, 17, -60, 6, 7, 8];

/// Cuts the words short and overwrites each with extreme values: nothing panics.
fn damage(pack: impl FnOnce(Sink) -> Option<()>, run: impl Fn(&[i32], &mut [u8]) -> Result<()>) {
    let (mut words, mut scratch) = (Vec::new(), [0u32; 256]);
    let scratch = bytemuck::cast_slice_mut(&mut scratch);
    pack(&mut |word| words.push(word)).unwrap();
    assert_eq!(run(&words, scratch), Ok(()));
    for at in 0..words.len() {
        assert!(run(&words[..at], scratch).is_err(), "{at} of {} words", words.len());
        for word in [0, 1, 2, 5, -1, 1 << 16, 1 << 24, i32::MIN, i32::MAX] {
            let mut words = words.clone();
            words[at] = word;
            let _ = run(&words, scratch);
        }
    }
}

fn layer() -> (Convolution, Filter<'static>) {
    let axis = Axis::new(3, 2, 1, 1, [1, 0]).unwrap();
    let window = Window { rows: axis, columns: axis };
    let filter = Filter {
        weights: &WEIGHTS,
        bias: None,
        multipliers: &[1 << 30; 4],
        shifts: &[-4; 4],
        input_offset: 3,
        output: OutputRange::new(-5, -100, 100).unwrap(),
    };
    (Convolution { window, input_channels: 2, output_channels: 4, groups: 2 }, filter)
}

#[test]
fn a_convolution_survives_any_word() {
    let (shape, filter) = layer();
    damage(
        |sink| PackedConvolution::pack(&shape, &filter, false, sink),
        |words, scratch| {
            let layer = PackedConvolution::read(words)?;
            layer.scratch_bytes(Isa::Dsp).and(layer.run(&INPUT, &mut [0; 36], scratch))
        },
    );
}

#[test]
fn a_depthwise_convolution_survives_any_word() {
    let (shape, filter) = layer();
    damage(
        |sink| PackedDepthwise::pack(&shape, &filter, sink),
        |words, scratch| {
            let layer = PackedDepthwise::read(words)?;
            layer.scratch_bytes(Isa::Dsp).and(layer.run(&INPUT, &mut [0; 36], scratch))
        },
    );
}

#[test]
fn a_linear_layer_survives_any_word() {
    let layer = Linear {
        inputs: 2,
        outputs: 8,
        weights: &WEIGHTS,
        bias: None,
        input_offset: 7,
        weight_offset: -2,
        requantization: Requantization { multiplier: 1 << 30, shift: -3 },
        output: OutputRange::new(-7, -100, 100).unwrap(),
    };
    damage(
        |sink| PackedLinear::pack(&layer, sink),
        |words, scratch| PackedLinear::read(words)?.run(&INPUT[..4], &mut [0; 16], scratch),
    );
}
