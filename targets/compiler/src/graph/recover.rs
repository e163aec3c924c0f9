//! Finds which tensors share data, which a file tells only by where it places them.
//!
//! A static view has no instruction, and unrelated tensors reuse each other's bytes. So every read
//! is followed back, byte range by byte range and along all branches, to the writes that it can
//! see. A read that can see the start of the method is of state, and goes on from the method's end.

use std::collections::HashSet;
use std::ops::Range;

use super::effects::Effects;
use super::{BORROWING_VIEW, Extent, Graph, Kind, Signatures, Storage, intersect};
use crate::Error;
use crate::budget::{Budget, Share};
use crate::ir::{Instruction, Method, Value, ValueId};

/// The steps that it costs to remember a search at a jump's target, which bounds their memory.
const REMEMBERING: u64 = 16;

/// What the program around a method decides about it.
#[derive(Clone, Copy)]
pub struct Setting {
    /// The memory id that all methods share.
    pub shared_memory: Option<u32>,
    /// Whether ExecuTorch will run it, where a move rebinds a value to the bytes of another.
    pub portable: bool,
}

/// Disjoint sets of values.
struct Families(Vec<usize>);

impl Families {
    fn root(&mut self, id: ValueId) -> usize {
        let mut index = id.index();
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: ValueId, b: ValueId) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a] = b;
    }
}

struct Recovery {
    /// Each value's bytes as the file has them: `storage` is a memory id here.
    extents: Vec<Option<Extent>>,
    timeline: Vec<Effects>,
    /// For each time, the jumps that lead to it.
    sources: Vec<Vec<usize>>,
    families: Families,
    pinned: Vec<ValueId>,
    budget: Budget,
}

impl<'a> Graph<'a> {
    /// Takes apart the plan of a verified method.
    pub fn new(
        mut method: Method,
        signatures: &'a Signatures,
        setting: Setting,
        share: Share,
    ) -> Result<Self, Error> {
        for instruction in &mut method.instructions {
            if let Instruction::Kernel(call) = instruction
                && signatures.of(call).repeats_result()
            {
                call.arguments.pop();
            }
        }
        let (storages, overlaps, assigned) = Default::default();
        let (original_values, budget) = (method.values.len(), share.rewrites());
        let mut graph = Self {
            method,
            storages,
            overlaps,
            signatures,
            share,
            budget,
            assigned,
            original_values,
        };
        let mut recovery = Recovery::new(&graph);
        graph.assigned = recovery.timeline.iter().flat_map(|at| &at.writes).copied().collect();
        graph.assigned.extend(&graph.method.inputs);
        for instruction in &graph.method.instructions {
            if let Instruction::Move { to, .. } = instruction {
                graph.assigned.insert(*to);
            }
        }

        for time in 0..recovery.timeline.len() {
            for id in recovery.timeline[time].reads.clone() {
                recovery.follow(id, time).ok_or_else(|| graph.too_tangled())?;
            }
        }
        recovery.pin_state(&graph);
        recovery.pin_borrowed(&graph, setting.portable);
        recovery.build_storages(&mut graph, setting.shared_memory);
        Ok(graph)
    }

    /// The error for an analysis that has used up its budget.
    pub fn too_tangled(&self) -> Error {
        Error::TooTangled { method: self.method.name.clone() }
    }
}

impl Recovery {
    fn new(graph: &Graph) -> Self {
        let count = graph.method.values.len();
        let mut sources = vec![Vec::new(); graph.len() + 2];
        for (time, target) in graph.jumps() {
            sources[target].push(time);
        }
        // What one execution leaves, the next one finds.
        sources[0].push(graph.len() + 1);
        Self {
            extents: (0..count).map(|index| graph.extent(ValueId(index as i32))).collect(),
            timeline: graph.timeline(),
            sources,
            families: Families((0..count).collect()),
            pinned: Vec::new(),
            budget: graph.share.analysis(),
        }
    }

