//! Matrices of quantized weights that are turned into floats a piece at a time, as they are used.

use crate::elementwise::{Rounding, rounder};
use crate::index::advance;
use crate::movement::{each_row, offsets_from};
use crate::tensor::convert::{CHUNK, Load, loader, storer};
use crate::tensor::{DType, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// How a byte holds weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// One, signed if the dtype is.
    Byte = 1,
    /// Two from -8 to 7, offset by 8, the first in the high bits.
    Nibbles = 2,
    /// Four from -2 to 1, offset by 2, the first in the low bits.
    Pairs = 4,
}

/// A matrix, or a vector as one column, read as `f32`.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    bytes: &'a [u8],
    load: Load<f32>,
    offset: usize,
    sizes: [usize; 2],
    strides: [isize; 2],
}

impl<'a> Matrix<'a> {
    fn new<const D: u32>(tensor: &Tensor<'a>) -> Result<Self> {
        let layout = tensor.layout();
        Error::ShapeMismatch.unless(matches!(layout.rank(), 1 | 2))?;
        let (rows, columns) = (layout.axis(0)?, layout.axis(1).unwrap_or((1, 0)));
        Ok(Self {
            bytes: tensor.bytes(),
            load: loader::<D, f32>(tensor.dtype())?,
            offset: layout.offset(),
            sizes: [rows.0, columns.0],
            strides: [rows.1, columns.1],
        })
    }

    fn at(&self, row: usize, column: usize) -> usize {
        advance(advance(self.offset, self.strides[0], row), self.strides[1], column)
    }

    fn read(&self, row: usize, column: usize, values: &mut [f32]) {
        (self.load)(self.bytes, self.at(row, column), self.strides[1], values);
    }

    fn get(&self, row: usize, column: usize) -> f32 {
        let mut value = [0.0];
        self.read(row, column, &mut value);
        value[0]
    }
}

/// Quantized rows, each cut into equal groups that have a scale and perhaps a zero point.
pub struct Weights<'a> {
    codes: Matrix<'a>,
    packing: Packing,
    scales: Matrix<'a>,
    scales_dtype: DType,
    zero_points: Option<Matrix<'a>>,
    columns: usize,
    /// Columns in a group; the last group may have fewer.
    group: usize,
}

impl<'a> Weights<'a> {
    /// `scales` and `zero_points` are `[rows]` or `[rows, groups]`.
    pub fn new<const D: u32>(
        codes: &Tensor<'a>,
        packing: Packing,
        scales: &Tensor<'a>,
        zero_points: Option<&Tensor<'a>>,
    ) -> Result<Self> {
        Error::UnsupportedDtype
            .unless(matches!(codes.dtype(), DType::I8 | DType::U8) && scales.dtype().is_float())?;
        let [rows, bytes] = codes.shape().sizes()?;
        let columns = bytes.checked_mul(packing as usize).ok_or(Error::SizeOverflow)?;
        let (scales_dtype, scales) = (scales.dtype(), Matrix::new::<D>(scales)?);
        let zero_points = zero_points.map(Matrix::new::<D>).transpose()?;
        let agree = zero_points.is_none_or(|zero_points| zero_points.sizes == scales.sizes);
        Error::ShapeMismatch.unless(agree && scales.sizes[0] == rows && scales.sizes[1] > 0)?;
        let group = columns.div_ceil(scales.sizes[1].max(1));
        Ok(Self {
            codes: Matrix::new::<D>(codes)?,
            packing,
            scales,
            scales_dtype,
            zero_points,
            columns,
            group,
        })
    }

    /// The number of rows and of columns, unpacked.
    pub fn sizes(&self) -> [usize; 2] {
        [self.codes.sizes[0], self.columns]
    }

