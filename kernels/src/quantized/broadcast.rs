//! Sums, differences and products of int8 tensors that are broadcast against each other.

use super::{add, multiply};
use crate::arch::clamp;
use crate::index::{Runs, advance, gather_run};
use crate::layer::{Add, Addend, Multiply, OutputRange, Requantization, Source};
use crate::tensor::{View, ViewMut};
use crate::{Error, Result};

/// An operand whose elements are not neighbours is gathered into pieces of this length.
const PIECE: usize = 128;

/// Computes an output from two operands, one of which may be shorter, and then repeats.
type Kernel<'a> = &'a dyn Fn(&[i8], &[i8], &mut [i8]) -> Result<()>;

/// The sum of two tensors, both broadcast to the shape of `out`.
pub fn add_broadcast(sum: &Add, operands: [&View<i8>; 2], out: &mut ViewMut<i8>) -> Result<()> {
    for_each_run(operands, out, &|left, right, output| {
        add(sum, Source::Slice(left), Source::Slice(right), output)
    })
}

/// As [`add_broadcast`], with the second operand subtracted after it is scaled.
pub fn subtract_broadcast(
    sum: &Add,
    operands: [&View<i8>; 2],
    out: &mut ViewMut<i8>,
) -> Result<()> {
    let scales = [sum.left.requantization, sum.right.requantization, sum.requantization];
    scales.iter().try_for_each(|scale| scale.check())?;
    let Requantization { multiplier, shift } = sum.right.requantization;
    // Scaling rounds ties upward, so a negated multiplier gives the same bits only if no operand
    // makes a tie. A tie needs 10 trailing zeros in the product, of which an operand has up to 7.
    if multiplier > 0 && shift <= 0 && !(3..=10).contains(&multiplier.trailing_zeros()) {
        let requantization = Requantization { multiplier: -multiplier, shift };
        let right = Addend { requantization, ..sum.right };
        return add_broadcast(&Add { right, ..*sum }, operands, out);
    }
    for_each_run(operands, out, &|left, right, output| {
        let pairs = left.iter().cycle().zip(right.iter().cycle());
        output.iter_mut().zip(pairs).for_each(|(slot, (&a, &b))| *slot = sum.subtract(a, b));
        Ok(())
    })
}

/// The product of two tensors, both broadcast to the shape of `out`, held to a minimum and a maximum.
pub fn multiply_broadcast(
    product: &Multiply,
    [min, max]: [i8; 2],
    operands: [&View<i8>; 2],
    out: &mut ViewMut<i8>,
) -> Result<()> {
    let range = OutputRange::new(0, min.into(), max.into())?;
    for_each_run(operands, out, &|left, right, output| {
        multiply(product, Source::Slice(left), Source::Slice(right), output)?;
        clamp(output, range);
        Ok(())
    })
}

/// Covers `out`, which is dense, with calls of `kernel`.
#[inline(never)]
fn for_each_run(operands: [&View<i8>; 2], out: &mut ViewMut<i8>, kernel: Kernel) -> Result<()> {
    let (output, layout) = out.parts();
    let [left, right] = operands.map(|view| view.layout().broadcast_to(layout.shape()));
    let mut runs = Runs::new([layout, &left?, &right?])?;
    let (len, strides) = (runs.len(), runs.strides());
    Error::UnsupportedLayout.unless(strides[0] == 1)?;
    let data = operands.map(View::data);
    let part = |operand: usize, start: usize, len: usize| {
        data[operand].get(start..).and_then(|rest| rest.get(..len)).ok_or(Error::IndexOutOfRange)
    };

    // An operand that is the same for each row, as a value for each channel is, takes one call.
    let (rows, steps) = runs.take_rows();
    let row_counts = match steps.map(|step| (step == len as isize, step == 0)) {
        [(true, _), (true, _), (_, true)] if strides == [1; 3] => Some([rows, 1]),
        [(true, _), (_, true), (true, _)] if strides == [1; 3] => Some([1, rows]),
        _ => None,
    };
    let (piece, mut buffers) = (if strides == [1; 3] { len } else { PIECE }, [[0; PIECE]; 2]);
    // Short rows share a call, whose set-up takes as long as a dozen elements do.
    let together = if steps[0] == len as isize { (PIECE / len.max(1)).max(1) } else { 1 };
    for starts in runs {
        if let Some([left_rows, right_rows]) = row_counts {
            let result = output.get_mut(starts[0]..starts[0] + rows * len);
            kernel(
                part(0, starts[1], left_rows * len)?,
                part(1, starts[2], right_rows * len)?,
                result.ok_or(Error::IndexOutOfRange)?,
            )?;
            continue;
        }
        for row in (0..rows).step_by(together) {
            let (taken, mut done) = (together.min(rows - row), 0);
            while done < len {
                let count = piece.min(len - done);
                let start = |k: usize| advance(advance(starts[k], steps[k], row), strides[k], done);
                let mut pieces = [&[][..]; 2];
                for (operand, (piece, buffer)) in pieces.iter_mut().zip(&mut buffers).enumerate() {
                    let (start, stride, step) =
                        (start(operand + 1), strides[operand + 1], steps[operand + 1]);
                    *piece = if stride == 1 && (taken == 1 || step == len as isize) {
                        part(operand, start, taken * count)?
                    } else {
                        let buffer = buffer.get_mut(..taken * count).unwrap_or_default();
                        gather_rows(data[operand], (start, [step, stride]), count, buffer)?;
                        buffer
                    };
                }
                let result = output.get_mut(start(0)..start(0) + taken * count);
                kernel(pieces[0], pieces[1], result.ok_or(Error::IndexOutOfRange)?)?;
                done += count;
            }
        }
    }
    Ok(())
}

