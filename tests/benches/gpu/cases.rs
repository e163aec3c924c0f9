//! The single operators that are timed, as programs. `pytorch.py` has them for PyTorch: change both.

use fastrand::Rng;
use rushlight::tensor::Element;
use rushlight_compiler::DType::{F32, I32, I64};
use rushlight_compiler::{AlignedBytes, Argument, DType, MethodBuilder, ProgramBuilder, Tensor};

/// The calls in a program whose operands stay on the device. They share one round trip.
pub const CALLS: u32 = 16;
/// The length of a matrix's rows.
const ROW: i32 = 1024;

/// A program with the method `forward`.
pub struct Case {
    pub program: AlignedBytes,
    pub input: Option<Input>,
    /// What its calls cannot do without.
    pub least_work: Option<Work>,
}

pub struct Input {
    pub dtype: DType,
    pub sizes: Vec<u32>,
    pub bytes: AlignedBytes,
}

#[derive(Clone, Copy)]
pub enum Work {
    /// Bytes read and written on the device.
    Bytes(f64),
    /// A multiply-accumulate counts as two.
    Operations(f64),
}

/// Makes a case for about so many elements.
type Make = fn(i32) -> Case;

pub const CASES: &[(&str, Make)] = &[
    ("unique, any int32", |len| unique(len, false, |rng| rng.i32(..))),
    ("unique, 1,000 int32 values", |len| unique(len, false, |rng| rng.i32(-500..500))),
    ("unique with inverse and counts, any int32", |len| unique(len, true, |rng| rng.i32(..))),
    ("unique with inverse and counts, 1,000 int64 values", |len| {
        unique(len, true, |rng| rng.i64(-500..500))
    }),
    ("sort, any int32", |len| sort(&[len], |rng| rng.i32(..))),
    ("sort rows of 100 floats", |len| sort(&[len / 100, 100], Rng::f32)),
    ("sort rows of 5,000 floats", |len| sort(&[(len / 5000).max(1), 5000], Rng::f32)),
    ("greatest 5 of each 1,000 floats", |len| greatest(len, 5, 1000)),
    ("greatest 50 of each 50,000 floats", |len| greatest(len, 50, 50_000)),
    ("compare bytes", |len| {
        let out = [Tensor::new(DType::Bool, &[len])];
        host_to_host("aten::gt.Scalar_out", &[len], |rng| rng.u8(..), &[&127], &out)
    }),
    ("exponential", |len| {
        host_to_host("aten::exp.out", &[len], Rng::f32, &[], &[Tensor::new(F32, &[len])])
    }),
    ("sum of all", |len| sum(len, &[0, 1], &[])),
    ("sum of each row", |len| sum(len, &[1], &[len / ROW])),
    ("sum of each column", |len| sum(len, &[0], &[ROW])),
    ("sum of each 16", |len| {
        let (rows, flags): (_, [&dyn Argument; _]) = (len / ROW * ROW / 16, [&[1], &false, &()]);
        resident("aten::sum.IntList_out", &[&[rows, 16]], &flags, &[&[rows]], floats(len, 1))
    }),
    ("sum of each channel", |len| {
        let (images, flags): (_, [&dyn Argument; _]) = (len / ROW, [&[0, 2], &false, &()]);
        resident("aten::sum.IntList_out", &[&[images, 4, ROW / 4]], &flags, &[&[4]], floats(len, 1))
    }),
    ("sum of each row of int32", |len| {
        let (matrix, flags): (_, [&dyn Argument; _]) = (&[len / ROW, ROW], [&[1], &false, &()]);
        let out = &[len / ROW];
        resident_of::<i32>(
            "aten::sum.IntList_out",
            &[matrix],
            &flags,
            (I64, &[out]),
            floats(len, 1),
        )
    }),
    ("greatest of each row", |len| {
        let matrix = &[len / ROW, ROW];
        resident("aten::amax.out", &[matrix], &[&[1], &false], &[&[len / ROW]], floats(len, 1))
    }),
    ("variance of each row", |len| {
        let (operator, flags): (_, [&dyn Argument; _]) =
            ("aten::var.correction_out", [&[1], &1, &false]);
        resident(operator, &[&[len / ROW, ROW]], &flags, &[&[len / ROW]], floats(len, 1))
    }),
    ("softmax of each row", |len| {
        let matrix = &[len / ROW, ROW];
        resident("aten::_softmax.out", &[matrix], &[&1, &false], &[matrix], floats(len, 2))
    }),
    ("running sum of all", |len| running_sum(len, &[len / ROW * ROW], 0)),
    ("running sum of each row", |len| running_sum(len, &[len / ROW, ROW], 1)),
    ("running sum of each column", |len| running_sum(len, &[len / ROW, ROW], 0)),
    ("layer norm of each row", |len| {
        let (matrix, rows) = (&[len / ROW, ROW], &[len / ROW, 1]);
        let affine = &Tensor::of(&[ROW], &random(&[ROW], Rng::f32));
        let flags: [&dyn Argument; _] = [&[i64::from(ROW)], affine, affine, &1e-5];
        let outs: [&[i32]; _] = [matrix, rows, rows];
        resident("aten::native_layer_norm.out", &[matrix], &flags, &outs, floats(len, 2))
    }),
    ("batch norm", |len| {
        let (image, channels) = (&[1, len / ROW, ROW], &[len / ROW]);
        let operands: [&[i32]; _] = [image, channels, channels, channels, channels];
        let operator = "aten::_native_batch_norm_legit_no_training.out";
        resident(operator, &operands, &[&0.1, &1e-5], &[image, &[0], &[0]], floats(len, 2))
    }),
    ("transpose", |len| {
        let (matrix, out) = (&[len / ROW, ROW], &[ROW, len / ROW]);
        resident("aten::permute_copy.out", &[matrix], &[&[1, 0]], &[out], floats(len, 2))
    }),
    ("add a row to each", |len| {
        let matrix = &[len / ROW, ROW];
        resident("aten::add.out", &[matrix, &[ROW]], &[&1], &[matrix], floats(len, 2))
    }),
    ("add a row to each of int32", |len| {
        let matrix = &[len / ROW, ROW];
        resident_of::<i32>(
            "aten::add.out",
            &[matrix, &[ROW]],
            &[&1],
            (I32, &[matrix]),
            floats(len, 2),
        )
    }),
    ("multiply two channels", |len| {
        let image = &[2, len / ROW * ROW / 2];
        resident("aten::mul.out", &[image, &[2, 1]], &[], &[image], floats(len, 2))
    }),
    ("multiply by a column", |len| {
        let matrix = &[len / ROW, ROW];
        resident("aten::mul.out", &[matrix, &[len / ROW, 1]], &[], &[matrix], floats(len, 2))
    }),
    ("repeat a row", |len| {
        let (times, out) = ([i64::from(len / ROW), 1], [len / ROW, ROW]);
        resident("aten::repeat.out", &[&[1, ROW]], &[&times], &[&out], floats(len, 1))
    }),
    ("linear layer of one row", |len| {
        let operands: [&[i32]; _] = [&[1, ROW], &[len / ROW, ROW]];
        resident("aten::linear.out", &operands, &[&()], &[&[1, len / ROW]], floats(len, 1))
    }),
    ("product of a row and a matrix", |len| {
        let side = len.isqrt();
        let work = Work::Bytes(4.0 * f64::from(side * side));
        resident("aten::mm.out", &[&[1, side], &[side, side]], &[], &[&[1, side]], work)
    }),
    ("deep product of 16 by 16", |len| {
        let (depth, work) = (len / ROW, Work::Operations(512.0 * f64::from(len / ROW)));
        resident("aten::mm.out", &[&[16, depth], &[depth, 16]], &[], &[&[16, 16]], work)
    }),
    ("matrix product", |len| {
        let side = (len / 8).isqrt();
        let (square, work) = (&[side; 2], Work::Operations(2.0 * f64::from(side).powi(3)));
        resident("aten::mm.out", &[square, square], &[], &[square], work)
    }),
    ("3x3 convolution of 32 channels", |len| convolution(32, (len / 640).isqrt() + 1, 1)),
    ("3x3 convolution of 256 channels", |len| convolution(256, (len / 5120).isqrt() + 1, 1)),
    ("3x3 depthwise convolution", |len| convolution(32, (len / 160).isqrt() + 1, 32)),
    ("1,000 additions of 16 floats", |_| small_calls()),
];

