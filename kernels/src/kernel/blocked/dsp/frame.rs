//! What the kernel keeps on its stack, and the functions that fill that in.

use core::mem::MaybeUninit;
use core::ptr;

use crate::arch::dsp::assembly::{both_halves, check_code_size};
use crate::driver::patches::Patches;
use crate::kernel::blocked::layout::{BlockHead, BlockedJob, BlockedParts};
use crate::kernel::blocked::scratch;
use crate::layer::Window;

/// The bytes of code that a word takes.
pub(super) const WORD_CODE: usize = 48 + 2 * AHEAD;

/// The words of each patch that the loop has loaded before it multiplies them.
pub(super) const AHEAD: usize = cfg!(arm_dual_issue) as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Progress {
    /// The frame has work for the kernel.
    Ready = 0,
    Done,
    ScratchTooSmall,
}

/// Distances are in bytes.
#[repr(C, align(8))]
pub(super) struct Frame<'a> {
    // The kernel loads the first eight words at once.
    pub widened: *mut i32,
    /// Each patch's first run, less `first_index`.
    pub sources: [*const i8; 2],
    /// From a pair of patches to the next.
    advance: usize,
    /// -128 in both halves.
    offset: u32,
    /// The runs of a round: all rows of the window if each is one run, and else those of one row.
    pub runs: usize,
    /// What is added to each source after a run, and after a round.
    run_steps: [usize; 2],
    pub round_steps: [usize; 2],
    /// Minus the bytes of a run's whole words, plus 1 if one element is left over. A rest of two or
    /// three counts as a whole word.
    pub first_index: isize,
    pub widened_end: *const i32,

    // The group's blocks.
    pub heads: *const BlockHead,
    /// Unless the loop loads [`AHEAD`], it indexes them from a turn earlier, as if a block had just ended.
    pub weights: *const i32,
    /// The end of the heads, or the last one if its block overlaps another.
    pub stop: *const BlockHead,
    pub heads_end: *const BlockHead,
    /// The channels by which it does.
    pub overlap: usize,
    /// Those by which the pairs of a group's only block overlap.
    pub shortfall: usize,
    /// Half the address by which the first turn indexes the widened patches. Its top bit is set if that turn
    /// is also the last, so that doubling it sets the carry.
    pub first_turn: usize,
    /// The whole address, for the last turn.
    pub last_turn: *const i32,
    /// Where the first turn starts.
    pub entry: usize,
    /// From the weights at the start of a block's last turn to those that the next block's first indexes.
    pub next_block: usize,
    /// Twice the zero point, plus one.
    pub rounding: i32,

    /// The current block of the pair's first pixel.
    pub output: *mut i8,
    /// To its second pixel, or 0 if there is none.
    pub second: usize,
    /// From the end of the first pixel's channels to those of the next pair.
    pub skip: usize,
    pub output_end: *mut i8,
    // Only the kernel uses these.
    pub head: MaybeUninit<*const BlockHead>,
    /// -128 times the sum of each patch.
    pub corrections: MaybeUninit<[i32; 2]>,

    // Only Rust uses these.
    patches: Patches<'a>,
    /// The next pixel, and the first channel of its group.
    pixel: usize,
    channel: usize,
    image: *mut i8,
    channels: usize,
    /// The weights of a group, in words.
    group_words: usize,
    /// From a patch's first byte to the end of what the kernel reads of it.
    reach: usize,
    /// The two steps of a patch that lies in the image, and the first of one that is put together.
    in_image: [usize; 2],
    length: usize,
    /// Whether the patches of a row go on into the next at the same step.
    is_pointwise: bool,
    /// The first of two patches of bytes, and their words. Those are 0 if there is no room for them.
    staging: *mut i32,
    staging_words: usize,
}

