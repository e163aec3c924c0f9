//! `rushlight::chain.v1`: the int8 layers of an optimized program, as a table of steps.
//!
//! Its arguments are `table, constants, inputs[], outputs[]`. The steps address the method's banks
//! directly, so the interpreter runs them itself, one at each `Method::step`. The two lists tell
//! tools and delegates which tensors the chain reads from before it, and which it leaves behind.

use rushlight_kernels::chain::{Banks, Chain, KernelSet, Kind};
use rushlight_kernels::tensor::{DType, DTypes, cast_elements};
use rushlight_kernels::{Error, Isa};

use crate::format::MethodInfo;
use crate::ops::Kind::{Outs, Tensor, Tensors};
use crate::ops::scratch::planned_isa;
use crate::ops::{Operator, Overlap, Result};
use crate::{ErrorKind, Program};

/// The operator's name.
pub const NAME: &str = "rushlight::chain.v1";

pub(in crate::ops) const fn operators<const D: u32>() -> &'static [Operator] {
    const { &[with_kernels(const { &KernelSet::of(Kind::ALL) })] }
}

/// The operator, with these kernels.
pub const fn with_kernels(kernels: &'static KernelSet) -> Operator {
    Operator::new(NAME, &[Tensor, Tensor, Tensors, Outs], |_| Err(ErrorKind::NotPlain))
        .with_kernels(kernels)
        .with_overlap(Overlap::Any)
        .without_result()
        .for_dtypes(DTypes::of(&[DType::I8]))
}

/// The chain of a call that has these arguments.
pub fn read<'a>(program: &Program<'a>, method: &MethodInfo<'a>, args: &[u32]) -> Result<Chain<'a>> {
    let words = |position: usize| -> Result<&'a [i32]> {
        let tensor = method.tensor(*args.get(position).ok_or(ErrorKind::ArgumentCount)?)?;
        Error::DtypeMismatch.unless(tensor.info.dtype == DType::I32)?;
        ErrorKind::ArgumentKind.unless(tensor.allocation.is_none())?;
        Ok(cast_elements(program.tensor_data(&tensor)?.unwrap_or_default())?)
    };
    Ok(Chain::new(words(0)?, words(1)?)?)
}

/// Checks every step. Returns the bytes of the instance's scratch that it needs on `isa`.
pub(crate) fn check(
    chain: &Chain<'_>,
    kernels: &KernelSet,
    method: &MethodInfo<'_>,
    isa: Isa,
) -> Result<usize> {
    let mut sizes = Banks::default();
    for size in method.bank_sizes() {
        sizes.push_size(size.size()?);
    }
    Ok(chain.check(kernels, &mut sizes, planned_isa(isa)?)?)
}
