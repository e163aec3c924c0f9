//! The folder where firmware is built, and where finished images are kept.
//!
//! Each installation of the command has a folder of its own, so two versions never undo each
//! other's builds. A source file is written only when it differs, so Cargo compiles only what
//! changed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};

/// Each embedded file's path in the workspace, and its contents.
pub const SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// How many images are kept; the oldest go first.
const KEPT_IMAGES: usize = 128;

/// This installation's part of `$RUSHLIGHT_CACHE`, or of the user's cache folder.
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let base = env::var_os("RUSHLIGHT_CACHE")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("rushlight")))
            .context("there is no cache folder to build firmware in: set RUSHLIGHT_CACHE")?;
        let root = std::path::absolute(base)?.join(digest(env!("CARGO_MANIFEST_DIR")));
        fs::create_dir_all(root.join("images")).with_context(|| {
            format!("cannot create {}: set RUSHLIGHT_CACHE to another folder", root.display())
        })?;
        Ok(Self { root })
    }

    /// Where the image built from the embedded sources and `inputs` is kept.
    pub fn image(&self, inputs: impl Hash) -> PathBuf {
        self.root.join("images").join(digest((SOURCES, inputs)) + ".elf")
    }

    /// Cargo's target folder.
    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// The copy of the workspace that holds the embedded sources.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("sources")
    }

    /// Waits for other builds, and brings the workspace up to date but for the file `generated`.
    /// The workspace is the caller's until it drops the lock that this returns.
    pub fn claim(&self, generated: &str) -> io::Result<File> {
        let lock = File::create(self.root.join("lock"))?;
        lock.lock()?;
        let (stamp, version) = (self.root.join("version"), digest(SOURCES));
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&version) {
            fs::write(&stamp, "")?;
            remove_stale(&self.workspace(), &self.workspace())?;
            let sources = SOURCES.iter().copied().filter(|&(name, _)| name != generated);
            write_files(&self.workspace(), sources)?;
            fs::write(stamp, version)?;
        }
        self.remove_old_images()?;
        Ok(lock)
    }

    fn remove_old_images(&self) -> io::Result<()> {
        let mut images = Vec::new();
        for entry in fs::read_dir(self.root.join("images"))? {
            let entry = entry?;
            images.push((entry.metadata()?.modified()?, entry.path()));
        }
        images.sort();
        images.iter().rev().skip(KEPT_IMAGES).try_for_each(|(_, path)| fs::remove_file(path))
    }
}

/// Writes those of `files` that differ from what lies under `folder`.
pub fn write_files<'a>(
    folder: &Path,
    files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) -> io::Result<()> {
    for (name, contents) in files {
        let path = folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(contents) {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, contents)?;
        }
    }
    Ok(())
}

/// Removes the files under `path` that another version of the sources left.
fn remove_stale(workspace: &Path, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| remove_stale(workspace, &entry?.path()))
    } else if path.exists() && !SOURCES.iter().any(|(name, _)| workspace.join(name) == path) {
        fs::remove_file(path)
    } else {
        Ok(())
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
