//! What the routines in assembly share.

/// The body of a naked function. The compiler also parses it without `-Ctarget-cpu`, to list its
/// symbols, and on Armv8-M the target alone does not imply the extension.
macro_rules! naked_asm {
    ($($body:tt)*) => {
        cfg_select! {
            arm_v8m => { core::arch::naked_asm!(".cpu cortex-m33", $($body)*) }
            _ => { core::arch::naked_asm!($($body)*) }
        }
    };
}

/// Saves the registers, and makes room on the stack for a frame of `{frame}` bytes, a multiple of 8. A
/// loop that has no register to spare reads its constants there. Rust functions fill it in place.
macro_rules! enter {
    () => {
        "push {{r3-r11, lr}}
        sub sp, #{frame}"
    };
}

/// Returns from a function that began with `enter!`.
macro_rules! leave {
    () => {
        "add sp, #{frame}
        pop {{r3-r11, pc}}"
    };
}

/// Checks the sizes of code that computed jumps rely on.
///
/// An unrolled loop whose length is no multiple of its turn is entered part of the way through, at its
/// address plus a multiple of the size of one repetition. Every repetition checks that size, even where
/// labels give it: LLVM ignores `.n`, and widens an instruction whose offset has outgrown 16-bit code.
///
/// Assembly that emits nothing, and fails the build with "invalid .org offset" unless exactly `bytes` lie
/// between the earlier label `start` and here. `bytes` may use earlier labels too. It defines label 99.
///
/// `.org` pads up to an address, and refuses to go back. So the first one fails if the code is too long,
/// and the second if the first has padded. `.if` cannot do this, since it is evaluated before the layout.
macro_rules! check_code_size {
    ($start:literal, $bytes:literal) => {
        concat!(
            "99:\n",
            concat!(".org ", $start, " + (", $bytes, ") @ longer than a jump assumes\n"),
            concat!(".org 99b @ shorter than the ", $bytes, " bytes that a jump assumes"),
        )
    };
}

pub(crate) use {check_code_size, enter, leave, naked_asm};

/// `value` in both halves of a word.
#[inline(always)]
pub(crate) fn both_halves(value: i32) -> u32 {
    u32::from(value as u16) * 0x1_0001
}
