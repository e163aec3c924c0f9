//! Builds for Xtensa with an ordinary Rust toolchain.
//!
//! Rust ships no `core` for Xtensa, and its own description of the target suits only Espressif's
//! compiler. So Cargo builds `core` for the description in the firmware's `src/xtensa`. That turns off
//! the FPU, for which LLVM cannot yet compile all code, and `mulsh`, which no core of QEMU has.
//!
//! Such a compiler has no inline assembly for Xtensa, and its objects do not link. It therefore writes
//! assembly, which [`with_own_literals`] repairs, and which is assembled with the crates' `.s` files.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::Board;
use super::cache::{Cache, SOURCES};
use super::cargo::{emit, run_cargo};

const SUPPORT: &str = "targets/firmware/src/xtensa";
/// The crate with all the Rust code that it uses, which LTO makes one file.
const ASSEMBLY: &str = "crate.s";
/// The compiler's helpers, which LTO leaves out.
const HELPERS: &str = "compiler_builtins.s";

/// Encodes the load of a literal by hand. LLVM 22's assembler rounds the instruction's address within a
/// fragment of the section, and so now and then loads the literal beside the right one.
const LOAD_LITERAL: &str = r"
.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  .set .Lnumber_of_a\number, \number
.endr
.macro l32r register, literal
  .byte .Lnumber_of_\register << 4 | 1
  .short -((. + 2 - \literal) >> 2)
.endm
";

struct Tool {
    program: &'static str,
    /// The environment variable that names another program.
    variable: &'static str,
    package: &'static str,
}

const ASSEMBLER: Tool =
    Tool { program: "llvm-mc-22", variable: "RUSHLIGHT_LLVM_MC", package: "llvm-22" };
const LINKER: Tool = Tool {
    program: "xtensa-lx106-elf-ld",
    variable: "RUSHLIGHT_XTENSA_LD",
    package: "binutils-xtensa-lx106",
};

impl Tool {
    fn run(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
        let Self { program, variable, package } = self;
        let program = env::var_os(variable).unwrap_or_else(|| OsString::from(program));
        let name = program.display();
        let output = match prepare(&mut Command::new(&program)).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "board xtensa is built with {name}, which is not on the PATH: install it with \
                 `apt install {package}`, or set {variable}"
            ),
            result => result.with_context(|| format!("cannot start {name}"))?,
        };
        let complaints = String::from_utf8_lossy(&output.stderr);
        let first = Vec::from_iter(complaints.lines().take(10)).join("; ");
        ensure!(output.status.success(), "{name} failed: {first}");
        Ok(())
    }
}

/// The object of the library that `cargo` builds.
pub fn object(cache: &Cache, cargo: Command, board: Board) -> Result<Vec<u8>> {
    compile(cache, cargo, board)?;
    let object = assemble(cache, "crate", cache.private().join(ASSEMBLY), &["kernels/"])?;
    Ok(fs::read(object)?)
}

/// The image of the program that `cargo` builds in `folder`, linked with further `flags`.
pub fn image(
    cache: &Cache,
    cargo: Command,
    board: Board,
    folder: &str,
    flags: &[&str],
) -> Result<Vec<u8>> {
    let script_folders = compile(cache, cargo, board)?;
    let objects = [
        assemble(cache, "crate", cache.private().join(ASSEMBLY), &["kernels/", SUPPORT])?,
        assemble(cache, "helpers", target_folder(cache).join(HELPERS), &[])?,
    ];
    let (image, script) = (cache.private().join("image"), format!("{SUPPORT}/link.x"));
    LINKER.run(|linker| {
        linker.current_dir(cache.workspace().join(folder)).args(["--gc-sections", "--no-relax"]);
        linker.args(script_folders.iter().map(|folder| format!("-L{folder}")));
        linker.arg("-T").arg(cache.workspace().join(script)).args(flags).args(["-T", "defmt.x"]);
        linker.args(objects).arg("-o").arg(&image)
    })?;
    Ok(fs::read(image)?)
}

