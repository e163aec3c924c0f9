//! Embeds the sources of the kernels, the runtime and the firmware, so that an installed command
//! builds images with no checkout.
//!
//! `firmware/` holds links into `targets/firmware`. Its manifest has another name there, because
//! `cargo package` leaves out any folder that holds a `Cargo.toml`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).unwrap_or_else(|| panic!("no {name}")));
    let (kernels, runtime) = (folder("DEP_RUSHLIGHT_KERNELS_ROOT"), folder("DEP_RUSHLIGHT_ROOT"));
    let firmware = folder("CARGO_MANIFEST_DIR").join("firmware");

    let mut roots = vec![
        ("targets/firmware/Cargo.toml".to_owned(), firmware.join("Cargo.toml.in")),
        ("targets/firmware/Cargo.lock".to_owned(), firmware.join("Cargo.lock.in")),
        ("targets/firmware/src".to_owned(), firmware.join("src")),
    ];
    for (name, root) in [("kernels", &kernels), ("runtime", &runtime)] {
        let parts = ["Cargo.toml", "build.rs", "src"];
        roots.extend(parts.map(|part| (format!("{name}/{part}"), root.join(part))));
    }
    // A checkout's manifests inherit from the workspace's; packaged ones stand alone.
    if !runtime.join("Cargo.toml.orig").exists() {
        roots.push(("Cargo.toml".to_owned(), runtime.join("../Cargo.toml")));
    }

    let mut table = String::from("&[\n");
    for (name, path) in roots {
        println!("cargo::rerun-if-changed={}", path.display());
        list(&name, &path, &mut table)?;
    }
    fs::write(folder("OUT_DIR").join("sources.rs"), table + "]\n")
}

fn list(name: &str, path: &Path, table: &mut String) -> io::Result<()> {
    if !path.is_dir() {
        return writeln!(table, "({name:?}, include_bytes!({path:?})),").map_err(io::Error::other);
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| {
        list(&format!("{name}/{}", entry.file_name().display()), &entry.path(), table)
    })
}
