//! A loaded program and the memory that it runs in.

use rushlight_kernels::Isa;
use rushlight_kernels::tensor::cast_elements_mut;

use super::Decoded;
use super::machine::Machine;
use super::needs::{Needs, Parts};
use super::unfinished::Unfinished;
use crate::format::{Entry, MethodInfo};
use crate::limits::{ALIGNMENT, BANKS, MAX_BANKS, align};
use crate::memory::{Banks, Fragment, Frame, Location, Memory, Records};
use crate::ops::{self, Operator};
use crate::value::copy_prefix;
use crate::{
    ErrorKind, FULL, Loader, Method, PLANNED_SCRATCH, Place, Program, Requirements, Result,
};

/// The method whose records lie in the arena, so that asking for it again costs little.
#[derive(Clone, Copy)]
pub(super) struct Prepared {
    method: usize,
    parts: Parts,
}

/// A program with its memory and its state.
///
/// State starts zeroed or as the file gives it, and lasts from one execution to the next.
pub struct Instance<'a> {
    pub(super) loader: Loader<'a>,
    /// Empty for a plain program.
    directory: &'a [Banks],
    records: &'a mut [u8],
    /// The bytes at the start of `records` that hold decoded calls.
    decoded: usize,
    scratch: &'a mut [u8],
    pub(super) memory: heapless::Vec<Fragment<'a>, BANKS>,
    pub(super) prepared: Option<Prepared>,
    pub(super) random: u64,
    pub(super) unfinished: Option<Unfinished>,
    /// Whether a call takes the slow path of an int8 operator.
    general: bool,
    #[cfg(feature = "std")]
    pub(super) offload: Option<Box<crate::delegate::gpu::Offload>>,
}

impl<'a> Loader<'a> {
    /// Verifies every call, and gives the exact memory needed on a core with instruction set `isa`.
    pub fn requirements(&self, isa: Isa) -> Result<Requirements> {
        Requirements::new(self, isa, &mut [])
    }

    /// Verifies every call, and makes an instance in `arena`, which is aligned to 16.
    pub fn load(&self, arena: &'a mut [u8]) -> Result<Instance<'a>> {
        self.load_banked(arena, [])
    }

    /// As [`load`](Self::load), with the first `N` memory ids in memories of their own.
    pub fn load_banked<const N: usize>(
        &self,
        arena: &'a mut [u8],
        mut banks: [&'a mut [u8]; N],
    ) -> Result<Instance<'a>> {
        Instance::load(self, arena, &mut banks)
    }
}

impl<'a> Instance<'a> {
    /// Verifies every call of `program` against `operators`, and lays the program out in `arena`.
    ///
    /// [`Loader::requirements`] gives the arena's exact size; [`Arena`](crate::Arena) aligns it.
    pub fn new(
        program: Program<'a>,
        operators: &'a [Operator],
        arena: &'a mut [u8],
    ) -> Result<Self> {
        Loader::new(program, operators).load(arena)
    }

