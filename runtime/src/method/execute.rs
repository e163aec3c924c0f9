//! The interpreter.

use core::cell::Cell;

use rushlight_kernels::tensor::{Bool, Scalar};

use super::Decoded;
use super::machine::{Machine, Pace};
use super::unfinished::Unfinished;
use crate::error::in_place;
use crate::format::MethodInfo;
use crate::limits::DEFAULT_BUDGET;
use crate::memory::{ArenaSplit, Frame, Location, Slot};
use crate::ops::{self, Args, Call, Effect, Kind, Output, Part};
use crate::resolve::{Callee, ResolvedCall};
use crate::{Buffer, ErrorKind, FULL, Outputs, PLANNED_SCRATCH, Place, Result, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Inputs are being set.
    Ready,
    Running {
        next: u32,
        budget: u32,
    },
    /// Outputs can be read.
    Finished,
}

/// Whether an execution has more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub enum Step {
    /// Instructions remain.
    More,
    /// The outputs are ready.
    Done,
}

/// One method of an [`Instance`](crate::Instance), ready to run.
///
/// Set every input, then [`execute`](Self::execute) or [`step`](Self::step). An execution consumes
/// its inputs, since memory plans reuse their bytes. After an error the method can run again, on the
/// terms of [`cancel`](Self::cancel).
pub struct Method<'m, 'a> {
    pub(super) machine: Machine<'m, 'a>,
    pub(super) state: State,
    pub(super) budget: u32,
    #[cfg(feature = "std")]
    pub(super) offload: Option<&'m mut crate::delegate::gpu::Offload>,
}

impl<'m, 'a> Method<'m, 'a> {
    pub(super) fn new(machine: Machine<'m, 'a>) -> Self {
        Self {
            machine,
            state: State::Ready,
            budget: DEFAULT_BUDGET,
            #[cfg(feature = "std")]
            offload: None,
        }
    }

    /// What the program says of the method.
    pub fn info(&self) -> &MethodInfo<'a> {
        &self.machine.info
    }

    /// Limits each later execution to this many instructions, which ends an endless loop.
    pub fn set_budget(&mut self, instructions: u32) {
        self.budget = instructions;
    }

    /// Runs to the end, from the start or from where [`step`](Self::step) has got to.
    pub fn execute(&mut self) -> Result<Outputs<'_>> {
        while self.step_with(&mut [], Pace::Instruction)? == Step::More {}
        self.outputs()
    }

    /// Runs one instruction, or one step of a chain, so that the caller can feed a watchdog or yield
    /// between them.
    pub fn step(&mut self) -> Result<Step> {
        self.step_with(&mut [], Pace::Step)
    }

    /// The outputs of the execution that has just ended.
    pub fn outputs(&self) -> Result<Outputs<'_>> {
        if self.state != State::Finished {
            return Err(ErrorKind::NotFinished.at(self.machine.info.index, Place::Method));
        }
        Ok(Outputs::new(self.machine.frame(), &self.machine.info, &[]))
    }

    /// Any value of the method as it is now, by its index in the file.
    #[doc(hidden)]
    pub fn value(&self, index: u32) -> Result<Value<'_>> {
        let frame = self.machine.frame();
        frame
            .value(index, |tensor| frame.read(tensor))
            .map_err(|kind| kind.at(self.info().index, Place::Value(index)))
    }

    /// The instruction that the next [`step`](Self::step) runs.
    pub fn position(&self) -> u32 {
        match self.state {
            State::Running { next, .. } => next,
            State::Ready | State::Finished => 0,
        }
    }

    /// Abandons the execution and its inputs. If it has begun to write the state, later executions fail
    /// with [`StateSpoiled`](ErrorKind::StateSpoiled) until a [reset](crate::Instance::reset).
    pub fn cancel(&mut self) {
        self.machine.records.rewind();
        if PLANNED_SCRATCH {
            self.machine.rewind_chain();
        }
        self.state = State::Ready;
    }

    pub(super) fn step_with(&mut self, buffers: &mut [Buffer<'_>], pace: Pace) -> Result<Step> {
        #[cfg(feature = "std")]
        if let Some(offload) = self.offload.take() {
            let position = self.position();
            let step = self.step_offloaded(offload, buffers, pace);
            self.offload = Some(offload);
            match step {
                Ok(Step::More) => self.machine.note_start(position),
                Ok(Step::Done) => *self.machine.unfinished = None,
                Err(_) => {}
            }
            return step;
        }
        let (mut next, mut budget) = match self.state {
            State::Running { next, budget } => (next, budget),
            _ => self.check_inputs().map(|()| (0, self.budget))?,
        };
        let count = self.machine.count;
        if next < count {
            let (place, argument) = (Place::Instruction(next), Cell::new(None));
            self.machine.note_start(next);
            let result = ErrorKind::BudgetExhausted.unless(budget > 0);
            next = result.and_then(|()| self.machine.run(next, pace, buffers, &argument)).map_err(
                |kind| {
                    self.cancel();
                    kind.at(self.machine.info.index, place).with_argument(argument.get())
                },
            )?;
            budget -= u32::from(!(PLANNED_SCRATCH && self.machine.place_in_chain().is_some()));
        }
        self.state = if next < count { State::Running { next, budget } } else { State::Finished };
        if FULL && next >= count {
            *self.machine.unfinished = None;
        }
        Ok(if next < count { Step::More } else { Step::Done })
    }
}

