//! The loops of convolutions and linear layers. A staged tile is six patches of bytes, one after the other.

use super::{are_quick, saturate_early};
use crate::arch::tiled::saturate::saturate;
use crate::arch::tiled::{Channels, Outputs, PIXELS};

/// Stages `count` inputs from `offset` past each source, as the elements from `at` on.
///
/// # Safety
///
/// `count` is not 0, the inputs are readable, and a tile of this `depth` has those elements.
#[inline(always)]
pub(crate) unsafe fn stage(
    sources: &[*const i8; PIXELS],
    offset: usize,
    count: usize,
    staged: *mut i32,
    at: usize,
    depth: usize,
) {
    // SAFETY: it has this function's contract.
    unsafe {
        vector_asm!([
            "2:",
            "vsetvli {lanes}, {left}, e8, m4, ta, ma",
            "mv {patch}, {to}",
            ".irp pixel, 0, 1, 2, 3, 4, 5",
            "lw {from}, 4 * \\pixel({sources})",
            "add {from}, {from}, {offset}",
            "vle8.v v0, ({from})",
            "vse8.v v0, ({patch})",
            "add {patch}, {patch}, {depth}",
            ".endr",
            "add {offset}, {offset}, {lanes}",
            "add {to}, {to}, {lanes}",
            "sub {left}, {left}, {lanes}",
            "bnez {left}, 2b",
        ],
            sources = in(reg) sources,
            depth = in(reg) depth,
            offset = inout(reg) offset => _,
            left = inout(reg) count => _,
            to = inout(reg) staged.cast::<i8>().add(at) => _,
            lanes = out(reg) _, patch = out(reg) _, from = out(reg) _,
        );
    }
}

/// Multiplies the weights in `v\at` by the input at `\at` of each patch.
macro_rules! one_input {
    () => {
        "vsext.vf2 v4, v\\at
        lb {t}, \\at({x0})
        lb {u}, \\at({x1})
        vwmacc.vx v8, {t}, v4
        lb {t}, \\at({x2})
        vwmacc.vx v12, {u}, v4
        lb {u}, \\at({x3})
        vwmacc.vx v16, {t}, v4
        lb {t}, \\at({x4})
        vwmacc.vx v20, {u}, v4
        lb {u}, \\at({x5})
        vwmacc.vx v24, {t}, v4
        vwmacc.vx v28, {u}, v4"
    };
}

/// Moves on by so many inputs in each patch.
macro_rules! advance {
    ($count:literal) => {
        concat!(
            ".irp x, {x0}, {x1}, {x2}, {x3}, {x4}, {x5}\n",
            concat!("addi \\x, \\x, ", $count, "\n"),
            ".endr",
        )
    };
}

