//! Runs the calls that read only constants now, and stores their results in the file.

use std::collections::{HashMap, HashSet};

use rushlight::Isa;

use crate::cost::Costs;
use crate::graph::Graph;
use crate::ir::{Call, Data, Method, Value};
use crate::layers::cycles_of_call;
use crate::objective::Prices;

/// Results this small are stored whatever they were computed from: a call takes as much room.
const FREE_BYTES: u64 = 128;
/// How many calls in a row may be folded on all of a method's constants. It bounds their growth.
const ROUNDS: u64 = 4;
/// The most RAM that a folded call may need, scratch included.
const MAX_ARENA_BYTES: usize = 1 << 28;

/// The results of a call may take so many times the bytes of its operands, as dequantized int8 weights do.
const GROWTH: u64 = 4;

/// Folds the calls whose time and RAM are worth the flash that their results add.
pub fn fold_constants(graph: &mut Graph, prices: Prices, isa: Isa) {
    let uses = graph.uses();
    let is_stored = |&at: &usize| graph.step(at).is_some_and(|it| !graph.is_added(it.call.output));
    let stored_steps: HashSet<_> = (0..graph.len()).filter(is_stored).collect();
    let mut stored: HashSet<Data> = graph.method.data().cloned().collect();
    // An unrolled loop transposes the same weights at every step.
    let mut known = HashMap::<Method, Vec<Data>>::new();
    let mut room = ROUNDS * GROWTH * stored.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
    graph.rewrite(|graph, _, call| {
        let results = super::calls::pure_results(graph, call)?;
        let mut operand_bytes = 0;
        for id in graph.call_effects(call).reads {
            if let Value::Tensor(tensor) = graph.literal(id)? {
                let is_constant = tensor.place.is_none() && tensor.data.is_some();
                (is_constant || tensor.bytes() == 0 && !tensor.dynamic).then_some(())?;
                operand_bytes += tensor.bytes();
            }
        }
        let result_bytes: u64 = results.iter().map(|&(_, at)| frozen_bytes(graph, at)).sum();
        let is_returned = results.iter().any(|&(_, at)| uses[at].last_read() == Some(graph.len()));
        // A layer of a stored chain has no way to read a constant.
        let is_stored_step = |&(at, _): &(usize, _)| stored_steps.contains(&at);
        (!results.iter().any(|&(_, at)| uses[at].reads.iter().any(is_stored_step))).then_some(())?;
        let is_worthwhile = || {
            let cycles = cycles_of_call(Costs::interpreted(isa), graph, call).cycles() as f64;
            let added = result_bytes.saturating_sub(operand_bytes) as f64;
            prices.flash * added <= cycles + prices.ram * result_bytes as f64
        };
        let fits = result_bytes <= room.min(operand_bytes * GROWTH);
        (!is_returned && (result_bytes <= FREE_BYTES || fits && is_worthwhile())).then_some(())?;
        let isolated = graph.isolate(call, &Vec::from_iter(results.iter().map(|&(id, _)| id)));
        let mut added = result_bytes;
        if !known.contains_key(&isolated) {
            // A call that fails stays, and fails with the same error when the program runs.
            let outputs = evaluate(graph, call, &isolated)?;
            known.insert(isolated.clone(), outputs);
        }
        for (data, (_, storage)) in known.get_mut(&isolated)?.iter_mut().zip(results) {
            let count = stored.len();
            *data = data.clone().interned(&mut stored);
            if stored.len() == count {
                added -= data.len() as u64;
            }
            graph.freeze(storage, data);
        }
        if result_bytes > FREE_BYTES {
            room -= added;
        }
        Some(Vec::new())
    });
}

/// The bytes that a storage takes as constants: its own, and a copy for each view of a part.
fn frozen_bytes(graph: &Graph, storage: usize) -> u64 {
    let storage = &graph.storages[storage];
    let sizes = storage.tensors.iter().filter_map(|&id| Some(graph.tensor(id)?.bytes()));
    storage.size + sizes.filter(|&size| size < storage.size).sum::<u64>()
}

/// About the most steps that a call can take on tensors of so many `bytes` in all.
fn steps(call: &Call, bytes: u64) -> u64 {
    let is_any = |words: &[&str]| words.iter().any(|word| call.operator.contains(word));
    let elements = bytes / 4;
    let products = if is_any(&["conv", "pool"]) {
        (elements / 2).saturating_pow(2)
    } else if is_any(&["mm.", "matmul", "linear.", "dist"]) {
        (elements / 3).saturating_mul(elements.isqrt())
    } else {
        0
    };
    bytes.max(products)
}

/// The outputs of a `call` of constants, which `isolated` holds alone, if the budget allows it.
pub fn evaluate(graph: &Graph, call: &Call, isolated: &Method) -> Option<Vec<Data>> {
    let tensors = call.arguments.iter().flat_map(|&id| graph.flatten(id));
    graph
        .budget
        .spend(steps(call, tensors.filter_map(|id| Some(graph.tensor(id)?.bytes())).sum()))?;
    let allows = |size| size <= MAX_ARENA_BYTES && graph.budget.spend(size as u64 / 8).is_some();
    crate::builder::evaluate(&graph.file(isolated)?, allows).ok()
}
