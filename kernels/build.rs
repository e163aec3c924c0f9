//! Chooses the instruction set, and tells the runtime's build script where the sources are.

#[path = "src/target.rs"]
mod target;

enum Isa {
    Portable,
    Dsp,
    Helium,
    Armv6m,
    Armv7m,
    Rv32,
    Rv32Vector,
    Xtensa,
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(arm_dsp, arm_dual_issue, arm_fpu, arm_helium, arm_v8m)");
    println!("cargo::rustc-check-cfg=cfg(tiled, arm_v6m, arm_v7m, rv32_vector, mac16)");
    println!("cargo::rustc-check-cfg=cfg(rushlight_assembled_apart)");
    let variable = |name| std::env::var(name).unwrap_or_default();
    println!("cargo::metadata=folder={}", variable("CARGO_MANIFEST_DIR"));
    if variable("TARGET").starts_with("thumbv8m") {
        println!("cargo::rustc-cfg=arm_v8m");
    }
    let lacks = |features| target::lacks(&variable("CARGO_ENCODED_RUSTFLAGS"), features);
    let has_floats = !lacks(&["fpregs"]);
    if variable("TARGET").starts_with("thumbv")
        && variable("TARGET").ends_with("-none-eabihf")
        && has_floats
    {
        println!("cargo::rustc-cfg=arm_fpu");
    }
    // Helium may come with integers only.
    println!("cargo::rustc-check-cfg=cfg(no_vector_floats)");
    if !has_floats || lacks(&["mve.fp"]) {
        println!("cargo::rustc-cfg=no_vector_floats");
    }
    // Naming the Cortex-M7 as the CPU also asks for double precision, which not all of them have.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    if flags.contains("target-cpu=cortex-m7") || flags.contains("rushlight_cortex_m7") {
        println!("cargo::rustc-cfg=arm_dual_issue");
    }
    let names: &[&str] = match Isa::of_target(&variable("TARGET"), &flags) {
        Isa::Portable => &[],
        Isa::Dsp => &["arm_dsp"],
        Isa::Helium => &["arm_helium"],
        Isa::Armv6m => &["tiled", "arm_v6m"],
        Isa::Armv7m => &["tiled", "arm_v7m"],
        Isa::Rv32 => &["tiled"],
        Isa::Rv32Vector => &["tiled", "rv32_vector"],
        Isa::Xtensa => &["tiled", "mac16"],
    };
    names.iter().for_each(|name| println!("cargo::rustc-cfg={name}"));
}
