//! Narrows 32-bit sums to int8, eight channels at a time.
//!
//! `vqrdmulh` is the first rounding. The right shift is a second product, by a power of two, since
//! `vqrdmlash` then adds the zero point too. Saturating narrowings do the clamping.
//!
//! That product rounds ties upward, where they have to go away from zero. Three things mend that:
//!
//! - Under a ReLU, negative values are cut off, so nothing is needed.
//! - One more in the factor moves a value away from zero, and by less than its last bit if the shift is
//!   at most 11 and the result fits int8.
//! - Otherwise one is first taken from a negative value, by `vqdmlah` with the factor 1.

use core::marker::PhantomData;
use core::mem::offset_of;

use crate::layer::{Filter, Linear, OutputRange};
use crate::plan::helium::PIXEL_SUMS;

/// The scales and limits of a layer's channels.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct VectorRequantizer<'a> {
    multipliers: *const i32,
    shifts: *const i32,
    /// The blocks before this channel are whole, and have the limits of int8.
    whole: usize,
    /// The least factor with which negative values need no step of their own.
    pub least_factor: i32,
    /// From one pixel's output to the next.
    pub stride: usize,
    zero_point: i32,
    min: i32,
    max: i32,
    /// How many multipliers and shifts there are.
    channels: usize,
    scales: PhantomData<&'a [i32]>,
}

impl<'a> VectorRequantizer<'a> {
    /// Where assembly finds these fields.
    pub const MIN: usize = offset_of!(Self, min);
    pub const ZERO_POINT: usize = offset_of!(Self, zero_point);
    pub const CHANNELS: usize = offset_of!(Self, channels);

    #[inline(always)]
    pub fn new(multipliers: &'a [i32], shifts: &'a [i32], range: OutputRange) -> Self {
        let (min, max) = (i32::from(range.min), i32::from(range.max));
        let channels = multipliers.len().min(shifts.len());
        Self {
            multipliers: multipliers.as_ptr(),
            shifts: shifts.as_ptr(),
            whole: if max - min == 255 { channels & !7 } else { 0 },
            least_factor: Self::least_factor(range),
            stride: 0,
            zero_point: range.zero_point.into(),
            min,
            max,
            channels,
            scales: PhantomData,
        }
    }

    /// For a loop that clamps only to int8, and leaves the filter's limits to its caller.
    #[inline(always)]
    pub fn saturating(filter: &Filter<'a>, stride: usize) -> Self {
        let whole = OutputRange { min: i8::MIN, max: i8::MAX, ..filter.output };
        let least_factor = Self::least_factor(filter.output);
        Self { least_factor, stride, ..Self::new(filter.multipliers, filter.shifts, whole) }
    }

    #[inline(always)]
    pub fn least_factor(range: OutputRange) -> i32 {
        if range.min >= range.zero_point { 1 } else { 1 << 20 }
    }

    /// Whether its channels are whole blocks of eight, with the limits of int8.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.whole == self.channels
    }

    /// Moves on to the same number of channels after its last, which [`narrow`] needs to exist.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.multipliers = self.multipliers.wrapping_add(self.channels);
        self.shifts = self.shifts.wrapping_add(self.channels);
    }
}

/// Scales the sums of one pixel while it finishes the pixel before, in q2 and q3. `$saturate` takes
/// that to 8 bits, and the three lines after it limit and store it.
macro_rules! pass {
    ($scale:ident, $finish:ident, $signed:ident, $saturate:expr, $a:expr, $b:expr, $c:expr) => {
        lines!(
            $scale!("vld20.32 {{q0, q1}}, [r0]"),
            $finish!("vqrdmlash.s32 q3, q7, r3"),
            $scale!("vld21.32 {{q0, q1}}, [r0]!"),
            $scale!("vqrdmulh.s32 q0, q0, q4"),
            $finish!("vqmovnt.s32 q2, q3"),
            $scale!("vqrdmulh.s32 q3, q1, q5"),
            $finish!($saturate),
            $scale!($signed!("vqdmlah.s32 q0, q0, r6")),
            $finish!($a),
            $scale!("vqrdmlash.s32 q0, q6, r3"),
            $finish!($b),
            $scale!($signed!("vqdmlah.s32 q3, q3, r6")),
            $finish!($c),
            $scale!("vqmovnb.s32 q2, q0"),
        )
    };
}

