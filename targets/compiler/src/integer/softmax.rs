//! Softmax and its logarithm, and the masks of attention.

use rushlight_kernels::quantized::int16::SOFTMAX_POINTS;

use super::arithmetic::extreme_of;
use super::emit::{Emitter, View};
use super::form::{Coded, Form, HiddenRows, Masked, Operand, Pending, needs_int16, store};
use super::grid::{Grid, Target, requantization};
use super::node::Node;
use super::strides::inverse;
use crate::DType;
use crate::builder::args;
use crate::ir::Tensor;

/// A score this far below the others has less weight than the kernel's least.
const NO_WEIGHT: f64 = 30.0;
/// A smaller addend than this is an ordinary one, which has a `quantize` after the sum.
const LEAST_PENALTY: f64 = 1000.0;
/// From this magnitude on, a float32 sum keeps nothing of a score.
const ABSORBING: f64 = 1e8;

/// A view that is 1 where `is_hidden` holds for an element of `form` and else 0, broadcast to `sizes`.
fn mask(
    emitter: &mut Emitter,
    form: &Form,
    sizes: &[usize],
    is_hidden: impl Fn(f64) -> bool,
) -> Option<View> {
    let flags =
        |values: Vec<f64>| Vec::from_iter(values.into_iter().map(|it| i16::from(is_hidden(it))));
    let view = match form {
        Form::Constant(constant) => {
            store(emitter, constant, |values| Some((DType::I8, flags(values))))?
        }
        Form::Coded(coded) if emitter.dtype(&coded.view) == DType::I8 => {
            emitter.look_up(&coded.view, &flags(coded.values()?), DType::I8)?
        }
        _ => return None,
    };
    Some(view.with(view.strides.expand(sizes)?))
}

/// The one negative value in a form whose other elements are all 0.
fn penalty(emitter: &Emitter, form: &Form) -> Option<f64> {
    let mut values = form.possible_values(emitter)?;
    values.retain(|&value| value != 0.0);
    values
        .first()
        .copied()
        .filter(|&first| first <= -LEAST_PENALTY && values.iter().all(|&it| it == first))
}

