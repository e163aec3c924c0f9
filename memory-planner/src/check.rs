//! Decides whether a plan is right, straight from the definitions in [`Problem`].
//!
//! None of the planner's geometry is used here: the two share only the validation of the problem,
//! the sort, and the walk from an alias to its root.

use crate::aliases::Aliases;
use crate::problem::Condition;
use crate::sort::{Sorter, collect};
use crate::workspace::{Workspace, words};
use crate::{Error, Placement, Problem};

const NONE: u32 = u32::MAX;

pub(crate) const fn check_words(buffers: usize, overlaps: usize) -> usize {
    Aliases::words(buffers)
        + Sorter::words(buffers)
        + 3 * words::<u32>(buffers)
        + words::<u32>(overlaps)
}

/// Accepts `placements` only if they keep every rule of `problem`.
///
/// The workspace for [`Effort::HEURISTIC`](crate::Effort::HEURISTIC) is enough.
///
/// # Errors
///
/// The first broken rule, or what is wrong with the problem itself.
pub fn check(
    problem: &Problem<'_>,
    placements: &[Placement],
    workspace: &mut [u64],
) -> Result<(), Error> {
    problem.validate()?;
    problem.validate_placements(placements)?;
    let needed = check_words(problem.buffers.len(), problem.overlaps.len());
    let mut workspace = Workspace::new(workspace, needed)?;
    let aliases = Aliases::resolve(problem.buffers, &mut workspace)?;
    for buffer in 0..placements.len() {
        check_alone(problem, placements, buffer)?;
    }
    check_pairs(problem, placements, aliases.root, &mut workspace)
}

fn check_alone(
    problem: &Problem<'_>,
    placements: &[Placement],
    buffer: usize,
) -> Result<(), Error> {
    let (spec, Placement { bank, offset }) = (&problem.buffers[buffer], placements[buffer]);
    if bank >= problem.banks.len() || (spec.banks >> bank) & 1 == 0 {
        return Err(Error::WrongBank { buffer, bank });
    }
    if offset.saturating_add(spec.size) > problem.banks[bank].capacity {
        return Err(Error::OutOfBank { buffer });
    }
    if !offset.is_multiple_of(spec.alignment) {
        return Err(Error::Misaligned { buffer });
    }
    if let Some((base, shift)) = spec.alias
        && (placements[base].bank != bank
            || offset.checked_sub(shift) != Some(placements[base].offset))
    {
        return Err(Error::AliasMoved { buffer });
    }
    Ok(())
}

/// Walks through time, and compares each buffer that is born with all that are live.
fn check_pairs(
    problem: &Problem<'_>,
    placements: &[Placement],
    root: &[u32],
    workspace: &mut Workspace<'_>,
) -> Result<(), Error> {
    let Problem { buffers, overlaps, .. } = *problem;
    let count = buffers.len();
    let first_overlap = workspace.take(count, NONE);
    let next_overlap = workspace.take(overlaps.len(), NONE);
    for (index, overlap) in overlaps.iter().enumerate() {
        next_overlap[index] = core::mem::replace(&mut first_overlap[overlap.output], index as u32);
    }
    let start = |buffer: usize| placements[buffer].offset;
    let end = |buffer: usize| placements[buffer].offset + buffers[buffer].size;
    let may_overwrite = |output: usize, input: usize| {
        let mut index = first_overlap[output];
        while let Some(overlap) = overlaps.get(index as usize) {
            let holds = match overlap.condition {
                Condition::StartsBefore(distance) => {
                    start(output).saturating_add(distance) <= start(input)
                }
                Condition::EndsAfter(distance) => {
                    end(input).saturating_add(distance) <= end(output)
                }
                Condition::SameOffset => start(output) == start(input),
            };
            if overlap.input == input && holds {
                return true;
            }
            index = next_overlap[index as usize];
        }
        false
    };

    let births = collect(workspace.take(count, 0), (0..count).filter(|&b| buffers[b].is_solid()));
    Sorter::new(count, workspace).sort_by_key(births, &|b| buffers[b].start.into());
    let (live, mut live_count) = (workspace.take(count, 0u32), 0);
    for second in births.iter().map(|&b| b as usize) {
        let time = buffers[second].start;
        let mut kept = 0;
        for index in 0..live_count {
            let first = live[index] as usize;
            if buffers[first].end <= time {
                continue;
            }
            live[kept] = first as u32;
            kept += 1;
            let share_bytes = (start(first) < end(second)) & (start(second) < end(first));
            if share_bytes
                && placements[first].bank == placements[second].bank
                && root[first] != root[second]
                && !may_overwrite(first, second)
                && !may_overwrite(second, first)
            {
                return Err(Error::Collision { first, second, time });
            }
        }
        live[kept] = second as u32;
        live_count = kept + 1;
    }
    Ok(())
}
