//! `pixel_shuffle` and its inverse, which trade channels for resolution.

use super::copy;
use crate::tensor::{Layout, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// Which way pixels move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    /// `[.., C r r, H, W]` to `[.., C, H r, W r]`.
    ToSpace,
    /// The reverse.
    ToDepth,
}

impl Shuffle {
    /// The shape of the result for the factor `r`.
    pub fn shape(self, input: &Shape, factor: i64) -> Result<Shape> {
        let r = usize::try_from(factor).ok().filter(|&r| r > 0).ok_or(Error::InvalidArgument)?;
        let (batch, &[channels, height, width]) =
            input.split_last_chunk().ok_or(Error::ShapeMismatch)?;
        let times = |size: usize, by| size.checked_mul(by).ok_or(Error::SizeOverflow);
        let over = |size: usize, by: usize| match size.checked_rem(by) {
            Some(0) => size.checked_div(by).ok_or(Error::ShapeMismatch),
            _ => Err(Error::ShapeMismatch),
        };
        let image = match self {
            Self::ToSpace => [over(channels, times(r, r)?)?, times(height, r)?, times(width, r)?],
            Self::ToDepth => [times(channels, times(r, r)?)?, over(height, r)?, over(width, r)?],
        };
        Shape::from_sizes(batch.iter().copied().chain(image))
    }

    /// Moves the pixels of `input`, which has at most 14 dimensions.
    pub fn run(self, input: &Tensor<'_>, factor: i64, out: &mut TensorMut<'_>) -> Result<()> {
        Error::OutputShape.unless(*out.shape() == self.shape(input.shape(), factor)?)?;
        let r = factor as usize;
        let (from, to) = match self {
            Self::ToSpace => blocks(input.layout(), out.layout(), r)?,
            Self::ToDepth => {
                blocks(out.layout(), input.layout(), r).map(|(deep, wide)| (wide, deep))?
            }
        };
        copy(&input.with_layout(from)?, &mut out.with_layout(to)?)
    }
}

/// Both layouts as `[.., C, r, r, H, W]`.
fn blocks(deep: &Layout, wide: &Layout, r: usize) -> Result<(Layout, Layout)> {
    let batch = deep.rank().saturating_sub(3);
    let image = |layout: &Layout| {
        Ok::<_, Error>([layout.axis(batch)?, layout.axis(batch + 1)?, layout.axis(batch + 2)?])
    };
    let [(_, plane), rows, columns] = image(deep)?;
    let [channels, (_, row), (_, column)] = image(wide)?;
    let scaled = |stride: isize| stride.wrapping_mul(r as isize);
    let split = |layout: &Layout, image: [(usize, isize); 5]| {
        Layout::from_axes(layout.axes().take(batch).chain(image), layout.offset())
    };
    Ok((
        split(
            deep,
            [(channels.0, scaled(scaled(plane))), (r, scaled(plane)), (r, plane), rows, columns],
        )?,
        split(
            wide,
            [channels, (r, row), (r, column), (rows.0, scaled(row)), (columns.0, scaled(column))],
        )?,
    ))
}
