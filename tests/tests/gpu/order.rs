//! Sorting and the unique family, which are exact.

use fastrand::Rng;
use rushlight::tensor::{Bool, Element, bf16, f16};
use rushlight_compiler::{DType, Tensor};
use rushlight_tests::with_instance;

use crate::{EXACT, agree, call, constant, gpu, room};

/// Both sides of a workgroup, of the longest row that one sorts alone, and of one and two tiles.
const LENGTHS: [i32; 16] =
    [1, 2, 31, 32, 33, 255, 256, 257, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097];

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

/// So many elements give each group several tiles. They are a shuffled list whose result is known.
#[test]
fn millions_of_elements() {
    const LEN: i32 = 2_400_000;
    let Some(gpu) = gpu() else { return };
    // The first run has two elements, and then each has three but the last.
    let (run_of, value_of) = (|place: i32| (place + 1) / 3, |run: i32| (run - 400_000) * 4093);
    let places = (0..i64::from(LEN)).map(|at| (at * 1_000_003 % i64::from(LEN)) as i32);
    let runs = Vec::from_iter(places.map(run_of));
    let input = Tensor::of(&[LEN], &Vec::from_iter(runs.iter().copied().map(value_of)));
    let program = call("aten::_unique2.out", &[&input, &true, &true, &true], &outputs::<i32>(LEN));
    with_instance(&program, |instance| {
        instance.use_gpu(gpu)?;
        let mut forward = instance.method("forward")?;
        let found = forward.execute()?;
        assert!(found.get::<i32>(0)?.iter().copied().eq((0..=LEN / 3).map(value_of)));
        assert!(found.get::<i64>(1)?.iter().copied().eq(runs.iter().map(|&run| i64::from(run))));
        assert!(found.get::<i64>(2)? == [&[2], &[3; LEN as usize / 3 - 1][..], &[1]].concat());
        assert_eq!(forward.gpu_activity().unwrap().delegated, 1);
        Ok(())
    })
    .unwrap();
}

#[test]
fn many_elements_of_two_values() {
    let mut rng = Rng::with_seed(2);
    unique(&(0..100_000).map(|_| if rng.bool() { i32::MAX } else { -7 }).collect::<Vec<_>>());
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
        // One length for each way of sorting.
        for len in [300, 1100] {
            whole_family(&(0..len).map(|_| *rng.choice(&values).unwrap()).collect::<Vec<_>>());
        }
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

/// Passes are left out by how far keys lie from the first, so this tries both sides of each limit.
#[test]
fn integers_that_lie_close_together() {
    let mut rng = Rng::with_seed(7);
    for reach in [15, 16, 31, 32, 47, 48].into_iter().flat_map(|bit| [(1 << bit) - 1, 1i64 << bit])
    {
        for first in [0, i64::MIN + 5, i64::MAX - 5, 3 << 31, i32::MAX.into()] {
            let mut near = || [reach, -reach, rng.i64(-reach..=reach) & reach][rng.usize(..3)];
            let others = (0..1100).map(|_| first.saturating_add(near()));
            let data = Vec::from_iter([first].into_iter().chain(others));
            let sorted = outputs::<i64>(1101);
            agree(
                "aten::sort.values",
                &[&Tensor::of(&[1101], &data), &0, &rng.bool()],
                &sorted[..2],
                EXACT,
            );
            if reach < 1 << 31 {
                unique(&Vec::from_iter(data.iter().map(|&it| it as i32)));
            }
        }
    }
}

/// One key needs the high passes. Unless it is the first or the last, only one lane of one group reads it.
#[test]
fn one_far_integer_among_close_ones() {
    for place in [0, 1, 130, 255, 2047, 2048, 4999] {
        for far in [1 << 20, -1 << 20] {
            let mut data = Vec::from_iter((0..5000).map(|at| at % 100 - 50));
            data[place] = far;
            unique::<i32>(&data);
            unique(&Vec::from_iter(data.iter().map(|&it| i64::from(it).pow(3))));
        }
    }
}

#[test]
fn rows_of_many_lengths() {
    let mut rng = Rng::with_seed(8);
    for sizes in [[1030, 1], [700, 3], [17, 100], [3, 1024], [5, 1025], [2, 35_000]] {
        let outputs = |dtype| [dtype, DType::I64].map(|dtype| Tensor::new(dtype, &sizes));
        let real = constant(&sizes, || f32::from(rng.i8(..)) / 3.0);
        agree("aten::sort.values", &[&real, &1, &true], &outputs(DType::F32), EXACT);
        let wide = constant(&sizes, || i64::MAX >> rng.u32(0..50));
        agree("aten::sort.values", &[&wide, &1, &false], &outputs(DType::I64), EXACT);
    }
}

/// Rows of one part, with a last part shorter than `k`, and of several levels; and both sides of the
/// greatest `k` that is selected without a sort. Values repeat, so ties cross the parts.
#[test]
fn the_first_k_of_rows_of_many_lengths() {
    let mut rng = Rng::with_seed(11);
    for sizes @ [rows, len] in [[300, 7], [9, 100], [2, 1024], [3, 1025], [2, 2050], [2, 21_000]] {
        let real = constant(&sizes, || match rng.i16(-300..300) {
            0 => f32::NAN,
            other => f32::from(other),
        });
        let wide = constant(&sizes, || i64::MAX - (rng.i64(0..900) << 31));
        for k in [1, 2, 5, 50, 64, 65, 1000].into_iter().filter(|&k| k <= len) {
            for (input, dtype) in [(&real, DType::F32), (&wide, DType::I64)] {
                let outputs = [dtype, DType::I64].map(|dtype| Tensor::new(dtype, &[rows, k]));
                for largest in [false, true] {
                    let k = i64::from(k);
                    agree("aten::topk.values", &[input, &k, &1, &largest, &true], &outputs, EXACT);
                }
            }
        }
    }
}

#[test]
fn unique_gives_only_what_is_asked_for() {
    let mut rng = Rng::with_seed(9);
    for len in [900, 3000] {
        let input =
            constant(&[len], || [0.0, -0.0, f32::NAN, f32::from(rng.i8(..))][rng.usize(..4)]);
        for [inverse, counts] in [[false, false], [false, true], [true, false]] {
            let outputs = outputs::<f32>(len);
            agree("aten::_unique2.out", &[&input, &true, &inverse, &counts], &outputs, EXACT);
            agree(
                "aten::unique_consecutive.out",
                &[&input, &inverse, &counts, &()],
                &outputs,
                EXACT,
            );
        }
    }
}

/// Narrow keys are joined several times before they need a second word.
#[test]
fn distinct_rows_of_every_width_of_element() {
    fn rows<T: Element>(values: [T; 2]) {
        let mut rng = Rng::with_seed(10);
        for sizes @ [rows, _] in [[1200, 2], [1200, 5], [1200, 11], [30, 70]] {
            let input = constant(&sizes, || values[usize::from(rng.u8(..) < 30)]);
            let indices = room(DType::I64, 1, rows);
            let outputs = [room(T::DTYPE, 2, 14_000), indices.clone(), indices];
            agree("aten::unique_dim.out", &[&input, &0, &true, &true, &true], &outputs, EXACT);
        }
    }
    rows([Bool::HIGHEST, Bool::LOWEST]);
    rows([-3i8, 100]);
    rows([f16::NEG_ONE, f16::INFINITY]);
    rows([u32::MAX, 7]);
    rows([-1.5, f64::NAN]);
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
