//! Sums, differences and products of int8 tensors, with any broadcast and any dim orders.

use rushlight_kernels::index::broadcast::common_shape;
use rushlight_kernels::quantized::{self, Add};
use rushlight_kernels::tensor::{View, ViewMut};

use crate::ops::Kind::{self, Int, Out, Tensor};
use crate::ops::cortex_m::{add, elementwise};
use crate::ops::family::{INT8, family};
use crate::ops::{Call, Result};

/// `left` and `right`, each with its zero point, multiplier and shift; then the same three for the
/// output, and `min, max, out`.
const SUM: &[Kind] = &[Tensor, Int, Int, Int, Tensor, Int, Int, Int, Int, Int, Int, Int, Int, Out];

/// `left, left_zero_point, right, right_zero_point, zero_point, multiplier, shift, min, max, out`
const PRODUCT: &[Kind] = &[Tensor, Int, Tensor, Int, Int, Int, Int, Int, Int, Out];

family! {
    "rushlight::quantized_add.v1": SUM for INT8 => |call| sum(call, quantized::add_broadcast);
    "rushlight::quantized_sub.v1": SUM for INT8 => |call| sum(call, quantized::subtract_broadcast);
    "rushlight::quantized_mul.v1": PRODUCT for INT8 => multiply;
}

type Outcome = rushlight_kernels::Result<()>;
type Kernel<'a> = &'a dyn Fn([&View<i8>; 2], &mut ViewMut<i8>) -> Outcome;

/// Runs `kernel` on the first argument and the one at `second`.
pub(super) fn run(call: &mut Call<'_>, second: usize, kernel: Kernel) -> Result<()> {
    let (left, right) = (call.tensor(0)?.view()?, call.tensor(second)?.view()?);
    let mut out = call.out(&common_shape(left.shape(), right.shape())?)?;
    Ok(kernel([&left, &right], &mut out.view_mut()?)?)
}

fn sum(
    call: &mut Call<'_>,
    kernel: fn(&Add, [&View<i8>; 2], &mut ViewMut<i8>) -> Outcome,
) -> Result<()> {
    let sum = add::sum(&add::numbers(call)?)?;
    run(call, 4, &|operands, out| kernel(&sum, operands, out))
}

fn multiply(call: &mut Call<'_>) -> Result<()> {
    let product = elementwise::product(&elementwise::numbers(call)?)?;
    let limits = [call.int_as(7)?, call.int_as(8)?];
    run(call, 2, &|operands, out| quantized::multiply_broadcast(&product, limits, operands, out))
}
