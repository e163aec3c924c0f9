//! Any bytes as a `.pte`: loaded, then executed.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| _ = rushlight_tests::untrusted::program(file));
