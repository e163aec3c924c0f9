//! Damage to a file's bytes, with no knowledge of its structure.

use fastrand::Rng;

/// Words that make offsets, lengths, sizes and indices wrap or just miss.
const WORDS: [u32; 14] =
    [0, 1, 2, 3, 4, 16, 17, 255, 0xffff, 1 << 16, 1 << 30, 0x7fff_ffff, 1 << 31, u32::MAX];

/// Most of a large file is weights, where damage changes only numbers; its tables come first.
const TABLES: usize = 8192;

/// A copy of `file` with a few faults, such as a bad link or a worn flash cell leaves.
pub fn damage(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = file.to_vec();
    for _ in 0..rng.choice([1, 1, 1, 2, 2, 4, 16]).unwrap() {
        let reach = if rng.bool() { bytes.len() } else { bytes.len().min(TABLES) };
        let Some(at) = rng.choice(0..reach) else { break };
        let words = bytes.as_chunks_mut::<4>().0;
        let Some(other) = rng.choice(&*words).copied() else { break };
        let word = &mut words[(at / 4).min(words.len() - 1)];
        match rng.u8(..32) {
            0..8 => *word = rng.choice(WORDS).unwrap().to_le_bytes(),
            8..14 => *word = i32::from_le_bytes(*word).wrapping_add(rng.i32(-8..=8)).to_le_bytes(),
            14..18 => *word = other,
            18..24 => bytes[at] ^= 1 << rng.u8(..8),
            24..29 => bytes[at] = rng.u8(..),
            29 => bytes[at..].iter_mut().take(rng.usize(1..64)).for_each(|byte| *byte = 0xff),
            30 => _ = bytes.remove(at),
            _ => bytes.truncate(at),
        }
    }
    bytes
}
