//! Any bytes as a `.pte`: loaded, then executed.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    rushlight_tests::untrusted::program(file);
});
