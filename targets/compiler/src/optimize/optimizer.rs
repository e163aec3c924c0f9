//! The optimizer's settings, and its run from a file to a file.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use rushlight::format::checksum;
use rushlight::limits::MAX_BANKS;
use rushlight::ops::{self, Operator};
use rushlight::{Bundle, ErrorKind, Isa, Loader, Program};

use super::assemble::{Assembler, Verified};
use super::goal::{Aim, Goal};
use super::read_back;
use super::report::{Footprint, LeftAlone, Optimized};
use super::search::{Searcher, fits};
use super::trial::{self, Agreement};
use super::variant::Candidate;
use crate::budget::Share;
use crate::cost::Costs;
use crate::graph::{Setting, Signatures};
use crate::objective::Objective;
use crate::passes::kernels::Offers;
use crate::plan::Memories;
use crate::portable::check_portable;
use crate::read::{read_methods, read_suites};
use crate::repair::repair;
use crate::selection::{main_method, planned_scratch};
use crate::write::{Header, write_bundle, write_program};
use crate::{AlignedBytes, Error, estimate, integer, labels, passes};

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
    pub(super) aim: Aim,
    isa: Isa,
    pub(super) banks: Vec<u64>,
    custom: &'a [Operator],
    share_state: Option<bool>,
    keeps_dead_channels: bool,
    waiting: f64,
    labels: &'a str,
    is_integer: bool,
    by_rows: bool,
    seed: Option<u64>,
}

impl<'a> Optimizer<'a> {
    /// An optimizer for a Cortex-M4 and the built-in operators.
    pub fn new(goal: Goal) -> Self {
        Self {
            aim: Aim { goal, ..Aim::default() },
            isa: Isa::Dsp,
            banks: Vec::new(),
            custom: &[],
            share_state: None,
            keeps_dead_channels: false,
            waiting: 0.0,
            labels: "",
            is_integer: false,
            by_rows: false,
            seed: None,
        }
    }

    /// An optimizer with the aim that `program` records, or else the default.
    pub(crate) fn as_recorded(program: &Program<'_>) -> Self {
        Self { aim: Aim::recorded(program).unwrap_or_default(), ..Self::new(Goal::Balanced) }
    }

    /// Plans for the main method's first input to [arrive by rows](passes::feed_by_rows). The result is
    /// only for compiling.
    pub(crate) fn input_by_rows(self) -> Self {
        let goal = if self.aim.goal == Goal::Portable { Goal::Balanced } else { self.aim.goal };
        Self { by_rows: true, aim: Aim { goal, ..self.aim }, ..self }
    }

    /// Asks for the fastest plan that needs at most so much [RAM](Footprint::ram) with its
    /// [stack](Footprint::stack). A budget replaces every goal but [`Goal::Portable`]. Without one for
    /// [flash](Self::flash), it may spend that as [`Goal::Speed`] does.
    #[must_use]
    pub fn ram(self, bytes: usize) -> Self {
        let goal = if self.aim.goal == Goal::Portable { Goal::Portable } else { Goal::Speed };
        Self { aim: Aim { goal, ram: Some(bytes), ..self.aim }, ..self }
    }

    /// Likewise for the [file](Footprint::file) with the [code](Footprint::code).
    #[must_use]
    pub fn flash(self, bytes: usize) -> Self {
        Self { aim: Aim { flash: Some(bytes), ..self.aim }, ..self }
    }

    /// Keeps the channels that make no difference to any result, to show what removing them gains.
    #[must_use]
    pub fn keep_dead_channels(self) -> Self {
        Self { keeps_dead_channels: true, ..self }
    }

    /// Also lowers `dequantize`, float operator, `quantize` to integer calls, whose results may differ
    /// by a step. [`Goal::Portable`] lowers nothing.
    #[must_use]
    pub fn integer(self, is_integer: bool) -> Self {
        Self { is_integer, ..self }
    }

