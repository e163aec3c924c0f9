//! Lowers a graph of `quantize`, `dequantize` and float operators to integer layers and calls.
//!
//! The pass reads the calls in order, and gives each result a [`Form`] if it can: a constant, a
//! function of int8 or int16 codes, or an operation that waits for its output scale. A `quantize` of such a
//! form is replaced by integer layers and calls. Every other call stays, and is removed afterwards if nothing
//! reads it any more. So whatever has no form is still computed in float, from the same inputs.
//!
//! Reshapes, permutations and slices only change a view's [strides](strides::Strides). A copy is made
//! where a kernel needs another order, so layers that follow each other stay channels-last.

mod arithmetic;
mod constant;
mod curve;
mod emit;
mod evaluate;
mod filter;
mod form;
mod grid;
mod movement;
mod node;
mod norms;
mod pointwise;
mod pooling;
mod reductions;
mod resize;
mod softmax;
mod strides;
mod weighted;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use self::constant::{Constant, numbers};
use self::emit::{Emitter, View, tensor};
use self::form::{Coded, Form};
use self::grid::all_codes;
use self::node::Node;
use self::strides::{Strides, inverse, permuted};
use crate::DType;
use crate::builder::args;
use crate::graph::{Graph, Kind};
use crate::ir::{Call, Instruction, Tensor, ValueId};
use crate::passes::{pure_results, remove_dead_calls};

/// The graph is [normalized](crate::passes::normalize).
pub fn lower(graph: &mut Graph) {
    let blocks = graph.blocks();
    let mut replacements = HashMap::new();
    for block in Vec::from_iter(0..graph.len()).chunk_by(|a, b| blocks[a + 1] == blocks[b + 1]) {
        let mut lowering = Lowering::new(graph);
        for &index in block {
            replacements.extend(lowering.instruction(index).map(|calls| (index, calls)));
        }
    }
    graph.method.replace(replacements);
    remove_dead_calls(graph);
    use_quick_conversions(graph);
    empty_unused_storages(graph);
    graph.budget = graph.share.rewrites();
}

/// The form of each result of a call, from the first on.
fn forms(node: &mut Node) -> Option<Vec<Form>> {
    if let Some(forms) = movement::views(node) {
        return Some(forms);
    } else if let Some(form) = evaluate::constant(node).or_else(|| evaluate::table(node)) {
        return Some(vec![form]);
    }
    let form = match node.name {
        "quantize_per_tensor" => evaluate::quantize(node),
        "cat" => movement::concatenate(node),
        "index_put" => movement::put(node),
        "constant_pad_nd" => movement::pad(node),
        "convolution" => weighted::convolution(node),
        "addmm" | "bmm" | "linear" | "mm" => {
            weighted::linear(node).or_else(|| arithmetic::matmul(node))
        }
        "add" | "div" | "mul" | "rsub" | "sub" => softmax::add_mask(node)
            .or_else(|| pointwise::with_constant(node))
            .or_else(|| arithmetic::binary(node))
            .or_else(|| arithmetic::quotient(node)),
        "maximum" | "minimum" => arithmetic::extremum(node),
        "clamp" | "hardtanh" | "relu" => pointwise::clamp(node),
        "_native_batch_norm_legit_no_training" => pointwise::batch_norm(node),
        "masked_fill" | "where" => softmax::fill_mask(node).or_else(|| pointwise::prelu(node)),
        "_log_softmax" | "_softmax" => softmax::softmax(node),
        "_native_batch_norm_legit" | "native_group_norm" | "native_layer_norm" => norms::norm(node),
        "_adaptive_avg_pool2d" | "avg_pool2d" => pooling::average(node),
        "adaptive_max_pool2d" | "max_pool2d_with_indices" => pooling::maximum(node),
        "mean" | "sum" => reductions::mean(node),
        "argmax" | "argmin" => reductions::positions(node),
        "max" | "min" if node.call.operator.contains(".dim_") => reductions::positions(node),
        "amax" | "amin" | "max" | "min" => reductions::extreme(node),
        "upsample_nearest2d" => resize::nearest(node),
        "upsample_bilinear2d" => resize::bilinear(node),
        _ => movement::gather(node),
    };
    Some(vec![form?])
}

