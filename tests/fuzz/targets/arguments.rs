//! Well-formed programs with wrong arguments: the input chooses a fixture, and edits to it.

#![no_main]

use rushlight_tests::untrusted::{bundle, edited, seeds};

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    bundle(&edited(&Vec::from_iter(seeds()), choices));
});