    /// Sets the instruction set that RAM and cycles are counted for, and weights are laid out for.
    #[must_use]
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Says that the chip waits so many `cycles` for each read of so many `bytes` of flash. Weights are
    /// then expanded only where that saves more than reading them costs. The [estimates](Footprint::cycles)
    /// still leave the waits out.
    #[must_use]
    pub fn wait_states(self, cycles: u32, bytes: u32) -> Self {
        Self { waiting: f64::from(cycles) / f64::from(bytes.max(1)), ..self }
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

    /// Labels the first method of a file that has no labels yet, with the text of such a note.
    #[doc(hidden)]
    #[must_use]
    pub fn labels(self, labels: &'a str) -> Self {
        Self { labels, ..self }
    }

    /// With a `seed`, each layer gets a kernel by lot, so that tests and the fitter reach them all.
    #[doc(hidden)]
    #[must_use]
    pub fn draw_kernels(self, seed: Option<u64>) -> Self {
        Self { seed, ..self }
    }

    /// Optimizes a `.pte` or a `.bpte`. External weights stay in their `.ptd`, which is not needed.
    ///
    /// The file is [repaired](repair()) first, and the result is checked against it. The result never
    /// needs more RAM, unless the goal is speed, budgets or banks are given, it is lowered to
    /// [integers](Self::integer), or the file was [optimized for another core](lay_out_for).
    pub fn optimize(&self, file: &[u8]) -> Result<Optimized, Error> {
        let file = AlignedBytes::from(file);
        let file = repair(&file, self.share_state)?.unwrap_or(file);
        let (bundle, bytes) = split_bundle(&file)?;
        let original = Verified::new(bytes.into(), self.custom, self.isa)?;
        let (program, portable) = (Program::parse(bytes)?, self.aim.goal == Goal::Portable);
        if portable {
            check_portable(&program)?;
        }
        let mut methods =
            read_methods(&program, self.custom, bytes.len()).map_err(rushlight::Error::from)?;
        if let Some(first) = methods.first_mut() {
            labels::attach(first, labels::parse(self.labels));
        }
        let shared_memory = Loader::new(program, &[]).shares_state()?.then_some(2);
        let most = if shared_memory.is_some() { 1 } else { MAX_BANKS };
        if self.banks.len() > most {
            return Err(Error::TooManyBanks { most });
        }

        // If nothing is better than the program as it came, the result is that with a checksum.
        let unchanged = match checksum::is_present(bytes) {
            true => original.clone(),
            false => {
                let header =
                    Header { shares_state: Some(shared_memory.is_some()), ..Header::default() };
                Verified::new(write_program(&methods, header)[..].into(), self.custom, self.isa)?
            }
        };

        let (signatures, setting) =
            (Signatures::new(self.custom), Setting { shared_memory, portable });
        let (lowers, mut graphs) = (self.is_integer && !portable, Vec::new());
        let shares = Vec::from_iter(Share::all(&methods, bytes.len()));
        for (method, share) in methods.into_iter().zip(shares) {
            let mut graph = estimate::recover(
                method,
                &signatures,
                (setting, share),
                Costs::interpreted(self.isa),
            )?
            .0;
            if !portable {
                passes::normalize(&mut graph);
            }
            if lowers {
                integer::lower(&mut graph);
            }
            graphs.push(graph);
        }
        let cycles = |bytes: &[u8], is_compiled| {
            estimate::total(
                bytes,
                self.custom,
                Costs { is_compiled, ..Costs::interpreted(self.isa) },
            )
        };
        let is_compiled = is_optimized(&program);
        let original = Candidate::new(original, cycles(bytes, is_compiled)?, self.isa, is_compiled);
        let unchanged = Candidate::new(unchanged, original.cycles, self.isa, !portable);
        let memories = Memories {
            banks: (1..).zip(self.banks.iter().copied()).collect(),
            shared: shared_memory,
            // ExecuTorch's kernels may count on its 16 bytes. Those here load words at the most.
            alignment: if portable { 16 } else { 4 },
        };
        let assembler = &Assembler {
            memories,
            custom: self.custom,
            isa: self.isa,
            header: self.aim.header(self.isa),
        };
        let searcher = Searcher {
            graphs: &graphs,
            before: unchanged.usage(),
            assembler,
            offers: &RefCell::new(Offers::new(self.isa, self.waiting, self.seed)),
            keeps_dead_channels: self.keeps_dead_channels,
            sorts: &Cell::new(None),
            by_rows: self.by_rows.then(|| {
                let ids = graphs.iter().map(|graph| graph.method.memories.len() as u32);
                (main_method(&program), ids.fold(2, u32::max))
            }),
        };
        let is_foreign = lowers || self.by_rows || Aim::of_foreign(&program, self.isa).is_some();
        let best = self.choose(&searcher, &unchanged, is_foreign)?;
        self.check(&original, &best, lowers)?;

        let footprint = |it: &Candidate, cycles| {
            let (ram, file) = (it.arena(), it.program.bytes.len());
            Footprint { ram, stack: it.sizes.stack, file, code: it.sizes.code, cycles }
        };
        // The search's own cycles stand in where a program is too tangled to be read once more.
        let after = footprint(&best, cycles(&best.program.bytes, !portable).unwrap_or(best.cycles));
        let before = footprint(&original, original.cycles);
        let banks =
            (0..self.banks.len()).map(|bank| best.program.needs.bank(bank) as u64).collect();
        let dead_channels = best.findings.iter().map(|it| it.dead_channels).sum();
        let mut left_alone = BTreeMap::new();
        for (key, calls) in best.findings.into_iter().flat_map(|it| it.left_alone) {
            *left_alone.entry(key).or_default() += calls;
        }
        let left_alone = left_alone.into_iter().map(|((operator, reason), calls)| LeftAlone {
            operator,
            calls,
            reason,
        });
        let mut bytes = best.program.bytes;
        if let Some(bundle) = bundle {
            bytes = write_bundle(&bytes, &read_suites(&bundle, file.len())?)[..].into();
            // It may have grown too large.
            Bundle::parse(&bytes)?;
        }
        Ok(Optimized {
            bytes,
            before,
            after,
            banks,
            dead_channels,
            left_alone: left_alone.collect(),
        })
    }

    /// Guards against the optimizer's own faults: `result` must compute what `original` does.
    fn check(&self, original: &Candidate, result: &Candidate, lowers: bool) -> Result<(), Error> {
        let Verified { bytes, layers, .. } = &result.program;
        if let Some(meant) = layers {
            read_back::check_layers(bytes, meant, self.custom, self.isa)?;
        }
        let replaces_built_in =
            |it: &Operator| ops::all().iter().any(|own| own.name() == it.name());
        if original.cycles > trial::MAX_CYCLES || self.custom.iter().any(replaces_built_in) {
            return Ok(());
        }
        let rounds_alike = !(lowers || result.is_reordered);
        let agreement = if rounds_alike { Agreement::Exact } else { Agreement::Shapes };
        trial::compare(&original.program.bytes, bytes, agreement)
    }

    /// The `original` is itself a candidate, unless it `is_foreign`: for another core, not lowered, or
    /// with its input whole.
    fn choose(
        &self,
        searcher: &Searcher,
        original: &Candidate,
        is_foreign: bool,
    ) -> Result<Candidate, Error> {
        let (aim, has_banks) = (self.aim, !self.banks.is_empty());
        let fallback = (!is_foreign && !has_banks).then(|| original.clone());
        let most = fallback
            .as_ref()
            .filter(|_| aim.goal != Goal::Speed)
            .map_or(usize::MAX, Candidate::arena);
        let found = match aim.goal {
            Goal::Portable => None,
            _ if aim.has_budget() => None,
            Goal::Balanced => searcher.best(Objective::BALANCED, most)?,
            Goal::Speed => searcher.best(Objective::SPEED, most)?,
            Goal::Ram => searcher.smallest(most)?,
        };
        let mut misses = match found {
            Some(found) => return Ok(found),
            None if aim.goal == Goal::Portable => Vec::from_iter(searcher.replanned()?),
            None if !aim.has_budget() && fallback.is_some() => {
                // Gaps have made the plans larger than the original.
                let tight =
                    searcher.fastest(Aim { ram: Some(original.usage().ram as usize), ..aim })?;
                return Ok(tight
                    .ok()
                    .filter(|it| it.arena() <= most)
                    .unwrap_or_else(|| original.clone()));
            }
            None => match searcher.fastest(aim)? {
                Ok(found) => return Ok(found),
                Err(misses) => misses,
            },
        };
        misses.extend(fallback);
        if let Some(found) =
            misses.iter().filter(|it| fits(aim, it)).min_by_key(|it| it.usage().ram)
        {
            return Ok(found.clone());
        }
        // The least RAM within the budget of flash, or the other way round, or else the least RAM of all.
        let least_ram = |aim| {
            misses
                .iter()
                .filter(|it| fits(aim, it))
                .min_by_key(|it| (it.usage().ram, it.usage().flash))
        };
        let least_flash = misses
            .iter()
            .filter(|it| fits(Aim { flash: None, ..aim }, it))
            .min_by_key(|it| it.usage().flash);
        match least_flash
            .or_else(|| least_ram(Aim { ram: None, ..aim }))
            .or_else(|| least_ram(Aim::default()))
        {
            Some(least) => Err(Error::OverBudget {
                ram: least.usage().ram as usize,
                file: least.usage().flash as usize,
            }),
            None => Err(searcher.shortage(aim.goal)),
        }
    }
}

/// Whether a program has operators or scratch that only the optimizer writes.
pub(crate) fn is_optimized(program: &Program<'_>) -> bool {
    let is_ours = |name: rushlight::OperatorName| name.is("rushlight::move_bytes.v1");
    Aim::recorded(program).is_some()
        || program.methods().any(|method| {
            planned_scratch(&method).next().is_some() || method.operators().any(is_ours)
        })
}

/// A file's bundle, if it is one, and its program.
pub(super) fn split_bundle(file: &AlignedBytes) -> Result<(Option<Bundle<'_>>, &[u8]), Error> {
    match Bundle::parse(file) {
        Err(error) if error.kind() == ErrorKind::NotABundle => Ok((None, file)),
        bundle => Ok(bundle.map(|bundle| (Some(bundle), bundle.program()))?),
    }
}
