//! Convolutions and linear layers.

use super::emit::{Emitter, View};
use super::filter::{Channels, Filter, Slide};
use super::form::{Affine, Form, Operand, Pending};
use super::movement::padded;
use super::node::Node;
use super::strides::{Strides, inverse, permuted};
use crate::builder::args;

pub const TO_NHWC: [usize; 4] = [0, 2, 3, 1];
pub const FROM_NHWC: [usize; 4] = [0, 3, 1, 2];

fn biases(offsets: Vec<f64>, gain: f64) -> Vec<Affine> {
    offsets.into_iter().map(|offset| Affine { gain, offset }).collect()
}

/// The sizes of a batch of signals or images as those of images. A signal is one row.
fn as_images(sizes: &[usize]) -> Option<[usize; 4]> {
    match *sizes {
        [batch, channels, length] => Some([batch, channels, 1, length]),
        _ => sizes.try_into().ok(),
    }
}

pub fn convolution(node: &mut Node) -> Option<Form> {
    let (weights, is_transposed) = (node.constant(1)?, node.bool(6)?);
    let (Operand { mut view, grid }, sizes) = (node.operand(0)?, node.sizes());
    let (groups, [first, second, height, width]) =
        (node.int(8)?, as_images(&weights.strides.sizes())?);
    let groups = usize::try_from(groups).ok().filter(|&it| first.checked_rem(it) == Some(0))?;
    let (rank, budget) = (view.sizes().len(), &node.emitter.graph.budget);
    let mut slides = [height, width].map(|kernel| Slide { kernel, ..Slide::POINT });
    let [stride, padding, dilation] = [3, 4, 5].map(|at| node.sizes_at(at, rank.checked_sub(2)?));
    let after =
        if is_transposed { node.sizes_at(7, rank.checked_sub(2)?)? } else { padding.clone()? };
    let (stride, padding, dilation) = (stride?, padding?, dilation?);
    for (at, slide) in slides[4usize.checked_sub(rank)?..].iter_mut().enumerate() {
        *slide = Slide {
            stride: stride[at],
            dilation: dilation[at],
            padding: [padding[at], after[at]],
            ..*slide
        };
    }

    let by_output = |it: &Strides| {
        if !is_transposed {
            return Some(it.reshape(&[first, second, height, width])?.permute(&TO_NHWC));
        }
        let grouped = it.reshape(&[groups, first / groups, second, height, width])?;
        grouped
            .permute(&[0, 2, 3, 4, 1])
            .reshape(&[groups * second, height * width * first / groups])
    };
    let channels = weights.moved(&by_output, budget)?.channels(budget)?;
    let biases = biases(node.numbers_or(2, channels.len(), 0.0)?, 1.0);
    if let Some(pad) = node.emitter.pads.get(&view)
        && (pad.fill == grid.zero_point.into() && !is_transposed && pad.amounts[..2] == [[0; 2]; 2])
    {
        for (slide, [before, after]) in slides.iter_mut().rev().zip(pad.amounts[2..].iter().rev()) {
            slide.padding = [slide.padding[0] + before, slide.padding[1] + after];
        }
        view = pad.source.clone();
    }
    let images = view.reshape(&as_images(&view.sizes())?)?.permute(&TO_NHWC);

    let pending = Pending::with_channels(&sizes.clone(), Some(1), move |emitter, target, later| {
        let affines = Affine::each_then(&biases, later);
        let filter = |channels: &Channels| Filter::new(channels, &affines, grid, target);
        let result = if !is_transposed {
            filter(&channels)?.convolve(emitter, &images, slides, groups)?
        } else if groups == 1 {
            filter(&channels)?.spread(emitter, &images, slides)?
        } else {
            let spaced = spaced_out(emitter, &images, slides, grid.zero_point.into())?;
            let slides = slides.map(|it| Slide { stride: 1, padding: [0; 2], ..it });
            filter(&reversed(&channels, first / groups))?
                .convolve(emitter, &spaced, slides, groups)?
        };
        result.permute(&FROM_NHWC).reshape(&sizes)
    });
    Some(Form::Pending(pending))
}

/// With the taps, each of `depth` weights, in the opposite order.
fn reversed(channels: &Channels, depth: usize) -> Channels {
    let reversed = |steps: &[i16]| steps.rchunks(depth).flatten().copied().collect();
    channels.iter().map(|(scale, steps)| (*scale, reversed(steps))).collect()
}