/// Fills the frame for the first pixels. `code` is the address of the loop, which has `unroll` words.
pub(super) extern "C" fn start<'a>(
    frame: &mut MaybeUninit<Frame<'a>>,
    job: &mut BlockedJob<'a>,
    code: usize,
    unroll: usize,
) -> Progress {
    let parts @ BlockedParts { shape, layout, words, filter, group_outputs, .. } = **job;
    let (Window { rows, columns }, (output, scratch)) = (&shape.window, job.buffers());
    let [widened_words, patch_words] = scratch::parts(words);
    let Some(room) = scratch.len().checked_sub(widened_words) else {
        return Progress::ScratchTooSmall;
    };
    let (widened, heads) = (scratch.as_mut_ptr(), filter.heads.as_ptr());
    let (skipped, ahead) = (
        unroll - 1 - (words - 1).checked_rem(unroll).unwrap_or(0),
        widened.wrapping_add(2 * AHEAD),
    );
    let (whole, odd) = ((layout.length + 2) & !3, usize::from(layout.length % 4 == 1));
    let blocks = group_outputs.div_ceil(BlockHead::CHANNELS);
    let beside = shape.input_channels.wrapping_mul(columns.dilation);
    let down = shape.input_channels.wrapping_mul(columns.input).wrapping_mul(rows.dilation);
    let (runs, run_step) =
        if layout.across == 1 { (layout.down, down) } else { (layout.across, beside) };
    let frame = frame.write(Frame {
        widened,
        sources: [ptr::null(); 2],
        advance: shape.input_channels.wrapping_mul(2 * columns.stride),
        offset: both_halves(-128),
        runs,
        run_steps: [0; 2],
        round_steps: [0; 2],
        first_index: odd as isize - whole as isize,
        widened_end: widened.wrapping_add(2 * words),
        heads,
        weights: filter.words.as_ptr().wrapping_sub(2 * unroll * (1 - AHEAD)),
        stop: heads.wrapping_add(group_outputs / BlockHead::CHANNELS),
        heads_end: heads.wrapping_add(blocks),
        overlap: BlockHead::CHANNELS * blocks - group_outputs,
        shortfall: BlockHead::CHANNELS.saturating_sub(group_outputs),
        first_turn: (ahead.wrapping_sub(2 * skipped).expose_provenance()
            | usize::from(words <= unroll))
        .rotate_right(1),
        last_turn: ahead.wrapping_add(2 * words).wrapping_sub(2 * unroll),
        entry: code + WORD_CODE * skipped,
        next_block: 8 * (unroll - skipped),
        rounding: 2 * i32::from(filter.output.zero_point) + 1,
        output: ptr::null_mut(),
        second: 0,
        skip: 2 * shape.output_channels - group_outputs,
        output_end: ptr::null_mut(),
        head: MaybeUninit::uninit(),
        corrections: MaybeUninit::uninit(),
        patches: Patches::of_blocks(&parts, 0),
        pixel: 0,
        channel: 0,
        image: output.as_mut_ptr(),
        channels: shape.output_channels,
        group_words: 2 * blocks * words,
        reach: (down.wrapping_mul(layout.down - 1))
            .wrapping_add(beside.wrapping_mul(layout.across - 1))
            .wrapping_add(whole + odd),
        in_image: [run_step, down.wrapping_sub(beside.wrapping_mul(layout.across))],
        length: layout.length,
        is_pointwise: rows.is_pointwise() && columns.is_pointwise(),
        staging: widened.wrapping_add(widened_words),
        staging_words: if room / 2 >= patch_words { patch_words } else { 0 },
    });
    next(frame)
}