pub(super) use pass;

/// One pixel, and r2 more. With `started`, the first has been scaled.
macro_rules! pixels {
    (started, $signed:ident, $($finish:expr),*) => {
        lines!(
            "wls lr, r2, 2f",
            "1:",
            pass!(concat, concat, $signed, $($finish),*),
            "le lr, 1b",
            "2:",
            pass!(skip, concat, $signed, $($finish),*),
        )
    };
    ($signed:ident, $($finish:expr),*) => {
        lines!(
            $signed!("movs r6, #1"),
            pass!(concat, skip, $signed, $($finish),*),
            pixels!(started, $signed, $($finish),*),
        )
    };
}

/// Narrows up to eight channels of some pixels. It is for assembly, and has a convention of its own:
///
/// | Register | Holds |
/// |---|---|
/// | r0 | The sums: eight words a pixel |
/// | r1 | Channel 0 of the first pixel's output |
/// | r3 | The [`VectorRequantizer`] |
/// | r8 | The first channel, which exists and is a multiple of 8 |
/// | r11 | The number of pixels, at least 1 |
///
/// It keeps r7 to r11, and no vector register.
///
/// A pixel takes 11 cycles, or 13 if negative values need their own step. With fewer channels it takes
/// 12 or 16, with narrower limits than int8's 16, and with a shift that is not to the right 40. Up to
/// [`FEW_CHANNELS`] channels of a greater number of pixels go to [`narrow_across`].
///
/// Registers: q0 and q1 the even and odd sums, q4 and q5 their multipliers, q6 and q7 their factors;
/// r3 the zero point, r6 the factor 1, r12 the stride.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn narrow() {
    assembly!(
        "push {{lr}}",
        "ldm r3, {{r2, r4-r6, r12, lr}}",
        "cmp r8, r5",
        "bhs 4f",
        "add r2, r2, r8, lsl #2",
        "vld20.32 {{q4, q5}}, [r2]",
        "add r4, r4, r8, lsl #2",
        "vld21.32 {{q4, q5}}, [r2]",
        "vmov.i32 q3, #0x80000000",
        "vld20.32 {{q6, q7}}, [r4]",
        "mov r5, #1 << 20",
        "vld21.32 {{q6, q7}}, [r4]",
        // A shift that is not to the right gives a factor that is not positive.
        "vshl.u32 q6, q3, q6",
        "sub r2, r11, #1",
        "vshl.u32 q7, q3, q7",
        "vld20.32 {{q0, q1}}, [r0]",
        "vmin.s32 q2, q6, q7",
        "vld21.32 {{q0, q1}}, [r0]",
        "vminv.s32 r5, q2",
        "cmp r5, r6",
        "blt 3f",
        "lsrs r5, #20",
        "vqrdmulh.s32 q0, q0, q4",
        "vadd.i32 q6, q6, r5",
        "vqrdmulh.s32 q3, q1, q5",
        "vadd.i32 q7, q7, r5",
        "mov r3, lr",
        "vqrdmlash.s32 q0, q6, r3",
        "adds r0, #32",
        "add r1, r8",
        "vqmovnb.s32 q2, q0",
        pixels!(started, skip, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1]", "add r1, r12", ""),
        "pop {{pc}}",
        "3:",
        "cmp r5, #0",
        "ble 5f",
        "mov r3, lr",
        "add r1, r8",
        pixels!(concat, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1]", "add r1, r12", ""),
        "pop {{pc}}",
        "4:",
        "ldr r5, [r3, #{channels}]",
        "sub r6, r5, r8",
        "cmp r6, #{few} + 1",
        "it lo",
        "cmplo r6, r11",
        "blo.w {across}",
        "mov r6, r8",
        "vidup.u32 q0, r6, #2",
        "add r6, r8, #1",
        "vidup.u32 q1, r6, #2",
        "mov r6, #-1",
        "vpttt.s32 lt, q0, r5",
        "vldrwt.u32 q6, [r4, q0, uxtw #2]",
        "vmaxvt.s32 r6, q6",
        "vldrwt.u32 q4, [r2, q0, uxtw #2]",
        "vpttt.s32 lt, q1, r5",
        "vldrwt.u32 q7, [r4, q1, uxtw #2]",
        "vmaxvt.s32 r6, q7",
        "vldrwt.u32 q5, [r2, q1, uxtw #2]",
        "cmp r6, #0",
        "bge 5f",
        "sub r5, r8",
        "vctp.16 r5",
        "ldrd r4, r5, [r3, #{min}]",
        "subs r2, r5, r4",
        "subs r2, #255",
        "bne 6f",
        // With the limits of int8, only the store differs from a whole block's. r2 finds the least shift.
        "vmin.s32 q2, q6, q7",
        "vminv.s32 r2, q2",
        "cmn r2, #11",
        "cset r6, ge",
        "it lt",
        "cmplt r4, lr",
        "blt 6f",
        "vmov.i32 q3, #0x80000000",
        "mov r3, lr",
        "vshl.u32 q6, q3, q6",
        "add r1, r8",
        "vshl.u32 q7, q3, q7",
        "sub r2, r11, #1",
        "vadd.i32 q6, q6, r6",
        "vadd.i32 q7, q7, r6",
        pixels!(skip, "vqmovnb.s16 q2, q2", lines!("vpst", "vstrbt.16 q2, [r1]"), "add r1, r12", ""),
        "pop {{pc}}",
        "6:",
        // r3 moves the lower limit to 0, where unsigned narrowing clamps. r4 then moves the upper
        // limit to 255, where unsigned addition clamps, and r5 undoes both.
        "sub r3, lr, r4",
        "subs r5, #255",
        "vmov.i32 q3, #0x80000000",
        "subs r4, r5",
        "vshl.u32 q6, q3, q6",
        "add r1, r8",
        "vshl.u32 q7, q3, q7",
        "sub r2, r11, #1",
        pixels!(
            concat,
            "vqmovunb.s16 q2, q2",
            "vqadd.u8 q2, q2, r4",
            "vadd.i8 q2, q2, r5",
            lines!("vpst", "vstrbt.16 q2, [r1]", "add r1, r12")
        ),
        "pop {{pc}}",
        "5:",
        "vmov.i32 q2, #0",
        "mov r2, r8",
        "vidup.u32 q7, r2, #1",
        "bl {any_scales}",
        "adds r0, #16",
        "add r2, r8, #4",
        "vidup.u32 q7, r2, #1",
        "bl {any_scales}",
        "pop {{pc}}",
        min = const offset_of!(VectorRequantizer, min),
        channels = const VectorRequantizer::CHANNELS,
        any_scales = sym any_scales,
        few = const FEW_CHANNELS,
        across = sym narrow_across,
    )
}

