//! The operators that the GPU has: argument binding only.
//!
//! An operator returns a tensor for each output, in any layout. It accepts no call that the CPU
//! refuses, and gives any error for one that it leaves to the CPU.

mod elementwise;
mod layers;
mod movement;
mod order;
mod reduction;

use rushlight_kernels::tensor::DTypes;

use super::call::{Run, Table};
use super::cost::Work;
use super::kernels::{COMPUTED, MOVED};
use crate::TensorInfo;

/// Each family, with the dtypes that any of its tensors may have, and the work of most of its operators.
const FAMILIES: [(Table, DTypes, Work); 5] = [
    (elementwise::OPERATORS, COMPUTED, Work::Arithmetic),
    (layers::OPERATORS, COMPUTED, Work::Reduction),
    (movement::OPERATORS, MOVED, Work::Arithmetic),
    (order::OPERATORS, MOVED, Work::Order),
    (reduction::OPERATORS, COMPUTED, Work::Reduction),
];

/// The operators whose work is not their family's, without namespace and overload.
const OTHER_WORK: [(Work, &[&str]); 4] = [
    (Work::Function, &["exp", "log", "tanh", "erf", "sigmoid", "gelu"]),
    (Work::Softmax, &["_softmax", "_log_softmax"]),
    (Work::Reduction, &["unique_consecutive"]),
    (Work::Product, &["mm", "bmm", "addmm", "linear", "convolution"]),
];

/// The operator called `name` and its work, if it takes the dtypes of `tensors`.
pub fn find(name: &str, tensors: &[TensorInfo<'_>]) -> Option<(Run, Work)> {
    let stem = name.split([':', '.']).nth(2)?;
    let other = OTHER_WORK.iter().find(|(_, stems)| stems.contains(&stem));
    FAMILIES.iter().find_map(|&(table, dtypes, work)| {
        let &(_, run) = table.iter().find(|(names, _)| names.contains(&name))?;
        let work = other.map_or(work, |&(work, _)| work);
        tensors.iter().all(|tensor| dtypes.contains(tensor.dtype)).then_some((run, work))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_name_is_that_of_one_operator_of_the_cpu() {
        let mut left: Vec<_> = crate::ops::all().iter().map(|operator| operator.name()).collect();
        let tables = super::FAMILIES.iter().flat_map(|(table, ..)| *table);
        for name in tables.flat_map(|(names, _)| *names) {
            let found = left.iter().position(|other| other == name);
            left.remove(found.unwrap_or_else(|| panic!("{name} is unknown or listed twice")));
        }
    }
}
