//! Runs the schedule of a model that was compiled with its firmware.
//!
//! The build has checked every step, so nothing is checked again: a step is one call, to a copy of its
//! layer's function that has no error paths. The tables are words without pointers, which C can hold.
//!
//! ```text
//! tables:   | TablesHeader | the start of each method's schedule | ... constants ... | Task ... |
//! schedule: | StepRecord, MoveRecord or Pause ... | END |
//! ```
//!
//! No file stores this form. It belongs to the version of the crates that wrote it.

#![allow(unsafe_code)]

use core::hint::assert_unchecked;
use core::{ptr, slice};

use bytemuck::{Pod, Zeroable};

use crate::driver::{Loops, Native};
use crate::kernel::FUNCTIONS;
use crate::layer::Window;
use crate::step::{
    BANKS, LayerRecord, MoveRecord, OFFSET_BITS, Places, Step, StepRecord, StoredConstants,
    band_window,
};
use crate::{Error, Result};

/// The start of the tables. Positions are counted in words from here.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TablesHeader {
    /// The length of the tables.
    pub words: u32,
    /// The number of methods.
    pub methods: u32,
    /// The position of the first [`Task`].
    pub tasks: u32,
    /// The number of banks.
    pub banks: u32,
    /// The bytes of each.
    pub bank_sizes: [u32; BANKS],
}

/// A layer, as a step's `layer` counts them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    /// Its index among the [`Plan`]'s loops.
    pub function: u32,
    /// The words from the start of its chain's constants to this task, which lies after them.
    pub distance: u32,
    /// What it is.
    pub layer: LayerRecord,
}

/// An entry that the executor's caller carries out. Its words follow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pause {
    /// [`MARK`](Self::MARK), where a step has its layer.
    pub mark: u16,
    /// How many words follow.
    pub words: u16,
}

impl Pause {
    /// It is no task's number.
    pub const MARK: u16 = MoveRecord::MARK - 1;
}

/// The word that ends a schedule. Every task's number is below it.
pub const END: u16 = Pause::MARK - 1;

/// The code for one kind of layer.
#[derive(Clone, Copy)]
pub struct Loop(unsafe fn(*const Task, &StepRecord, *const *mut [u8]));

/// Where an address leads.
///
/// # Safety
///
/// It lies in one of the `banks`, or at its end.
#[inline(always)]
unsafe fn locate(banks: *const *mut [u8], address: u32) -> *mut u8 {
    // SAFETY: the caller vouches for the bank and for the offset.
    unsafe {
        let bank = *banks.add((address >> OFFSET_BITS) as usize);
        let place = bank.cast::<u8>().add((address % (1 << OFFSET_BITS)) as usize);
        assert_unchecked(!place.is_null());
        place
    }
}

impl Loop {
    /// That of the [`Kind`](super::Kind) with this number.
    pub const fn of<const NUMBER: usize>() -> Self {
        Self(unchecked::<NUMBER>)
    }
}

/// # Safety
///
/// The task points into the tables. The step, run with its checks in these `banks`, would succeed.
unsafe fn unchecked<const NUMBER: usize>(
    task: *const Task,
    record: &StepRecord,
    banks: *const *mut [u8],
) {
    #[inline(never)]
    unsafe fn window(layer: &LayerRecord, record: &StepRecord) -> Window {
        // SAFETY: a step that asks for its window has one, or it would fail.
        unsafe { band_window(layer, record).unwrap_unchecked() }
    }
    // SAFETY: the caller vouches for all that a check would find out.
    unsafe {
        let (layer, distance) = (&(*task).layer, (*task).distance as usize);
        let first = task.cast::<i32>().sub(distance);
        assert_unchecked(!first.is_null());
        let constants = slice::from_raw_parts(first, distance);
        assert_unchecked(layer.constants as usize <= constants.len());
        let starts = [
            locate(banks, record.input),
            locate(banks, record.output),
            locate(banks, record.extra),
        ];
        let step = &mut Step {
            layer,
            record,
            places: Places::proven(record, starts),
            spare: &mut [],
            findings: None,
            window_of: |layer, record| Ok(window(layer, record)),
        };
        let run = const { FUNCTIONS[NUMBER] };
        run(step, &mut StoredConstants::new(layer, constants)).unwrap_unchecked()
    }
}

/// A model's tables and loops. Holding one proves what [`new`](Self::new) asks for.
#[repr(C)]
pub struct Plan {
    tables: *const TablesHeader,
    loops: *const &'static Loop,
}

// SAFETY: it stands for two shared slices.
unsafe impl Sync for Plan {}

