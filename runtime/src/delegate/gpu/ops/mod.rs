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

use super::call::Call;
use super::kernels::{COMPUTED, MOVED};
use super::tensor::Tensor;
use crate::TensorInfo;
use crate::ops::Result;

type Outputs = Result<Vec<Tensor>>;
pub type Run = fn(&Call<'_>) -> Outputs;
/// Operators, each with all the names under which programs call it.
type Table = &'static [(&'static [&'static str], Run)];

/// Each family, with the dtypes that any of its tensors may have.
const FAMILIES: [(Table, DTypes); 5] = [
    (elementwise::OPERATORS, COMPUTED),
    (layers::OPERATORS, COMPUTED),
    (movement::OPERATORS, MOVED),
    (order::OPERATORS, MOVED),
    (reduction::OPERATORS, COMPUTED),
];

/// The operator called `name`, if it takes the dtypes of `tensors`.
pub fn find(name: &str, tensors: &[TensorInfo<'_>]) -> Option<Run> {
    FAMILIES.iter().find_map(|(table, dtypes)| {
        let &(_, run) = table.iter().find(|(names, _)| names.contains(&name))?;
        tensors.iter().all(|tensor| dtypes.contains(tensor.dtype)).then_some(run)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_name_is_that_of_one_operator_of_the_cpu() {
        let mut left: Vec<_> = crate::ops::all().iter().map(|operator| operator.name()).collect();
        let tables = super::FAMILIES.iter().flat_map(|(table, _)| *table);
        for name in tables.flat_map(|(names, _)| *names) {
            let found = left.iter().position(|other| other == name);
            left.remove(found.unwrap_or_else(|| panic!("{name} is unknown or listed twice")));
        }
    }
}
