//! The runner's end of the link to a debugger, on a chip that has no semihosting.
//!
//! The command keeps a breakpoint on [`rushlight_debugger`], and there copies bytes as the
//! [mailbox](crate::protocol::mailbox) asks. A stop takes a probe many milliseconds, so short reads
//! and writes go through buffers.

use core::mem;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::protocol::mailbox;

const BUFFER_SIZE: usize = 128;

#[unsafe(no_mangle)]
static RUSHLIGHT_MAILBOX: [AtomicUsize; mailbox::WORDS] = [const { AtomicUsize::new(0) }; _];

struct Buffers {
    incoming: [u8; BUFFER_SIZE],
    /// The bytes of `incoming` that are still to be read.
    unread: core::ops::Range<usize>,
    outgoing: [u8; BUFFER_SIZE],
    /// How many bytes of `outgoing` are still to be sent.
    unsent: usize,
}

/// Lends the buffers to `work`, which must not come back here.
fn with_buffers(work: impl FnOnce(&mut Buffers)) {
    static mut BUFFERS: Buffers =
        Buffers { incoming: [0; _], unread: 0..0, outgoing: [0; _], unsent: 0 };
    let buffers = &raw mut BUFFERS;
    // SAFETY: there is one core, no interrupt uses the link, and neither caller nests.
    work(unsafe { &mut *buffers });
}

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn rushlight_debugger() {
    // No debugger is served on Xtensa, which has no inline assembly.
    #[cfg(not(target_arch = "xtensa"))]
    // SAFETY: it does nothing. To the compiler, it may read and write all that the mailbox names.
    unsafe {
        core::arch::asm!("nop")
    }
}

/// Hands over `sent`, and returns how many bytes came into `room`, or `None` if nobody listens.
fn offer(sent: &[u8], room: &mut [u8]) -> Option<usize> {
    let set = |field: usize, value| RUSHLIGHT_MAILBOX[field].store(value, Relaxed);
    set(mailbox::SENT, sent.as_ptr().expose_provenance());
    set(mailbox::SENT_LEN, sent.len());
    set(mailbox::ROOM, room.as_mut_ptr().expose_provenance());
    set(mailbox::ROOM_LEN, room.len());
    set(mailbox::IS_WAITING, 1);
    rushlight_debugger();
    let get = |field: usize| RUSHLIGHT_MAILBOX[field].load(Relaxed);
    (get(mailbox::IS_WAITING) == 0).then(|| get(mailbox::ROOM_LEN).min(room.len()))
}

/// As [`offer`]. Once the debugger has left, the chip idles here.
fn exchange(sent: &[u8], room: &mut [u8]) -> usize {
    loop {
        if let Some(len) = offer(sent, room) {
            return len;
        }
    }
}

/// Whether the command serves the mailbox.
pub fn is_attached() -> bool {
    offer(&[], &mut []).is_some()
}

/// Fills `buffer`. Whatever has been written is sent before the runner waits.
pub fn read(mut buffer: &mut [u8]) {
    with_buffers(|Buffers { incoming, unread, outgoing, unsent }| {
        while let Some(first) = buffer.first_mut() {
            let mut len = 0;
            if let Some(&byte) = unread.next().and_then(|index| incoming.get(index)) {
                (*first, len) = (byte, 1);
            } else {
                let sent = outgoing.get(..mem::take(unsent)).unwrap_or_default();
                match buffer.len() >= BUFFER_SIZE {
                    true => len = exchange(sent, buffer),
                    false => *unread = 0..exchange(sent, incoming),
                }
            }
            buffer = mem::take(&mut buffer).get_mut(len..).unwrap_or_default();
        }
    });
}

pub fn write(bytes: &[u8]) {
    with_buffers(|Buffers { outgoing, unsent, .. }| {
        if let Some(room) = outgoing.get_mut(*unsent..).and_then(|it| it.get_mut(..bytes.len())) {
            room.copy_from_slice(bytes);
            *unsent += bytes.len();
        } else {
            exchange(outgoing.get(..mem::take(unsent)).unwrap_or_default(), &mut []);
            exchange(bytes, &mut []);
        }
    });
}
