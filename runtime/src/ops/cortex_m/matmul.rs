//! The product of two batches of matrices: a linear layer for each pair.

use rushlight_kernels::quantized::{self, Linear, OutputRange, Requantization};
use rushlight_kernels::{Error as KernelError, Isa};

use crate::ops::family::{INT8, family};
use crate::ops::scratch::planned_isa;
use crate::ops::{Args, Call, Result};

family! {
    "cortex_m::quantized_batch_matmul.out"(Tensor, Int, Tensor, Int, Int, Int, Int, Unused, Out)
        for INT8 => run,
        with_general(super::general::MATMUL),
        with_scratch(scratch);
}

/// The batch, the rows and columns of a result, and the length of the sums.
fn sizes(args: &Args<'_>) -> Result<[u32; 4]> {
    let (left, right) = (args.info(0)?, args.info(2)?);
    let (&[batch, rows, depth], &[right_batch, columns, right_depth]) =
        (left.sizes(), right.sizes())
    else {
        return Err(KernelError::ShapeMismatch.into());
    };
    KernelError::ShapeMismatch.unless((batch, depth) == (right_batch, right_depth))?;
    KernelError::UnsupportedLayout.unless(left.is_contiguous() && right.is_contiguous())?;
    Ok([batch, rows, columns, depth])
}

fn scratch(args: &Args<'_>, isa: Isa) -> Result<usize> {
    let [_, rows, columns, _] = sizes(args)?.map(|size| size as usize);
    Ok(Linear::scratch_bytes(rows, columns, planned_isa(isa)?))
}

fn run(call: &mut Call<'_>) -> Result<()> {
    let [batch, rows, columns, depth] = sizes(call)?;
    let (mut left, mut right) = (call.data(0)?, call.data(2)?);
    let mut layer = Linear {
        inputs: depth as usize,
        outputs: columns as usize,
        weights: &[],
        bias: None,
        // The arguments are called zero points, but come negated.
        input_offset: call.int_as(1)?,
        weight_offset: call.int_as(3)?,
        requantization: Requantization { multiplier: call.int_as(5)?, shift: call.int_as(6)? },
        output: OutputRange::new(call.int_as(4)?, -128, 127)?,
    };
    let (mut output, scratch) = (call.output(0)?, call.scratch());
    output.set_sizes(&[batch, rows, columns])?;
    KernelError::UnsupportedLayout.unless(output.info().is_contiguous())?;
    let (output, rows) = (output.into_data()?, rows as usize);
    if depth == 0 {
        output.fill(layer.output.narrow(0));
        return Ok(());
    }
    for result in output.chunks_mut((rows * layer.outputs).max(1)) {
        let input = left.split_off(..rows * layer.inputs).unwrap_or_default();
        layer.weights = right.split_off(..layer.outputs * layer.inputs).unwrap_or_default();
        quantized::linear(&layer, input, result, scratch)?;
    }
    Ok(())
}
