//! Computes new state where the old state lies.
//!
//! The exporter computes each new value apart, and copies them all back at the method's end. So a
//! model with caches holds every cache twice.

use super::in_place;
use crate::graph::{BORROWING_VIEW, Graph, Kind, Uses};

/// The copies stay, as calls that do nothing: they tell the runtime that the method keeps state.
pub fn update_state_in_place(graph: &mut Graph) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    for index in 0..graph.len() {
        if let Some((from, into, offset)) = merger(graph, &uses, &blocks, index) {
            graph.merge(from, into, offset);
        }
    }
}

/// The storage that instruction `copy` copies to state, the state's storage and the offset there,
/// if nothing needs the old state once the new one is computed.
fn merger(
    graph: &Graph,
    uses: &[Uses],
    blocks: &[usize],
    copy: usize,
) -> Option<(usize, usize, u64)> {
    let call = graph.call(copy).filter(|call| call.operator == "aten::copy_")?;
    let &[state, update, _] = &call.arguments[..] else { return None };
    let (extent, from) = (graph.extent(state)?, graph.own_storage(update)?);
    let is_state = matches!(graph.storages[extent.storage].kind, Kind::Pinned | Kind::Shared);
    (is_state && graph.tensor(update)?.is_laid_out_as(graph.tensor(state)?)).then_some(())?;
    let (&[writer], old) = (&uses[from].writers[..], &uses[extent.storage]) else { return None };
    let is_straight = blocks[writer + 1] == blocks[uses[from].last_read()? + 1];
    (is_straight && old.writers == [copy]).then_some(())?;

    let overwrites = in_place::candidates(graph, writer)
        .is_some_and(|(result, operands)| result.storage == from && operands.contains(&extent));
    let needed = writer + usize::from(overwrites)..copy;
    // A view that borrows the state may be read at any time.
    let lends = |index| graph.call(index).is_some_and(|call| call.operator == BORROWING_VIEW);
    let is_needed = old.reads.iter().any(|&(index, _)| needed.contains(&index) || lends(index));
    (!is_needed).then_some((from, extent.storage, extent.bytes.start))
}
