//! Reads the stock int8 layers whose every parameter is a constant, for the passes that pack them.

use std::collections::HashSet;

use rushlight_kernels::quantized::{Filter, Linear, OutputRange, Requantization};

use crate::DType;
use crate::graph::Graph;
use crate::ir::{Call, Data, Tensor, Value, ValueId};

/// A call of `quantized_conv2d` or `quantized_depthwise_conv2d`.
pub struct ConvolutionCall {
    pub input: ValueId,
    pub out: ValueId,
    pub weights_id: ValueId,
    pub depthwise: bool,
    /// Whether the tensors are contiguous NHWC, and not PyTorch's channels-last.
    pub nhwc: bool,
    /// Stride and dilation (rows, columns), then padding (top, left, bottom, right).
    pub geometry: [i32; 8],
    weights: Vec<i8>,
    bias: Option<Vec<i32>>,
    multipliers: Vec<i32>,
    shifts: Vec<i32>,
    input_offset: i32,
    output: OutputRange,
}

impl ConvolutionCall {
    pub fn of(graph: &Graph, call: &Call) -> Option<Self> {
        let name = call.operator.strip_prefix("cortex_m::quantized_")?.strip_suffix(".out")?;
        let (name, nhwc) = name.strip_suffix("_nhwc").map_or((name, false), |name| (name, true));
        let depthwise = name == "depthwise_conv2d";
        (depthwise || name == "conv2d").then_some(())?;
        let &[_, _, _, stride, padding, dilation] = call.arguments.first_chunk()?;
        Self::read(graph, call, [depthwise, nhwc], &[(stride, 2), (dilation, 2), (padding, 4)])
    }

    /// A call of `quantized_transpose_conv2d`. Its geometry ends with its padding and then its output
    /// padding (rows, columns).
    pub fn of_transposed(graph: &Graph, call: &Call) -> Option<Self> {
        let suffix = call.operator.strip_prefix("cortex_m::quantized_transpose_conv2d")?;
        let nhwc = suffix.strip_suffix(".out")? == "_nhwc";
        let &[_, _, _, stride, padding, extra, dilation] = call.arguments.first_chunk()?;
        Self::read(
            graph,
            call,
            [false, nhwc],
            &[stride, dilation, padding, extra].map(|it| (it, 2)),
        )
    }

    /// `lists` are those of the geometry, each with the length that its items repeat to.
    fn read(
        graph: &Graph,
        call: &Call,
        [depthwise, nhwc]: [bool; 2],
        lists: &[(ValueId, usize)],
    ) -> Option<Self> {
        let (&[input, weights, bias], rest) = call.arguments.split_first_chunk()?;
        let &[offset, zero_point, multipliers, shifts, min, max, out] = rest.last_chunk()?;

        let order = if nhwc { [0, 1, 2, 3] } else { [0, 2, 3, 1] };
        if !graph.tensor(input)?.has_dim_order(order) || !graph.tensor(out)?.has_dim_order(order) {
            return None;
        }
        let tensor =
            graph.tensor(weights).filter(|it| it.dtype == DType::I8 && it.is_row_major())?;
        let channels = *tensor.sizes.get(if depthwise { 3 } else { 0 })? as usize;
        let mut geometry = Vec::new();
        for &(list, length) in lists {
            for item in graph.ints(list)?.into_iter().cycle().take(length) {
                geometry.push(i32::try_from(item).ok()?);
            }
        }
        Some(Self {
            input,
            out,
            weights_id: weights,
            depthwise,
            nhwc,
            geometry: geometry.try_into().ok()?,
            weights: graph.constant(weights)?,
            bias: optional_words(graph, bias, channels)?,
            multipliers: words(graph, multipliers, channels)?,
            shifts: words(graph, shifts, channels)?,
            input_offset: word(graph, offset)?,
            output: range(graph, [zero_point, min, max])?,
        })
    }

    pub fn filter(&self) -> Filter<'_> {
        Filter {
            weights: &self.weights,
            bias: self.bias.as_deref(),
            multipliers: &self.multipliers,
            shifts: &self.shifts,
            input_offset: self.input_offset,
            output: self.output,
        }
    }
}

