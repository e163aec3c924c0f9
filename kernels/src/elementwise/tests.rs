//! Properties of the engine against naive references, and the edge cases of the operators.

use fastrand::Rng;

use super::functions::*;
use super::*;
use crate::tensor::random::{Sample, all_coordinates, shape};
use crate::tensor::{Bool, DType, DTypes, Element, Layout, Tensor, TensorMut, f16};
use crate::{Error, Result};

const ALL: u32 = DTypes::ALL.bits();

/// The shape of an output; now and then a dimension is longer than a conversion buffer.
fn output_shape(rng: &mut Rng) -> Vec<usize> {
    match rng.u8(..12) {
        0 => vec![2, rng.usize(250..300)],
        1..4 => vec![rng.usize(1..4), rng.usize(7..20)],
        _ => shape(rng, 5),
    }
}

/// A tensor with dimensions that broadcasts to `shape`, if that has any.
fn operand<T: Element>(rng: &mut Rng, shape: &[usize]) -> Sample<T> {
    let kept = &shape[rng.usize(..shape.len().max(1))..];
    let own: Vec<usize> =
        kept.iter().map(|&size| if rng.u8(..4) == 0 { 1 } else { size }).collect();
    Sample::new(rng, &own, |rng| if rng.u8(..4) == 0 { T::ZERO } else { rng.i8(..).cast() })
}

fn broadcast<T: Element>(sample: &Sample<T>, at: &[usize]) -> T {
    let shape = sample.view().shape().to_vec();
    let own = at[at.len() - shape.len()..].iter().zip(shape).map(|(at, size)| at % size);
    sample.get(&own.collect::<Vec<_>>())
}

type Binary = for<'a> fn(Operand<'a>, Operand<'a>, &mut TensorMut<'_>) -> Result<()>;

fn agrees<A: Element, B: Element, R: Element>(kernel: Binary, reference: impl Fn(A, B) -> R) {
    let rng = &mut Rng::with_seed(7);
    for _ in 0..150 {
        let shape = output_shape(rng);
        let (a, b) = (operand::<A>(rng, &shape), operand::<B>(rng, &shape));
        let mut out = Sample::<R>::output(rng, &shape);
        kernel((&a.tensor()).into(), (&b.tensor()).into(), &mut out.tensor_mut()).unwrap();
        for at in all_coordinates(&shape) {
            assert_eq!(
                out.get(&at),
                reference(broadcast(&a, &at), broadcast(&b, &at)),
                "{shape:?} at {at:?}"
            );
        }
    }
}

#[test]
fn binary_operators_broadcast_and_promote_in_any_layout() {
    agrees(|a, b, out| sub(a, b, out), |a: f32, b: f32| a - b);
    agrees(|a, b, out| sub(a, b, out), |a: u8, b: i8| i16::from(a) - i16::from(b));
    agrees(|a, b, out| mul(a, b, out), |a: i8, b: i8| a.wrapping_mul(b));
    agrees(|a, b, out| mul(a, b, out), |a: i8, b: i8| i64::from(a.wrapping_mul(b)));
    agrees(|a, b, out| add(a, b, out), |a: i64, b: f16| f16::from_f32(a as f32 + b.to_f32()));
    agrees(|a, b, out| add(a, b, out), |a: Bool, b: Bool| a.maximum(b));
    agrees(|a, b, out| maximum(a, b, out), |a: f32, b: f64| f64::from(a).max(b));
    agrees(|a, b, out| lt(a, b, out), |a: u8, b: i8| Bool::from(i16::from(a) < b.into()));
    agrees(|a, b, out| bitwise_xor(a, b, out), |a: i32, b: i64| i64::from(a) ^ b);
}

#[test]
fn an_operand_can_be_the_output() {
    fn check<T: Element>(rng: &mut Rng) {
        let shape = output_shape(rng);
        let (other, first) = (operand::<T>(rng, &shape), rng.bool());
        let mut out = Sample::<T>::new(rng, &shape, |rng| rng.i8(..).cast());
        let (before, tensor) = (out.to_vec(), other.tensor());
        let (a, b) = if first {
            (Operand::Output, (&tensor).into())
        } else {
            ((&tensor).into(), Operand::Output)
        };
        sub(a, b, &mut out.tensor_mut()).unwrap();
        for (at, old) in all_coordinates(&shape).iter().zip(before) {
            let difference = old.cast::<i32>() - broadcast(&other, at).cast::<i32>();
            assert_eq!(out.get(at).cast::<i32>(), if first { difference } else { -difference });
        }
    }
    let rng = &mut Rng::with_seed(8);
    for _ in 0..200 {
        check::<f32>(rng);
        check::<i16>(rng);
    }
}

