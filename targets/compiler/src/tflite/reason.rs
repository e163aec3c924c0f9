//! Why a model, or one of its operators, cannot run.

use std::collections::BTreeMap;

use crate::Error;

/// The most causes that a refusal lists.
const MAX_CAUSES: usize = 50;
/// The most characters of a name from the file that a message quotes.
const MAX_QUOTED: usize = 80;

/// A cause in words, with what to do about it.
pub type Reason = String;
pub type Result<T> = std::result::Result<T, Reason>;

/// Fails with a formatted [`Reason`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if let false = $condition {
            return Err(format!($($reason)+));
        }
    };
}
pub(crate) use ensure;

/// The reason for something that no converter writes.
pub fn malformed(what: impl std::fmt::Display) -> Reason {
    format!("{what}: convert the model again")
}

/// Fails as [`malformed`] unless `condition` holds.
pub fn well_formed(condition: bool, what: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(malformed(what)) }
}

/// A name from the file, made short and safe to print.
pub fn quoted(name: &str) -> String {
    name.chars().take(MAX_QUOTED).flat_map(char::escape_debug).collect()
}

/// For each reason, the operators that it holds for, so that each is told once.
#[derive(Default)]
pub struct Causes {
    operators: BTreeMap<Reason, Vec<String>>,
    count: usize,
}

impl Causes {
    pub fn add(&mut self, operator: String, reason: Reason) {
        let is_known = self.operators.get(&reason).is_some_and(|names| names.contains(&operator));
        if !is_known && self.count < MAX_CAUSES {
            self.operators.entry(reason).or_default().push(operator);
            self.count += 1;
        }
    }

    /// Fails if there are any.
    pub fn check(self) -> std::result::Result<(), Error> {
        let line =
            |(reason, names): (Reason, Vec<String>)| format!("{}: {reason}", names.join(", "));
        let mut causes: Vec<_> = self.operators.into_iter().map(line).collect();
        causes.extend((self.count == MAX_CAUSES).then(|| "and perhaps more".to_owned()));
        if causes.is_empty() { Ok(()) } else { Err(Error::NotImported { causes }) }
    }
}
