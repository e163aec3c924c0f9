//! Runs `tests/boards`, the int8 kernels' tests, on an emulated core of each instruction set.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// QEMU's argument that loads the check for misaligned accesses.
static PLUGIN: LazyLock<String> = LazyLock::new(|| {
    let (has_passed, log) = cargo("../targets/qemu-plugin", &["build"]);
    assert!(has_passed, "{log}");
    let name = format!("{DLL_PREFIX}rushlight_qemu_plugin{DLL_SUFFIX}");
    format!("{}/boards/release/{name},check=alignment", env!("CARGO_TARGET_TMPDIR"))
});

/// Whether the command has succeeded in `folder`, and what it has printed.
fn cargo(folder: &str, arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO"))
        .args([arguments[0], "--quiet", "--release", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("boards"))
        .args(&arguments[1..])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        // Either would replace the flags that choose the core.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let log = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8_lossy(&log).into_owned())
}

fn run_on(target: &str) {
    let run = |name| {
        cargo("boards", &["run", "--target", target, "--", "-plugin", &PLUGIN, "-append", name])
    };
    let (has_passed, log) = run("");
    assert!(has_passed && log.contains("all cases pass"), "{log}");
    for (planted, complaint) in
        [("misaligned", "a misaligned access"), ("below-stack", "an interrupt has destroyed")]
    {
        let (has_passed, log) = run(planted);
        assert!(!has_passed && log.contains(complaint), "{planted} is not caught: {log}");
    }
}

#[test]
fn kernels_in_armv6m() {
    run_on("thumbv6m-none-eabi");
}

#[test]
fn kernels_on_rv32_without_vectors_and_with() {
    // Both builds write one file, so they take turns.
    const TARGET: &str = "riscv32imac-unknown-none-elf";
    run_on(TARGET);
    for cpu in [
        "rv32,Zve32f=true,elen=32,vlen=64",
        "rv32,v=true,vext_spec=v1.0,vlen=128",
        "rv32,v=true,vext_spec=v1.0,vlen=512",
    ] {
        let flags = r#"--config=build.rustflags=["--cfg=rushlight_zve32x"]"#;
        let arguments = ["run", flags, "--target", TARGET, "--", "-cpu", cpu, "-plugin", &PLUGIN];
        let (has_passed, log) = cargo("boards", &arguments);
        assert!(
            has_passed && log.contains("Rv32Vector") && log.contains("all cases pass"),
            "{cpu}: {log}"
        );
    }
}

#[test]
fn kernels_on_cortex_m3() {
    run_on("thumbv7m-none-eabi");
}

#[test]
fn dsp_kernels_on_cortex_m4() {
    run_on("thumbv7em-none-eabihf");
}

/// Only convolutions have another order there.
#[test]
fn dsp_kernels_in_the_order_for_cortex_m7() {
    let flags = "build.rustflags=['--cfg=rushlight_cortex_m7']";
    // Another target keeps this build apart from the Cortex-M4's.
    let run =
        ["run", "--target", "thumbv7em-none-eabi", "--config", flags, "--", "-plugin", &PLUGIN];
    let (has_passed, log) = cargo("boards", &[&run[..], &["-append", "convolution"]].concat());
    assert!(has_passed && log.contains("all cases pass"), "{log}");
}

#[test]
fn helium_kernels_on_cortex_m55() {
    run_on("thumbv8m.main-none-eabihf");
}

/// The DSP loops jump by sizes of code that this macro checks.
#[test]
fn a_wrong_size_of_code_does_not_assemble() {
    let check = include_str!("../../kernels/src/arch/dsp/assembly.rs");
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("code_size.rs");
    for bytes in [4, 6, 8] {
        let code =
            format!(r#"global_asm!("2:", "nop.w", "nop", check_code_size!("2b", "{bytes}"));"#);
        std::fs::write(&source, format!("#![no_std]\n{check}\ncore::arch::{code}")).unwrap();
        let output = Command::new("rustc")
            .arg("--edition=2024")
            .args(["--target=thumbv7em-none-eabihf", "--crate-type=lib", "--emit=obj", "-o"])
            .args([&source.with_extension("o"), &source])
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), bytes == 6, "{bytes}: {log}");
        assert_eq!(log.contains("invalid .org offset"), bytes != 6, "{bytes}: {log}");
    }
}
