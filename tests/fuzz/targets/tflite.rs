//! The importer of TensorFlow Lite models, and then the runtime and the optimizer on what it writes.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    rushlight_tests::untrusted::tflite(input, input.iter().fold(0, |choice, byte| choice ^ byte));
});
