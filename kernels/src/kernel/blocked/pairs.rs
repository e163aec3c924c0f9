//! The order of the inputs that the weights of a pair of channels meet. Each has a halfword.
//!
//! ```text
//! pair:  | run 0  | run 1  | ...      a run is inputs that are neighbours in memory
//! run:   | 0, 2   | 1, 3   | 4, 6 | 5, 7 | ...      words, each with two of the run's elements
//! ```
//!
//! A run's last words are filled with weights of zero.

use crate::layer::{Convolution, Window};

/// Where the weights of one pair of channels lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PairLayout {
    /// The runs in a row of the window: one if its taps are neighbours, else one for each.
    pub across: usize,
    /// The rows of the window.
    pub down: usize,
    /// The elements of a run.
    pub length: usize,
}

impl PairLayout {
    /// For a convolution.
    #[inline]
    pub fn of(shape: &Convolution) -> Self {
        Self::with_inputs(shape, shape.input_channels.checked_div(shape.groups).unwrap_or(0))
    }

    /// For a convolution whose groups have so many input `channels`.
    #[inline(always)]
    pub(crate) fn with_inputs(shape: &Convolution, channels: usize) -> Self {
        let Window { rows, columns } = &shape.window;
        let (down, taps) = (rows.kernel, columns.kernel);
        match columns.dilation == 1 && shape.groups == 1 {
            true => Self { across: 1, down, length: taps.saturating_mul(channels) },
            false => Self { across: taps, down, length: channels },
        }
    }

    /// The words of a run.
    #[inline(always)]
    pub fn run_words(&self) -> usize {
        self.length / 4 * 2 + (self.length % 4).min(2)
    }

    /// The words of a pair.
    #[inline]
    pub fn words(&self) -> usize {
        self.across.saturating_mul(self.down).saturating_mul(self.run_words())
    }

    /// The halfword of a pair that holds element `element` of run `run`.
    #[inline(always)]
    pub fn halfword(&self, run: usize, element: usize) -> usize {
        2 * run * self.run_words() + (element & !3) + 2 * (element % 2) + element / 2 % 2
    }
}
