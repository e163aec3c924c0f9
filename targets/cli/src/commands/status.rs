//! How a subcommand ends.

/// The exit status. A subcommand that returns an error exits as `Refused`.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Done = 0,
    CheckFailed = 1,
    Refused = 2,
}
