//! The function for each [`Kind`]. It turns a stored record into the layer's own type, works out what
//! its step reads and writes, and calls the loop. A kernel's own form of weights, and the loops that only
//! it has, lie in its folder. Those that stock operators share lie in `arch`.
//!
//! These functions, and the helpers that they check with, are `#[inline(always)]`. A compiled model
//! then gets a copy without the checks.

pub mod blocked;
mod conversion;
mod convolution;
pub mod crossed;
pub mod depthwise;
mod elementwise;
pub mod expanded;
pub mod float;
pub mod legacy;
mod linear;
pub mod look_up;
pub mod mixed;
pub mod movement;
mod pooling;
pub mod recurrent;
mod rescale;
pub mod resize;
pub mod signal;
mod softmax;
mod transposed;

use crate::kind::Kind;
use crate::step::{Step, StoredConstants};
use crate::{Error, Result};

type Function = fn(&mut Step<'_>, &mut StoredConstants<'_>) -> Result<()>;

macro_rules! functions {
    ($($kind:ident = $number:literal, $name:literal, $class:ident, $width:literal, $path:path;)*) => {
        [$($path),*]
    };
}

/// By the numbers of their kinds. Only constant expressions read it, so it links nothing.
pub(crate) const FUNCTIONS: [Function; Kind::ALL.len()] = with_kernels!(functions);

/// The kernels that a firmware's interpreter has. It is a value, so the linker drops the others.
///
/// It is a pointer for each kind, or null, which `rushlight library` relies on.
#[repr(transparent)]
pub struct KernelSet([Option<Function>; Kind::ALL.len()]);

impl KernelSet {
    /// It is meant for compile time.
    pub const fn of(mut kinds: &[Kind]) -> Self {
        let mut functions = [None; _];
        while let &[kind, ref rest @ ..] = kinds {
            (functions[kind as usize], kinds) = (Some(FUNCTIONS[kind as usize]), rest);
        }
        Self(functions)
    }

    #[inline(always)]
    pub(crate) fn get(&self, kind: u8) -> Result<Function> {
        self.0.get(usize::from(kind)).copied().flatten().ok_or(Error::InvalidArgument)
    }
}
