//! The layers that keep their state in variable tensors: SVDF and LSTM.

use super::matrix::linear;
use super::prelude::*;
use crate::tflite::quantization::shortened;

/// The bias that goes with inputs as they are stored: `bias - weights * zero_point` for each row of
/// constant weights.
fn folded_bias(
    emitter: &Emitter,
    weights: &Operand,
    bias: Option<&Operand>,
    zero_point: i32,
) -> Result<Operand> {
    let ([outputs, inputs], weights) = (weights.sizes()?, emitter.elements::<i8>(weights)?);
    let mut sums = bias.map_or(Ok(vec![0i32; outputs]), |bias| emitter.elements(bias))?;
    for (sum, row) in sums.iter_mut().zip(weights.chunks(inputs)) {
        *sum = row.iter().map(|&it| i32::from(it) * zero_point).fold(*sum, i32::wrapping_sub);
    }
    Ok(Operand::constant(&[outputs], &sums))
}

/// The input at `index`, which the layer will overwrite.
fn state<'a>(node: &'a Node, index: usize, dtype: DType, count: usize) -> Result<&'a Operand> {
    let state = node.input_of(index, dtype)?;
    well_formed(node.declared(index)?.is_variable, "its state is not a variable")?;
    well_formed(state.count() == count, SHAPES).map(|()| state)
}

pub fn svdf(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, dtype) = (node.input(0)?, node.input(0)?.dtype());
    let (features, times) = (node.weights(1, dtype)?, node.input(2)?);
    let ([batch, inputs], [filters, memory]) = (x.sizes()?, times.sizes()?);
    let (rank, clamp) = (node.positive(0, 0)?, node.clamp(1)?);
    well_formed(features.shape() == [filters, inputs] && filters % rank == 0, SHAPES)?;
    let (units, terms) = (filters / rank, Terms { input: 4, weights: 2, bias: 3, channel_dim: 0 });
    let bias = node.bias(emitter, terms, units)?;
    let state = state(node, 4, times.dtype(), count(&[batch, filters, memory]))?;
    let out = describe(dtype, &[batch, units]);

    if dtype == DType::F32 {
        let mut past = vec![linear(emitter, x, features, None)?.reshaped(&[batch, filters, 1])?];
        if memory > 1 {
            let state = state.reshaped(&[batch, filters, memory])?;
            past.insert(0, emitter.narrow(&state, 2, 1, memory - 1)?);
        }
        let past = emitter.concatenate(past, 2)?;
        let terms = emitter.multiply(&past, node.input_of(2, dtype)?)?;
        emitter.assign(state, &past)?;
        let terms = terms.reshaped(&[batch, units, rank * memory])?;
        let sums = emitter.call("aten::sum.IntList_out", args![terms, [2], false, ()], out)?;
        let sums = bias.map_or(Ok(sums.clone()), |bias| emitter.add(&sums, &bias))?;
        return emitter.clamp(&sums, clamp);
    }
    well_formed(matches!(times.dtype(), DType::I8 | DType::I16), "its state is not of integers")?;
    let (input, kept, output) = (node.grid(0)?, node.grid(4)?, node.output_grid()?);
    let feature_bias = folded_bias(emitter, features, None, input.zero_point)?;
    let bias = bias.map_or_else(|| emitter.positions(units, |_| 0), Ok)?;
    let feature_scale = factor(input.scale * node.weight_scale(1)? / kept.scale);
    let output_scale = factor(kept.scale * node.weight_scale(2)? / output.scale);
    let [min, max] = clamp.on(output);
    let args = [
        args![state, x, features, feature_bias, times, bias, feature_scale],
        args![kept.zero_point, output_scale, output.zero_point, min, max],
    ];
    let (next, result) = (emitter.planned(state.tensor.clone())?, emitter.planned(out)?);
    emitter.call_into("rushlight::quantized_svdf.v1", args.concat(), &[&next, &result])?;
    emitter.assign(state, &next).map(|()| result)
}

/// The inputs of an LSTM, with its four gates joined in the order input, forget, cell, output.
struct Lstm<'a> {
    x: &'a Operand,
    /// For the input, and for the previous output.
    weights: [Operand; 2],
    bias: Operand,
    previous: &'a Operand,
    cells: &'a Operand,
    time_dim: usize,
    units: usize,
    /// Cells are held to this magnitude, if it is positive.
    clip: f32,
}

impl Lstm<'_> {
    // The first of four inputs, one for each gate.
    const WEIGHTS: [usize; 2] = [1, 5];
    const BIASES: usize = 12;
    const PREVIOUS: usize = 18;
    const CELLS: usize = 19;

    /// Calls an operator that takes these `constants`, and gives both states their next values.
    fn call(&self, emitter: &mut Emitter, name: &str, constants: Vec<Arg>) -> Result<Operand> {
        let &Self { x, previous, cells, time_dim, units, .. } = self;
        let args = [args![cells, x, previous], constants, args![time_dim == 0]];
        let next_cells = emitter.planned(cells.tensor.clone())?;
        let output = emitter.planned(describe(x.dtype(), &[&x.shape()[..2], &[units]].concat()))?;
        emitter.call_into(name, args.concat(), &[&next_cells, &output])?;
        emitter.assign(cells, &next_cells)?;
        let last = emitter.narrow(&output, time_dim, x.shape()[time_dim] - 1, 1)?;
        emitter.assign(previous, &last).map(|()| output)
    }
}

