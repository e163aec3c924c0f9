//! No operator's result depends on the dim orders of its operands or of its outputs.
//!
//! Each conformance fixture is one instruction with PyTorch's result. Its dim orders are shuffled in
//! the file itself; setting an input and comparing an output both go by logical elements.

use std::collections::BTreeSet;
use std::ops::Range;

use rushlight::{Program, ops};
use rushlight_tests::{Listed, fixture};

const SHUFFLES: usize = 6;

/// Its strides refer to memory, so its result is meant to depend on the input's dim order.
const BY_MEMORY: &str = "aten::as_strided_copy.out";

/// Where the dim orders of a program's tensors lie in its bytes, constants aside.
fn dim_orders(bytes: &[u8]) -> Vec<Range<usize>> {
    let method = Program::parse(bytes).unwrap().method("forward").unwrap();
    let tensors = (0..method.values().count()).filter_map(|index| method.tensor(index).ok());
    let variables = tensors.filter(|tensor| !tensor.is_constant());
    let orders = variables.map(|tensor| tensor.info.dim_order()).filter(|order| order.len() > 1);
    let start = |order: &[u8]| order.as_ptr().addr() - bytes.as_ptr().addr();
    orders.map(|order| start(order)..start(order) + order.len()).collect()
}

#[test]
fn every_operator_gives_the_same_result_in_any_dim_order() {
    let mut rng = fastrand::Rng::with_seed(4);
    let bundles = Listed::all_in(&fixture("conformance"));
    let mut faults = Vec::new();
    for listed in bundles.iter().filter(|listed| listed.operators != [BY_MEMORY]) {
        let mut program = listed.program();
        let orders = dim_orders(&program);
        faults.extend((0..SHUFFLES).find_map(|_| {
            orders.iter().for_each(|order| rng.shuffle(&mut program[order.clone()]));
            let tried: Vec<_> = orders.iter().map(|order| &program[order.clone()]).collect();
            listed.fault(&program).map(|fault| format!("{fault} in {tried:?}"))
        }));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_fixtures_reach_every_operator_that_takes_any_dim_order() {
    let bundles = Listed::all_in(&fixture("conformance"));
    let covered: BTreeSet<_> = bundles.iter().flat_map(|listed| &listed.operators).collect();
    let namespaces = ["aten::", "dim_order_ops::", "quantized_decomposed::"];
    let missed: Vec<_> = (ops::all().iter().map(|operator| operator.name().to_owned()))
        .filter(|name| namespaces.iter().any(|namespace| name.starts_with(namespace)))
        .filter(|name| !covered.contains(name) && !crate::unsampled::OPERATORS.contains(&&**name))
        .collect();
    assert_eq!(missed, [""; 0]);
}