/// Moves on to the next pixels: one or two, or more pairs whose patches lie at even steps.
#[inline(never)]
pub(super) extern "C" fn next(frame: &mut Frame) -> Progress {
    let Window { rows, columns } = frame.patches.window;
    let pixels = rows.output * columns.output;
    if frame.pixel == pixels {
        (frame.pixel, frame.channel) = (0, frame.channel + 2 * frame.channels - frame.skip);
        if frame.channel == frame.channels {
            return Progress::Done;
        }
        let bytes = frame.heads_end.addr() - frame.heads.addr();
        frame.patches.input = frame.patches.input.get(frame.patches.channels..).unwrap_or_default();
        frame.weights = frame.weights.wrapping_add(frame.group_words);
        frame.heads = frame.heads_end;
        frame.stop = frame.stop.wrapping_byte_add(bytes);
        frame.heads_end = frame.heads_end.wrapping_byte_add(bytes);
    }
    let (pixel, left) = (frame.pixel, pixels - frame.pixel);
    let Some(y) = pixel.checked_div(columns.output) else { return Progress::Done };
    let x = pixel - y * columns.output;
    let Some(slack) = frame.find([y, x], 0) else { return Progress::ScratchTooSmall };
    // How many more patches lie in the image at even steps.
    let (mut more, step) = (0, frame.advance / 2);
    if slack != 0 {
        more = left - 1;
        if !frame.is_pointwise {
            let room = columns.input - columns.position(x, 0) - columns.span();
            more = room.checked_div(columns.stride).unwrap_or(0).min(columns.output - 1 - x);
        }
        while more.wrapping_mul(step) > slack {
            more -= 1;
        }
    }
    let count = (more + 1).max(2) & !1;
    if more > 0 {
        frame.sources[1] = frame.sources[0].wrapping_add(step);
        (frame.run_steps[1], frame.round_steps[1]) = (frame.run_steps[0], frame.round_steps[0]);
    } else {
        let after = if x + 1 == columns.output { [y + 1, 0] } else { [y, x + 1] };
        if frame.find(if left > 1 { after } else { [y, x] }, 1).is_none() {
            return Progress::ScratchTooSmall;
        }
    }
    frame.second = if left > 1 { frame.channels } else { 0 };
    frame.output = frame.image.wrapping_add(pixel * frame.channels + frame.channel);
    frame.output_end = frame.output.wrapping_add(count * frame.channels);
    frame.pixel += count.min(left);
    Progress::Ready
}

impl Frame<'_> {
    /// Makes the patch of a pixel the source in `lane`. Returns the bytes of input after all that the kernel
    /// reads of it, or 0 if it is put together. That fails if there is no room for it.
    #[inline(never)]
    fn find(&mut self, [y, x]: [usize; 2], lane: usize) -> Option<usize> {
        let (patches, words) = (&self.patches, self.staging_words);
        let taps @ (clips, start) = patches.find(y, x);
        let slack = patches.input.len().wrapping_sub(start).checked_sub(self.reach);
        let (first, steps, slack) = match slack.filter(|_| patches.is_whole(clips)) {
            Some(slack) => (patches.input.as_ptr().wrapping_add(start), self.in_image, slack),
            None if words == 0 => return None,
            // SAFETY: the job has the whole image, and each lane has a patch of the scratch to itself.
            None => unsafe {
                let patch = self.staging.add(lane * words);
                fill_words(patch, words, u32::from(patches.zero_point as u8) * 0x0101_0101);
                patches.copy_taps(taps, patch.cast());
                (patch.cast_const().cast(), [self.length, 0], 0)
            },
        };
        self.sources[lane % 2] = first.wrapping_offset(-self.first_index);
        [self.run_steps[lane % 2], self.round_steps[lane % 2]] = steps;
        Some(slack)
    }
}

/// Sets `count` words to `word`, at 1.5 cycles each. A call of `memset` takes three times as long.
///
/// # Safety
///
/// So many are writable at `to`.
#[inline(always)]
unsafe fn fill_words(to: *mut i32, count: usize, word: u32) {
    // SAFETY: it writes eight words at a time, after entering its first turn at the rest.
    unsafe {
        core::arch::asm!(
            "and {rest}, {count}, #7",
            "adr {entry}, 3f + 1",
            "sub {entry}, {entry}, {rest}, lsl #2",
            "add {to}, {to}, {rest}, lsl #2",
            "bx {entry}",
            // `adr` needs the function to be aligned.
            ".p2align 2",
            "2:",
            "adds {to}, #32",
            // Each store takes 4 bytes of code, as the shift in the entry assumes.
            "4:",
            ".irp at, 32,28,24,20,16,12,8,4",
            "str {word}, [{to}, #-\\at]",
            check_code_size!("4b", "36 - \\at"),
            ".endr",
            "3:",
            check_code_size!("4b", "32"),
            "subs {count}, #8",
            "bcs 2b",
            to = inout(reg) to => _,
            count = inout(reg) count => _,
            word = in(reg) word,
            rest = out(reg) _,
            entry = out(reg) _,
            options(nostack),
        );
    }
}
