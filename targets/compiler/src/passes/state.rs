//! Reads state where it lies, and computes new state there.
//!
//! The exporter computes each new value apart, and copies them all back at the method's end. So a
//! model with caches holds every cache twice.

use rushlight::Isa;

use super::{in_place, views};
use crate::graph::{BORROWING_VIEW, Graph, Kind, Uses};
use crate::ir::{Call, Instruction, Operation, Tensor, ValueId};
use crate::kernel;
use crate::layers::{Scope, whole_copy};

/// Leaves no call that only copies state or joins it to new values, where the tensors can lie in each other.
pub fn drop_copies(graph: &mut Graph, isa: Isa) {
    views::alias_concatenations(graph);
    read_state_in_place(graph);
    update_state_in_place(graph);
    let scope = Scope::of(graph, isa);
    copy_state_by_layers(graph, |it| scope.moves(it));
    list_state_last(graph);
}

/// Whether a call copies state onto itself.
pub fn is_idle(graph: &Graph, call: &Call) -> bool {
    let ("aten::copy_", &[state, update, _]) = (call.operator.as_str(), &call.arguments[..]) else {
        return false;
    };
    let extent = graph.extent(state).filter(|it| is_state(graph, it.storage));
    extent.is_some()
        && graph.extent(update) == extent
        && graph.tensor(state).is_some_and(|it| !it.dynamic)
}

/// Drops each copy of state that is read only while the state is unchanged.
fn read_state_in_place(graph: &mut Graph) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    graph.replace(|graph, index, instruction| {
        let [state, copy] = cloned(graph, instruction)?;
        let (extent, from) = (graph.extent(state)?, graph.own_storage(copy)?);
        let last = uses[from].last_read()?;
        // The outputs are read after the last instruction, and stay until the next execution.
        let is_unchanged = last < graph.len()
            && blocks[index + 1] == blocks[last + 1]
            && !uses[extent.storage].writers.iter().any(|writer| (index..=last).contains(writer));
        let is_plain = uses[from].writers == [index] && !graph.storages[from].solid;
        (is_state(graph, extent.storage) && is_plain && is_unchanged).then_some(())?;
        graph.merge(from, extent.storage, extent.bytes.start);
        Some(Vec::new())
    });
}

/// The source and the result, if an instruction copies all bytes of a tensor in their order.
fn cloned(graph: &Graph, instruction: &Instruction) -> Option<[ValueId; 2]> {
    match instruction {
        Instruction::Kernel(call) => {
            let ("aten::clone.out", &[source, _, copy]) =
                (call.operator.as_str(), &call.arguments[..])
            else {
                return None;
            };
            graph.tensor(source)?.is_laid_out_as(graph.tensor(copy)?).then_some([source, copy])
        }
        Instruction::Step(step) => {
            let (layer, &[source]) = (step.layer(), &step.inputs[..]) else { return None };
            let is_whole = matches!(layer.operation, Operation::Copy(strides) if strides.is_run())
                && layer.input_channels == layer.output_channels
                && step.turn.is_none();
            is_whole.then_some([source, step.output?])
        }
        _ => None,
    }
}

/// The copies stay, as calls that do nothing: they tell the runtime that the method keeps state.
fn update_state_in_place(graph: &mut Graph) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    for index in 0..graph.len() {
        if let Some((from, into, offset)) = merger(graph, &uses, &blocks, index) {
            graph.merge(from, into, offset);
        }
    }
}

/// Has a layer make each copy to state that remains. The call then does nothing either.
fn copy_state_by_layers(graph: &mut Graph, takes: impl Fn(&Tensor) -> bool) {
    graph.replace(|graph, _, instruction| {
        let Instruction::Kernel(call) = instruction else { return None };
        let ("aten::copy_", &[state, update, flag]) = (call.operator.as_str(), &call.arguments[..])
        else {
            return None;
        };
        let (tensor, extent) =
            (graph.tensor(state).filter(|it| takes(it) && !it.dynamic)?, graph.extent(state)?);
        let is_plain = tensor.is_laid_out_as(graph.tensor(update)?)
            && !graph.extent(update)?.overlaps(&extent);
        (is_plain && is_state(graph, extent.storage)).then_some(())?;
        let tensor = Tensor::new(tensor.dtype, &tensor.sizes).dim_order(&tensor.dim_order);
        let copy = graph.add_planned(tensor, extent.storage, extent.bytes.start);
        let step = whole_copy(graph, update, copy)?;
        let packed = kernel::pack(kernel::general(step.layer()), step.layer())?;
        let idle = Call::new(&call.operator, [state, copy, flag]);
        Some(vec![
            Instruction::Step(step.with_kernels([packed.into()].into())),
            Instruction::Kernel(idle),
        ])
    });
}

/// Moves the copies that do nothing to the method's end. They then divide no chain, and the interpreter skips them.
fn list_state_last(graph: &mut Graph) {
    if graph.jumps().next().is_some() {
        return;
    }
    let mut idle = Vec::new();
    graph.rewrite(|graph, _, call| {
        is_idle(graph, call).then_some(())?;
        idle.push(Instruction::Kernel(call.clone()));
        Some(Vec::new())
    });
    graph.method.instructions.extend(idle);
}

fn is_state(graph: &Graph, storage: usize) -> bool {
    matches!(graph.storages[storage].kind, Kind::Pinned | Kind::Shared)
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
    (is_state(graph, extent.storage) && graph.tensor(update)?.is_laid_out_as(graph.tensor(state)?))
        .then_some(())?;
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