    #[inline(never)]
    fn load(loader: &Loader<'a>, arena: &'a mut [u8], banks: &mut [&'a mut [u8]]) -> Result<Self> {
        let aligned =
            |bytes: &[u8]| bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(ALIGNMENT);
        ErrorKind::Misaligned.unless(aligned(arena) && banks.iter().all(|bank| aligned(bank)))?;
        ErrorKind::TooMany.unless(banks.len() <= MAX_BANKS)?;
        let needed = Requirements::new(loader, Isa::NATIVE, cast_elements_mut(arena)?)?;
        let mut instance = Self::over(loader, &needed, arena, banks, true)?;
        instance.reset()?;
        Ok(instance)
    }

    /// Divides the memory. Unless it `is_new`, it is left as an earlier instance had it.
    #[inline(always)]
    pub(super) fn over(
        loader: &Loader<'a>,
        needed: &Requirements,
        mut arena: &'a mut [u8],
        banks: &mut [&'a mut [u8]],
        is_new: bool,
    ) -> Result<Self> {
        if arena.len() < needed.arena(banks.len()) {
            return Err(ErrorKind::ArenaTooSmall.with_sizes(needed.arena(banks.len()), arena.len()));
        }

        let mut take = |len| arena.split_off_mut(..len).unwrap_or_default();
        let [directory, records, scratch] =
            [take(needed.directory), take(needed.records), take(needed.scratch)];
        let directory = cast_elements_mut(directory)?;
        directory.iter_mut().take_while(|_| FULL && is_new).for_each(|entry| needed.place(entry));
        let mut instance = Self {
            loader: *loader,
            directory,
            records,
            decoded: needed.decoded,
            scratch,
            memory: heapless::Vec::new(),
            prepared: None,
            random: 0,
            unfinished: None,
            general: FULL && needed.general,
            #[cfg(feature = "std")]
            offload: None,
        };
        let mut start = 0;
        for index in 0..BANKS {
            let (source, len) = (banks.get_mut(index).unwrap_or(&mut arena), needed.bank(index));
            let given = source.len();
            let bytes = source
                .split_off_mut(..len)
                .ok_or_else(|| ErrorKind::BankTooSmall.with_sizes(len, given))?;
            if len > 0 {
                let _ = instance.memory.push(Fragment { start, memory: Memory::Exclusive(bytes) });
            }
            start += len;
        }
        Ok(instance)
    }

    /// The program.
    pub fn program(&self) -> &Program<'a> {
        &self.loader.linked.program
    }

    /// Puts all state back to its initial value.
    pub fn reset(&mut self) -> Result<()> {
        #[cfg(feature = "std")]
        if let Some(offload) = &mut self.offload {
            offload.reset();
        }
        self.unfinished = None;
        for fragment in &mut self.memory {
            if let Memory::Exclusive(bytes) = &mut fragment.memory {
                bytes.fill(0);
            }
        }
        let program = &self.loader.linked.program;
        for (number, banks) in self.directory.iter().enumerate().take_while(|_| FULL) {
            let method = program.method_at(number);
            let frame = Frame { banks, ..Frame::at_load(program, &method) };
            for index in 0..method.values.count() {
                initialize(&frame, index, &mut self.memory)
                    .map_err(|kind| kind.at(number, Place::Value(index)))?;
            }
        }
        Ok(())
    }

    /// Seeds the generator that `rand`, `randn` and dropout draw from. It starts at seed 0.
    pub fn seed(&mut self, seed: u64) {
        self.random = seed;
    }

    /// Lends the memory to the method called `name`. Asking for the same one again is cheap.
    pub fn method(&mut self, name: &str) -> Result<Method<'_, 'a>> {
        self.lend(self.loader.linked.program.method_named(name.as_bytes())?, false)
    }

    /// A method that `goes_on` finds its inputs and its computed values as they were.
    #[inline(always)]
    pub(super) fn lend(&mut self, info: MethodInfo<'a>, goes_on: bool) -> Result<Method<'_, 'a>> {
        let banks = self.directory.get(info.index).filter(|_| FULL).unwrap_or(&[0; BANKS]);
        let planned =
            info.bank_sizes().first().filter(|_| FULL).map_or(Ok(0), |size| size.size())?;
        let decoded = if Decoded::NATIVE { self.decoded } else { 0 };
        let (decoded, records) = self.records.split_at_mut_checked(decoded).unwrap_or_default();
        // Without these, preparing only looks up the operators.
        let keeps = FULL || Decoded::NATIVE;
        let known = self.prepared.take().filter(|it| (keeps || goes_on) && it.method == info.index);
        let parts = match known {
            Some(known) => known.parts,
            None if !FULL || self.directory.is_empty() => Needs::plain(&info),
            None => Needs::of(&self.loader, &info)?.parts,
        };
        if known.is_none() {
            records.fill(0);
        }
        let (mut records, staging) = Records::open(&parts, records, |operators| {
            for (index, entry) in (0..).zip(operators).take_while(|_| known.is_none()) {
                *entry = self.loader.linked.find(&info.operator(index)?).unwrap_or(u32::MAX);
            }
            Ok(())
        })?;
        match known {
            Some(_) if goes_on => {}
            Some(_) => records.renew(&info)?,
            None => records.fill(&self.loader, &info, banks[0] as usize + align(planned))?,
        }
        self.prepared = Some(Prepared { method: info.index, parts });
        let decoded = match Decoded::NATIVE {
            true => Decoded::new(
                &self.loader.linked,
                &info,
                records.operators,
                decoded,
                known.is_some(),
            ),
            false => Decoded::default(),
        };
        let (linked, memory, scratch, random) =
            (&self.loader.linked, &mut self.memory, &mut *self.scratch, &mut self.random);
        let mut machine = Machine {
            linked,
            info,
            banks,
            records,
            decoded,
            chain: None,
            count: if FULL { info.busy_count() } else { info.instruction_count() },
            inputs: info.input_values(),
            staging,
            scratch,
            memory,
            random,
            unfinished: &mut self.unfinished,
            general: self.general,
        };
        if PLANNED_SCRATCH {
            machine.enter_first_chain();
        }
        let method = Method::new(machine);
        #[cfg(feature = "std")]
        let method = method.offloaded(self.offload.as_deref_mut());
        Ok(method)
    }
}

/// Gives value `index` its initial data, if it has some. It also finds a missing `.ptd` file.
fn initialize(frame: &Frame<'_>, index: u32, memory: &mut [Fragment<'_>]) -> ops::Result<()> {
    let Entry::Tensor(tensor) = frame.values.get(index)? else { return Ok(()) };
    if let Some(data) = frame.program.tensor_data(&tensor)?
        && let Location::Ram(address) = frame.locate(index, &tensor)?.location
        && let Some(bytes) =
            memory.iter_mut().find_map(|fragment| fragment.write(address, data.len()))
    {
        copy_prefix(bytes, data);
    }
    Ok(())
}
