//! Elementwise calls with constants that no single table holds: they follow a pending operation, or
//! differ from channel to channel.

use std::rc::Rc;

use rushlight_kernels::tensor::MAX_RANK;

use super::arithmetic::combine;
use super::emit::{Emitter, View};
use super::filter::{Slide, scaled_sums};
use super::form::{Affine, Coded, Form, Operand, Pending};
use super::grid::Target;
use super::node::Node;
use super::strides::inverse;
use crate::builder::{Arg, args};

/// The most bands that each get a layer of their own.
const MOST_SUB_BANDS: usize = 16;

/// A pending operation whose target is changed on the way.
fn retargeted(input: Form, change: impl Fn(Target) -> Option<Target> + 'static) -> Option<Form> {
    let source = input.clone();
    let emit = move |emitter: &mut Emitter, target| source.quantize(emitter, change(target)?);
    Pending::new(&input.sizes(), emit).after(&[input])
}

/// A clamp narrows the limits of the operation before it.
pub fn clamp(node: &mut Node) -> Option<Form> {
    let limit = |at, none: f64| {
        if node.is_none(at) { Some(none) } else { node.number(at).filter(|it| !it.is_nan()) }
    };
    let (low, high) = match node.name {
        "relu" => (0.0, f64::INFINITY),
        _ => (limit(1, f64::NEG_INFINITY)?, limit(2, f64::INFINITY)?),
    };
    retargeted(node.form(0)?, move |target| Some(target.before_clamp(low, high)))
}

/// A sum, difference, product or quotient with a constant that varies along one dimension at most.
pub fn with_constant(node: &mut Node) -> Option<Form> {
    let is_first = node.constant(1).is_none();
    let (input, constant) = (node.form(is_first.into())?, node.constant((!is_first).into())?);
    let (sizes, budget) = (input.sizes(), &node.emitter.graph.budget);
    let constant = constant.uniform(budget).unwrap_or(constant);
    let distinct = constant.strides.expand(&sizes)?.unexpanded();
    let dims = Vec::from_iter((0..sizes.len()).filter(|&dim| distinct.sizes()[dim] > 1));
    let values = Some(constant.with(distinct)).filter(|_| dims.len() < 2)?.numbers(budget)?;
    // The factors of the first operand and of the second.
    let mut factors = match node.name {
        "add" => [1.0, node.number(2)?],
        "sub" => [1.0, -node.number(2)?],
        "rsub" => [-node.number(2)?, 1.0],
        "div" if is_first || node.call.arguments.len() != 3 => return None,
        _ => [1.0; 2],
    };
    factors.rotate_left(is_first.into());
    let affine = |value: f64| match node.name {
        "mul" => Affine { gain: value, offset: 0.0 },
        "div" => Affine { gain: 1.0 / value, offset: 0.0 },
        _ => Affine { gain: factors[0], offset: factors[1] * value },
    };
    let affines: Vec<Affine> = values.into_iter().map(affine).collect();
    match (&input, dims.first(), &affines[..]) {
        (_, _, &[Affine::IDENTITY]) => Some(input),
        (_, Some(&dim), _) => by_channel(node, input, dim, affines),
        (Form::Pending(pending @ Pending { channel_dim: Some(dim), .. }), ..) => {
            budget.spend(sizes[*dim] as u64)?;
            pending.then(vec![affines[0]; sizes[*dim]])
        }
        (_, _, &[Affine { gain, offset: 0.0 }]) => {
            retargeted(input, move |it| it.before_factor(gain))
        }
        _ => None,
    }
}

pub fn batch_norm(node: &mut Node) -> Option<Form> {
    let (input, epsilon) = (node.form(0)?, node.number(6)?);
    let count = *input.sizes().get(1)?;
    let [gains, offsets, means, variances] =
        [(1, 1.0), (2, 0.0), (3, 0.0), (4, 1.0)].map(|(at, none)| node.numbers_or(at, count, none));
    let (gains, offsets, means, variances) = (gains?, offsets?, means?, variances?);
    let affine = |at: usize| {
        let gain = gains[at] / (variances[at] + epsilon).sqrt();
        Affine { gain, offset: offsets[at] - gain * means[at] }
    };
    by_channel(node, input, 1, (0..count).map(affine).collect())
}