    /// The weights of `row` from `start` on, as many as there are and as fit in `buffer`.
    fn read<'b>(
        &self,
        row: usize,
        start: usize,
        round: Option<Rounding<f32>>,
        buffer: &'b mut [f32; CHUNK],
    ) -> &'b [f32] {
        let values = &mut buffer[..CHUNK.min(self.columns - start)];
        let byte = |column| {
            self.codes.bytes.get(self.codes.at(row, column)).map_or(0, |&byte| i32::from(byte))
        };
        let columns = values.iter_mut().zip(start..);
        match self.packing {
            Packing::Byte => self.codes.read(row, start, values),
            Packing::Nibbles => columns.for_each(|(value, at)| {
                *value = ((byte(at / 2) >> (4 - at % 2 * 4) & 15) - 8) as f32
            }),
            Packing::Pairs => columns
                .for_each(|(value, at)| *value = ((byte(at / 4) >> (at % 4 * 2) & 3) - 2) as f32),
        }
        let (size, mut done) = (self.group.max(1), 0);
        while let Some(rest @ [_, ..]) = values.get_mut(done..) {
            let (group, len) =
                ((start + done) / size, rest.len().min(size - (start + done) % size));
            let (part, scale) = (&mut rest[..len], self.scales.get(row, group));
            if let Some(zero_points) = &self.zero_points {
                let zero_point = zero_points.get(row, group);
                part.iter_mut().for_each(|value| *value -= zero_point);
                round.inspect(|round| round(part));
            }
            part.iter_mut().for_each(|value| *value *= scale);
            round.inspect(|round| round(part));
            done += len;
        }
        values
    }

    /// The shape of [`embed`](Self::embed)'s result.
    pub fn embedded_shape(&self, indices: &Shape) -> Result<Shape> {
        indices.with_dim(indices.rank(), self.columns)
    }

    /// Looks up rows. As in PyTorch, they are computed in the dtype of the scales.
    pub fn embed<const D: u32>(&self, indices: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
        Error::OutputShape.unless(*out.shape() == self.embedded_shape(indices.shape())?)?;
        let (store, round) = (storer::<D, f32>(out.dtype())?, rounder::<D, f32>(self.scales_dtype));
        let (bytes, layout) = out.parts();
        let (_, stride) = layout.axis(indices.shape().rank())?;
        let (mut buffer, mut position) = ([0.0; CHUNK], 0);
        each_row(indices, self.codes.sizes[0], &mut |row| {
            let first = offsets_from(layout, position).next().unwrap_or(0);
            for start in (0..self.columns).step_by(CHUNK) {
                store(
                    self.read(row, start, round, &mut buffer),
                    bytes,
                    advance(first, stride, start),
                    stride,
                );
            }
            position += self.columns;
            Ok(())
        })
    }

    /// `input @ weights`, or with `transposed` `input @ weights.T`, summed in `f32`.
    pub fn multiply<const D: u32>(
        &self,
        input: &Tensor<'_>,
        transposed: bool,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let ([count, depth], [rows, columns]) = (input.shape().sizes()?, self.sizes());
        let (inner, width) = if transposed { (columns, rows) } else { (rows, columns) };
        Error::ShapeMismatch.unless(depth == inner)?;
        Error::OutputShape.unless(**out.shape() == [count, width])?;
        Error::UnsupportedDtype.unless(input.dtype().is_float() && out.dtype().is_float())?;
        let (input, store) = (Matrix::new::<D>(input)?, storer::<D, f32>(out.dtype())?);
        let (bytes, layout) = out.parts();
        let (mut buffer, mut factors) = ([0.0; CHUNK], [0.0; CHUNK]);
        for i in 0..if width == 0 { 0 } else { count } {
            for first in (0..width).step_by(CHUNK) {
                let sums = &mut [0.0; CHUNK][..CHUNK.min(width - first)];
                for start in (0..depth).step_by(CHUNK) {
                    let factors = &mut factors[..CHUNK.min(depth - start)];
                    input.read(i, start, factors);
                    if transposed {
                        for (sum, row) in sums.iter_mut().zip(first..) {
                            let weights = self.read(row, start, None, &mut buffer);
                            *sum += weights
                                .iter()
                                .zip(&*factors)
                                .map(|(weight, factor)| weight * factor)
                                .sum::<f32>();
                        }
                    } else {
                        for (factor, row) in factors.iter().zip(start..) {
                            let weights = self.read(row, first, None, &mut buffer);
                            sums.iter_mut()
                                .zip(weights)
                                .for_each(|(sum, weight)| *sum += weight * factor);
                        }
                    }
                }
                store(sums, bytes, layout.offset_of(&[i, first])?, layout.axis(1)?.1);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::random::{Sample, all_coordinates};

    const ALL: u32 = u32::MAX;

    #[test]
    fn packed_rows_unpack_in_the_exporters_order() {
        let (codes, scales) = (
            Tensor::new(&[0u8, 0, 0x1e, 0xf0], &[2, 2]).unwrap(),
            Tensor::new(&[9f32, 2.0], &[2]).unwrap(),
        );
        let cases: [(_, &[f32]); 2] = [
            (Packing::Nibbles, &[-14.0, 12.0, 14.0, -16.0]),
            (Packing::Pairs, &[0.0, 2.0, -2.0, -4.0, -4.0, -4.0, 2.0, 2.0]),
        ];
        for (packing, expected) in cases {
            let weights = Weights::new::<ALL>(&codes, packing, &scales, None).unwrap();
            let mut data = vec![0f32; expected.len()];
            let mut out = TensorMut::new(&mut data, &[expected.len()]).unwrap();
            assert_eq!(
                weights.embed::<ALL>(&Tensor::new(&[2i64], &[]).unwrap(), &mut out),
                Err(Error::IndexOutOfRange)
            );
            weights.embed::<ALL>(&Tensor::new(&[1i64], &[]).unwrap(), &mut out).unwrap();
            assert_eq!(data, expected);
        }
    }

    #[test]
    fn products_match_the_dequantized_matrix() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for (rows, columns, groups) in [(3, 8, 2), (2, 300, 3), (270, 5, 2), (0, 4, 1)] {
            let codes = Sample::new(rng, &[rows, columns], |rng| rng.i8(..));
            let [scales, zeros] =
                [(); 2].map(|()| Sample::new(rng, &[rows, groups], |rng| f32::from(rng.i8(-4..4))));
            let weights = Weights::new::<ALL>(
                &codes.tensor(),
                Packing::Byte,
                &scales.tensor(),
                Some(&zeros.tensor()),
            )
            .unwrap();
            let weight = |row, column: usize| {
                let group = [row, column / usize::div_ceil(columns, groups)];
                (f32::from(codes.get(&[row, column])) - zeros.get(&group)) * scales.get(&group)
            };
            for (transposed, depth, width) in [(false, rows, columns), (true, columns, rows)] {
                let input = Sample::new(rng, &[2, depth], |rng| f32::from(rng.i8(-4..4)));
                let mut out = Sample::<f32>::output(rng, &[2, width]);
                weights
                    .multiply::<ALL>(&input.tensor(), transposed, &mut out.tensor_mut())
                    .unwrap();
                for at in all_coordinates(&[2, width]) {
                    let term = |k| {
                        input.get(&[at[0], k])
                            * if transposed { weight(at[1], k) } else { weight(k, at[1]) }
                    };
                    assert_eq!(out.get(&at), (0..depth).map(term).sum::<f32>());
                }
            }
        }
    }
}
