//! Buffers that a kernel cannot leave unnoticed.
//!
//! Each buffer touches, with its start or its end, memory that the MPU forbids, so that even a read
//! of one byte too many faults. Guard bytes on its other side catch a stray write.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::{arch::asm, ptr, slice};

use bytemuck::Pod;
use cortex_m_rt::{ExceptionFrame, exception};
use fastrand::Rng;
use semihosting::{println, process};

/// The RAM above that of `memory.x`: a fence, then a slot and a fence for each buffer.
const POOL: usize = 0x2004_0000;
const SLOTS: usize = 7;
const PITCH: usize = 32 * 1024;
const FENCE: usize = 1024;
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
pub fn with_fences(seed: u64, test: crate::Test) {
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

/// Makes the MPU forbid the fences.
pub fn raise() {
    // The control, region number, base and attribute (or limit) registers.
    let [control, number, base, attributes] = [0x94, 0x98, 0x9c, 0xa0].map(|at| 0xe000_ed00 + at);
    // SAFETY: these are the MPU's registers, and the regions cover only the pool.
    let write = |register: usize, value| unsafe { (register as *mut usize).write_volatile(value) };
    let region = |index, start, length: usize| {
        write(number, index);
        write(base, start);
        let size =
            if cfg!(armv8m) { start + length - 32 } else { (length.ilog2() as usize - 1) << 1 };
        write(attributes, size | 1);
    };
    for fence in 0..=SLOTS {
        region(fence, POOL + fence * PITCH, FENCE);
    }
    if cfg!(armv8m) {
        // Armv8-M has no forbidden regions, but it faults where two regions overlap.
        region(SLOTS + 1, POOL, SLOTS * PITCH + FENCE);
    }
    write(control, 0b101);
    // SAFETY: barriers have no operands.
    unsafe { asm!("dsb", "isb") };
}

/// Reads one byte of a fence. Only the fault exits with success, which proves that fences work.
pub fn exit_by_crossing() -> ! {
    FAULT_EXPECTED.store(true, Relaxed);
    // SAFETY: the address is RAM, and the fault's handler does not return.
    unsafe { asm!("ldrb {0}, [{0}]", inout(reg) POOL + PITCH => _) };
    panic!("the fences do not fault");
}

#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    if FAULT_EXPECTED.load(Relaxed) {
        println!("all cases pass");
        process::exit(0);
    }
    panic!("seed {}: a fault at {:#x}", SEED.load(Relaxed), frame.pc());
}
