//! Narrows 32-bit sums to int8, eight channels at a time.
//!
//! `vqrdmulh` is the first rounding. `vrshl` rounds ties upward, so one is first taken from a
//! negative value, by `vqdmlah` with the factor 1, which keeps that step off the busy integer pipe.
//! Saturating narrowings then do the clamping.

use crate::quantized::{OutputRange, Requantization};

/// An output range in the terms of the assembly.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Moves the lower limit to 0, where unsigned narrowing clamps.
    lift: i32,
    /// Then moves the upper limit to 255, where unsigned addition clamps.
    headroom: i32,
    /// Undoes both.
    drop: i32,
}

impl Limits {
    pub fn new(range: OutputRange) -> Self {
        let [zero_point, min, max] = [range.zero_point, range.min, range.max].map(i32::from);
        Self { lift: zero_point - min, headroom: 255 - (max - min), drop: max - 255 }
    }

    /// Whether the output is a ReLU over all of int8. Negative values then need no exact rounding,
    /// and narrowing is all the clamping.
    pub fn rectifies(&self) -> bool {
        self.lift | self.headroom == 0
    }
}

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

/// What it takes to narrow one block of up to eight channels.
#[repr(C)]
pub(super) struct Block<'a> {
    /// These two are padded to eight with anything.
    pub multipliers: &'a [i32; 8],
    pub shifts: &'a [i32; 8],
    /// From one pixel's output to the next.
    pub stride: usize,
    /// The channels that are stored, 1 to 8.
    pub lanes: usize,
    pub limits: Limits,
    pub range: OutputRange,
    /// Whether the scales are known to be [regular](are_regular).
    pub regular: bool,
}

impl Block<'_> {
    /// Narrows the sums of `pixels` pixels, at least one.
    ///
    /// # Safety
    ///
    /// `sums` holds eight words a pixel, and `output` holds `lanes` bytes every `stride`.
    #[inline]
    pub unsafe fn narrow(&self, sums: *const i32, output: *mut i8, pixels: usize) {
        let narrow: unsafe extern "C" fn(_, _, _, &Block) = match self.regular {
            true if self.lanes == 8 && self.limits.rectifies() => rectify,
            true => clamp,
            false => irregular,
        };
        // SAFETY: all three have this function's contract.
        unsafe { narrow(sums, output, pixels, self) }
    }
}

/// A layer's scales, ready to be read eight at a time.
pub(super) struct Scales<'a> {
    multipliers: &'a [i32],
    shifts: &'a [i32],
    /// Those after the last whole eight.
    rest: [[i32; 8]; 2],
    limits: Limits,
    range: OutputRange,
    pub regular: bool,
}

impl<'a> Scales<'a> {
    /// The slices are of one length.
    pub fn new(multipliers: &'a [i32], shifts: &'a [i32], range: OutputRange) -> Self {
        let (limits, regular) = (Limits::new(range), are_regular(multipliers, shifts));
        let mut scales = Self { multipliers, shifts, rest: [[0; 8]; 2], limits, range, regular };
        for (rest, all) in scales.rest.iter_mut().zip([multipliers, shifts]) {
            rest.iter_mut().zip(all.as_chunks::<8>().1).for_each(|(slot, &value)| *slot = value);
        }
        scales
    }

    /// The block that starts at `channel`, a multiple of 8 below the number of channels.
    #[inline]
    pub fn block(&self, channel: usize, stride: usize) -> Block<'_> {
        let eight = |all: &'a [i32]| all.as_chunks().0.get(channel / 8);
        Block {
            multipliers: eight(self.multipliers).unwrap_or(&self.rest[0]),
            shifts: eight(self.shifts).unwrap_or(&self.rest[1]),
            stride,
            lanes: (self.shifts.len() - channel).min(8),
            limits: self.limits,
            range: self.range,
            regular: self.regular,
        }
    }
}

/// Splits the multipliers at r4 into even and odd channels in q4 and q5, and the shifts at r5 into
/// q6 and q7.
macro_rules! load_scales {
    () => {
        lines!(
            "vld20.32 {{q4, q5}}, [r4]",
            "subs r2, #1",
            "vld21.32 {{q4, q5}}, [r4]",
            "vld20.32 {{q6, q7}}, [r5]",
            "vld21.32 {{q6, q7}}, [r5]",
        )
    };
}

