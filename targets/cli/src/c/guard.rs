//! Has the linker refuse an object that was compiled against the header of another library.
//!
//! A header holds sizes and scales, so such an object would overwrite RAM or convert wrongly. Each header
//! and the archive define one absolute symbol as the header's digest. Linkers accept several definitions
//! only if their values are equal. That costs no flash, and holds for an object that calls no function.

use xxhash_rust::xxh32::xxh32;

/// A symbol whose name tells what to do, since the linker prints it.
pub struct Guard {
    pub symbol: String,
    pub digest: u32,
}

impl Guard {
    /// For the header called `file`, which holds `text`.
    pub fn new(file: &str, text: &str) -> Self {
        let digest = xxh32([text, rushlight::compiled::SOURCES_DIGEST].concat().as_bytes(), 0);
        // An assembler for a 32-bit core may take the top bit for a sign.
        Self {
            symbol: format!("recompile_against_the_current_{}", file.replace('.', "_")),
            digest: digest >> 1,
        }
    }

    /// The lines of the header that define it.
    pub fn source(&self) -> String {
        let Self { symbol, digest } = self;
        format!(
            "\n/* The link fails if this header and librushlight.a do not belong together. */\n\
             #if defined(__GNUC__) && (defined(__arm__) || defined(__riscv) || defined(__XTENSA__))\n\
             __asm__(\".globl {symbol}\\n.set {symbol}, {digest:#x}\");\n#endif\n"
        )
    }
}
