//! Sizes on the command line.

use anyhow::{Context, Result};

/// A number of bytes, which may have a unit: `16K` and `16KB` are 16,384.
pub fn parse_size(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes
        .and_then(|it| it.try_into().ok())
        .context("a size is a number of bytes, such as 16384 or 16K")
}
