//! Stores float images with their rows outermost, which is what layers and bands need.

use super::calls::is_elementwise;
use super::sliding::Sliding;
use crate::graph::Graph;
use crate::ir::Call;

/// Changes the dim order of each image that no view and no caller sees. Returns whether there is any.
pub fn store_channels_last(graph: &mut Graph) -> bool {
    let mut has_any = false;
    for (storage, uses) in graph.uses().into_iter().enumerate() {
        let &[id] = &graph.storages[storage].tensors[..] else { continue };
        let mut users =
            uses.reads.iter().map(|&(index, _)| index).chain(uses.writers.iter().copied());
        let is_free = graph.own_storage(id).is_some()
            && !uses.writers.is_empty()
            && users
                .all(|index| graph.call(index).is_some_and(|call| takes_any_order(graph, call)));
        if is_free && let Some(tensor) = graph.tensor_mut(id) {
            let order = match tensor.sizes[..] {
                [1, _, _, _] => vec![0, 2, 3, 1],
                [1, _, _] => vec![0, 2, 1],
                _ => continue,
            };
            has_any |= std::mem::replace(&mut tensor.dim_order, order) != tensor.dim_order;
        }
    }
    has_any
}

/// Whether the call works on images and gives the same elements in any dim order.
fn takes_any_order(graph: &Graph, call: &Call) -> bool {
    const OTHERS: [&str; 9] = [
        "aten::_adaptive_avg_pool2d.out",
        "aten::_native_batch_norm_legit_no_training.out",
        "aten::cat.out",
        "aten::constant_pad_nd.out",
        "aten::max_pool2d_with_indices.out",
        "aten::mean.out",
        "aten::slice_copy.Tensor_out",
        "aten::upsample_bilinear2d.vec_out",
        "aten::upsample_nearest2d.vec_out",
    ];
    !call.operator.starts_with("cortex_m::")
        && (OTHERS.contains(&&*call.operator)
            || is_elementwise(call)
            || Sliding::of(graph, call).is_some())
}