#[test]
fn select_broadcasts_all_three_operands() {
    fn check<A: Element, B: Element>(rng: &mut Rng) {
        let shape = output_shape(rng);
        let (mask, a, b) =
            (operand::<Bool>(rng, &shape), operand::<A>(rng, &shape), operand::<B>(rng, &shape));
        let mut out = Sample::<B>::output(rng, &shape);
        select(&mask.tensor(), &a.tensor(), &b.tensor(), &mut out.tensor_mut()).unwrap();
        for at in all_coordinates(&shape) {
            let chosen = if broadcast(&mask, &at).into() {
                broadcast(&a, &at).cast()
            } else {
                broadcast(&b, &at)
            };
            assert_eq!(out.get(&at), chosen);
        }
        let before = out.to_vec();
        select(&mask.tensor(), 5, Operand::Output, &mut out.tensor_mut()).unwrap();
        for (at, old) in all_coordinates(&shape).iter().zip(before) {
            assert_eq!(out.get(at), if broadcast(&mask, at).into() { 5.cast() } else { old });
        }
    }
    let rng = &mut Rng::with_seed(9);
    for _ in 0..150 {
        check::<f32, f32>(rng);
        check::<i64, i64>(rng);
        check::<u8, f16>(rng);
    }
}

/// `O` of two vectors of one element.
fn apply<O: Operator, T: Element>(a: T, b: T) -> Result<T> {
    let (a, b, mut out) = ([a], [b], [T::ZERO]);
    let (a, b) = (Tensor::new(&a, &[1])?, Tensor::new(&b, &[1])?);
    map::<ALL, O>(&[(&a).into(), (&b).into()], &[], &mut TensorMut::new(&mut out, &[1])?)?;
    Ok(out[0])
}

#[test]
fn integer_division_takes_every_sign_and_never_traps() {
    for (a, b, trunc, fmod, floor, remainder) in [
        (7, 2, 3, 1, 3, 1),
        (-7, 2, -3, -1, -4, 1),
        (7, -2, -3, 1, -4, -1),
        (-6, 2, -3, 0, -3, 0),
        (i64::MIN, -1, i64::MIN, 0, i64::MIN, 0),
    ] {
        let found =
            [apply::<DivTrunc, _>, apply::<Fmod, _>, apply::<DivFloor, _>, apply::<Remainder, _>]
                .map(|f| f(a, b));
        assert_eq!(found, [trunc, fmod, floor, remainder].map(Ok), "{a} and {b}");
    }
    assert_eq!(apply::<DivFloor, i8>(-128, -1), Ok(-128));
    assert_eq!(apply::<Remainder, u8>(1, 0), Err(Error::DivisionByZero));
}

#[test]
fn float_division_follows_python() {
    assert_eq!(apply::<DivFloor, f64>(1.0, 0.1), Ok(9.0));
    assert_eq!(apply::<DivFloor, f32>(-1.0, f32::INFINITY), Ok(-1.0));
    assert_eq!(apply::<DivFloor, f32>(-1.0, 0.0), Ok(f32::NEG_INFINITY));
    assert_eq!(apply::<Remainder, f32>(-0.5, 2.0), Ok(1.5));
    assert_eq!(apply::<Fmod, f32>(-0.5, 2.0), Ok(-0.5));
}

#[test]
fn powers_and_shifts_take_any_exponent() {
    for (base, exponent, expected) in
        [(3, 4, 81), (-1, -3, -1), (-1, -2, 1), (1, -9, 1), (2, -1, 0), (0, 0, 1), (2, i32::MAX, 0)]
    {
        assert_eq!(apply::<Pow, i32>(base, exponent), Ok(expected));
    }
    for (value, bits, left, right) in
        [(-96, 1, 64, -48), (-96, 8, 0, -1), (96, 100, 0, 0), (-96, -1, 0, -1)]
    {
        assert_eq!(
            (apply::<ShiftLeft, i8>(value, bits), apply::<ShiftRight, i8>(value, bits)),
            (Ok(left), Ok(right))
        );
    }
}

#[test]
fn nan_passes_through_activations() {
    for function in [
        apply::<Relu, f32>,
        apply::<Maximum, f32>,
        apply::<Minimum, f32>,
        apply::<Round, f32>,
        apply::<Sigmoid, f32>,
    ] {
        assert!(function(f32::NAN, 1.0).unwrap().is_nan());
    }
    let rounded = [0.5, 1.5, -2.5, 8388609.0].map(|x| apply::<Round, f32>(x, 0.0));
    assert_eq!(rounded, [0.0, 2.0, -2.0, 8388609.0].map(Ok));
}

