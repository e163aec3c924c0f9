//! `executorch_prim`: arithmetic on sizes and scalars as Python does it, views, and loop results.

use core::cmp::Ordering;

use rushlight_kernels::Error;
use rushlight_kernels::movement::{copy, views};
use rushlight_kernels::tensor::{Scalar, resolve_dim};

use super::Kind::{self, InOut, Int, ScalarOut, Tensor};
use super::family::family;
use super::{Call, Operator, Result};

/// The operator that puts one turn's row into a loop's result.
pub(crate) const COPY_INDEX: &str = "executorch_prim::et_copy_index.tensor";

const UNARY: &[Kind] = &[Kind::Scalar, ScalarOut];
const BINARY: &[Kind] = &[Kind::Scalar, Kind::Scalar, ScalarOut];

family! {
    "aten::sym_size.int"(Tensor, Int, ScalarOut) => sym_size;
    "aten::sym_numel"(Tensor, ScalarOut) => |call| give(call, call.info(0)?.numel() as i64);
    "aten::_local_scalar_dense"(Tensor, ScalarOut) => |call| give(call, call.item::<D>(0)?);
    "executorch_prim::et_view.default"(Tensor, Ints, View) => view;
    + Operator::new(COPY_INDEX, &[InOut, Tensor, Int], copy_index).without_result();
    "executorch_prim::add.Scalar": BINARY =>
        |call| arithmetic(call, i64::checked_add, |a, b| a + b);
    "executorch_prim::sub.Scalar": BINARY =>
        |call| arithmetic(call, i64::checked_sub, |a, b| a - b);
    "executorch_prim::mul.Scalar": BINARY =>
        |call| arithmetic(call, i64::checked_mul, |a, b| a * b);
    "executorch_prim::floordiv.Scalar": BINARY => floor_divide;
    "executorch_prim::floordiv.int": BINARY => floor_divide;
    "executorch_prim::mod.Scalar": BINARY => modulo;
    "executorch_prim::mod.int": BINARY => modulo;
    "executorch_prim::truediv.Scalar": BINARY => true_divide;
    "executorch_prim::sym_max.Scalar": BINARY => |call| extreme(call, Ordering::Less);
    "executorch_prim::sym_min.Scalar": BINARY => |call| extreme(call, Ordering::Greater);
    "executorch_prim::eq.Scalar": BINARY => |call| compare(call, Ordering::is_eq);
    "executorch_prim::lt.Scalar": BINARY => |call| compare(call, Ordering::is_lt);
    "executorch_prim::le.Scalar": BINARY => |call| compare(call, Ordering::is_le);
    "executorch_prim::gt.Scalar": BINARY => |call| compare(call, Ordering::is_gt);
    "executorch_prim::ge.Scalar": BINARY => |call| compare(call, Ordering::is_ge);
    "executorch_prim::neg.Scalar": UNARY => negate;
    "executorch_prim::ceil.Scalar": UNARY => |call| to_int(call, libm::ceil);
    "executorch_prim::round.Scalar": UNARY => |call| to_int(call, libm::rint);
    "executorch_prim::trunc.Scalar": UNARY => |call| to_int(call, libm::trunc);
    "executorch_prim::sym_int.Scalar": UNARY => |call| to_int(call, libm::trunc);
    "executorch_prim::sym_float.Scalar": UNARY => |call| give(call, call.float(0)?);
    "executorch_prim::sym_not.Scalar": UNARY => |call| give(call, !call.bool(0)?);
    "executorch_prim::sym_ite.Scalar"(Scalar, Scalar, Scalar, ScalarOut) => choose;
}

fn give(call: &mut Call<'_>, result: impl Into<Scalar>) -> Result<()> {
    call.set_scalar(result.into());
    Ok(())
}

fn sym_size(call: &mut Call<'_>) -> Result<()> {
    let sizes = call.info(0)?.sizes();
    let size = sizes.get(resolve_dim(call.int(1)?, sizes.len())?).ok_or(Error::DimOutOfRange)?;
    give(call, i64::from(*size))
}

fn view(call: &mut Call<'_>) -> Result<()> {
    let (input, sizes, mut out) = (call.info(0)?, call.dims(1)?, call.output(0)?);
    Error::DtypeMismatch.unless(input.dtype() == out.dtype())?;
    out.resize(&views::reshaped(input.numel(), &sizes)?)?;
    // The exporter declares every view row-major, even one of a channels-last tensor, whose bytes
    // would then be read in the wrong order.
    Error::UnsupportedLayout.unless(input.is_contiguous() || !out.info().is_contiguous())?;
    call.alias(0)
}

