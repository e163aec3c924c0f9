//! What `driver` hands to the loops in `arch`, where several instruction sets take the same.

#![allow(unsafe_code)]

pub(crate) mod broadcast;
pub(crate) mod float;
#[cfg(not(any(arm_helium, tiled)))]
pub(crate) mod im2col;
pub(crate) mod int16;
pub(crate) mod interleaved;
pub(crate) mod recurrent;
pub(crate) mod rows;
pub(crate) mod strided;

/// The fraction bits of a weight in bilinear resizing.
pub(crate) const WEIGHT_BITS: u32 = 20;

/// A row of bytes in steps of four: the last, as a word that zeros fill up, and those before it.
pub(crate) type Steps<'a> = (u32, &'a [[i8; 4]]);

#[inline(always)]
pub(crate) fn steps(input: &[i8]) -> Steps<'_> {
    let (others, last) =
        input.split_at_checked(input.len().saturating_sub(1) & !3).unwrap_or_default();
    let word = match last.first_chunk::<4>() {
        Some(&whole) => u32::from_le_bytes(bytemuck::must_cast(whole)),
        None => last.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte as u8)),
    };
    (word, others.as_chunks().0)
}
