//! The loop of a [`Plane`], over slices.

use crate::layer::{Plane, Source};
use crate::{Error, Result};

/// Sets each output to the plane's for the operands at its place. All three have one length.
#[inline(always)]
pub(crate) fn add_by_plane(
    plane: &Plane,
    [left, right]: [Source; 2],
    output: &mut [i8],
) -> Result<()> {
    let (to, len) = (output.as_mut_ptr(), output.len());
    Error::ShapeMismatch.unless(left.len(len) == len && right.len(len) == len)?;
    let (left, right) = (left.start(to), right.start(to));
    // SAFETY: all three have that length, and a `Source` is the output or a borrow apart from it.
    unsafe {
        cfg_select! {
            arm_dsp => { crate::arch::dsp::plane::add(left, right, to, len, plane) }
            arm_helium => { crate::arch::helium::plane::add(left, right, to, len, plane) }
            _ => {{
                let plane = *plane;
                crate::arch::portable::elementwise::map([left, right], to, len, #[inline(always)] |a, b| plane.apply(a, b));
            }}
        }
    }
    Ok(())
}
