//! Elementwise operators, casts and reductions, on the numbers where a GPU is apt to differ.

use fastrand::Rng;
use rushlight::Tolerance;
use rushlight::tensor::{Element, f16};
use rushlight_compiler::DType::{self, *};
use rushlight_compiler::Tensor;

use crate::{CLOSE, EXACT, agree, constant, room};

/// Both signs of the special values, of ties in rounding, and of where functions change method.
fn floats() -> Vec<f32> {
    let special =
        [0.0, f32::INFINITY, f32::NAN, 0.5, 1.5, 2.5, 8388607.5, 65504.0, 65520.0, 3e9, 1e19];
    let sizes = special.into_iter().chain((-60..36).map(|power| 1.13f32.powi(power)));
    sizes.flat_map(|size| [size, -size]).collect()
}

fn integers() -> Vec<i64> {
    let near = |power: u32| [-1i64, 0, 1].map(|step| (1i64 << power).wrapping_add(step));
    let ties = [(1 << 40) + (1 << 16), (1 << 40) + (1 << 16) + 1, (1 << 40) + (3 << 16)];
    let sizes = [0, 7, 8, 15, 16, 24, 31, 32, 53, 63].into_iter().flat_map(near).chain(ties);
    sizes.flat_map(|size| [size, size.wrapping_neg()]).collect()
}

fn vector<T: Element>(data: &[T]) -> Tensor {
    Tensor::of(&[data.len() as i32], data)
}

/// Checks operators of two tensors on every pair of `values`.
fn on_pairs<T: Element>(values: &[T], names: &[&str], result: DType, tolerance: Tolerance) {
    let len = values.len() as i32;
    let (column, row) = (Tensor::of(&[len, 1], values), vector(values));
    for name in names {
        let out = [Tensor::new(result, &[len, len])];
        agree(&format!("aten::{name}"), &[&column, &row], &out, tolerance);
    }
}

#[test]
fn functions_of_one_float() {
    let (input, out) = (vector(&floats()), |dtype| [room(dtype, 1, 1000)]);
    for name in ["abs", "neg", "sign", "ceil", "floor", "trunc", "round", "relu"] {
        agree(&format!("aten::{name}.out"), &[&input], &out(F32), EXACT);
    }
    for name in ["exp", "log", "rsqrt", "tanh", "erf", "sigmoid"] {
        agree(&format!("aten::{name}.out"), &[&input], &out(F32), Tolerance::new(2e-5, 1e-30));
    }
    let near_one = (1..24).flat_map(|power| [1.0, -1.0].map(|it| 1.0 + it * 0.5f32.powi(power)));
    agree(
        "aten::log.out",
        &[&vector(&Vec::from_iter(near_one))],
        &out(F32),
        Tolerance::new(1e-6, 0.0),
    );
    for name in ["isnan", "isinf", "logical_not"] {
        agree(&format!("aten::{name}.out"), &[&input], &out(Bool), EXACT);
    }
    for method in ["none", "tanh"] {
        agree("aten::gelu.out", &[&input, &method], &out(F32), CLOSE);
    }
}

/// A card's own functions are coarser than a software device's, and flush subnormals to zero.
#[test]
fn functions_of_floats_of_every_size() {
    let mut rng = Rng::with_seed(6);
    let edges = [88.72283, 88.72284, 87.3, 103.9, 1e-45, 1e-40, f32::MIN_POSITIVE, f32::MAX];
    let mut input = Vec::from_iter(edges.into_iter().flat_map(|size| [size, -size]));
    input.extend((0..10_000).map(|_| f32::from_bits(rng.u32(..))));
    input.extend((0..10_000).map(|_| (rng.f32() - 0.5) * 2f32.powi(rng.i32(0..9))));
    let (input, out) = (vector(&input), [room(F32, 1, 21_000)]);
    for name in ["sign", "ceil", "floor", "trunc", "round", "relu"] {
        agree(&format!("aten::{name}.out"), &[&input], &out, EXACT);
    }
    for name in ["exp", "log", "rsqrt", "tanh", "erf", "sigmoid"] {
        let tolerance = Tolerance::new(1e-5, 2.0 * f64::from(f32::MIN_POSITIVE));
        agree(&format!("aten::{name}.out"), &[&input], &out, tolerance);
    }
    for method in ["none", "tanh"] {
        agree("aten::gelu.out", &[&input, &method], &out, CLOSE);
    }
}

