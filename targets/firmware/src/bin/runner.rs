//! Loads and runs whatever the command sends, until its standard input ends.
//!
//! Programs and inputs are received into the flash that the image leaves free, as a debugger would
//! write them there, so that all of the board's RAM is left for the arena and the stack. The
//! arena lies at its bottom, and the stack has all the rest.
//!
//! A real chip cannot write its flash so. There the command has put the program after the image, and
//! inputs are received into RAM below the arena.

#![no_std]
#![no_main]

mod inference;
mod settings;

use core::fmt::{self, Write as _};
use core::{ptr, slice};

use inference::rushlight_inference;
use rushlight::limits::ALIGNMENT;
use rushlight::{Error, Instance, Method, Program, Step, Value};
use rushlight_firmware::link::{Input, Link};
use rushlight_firmware::protocol::{self, BLOB_ALIGNMENT, Cause, Elapsed, Sink, Source};
use rushlight_firmware::stack;
use settings::{ARENA_SIZE, FLASH_END, OPERATORS};

/// The stream to the command.
struct Output<'a> {
    link: &'a Link,
    /// The stack that it reports on lies above this address.
    arena_end: usize,
    elapsed: Elapsed,
}

impl Sink for Output<'_> {
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.link.write(bytes);
    }
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !text.is_empty() {
            self.put_blob(text.as_bytes());
        }
        Ok(())
    }
}

impl Output<'_> {
    fn put_elapsed(&mut self) {
        self.put_word(self.elapsed.counter);
        self.put_bytes(&self.elapsed.cycles.to_le_bytes());
    }

    fn finished(&mut self, outputs: usize) {
        let stack = stack::high_water_mark_above(self.arena_end).unwrap_or(0);
        self.put_word(protocol::FINISHED);
        self.put_word(stack as u32);
        self.put_elapsed();
        self.put_word(outputs as u32);
    }

    fn error(&mut self, error: &Error, message: &dyn fmt::Display) {
        self.put_word(protocol::ERROR);
        self.put_word(Cause::of(error).into());
        _ = write!(self, "{message}");
        self.put_blob(&[]);
    }
}

rushlight_firmware::entry!(run);

#[inline(always)]
fn run() -> ! {
    if let Some(link) = &Link::open() {
        // SAFETY: the command has given the end of flash, and `main` runs once.
        let mut input = unsafe { Input::into_flash(link, FLASH_END) };
        let mut output = Output { link, arena_end: 0, elapsed: Elapsed::default() };
        let mut tag = input.word();
        while tag == Some(protocol::LOAD) {
            tag = serve(&mut input.scope(), &mut output);
        }
    }
    rushlight_firmware::host::exit(0)
}

/// Loads a program and answers calls to it. Returns the tag of the first message that is no call.
#[inline(never)]
fn serve(input: &mut Input<'_>, output: &mut Output<'_>) -> Option<u32> {
    let arena_size = input.word()? as usize;
    let (bytes, data, room): (&[u8], &[u8], _) = match input.link {
        Link::Files(_) => (input.blob()?, input.blob()?, 0),
        Link::Debugger => (input.place()?, input.place()?, input.word()? as usize),
    };
    let start = stack::free_ram().next_multiple_of(ALIGNMENT.max(BLOB_ALIGNMENT));
    let size = room.checked_add(arena_size).filter(|&size| size <= ARENA_SIZE)?;
    output.arena_end = start + size.next_multiple_of(4);
    // SAFETY: `ARENA_SIZE` keeps clear of the stack, the arena of the last call to this function is
    // gone, and the bytes are cleared first.
    let ram = unsafe {
        stack::paint_above(output.arena_end);
        let ram = ptr::with_exposed_provenance_mut::<u8>(start);
        ram.write_bytes(0, size);
        slice::from_raw_parts_mut(ram, size)
    };
    let (room, arena) = ram.split_at_mut_checked(room)?;
    if !room.is_empty() {
        input.room = room;
    }
    let with_data =
        |program| if data.is_empty() { Ok(program) } else { Program::with_data(program, data) };
    let program = match Program::parse(bytes).and_then(with_data) {
        Ok(program) => program,
        Err(error) => {
            output.error(&error, &error);
            return input.word();
        }
    };
    let mut instance = Instance::new(program, OPERATORS, arena);
    let mut result = instance.as_ref().map(|_| output.finished(0)).map_err(|error| *error);
    loop {
        if let Err(error) = result {
            output.error(&error, &error.describe(&program));
        }
        match input.word()? {
            protocol::CALL => result = call(instance.as_mut().ok()?, &mut input.scope(), output)?,
            tag => return Some(tag),
        }
    }
}

/// Receives the whole of a call, and answers it unless it fails.
fn call(
    instance: &mut Instance<'_>,
    input: &mut Input<'_>,
    output: &mut Output<'_>,
) -> Option<Result<(), Error>> {
    let mut method = instance.method(str::from_utf8(input.blob()?).ok()?);
    let (budget, stepped) = (input.word()?, input.word()? != 0);
    for index in 0..input.word()? as usize {
        input.scope().value(|value| {
            if let Ok(ready) = &mut method
                && let Err(error) = ready.set_value(index, value)
            {
                method = Err(error);
            }
        })?;
    }
    Some(method.and_then(|mut method| {
        method.set_budget(budget);
        let outputs = if stepped {
            step_through(&mut method, input, output)?;
            method.outputs()?
        } else {
            let method = &mut method;
            output.link.timed(&mut output.elapsed, move || rushlight_inference(method))?
        };
        output.finished(outputs.len());
        for index in 0..outputs.len() {
            output.put_value(&outputs.value(index).unwrap_or(Value::None));
        }
        Ok(())
    }))
}

fn step_through(
    method: &mut Method<'_, '_>,
    input: &mut Input<'_>,
    output: &mut Output<'_>,
) -> Result<(), Error> {
    loop {
        let (position, band) = (method.position(), method.next_band());
        let step = output.link.timed(&mut output.elapsed, || rushlight_step(method))?;
        output.put_word(protocol::STEPPED);
        output.put_word(position);
        output.put_elapsed();
        for _ in 0..input.word().unwrap_or(0) {
            let value = input.word().and_then(|index| match &band {
                Some(band) if index == protocol::BAND => Some(method.band_value(band)),
                _ => method.value(index).ok(),
            });
            output.put_value(&value.unwrap_or(Value::None));
        }
        if step == Step::Done {
            return Ok(());
        }
    }
}

/// One instruction or one step of a chain, as a function that the command's cycle meter can find.
#[inline(never)]
#[unsafe(no_mangle)]
fn rushlight_step(method: &mut Method<'_, '_>) -> Result<Step, Error> {
    method.step()
}
