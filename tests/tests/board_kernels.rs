//! Runs `tests/boards`, the int8 kernels' tests, on an emulated core of each instruction set.

use std::path::Path;
use std::process::{Command, Stdio};

fn run_on(target: &str) {
    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--release", "--target", target, "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("boards"))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("boards"))
        // Either would replace the flags that choose the core.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let log = [output.stdout, output.stderr].concat();
    let log = String::from_utf8_lossy(&log);
    assert!(output.status.success() && log.contains("all cases pass"), "{log}");
}

#[test]
fn portable_kernels_on_cortex_m3() {
    run_on("thumbv7m-none-eabi");
}

#[test]
fn dsp_kernels_on_cortex_m4() {
    run_on("thumbv7em-none-eabihf");
}

#[test]
fn helium_kernels_on_cortex_m55() {
    run_on("thumbv8m.main-none-eabihf");
}
