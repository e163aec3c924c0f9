//! Reductions, running totals and softmax. The output's own dtype says all that a `dtype` could.

use rushlight_kernels::elementwise::part_of;
use rushlight_kernels::index::{Dims, Reduction};
use rushlight_kernels::movement::views::as_parts;
use rushlight_kernels::reduction as kernel;
use rushlight_kernels::tensor::{self, DTypes, Selected, Shape, TensorMut};

use crate::ops::Kind::{self, Bool, Int, OptInts, OptScalar, Out, Tensor, Unused};
use crate::ops::family::family;
use crate::ops::{Args, Call, Result};

type Input<'s, 'a, const D: u32> = Selected<D, &'s tensor::Tensor<'a>>;
type Output<'s, 'a, const D: u32> = Selected<D, &'s mut TensorMut<'a>>;
type Done = rushlight_kernels::Result<()>;

/// The dtypes of the parts of complex elements.
const PARTS: u32 = DTypes::FLOAT.bits();

type Single<const D: u32> = fn(&Input<'_, '_, D>, Dims, &mut Output<'_, '_, D>) -> Done;
type Pair<const D: u32, A> =
    fn(&Input<'_, '_, D>, A, &mut Output<'_, '_, D>, &mut Output<'_, '_, D>) -> Done;

const WHOLE: &[Kind] = &[Tensor, Out];
const WHOLE_AS: &[Kind] = &[Tensor, Unused, Out];
const LIST: &[Kind] = &[Tensor, OptInts, Bool, Out];
const LIST_AS: &[Kind] = &[Tensor, OptInts, Bool, Unused, Out];
const ARG: &[Kind] = &[Tensor, OptScalar, Bool, Out];
const INDEXED: &[Kind] = &[Tensor, Int, Bool, Out, Out];
const RUNNING: &[Kind] = &[Tensor, Int, Out, Out];
const ALONG_AS: &[Kind] = &[Tensor, Int, Unused, Out];
const SUMMED: DTypes = DTypes::REAL.union(DTypes::COMPLEX);

// Binds a kernel, which a function pointer cannot name for every lifetime of its tensors.
macro_rules! bind {
    ($over:ident, $kernel:ident) => {
        |call| reduce::<D>(call, $over, |x, dims, out| kernel::$kernel(x, dims, out))
    };
    (linear $over:ident, $kernel:ident) => {
        |call| {
            if const { DTypes::from_bits(D).intersects(DTypes::COMPLEX) }
                && DTypes::COMPLEX.contains(call.info(0)?.dtype())
            {
                return by_parts(call, $over, |x, dims, out| kernel::$kernel(x, dims, out));
            }
            reduce::<D>(call, $over, |x, dims, out| kernel::$kernel(x, dims, out))
        }
    };
}

family! {
    "aten::sum.IntList_out": LIST_AS for SUMMED => bind!(linear listed, sum);
    "aten::mean.out": LIST_AS for SUMMED => bind!(linear listed, mean);
    "aten::mean.dtype_out": WHOLE_AS for SUMMED => bind!(linear every, mean);
    "aten::prod.out": WHOLE_AS for DTypes::REAL => bind!(every, prod);
    "aten::prod.int_out"(Tensor, Int, Bool, Unused, Out) for DTypes::REAL => bind!(one, prod);
    "aten::any.all_out": WHOLE for DTypes::REAL => bind!(every, any);
    "aten::any.out"(Tensor, Int, Bool, Out) for DTypes::REAL => bind!(one, any);
    "aten::any.dims_out": LIST for DTypes::REAL => bind!(exactly_listed, any);
    "aten::amax.out": LIST for DTypes::REAL => bind!(listed, amax);
    "aten::amin.out": LIST for DTypes::REAL => bind!(listed, amin);
    "aten::max.unary_out": WHOLE for DTypes::REAL => bind!(every, amax);
    "aten::min.unary_out": WHOLE for DTypes::REAL => bind!(every, amin);
    "aten::argmax.out": ARG for DTypes::REAL => bind!(one, argmax);
    "aten::argmin.out": ARG for DTypes::REAL => bind!(one, argmin);
    "aten::max.dim_max": INDEXED for DTypes::REAL =>
        |call| indexed::<D>(call, |x, dims, values, at| kernel::max(x, dims, values, at));
    "aten::min.dim_min": INDEXED for DTypes::REAL =>
        |call| indexed::<D>(call, |x, dims, values, at| kernel::min(x, dims, values, at));
    "aten::cummax.out": RUNNING for DTypes::REAL =>
        |call| running::<D>(call, |x, dim, values, at| kernel::cummax(x, dim, values, at));
    "aten::cummin.out": RUNNING for DTypes::REAL =>
        |call| running::<D>(call, |x, dim, values, at| kernel::cummin(x, dim, values, at));
    "aten::cumsum.out": ALONG_AS for DTypes::REAL =>
        |call| along::<D>(call, |x, dim, out| kernel::cumsum(x, dim, out));
    "aten::_softmax.out": ALONG_AS for DTypes::FLOAT =>
        |call| along::<D>(call, |x, dim, out| kernel::softmax(x, dim, out));
    "aten::_log_softmax.out": ALONG_AS for DTypes::FLOAT =>
        |call| along::<D>(call, |x, dim, out| kernel::log_softmax(x, dim, out));
    // `unbiased` is a correction of 1 or 0.
    "aten::var.out"(Tensor, OptInts, Bool, Bool, Out) for DTypes::FLOAT =>
        |call| variance::<D>(call, false);
    "aten::var.correction_out"(Tensor, OptInts, OptScalar, Bool, Out) for DTypes::FLOAT =>
        |call| variance::<D>(call, false);
    "aten::var_mean.correction_out"(Tensor, OptInts, OptScalar, Bool, Out, Out) for DTypes::FLOAT =>
        |call| variance::<D>(call, true);
}

