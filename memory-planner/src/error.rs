//! Why a problem is refused, does not fit, or has a wrong plan.

use core::fmt;

use crate::{MAX_BANKS, MAX_BUFFERS, MAX_BYTES};

/// Why there is no plan. Buffers, overlaps and banks are named by index, and sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Error {
    /// There are more than [`MAX_BUFFERS`] buffers or overlaps.
    TooManyBuffers,
    /// The problem passes [`MAX_BYTES`] at `buffer`.
    TooManyBytes { buffer: usize },
    /// The number of `banks` is 0 or above [`MAX_BANKS`].
    BankCount { banks: usize },
    /// The `alignment` of `buffer` is not a power of two.
    Alignment { buffer: usize, alignment: u64 },
    /// The lifetime of `buffer` ends before it starts.
    Lifetime { buffer: usize },
    /// `buffer` is an alias of a `base` that does not exist.
    UnknownBase { buffer: usize, base: usize },
    /// Following the bases of `buffer` never ends.
    AliasCycle { buffer: usize },
    /// `buffer` lies `offset` bytes into its outermost base, which is no multiple of its alignment.
    MisalignedAlias { buffer: usize, offset: u64 },
    /// `overlap` does not name two different buffers of the problem.
    BadOverlap { overlap: usize },
    /// No bank is allowed for `buffer` and all its aliases.
    NoBank { buffer: usize },
    /// The number of `placements` is not the number of `buffers`.
    PlacementCount { buffers: usize, placements: usize },
    /// The workspace has `given` words, fewer than `needed`.
    Workspace { needed: usize, given: usize },

    /// No plan exists: `buffer` and its aliases span `needed` bytes, and the largest bank that
    /// they may use has `capacity`.
    BufferTooLarge { buffer: usize, needed: u64, capacity: u64 },
    /// No plan exists: the buffers that are live at `time` and confined to the banks in the mask
    /// `banks` take at least `needed` bytes, and those banks have `capacity` together.
    Overcommitted { time: u32, banks: u32, needed: u64, capacity: u64 },
    /// The best plan found takes `needed` bytes of `bank`, which has `capacity`. More effort may
    /// find one that fits.
    NotFound { bank: usize, needed: u64, capacity: u64 },

    /// The plan puts `buffer` in a `bank` that does not exist or that it may not use.
    WrongBank { buffer: usize, bank: usize },
    /// The plan puts `buffer` past the end of its bank.
    OutOfBank { buffer: usize },
    /// The plan puts `buffer` at an offset that is no multiple of its alignment.
    Misaligned { buffer: usize },
    /// The plan does not put the alias `buffer` at its offset from its base.
    AliasMoved { buffer: usize },
    /// The plan lets `first` and `second` share bytes at `time` in a way that nothing allows.
    Collision { first: usize, second: usize, time: u32 },
}

impl Error {
    /// Whether the problem is well formed and only its banks are too small.
    pub const fn is_out_of_memory(&self) -> bool {
        matches!(
            self,
            Self::BufferTooLarge { .. } | Self::Overcommitted { .. } | Self::NotFound { .. }
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooManyBuffers => write!(f, "more than {MAX_BUFFERS} buffers or overlaps"),
            Self::TooManyBytes { buffer } => {
                write!(f, "buffer {buffer} takes the problem past {MAX_BYTES} bytes")
            }
            Self::BankCount { banks } => {
                write!(f, "{banks} banks, where 1 to {MAX_BANKS} are supported")
            }
            Self::Alignment { buffer, alignment } => {
                write!(f, "buffer {buffer}: alignment {alignment} is not a power of two")
            }
            Self::Lifetime { buffer } => write!(f, "buffer {buffer} ends before it starts"),
            Self::UnknownBase { buffer, base } => {
                write!(f, "buffer {buffer} is an alias of buffer {base}, which does not exist")
            }
            Self::AliasCycle { buffer } => write!(f, "the bases of buffer {buffer} form a cycle"),
            Self::MisalignedAlias { buffer, offset } => {
                write!(f, "buffer {buffer} cannot be aligned {offset} bytes into its base")
            }
            Self::BadOverlap { overlap } => {
                write!(f, "overlap {overlap} does not name two different buffers")
            }
            Self::NoBank { buffer } => {
                write!(f, "no bank is allowed for buffer {buffer} and its aliases")
            }
            Self::PlacementCount { buffers, placements } => {
                write!(f, "{placements} placements for {buffers} buffers")
            }
            Self::Workspace { needed, given } => {
                write!(f, "the workspace has {given} words and needs {needed}")
            }
            Self::BufferTooLarge { buffer, needed, capacity } => write!(
                f,
                "buffer {buffer} spans {needed} bytes, and its largest bank has {capacity}"
            ),
            Self::Overcommitted { time, needed, capacity, .. } => write!(
                f,
                "at time {time} the buffers need {needed} bytes, and their banks have {capacity}"
            ),
            Self::NotFound { bank, needed, capacity } => write!(
                f,
                "the best plan found needs {needed} bytes of bank {bank}, which has {capacity}"
            ),
            Self::WrongBank { buffer, bank } => {
                write!(f, "buffer {buffer} may not be in bank {bank}")
            }
            Self::OutOfBank { buffer } => write!(f, "buffer {buffer} ends outside its bank"),
            Self::Misaligned { buffer } => write!(f, "buffer {buffer} is misaligned"),
            Self::AliasMoved { buffer } => {
                write!(f, "buffer {buffer} is not at its offset from its base")
            }
            Self::Collision { first, second, time } => {
                write!(f, "buffers {first} and {second} collide at time {time}")
            }
        }
    }
}

impl core::error::Error for Error {}
