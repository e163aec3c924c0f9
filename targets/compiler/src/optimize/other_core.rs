//! Lays an optimized file out again, for a core that it was not optimized for.

use rushlight::ops::{self, Operator};
use rushlight::{Isa, Program};

use super::goal::Aim;
use super::optimizer::{Optimizer, split_bundle};
use crate::sizes::{Linked, Runner};
use crate::{AlignedBytes, Error};

/// Optimizes a `.pte` or a `.bpte` again, for `isa` and with the aim that it records, if it was
/// optimized for another instruction set or by a release before 0.4.0. It would run as it is, with the same
/// results, but more slowly. One that had a budget of flash takes no more than now, if it can.
///
/// Returns `None` for any other file; and for one with several banks, if it would outgrow them.
pub fn lay_out_for(
    file: &AlignedBytes,
    isa: Isa,
    custom: &[Operator],
) -> Result<Option<AlignedBytes>, Error> {
    let bytes = split_bundle(file)?.1;
    let program = Program::parse(bytes)?;
    let Some(aim) = Aim::of_foreign(&program, isa) else { return Ok(None) };
    let mut optimizer = Optimizer::new(aim.goal).isa(isa).custom_operators(custom);
    let flash = aim
        .flash
        .map(|_| bytes.len() + Linked::of(&program, false, Runner::Executor).sizes(isa).code);
    optimizer.aim = Aim { flash, ..aim };
    let loader = rushlight::Loader::new(program, ops::all()).custom_operators(custom);
    if let (Ok(needs), Ok(false)) = (loader.requirements(isa), loader.shares_state()) {
        let banks: Vec<u64> =
            (0..rushlight::limits::MAX_BANKS).map(|bank| needs.bank(bank) as u64).collect();
        let count = banks.iter().rposition(|&bytes| bytes > 0).map_or(0, |last| last + 1);
        optimizer.banks.extend(banks.into_iter().take(if count > 1 { count } else { 0 }));
    }
    let mut optimized = optimizer.optimize(file);
    // Other budgets lead the search to other plans, so the nearest one may be missed in its turn.
    for keeps_flash in [true, false] {
        let Err(Error::OverBudget { ram, file: least }) = optimized else { break };
        let flash = flash.filter(|_| keeps_flash).map(|it| it.max(least));
        optimizer.aim = Aim { ram: aim.ram.map(|it| it.max(ram)), flash, ..aim };
        optimized = optimizer.optimize(file);
    }
    match optimized {
        Err(Error::DoesNotFit { .. }) => Ok(None),
        optimized => Ok(Some(optimized?.bytes)),
    }
}
