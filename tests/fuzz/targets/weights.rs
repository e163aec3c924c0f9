//! Any bytes as the `.ptd` of a sound program.

#![no_main]

use std::sync::LazyLock;

use rushlight_tests::untrusted::{seeds, weights};

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut listed = seeds().iter().map(|seed| &seed.listed);
    listed.find(|listed| listed.data.is_some()).unwrap().program().to_vec()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    weights(&PROGRAM, data);
});
