//! Calls that only move elements, and so run on the codes.

use std::rc::Rc;

use rushlight_kernels::index::Slice;

use super::emit::{Emitter, Padded, View, common_order, tensor};
use super::form::{Change, Coded, Form, Operand, Pending};
use super::node::Node;
use super::strides::{inverse, permuted};
use crate::DType;
use crate::builder::{Arg, args};
use crate::ir::{Call, ValueId};

/// The results of a call that a change of strides can stand for.
pub fn views(node: &mut Node) -> Option<Vec<Form>> {
    let input =
        node.form(0).filter(|_| node.tensor(0).is_some_and(|it| it.dtype == node.out.dtype))?;
    let changes = changes(node, &input.sizes())?;
    changes.into_iter().map(|change| input.moved(node.emitter, change)).collect()
}

fn changes(node: &Node, sizes: &[usize]) -> Option<Vec<Change>> {
    let (rank, result) = (sizes.len(), node.sizes());
    let permute = |order: Vec<usize>| -> Change { Rc::new(move |it| Some(it.permute(&order))) };
    let swap = |a: usize, b: usize| {
        let mut order: Vec<usize> = (0..rank).collect();
        order.swap(a, b);
        permute(order)
    };
    // The reshape drops the dimension of a selection.
    let part = |dim: usize, [start, len, step]: [usize; 3], result: Vec<usize>| -> Change {
        Rc::new(move |it| it.slice(dim, start, len, step)?.reshape(&result))
    };
    let change: Change = match node.name {
        "alias_copy" | "clone" | "_clone_dim_order" | "detach_copy" | "lift_fresh_copy"
        | "squeeze_copy" | "_to_copy" | "_to_dim_order_copy" | "unsqueeze_copy" | "view_copy" => {
            Rc::new(move |it| it.reshape(&result))
        }
        "expand_copy" => Rc::new(move |it| it.expand(&result)),
        "permute_copy" | "transpose" => permute(node.dims(1, rank).filter(|it| it.len() == rank)?),
        "transpose_copy" => swap(node.dim(1, rank)?, node.dim(2, rank)?),
        "t_copy" if rank == 2 => swap(0, 1),
        "narrow_copy" | "select_copy" | "slice_copy" => {
            let (dim, along) = (node.dim(1, rank)?, node.int(1)?);
            let bound = |position| {
                if node.is_none(position) { Some(None) } else { node.int(position).map(Some) }
            };
            let slice = match node.name {
                "narrow_copy" => Slice::narrow(sizes, along, node.int(2)?, node.int(3)?),
                "select_copy" => Slice::narrow(sizes, along, node.int(2)?, 1),
                _ => Slice::along(sizes, along, bound(2)?, bound(3)?, node.int(4)?),
            };
            let whole = tensor(DType::I8, sizes)?.layout()?;
            let (taken, stride) = (slice.ok()?.layout(&whole).ok()?, whole.strides()[dim] as usize);
            let (len, step) = taken.axis(dim).ok()?;
            part(
                dim,
                [taken.offset() / stride, len, (usize::try_from(step).ok()? / stride).max(1)],
                result,
            )
        }
        "split_copy" | "split_with_sizes_copy" | "unbind_copy" => {
            let (graph, is_unbind) = (&*node.emitter.graph, node.name == "unbind_copy");
            let (dim, mut end) = (node.dim(if is_unbind { 1 } else { 2 }, rank)?, 0);
            let piece = |id| {
                let result = graph.tensor(id)?.shape();
                let len = if is_unbind { 1 } else { *result.get(dim)? };
                end += len;
                Some(part(dim, [end - len, len, 1], result))
            };
            return graph.results(node.call).into_iter().map(piece).collect();
        }
        _ => return None,
    };
    Some(vec![change])
}

