//! The steps that a search has left.

pub(super) struct Budget(u64);

impl Budget {
    pub(super) fn new(steps: u64) -> Self {
        Self(steps)
    }

    pub(super) fn left(&self) -> u64 {
        self.0
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }

    pub(super) fn spend(&mut self, steps: u64) {
        self.0 = self.0.saturating_sub(steps);
    }

    /// Lends `task` at most `steps`, and takes back what it leaves.
    pub(super) fn lend<T>(&mut self, steps: u64, task: impl FnOnce(&mut Self) -> T) -> T {
        let mut loan = Self(steps.min(self.0));
        self.0 -= loan.0;
        let result = task(&mut loan);
        self.0 += loan.0;
        result
    }
}
