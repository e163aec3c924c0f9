//! Runs whatever compiled models the command sends, until its standard input ends.
//!
//! The image holds loops and operators, and no model. A model's tables are received into free flash,
//! with the addresses of the code that they count. Its banks lie at the bottom of RAM.

#![no_std]
#![no_main]

mod settings;

use core::{ptr, slice};

use rushlight::compiled::{Code, Progress};
use rushlight::kernels::chain::compiled::Plan;
use rushlight::limits::{ALIGNMENT, MAX_BANKS};
use rushlight::{Result, Step};
use rushlight_firmware::link::{Input, Link};
use rushlight_firmware::protocol::{self, Sink, Source};
use rushlight_firmware::stack;
use settings::{ARENA_SIZE, FLASH_END};

/// A model that has been received.
struct Model {
    progress: Progress,
    code: Code,
    /// Each is borrowed mutably for as long as the model is used.
    banks: [*mut [u8]; MAX_BANKS],
    bank_count: usize,
    method: usize,
}

/// The first so many `banks` as references.
///
/// # Safety
///
/// They are a model's, and no other reference to their bytes is used meanwhile.
#[inline(always)]
unsafe fn lend<'m>(banks: &mut [*mut [u8]], count: usize) -> &mut [&'m mut [u8]] {
    // SAFETY: a pointer lies as a reference does, and the caller vouches for the bytes.
    unsafe { slice::from_raw_parts_mut(banks.as_mut_ptr().cast(), count.min(banks.len())) }
}

// A model's code is all that these three reach, with its loops and its calls. The command finds them
// by their names.

#[inline(never)]
#[unsafe(no_mangle)]
fn rushlight_inference(model: &mut Model, steps: usize) -> Result<Step> {
    // SAFETY: the model is borrowed mutably.
    let banks = unsafe { lend(&mut model.banks, model.bank_count) };
    model.progress.advance(&model.code, banks, model.method, steps)
}

#[inline(never)]
#[unsafe(no_mangle)]
fn rushlight_input(model: &mut Model, index: usize) -> Result<&mut [u8]> {
    // The input's bank is taken out of this copy.
    let mut banks = model.banks;
    // SAFETY: the model is borrowed mutably for as long as the result.
    let banks = unsafe { lend(&mut banks, model.bank_count) };
    model.progress.input(&model.code, banks, model.method, index)
}

#[inline(never)]
#[unsafe(no_mangle)]
fn rushlight_output(model: &Model, index: usize) -> Result<&[u8]> {
    // SAFETY: a pointer lies as a reference does, and the model is borrowed for as long as the result.
    let banks = unsafe { slice::from_raw_parts(model.banks.as_ptr().cast(), MAX_BANKS) };
    model.progress.output(&model.code, banks, model.method, index)
}

rushlight_firmware::entry!(run);

#[inline(always)]
fn run() -> ! {
    if let Some(link) = &Link::open() {
        // SAFETY: the command has given the end of flash, and `main` runs once.
        let mut input = unsafe { Input::into_flash(link, FLASH_END) };
        while input.word() == Some(protocol::RUN_TABLES) && serve(&mut input.scope()).is_some() {}
    }
    rushlight_firmware::host::exit(0)
}

/// The items of a blob, for as long as the model that it belongs to is used.
///
/// # Safety
///
/// The blob holds such items, and the result is dropped before its room is given back.
unsafe fn items<T>(blob: &[u8]) -> &'static [T] {
    // SAFETY: the caller vouches for it, and a blob is aligned for anything.
    unsafe { slice::from_raw_parts(blob.as_ptr().cast(), blob.len() / size_of::<T>()) }
}

/// Receives a model with its inputs, runs it once, and answers.
#[inline(never)]
fn serve(input: &mut Input<'_>) -> Option<()> {
    let (tables, loops, calls) = (input.blob()?, input.blob()?, input.blob()?);
    // SAFETY: the command has compiled the tables for this image, and taken the addresses from its
    // symbols. All that refers to the blobs or to the plan ends with this function.
    let plan = unsafe { Plan::new(items(tables), items(loops)) };
    // SAFETY: as above.
    let code = unsafe { Code { plan: &*ptr::from_ref(&plan), calls: items(calls) } };

    let (header, start) = (plan.header(), stack::free_ram().next_multiple_of(ALIGNMENT));
    let size =
        Some(header.bank_sizes.iter().sum::<u32>() as usize).filter(|&it| it <= ARENA_SIZE)?;
    // SAFETY: `ARENA_SIZE` keeps clear of the stack, the last model is gone, and the bytes are cleared.
    let mut ram = unsafe {
        let ram = ptr::with_exposed_provenance_mut::<u8>(start);
        ram.write_bytes(0, size);
        slice::from_raw_parts_mut(ram, size)
    };
    let banks = header
        .bank_sizes
        .map(|len| ptr::from_mut(ram.split_off_mut(..len as usize).unwrap_or_default()));
    let (bank_count, method) = (header.banks as usize, input.word()? as usize);
    let model = &mut Model { progress: Progress::NEW, code, banks, bank_count, method };

    let steps = if input.word()? == 0 { usize::MAX } else { 1 };
    for index in 0..input.word()? as usize {
        let len = input.word()? as usize;
        input.link.read(rushlight_input(model, index).ok()?.get_mut(..len)?)?;
    }
    let (outputs, mut link) = (input.word()? as usize, input.link);

    // SAFETY: nothing lives between the banks and the stack.
    unsafe { stack::paint_above(start + size) };
    let (mut result, mut count) = (Ok(Step::More), 0);
    while let Ok(Step::More) = result {
        (result, count) = (rushlight_inference(model, steps), count + 1);
    }
    let stack = stack::high_water_mark_above(start + size).map_or(0, |it| it - stack::in_use());

    link.put_word(protocol::TABLES_RAN);
    link.put_word(result.err().map_or(0, |error| error.kind().code().into()));
    link.put_word((size + size_of::<Progress>()) as u32);
    link.put_word(stack as u32);
    link.put_word(count);
    for index in 0..if result.is_ok() { outputs } else { 0 } {
        link.put_blob(rushlight_output(model, index).ok()?);
    }
    Some(())
}
