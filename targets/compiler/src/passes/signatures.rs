//! Gives the calls of an older ExecuTorch the arguments that came later, so that the other passes
//! meet one signature for each operator.

use crate::graph::Graph;
use crate::ir::Value;

/// It runs after the scratch arguments are dropped.
pub fn add_later_arguments(graph: &mut Graph) {
    graph.rewrite(|graph, _, call| {
        let (position, added) = match (call.operator.as_str(), call.arguments.len()) {
            // `activation_min, activation_max`
            ("cortex_m::quantized_add.out", 12) => (11, vec![Value::Int(-128), Value::Int(127)]),
            // `ceil_mode`
            ("cortex_m::quantized_avg_pool2d.out", 8) => (4, vec![Value::Bool(false)]),
            _ => return None,
        };
        let mut call = call.clone();
        let added = added.into_iter().map(|value| graph.method.add(value));
        call.arguments.splice(position..position, added);
        Some(vec![call])
    });
}