/// Narrows four channels with any scales, in 20 cycles a pixel. It takes r0, r1, r3 and r11 as [`narrow`]
/// does, with their sums first in each pixel's eight, their numbers in q7 and their bias in q2. It
/// leaves out those that do not exist, and keeps r0, r1, r3, r7 to r11, q2 and q7.
///
/// A left shift goes into the multiplier as far as that fits, and the rest of it into the sum. If that
/// saturates, so does the result. Registers: q3 that rest, q4 the multipliers, q5 the right shifts.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn any_scales() {
    assembly!(
        "push {{r0, r1, lr}}",
        "ldrd r2, r4, [r3]",
        "ldr r6, [r3, #{channels}]",
        "vptt.s32 lt, q7, r6",
        "vldrwt.u32 q4, [r2, q7, uxtw #2]",
        "vldrwt.u32 q5, [r4, q7, uxtw #2]",
        "vmov.i32 q0, #0",
        "vmax.s32 q3, q5, q0",
        "vmin.s32 q5, q5, q0",
        "vcls.s32 q1, q4",
        "vmin.s32 q1, q1, q3",
        "vshl.s32 q4, q4, q1",
        "vsub.i32 q3, q3, q1",
        "ldrd r12, r5, [r3, #{stride}]",
        "ldrd r4, r6, [r3, #{min}]",
        "vdup.32 q6, r4",
        "movs r2, #1",
        "dls lr, r11",
        "1:",
        "vldrw.u32 q0, [r0], #32",
        "vmla.s32 q0, q2, r2",
        "vqshl.s32 q0, q0, q3",
        "vqrdmulh.s32 q0, q0, q4",
        "vand q1, q0, q5",
        "vqdmlah.s32 q0, q1, r2",
        "vrshl.s32 q0, q0, q5",
        "vqadd.s32 q0, q0, r5",
        "vmax.s32 q0, q0, q6",
        "vdup.32 q1, r6",
        "vmin.s32 q0, q0, q1",
        "vpst",
        "vstrbt.32 q0, [r1, q7]",
        "add r1, r12",
        "le lr, 1b",
        "pop {{r0, r1, pc}}",
        stride = const offset_of!(VectorRequantizer, stride),
        min = const offset_of!(VectorRequantizer, min),
        channels = const VectorRequantizer::CHANNELS,
    )
}

