//! How far a compiled model has got, and the calls that take it further.

use core::cell::Cell;

use bytemuck::must_cast_slice;
use rushlight_kernels::chain::compiled::{Cursor, Plan, Stop, TablesHeader};

use super::direct::{DirectCall, Request};
use super::lent::{self, Lent};
use super::tables::{CallRecord, Condition, ROWS, Signature, Span, nth, take};
use crate::value::copy_prefix;
use crate::{Error, ErrorKind, Place, Result, Step};

/// All of a compiled model that lies in flash.
#[derive(Clone, Copy)]
pub struct Code {
    /// Its tables and loops.
    pub plan: &'static Plan,
    /// Its other operators.
    pub calls: &'static [&'static DirectCall],
}

impl Code {
    #[inline(always)]
    fn signature(&self, method: usize) -> Option<&'static Signature> {
        let count = self.plan.header().methods as usize;
        nth(self.plan.words(), size_of::<TablesHeader>() / 4 + count, method)
            .filter(|_| method < count)
    }

    /// An input, or one of the outputs, which are counted after the inputs.
    #[inline(always)]
    fn port(&self, signature: &Signature, index: usize) -> Option<&'static Span> {
        nth(self.plan.words(), signature.ports as usize, index)
    }

    /// Where an output lies once an execution has ended.
    #[inline(always)]
    pub fn output<'m>(&self, banks: &[&'m [u8]], method: usize, index: usize) -> Option<&'m [u8]> {
        let signature = self.signature(method).filter(|it| index < it.outputs.into())?;
        let span = self.port(signature, usize::from(signature.inputs) + index)?;
        match banks.get(span.bank as usize) {
            Some(bank) => bytes(bank, span),
            None => self.constant(span),
        }
    }

    /// Where an input lies.
    fn input<'b>(&self, banks: &'b [&mut [u8]], method: usize, index: usize) -> Option<&'b [u8]> {
        let span = self.port(self.signature(method)?, index)?;
        bytes(banks.get(span.bank as usize)?, span)
    }

    /// The byte that holds the state's [`Condition`], if the model has state.
    #[inline(always)]
    fn condition<'b>(&self, banks: &'b mut [&mut [u8]]) -> Option<&'b mut u8> {
        self.signature(0).filter(|it| it.initial != 0).and(banks.last_mut()?.first_mut())
    }

    /// Gives the state a condition, if the model has any.
    pub fn set_condition(&self, banks: &mut [&mut [u8]], condition: Condition) {
        self.condition(banks).into_iter().for_each(|byte| *byte = condition as u8);
    }

    fn constant(&self, span: &Span) -> Option<&'static [u8]> {
        bytes(must_cast_slice(self.plan.words()), span)
    }

    /// Gives the state the values that are listed at position `initial`.
    #[inline(never)]
    fn initialize(&self, initial: u32, state: &mut [u8]) -> Option<()> {
        state.fill(0);
        let mut words = self.plan.words().get(initial as usize..)?;
        for _ in 0..*take::<u32>(&mut words)? {
            let [from, to] = take(&mut words)?;
            copy_prefix(bytes_mut(state, to)?, self.constant(from)?);
        }
        let header = [Condition::Whole, Condition::Whole, Condition::Partial];
        state.first_chunk_mut().map(|bytes| *bytes = header.map(|it| it as u8))
    }
}

#[inline(always)]
fn bytes<'m>(bank: &'m [u8], span: &Span) -> Option<&'m [u8]> {
    bank.get(span.offset as usize..)?.get(..span.len as usize)
}

#[inline(always)]
fn bytes_mut<'m>(bank: &'m mut [u8], span: &Span) -> Option<&'m mut [u8]> {
    bank.get_mut(span.offset as usize..)?.get_mut(..span.len as usize)
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    Idle = 0,
    /// Inputs are being set.
    Ready,
    Running,
    /// Outputs can be read.
    Finished,
}

/// All that a compiled model keeps beside its banks. With all bits zero, it is new.
#[repr(C)]
pub struct Progress {
    random: u64,
    cursor: Cursor,
    /// A bit for each input that is set.
    inputs: u32,
    /// Those of them that the caller fills in place.
    lent: Lent,
    /// Where the next rows of input go, if the schedule waits for some.
    wanted: Span,
    /// The bytes of input that have been pushed.
    pushed: u32,
    method: u16,
    phase: Phase,
}

impl Progress {
    /// Nothing has run.
    pub const NEW: Self = Self {
        random: 0,
        cursor: Cursor::NONE,
        inputs: 0,
        lent: Lent::NONE,
        wanted: Span { bank: 0, offset: 0, len: 0 },
        pushed: 0,
        method: 0,
        phase: Phase::Idle,
    };

