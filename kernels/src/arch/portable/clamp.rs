//! An activation's limits, as a pass over values that are already saturated.

use crate::layer::OutputRange;

#[cfg(not(arm_dsp))]
#[inline(never)]
pub(crate) fn clamp(values: &mut [i8], range: OutputRange) {
    if (range.min, range.max) != (i8::MIN, i8::MAX) {
        clamp_each(values, range);
    }
}

#[inline(always)]
pub(crate) fn clamp_each(values: &mut [i8], range: OutputRange) {
    values.iter_mut().for_each(|value| *value = range.max.min(range.min.max(*value)));
}
