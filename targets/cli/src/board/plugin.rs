//! Gets the plugin that counts instructions and estimates cycles inside QEMU.

use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::cache::Cache;
use super::cargo::emit;
use crate::cycles::Meter;
use crate::files::write_file;
use crate::output::spinner;

include!(concat!(env!("OUT_DIR"), "/interface.rs"));

/// The compiler's output, in the cache's private folder.
const LINKED: &str = "plugin";

/// The value of `-plugin` with which the emulator `program` does the work of `meter`.
pub fn option(program: &str, meter: &Meter) -> Result<String> {
    let ask = |question: &[&str]| {
        let output = Command::new(program).args(question).output()?;
        anyhow::Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    ensure!(
        ask(&["-d", "help"])?.contains("plugin"),
        "instructions and cycles are counted by a plugin, and this {program} was built without \
         support for them"
    );
    let version = interface::version_for(&ask(&["--version"])?)
        .with_context(|| format!("{program} does not tell its version"))?;
    // `scripts/wheel` puts a build for each version beside the command.
    let name = format!("rushlight-qemu-plugin-{version}{DLL_SUFFIX}");
    let prebuilt = env::current_exe()?.canonicalize()?.with_file_name(name);
    let path = if prebuilt.exists() { prebuilt } else { build(version)? };
    Ok(format!("file={},{}", escaped(&path), meter.plugin_arguments().join(",")))
}

/// A path as a value in one of QEMU's options, which takes a doubled comma for a plain one.
pub fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// Builds the plugin for a version of QEMU's interface, or finds it in the cache.
fn build(version: u32) -> Result<PathBuf> {
    let cache = Cache::open()?;
    let path = cache.image((LINKED, version));
    if path.exists() {
        return Ok(path);
    }
    let _progress = spinner("building the plugin for QEMU".to_owned());
    let claim = cache.claim("").context("cannot write the plugin's sources")?;
    if !path.exists() {
        let mut cargo = Command::new("cargo");
        cargo.current_dir(cache.workspace().join("targets/qemu-plugin"));
        cargo.args(["rustc", "--quiet", "--release", "--target", "host-tuple", "--target-dir"]);
        cargo.arg(cache.target()).args(["--", &emit("link", LINKED)]);
        cargo.env("QEMU_PLUGIN_VERSION", version.to_string());
        // Flags that are meant for a board must not reach this build for the host.
        let output = cargo.env("CARGO_ENCODED_RUSTFLAGS", "").output().context(
            "instructions and cycles are counted by a plugin for QEMU, and cargo is not on the \
             PATH to build it: install Rust from rustup.rs",
        )?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "the plugin for QEMU did not build: {complaints}");
        write_file(&path, &fs::read(claim.private.path().join(LINKED))?)?;
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::interface::version_for;

    #[test]
    fn each_qemu_gets_an_interface_that_it_loads() {
        for (version, expected) in [
            ("7.2.22 (Debian 1:7.2+dfsg-7)", Some(1)),
            ("9.0.0", Some(2)),
            ("11.0.1", Some(2)),
            ("11.1.0", Some(7)),
            ("unknown", None),
        ] {
            assert_eq!(version_for(&format!("QEMU emulator version {version}")), expected);
        }
    }
}
