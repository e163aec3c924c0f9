//! A program in, an equivalent program out: the goals, and the passes that each one runs.

use rushlight::limits::{ALIGNMENT, MAX_BANKS};
use rushlight::ops::{self, Operator};
use rushlight::{Bundle, ErrorKind, Isa, Loader, Program, Requirements};

use crate::budget::Share;
use crate::graph::{Graph, Setting, Signatures};
use crate::ir::Method;
use crate::passes::{self, Recipe};
use crate::plan::{Memories, plan};
use crate::portable::check_portable;
use crate::read::{read_methods, read_suites};
use crate::write::{Header, write_bundle, write_program};
use crate::{AlignedBytes, Error, repair};

/// What an [`Optimizer`] aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// Less RAM where that costs next to no time or flash.
    #[default]
    Balanced,
    /// The fewest cycles, with weights packed for the instruction set.
    Speed,
    /// The least RAM, with chains of layers run row by row.
    Ram,
    /// Only a new memory plan, so that ExecuTorch's own runtime still runs the result.
    Portable,
}

/// What a program needs of a board, in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// All RAM but the stack, banks included.
    pub ram: usize,
    /// The `.pte` file, without a bundle's cases.
    pub file: usize,
}

/// The result of [`Optimizer::optimize`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The new file: a bundle if the old one was, with the same cases.
    pub bytes: AlignedBytes,
    /// What the old program needs.
    pub before: Footprint,
    /// What the new program needs.
    pub after: Footprint,
    /// The bytes that the new program needs of each [bank](Optimizer::bank).
    pub banks: Vec<u64>,
}

/// A program that the runtime has verified.
struct Candidate {
    bytes: AlignedBytes,
    needs: Requirements,
}

impl Candidate {
    fn footprint(&self) -> Footprint {
        Footprint { ram: self.needs.total(), file: self.bytes.len() }
    }
}

/// Rewrites a program so that it gives the same outputs in less RAM or less time.
///
/// ```
/// use rushlight_compiler::{DType, Goal, Optimizer, ProgramBuilder, Tensor};
///
/// let mut program = ProgramBuilder::new();
/// let forward = program.method("forward");
/// let x = forward.input(Tensor::new(DType::F32, &[1000]));
/// let y = forward.compute("aten::relu.out", &[&x], Tensor::new(DType::F32, &[1000]));
/// forward.output(y);
///
/// let optimized = Optimizer::new(Goal::Ram).optimize(&program.build())?;
/// assert_eq!(optimized.before.ram - optimized.after.ram, 4000);
/// # Ok::<(), rushlight_compiler::Error>(())
/// ```
#[derive(Clone)]
pub struct Optimizer<'a> {
    goal: Goal,
    isa: Isa,
    banks: Vec<u64>,
    custom: &'a [Operator],
    share_state: Option<bool>,
}

impl<'a> Optimizer<'a> {
    /// An optimizer for a Cortex-M4 and the built-in operators.
    pub fn new(goal: Goal) -> Self {
        Self { goal, isa: Isa::Dsp, banks: Vec::new(), custom: &[], share_state: None }
    }

    /// Sets the instruction set that RAM is counted and weights are packed for.
    #[must_use]
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Adds a memory of `bytes` for tensors. Banks come fastest first, and take memory ids from 1
    /// up. With none, each tensor stays in the memory that the program gave it.
    #[must_use]
    pub fn bank(mut self, bytes: u64) -> Self {
        self.banks.push(bytes);
        self
    }

    /// Adds operators of the caller's own. Their calls are neither folded nor removed.
    #[must_use]
    pub fn custom_operators(self, custom: &'a [Operator]) -> Self {
        Self { custom, ..self }
    }

    /// Says whether the methods share their state, for a file that does not tell.
    #[must_use]
    pub fn share_state(self, shared: bool) -> Self {
        Self { share_state: Some(shared), ..self }
    }

    /// Optimizes a `.pte` or a `.bpte`. External weights stay in their `.ptd`, which is not needed.
    ///
    /// The file is [repaired](repair()) first.
    /// Unless the goal is speed or banks are given, the result never needs more RAM.
    pub fn optimize(&self, file: &[u8]) -> Result<Optimized, Error> {
        let file = AlignedBytes::from(file);
        let file = repair(&file, self.share_state)?.unwrap_or(file);
        let bundle = match Bundle::parse(&file) {
            Err(error) if error.kind() == ErrorKind::NotABundle => None,
            bundle => Some(bundle?),
        };
        let original = self.verify(bundle.map_or(&*file, |bundle| bundle.program()).into())?;
        let program = Program::parse(&original.bytes)?;
        if self.goal == Goal::Portable {
            check_portable(&program)?;
        }
        let methods = read_methods(&program, self.custom, original.bytes.len())
            .map_err(rushlight::Error::from)?;
        let shared = Loader::new(program, &[]).shares_state()?;
        let most = if shared { 1 } else { MAX_BANKS };
        if self.banks.len() > most {
            return Err(Error::TooManyBanks { most });
        }

        let before = original.footprint();
        let mut best = match self.smallest(&methods, shared, &self.banks, before.file)? {
            Some(best) => best,
            None => return Err(self.shortage(&methods, shared, before.file)),
        };
        if best.needs.total() > before.ram && self.goal != Goal::Speed && self.banks.is_empty() {
            best = original;
        }
        let banks = (0..self.banks.len()).map(|bank| best.needs.bank(bank) as u64).collect();
        let (after, mut bytes) = (best.footprint(), best.bytes);
        if let Some(bundle) = bundle {
            bytes = write_bundle(&bytes, &read_suites(&bundle, file.len())?)[..].into();
            // It may have grown too large.
            Bundle::parse(&bytes)?;
        }
        Ok(Optimized { bytes, before, after, banks })
    }