/// A call of `quantized_linear`.
pub struct LinearCall {
    pub input: ValueId,
    pub out: ValueId,
    pub weights_id: ValueId,
    weights: Vec<i8>,
    bias: Option<Vec<i32>>,
    /// All but its weights and bias.
    rest: Linear<'static>,
}

impl LinearCall {
    pub fn of(graph: &Graph, call: &Call) -> Option<Self> {
        (call.operator == "cortex_m::quantized_linear.out").then_some(())?;
        let (&[input, weights, bias, kernel_sum, offset, weight_offset], rest) =
            call.arguments.split_first_chunk()?;
        let &[zero_point, multiplier, shift, max, min, out] = rest else { return None };
        if !graph.tensor(input)?.is_row_major() || !graph.tensor(out)?.is_row_major() {
            return None;
        }
        let matrix =
            graph.tensor(weights).filter(|it| it.dtype == DType::I8 && it.dim_order == [0, 1])?;
        let [outputs @ (1..), inputs @ (1..)] = matrix.sizes[..] else { return None };
        let (outputs, inputs) = (outputs as usize, inputs as usize);
        let only = |id| match graph.ints(id)?[..] {
            [item] => i32::try_from(item).ok(),
            _ => None,
        };
        let (bias, input_offset) = match optional_words(graph, kernel_sum, outputs)? {
            None => (optional_words(graph, bias, outputs)?, word(graph, offset)?),
            folded => (folded, 0),
        };
        let rest = Linear {
            inputs,
            outputs,
            weights: &[],
            bias: None,
            input_offset,
            weight_offset: word(graph, weight_offset)?,
            requantization: Requantization { multiplier: only(multiplier)?, shift: only(shift)? },
            output: range(graph, [zero_point, min, max])?,
        };
        Some(Self {
            input,
            out,
            weights_id: weights,
            weights: graph.constant(weights)?,
            bias,
            rest,
        })
    }

    pub fn linear(&self) -> Linear<'_> {
        Linear { weights: &self.weights, bias: self.bias.as_deref(), ..self.rest }
    }
}

pub fn data<'g>(graph: &'g Graph, id: ValueId) -> Option<&'g Data> {
    graph.tensor(id)?.data.as_ref()
}

/// The constants that more than one argument reads, through whichever tensors.
pub fn shared_data(graph: &Graph) -> HashSet<Data> {
    let mut seen = HashSet::new();
    let calls = (0..graph.len()).filter_map(|index| graph.call(index));
    let read = calls.flat_map(|call| &call.arguments).filter_map(|&id| data(graph, id));
    read.filter(|&data| !seen.insert(data)).cloned().collect()
}

/// Adds a constant vector of `i32`, unless it is too long for a tensor.
pub fn add_words(graph: &mut Graph, words: impl IntoIterator<Item = i32>) -> Option<ValueId> {
    let words: Vec<_> = words.into_iter().collect();
    Some(graph.add_constant(Tensor::of(&[words.len().try_into().ok()?], &words)))
}

fn word(graph: &Graph, id: ValueId) -> Option<i32> {
    graph.int(id)?.try_into().ok()
}

fn words(graph: &Graph, id: ValueId, count: usize) -> Option<Vec<i32>> {
    (graph.tensor(id)?.dtype == DType::I32).then_some(())?;
    graph.constant(id).filter(|words| words.len() == count)
}

/// A `Tensor?` of `count` words, if it is none or a constant.
fn optional_words(graph: &Graph, id: ValueId, count: usize) -> Option<Option<Vec<i32>>> {
    match graph.value(id) {
        Value::None => Some(None),
        _ => words(graph, id, count).map(Some),
    }
}

fn range(graph: &Graph, [zero_point, min, max]: [ValueId; 3]) -> Option<OutputRange> {
    OutputRange::new(word(graph, zero_point)?, word(graph, min)?, word(graph, max)?).ok()
}
