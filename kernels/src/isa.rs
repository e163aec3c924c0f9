//! The instruction sets that kernels are tuned for.

/// An instruction set with kernels of its own.
///
/// Scratch sizes take one as an argument, so that a host can work out what a board needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust: hosts, and any core that is not named here.
    Portable,
    /// Arm's DSP extension: Cortex-M4, M7 and M33.
    Dsp,
    /// Arm's Helium vector extension: Cortex-M52, M55 and M85.
    Helium,
    /// Cortex-M0, M0+ and M23.
    Armv6m,
    /// Cortex-M3, and Cortex-M33 without the DSP extension.
    Armv7m,
    /// 32-bit RISC-V with multiplication.
    Rv32,
    /// The same with the vector extension, or at least its subset Zve32x.
    Rv32Vector,
    /// Xtensa with the option MAC16: the ESP32 and the ESP32-S3.
    Xtensa,
}

impl Isa {
    /// The instruction set that this build's kernels use.
    pub const NATIVE: Self = if cfg!(arm_helium) {
        Self::Helium
    } else if cfg!(arm_dsp) {
        Self::Dsp
    } else if cfg!(arm_v6m) {
        Self::Armv6m
    } else if cfg!(arm_v7m) {
        Self::Armv7m
    } else if cfg!(rv32_vector) {
        Self::Rv32Vector
    } else if cfg!(mac16) {
        Self::Xtensa
    } else if cfg!(tiled) {
        Self::Rv32
    } else {
        Self::Portable
    };

    /// This one, as a constant in firmware, which plans only for itself and so links no other core's sizes.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn planned(self) -> Self {
        if cfg!(target_os = "none") { Self::NATIVE } else { self }
    }

    /// Whether its loops are those of `arch::tiled`.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn is_tiled(self) -> bool {
        matches!(self, Self::Armv6m | Self::Armv7m | Self::Rv32 | Self::Rv32Vector | Self::Xtensa)
    }
}
