//! Finds a build's instruction set. The build script compiles this file too.

use super::Isa;

impl Isa {
    /// The instruction set for a build script's `TARGET` and `CARGO_ENCODED_RUSTFLAGS`. Stable Rust
    /// sets no `target_feature` for Arm's DSP and Helium extensions, so `-Ctarget-cpu` tells.
    #[doc(hidden)]
    pub fn of_target(target: &str, flags: &str) -> Self {
        let cpu = flags.rsplit('\x1f').find_map(|flag| flag.split_once("target-cpu="));
        let mainline = cpu.filter(|_| target.starts_with("thumbv8m.main"));
        match mainline.map(|(_, name)| name) {
            Some("cortex-m52" | "cortex-m55" | "cortex-m85") => Self::Helium,
            Some("cortex-m33" | "cortex-m35p") => Self::Dsp,
            _ if target.starts_with("thumbv7em") => Self::Dsp,
            _ => Self::Portable,
        }
    }
}
