//! For the DSP extension: widens int8 layers' weights, and lays them out as its loops read them.
//!
//! A layer stays as it is if its image's size can change, if it has a scale that exporters do not
//! write, or if the file would more than double.

use rushlight_kernels::quantized::{
    Axis, Convolution, PackedConvolution, PackedDepthwise, PackedLinear, Spread, TransposedAxis,
    Window,
};

use super::layers::{ConvolutionCall, LinearCall, add_words, data, shared_data};
use crate::graph::Graph;
use crate::ir::{Call, ValueId};

/// The fewest bytes that a tensor without its elements takes in a file.
const LEAST_ENTRY: u64 = 48;

/// The most that a packed call adds beside its words: a tensor, an int, and padding.
const NEW_ENTRIES: u64 = 160;

/// From so many outputs for each input channel, a depthwise layer is quicker as matrix products.
const DENSE_MULTIPLIER: usize = 16;

/// What a phase of a transposed convolution takes from the budget, beside its weights.
const PHASE_STEPS: u64 = 256;

/// A call with its constants packed.
struct Packed {
    operator: &'static str,
    input: ValueId,
    words: Vec<i32>,
    /// For a convolution.
    nhwc: Option<bool>,
    out: ValueId,
}

/// What `pack` writes, if it succeeds.
fn collect(pack: impl FnOnce(&mut dyn FnMut(i32)) -> Option<()>) -> Option<Vec<i32>> {
    let mut words = Vec::new();
    pack(&mut |word| words.push(word)).map(|()| words)
}

/// The height, width and channels of a tensor whose shape is fixed.
fn image(graph: &Graph, id: ValueId, nhwc: bool) -> Option<[usize; 3]> {
    let [_, a, b, c] = graph.tensor(id).filter(|it| !it.dynamic)?.layout()?.shape()[..] else {
        return None;
    };
    Some(if nhwc { [a, b, c] } else { [b, c, a] })
}

/// The sizes of weights that lie in row-major order.
fn weight_sizes(graph: &Graph, id: ValueId) -> Option<[usize; 4]> {
    let layout = graph.tensor(id)?.layout().filter(|layout| layout.is_contiguous())?;
    layout.shape()[..].try_into().ok()
}

fn convolution(graph: &Graph, call: &Call) -> Option<Packed> {
    let layer @ ConvolutionCall { input, out, nhwc, depthwise, .. } =
        ConvolutionCall::of(graph, call)?;
    let ([height, width, inputs], filter) = (image(graph, input, nhwc)?, layer.filter());
    let [first, rows, columns, last] = weight_sizes(graph, layer.weights_id)?;
    let (outputs, group_inputs) = if depthwise { (last, first) } else { (first, last) };
    let axis = |at: usize, input, kernel| {
        let size = |at: usize| usize::try_from(layer.geometry[at]).ok();
        Axis::new(input, kernel, size(at)?, size(2 + at)?, [size(4 + at)?, size(6 + at)?]).ok()
    };
    let window = Window { rows: axis(0, height, rows)?, columns: axis(1, width, columns)? };
    let groups = inputs.checked_div(group_inputs).filter(|&groups| groups != 0)?;
    let shape = Convolution { window, input_channels: inputs, output_channels: outputs, groups };

    let (operator, words) = if depthwise && groups > 1 && outputs / groups < DENSE_MULTIPLIER {
        ("packed_depthwise_conv2d", collect(|sink| PackedDepthwise::pack(&shape, &filter, sink))?)
    } else {
        // The packed loop takes three pixels at once, and the stock one also takes one.
        (window.rows.output() * window.columns.output() > 1).then_some(())?;
        (
            "packed_conv2d",
            collect(|sink| PackedConvolution::pack(&shape, &filter, depthwise, sink))?,
        )
    };
    Some(Packed { operator, input, words, nhwc: Some(nhwc), out })
}

fn transposed(graph: &Graph, call: &Call) -> Option<Packed> {
    let layer @ ConvolutionCall { input, out, nhwc, .. } =
        ConvolutionCall::of_transposed(graph, call)?;
    let [height, width, inputs] = image(graph, input, nhwc)?;
    let [outputs, rows, columns, _] = weight_sizes(graph, layer.weights_id)?;
    let spread = |at: usize, input, kernel| {
        let [stride, dilation, padding, extra] =
            [0, 2, 4, 6].map(|list| usize::try_from(layer.geometry[list + at]).ok());
        let (stride, dilation, padding) = (stride?, dilation?, padding?);
        let output =
            TransposedAxis::new(input, kernel, stride, dilation, [padding, extra?]).ok()?.output();
        Some(Spread { input, output, kernel, stride, dilation, padding })
    };
    let spreads = [spread(0, height, rows)?, spread(1, width, columns)?];
    // Each phase is packed as a convolution of its own, with weights even where no tap reaches it.
    let phases = spreads.map(|it| it.stride.min(it.output) as u64);
    let steps = PHASE_STEPS + layer.filter().weights.len() as u64;
    graph.budget.spend(steps.saturating_mul(phases[0]).saturating_mul(phases[1]))?;
    let words = collect(|sink| {
        PackedConvolution::pack_transposed(spreads, [inputs, outputs], &layer.filter(), sink)
    })?;
    Some(Packed { operator: "packed_conv2d", input, words, nhwc: Some(nhwc), out })
}

fn linear(graph: &Graph, call: &Call) -> Option<Packed> {
    let layer @ LinearCall { input, out, .. } = LinearCall::of(graph, call)?;
    let words = collect(|sink| PackedLinear::pack(&layer.linear(), sink))?;
    Some(Packed { operator: "packed_linear", input, words, nhwc: None, out })
}

/// The method may grow by `room` bytes.
pub fn pack_layers(graph: &mut Graph, mut room: u64) {
    // A file holds equal constants once, so one is freed only if a single call reads it.
    let shared = shared_data(graph);
    graph.rewrite(|graph, _, call| {
        let packed = [convolution, transposed, linear].iter().find_map(|pack| pack(graph, call))?;
        let own = call.arguments[1..].iter().filter_map(|&id| data(graph, id));
        let freed: u64 = own
            .filter(|data| !shared.contains(data))
            .map(|data| LEAST_ENTRY + data.len() as u64)
            .sum();
        room = (room + freed).checked_sub(NEW_ENTRIES + size_of_val(&packed.words[..]) as u64)?;
        let mut arguments = vec![packed.input, add_words(graph, packed.words)?];
        arguments.extend(packed.nhwc.map(|nhwc| graph.add_int(nhwc.into())));
        arguments.push(packed.out);
        Some(vec![Call::new(&format!("rushlight::{}.v1", packed.operator), arguments)])
    });
}
