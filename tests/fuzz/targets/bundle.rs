//! Any bytes as a `.bpte`: loaded, then its cases run.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    rushlight_tests::untrusted::bundle(file);
});