    /// Joins `id`, read at `time`, with every tensor whose write it can see, or runs out of budget.
    fn follow(&mut self, id: ValueId, time: usize) -> Option<()> {
        let Some(Extent { storage: memory, bytes }) = self.extents[id.index()].clone() else {
            return Some(());
        };
        let (mut seen, mut rest) = (HashSet::new(), Vec::new());
        // Bytes whose writer is sought before a time.
        let mut sought = vec![(time, bytes)];
        while let Some((time, bytes)) = sought.pop() {
            if !self.sources[time].is_empty() {
                if !seen.insert((time, bytes.clone())) {
                    continue;
                }
                self.budget.spend(REMEMBERING)?;
            }
            if time == 0 {
                self.pinned.push(id);
            }
            for earlier in time.checked_sub(1).into_iter().chain(self.sources[time].iter().copied())
            {
                let Effects { reads, writes } = &self.timeline[earlier];
                self.budget.spend(1 + reads.len() as u64)?;
                rest.clear();
                rest.push(bytes.clone());
                for &written in writes {
                    self.budget.spend(rest.len().max(1) as u64)?;
                    if let Some(extent) = &self.extents[written.index()]
                        && extent.storage == memory
                        && intersect(&extent.bytes, &bytes)
                    {
                        self.families.join(id, written);
                        rest = rest.iter().flat_map(|part| subtract(part, &extent.bytes)).collect();
                    }
                }
                // An earlier read of the same tensor has a search of its own.
                if !reads.contains(&id) {
                    sought.extend(rest.drain(..).map(|part| (earlier, part)));
                }
            }
        }
        Some(())
    }

    /// Pins what has initial data or a name, and joins pieces of state that overlap.
    fn pin_state(&mut self, graph: &Graph) {
        self.pinned.extend(graph.declared_state());
        let extents =
            self.pinned.iter().filter_map(|&id| Some((self.extents[id.index()].clone()?, id)));
        let mut state: Vec<_> = extents.collect();
        state.sort_by_key(|(extent, _)| (extent.storage, extent.bytes.start));
        state.dedup_by(|(next, id), (run, first)| {
            let joined = run.overlaps(next);
            if joined {
                self.families.join(*first, *id);
                run.bytes.end = run.bytes.end.max(next.bytes.end);
            }
            joined
        });
    }

    /// Handles the instructions that may point one value at another's bytes.
    fn pin_borrowed(&mut self, graph: &Graph, portable: bool) {
        for instruction in &graph.method.instructions {
            match *instruction {
                Instruction::Move { from, to } if portable => self.pinned.extend([from, to]),
                Instruction::Kernel(ref call) if call.operator == BORROWING_VIEW => {
                    let &[from, _, to] = &call.arguments[..] else { continue };
                    match (&self.extents[from.index()], &self.extents[to.index()]) {
                        (Some(a), Some(b)) if a.overlaps(b) => self.families.join(from, to),
                        _ => self.pinned.extend([from, to]),
                    }
                }
                _ => {}
            }
        }
    }

    fn build_storages(mut self, graph: &mut Graph, shared_memory: Option<u32>) {
        let mut members = vec![Vec::new(); self.extents.len()];
        for (index, extent) in self.extents.iter().enumerate() {
            let id = ValueId(index as i32);
            members[self.families.root(id)].extend(extent.clone().map(|extent| (id, extent)));
        }
        let mut kinds = vec![None; members.len()];
        for &id in self.timeline.iter().flat_map(|effects| &effects.writes) {
            let kind = &mut kinds[self.families.root(id)];
            *kind = Some(if kind.is_none() { Kind::Once } else { Kind::Reused });
        }
        for &id in &self.pinned {
            kinds[self.families.root(id)] = Some(Kind::Pinned);
        }

        for (members, kind) in members.into_iter().zip(kinds) {
            let Some(start) = members.iter().map(|(_, extent)| extent.bytes.start).min() else {
                continue;
            };
            let (storage, memory) = (graph.storages.len(), members[0].1.storage as u32);
            let shared = shared_memory == Some(memory);
            let kind = if shared { Kind::Shared } else { kind.unwrap_or(Kind::Reused) };
            let tensors = members.iter().map(|(id, _)| *id).collect();
            graph.storages.push(Storage {
                kind,
                memory,
                size: 0,
                tensors,
                solid: false,
                has_scratch: false,
            });
            let base = if shared { 0 } else { start - start % graph.alignment(storage) };
            graph.storages[storage].tensors.clear();
            for (id, extent) in members {
                graph.place(id, storage, extent.bytes.start - base);
            }
        }
    }
}

impl Graph<'_> {
    /// The planned tensors that matter even if no instruction names them.
    pub(super) fn declared_state(&self) -> impl Iterator<Item = ValueId> {
        self.method.values.iter().zip(0..).filter_map(|(value, index)| match value {
            Value::Tensor(tensor) if tensor.data.is_some() || tensor.name.is_some() => {
                tensor.place.map(|_| ValueId(index))
            }
            _ => None,
        })
    }
}

/// The parts of `range` outside `hole`.
fn subtract(range: &Range<u64>, hole: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let parts = [range.start..range.end.min(hole.start), range.start.max(hole.end)..range.end];
    parts.into_iter().filter(|part| !part.is_empty())
}
