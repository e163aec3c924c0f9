//! The rewrites of a graph, one a file, and the order in which they run.

pub mod bands;
mod calls;
mod channels_last;
mod crop;
mod dead;
mod dead_channels;
mod fold;
mod fuse;
mod in_place;
pub mod kernels;
mod order;
mod pads;
mod permutations;
mod phases;
mod ranges;
mod rows;
mod scratch;
mod signatures;
mod sliding;
mod state;
mod tables;
mod views;

use rushlight::Isa;

pub use self::calls::{is_elementwise, pure_results};
pub use self::dead::remove_dead_calls;
pub use self::fold::evaluate;
use self::kernels::Offers;
pub use self::order::sort_by_operands;
pub use self::rows::feed_by_rows;
use crate::graph::Graph;
use crate::layers::{self, LeftAlone, Scope};
use crate::objective::Prices;

/// How far the optional rewrites go.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub prices: Prices,
    /// Whether the images of float calls that stay are stored channels-last.
    pub reorders: bool,
    pub keeps_dead_channels: bool,
}

/// What the rewrites did to a method's layers.
#[derive(Clone, Default)]
pub struct Findings {
    pub left_alone: LeftAlone,
    pub dead_channels: usize,
    /// Whether floats may be summed in another order, which changes their rounding.
    pub is_reordered: bool,
}

/// Gives every operator one signature. The other passes, and the estimates, come after it.
pub fn normalize(graph: &mut Graph) {
    dead::drop_scratch(graph);
    signatures::add_later_arguments(graph);
}

/// The rewrites that come before the [search](bands::Search).
pub fn simplify(graph: &mut Graph, recipe: Recipe, offers: &mut Offers) -> Findings {
    dead::remove_dead_calls(graph);
    fold::fold_constants(graph, recipe.prices, offers.isa);
    permutations::cancel_permutations(graph);
    views::alias_views(graph);
    pads::fold_pads(graph);
    dead::remove_dead_calls(graph);
    let scope = Scope::of(graph, offers.isa);
    let has_convolution =
        (0..graph.len()).filter_map(|at| graph.call(at)).any(layers::is_float_convolution);
    let mut is_reordered =
        scope.has_floats && has_convolution && channels_last::store_channels_last(graph);
    let left_alone = layers::lift(graph, scope);
    is_reordered |=
        (0..graph.len()).filter_map(|at| graph.step(at)).any(|it| it.layer().rounds_floats());
    fuse::fuse_layers(graph);
    views::copy_fixed_pieces(graph, |it| scope.moves(it));
    crop::crop_windows(graph);
    let dead_channels =
        if recipe.keeps_dead_channels { 0 } else { dead_channels::remove_dead_channels(graph) };
    tables::tabulate(graph, recipe.prices, offers);
    phases::split_transposed(graph, recipe.prices, offers);
    is_reordered |= recipe.reorders && channels_last::store_channels_last(graph);
    Findings { left_alone, dead_channels, is_reordered }
}

/// Those that come after it.
pub fn finish(graph: &mut Graph, isa: Isa) {
    state::drop_copies(graph, isa);
    in_place::run_in_place(graph);
    scratch::plan_scratch(graph, isa);
}
