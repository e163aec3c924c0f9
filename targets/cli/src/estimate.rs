//! What the optimizer expects a method to cost.

use rushlight::Program;
use rushlight_compiler::estimate::{self, Costs, Estimate};

/// The estimate of each step of a `method` of `program`, whose file is `bytes`.
pub fn estimated_steps(
    bytes: &[u8],
    program: &Program<'_>,
    method: &str,
    costs: Costs,
) -> Option<Vec<Estimate>> {
    let mut methods = program.methods().zip(estimate::steps(bytes, &[], costs).ok()?);
    methods.find(|it| it.0.name() == method).map(|it| it.1)
}
