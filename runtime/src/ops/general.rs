//! The slow path of the int8 operators, for the valid calls that their kernels do not take.
//!
//! An int8 kernel takes plain slices in one dim order. An operand in another order is *staged*: it
//! is copied to scratch in the kernel's order, and the operator reads the copy. An output in another
//! order is computed in scratch and copied back. The operator itself knows nothing of this.
//!
//! ```text
//! scratch: | first operand | second operand | output | the operator's own scratch |
//! ```
//!
//! Verification finds whether a program has such a call. One that has is not plain, so a build
//! without `full` links none of this, and other programs spend no time on it.

use rushlight_kernels::index::broadcast::common_shape;
use rushlight_kernels::tensor::{DimOrder, MAX_RANK, Tensor, TensorMut, resolve_dim};
use rushlight_kernels::{Error, Isa, movement};

use super::args::Staged;
use super::operator::{General, Layouts, WideZeroPoints};
use super::{Args, Call, Operator, Output, Result};
use crate::limits::align;
use crate::memory::{Located, Location};
use crate::{ErrorKind, TensorInfo};

/// A tensor's sizes and dim order as the kernel wants them.
#[derive(Clone)]
struct Wanted {
    sizes: heapless::Vec<u32, MAX_RANK>,
    order: heapless::Vec<u8, MAX_RANK>,
}

impl Wanted {
    fn new(sizes: &[u32], order: &[u8]) -> Result<Self> {
        Error::ShapeMismatch.unless(sizes.len() == order.len())?;
        let too_long = |_| Error::RankTooLarge;
        let sizes = heapless::Vec::from_slice(sizes).map_err(too_long)?;
        Ok(Self { sizes, order: heapless::Vec::from_slice(order).map_err(too_long)? })
    }

    fn row_major(info: &TensorInfo<'_>) -> Result<Self> {
        Self::new(info.sizes, &DimOrder::contiguous(info.rank())?)
    }

    /// The copy of the tensor `of`.
    fn info(&self, of: &TensorInfo<'_>) -> Result<TensorInfo<'_>> {
        TensorInfo::with_dim_order(of.dtype, &self.sizes, &self.order)
    }

    fn is_met_by(&self, info: &TensorInfo<'_>) -> bool {
        *info.sizes == *self.sizes && info.has_dim_order(&self.order)
    }
}

/// The tensors of one call that are staged.
struct Staging {
    /// Each with its position.
    operands: [Option<(usize, Wanted)>; 2],
    output: Option<Wanted>,
}

impl Staging {
    fn new(layouts: Layouts, args: &Args<'_>, output: usize) -> Result<Self> {
        let (first, now) = (args.info(0)?, args.info(output)?);
        let out = TensorInfo { sizes: args.bound(output)?.unwrap_or(now.sizes), ..now };
        let alike = |order: &[u8]| -> Result<_> {
            let operands = [Some((0, Wanted::new(first.sizes, order)?)), None];
            Ok(Self { operands, output: Some(Wanted::new(out.sizes, order)?) })
        };
        let row_major = |position| -> Result<_> {
            Ok(Some((position, Wanted::row_major(&args.info(position)?)?)))
        };
        let mut staging = match layouts {
            Layouts::Images(order) | Layouts::Convolution(order) => alike(order)?,
            Layouts::AsOutput => alike(out.dim_order)?,
            Layouts::Rows => alike(&with_innermost(&first, args.int(1)?)?)?,
            Layouts::RowMajor([left, right]) => Self {
                operands: [row_major(left)?, row_major(right)?],
                output: Some(Wanted::row_major(&out)?),
            },
            Layouts::Broadcast(positions) | Layouts::Repeating(positions) => {
                let [left, right] = [args.info(positions[0])?, args.info(positions[1])?];
                let shape = common_shape(&left.shape(), &right.shape())?;
                let sizes: heapless::Vec<_, MAX_RANK> = shape.iter().map(|&it| it as u32).collect();
                let whole = Wanted::new(&sizes, out.dim_order)?;
                Self { operands: positions.map(|at| Some((at, whole.clone()))), output: None }
            }
        };
        if let Layouts::Convolution(_) = layouts {
            staging.operands[1] = row_major(1)?;
        }

        for operand in &mut staging.operands {
            let Some((position, wanted)) = operand else { continue };
            let info = args.info(*position)?;
            let repeats = matches!(layouts, Layouts::Repeating(_))
                && info.repeats_into(&wanted.info(&info)?)
                && info.has_dim_order(&wanted.order);
            if repeats || wanted.is_met_by(&info) {
                *operand = None;
            }
        }
        staging.output.take_if(|wanted| wanted.is_met_by(&out));
        Ok(staging)
    }
}

/// The dim order of `info` with `dim` moved to the end.
fn with_innermost(info: &TensorInfo<'_>, dim: i64) -> Result<heapless::Vec<u8, MAX_RANK>> {
    let dim = resolve_dim(dim, info.rank())? as u8;
    let others = info.dim_order.iter().copied().filter(|&other| other != dim);
    Ok(others.chain([dim]).take(info.rank()).collect())
}

impl General {
    pub const fn new(layouts: Layouts) -> Self {
        Self { layouts, wide: None }
    }

