//! The limits within which the planner's arithmetic cannot overflow.

/// The most banks that a problem may have.
pub const MAX_BANKS: usize = 16;
/// The most buffers that a problem may have, and the most overlaps.
pub const MAX_BUFFERS: usize = 1 << 24;
/// The most that the sizes, alignments and alias offsets of a problem may add up to.
pub const MAX_BYTES: u64 = 1 << 56;
