//! Weighs instructions by the cores' published timings, with memory that has no wait states.
//!
//! Result latencies, unaligned accesses and dual issue are not modelled, and a conditional
//! instruction that is skipped costs as much as one that runs.

use super::thumb::Class;

/// The cycles that refilling the pipeline takes after a taken branch.
pub const REFILL: u64 = 2;

/// The cores whose timings are known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// Cortex-M3 and M4.
    M4,
    M55,
}

impl Timing {
    /// The cycles of a straight run of instructions, less the branch that may end it.
    /// `is_loop` says that it ends with a whole hardware loop.
    pub fn cycles(self, block: &[Class], is_loop: bool) -> u64 {
        // In a hardware loop, the first instruction directly follows the last of the body.
        let mut previous = match block {
            [.., last, Class::LoopEnd] if is_loop => *last,
            _ => Class::Other,
        };
        let cost = |&class| {
            let previous = std::mem::replace(&mut previous, class);
            u64::from(match self {
                Self::M4 => m4(class, previous),
                Self::M55 => m55(class, previous),
            })
        };
        block.iter().map(cost).sum()
    }
}

fn m4(class: Class, previous: Class) -> u32 {
    match class {
        Class::List { words } => 1 + words,
        Class::Pair | Class::Single { wide: true, .. } | Class::FloatAccumulate => 3,
        // A load's address phase overlaps the access before it; a store goes to the write buffer.
        Class::Single { load: true, .. } if !matches!(previous, Class::Single { .. }) => 2,
        Class::Divide => 7,
        Class::FloatDivide => 14,
        _ => 1,
    }
}

fn m55(class: Class, previous: Class) -> u32 {
    let previous = match previous {
        Class::Gather { .. } => Class::Vector(super::thumb::Pipe::Memory),
        _ => previous,
    };
    match class {
        // A vector instruction takes two cycles, and its second overlaps only another pipe's first.
        Class::Vector(_) if class == previous => 2,
        Class::Gather { lanes } => lanes / 2,
        Class::List { words } => words.div_ceil(2),
        Class::LoopEnd => 0,
        Class::Divide => 7,
        Class::FloatDivide => 14,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::super::thumb::Pipe::{Memory, Multiply};
    use super::Class::*;
    use super::*;

    #[test]
    fn neighbours_overlap() {
        let load = Single { load: true, wide: false };
        let (vector_load, multiply) = (Vector(Memory), Vector(Multiply));
        for (timing, block, cycles) in [
            (Timing::M4, &[load, load, Other, load][..], 6),
            (Timing::M4, &[List { words: 4 }, Pair, Divide], 15),
            (Timing::M55, &[vector_load, multiply, vector_load, multiply, LoopEnd], 4),
            (Timing::M55, &[multiply, vector_load, vector_load, multiply, LoopEnd], 6),
            (Timing::M55, &[Gather { lanes: 16 }, vector_load], 10),
        ] {
            assert_eq!(timing.cycles(block, true), cycles, "{block:?}");
        }
    }
}