impl Plan {
    /// # Safety
    ///
    /// The tables are aligned to 4 and laid out as this module says, and every task has its loop. Every
    /// step and move passes [`Chain::check`](super::Chain::check) for this build's instruction set and
    /// the header's banks, with no spare scratch, and [`Chain::run`](super::Chain::run) succeeds on it.
    /// Every address lies in its bank or at its end, even that of no bytes.
    pub const unsafe fn new(tables: &'static [u8], loops: &'static [&'static Loop]) -> Self {
        Self { tables: tables.as_ptr().cast(), loops: loops.as_ptr() }
    }

    /// The start of its tables.
    #[inline(always)]
    pub fn header(&self) -> &'static TablesHeader {
        // SAFETY: the tables are static, and start with one.
        unsafe { &*self.tables }
    }

    /// All of its tables.
    #[inline(always)]
    pub fn words(&self) -> &'static [u32] {
        // SAFETY: the header has their length.
        unsafe { slice::from_raw_parts(self.tables.cast(), self.header().words as usize) }
    }
}

/// Why [`Cursor::run`] has returned.
pub enum Stop {
    /// It has run as many steps as it was to.
    Steps,
    /// It has passed a [`Pause`] with these words, which counts as a step.
    Pause(&'static [u32]),
    /// The schedule has ended.
    End,
}

/// A place in a schedule, or with all bits zero, none.
#[repr(C)]
pub struct Cursor {
    plan: Option<&'static Plan>,
    /// An entry of one of the plan's schedules.
    next: *const u32,
}

// SAFETY: it points only to static tables.
unsafe impl Send for Cursor {}
// SAFETY: as above.
unsafe impl Sync for Cursor {}

impl Cursor {
    /// The place from which nothing runs.
    pub const NONE: Self = Self { plan: None, next: ptr::null() };

    /// The start of a method, if there is one of that number.
    #[inline(always)]
    pub fn start(plan: &'static Plan, method: usize) -> Self {
        let (words, count) = (plan.words(), plan.header().methods as usize);
        match words.get(size_of::<TablesHeader>() / 4..).and_then(|it| it.get(method)) {
            Some(&start) if method < count => {
                Self { plan: Some(plan), next: words.as_ptr().wrapping_add(start as usize) }
            }
            _ => Self::NONE,
        }
    }

    /// Goes on for at most so many `steps`, and counts them down. It fails only if a bank is too small
    /// or is not aligned.
    #[inline(always)]
    pub fn run(&mut self, memory: &mut [&mut [u8]], steps: &mut usize) -> Result<Stop> {
        let plan = self.plan.ok_or(Error::InvalidArgument)?;
        let (header, words) = (plan.header(), plan.words());
        Error::BufferTooSmall.unless(memory.len() == header.banks as usize)?;
        for (bank, &size) in memory.iter().zip(&header.bank_sizes) {
            Error::BufferTooSmall.unless(bank.len() >= size as usize)?;
            Error::Misaligned.unless(bank.as_ptr().addr().is_multiple_of(4))?;
        }
        // Reading the references as pointers leaves earlier pointers into the same bank valid.
        let banks = memory.as_mut_ptr().cast::<*mut [u8]>();
        let tasks = words.as_ptr().wrapping_add(header.tasks as usize).cast::<Task>();
        let mut next = self.next;
        // SAFETY: the plan proves that `next` is an entry, that a task, its loop and its constants are
        // where the tables say, and that each entry succeeds in such banks.
        let stop = unsafe {
            loop {
                match *next.cast::<u16>() {
                    number @ ..END if *steps != 0 => {
                        let task = tasks.add(number.into());
                        let Loop(run) = *plan.loops.add((*task).function as usize);
                        *steps -= 1;
                        run(task, take(&mut next), banks);
                    }
                    END => break Stop::End,
                    MoveRecord::MARK => {
                        let &MoveRecord { len, from, to, .. } = take(&mut next);
                        Native::move_bytes(locate(banks, to), locate(banks, from), len.into());
                    }
                    _ if *steps == 0 => break Stop::Steps,
                    _ => {
                        let len = take::<Pause>(&mut next).words.into();
                        let pause = slice::from_raw_parts(next, len);
                        (next, *steps) = (next.add(len), *steps - 1);
                        break Stop::Pause(pause);
                    }
                }
            }
        };
        self.next = next;
        Ok(stop)
    }
}

/// # Safety
///
/// The `next` entry of a schedule is a `T`.
#[inline(always)]
unsafe fn take<T>(next: &mut *const u32) -> &'static T {
    let entry = next.cast::<T>();
    // SAFETY: the caller vouches for it, and another entry follows.
    unsafe {
        *next = entry.add(1).cast();
        &*entry
    }
}