impl<'a> Machine<'_, 'a> {
    pub fn frame(&self) -> Frame<'_> {
        let Self { linked, info, banks, records, memory, .. } = self;
        Frame {
            program: &linked.program,
            values: &info.values,
            records: Some(records),
            banks,
            memory,
        }
    }

    /// Notes that the execution has come to instruction `index`.
    #[inline(always)]
    fn note_start(&mut self, index: u32) {
        if FULL {
            let furthest = self.unfinished.map_or(index, |it| it.furthest.max(index));
            *self.unfinished = Some(Unfinished { method: self.info.index, furthest });
        }
    }

    /// Runs instruction `index`, and gives the next one's.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        index: u32,
        pace: Pace,
        buffers: &mut [Buffer<'_>],
        argument: &Cell<Option<u8>>,
    ) -> ops::Result<u32> {
        if PLANNED_SCRATCH && let Some(next) = self.step_chain(index, pace) {
            return next;
        }
        self.run_call(index, pace, buffers, argument)
    }

    #[cfg_attr(feature = "planned-scratch", inline(never))]
    fn run_call(
        &mut self,
        index: u32,
        pace: Pace,
        buffers: &mut [Buffer<'_>],
        argument: &Cell<Option<u8>>,
    ) -> ops::Result<u32> {
        if Decoded::NATIVE
            && let Some(result) = self.decoded.run(index, self.linked, self.memory, self.scratch)
        {
            return result.map(|()| index + 1);
        }
        let (linked, info) = (self.linked, self.info);
        ResolvedCall::with(linked, &info, index, Some(self.records.operators), |resolved| {
            if let Callee::Operator(operator) = resolved.callee
                && operator.kernels().is_some()
            {
                self.enter_chain(index)?;
                return self.step_chain(index, pace).unwrap_or(Ok(index + 1));
            }
            if !FULL {
                let output =
                    resolved.args.get(resolved.outputs.start).ok_or(ErrorKind::ArgumentCount)?;
                self.call(&resolved, core::slice::from_ref(output), None, &mut [], argument)?;
                return Ok(index + 1);
            }
            let written = resolved.written(&info.values)?;
            let kind = resolved.output_kind();
            // A list of outputs can be of any length, so its items are computed one at a time.
            let (parts, width) =
                if kind == Kind::Outs { (written.len(), 1) } else { (1, written.len()) };
            let mut part = Part::default();
            for first in 0..parts {
                part.index = first;
                let outputs = written.get(first..first + width).unwrap_or_default();
                let effect = self.call(&resolved, outputs, Some(&part), buffers, argument)?;
                match (effect, resolved.callee, outputs) {
                    (Effect::Scalar(Scalar::Bool(false)), Callee::JumpFalse(target), _) => {
                        return Ok(target);
                    }
                    (Effect::Scalar(scalar), _, &[output]) if kind == Kind::ScalarOut => {
                        self.records.set_scalar(output, scalar)?;
                    }
                    (Effect::View(source), _, &[view]) if kind == Kind::View => {
                        let base = self.frame().base(source);
                        if base != view {
                            let slot = self.records.slot_mut(view)?;
                            (slot.tag, slot.payload[0]) = (Slot::VIEW, base);
                        }
                    }
                    _ => {}
                }
            }
            Ok(index + 1)
        })
    }

    /// Lends the callee its tensors, and keeps its outputs' new sizes if it succeeds.
    #[inline(always)]
    fn call(
        &mut self,
        resolved: &ResolvedCall<'_>,
        outputs: &[u32],
        part: Option<&Part>,
        buffers: &mut [Buffer<'_>],
        argument: &Cell<Option<u8>>,
    ) -> ops::Result<Effect> {
        let kind = resolved.output_kind();
        let outputs = if kind == Kind::ScalarOut { &[] } else { outputs };
        let (program, values, records) =
            (&self.linked.program, &self.info.values, Some(&self.records));
        let frame = Frame { program, values, records, banks: self.banks, memory: &[] };
        let mut split = ArenaSplit::default();
        for fragment in self.memory.iter_mut() {
            split.add(fragment)?;
        }
        for buffer in buffers {
            split.add(&mut buffer.fragment)?;
        }

        let mut scratch = &mut *self.scratch;
        if let Some((allocation, len)) = resolved.scratch(values)
            && len > scratch.len()
        {
            scratch = split.take(frame.address(allocation)?, len)?;
        }

        #[expect(clippy::needless_late_init, reason = "it must outlive the call")]
        let lent;
        let mut call =
            Call::new(Args::new(&frame, resolved.args, argument), part, scratch, self.random);
        let (mut staging, mut any_dynamic) = (&mut *self.staging, false);
        for &index in outputs {
            let entry = values.tensor(index);
            let entry = in_place(&entry)?;
            let (now, capacity) = (frame.locate(index, entry)?, entry.info.byte_len());
            // A view's upper bound may exceed its base's, and it can only be changed in place.
            let len = if frame.base(index) == index { capacity } else { now.info.byte_len() };
            let (address, bytes) = match now.location {
                _ if len == 0 || kind == Kind::View => (0, &mut [][..]),
                Location::Ram(address) => (address, split.take(address, len)?),
                Location::Constant(_) => return Err(ErrorKind::WriteToConstant),
                Location::Nowhere => return Err(ErrorKind::NoStorage),
            };
            let sizes = if FULL && entry.dynamic {
                staging.split_off_mut(..entry.info.rank())
            } else {
                None
            };
            any_dynamic |= FULL && entry.dynamic;
            call.add_output(Output::new(now.info, sizes, capacity, bytes), address)?;
        }
        lent = Frame { memory: split.fragments(), ..frame };
        call.args = Args::new(&lent, resolved.args, argument);
        match resolved.callee {
            Callee::Operator(operator) => match operator.general().filter(|_| self.general) {
                Some(general) => general.run(operator, &mut call, resolved.outputs.start)?,
                None => (operator.run)(&mut call)?,
            },
            Callee::Delegate(delegate, number) => {
                delegate.execute(&program.payload(&self.info, number)?, &mut call)?
            }
            Callee::Move(Kind::ScalarOut) => call.set_scalar(call.scalar(0)?),
            Callee::Move(_) => move_tensor(&mut call)?,
            Callee::JumpFalse(_) => call.set_scalar(all_true(&call)?.into()),
            Callee::Nothing => {}
        }
        let effect = call.effect;
        drop(call);

        let mut staged = &*self.staging;
        for &index in outputs.iter().take_while(|_| any_dynamic) {
            let entry = self.info.tensor(index)?;
            if entry.dynamic {
                self.records
                    .set_sizes(index, staged.split_off(..entry.info.rank()).unwrap_or_default())?;
            }
        }
        Ok(effect)
    }
}

/// Copies data and shape, so that a view of the target sees the result.
fn move_tensor(call: &mut Call<'_>) -> ops::Result<()> {
    let mut out = call.output(0)?;
    out.set_sizes(call.info(0)?.sizes)?;
    if !call.is_output(0)? {
        let dim_order = out.dim_order();
        call.raw(0)?.copy_to(out.into_bytes(), dim_order);
    }
    Ok(())
}

fn all_true(call: &Call<'_>) -> ops::Result<bool> {
    match call.scalar(0) {
        Ok(scalar) => Ok(Slot::bits(scalar).1 != [0; 2]),
        Err(_) => Ok(call.raw(0)?.data::<Bool>()?.iter().all(|&element| element.into())),
    }
}