/// The state of the pass in one basic block.
struct Lowering<'a, 'g> {
    emitter: Emitter<'a, 'g>,
    /// For each storage that a call fills, that call's result and its form.
    results: HashMap<usize, (Tensor, Form)>,
    /// The buffers that stand for bytes of the original program, by storage and range.
    buffers: HashMap<(usize, Range<u64>), ValueId>,
    /// The copies of tensors that can change, such as state.
    snapshots: HashMap<ValueId, ValueId>,
}

impl<'a, 'g> Lowering<'a, 'g> {
    fn new(graph: &'a mut Graph<'g>) -> Self {
        let (results, buffers, snapshots) = Default::default();
        Self { emitter: Emitter::new(graph), results, buffers, snapshots }
    }

    /// What takes the place of an instruction, unless it just stays.
    fn instruction(&mut self, index: usize) -> Option<Vec<Instruction>> {
        let graph = &*self.emitter.graph;
        let Some(call) = graph.call(index).filter(|it| pure_results(graph, it).is_some()).cloned()
        else {
            self.snapshots.clear();
            return None;
        };
        let is_replaced = self.call(&call).unwrap_or(false);
        let mut labels = call.labels.clone();
        let mut instructions = std::mem::take(&mut self.emitter.instructions);
        instructions.extend((!is_replaced).then_some(Instruction::Kernel(call)));
        // What comes before the last layer has results of other scales.
        let last = instructions.iter().rposition(|it| matches!(it, Instruction::Step(_)));
        let (earlier, later) = instructions.split_at_mut(last.unwrap_or(0));
        labels.pass_on(later);
        labels.0.iter_mut().for_each(|(_, label)| label.quantization = None);
        labels.pass_on(earlier);
        Some(instructions)
    }

    /// Notes the forms of a call's results. Returns whether the emitted calls replace it.
    fn call(&mut self, call: &Call) -> Option<bool> {
        const NAMESPACES: [&str; 4] = ["aten", "cortex_m", "dim_order_ops", "quantized_decomposed"];
        let (_, name) = call.operator.split_once("::").filter(|it| NAMESPACES.contains(&it.0))?;
        let graph = &*self.emitter.graph;
        let (results, reads) = (graph.results(call), graph.call_effects(call).reads);
        let out = graph.tensor(*results.first()?).filter(|it| it.bytes() > 0)?.clone();
        let reads_float =
            reads.iter().any(|&id| graph.tensor(id).is_some_and(|it| it.dtype.is_float()));
        let known = reads.into_iter().filter_map(|id| Some((id, self.form(id)?))).collect();
        let (emitter, name) = (&mut self.emitter, name.split('.').next()?);
        let mut node = Node { emitter, call, name, forms: known, out, is_replaced: false };
        let forms = forms(&mut node);
        let mut is_replaced = node.is_replaced;
        for (&id, form) in results.iter().zip(forms.unwrap_or_default()) {
            let graph = &*self.emitter.graph;
            let Some((storage, result)) = graph.own_storage(id).zip(graph.tensor(id).cloned())
            else {
                break;
            };
            let dtype = match &form {
                Form::Constant(constant) => constant.dtype,
                Form::Coded(coded) => coded.table.dtype,
                Form::Pending(_) | Form::Masked(_) => DType::F32,
            };
            if form.sizes() != result.shape() || dtype != result.dtype {
                break;
            } else if let Form::Coded(coded) = &form
                && reads_float
                && results.len() == 1
            {
                is_replaced = self.write(coded, id).is_some();
            }
            self.results.insert(storage, (result, form));
        }
        Some(is_replaced)
    }

    /// Computes the original tensor `out` from its form, if its elements are bytes or int16. The last
    /// copy becomes an alias when the graph is simplified.
    fn write(&mut self, coded: &Coded, out: ValueId) -> Option<()> {
        let (dtype, order) = (coded.table.dtype, self.emitter.graph.tensor(out)?.order());
        let codes = code_dtype(dtype)?;
        let table = numbers(codes, coded.table.data.as_ref()?)?;
        let table = Vec::from_iter(table.into_iter().map(|code| code as i16));
        // A table of int16 is not exact, as a result such as a mask has to be.
        if self.emitter.dtype(&coded.view) == DType::I16
            && !table.iter().copied().eq(all_codes(DType::I16))
        {
            return None;
        }
        let view = self.emitter.look_up(&coded.view, &table, codes)?;
        let source = self.emitter.ordered(&view, dtype, &order)?;
        self.emitter.call_into("aten::clone.out", args![source, ()], out);
        Some(())
    }

