//! Gives each view that ExecuTorch declared in the wrong order a row-major copy of its base.
//!
//! ExecuTorch makes a view a row-major tensor at its base's place, which is wrong unless the base is
//! row-major too. In the graph that it started from, the view was a copy. So a copy is always right,
//! leaves every other tensor as it is declared, and keeps int8 calls on their fast path.

use std::collections::{HashMap, HashSet};
use std::mem;

use rushlight::limits::ALIGNMENT;
use rushlight::{TensorInfo, TensorRef};

use crate::graph::BORROWING_VIEW;
use crate::ir::{Call, Data, Instruction, Method, Place, Tensor, Value, ValueId};
use crate::{DType, Error};

const COPY: &str = "dim_order_ops::_clone_dim_order.out";
const COPY_INDEX: &str = "executorch_prim::et_copy_index.tensor";

/// Where a tensor's elements are. A view has the same as its base.
#[derive(PartialEq, Eq, Hash)]
enum Bytes {
    Planned(Place),
    Constant(Data),
}

/// A view whose base is planned, or is the caller's.
struct Copied {
    base: ValueId,
    /// The row-major copy of the base, whose place the view takes.
    copy: ValueId,
    /// The last instruction that names the view; one past the end for an output.
    last_use: usize,
    /// Whether it is copied only once: a call changes it, or its own instruction makes it.
    is_copied_once: bool,
    /// The basic block that it was last copied in.
    block: Option<usize>,
}

pub fn repair_views(method: &mut Method) -> Result<(), Error> {
    let mut bases = static_views(method)?;
    bases.retain(|&(view, base)| !reorder_constant(method, view, base));
    let mut views = HashMap::new();
    for (view, base) in bases {
        views.insert(view, Copied::new(method, base));
    }
    for index in 0..method.instructions.len() {
        if let Some([base, view]) = borrowing_view(&method.instructions[index])
            && tensor(method, base).is_some_and(|base| !base.is_row_major())
        {
            let copied = Copied::new(method, base);
            if let Instruction::Kernel(call) = &mut method.instructions[index] {
                call.arguments[0] = copied.copy;
            }
            views.insert(view, copied);
        }
    }
    insert_copies(method, views);
    Ok(())
}

impl Copied {
    fn new(method: &mut Method, base: ValueId) -> Self {
        let copy = tensor(method, base).map_or(Value::None, |base| {
            Value::Tensor(Tensor { dynamic: base.dynamic, ..Tensor::new(base.dtype, &base.sizes) })
        });
        Self { base, copy: method.add(copy), last_use: 0, is_copied_once: false, block: None }
    }
}

fn tensor(method: &Method, id: ValueId) -> Option<&Tensor> {
    match method.values.get(id.index())? {
        Value::Tensor(tensor) => Some(tensor),
        _ => None,
    }
}

/// A value, and its items if it is a list.
fn with_items(method: &Method, id: ValueId) -> impl Iterator<Item = ValueId> {
    method.values.get(id.index()).map_or(&[][..], Value::items).iter().copied().chain([id])
}

/// The base and the view, if the instruction makes a view while the method runs.
fn borrowing_view(instruction: &Instruction) -> Option<[ValueId; 2]> {
    let Instruction::Kernel(call) = instruction else { return None };
    let &[base, _, view] = &call.arguments[..] else { return None };
    (call.operator == BORROWING_VIEW).then_some([base, view])
}

/// The tensors that have bytes of their own: placeholders, and what an instruction computes.
fn owners(method: &Method) -> HashSet<ValueId> {
    let last_input = method.inputs.iter().max().map_or(-1, |input| input.0);
    let mut owners: HashSet<_> = (0..=last_input).map(ValueId).collect();
    for instruction in &method.instructions {
        let result = match instruction {
            Instruction::Kernel(call) => match call.arguments[..] {
                [first, ..] if call.operator == COPY_INDEX => first,
                [first, .., last] if first != last => last,
                _ => continue,
            },
            Instruction::Move { to, .. } => *to,
            _ => continue,
        };
        owners.extend(with_items(method, result));
    }
    owners
}

/// Each view that has no instruction and whose base is not row-major, with that base.
fn static_views(method: &Method) -> Result<Vec<(ValueId, ValueId)>, Error> {
    let (owners, mut views) = (owners(method), Vec::new());
    // The latest owner of some bytes, and whether equal constants lay them out in different ways.
    let mut latest: HashMap<(Bytes, DType, u64), (ValueId, &Tensor, bool)> = HashMap::new();
    for id in (0..method.values.len() as i32).map(ValueId) {
        let Some(own) = tensor(method, id).filter(|it| it.bytes() > 0) else { continue };
        let bytes = match (own.place, &own.data) {
            (Some(place), _) => Bytes::Planned(place),
            (None, Some(data)) if !is_uniform(data, own.dtype) => Bytes::Constant(data.clone()),
            _ => continue,
        };
        let key = (bytes, own.dtype, own.bytes());
        match latest.get(&key) {
            Some(&(base, of, is_ambiguous)) if !owners.contains(&id) && own.is_row_major() => {
                if is_ambiguous {
                    return Err(Error::AmbiguousView { method: method.name.clone() });
                } else if !of.is_row_major() {
                    views.push((id, base));
                }
            }
            earlier => {
                let is_ambiguous = own.place.is_none()
                    && earlier.is_some_and(|&(_, twin, is_ambiguous)| {
                        let are_row_major = twin.is_row_major() && own.is_row_major();
                        is_ambiguous || !(are_row_major || twin.is_laid_out_as(own))
                    });
                latest.insert(key, (id, own, is_ambiguous));
            }
        }
    }
    Ok(views)
}

