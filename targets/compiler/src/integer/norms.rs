//! Layer, group and instance normalization.

use rushlight_kernels::quantized::Normalization;

use super::emit::{Emitter, View};
use super::form::{Affine, Form, Operand, Pending};
use super::node::Node;
use super::pointwise::with_channels_last;
use super::strides::{Strides, inverse};
use crate::DType;
use crate::builder::args;
use crate::ir::Tensor;

pub fn norm(node: &mut Node) -> Option<Form> {
    let (Operand { view, grid }, sizes) = (node.int8_operand(0)?, node.sizes());
    let own = view.sizes();
    // The positions of the weight and of epsilon, and how the channels are grouped.
    let (parameters, epsilon, groups, channel_dim, is_layer) = match node.name {
        "native_layer_norm" => (2, 4, 1, own.len().checked_sub(node.ints(1)?.len())?, true),
        "native_group_norm" => (1, 7, usize::try_from(node.int(6)?).ok()?, 1, false),
        _ if node.call.operator.ends_with("no_stats_out") && own.first() == Some(&1) => {
            (1, 5, *own.get(1)?, 1, false)
        }
        _ => return None,
    };
    let channels = if is_layer { own[channel_dim..].iter().product() } else { *own.get(1)? };
    let numel = view.strides.numel();
    let batch = if is_layer { numel / channels } else { own[0] };
    let shape = [batch, numel / batch / channels, channels];
    let count = Some((shape[1] * channels).checked_div(groups)?)
        .filter(|&count| channels % groups == 0 && count <= Normalization::MOST_ELEMENTS)?;
    let epsilon = node.number(epsilon)? / grid.scale.powi(2);
    // A normalized value gets as many fraction bits as the largest possible one leaves.
    let largest = (count as f64).sqrt().min(255.0 / epsilon.sqrt());
    let fraction = (30.0 - largest.log2()).clamp(0.0, 30.0) as i32;
    let epsilon = epsilon * (count as f64).powi(2) * 256.0;
    let epsilon = Some(epsilon.round()).filter(|it| (0.0..2f64.powi(62)).contains(it))? as i64;
    let (gains, offsets) = (
        node.numbers_or(parameters, channels, 1.0)?,
        node.numbers_or(parameters + 1, channels, 0.0)?,
    );
    let affines = Vec::from_iter(
        gains.into_iter().zip(offsets).map(|(gain, offset)| Affine { gain, offset }),
    );

    let folds = !is_layer || channel_dim + 1 == own.len();
    let pending = Pending::with_channels(
        &sizes.clone(),
        folds.then_some(channel_dim),
        move |emitter, target, later| {
            let (mut gains, mut offsets) = (Vec::new(), Vec::new());
            let word =
                |real: f64| i32::try_from(real.round() as i64).ok().filter(|_| !real.is_nan());
            for (channel, affine) in affines.iter().enumerate() {
                let Affine { gain, offset } = affine.then(later, channel);
                let offset = offset / target.grid.scale + f64::from(target.grid.zero_point) + 0.5;
                gains.push(word(gain / target.grid.scale * 2f64.powi(40 - fraction))?);
                offsets.push(word(offset * 256.0).filter(|it| it.unsigned_abs() < 1 << 30)?);
            }
            let [gains, offsets] =
                [gains, offsets].map(|words| Tensor::of(&[channels as i32], &words));
            let normalize = |emitter: &mut Emitter, view: View| {
                let input = emitter.dense_as(&view, &shape)?;
                let args =
                    args![input, gains, offsets, groups, epsilon, fraction, target.min, target.max];
                emitter.call("rushlight::normalize.v1", args, DType::I8, &shape)
            };
            if is_layer {
                let rows = view.reshape(&[&own[..channel_dim], &[channels]].concat())?;
                return with_channels_last(emitter, &rows, channel_dim, normalize)?.reshape(&sizes);
            }
            // Each image stays together, and its pixels in the order in which they lie.
            let mut order = view.strides.order();
            order.sort_by_key(|&dim| (dim != 0, dim == 1));
            let stored = view.permute(&order);
            let result = normalize(emitter, stored.clone())?;
            Some(result.with(Strides::row_major(&stored.sizes())).permute(&inverse(&order)))
        },
    );
    Some(Form::Pending(pending))
}