/// NHWC images with zeros between and around their pixels, so that a convolution with reversed taps
/// gives their transposed convolution.
fn spaced_out(emitter: &mut Emitter, images: &View, slides: [Slide; 2], zero: i16) -> Option<View> {
    let [batch, height, width, channels] = images.sizes().try_into().ok()?;
    let gaps = slides.map(|it| [0, it.stride as i64 - 1]);
    let cells = emitter.row_major(images)?.reshape(&[batch * height, 1, width, 1, channels])?;
    let (none, mut sizes) = ([0; 2], cells.sizes());
    (sizes[1], sizes[3]) = (slides[0].stride, slides[1].stride);
    let args = args![emitter.dense(&cells)?, [none, gaps[1], none, gaps[0]].concat(), zero];
    let spaced = emitter.call("aten::constant_pad_nd.out", args, emitter.dtype(images), &sizes)?;
    let spaced = spaced.reshape(&[batch, height * sizes[1], width * sizes[3], channels])?;
    let margins = slides.map(|Slide { kernel, stride, dilation, padding: [crop, extra] }| {
        let before = ((kernel - 1) * dilation) as i64 - crop as i64;
        [before, before + extra as i64 - (stride as i64 - 1)]
    });
    padded(emitter, &spaced, &[none, margins[0], margins[1], none], zero)
}

/// A product whose second matrix is constant, and the same for the whole batch.
pub fn linear(node: &mut Node) -> Option<Form> {
    let first = usize::from(node.name == "addmm");
    let (mut weights, sizes) = (node.constant(first + 1)?, node.sizes());
    let Operand { view, grid } = node.operand(first)?;
    let (inputs, outputs, rank) = (*view.sizes().last()?, *sizes.last()?, view.sizes().len());
    if node.name == "bmm" {
        let one = weights.strides.slice(0, 0, 1, 1)?;
        weights = weights.with(Some(one).filter(|_| weights.strides.unexpanded().sizes()[0] == 1)?);
    }
    let budget = &node.emitter.graph.budget;
    let weights = weights.moved(
        &|it| match node.name {
            "linear" => it.reshape(&[outputs, inputs]),
            _ => Some(it.reshape(&[inputs, outputs])?.permute(&[1, 0])),
        },
        budget,
    )?;
    let affines = match node.name {
        "addmm" => {
            let bias = node.constant(0)?;
            let row = bias.strides.unexpanded().expand(&[1, outputs])?;
            let beta = node.number(3)?;
            biases(
                bias.with(row).numbers(budget)?.iter().map(|it| it * beta).collect(),
                node.number(4)?,
            )
        }
        "linear" => biases(node.numbers_or(2, outputs, 0.0)?, 1.0),
        _ => vec![Affine::IDENTITY; outputs],
    };

    // The rows and their elements are taken in the order in which they lie, and the weights follow.
    let [rows, row] = [0..rank - 1, rank - 1..rank].map(|it| view.strides.axis_sizes(it));
    let split = view.reshape(&[&rows[..], &row].concat())?;
    let (row_order, inner): (Vec<usize>, Vec<usize>) =
        split.strides.order().into_iter().partition(|&dim| dim < rows.len());
    let matrix = split
        .permute(&[&row_order[..], &inner].concat())
        .reshape(&[rows.iter().product(), inputs])?;
    let weight_order =
        Vec::from_iter([0].into_iter().chain(inner.iter().map(|dim| dim + 1 - rows.len())));
    let reordered =
        |it: &Strides| Some(it.reshape(&[&[outputs], &row[..]].concat())?.permute(&weight_order));
    let channels = weights.moved(&reordered, budget)?.channels(budget)?;

    let pending = Pending::with_channels(
        &sizes.clone(),
        Some(sizes.len() - 1),
        move |emitter, target, later| {
            let affines = Affine::each_then(&affines, later);
            let result =
                Filter::new(&channels, &affines, grid, target)?.multiply(emitter, &matrix)?;
            let result = result.reshape(&[permuted(&rows, &row_order), vec![outputs]].concat())?;
            result.permute(&[inverse(&row_order), vec![rows.len()]].concat()).reshape(&sizes)
        },
    );
    Some(Form::Pending(pending))
}
