//! Chooses the instruction set. Stable Rust sets no `target_feature` for Arm's DSP and Helium
//! extensions, so they are read from the target triple and `-Ctarget-cpu`.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(arm_dsp, arm_helium)");
    let target = env::var("TARGET").unwrap_or_default();
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let cpu = flags.split('\x1f').rev().find_map(|flag| flag.split_once("target-cpu="));
    let cpu = cpu.map_or("", |(_, name)| name);

    let mainline = target.starts_with("thumbv8m.main");
    let helium = mainline && matches!(cpu, "cortex-m52" | "cortex-m55" | "cortex-m85");
    let dsp =
        target.starts_with("thumbv7em") || mainline && matches!(cpu, "cortex-m33" | "cortex-m35p");
    if helium {
        println!("cargo::rustc-cfg=arm_helium");
    } else if dsp {
        println!("cargo::rustc-cfg=arm_dsp");
    }
}
