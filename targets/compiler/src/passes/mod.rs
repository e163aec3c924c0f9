//! The rewrites of a graph, one a file, and the order in which they run.

pub mod bands;
mod calls;
mod channels_last;
mod crop;
mod dead;
mod dead_channels;
mod expand;
mod fold;
mod forms;
mod in_place;
mod pads;
mod permutations;
mod phases;
mod ranges;
mod rows;
mod scratch;
mod shared_loops;
mod signatures;
mod sliding;
mod state;
mod views;

use rushlight::Isa;

pub use self::calls::{is_elementwise, pure_results};
pub use self::dead::remove_dead_calls;
pub use self::expand::{Expense, expand_weights};
pub use self::fold::evaluate;
pub use self::forms::Appetite;
pub use self::rows::feed_by_rows;
use crate::graph::Graph;
use crate::layers::{self, LeftAlone};

/// How far the optional rewrites go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Recipe {
    pub appetite: Appetite,
    /// Whether float images are stored channels-last, which changes the rounding of their sums.
    pub reorders: bool,
    pub keeps_dead_channels: bool,
}

/// What the rewrites did to a method's layers.
#[derive(Clone, Default)]
pub struct Findings {
    pub left_alone: LeftAlone,
    pub dead_channels: usize,
    /// What int4 weights cost in time. It does not count against the program as it came.
    pub int4_cycles: u64,
}

/// Gives every operator one signature. The other passes, and the estimates, come after it.
pub fn normalize(graph: &mut Graph) {
    dead::drop_scratch(graph);
    signatures::add_later_arguments(graph);
}

/// The rewrites that come before the [search](bands::Search).
pub fn simplify(graph: &mut Graph, recipe: Recipe, isa: Isa) -> Findings {
    dead::remove_dead_calls(graph);
    // Four times is what dequantizing int8 weights takes.
    fold::fold_constants(graph, if recipe.appetite == Appetite::Large { 4 } else { 1 });
    permutations::cancel_permutations(graph);
    views::alias_views(graph);
    pads::fold_pads(graph);
    dead::remove_dead_calls(graph);
    let left_alone = layers::lift(graph);
    crop::crop_windows(graph);
    let dead_channels =
        if recipe.keeps_dead_channels { 0 } else { dead_channels::remove_dead_channels(graph) };
    phases::split_transposed(graph, recipe.appetite, isa);
    let int4_cycles = forms::choose_forms(graph, recipe.appetite, isa);
    if recipe.appetite == Appetite::Small {
        shared_loops::share_loops(graph, isa);
    }
    if recipe.reorders {
        channels_last::store_channels_last(graph);
    }
    Findings { left_alone, dead_channels, int4_cycles }
}

/// Those that come after it.
pub fn finish(graph: &mut Graph, isa: Isa) {
    views::alias_concatenations(graph);
    state::update_state_in_place(graph);
    in_place::run_in_place(graph);
    scratch::plan_scratch(graph, isa);
}
