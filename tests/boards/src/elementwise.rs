//! Products, extrema, look-ups, conversions from and to `f32`, and transposition.

use fastrand::Rng;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::quantized::{self, Extremum, Multiply, OutputRange, Source};
use rushlight_kernels::tensor::{DimOrder, View, ViewMut};

use crate::chain::{pointwise, record, run};
use crate::fence::Fences;
use crate::random::{self, Scales};
use crate::words::Words;

fn values(random: &mut Rng, fences: &mut Fences, length: usize) -> &'static mut [i8] {
    fences.buffer(length, || random::value(random))
}

pub fn multiply(random: &mut Rng, fences: &mut Fences) {
    let period = random.usize(1..=70);
    let length = period * random.usize(1..=12);
    let lengths = [[length, length], [period, length], [length, period]][random.usize(..3)];
    let [left, right, output] = [lengths[0], lengths[1], length].map(|n| values(random, fences, n));
    let zeros = [(); 3].map(|()| random::value(random));
    let product = Multiply {
        left_zero_point: zeros[0],
        right_zero_point: zeros[1],
        requantization: Scales::new(random, 1).requantization(random),
        output_zero_point: zeros[2],
    };
    let mut sources = [Source::Slice(left), Source::Slice(right)];
    if let Some(side) = Some(random.usize(..4)).filter(|&side| lengths.get(side) == Some(&length)) {
        output.copy_from_slice([&left, &right][side]);
        sources[side] = Source::InPlace;
    }
    quantized::multiply(&product, sources[0], sources[1], output).unwrap();
    let zeros = zeros.map(i32::from);
    for (index, &value) in output.iter().enumerate() {
        let [a, b] = [&left, &right].map(|values| i32::from(values[index % values.len()]));
        let scaled = product.requantization.apply((a - zeros[0]) * (b - zeros[1]));
        let expected = scaled.saturating_add(zeros[2]).clamp(-128, 127);
        assert_eq!(i32::from(value), expected, "element {index}: {product:?}");
    }
}

pub fn extremum(random: &mut Rng, fences: &mut Fences) {
    let shape = [random.usize(1..=4), random.usize(1..=40)];
    let [left, right] = [(); 2].map(|()| {
        let shape = shape.map(|size| if random.u8(..3) == 0 { 1 } else { size });
        View::new(values(random, fences, shape[0] * shape[1]), &shape).unwrap()
    });
    let output = values(random, fences, shape[0] * shape[1]);
    let (kind, keep) =
        [(Extremum::Minimum, i8::min as fn(_, _) -> _), (Extremum::Maximum, i8::max)]
            [random.usize(..2)];
    quantized::extremum(kind, &left, &right, &mut ViewMut::new(output, &shape).unwrap()).unwrap();
    for (index, &value) in output.iter().enumerate() {
        let at = |view: &View<i8>| {
            let own = view.shape();
            view.get(&[index / shape[1] % own[0], index % shape[1] % own[1]]).unwrap()
        };
        assert_eq!(value, keep(at(&left), at(&right)), "element {index}");
    }
}

pub fn look_up(random: &mut Rng, fences: &mut Fences) {
    let length = random.usize(..600);
    let [table, input, output] = [256, length, length].map(|n| values(random, fences, n));
    output.copy_from_slice(input);
    let source = if random.bool() { Source::InPlace } else { Source::Slice(input) };
    quantized::look_up(table.first_chunk().unwrap(), source, output).unwrap();
    assert!(input.iter().map(|&value| &table[(i32::from(value) + 128) as usize]).eq(&*output));
}

pub fn look_up_by_channel(random: &mut Rng, fences: &mut Fences, kind: Kind) {
    let [rows, columns, channels] = [3, 20, 20].map(|most| random.usize(1..=most));
    let [tables, input] = [256, rows * columns]
        .map(|each| &*fences.unfenced(|it| values(random, it, each * channels)));
    let mut words = Words::new(fences);
    words.bytes(tables);
    let layer = record(
        kind,
        [rows, columns].map(pointwise),
        [channels; 2],
        OutputRange::new(0, -128, 127).unwrap(),
    );
    for (at, &found) in run((random, fences), &layer, &words, input).iter().enumerate() {
        assert_eq!(
            found,
            tables[at % channels * 256 + usize::from(input[at] as u8)],
            "element {at}"
        );
    }
}

