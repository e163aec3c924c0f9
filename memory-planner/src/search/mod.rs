//! Improves the heuristic's plan within a budget of steps.
//!
//! Two solvers answer "do these units fit in so many bytes?": [`skyline`] is strong on many
//! buffers packed tightly, and [`stacking`] on aliases, overlaps and long programs. [`packer`]
//! asks both about one bank, and [`banks`] decides what to ask.

mod banks;
mod budget;
mod packer;
mod skyline;
mod stacking;

pub(crate) use banks::{search, search_words};

/// Stands for no index.
const NONE: u32 = u32::MAX;

/// A solver's answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Found,
    /// The solver has tried all that it can.
    Exhausted,
    OutOfSteps,
}

/// Term `index` of 1, 1, 2, 1, 1, 2, 4, …: run lengths for restarts, within a logarithm of
/// the best fixed length, whatever that is.
fn luby(index: u64) -> u64 {
    let mut position = index + 1;
    while !(position + 1).is_power_of_two() {
        position -= (1 << position.ilog2()) - 1;
    }
    position.div_ceil(2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn luby_repeats_itself_before_it_doubles() {
        let terms: [u64; 15] = core::array::from_fn(|index| super::luby(index as u64));
        assert_eq!(terms, [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8]);
    }
}
