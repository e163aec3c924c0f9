//! Variance, softmax and the norms, on rows that are hard to take in one reading.

use fastrand::Rng;
use rushlight::Tolerance;
use rushlight::tensor::{Element, bf16, f16};
use rushlight_compiler::DType::F32;
use rushlight_compiler::Tensor;

use crate::{EXACT, agree, compare, constant, gpu, program, room};

const INFINITY: f32 = f32::INFINITY;
/// Rows for one lane, for a team, and for two levels.
const LENGTHS: [usize; 4] = [3, 70, 1030, 17_000];

/// Makes an element from its position and the length of its row.
type Pattern<'a> = &'a dyn Fn(usize, usize) -> f32;

/// Calls `check` with a matrix that has a row for each pattern, and with its sizes: at each of the
/// [`LENGTHS`], and with either dimension innermost.
fn on_rows(patterns: &[Pattern<'_>], check: impl Fn(&Tensor, [i32; 2])) {
    for len in LENGTHS {
        let (rows, sizes) = (patterns.len(), [patterns.len() as i32, len as i32]);
        let by_rows = (0..rows * len).map(|at| patterns[at / len](at % len, len));
        check(&Tensor::of(&sizes, &Vec::from_iter(by_rows)), sizes);
        let by_columns = (0..rows * len).map(|at| patterns[at % rows](at / rows, len));
        check(&Tensor::of(&sizes, &Vec::from_iter(by_columns)).dim_order(&[1, 0]), sizes);
    }
}

/// A number between 0 and 1 for each position.
fn noise(at: usize) -> f32 {
    Rng::with_seed(at as u64).f32()
}

/// Noise, but for `value` at the position that `place` makes of the row's length.
fn with(value: f32, place: fn(usize) -> usize) -> impl Fn(usize, usize) -> f32 {
    move |at, len| if at == place(len) { value } else { noise(at) }
}

#[test]
fn variance_keeps_its_digits() {
    let patterns: [Pattern<'_>; _] = [
        &|at, _| 1e6 + noise(at),
        &|at, _| 1e-12 * noise(at),
        &|at, _| at as f32,
        &|_, _| 0.1,
        &|_, _| -1e30,
        &with(1e8, |_| 0),
        &with(1e8, |len| len - 1),
    ];
    on_rows(&patterns, |input, [rows, _]| {
        let outputs = [F32; 2].map(|dtype| Tensor::new(dtype, &[rows]));
        let tolerance = Tolerance::new(1e-5, 0.0);
        agree("aten::var_mean.correction_out", &[input, &[1], &1, &false], &outputs, tolerance);
    });
}

#[test]
fn variance_overflows_to_infinity_and_is_nan_only_with_such_an_element() {
    let patterns: [Pattern<'_>; _] = [
        &|at, _| if at == 0 { 0.0 } else { f32::MIN },
        &|at, _| if at % 2 == 0 { f32::MAX } else { f32::MIN },
        &with(1e30, |len| len / 2),
        &with(INFINITY, |_| 0),
        &with(-INFINITY, |len| len - 1),
        &with(f32::NAN, |len| len / 2),
    ];
    on_rows(&patterns, |input, [rows, _]| {
        let out = [Tensor::new(F32, &[rows])];
        agree("aten::var.correction_out", &[input, &[1], &0, &false], &out, EXACT);
    });
}

#[test]
fn softmax_of_masked_rising_and_spoiled_rows() {
    let patterns: [Pattern<'_>; _] = [
        &|at, len| 80.0 * at as f32 / len as f32,
        &|at, _| -5000.0 - 3.0 * noise(at),
        &|at, len| if at + 2 < len { -INFINITY } else { noise(at) },
        &|at, _| if at % 2 == 0 { noise(at) } else { f32::MIN },
        &|_, _| f32::MIN,
        &|_, _| -INFINITY,
        &with(f32::MAX, |len| len / 2),
        &with(INFINITY, |len| len - 1),
        &with(f32::NAN, |_| 0),
        &with(-f32::NAN, |len| len - 1),
    ];
    on_rows(&patterns, |input, sizes| {
        let out = [Tensor::new(F32, &sizes)];
        agree("aten::_softmax.out", &[input, &1, &false], &out, Tolerance::new(2e-5, 1e-37));
        agree("aten::_log_softmax.out", &[input, &1, &false], &out, Tolerance::new(1e-5, 1e-5));
    });
}

/// With and without a weight and a bias, which lie in other dim orders than the input.
fn norms<T: Element>(tolerance: Tolerance) {
    let mut rng = Rng::with_seed(1);
    let mut random = |sizes: &[i32], order: &[u8]| {
        constant(sizes, || (0.5 + rng.f32()).cast::<T>()).dim_order(order)
    };
    let outputs = [4, 4, 4].map(|rank| room(T::DTYPE, rank, 2000));
    for (batches, order) in [(1, [0, 1, 2, 3]), (5, [0, 2, 3, 1]), (2, [3, 2, 1, 0])] {
        let input = random(&[batches, 6, 7, 9], &order);
        for given in [[true, true], [true, false], [false, true], [false, false]] {
            let [weight, bias] =
                [0, 1].map(|it| given[usize::from(it)].then(|| random(&[7, 9], &[it, 1 - it])));
            let name = "aten::native_layer_norm.out";
            agree(name, &[&input, &[7, 9], &weight, &bias, &1e-5], &outputs, tolerance);

            let [weight, bias] = given.map(|it| it.then(|| random(&[6], &[0])));
            let [mean, variance] = [(); 2].map(|()| random(&[6], &[0]));
            let unwanted = Tensor::new(T::DTYPE, &[0]);
            agree(
                "aten::_native_batch_norm_legit_no_training.out",
                &[&input, &weight, &bias, &mean, &variance, &0.1, &1e-3],
                &[outputs[0].clone(), unwanted.clone(), unwanted],
                tolerance,
            );
        }
    }
}

#[test]
fn norms_in_every_float() {
    norms::<f32>(Tolerance::new(1e-5, 1e-5));
    norms::<f16>(Tolerance::new(1e-3, 1e-5));
    norms::<bf16>(Tolerance::new(8e-3, 1e-5));
}

/// A row of a matrix is a view of it on the GPU, so each operand starts somewhere else in one buffer.
#[test]
fn a_norm_of_operands_that_share_a_buffer() {
    let Some(gpu) = gpu() else { return };
    let mut rng = Rng::with_seed(2);
    let program = program(|forward| {
        let matrix = forward.value(constant(&[9, 40], || rng.f32()));
        let [weight, bias, mean, variance] = [1, 2, 3, 4].map(|row| {
            forward.compute(
                "aten::select_copy.int_out",
                &[&matrix, &0, &row],
                Tensor::new(F32, &[40]),
            )
        });
        let rest = Tensor::new(F32, &[4, 40]);
        let input = forward.compute("aten::narrow_copy.out", &[&matrix, &0, &5, &4], rest.clone());
        let outputs =
            [rest, Tensor::new(F32, &[0]), Tensor::new(F32, &[0])].map(|it| forward.tensor(it));
        let name = "aten::_native_batch_norm_legit_no_training.out";
        forward.call(name, &[&input, &weight, &bias, &mean, &variance, &0.1, &1e-3], &outputs);
        forward.output(outputs[0]);
    });
    let activity = compare(gpu, &program, 1, Tolerance::new(1e-5, 1e-5), "batch norm of views");
    assert_eq!((activity.delegated, activity.dispatches), (6, 2));
}
