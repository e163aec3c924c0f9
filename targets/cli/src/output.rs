//! What the commands share in how they print: progress, numbers, and text from outside.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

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
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// `text` with its control characters escaped, so that a name cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// As [`printable`], for text of several lines.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(|line| printable(line) + "\n").collect()
}

/// Prints a line of JSON. It escapes the control characters that JSON allows in a string, too.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let escape =
        |c: char| if c.is_control() { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    let line: String = serde_json::to_string(value)?.chars().map(escape).collect();
    writeln!(io::stdout(), "{line}")
}

/// `count` and `noun`, in the plural unless there is one.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `number` with a comma between thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
