//! A program in, an equivalent program out: the goals, and the passes that each one runs.

use rushlight::limits::MAX_BANKS;
use rushlight::ops::{self, Operator};
use rushlight::{Bundle, ErrorKind, Isa, Loader, Program};

use crate::graph::{Graph, Setting, Signatures};
use crate::ir::Method;
use crate::passes::{self, Recipe};
use crate::plan::{Memories, plan};
use crate::read::{read_methods, read_suites};
use crate::write::{Constants, write_bundle, write_program};
use crate::{AlignedBytes, Error};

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
    /// For each [bank](Optimizer::bank), its memory id and the most bytes that a method uses of it.
    pub banks: Vec<(u32, u64)>,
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
}

impl<'a> Optimizer<'a> {
    /// An optimizer for a Cortex-M4 and the built-in operators.
    pub fn new(goal: Goal) -> Self {
        Self { goal, isa: Isa::Dsp, banks: Vec::new(), custom: &[] }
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

    /// Optimizes a `.pte` or a `.bpte`. External weights stay in their `.ptd`, which is not needed.
    ///
    /// Unless the goal is speed or banks are given, the result never needs more RAM.
    pub fn optimize(&self, file: &[u8]) -> Result<Optimized, Error> {
        let file = AlignedBytes::from(file);
        let bundle = match Bundle::parse(&file) {
            Err(error) if error.kind() == ErrorKind::NotABundle => None,
            bundle => Some(bundle?),
        };
        let original = bundle.map_or(&*file, |bundle| bundle.program());
        let before = self.footprint(original)?;
        let methods = read_methods(&Program::parse(original)?).map_err(rushlight::Error::from)?;
        let memories = self.memories(&methods)?;

        let mut best: Option<(Vec<Method>, AlignedBytes, Footprint)> = None;
        let mut failure = None;
        for recipe in Recipe::for_goal(self.goal, self.isa) {
            let methods = match self.rewrite(&methods, recipe, &memories) {
                Ok(methods) => methods,
                Err(error) => {
                    failure = Some(error);
                    continue;
                }
            };
            let bytes = AlignedBytes::from(&write_program(&methods, Constants::InSegment)[..]);
            let after = self.footprint(&bytes)?;
            if best.as_ref().is_none_or(|(_, _, best)| after.ram < best.ram) {
                best = Some((methods, bytes, after));
            }
        }
        let Some((methods, mut bytes, mut after)) = best else {
            return Err(failure.expect("every goal has a recipe"));
        };
        if after.ram > before.ram && self.goal != Goal::Speed && self.banks.is_empty() {
            (bytes, after) = (original.into(), before.clone());
        }
        if let Some(bundle) = bundle {
            bytes = write_bundle(&bytes, &read_suites(&bundle)?)[..].into();
        }
        let used =
            |id: u32| methods.iter().filter_map(|it| it.memories.get(id as usize)).copied().max();
        let banks = memories.banks.iter().map(|&(id, _)| (id, used(id).unwrap_or(0))).collect();
        Ok(Optimized { bytes, before, after, banks })
    }

    /// Verifies a program, calls included, and measures it.
    fn footprint(&self, bytes: &[u8]) -> Result<Footprint, Error> {
        let program = Program::parse(bytes)?;
        let loader = Loader::new(program, ops::all()).custom_operators(self.custom);
        let needed = loader.requirements(self.isa).map_err(|cause| Error::Refused {
            cause,
            description: cause.describe(&program).to_string(),
        })?;
        Ok(Footprint { ram: needed.total(), file: bytes.len() })
    }

    fn memories(&self, methods: &[Method]) -> Result<Memories, Error> {
        let shared = shares_state(methods).then_some(2);
        let most = if shared.is_some() { 1 } else { MAX_BANKS };
        if self.banks.len() > most {
            return Err(Error::TooManyBanks { most });
        }
        let banks = (1..).zip(self.banks.iter().copied()).collect();
        // ExecuTorch's kernels may count on its 16 bytes. Those here load words at the most.
        let alignment = if self.goal == Goal::Portable { 16 } else { 4 };
        Ok(Memories { banks, shared, alignment })
    }

    fn rewrite(
        &self,
        methods: &[Method],
        recipe: Option<Recipe>,
        memories: &Memories,
    ) -> Result<Vec<Method>, Error> {
        let signatures = Signatures::new(self.custom);
        let setting = Setting { shared_memory: memories.shared, portable: recipe.is_none() };
        let rewritten = methods.iter().map(|method| {
            let mut graph = Graph::new(method.clone(), &signatures, setting)?;
            if let Some(recipe) = recipe {
                passes::run(&mut graph, recipe);
            }
            plan(&graph, memories)
        });
        let mut methods = rewritten.collect::<Result<Vec<_>, _>>()?;
        if memories.shared.is_none() && shares_state(&methods) {
            // Sizes that agree by chance must not read as shared state; an empty memory says so.
            let method = methods.iter_mut().find(|method| method.memories.len() == 3);
            method.into_iter().for_each(|method| method.memories.push(0));
        }
        Ok(methods)
    }
}

/// Whether the runtime takes memory 2 for state that several methods share, which a file shows by
/// giving every method that has memories just two, the second of one size.
fn shares_state(methods: &[Method]) -> bool {
    let planned: Vec<_> = methods.iter().map(|it| &it.memories).filter(|it| it.len() > 1).collect();
    planned.len() > 1 && planned.iter().all(|it| it.len() == 3 && it.get(2) == planned[0].get(2))
}
