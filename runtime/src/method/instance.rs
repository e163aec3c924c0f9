//! A loaded program and the memory that it runs in.

use rushlight_kernels::Isa;
use rushlight_kernels::tensor::cast_elements_mut;

use super::Decoded;
use super::execute::Machine;
use crate::format::{Entry, MethodInfo};
use crate::limits::{ALIGNMENT, BANKS, MAX_BANKS, align};
use crate::memory::{Banks, Fragment, Frame, Location, Memory, Records};
use crate::ops::{self, Operator};
use crate::value::copy_prefix;
use crate::{
    ErrorKind, FULL, Loader, Method, PLANNED_SCRATCH, Place, Program, Requirements, Result,
};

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
    random: u64,
    /// Whether a call takes the slow path of an int8 operator.
    general: bool,
    #[cfg(feature = "std")]
    pub(super) offload: Option<Box<crate::delegate::gpu::Offload>>,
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
    pub(super) fn load(
        loader: &Loader<'a>,
        mut arena: &'a mut [u8],
        banks: &mut [&'a mut [u8]],
    ) -> Result<Self> {
        let aligned =
            |bytes: &[u8]| bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(ALIGNMENT);
        ErrorKind::Misaligned.unless(aligned(arena) && banks.iter().all(|bank| aligned(bank)))?;
        ErrorKind::TooMany.unless(banks.len() <= MAX_BANKS)?;
        let needed = Requirements::new(loader, Isa::NATIVE, cast_elements_mut(arena)?)?;
        if arena.len() < needed.arena(banks.len()) {
            return Err(ErrorKind::ArenaTooSmall.with_sizes(needed.arena(banks.len()), arena.len()));
        }

        let [directory, records, scratch] = [needed.directory, needed.records, needed.scratch]
            .map(|len| arena.split_off_mut(..len).unwrap_or_default());
        let directory = cast_elements_mut(directory)?;
        directory.iter_mut().take_while(|_| FULL).for_each(|entry| needed.place(entry));
        let mut instance = Self {
            loader: *loader,
            directory,
            records,
            decoded: needed.decoded,
            scratch,
            memory: heapless::Vec::new(),
            random: 0,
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
        instance.reset()?;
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

    /// Lends the memory to the method called `name`. Keep the result to run it many times.
    pub fn method(&mut self, name: &str) -> Result<Method<'_, 'a>> {
        self.lend(self.loader.linked.program.method_named(name.as_bytes())?)
    }

    fn lend(&mut self, info: MethodInfo<'a>) -> Result<Method<'_, 'a>> {
        let banks = self.directory.get(info.index).filter(|_| FULL).unwrap_or(&[0; BANKS]);
        let planned =
            info.bank_sizes().first().filter(|_| FULL).map_or(Ok(0), |size| size.size())?;
        let decoded = if Decoded::NATIVE { self.decoded } else { 0 };
        let (decoded, records) = self.records.split_at_mut_checked(decoded).unwrap_or_default();
        let (records, staging) =
            Records::new(&self.loader, &info, records, banks[0] as usize + align(planned))?;
        let decoded = match Decoded::NATIVE {
            true => Decoded::new(&self.loader.linked, &info, records.operators, decoded),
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
            count: info.instruction_count(),
            staging,
            scratch,
            memory,
            random,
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
