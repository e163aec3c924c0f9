//! Narrows 32-bit sums to int8, eight channels at a time.
//!
//! `vqrdmulh` is the first rounding. `vrshl` rounds ties upward, so one is first taken from a
//! negative value, by `vqdmlah` with the factor 1, which keeps that step off the busy integer pipe.
//! Saturating narrowings then do the clamping.

use core::marker::PhantomData;
use core::mem::offset_of;

use crate::layer::{OutputRange, Requantization};

/// Whether the vector code can take these scales: every shift is to the right, and no multiplier is
/// negative, as exporters write them for any factor below one half.
pub(super) fn are_regular(multipliers: &[i32], shifts: &[i32]) -> bool {
    // SAFETY: it reads no more than the shorter slice of each.
    unsafe { signs(multipliers.as_ptr(), shifts.as_ptr(), multipliers.len().min(shifts.len())) < 0 }
}

/// The largest of `shift & !multiplier`, which is negative if every one of them is.
#[unsafe(naked)]
unsafe extern "C" fn signs(multipliers: *const i32, shifts: *const i32, count: usize) -> i32 {
    assembly!(
        "mov r12, lr",
        "mov r3, #-1",
        "wlstp.32 lr, r2, 2f",
        "1:",
        "vldrw.u32 q0, [r0], #16",
        "vldrw.u32 q1, [r1], #16",
        "vbic q1, q1, q0",
        "vmaxv.s32 r3, q1",
        "letp lr, 1b",
        "2:",
        "mov r0, r3",
        "bx r12",
    )
}

/// The signature of [`VectorRequantizer::run`]: sums, output, pixels, the requantizer and the first channel.
type Kernel = unsafe extern "C" fn(*const i32, *mut i8, usize, &VectorRequantizer, usize);

/// The scales and limits of a layer's channels.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct VectorRequantizer<'a> {
    multipliers: *const i32,
    shifts: *const i32,
    /// How many there are of each.
    channels: usize,
    /// From one pixel's output to the next.
    pub stride: usize,
    /// Moves the lower limit to 0, where unsigned narrowing clamps.
    lift: i32,
    /// Then moves the upper limit to 255, where unsigned addition clamps.
    headroom: i32,
    /// Undoes both.
    drop: i32,
    zero_point: i32,
    kernel: Kernel,
    range: OutputRange,
    scales: PhantomData<&'a [i32]>,
}

impl<'a> VectorRequantizer<'a> {
    /// Where assembly finds the number of channels and the kernel.
    pub const CHANNELS: usize = offset_of!(Self, channels);
    pub const KERNEL: usize = offset_of!(Self, kernel);

    /// `regular` says that the scales are [regular](are_regular).
    #[inline(always)]
    pub fn new(
        multipliers: &'a [i32],
        shifts: &'a [i32],
        range: OutputRange,
        regular: bool,
    ) -> Self {
        let (zero_point, min, max) =
            (i32::from(range.zero_point), i32::from(range.min), i32::from(range.max));
        Self {
            multipliers: multipliers.as_ptr(),
            shifts: shifts.as_ptr(),
            channels: multipliers.len().min(shifts.len()),
            stride: 0,
            lift: zero_point - min,
            headroom: 255 - (max - min),
            drop: max - 255,
            zero_point,
            kernel: match (regular, max - min, zero_point) {
                (false, ..) => irregular,
                (_, 255, -128) => rectify,
                (_, 255, _) => saturate,
                _ => clamp,
            },
            range,
            scales: PhantomData,
        }
    }

    /// Leaves out all channels after the first `count`.
    #[inline(always)]
    pub fn truncated(&self, count: usize) -> Self {
        Self { channels: self.channels.min(count), ..*self }
    }

    /// Narrows up to eight channels from `channel` on, for `pixels` pixels.
    ///
    /// # Safety
    ///
    /// That channel and a pixel exist. `sums` holds eight words a pixel, and `output` is channel 0
    /// of the first of as many pixels.
    #[inline(always)]
    pub unsafe fn run(&self, sums: *const i32, output: *mut i8, pixels: usize, channel: usize) {
        // SAFETY: every kernel has this function's contract.
        unsafe { (self.kernel)(sums, output, pixels, self, channel) }
    }
}

/// Loads the multipliers of the even and odd channels into q4 and q5 and their shifts into q6 and
/// q7. Leaves the stride in r12 and the channels that remain in r6, for which it sets the predicate.
macro_rules! begin {
    () => {
        lines!(
            "push {{r4-r8, lr}}",
            "ldr r8, [sp, #24]",
            "vpush {{d8-d15}}",
            "ldm r3!, {{r4-r6, r12}}",
            "add r1, r8",
            "vidup.u32 q0, r8, #2",
            "subs r2, #1",
            "vptt.s32 lt, q0, r6",
            "vldrwt.u32 q4, [r4, q0, uxtw #2]",
            "vldrwt.u32 q6, [r5, q0, uxtw #2]",
            "movs r7, #1",
            "vadd.i32 q0, q0, r7",
            // `vidup` has moved the channel on by eight.
            "subs r8, #8",
            "vptt.s32 lt, q0, r6",
            "vldrwt.u32 q5, [r4, q0, uxtw #2]",
            "vldrwt.u32 q7, [r5, q0, uxtw #2]",
            "subs r6, r8",
            "vctp.16 r6",
        )
    };
}

