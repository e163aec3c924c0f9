//! What the interpreter and a chain work on.

use rushlight_kernels::chain::{Chain, KernelSet};

use super::Decoded;
use super::unfinished::Unfinished;
use crate::format::MethodInfo;
use crate::limits::BANKS;
use crate::memory::{Banks, Fragment, Records};
use crate::resolve::LinkedProgram;

/// What a method borrows from its instance.
pub(super) struct Machine<'m, 'a> {
    pub linked: &'m LinkedProgram<'a>,
    pub info: MethodInfo<'a>,
    pub banks: &'m Banks,
    pub records: Records<'m>,
    pub decoded: Decoded<'m>,
    pub chain: Option<Entered<'a>>,
    /// The number of instructions that run.
    pub count: u32,
    /// The value of each input. Finding these in the file takes a tenth as long as a small layer.
    pub inputs: &'a [u32],
    /// Holds dynamic outputs' sizes until their instruction has succeeded.
    pub staging: &'m mut [u32],
    pub scratch: &'m mut [u8],
    pub memory: &'m mut [Fragment<'a>],
    pub random: &'m mut u64,
    pub unfinished: &'m mut Option<Unfinished>,
    /// Whether a call takes the slow path of an int8 operator.
    pub general: bool,
}

/// The chain that a method has come to last, or at first the one that it will come to first. Reading
/// a call from the file takes as long as a small layer, so this is kept.
pub(super) struct Entered<'a> {
    pub instruction: u32,
    pub chain: Chain<'a>,
    pub kernels: &'static KernelSet,
    /// The bytes of each of the method's banks.
    pub sizes: heapless::Vec<u32, BANKS>,
    /// Where the next step lies in the schedule.
    pub position: usize,
}

/// How much of a chain runs before the caller gets control back.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    Step,
    /// All that is left of it.
    Instruction,
}
