//! The memory that a C caller sets aside.

use core::ffi::c_void;

/// The alignment, in bytes, of a program, of its data and of an arena.
pub const RUSHLIGHT_ALIGNMENT: usize = 16;

const _: () = assert!(RUSHLIGHT_ALIGNMENT == rushlight::limits::ALIGNMENT);

/// The size of an instance, in pointers. It may differ between versions.
pub const RUSHLIGHT_INSTANCE_WORDS: usize = 168;

/// A program, its state and its selected method. It holds nothing that must be freed, and must
/// not be moved or copied once it is opened.
#[repr(C)]
pub struct Instance {
    opaque: [*mut c_void; RUSHLIGHT_INSTANCE_WORDS],
    aligned: u64,
}
