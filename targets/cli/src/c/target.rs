//! Has the C compiler refuse a library that its core cannot run.
//!
//! A linker takes objects for any mix of Cortex-M cores, and the firmware then faults. The macros are
//! those of Arm's C language extensions, of the RISC-V C API, and of GCC for Xtensa.

use rushlight::Isa;

use crate::board::cache::source;
use crate::board::{Architecture, Board};

/// Each condition that the firmware's own code must meet, with what it stands for.
fn needs(board: Board) -> Vec<(&'static str, &'static str)> {
    let (target, is_helium) = (board.target, board.isa == Isa::Helium);
    let flags = board.core_key();
    let (is_hard, has_floats) = (target.ends_with("hf"), !flags.contains("-mve.fp"));
    let rules = match board.architecture() {
        Architecture::Arm => vec![
            (true, "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'", "a Cortex-M"),
            (!target.starts_with("thumbv6m"), "__ARM_ARCH_ISA_THUMB == 2", "Thumb-2"),
            (target.starts_with("thumbv8m"), "__ARM_ARCH >= 8", "Armv8-M"),
            (board.isa == Isa::Dsp, "defined(__ARM_FEATURE_DSP)", "the DSP extension"),
            // With -mfloat-abi=soft, a compiler does not tell whether the core has Helium.
            (
                is_helium,
                "defined(__ARM_FEATURE_MVE) || defined(__SOFTFP__) && !defined(__ARM_FP)",
                "Helium",
            ),
            (is_helium && is_hard && has_floats, "__ARM_FEATURE_MVE & 2", "Helium with floats"),
            (is_hard, "defined(__ARM_PCS_VFP)", "-mfloat-abi=hard; or make it with --soft-float"),
            (!is_hard, "!defined(__ARM_PCS_VFP)", "-mfloat-abi=soft or softfp"),
        ],
        // The objects hold no atomic instruction, so they also suit a core without them.
        Architecture::RiscV => vec![
            (true, "defined(__riscv) && __riscv_xlen == 32 && !defined(__riscv_32e)", "RV32I"),
            (true, "defined(__riscv_div)", "the extension M"),
            (true, "defined(__riscv_compressed) || defined(__riscv_zca)", "the extension C"),
            (flags.contains("zve32x"), "defined(__riscv_vector)", "vectors"),
            (target.contains("imafc"), "defined(__riscv_float_abi_single)", "-mabi=ilp32f"),
            (!target.contains("imafc"), "defined(__riscv_float_abi_soft)", "-mabi=ilp32"),
        ],
        // Only GCC from version 13 on tells of the options.
        Architecture::Xtensa => vec![
            (
                true,
                "defined(__XTENSA__) && !defined(__XTENSA_CALL0_ABI__)",
                "Xtensa with register windows",
            ),
            (
                true,
                "!defined(__XCHAL_HAVE_MAC16) || __XCHAL_HAVE_MAC16",
                "MAC16, which the ESP32-S2 lacks",
            ),
        ],
    };
    rules.into_iter().filter(|rule| rule.0).map(|(_, condition, need)| (condition, need)).collect()
}

/// `rushlight.h`, with the checks after it. Compilers for a host, such as an editor's, pass them by.
pub fn api_header(board: Board) -> String {
    let api = String::from_utf8_lossy(source("targets/c/rushlight.h"));
    let checks = needs(board).into_iter().map(|(condition, need)| {
        format!("#elif !({condition})\n#error \"librushlight.a is for --board {board}, and needs {need}\"\n")
    });
    format!(
        "{api}\n#if !defined(__arm__) && !defined(__riscv) && !defined(__XTENSA__)\n{}#endif\n",
        String::from_iter(checks)
    )
}
