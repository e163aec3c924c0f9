//! Folded layers equal the stock ones, and survive damage to their words.

use super::*;
use crate::Isa;
use crate::quantized::{
    Axis, Convolution, Filter, Linear, OutputRange, Requantization, Window, convolve, linear,
};

fn layer(inputs: usize, weights: &[i8]) -> Linear<'_> {
    Linear {
        inputs,
        outputs: weights.len() / inputs,
        weights,
        bias: None,
        input_offset: 7,
        weight_offset: -2,
        requantization: Requantization { multiplier: 1 << 30, shift: -3 },
        output: OutputRange::new(-7, -100, 100).unwrap(),
    }
}

fn run(words: &[i32], input: &[i8], output: &mut [i8]) -> Result<()> {
    let chain = LinearChain::read(words)?;
    let mut scratch = vec![0u32; chain.scratch_bytes(2, Isa::NATIVE)? / 4];
    chain.run(input, output, bytemuck::cast_slice_mut(&mut scratch))
}

#[test]
fn a_convolution_equals_the_stock_one_and_survives_any_word() {
    type Folded<'a> = FoldedConvolution<'a, false>;
    let filter = Filter {
        weights: &[1, -2, 3, 4, 5, -6],
        bias: Some(&[100, -50]),
        multipliers: &[1 << 30, 3 << 29],
        shifts: &[-2, -3],
        input_offset: 5,
        output: OutputRange::new(-7, -100, 100).unwrap(),
    };
    let (input, mut scratch) = ([10, -20, 30, 40], [0u32; 2048]);
    let scratch = bytemuck::cast_slice_mut(&mut scratch);
    let rows = Axis::new(1, 1, 1, 1, [0, 0]).unwrap();
    let window = Window { rows, columns: Axis::new(4, 3, 2, 1, [1, 0]).unwrap() };
    let shape = Convolution { window, input_channels: 1, output_channels: 2, groups: 1 };
    let (mut expected, mut output) = ([0; 4], [0; 4]);
    convolve(&shape, &filter, &input, &mut expected, scratch).unwrap();

    let mut run = |words: &[i32]| {
        let layer = Folded::read(words)?;
        layer.run(&layer.shape([1, 4, 1])?, &input, &mut output, scratch).map(|()| output)
    };
    let words: Vec<_> =
        Folded::write(false, [2, 1, 3, 1], [1, 2, 1, 1, 0, 1, 0, 0], &filter).collect();
    assert_eq!(run(&words), Ok(expected));
    damage(&words, |words| run(words).map(drop));
}

/// Every prefix of `words` is refused, and no other value of a word panics.
fn damage(words: &[i32], mut run: impl FnMut(&[i32]) -> Result<()>) {
    for at in 0..words.len() {
        assert_eq!(run(&words[..at]), Err(Error::ShapeMismatch));
        for word in [0, 1, 5, -1, i32::MIN, i32::MAX] {
            let mut words = words.to_vec();
            words[at] = word;
            let _ = run(&words);
        }
    }
}

#[test]
fn a_chain_equals_its_layers_and_survives_any_word() {
    let layers = [layer(2, &[1, -2, 3, 4, 5, -6]), layer(3, &[9, -8, 7])];
    let (input, mut between, mut expected) = ([10, -20, 30, 40], [0; 6], [0; 2]);
    let mut scratch = [0u32; 64];
    let scratch = bytemuck::cast_slice_mut(&mut scratch);
    linear(&layers[0], &input, &mut between, scratch).unwrap();
    linear(&layers[1], &between, &mut expected, scratch).unwrap();

    let (words, mut output): (Vec<_>, _) = (LinearChain::write(&layers).collect(), [0; 2]);
    run(&words, &input, &mut output).unwrap();
    assert_eq!(output, expected);
    damage(&words, |words| run(words, &input, &mut output));
}
