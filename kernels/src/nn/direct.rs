//! Convolution as it is defined, for every dtype, rank and direction.

use super::access::{Accumulator, Reader, Writer};
use super::convolution::Convolution;
use super::image::{Axes, positions};
use crate::Result;
use crate::index::advance;
use crate::tensor::{Tensor, TensorMut};

/// Fills `out`, whatever its spatial sizes. The channel counts are checked.
pub fn convolve<const D: u32, C: Accumulator>(
    convolution: &Convolution,
    [input, weight]: [&Tensor<'_>; 2],
    bias: Option<&Tensor<'_>>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let Convolution { slides, transposed, groups, .. } = *convolution;
    let (x, w, zero) =
        (Axes::<5>::new(input.layout(), 2)?, Axes::<5>::new(weight.layout(), 2)?, C::ZERO);
    let bias_line = bias.map_or(Ok((0, 0)), |bias| {
        bias.layout().axis(0).map(|(_, stride)| (bias.layout().offset(), stride))
    })?;
    let (input, weight, bias) =
        (Reader::<C>::new::<D>(input)?, Reader::new::<D>(weight)?, Reader::or::<D>(bias, &zero)?);
    let (mut out, layout) = Writer::new::<D>(out)?;
    let y = Axes::<5>::new(layout, 2)?;
    let (depth, filters) = (x.sizes[1] / groups.max(1), (y.sizes[1] / groups.max(1)).max(1));
    if y.is_empty() {
        return Ok(());
    }

    for [n, i, j, k] in positions([y.sizes[0], y.sizes[2], y.sizes[3], y.sizes[4]]) {
        // The taps that lie on the input, as offsets into the input and the weights.
        let along = |axis: usize, at: usize| {
            let slide = slides[axis];
            (0..if depth == 0 { 0 } else { w.sizes[axis + 2] }).filter_map(move |tap| {
                let source = if transposed {
                    slide.output(at, tap)?
                } else {
                    slide.position(at, tap).try_into().ok()?
                };
                (source < x.sizes[axis + 2]).then(|| {
                    [advance(0, x.strides[axis + 2], source), advance(0, w.strides[axis + 2], tap)]
                })
            })
        };
        // Sums for several filters share the search for taps.
        for first in (0..y.sizes[1]).step_by(16) {
            let mut sums = [C::ZERO; 16];
            for a in along(0, i) {
                for b in along(1, j) {
                    for c in along(2, k) {
                        let [from, tap] =
                            [0, 1].map(|side| a[side].wrapping_add(b[side]).wrapping_add(c[side]));
                        for (channel, sum) in (first..y.sizes[1]).zip(&mut sums) {
                            let start = channel / filters * depth;
                            let (filter, stride) = if transposed {
                                (w.at([start, channel % filters, 0, 0, 0]), w.strides[0])
                            } else {
                                (advance(w.offset, w.strides[0], channel), w.strides[1])
                            };
                            let line = (
                                advance(advance(x.offset, x.strides[0], n), x.strides[1], start)
                                    .wrapping_add(from),
                                x.strides[1],
                            );
                            *sum = input.dot(
                                line,
                                &weight,
                                (filter.wrapping_add(tap), stride),
                                depth,
                                *sum,
                            );
                        }
                    }
                }
            }
            for (channel, sum) in (first..y.sizes[1]).zip(sums) {
                let bias = bias.at(advance(bias_line.0, bias_line.1, channel));
                out.set(y.at([n, channel, i, j, k]), sum.add_product(bias, C::ONE));
            }
        }
    }
    Ok(())
}
