//! The rewrites of a graph, one a file, and the order in which they run.

mod bands;
mod channels_last;
mod dead;
mod fold;
mod in_place;
mod pads;
mod sliding;
mod speed;
mod views;

use rushlight::Isa;

use crate::Goal;
use crate::graph::{Graph, Role};
use crate::ir::{Call, ValueId};

/// Which of the optional passes run, and how far they go.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// How many times larger than its operands a folded constant may be.
    growth: u64,
    /// The most layers in a chain that runs in bands; 0 for no bands.
    longest_chain: usize,
    /// The instruction set that weights are packed for.
    packing: Option<Isa>,
}

impl Recipe {
    /// The recipes to try, simplest first; `None` runs no pass. Only the finished plan tells
    /// whether bands pay, and a later recipe is used only if it needs less RAM.
    pub fn for_goal(goal: Goal, isa: Isa) -> Vec<Option<Self>> {
        let plain = Self { growth: 1, longest_chain: 0, packing: None };
        // Four times is what dequantizing int8 weights takes.
        let small = Self { growth: 4, ..plain };
        match goal {
            Goal::Balanced => vec![Some(plain), Some(Self { longest_chain: 1, ..plain })],
            Goal::Speed => vec![Some(Self { packing: Some(isa), ..plain })],
            Goal::Ram => vec![Some(plain), Some(small), Some(Self { longest_chain: 24, ..small })],
            Goal::Portable => vec![None],
        }
    }
}

pub fn run(graph: &mut Graph, recipe: Recipe) {
    dead::drop_scratch(graph);
    dead::remove_dead_calls(graph);
    fold::fold_constants(graph, recipe.growth);
    views::alias_views(graph);
    pads::fold_pads(graph);
    dead::remove_dead_calls(graph);
    if let Some(isa) = recipe.packing {
        speed::pack_layers(graph, isa);
    }
    if recipe.longest_chain > 1 {
        channels_last::store_channels_last(graph);
    }
    if recipe.longest_chain > 0 {
        bands::run_in_bands(graph, recipe.longest_chain);
    }
    views::alias_concatenations(graph);
    in_place::run_in_place(graph);
}

/// The results of a call that does nothing but compute them from its operands, each with the
/// storage that it alone fills. Results that have no elements are left out, and one has to remain.
fn pure_results(graph: &Graph, call: &Call) -> Option<Vec<(ValueId, usize)>> {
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
fn is_elementwise(call: &Call) -> bool {
    const NAMES: &str = "abs add clamp dequantize_per_tensor div elu erf exp gelu hardtanh \
        leaky_relu log maximum minimum mul neg pow quantize_per_tensor quantized_add quantized_div \
        quantized_mul reciprocal relu rsqrt rsub sigmoid sqrt sub tanh where";
    let Some(("aten" | "cortex_m" | "quantized_decomposed", name)) = call.operator.split_once("::")
    else {
        return false;
    };
    NAMES.split(' ').any(|known| name.split('.').next() == Some(known))
}
