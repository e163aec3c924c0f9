//! Reads the size of a function's frame off its machine code: the sum of all its instructions that lower
//! the stack pointer.

/// What aligning the stack pointer may lose.
const REALIGNING: usize = 32;

fn halfword(code: &[u8], at: usize) -> usize {
    code.get(at..at + 2).map_or(0, |it| usize::from(u16::from_le_bytes([it[0], it[1]])))
}

/// `marks` are the offsets from which the bytes are instructions, or are not.
pub fn thumb_frame(code: &[u8], marks: &[(usize, bool)]) -> usize {
    let (mut at, mut frame, mut realigning, mut literal) = (0, 0, 0, 0);
    while at < code.len() {
        let (first, second) = (halfword(code, at), halfword(code, at + 2));
        if marks.iter().rfind(|mark| mark.0 <= at).is_some_and(|mark| !mark.1) {
            at += 2;
            continue;
        }
        let (writes_sp, byte) = (second & 0x8f00 == 0x0d00, second & 0xff);
        let immediate = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | byte;
        frame += match first {
            // push, sub sp, push.w, str and strd with a decrement, vpush
            0xb400..0xb600 => 4 * (first & 0x1ff).count_ones() as usize,
            0xb080..0xb100 => 4 * (first & 0x7f),
            0xe92d => 4 * second.count_ones() as usize,
            0xf84d if second & 0xf00 == 0xd00 => byte,
            0xe96d | 0xed2d | 0xed6d => 4 * byte,
            // subw sp, and sub.w sp with a rotated byte
            0xf2ad | 0xf6ad if writes_sp => immediate,
            0xf1ad if writes_sp && immediate < 0x100 => immediate,
            0xf5ad | 0xf1ad if writes_sp => {
                (0x80 | byte as u32).rotate_right(immediate as u32 >> 7) as usize
            }
            // Armv6-M loads a large frame's negative size, and adds it.
            0x4800..0x5000 => {
                let from = (at + 4) / 4 * 4 + 4 * (first & 0xff);
                literal = (halfword(code, from) | halfword(code, from + 2) << 16) as i32;
                0
            }
            _ if first & 0xff87 == 0x4485 => literal.min(0).unsigned_abs() as usize,
            // mov sp
            _ if first & 0xff87 == 0x4685 => {
                realigning = REALIGNING;
                0
            }
            _ => 0,
        };
        at += if first >= 0xe800 { 4 } else { 2 };
    }
    frame + realigning
}

pub fn riscv_frame(code: &[u8]) -> usize {
    const SP: usize = 2;
    // What `lui` and `addi` have made of each register. A large frame's size is made so.
    let (mut at, mut frame, mut constants) = (0, 0, [0i32; 32]);
    while at < code.len() {
        let (half, word) = (halfword(code, at), halfword(code, at) | halfword(code, at + 2) << 16);
        let (rd, rs1, rs2) = (half >> 7 & 31, word >> 15 & 31, word >> 20 & 31);
        let sign = if half & 0x1000 != 0 { -1 } else { 0 };
        let small = sign << 5 | (half >> 2 & 31) as i32;
        let added = match half & 0xe003 {
            _ if half & 0x707f == 0x13 && rs1 == rd => word as i32 >> 20,
            _ if word & 0xfe00_707f == 0x4000_0033 && rd == SP => -constants[rs2].abs(),
            // andi sp
            _ if half & 0x707f == 0x7013 && rd == SP => -(REALIGNING as i32),
            _ if half & 0x7f == 0x37 => (word as i32 & !0xfff).wrapping_sub(constants[rd]),
            // c.addi, c.addi16sp, c.lui, c.li
            0x0001 => small,
            0x6001 if rd == SP => {
                let bits = (half >> 3 & 3) << 7
                    | (half >> 5 & 1) << 6
                    | (half >> 2 & 1) << 5
                    | (half >> 6 & 1) << 4;
                sign << 9 | bits as i32
            }
            0x6001 => (small << 12).wrapping_sub(constants[rd]),
            0x4001 => small.wrapping_sub(constants[rd]),
            // c.slli
            0x0002 => constants[rd].wrapping_shl(small as u32).wrapping_sub(constants[rd]),
            _ => 0,
        };
        match rd {
            SP => frame += added.min(0).unsigned_abs() as usize,
            _ => constants[rd] = constants[rd].wrapping_add(added),
        }
        at += if half & 3 == 3 { 4 } else { 2 };
    }
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(halfwords: &[u16]) -> &[u8] {
        bytemuck::cast_slice(halfwords)
    }

    #[test]
    fn a_frame_is_all_that_lowers_the_stack_pointer() {
        for (code, size, text) in [
            (
                &[0xb5f0, 0xb085, 0xb005, 0xbdf0][..],
                40,
                "push {r4-r7, lr}; sub sp, 20; add sp; pop",
            ),
            (&[0xe92d, 0x0f00, 0xed2d, 0x8b04], 32, "push.w {r8-r11}; vpush {d8-d9}"),
            (&[0xf84d, 0xbd04, 0xf5ad, 0x7d12], 588, "str r11, [sp, -4]!; sub.w sp, 584"),
            (&[0xf2ad, 0x4d04, 0xf1ad, 0x0407], 1028, "subw sp, 1028; sub.w r4, sp, 7"),
            (&[0x4e00, 0x44b5, 0xf000, 0xffff], 4096, "ldr r6, =-4096; add sp, r6"),
        ] {
            assert_eq!(thumb_frame(bytes(code), &[]), size, "{text}");
        }
        assert_eq!(thumb_frame(bytes(&[0xb081, 0xb0ff]), &[(0, true), (2, false)]), 4);
        for (code, size, text) in [
            (&[0x1141, 0x0141][..], 16, "addi sp, -16; addi sp, 16"),
            (&[0x7139, 0x0113, 0x8101], 2096, "addi sp, -64; addi sp, -2032"),
            (&[0x6505, 0x0513, 0x0105, 0x0133, 0x40a1], 4112, "lui a0, 1; addi a0, 16; sub sp, a0"),
        ] {
            assert_eq!(riscv_frame(bytes(code)), size, "{text}");
        }
    }
}
