//! An execution whose unplanned inputs and outputs lie in the caller's [`Buffer`]s.

use super::execute::State;
use super::machine::Pace;
use super::outputs::read;
use crate::memory::{Direction, end_of};
use crate::value::copy_prefix;
use crate::{Buffer, ErrorKind, Method, Outputs, Place, Result, Step};

impl Method<'_, '_> {
    /// As [`execute`](Self::execute) from the start, with unplanned tensors in the caller's memory.
    ///
    /// Banks, buffers and the outputs of one instruction are at most 16 together.
    pub fn execute_with<'s>(&'s mut self, buffers: &'s mut [Buffer<'_>]) -> Result<Outputs<'s>> {
        // The buffers' addresses mean nothing after this call, so no failure may leave them bound.
        self.bind(buffers).and_then(|()| self.check_inputs()).inspect_err(|_| self.cancel())?;
        while self.step_with(buffers, Pace::Instruction)? == Step::More {}
        self.deliver(buffers)?;
        Ok(Outputs::new(self.machine.frame(), &self.machine.info, buffers))
    }

    /// Gives each buffer an address after the banks, and points its tensor there.
    fn bind(&mut self, buffers: &mut [Buffer<'_>]) -> Result<()> {
        if self.state != State::Ready {
            self.cancel();
        }
        let info = self.machine.info;
        // In a slot, address 0 means no buffer.
        let mut address = end_of(self.machine.memory) + 1;
        for buffer in buffers {
            let (values, place) = match buffer.direction {
                Direction::Input => (info.input_values(), Place::Input(buffer.port as u32)),
                Direction::Output => (info.output_values(), Place::Output(buffer.port as u32)),
            };
            let fail = |kind: ErrorKind| kind.at(info.index, place);
            let &value = values.get(buffer.port).ok_or(fail(ErrorKind::NoSuchPort))?;
            let entry = info.tensor(value).ok().filter(|entry| entry.info.dtype == buffer.dtype);
            let entry = entry.ok_or(fail(ErrorKind::WrongType))?;
            let given = buffer.fragment.bytes().len() / buffer.dtype.width();
            let (needed, fits) = match buffer.direction {
                Direction::Input => {
                    let needed = self.machine.frame().tensor(value)?.info.numel();
                    self.mark(buffer.port, true);
                    (needed, given == needed)
                }
                Direction::Output => (entry.info.numel(), given >= entry.info.numel()),
            };
            // An output that is also an input or state stays where its elements are, and is copied.
            let stays = buffer.direction == Direction::Output
                && (info.input_values().contains(&value) || !entry.name().is_empty());
            if !entry.is_unplanned() {
                return Err(fail(ErrorKind::NotUnplanned));
            } else if !fits {
                return Err(fail(ErrorKind::InputLength).with_sizes(needed, given));
            } else if needed > 0 && !stays {
                let slot = self
                    .machine
                    .records
                    .slot_mut(value)
                    .map_err(|_| fail(ErrorKind::NotUnplanned))?;
                slot.payload[1] = u32::try_from(address).map_err(|_| fail(ErrorKind::TooLarge))?;
            }
            buffer.fragment.start = address;
            address = address
                .checked_add(buffer.fragment.bytes().len())
                .ok_or(fail(ErrorKind::TooLarge))?;
        }
        Ok(())
    }

    /// Fills the buffer of each output that no instruction wrote there: a view, an input or state.
    fn deliver(&self, buffers: &mut [Buffer<'_>]) -> Result<()> {
        for at in 0..buffers.len() {
            let Some((before, [buffer, after @ ..])) = buffers.split_at_mut_checked(at) else {
                break;
            };
            if buffer.direction == Direction::Input {
                continue;
            }
            let frame = self.machine.frame();
            let tensor = frame.tensor(
                *self.info().output_values().get(buffer.port).ok_or(ErrorKind::NoSuchPort)?,
            )?;
            if let Ok(source) =
                read(&frame, before, &tensor).or_else(|_| read(&frame, after, &tensor))
            {
                let start = buffer.fragment.start;
                copy_prefix(
                    buffer.fragment.write(start, source.bytes.len()).unwrap_or_default(),
                    source.bytes,
                );
            }
        }
        Ok(())
    }
}
