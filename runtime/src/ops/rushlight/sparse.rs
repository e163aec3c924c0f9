//! The `rushlight::` operators on index arrays. All tensors of a call are `i32`, or all `i64`.

use rushlight_kernels::sparse::{self, Coo, Index, Shared};
use rushlight_kernels::tensor::{DType, DTypes, cast_elements_mut};
use rushlight_kernels::{Error, dispatch};

use crate::ops::family::family;
use crate::ops::scratch::{bytes_for, words};
use crate::ops::{Args, Call, Result};

const INDICES: DTypes = DTypes::of(&[DType::I32, DType::I64]);

macro_rules! by_dtype {
    ($run:ident) => {
        |call| dispatch!(D, call.info(0)?.dtype(), I in [i32, i64] => $run::<I>(call))
    };
}

family! {
    "rushlight::coo_intersection.out"(Tensor, Tensor, Int, Int, Out, Out, Out, Out) for INDICES =>
        by_dtype!(intersection),
        with_scratch(|args, _| {
            bytes_for(sparse::intersection_scratch_len(len(args, 0)? / 2, len(args, 1)? / 2))
        });
    "rushlight::compact_indices.out"(Tensor, OptTensor, Out, Out) for INDICES =>
        by_dtype!(compact_indices),
        with_scratch(|args, _| {
            let leading = args.optional(1, len)?.unwrap_or(0);
            bytes_for(sparse::compact_scratch_len(len(args, 0)?, leading))
        });
    "rushlight::invert_permutation.out"(Tensor, Out) for INDICES => by_dtype!(invert_permutation);
}

fn len(args: &Args<'_>, position: usize) -> Result<usize> {
    Ok(args.info(position)?.numel())
}

/// The elements of a tensor that has one dimension.
fn list<'a, I: Index>(args: &Args<'a>, position: usize) -> Result<&'a [I]> {
    Error::ShapeMismatch.unless(args.info(position)?.sizes.len() == 1)?;
    args.data(position)
}

/// Output number `index`, with one dimension of size `len`.
fn output<'a, I: Index>(call: &mut Call<'a>, index: usize, len: usize) -> Result<&'a mut [I]> {
    let mut output = call.output(index)?;
    output.resize(&[len])?;
    output.into_data()
}

fn intersection<I: Index>(call: &mut Call<'_>) -> Result<()> {
    let shape = [call.int_as(2)?, call.int_as(3)?];
    let lhs = Coo::<I>::from_view(shape, &call.tensor(0)?.view()?)?;
    let rhs = Coo::from_view(shape, &call.tensor(1)?.view()?)?;
    let shared = sparse::intersection(&lhs, &rhs, words(call)?)?;
    let len = shared.clone().count();
    // A program's tensors have fewer than 2^31 elements, so a position fits either type.
    let fields: [fn(Shared<I>) -> I; 4] = [
        |entry| entry.row,
        |entry| entry.col,
        |entry| I::try_from(entry.lhs).unwrap_or(I::HIGHEST),
        |entry| I::try_from(entry.rhs).unwrap_or(I::HIGHEST),
    ];
    for (index, field) in fields.into_iter().enumerate() {
        let slots = output(call, index, len)?.iter_mut();
        slots.zip(shared.clone()).for_each(|(slot, entry)| *slot = field(entry));
    }
    Ok(())
}

fn compact_indices<I: Index>(call: &mut Call<'_>) -> Result<()> {
    let (indices, leading) = (list::<I>(call, 0)?, call.optional(1, list)?.unwrap_or_default());
    let (compacted, mut original) = (output(call, 0, indices.len())?, call.output(1)?);
    Error::DtypeMismatch.unless(original.dtype() == I::DTYPE)?;
    let ids = cast_elements_mut(original.storage())?;
    let count = sparse::compact_indices(indices, leading, compacted, ids, words(call)?)?;
    original.resize(&[count])
}

fn invert_permutation<I: Index>(call: &mut Call<'_>) -> Result<()> {
    let permutation = list::<I>(call, 0)?;
    Ok(sparse::invert_permutation(permutation, output(call, 0, permutation.len())?)?)
}
