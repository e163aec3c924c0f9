//! The interpreter's step for an instance that uses a GPU: the only place where the two meet.

use super::execute::State;
use super::machine::{Machine, Pace};
use super::{Instance, Method, Step};
use crate::delegate::gpu::{Gpu, GpuActivity, Offload};
use crate::memory::{Fragment, Frame, end_of};
use crate::resolve::ResolvedCall;
use crate::{Buffer, ErrorKind, Place, Result, ops};

impl Instance<'_> {
    /// From now on, runs on `gpu` the instructions that it claims, and the rest on the CPU.
    ///
    /// If the device fails, state that it held is lost, and every execution fails until
    /// [`reset`](Self::reset). After a reset, this can also give the instance another device.
    pub fn use_gpu(&mut self, gpu: &Gpu) -> Result<()> {
        let offload = Offload::new(gpu, &self.loader.linked)?;
        if let Some(earlier) = &mut self.offload {
            let end = end_of(&self.memory);
            earlier.fetch_all(&mut self.memory, end)?;
        }
        self.offload = Some(Box::new(offload));
        Ok(())
    }

    /// What the instance has asked of its GPU, if it [uses one](Self::use_gpu).
    pub fn gpu_activity(&self) -> Option<GpuActivity> {
        self.offload.as_deref().map(Offload::activity)
    }
}

impl<'m> Method<'m, '_> {
    pub(super) fn offloaded(self, offload: Option<&'m mut Offload>) -> Self {
        Self { offload, ..self }
    }

    /// As [`Instance::gpu_activity`].
    pub fn gpu_activity(&self) -> Option<GpuActivity> {
        self.offload.as_deref().map(Offload::activity)
    }

    /// How many instructions have run on the GPU.
    pub(crate) fn delegated(&self) -> u64 {
        self.gpu_activity().map_or(0, |activity| activity.delegated)
    }

    /// Waits for the GPU, and brings some values to where [`value`](Self::value) reads them.
    pub(crate) fn fetch_from_gpu(&mut self, (listed, single): (&[u32], Option<u32>)) -> Result<()> {
        let Some(offload) = &mut self.offload else { return Ok(()) };
        let values = &[listed, single.as_slice()].concat();
        let method = self.machine.info.index;
        let (frame, mut host) = self.machine.parts(&mut []);
        offload.fetch(&frame, &mut host, values).map_err(|kind| kind.at(method, Place::Method))
    }

    /// One step, while the method is without its `offload` and so steps on the CPU.
    pub(super) fn step_offloaded(
        &mut self,
        offload: &mut Offload,
        buffers: &mut [Buffer<'_>],
        pace: Pace,
    ) -> Result<Step> {
        let info = self.machine.info;
        let fail = |method: &mut Self, place, kind: ErrorKind| {
            method.cancel();
            kind.at(info.index, place)
        };
        let (next, budget) = match self.state {
            State::Running { next, budget } => (next, budget),
            _ => {
                self.check_inputs()?;
                let end = end_of(self.machine.memory);
                let begun = offload.begin(&self.machine.frame(), info.input_values(), end);
                begun.map_err(|kind| fail(self, Place::Method, kind))?;
                (0, self.budget)
            }
        };
        let (place, runs) = (Place::Instruction(next), next < self.machine.count && budget > 0);
        let is_concerned = runs && offload.is_concerned(&info, next);
        let delegated = is_concerned
            && self
                .machine
                .offer(offload, next, buffers)
                .map_err(|kind| fail(self, place, kind))?;
        let step = if !delegated {
            let step = self.step_with(buffers, pace)?;
            if runs {
                offload.count_on_cpu();
            }
            if is_concerned {
                self.machine.at(next, |resolved, frame| offload.ran_on_cpu(resolved, frame))?;
            }
            step
        } else if next + 1 < self.machine.count {
            self.state = State::Running { next: next + 1, budget: budget - 1 };
            Step::More
        } else {
            self.state = State::Finished;
            Step::Done
        };
        if step == Step::Done {
            let (frame, mut host) = self.machine.parts(buffers);
            let fetched = offload.fetch(&frame, &mut host, info.output_values());
            fetched.map_err(|kind| fail(self, Place::Method, kind))?;
        }
        Ok(step)
    }
}

impl Machine<'_, '_> {
    /// The values without their elements, and apart from them all the memory.
    fn parts<'s>(&'s mut self, buffers: &'s mut [Buffer<'_>]) -> (Frame<'s>, Vec<Fragment<'s>>) {
        let Self { linked, info, banks, records, memory, .. } = self;
        let (program, values) = (&linked.program, &info.values);
        let buffers = buffers.iter_mut().map(|buffer| buffer.fragment.reborrow());
        let host = memory.iter_mut().map(Fragment::reborrow).chain(buffers).collect();
        (Frame { program, values, records: Some(records), banks, memory: &[] }, host)
    }

    fn at(
        &self,
        index: u32,
        then: impl FnOnce(&ResolvedCall<'_>, &Frame<'_>) -> ops::Result<()>,
    ) -> ops::Result<()> {
        let operators = Some(self.records.operators);
        ResolvedCall::with(self.linked, &self.info, index, operators, |resolved| {
            then(&resolved, &self.frame())
        })
    }

    /// Runs instruction `index` on the GPU and says so, or else readies it for the CPU.
    fn offer(
        &mut self,
        offload: &mut Offload,
        index: u32,
        buffers: &mut [Buffer<'_>],
    ) -> ops::Result<bool> {
        let (linked, info) = (self.linked, self.info);
        let resized =
            ResolvedCall::with(linked, &info, index, Some(self.records.operators), |resolved| {
                let (frame, mut host) = self.parts(buffers);
                offload.run(&info, index, &resolved, &frame, &mut host)
            })?;
        for (value, sizes) in resized.iter().flatten() {
            self.records.set_sizes(*value, sizes)?;
        }
        Ok(resized.is_some())
    }
}
