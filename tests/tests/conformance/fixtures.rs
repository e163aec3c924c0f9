//! Every committed bundle gives the outputs that it holds.

use rushlight_tests::{Listed, fixture};

fn check(set: &str) {
    let bundles = Listed::all_in(&fixture(set));
    assert!(!bundles.is_empty());
    let fault = |listed: &Listed| match (listed.fault(&listed.program()), listed.expects_refusal())
    {
        (None, true) => Some(format!("{} was not refused", listed.file.display())),
        (fault, refused) => fault.filter(|_| !refused),
    };
    let faults: Vec<_> = bundles.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn single_operators() {
    check("conformance");
}

#[test]
fn features_of_the_format() {
    check("features");
}

#[test]
fn int8_operators() {
    check("int8");
}

#[test]
fn onnx_node_cases() {
    check("onnx_nodes");
}