/// Narrows the r11 sums at r0, which have the one scale of the [`Linear`] in r3, to r1. It keeps r7, r9
/// and r11.
///
/// Eight take 10 to 14 cycles as in [`narrow`], if they have the limits of int8 and their shift is to the
/// right. All others go four at a time, as in [`any_scales`]. r8 and r10 hold the limits.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn narrow_alike() {
    assembly!(
        "mov r12, lr",
        "ldr r4, [r3, #{multiplier}]",
        "ldr r5, [r3, #{shift}]",
        "vdup.32 q4, r4",
        "ldrsb r8, [r3, #{min}]",
        "ldrsb r10, [r3, #{max}]",
        "ldrsb r3, [r3, #{zero_point}]",
        "vdup.32 q5, r4",
        "mov lr, r11",
        "lsrs r2, r11, #3",
        "beq 3f",
        "sub r6, r10, r8",
        "cmp r6, #255",
        "bne 3f",
        "negs r6, r5",
        "ble 3f",
        "mov lr, #0x80000000",
        "lsr r6, lr, r6",
        "cmn r5, #11",
        "cinc r6, r6, ge",
        "vdup.32 q6, r6",
        "sub r2, #1",
        "vdup.32 q7, r6",
        "and r10, r11, #7",
        "6:",
        "it lt",
        "cmplt r8, r3",
        "blt 4f",
        pixels!(skip, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1], #8", "", ""),
        "5:",
        "cmp r10, #0",
        "it eq",
        "bxeq r12",
        // The last eight overlap those before.
        "subs r2, r10, #8",
        "add r0, r0, r2, lsl #2",
        "add r1, r2",
        "movs r2, #0",
        "mov r10, r2",
        "cmn r5, #11",
        "b 6b",
        "3:",
        "bic r2, r5, r5, asr #31",
        "subs r5, r2",
        "vcls.s32 q1, q4",
        "vdup.32 q3, r2",
        "vmin.s32 q1, q1, q3",
        "lsrs r6, r5, #31",
        "vshl.s32 q4, q4, q1",
        "vsub.i32 q3, q3, q1",
        "vdup.32 q6, r8",
        "vdup.32 q7, r10",
        "dlstp.32 lr, lr",
        "1:",
        "vldrw.u32 q0, [r0], #16",
        "vqshl.s32 q0, q0, q3",
        "vqrdmulh.s32 q0, q0, q4",
        "vqdmlah.s32 q0, q0, r6",
        "vrshl.s32 q0, r5",
        "vqadd.s32 q0, q0, r3",
        "vmax.s32 q0, q0, q6",
        "vmin.s32 q0, q0, q7",
        "vstrb.32 q0, [r1], #4",
        "letp lr, 1b",
        "bx r12",
        "4:",
        pixels!(concat, "vqmovnb.s16 q2, q2", "vstrb.16 q2, [r1], #8", "", ""),
        "b 5b",
        multiplier = const offset_of!(Linear, requantization.multiplier),
        shift = const offset_of!(Linear, requantization.shift),
        zero_point = const offset_of!(Linear, output.zero_point),
        min = const offset_of!(Linear, output.min),
        max = const offset_of!(Linear, output.max),
    )
}