/// Every pixel, then the return. A pass scales the sums of one pixel while it finishes the pixel
/// before: `$saturate` and `$limit` follow the addition of r3, and `$store` stores q2.
///
/// Registers: q0 and q1 the even and odd sums, q2 and q3 the pixel before, q4-q7 the scales, r7 the
/// factor 1.
macro_rules! pixels {
    ($signed:ident, $saturate:literal, [$limit:literal, $undo:literal], $store:expr) => {
        lines!(
            "vld20.32 {{q0, q1}}, [r0]",
            "vld21.32 {{q0, q1}}, [r0]!",
            "vqrdmulh.s32 q0, q0, q4",
            $signed!("vqdmlah.s32 q0, q0, r7"),
            "vrshl.s32 q0, q0, q6",
            "vqrdmulh.s32 q1, q1, q5",
            "vqmovnb.s32 q2, q0",
            $signed!("vqdmlah.s32 q1, q1, r7"),
            "vrshl.s32 q3, q1, q7",
            "wls lr, r2, 2f",
            "1:",
            "vld20.32 {{q0, q1}}, [r0]",
            "vqmovnt.s32 q2, q3",
            "vld21.32 {{q0, q1}}, [r0]!",
            "vqadd.s16 q2, q2, r3",
            "vqrdmulh.s32 q0, q0, q4",
            $saturate,
            "vqrdmulh.s32 q1, q1, q5",
            $limit,
            $signed!("vqdmlah.s32 q0, q0, r7"),
            $undo,
            "vrshl.s32 q0, q0, q6",
            $signed!("vqdmlah.s32 q1, q1, r7"),
            $store,
            "vrshl.s32 q3, q1, q7",
            "add r1, r12",
            "vqmovnb.s32 q2, q0",
            "le lr, 1b",
            "2:",
            "vpop {{d8-d15}}",
            "vqmovnt.s32 q2, q3",
            "vqadd.s16 q2, q2, r3",
            $saturate,
            $limit,
            $undo,
            $store,
            "pop {{r4-r8, pc}}",
        )
    };
}

macro_rules! store_some {
    () => {
        lines!("vpst", "vstrbt.16 q2, [r1]")
    };
}

/// For a ReLU over all of int8, where negative values need no exact rounding: 12 cycles for eight
/// outputs, and 13 for fewer.
#[unsafe(naked)]
unsafe extern "C" fn rectify(_: *const i32, _: *mut i8, _: usize, _: &VectorRequantizer, _: usize) {
    assembly!(
        begin!(),
        "cmp r6, #8",
        "mov r3, #-128",
        "blt 3f",
        pixels!(skip, "vqmovnb.s16 q2, q2", ["", ""], "vstrb.16 q2, [r1]"),
        "3:",
        pixels!(skip, "vqmovnb.s16 q2, q2", ["", ""], store_some!()),
    )
}

/// For the limits of int8: 16 cycles.
#[unsafe(naked)]
unsafe extern "C" fn saturate(
    _: *const i32,
    _: *mut i8,
    _: usize,
    _: &VectorRequantizer,
    _: usize,
) {
    assembly!(
        begin!(),
        "ldr r3, [r3, #12]",
        pixels!(concat, "", ["vqmovnb.s16 q2, q2", ""], store_some!()),
    )
}

/// For any limits: 18 cycles.
#[unsafe(naked)]
unsafe extern "C" fn clamp(_: *const i32, _: *mut i8, _: usize, _: &VectorRequantizer, _: usize) {
    assembly!(
        begin!(),
        "ldm r3, {{r3-r5}}",
        pixels!(
            concat,
            "vqmovunb.s16 q2, q2",
            ["vqadd.u8 q2, q2, r4", "vadd.i8 q2, q2, r5"],
            store_some!()
        ),
    )
}

/// For a layer with some unusual scale: only the blocks that hold one go element by element.
#[cold]
unsafe extern "C" fn irregular(
    sums: *const i32,
    output: *mut i8,
    pixels: usize,
    layer: &VectorRequantizer,
    channel: usize,
) {
    let lanes = (layer.channels - channel).min(8);
    // SAFETY: everything lies where the contract of `run` says, which `clamp` shares.
    unsafe {
        let (multipliers, shifts) = (layer.multipliers.add(channel), layer.shifts.add(channel));
        if signs(multipliers, shifts, lanes) < 0 {
            return clamp(sums, output, pixels, layer, channel);
        }
        for lane in 0..lanes {
            let scale =
                Requantization { multiplier: *multipliers.add(lane), shift: *shifts.add(lane) };
            for pixel in 0..pixels {
                let value = layer.range.narrow(scale.apply(*sums.add(8 * pixel + lane)));
                *output.add(pixel * layer.stride + channel + lane) = value;
            }
        }
    }
}
