//! Which calls can compute a band of their result, and from which rows of their operands.

use rushlight_kernels::tensor::resolve_dim;

use crate::graph::Graph;
use crate::ir::{Call, ValueId};
use crate::passes::sliding::{Family, Sliding, Window};
use crate::passes::{is_elementwise, pure_results};

/// A call of an operator with no window costs as much as this many of its elements do, for each
/// pixel that a convolution's call costs.
const ELEMENTS_A_PIXEL: usize = 8;

/// The most operands of a layer, which only a concatenation can pass. Each is sought among all.
const MAX_OPERANDS: usize = 128;

/// An argument of which a band of the result reads only some rows.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub argument: usize,
    pub value: ValueId,
    pub dim: usize,
    pub window: Window,
}

/// A call whose result can be computed in bands along its outermost dimension, called its rows.
#[derive(Clone, Debug)]
pub struct Layer {
    pub call: Call,
    pub output: ValueId,
    /// Further results, which have the same rows.
    pub by_products: Vec<ValueId>,
    pub dim: usize,
    pub rows: usize,
    /// The fewest rows that are worth a call.
    min_band: usize,
    pub operands: Vec<Operand>,
    /// The geometry of a convolution whose padding differs from band to band.
    pub padded: Option<Sliding>,
}

impl Layer {
    pub fn of(graph: &Graph, call: &Call, min_pixels: usize) -> Option<Self> {
        let results: Vec<ValueId> = pure_results(graph, call)?.iter().map(|&(id, _)| id).collect();
        let (&output, by_products) = results.split_first()?;
        let tensor = graph.tensor(output)?;
        let dim = tensor.long_dims().next()?;
        let rows = tensor.sizes[dim] as usize;
        let has_rows = |id: &ValueId| {
            graph.tensor(*id).and_then(|it| it.sizes.get(dim)) == tensor.sizes.get(dim)
        };
        by_products.iter().all(has_rows).then_some(())?;
        let row_elements = tensor.layout()?.numel() / rows;
        let mut layer = Self {
            call: call.clone(),
            output,
            by_products: by_products.to_vec(),
            dim,
            rows,
            min_band: (min_pixels * ELEMENTS_A_PIXEL).div_ceil(row_elements),
            operands: Vec::new(),
            padded: None,
        };
        if let Some(sliding) = Sliding::of(graph, call) {
            let channels = tensor.sizes[if sliding.first_dim == 1 { 3 } else { 1 }] as usize;
            layer.min_band = (min_pixels * channels).div_ceil(row_elements);
            layer.slide(graph, sliding)?;
        } else {
            for argument in pointwise_arguments(graph, call, dim, tensor.sizes.len())? {
                layer.follow(graph, argument)?;
            }
        }
        (1..=MAX_OPERANDS).contains(&layer.operands.len()).then_some(layer)
    }

    /// The rows of a band, if the layer runs in `steps` of them at the most.
    pub fn band_height(&self, steps: usize) -> usize {
        self.rows.div_ceil(steps).max(self.min_band).min(self.rows)
    }

    fn slide(&mut self, graph: &Graph, sliding: Sliding) -> Option<()> {
        if self.dim == 0 {
            return self.follow(graph, 0);
        }
        let window = *sliding.windows.get(self.dim.checked_sub(sliding.first_dim)?)?;
        // Every band has to read at least one row.
        window.padding.iter().all(|&padding| padding < window.span).then_some(())?;
        if window.padding != [0, 0] {
            self.padded = Some(Some(sliding).filter(|it| it.family != Family::Pooling)?);
        }
        let value = self.call.arguments[0];
        self.operands.push(Operand { argument: 0, value, dim: self.dim, window });
        (graph.tensor(value)?.bytes() > 0).then_some(())
    }

    /// Adds the tensors of an argument that has the result's rows, or is broadcast over them.
    fn follow(&mut self, graph: &Graph, argument: usize) -> Option<()> {
        let rank = graph.tensor(self.output)?.sizes.len();
        for value in graph.flatten(*self.call.arguments.get(argument)?) {
            let Some(tensor) = graph.tensor(value) else { continue };
            (!tensor.dynamic && tensor.bytes() > 0 && tensor.sizes.len() <= rank).then_some(())?;
            let Some(dim) = (self.dim + tensor.sizes.len()).checked_sub(rank) else { continue };
            if tensor.sizes[dim] != 1 {
                (tensor.sizes[dim] as usize == self.rows).then_some(())?;
                self.operands.push(Operand { argument, value, dim, window: Window::POINT });
            }
        }
        Some(())
    }
}

/// The arguments that each position along `dim` of the result reads at that position only. All
/// others are read whole.
fn pointwise_arguments(graph: &Graph, call: &Call, dim: usize, rank: usize) -> Option<Vec<usize>> {
    if is_elementwise(call) {
        return Some((0..call.arguments.len() - 1).collect());
    }
    let is_other_dim = |argument: usize| {
        let named = call.arguments.get(argument).and_then(|&id| graph.int(id));
        named.is_some_and(|named| resolve_dim(named, rank).is_ok_and(|named| named != dim))
    };
    let keeps_rank =
        graph.tensor(*call.arguments.first()?).is_some_and(|it| it.sizes.len() == rank);
    Some(match call.operator.as_str() {
        "aten::cat.out"
        | "aten::slice_copy.Tensor_out"
        | "aten::_softmax.out"
        | "aten::_log_softmax.out"
        | "cortex_m::softmax.out"
            if is_other_dim(1) =>
        {
            vec![0]
        }
        "aten::_native_batch_norm_legit_no_training.out" if dim != 1 => vec![0],
        "cortex_m::quantized_activation.out" => vec![0],
        "aten::mm.out" | "aten::linear.out" | "cortex_m::quantized_linear.out"
            if keeps_rank && dim + 1 < rank =>
        {
            vec![0]
        }
        "aten::addmm.out" | "aten::bmm.out" if dim == 0 => vec![0, 1],
        _ => return None,
    })
}
