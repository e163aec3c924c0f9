//! The sum of two tensors, in 48 instructions for a vector of elements.

use crate::arguments::broadcast;
use crate::layer::{Add, Addend, Source};

/// Loads an operand into `$group`, and brings it to the scale of the sum.
macro_rules! addend {
    ($group:literal, $operand:literal, $zero_point:literal, $multiplier:literal, $shift:literal) => {
        concat!(
            concat!("vle8.v v0, (", $operand, ")\n"),
            concat!("add ", $operand, ", ", $operand, ", {lanes}\n"),
            for_each!($group: "vsext.vf4 \\sums, v0"),
            concat!("vsub.vx ", $group, ", ", $group, ", ", $zero_point, "\n"),
            for_each!($group: "vsll.vi \\sums, \\sums, {headroom}"),
            concat!("vmv.v.x v0, ", $multiplier, "\n"),
            concat!("vmv.v.x v4, ", $shift, "\n"),
            scale!($group),
        )
    };
}

pub(crate) fn add(add: &Add, left: Source, right: Source, output: &mut [i8]) {
    let [a, b, sum] = [add.left.requantization, add.right.requantization, add.requantization];
    if a.shift.max(b.shift).max(sum.shift) > 0 {
        return crate::arch::portable::add::add(add, left, right, output);
    }
    // SAFETY: a loop's pointers lead to `count` elements, and each is read before it is written.
    broadcast::for_each(left, right, output, &|left, right, output, count| unsafe {
        vector_asm!([
            "2:",
            "vsetvli {lanes}, {count}, e32, m4, ta, ma",
            addend!("v8", "{left}", "{left_zero}", "{left_multiplier}", "{left_shift}"),
            addend!("v12", "{right}", "{right_zero}", "{right_multiplier}", "{right_shift}"),
            "vadd.vv v8, v8, v12",
            "vmv.v.x v0, {multiplier}",
            "vmv.v.x v4, {shift}",
            scale!("v8"),
            narrow!("v8"),
            "vse8.v v8, ({output})",
            "add {output}, {output}, {lanes}",
            "sub {count}, {count}, {lanes}",
            "bnez {count}, 2b",
        ],
            left = inout(reg) left => _,
            right = inout(reg) right => _,
            output = inout(reg) output => _,
            count = inout(reg) count => _,
            lanes = out(reg) _,
            left_zero = in(reg) i32::from(add.left.zero_point),
            left_multiplier = in(reg) a.multiplier,
            left_shift = in(reg) a.shift,
            right_zero = in(reg) i32::from(add.right.zero_point),
            right_multiplier = in(reg) b.multiplier,
            right_shift = in(reg) b.shift,
            multiplier = in(reg) sum.multiplier,
            shift = in(reg) sum.shift,
            zero_point = in(reg) i32::from(add.output.zero_point),
            headroom = const Addend::HEADROOM,
        );
    });
    super::clamp(output, add.output);
}
