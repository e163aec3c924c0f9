//! Drops copies whose result already lies in the input's bytes, or can be computed in place there.

use std::collections::HashSet;

use rushlight_kernels::tensor::{Layout, resolve_dim};

use crate::graph::{Graph, Kind};
use crate::ir::{Call, Instruction, Tensor, Value, ValueId};
use crate::layers::whole_copy;
use crate::movement::{parts, split};

/// Makes reshapes, slices and splits aliases of their input where they are one run of its bytes.
pub fn alias_views(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let results = super::calls::pure_results(graph, call)?;
        let source = *call.arguments.first()?;
        let (input, extent) = (graph.tensor(source)?, graph.settled(source)?);
        let ids: Vec<ValueId> = results.iter().map(|&(id, _)| id).collect();
        let outputs = ids.iter().map(|&id| graph.tensor(id)).collect::<Option<Vec<_>>>()?;
        let parts = parts(graph, call, &input.layout()?, &outputs)?;

        let mut moves = Vec::new();
        for ((part, output), &(_, storage)) in parts.iter().zip(outputs).zip(&results) {
            let offset = extent.bytes.start + (part.offset() * input.dtype.width()) as u64;
            let fits = output.dtype == input.dtype && is_dense_as(part, &output.layout()?);
            (fits && graph.can_merge(storage, extent.storage, offset)).then_some(())?;
            moves.push((storage, offset));
        }
        (moves.len() == results.len()).then_some(())?;
        for (storage, offset) in moves {
            graph.merge(storage, extent.storage, offset);
        }
        Some(Vec::new())
    });
}

/// Whether `part` has the elements of the dense `output` in the same order. Dimensions of size 1
/// do not count, which covers squeezes and selections.
fn is_dense_as(part: &Layout, output: &Layout) -> bool {
    let is_long = |&(size, _): &(usize, isize)| size != 1;
    part.axes().filter(is_long).eq(output.axes().filter(is_long))
}

/// Copies each piece of a concatenation that cannot be computed in place there, such as state. The copy can.
pub fn copy_fixed_pieces(graph: &mut Graph, takes: impl Fn(&Tensor) -> bool) {
    let mut taken = HashSet::new();
    graph.replace(|graph, _, instruction| {
        let Instruction::Kernel(call) = instruction else { return None };
        let ("aten::cat.out", &[list, dim, out]) = (call.operator.as_str(), &call.arguments[..])
        else {
            return None;
        };
        let output = graph.tensor(out).filter(|it| takes(it) && graph.settled(out).is_some())?;
        let dim = resolve_dim(graph.int(dim)?, output.sizes.len())
            .ok()
            .filter(|&it| output.is_outermost(it))?;
        let mut ids = graph.literal(list)?.items().to_vec();
        let piece = |&id: &ValueId| {
            let own = graph.tensor(id).filter(|_| graph.extent(id).is_some())?;
            Some(output.with_size(dim, *own.sizes.get(dim)? as usize))
                .filter(|it| it.is_laid_out_as(own))
        };
        let (pieces, mut instructions) =
            (ids.iter().map(piece).collect::<Option<Vec<_>>>()?, Vec::new());
        for (id, piece) in ids.iter_mut().zip(pieces) {
            if graph.own_storage(*id).is_none_or(|storage| !taken.insert(storage)) {
                let storage = graph.add_storage(Kind::Once, out);
                let copy = graph.add_planned(piece, storage, 0);
                instructions.push(Instruction::Step(whole_copy(
                    graph,
                    std::mem::replace(id, copy),
                    copy,
                )?));
            }
        }
        instructions.first()?;
        let list = graph.method.add(Value::TensorList(ids));
        instructions
            .push(Instruction::Kernel(Call::new(&call.operator, [list, call.arguments[1], out])));
        Some(instructions)
    });
}

/// Has the pieces of a concatenation computed where the result wants them.
pub fn alias_concatenations(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let ("aten::cat.out", &[list, dim, out]) = (call.operator.as_str(), &call.arguments[..])
        else {
            return None;
        };
        let (output, extent) = (graph.tensor(out)?, graph.settled(out)?);
        let dim = resolve_dim(graph.int(dim)?, output.sizes.len()).ok()?;
        let ids = graph.literal(list)?.items();
        let pieces = ids.iter().map(|&id| graph.tensor(id)).collect::<Option<Vec<_>>>()?;
        let sizes = pieces.iter().map(|piece| Some(*piece.sizes.get(dim)? as usize));
        let parts = split(&output.layout()?, dim, &sizes.collect::<Option<Vec<_>>>()?)?;

        let mut moves = std::collections::BTreeMap::new();
        for ((part, piece), &id) in parts.iter().zip(pieces).zip(ids) {
            let storage = graph.own_storage(id)?;
            let offset = extent.bytes.start + (part.offset() * output.dtype.width()) as u64;
            let fits = piece.dtype == output.dtype && is_dense_as(part, &piece.layout()?);
            // A solid storage would make the whole result live from the first piece on.
            let movable =
                graph.can_merge(storage, extent.storage, offset) && !graph.storages[storage].solid;
            (fits && movable && moves.insert(storage, offset).is_none()).then_some(())?;
        }
        for (storage, offset) in moves {
            graph.merge(storage, extent.storage, offset);
        }
        Some(Vec::new())
    });
}
