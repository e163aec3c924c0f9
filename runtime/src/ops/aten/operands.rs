//! The preambles of operators that may run in place: read the operands, and size the output to fit.

use rushlight_kernels::Error;
use rushlight_kernels::elementwise::Operand;
use rushlight_kernels::index::broadcast::stretch;
use rushlight_kernels::movement::copy;
use rushlight_kernels::tensor::{Shape, Tensor, TensorMut, TensorSlot};

use crate::ErrorKind;
use crate::format::Tag;
use crate::ops::{Args, Call, Result};

/// Gets the call's arguments, its operands and its output.
pub(in crate::ops) type Kernel = fn(&Args<'_>, &[Operand<'_>], &mut TensorMut<'_>) -> Result<()>;

/// Runs `kernel` on the tensors and scalars at `positions`, up to three; `None`s are left out.
pub(in crate::ops) fn elementwise(
    call: &mut Call<'_>,
    positions: &[usize],
    kernel: Kernel,
) -> Result<()> {
    let (mut tensors, mut out): ([TensorSlot<Tensor<'_>>; 3], _) = Default::default();
    let mut operands = heapless::Vec::<Operand<'_>, 3>::new();
    let (mut shape, mut overlaid) = (Shape::default(), None);
    let output = call.output(0)?;
    for (&position, slot) in positions.iter().zip(&mut tensors) {
        let index = *call.indices.get(position).ok_or(ErrorKind::ArgumentCount)?;
        // Only the tag is read here: decoding a tensor's entry takes as long as 100 additions.
        let operand = match call.table.tag(index) {
            Tag::NONE => continue,
            Tag::TENSOR if call.is_output(position)? => {
                let info = call.info(position)?;
                ErrorKind::Overlap.unless(info.dtype() == output.dtype())?;
                stretch(&mut shape, overlaid.insert(info.shape()))?;
                Operand::Output
            }
            Tag::TENSOR => {
                let tensor = call.tensor_in(position, slot)?;
                stretch(&mut shape, tensor.shape())?;
                Operand::Tensor(tensor)
            }
            _ => Operand::Scalar(call.scalar(position)?),
        };
        let _ = operands.push(operand);
    }
    // Dynamic shapes can broadcast an operand that has the output's shape at their upper bounds.
    ErrorKind::Overlap.unless(overlaid.as_ref().is_none_or(|own| *own == shape))?;
    kernel(call, &operands, output.into_slot(&shape, &mut out)?)
}

/// The output, holding the first argument: as it already does for an operator that works in place.
pub(super) fn copy_of_self<'a>(call: &mut Call<'a>) -> Result<TensorMut<'a>> {
    let mut out = call.out(call.info(0)?.layout()?.shape())?;
    if call.is_output(0)? {
        Error::DtypeMismatch.unless(call.info(0)?.dtype() == out.dtype())?;
    } else {
        copy(&call.tensor(0)?, &mut out)?;
    }
    Ok(out)
}

/// Exactly `N` operands.
pub(in crate::ops) fn exactly<'a, const N: usize>(
    operands: &[Operand<'a>],
) -> Result<[Operand<'a>; N]> {
    operands.try_into().map_err(|_| ErrorKind::ArgumentKind)
}