/// Stores a loop's result as row `index`, and grows the tensor to end with that row.
fn copy_index(call: &mut Call<'_>) -> Result<()> {
    let (row, index, mut rows) = (call.tensor(1)?, call.int_as::<usize>(2)?, call.output(0)?);
    // Rows keep their place as the tensor grows only if dimension 0 is the outermost.
    Error::UnsupportedLayout.unless(rows.dim_order().first() == Some(&0))?;
    let grown = rows.resize(&row.shape().with_dim(0, index.saturating_add(1))?);
    let mut rows = rows.tensor()?;
    // A static tensor already has all its rows.
    let slot = rows.layout().select(0, index).ok().filter(|slot| slot.shape() == row.shape());
    let slot = slot.ok_or(grown.err().unwrap_or(Error::OutputShape.into()))?;
    Ok(copy(&row, &mut rows.with_layout(slot)?)?)
}

/// Integers stay exact, and an overflow is an error; with a float, both are floats.
fn arithmetic(
    call: &mut Call<'_>,
    ints: fn(i64, i64) -> Option<i64>,
    floats: fn(f64, f64) -> f64,
) -> Result<()> {
    match (call.scalar(0)?, call.scalar(1)?) {
        (a @ Scalar::Float(_), b) | (a, b @ Scalar::Float(_)) => give(call, floats(a.to(), b.to())),
        (a, b) => give(call, ints(a.to(), b.to()).ok_or(Error::ValueOutOfRange)?),
    }
}

fn divisor(call: &Call<'_>) -> Result<f64> {
    let divisor = call.float(1)?;
    Ok(Error::DivisionByZero.unless(divisor != 0.0).map(|()| divisor)?)
}

fn true_divide(call: &mut Call<'_>) -> Result<()> {
    give(call, call.float(0)? / divisor(call)?)
}

fn floor_divide(call: &mut Call<'_>) -> Result<()> {
    divisor(call)?;
    let ints = |a: i64, b: i64| {
        Some(a.checked_div(b)? - i64::from(a.checked_rem(b)? != 0 && (a < 0) != (b < 0)))
    };
    arithmetic(call, ints, |a, b| libm::rint((a - float_modulo(a, b)) / b))
}

fn modulo(call: &mut Call<'_>) -> Result<()> {
    divisor(call)?;
    let ints = |a: i64, b: i64| {
        let rest = a.checked_rem(b).unwrap_or(0);
        Some(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
    };
    arithmetic(call, ints, float_modulo)
}

/// The remainder with the sign of the divisor.
fn float_modulo(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

fn order(call: &Call<'_>) -> Result<Option<Ordering>> {
    Ok(match (call.scalar(0)?, call.scalar(1)?) {
        (a @ Scalar::Float(_), b) | (a, b @ Scalar::Float(_)) => a.to::<f64>().partial_cmp(&b.to()),
        (a, b) => Some(a.to::<i64>().cmp(&b.to())),
    })
}

fn compare(call: &mut Call<'_>, holds: fn(Ordering) -> bool) -> Result<()> {
    give(call, order(call)?.is_some_and(holds))
}

/// Python's `max` or `min`, which keep the winner's type: the first number unless it is `loses`.
fn extreme(call: &mut Call<'_>, loses: Ordering) -> Result<()> {
    give(call, call.scalar(usize::from(order(call)? == Some(loses)))?)
}

fn negate(call: &mut Call<'_>) -> Result<()> {
    match call.scalar(0)? {
        Scalar::Float(value) => give(call, -value),
        other => give(call, other.to::<i64>().checked_neg().ok_or(Error::ValueOutOfRange)?),
    }
}

fn to_int(call: &mut Call<'_>, round: fn(f64) -> f64) -> Result<()> {
    let Scalar::Float(value) = call.scalar(0)? else { return give(call, call.int(0)?) };
    let whole = round(value);
    Error::ValueOutOfRange.unless((i64::MIN as f64..-(i64::MIN as f64)).contains(&whole))?;
    give(call, whole as i64)
}

fn choose(call: &mut Call<'_>) -> Result<()> {
    give(call, call.scalar(if call.bool(0)? { 1 } else { 2 })?)
}