/// 12 cycles for eight outputs. Each pass finishes the pixel before it.
///
/// Registers: q0 and q1 the even and odd sums, q2 and q3 the pixel before, q4-q7 the scales.
#[unsafe(naked)]
unsafe extern "C" fn rectify(sums: *const i32, output: *mut i8, pixels: usize, block: &Block) {
    assembly!(
        "push {{r4, r5, r6, lr}}",
        "vpush {{d8-d15}}",
        "ldm r3, {{r4, r5, r12}}",
        load_scales!(),
        "mov r3, #-128",
        "vld20.32 {{q0, q1}}, [r0]",
        "vld21.32 {{q0, q1}}, [r0]!",
        "vqrdmulh.s32 q0, q0, q4",
        "vrshl.s32 q0, q0, q6",
        "vqrdmulh.s32 q1, q1, q5",
        "vrshl.s32 q3, q1, q7",
        "vqmovnb.s32 q2, q0",
        "wls lr, r2, 2f",
        "1:",
        "vld20.32 {{q0, q1}}, [r0]",
        "vqmovnt.s32 q2, q3",
        "vld21.32 {{q0, q1}}, [r0]!",
        "vqadd.s16 q2, q2, r3",
        "vqrdmulh.s32 q0, q0, q4",
        "vqmovnb.s16 q2, q2",
        "vqrdmulh.s32 q1, q1, q5",
        "vrshl.s32 q0, q0, q6",
        "vstrb.16 q2, [r1]",
        "vrshl.s32 q3, q1, q7",
        "add r1, r12",
        "vqmovnb.s32 q2, q0",
        "le lr, 1b",
        "2:",
        "vpop {{d8-d15}}",
        "vqmovnt.s32 q2, q3",
        "vqadd.s16 q2, q2, r3",
        "vqmovnb.s16 q2, q2",
        "vstrb.16 q2, [r1]",
        "pop {{r4, r5, r6, pc}}",
    )
}

/// 17 cycles for up to eight outputs, with the registers of [`rectify`].
#[unsafe(naked)]
unsafe extern "C" fn clamp(sums: *const i32, output: *mut i8, pixels: usize, block: &Block) {
    assembly!(
        "push {{r4-r8, lr}}",
        "vpush {{d8-d15}}",
        "ldm r3!, {{r4, r5, r12, lr}}",
        "vctp.16 lr",
        load_scales!(),
        "ldm r3, {{r3, r6, r8}}",
        "vld20.32 {{q0, q1}}, [r0]",
        "movs r4, #1",
        "vld21.32 {{q0, q1}}, [r0]!",
        "vqrdmulh.s32 q0, q0, q4",
        "vqrdmulh.s32 q1, q1, q5",
        "vqdmlah.s32 q0, q0, r4",
        "vrshl.s32 q0, q0, q6",
        "vqdmlah.s32 q1, q1, r4",
        "vrshl.s32 q3, q1, q7",
        "vqmovnb.s32 q2, q0",
        "wls lr, r2, 2f",
        "1:",
        "vld20.32 {{q0, q1}}, [r0]",
        "vqmovnt.s32 q2, q3",
        "vld21.32 {{q0, q1}}, [r0]!",
        "vqadd.s16 q2, q2, r3",
        "vqrdmulh.s32 q0, q0, q4",
        "vqmovunb.s16 q2, q2",
        "vqrdmulh.s32 q1, q1, q5",
        "vqadd.u8 q2, q2, r6",
        "vqdmlah.s32 q0, q0, r4",
        "vadd.i8 q2, q2, r8",
        "vqdmlah.s32 q1, q1, r4",
        "vrshl.s32 q0, q0, q6",
        "vpst",
        "vstrbt.16 q2, [r1]",
        "vrshl.s32 q3, q1, q7",
        "add r1, r12",
        "vqmovnb.s32 q2, q0",
        "le lr, 1b",
        "2:",
        "vpop {{d8-d15}}",
        "vqmovnt.s32 q2, q3",
        "vqadd.s16 q2, q2, r3",
        "vqmovunb.s16 q2, q2",
        "vqadd.u8 q2, q2, r6",
        "vadd.i8 q2, q2, r8",
        "vpst",
        "vstrbt.16 q2, [r1]",
        "pop {{r4-r8, pc}}",
    )
}

/// For a layer with some unusual scale: only the blocks that hold one go element by element.
#[cold]
unsafe extern "C" fn irregular(sums: *const i32, output: *mut i8, pixels: usize, block: &Block) {
    let lanes = block.lanes.min(8);
    if are_regular(&block.multipliers[..lanes], &block.shifts[..lanes]) {
        // SAFETY: it has this function's contract.
        return unsafe { clamp(sums, output, pixels, block) };
    }
    for lane in 0..lanes {
        let scale =
            Requantization { multiplier: block.multipliers[lane], shift: block.shifts[lane] };
        for pixel in 0..pixels {
            // SAFETY: both lie where the contract of `narrow` says.
            unsafe {
                let sum = *sums.add(8 * pixel + lane);
                *output.add(pixel * block.stride + lane) = block.range.narrow(scale.apply(sum));
            }
        }
    }
}