fn program(build: impl FnOnce(&mut MethodBuilder)) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    build(program.method("forward"));
    program.build()
}

fn random<T: Element>(sizes: &[i32], element: fn(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::with_seed(sizes.iter().sum::<i32>() as u64);
    (0..sizes.iter().product()).map(|_: i32| element(&mut rng)).collect()
}

/// One call on an input of `sizes`, whose `outputs` all come back.
fn host_to_host<T: Element>(
    operator: &str,
    sizes: &[i32],
    element: fn(&mut Rng) -> T,
    flags: &[&dyn Argument],
    outputs: &[Tensor],
) -> Case {
    let program = program(|forward| {
        let input = forward.input(Tensor::new(T::DTYPE, sizes));
        let outputs = Vec::from_iter(outputs.iter().map(|output| forward.tensor(output.clone())));
        forward.call(operator, &[&[&input as &dyn Argument], flags].concat(), &outputs);
        outputs.into_iter().for_each(|output| forward.output(output));
    });
    let bytes = AlignedBytes::from(bytemuck::cast_slice::<T, u8>(&random(sizes, element)));
    let input =
        Input { dtype: T::DTYPE, sizes: sizes.iter().map(|&it| it as u32).collect(), bytes };
    Case { program, input: Some(input), least_work: None }
}

fn unique<T: Element>(len: i32, with_others: bool, element: fn(&mut Rng) -> T) -> Case {
    let other = match with_others {
        true => Tensor::new(I64, &[len]).dynamic(),
        false => Tensor::new(I64, &[0]),
    };
    let outputs = [Tensor::new(T::DTYPE, &[len]).dynamic(), other.clone(), other];
    let flags: [&dyn Argument; _] = [&true, &with_others, &with_others];
    host_to_host("aten::_unique2.out", &[len], element, &flags, &outputs)
}

fn sort<T: Element>(sizes: &[i32], element: fn(&mut Rng) -> T) -> Case {
    let outputs = [T::DTYPE, I64].map(|dtype| Tensor::new(dtype, sizes));
    host_to_host("aten::sort.values", sizes, element, &[&-1, &false], &outputs)
}

/// The greatest `k` of each `row` floats.
fn greatest(len: i32, k: i32, row: i32) -> Case {
    let rows = (len / row).max(1);
    let outputs = [F32, I64].map(|dtype| Tensor::new(dtype, &[rows, k]));
    let flags: [&dyn Argument; _] = [&i64::from(k), &1, &true, &true];
    host_to_host("aten::topk.values", &[rows, row], Rng::f32, &flags, &outputs)
}

/// Passing so many `times` over a matrix of about `len` floats.
fn floats(len: i32, times: i32) -> Work {
    Work::Bytes(4.0 * f64::from(len / ROW * ROW) * f64::from(times))
}

/// As [`resident_of`], all in `float32`.
fn resident(
    operator: &str,
    operands: &[&[i32]],
    flags: &[&dyn Argument],
    outs: &[&[i32]],
    each: Work,
) -> Case {
    resident_of::<f32>(operator, operands, flags, (F32, outs), each)
}

/// Calls `operator` again and again on constants, which stay on the device, and returns one element of
/// the last call's first result. The calls alternate between two sets of constants, so that a card's
/// cache does not hold what the next one reads.
fn resident_of<T: Element>(
    operator: &str,
    operands: &[&[i32]],
    flags: &[&dyn Argument],
    (dtype, outs): (DType, &[&[i32]]),
    each: Work,
) -> Case {
    let program = program(|forward| {
        let elements: [fn(&mut Rng) -> T; _] =
            [|rng| (2.0 * rng.f32()).cast(), |rng| (3.0 * rng.f32()).cast()];
        let sets = elements.map(|element| {
            let constant = |sizes: &&[i32]| Tensor::of(sizes, &random(sizes, element));
            Vec::from_iter(operands.iter().map(constant).map(|it| forward.value(it)))
        });
        let results =
            Vec::from_iter(outs.iter().map(|out| forward.tensor(Tensor::new(dtype, out))));
        for set in sets.iter().cycle().take(CALLS as usize) {
            let operands = set.iter().map(|it| it as &dyn Argument);
            let arguments = Vec::from_iter(operands.chain(flags.iter().copied()));
            forward.call(operator, &arguments, &results);
        }
        let (mut result, out) = (results[0], outs[0]);
        for first in 1..=out.len() {
            let rest = Tensor::new(dtype, &out[first..]);
            result = forward.compute("aten::select_copy.int_out", &[&result, &0, &0], rest);
        }
        forward.output(result);
    });
    let all = match each {
        Work::Bytes(bytes) => Work::Bytes(bytes * f64::from(CALLS)),
        Work::Operations(count) => Work::Operations(count * f64::from(CALLS)),
    };
    Case { program, input: None, least_work: Some(all) }
}

fn sum(len: i32, dims: &[i64], out: &[i32]) -> Case {
    let flags: [&dyn Argument; _] = [&dims.to_vec(), &false, &()];
    resident("aten::sum.IntList_out", &[&[len / ROW, ROW]], &flags, &[out], floats(len, 1))
}

fn running_sum(len: i32, sizes: &[i32], dim: i64) -> Case {
    resident("aten::cumsum.out", &[sizes], &[&dim, &()], &[sizes], floats(len, 2))
}

/// From some `channels` to as many, on a square image.
fn convolution(channels: i32, side: i32, groups: i32) -> Case {
    let (image, filter) = ([1, channels, side, side], [channels, channels / groups, 3, 3]);
    let window: [&dyn Argument; _] =
        [&(), &[1, 1], &[1, 1], &[1, 1], &false, &[0, 0], &i64::from(groups)];
    let products = f64::from(side * side) * f64::from(filter.iter().product::<i32>());
    let work = Work::Operations(2.0 * products);
    resident("aten::convolution.out", &[&image, &filter], &window, &[&image], work)
}

/// Shows what the host spends on a call.
fn small_calls() -> Case {
    let program = program(|forward| {
        let step = forward.value(Tensor::of(&[16], &random(&[16], Rng::f32)));
        let add =
            |sum, _| forward.compute("aten::add.out", &[&sum, &step, &1], Tensor::new(F32, &[16]));
        let sum = (0..1000).fold(step, add);
        forward.output(sum);
    });
    Case { program, input: None, least_work: None }
}
