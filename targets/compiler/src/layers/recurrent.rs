//! Turns the calls of TensorFlow Lite's SVDF and LSTM into layers.

use std::sync::Arc;

use rushlight_kernels::quantized::{LstmScales, Sequences, SvdfHistory};

use super::scope::Scope;
use crate::DType;
use crate::arguments::{Arguments, DIM_ORDER, MALFORMED, Reason};
use crate::graph::{Extent, Graph, Kind};
use crate::ir::{
    Call, Instruction, Layer, Matrix, Operation, Recurrent, Step, Tensor, Value, ValueId, pointwise,
};
use crate::kernel::scale_words;

type Lifting = Result<Vec<Instruction>, Reason>;

/// The instructions that replace `call`, or `None` if it is no recurrent layer.
pub fn lift(graph: &mut Graph, call: &Call, scope: Scope) -> Option<Lifting> {
    let args = &Arguments { graph, call };
    let layer = match call.operator.as_str() {
        // A caller's own operator may have any name.
        _ if !graph.signatures.of(call).is_pure => return None,
        "rushlight::quantized_svdf.v1" => return Some(svdf(args)),
        "rushlight::quantized_lstm.v1" => integer_lstm(args, DType::I8),
        "rushlight::int16_lstm.v1" => integer_lstm(args, DType::I16),
        "rushlight::float_lstm.v1" if scope.has_floats => float_lstm(args),
        _ => return None,
    };
    Some(layer.and_then(|layer| lstm_instructions(graph, call, layer)))
}

/// The layer over so many sequences, unless its sizes do not fit together.
fn layer(recurrent: Recurrent, batch: usize) -> Result<Layer, Reason> {
    let [input, _, output] = recurrent.channels().ok_or(MALFORMED)?;
    let is_float = matches!(recurrent, Recurrent::FloatLstm { .. });
    let operation = Operation::Recurrent(Arc::new(recurrent));
    let layer = Layer::new([1, batch].map(pointwise), [input, output], operation);
    Layer { element: if is_float { DType::F32 } else { DType::I8 }, ..layer }
        .checked()
        .ok_or(MALFORMED)
}

/// The elements of the planned tensor at `position`.
fn count(args: &Arguments, position: usize, dtype: DType) -> Result<usize, Reason> {
    match args.tensor(position)? {
        tensor if tensor.dtype != dtype => Err(MALFORMED),
        tensor if tensor.dynamic => Err("its shapes can change"),
        tensor if !tensor.is_row_major() => Err(DIM_ORDER),
        tensor => {
            extent(args.graph, args.id(position)?).map(|_| tensor.bytes() as usize / dtype.width())
        }
    }
}

fn extent(graph: &Graph, id: ValueId) -> Result<Extent, Reason> {
    graph.extent(id).ok_or("an operand is a constant, or lies in the caller's memory")
}

/// How often `part` goes into `total`, which is a multiple of it.
fn whole(total: usize, part: usize) -> Result<usize, Reason> {
    total.checked_div(part).filter(|count| count * part == total).ok_or(MALFORMED)
}

/// Its bias is int32 unless it `is_long`.
fn matrix(args: &Arguments, [weights, bias]: [usize; 2], is_long: bool) -> Result<Matrix, Reason> {
    let bias = match is_long {
        true => args.constant(bias)?,
        false => args.constant::<i32>(bias)?.into_iter().map(i64::from).collect(),
    };
    Ok(Matrix { weights: args.constant(weights)?, bias })
}

fn svdf(args: &Arguments) -> Lifting {
    let (dtype, matrix) = (args.tensor(0)?.dtype, matrix(args, [2, 3], false)?);
    let weights: Vec<i16> = match dtype {
        DType::I8 => args.constant::<i8>(4)?.into_iter().map(i16::from).collect(),
        DType::I16 => args.constant(4)?,
        _ => return Err(MALFORMED),
    };
    let (mut bias, zero_point) = (args.constant::<i32>(5)?, i32::from(args.int::<i16>(8)?));
    let (filters, width) = (matrix.bias.len(), dtype.width());
    let (memory, rank) = (whole(weights.len(), filters)?, whole(filters, bias.len())?);
    let batch = whole(count(args, 0, dtype)?, weights.len())?;
    let counts = [count(args, 1, DType::I8)?, count(args, 14, dtype)?, count(args, 15, DType::I8)?];
    if counts != [matrix.depth(), weights.len(), bias.len()].map(|each| batch * each) {
        return Err(MALFORMED);
    }
    for (sum, row) in bias.iter_mut().zip(weights.chunks(rank * memory)) {
        *sum = row.iter().map(|&it| i32::from(it) * zero_point).fold(*sum, i32::wrapping_sub);
    }
    let history =
        SvdfHistory { memory: memory as u32, scale: scale_words(args.scale(6)?), zero_point };
    let (scale, output) =
        (scale_words(args.scale(9)?), args.range(args.zero_point(11)?, [12, 13])?);
    let step = |it: Recurrent, inputs, output| -> Result<_, Reason> {
        Ok(Instruction::Step(Step::whole(layer(it, batch)?, inputs, output)))
    };
    let (old, input, new) = (args.id(0)?, args.id(1)?, args.id(14)?);
    Ok(vec![
        step(Recurrent::SvdfFeatures { width, history, matrix }, vec![input, old], new)?,
        step(Recurrent::SvdfSums { width, weights, bias, scale, output }, vec![new], args.id(15)?)?,
    ])
}