/// The most channels of a last block that are quicker with a pixel in each lane.
const FEW_CHANNELS: usize = 3;

/// Narrows the channels from r8 on, one at a time and with any scale. It is the rest of a call of
/// [`narrow`], whose registers it takes and keeps. It also finds the
/// multipliers in r2, the shifts in r4, the stride in r12 and the return address on the stack.
///
/// Four pixels of a channel take 16 cycles, and a channel 25 more. The arithmetic is that of
/// [`any_scales`].
///
/// Registers: q0 the sums, q1 and q2 the offsets of four pixels' sums and outputs, q3 what is left of a
/// left shift, q4 the multiplier, q6 and q7 the limits; r2 the right shift, r4 is 1 if there is one, r5
/// the zero point, r6 the channel, r12 the stride of four pixels. The stack holds the channel's first sum,
/// channel 0 of the output, the multipliers and the shifts.
#[unsafe(naked)]
unsafe extern "C" fn narrow_across() {
    assembly!(
        "push {{r0, r1, r2, r4}}",
        "movs r6, #0",
        "vidup.u32 q1, r6, #1",
        "vmul.i32 q2, q1, r12",
        "vshl.i32 q1, q1, #{sums_shift}",
        "lsl r12, r12, #2",
        "ldrd r5, r6, [r3, #{min}]",
        "vdup.32 q6, r5",
        "ldr r5, [r3, #{zero_point}]",
        "vdup.32 q7, r6",
        "mov r6, r8",
        "1:",
        "ldr r2, [r2, r6, lsl #2]",
        "vdup.32 q4, r2",
        "ldr r2, [r4, r6, lsl #2]",
        "bic r4, r2, r2, asr #31",
        "vcls.s32 q5, q4",
        "subs r2, r4",
        "vdup.32 q3, r4",
        "lsrs r4, r2, #31",
        "vmin.s32 q5, q5, q3",
        "add r1, r6",
        "vshl.s32 q4, q4, q5",
        "adds r6, #1",
        "vsub.i32 q3, q3, q5",
        "dlstp.32 lr, r11",
        "2:",
        "vldrw.u32 q0, [r0, q1]",
        "vqshl.s32 q0, q0, q3",
        "vqrdmulh.s32 q0, q0, q4",
        "adds r0, #4 * {sums}",
        "vqdmlah.s32 q0, q0, r4",
        "vrshl.s32 q0, r2",
        "vqadd.s32 q0, q0, r5",
        "vmax.s32 q0, q0, q6",
        "vmin.s32 q0, q0, q7",
        "vstrb.32 q0, [r1, q2]",
        "add r1, r12",
        "letp lr, 2b",
        "ldr r0, [r3, #{channels}]",
        "cmp r6, r0",
        "ldm sp, {{r0, r1, r2, r4}}",
        "add r0, #4",
        "str r0, [sp]",
        "blo 1b",
        "add sp, #16",
        "pop {{pc}}",
        sums = const PIXEL_SUMS,
        sums_shift = const PIXEL_SUMS.ilog2(),
        zero_point = const VectorRequantizer::ZERO_POINT,
        min = const VectorRequantizer::MIN,
        channels = const VectorRequantizer::CHANNELS,
    )
}