/// Most inputs lie within a few units in the last place of a tie.
pub fn divide(random: &mut Rng, fences: &mut Fences) {
    let (length, zero_point) = (random.usize(..60), i32::from(random::value(random)));
    let scale = [0.25, 1.0 / 255.0, 1e-36, 1e35, random.f32() + 0.001][random.usize(..8).min(4)];
    let input = fences.buffer(length, || match random.u8(..8) {
        0 => f32::from_bits(random.u32(..)),
        1 => [f32::NAN, f32::INFINITY, f32::MIN, -0.0][random.usize(..4)],
        _ => {
            let tie = (f32::from(random.i16(-270..270)) + 0.5) * scale;
            f32::from_bits(
                tie.to_bits().wrapping_add_signed(random.i32(-40..=40) >> random.u32(..6)),
            )
        }
    });
    let output = values(random, fences, length);
    quantized::quantize_by_division(scale, zero_point, input, output).unwrap();
    for (&real, &found) in input.iter().zip(&*output) {
        let steps = (real / scale).clamp(-1e3, 1e3);
        let away = (steps - (steps as i32) as f32).abs() >= 0.5;
        let rounded = steps as i32 + if away { steps.signum() as i32 } else { 0 };
        assert_eq!(
            i32::from(found),
            (rounded + zero_point).clamp(-128, 127),
            "{real} in steps of {scale}"
        );
    }
}

pub fn convert(random: &mut Rng, fences: &mut Fences) {
    let (length, zero_point) = (random.usize(..30), i32::from(random::value(random)));
    let scale = [0.25, 0.0123, 3.7, 1e-38, 1e35][random.usize(..5)];
    let input = fences.buffer(length, || match random.u8(..4) {
        0 => f32::from_bits(random.u32(..)),
        1 => [f32::NAN, f32::INFINITY, f32::MIN, -0.0][random.usize(..4)],
        _ => f32::from(random.i16(-600..600)) / 2.0 * scale as f32,
    });
    let (output, limits) =
        (values(random, fences, length), [random.i32(-128..0), random.i32(0..128)]);
    quantized::quantize(scale, zero_point, limits, input, output).unwrap();
    let back = fences.buffer(length, || 0f32);
    quantized::dequantize(scale, zero_point, output, back).unwrap();
    for ((&real, &value), &back) in input.iter().zip(&*output).zip(&*back) {
        let steps = (real * (1.0 / scale) as f32).clamp(-1e3, 1e3);
        let (whole, fraction) = (steps as i32, (steps - (steps as i32) as f32).abs());
        let away = fraction > 0.5 || fraction == 0.5 && whole % 2 != 0;
        let rounded = whole + if away { steps.signum() as i32 } else { 0 };
        let expected = (rounded + zero_point).clamp(limits[0], limits[1]);
        assert_eq!(i32::from(value), expected, "{real} in steps of {scale}");
        assert_eq!(back, (expected - zero_point) as f32 * scale as f32);
    }
}

pub fn transpose(random: &mut Rng, fences: &mut Fences) {
    let (shape, mut dims) = ([(); 3].map(|()| random.usize(1..=19)), [0u8, 1, 2]);
    random.shuffle(&mut dims);
    let [input, output] = [(); 2].map(|()| values(random, fences, shape.iter().product()));
    let (view, order) = (View::new(input, &shape).unwrap(), DimOrder::new(&dims).unwrap());
    let mut out = ViewMut::new(output, &dims.map(|dim| shape[usize::from(dim)])).unwrap();
    quantized::transpose(&view, order, &mut out).unwrap();
    let expected = View::with_layout(input, view.layout().permute(order).unwrap()).unwrap();
    assert!(expected.iter().eq(output.iter().copied()), "{shape:?} by {dims:?}");
}
