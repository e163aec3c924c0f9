//! The entry points: refuse what cannot fit, plan, and have the plan checked.

use crate::bound::{live_bound, peak_bound};
use crate::check::{check, check_words};
use crate::gaps::Gaps;
use crate::greedy::{greedy, greedy_words, peaks};
use crate::model::{Model, UNPLACED, placement};
use crate::search::{search, search_words};
use crate::sort::Sorter;
use crate::workspace::{Workspace, either, words};
use crate::{Effort, Error, MAX_BANKS, MAX_BUFFERS, Placement, Problem};

/// The sizes of a plan whose placements have passed [`check`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Plan {
    peaks: [u64; MAX_BANKS],
    lower_bound: u64,
}

impl Plan {
    /// The bytes that the plan uses of bank number `bank`: the highest end of a buffer there.
    pub fn peak(&self, bank: usize) -> u64 {
        self.peaks.get(bank).copied().unwrap_or(0)
    }

    /// The sum of all banks' peaks.
    pub fn total(&self) -> u64 {
        self.peaks.iter().sum()
    }

    /// No plan has a smaller [`total`](Self::total). There may be none that reaches it.
    pub fn lower_bound(&self) -> u64 {
        self.lower_bound
    }
}

impl Problem<'_> {
    /// The words of workspace for this problem: see [`workspace_len`].
    pub const fn workspace_len(&self, effort: Effort) -> usize {
        workspace_len(self.buffers.len(), self.overlaps.len(), effort)
    }
}

/// The workspace, in words, for a problem of so many buffers and overlaps. It grows linearly.
///
/// It is 0 beyond [`MAX_BUFFERS`], where a problem is refused without one.
pub const fn workspace_len(buffers: usize, overlaps: usize, effort: Effort) -> usize {
    if buffers > MAX_BUFFERS || overlaps > MAX_BUFFERS {
        return 0;
    }
    let search = if effort.steps == 0 { 0 } else { search_words(buffers, overlaps) };
    let shared = Sorter::words(Gaps::sorter_capacity(buffers, overlaps))
        + Model::words(buffers, overlaps)
        + words::<u64>(buffers);
    either(shared + either(greedy_words(buffers), search), check_words(buffers, overlaps))
}

/// Writes a bank and an offset for each buffer of `problem` to `placements`.
///
/// Buffers go to the most preferred bank in which the planner finds room, and each bank's peak is
/// as low as `effort` can get it. `workspace` holds at least [`Problem::workspace_len`] words, of
/// any value.
///
/// # Errors
///
/// What is wrong with the problem, or why it does not fit ([`Error::is_out_of_memory`]). The
/// placements then mean nothing.
pub fn plan(
    problem: &Problem<'_>,
    effort: Effort,
    workspace: &mut [u64],
    placements: &mut [Placement],
) -> Result<Plan, Error> {
    problem.validate_placements(placements)?;
    let (model, mut sorter, mut rest) = prepare(problem, effort, workspace)?;
    let lower_bound = peak_bound(&model, &|_| true, problem.banks.len() as u32, &mut sorter).bytes;
    refuse_impossible(&model, lower_bound, &mut sorter)?;

    let addresses = rest.take(placements.len(), UNPLACED);
    let enough = if effort.stop_at_fit { u64::MAX } else { lower_bound };
    greedy(&model, enough, addresses, &mut sorter, rest.scope());
    if effort.steps > 0 {
        search(&model, effort, addresses, &mut sorter, rest);
    }

    let peaks = peaks(&model, addresses);
    if let Some(bank) = (0..problem.banks.len()).find(|&bank| peaks[bank] > model.capacity(bank)) {
        return Err(Error::NotFound { bank, needed: peaks[bank], capacity: model.capacity(bank) });
    }
    for (buffer, slot) in placements.iter_mut().enumerate() {
        *slot = placement(addresses[model.root(buffer)] + model.aliases.shift[buffer]);
    }
    check(problem, placements, workspace)?;
    Ok(Plan { peaks, lower_bound })
}

/// What [`Plan::lower_bound`] would be, without planning and whatever the capacities.
///
/// The workspace for [`Effort::HEURISTIC`] is enough.
///
/// # Errors
///
/// What is wrong with the problem.
pub fn lower_bound(problem: &Problem<'_>, workspace: &mut [u64]) -> Result<u64, Error> {
    let (model, mut sorter, _) = prepare(problem, Effort::HEURISTIC, workspace)?;
    Ok(peak_bound(&model, &|_| true, problem.banks.len() as u32, &mut sorter).bytes)
}

fn prepare<'w>(
    problem: &Problem<'w>,
    effort: Effort,
    workspace: &'w mut [u64],
) -> Result<(Model<'w>, Sorter<'w>, Workspace<'w>), Error> {
    problem.validate()?;
    let mut workspace = Workspace::new(workspace, problem.workspace_len(effort))?;
    let capacity = Gaps::sorter_capacity(problem.buffers.len(), problem.overlaps.len());
    let mut sorter = Sorter::new(capacity, &mut workspace);
    let model = Model::new(*problem, &mut sorter, &mut workspace)?;
    Ok((model, sorter, workspace))
}

/// Looks for a proof that no plan exists: in one unit, in one bank, or in all banks together.
fn refuse_impossible(
    model: &Model<'_>,
    lower_bound: u64,
    sorter: &mut Sorter<'_>,
) -> Result<(), Error> {
    for buffer in model.units() {
        let capacity =
            model.allowed_banks(buffer).map(|bank| model.capacity(bank)).fold(0, u64::max);
        if model.extent[buffer] > capacity {
            return Err(Error::BufferTooLarge { buffer, needed: model.extent[buffer], capacity });
        }
    }
    let count = model.problem.banks.len();
    let each = (0..count).map(|bank| (1 << bank, model.capacity(bank)));
    let all = (model.problem.all_banks(), (0..count).map(|bank| model.capacity(bank)).sum());
    for (banks, capacity) in each.chain([all]).filter(|&(_, capacity)| capacity < lower_bound) {
        let confined = |unit: usize| model.banks[unit] & !banks == 0;
        let bound = live_bound(model, &confined, banks.count_ones(), sorter);
        if bound.bytes > capacity {
            return Err(Error::Overcommitted {
                time: bound.time,
                banks,
                needed: bound.bytes,
                capacity,
            });
        }
    }
    Ok(())
}
