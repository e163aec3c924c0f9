//! Finds out an input that was lent to be filled in place, and was not filled.
//!
//! An execution overwrites its inputs, so a caller who slides a window along the old value would compute
//! on garbage. Lent bytes are therefore filled with a mark, and the execution refuses to start while
//! either end of them still holds it. Sliding moves the mark to an end, so the check takes constant time.

/// Its bytes repeat through a lent input. As a float it is a NaN, and as int8 it swings over the whole
/// range, so no signal looks like it.
const MARK: u32 = 0x7fc3_5aa5;

/// The bytes of the shortest input that can hold the mark.
pub const SHORTEST: usize = size_of::<u32>();

/// A bit for each of the first 32 inputs that has been lent for one execution.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lent(u32);

fn bit(index: usize) -> u32 {
    1u32.checked_shl(index as u32).unwrap_or(0)
}

impl Lent {
    pub const NONE: Self = Self(0);

    /// Marks the `bytes` of input `index`, unless the caller has them already.
    #[inline(never)]
    pub fn add(&mut self, index: usize, bytes: &mut [u8]) {
        if bit(index) & !self.0 != 0 {
            let (words, rest) = bytes.as_chunks_mut();
            words.fill(MARK.to_le_bytes());
            rest.iter_mut().zip(MARK.to_le_bytes()).for_each(|(byte, mark)| *byte = mark);
        }
        self.0 |= bit(index);
    }

    /// Forgets an input that has been set as a whole.
    #[inline(always)]
    pub fn remove(&mut self, index: usize) {
        self.0 &= !bit(index);
    }
}

/// The inputs' numbers.
impl Iterator for Lent {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(index)
    }
}

/// Whether the mark is left at either end of `bytes`: twice over, unless they are fewer than 16.
#[inline(always)]
pub fn is_unfilled(bytes: &[u8]) -> bool {
    // Wherever a mark begins, its bytes have the same parities. That rules out nearly every signal at once.
    let parities = |word: u32| (word ^ word >> 16) as u8 ^ ((word ^ word >> 16) >> 8) as u8;
    let may_be_mark = |end: Option<&[u8; 4]>| {
        end.is_some_and(|&it| parities(u32::from_le_bytes(it)) == parities(MARK))
    };
    (may_be_mark(bytes.first_chunk()) || may_be_mark(bytes.last_chunk())) && has_mark(bytes)
}

#[cold]
#[inline(never)]
fn has_mark(bytes: &[u8]) -> bool {
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let is_mark = |word: u32| (0..4).any(|turn| word.rotate_right(8 * turn) == MARK);
    let second = if bytes.len() < 16 { 0 } else { SHORTEST };
    [0, bytes.len().wrapping_sub(second + SHORTEST)]
        .into_iter()
        .any(|at| word(at).is_some_and(is_mark) && word(at) == word(at + second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_that_is_slid_either_way_is_found_out_and_a_filled_one_is_not() {
        for (len, hop) in [(5, 1), (12, 4), (16, 8), (49, 7), (490, 10)] {
            let mut lent = vec![0; len];
            { Lent::NONE }.add(0, &mut lent);
            let new = vec![1; hop];
            assert!(is_unfilled(&[&lent[hop..], &new].concat()), "{len}");
            assert!(is_unfilled(&[&new, &lent[..len - hop]].concat()), "{len}");
            assert!((0..=255).all(|byte| !is_unfilled(&vec![byte; len])));
        }
    }
}
