//! How long the planner may search, counted in work rather than time so that plans repeat.

/// How hard to look for a small plan.
///
/// A step is about one look at one buffer, a few nanoseconds on a desktop. The search ends early
/// when it reaches the lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Effort {
    pub(crate) steps: u64,
    pub(crate) stop_at_fit: bool,
}

impl Effort {
    /// The heuristic alone, which also needs the least workspace.
    pub const HEURISTIC: Self = Self::search(0);
    /// A search of at most a fraction of a second on a desktop.
    pub const DEFAULT: Self = Self::search(50_000_000);
    /// A search of at most several seconds on a desktop, for hundreds of buffers with no slack.
    pub const THOROUGH: Self = Self::search(4_000_000_000);

    /// The heuristic, then a search of about `steps` steps at most.
    pub const fn search(steps: u64) -> Self {
        Self { steps, stop_at_fit: false }
    }

    /// Takes the first plan that fits the banks, rather than looking for a smaller one.
    #[must_use]
    pub const fn until_it_fits(self) -> Self {
        Self { stop_at_fit: true, ..self }
    }

    /// The steps that the search may take.
    pub const fn steps(&self) -> u64 {
        self.steps
    }
}

impl Default for Effort {
    fn default() -> Self {
        Self::DEFAULT
    }
}