/// Reads the dimensions to reduce of a tensor of some rank, and `keepdim`.
pub(crate) type Over = fn(&Args<'_>, usize) -> Result<(Dims, bool)>;

pub(crate) fn every(_: &Args<'_>, _: usize) -> Result<(Dims, bool)> {
    Ok((Dims::ALL, false))
}

/// `int? dim`, where `None` is every dimension.
pub(crate) fn one(args: &Args<'_>, rank: usize) -> Result<(Dims, bool)> {
    Ok((Dims::new(args.optional(1, Args::int)?, rank)?.or_all(), args.bool(2)?))
}

/// `int[]? dim`, where both `None` and an empty list are every dimension.
pub(crate) fn listed(args: &Args<'_>, rank: usize) -> Result<(Dims, bool)> {
    Ok((list(args, rank)?.or_all(), args.bool(2)?))
}

/// `int[]? dim`, where `None` is every dimension and an empty list is none.
pub(crate) fn exactly_listed(args: &Args<'_>, rank: usize) -> Result<(Dims, bool)> {
    Ok((if args.is_none(1) { Dims::ALL } else { list(args, rank)? }, args.bool(2)?))
}

pub(crate) fn list(args: &Args<'_>, rank: usize) -> Result<Dims> {
    Ok(Dims::new(args.dims_in(1, &mut heapless::Vec::new())?.iter().copied(), rank)?)
}

/// The dimensions of `input` that are reduced, and the shape of the result.
fn reduced(args: &Args<'_>, input: &tensor::Tensor<'_>, over: Over) -> Result<(Dims, Shape)> {
    let (dims, keepdim) = over(args, input.shape().rank())?;
    Ok((dims, Reduction::new(input.layout(), dims)?.output_shape(keepdim)))
}

fn reduce<const D: u32>(call: &mut Call<'_>, over: Over, kernel: Single<D>) -> Result<()> {
    let (mut input, mut out) = Default::default();
    let input = call.tensor_in(0, &mut input)?;
    let (dims, shape) = reduced(call, input, over)?;
    Ok(kernel(&Selected(input), dims, &mut Selected(call.out_in(&shape, &mut out)?))?)
}

/// Reduces a complex tensor, with a kernel that can take the real and imaginary parts one by one.
fn by_parts(call: &mut Call<'_>, over: Over, kernel: Single<PARTS>) -> Result<()> {
    let input = call.tensor(0)?;
    let (dims, shape) = reduced(call, &input, over)?;
    let (mut out, rank) = (call.out(&shape)?, input.shape().rank());
    rushlight_kernels::Error::DtypeMismatch.unless(DTypes::COMPLEX.contains(out.dtype()))?;
    let dims = Dims::new((0..rank).filter(|&dim| dims.contains(dim)).map(|dim| dim as i64), rank)?;
    let (from, to) = (part_of(input.dtype()), part_of(out.dtype()));
    let input = tensor::Tensor::from_bytes(from, input.bytes(), as_parts(input.layout())?)?;
    let (bytes, layout) = out.parts();
    let mut out = TensorMut::from_bytes(to, bytes, as_parts(layout)?)?;
    Ok(kernel(&Selected(&input), dims, &mut Selected(&mut out))?)
}

fn indexed<const D: u32>(call: &mut Call<'_>, kernel: Pair<D, Dims>) -> Result<()> {
    let input = &call.tensor(0)?;
    let (dims, shape) = reduced(call, input, one)?;
    let (values, indices) = (&mut call.out(&shape)?, &mut call.output(1)?.into_tensor(&shape)?);
    Ok(kernel(&Selected(input), dims, &mut Selected(values), &mut Selected(indices))?)
}

fn variance<const D: u32>(call: &mut Call<'_>, with_mean: bool) -> Result<()> {
    let input = Selected::<D, _>(&call.tensor(0)?);
    let correction = call.optional(2, Args::float)?.unwrap_or(1.0);
    let over = |args: &Args<'_>, rank| Ok((list(args, rank)?.or_all(), args.bool(3)?));
    let (dims, shape) = reduced(call, input.0, over)?;
    let var = &mut call.out(&shape)?;
    if !with_mean {
        return Ok(kernel::var(&input, dims, correction, &mut Selected::<D, _>(var))?);
    }
    let mean = &mut Selected::<D, _>(&mut call.output(1)?.into_tensor(&shape)?);
    Ok(kernel::var_mean(&input, dims, correction, &mut Selected(var), mean)?)
}

fn along<const D: u32>(
    call: &mut Call<'_>,
    kernel: fn(&Input<'_, '_, D>, i64, &mut Output<'_, '_, D>) -> Done,
) -> Result<()> {
    let (mut input, mut out) = Default::default();
    let input = call.tensor_in(0, &mut input)?;
    let out = call.out_in(input.shape(), &mut out)?;
    Ok(kernel(&Selected(input), call.int(1)?, &mut Selected(out))?)
}

fn running<const D: u32>(call: &mut Call<'_>, kernel: Pair<D, i64>) -> Result<()> {
    let input = &call.tensor(0)?;
    let values = &mut Selected(&mut call.out(input.shape())?);
    let indices = &mut Selected(&mut call.output(1)?.into_tensor(input.shape())?);
    Ok(kernel(&Selected(input), call.int(1)?, values, indices)?)
}
