//! Runs the calls that read only constants now, and stores their results in the file.

use std::collections::HashSet;
use std::sync::Arc;

use rushlight::{Isa, Loader, Program, ops};

use crate::AlignedBytes;
use crate::graph::Graph;
use crate::ir::{Call, Value, ValueId};

/// Results this small are stored whatever they were computed from: a call takes as much room.
const FREE_BYTES: u64 = 128;
/// How many calls in a row may be folded on all of a method's constants. It bounds their growth.
const ROUNDS: u64 = 4;
/// The most RAM that a folded call may need, scratch included.
const MAX_ARENA_BYTES: usize = 1 << 28;

/// Folds the calls whose results take at most `growth` times the bytes of their operands.
pub fn fold_constants(graph: &mut Graph, growth: u64) {
    let uses = graph.uses();
    let mut stored: HashSet<Arc<[u8]>> = HashSet::new();
    stored.extend(graph.method.values.iter().filter_map(|value| match value {
        Value::Tensor(tensor) => tensor.data.clone(),
        _ => None,
    }));
    let mut room = ROUNDS * growth * stored.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
    graph.rewrite(|graph, _, call| {
        let results = super::pure_results(graph, call)?;
        let mut operand_bytes = 0;
        for id in graph.call_effects(call).reads {
            if let Value::Tensor(tensor) = graph.literal(id)? {
                let is_constant = tensor.place.is_none() && tensor.data.is_some();
                (is_constant || tensor.bytes() == 0 && !tensor.dynamic).then_some(())?;
                operand_bytes += tensor.bytes();
            }
        }
        let result_bytes: u64 = results.iter().map(|&(_, at)| graph.storages[at].size).sum();
        let is_returned = results.iter().any(|&(_, at)| uses[at].last_read() == Some(graph.len()));
        (result_bytes <= FREE_BYTES.max(room.min(operand_bytes * growth)) && !is_returned)
            .then_some(())?;
        // A call that fails stays, and fails with the same error when the program runs.
        for (bytes, (_, storage)) in evaluate(graph, call, &results)?.into_iter().zip(results) {
            // An unrolled loop transposes the same weights at every step.
            if stored.insert(bytes.clone()) && result_bytes > FREE_BYTES {
                room -= bytes.len() as u64;
            }
            graph.freeze(storage, stored.get(&bytes).unwrap_or(&bytes));
        }
        Some(Vec::new())
    });
}

fn evaluate(graph: &Graph, call: &Call, results: &[(ValueId, usize)]) -> Option<Vec<Arc<[u8]>>> {
    let file = graph.isolate(call, &results.iter().map(|&(id, _)| id).collect::<Vec<_>>());
    let program = Program::parse(&file).ok()?;
    let loader = Loader::new(program, ops::all());
    let size = loader.requirements(Isa::NATIVE).ok()?.total();
    let mut arena = (size <= MAX_ARENA_BYTES).then(|| AlignedBytes::zeroed(size))?;
    let mut instance = loader.load(&mut arena).ok()?;
    let mut method = instance.method("").ok()?;
    let outputs = method.execute().ok()?;
    let bytes = (0..outputs.len()).map(|index| match outputs.value(index) {
        Ok(rushlight::Value::Tensor(tensor)) => Some(tensor.bytes().into()),
        _ => None,
    });
    bytes.collect()
}
