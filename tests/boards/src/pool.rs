//! Average and maximum pooling.

use fastrand::Rng;
use rushlight_kernels::quantized::{self, Axis, OutputRange, Window};

use crate::fence::{CAPACITY, Fences};
use crate::random;

/// An axis, and the inputs that each of its outputs reads.
fn axis(
    random: &mut Rng,
    most: usize,
    dilates: bool,
) -> (Axis, impl Fn(usize) -> [Option<usize>; 64] + use<>) {
    loop {
        let (input, kernel) = (random.usize(1..=most + 4), random.usize(1..=most));
        let (stride, padding) = (random.usize(1..=3), random.usize(..=kernel / 2));
        let dilation = if dilates && random.u8(..4) == 0 { random.usize(2..=4) } else { 1 };
        if let Ok(axis) = Axis::pooling(input, kernel, stride, dilation, padding, random.bool()) {
            return (axis, move |output| {
                core::array::from_fn(|tap| {
                    let at = (output * stride + tap * dilation).checked_sub(padding);
                    at.filter(|&at| tap < kernel && at < input)
                })
            });
        }
    }
}

pub fn pool(random: &mut Rng, fences: &mut Fences) {
    let (averages, large) = (random.bool(), random.u8(..8) == 0);
    let ((rows, down), (columns, across), channels) = loop {
        let most = if large { 64 } else { 4 };
        let axes = (axis(random, most, !averages), axis(random, most, !averages));
        let channels = random.usize(1..=if large { 6 } else { 36 });
        let work = |axis: Axis| axis.output * axis.kernel;
        if axes.0.0.input * axes.1.0.input * channels < CAPACITY
            && work(axes.0.0) * work(axes.1.0) * channels < 100_000
        {
            break (axes.0, axes.1, channels);
        }
    };
    // A constant image gives the largest sums.
    let constant = (random.u8(..6) == 0).then(|| random::value(random));
    let input = fences.buffer(rows.input * columns.input * channels, || {
        constant.unwrap_or_else(|| random::value(random))
    });
    let output = fences.buffer(rows.output * columns.output * channels, || 0x55);
    let (window, a, b) = (Window { rows, columns }, random::value(random), random::value(random));
    let range = OutputRange::new(0, a.min(b).into(), a.max(b).into()).unwrap();
    match averages {
        true => quantized::average_pool(&window, channels, input, output).unwrap(),
        false => quantized::max_pool(&window, channels, range, input, output).unwrap(),
    }

    for (pixel, values) in output.chunks(channels).enumerate() {
        let (ys, xs) = (down(pixel / columns.output), across(pixel % columns.output));
        let (ys, xs) = (&ys[..rows.kernel], &xs[..columns.kernel]);
        for (channel, &value) in values.iter().enumerate() {
            let (mut sum, mut count, mut most) = (0, 0, i32::from(i8::MIN));
            for y in ys.iter().flatten() {
                for x in xs.iter().flatten() {
                    let tap = i32::from(input[(y * columns.input + x) * channels + channel]);
                    (sum, count, most) = (sum + tap, count + 1, most.max(tap));
                }
            }
            let expected = match averages {
                true => ((sum + i32::signum(sum) * (count / 2)) / count) as i8,
                false => range.narrow(most),
            };
            assert_eq!(value, expected, "pixel {pixel}, channel {channel}: {window:?}");
        }
    }
}
