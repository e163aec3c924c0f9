//! Dense and grouped convolutions with a folded bias, and a byte for each weight.
//!
//! `general` takes any layer on every core. The others are Helium's layouts of windows, which
//! `arch::helium::convolution` describes.

#[cfg(not(arm_helium))]
mod columns;

#[cfg(arm_helium)]
use crate::arch::helium;
#[cfg(not(arm_helium))]
use crate::driver::{Loops, Native};
use crate::layer::{Axis, Convolution, ConvolutionJob, Travel, Window};
use crate::plan::direct::takes_pixels;
use crate::plan::helium::{RowTile, has_whole_vectors, least_convolution};
use crate::plan::scratch;
use crate::step::{Step, StoredConstants};
use crate::{Error, Isa, Result};

/// Runs or checks a step of this `shape`. `own_scratch` gives the bytes that the kernel needs on Helium, or
/// `None` if it does not take the shape.
#[inline(always)]
fn run(
    (step, constants): (&mut Step, &StoredConstants),
    shape: &Convolution,
    own_scratch: impl FnOnce() -> Option<usize>,
    run: impl FnOnce(&mut ConvolutionJob) -> Result<()>,
) -> Result<()> {
    let least = |isa| {
        let own = own_scratch().ok_or(Error::ShapeMismatch)?;
        Ok(if isa == Isa::Helium { own } else { scratch::least_convolution(shape, isa) })
    };
    step.convolve((shape, constants), true, least, run)
}

/// Chooses the `$own` loop on Helium, and else the general one.
macro_rules! on_helium {
    ($own:expr) => {
        cfg_select! {
            arm_helium => { $own }
            _ => { Native::convolve }
        }
    };
}

#[inline(always)]
pub(super) fn general(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (shape, convolve) = (&step.band()?, on_helium!(helium::convolution::by_patches));
    run((step, constants), shape, || Some(least_convolution(shape, 0)), convolve)
}

#[inline(always)]
pub(super) fn by_strips(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (shape, convolve) = (&step.band()?, on_helium!(helium::convolution::by_strips));
    run((step, constants), shape, || Some(least_convolution(shape, 0)), convolve)
}

#[inline(always)]
pub(super) fn spread(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (shape, convolve) = (&step.band()?, on_helium!(helium::convolution::spread));
    run((step, constants), shape, || Some(RowTile::spread(shape)?.least_scratch(shape)), convolve)
}

#[inline(always)]
pub(super) fn indirect(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (shape, convolve) = (&step.band()?, on_helium!(helium::convolution::indirect));
    run((step, constants), shape, || Some(RowTile::indirect(shape)?.least_scratch(shape)), convolve)
}

#[inline(always)]
pub(super) fn by_pixels(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band()?;
    Error::ShapeMismatch.unless(takes_pixels(shape, true))?;
    let convolve = on_helium!(|job: &mut ConvolutionJob| {
        helium::few_pixels::convolve(job);
        Ok(())
    });
    run((step, constants), shape, || Some(0), convolve)
}

/// It takes a step as one row of pixels. Most of that shape is constant, which spares the arithmetic of windows.
#[inline(always)]
pub(super) fn pointwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (pixels, [down, across]) = (step.pixels()?, step.layer.travels());
    let columns = Axis::checked(Travel { input: pixels, output: pixels, ..*Axis::SINGLE })?;
    let shape =
        &Convolution { groups: 1, ..step.layer.shape(Window { rows: Axis::SINGLE, columns }) };
    let is_pointwise = down.is_pointwise() && across.is_pointwise() && step.layer.detail == 1;
    let is_whole = has_whole_vectors([shape.input_channels, shape.output_channels]);
    Error::ShapeMismatch.unless(is_pointwise && is_whole)?;
    let convolve = on_helium!(helium::pointwise::convolve);
    run((step, constants), shape, || Some(least_convolution(shape, 0)), convolve)
}

/// Its weights are `[O, W, H, I / groups]`, so windows overlap along a row of outputs, which suits low bands.
#[inline(always)]
pub(super) fn by_columns(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &step.band()?;
    let least = |isa| Ok(if isa == Isa::Helium { least_convolution(shape, 0) } else { 0 });
    let convolve = cfg_select! {
        arm_helium => { helium::convolution::by_columns }
        _ => { columns::convolve }
    };
    step.convolve((shape, constants), true, least, convolve)
}