/// A turn takes four inputs of six
/// pixels in 61 instructions, which is 0.16 a MAC with 128-bit vectors.
///
/// | Registers | Hold |
/// |---|---|
/// | v0 to v3 | four weights of each channel |
/// | v4, v5 | one of them, widened |
/// | v8 to v31 | the sums of the six pixels |
///
/// # Safety
///
/// `channels` and `outputs` are as their types describe, and a tile of that depth is staged.
#[inline(never)]
pub(crate) unsafe fn multiply(channels: &Channels, staged: *const i32, outputs: &Outputs) {
    let &Channels { depth, channel_step, weight_step, bias, .. } = channels;
    let (patch, mut first) = (|pixel: usize| staged.cast::<i8>().wrapping_add(pixel * depth), 0);
    let turns_end = patch(0).wrapping_add(if weight_step == 1 { depth & !3 } else { 0 });
    while first < bias.len() {
        let lanes: usize;
        // SAFETY: the lanes are channels that exist, and the loops read `depth` inputs and weights.
        unsafe {
            vector_asm!([
                "vsetvli {lanes}, {lanes}, e32, m4, ta, ma",
                "vle32.v v8, ({t})",
                for_each!("v12, v16, v20, v24, v28": "vmv.v.v \\sums, v8"),
                "vsetvli zero, zero, e16, m2, ta, ma",
                "beq {x0}, {turns_end}, 3f",
                "2:",
                "vlsseg4e8.v v0, ({weights}), {channel_step}",
                "addi {weights}, {weights}, 4",
                ".irp at, 0, 1, 2, 3",
                one_input!(),
                ".endr",
                advance!(4),
                "bne {x0}, {turns_end}, 2b",
                "beq {x0}, {end}, 4f",
                "3:",
                "vlse8.v v0, ({weights}), {channel_step}",
                "add {weights}, {weights}, {weight_step}",
                ".irp at, 0",
                one_input!(),
                ".endr",
                advance!(1),
                "bne {x0}, {end}, 3b",
                "4:",
                "vsetvli zero, zero, e32, m4, ta, ma",
                "vle32.v v4, ({shifts})",
                "bnez {are_quick}, 6f",
                shift_left!("v8, v12, v16, v20, v24, v28"),
                "vle32.v v4, ({shifts})",
                "vmin.vx v4, v4, zero",
                "6:",
                "vle32.v v0, ({multipliers})",
                scale!("v8, v12, v16, v20, v24, v28"),
                narrow!("v8, v12, v16, v20, v24, v28"),
                for_each!("v8, v12, v16, v20, v24":
                    "vse8.v \\sums, ({output})",
                    "beq {output}, {last}, 5f",
                    "add {output}, {output}, {output_step}"
                ),
                "vse8.v v28, ({output})",
                "5:",
            ],
                lanes = inout(reg) bias.len() - first => lanes,
                t = inout(reg) bias.as_ptr().add(first) => _,
                u = out(reg) _,
                weights = inout(reg) channels.weights.as_ptr().add(first * channel_step) => _,
                x0 = inout(reg) patch(0) => _, x1 = inout(reg) patch(1) => _,
                x2 = inout(reg) patch(2) => _, x3 = inout(reg) patch(3) => _,
                x4 = inout(reg) patch(4) => _, x5 = inout(reg) patch(5) => _,
                turns_end = in(reg) turns_end,
                end = in(reg) patch(1),
                channel_step = in(reg) channel_step,
                weight_step = in(reg) weight_step,
                multipliers = in(reg) channels.multipliers.as_ptr().add(first),
                shifts = in(reg) channels.shifts.as_ptr().add(first),
                are_quick = in(reg) usize::from(channels.are_quick),
                zero_point = in(reg) i32::from(channels.zero_point),
                output = inout(reg) outputs.first.add(first) => _,
                last = in(reg) outputs.first.add(first + (outputs.count - 1) * outputs.step),
                output_step = in(reg) outputs.step,
            );
        }
        first += lanes;
    }
}

/// Adds the products of the inputs in v8 and the next weights of a row to its sum.
macro_rules! dot_row {
    ($row:literal, $sum:literal) => {
        concat!(
            concat!("vle8.v v24, (", $row, ")\n"),
            concat!("add ", $row, ", ", $row, ", {lanes}\n"),
            "vsext.vf2 v16, v24\n",
            "vmul.vv v16, v16, v8\n",
            concat!("vwredsum.vs ", $sum, ", v16, ", $sum),
        )
    };
}

