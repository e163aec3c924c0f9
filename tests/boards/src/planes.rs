//! Depthwise layers in a chain that have large or tiny images, few channels or unusual scales.

use fastrand::Rng;
use rushlight_kernels::chain::{Kind, LayerRecord};
use rushlight_kernels::quantized::{Convolution, Filter};

use crate::chain::{make_regular, record, run};
use crate::convolution::Case;
use crate::fence::Fences;
use crate::words::Words;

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

pub fn depthwise(random: &mut Rng, fences: &mut Fences) {
    let sort = random.u8(..5);
    let is_wanted = |&Convolution { window, input_channels, .. }: &Convolution| match sort {
        0 => input_channels == 1 && window.columns.kernel.is_multiple_of(4),
        1 => window.rows.inside().len() >= 4 && matches!(window.rows.kernel, 3 | 5),
        2 => window.columns.inside().len() >= 4,
        3 => window.rows.output * window.columns.output <= 9,
        _ => true,
    };
    let mut case = fences.unfenced(|it| Case::draw_if(random, it, true, is_wanted));
    match random.u8(..4) {
        0 => make_regular(&mut case.filter, fences),
        1 => {}
        _ => fences.unfenced(|it| make_faint(&mut case.filter, random, it)),
    }
    let (shape, filter, mut words) = (case.shape, case.filter, Words::new(fences));
    words.folded_bias(filter.bias, filter.weights, shape.depth(), 0);
    words.extend(filter.multipliers.iter().chain(filter.shifts).copied());
    words.bytes(filter.weights);
    let travels = [*shape.window.rows, *shape.window.columns];
    let channels = [shape.input_channels, shape.output_channels];
    let layer = LayerRecord {
        flags: if filter.is_regular { LayerRecord::REGULAR } else { 0 },
        input_zero_point: filter.input_zero_point,
        detail: shape.groups as i32,
        ..record(Kind::Depthwise, travels, channels, filter.output)
    };
    case.check(run((random, fences), &layer, &words, case.input));
}
