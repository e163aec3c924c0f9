//! The library's operators. `rushlight library` builds with its own version of this file, which
//! holds the models and only their operators.

pub fn operators() -> &'static [rushlight::ops::Operator] {
    rushlight::ops::all()
}
