//! The tables in `docs/operators.md` are those of the operator table.
//!
//! `UPDATE_DOCS=1 cargo test -p rushlight-tests --test conformance manual` writes them anew.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use rushlight::ops::{self, Operator, Overlap};
use rushlight::tensor::DTypes;

/// Everything after this line is generated.
const MARKER: &str =
    "<!-- Generated from the operator table by tests/tests/conformance/manual.rs. -->\n";

/// The dtypes in the words of the page's legend.
fn describe(dtypes: DTypes) -> String {
    let groups = [
        ("any", DTypes::ALL),
        ("floats", DTypes::FLOAT),
        ("integers", DTypes::INTEGER),
        ("complex", DTypes::COMPLEX),
    ];
    let (mut words, mut rest) = (Vec::new(), dtypes.bits());
    for (name, group) in groups {
        if rest & group.bits() == group.bits() {
            words.push(name);
            rest &= !group.bits();
        }
    }
    words.extend(DTypes::from_bits(rest).iter().map(|dtype| dtype.name()));
    words.join(", ")
}

/// A table for each namespace; overloads that differ in nothing else share a row.
fn tables(operators: &[Operator]) -> String {
    let mut namespaces = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for operator in operators {
        let (namespace, name) = operator.name().split_once("::").unwrap();
        let (name, overload) = name.split_once('.').unwrap_or((name, ""));
        let in_place = if operator.overlap() == Overlap::None { "" } else { "yes" };
        let row = (name.trim_start_matches('_'), name, describe(operator.dtypes()), in_place);
        namespaces.entry(namespace).or_default().entry(row).or_default().push(overload);
    }
    let mut text = String::new();
    for (namespace, rows) in namespaces {
        write!(text, "\n### `{namespace}`\n\n| Operator | Overloads | Dtypes | In place |\n|---|---|---|---|\n").unwrap();
        for ((_, name, dtypes, in_place), mut overloads) in rows {
            overloads.sort();
            writeln!(text, "| `{name}` | {} | {dtypes} | {in_place} |", overloads.join(", "))
                .unwrap();
        }
    }
    text + "\n### TensorFlow Lite\n\n" + &builtins()
}

/// The operators that the importer takes.
fn builtins() -> String {
    let mut text =
        "These are the builtin operators of a [`.tflite`](tflite.md), with the latest version \
        of each that is known.\n\n| Operator | Version | Dtypes |\n|---|--:|---|\n"
            .to_owned();
    for builtin in rushlight_compiler::TFLITE_BUILTINS {
        let (name, version, dtypes) = (builtin.name, builtin.version, describe(builtin.dtypes));
        writeln!(text, "| `{name}` | {version} | {dtypes} |").unwrap();
    }
    text
}

#[test]
fn the_manual_lists_the_operator_table() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/operators.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(MARKER).expect("the page has lost its marker");
    let current = [prose, MARKER, &tables(ops::all())].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/operators.md is out of date: run this test with UPDATE_DOCS=1"
        );
    }
}
