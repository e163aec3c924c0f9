//! Which instructions can compute a band of their result, and from which rows of their operands.

use std::ops::Range;
use std::sync::Arc;

use rushlight_kernels::tensor::resolve_dim;

use crate::graph::Graph;
use crate::ir::{Call, Instruction, LayerCall, Step, ValueId};
use crate::passes::calls::{is_elementwise, pure_results};
use crate::passes::sliding::{Family, Sliding};

/// The most operands of a stage, which only a concatenation can pass. Each is sought among all.
const MAX_OPERANDS: usize = 128;

/// The most rows of a stage, for each of which the schedule has to know what it reads.
const MAX_ROWS: usize = 1 << 16;

/// A tensor as a sequence of rows.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub value: ValueId,
    /// The dimension that counts them. A layer needs none, since it sees only bytes.
    pub dim: Option<usize>,
    pub count: usize,
}

/// An argument of which a band of the result reads only some rows.
#[derive(Clone, Debug)]
pub struct Operand {
    /// Its position among a call's arguments, or a layer's inputs.
    pub position: usize,
    pub rows: Rows,
    /// What each row of the stage reads of it: never nothing, and never less far than the row before.
    reach: Vec<Range<usize>>,
}

impl Operand {
    /// What these rows of the stage read of it.
    pub fn read_by(&self, rows: &Range<usize>) -> Range<usize> {
        self.reach[rows.start].start..self.reach[rows.end - 1].end
    }
}

#[derive(Clone, Debug)]
pub enum Task {
    Layer(Arc<LayerCall>),
    Call {
        call: Call,
        /// Further results, which have the same rows.
        by_products: Vec<ValueId>,
        /// The geometry of a convolution whose padding differs from band to band, with the index of
        /// the window that goes down the rows.
        padded: Option<(Sliding, usize)>,
    },
}

/// An instruction whose result can be computed in bands along its outermost dimension.
#[derive(Clone, Debug)]
pub struct Stage {
    pub task: Task,
    /// Those of its output; or of its input, if it is a global pooling.
    pub rows: usize,
    pub output: Rows,
    pub operands: Vec<Operand>,
}

impl Stage {
    pub fn of(graph: &Graph, instruction: &Instruction) -> Option<Self> {
        let stage = match instruction {
            Instruction::Kernel(call) => Self::of_call(graph, call)?,
            Instruction::Step(step) => Self::of_layer(graph, step)?,
            _ => return None,
        };
        let is_orderly = |operand: &Operand| {
            operand.reach.iter().all(|read| !read.is_empty())
                && operand
                    .reach
                    .windows(2)
                    .all(|it| it[0].start <= it[1].start && it[0].end <= it[1].end)
        };
        ((1..=MAX_OPERANDS).contains(&stage.operands.len())
            && stage.operands.iter().all(is_orderly))
        .then_some(stage)
    }

    pub fn layer(&self) -> Option<&Arc<LayerCall>> {
        match &self.task {
            Task::Layer(call) => Some(call),
            Task::Call { .. } => None,
        }
    }

    pub fn is_global(&self) -> bool {
        self.layer().is_some_and(|call| call.layer.is_global())
    }

    fn of_layer(graph: &Graph, Step { call, .. }: &Step) -> Option<Self> {
        let (layer, rows) = (&call.layer, call.layer.rows.output);
        graph.own_storage(call.output).filter(|_| rows > 1)?;
        let output =
            Rows { value: call.output, dim: None, count: if layer.is_global() { 1 } else { rows } };
        let mut stage =
            Self { task: Task::Layer(call.clone()), rows, output, operands: Vec::new() };
        for (position, _) in layer.input_rows().iter().enumerate().filter(|(_, row)| row.is_some())
        {
            let rows = Rows { value: call.inputs[position], dim: None, count: layer.rows.input };
            stage.add(graph, position, rows, |rows| layer.rows_read(rows))?;
        }
        Some(stage)
    }

    fn of_call(graph: &Graph, call: &Call) -> Option<Self> {
        let results: Vec<ValueId> = pure_results(graph, call)?.iter().map(|&(id, _)| id).collect();
        let (&value, by_products) = results.split_first()?;
        let tensor = graph.tensor(value)?;
        let dim = tensor.long_dims().next()?;
        let rows = Some(tensor.sizes[dim] as usize).filter(|&rows| rows <= MAX_ROWS)?;
        let has_rows = |id: &ValueId| {
            graph.tensor(*id).and_then(|it| it.sizes.get(dim)) == tensor.sizes.get(dim)
        };
        by_products.iter().all(has_rows).then_some(())?;

        let task =
            |padded| Task::Call { call: call.clone(), by_products: by_products.to_vec(), padded };
        let output = Rows { value, dim: Some(dim), count: rows };
        let mut stage = Self { task: task(None), rows, output, operands: Vec::new() };
        match Sliding::of(graph, call) {
            Some(_) if dim == 0 => stage.follow(graph, call, 0)?,
            Some(sliding) => {
                let index = dim.checked_sub(sliding.first_dim)?;
                let (window, value) = (*sliding.windows.get(index)?, call.arguments[0]);
                if window.padding != [0, 0] {
                    stage.task = task(Some((
                        Some(sliding).filter(|it| it.family != Family::Pooling)?,
                        index,
                    )));
                }
                let count = graph.tensor(value).filter(|it| it.bytes() > 0)?.sizes[dim] as usize;
                stage.add(graph, 0, Rows { value, dim: Some(dim), count }, |rows| {
                    window.band(rows, count).0
                })?;
            }
            None => {
                for position in pointwise_arguments(graph, call, dim, tensor.sizes.len())? {
                    stage.follow(graph, call, position)?;
                }
            }
        }
        Some(stage)
    }

    fn add(
        &mut self,
        graph: &Graph,
        position: usize,
        rows: Rows,
        read: impl Fn(&Range<usize>) -> Range<usize>,
    ) -> Option<()> {
        graph.budget.spend(16 * self.rows as u64)?;
        let reach = (0..self.rows).map(|row| read(&(row..row + 1))).collect();
        self.operands.push(Operand { position, rows, reach });
        Some(())
    }

    /// Adds the tensors of an argument that has the result's rows, or is broadcast over them.
    fn follow(&mut self, graph: &Graph, call: &Call, position: usize) -> Option<()> {
        let (rank, count) = (graph.tensor(self.output.value)?.sizes.len(), self.rows);
        for value in graph.flatten(*call.arguments.get(position)?) {
            let Some(tensor) = graph.tensor(value) else { continue };
            (!tensor.dynamic && tensor.bytes() > 0 && tensor.sizes.len() <= rank).then_some(())?;
            let Some(dim) = (self.output.dim? + tensor.sizes.len()).checked_sub(rank) else {
                continue;
            };
            if tensor.sizes[dim] != 1 {
                (tensor.sizes[dim] as usize == count).then_some(())?;
                self.add(graph, position, Rows { value, dim: Some(dim), count }, Range::clone)?;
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
