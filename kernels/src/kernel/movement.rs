//! The layers that only move elements, of whatever type.

use bytemuck::{Pod, Zeroable, must_cast_slice, must_cast_slice_mut};

use crate::driver::strided::{Axis, Grid, copy_rows, copy_run};
use crate::layer::{Window, product, saturated};
use crate::step::{Operands, Step, StoredConstants, take_one};
use crate::{Error, Result};

/// Which elements of an input pixel make up an output pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Strides {
    /// The first one.
    pub offset: u32,
    /// For three dimensions, from the outermost on: the size, and the step in the input.
    pub axes: [[u32; 2]; 3],
}

impl Strides {
    /// Whether it gives so many `outputs`, and stays within so many `inputs`.
    #[inline(always)]
    pub fn fits(&self, [inputs, outputs]: [usize; 2]) -> bool {
        let (mut count, mut last) = (1, self.offset as usize);
        for [size, step] in self.axes {
            count = saturated(count, size as usize);
            last = last.saturating_add(saturated((size as usize).wrapping_sub(1), step as usize));
        }
        count == outputs && count != 0 && last < inputs
    }

    /// Its axes over runs of elements that follow each other, and the length of those.
    #[inline(always)]
    pub fn in_runs(&self) -> ([[u32; 2]; 3], u32) {
        match self.axes {
            [grids, rows, [run, 1]] => ([[1, 0], grids, rows], run),
            axes => (axes, 1),
        }
    }

    /// Whether its elements follow each other.
    pub fn is_run(&self) -> bool {
        matches!(self.axes, [[1, _], [1, _], [1, _] | [_, 1]])
    }
}

impl<'a> StoredConstants<'a> {
    /// Those of a copy.
    #[inline(always)]
    pub fn strides(&mut self) -> Result<&'a Strides> {
        take_one(self.rest())
    }
}

/// The operands of a copy, unless this is a check, and the bytes of an element.
#[inline(always)]
fn copied<'s>(step: &'s mut Step, strides: &Strides) -> Result<Option<(Operands<'s>, usize)>> {
    let channels = [step.layer.input_channels as usize, step.layer.output_channels as usize];
    Error::ShapeMismatch.unless(strides.fits(channels))?;
    let (width, [inputs, outputs]) = (step.layer.unit(), step.row_lengths()?);
    let operands = step.own_operands([product(inputs, width)?, product(outputs, width)?])?;
    Ok(operands.map(|it| (it, width)))
}

/// A copy of one run of elements, in a fraction of the code that any strides take.
#[inline(always)]
pub(super) fn run(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let strides = constants.strides()?;
    Error::ShapeMismatch.unless(strides.is_run() && step.pixels()? == 1)?;
    if let Some((it, width)) = copied(step, strides)? {
        copy_run(
            it.output,
            it.input.get(strides.offset as usize * width..).ok_or(Error::ShapeMismatch)?,
        );
    }
    Ok(())
}

/// The same for any number of pixels, as a slice of channels needs it.
#[inline(always)]
pub(super) fn rows(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (strides, pixels, layer) = (constants.strides()?, step.pixels()?, step.layer);
    Error::ShapeMismatch.unless(strides.is_run() && pixels != 0)?;
    let Some((it, width)) = copied(step, strides)? else { return Ok(()) };
    let bytes = |elements: u32| elements as usize * width;
    let (from, len) = (it.input.get(bytes(strides.offset)..), bytes(layer.output_channels));
    copy_rows(
        it.output,
        from.ok_or(Error::ShapeMismatch)?,
        [pixels, len],
        [len, bytes(layer.input_channels)],
    )
}

/// Any strides, in a fifth of the code of [`strided`]. It is slow unless the innermost elements follow each other.
#[inline(always)]
pub(super) fn small(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (strides, inputs) = (constants.strides()?, step.layer.input_channels as usize);
    let Some((Operands { mut input, mut output, .. }, width)) = copied(step, strides)? else {
        return Ok(());
    };
    let ([[grids, grid_step], [lines, line_step], [runs, run_step]], run) = strides.in_runs();
    let bytes = |elements: u32| (elements as usize).wrapping_mul(width);
    while let Some(pixel) = input.split_off(..inputs * width) {
        for at in 0..grids * lines {
            let (grid, line) = (at / lines.max(1), at % lines.max(1));
            let first = strides.offset + grid * grid_step + line * line_step;
            let places = output.split_off_mut(..bytes(runs * run)).zip(pixel.get(bytes(first)..));
            let (to, from) = places.ok_or(Error::ShapeMismatch)?;
            copy_rows(to, from, [runs as usize, bytes(run)], [bytes(run), bytes(run_step)])?;
        }
    }
    Ok(())
}

#[inline(always)]
pub(super) fn strided(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (strides, pixels, inputs) =
        (constants.strides()?, step.pixels()?, step.layer.input_channels as usize);
    let Some((it, width)) = copied(step, strides)? else { return Ok(()) };
    let [[grids, grid_step], [rows, row_step], [columns, column_step]] = strides.axes;
    let axes = [
        Axis { count: columns as usize, steps: [1, column_step as isize] },
        Axis { count: rows as usize, steps: [columns as isize, row_step as isize] },
    ];
    let (mut grid, mut to) =
        (Grid::new(must_cast_slice_mut(it.output), must_cast_slice(it.input), width, axes)?, 0);
    for pixel in 0..pixels {
        for at in 0..grids {
            grid.copy([to, pixel * inputs + (strides.offset + at * grid_step) as usize])?;
            to += (rows * columns) as usize;
        }
    }
    Ok(())
}

/// Its padding holds the output's zero point, and so do the channels around those of the input, which start at
/// the record's `detail`.
#[inline(always)]
pub(super) fn pad(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let (shape, first, value) =
        (step.band()?, step.layer.detail as u32 as usize, step.layer.output[0]);
    let (Window { rows, columns }, inputs, outputs) =
        (shape.window, shape.input_channels, shape.output_channels);
    let encloses = |it: crate::layer::Axis| {
        it.kernel | it.stride == 1 && (it.input == 0 || it.padding + it.input <= it.output)
    };
    Error::ShapeMismatch
        .unless(encloses(rows) && encloses(columns) && first.saturating_add(inputs) <= outputs)?;
    let Some(Operands { mut input, output, .. }) = step.own_operands(shape.checked_lengths()?)?
    else {
        return Ok(());
    };
    output.fill(value);
    let together = if inputs == outputs { columns.input.max(1) } else { 1 };
    for y in rows.padding..rows.padding + rows.input {
        for x in (columns.padding..columns.padding + columns.input).step_by(together) {
            let to = output.get_mut((y * columns.output + x) * outputs + first..);
            let (to, from) =
                to.zip(input.split_off(..together * inputs)).ok_or(Error::ShapeMismatch)?;
            copy_run(to, from);
        }
    }
    Ok(())
}

/// Copies each pixel to its channels of the output, and leaves the others as they are.
#[inline(always)]
pub(super) fn concatenate(step: &mut Step, _: &mut StoredConstants) -> Result<()> {
    let (own, all) = (step.layer.input_channels as usize, step.layer.output_channels as usize);
    let (pixels, first) = (step.pixels()?, step.layer.detail as u32 as usize);
    Error::ShapeMismatch.unless(own != 0 && first.saturating_add(own) <= all)?;
    let lengths = [product(pixels, own)?, step.outputs()?];
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    copy_rows(
        it.output.get_mut(first..).ok_or(Error::ShapeMismatch)?,
        it.input,
        [pixels, own],
        [all, own],
    )
}
