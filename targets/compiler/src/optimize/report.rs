//! What the optimizer tells of its result.

use crate::AlignedBytes;

/// What a program needs of a board. An optimized program counts as compiled, and any other as run by the
/// interpreter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The bytes of all RAM but the stack, banks included.
    pub ram: usize,
    /// An upper bound of the bytes of stack that running it takes.
    pub stack: usize,
    /// The bytes of the `.pte` file, without a bundle's cases.
    pub file: usize,
    /// An estimate of the bytes of code that firmware links for it.
    pub code: usize,
    /// An estimate for one execution of every method.
    pub cycles: u64,
}

/// Calls that might have become layers of a chain, and stay as they are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftAlone {
    /// Their operator.
    pub operator: String,
    /// How many they are.
    pub calls: usize,
    /// It completes the sentence "Each was left alone because …".
    pub reason: &'static str,
}

/// The result of [`Optimizer::optimize`](crate::Optimizer::optimize).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The new file: a bundle if the old one was, with the same cases.
    pub bytes: AlignedBytes,
    /// What the old program needs.
    pub before: Footprint,
    /// What the new program needs.
    pub after: Footprint,
    /// The bytes that the new program needs of each [bank](crate::Optimizer::bank).
    pub banks: Vec<u64>,
    /// The output channels that were removed, since they make no difference to any result.
    pub dead_channels: usize,
    /// The layers that run as calls of their own.
    pub left_alone: Vec<LeftAlone>,
}
