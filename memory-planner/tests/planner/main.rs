//! The planner through its public interface.

mod banks;
mod errors;
mod networks;
mod properties;
mod quality;
mod reference;

use rushlight_planner::{Effort, Error, Placement, Plan, Problem, plan};

/// Plans `count` buffers in a workspace of exactly the stated length, full of leftovers.
fn solve(
    problem: &Problem<'_>,
    count: usize,
    effort: Effort,
) -> Result<(Plan, Vec<Placement>), Error> {
    let mut workspace = vec![0xa5a5_a5a5_a5a5_a5a5; problem.workspace_len(effort)];
    let mut placements = vec![Placement::default(); count];
    plan(problem, effort, &mut workspace, &mut placements).map(|plan| (plan, placements))
}
