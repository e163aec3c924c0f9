//! Removes the rows and the columns of a window that only ever lie in the padding.
//!
//! Padding stands for zero, so those taps add nothing. The last layers of a network have them, where
//! the image has shrunk below the window.

use std::collections::HashMap;
use std::ops::Range;

use rushlight_kernels::quantized::Travel;

use crate::graph::Graph;
use crate::ir::{Filter, Instruction, Layer, Operation, Step};

pub fn crop_windows(graph: &mut Graph) {
    // Layers that share their weights keep them whole unless all need the same taps, so that the file
    // holds them once.
    let mut needed = HashMap::new();
    for layer in (0..graph.len()).filter_map(|index| graph.step(index)).map(Step::layer) {
        let Some(filter) = layer.filter() else { continue };
        if graph.budget.spend(2 * filter.weights.len() as u64).is_none() {
            return;
        }
        let taps = Some([layer.rows, layer.columns].map(live_taps));
        let known = needed.entry(filter.weights.clone()).or_insert(taps.clone());
        known.take_if(|known| Some(&*known) != taps.as_ref());
    }
    graph.replace(|_, _, instruction| {
        let Instruction::Step(step) = instruction else { return None };
        let taps = needed.get(&step.layer().filter()?.weights)?.as_ref()?;
        let layer = cropped(step.layer(), taps)?;
        Some(vec![Instruction::Step(Step::whole(layer, step.inputs.clone(), step.call.output))])
    });
}

/// The taps from the first to the last that can reach the input. They are at least one, and start no
/// later than the input does.
fn live_taps(Travel { input, output, kernel, stride, dilation, padding }: Travel) -> Range<usize> {
    let early = padding.saturating_sub((output - 1) * stride).div_ceil(dilation);
    let end = (padding + input).div_ceil(dilation).min(kernel);
    early.min(padding / dilation).min(end - 1)..end
}

/// The layer with just these rows and columns of taps, unless it has no others.
fn cropped(layer: &Layer, [down, across]: &[Range<usize>; 2]) -> Option<Layer> {
    let (height, width) = (layer.rows.kernel, layer.columns.kernel);
    if (down.len(), across.len()) == (height, width) {
        return None;
    }
    let Operation::Convolution { filter, groups } = &layer.operation else { return None };
    // The weights of a tap lie together.
    let run = layer.input_channels / groups;
    let is_live =
        |tap: usize| down.contains(&(tap / width % height)) && across.contains(&(tap % width));
    let taps = filter.weights.chunks(run).enumerate().filter(|&(tap, _)| is_live(tap));
    let weights = taps.flat_map(|(_, weights)| weights).copied().collect();
    let mut layer = layer.clone().with_filter(Filter { weights, ..Filter::clone(filter) });
    let crop = |travel: Travel, taps: &Range<usize>| Travel {
        kernel: taps.len(),
        padding: travel.padding - taps.start * travel.dilation,
        // Steps that are never taken would keep the layer from counting as pointwise.
        stride: if travel.output == 1 { 1 } else { travel.stride },
        dilation: if taps.len() == 1 { 1 } else { travel.dilation },
        ..travel
    };
    (layer.rows, layer.columns) = (crop(layer.rows, down), crop(layer.columns, across));
    layer.upright().checked()
}

#[cfg(test)]
mod tests {
    use rushlight_kernels::quantized::Axis;

    use super::*;

    #[test]
    fn every_tap_that_reaches_the_input_is_live() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut size = |most| random.usize(1..=most);
            let padding = [size(9) - 1, size(9) - 1];
            let Ok(axis) = Axis::new(size(4), size(7), size(3), size(3), padding) else { continue };
            let live = live_taps(*axis);
            let reaches =
                |&tap: &usize| (0..axis.output).any(|at| axis.position(at, tap) < axis.input);
            assert!((0..axis.kernel).filter(reaches).all(|tap| live.contains(&tap)), "{axis:?}");
            assert!(!live.is_empty() && live.start * axis.dilation <= axis.padding, "{axis:?}");
        }
        assert_eq!(live_taps(*Axis::new(1, 3, 1, 1, [1, 1]).unwrap()), 1..2);
        assert_eq!(live_taps(*Axis::new(2, 5, 1, 1, [2, 2]).unwrap()), 1..4);
    }
}
