//! Decodes Thumb instructions, by their encodings in the Armv8.1-M manual, as far as timing needs.

mod class;
mod helium;
mod operands;
mod word;

pub use class::{Class, Pipe};
pub use operands::{CORE_REGISTERS, LR, Operands, PC, SP, Unit};
use word::Word;

use crate::pipeline::{Decode, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction {
    /// In bytes.
    pub length: u32,
    pub class: Class,
    pub operands: Operands,
}

impl Decode for Instruction {
    fn decode([first, second]: [u16; 2]) -> Self {
        if first >> 11 < 0b11101 {
            return Self { length: 2, class: narrow(first), operands: operands::narrow(first) };
        }
        let word = Word(u32::from(first) << 16 | u32::from(second));
        let scalar = || (wide(word), operands::wide(word));
        let (class, operands) = helium::decode(word).unwrap_or_else(scalar);
        Self { length: 4, class, operands }
    }

    fn length(&self) -> u32 {
        self.length
    }

    fn may_load(&self) -> bool {
        self.class.accesses_memory() && self.operands.unit != Unit::Store
    }
}

/// The transfers that an unaligned access adds on a bus which moves only aligned bytes, halfwords
/// and words.
pub fn extra_transfers(step: &Step<'_, Instruction>) -> u32 {
    match step.accesses {
        [access] => match (access.bytes, access.address % 4) {
            (4, 1 | 3) => 2,
            (4, 2) | (2, 1 | 3) => 1,
            _ => 0,
        },
        _ => 0,
    }
}

fn narrow(half: u16) -> Class {
    match half >> 8 {
        0x47 => Class::IndirectBranch,
        0x48..=0x9f => Class::Single,
        0xb4 | 0xb5 | 0xbc | 0xbd => Class::List { words: (half & 0x1ff).count_ones() },
        0xbf if half & 0xf == 0 => Class::Nop,
        0xbf => Class::IfThen { count: 4 - half.trailing_zeros() },
        0xc0..=0xcf => Class::List { words: (half & 0xff).count_ones() },
        0xd0..=0xdd | 0xe0..=0xe7 => Class::Branch,
        _ => Class::Other,
    }
}

fn wide(w: Word) -> Class {
    let is_preload = w.is(0xfe50_f000, 0xf810_f000);
    match w.bits(31, 25) {
        _ if is_preload => Class::Other,
        _ if w.is_table_branch() => Class::TableBranch,
        _ if w.is_long_shift() => Class::LongShift,
        0b111_0100 if !w.bit(22) => Class::List { words: w.bits(15, 0).count_ones() },
        0b111_0100 if w.bit(24) || w.bit(21) => Class::Pair,
        0b111_0100 | 0b111_1100 => Class::Single,
        _ if w.0 == 0xf3af_8000 => Class::Nop,
        _ if w.is(0xffd0_00f0, 0xfb90_00f0) => Class::Divide,
        _ if w.is(0xff70_8000, 0xf340_0000) => Class::Extract,
        _ if w.is(0xffcf_f001, 0xf00f_c001) => Class::LoopEnd,
        _ if w.is(0xf800_9000, 0xf000_9000) => Class::Branch,
        _ if w.is(0xf800_d000, 0xf000_8000) && w.bits(25, 23) != 0b111 => Class::Branch,
        _ if w.is(0xfe00_0c00, 0xec00_0800) => float_transfer(w),
        _ if w.is(0xef00_0c10, 0xee00_0800) => float_operation(w),
        _ => Class::Other,
    }
}

fn float_transfer(w: Word) -> Class {
    match (w.bit(24), w.bit(23), w.bit(21)) {
        (false, false, _) => Class::FloatMovePair,
        (true, _, false) if w.bits(9, 8) == 0b11 => Class::Pair,
        (true, _, false) => Class::Single,
        // A list of one register is timed as `vldr` and `vstr` are.
        _ if w.bits(7, 0) == 1 => Class::Single,
        _ => Class::List { words: w.bits(7, 0) },
    }
}

fn float_operation(w: Word) -> Class {
    match (w.bit(28), w.bit(23), w.bits(21, 20)) {
        (false, false, 0 | 1) => Class::FloatAccumulate { is_fused: false },
        (false, false, 2) => Class::FloatMultiply,
        (false, false, 3) => Class::FloatAdd,
        (false, true, 0) => Class::FloatDivide,
        (false, true, 1 | 2) => Class::FloatAccumulate { is_fused: true },
        (_, true, 3) if w.bit(6) => match (w.bit(28), w.bits(19, 16)) {
            (false, 1) if w.bit(7) => Class::FloatDivide,
            (false, 7) if w.bit(7) => Class::FloatConvert,
            (false, 2 | 3 | 8..) | (true, 12..) => Class::FloatConvert,
            _ => Class::Other,
        },
        _ => Class::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::Class::*;
    use super::Pipe::*;
    use super::*;
    use crate::listing::decode;

    #[test]
    fn encodings_fall_in_their_classes() {
        let vector = |pipe, latency| Vector { pipe, latency };
        for (text, class) in [
            ("ldrsb r0, [r1, r2]", Single),
            ("push {r4-r7}", List { words: 4 }),
            ("pop {r4, r8, pc}", List { words: 3 }),
            ("ldrd r2, r3, [r1]", Pair),
            ("strh r8, [r1]", Single),
            ("tbb [pc, r2]", TableBranch),
            ("pld [r0]", Other),
            ("sdiv r2, r3, r4", Divide),
            ("bne.w .", Branch),
            ("ubfx r0, r1, #2, #3", Extract),
            ("asrl r0, r1, #3", LongShift),
            ("smlad r8, r5, r6, r8", Other),
            ("vstr d0, [r0]", Pair),
            ("vpush {d8-d11}", List { words: 8 }),
            ("vmov d1, r0, r1", FloatMovePair),
            ("vfma.f32 s0, s1, s2", FloatAccumulate { is_fused: true }),
            ("vnmul.f32 s0, s1, s2", FloatMultiply),
            ("vsqrt.f32 s5, s1", FloatDivide),
            ("vabs.f32 s5, s1", Other),
            ("letp lr, .", LoopEnd),
            ("lctp", Other),
            ("vldrb.u8 q0, [r0], #16", vector(Memory, 1)),
            ("vldrb.s16 q0, [r0]", vector(Memory, 1)),
            ("vld20.8 {q0, q1}, [r0]", vector(Memory, 1)),
            ("vldrb.u8 q0, [r0, q1]", Gather { lanes: 16 }),
            ("vldrb.s16 q0, [r0, q1]", Gather { lanes: 8 }),
            ("vdup.32 q0, r0", vector(Integer, 1)),
            ("vaddva.s8 r4, q1", vector(Multiply, 2)),
            ("vmaxv.s16 r0, q0", vector(Integer, 3)),
            ("vmla.s32 q0, q1, r0", vector(Multiply, 2)),
            ("vqrdmulh.s32 q0, q1, q2", vector(Multiply, 2)),
            ("vqdmlah.s32 q2, q2, r3", vector(Multiply, 2)),
            ("vrshl.s32 q1, r2", vector(Integer, 2)),
            ("vmovlb.s8 q0, q1", vector(Integer, 1)),
            ("vqmovnb.s32 q1, q2", vector(Integer, 3)),
            ("vpsel q0, q1, q2", vector(Integer, 1)),
            ("vadd.f32 q0, q1, q2", vector(Multiply, 1)),
            ("vcvt.f32.s32 q0, q1", vector(Multiply, 2)),
            ("vpst", Other),
        ] {
            assert_eq!(decode::<Instruction>(text).class, class, "{text}");
        }
    }
}
