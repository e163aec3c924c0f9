//! Running sums, across the lanes of a team, its turns, and the parts of a row.

use fastrand::Rng;
use rushlight::tensor::{bf16, f16};
use rushlight_compiler::DType::*;
use rushlight_compiler::Tensor;
use rushlight_tests::with_instance;

use crate::{EXACT, agree, call, compare, constant, gpu, program, room, vector};

const CUMSUM: &str = "aten::cumsum.out";

/// Every size of team, in both arrangements, and both sides of a second part.
#[test]
fn rows_and_columns_of_many_lengths() {
    let mut rng = Rng::with_seed(1);
    let short = [1, 2, 5, 9, 33, 65, 255, 257, 512, 513].map(|len| [37, len]);
    let long = [513, 1025, 2049, 4097, 16_384, 16_385, 40_000].map(|len| [3, len]);
    for sizes in short.into_iter().chain(long).chain([[300, 3], [1, 40_000]]) {
        for order in [[0, 1], [1, 0]] {
            let wide = constant(&sizes, || rng.i64(..)).dim_order(&order);
            agree(CUMSUM, &[&wide, &1, &()], &[Tensor::new(I64, &sizes)], EXACT);
            let whole = constant(&sizes, || f32::from(rng.i8(..))).dim_order(&order);
            agree(CUMSUM, &[&whole, &1, &()], &[Tensor::new(F32, &sizes).dim_order(&order)], EXACT);
        }
    }
}

/// So long that the totals of their parts are split in turn.
#[test]
fn columns_of_three_levels() {
    let Some(gpu) = gpu() else { return };
    let (mut rng, sizes) = (Rng::with_seed(2), [512 * 512 + 600, 17]);
    let input = constant(&sizes, || rng.i32(..));
    let program = call(CUMSUM, &[&input, &0, &()], &[Tensor::new(I32, &sizes)]);
    assert_eq!(compare(gpu, &program, 1, EXACT, "long columns").dispatches, 5);
}

/// Elements are cast to the result's dtype first. Integer sums wrap, and half-precision ones are rounded
/// only as they are stored.
#[test]
fn every_kind_of_cast() {
    let mut rng = Rng::with_seed(3);
    for sizes in [[40, 20], [1100, 20]] {
        let inputs = [
            constant(&sizes, || rng.i8(..)),
            constant(&sizes, || rng.u32(..1000)),
            constant(&sizes, || rng.i64(-3000..3000)),
            constant(&sizes, || f16::from_f32(rng.i8(..).into())),
            constant(&sizes, || bf16::from_f32(rng.i8(..).into())),
            constant(&sizes, || f32::from(rng.i16(..)) / 64.0),
        ];
        for input in &inputs {
            for dtype in [U8, I16, U32, I32, I64, F16, BF16, F32] {
                agree(CUMSUM, &[input, &0, &()], &[Tensor::new(dtype, &sizes)], EXACT);
            }
        }
    }
    agree(CUMSUM, &[&Tensor::of(&[], &[-7i8]), &0, &()], &[Tensor::new(I64, &[])], EXACT);
}

#[test]
fn a_nan_or_an_infinity_spoils_only_what_follows_it() {
    let len = 17_000;
    for spoiler in [f32::NAN, f32::INFINITY] {
        for place in [1, 255, 256, 1023, 16_383, 16_384, len - 1] {
            let data =
                Vec::from_iter((0..2 * len).map(|at| if at == place { spoiler } else { 1.0 }));
            let input = Tensor::of(&[2, len], &data);
            agree(CUMSUM, &[&input, &1, &()], &[room(F32, 2, 2 * len)], EXACT);
        }
    }
}

/// A row of a matrix is a view of it on the GPU, which starts inside its buffer.
#[test]
fn a_row_of_a_matrix() {
    let Some(gpu) = gpu() else { return };
    let (mut rng, len) = (Rng::with_seed(4), 17_000);
    let program = program(|forward| {
        let matrix = constant(&[3, len], || rng.i64(..));
        let row =
            forward.compute("aten::select_copy.int_out", &[&matrix, &0, &1], vector(I64, len));
        let sums = forward.compute(CUMSUM, &[&row, &0, &()], vector(I64, len));
        forward.output(sums);
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "a row").dispatches, 3);
}

/// Sampling searches the running sums of probabilities, most of which are too small to count. The row is
/// the longest that is one part: where two parts meet, a sum can fall by its rounding error.
#[test]
fn sums_of_positive_floats_do_not_fall_within_a_part() {
    let Some(gpu) = gpu() else { return };
    let (mut rng, len) = (Rng::with_seed(5), 16_384);
    let input = constant(&[len], || if rng.u8(..) < 8 { rng.f32() } else { 1e-9 * rng.f32() });
    let program = call(CUMSUM, &[&input, &0, &()], &[vector(F32, len)]);
    let falls = with_instance(&program, |instance| {
        instance.use_gpu(gpu)?;
        let mut forward = instance.method("forward")?;
        let sums: &[f32] = forward.execute()?.get(0)?;
        Ok(Vec::from_iter((1..sums.len()).filter(|&at| sums[at] < sums[at - 1])))
    });
    assert_eq!(falls, Ok(vec![]));
}