#[test]
fn pairs_of_numbers() {
    let comparisons = ["eq", "ne", "lt", "le", "gt", "ge"].map(|name| format!("{name}.Tensor_out"));
    let comparisons = comparisons.each_ref().map(String::as_str);
    // Subnormals compare as what they are, even on a device whose arithmetic flushes them.
    let with_subnormals = [&floats()[..30], &[1e-40, 2e-40, -1e-40]].concat();
    on_pairs(&with_subnormals, &comparisons, Bool, EXACT);
    on_pairs(&with_subnormals, &["maximum.out", "minimum.out"], F32, EXACT);
    on_pairs(&floats()[..30], &["mul.out"], F32, Tolerance::new(1e-6, 0.0));
    on_pairs(&integers(), &comparisons, Bool, EXACT);
    on_pairs(&integers(), &["mul.out", "maximum.out", "bitwise_xor.Tensor_out"], I64, EXACT);
    on_pairs(
        &integers().into_iter().map(|it| it as i8).collect::<Vec<_>>(),
        &["mul.out"],
        I8,
        EXACT,
    );
    let (input, out) = (vector(&integers()), [room(I64, 1, 100)]);
    agree("aten::sub.out", &[&input, &input, &-3_000_000_019], &out, EXACT);
}

#[test]
fn division_and_square_root_are_rounded_as_on_the_cpu() {
    let mut rng = Rng::with_seed(3);
    let edges = [f32::MAX, f32::MIN_POSITIVE, 1e-45, 3e-45, 1e-40, 1.9999999, 1.0000001, 1e38];
    let any_bits = Vec::from_iter((0..300).map(|_| f32::from_bits(rng.u32(..))));
    let whole = Vec::from_iter((1..200u8).map(f32::from));
    on_pairs(&[&floats()[..30], &edges, &any_bits, &whole].concat(), &["div.out"], F32, EXACT);

    let squares = (1..4096u16).map(|root| f32::from(root).powi(2));
    let neighbours = squares.flat_map(|it| [it.next_down(), it, it.next_up()]);
    let any_bits = (0..50_000).map(|_| f32::from_bits(rng.u32(..) >> rng.u32(0..12)));
    let input = Vec::from_iter(floats().into_iter().chain(edges).chain(neighbours).chain(any_bits));
    for name in ["aten::sqrt.out", "aten::reciprocal.out"] {
        agree(name, &[&vector(&input)], &[room(F32, 1, 70_000)], EXACT);
    }
}

/// A thread takes up to eight elements along the outermost dimension, or along one that eight divides.
#[test]
fn broadcasts_with_any_number_of_rows() {
    let mut rng = Rng::with_seed(4);
    for (rows, len) in (1..18).map(|rows| (rows, 100)).chain([(1, 2048), (3, 2056)]) {
        let (matrix, out) = (constant(&[rows, 3, len], || rng.i64(..)), room(I64, 3, 20_000));
        for sizes in [[rows, 1, 1], [1, 3, len], [rows, 3, len]] {
            let other = constant(&sizes, || rng.i16(..));
            agree("aten::add.out", &[&matrix, &other, &1], std::slice::from_ref(&out), EXACT);
        }
    }
}

/// A matrix goes by tiles if they divide its sides.
#[test]
fn transpositions_with_and_without_tiles() {
    let mut rng = Rng::with_seed(7);
    for sizes in [[1, 32, 32], [3, 64, 96], [32, 5, 160], [2, 33, 64], [64, 32, 7]] {
        let (input, len) = (constant(&sizes, || rng.f32()), sizes.iter().product());
        for order in [[0, 2, 1], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
            agree("aten::permute_copy.out", &[&input, &order], &[room(F32, 3, len)], EXACT);
        }
        let other = constant(&sizes, || rng.f32()).dim_order(&[2, 0, 1]);
        agree("aten::maximum.out", &[&other, &input], &[room(F32, 3, len)], EXACT);
    }
}

#[test]
fn casts_round_wrap_and_saturate_as_on_the_cpu() {
    let halves: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    // Every half, and the middle between each two.
    let middles = halves.windows(2).map(|pair| (pair[0].to_f32() + pair[1].to_f32()) / 2.0);
    let singles: Vec<_> = floats().into_iter().chain(middles).collect();
    for input in [vector(&halves), vector(&singles), vector(&integers())] {
        for dtype in [Bool, U8, I16, U32, I32, I64, F16, BF16, F32] {
            agree("aten::_to_copy.out", &[&input, &false, &()], &[room(dtype, 1, 70_000)], EXACT);
        }
    }
}

#[test]
fn reductions_over_every_set_of_dimensions() {
    let (mut rng, sizes) = (Rng::with_seed(1), [70, 3, 65]);
    for order in [[0, 1, 2], [2, 0, 1]] {
        let wide = constant(&sizes, || rng.i64(..)).dim_order(&order);
        let real = constant(&sizes, || rng.f32()).dim_order(&order);
        for set in 1..8 {
            let dims: Vec<i64> = (0..3).filter(|dim| set >> dim & 1 != 0).collect();
            let out = |dtype| [room(dtype, 3, 70 * 65)];
            agree("aten::sum.IntList_out", &[&wide, &dims, &true, &()], &out(I64), EXACT);
            agree("aten::amin.out", &[&wide, &dims, &true], &out(I64), EXACT);
            agree("aten::var.correction_out", &[&real, &dims, &1, &true], &out(F32), CLOSE);
        }
        for dim in 0..3i64 {
            agree("aten::cumsum.out", &[&wide, &dim, &()], &[Tensor::new(I64, &sizes)], EXACT);
            agree("aten::_softmax.out", &[&real, &dim, &false], &[Tensor::new(F32, &sizes)], CLOSE);
        }
    }
}

