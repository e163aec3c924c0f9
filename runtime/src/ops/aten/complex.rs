//! Making complex numbers, their angles, and their Fourier transforms.

use rushlight_kernels::Error;
use rushlight_kernels::elementwise::functions::{Angle, FromParts, Polar};
use rushlight_kernels::elementwise::{Operator as Function, common_dtype, map_as, part_of};
use rushlight_kernels::movement::{copy, views};
use rushlight_kernels::nn::{ComplexFft, Direction};
use rushlight_kernels::tensor::{DType, DTypes, TensorMut};

use super::operands::elementwise;
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

const PARTS: DTypes = DTypes::of(&[DType::F16, DType::F32, DType::F64]);
const SPECTRA: DTypes = DTypes::of(&[DType::Complex64, DType::Complex128]);

family! {
    "aten::angle.out"(Tensor, Out) for Angle::DTYPES => angle::<D>;
    "aten::complex.out"(Tensor, Tensor, Out) for PARTS => compose::<D, FromParts>;
    "aten::polar.out"(Tensor, Tensor, Out) for PARTS => compose::<D, Polar>;
    "aten::view_as_complex_copy.out"(Tensor, Out) for PARTS => as_complex;
    "aten::_fft_c2c.out"(Tensor, Ints, Int, Bool, Out) for SPECTRA =>
        |call| fft::<D>(call, if call.bool(3)? { Direction::Forward } else { Direction::Inverse }),
        with_scratch(|args, _| scratch(args, Direction::Forward));
    "aten::_fft_c2r.out"(Tensor, Ints, Int, Int, Out) for SPECTRA =>
        |call| fft::<D>(call, Direction::ToReal(call.int_as(3)?)),
        // The length may be computed later, and the output's bound stands for it.
        with_scratch(|args, _| scratch(args, Direction::ToReal(0)));
}

fn angle<const D: u32>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0], |_, operands, out| {
        let own = common_dtype(operands, out)?;
        let common = if own.is_integer() || own == DType::Bool { DType::F32 } else { own };
        Ok(map_as::<D, Angle>(common, operands, &[], out)?)
    })
}

/// Runs a function of two floats whose result is complex.
fn compose<const D: u32, F: Function>(call: &mut Call<'_>) -> Result<()> {
    elementwise(call, &[0, 1], |args, operands, out| {
        let dtypes = [args.info(0)?.dtype(), args.info(1)?.dtype()];
        Error::DtypeMismatch.unless(dtypes == [part_of(out.dtype()); 2])?;
        Ok(map_as::<D, F>(out.dtype(), operands, &[], out)?)
    })
}

fn as_complex(call: &mut Call<'_>) -> Result<()> {
    let input = call.tensor(0)?;
    let [shape @ .., 2] = &input.shape()[..] else { return Err(Error::ShapeMismatch.into()) };
    let mut out = call.out(shape)?;
    let dtype = out.dtype();
    Error::DtypeMismatch.unless(DTypes::COMPLEX.contains(dtype))?;
    let (bytes, layout) = out.parts();
    Ok(copy(&input, &mut TensorMut::from_bytes(part_of(dtype), bytes, views::as_parts(layout)?)?)?)
}

fn scratch(args: &Args<'_>, direction: Direction) -> Result<usize> {
    let (input, dims) = (args.info(0)?, args.dims(1)?);
    let fft = ComplexFft { dims: &dims, normalization: 0, direction };
    Ok(fft.scratch_size(input.dtype(), &input.shape(), &args.info(4)?.shape()))
}

fn fft<const D: u32>(call: &mut Call<'_>, direction: Direction) -> Result<()> {
    let (input, dims) = (call.tensor(0)?, call.dims(1)?);
    let fft = ComplexFft { dims: &dims, normalization: call.int(2)?, direction };
    let mut out = call.out(&fft.output_shape(input.shape())?)?;
    Ok(fft.run::<D>(&input, &mut out, call.scratch())?)
}
