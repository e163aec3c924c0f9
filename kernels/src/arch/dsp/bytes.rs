//! Loops that move, widen and clamp bytes.

use core::arch::asm;

use super::both_halves;
use crate::arch::im2col::Columns;
use crate::quantized::OutputRange;

/// Copies `run` to the start of `target`, at 2 cycles a byte and with no unaligned access.
#[inline(always)]
pub(crate) fn copy(run: &[i8], target: &mut [i8]) -> Option<()> {
    target.get(..run.len())?;
    // SAFETY: both slices have `run.len()` bytes. The jump skips the pairs of 2-byte instructions
    // for bytes that a last piece, of fewer than 16, lacks.
    unsafe {
        asm!(
            "2:",
            "rsbs r3, r2, #16",
            "it lt",
            "movlt r3, #0",
            "lsls r3, r3, #2",
            "add pc, r3",
            "nop",
            ".irp at, 15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0",
            "ldrb.n r3, [r0, #\\at]",
            "strb.n r3, [r1, #\\at]",
            ".endr",
            "subs r2, #16",
            "ble 3f",
            "adds r0, #16",
            "adds r1, #16",
            "b 2b",
            "3:",
            inout("r0") run.as_ptr() => _,
            inout("r1") target.as_mut_ptr() => _,
            inout("r2") run.len() => _,
            out("r3") _,
            options(nostack),
        );
    }
    Some(())
}

/// Widens the word `$from` bytes on into its even and its odd elements, `$to` bytes on.
macro_rules! widen_word {
    ($word:literal, $to:literal) => {
        concat!(
            "sxtab16 {even}, {offset}, {",
            $word,
            "}\n",
            "sxtab16 {",
            $word,
            "}, {offset}, {",
            $word,
            "}, ror #8\n",
            "str {even}, [{to}, #",
            $to,
            "]\n",
            "str {",
            $word,
            "}, [{to}, #",
            $to,
            " + 4]",
        )
    };
}

/// Stores `values` less `zero_point` as patch `pixel` of the first `columns`: elements 0 and 2 of
/// each four, then 1 and 3, as `sxtb16` also splits the weights. It takes 1.7 cycles an element.
#[inline(always)]
pub(crate) fn widen(
    values: &[[i8; 4]],
    columns: &mut Columns,
    pixel: usize,
    zero_point: i8,
) -> Option<()> {
    (pixel < 3 && values.len() <= columns.len()).then_some(())?;
    // SAFETY: it reads `values` and writes that many of `columns`, at `pixel`.
    unsafe {
        asm!(
            "lsrs {count}, {count}, #1",
            "bcc 2f",
            "ldr {a}, [{from}], #4",
            widen_word!("a", 0),
            "add {to}, #24",
            "2:",
            "lsrs {count}, {count}, #1",
            "bcc 3f",
            "ldr {b}, [{from}, #4]",
            "ldr {a}, [{from}], #8",
            widen_word!("a", 0),
            widen_word!("b", 24),
            "add {to}, #48",
            "3:",
            "beq 5f",
            "4:",
            "ldr {a}, [{from}]",
            "ldr {b}, [{from}, #4]",
            widen_word!("a", 0),
            "ldr {a}, [{from}, #8]",
            widen_word!("b", 24),
            "ldr {b}, [{from}, #12]",
            widen_word!("a", 48),
            widen_word!("b", 72),
            "adds {from}, #16",
            "adds {to}, #96",
            "subs {count}, #1",
            "bne 4b",
            "5:",
            from = inout(reg) values.as_ptr() => _,
            to = inout(reg) columns.as_mut_ptr().cast::<[i32; 2]>().wrapping_add(pixel) => _,
            count = inout(reg) values.len() => _,
            offset = in(reg) both_halves(-i32::from(zero_point)),
            a = out(reg) _,
            b = out(reg) _,
            even = out(reg) _,
            options(nostack),
        );
    }
    Some(())
}

/// Clamps four values at a time.
#[inline(always)]
pub(crate) fn clamp_words(words: &mut [u32], range: OutputRange) {
    let [min, max] = [range.min, range.max].map(|limit| u32::from(limit as u8) * 0x0101_0101);
    for word in words {
        // SAFETY: it touches only registers and flags.
        unsafe {
            asm!(
                "ssub8 {difference}, {word}, {min}",
                "sel {word}, {word}, {min}",
                "ssub8 {difference}, {max}, {word}",
                "sel {word}, {word}, {max}",
                word = inout(reg) *word,
                min = in(reg) min,
                max = in(reg) max,
                difference = out(reg) _,
                options(pure, nomem, nostack),
            );
        }
    }
}
