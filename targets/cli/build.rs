//! Embeds `sources/`, so that an installed command builds firmware with no checkout.
//!
//! That folder mirrors the workspace with links. Its manifests end in `.in`, because `cargo package`
//! leaves out any folder that holds a `Cargo.toml`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=sources");
    let folder = |name| PathBuf::from(env::var_os(name).expect("Cargo sets it"));
    let entries = list("", &folder("CARGO_MANIFEST_DIR").join("sources"))?;
    fs::write(folder("OUT_DIR").join("sources.rs"), format!("&[\n{entries}]\n"))
}

/// A line `(name, contents),` for each file under `folder`, whose own name is `prefix`.
fn list(prefix: &str, folder: &Path) -> io::Result<String> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let lines = entries.iter().map(|entry| {
        let (name, path) = (format!("{prefix}{}", entry.file_name().display()), entry.path());
        match path.is_dir() {
            true => list(&format!("{name}/"), &path),
            false => {
                Ok(format!("({:?}, include_bytes!({path:?})),\n", name.trim_end_matches(".in")))
            }
        }
    });
    lines.collect()
}