/// The forms as views of codes that all mean the same, and one of them to say what they mean.
fn with_one_table(emitter: &mut Emitter, forms: &[Form]) -> Option<(Coded, Vec<View>)> {
    let coded = |form: &Form| if let Form::Coded(it) = form { Some(it.clone()) } else { None };
    if let Some(all) = forms.iter().map(coded).collect::<Option<Vec<_>>>()
        && all.iter().all(|it| it.table == all[0].table)
    {
        return Some((all.first()?.clone(), all.into_iter().map(|it| it.view).collect()));
    }
    let operands: Vec<Operand> =
        forms.iter().map(|it| it.operand(emitter)).collect::<Option<_>>()?;
    let first = operands.first()?.clone();
    let is_shared = operands.iter().all(|it| it.grid.matches(first.grid));
    is_shared.then(|| (first.into(), operands.into_iter().map(|it| it.view).collect()))
}

/// The form of an operation that picks each element of its result from one of `sources`. If their
/// scales differ, each is brought to the scale of the result first.
pub fn picked(
    node: &mut Node,
    sources: Vec<Form>,
    pick: impl Fn(&mut Emitter, &[View]) -> Option<View> + 'static,
) -> Option<Form> {
    if let Some((coded, views)) = with_one_table(node.emitter, &sources) {
        return Some(Form::Coded(coded.with(pick(node.emitter, &views)?)));
    }
    let own = sources.clone();
    let pending = Pending::new(&node.sizes(), move |emitter, target| {
        let views = own.iter().map(|source| source.quantize(emitter, target));
        let views = views.collect::<Option<Vec<_>>>()?;
        pick(emitter, &views)
    });
    pending.after(&sources)
}

pub fn concatenate(node: &mut Node) -> Option<Form> {
    let graph = &*node.emitter.graph;
    let is_empty =
        |id: &&ValueId| graph.tensor(**id).is_some_and(|it| it.bytes() == 0 && !it.dynamic);
    let pieces = node.literal(0)?.items().iter().filter(|id| !is_empty(id));
    let pieces = pieces.map(|id| node.forms.get(id).cloned()).collect::<Option<_>>()?;
    let dim = node.dim(1, node.out.sizes.len())?;
    picked(node, pieces, move |emitter, views| joined(emitter, views, dim))
}

/// The views one after another along `dim`.
pub fn joined(emitter: &mut Emitter, views: &[View], dim: usize) -> Option<View> {
    let mut sizes = views.first()?.sizes();
    *sizes.get_mut(dim)? = 0;
    for mut own in views.iter().map(View::sizes) {
        sizes[dim] += *own.get(dim)?;
        own[dim] = sizes[dim];
        if own != sizes {
            return None;
        }
    }
    let order = common_order(views)?;
    let pieces =
        views.iter().map(|view| emitter.dense(&view.permute(&order))).collect::<Option<_>>()?;
    let (pieces, back) = (Arg::Tensors(pieces), inverse(&order));
    let (dtype, sizes) = (emitter.dtype(&views[0]), permuted(&sizes, &order));
    Some(emitter.call("aten::cat.out", args![pieces, back[dim]], dtype, &sizes)?.permute(&back))
}

pub fn pad(node: &mut Node) -> Option<Form> {
    let (input, pairs, value) = (node.form(0)?, node.ints(1)?, node.number(2)?);
    let mut amounts = vec![[0; 2]; input.sizes().len()];
    let (pairs, []) = pairs.as_chunks::<2>() else { return None };
    amounts.len().checked_sub(pairs.len())?;
    amounts.iter_mut().rev().zip(pairs).for_each(|(amount, pair)| *amount = *pair);

    if let Some(Operand { view, grid }) = input.operand(node.emitter)
        && let Some(fill) = grid.codes(&[value], 0.0)
    {
        let view = padded(node.emitter, &view, &amounts, fill[0])?;
        return Some(Form::Coded(Operand { view, grid }.into()));
    }
    let source = input.clone();
    let pending = Pending::new(&node.sizes(), move |emitter, target| {
        let view = source.quantize(emitter, target)?;
        padded(emitter, &view, &amounts, target.code(value))
    });
    pending.after(&[input])
}

