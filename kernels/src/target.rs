//! Finds a build's instruction set. The build script compiles this file too.

use super::Isa;

/// Whether `-Ctarget-feature` turns one of `features` off. The last mention of each decides.
pub(crate) fn lacks(flags: &str, features: &[&str]) -> bool {
    features.iter().any(|feature| {
        let lists = flags.rsplit('\x1f').filter_map(|flag| flag.split_once("target-feature="));
        let mut mentions = lists.flat_map(|(_, list)| list.rsplit(','));
        mentions.find(|it| it.get(1..) == Some(feature)).is_some_and(|it| it.starts_with('-'))
    })
}

impl Isa {
    /// The instruction set for a build script's `TARGET` and `CARGO_ENCODED_RUSTFLAGS`. Stable Rust
    /// sets no `target_feature` for Arm's DSP and Helium extensions, so `-Ctarget-cpu` tells. Nor
    /// has it one for RISC-V's vectors, so `--cfg=rushlight_zve32x` does.
    #[doc(hidden)]
    pub fn of_target(target: &str, flags: &str) -> Self {
        let cpu = flags.rsplit('\x1f').find_map(|flag| flag.split_once("target-cpu="));
        let mainline =
            cpu.filter(|_| target.starts_with("thumbv8m.main") && !lacks(flags, &["dsp"]));
        let is_any = |starts: &[&str]| starts.iter().any(|start| target.starts_with(start));
        let is_rv32 = is_any(&["riscv32im", "riscv32gc"]);
        let has_vectors = flags.split(['\x1f', '=']).any(|word| word == "rushlight_zve32x");
        match mainline.map(|(_, name)| name) {
            Some("cortex-m52" | "cortex-m55" | "cortex-m85") => {
                if lacks(flags, &["mve", "fpregs"]) { Self::Dsp } else { Self::Helium }
            }
            Some("cortex-m33" | "cortex-m35p") => Self::Dsp,
            _ if target.starts_with("thumbv7em") => Self::Dsp,
            _ if is_any(&["thumbv7m", "thumbv8m.main"]) => Self::Armv7m,
            _ if is_any(&["thumbv6m", "thumbv8m.base"]) => Self::Armv6m,
            // Only firmware may turn the vector unit on.
            _ if is_rv32 && has_vectors && target.ends_with("-none-elf") => Self::Rv32Vector,
            _ if is_rv32 => Self::Rv32,
            _ if is_any(&["xtensa-esp32-", "xtensa-esp32s3-"]) => Self::Xtensa,
            _ => Self::Portable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_and_the_flags_choose() {
        for (target, flags, isa) in [
            ("thumbv6m-none-eabi", "", Isa::Armv6m),
            ("thumbv8m.base-none-eabi", "-Ctarget-cpu=cortex-m23", Isa::Armv6m),
            ("thumbv7m-none-eabi", "", Isa::Armv7m),
            ("thumbv8m.main-none-eabihf", "", Isa::Armv7m),
            ("thumbv8m.main-none-eabihf", "-Ctarget-cpu=cortex-m33", Isa::Dsp),
            ("riscv32imc-esp-espidf", "", Isa::Rv32),
            ("riscv32imac-unknown-none-elf", "--cfg=rushlight_zve32x", Isa::Rv32Vector),
            ("riscv32imafc-unknown-none-elf", "--cfg\x1frushlight_zve32x", Isa::Rv32Vector),
            ("riscv32gc-unknown-linux-gnu", "--cfg=rushlight_zve32x", Isa::Rv32),
            ("xtensa-esp32-none-elf", "", Isa::Xtensa),
            ("xtensa-esp32s3-espidf", "", Isa::Xtensa),
            ("xtensa-esp32s2-none-elf", "", Isa::Portable),
            ("riscv32i-unknown-none-elf", "", Isa::Portable),
            ("riscv32em-unknown-none-elf", "", Isa::Portable),
        ] {
            assert_eq!(Isa::of_target(target, flags), isa, "{target} {flags}");
        }
    }
}
