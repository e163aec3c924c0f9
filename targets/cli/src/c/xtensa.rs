//! Reads a function's frame and its calls off Xtensa's machine code.

use std::collections::HashSet;

/// A callee's caller may be spilled to so many bytes below the callee's own frame.
const SAVE_AREA: usize = 16;

/// What the stack's bound needs to know of a function.
#[derive(Debug, Default, PartialEq)]
pub struct Function {
    pub frame: usize,
    /// The offsets of the literals that it loads only to call them. A call has no relocation of its own.
    pub called: HashSet<usize>,
}

impl Function {
    /// `code` is a section that has literals, and from `start` on one function. `None` if its frame is
    /// not that of its first instruction.
    pub fn read(code: &[u8], start: usize) -> Option<Self> {
        let (mut function, mut at) = (Self::default(), start);
        // The literal that each register holds.
        let (mut held, mut escaped) = ([None; 16], HashSet::new());
        while let Some(&first) = code.get(at) {
            let byte = |index: usize| usize::from(code.get(at + index).copied().unwrap_or(0));
            let word = byte(0) | byte(1) << 8 | byte(2) << 16;
            // The instruction set's names for the three fields that hold registers.
            let [t, s, r] = [4, 8, 12].map(|shift| word >> shift & 15);
            match word & 15 {
                // entry
                6 if at == start && word & 0xfff == 0x136 => function.frame = 8 * (word >> 12),
                // l32r
                1 => held[t] = at.next_multiple_of(4).checked_sub(4 * (0x1_0000 - (word >> 8))),
                // callx8
                0 if word & 0xff_f0ff == 0xe0 => function.called.extend(held[s]),
                // movsp
                0 if word & 0xff_f00f == 0x1000 => return None,
                // Arithmetic and moves
                0 => {
                    escaped
                        .extend(held[s].into_iter().chain(held[t]).filter(|_| word >> 16 == 0x20));
                    held[r] = None;
                }
                // Loads, stores and immediates
                2 => escaped.extend(held[t].take().filter(|_| r == 6)),
                _ => {}
            }
            at += if first & 8 == 0 { 3 } else { 2 };
        }
        function.called.retain(|literal| !escaped.contains(literal));
        (function.frame > 0).then_some(Self { frame: function.frame + SAVE_AREA, ..function })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_that_is_passed_on_is_not_a_call() {
        let code: [&[u8]; 6] = [
            &[0; 8],
            &[0x36, 0x81, 0x00], // entry a1, 64
            &[0xa1, 0xfd, 0xff], // l32r a10, 0
            &[0x81, 0xfd, 0xff], // l32r a8, 4
            &[0xe0, 0x08, 0x00], // callx8 a8
            &[0x1d, 0xf0],       // retw.n
        ];
        let expected = Function { frame: 64 + SAVE_AREA, called: [4].into() };
        assert_eq!(Function::read(&code.concat(), 8), Some(expected));
        // movsp a1, a8
        assert_eq!(Function::read(&[&code.concat()[..], &[0x10, 0x18, 0x00]].concat(), 8), None);
    }
}
