//! Buffers that a kernel cannot leave unnoticed.
//!
//! Each buffer touches, with its start or its end, memory that the core forbids, so that even a read
//! of one byte too many faults. Guard bytes on its other side catch a stray write.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::{array, ptr, slice};

use bytemuck::Pod;
use fastrand::Rng;
use semihosting::{println, process};

use crate::machine::{self, FENCE, POOL};

/// The pool holds a fence, then a slot and a fence for each buffer.
const SLOTS: usize = 7;
const PITCH: usize = (31 * 1024 + FENCE).next_multiple_of(FENCE);
const GUARD_BYTES: usize = 64;
const GUARD: u8 = 0xa5;

/// The most bytes that one buffer holds.
pub const CAPACITY: usize = PITCH - FENCE - GUARD_BYTES;

static SEED: AtomicU32 = AtomicU32::new(0);
static FAULT_EXPECTED: AtomicBool = AtomicBool::new(false);

/// Room for what no kernel is given, since the MPU has no region left to fence it.
static mut SPARE: [u32; PITCH] = [0; _];

/// Hands out the buffers of one case. They must not be kept beyond it.
pub struct Fences {
    random: Rng,
    guards: [usize; SLOTS],
    used: usize,
    is_unfenced: bool,
    /// The words of `SPARE` that are taken.
    spare_used: usize,
}

impl Fences {
    /// The buffers that `make` takes have no fence, and do not count among a case's seven.
    pub fn unfenced<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        self.is_unfenced = true;
        let made = make(self);
        self.is_unfenced = false;
        made
    }

    /// A fenced buffer of `length` elements, each from `element`.
    pub fn buffer<T: Pod>(
        &mut self,
        length: usize,
        mut element: impl FnMut() -> T,
    ) -> &'static mut [T] {
        let bytes = length * size_of::<T>();
        if self.is_unfenced {
            let start = (&raw mut SPARE).cast::<u32>().wrapping_add(self.spare_used);
            self.spare_used += bytes.div_ceil(4);
            assert!(self.spare_used <= PITCH, "no room for {bytes} bytes");
            // SAFETY: a case gets these words once, and any bits are a valid `T`.
            let buffer = unsafe { slice::from_raw_parts_mut(start.cast(), length) };
            buffer.fill_with(&mut element);
            return buffer;
        }
        assert!(bytes <= CAPACITY && self.used < SLOTS, "no room for {bytes} bytes");
        let (low, high) = (POOL + self.used * PITCH + FENCE, POOL + (self.used + 1) * PITCH);
        let (start, guard) = match self.random.u8(..4) {
            0 => (low, low + bytes),
            _ => (high - bytes, high - bytes - GUARD_BYTES),
        };
        self.guards[self.used] = guard;
        self.used += 1;
        // SAFETY: both ranges lie in a slot that nothing else uses during this case. `start` is
        // aligned, since the slot's ends and `bytes` are, and any bits are a valid `T`.
        let buffer = unsafe {
            ptr::write_bytes(guard as *mut u8, GUARD, GUARD_BYTES);
            slice::from_raw_parts_mut(start as *mut T, length)
        };
        buffer.fill_with(&mut element);
        buffer
    }

    /// Scratch of exactly `bytes`, aligned to 4 and full of noise.
    pub fn scratch(&mut self, bytes: usize) -> &'static mut [u8] {
        assert_eq!(bytes % 4, 0);
        let mut random = self.random.fork();
        bytemuck::cast_slice_mut(self.buffer(bytes / 4, || random.u32(..)))
    }
}

/// Runs the case of `test` that `seed` draws, then checks its guard bytes.
pub fn with_fences(seed: u64, test: &dyn Fn(&mut Rng, &mut Fences)) {
    SEED.store(seed as u32, Relaxed);
    let mut random = Rng::with_seed(seed);
    let mut fences = Fences {
        random: random.fork(),
        guards: [0; SLOTS],
        used: 0,
        is_unfenced: false,
        spare_used: 0,
    };
    test(&mut random, &mut fences);
    for (slot, &guard) in fences.guards[..fences.used].iter().enumerate() {
        // SAFETY: `buffer` wrote these bytes, which no buffer covers.
        let guard = unsafe { slice::from_raw_parts(guard as *const u8, GUARD_BYTES) };
        assert!(guard == [GUARD; GUARD_BYTES], "seed {seed}: a write beside buffer {slot}");
    }
}

/// Makes the core forbid the fences.
pub fn raise() {
    machine::forbid(&array::from_fn::<_, { SLOTS + 1 }, _>(|fence| POOL + fence * PITCH));
}

/// Reads one byte of a fence. Only the fault exits with success, which proves that fences work.
pub fn exit_by_crossing() -> ! {
    FAULT_EXPECTED.store(true, SeqCst);
    // SAFETY: the address is RAM, and the fault's handler does not return.
    unsafe { ((POOL + PITCH) as *const u8).read_volatile() };
    panic!("the fences do not fault");
}

/// Ends the run, at a fault of the instruction with this address.
pub fn report_fault(instruction: usize, is_misaligned: bool) -> ! {
    if FAULT_EXPECTED.load(Relaxed) {
        println!("all cases pass");
        process::exit(0);
    }
    let fault = if is_misaligned { "a misaligned access" } else { "a fault" };
    panic!("seed {}: {fault} at {instruction:#x}", SEED.load(Relaxed));
}
