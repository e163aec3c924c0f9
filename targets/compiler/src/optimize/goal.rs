//! What the optimizer aims for, and how a chain records that.

use rushlight::{Isa, Program};
use rushlight_kernels::chain::{Header, Kind};

use crate::passes::Expense;
use crate::selection::chain_at;

/// What an [`Optimizer`](crate::Optimizer) aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// The least RAM among the plans within a tenth of the fastest, in about the same flash. For int8
    /// convolutions on the DSP extension it is a fortieth.
    #[default]
    Balanced,
    /// The fewest cycles. It may spend flash.
    Speed,
    /// The least RAM among the plans that take up to 1.4 times as long as the fastest.
    Ram,
    /// Only a new memory plan, so that ExecuTorch's own runtime still runs the result.
    Portable,
}

/// A goal, with the budgets in bytes that replace it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Aim {
    pub goal: Goal,
    pub ram: Option<usize>,
    pub flash: Option<usize>,
}

impl Aim {
    pub fn has_budget(self) -> bool {
        self.ram.or(self.flash).is_some()
    }

    /// The most that expanded weights may cost.
    pub fn allowance(self) -> Expense {
        let unbudgeted = if self.goal == Goal::Speed { usize::MAX } else { 0 };
        Expense {
            flash: self.flash.unwrap_or(unbudgeted),
            scratch: self.ram.unwrap_or(usize::MAX) / 2,
        }
    }

    /// The most cycles that a method may take, given those of its fastest plan and of the program as it
    /// came. The bound by the latter is tighter than promised, since estimates err.
    ///
    /// Where a method `has_cheap_bands`, a tenth would buy bands of one row. Their table takes about as
    /// much flash as they save RAM, so the default does not pay cycles for them too.
    pub fn most_cycles(self, fastest: u64, before: u64, has_cheap_bands: bool) -> u64 {
        let (over_fastest, over_before) = match self.goal {
            Goal::Speed => (fastest / 200, 0),
            Goal::Ram => (fastest / 5 * 2, before / 3),
            Goal::Balanced if has_cheap_bands => (fastest / 40, before / 12),
            Goal::Balanced | Goal::Portable => (fastest / 10, before / 12),
        };
        (fastest + over_fastest).min(before + over_before).max(fastest)
    }

    pub fn header(self, isa: Isa) -> Header {
        let goal = match self.goal {
            Goal::Speed if self.flash.is_none() => 1,
            Goal::Ram if !self.has_budget() => 2,
            _ => 0,
        };
        let ram_budget = self.ram.map_or(0, |bytes| bytes.try_into().unwrap_or(u32::MAX));
        Header { layers: 0, isa: Header::isa_code(isa), goal, ram_budget }
    }

    fn of(header: &Header) -> Self {
        let goal = [Goal::Balanced, Goal::Speed, Goal::Ram]
            .get(header.goal as usize)
            .copied()
            .unwrap_or_default();
        Self { goal, ram: Some(header.ram_budget as usize).filter(|&bytes| bytes > 0), flash: None }
    }

    /// What a program was optimized for, if it has a chain.
    pub fn recorded(program: &Program) -> Option<Self> {
        program.methods().find_map(|method| {
            let chain =
                (0..method.instruction_count()).find_map(|it| chain_at(program, &method, it));
            chain.map(|chain| Self::of(chain.header()))
        })
    }

    /// What a program was optimized for, if that was not done for `isa` by this release.
    pub fn of_foreign(program: &Program, isa: Isa) -> Option<Self> {
        const FIRST_RELEASE: [&str; 3] =
            ["rushlight::packed_", "rushlight::folded_", "rushlight::linear_chain."];
        for method in program.methods() {
            let names: Vec<String> = method.operators().map(|name| name.to_string()).collect();
            if names.iter().any(|name| FIRST_RELEASE.iter().any(|start| name.starts_with(start))) {
                return Some(Self { goal: Goal::Speed, ..Self::default() });
            }
            let mut chains = (0..method.instruction_count())
                .filter_map(|index| chain_at(program, &method, index));
            // No core has a quick loop for this kind.
            let is_paired = |kinds: u32| kinds >> Kind::PairedConvolution as u8 & 1 != 0;
            if let Some(chain) =
                chains.find(|it| it.header().isa != Header::isa_code(isa) || is_paired(it.kinds()))
            {
                return Some(Self::of(chain.header()));
            }
        }
        None
    }
}
