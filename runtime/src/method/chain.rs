//! Runs a chain one step at a time.

use rushlight_kernels::chain::{Banks, LayerRecord, OFFSET_BITS, StepRecord};
use rushlight_kernels::tensor::cast_elements_mut;

use super::Method;
use super::machine::{Entered, Machine, Pace};
use crate::ops::{self, Result};
use crate::resolve::{Callee, ResolvedCall};
use crate::{ErrorKind, FULL};

impl<'a> Machine<'_, 'a> {
    /// Enters the method's first chain, if it has one.
    pub(super) fn enter_first_chain(&mut self) {
        let is_chain =
            |&at: &u32| self.linked.operator(at).is_some_and(|it| it.kernels().is_some());
        if self.records.operators.iter().any(is_chain) {
            (0..self.info.instruction_count()).any(|index| self.enter_chain(index) == Ok(true));
        }
    }

    /// Whether instruction `index` is a chain, which is then the entered one.
    pub(super) fn enter_chain(&mut self, index: u32) -> Result<bool> {
        let (linked, info) = (self.linked, self.info);
        ResolvedCall::with(linked, &info, index, Some(self.records.operators), |resolved| {
            let Callee::Operator(operator) = resolved.callee else { return Ok(false) };
            let Some(kernels) = operator.kernels() else { return Ok(false) };
            let chain = ops::chain::read(&linked.program, &info, resolved.args)?;
            let mut sizes = heapless::Vec::new();
            for size in info.bank_sizes() {
                sizes.push(size.size()? as u32).map_err(|_| ErrorKind::TooMany)?;
            }
            self.chain = Some(Entered { instruction: index, chain, kernels, sizes, position: 0 });
            Ok(true)
        })
    }

    /// Runs instruction `index`, if it is the entered chain. Gives the next instruction, which is the
    /// same one until its last step.
    #[inline(always)]
    pub(super) fn step_chain(&mut self, index: u32, pace: Pace) -> Option<Result<u32>> {
        let entered = self.chain.as_mut().filter(|it| it.instruction == index)?;
        let (mut banks, mut fragments) = (Banks::default(), self.memory.iter_mut());
        for (&start, &size) in self.banks.iter().zip(&entered.sizes) {
            // Each bank lies in a fragment of its own, and they come in order.
            let start = if FULL { start as usize } else { 0 };
            let mut find = || fragments.find_map(|fragment| fragment.write(start, size as usize));
            banks.push(if size == 0 { &mut [] } else { find().unwrap_or_default() });
        }
        let spare = cast_elements_mut(self.scratch).unwrap_or_default();
        let Entered { chain, kernels, position, .. } = entered;
        let steps = if let Pace::Step = pace { 1 } else { usize::MAX };
        let next = chain.run(*position, steps, kernels, &mut banks, spare);
        Some(next.map_err(ErrorKind::from).map(|next| {
            entered.position = next.unwrap_or(0);
            index + u32::from(next.is_none())
        }))
    }

    /// The instruction and the position of a chain that is under way.
    pub(super) fn place_in_chain(&self) -> Option<(u32, usize)> {
        self.chain.as_ref().filter(|it| it.position != 0).map(|it| (it.instruction, it.position))
    }

    /// Goes back to such a place.
    pub(super) fn resume_chain(&mut self, (instruction, position): (u32, usize)) -> Result<()> {
        self.enter_chain(instruction)?;
        self.chain.iter_mut().for_each(|entered| entered.position = position);
        Ok(())
    }

    /// Has the entered chain start again.
    pub(super) fn rewind_chain(&mut self) {
        if let Some(entered) = &mut self.chain {
            entered.position = 0;
        }
    }
}

impl<'a> Method<'_, 'a> {
    /// The step that comes next and its layer, if instruction `index` is a chain.
    pub(crate) fn next_step(&mut self, index: u32) -> Option<(&'a StepRecord, &'a LayerRecord)> {
        let machine = &mut self.machine;
        if machine.chain.as_ref().is_none_or(|it| it.instruction != index) {
            machine.enter_chain(index).ok().filter(|&is_chain| is_chain)?;
        }
        machine.chain.as_ref().and_then(|it| it.chain.steps(it.position).next())
    }

    /// The bytes at an address of a chain.
    pub(crate) fn chain_bytes(&self, address: u32, len: usize) -> Option<&[u8]> {
        let start = *self.machine.banks.get((address >> OFFSET_BITS) as usize)? as usize;
        let address = start + (address % (1 << OFFSET_BITS)) as usize;
        self.machine.memory.iter().find_map(|fragment| fragment.read(address, len))
    }
}
