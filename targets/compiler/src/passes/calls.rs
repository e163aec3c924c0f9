//! What several passes ask about a call.

use crate::graph::{Graph, Role};
use crate::ir::{Call, ValueId};

/// The results of a call that does nothing but compute them from its operands, each with the
/// storage that it alone fills. Results that have no elements are left out, and one has to remain.
pub fn pure_results(graph: &Graph, call: &Call) -> Option<Vec<(ValueId, usize)>> {
    let updates = graph.roles(call).any(|(_, role)| role == Role::Update);
    (graph.signatures.of(call).is_pure && !updates).then_some(())?;
    let is_empty =
        |id: &ValueId| graph.tensor(*id).is_some_and(|it| it.bytes() == 0 && !it.dynamic);
    let results = graph.results(call).into_iter().filter(|id| !is_empty(id));
    let results = results.map(|id| Some((id, graph.own_storage(id)?))).collect::<Option<Vec<_>>>();
    results.filter(|results| !results.is_empty())
}

/// Whether each element of the result depends only on the operands' elements at its position,
/// after broadcasting.
pub fn is_elementwise(call: &Call) -> bool {
    const NAMES: &str = "abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_not \
        bitwise_or bitwise_xor ceil clamp cos cosh dequantize_per_tensor div elu eq erf exp expm1 \
        floor floor_divide fmod ge gelu gt hardtanh isinf isnan le leaky_relu log log10 log1p log2 \
        logical_and logical_not logical_or logical_xor logit lt masked_fill maximum minimum mul ne \
        neg pow quantize_per_tensor quantized_add quantized_div quantized_mul reciprocal relu \
        remainder round rsqrt rsub sigmoid sign sin sinh sqrt sub tan tanh trunc where";
    let Some(("aten" | "cortex_m" | "quantized_decomposed", name)) = call.operator.split_once("::")
    else {
        return false;
    };
    NAMES.split(' ').any(|known| name.split('.').next() == Some(known))
}
