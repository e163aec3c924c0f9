//! The bits of a 32-bit instruction.

/// A 32-bit instruction, with its first halfword on top.
#[derive(Clone, Copy)]
pub(super) struct Word(pub u32);

impl Word {
    pub fn bit(self, position: u32) -> bool {
        self.0 >> position & 1 == 1
    }

    pub fn bits(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    pub fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    /// Whether it has the bits of `encoding`, in which a `.` stands for either value.
    pub fn fits(self, encoding: &str) -> bool {
        let mut digits = encoding.bytes().filter(|&digit| digit != b' ').zip((0..32).rev());
        digits.all(|(digit, position)| digit == b'.' || (digit == b'1') == self.bit(position))
    }

    pub fn is_table_branch(self) -> bool {
        self.is(0xfff0_ffe0, 0xe8d0_f000)
    }

    pub fn is_long_shift(self) -> bool {
        self.is(0xfff0_000d, 0xea50_000d) && !self.is(0x0000_8002, 0x0000_8002)
    }
}
