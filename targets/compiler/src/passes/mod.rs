//! The rewrites of a graph, one a file, and the order in which they run.

mod bands;
mod channels_last;
mod dead;
mod fold;
mod in_place;
mod pads;
mod permutations;
mod scratch;
mod signatures;
mod sliding;
mod speed;
mod state;
mod views;

use rushlight::Isa;

use self::bands::{Banding, Caution};
use crate::Goal;
use crate::graph::{Graph, Role};
use crate::ir::{Call, ValueId};

/// Which of the optional passes run, and how far they go.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// How many times larger than its operands a folded constant may be.
    growth: u64,
    banding: Option<Banding>,
    /// Whether weights are packed for the instruction set.
    packs: bool,
}

impl Recipe {
    /// The recipes to try, simplest first; `None` runs no pass. Only the finished plan tells
    /// whether bands pay, and a later recipe is used only if it needs less RAM.
    pub fn for_goal(goal: Goal) -> Vec<Option<Self>> {
        let plain = Self { growth: 1, banding: None, packs: false };
        // Four times is what dequantizing int8 weights takes.
        let small = Self { growth: 4, ..plain };
        let banded = |recipe, longest, min_pixels, caution| {
            Some(Self { banding: Some(Banding { longest, min_pixels, caution }), ..recipe })
        };
        match goal {
            Goal::Balanced => vec![Some(plain), banded(plain, 1, 64, Caution::Nothing)],
            Goal::Speed => vec![Some(Self { packs: true, ..plain })],
            Goal::Ram => {
                let cautions = [Caution::Nothing, Caution::Buffers, Caution::Results];
                let chained = cautions.map(|caution| banded(small, 24, 16, caution));
                [Some(plain), Some(small)].into_iter().chain(chained).collect()
            }
            Goal::Portable => vec![None],
        }
    }
}

/// Packed weights may make the method `room` bytes larger.
pub fn run(graph: &mut Graph, recipe: Recipe, isa: Isa, room: u64) {
    dead::drop_scratch(graph);
    signatures::add_later_arguments(graph);
    dead::remove_dead_calls(graph);
    fold::fold_constants(graph, recipe.growth);
    permutations::cancel_permutations(graph);
    views::alias_views(graph);
    pads::fold_pads(graph);
    dead::remove_dead_calls(graph);
    if recipe.packs {
        speed::pack_layers(graph, isa, room);
    }
    if let Some(banding) = recipe.banding {
        if banding.longest > 1 {
            channels_last::store_channels_last(graph);
        }
        bands::run_in_bands(graph, banding, isa);
    }
    views::alias_concatenations(graph);
    state::update_state_in_place(graph);
    in_place::run_in_place(graph);
    scratch::plan_scratch(graph, isa);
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
