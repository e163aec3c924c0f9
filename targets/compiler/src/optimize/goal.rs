//! What the optimizer aims for, and how a chain records that.

use rushlight::{Isa, Program};
use rushlight_kernels::chain::Header;

use crate::selection::chain_at;

/// What an [`Optimizer`](crate::Optimizer) aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// The least `cycles × ∛(RAM × flash)`: 1% of time is worth 3% of the RAM with the stack, or 3% of
    /// the flash with the code. Code has a further price, which grows with its size.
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

/// In a header's `goal`. It has no room for the budget itself.
const HAS_FLASH_BUDGET: u32 = 3;

impl Aim {
    pub fn has_budget(self) -> bool {
        self.ram.or(self.flash).is_some()
    }

    pub fn header(self, isa: Isa) -> Header {
        let goal = match self.goal {
            _ if self.flash.is_some() => HAS_FLASH_BUDGET,
            Goal::Speed => 1,
            Goal::Ram if !self.has_budget() => 2,
            _ => 0,
        };
        let ram_budget = self.ram.map_or(0, |bytes| bytes.try_into().unwrap_or(u32::MAX));
        Header {
            layers: 0,
            isa: Header::isa_code(isa),
            goal: goal | Header::NAMES_KERNELS,
            ram_budget,
        }
    }

    /// A budget of flash is 0 here.
    fn of(header: &Header) -> Self {
        let code = header.goal & !Header::NAMES_KERNELS;
        let goal = [Goal::Balanced, Goal::Speed, Goal::Ram].get(code as usize).copied();
        Self {
            goal: goal.unwrap_or_default(),
            ram: Some(header.ram_budget as usize).filter(|&bytes| bytes > 0),
            flash: (code == HAS_FLASH_BUDGET).then_some(0),
        }
    }

    /// What a program was optimized for, if it has a chain.
    pub fn recorded(program: &Program) -> Option<Self> {
        program.methods().find_map(|method| {
            let chain =
                (0..method.instruction_count()).find_map(|it| chain_at(program, &method, it));
            chain.map(|chain| Self { flash: None, ..Self::of(chain.header()) })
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
            let is_foreign = |it: &Header| {
                it.isa != Header::isa_code(isa) || it.goal & Header::NAMES_KERNELS == 0
            };
            if let Some(chain) = chains.find(|it| is_foreign(it.header())) {
                return Some(Self::of(chain.header()));
            }
        }
        None
    }
}
