//! The `f32` kernels whose loops use the FPU's load-multiple.

use fastrand::Rng;
use rushlight_kernels::elementwise::{add, mul, select, sub};
use rushlight_kernels::index::{Dims, Slice};
use rushlight_kernels::tensor::{Bool, Tensor, TensorMut, View, ViewMut};
use rushlight_kernels::{movement, reduction};

use crate::fence::Fences;

/// Small whole numbers, whose sums are exact and which often tie; now and then a NaN.
fn value(random: &mut Rng) -> f32 {
    if random.u8(..) == 0 { f32::NAN } else { random.i8(-20..20).into() }
}

fn same(a: f32, b: f32) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

fn matrix(random: &mut Rng) -> [usize; 2] {
    [random.usize(1..20), random.usize(1..50)]
}

pub fn elementwise(random: &mut Rng, fences: &mut Fences) {
    let shape @ [rows, cols] = matrix(random);
    let widths = [[cols, cols], [cols, 1], [1, cols]][random.usize(..3)];
    let data = widths.map(|width| &*fences.buffer(rows * width, || value(random)));
    let [a, b] = [0, 1].map(|side| Tensor::new(data[side], &[rows, widths[side]]).unwrap());
    let flags = fences.buffer(rows * cols, || [0u8, 0, 1, 128][random.usize(..4)]);
    let mask = Tensor::new::<Bool>(bytemuck::cast_slice(flags), &shape).unwrap();
    let (results, operation) = (fences.buffer(rows * cols, || 77f32), random.usize(..4));
    let out = &mut TensorMut::new(results, &shape).unwrap();
    match operation {
        0 => add(&a, &b, out),
        1 => sub(&a, &b, out),
        2 => mul(&a, &b, out),
        _ => select(&mask, &a, &b, out),
    }
    .unwrap();
    for (at, &result) in results.iter().enumerate() {
        let [x, y] = [0, 1].map(|side| data[side][at / (cols / widths[side])]);
        let expected = [x + y, x - y, x * y, if flags[at] != 0 { x } else { y }][operation];
        assert!(same(result, expected), "operation {operation}, element {at} of {shape:?}");
    }
}

pub fn reduce(random: &mut Rng, fences: &mut Fences) {
    let (shape, dim, greatest) = (matrix(random), random.usize(..2), random.bool());
    let data = &*fences.buffer(shape[0] * shape[1], || value(random));
    let flipped = Slice::flip(&shape, Dims::new(random.bool().then_some(0), 2).unwrap()).unwrap();
    let input = flipped.view(&View::new(data, &shape).unwrap()).unwrap();
    let (dims, len) = (Dims::new([dim as i64], 2).unwrap(), shape[1 - dim]);
    let [sums, extremes] = [(); 2].map(|()| fences.buffer(len, || 77f32));
    let places = fences.buffer(len, || 77i32);
    reduction::sum(&input, dims, &mut ViewMut::new(sums, &[len]).unwrap()).unwrap();
    let (a, b) = (ViewMut::new(extremes, &[len]), ViewMut::new(places, &[len]));
    let search = if greatest { reduction::max } else { reduction::min };
    search(&input, dims, &mut a.unwrap(), &mut b.unwrap()).unwrap();

    for lane in 0..len {
        let element = |at| input.get(&if dim == 0 { [at, lane] } else { [lane, at] }).unwrap();
        assert!(same(sums[lane], (0..shape[dim]).map(element).sum()), "sum {lane} of {shape:?}");
        let beats = |x: f32, y: f32| !y.is_nan() && (x.is_nan() || x != y && (x > y) == greatest);
        let better = |best, at| if beats(element(at), element(best)) { at } else { best };
        let place = (0..shape[dim]).fold(0, better);
        assert_eq!(places[lane] as usize, place, "lane {lane} of {shape:?}");
        assert!(same(extremes[lane], element(place)));
    }
}

pub fn copy(random: &mut Rng, fences: &mut Fences) {
    let shape = matrix(random);
    // Any bits, signalling NaNs among them, must pass through the FPU's registers unchanged.
    let data = &*fences.buffer(shape[0] * shape[1], || random.u32(..) | 0x7f00_0000);
    let steps = [0, 1].map(|_| [1, 1, 1, 2, -1][random.usize(..5)]);
    let starts = steps.map(|step: i32| if step < 0 { -1 } else { random.i32(0..2) });
    let slice = Slice::onnx(&shape, &starts, &steps.map(|step| 99 * step), &[], &steps).unwrap();
    let (input, taken) = (View::new(data, &shape).unwrap(), slice.output_shape());
    let results = fences.buffer(taken.numel(), || 77);
    let out = &mut TensorMut::new(results, taken).unwrap();
    movement::slice(&input.clone().into(), &slice, out).unwrap();
    assert!(slice.view(&input).unwrap().iter().eq(results.iter().copied()), "{shape:?} {steps:?}");
}
