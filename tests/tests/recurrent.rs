//! SVDF and LSTM become layers that give their stock operators' bits from call to call, on every plan.

use fastrand::Rng;
use rushlight::kernels::chain::Kind;
use rushlight::{Bundle, Isa, Program, Value};
use rushlight_compiler::selection::Selection;
use rushlight_compiler::{
    AlignedBytes, Argument, DType, Datum, Goal, MethodBuilder, Optimizer, ProgramBuilder, Tensor,
    ValueId,
};
use rushlight_tests::networks::passes;
use rushlight_tests::with_instance;

/// A constant whose elements are at most `most` in magnitude, or for floats a hundredth of that.
fn drawn(random: &mut Rng, dtype: DType, sizes: &[i32], most: i64) -> Tensor {
    let bytes = (0..sizes.iter().product()).flat_map(|_| {
        let value = random.i64(-most..=most);
        let bits =
            if dtype == DType::F32 { (value as f32 / 100.0).to_bits().into() } else { value };
        bits.to_le_bytes().into_iter().take(dtype.width())
    });
    Tensor::new(dtype, sizes).data(&Vec::from_iter(bytes))
}

fn assign(method: &mut MethodBuilder, state: ValueId, value: ValueId) {
    method.call_exactly("aten::copy_", &[&state, &value, &false, &state]);
}

/// A bundle of four calls in a row, which expect what the stock operators give.
fn bundle(
    random: &mut Rng,
    (dtype, sizes): (DType, &[i32]),
    build: impl FnOnce(&mut Rng, &mut MethodBuilder, ValueId) -> ValueId,
) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    let method = program.method("forward");
    let input = method.input(Tensor::new(dtype, sizes));
    let output = build(random, method, input);
    method.output(output);
    let cases = with_instance(&program.build(), |instance| {
        let mut cases = Vec::<[Datum; 2]>::new();
        for _ in 0..4 {
            let mut method = instance.method("forward")?;
            let count = sizes.iter().product::<i32>() as usize;
            let values = Vec::from_iter((0..count).map(|_| random.i8(..)));
            let input = Tensor::new(dtype, sizes);
            let input = match dtype {
                DType::I8 => method.set_input(0, &values[..]).map(|()| input.data(&values)),
                DType::I16 => {
                    let values = Vec::from_iter(values.iter().map(|&it| 199 * i16::from(it)));
                    method.set_input(0, &values[..]).map(|()| input.data(&values))
                }
                _ => {
                    let values = Vec::from_iter(values.iter().map(|&it| f32::from(it) / 99.0));
                    method.set_input(0, &values[..]).map(|()| input.data(&values))
                }
            }?;
            let outputs = method.execute()?;
            let Value::Tensor(found) = outputs.value(0)? else { panic!("the output is a tensor") };
            assert!(found.bytes().iter().any(|&byte| byte != found.bytes()[0]), "it saturates");
            let sizes = Vec::from_iter(found.info().sizes().iter().map(|&size| size as i32));
            cases.push([input.into(), Tensor::new(dtype, &sizes).data(found.bytes()).into()]);
        }
        Ok(cases)
    });
    for [input, output] in cases.unwrap() {
        program.method("forward").case(&[input], &[output]);
    }
    program.build_bundle()
}

/// Optimizes for a Cortex-M4, and that file again for Helium. Each has to have its one of `kinds`.
#[track_caller]
fn check(bundle: AlignedBytes, kinds: [Kind; 2]) {
    let mut bundle = bundle;
    for (isa, kind) in [Isa::Dsp, Isa::Helium].into_iter().zip(kinds) {
        bundle = Optimizer::new(Goal::Speed).isa(isa).optimize(&bundle).unwrap().bytes;
        let program = Program::parse(Bundle::parse(&bundle).unwrap().program()).unwrap();
        assert!(Selection::of(&program).kinds().contains(&kind), "{kind:?}");
        assert!(passes(&bundle), "{kind:?}");
    }
}