/// Unstable features make some build scripts run again, so other boards do not share this folder.
fn target_folder(cache: &Cache) -> PathBuf {
    cache.target().join("xtensa")
}

/// Writes [`ASSEMBLY`] and [`HELPERS`]. Returns the folders where build scripts have put linker scripts.
fn compile(cache: &Cache, mut cargo: Command, board: Board) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Message {
        #[serde(default)]
        linked_paths: Vec<String>,
    }

    let helpers = format!("--emit=asm={}", target_folder(cache).join(HELPERS).display());
    let helpers = serde_json::to_string(&[&helpers, "-Ccodegen-units=1"])?;
    let description = cache.workspace().join(format!("{SUPPORT}/{}.json", board.target));
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=rushlight_assembled_apart");
    cargo.arg("--target").arg(description).arg("--target-dir").arg(target_folder(cache));
    cargo.args(["-Zjson-target-spec", "-Zbuild-std=core", "-Zprofile-rustflags", "--config"]);
    cargo.arg(format!("profile.release.package.compiler_builtins.rustflags={helpers}"));
    cargo.args([
        "-Zbuild-std-features=compiler-builtins-mem",
        "--message-format=json-render-diagnostics",
    ]);
    let output = run_cargo(cargo.args(["--", "-Zno-link", &emit("asm", ASSEMBLY)]), board)?;
    let messages = serde_json::Deserializer::from_slice(&output).into_iter::<Message>();
    Ok(messages.flatten().flat_map(|message| message.linked_paths).collect())
}

/// Assembles the compiler's file at `path` with the `.s` files under `folders`, as `NAME.o`.
fn assemble(cache: &Cache, name: &str, path: PathBuf, folders: &[&str]) -> Result<PathBuf> {
    let mut text =
        [LOAD_LITERAL, &with_own_literals(&fs::read_to_string(path)?)].concat().into_bytes();
    for (name, contents) in SOURCES {
        if name.ends_with(".s") && folders.iter().any(|folder| name.starts_with(folder)) {
            text.extend(*contents);
        }
    }
    let [source, object] =
        ["whole.s", "o"].map(|end| cache.private().join(format!("{name}.{end}")));
    fs::write(&source, text)?;
    let flags = ["-triple=xtensa", "-mcpu=esp32", "-filetype=obj"];
    ASSEMBLER.run(|assembler| assembler.args(flags).arg(source).arg("-o").arg(&object))?;
    Ok(object)
}

/// Moves each function's literals, which are the constants that it loads, to the start of its section.
///
/// LLVM writes them before it opens that section, so they would lie with the function before. But a load
/// reaches only backwards, and a linker may drop or move either section.
fn with_own_literals(assembly: &str) -> String {
    let (mut repaired, mut literals) = (String::new(), String::new());
    for line in assembly.lines() {
        let statement = line.trim_start();
        if let Some((label, value)) =
            statement.strip_prefix(".literal ").and_then(|it| it.split_once(','))
        {
            // It also omits the quotes of a symbol here, and those of `defmt` are JSON.
            let value = value.trim_start();
            let value = if value.starts_with('{') { format!("{value:?}") } else { value.into() };
            literals += &format!("{label}: .long {value}\n");
        } else if statement != ".literal_position" {
            if statement.ends_with(",@function") && !literals.is_empty() {
                repaired += ".p2align 2\n";
                repaired.extend(literals.drain(..));
            }
            repaired.extend([line, "\n"]);
        }
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_go_to_the_section_of_their_function() {
        let written = "\t.literal_position\n\t.literal .L0, f+4\n\t.literal .L1, 7\n\
                       .section .text.g\n.type g,@function\ng:\n.section .text.h\n.type h,@function\n";
        let repaired = ".section .text.g\n.p2align 2\n.L0: .long f+4\n.L1: .long 7\n\
                        .type g,@function\ng:\n.section .text.h\n.type h,@function\n";
        assert_eq!(with_own_literals(written), repaired);
    }
}
