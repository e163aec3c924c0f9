//! Runs claimed instructions on the GPU, and keeps the host's memory right for all the others.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use rushlight_kernels::Error as KernelError;
use rushlight_kernels::tensor::DType;

use super::call::{Call, Run};
use super::claims::{Claims, tensor_arguments};
use super::device::Gpu;
use super::mirror::Mirror;
use super::stream::{DECLINED, GpuActivity, Stream};
use super::tensor::{Output, Tensor};
use crate::format::{Entry, MethodInfo};
use crate::memory::{Fragment, Frame, Location};
use crate::ops::{Args, Kind, Overlap, Result};
use crate::resolve::{Callee, LinkedProgram, ResolvedCall};
use crate::{Place, TensorInfo};

/// An instance's use of a GPU.
pub struct Offload {
    /// For each method.
    claims: Vec<Claims>,
    mirror: Mirror,
    stream: Stream,
}

/// The new sizes of an instruction's dynamic outputs, by value index.
pub type Resized = Vec<(u32, Vec<u32>)>;

/// An output that has been computed, and is yet to take the place of what its address holds.
struct Staged<'a> {
    index: u32,
    address: usize,
    sizes: Vec<u32>,
    declared: TensorInfo<'a>,
    is_dynamic: bool,
    tensor: Tensor,
}

impl Offload {
    pub fn new(gpu: &Gpu, linked: &LinkedProgram<'_>) -> crate::Result<Self> {
        let claims = linked.program.methods().map(|method| {
            Claims::new(gpu, linked, &method).map_err(|kind| kind.at(method.index, Place::Method))
        });
        let claims = claims.collect::<crate::Result<_>>()?;
        Ok(Self { claims, mirror: Mirror::default(), stream: Stream::new(gpu)? })
    }

    pub fn activity(&self) -> GpuActivity {
        self.stream.activity()
    }

    /// Forgets all that the GPU holds, and any failure.
    pub fn reset(&mut self) {
        self.mirror = Mirror::default();
        self.stream.reset();
    }

    /// Takes note of an execution's inputs, and that a caller's buffers lie past `banks_end`.
    pub fn begin(&mut self, frame: &Frame<'_>, inputs: &[u32], banks_end: usize) -> Result<()> {
        self.stream.check()?;
        self.mirror.forget(banks_end..usize::MAX);
        inputs
            .iter()
            .try_for_each(|&index| addresses(frame, index).map(|it| self.mirror.forget(it)))
    }