    /// Abandons the execution and its inputs.
    #[inline]
    pub fn cancel(&mut self) {
        self.phase = Phase::Idle;
    }

    /// Has the next rows be the first of an input. Returns whether that abandons an execution. Other
    /// inputs that are set for the next execution stay so.
    #[inline]
    pub fn start_frame(&mut self) -> bool {
        let is_running = self.phase == Phase::Running;
        if is_running {
            self.cancel();
        }
        is_running
    }

    /// Seeds the generator of random tensors.
    #[inline]
    pub fn seed(&mut self, seed: u64) {
        self.random = seed;
    }

    /// Abandons the execution, and has the state start again.
    pub fn reset(&mut self, code: &Code, banks: &mut [&mut [u8]]) {
        self.cancel();
        code.set_condition(banks, Condition::Unset);
    }

    #[inline(always)]
    fn is(&self, phase: Phase, method: usize) -> bool {
        self.phase == phase && usize::from(self.method) == method
    }

    #[inline(always)]
    fn fail(&mut self, kind: ErrorKind, place: Place) -> Error {
        self.cancel();
        kind.inline_at(self.method.into(), place)
    }

    /// Leaves any earlier execution, unless the inputs of `method` are being set.
    #[inline(always)]
    fn prepare(
        &mut self,
        code: &Code,
        banks: &mut [&mut [u8]],
        method: usize,
    ) -> Option<&'static Signature> {
        let signature = code.signature(method)?;
        if !self.is(Phase::Ready, method) {
            (self.phase, self.method, self.inputs) = (Phase::Ready, method as u16, 0);
            (self.lent, self.wanted.len, self.pushed) = (Lent::NONE, 0, 0);
        }
        if let (1.., Some(state @ [0, ..])) = (signature.initial, banks.last_mut()) {
            code.initialize(signature.initial, state)?;
        }
        Some(signature)
    }

    /// The bytes of an input, to copy a whole value to. It then counts as set.
    #[inline(always)]
    pub fn input<'m>(
        &mut self,
        code: &Code,
        banks: &mut [&'m mut [u8]],
        method: usize,
        index: usize,
    ) -> Result<&'m mut [u8]> {
        self.take_input(code, banks, method, index).inspect(|_| self.lent.remove(index))
    }

    /// Likewise for the user to fill in place, which the execution checks as it starts.
    #[inline(always)]
    pub fn lend<'m>(
        &mut self,
        code: &Code,
        banks: &mut [&'m mut [u8]],
        method: usize,
        index: usize,
    ) -> Result<&'m mut [u8]> {
        let bytes = self.take_input(code, banks, method, index)?;
        self.lent.add(index, bytes);
        Ok(bytes)
    }

    /// Lends once more the inputs that were lent last, for a user who has kept their addresses. That
    /// leaves out those too short to tell whether they are filled. The outputs must lie apart from them.
    pub fn lend_again(&mut self, code: &Code, banks: &mut [&mut [u8]]) {
        let method = self.method.into();
        for index in self.lent {
            let span = self.prepare(code, banks, method).and_then(|it| code.port(it, index));
            let bytes = span.and_then(|span| bytes_mut(banks.get_mut(span.bank as usize)?, span));
            if let Some(bytes) = bytes.filter(|bytes| bytes.len() >= lent::SHORTEST) {
                self.lent.add(index, bytes);
                self.inputs |= 1 << index;
            }
        }
    }

    /// The bytes of an input, which then counts as set. Their bank is taken out of `banks`.
    fn take_input<'m>(
        &mut self,
        code: &Code,
        banks: &mut [&'m mut [u8]],
        method: usize,
        index: usize,
    ) -> Result<&'m mut [u8]> {
        let signature = self.prepare(code, banks, method).filter(|it| index < it.inputs.into());
        let span = signature.and_then(|signature| code.port(signature, index));
        let bytes = span
            .and_then(|span| bytes_mut(core::mem::take(banks.get_mut(span.bank as usize)?), span));
        self.inputs |= 1u32.wrapping_shl(index as u32);
        bytes.ok_or_else(|| self.fail(ErrorKind::NoSuchPort, Place::Input(index as u32)))
    }

    /// Starts `method` unless it is running. `given` has a bit for each input that need not be set.
    #[inline(always)]
    fn start(
        &mut self,
        code: &Code,
        banks: &mut [&mut [u8]],
        method: usize,
        given: u32,
    ) -> Result<()> {
        if self.is(Phase::Running, method) {
            return Ok(());
        }
        let inputs = self
            .prepare(code, banks, method)
            .ok_or(ErrorKind::NoSuchMethod.inline_at(0, Place::Program))?
            .inputs;
        let unset = (self.inputs | given).trailing_ones();
        if unset < inputs.into() {
            return Err(ErrorKind::InputNotSet.inline_at(method, Place::Input(unset)));
        }
        let is_unfilled =
            |&index: &usize| code.input(banks, method, index).is_some_and(lent::is_unfilled);
        // With this bound, the compiler knows the place of a model's only input.
        if let Some(index) = self.lent.take_while(|&index| index < inputs.into()).find(is_unfilled)
        {
            return Err(ErrorKind::InputNotFilled.inline_at(method, Place::Input(index as u32)));
        }
        if code.condition(banks).is_some_and(|it| *it == Condition::Partial as u8) {
            return Err(ErrorKind::StateSpoiled.inline_at(method, Place::Method));
        }
        (self.phase, self.cursor) = (Phase::Running, Cursor::start(code.plan, method));
        Ok(())
    }

    /// Runs at most so many `steps` of `method`, from its start or from where it has got to.
    pub fn advance(
        &mut self,
        code: &Code,
        banks: &mut [&mut [u8]],
        method: usize,
        steps: usize,
    ) -> Result<Step> {
        self.start(code, banks, method, 0)?;
        self.proceed(code, banks, steps)
    }

    /// Goes on until the steps are used up, or rows are wanted, or the method ends.
    fn proceed(&mut self, code: &Code, banks: &mut [&mut [u8]], mut steps: usize) -> Result<Step> {
        while self.wanted.len == 0 {
            let mut words = match self.cursor.run(banks, &mut steps) {
                Ok(Stop::Pause(words)) => words,
                Ok(Stop::Steps) => break,
                Ok(Stop::End) => {
                    self.phase = Phase::Finished;
                    return Ok(Step::Done);
                }
                Err(cause) => return Err(self.fail(cause.into(), Place::Method)),
            };
            if let &[ROWS, bank, offset, len] = words {
                self.wanted = Span { bank, offset, len };
                break;
            }
            let record = take::<CallRecord>(&mut words);
            let call = record.and_then(|it| Some((it, code.calls.get(it.callee as usize)?)));
            let Some((record, callee)) = call else {
                return Err(self.fail(ErrorKind::MissingOperator, Place::Method));
            };
            let (tables, random, blame) = (code.plan.words(), &mut self.random, &Cell::new(None));
            let request = &mut Request { record, values: words, tables, banks, random, blame };
            if let Err(kind) = callee.run(request) {
                let place = Place::Instruction(record.instruction);
                return Err(self.fail(kind, place).with_argument(blame.get()));
            }
        }
        Ok(Step::More)
    }

    /// Takes the next `rows` of input 0, and computes all that they allow.
    pub fn push(
        &mut self,
        code: &Code,
        banks: &mut [&mut [u8]],
        method: usize,
        mut rows: &[u8],
    ) -> Result<Step> {
        self.start(code, banks, method, 1)?;
        let input = code.signature(method).and_then(|signature| code.port(signature, 0));
        let left = input.filter(|it| it.bank == Span::NOWHERE).map_or(0, |it| it.len - self.pushed);
        if rows.len() > left as usize {
            let error = self.fail(ErrorKind::InputLength, Place::Input(0));
            return Err(error.with_sizes(left as usize, rows.len()));
        }
        self.pushed += rows.len() as u32;
        loop {
            let step = self.proceed(code, banks, usize::MAX)?;
            let len = rows.len().min(self.wanted.len as usize);
            let Some(part @ [_, ..]) = rows.split_off(..len) else { return Ok(step) };
            // Rows that no window reaches have no place.
            let bank = banks.get_mut(self.wanted.bank as usize);
            copy_prefix(bank.and_then(|it| bytes_mut(it, &self.wanted)).unwrap_or_default(), part);
            self.wanted.offset += len as u32;
            self.wanted.len -= len as u32;
        }
    }

    /// The bytes of an output of the execution that has just ended.
    #[inline(always)]
    pub fn output<'m>(
        &self,
        code: &Code,
        banks: &[&'m [u8]],
        method: usize,
        index: usize,
    ) -> Result<&'m [u8]> {
        let bytes = code.output(banks, method, index);
        let kind = if bytes.is_some() { ErrorKind::NotFinished } else { ErrorKind::NoSuchPort };
        let bytes = bytes.filter(|_| self.is(Phase::Finished, method));
        bytes.ok_or_else(|| kind.inline_at(method, Place::Output(index as u32)))
    }
}