/// An affine function for each position along `dim`: part of the layer before it, or else a
/// depthwise convolution of one tap.
fn by_channel(node: &mut Node, input: Form, dim: usize, affines: Vec<Affine>) -> Option<Form> {
    let coded = match &input {
        Form::Pending(pending) if pending.channel_dim == Some(dim) => return pending.then(affines),
        Form::Coded(coded) => coded.clone(),
        _ => return None,
    };
    let Operand { view, grid } = input.operand(node.emitter)?;
    let is_product = affines.iter().all(|it| it.offset == 0.0);
    let factors = is_product.then(|| Rc::new((coded, affines.iter().map(|it| it.gain).collect())));
    let mut pending =
        Pending::with_channels(&view.sizes(), Some(dim), move |emitter, target, later| {
            let affines = Affine::each_then(&affines, later);
            let apply = |emitter: &mut Emitter, view: &View, dim, affines: &[Affine]| {
                with_channels_last(emitter, view, dim, |emitter, view| {
                    let window = ([Slide::POINT; 2], 1.0);
                    scaled_sums(emitter, &Operand { view, grid }, window, affines, target)
                })
            };
            let Some((banded, order)) = in_sub_bands(&view, dim) else {
                return apply(emitter, &view, dim, &affines);
            };
            let (sizes, mut pieces) = (banded.sizes(), Vec::new());
            for band in 0..sizes[0] {
                let own = Vec::from_iter(affines.iter().skip(band).step_by(sizes[0]).copied());
                let part = banded.with(banded.strides.slice(0, band, 1, 1)?);
                let result = apply(emitter, &part, sizes.len() - 1, &own)?;
                pieces.push(emitter.dense(&result)?);
            }
            let args = args![Arg::Tensors(pieces), 0];
            let joined = emitter.call("aten::cat.out", args, target.grid.dtype, &sizes)?;
            joined.permute(&inverse(&order)).reshape(&view.sizes())
        });
    pending.factors = factors;
    Some(Form::Pending(pending))
}

/// If `dim` stands for a channels-last image's channels together with bands of its rows, as in
/// sub-spectral normalization: the view as `[bands, ..., channels]`, which lies in row-major order. Also
/// the permutation that gives it, from the view with `dim` split in two.
///
/// Each band is then an image with its own constants, and nothing has to be transposed.
fn in_sub_bands(view: &View, dim: usize) -> Option<(View, Vec<usize>)> {
    let (sizes, [channels, bands]) =
        (view.sizes(), view.strides.axis_sizes(dim..dim + 1).try_into().ok()?);
    let split = view.reshape(&[&sizes[..dim], &[channels, bands], &sizes[dim + 1..]].concat())?;
    let mut order = split.strides.order();
    order.sort_by_key(|&other| (other != dim + 1, other == dim));
    let banded = split.permute(&order);
    let suits = bands <= MOST_SUB_BANDS && order.len() <= MAX_RANK && banded.strides.is_row_major();
    suits.then_some((banded, order))
}

/// Runs an operation that keeps the shape on one NHWC image, whose channels are the positions along
/// `dim`. The other dimensions stay in the order in which they lie.
pub fn with_channels_last(
    emitter: &mut Emitter,
    view: &View,
    dim: usize,
    operation: impl FnOnce(&mut Emitter, View) -> Option<View>,
) -> Option<View> {
    let mut order = view.strides.order();
    order.sort_by_key(|&other| other == dim);
    let (stored, channels) = (view.permute(&order), view.sizes()[dim]);
    let sizes = stored.sizes();
    let rows = sizes[..sizes.len() - 1].iter().copied().find(|&size| size > 1).unwrap_or(1);
    let image = stored.reshape(&[1, rows, stored.strides.numel() / rows / channels, channels])?;
    Some(operation(emitter, image)?.reshape(&sizes)?.permute(&inverse(&order)))
}

/// `where(x > 0, x, slopes * x)`, which is how PReLU is exported. It becomes the sum of a table and a
/// depthwise layer, of which one is always zero. So it rounds once, and chains can run it.
pub fn prelu(node: &mut Node) -> Option<Form> {
    let (Form::Coded(condition), Form::Coded(kept), Form::Pending(scaled)) =
        (node.form(0)?, node.form(1)?, node.form(2)?)
    else {
        return None;
    };
    let ((source, slopes), dim) = (&**scaled.factors.as_ref()?, scaled.channel_dim?);
    if node.name != "where" || condition.view != kept.view || source.view != kept.view {
        return None;
    }
    let conditions = condition.values()?;
    let part = |coded: &Coded, branch: bool| {
        let values = coded.values()?.into_iter().zip(&conditions);
        let values =
            values.map(|(value, &holds)| if (holds != 0.0) == branch { value } else { 0.0 });
        Some(Form::Coded(Coded::of_floats(coded.view.clone(), values, coded.grid)))
    };
    let (positive, sizes) = (part(&kept, true)?, node.sizes());
    let slopes = slopes.iter().map(|&gain| Affine { gain, offset: 0.0 }).collect();
    let negative = by_channel(node, part(source, false)?, dim, slopes)?;
    Some(Form::Pending(Pending::new(&sizes.clone(), move |emitter, target| {
        let grid = target.grid;
        let [a, b] = [&positive, &negative].map(|part| part.quantize(emitter, grid.into()));
        combine(emitter, [a?, b?].map(|view| Operand { view, grid }), Some(1.0), &sizes, target)
    })))
}
