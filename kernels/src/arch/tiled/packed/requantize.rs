//! Takes sums to outputs: in assembly, and again in plain Rust where a scale is not regular.

use super::native;
use crate::arch::tiled::Outputs;
use crate::arch::tiled::packed_arguments::{Sums, ZeroPoint};
use crate::arch::tiled::saturate::saturate;
use crate::layer::Requantization;

/// Requantizes `outputs.count` of each channel's `room` sums. `scales` has the multipliers and the shifts.
///
/// # Safety
///
/// Both have an element for each channel, of which there is at least one. The sums are readable, and
/// the outputs are writable and not empty.
#[inline(always)]
pub(super) unsafe fn finish(
    (sums, room): (*const i32, usize),
    [multipliers, shifts]: [&[i32]; 2],
    are_regular: bool,
    zero_point: i8,
    outputs: &Outputs,
) {
    // SAFETY: it has this function's contract.
    unsafe {
        native::requantize(&mut Sums {
            sums,
            end: sums.add(room * shifts.len()),
            used_bytes: 4 * outputs.count,
            unused_bytes: 4 * (room - outputs.count),
            multipliers: multipliers.as_ptr(),
            shifts: shifts.as_ptr(),
            output: outputs.first,
            output_step: outputs.step,
            zero_point: ZeroPoint::new(zero_point),
        });
        if !are_regular {
            mend((sums, room), [multipliers, shifts], zero_point, outputs);
        }
    }
}

/// The part of [`finish`] for the channels whose scale is not regular, with its contract.
#[inline(never)]
unsafe fn mend(
    (sums, room): (*const i32, usize),
    [multipliers, shifts]: [&[i32]; 2],
    zero_point: i8,
    outputs: &Outputs,
) {
    for (channel, (&multiplier, &shift)) in multipliers.iter().zip(shifts).enumerate() {
        if !(Requantization { multiplier, shift }).is_regular() {
            // SAFETY: the channel has so many sums and outputs.
            (0..outputs.count).for_each(|at| unsafe {
                let output =
                    saturate(*sums.add(channel * room + at), multiplier, shift, zero_point);
                *outputs.first.add(channel + at * outputs.step) = output;
            });
        }
    }
}
