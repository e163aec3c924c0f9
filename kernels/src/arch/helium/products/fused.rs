//! The matrix product for short windows, as first layers and most pointwise ones have, in one function with
//! its narrowing.
//!
//! It takes an even number of pixels and whole blocks of channels. A block then takes about 100 cycles to
//! start in place of 160, which in a band of few rows is a fortieth of its time.

use core::mem::offset_of;

use super::resident::pixel;
use super::{Tile, multiply};
use crate::arch::helium::requantize::{VectorRequantizer, narrow, pass};
use crate::plan::helium::has_fused_windows;

impl Tile<'_> {
    /// Computes every channel.
    ///
    /// # Safety
    ///
    /// It has a kernel for its depth, chosen for at least its pixels. Its windows, with what is read beyond
    /// them, its bias, its weights and its scales are readable, and its sums and its output are writable.
    #[inline(always)]
    pub unsafe fn multiply(&self) {
        // SAFETY: both read no more beyond a window than its kernel does.
        unsafe { if self.is_fused() { multiply_fused(self) } else { multiply(self) } }
    }

    /// Whether [`multiply_fused`] takes it.
    #[inline(always)]
    fn is_fused(&self) -> bool {
        self.pixels.is_multiple_of(2)
            && has_fused_windows(self.depth)
            && self.requantizer.is_whole()
    }
}

/// Loads the weights of two channels that have so many vectors, and moves r9 on. It also stores the last
/// sums of the pair before, and readies this pair's. Four vectors are whole, and r9 stays at the last.
macro_rules! weights {
    (2) => {
        lines!(
            "vldrb.u8 q0, [r9]",
            "vpst",
            "vldrbt.u8 q1, [r9, #16]",
            "add r9, r10",
            "vldrb.u8 q3, [r9]",
            "vpst",
            "vldrbt.u8 q4, [r9, #16]",
            "add r9, r10",
            "strd r4, r6, [r3]",
            "sub r3, r8",
            "ldrd r0, r2, [r7], #8",
            "ldr r1, [sp, #48]",
            "subs r12, #2",
        )
    };
    (3) => {
        lines!(
            "vldrb.u8 q0, [r9]",
            "vpst",
            "vldrbt.u8 q2, [r9, #32]",
            "subs r12, #2",
            "vldrb.u8 q1, [r9, #16]",
            "add r9, r10",
            "vldrb.u8 q3, [r9]",
            "strd r4, r6, [r3]",
            "vldrb.u8 q4, [r9, #16]",
            "vpst",
            "vldrbt.u8 q5, [r9, #32]",
            "add r9, r10",
            "sub r3, r8",
            "ldrd r0, r2, [r7], #8",
            "ldr r1, [sp, #48]",
        )
    };
    (4) => {
        lines!(
            "vldrb.u8 q7, [r9, #16]!",
            "strd r4, r6, [r3]",
            "vldrb.u8 q0, [r9, #16]!",
            "sub r3, r8",
            "vldrb.u8 q1, [r9, #16]!",
            "ldrd r0, r2, [r7], #8",
            "vldrb.u8 q2, [r9, #16]!",
            "ldr r1, [sp, #48]",
            "vldrb.u8 q3, [r9, #32]!",
            "subs r12, #2",
            "vldrb.u8 q4, [r9, #16]!",
            "vldrb.u8 q5, [r9, #16]!",
        )
    };
}

/// Enables the bytes of a window's last vector.
macro_rules! mask {
    ($spare:literal) => {
        lines!(
            concat!("sub ", $spare, ", r10, #1"),
            concat!("and ", $spare, ", #15"),
            concat!("adds ", $spare, ", #1"),
            concat!("vctp.8 ", $spare),
        )
    };
}

/// The sums of a pair of channels.
macro_rules! pair {
    ($vectors:tt) => {
        lines!(
            weights!($vectors),
            "dls lr, r11",
            "2:",
            pixel!($vectors, "r0", "r2", "r4, r6", "[r7, #-8]", ["r0", "r2", "r9, #-48"]),
            pixel!($vectors, "r4", "r6", "r0, r2", "[r7, #-8]", ["r6", "r4", "r9, #-112"]),
            "le lr, 2b",
        )
    };
}