#[test]
fn operands_are_cast_before_they_are_compared() {
    let mut equal = [Bool::ZERO];
    let tenth = [f16::from_f32(0.1)];
    eq(&Tensor::new(&tenth, &[1]).unwrap(), 0.1, &mut TensorMut::new(&mut equal, &[1]).unwrap())
        .unwrap();
    assert_eq!(equal, [Bool::ONE]);
    let large = Tensor::new(&[(1i64 << 53) + 1], &[1]).unwrap();
    eq(&large, 1 << 53, &mut TensorMut::new(&mut equal, &[1]).unwrap()).unwrap();
    assert_eq!(equal, [Bool::ZERO]);
}

#[test]
fn bad_operands_are_named() {
    let (floats, flags) =
        (Tensor::new(&[1f32; 3], &[3]).unwrap(), Tensor::new(&[Bool::ONE], &[1]).unwrap());
    let mut data = [0i32; 3];
    assert_eq!(
        add(&floats, 1, &mut TensorMut::new(&mut data, &[3]).unwrap()),
        Err(Error::DtypeMismatch)
    );
    assert_eq!(
        eq(&floats, 1, &mut TensorMut::new(&mut data, &[2]).unwrap()),
        Err(Error::ShapeMismatch)
    );
    assert_eq!(
        sub(&flags, &flags, &mut TensorMut::new(&mut data, &[3]).unwrap()),
        Err(Error::UnsupportedDtype)
    );
    assert_eq!(
        pow(Operand::Output, -1, &mut TensorMut::new(&mut data, &[3]).unwrap()),
        Err(Error::InvalidArgument)
    );
}

#[test]
fn a_mask_of_the_tensors_dtypes_is_enough() {
    const MASK: u32 = DTypes::of(&[DType::I8, DType::Bool]).bits();
    let (input, mut flags) = (Tensor::new(&[0i8, 1], &[2]).unwrap(), [Bool::ZERO; 2]);
    map::<MASK, Gt>(
        &[(&input).into(), 0.5.into()],
        &[],
        &mut TensorMut::new(&mut flags, &[2]).unwrap(),
    )
    .unwrap();
    assert_eq!(flags, [Bool::ZERO, Bool::ONE]);

    const ROOTS: u32 = DTypes::of(&[DType::I8, DType::F32]).bits();
    let mut roots = [9f32; 2];
    map::<ROOTS, Sqrt>(&[(&input).into()], &[], &mut TensorMut::new(&mut roots, &[2]).unwrap())
        .unwrap();
    assert_eq!(roots, [0.0, 1.0]);
}

#[test]
fn complex_numbers_multiply_and_have_a_real_magnitude() {
    let layout = Layout::contiguous(&[1]).unwrap();
    let z = Tensor::from_bytes(
        DType::Complex64,
        bytemuck::bytes_of(&[0x4080_0000_4040_0000u64]),
        layout.clone(),
    )
    .unwrap();
    let (mut square, mut magnitude) = ([0u64], [0f32]);
    mul(
        &z,
        &z,
        &mut TensorMut::from_bytes(DType::Complex64, bytemuck::bytes_of_mut(&mut square), layout)
            .unwrap(),
    )
    .unwrap();
    map::<ALL, Abs>(&[(&z).into()], &[], &mut TensorMut::new(&mut magnitude, &[1]).unwrap())
        .unwrap();
    assert_eq!((bytemuck::cast::<_, [f32; 2]>(square), magnitude), ([-7.0, 24.0], [5.0]));
}

#[test]
fn buckets_count_the_boundaries_below() {
    let values = Tensor::new(&[0.5f32, 1.0, 9.0, f32::NAN], &[4]).unwrap();
    let boundaries = Tensor::new(&[1i64, 1, 3], &[3]).unwrap();
    for (right, expected) in [(false, [0, 0, 3, 3]), (true, [0, 2, 3, 3])] {
        let mut buckets = [0i32; 4];
        bucketize::<ALL>(
            (&values).into(),
            &boundaries,
            right,
            &mut TensorMut::new(&mut buckets, &[4]).unwrap(),
        )
        .unwrap();
        assert_eq!(buckets, expected);
    }
    assert_eq!(
        [false, true].map(|nan| allclose::<ALL>(&values, &values, [0.0; 2], nan)),
        [Ok(false), Ok(true)]
    );
}

#[test]
fn bounds_beyond_an_integer_dtype_do_not_wrap() {
    let clamped = |low: i64, high: i64| {
        let mut data = [0u8, 5, 250];
        let mut out = TensorMut::new(&mut data, &[3])?;
        clamp::<ALL>(Operand::Output, [Some(low.into()), Some(high.into())], &mut out)?;
        Ok(data)
    };
    assert_eq!(clamped(-1, 300), Ok([0, 5, 250]));
    assert_eq!(clamped(9, 7), Ok([7, 7, 7]));
    assert_eq!(clamped(0, -1), Err(Error::ValueOutOfRange));
    assert_eq!(apply::<Maximum, u64>(u64::MAX, 1), Ok(u64::MAX));
}
