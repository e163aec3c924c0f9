//! Lets an operator write its result over an operand that nothing needs afterwards.

use crate::graph::{Extent, Graph, Kind, Span, intersect};
use crate::ir::{Call, Instruction, Step, ValueId};

/// The result of an instruction and the operands that it could replace, whether or not they are dead.
pub fn candidates(graph: &Graph, index: usize) -> Option<(Extent, Vec<Extent>)> {
    match graph.method.instructions.get(index)? {
        Instruction::Kernel(call) => of_call(graph, call),
        Instruction::Step(step) => of_step(graph, step),
        _ => None,
    }
}

fn of_step(graph: &Graph, step: &Step) -> Option<(Extent, Vec<Extent>)> {
    let result = graph
        .extent(step.output?)
        .filter(|_| step.turn.is_none() && step.layer().runs_in_place())?;
    let operands = step.inputs.iter().map(|&id| graph.extent(id)).collect::<Option<Vec<_>>>()?;
    let len = |extent: &Extent| extent.bytes.end - extent.bytes.start;
    let is_reusable = |it: &&Extent| {
        len(it) == len(&result) && operands.iter().all(|other| other == *it || !other.overlaps(it))
    };
    let reusable = operands.iter().filter(is_reusable).cloned().collect();
    Some((result, reusable))
}

fn of_call(graph: &Graph, call: &Call) -> Option<(Extent, Vec<Extent>)> {
    graph.signatures.of(call).runs_in_place().then_some(())?;
    graph
        .budget
        .spend(call.arguments.iter().map(|&id| graph.value(id).items().len() as u64).sum())?;
    let result = *graph.results(call).first()?;
    let output = graph.tensor(result)?;
    let mut operands = graph.call_effects(call).reads;
    operands.retain(|&id| graph.tensor(id).is_some());
    // With dynamic shapes, another operand could broadcast this one to a larger result.
    (!output.dynamic || operands.len() == 1).then_some(())?;

    // Other operators can replace their first operand only.
    let count = if super::calls::is_elementwise(call) { operands.len() } else { 1 };
    let replaceable = |&id: &ValueId| {
        graph.extent(id).filter(|_| graph.tensor(id).is_some_and(|it| it.is_laid_out_as(output)))
    };
    let reusable = operands.iter().take(count).filter_map(replaceable).filter(|extent| {
        operands.iter().enumerate().all(|(index, other)| {
            let is_same = index < count && replaceable(other).as_ref() == Some(extent);
            is_same || graph.extent(*other).is_none_or(|other| !other.overlaps(extent))
        })
    });
    Some((graph.extent(result)?, reusable.collect()))
}

pub fn run_in_place(graph: &mut Graph) {
    let mut spans = graph.spans();
    for index in 0..graph.len() {
        let Some((result, operands)) = candidates(graph, index) else {
            continue;
        };
        for operand in operands {
            // The storage whose tensor lies nearer to its start is the one that moves.
            let key = |extent: &Extent| (extent.bytes.start, spans[extent.storage].len());
            let (from, into) = if key(&result) <= key(&operand) {
                (&result, &operand)
            } else {
                (&operand, &result)
            };
            let offset = into.bytes.start - from.bytes.start;
            let pairs = spans[from.storage].len() as u64 * spans[into.storage].len() as u64;
            if !may_share(graph, from.storage, into.storage, offset)
                || graph.budget.spend(pairs).is_none()
            {
                continue;
            }
            let shift = |span: &Span| Span {
                bytes: span.bytes.start + offset..span.bytes.end + offset,
                times: span.times.clone(),
            };
            let moved: Vec<Span> = spans[from.storage].iter().map(shift).collect();
            let (old, new) = if from == &result {
                (&spans[into.storage], &moved)
            } else {
                (&moved, &spans[into.storage])
            };
            if only_meet_at(old, new, &into.bytes, index + 1) {
                graph.merge(from.storage, into.storage, offset);
                graph.storages[into.storage].kind = Kind::Reused;
                spans[from.storage].clear();
                spans[into.storage].extend(moved);
                break;
            }
        }
    }
}

fn may_share(graph: &Graph, from: usize, into: usize, offset: u64) -> bool {
    let [a, b] = [from, into].map(|storage| &graph.storages[storage]);
    let is_temporary = [a, b].iter().all(|it| matches!(it.kind, Kind::Once | Kind::Reused));
    // A solid storage is planned whole, so a smaller tenant would hold all of it.
    let is_wasteful = (a.solid || b.solid) && (offset != 0 || a.size != b.size);
    is_temporary && !is_wasteful && graph.can_merge(from, into, offset)
}

/// Whether the spans collide only where `old` hands `bytes` over to `new` at `time`.
fn only_meet_at(old: &[Span], new: &[Span], bytes: &std::ops::Range<u64>, time: usize) -> bool {
    old.iter().all(|old| {
        let collides =
            |new: &&Span| intersect(&old.bytes, &new.bytes) && intersect(&old.times, &new.times);
        new.iter().filter(collides).all(|new| {
            (old.times.end, new.times.start) == (time + 1, time)
                && bytes.start <= old.bytes.start.max(new.bytes.start)
                && old.bytes.end.min(new.bytes.end) <= bytes.end
        })
    })
}
