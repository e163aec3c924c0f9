//! The bytes, round trips and dispatches that work takes. They are the same on every device.

use fastrand::Rng;
use rushlight_compiler::DType::*;
use rushlight_compiler::{Argument, Tensor};

use crate::{CLOSE, EXACT, call, compare, constant, gpu, program, room, vector};

#[test]
fn unique_reads_back_only_the_length() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        let mut rng = Rng::with_seed(1);
        let outputs =
            [room(I32, 1, 5000), vector(I64, 0), vector(I64, 0)].map(|it| forward.tensor(it));
        let input = constant(&[5000], || rng.i32(0..900));
        forward.call("aten::_unique2.out", &[&input, &true, &false, &false], &outputs);
        let greatest =
            forward.compute("aten::max.unary_out", &[&outputs[0]], Tensor::new(I32, &[]));
        forward.output(greatest);
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "unique").downloaded_bytes, 4 + 4);
}

#[test]
fn indices_are_read_back_as_words() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(22);
    let program = program(|forward| {
        let input = forward.value(constant(&[1000], || rng.i32(..)));
        let outputs = [I32, I64].map(|dtype| forward.tensor(vector(dtype, 1000)));
        forward.call("aten::sort.values", &[&input, &0, &false], &outputs);
        outputs.into_iter().for_each(|output| forward.output(output));
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "a sort").downloaded_bytes, 2 * 4 * 1000);
}

#[test]
fn all_results_share_a_round_trip_and_narrow_elements_cross_packed() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(23);
    let program = program(|forward| {
        let (bytes, shorts) = (constant(&[1000], || rng.u8(..)), constant(&[1000], || rng.i16(..)));
        for (input, dtype) in [(bytes, U8), (shorts, I16)] {
            let input = forward.value(input);
            let inverted = forward.compute("aten::bitwise_not.out", &[&input], vector(dtype, 1000));
            let large = forward.compute("aten::gt.Scalar_out", &[&input, &99], vector(Bool, 1000));
            [inverted, large, inverted].into_iter().for_each(|output| forward.output(output));
        }
    });
    let activity = compare(gpu, &program, 1, EXACT, "narrow elements");
    assert_eq!((activity.uploaded_bytes, activity.downloaded_bytes), (3000, 5000));
    assert_eq!(activity.round_trips, 1);
}

/// They are long enough to be copied in several parts, of which the last is ragged.
#[test]
fn long_transfers_arrive_whole() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(24);
    let program = program(|forward| {
        let (rows, bytes) = (600_001, 5_400_009);
        let input = forward.value(constant(&[rows, 9], || rng.u8(..)));
        let copy = forward.compute("aten::view_copy.out", &[&input, &[-1]], vector(U8, bytes));
        let places = forward.compute("aten::argmax.out", &[&input, &1, &false], vector(I64, rows));
        [copy, places].into_iter().for_each(|output| forward.output(output));
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "long transfers").delegated, 2);
}

#[test]
fn indices_are_int64_to_whatever_reads_them() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(25);
    let program = program(|forward| {
        let input = forward.value(constant(&[300], || rng.i32(..)));
        let sorted = [I32, I64].map(|dtype| forward.tensor(vector(dtype, 300)));
        forward.call("aten::sort.values", &[&input, &0, &false], &sorted);
        // Whole elements, then halves of them, then bytes that start and end inside one.
        for (dtype, offset, len) in [(I64, 80, 200), (I32, 4, 50), (U8, 1003, 70)] {
            let part = forward.view(sorted[1], offset, vector(dtype, len));
            let inverted = forward.compute("aten::bitwise_not.out", &[&part], vector(dtype, len));
            forward.output(inverted);
        }
    });
    assert_eq!(compare(gpu, &program, 2, EXACT, "indices").delegated, 8);
}

/// The counts that `docs/gpu.md` gives.
#[test]
fn dispatches_of_each_kernel() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(26);
    let (integers, matrix) =
        (constant(&[3000], || rng.i32(..)), constant(&[2, 1100], || rng.f32()));
    let grouped = [I32, I64, I64].map(|dtype| room(dtype, 1, 3000));
    let row = constant(&[1100], || rng.f32());
    let [sorted, sums, normalized] = [vec![F32, I64], vec![F32], vec![F32; 3]]
        .map(|dtypes| Vec::from_iter(dtypes.into_iter().map(|dtype| room(dtype, 2, 2200))));
    let cases: [(_, &[&dyn Argument], &[Tensor], _); _] = [
        ("aten::_unique2.out", &[&integers, &true, &true, &true], &grouped, 17),
        ("aten::sort.values", &[&matrix, &1, &false], &sorted, 12),
        ("aten::sort.values", &[&constant(&[2, 1024], || 0f32), &1, &false], &sorted, 1),
        ("aten::topk.values", &[&matrix, &5, &1, &true, &true], &sorted, 2),
        ("aten::mean.out", &[&matrix, &[1], &true, &()], &sums, 1),
        ("aten::var.correction_out", &[&matrix, &[1], &1, &true], &sums, 1),
        ("aten::cumsum.out", &[&matrix, &1, &()], &sums, 1),
        ("aten::cumsum.out", &[&integers, &0, &()], &[vector(I64, 3000)], 1),
        ("aten::_softmax.out", &[&matrix, &1, &false], &sums, 2),
        ("aten::native_layer_norm.out", &[&matrix, &[1100], &row, &row, &1e-5], &normalized, 3),
    ];
    for (operator, arguments, outputs, dispatches) in cases {
        let activity = compare(gpu, &call(operator, arguments, outputs), 1, CLOSE, operator);
        assert_eq!(activity.dispatches, dispatches, "{operator}");
    }
}