/// The sizes of an LSTM whose call starts with its cells, input and previous result, and ends with whether it
/// is time-major and its two outputs.
fn sequences(
    args: &Arguments,
    units: usize,
    [element, cell]: [DType; 2],
) -> Result<Sequences, Reason> {
    let (cells, last) = (count(args, 0, cell)?, args.call.arguments.len() - 1);
    let (batch, steps) = (whole(cells, units)?, whole(count(args, last, element)?, cells)?);
    if [count(args, 2, element)?, count(args, last - 1, cell)?] != [cells; 2] {
        return Err(MALFORMED);
    }
    let inputs = whole(count(args, 1, element)?, batch * steps)?;
    Ok(Sequences { batch, steps, inputs, units, is_time_major: args.int::<i64>(last - 2)? != 0 })
}

fn integer_lstm(args: &Arguments, element: DType) -> Result<Layer, Reason> {
    let is_long = element == DType::I16;
    let matrices = [matrix(args, [3, 5], is_long)?, matrix(args, [4, 6], is_long)?];
    let shape = sequences(args, matrices[0].bias.len() / 4, [element, DType::I16])?;
    let mut words = args.constant::<i32>(7)?;
    for position in 8..12 {
        words.push(args.int(position)?);
    }
    let scales: LstmScales =
        bytemuck::try_pod_read_unaligned(bytemuck::cast_slice(&words)).or(Err(MALFORMED))?;
    let lstm = Recurrent::Lstm { width: element.width(), shape, scales, matrices };
    layer(lstm, shape.batch)
}

fn float_lstm(args: &Arguments) -> Result<Layer, Reason> {
    let bits =
        |position| args.constant::<f32>(position).map(|it| bytemuck::cast_slice(&it).to_vec());
    let (weights, bias) = ([bits(3)?, bits(4)?], bits(5)?);
    let shape = sequences(args, bias.len() / 4, [DType::F32; 2])?;
    let Some(&Value::Double(clip)) = args.graph.literal(args.id(6)?) else { return Err(MALFORMED) };
    let clip = bytemuck::cast(f64::from_bits(clip) as f32);
    layer(Recurrent::FloatLstm { shape, clip, bias, weights }, shape.batch)
}

/// Joins the two old states into the layer's second operand, and the call's two outputs into its one. Neither
/// takes a copy, so the layer needs no more RAM than the call.
fn lstm_instructions(graph: &mut Graph, call: &Call, layer: Layer) -> Lifting {
    let &[cells, input, previous, .., next_cells, results] = &call.arguments[..] else {
        return Err(MALFORMED);
    };
    // The storages of two tensors that fill them, if the second can follow the first.
    let pair = |ids: [ValueId; 2], kind: Kind| {
        let storage = |id| {
            let Extent { storage, bytes } = graph.extent(id)?;
            let it = &graph.storages[storage];
            (it.kind == kind && bytes == (0..it.size)).then_some(storage)
        };
        let [first, second] = [storage(ids[0])?, storage(ids[1])?];
        graph.can_merge(second, first, graph.storages[first].size).then_some([first, second])
    };
    let pairs = pair([cells, previous], Kind::Pinned).zip(pair([next_cells, results], Kind::Once));
    let pairs =
        pairs.ok_or("its state is shared with other methods, or already has a fixed place")?;
    let [state, output] = [pairs.0, pairs.1].map(|[first, second]| {
        graph.merge(second, first, graph.storages[first].size);
        graph.add_planned(
            Tensor::flat(layer.element, graph.storages[first].size as usize),
            first,
            0,
        )
    });
    Ok(vec![Instruction::Step(Step::whole(layer, vec![input, state], output))])
}
