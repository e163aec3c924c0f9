//! Error codes.

use core::ffi::c_char;

use rushlight::Error;
use rushlight::tensor::DType;

/// RUSHLIGHT_OK, or a class of error. The numbers are ExecuTorch's, and later versions may add more.
pub type Status = i32;

/// Success.
pub const RUSHLIGHT_OK: Status = 0x00;
/// A call came out of order, an input is not set or not wholly written, or the state needs a reset.
pub const RUSHLIGHT_INVALID_STATE: Status = 0x02;
/// The program needs a feature or a dtype that the library lacks.
pub const RUSHLIGHT_NOT_SUPPORTED: Status = 0x10;
/// A pointer, a size, a shape or an operator's argument is wrong.
pub const RUSHLIGHT_INVALID_ARGUMENT: Status = 0x12;
/// A value has the wrong dtype or kind.
pub const RUSHLIGHT_INVALID_TYPE: Status = 0x13;
/// The program needs an operator or a kind of layer that the library was built without.
pub const RUSHLIGHT_OPERATOR_MISSING: Status = 0x14;
/// There is no such method, input, output or backend.
pub const RUSHLIGHT_NOT_FOUND: Status = 0x20;
/// The arena is too small.
pub const RUSHLIGHT_OUT_OF_MEMORY: Status = 0x21;
/// The program is damaged, or is not a .pte file.
pub const RUSHLIGHT_INVALID_PROGRAM: Status = 0x23;
/// The .ptd file is missing, or does not fit the program.
pub const RUSHLIGHT_INVALID_DATA: Status = 0x24;
/// The program is past one of the runtime's limits.
pub const RUSHLIGHT_OVER_LIMIT: Status = 0x25;

pub(crate) type Result<T> = core::result::Result<T, Failure>;

/// An error of the runtime's, or a mistake that only C can make.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Runtime(Error),
    Null,
    NotOpen,
    NotLoaded,
    NoMethod,
    Dtype { needed: DType, given: u8 },
    Count { needed: usize, given: usize },
}

impl<T: Into<Error>> From<T> for Failure {
    fn from(error: T) -> Self {
        Self::Runtime(error.into())
    }
}

impl Failure {
    pub fn status(&self) -> Status {
        match self {
            Self::Runtime(error) => error.code().into(),
            Self::Null | Self::Count { .. } => RUSHLIGHT_INVALID_ARGUMENT,
            Self::NotOpen | Self::NotLoaded | Self::NoMethod => RUSHLIGHT_INVALID_STATE,
            Self::Dtype { .. } => RUSHLIGHT_INVALID_TYPE,
        }
    }
}

/// The class of error in a few words, as a static string.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_status_message(status: Status) -> *const c_char {
    let message = match status {
        RUSHLIGHT_OK => c"success",
        RUSHLIGHT_INVALID_STATE => {
            c"a call is out of order, an input is not set in full, or the state needs a reset"
        }
        RUSHLIGHT_NOT_SUPPORTED => c"a feature or dtype is not supported",
        RUSHLIGHT_INVALID_ARGUMENT => c"an argument is invalid",
        RUSHLIGHT_INVALID_TYPE => c"a value has the wrong dtype or kind",
        RUSHLIGHT_OPERATOR_MISSING => c"an operator or a kind of layer is missing",
        RUSHLIGHT_NOT_FOUND => c"no such method, input, output or backend",
        RUSHLIGHT_OUT_OF_MEMORY => c"the arena is too small",
        RUSHLIGHT_INVALID_PROGRAM => c"the program is invalid",
        RUSHLIGHT_INVALID_DATA => c"the external data is missing or invalid",
        RUSHLIGHT_OVER_LIMIT => c"the program is past a limit",
        _ => c"unknown status",
    };
    message.as_ptr()
}