pub fn lstm(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    const TANH: u8 = 4;
    let is_plain =
        node.has(1) && ![9, 10, 11, 16, 17, 20, 21, 22, 23].into_iter().any(|at| node.has(at));
    ensure!(
        is_plain && node.options.get::<u8>(0)? == TANH && !node.options.flag(5)?,
        "it has peepholes, a projection, layer normalization, coupled gates or another activation \
         than tanh: use a plain LSTM, or convert it with `unroll=True`"
    );
    let (x, dtype, time_dim) =
        (node.input(0)?, node.input(0)?.dtype(), usize::from(!node.options.flag(3)?));
    let (sizes @ [_, _, inputs], [units, _]) = (x.sizes()?, node.input(1)?.sizes()?);
    let (bias_dtype, cell_dtype) = match dtype {
        DType::I8 => (DType::I32, DType::I16),
        DType::I16 => (DType::I64, DType::I16),
        _ => (dtype, dtype),
    };
    let bias = |gate: usize| {
        let terms =
            Terms { weights: Lstm::WEIGHTS[0] + gate, bias: Lstm::BIASES + gate, ..Terms::USUAL };
        node.input_of(terms.bias, bias_dtype)?;
        node.bias(emitter, terms, units)?.ok_or_else(|| malformed("it lacks an input"))
    };
    let biases = (0..4).map(bias).collect::<Result<_>>()?;
    let mut join = |first: usize, shape: &[usize]| {
        let gates = (first..first + 4).map(|at| node.weights(at, dtype)?.reshaped(shape));
        emitter.concatenate(gates.collect::<Result<_>>()?, 0)
    };
    let batch = sizes[1 - time_dim];
    let layer = Lstm {
        x,
        weights: [
            join(Lstm::WEIGHTS[0], &[units, inputs])?,
            join(Lstm::WEIGHTS[1], &[units, units])?,
        ],
        bias: emitter.concatenate(biases, 0)?,
        previous: state(node, Lstm::PREVIOUS, dtype, batch * units)?,
        cells: state(node, Lstm::CELLS, cell_dtype, batch * units)?,
        time_dim,
        units,
        clip: node.options.get(1)?,
    };
    well_formed(layer.previous.home != layer.cells.home, "its two states are one")?;
    if dtype == DType::F32 {
        float_lstm(emitter, &layer)
    } else {
        quantized_lstm(emitter, node, &layer)
    }
}

fn quantized_lstm(emitter: &mut Emitter, node: &Node, layer: &Lstm) -> Result<Operand> {
    /// The scales of a gate before its activation, and after it.
    const GATE: [f64; 2] = [1.0 / 4096.0, 1.0 / 32768.0];
    let (sources, cell) = ([node.grid(0)?, node.grid(Lstm::PREVIOUS)?], node.grid(Lstm::CELLS)?);
    let exponent = cell.symmetric()?.log2().round();
    let is_power = (cell.scale.log2() - exponent).abs() < 1e-3 && (-30.0..=0.0).contains(&exponent);
    well_formed(is_power, "the scale of its cells is not a power of two up to 1")?;
    let mut scales = Vec::new();
    for (source, first) in sources.into_iter().zip(Lstm::WEIGHTS) {
        for gate in first..first + 4 {
            scales.push(source.scale * node.weight_scale(gate)? / GATE[0]);
        }
    }
    scales.extend([GATE[1], GATE[1] * GATE[1] / cell.scale, GATE[1] * GATE[1] / sources[1].scale]);
    let (mut scales, dtype) = (Vec::from_iter(scales.into_iter().map(factor)), layer.x.dtype());
    if dtype == DType::I16 {
        scales[..8].iter_mut().for_each(|scale| *scale = shortened(*scale));
    }
    let scales = scales.into_iter().flat_map(|it| [it.multiplier, it.shift]);
    let scales = Operand::constant(&[11, 2], &scales.collect::<Vec<_>>());
    let limit = i32::from((f64::from(layer.clip) / cell.scale) as i16);
    let [min, max] = if layer.clip > 0.0 { [-limit, limit] } else { [-32768, 32767] };

    let [forward, recurrent] = &layer.weights;
    let (name, biases) = if dtype == DType::I16 {
        sources[0].symmetric().and(sources[1].symmetric())?;
        let zeros = Operand::constant(&[4 * layer.units], &vec![0i64; 4 * layer.units]);
        ("rushlight::int16_lstm.v1", args![&layer.bias, zeros])
    } else {
        let first = folded_bias(emitter, forward, Some(&layer.bias), sources[0].zero_point)?;
        let second = folded_bias(emitter, recurrent, None, sources[1].zero_point)?;
        ("rushlight::quantized_lstm.v1", args![first, second])
    };
    let args = [
        args![forward, recurrent],
        biases,
        args![scales, sources[1].zero_point, exponent as i32, min, max],
    ];
    let output = layer.call(emitter, name, args.concat())?;
    // The kernel reads each step's output again, so it writes on the scale of the state.
    node.onto_output(emitter, &output, Lstm::PREVIOUS)
}

/// The operator takes the four gates of each weight side by side.
fn float_lstm(emitter: &mut Emitter, layer: &Lstm) -> Result<Operand> {
    let mut constants = Vec::new();
    for gates in layer.weights.iter().chain([&layer.bias]) {
        let gates = gates.reshaped(&[4, layer.units, gates.count() / (4 * layer.units)])?;
        constants.extend(args![emitter.permute(&gates, &[1, 2, 0])?]);
    }
    constants.extend(args![f64::from(layer.clip)]);
    layer.call(emitter, "rushlight::float_lstm.v1", constants)
}
