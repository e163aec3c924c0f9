//! The optimizer, on any bytes if they begin as a file does, and otherwise on the program they spell.

#![no_main]

use rushlight_tests::untrusted::{edited, optimize, seeds};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(&choice) = input.last() else { return };
    match input.get(4..8) {
        Some(b"ET12" | b"BP08") => optimize(input, choice),
        _ => optimize(&edited(&Vec::from_iter(seeds()), input), choice),
    };
});
