//! Bounds the optimizer's work on any file, in steps and not in time, so that results repeat.
//!
//! Whatever can grow faster than the file draws on a [`Budget`]. A rewrite that finds too little
//! there is left out; an analysis that the plan needs refuses the program.

use std::cell::Cell;

use crate::ir::Method;

/// The steps that one stage may take on a method. A step is a look at a value, or a byte copied.
const STEPS: u64 = 200_000_000;
/// The rewrites copy each constant several times, and get so many more steps a byte of the file.
const STEPS_A_BYTE: u64 = 16;
/// So many methods of one size each get a limit in full. More have to share.
const FULL_SHARES: u64 = 4;

/// The steps that are left.
#[derive(Clone)]
pub struct Budget(Cell<u64>);

impl Budget {
    pub fn new(steps: u64) -> Self {
        Self(Cell::new(steps))
    }

    /// The budget for importing a file of `len` bytes.
    pub fn for_file(len: usize) -> Self {
        Self::new(STEPS + STEPS_A_BYTE * len as u64)
    }

    /// Takes `steps`, or nothing if fewer are left.
    #[must_use]
    pub fn spend(&self, steps: u64) -> Option<()> {
        self.0.get().checked_sub(steps).map(|left| self.0.set(left))
    }
}

/// A method's part of each limit, which keeps many methods from multiplying the work.
#[derive(Clone, Copy)]
pub struct Share {
    size: u64,
    total: u64,
    file_len: u64,
}

impl Share {
    /// The share of each of the `methods` of a file of `file_len` bytes.
    pub fn all(methods: &[Method], file_len: usize) -> impl Iterator<Item = Self> {
        let size = |method: &Method| (1 + method.values.len() + method.instructions.len()) as u64;
        let (total, file_len) = (methods.iter().map(size).sum(), file_len as u64);
        methods.iter().map(move |method| Self { size: size(method), total, file_len })
    }

    pub fn of(self, limit: u64) -> u64 {
        let parts = self.total.min(FULL_SHARES * self.size);
        (u128::from(limit) * u128::from(parts) / u128::from(self.total)) as u64
    }

    /// The budget of an analysis.
    pub fn analysis(self) -> Budget {
        Budget::new(self.of(STEPS))
    }

    /// The budget of all the rewrites of one recipe.
    pub fn rewrites(self) -> Budget {
        Budget::new(self.of(STEPS + STEPS_A_BYTE * self.file_len))
    }
}
