//! The instruction sets that kernels are tuned for.

/// An instruction set with kernels of its own.
///
/// Scratch sizes take one as an argument, so that a host can work out what a board needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust: Cortex-M0 and M3, RISC-V, and hosts.
    Portable,
    /// Arm's DSP extension: Cortex-M4, M7 and M33.
    Dsp,
    /// Arm's Helium vector extension: Cortex-M52, M55 and M85.
    Helium,
}

impl Isa {
    /// The instruction set that this build's kernels use.
    pub const NATIVE: Self = if cfg!(arm_helium) {
        Self::Helium
    } else if cfg!(arm_dsp) {
        Self::Dsp
    } else {
        Self::Portable
    };
}