    /// The loop for wide zero points, if the call has one.
    fn wide(&self, args: &Args<'_>) -> Option<&WideZeroPoints> {
        let is_wide = |&position: &usize| args.int(position).is_ok_and(|it| it as i8 as i64 != it);
        self.wide.as_ref().filter(|wide| wide.positions.iter().any(is_wide))
    }

    /// All the scratch of a call that needs the slow path; `None` for one that does not.
    pub fn scratch(
        &self,
        operator: &Operator,
        args: &Args<'_>,
        output: usize,
        isa: Isa,
    ) -> Result<Option<usize>> {
        let staging = Staging::new(self.layouts, args, output)?;
        let (mut staged, mut bytes): (Staged<'_>, usize) = ([None; 2], 0);
        for (slot, operand) in staged.iter_mut().zip(&staging.operands) {
            let Some((position, wanted)) = operand else { continue };
            let original = args.locate(*position)?;
            let info = wanted.info(&original.info)?;
            bytes = bytes.saturating_add(align(info.byte_len()));
            *slot = Some((*position, Located { info, ..original }));
        }
        if let Some(wanted) = &staging.output {
            bytes = bytes.saturating_add(align(wanted.info(&args.info(output)?)?.byte_len()));
        }
        if bytes == 0 && staged.iter().all(Option::is_none) && self.wide(args).is_none() {
            return Ok(None);
        }
        let own = operator.scratch.map_or(Ok(0), |size| size(&args.with_staged(&staged), isa))?;
        Ok(Some(bytes.saturating_add(own)))
    }

    /// Runs any call of `operator`, whose output is the argument at `output`.
    #[inline(never)]
    pub fn run(&self, operator: &Operator, call: &mut Call<'_>, output: usize) -> Result<()> {
        let staging = Staging::new(self.layouts, call, output)?;
        let mut scratch = call.scratch();
        let mut take = |len: usize| {
            scratch.split_off_mut(..align(len)).ok_or(ErrorKind::Kernel(Error::ScratchTooSmall))
        };
        let mut staged: Staged<'_> = [None; 2];
        for (slot, operand) in staged.iter_mut().zip(&staging.operands) {
            let Some((position, wanted)) = operand else { continue };
            let original = call.raw(*position)?;
            let info = wanted.info(&original.info)?;
            let bytes = take(info.byte_len())?;
            copy(&original.tensor()?, &info, bytes)?;
            *slot = Some((*position, Located { info, location: Location::Constant(bytes) }));
        }

        let run = self.wide(call).map_or(operator.run, |wide| wide.run);
        let (mut out, address, mut random) = (call.output(0)?, call.output_address(), 0);
        let args = call.with_staged(&staged);
        let Some(wanted) = &staging.output else {
            let mut inner = Call::new(args, None, scratch, &mut random);
            return inner.add_output(out, address).and_then(|()| run(&mut inner));
        };
        let (bound, mut sizes) = (wanted.info(&out.info())?, wanted.sizes.clone());
        let bytes = take(bound.byte_len())?;
        let mut inner = Call::new(args, None, scratch, &mut random);
        // No operand lies at this address, so none counts as being in place.
        let nowhere = isize::MAX as usize + 1;
        inner.add_output(Output::new(bound, Some(&mut sizes), bound.byte_len(), bytes), nowhere)?;
        run(&mut inner)?;
        drop(inner);
        out.set_sizes(&sizes)?;
        let layout = TensorInfo { sizes: &sizes, ..bound }.layout()?;
        Ok(movement::copy(&Tensor::from_bytes(bound.dtype, bytes, layout)?, &mut out.tensor()?)?)
    }
}

/// Broadcasts `from` into `bytes`, which hold a tensor as `info` says.
fn copy(from: &Tensor<'_>, info: &TensorInfo<'_>, bytes: &mut [u8]) -> Result<()> {
    let stretched = from.with_layout(from.layout().broadcast_to(&info.shape())?)?;
    Ok(movement::copy(&stretched, &mut TensorMut::from_bytes(info.dtype, bytes, info.layout()?)?)?)
}
