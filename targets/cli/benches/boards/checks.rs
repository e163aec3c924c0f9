//! What `--check` holds the figures to: the optimizer's promises, its estimate, and the baseline.

use crate::figures::{Figures, Row};

/// How far over the baseline a figure may be, in percent.
const SLACK: u64 = 2;

/// Nine estimates in ten are within this share of the measured cycles, and all within this factor.
pub const CLOSE: f64 = 0.15;
const FAR: f64 = 1.5;

/// The boards that the optimizer's costs are fitted to.
const FITTED: [&str; 7] = ["m4", "m55", "m0plus", "m3", "rv32", "rv32v", "xtensa"];

/// Each promise of `optimize` that a row of one board breaks.
pub fn broken_promises(all: &[Row]) -> Vec<String> {
    let mut broken = Vec::new();
    for row in all {
        let is_stock = |it: &&Row| it.network == row.network && it.variant == "stock";
        let Some(stock) = all.iter().find(is_stock).map(|it| it.figures) else { continue };
        let (name, cycles, ram) = (row.name(), row.figures.time(), row.figures.ram_and_stack());
        if row.variant == "speed" && cycles * 10 > stock.time() * 11 {
            broken.push(format!("{name}: {cycles} cycles, and {} as exported", stock.time()));
        }
        if row.variant != "speed" && ram > stock.ram_and_stack() {
            broken.push(format!(
                "{name}: {ram} bytes of RAM, and {} as exported",
                stock.ram_and_stack()
            ));
        }
    }
    broken
}

/// The estimates among the rows of one board that are further off than the manual says.
pub fn drifted_estimates(all: &[Row]) -> Vec<String> {
    let fitted = all.iter().filter(|row| FITTED.contains(&&*row.board));
    let ratios = fitted.filter_map(|row| Some((row, row.figures.estimate_ratio()?)));
    let mut off = Vec::from_iter(ratios.filter(|(_, ratio)| (ratio - 1.0).abs() > CLOSE));
    if off.len() <= all.len() / 10 {
        off.retain(|(_, ratio)| !(1.0 / FAR..=FAR).contains(ratio));
    }
    let fault = |(row, ratio): (&Row, f64)| {
        format!(
            "{}: the estimate is {ratio:.2} times the cycles; run scripts/fit-costs",
            row.name()
        )
    };
    off.into_iter().map(fault).collect()
}

/// Each way in which `row` is worse than the baseline allows.
pub fn regressions(row: &Row, baseline: &[Row]) -> Vec<String> {
    let name = row.name();
    let Some(before) = baseline.iter().find(|before| before.name() == name) else {
        return vec![format!(
            "{name}: not in the baseline; add it with `scripts/benchmark --update`"
        )];
    };
    // The interpreter's stack is left out: it moves with what else is in the image.
    let held = |it: Figures| {
        let ram = if it.code_bytes.is_some() { it.ram_and_stack() } else { it.ram_bytes };
        [it.instructions, it.cycles, ram, it.code_bytes.unwrap_or(0)]
    };
    let pairs = held(row.figures).into_iter().zip(held(before.figures));
    let worse = pairs
        .zip(["instructions", "cycles", "bytes of RAM", "bytes of code"])
        .filter(|((now, before), _)| now * 100 > before * (100 + SLACK));
    worse.map(|((now, before), unit)| format!("{name}: {now} {unit}, up from {before}")).collect()
}