/// Adds to each sum the dot product of its row of `weights` and `input` plus `offset`. Here the lanes
/// are inputs, whose products fit 16 bits. With 128-bit vectors, a turn takes 64 inputs of four rows
/// in 27 instructions.
///
/// | Registers | Hold |
/// |---|---|
/// | v1 to v4 | the sums, in their first lanes |
/// | v8, v16, v24 | groups of inputs, of products, and of bytes as they are loaded |
///
/// # Safety
///
/// There is a row for each sum, the input is not empty, and the offset is the negative of an int8.
#[inline(always)]
pub(crate) unsafe fn add_dots(input: &[i8], offset: i32, mut weights: *const i8, sums: &mut [i32]) {
    let length = input.len();
    for sums in sums.chunks_mut(4) {
        // Past the last row, that one stands in.
        let row = |index: usize| weights.wrapping_add(index.min(sums.len() - 1) * length);
        // SAFETY: the loop reads `length` bytes of the input and of each row, and then the sums.
        unsafe {
            vector_asm!([
                "vsetivli zero, 1, e32, m1, ta, ma",
                for_each!("v1, v2, v3, v4": "vmv.v.i \\sums, 0"),
                "2:",
                "vsetvli {lanes}, {left}, e16, m8, ta, ma",
                "vle8.v v24, ({input})",
                "vsext.vf2 v8, v24",
                "vadd.vx v8, v8, {offset}",
                dot_row!("{a}", "v1"),
                dot_row!("{b}", "v2"),
                dot_row!("{c}", "v3"),
                dot_row!("{d}", "v4"),
                "add {input}, {input}, {lanes}",
                "sub {left}, {left}, {lanes}",
                "bnez {left}, 2b",
                // Two registers hold four words at every vector length.
                "vsetivli zero, 1, e32, m1, ta, ma",
                "vmv.x.s {a}, v1",
                "vmv.x.s {b}, v2",
                "vmv.x.s {c}, v3",
                "vmv.x.s {d}, v4",
                "vsetivli zero, 4, e32, m2, ta, ma",
                ".irp dot, {a}, {b}, {c}, {d}",
                "vslide1down.vx v8, v8, \\dot",
                ".endr",
                "vsetvli zero, {count}, e32, m2, ta, ma",
                "vle32.v v10, ({sums})",
                "vadd.vv v10, v10, v8",
                "vse32.v v10, ({sums})",
            ],
                a = inout(reg) row(0) => _, b = inout(reg) row(1) => _,
                c = inout(reg) row(2) => _, d = inout(reg) row(3) => _,
                input = inout(reg) input.as_ptr() => _,
                left = inout(reg) length => _,
                offset = in(reg) offset,
                count = in(reg) sums.len(),
                sums = in(reg) sums.as_mut_ptr(),
                lanes = out(reg) _,
            );
        }
        weights = weights.wrapping_add(4 * length);
    }
}

/// Requantizes `sums`, with the multipliers and the shifts in `scales`.
///
/// # Safety
///
/// There is an output for each sum, and a scale for each or one for all.
#[inline(never)]
pub(crate) unsafe fn finish_row(
    sums: &[i32],
    [multipliers, shifts]: [&[i32]; 2],
    are_regular: bool,
    zero_point: i8,
    output: *mut i8,
) {
    let (step, mut first) = (usize::from(shifts.len() > 1), 0);
    let is_quick = are_regular || are_quick(multipliers, shifts);
    let is_taken = is_quick || saturate_early(multipliers, shifts);
    while let Some(sum) = sums.get(first) {
        let mut lanes = 1;
        // SAFETY: the lanes are sums that exist, with their scales and outputs.
        unsafe {
            let (multipliers, shifts) =
                (multipliers.as_ptr().add(first * step), shifts.as_ptr().add(first * step));
            if is_taken {
                vector_asm!([
                    "vsetvli {lanes}, {lanes}, e32, m4, ta, ma",
                    "vle32.v v8, ({sums})",
                    "vlse32.v v4, ({shifts}), {step}",
                    "bnez {is_quick}, 2f",
                    shift_left!("v8"),
                    "vlse32.v v4, ({shifts}), {step}",
                    "vmin.vx v4, v4, zero",
                    "2:",
                    "vlse32.v v0, ({multipliers}), {step}",
                    scale!("v8"),
                    narrow!("v8"),
                    "vse8.v v8, ({output})",
                ],
                    lanes = inout(reg) sums.len() - first => lanes,
                    sums = in(reg) sums.as_ptr().add(first),
                    multipliers = in(reg) multipliers,
                    shifts = in(reg) shifts,
                    step = in(reg) 4 * step,
                    is_quick = in(reg) usize::from(is_quick),
                    zero_point = in(reg) i32::from(zero_point),
                    output = in(reg) output.add(first),
                );
            } else {
                *output.add(first) = saturate(*sum, *multipliers, *shifts, zero_point);
            }
        }
        first += lanes;
    }
}
