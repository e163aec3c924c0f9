//! Joins a program and cases that were kept apart.

use crate::ir::Case;
use crate::write::write_bundle;
use crate::{AlignedBytes, Datum};

/// The `.bpte` of `program`, with the inputs and the expected outputs of each case of `method`.
pub fn bundle(program: &[u8], method: &str, cases: Vec<[Vec<Datum>; 2]>) -> AlignedBytes {
    let cases = cases.into_iter().map(|[inputs, outputs]| Case { inputs, outputs });
    write_bundle(program, &[(method.to_owned(), cases.collect())])[..].into()
}
