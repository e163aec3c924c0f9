//! Plans each call's scratch among the tensors, where it takes room only while the call runs.
//!
//! The runtime's own scratch is as large as any call needs, and so adds to the peak wherever that
//! call stands.

use rushlight::{Isa, Loader, Program, ops};

use crate::DType;
use crate::graph::{Graph, Kind};
use crate::ir::{Call, Tensor};

pub fn plan_scratch(graph: &mut Graph, isa: Isa) {
    graph.rewrite(|graph, _, call| {
        call.scratch.is_none().then_some(())?;
        let bytes = Some(bytes(graph, call, isa)).filter(|&bytes| bytes > 0)?;
        // It stands in for the return value, so the output before it has to be the only one.
        let &[out] = &graph.results(call)[..] else { return None };
        let storage = graph.add_storage(Kind::Reused, out);
        graph.storages[storage].has_scratch = true;
        let scratch = graph.add_planned(Tensor::new(DType::U8, &[bytes as i32]), storage, 0);
        Some(vec![Call { scratch: Some(scratch), ..call.clone() }])
    });
}

/// The scratch that the runtime asks for a built-in operator's call on `isa`. It is 0 once the
/// budget is spent, which leaves the scratch to the runtime.
pub fn bytes(graph: &Graph, call: &Call, isa: Isa) -> u64 {
    let ask = || {
        let file = graph.file(&graph.isolate(call, &[]))?;
        let needs = Loader::new(Program::parse(&file).ok()?, ops::all()).requirements(isa).ok()?;
        Some(needs.scratch() as u64)
    };
    if graph.signatures.of(call).takes_scratch() { ask().unwrap_or(0) } else { 0 }
}