/// Hides more of the `scores`, which may have a mask already. `ceiling` gives the most that a hidden
/// score can be, from the most that any was.
fn hide(
    node: &mut Node,
    scores: Form,
    (mut mask, hidden_rows): (View, HiddenRows),
    ceiling: impl Fn(f64) -> f64,
) -> Option<Form> {
    let sizes = node.sizes();
    let scores = match scores {
        Form::Coded(scores) => scores,
        Form::Masked(earlier)
            if earlier.hidden_rows == hidden_rows && hidden_rows == HiddenRows::Zero =>
        {
            mask = extreme_of(node.emitter, "maximum", [&earlier.mask, &mask], &sizes)?;
            earlier.scores
        }
        _ => return None,
    };
    let values = scores.values()?;
    let (least, most) =
        (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
    let scores = scores.with(scores.view.with(scores.view.strides.expand(&sizes)?));
    (ceiling(most) < least - NO_WEIGHT).then_some(Form::Masked(Masked {
        scores,
        mask,
        hidden_rows,
    }))
}

/// The sum of scores and a mask of 0 and a large negative value, or of two such masks.
pub fn add_mask(node: &mut Node) -> Option<Form> {
    if node.name != "add" || node.number(2)? != 1.0 {
        return None;
    }
    let (mut forms, sizes) = ([node.form(0)?, node.form(1)?], node.sizes());
    let mut penalties = forms.each_ref().map(|form| penalty(node.emitter, form));
    if penalties[1].is_none() {
        forms.reverse();
        penalties.reverse();
    }
    let ([scores, added], value) = (forms, penalties[1]?);
    let hidden = mask(node.emitter, &added, &sizes, |it| it != 0.0)?;
    if penalties[0] == Some(f64::NEG_INFINITY) && value == f64::NEG_INFINITY {
        let other = mask(node.emitter, &scores, &sizes, |it| it != 0.0)?;
        let view = extreme_of(node.emitter, "maximum", [&other, &hidden], &sizes)?;
        let table: Vec<f32> =
            (-128..128).map(|code| if code == 0 { 0.0 } else { value as f32 }).collect();
        return Some(Form::Coded(Coded { view, table: Tensor::of(&[256], &table), grid: None }));
    }
    let hidden_rows = match value {
        f64::NEG_INFINITY => HiddenRows::Zero,
        _ if value <= -ABSORBING => HiddenRows::Uniform,
        _ => HiddenRows::Unmasked,
    };
    hide(node, scores, (hidden, hidden_rows), |most| most + value)
}

/// Scores of which a condition replaces some by a large negative value.
pub fn fill_mask(node: &mut Node) -> Option<Form> {
    let (scores, condition, fill) = match node.name {
        "masked_fill" => (0, 1, 2),
        _ if node.number(1).is_some() => (2, 0, 1),
        _ => (1, 0, 2),
    };
    let (hides_true, value) = (node.name == "masked_fill" || fill == 1, node.number(fill)?);
    let (scores, condition, sizes) = (node.form(scores)?, node.form(condition)?, node.sizes());
    let hidden = mask(node.emitter, &condition, &sizes, |it| (it != 0.0) == hides_true)?;
    let hidden_rows =
        if value == f64::NEG_INFINITY { HiddenRows::Zero } else { HiddenRows::Uniform };
    hide(node, scores, (hidden, hidden_rows), |_| value)
}

/// `_softmax` or `_log_softmax`.
pub fn softmax(node: &mut Node) -> Option<Form> {
    let is_logarithm = node.name == "_log_softmax";
    let (scores, mask) = match node.form(0)? {
        Form::Masked(it) if !is_logarithm => {
            (Form::Coded(it.scores), Some((it.mask, it.hidden_rows)))
        }
        scores => (scores, None),
    };
    let (Operand { view, grid }, sizes) = (scores.operand(node.emitter)?, scores.sizes());
    let (dim, mut order) = (node.dim(1, sizes.len())?, view.strides.order());
    order.sort_by_key(|&other| other == dim);
    let weight =
        |distance| ((-grid.scale * f64::from(distance)).exp() * f64::from(1 << 30)).round() as i32;
    let weights = Tensor::of(&[256], &Vec::from_iter((0..256).map(weight)));
    let (rows, len) = (Operand { view: view.permute(&order), grid }, sizes[dim]);

    Some(Form::Pending(Pending::new(&sizes, move |emitter, target| {
        if needs_int16(&[&rows], target) {
            if is_logarithm || mask.is_some() || len > 1 << 16 {
                return None;
            }
            let shares = int16_softmax(emitter, &rows)?.quantize(emitter, target)?;
            return Some(shares.permute(&inverse(&order)));
        }
        let view = &rows.view;
        let (input, Target { grid: Grid { zero_point, .. }, min, max }) =
            (emitter.dense(view)?, target);
        let result = if is_logarithm {
            let fixed =
                |real: f64| i32::try_from((real / target.grid.scale * 65536.0).round() as i64).ok();
            let (step, octave) = (fixed(grid.scale)?, fixed(std::f64::consts::LN_2)?);
            let args = args![input, weights.clone(), step, octave, zero_point, min, max];
            emitter.call("rushlight::log_softmax.v1", args, DType::I8, &view.sizes())?
        } else {
            let (hidden, hidden_rows) = match &mask {
                Some((mask, hidden_rows)) => {
                    // The kernel broadcasts every dimension but the last.
                    let distinct = mask.strides.permute(&order).unexpanded();
                    let mut sizes = distinct.sizes();
                    *sizes.last_mut()? = len;
                    (Some(emitter.dense(&mask.with(distinct.expand(&sizes)?))?), *hidden_rows)
                }
                None => (None, HiddenRows::Zero),
            };
            let scale = requantization(1.0 / target.grid.scale).filter(|it| it.shift <= 24)?;
            let args = args![
                input,
                weights.clone(),
                hidden,
                hidden_rows as i64,
                zero_point,
                scale,
                min,
                max
            ];
            emitter.call("rushlight::softmax.v1", args, DType::I8, &view.sizes())?
        };
        Some(result.permute(&inverse(&order)))
    })))
}

/// The softmax of each row, in Q0.15.
fn int16_softmax(emitter: &mut Emitter, rows: &Operand) -> Option<Operand> {
    /// A score this far below its row's largest has less than half of the least weight.
    const REACH: f64 = 12.0;
    let along = |at: usize| at as f64 / (SOFTMAX_POINTS - 1) as f64;
    let exponentials = (0..SOFTMAX_POINTS).map(|at| (REACH * (along(at) - 1.0)).exp());
    let reciprocals = (0..SOFTMAX_POINTS).map(|at| 1.0 / (1.0 + along(at)));
    let points =
        Vec::from_iter(exponentials.chain(reciprocals).map(|it| (it * 32768.0).round() as i16));
    let Operand { view, grid } = rows.in_int16(emitter)?;
    let tables = Tensor::of(&[2, SOFTMAX_POINTS as i32], &points);
    let args = args![emitter.dense(&view)?, tables, requantization(grid.scale * 65536.0 / REACH)?];
    let view = emitter.call("rushlight::int16_softmax.v1", args, DType::I16, &view.sizes())?;
    Some(Operand { view, grid: Grid { scale: 1.0 / 32768.0, ..grid } })
}