    /// Verifies a program, calls included.
    fn verify(&self, bytes: AlignedBytes) -> Result<Candidate, Error> {
        let program = Program::parse(&bytes)?;
        let loader = Loader::new(program, ops::all()).custom_operators(self.custom);
        let needs = loader.requirements(self.isa).map_err(|cause| Error::Refused {
            cause,
            description: cause.describe(&program).to_string(),
        })?;
        Ok(Candidate { bytes, needs })
    }

    /// The first of the goal's recipes that needs the least RAM, if any fits `banks`.
    fn smallest(
        &self,
        methods: &[Method],
        shared: bool,
        banks: &[u64],
        file_len: usize,
    ) -> Result<Option<Candidate>, Error> {
        let signatures = Signatures::new(self.custom);
        let portable = self.goal == Goal::Portable;
        let setting = Setting { shared_memory: shared.then_some(2), portable };
        let graphs = methods.iter().zip(Share::all(methods, file_len));
        let graphs = graphs.map(|(it, share)| Graph::new(it.clone(), &signatures, setting, share));
        let graphs = graphs.collect::<Result<Vec<_>, _>>()?;
        let memories = Memories {
            banks: (1..).zip(banks.iter().copied()).collect(),
            shared: setting.shared_memory,
            // ExecuTorch's kernels may count on its 16 bytes. Those here load words at the most.
            alignment: if portable { 16 } else { 4 },
        };

        // Packed weights at most double the file.
        let working = methods.iter().filter(|method| !method.instructions.is_empty()).count();
        let room = (file_len / working.max(1)) as u64;

        let mut candidates = Vec::new();
        for recipe in Recipe::for_goal(self.goal) {
            let mut graphs = graphs.clone();
            if let Some(recipe) = recipe {
                graphs.iter_mut().for_each(|graph| passes::run(graph, recipe, self.isa, room));
            }
            match self.fit(&graphs, &memories) {
                // Bands can make a method too large to plan, where a simpler recipe has served.
                Err(Error::TooTangled { .. }) if !candidates.is_empty() => {}
                candidate => candidates.extend(candidate?),
            }
        }
        Ok(candidates.into_iter().min_by_key(|candidate| candidate.needs.total()))
    }

    /// Plans every method so that the instance fits the banks.
    ///
    /// A bank holds more than one method's plan: unplanned tensors, and the plans of all methods
    /// that keep state. Only the runtime knows how much, so a bank that overflows gets a lower
    /// capacity and another round.
    fn fit(&self, graphs: &[Graph], memories: &Memories) -> Result<Option<Candidate>, Error> {
        const ROUNDS: usize = 2 * MAX_BANKS;
        let mut lowered = memories.clone();
        for _ in 0..ROUNDS {
            let planned: Result<Vec<_>, _> = graphs.iter().map(|it| plan(it, &lowered)).collect();
            let methods = match planned {
                Err(Error::Plan { cause, .. }) if cause.is_out_of_memory() => break,
                methods => methods?,
            };
            let header =
                Header { shares_state: Some(memories.shared.is_some()), ..Header::default() };
            let candidate = self.verify(write_program(&methods, header)[..].into())?;
            let excesses = memories.banks.iter().enumerate().map(|(bank, &(_, capacity))| {
                let usable = capacity - capacity % ALIGNMENT as u64;
                (bank, (candidate.needs.bank(bank) as u64).saturating_sub(usable))
            });
            let Some((bank, excess)) = excesses.into_iter().find(|&(_, excess)| excess > 0) else {
                return Ok(Some(candidate));
            };
            let sizes = methods.iter().filter_map(|method| method.memories.get(bank + 1));
            let largest = sizes.max().map_or(0, |size| size.next_multiple_of(ALIGNMENT as u64));
            lowered.banks[bank].1 = largest.saturating_sub(excess);
        }
        Ok(None)
    }

    /// Why the banks are too small.
    fn shortage(&self, methods: &[Method], shared: bool, file_len: usize) -> Error {
        match self.smallest(methods, shared, &[u64::MAX], file_len) {
            Ok(best) => Error::DoesNotFit { needed: best.map_or(0, |it| it.needs.bank(0) as u64) },
            Err(error) => error,
        }
    }
}