    fn form(&mut self, id: ValueId) -> Option<Form> {
        let graph = &*self.emitter.graph;
        let own = graph.tensor(id).filter(|it| it.bytes() > 0 && !it.dynamic)?.clone();
        if own.place.is_none() && own.data.is_some() && graph.literal(id).is_some() {
            return Constant::of(&own).map(Form::Constant);
        }
        let (order, sizes) = (own.order(), own.shape());
        let known = graph.own_storage(id).and_then(|storage| self.results.get(&storage));
        if let Some((result, form)) = known.filter(|(result, _)| result.dtype == own.dtype) {
            if result.is_laid_out_as(&own) {
                return Some(form.clone());
            }
            // A static view has no call: it is another tensor in the same bytes.
            let stored = result.order();
            let reread = move |strides: &Strides| {
                Some(
                    strides
                        .permute(&stored)
                        .reshape(&permuted(&sizes, &order))?
                        .permute(&inverse(&order)),
                )
            };
            return form.clone().moved(&mut self.emitter, Rc::new(reread));
        }
        if !matches!(own.dtype, DType::I8 | DType::U8 | DType::Bool | DType::I16) {
            return None;
        }
        let buffer = self.buffer(id, &own)?;
        self.emitter.graph.budget.spend(all_codes(own.dtype).len() as u64)?;
        let view = View { buffer, strides: Strides::dense(&sizes, &order) };
        Coded::plain(view, own.dtype).map(Form::Coded)
    }

    /// A buffer that holds the present bytes of the tensor `id` from now on.
    fn buffer(&mut self, mut id: ValueId, own: &Tensor) -> Option<ValueId> {
        let emitter = &mut self.emitter;
        if emitter.graph.settled(id).is_none() {
            id = *self.snapshots.entry(id).or_insert_with(|| {
                let copy =
                    emitter.planned(Tensor::new(own.dtype, &own.sizes).dim_order(&own.dim_order));
                emitter.call_into("aten::clone.out", args![id, ()], copy);
                copy
            });
        }
        let key = emitter.graph.extent(id).map(|extent| (extent.storage, extent.bytes))?;
        if !self.buffers.contains_key(&key) {
            let stored = tensor(code_dtype(own.dtype)?, &own.sizes_in(&own.order()))?;
            self.buffers.insert(key.clone(), emitter.alias(id, 0, stored)?);
        }
        Some(self.buffers[&key])
    }
}

/// The dtype of the codes that have the bytes of such elements.
fn code_dtype(dtype: DType) -> Option<DType> {
    if dtype == DType::I16 { Some(dtype) } else { (dtype.width() == 1).then_some(DType::I8) }
}

/// Gives the conversions that remain to the kernels that are tuned for float32, int8 and int16.
fn use_quick_conversions(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let name = call.operator.strip_prefix("quantized_decomposed::")?;
        let &[from, scale, zero_point, min, max, .., to] = &call.arguments[..] else { return None };
        let (input, output) = (graph.tensor(from)?, graph.tensor(to)?);
        let dtype = match (name, input.dtype, output.dtype) {
            ("quantize_per_tensor.out", DType::F32, dtype @ (DType::I8 | DType::I16))
            | ("dequantize_per_tensor.out", dtype @ (DType::I8 | DType::I16), DType::F32) => dtype,
            _ => return None,
        };
        let code =
            |id| i16::try_from(graph.int(id)?).ok().filter(|it| all_codes(dtype).contains(it));
        let is_plain = input.dim_order == output.dim_order
            && code(zero_point).is_some()
            && code(min)? <= code(max)?;
        let dtype = graph.add_int(dtype.code().into());
        let arguments = [from, scale, zero_point, min, max, dtype, to];
        is_plain.then(|| vec![Call::new(&format!("cortex_m::{name}"), arguments)])
    });
}

/// The float tensors that are gone must not count towards the limits of later passes.
fn empty_unused_storages(graph: &mut Graph) {
    let mut is_used = vec![false; graph.storages.len()];
    for id in graph.timeline().into_iter().flat_map(|at| [at.reads, at.writes].concat()) {
        graph.extent(id).into_iter().for_each(|extent| is_used[extent.storage] = true);
    }
    for (storage, is_used) in graph.storages.iter_mut().zip(is_used) {
        if !is_used && storage.kind == Kind::Once {
            (storage.size, storage.tensors) = (0, Vec::new());
        }
    }
}