/// Whether all elements are equal, so that their order does not matter.
fn is_uniform(data: &[u8], dtype: DType) -> bool {
    data.get(dtype.width()..).is_none_or(|rest| data.starts_with(rest))
}

/// Gives the view of a constant its own data. Returns whether the base is a constant.
fn reorder_constant(method: &mut Method, view: ValueId, base: ValueId) -> bool {
    let reordered = tensor(method, base).filter(|base| base.place.is_none()).and_then(|base| {
        let sizes = bytemuck::cast_slice(&base.sizes);
        let info = TensorInfo::with_dim_order(base.dtype, sizes, &base.dim_order).ok()?;
        let base = TensorRef::from_bytes(info, base.data.as_deref()?).ok()?;
        Some((0..).map_while(|index| base.element(index)).flatten().copied().collect::<Vec<_>>())
    });
    if let (Some(bytes), Value::Tensor(view)) = (&reordered, &mut method.values[view.index()]) {
        view.data = Some(bytes[..].into());
    }
    reordered.is_some()
}

/// The values that an instruction names, lists' items included.
fn named(method: &Method, instruction: &Instruction) -> Vec<ValueId> {
    let direct = match instruction {
        Instruction::Kernel(Call { arguments, .. }) | Instruction::Delegate { arguments, .. } => {
            arguments
        }
        Instruction::Move { from: id, .. } | Instruction::JumpFalse { condition: id, .. } => {
            std::slice::from_ref(id)
        }
        Instruction::Free(_) | Instruction::Step(_) | Instruction::Copy { .. } => &[],
    };
    direct.iter().flat_map(|&id| with_items(method, id)).collect()
}

/// Copies each base before the first use of its view in each basic block.
fn insert_copies(method: &mut Method, mut views: HashMap<ValueId, Copied>) {
    let old = mem::take(&mut method.instructions);
    let mut uses: Vec<_> = old.iter().map(|instruction| named(method, instruction)).collect();
    uses.push(method.outputs.iter().flat_map(|&id| with_items(method, id)).collect());
    let mut block_starts = HashSet::new();
    for (index, ids) in uses.iter_mut().enumerate() {
        ids.retain(|id| views.contains_key(id));
        let in_place = match old.get(index) {
            Some(Instruction::JumpFalse { target, .. }) => {
                block_starts.extend([*target, index + 1]);
                None
            }
            Some(Instruction::Kernel(call)) => {
                call.arguments.first().filter(|&first| Some(first) == call.arguments.last())
            }
            _ => None,
        };
        // A view of the view may be read at any later time.
        let lent = old.get(index).and_then(borrowing_view).map(|[base, _]| base);
        for id in ids.iter() {
            views.entry(*id).and_modify(|view| {
                view.last_use =
                    view.last_use.max(if lent == Some(*id) { old.len() } else { index });
                view.is_copied_once |= in_place == Some(id);
            });
        }
    }

    let mut room = Room { slots: Vec::new(), is_straight: block_starts.is_empty() };
    let (mut block, mut starts) = (0, Vec::new());
    for (index, ids) in uses.iter().enumerate() {
        block += usize::from(block_starts.contains(&index));
        starts.push(method.instructions.len());
        let borrows = old.get(index).and_then(borrowing_view).map(|[_, view]| view);
        for id in ids {
            let Some(view) = views.get_mut(id) else { continue };
            if view.block.is_none() {
                room.place(method, *id, view, index);
                // From its instruction on, such a view follows the copy by itself.
                view.is_copied_once |= borrows == Some(*id);
            } else if view.block == Some(block) || view.is_copied_once {
                continue;
            }
            view.block = Some(block);
            push_copy(method, view);
        }
        method.instructions.extend(old.get(index).cloned());
    }
    for instruction in &mut method.instructions {
        if let Instruction::JumpFalse { target, .. } = instruction {
            *target = starts[*target];
        }
    }
}

fn push_copy(method: &mut Method, view: &Copied) {
    let rank = tensor(method, view.copy).map_or(0, |copy| copy.sizes.len());
    let dims = (0..rank as i64).map(|dim| method.add(Value::Int(dim))).collect();
    let (non_blocking, order) = (method.add(Value::Bool(false)), method.add(Value::IntList(dims)));
    let call = Call::new(COPY, [view.base, non_blocking, order, view.copy, view.copy]);
    method.instructions.push(Instruction::Kernel(call));
}

/// The bytes that are added to the end of memory 1 for the copies.
struct Room {
    /// Each slot's offset and length, and the last instruction that needs it.
    slots: Vec<(u64, u64, usize)>,
    /// Whether instructions run in their order, so that a slot can serve again.
    is_straight: bool,
}

impl Room {
    /// The most slots that are kept for another view.
    const MAX_SLOTS: usize = 64;

    /// Places a view and its copy, from instruction `index` on.
    fn place(&mut self, method: &mut Method, id: ValueId, view: &Copied, index: usize) {
        let len = tensor(method, view.copy).map_or(0, Tensor::bytes);
        let free = self.slots.iter_mut().find(|(_, size, end)| *size >= len && *end < index);
        let offset = if let Some((offset, _, end)) = free {
            *end = view.last_use;
            *offset
        } else {
            method.memories.resize(method.memories.len().max(2), 0);
            let offset = method.memories[1].next_multiple_of(ALIGNMENT as u64);
            method.memories[1] = offset + len;
            if self.is_straight && self.slots.len() < Self::MAX_SLOTS {
                self.slots.push((offset, len, view.last_use));
            }
            offset
        };
        for id in [view.copy, id] {
            if let Value::Tensor(tensor) = &mut method.values[id.index()]
                && (id == view.copy || tensor.place.is_some())
            {
                (tensor.place, tensor.data) = (Some(Place { memory: 1, offset }), None);
                tensor.name = None;
            }
        }
    }
}
