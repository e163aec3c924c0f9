//! Reads back the layers of a finished program, and compares them with those that were to be stored.
//!
//! This finds a fault in a stored form even if only one input in a million shows it.

use rushlight::ops::Operator;
use rushlight::{Isa, Program};
use rushlight_kernels::kernel::blocked::RectifiedScale;

use crate::budget::Budget;
use crate::chain::raise;
use crate::cost::Costs;
use crate::ir::{Filter, Instruction, Layer};
use crate::read::read_methods;
use crate::{AlignedBytes, Error};

/// Fails unless the chains of `file` hold layers that compute what the `meant` ones do.
pub fn check_layers(
    file: &AlignedBytes,
    meant: &[Layer],
    custom: &[Operator],
    isa: Isa,
) -> Result<(), Error> {
    let program = Program::parse(file)?;
    let methods = read_methods(&program, custom, file.len()).map_err(rushlight::Error::from)?;
    let mut meant = meant.iter();
    for mut method in methods {
        let name = method.name.clone();
        let fault = |finding| Error::Miscompiled { method: name.clone(), finding };
        // Writing the layers has taken longer than reading them can.
        raise(&mut method, Costs::interpreted(isa), Budget::new(u64::MAX))
            .ok_or_else(|| fault("a stored layer cannot be read back".into()))?;
        let found = method.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Step(step) => Some(step.layer()),
            _ => None,
        });
        for (number, found) in found.enumerate() {
            if !meant.next().is_some_and(|meant| compute_the_same(meant, found)) {
                return Err(fault(format!("layer {number} reads back as another")));
            }
        }
    }
    match meant.len() {
        0 => Ok(()),
        lost => Err(Error::Miscompiled {
            method: program.methods().last().map_or("", |it| it.name()).into(),
            finding: format!("{lost} layers were not stored"),
        }),
    }
}

fn compute_the_same(meant: &Layer, found: &Layer) -> bool {
    let Some((own, other)) = meant.filter().zip(found.filter()) else { return meant == found };
    // Under a ReLU, a scale may be stored as a neighbour that gives the same outputs.
    let is_rectified = meant.element == crate::DType::I8 && !own.output.is_signed();
    let mut other = Filter::clone(other);
    for (found, &meant) in other.scales.iter_mut().zip(&own.scales).filter(|_| is_rectified) {
        if RectifiedScale::are_alike(meant, *found, own.output.zero_point) {
            *found = meant;
        }
    }
    *meant == found.clone().with_filter(other)
}
