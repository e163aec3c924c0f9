//! What the caller asks for.

use core::ops::Range;

use crate::{Error, MAX_BANKS, MAX_BUFFERS, MAX_BYTES};

/// Bytes that must stay untouched by other buffers during a lifetime.
///
/// A buffer with no bytes or an empty lifetime conflicts with nothing, but still lies inside its
/// bank. Everything else names a buffer by its index in the problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Buffer {
    pub(crate) size: u64,
    pub(crate) alignment: u64,
    pub(crate) start: u32,
    pub(crate) end: u32,
    pub(crate) alias: Option<(usize, u64)>,
    pub(crate) banks: u32,
    pub(crate) priority: u32,
}

impl Buffer {
    /// `size` bytes, live over the half-open `lifetime`, at any offset of any bank.
    pub const fn new(size: u64, lifetime: Range<u32>) -> Self {
        let Range { start, end } = lifetime;
        Self { size, alignment: 1, start, end, alias: None, banks: u32::MAX, priority: 0 }
    }

    /// Keeps the offset a multiple of `alignment`, a power of two.
    #[must_use]
    pub const fn aligned(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    /// Pins the buffer `offset` bytes after the start of buffer `base`, which may be an alias too.
    ///
    /// Buffers joined by aliases move as one and may share bytes at any time. Towards all others,
    /// each keeps its own size and lifetime: the bytes of a concatenation are free until the piece
    /// that fills them is born. An alias may reach past its base's end.
    #[must_use]
    pub const fn alias_of(self, base: usize, offset: u64) -> Self {
        Self { alias: Some((base, offset)), ..self }
    }

    /// Allows only the banks whose bit is set in `mask`; bit 0 is the first bank.
    #[must_use]
    pub const fn in_banks(self, mask: u32) -> Self {
        Self { banks: mask, ..self }
    }

    /// Gives the buffer its choice of bank before those of lower `priority`. The default is 0.
    #[must_use]
    pub const fn with_priority(self, priority: u32) -> Self {
        Self { priority, ..self }
    }

    /// The size in bytes.
    pub const fn size(&self) -> u64 {
        self.size
    }

    /// The times at which the buffer is live.
    pub const fn lifetime(&self) -> Range<u32> {
        self.start..self.end
    }

    /// Whether the buffer can conflict with another at all.
    pub(crate) const fn is_solid(&self) -> bool {
        self.size > 0 && self.start < self.end
    }
}

/// A permission for two buffers to share bytes while both are live.
///
/// The planner may always keep them apart instead. Several permissions for one pair are
/// alternatives. A permission covers the two buffers that it names, not their aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Overlap {
    pub(crate) output: usize,
    pub(crate) input: usize,
    pub(crate) condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Condition {
    StartsBefore(u64),
    EndsAfter(u64),
    SameOffset,
}

impl Overlap {
    /// `output` may overlap `input` if it starts at least `distance` bytes before `input` starts,
    /// as a kernel that runs forwards needs.
    pub const fn starts_before(output: usize, input: usize, distance: u64) -> Self {
        Self { output, input, condition: Condition::StartsBefore(distance) }
    }

    /// `output` may overlap `input` if it ends at least `distance` bytes after `input` ends, as a
    /// kernel that runs backwards needs.
    pub const fn ends_after(output: usize, input: usize, distance: u64) -> Self {
        Self { output, input, condition: Condition::EndsAfter(distance) }
    }

    /// `output` may overlap `input` if both start at the same offset.
    pub const fn in_place(output: usize, input: usize) -> Self {
        Self { output, input, condition: Condition::SameOffset }
    }
}

/// One memory. Its offset 0 must be as aligned as every buffer that may go there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Bank {
    pub(crate) capacity: u64,
}

impl Bank {
    /// A bank that holds any problem.
    pub const UNBOUNDED: Self = Self::new(MAX_BYTES);

    /// A bank of `capacity` bytes.
    pub const fn new(capacity: u64) -> Self {
        Self { capacity: if capacity < MAX_BYTES { capacity } else { MAX_BYTES } }
    }
}

/// Where a buffer lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Placement {
    /// The index of the bank.
    pub bank: usize,
    /// Bytes from the start of the bank.
    pub offset: u64,
}

impl Placement {
    /// `offset` bytes into bank number `bank`.
    pub const fn new(bank: usize, offset: u64) -> Self {
        Self { bank, offset }
    }
}

/// Buffers, the overlaps that they allow, and the banks that must hold them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Problem<'a> {
    pub(crate) buffers: &'a [Buffer],
    pub(crate) overlaps: &'a [Overlap],
    pub(crate) banks: &'a [Bank],
}

impl<'a> Problem<'a> {
    /// `buffers` in one unbounded bank, with no overlap allowed.
    pub const fn new(buffers: &'a [Buffer]) -> Self {
        Self { buffers, overlaps: &[], banks: &[Bank::UNBOUNDED] }
    }

    /// Allows `overlaps`.
    #[must_use]
    pub const fn with_overlaps(self, overlaps: &'a [Overlap]) -> Self {
        Self { overlaps, ..self }
    }

    /// Uses `banks`, the most preferred first.
    #[must_use]
    pub const fn with_banks(self, banks: &'a [Bank]) -> Self {
        Self { banks, ..self }
    }

    /// The mask with a bit for each bank.
    pub(crate) fn all_banks(&self) -> u32 {
        (1 << self.banks.len()) - 1
    }

    /// Establishes the limits, and that every index names a buffer.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let count = self.buffers.len();
        if count > MAX_BUFFERS || self.overlaps.len() > MAX_BUFFERS {
            return Err(Error::TooManyBuffers);
        }
        if !(1..=MAX_BANKS).contains(&self.banks.len()) {
            return Err(Error::BankCount { banks: self.banks.len() });
        }
        let mut total = 0u64;
        for (buffer, spec) in self.buffers.iter().enumerate() {
            if !spec.alignment.is_power_of_two() {
                return Err(Error::Alignment { buffer, alignment: spec.alignment });
            }
            if spec.end < spec.start {
                return Err(Error::Lifetime { buffer });
            }
            let (base, offset) = spec.alias.unwrap_or((buffer, 0));
            if base >= count {
                return Err(Error::UnknownBase { buffer, base });
            }
            total =
                [spec.size, spec.alignment, offset].into_iter().fold(total, u64::saturating_add);
            if total > MAX_BYTES {
                return Err(Error::TooManyBytes { buffer });
            }
        }
        let is_bad = |o: &Overlap| o.output >= count || o.input >= count || o.output == o.input;
        match self.overlaps.iter().position(is_bad) {
            Some(overlap) => Err(Error::BadOverlap { overlap }),
            None => Ok(()),
        }
    }

    /// Establishes that there is one placement for each buffer.
    pub(crate) fn validate_placements(&self, placements: &[Placement]) -> Result<(), Error> {
        let (buffers, placements) = (self.buffers.len(), placements.len());
        if buffers == placements {
            Ok(())
        } else {
            Err(Error::PlacementCount { buffers, placements })
        }
    }
}