/// Every size of team, in both arrangements, and both sides of a second level.
#[test]
fn reductions_of_rows_and_columns_of_many_lengths() {
    let mut rng = Rng::with_seed(5);
    let short = [1, 2, 5, 9, 33, 255, 257, 513].map(|len| [37, len]);
    let long = [1025, 2049, 4097, 16_384, 16_385].map(|len| [3, len]);
    for sizes @ [rows, _] in short.into_iter().chain(long).chain([[300, 3], [1, 40_000]]) {
        for order in [[0, 1], [1, 0]] {
            let bytes = constant(&sizes, || rng.i8(..)).dim_order(&order);
            let signs = constant(&sizes, || if rng.bool() { 1i32 } else { -1 }).dim_order(&order);
            let halves = constant(&sizes, || f16::from_f32(rng.i8(-8..9).into())).dim_order(&order);
            let real = constant(&sizes, || 100.0 + rng.f32()).dim_order(&order);
            let [wide, narrow, single] = [I64, F16, F32].map(|it| Tensor::new(it, &[rows]));
            let out = std::slice::from_ref;
            agree("aten::sum.IntList_out", &[&bytes, &[1], &false, &()], out(&wide), EXACT);
            agree("aten::prod.int_out", &[&signs, &1, &false, &()], out(&wide), EXACT);
            agree("aten::mean.out", &[&halves, &[1], &false, &()], out(&narrow), EXACT);
            agree("aten::min.dim_min", &[&halves, &1, &false], &[narrow, wide], EXACT);
            agree("aten::var.correction_out", &[&real, &[1], &0, &false], &[single], CLOSE);
            let relative = Tolerance::new(1e-4, 0.0);
            agree(
                "aten::_softmax.out",
                &[&real, &1, &false],
                &[Tensor::new(F32, &sizes)],
                relative,
            );
        }
    }
}

/// A team reads whole spans of a line without checking each position, and the rest one by one.
#[test]
fn reductions_over_lines_that_lie_apart() {
    let mut rng = Rng::with_seed(8);
    for sizes in [[9, 2, 2048], [5, 3, 5000], [2, 2, 20_000]] {
        let input = constant(&sizes, || f32::from(rng.i8(..)));
        let (dims, out) = ([0, 2], [Tensor::new(F32, &[sizes[1]])]);
        agree("aten::sum.IntList_out", &[&input, &dims, &false, &()], &out, EXACT);
        agree("aten::var.correction_out", &[&input, &dims, &1, &false], &out, CLOSE);
    }
}

#[test]
fn folds_of_rows_of_special_values() {
    fn extremes<T: Element>(rows: &[[T; 2]]) -> [Tensor; 2] {
        [3, 20_000].map(|len| {
            let row = |&[most, one]: &[T; 2]| {
                (0..len).map(move |at| if at == len / 2 { one } else { most })
            };
            let count = rows.len() as i32;
            let input = Tensor::of(&[count, len], &Vec::from_iter(rows.iter().flat_map(row)));
            let outputs = [T::DTYPE, I64].map(|dtype| Tensor::new(dtype, &[count]));
            for name in ["aten::max.dim_max", "aten::min.dim_min"] {
                agree(name, &[&input, &1, &false], &outputs, EXACT);
            }
            input
        })
    }
    fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
        values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
    }
    extremes(&pairs(&[i64::MIN, -1, 0, 1 << 31, i64::MAX]));
    let infinity = f32::INFINITY;
    for input in extremes(&pairs(&[0.0, -0.0, -1.0, infinity, -infinity, f32::NAN, -f32::NAN])) {
        let out = [room(F32, 1, 49)];
        agree("aten::sum.IntList_out", &[&input, &[1], &false, &()], &out, EXACT);
        agree("aten::prod.int_out", &[&input, &1, &false, &()], &out, EXACT);
    }
}

#[test]
fn long_rows_keep_the_first_extreme_and_exact_sums() {
    let (mut rng, len) = (Rng::with_seed(2), 300_000);
    let mut data: Vec<_> = (0..len).map(|_| rng.i8(-3..4) as f32).collect();
    agree("aten::cumsum.out", &[&vector(&data), &0, &()], &[Tensor::new(F32, &[len])], EXACT);
    for nans in [&[][..], &[299_999, 70_001]] {
        nans.iter().for_each(|&at| data[at] = f32::NAN);
        let outputs = [Tensor::new(F32, &[]), Tensor::new(I64, &[])];
        agree("aten::max.dim_max", &[&vector(&data), &0, &false], &outputs, EXACT);
    }
}