/// With so many of `fill` before and after each dimension. A negative amount crops.
pub fn padded(emitter: &mut Emitter, view: &View, amounts: &[[i64; 2]], fill: i16) -> Option<View> {
    let mut source = view.clone();
    for (dim, (size, amount)) in view.sizes().into_iter().zip(amounts).enumerate() {
        let [first, last] = amount.map(|it| it.min(0).unsigned_abs() as usize);
        let len = size.checked_sub(first)?.checked_sub(last)?;
        source = emitter.moved(&source, &|it| it.slice(dim, first, len, 1))?;
    }
    let amounts =
        Vec::from_iter(amounts.iter().map(|pair| pair.map(|it| it.clamp(0, 1 << 31) as usize)));
    if amounts.iter().all(|pair| *pair == [0, 0]) {
        return Some(source);
    }
    let sizes =
        Vec::from_iter(source.sizes().iter().zip(&amounts).map(|(size, [a, b])| size + a + b));
    let order = source.strides.order();
    let pairs: Vec<usize> = permuted(&amounts, &order).into_iter().rev().flatten().collect();
    let args = args![emitter.dense(&source.permute(&order))?, &pairs[..], fill];
    let (dtype, stored) = (emitter.dtype(view), permuted(&sizes, &order));
    let result = emitter.call("aten::constant_pad_nd.out", args, dtype, &stored)?;
    let result = result.permute(&inverse(&order));
    emitter.pads.insert(result.clone(), Padded { source, amounts, fill });
    Some(result)
}

/// Any other operator that picks elements of its first argument runs as it is, on the codes.
pub fn gather(node: &mut Node) -> Option<Form> {
    const NAMES: &str = "diagonal_copy embedding flip gather index index_select pixel_shuffle \
        pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d \
        replication_pad2d replication_pad3d roll unfold_copy as_strided_copy";
    NAMES.split(' ').find(|&name| name == node.name)?;
    same_operator(node, node.form(0)?)
}

/// Writes some elements over those of a tensor at given positions, as in a cache. It adds none.
pub fn put(node: &mut Node) -> Option<Form> {
    (!node.bool(3)?).then_some(())?;
    on_codes(node, vec![(0, node.form(0)?), (2, node.form(2)?)])
}

/// Calls the node's own operator on the codes of `input`, its first argument. It has one result.
pub fn same_operator(node: &mut Node, input: Form) -> Option<Form> {
    on_codes(node, vec![(0, input)])
}

/// Likewise on those of several arguments, each with its position, from the first argument on.
fn on_codes(node: &mut Node, sources: Vec<(usize, Form)>) -> Option<Form> {
    let (positions, forms): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    let others = node.call.arguments.split_last()?.1.iter().enumerate();
    let others =
        Vec::from_iter(others.filter(|(at, _)| !positions.contains(at)).map(|(_, &id)| id));
    // The call may come later than the original, so its other operands must not change meanwhile.
    let others = node.substituted(&others, |node, id| {
        let graph = &mut *node.emitter.graph;
        match node.forms.get(&id) {
            Some(Form::Constant(it)) => it.tensor(&graph.budget).map(|it| graph.add_constant(it)),
            _ => (graph.settled(id).is_some()
                || graph.method.inputs.contains(&id) && graph.extent(id).is_none())
            .then_some(id),
        }
    })?;
    let (call, sizes) = (Call::new(&node.call.operator, others), node.sizes());
    picked(node, forms, move |emitter, views| {
        let (dtype, mut order, mut arguments) =
            (emitter.dtype(&views[0]), views[0].strides.order(), call.arguments.clone());
        for (&position, view) in positions.iter().zip(views) {
            arguments.insert(position, emitter.ordered(view, dtype, &view.strides.order())?);
        }
        if order.len() != sizes.len() {
            order = (0..sizes.len()).collect();
        }
        let (result, out) = emitter.planned_in_order(dtype, &sizes, &order)?;
        emitter.call_into(&call.operator, arguments.into_iter().map(Arg::from).collect(), out);
        Some(result)
    })
}
