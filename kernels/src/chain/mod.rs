//! Runs a chain: a stored schedule of int8 layers that take turns by bands of rows.
//!
//! The optimizer has done all that depends only on constants, and has placed every band. So a step
//! reads its layer's record, takes three addresses and calls a loop. The table is untrusted:
//! [`Chain::check`] goes through all of it once, so that a damaged one is refused at load, and the
//! checks that make a step safe take constant time, so that they are made again as it runs.

pub mod compiled;

pub use crate::kernel::KernelSet;
pub use crate::kind::{Class, Kind};
pub use crate::step::{
    Banks, Header, LayerRecord, MoveRecord, OFFSET_BITS, StepRecord, StoredConstants, Widths,
};
use crate::step::{Findings, Step, band_window, take, take_one};
use crate::{Error, Isa, Result};

/// One entry of a schedule.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// It belongs to the step that follows it.
    Move(&'a MoveRecord),
    /// A step, with its layer.
    Step(&'a StepRecord, &'a LayerRecord),
}

/// A table, divided into its parts, with the constants that it refers to.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    header: &'a Header,
    layers: &'a [LayerRecord],
    schedule: &'a [i32],
    constants: &'a [i32],
}

impl<'a> Chain<'a> {
    /// It takes constant time.
    pub fn new(mut table: &'a [i32], constants: &'a [i32]) -> Result<Self> {
        let header: &Header = take_one(&mut table)?;
        let layers = take(&mut table, header.layers as usize)?;
        Ok(Self { header, layers, schedule: table, constants })
    }

    /// What it was laid out for.
    pub fn header(&self) -> &'a Header {
        self.header
    }

    /// Its layers, each after those that it reads.
    pub fn layers(&self) -> &'a [LayerRecord] {
        self.layers
    }

    /// The constants of one of its layers.
    #[inline(always)]
    pub fn constants(&self, layer: &'a LayerRecord) -> StoredConstants<'a> {
        StoredConstants::new(layer, self.constants)
    }

    /// The constants of all of its layers.
    pub fn all_constants(&self) -> &'a [i32] {
        self.constants
    }

    /// About how many records [`check`](Self::check) looks at.
    pub fn work(&self) -> usize {
        self.layers.len() + self.schedule.len() / 3
    }

    /// The kind of each of its layers.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> + use<'a> {
        self.layers.iter().filter_map(LayerRecord::kind)
    }

    /// The number of the first of its kinds that `kernels` has no code for.
    pub fn missing_kind(&self, kernels: &KernelSet) -> Option<u8> {
        self.layers.iter().map(|layer| layer.kind).find(|&kind| kernels.get(kind).is_err())
    }

    /// Takes the next entry off a schedule.
    #[inline(always)]
    fn entry(&self, schedule: &mut &'a [i32]) -> Result<Entry<'a>> {
        if schedule.first().is_some_and(|&word| word as u16 == MoveRecord::MARK) {
            return take_one(schedule).map(Entry::Move);
        }
        let step: &StepRecord = take_one(schedule)?;
        Ok(Entry::Step(
            step,
            self.layers.get(usize::from(step.layer)).ok_or(Error::IndexOutOfRange)?,
        ))
    }

    /// The entries from word `position` of the schedule on, as far as they are well formed.
    pub fn entries(&self, position: usize) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (chain, mut schedule) = (*self, self.schedule.get(position..).unwrap_or_default());
        core::iter::from_fn(move || chain.entry(&mut schedule).ok())
    }

    /// Likewise the steps alone, each with its layer.
    pub fn steps(
        &self,
        position: usize,
    ) -> impl Iterator<Item = (&'a StepRecord, &'a LayerRecord)> + use<'a> {
        self.entries(position).filter_map(|entry| match entry {
            Entry::Step(step, layer) => Some((step, layer)),
            Entry::Move(_) => None,
        })
    }

    /// Checks every entry against banks of the given sizes. Returns the bytes of spare scratch that
    /// [`run`](Self::run) needs on `isa`: none, if the chain was laid out for that.
    pub fn check(&self, kernels: &KernelSet, sizes: &mut Banks<'_>, isa: Isa) -> Result<usize> {
        let mut findings = Findings::new(isa);
        self.advance(0, usize::MAX, kernels, sizes, &mut [], Some(&mut findings))?;
        Ok(findings.spare_scratch)
    }

    /// Runs up to so many `steps` from word `position` of the schedule, each with the moves before it.
    /// The first is at 0. Returns the next one's position, unless the last has run.
    ///
    /// A step takes `spare` if that is longer than its own scratch.
    #[inline(always)]
    pub fn run(
        &self,
        position: usize,
        steps: usize,
        kernels: &KernelSet,
        banks: &mut Banks<'_>,
        spare: &mut [i32],
    ) -> Result<Option<usize>> {
        self.advance(position, steps, kernels, banks, spare, None)
    }

    /// Runs or checks so many `steps`.
    #[inline(never)]
    fn advance(
        &self,
        position: usize,
        mut steps: usize,
        kernels: &KernelSet,
        banks: &mut Banks<'_>,
        spare: &mut [i32],
        mut findings: Option<&mut Findings>,
    ) -> Result<Option<usize>> {
        let mut rest = self.schedule.get(position..).ok_or(Error::IndexOutOfRange)?;
        while steps > 0 {
            // The moves before a step.
            while rest.first().is_some_and(|&word| word as u16 == MoveRecord::MARK) {
                banks.copy(take_one(&mut rest)?)?;
            }
            if rest.is_empty() {
                break;
            }
            let record: &StepRecord = take_one(&mut rest)?;
            let layer = self.layers.get(usize::from(record.layer)).ok_or(Error::IndexOutOfRange)?;
            Error::IndexOutOfRange.unless(layer.constants as usize <= self.constants.len())?;
            let (places, findings) =
                (banks.places(record, findings.is_some()), findings.as_deref_mut());
            let step = &mut Step { layer, record, places, spare, findings, window_of: band_window };
            kernels.get(layer.kind)?(step, &mut self.constants(layer))?;
            steps -= 1;
        }
        Ok((!rest.is_empty()).then(|| self.schedule.len() - rest.len()))
    }
}
