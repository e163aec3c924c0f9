//! Makes a lack of memory a refusal with a message, where Rust would abort.

#![allow(unsafe_code, reason = "an allocator is the only place that sees every failure")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cleanup;
use crate::commands::Status;

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

// SAFETY: each call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        or_exit(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn or_exit(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { out_of_memory(size) } else { block }
}

#[cold]
fn out_of_memory(size: usize) -> ! {
    // Cleaning up allocates, and so may come back here.
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    if !IS_REPORTED.swap(true, Ordering::SeqCst) {
        _ = writeln!(io::stderr(), "error: out of memory: the host refused {size} bytes more");
        cleanup::before_sudden_exit();
    }
    process::exit(Status::Refused as i32)
}