/// Computes every channel of a tile. A pair of channels takes 15 to 19 cycles to start, and a block 30 more.
///
/// Registers of the sums: as in [`resident`](super::resident), with r8 the step back to the next pair's
/// sums, r9 the weights, r10 the depth and r11 the passes. A block's first
/// store is noise, which its last pair overwrites. Those of the narrowing are as in [`narrow`].
///
/// ```text
/// stack: | sums | last block's output | multipliers | zero point | from those to the shifts | least factor
///        | output's stride | pixels less one | r3 | r5 | end of the bias | the sums' code | windows | d8-d15 | tile |
/// ```
///
/// # Safety
///
/// The tile [is fused](Tile::is_fused), and otherwise as [`multiply`](Tile::multiply) needs it.
#[unsafe(naked)]
unsafe extern "C" fn multiply_fused(tile: &Tile) {
    assembly!(
        "push {{r0, r4-r11, lr}}",
        "vpush {{d8-d15}}",
        // r4 the windows, r1 the sums, r5 the stride, r10 the depth, r11 the pixels, r12 the output.
        "ldr r4, [r0, #{windows}]",
        "ldr r1, [r0, #{sums}]",
        "ldrd r5, r10, [r0, #{stride}]",
        "ldrd r11, r7, [r0, #{pixels}]",
        "ldrd r9, r12, [r0, #{weights}]",
        "ldr r2, [r0, #{requantizer} + {channels}]",
        "str r4, [sp, #-4]!",
        "lsl r8, r11, #5",
        "sub r8, #8",
        "add r3, r1, r8",
        "cmp r10, #48",
        "bls 6f",
        "adr lr, 40f + 1",
        "sub r9, #16",
        "5:",
        "add r6, r7, r2, lsl #2",
        "push {{r3, r5, r6, lr}}",
        "adds r0, #{requantizer}",
        "ldm r0, {{r2, r4-r6, lr}}",
        "ldr r3, [r0, #{zero_point}]",
        "add r0, r1, #32",
        "sub r1, r12, #8",
        "subs r4, r2",
        "mov r12, lr",
        "sub lr, r11, #1",
        "push {{r0-r4, r6, r12, lr}}",
        "lsr r11, #1",
        "ldr r2, [sp, #44]",
        "ldrd r3, r5, [sp, #32]",
        "mov r12, #8",
        "bx r2",
        "6:",
        "cmp r10, #32",
        "ite hi",
        "adrhi lr, 30f + 1",
        "adrls lr, 20f + 1",
        mask!("r6"),
        "b 5b",
        "20:",
        pair!(2),
        "bgt 20b",
        "b 8f",
        "30:",
        pair!(3),
        "bgt 30b",
        "b 8f",
        "40:",
        pair!(4),
        pair!(4),
        "bgt 40b",
        "8:",
        "strd r4, r6, [r3]",
        "ldm sp, {{r0-r4, r6, r12, lr}}",
        "add r4, r2",
        "vld20.32 {{q6, q7}}, [r4]",
        "adds r1, #8",
        "vld21.32 {{q6, q7}}, [r4]",
        "vmov.i32 q3, #0x80000000",
        "vld20.32 {{q4, q5}}, [r2]",
        "vshl.u32 q6, q3, q6",
        "vld21.32 {{q4, q5}}, [r2]!",
        "vshl.u32 q7, q3, q7",
        "vld20.32 {{q0, q1}}, [r0]",
        "vmin.s32 q2, q6, q7",
        "vld21.32 {{q0, q1}}, [r0]!",
        "mov r5, #1 << 20",
        "vminv.s32 r5, q2",
        "strd r1, r2, [sp, #4]",
        "cmp r5, r6",
        "blt 10f",
        "lsrs r5, #20",
        "vqrdmulh.s32 q0, q0, q4",
        "vadd.i32 q6, q6, r5",
        "vqrdmulh.s32 q3, q1, q5",
        "vadd.i32 q7, q7, r5",
        "vqrdmlash.s32 q0, q6, r3",
        "vqmovnb.s32 q2, q0",
        "1:",
        pass!(concat, concat, skip, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1]", "add r1, r12", ""),
        "le lr, 1b",
        pass!(skip, concat, skip, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1]", "ldrd r3, r5, [sp, #32]", ""),
        "9:",
        "ldrd r0, r2, [sp, #40]",
        "mov r12, #8",
        "cmp r7, r0",
        "it ne",
        "bxne r2",
        "add sp, #52",
        "vpop {{d8-d15}}",
        "pop {{r0, r4-r11, pc}}",
        // Scales that need more steps.
        "10:",
        "ldr r3, [sp, #52 + 64]",
        "push {{r8, r11}}",
        "ldr r1, [r3, #{output}]",
        "ldr r8, [r3, #{requantizer}]!",
        "sub r8, r2, r8",
        "lsr r8, #2",
        "sub r8, #8",
        "subs r0, #32",
        "lsl r11, #1",
        "bl {narrow}",
        "pop {{r8, r11}}",
        "ldrd r3, r5, [sp, #32]",
        mask!("r0"),
        "b 9b",
        windows = const offset_of!(Tile, windows),
        sums = const offset_of!(Tile, sums),
        stride = const offset_of!(Tile, stride),
        pixels = const offset_of!(Tile, pixels),
        weights = const offset_of!(Tile, weights),
        output = const offset_of!(Tile, output),
        requantizer = const offset_of!(Tile, requantizer),
        channels = const VectorRequantizer::CHANNELS,
        zero_point = const VectorRequantizer::ZERO_POINT,
        narrow = sym narrow,
    )
}