#[test]
fn an_svdf_keeps_its_outputs() {
    let random = &mut Rng::with_seed(0);
    // The last has an input as long as its state.
    for (dtype, [batch, inputs, units, rank, memory], zero_point) in [
        (DType::I16, [1, 41, 70, 1, 9], 0),
        (DType::I16, [2, 32, 13, 3, 2], -300),
        (DType::I8, [3, 30, 11, 2, 5], 7),
        (DType::I8, [1, 40, 40, 1, 1], 0),
    ] {
        let (filters, is_wide) = (units * rank, dtype == DType::I16);
        let bundle = bundle(random, (DType::I8, &[batch, inputs]), |random, method, x| {
            let [old, new] =
                [(); 2].map(|()| method.tensor(Tensor::new(dtype, &[batch, filters, memory])));
            let result = method.tensor(Tensor::new(DType::I8, &[batch, units]));
            let features = drawn(random, DType::I8, &[filters, inputs], 127);
            let times = drawn(random, dtype, &[filters, memory], 127);
            let [own, bias] =
                [filters, units].map(|count| drawn(random, DType::I32, &[count], 999));
            let (scale, [first, second]) = (3 << 29, if is_wide { [-2, -14] } else { [-9, -7] });
            let arguments: [&dyn Argument; _] = [
                &old,
                &x,
                &features,
                &own,
                &times,
                &bias,
                &scale,
                &first,
                &zero_point,
                &scale,
                &second,
                &3,
                &-90,
                &127,
            ];
            method.call("rushlight::quantized_svdf.v1", &arguments, &[new, result]);
            assign(method, old, new);
            result
        });
        let sums = if is_wide { Kind::Int16SvdfSums } else { Kind::SvdfSums };
        check(bundle, [Kind::CrossedSvdfFeatures, sums]);
    }
}

/// The batch, the steps, the inputs and the units; and whether steps come first.
const LSTMS: [([i32; 4], bool); 3] =
    [([1, 1, 21, 75], false), ([2, 3, 9, 32], true), ([3, 2, 16, 7], false)];

/// An LSTM as the importer writes it. `constants` stand between its previous result and its last argument.
fn lstm(
    random: &mut Rng,
    (operator, [dtype, cell]): (&str, [DType; 2]),
    ([batch, steps, inputs, units], is_time_major): ([i32; 4], bool),
    constants: &[&dyn Argument],
) -> AlignedBytes {
    let sizes =
        |steps, last| if is_time_major { [steps, batch, last] } else { [batch, steps, last] };
    bundle(random, (dtype, &sizes(steps, inputs)), |_, method, x| {
        let [old, new] = [(); 2].map(|()| method.tensor(Tensor::new(cell, &[batch, units])));
        let [previous, results] =
            [1, steps].map(|it| method.tensor(Tensor::new(dtype, &sizes(it, units))));
        let operands: [&dyn Argument; _] = [&old, &x, &previous];
        method.call(operator, &[&operands, constants, &[&is_time_major]].concat(), &[new, results]);
        assign(method, old, new);
        let slice: [&dyn Argument; _] =
            [&results, &i64::from(!is_time_major), &i64::from(steps - 1), &i64::from(steps), &1];
        let last = method.compute(
            "aten::slice_copy.Tensor_out",
            &slice,
            Tensor::new(dtype, &sizes(1, units)),
        );
        assign(method, previous, last);
        results
    })
}

#[test]
fn an_integer_lstm_keeps_its_outputs() {
    let random = &mut Rng::with_seed(1);
    for (operator, [dtype, bias], [gate, result], kinds) in [
        (
            "rushlight::quantized_lstm.v1",
            [DType::I8, DType::I32],
            [-2, -22],
            [Kind::CrossedLstm, Kind::Lstm],
        ),
        ("rushlight::int16_lstm.v1", [DType::I16, DType::I64], [-10, -15], [Kind::Int16Lstm; 2]),
    ] {
        for shape @ ([_, _, inputs, units], _) in LSTMS {
            let [own, last] =
                [inputs, units].map(|depth| drawn(random, DType::I8, &[4 * units, depth], 127));
            let [first, second] = [(); 2].map(|()| drawn(random, bias, &[4 * units], 9999));
            let shifts = (0..8).map(|at| gate + at % 3).chain([-14, -18, result]);
            let scales = Tensor::of(&[11, 2], &Vec::from_iter(shifts.flat_map(|it| [1 << 30, it])));
            let constants: [&dyn Argument; _] =
                [&own, &last, &first, &second, &scales, &0, &-11, &-3000, &4000];
            check(lstm(random, (operator, [dtype, DType::I16]), shape, &constants), kinds);
        }
    }
}

#[test]
fn a_float_lstm_keeps_its_outputs() {
    let random = &mut Rng::with_seed(2);
    for (shape @ ([_, _, inputs, units], _), clip) in LSTMS.into_iter().zip([0.0, 0.4, 10.0]) {
        let [own, last, bias] =
            [inputs, units, 1].map(|depth| drawn(random, DType::F32, &[units, depth, 4], 50));
        let operator = ("rushlight::float_lstm.v1", [DType::F32; 2]);
        check(lstm(random, operator, shape, &[&own, &last, &bias, &clip]), [Kind::FloatLstm; 2]);
    }
}