    /// Brings `values` to the host, once all the work so far has run.
    pub fn fetch(
        &mut self,
        frame: &Frame<'_>,
        host: &mut [Fragment<'_>],
        values: &[u32],
    ) -> Result<()> {
        let ranges = values.iter().map(|&index| addresses(frame, index));
        self.mirror.fetch(&self.stream, host, ranges.collect::<Result<Vec<_>>>()?)?;
        self.stream.finish()
    }

    /// Brings everything below `banks_end` to the host.
    pub fn fetch_all(&mut self, host: &mut [Fragment<'_>], banks_end: usize) -> Result<()> {
        self.stream.check()?;
        self.mirror.fetch(&self.stream, host, std::iter::once(0..banks_end))
    }

    /// Whether instruction `index` concerns the GPU. If not, it needs neither [`run`](Self::run) nor
    /// [`ran_on_cpu`](Self::ran_on_cpu), which take longer than a small operator does.
    pub fn is_concerned(&self, method: &MethodInfo<'_>, index: u32) -> bool {
        let claims = self.claims.get(method.index);
        !self.mirror.is_empty() || claims.is_some_and(|it| it.contains(index as usize))
    }

    pub fn count_on_cpu(&self) {
        self.stream.count(|activity| activity.on_cpu += 1);
    }

    /// Runs instruction `index` if it is claimed, and its arguments allow it. Otherwise it gives
    /// `None`, and the host's memory holds what the instruction reads.
    pub fn run(
        &mut self,
        method: &MethodInfo<'_>,
        index: u32,
        resolved: &ResolvedCall<'_>,
        frame: &Frame<'_>,
        host: &mut [Fragment<'_>],
    ) -> Result<Option<Resized>> {
        let claim =
            self.claims.get_mut(method.index).and_then(|it| it.operator(index as usize, frame));
        if let Some(run) = claim {
            if let Ok(resized) = self.delegate(run, resolved, frame, host) {
                self.stream.count(|activity| activity.delegated += 1);
                return Ok(Some(resized));
            }
            self.stream.check()?;
        }
        // Only PyTorch's operators are sure to write all of an output and to read none of it.
        let overwrites = matches!(resolved.callee, Callee::Operator(operator)
            if ["aten::", "dim_order_ops::"].iter().any(|space| operator.name().starts_with(space)));
        let mut read = Vec::new();
        for (kind, value) in tensor_arguments(resolved, frame.values)? {
            if !(overwrites && matches!(kind, Kind::Out | Kind::Outs)) {
                read.push(addresses(frame, value)?);
            }
        }
        self.mirror.fetch(&self.stream, host, read)?;
        Ok(None)
    }

    /// Takes note of what an instruction has written on the CPU.
    pub fn ran_on_cpu(&mut self, resolved: &ResolvedCall<'_>, frame: &Frame<'_>) -> Result<()> {
        for (kind, value) in tensor_arguments(resolved, frame.values)? {
            if kind.is_output() {
                self.mirror.forget(addresses(frame, value)?);
            }
        }
        Ok(())
    }

    fn delegate(
        &mut self,
        run: Run,
        resolved: &ResolvedCall<'_>,
        frame: &Frame<'_>,
        host: &mut [Fragment<'_>],
    ) -> Result<Resized> {
        let (written, blame) = (resolved.written(frame.values)?, Cell::new(None));
        let call = Call {
            gpu: &self.stream,
            args: Args::new(frame, resolved.args, &blame),
            frame,
            indices: resolved.args,
            written,
            memory: RefCell::new((
                &mut self.mirror,
                host.iter_mut().map(Fragment::reborrow).collect(),
            )),
        };
        let results = run(&call)?;
        drop(call);
        DECLINED.unless(results.len() == written.len())?;
        let staged =
            written.iter().zip(results).map(|(&index, it)| self.stage(frame, host, index, it));
        let staged = staged.collect::<Result<Vec<_>>>()?;

        check_overlaps(resolved, frame, &staged)?;

        let mut resized = Resized::new();
        for Staged { index, address, sizes, declared, is_dynamic, tensor } in staged {
            if tensor.numel() > 0 {
                self.mirror.write(address, &TensorInfo { sizes: &sizes, ..declared }, tensor);
            }
            resized.extend(is_dynamic.then_some((index, sizes)));
        }
        Ok(resized)
    }

    /// Checks `result` against value `index` as the CPU would, and gives it that value's dim order.
    fn stage<'a>(
        &self,
        frame: &Frame<'a>,
        host: &mut [Fragment<'_>],
        index: u32,
        result: Output,
    ) -> Result<Staged<'a>> {
        let (dtype, result) = match result {
            Output::Tensor(tensor) => (tensor.dtype, tensor),
            Output::LowWords(words) => (DType::I64, words),
        };
        let (entry, now) = (frame.values.tensor(index)?, frame.tensor(index)?);
        let (declared, is_dynamic) = (entry.info, entry.dynamic);
        let sizes = result.shape().iter().map(|&size| size.try_into().map_err(|_| DECLINED));
        let sizes = sizes.collect::<Result<Vec<u32>>>()?;
        let len =
            TensorInfo::with_dim_order(declared.dtype, &sizes, declared.dim_order)?.byte_len();
        // A view's upper bound may exceed its base's.
        let room = if frame.base(index) == index { declared } else { now.info }.byte_len();
        KernelError::DtypeMismatch.unless(dtype == declared.dtype)?;
        KernelError::OutputShape.unless(len <= room && (is_dynamic || sizes == declared.sizes))?;
        let address = match now.location {
            _ if len == 0 => 0,
            Location::Ram(at) if host.iter_mut().any(|it| it.write(at, len).is_some()) => at,
            _ => return Err(DECLINED),
        };
        let tensor = self.stream.arrange(&result, result.dtype, declared.dim_order)?;
        Ok(Staged { index, address, sizes, declared, is_dynamic, tensor })
    }
}

/// Declines the overlaps that the CPU finds only as it runs, so that both refuse the same calls.
fn check_overlaps(
    resolved: &ResolvedCall<'_>,
    frame: &Frame<'_>,
    outputs: &[Staged<'_>],
) -> Result<()> {
    let apart = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) >= a.end.min(b.end);
    let scratch = match resolved.scratch(frame.values) {
        Some((place, len)) => frame.address(place).map(|start| start..start + len)?,
        None => 0..0,
    };
    let mut inputs = Vec::new();
    for (kind, index) in tensor_arguments(resolved, frame.values)? {
        if !kind.is_output() {
            inputs.push((addresses(frame, index)?, frame.tensor(index)?.info));
        }
    }
    DECLINED.unless(inputs.iter().all(|(read, _)| apart(read, &scratch)))?;
    for (number, Staged { index, sizes, declared, .. }) in outputs.iter().enumerate() {
        let start = addresses(frame, *index)?.start;
        let written = start..start + declared.byte_len();
        let fits = |(read, info): &(Range<usize>, TensorInfo<'_>)| {
            let same = (read.start, info.dtype, info.sizes) == (start, declared.dtype, sizes)
                && info.has_dim_order(declared.dim_order);
            apart(read, &written)
                || same && number == 0 && resolved.overlap() == Overlap::SameElements
        };
        DECLINED.unless(apart(&written, &scratch) && inputs.iter().all(fits))?;
    }
    Ok(())
}

/// The bytes of value `index` in RAM, of which there are none unless it is a tensor there.
fn addresses(frame: &Frame<'_>, index: u32) -> Result<Range<usize>> {
    let Entry::Tensor(entry) = frame.values.get(index)? else { return Ok(0..0) };
    let tensor = frame.locate(index, &entry)?;
    Ok(match tensor.location {
        Location::Ram(start) => start..start + tensor.info.byte_len(),
        _ => 0..0,
    })
}
