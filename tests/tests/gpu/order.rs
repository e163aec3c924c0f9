//! Sorting and the unique family, which are exact.

use fastrand::Rng;
use rushlight::tensor::{Bool, Element, bf16, f16};
use rushlight_compiler::{DType, Tensor};

use crate::{EXACT, agree, constant, room};

/// Both sides of a scan's chunk, a workgroup, two levels of a scan, and one and two tiles of a sort.
const LENGTHS: [i32; 16] =
    [1, 2, 31, 32, 33, 255, 256, 257, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097];
const MILLION: i32 = 1_000_000;

fn outputs<T: Element>(len: i32) -> [Tensor; 3] {
    [room(T::DTYPE, 1, len), room(DType::I64, 1, len), room(DType::I64, 1, len)]
}

fn unique<T: Element>(data: &[T]) {
    let len = data.len() as i32;
    let input = Tensor::of(&[len], data);
    agree("aten::_unique2.out", &[&input, &true, &true, &true], &outputs::<T>(len), EXACT);
}

fn whole_family<T: Element>(data: &[T]) {
    let len = data.len() as i32;
    let (input, outputs) = (Tensor::of(&[len], data), outputs::<T>(len));
    unique(data);
    agree("aten::unique_consecutive.out", &[&input, &true, &true, &()], &outputs, EXACT);
    for descending in [false, true] {
        agree("aten::sort.values", &[&input, &0, &descending], &outputs[..2], EXACT);
    }
}

#[test]
fn a_million_distinct_elements() {
    let mut data: Vec<_> = (0..MILLION).map(|index| index.wrapping_mul(4093) ^ i32::MIN).collect();
    Rng::with_seed(1).shuffle(&mut data);
    unique(&data);
}

#[test]
fn a_million_elements_of_two_values() {
    let mut rng = Rng::with_seed(2);
    unique(&(0..MILLION).map(|_| if rng.bool() { i32::MAX } else { -7 }).collect::<Vec<_>>());
}

#[test]
fn lengths_around_every_boundary_with_the_largest_key() {
    let mut rng = Rng::with_seed(3);
    for len in LENGTHS {
        let data: Vec<_> = (0..len).map(|_| i32::MAX - rng.i32(0..len.min(40)).pow(5)).collect();
        whole_family(&data);
    }
}

#[test]
fn every_dtype_at_its_extremes() {
    fn draw<T: Element>(values: &[T]) {
        let (mut rng, values) = (Rng::with_seed(4), [values, &[T::LOWEST, T::HIGHEST]].concat());
        whole_family(&(0..300).map(|_| *rng.choice(&values).unwrap()).collect::<Vec<_>>());
    }
    // Neighbours that a float cannot tell apart, and pairs that differ in only one word.
    let wide = [0, -1, 1 << 24, (1 << 24) + 1, 1 << 32, (1 << 32) + 1, -1 << 32, i64::MAX - 1, 127];
    let floats =
        [0.0, -0.0, f64::NAN, -f64::NAN, 1.0, 1.0 + 1e-12, -1.0, 1e-40, -1e-40, 6e-8, 5e-324];
    macro_rules! each {
        ($values:ident as $($type:ty),+) => {$(draw(&$values.map(Element::cast::<$type>));)+};
    }
    each!(wide as Bool, u8, i8, u16, i16, u32, i32, u64, i64);
    each!(floats as f16, bf16, f32, f64);
}

#[test]
fn slices_along_each_dimension() {
    let mut rng = Rng::with_seed(5);
    for sizes in [[700, 1, 3], [40, 2, 35], [3, 1500, 2], [1, 9, 1], [6, 5, 4]] {
        let len = sizes.iter().product();
        let narrow = constant(&sizes, || if rng.u8(..) < 250 { 0.5 } else { -1f32 });
        let wide = constant(&sizes, || rng.i64(-1..1) << 40).dim_order(&[2, 0, 1]);
        for (input, dtype) in [(narrow, DType::F32), (wide, DType::I64)] {
            let indices = |rank| room(DType::I64, rank, len);
            let outputs = [room(dtype, 3, len), indices(1), indices(1)];
            for dim in 0..3i64 {
                agree(
                    "aten::unique_dim.out",
                    &[&input, &dim, &true, &true, &true],
                    &outputs,
                    EXACT,
                );
                agree(
                    "aten::unique_consecutive.out",
                    &[&input, &true, &true, &dim],
                    &outputs,
                    EXACT,
                );
                let sorted = [room(dtype, 3, len), indices(3)];
                agree("aten::sort.values", &[&input, &dim, &(dim == 1)], &sorted, EXACT);
                agree("aten::topk.values", &[&input, &1, &dim, &true, &true], &sorted, EXACT);
            }
        }
    }
}

#[test]
fn a_row_with_nan_equals_no_other() {
    let mut rng = Rng::with_seed(6);
    let input = constant(&[200, 3], || *rng.choice(&[0.0, -0.0, 1.0, f32::NAN]).unwrap());
    let outputs = [room(DType::F32, 2, 600), room(DType::I64, 1, 200), room(DType::I32, 1, 200)];
    agree("aten::unique_dim.out", &[&input, &0, &true, &true, &true], &outputs, EXACT);
}
