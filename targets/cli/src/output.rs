//! What the commands share in how they write: whole files, progress and text from a model.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Writes `path` whole or not at all. A pipe or a device is written to, and not replaced.
pub fn write_file(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return fs::write(path, contents);
        }
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(contents)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Shows `message` and the time taken on a terminal, until it is dropped.
pub fn spinner(message: String) -> ProgressBar {
    styled(ProgressBar::new_spinner().with_message(message), "{spinner} {msg} ({elapsed})")
}

/// Shows how many of `len` items are done on a terminal, until it is dropped.
pub fn progress_bar(len: usize) -> ProgressBar {
    styled(ProgressBar::new(len as u64), "{bar:30} {pos}/{len} ({elapsed}) {wide_msg}")
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// `text` with its control characters escaped, so that a name in a file cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// `count` and `noun`, in the plural unless there is one.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `number` with a comma between thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
