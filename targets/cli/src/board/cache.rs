//! The folder where firmware is built, and where finished images are kept.
//!
//! Each installation of the command has a folder of its own, so two versions never undo each
//! other's builds. A source file is written only when it differs, so Cargo compiles only what
//! changed. The folder of an installation that is no longer used is removed in time.
//!
//! No model stays here: one that a build needs lies in a [private folder](Claim::private) until
//! the build ends, and so does all that is made from it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use anyhow::{Context, Result};

use crate::cleanup::{PrivateFolder, make_private};

/// Each embedded file's path in the workspace, and its contents.
pub const SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// How many images are kept; those that have gone unused the longest go first.
const KEPT_IMAGES: usize = 128;
/// How long an installation's folder is kept after its last use.
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
/// The file that marks a folder as an installation's. It is written at each use.
const LAST_USE: &str = "rushlight-last-use";

/// The name of [`Claim::private`] in the workspace.
pub const PRIVATE: &str = "private";

/// The workspace, while one build has it.
pub struct Claim {
    /// For the user's models, and the compiler's output that holds them.
    pub private: PrivateFolder,
    /// It is released last, since the next build makes the same folder.
    _lock: File,
}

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
        let base = std::path::absolute(base)?;
        Self::open_in(&base, &digest(env!("CARGO_MANIFEST_DIR"))).with_context(|| {
            format!("cannot write in {}: set RUSHLIGHT_CACHE to another folder", base.display())
        })
    }

    fn open_in(base: &Path, installation: &str) -> io::Result<Self> {
        fs::create_dir_all(base)?;
        // No command may start to use a folder between the look at its age and its removal.
        let _lock = lock(&base.join("rushlight.lock"))?;
        let root = base.join(installation);
        fs::create_dir_all(root.join("images"))?;
        make_private(&root)?;
        fs::write(root.join(LAST_USE), env!("CARGO_PKG_VERSION"))?;
        for entry in fs::read_dir(base)?.flatten() {
            // A link is no folder of ours, and one that cannot be removed does no harm.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.path() != root {
                _ = Self { root: entry.path() }.remove_if_unused();
            }
        }
        Ok(Self { root })
    }

    /// Removes only what the command writes, and only from a folder that it has marked.
    fn remove_if_unused(&self) -> io::Result<()> {
        let last_use = fs::metadata(self.root.join(LAST_USE))?.modified()?;
        if last_use.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED) {
            // The version goes first and the mark last, so a removal that is cut short is safe.
            for name in ["version", "sources", "target", "images", "lock", LAST_USE] {
                let path = self.root.join(name);
                match fs::symlink_metadata(&path) {
                    Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
                    Ok(_) => fs::remove_file(path)?,
                    Err(_) => {}
                }
            }
            fs::remove_dir(&self.root)?;
        }
        Ok(())
    }

    /// Where the image built from the embedded sources and `inputs` is kept.
    pub fn image(&self, inputs: impl Hash) -> PathBuf {
        // The compiler runs on the host, so a change to it leaves every image as it is.
        let linked = SOURCES.iter().filter(|(name, _)| !name.starts_with("targets/compiler/"));
        let path = self.root.join("images").join(digest((Vec::from_iter(linked), inputs)) + ".elf");
        // If it is there, it is now the last that another command's build would remove.
        _ = File::open(&path).and_then(|image| image.set_modified(SystemTime::now()));
        path
    }

    /// Cargo's target folder.
    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// The copy of the workspace that holds the embedded sources.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("sources")
    }

    /// The folder of [`Claim::private`], which is there while a build has the claim.
    pub fn private(&self) -> PathBuf {
        self.workspace().join(PRIVATE)
    }

    /// Waits for other builds, and brings the workspace up to date but for the file `generated`.
    pub fn claim(&self, generated: &str) -> io::Result<Claim> {
        let lock = lock(&self.root.join("lock"))?;
        let (stamp, version) = (self.root.join("version"), sources_digest());
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&version) {
            fs::write(&stamp, "")?;
            remove_stale(&self.workspace(), &self.workspace())?;
            let sources = SOURCES.iter().copied().filter(|&(name, _)| name != generated);
            write_files(&self.workspace(), sources)?;
            fs::write(stamp, version)?;
        }
        self.remove_old_images()?;
        let private = self.private();
        // A command that was killed outright has left its own.
        _ = fs::remove_dir_all(&private);
        Ok(Claim { private: PrivateFolder::at(private)?, _lock: lock })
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

/// Waits until no other command holds the file at `path`.
fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock().map(|()| file)
}

/// The contents of a file that `sources.txt` lists.
pub fn source(path: &str) -> &'static [u8] {
    SOURCES.iter().find(|(name, _)| *name == path).expect("the file is embedded").1
}

/// A text that changes with the embedded sources.
pub fn sources_digest() -> String {
    digest(SOURCES)
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_unused_installation_wrote_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (base, elsewhere) = (folder.path().join("cache"), folder.path().join("elsewhere"));
        let installations =
            [(&base, "old"), (&base, "shared"), (&base, "recent"), (&elsewhere, "linked")];
        let caches = installations.map(|(base, name)| Cache::open_in(base, name).unwrap());
        for (cache, days) in caches.iter().zip([31, 31, 29, 31]) {
            cache.claim("").unwrap();
            write_files(&cache.target(), [("built", &b""[..])]).unwrap();
            let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
            File::create(cache.root.join(LAST_USE)).unwrap().set_modified(then).unwrap();
        }
        let foreign = ["shared/notes", "unmarked/target/built"];
        write_files(&base, foreign.map(|name| (name, &b""[..]))).unwrap();
        #[cfg(unix)]
        std::os::unix::fs::symlink(elsewhere.join("linked"), base.join("link")).unwrap();

        Cache::open_in(&base, "new").unwrap();
        for kept in [&foreign[..], &["recent/target", "../elsewhere/linked/target"]].concat() {
            assert!(base.join(kept).exists(), "{kept}");
        }
        assert!(!base.join("old").exists() && !base.join("shared/target").exists());
    }
}
