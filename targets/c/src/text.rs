//! Errors in words. Firmware that asks for none links none.

use core::ffi::c_char;
use core::fmt::{self, Display, Formatter, Write};

use rushlight::tensor::DType;
use rushlight::{ErrorKind, Program};

use crate::Instance;
use crate::session::{Session, array_mut};
use crate::status::Failure;

/// A failure with the program that has the names for its place.
struct Description(Failure, Option<Program<'static>>);

impl Display for Description {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Failure::Runtime(error) => match &self.1 {
                Some(program) => error.describe(program).fmt(f),
                None => error.fmt(f),
            },
            Failure::Null => f.write_str("a pointer is null"),
            Failure::NotOpen => f.write_str("the instance is not open, or has moved since"),
            Failure::NotLoaded => f.write_str("the instance is not loaded: call rushlight_load"),
            Failure::NoMethod => f.write_str("no method is selected: call rushlight_select"),
            Failure::Dtype { needed, given } => match DType::from_code(given) {
                Some(given) => write!(f, "the value's dtype is {needed}, not {given}"),
                None => write!(f, "the value's dtype is {needed}, not number {given}"),
            },
            Failure::Count { needed, given } => {
                write!(f, "{}: {needed} needed, {given} given", ErrorKind::InputLength)
            }
        }
    }
}

/// Keeps what fits of a text, and counts all of it.
struct Truncated<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl Write for Truncated<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.room.iter_mut().skip(self.len).zip(text.bytes()).for_each(|(to, from)| *to = from);
        self.len += text.len();
        Ok(())
    }
}

/// Writes the instance's last error in full: its cause, and its method, instruction and operator.
/// As snprintf does, it writes at most `size` bytes, terminator included, and returns the whole
/// text's length. That is 0 if nothing has failed since rushlight_open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_describe_error(
    instance: *const Instance,
    text: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller vouches for both pointers.
    let (session, room) =
        unsafe { (Session::find(instance).map(|session| &*session), array_mut(text.cast(), size)) };
    let description = match session {
        Ok(session) => session.failure.map(|failure| Description(failure, session.program)),
        Err(failure) => Some(Description(failure, None)),
    };
    let mut text = Truncated { room: room.unwrap_or_default(), len: 0 };
    if let Some(description) = description {
        _ = write!(text, "{description}");
    }
    if let Some(end) = text.room.iter_mut().take(text.len + 1).next_back() {
        *end = 0;
    }
    text.len
}