/// Fills `buffer` with rows of `len` elements, which lie in `data` from `start` on at these strides.
fn gather_rows(
    data: &[i8],
    (mut start, [step, stride]): (usize, [isize; 2]),
    len: usize,
    mut buffer: &mut [i8],
) -> Result<()> {
    while let Some(row) = buffer.split_off_mut(..len.max(1)) {
        match stride {
            0 => row.fill(*data.get(start).ok_or(Error::IndexOutOfRange)?),
            _ => gather_run(data, start, stride, row, |value| value),
        }
        start = advance(start, step, 1);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::broadcast;
    use crate::tensor::{DimOrder, Layout};

    fn dense(random: &mut fastrand::Rng, shape: &[usize]) -> Layout {
        let mut order: Vec<u8> = (0..shape.len() as u8).collect();
        if random.bool() {
            random.shuffle(&mut order);
        }
        Layout::with_dim_order(shape, DimOrder::new(&order).unwrap()).unwrap()
    }

    /// The two roundings, in wide arithmetic.
    fn scaled(value: i64, scale: Requantization) -> i64 {
        let high = (value * i64::from(scale.multiplier) + (1 << 30)) >> 31;
        high.signum() * ((high.abs() + (1 << -scale.shift) / 2) >> -scale.shift)
    }

    #[test]
    fn any_broadcast_gives_each_pair_its_result() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let mut shape: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(..5)).collect();
            shape.extend(random.bool().then(|| random.usize(1..300)));
            let operands = [(); 2].map(|()| {
                let sizes = shape[random.usize(..=shape.len()) / 2..].iter();
                let sizes: Vec<_> = sizes.map(|&size| [1, size, size][random.usize(..3)]).collect();
                let layout = dense(random, &sizes);
                (Vec::from_iter((0..layout.numel()).map(|_| random.i8(..))), layout)
            });
            let [a, b] = operands.each_ref().map(|it| View::with_layout(&it.0, it.1.clone()));
            let (a, b, layout) = (a.unwrap(), b.unwrap(), dense(random, &shape));

            // Multipliers with trailing zeros make ties, and a large last scale shows each.
            let mut scale = |shifts| Requantization {
                multiplier: random.i32(1 << 30..) & -1 << random.u32(..12),
                shift: random.i32(shifts),
            };
            let [left, right, last] = [scale(-2..=0), scale(-2..=0), scale(-20..=-17)];
            let (factor, zeros) = (scale(-8..=0), [(); 3].map(|()| random.i8(..)));
            let limits = [random.i8(..-100), random.i8(100..)];
            let sum = Add {
                left: Addend { zero_point: zeros[0], requantization: left },
                right: Addend { zero_point: zeros[1], requantization: right },
                requantization: last,
                output: OutputRange { zero_point: zeros[2], min: limits[0], max: limits[1] },
            };
            let product = Multiply {
                left_zero_point: zeros[0],
                right_zero_point: zeros[1],
                requantization: factor,
                output_zero_point: zeros[2],
            };
            for sign in [1, -1, 0] {
                let mut output = vec![0; layout.numel()];
                let out = &mut ViewMut::with_layout(&mut output, layout.clone()).unwrap();
                match sign {
                    1 => add_broadcast(&sum, [&a, &b], out).unwrap(),
                    -1 => subtract_broadcast(&sum, [&a, &b], out).unwrap(),
                    _ => multiply_broadcast(&product, limits, [&a, &b], out).unwrap(),
                }
                let [a, b] = [&a, &b].map(|view| broadcast::view(view, &shape).unwrap());
                let expected = a.iter().zip(b.iter()).map(|(a, b)| {
                    let [a, b] = [i64::from(a) - zeros[0] as i64, i64::from(b) - zeros[1] as i64];
                    let steps = match sign {
                        0 => scaled(a * b, factor),
                        _ => scaled(scaled(a << 20, left) + sign * scaled(b << 20, right), last),
                    };
                    (steps + i64::from(zeros[2])).clamp(limits[0].into(), limits[1].into()) as i8
                });
                assert!(out.as_view().iter().eq(expected), "{shape:?}, sign {sign}");
            }
        }
    }

    #[test]
    fn a_difference_rounds_its_operand_before_it_negates_it() {
        // One step of the second operand scales to 2^19 and a half, which rounds up.
        let scale = |multiplier, shift| Requantization { multiplier, shift };
        let sum = Add {
            left: Addend { zero_point: 0, requantization: scale(1 << 30, 0) },
            right: Addend { zero_point: 0, requantization: scale((1 << 30) + (1 << 10), 0) },
            requantization: scale(1 << 30, 1),
            output: OutputRange::new(0, -128, 127).unwrap(),
        };
        let (one, mut output) = (View::new(&[1], &[1]).unwrap(), [0]);
        subtract_broadcast(&sum, [&one; 2], &mut ViewMut::new(&mut output, &[1]).unwrap()).unwrap();
        assert_eq!(output, [-1]);
    }
}
