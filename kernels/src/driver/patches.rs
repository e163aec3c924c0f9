//! Gathers the input elements that one output pixel reads, in the order of the weights.

#[cfg(arm_dsp)]
pub(super) use crate::arch::dsp::copy_runs;
#[cfg(arm_helium)]
pub(super) use crate::arch::helium::interleaved::copy_runs;
use crate::layer::{Axis, Clip, ConvolutionParts, Window};

/// Copies `rows` runs of `length` bytes.
///
/// # Safety
///
/// All of them are readable at `from` and writable at `to`.
#[cfg(not(any(arm_dsp, arm_helium)))]
#[inline(always)]
pub(super) unsafe fn copy_runs(
    from: *const i8,
    to: *mut i8,
    length: usize,
    rows: usize,
    from_step: usize,
    to_step: usize,
) {
    for row in 0..rows {
        // SAFETY: this is one of the runs.
        unsafe { from.add(row * from_step).copy_to_nonoverlapping(to.add(row * to_step), length) };
    }
}

/// The taps of `output` that lie in the image. Most windows lie there whole.
#[inline(always)]
fn clip(axis: &Axis, output: usize) -> Clip {
    let position = axis.position(output, 0);
    match position < axis.input && position + axis.span() <= axis.input {
        true => Clip { skipped: 0, taps: axis.kernel, position },
        false => axis.clip(output, axis.kernel),
    }
}

/// The patches of one group of channels. `input` holds the group's channels of the window's every
/// pixel, and no count is zero.
pub(crate) struct Patches<'a> {
    pub window: &'a Window,
    /// From the group's first channel.
    pub input: &'a [i8],
    /// The channels of a whole pixel.
    pub pixel_step: usize,
    /// The channels of the group.
    pub channels: usize,
    /// The value of a padding element.
    pub zero_point: i8,
}

impl<'a> Patches<'a> {
    /// Those of group `index` of a job.
    #[inline(always)]
    pub(crate) fn of_group(job: &ConvolutionParts<'a>, index: usize) -> Self {
        Self {
            window: &job.shape.window,
            input: job.input.get(index * job.group_inputs..).unwrap_or_default(),
            pixel_step: job.shape.input_channels,
            channels: job.group_inputs,
            zero_point: job.filter.input_zero_point,
        }
    }

    /// Whether the taps of a row are one run: no other pixels or groups lie between them.
    #[inline(always)]
    pub(crate) fn is_adjacent(&self) -> bool {
        self.window.columns.dilation == 1 && self.channels == self.pixel_step
    }

    /// As [`gather`](Self::gather), or `None` if the input or `staging` is too short.
    pub(crate) fn checked_gather<'s>(
        &'s self,
        y: usize,
        x: usize,
        staging: &'s mut [i8],
    ) -> Option<&'s [i8]> {
        let Window { rows, columns } = self.window;
        let end = match rows.input.checked_mul(columns.input)?.checked_sub(1) {
            Some(last) => last.checked_mul(self.pixel_step)?.checked_add(self.channels)?,
            None => 0,
        };
        let depth = rows.kernel.checked_mul(columns.kernel)?.checked_mul(self.channels)?;
        // SAFETY: both lengths are checked first.
        (end <= self.input.len() && depth <= staging.len())
            .then(|| unsafe { self.gather(y, x, staging) })
    }

    /// The patch of the output at row `y` and column `x`, as long as `staging`. It is put together
    /// there unless it lies in the input as it is. What follows the last tap is anything.
    ///
    /// # Safety
    ///
    /// The fields are as the type describes, and `staging` has room for every tap.
    #[inline(never)]
    pub(crate) unsafe fn gather<'s>(
        &'s self,
        y: usize,
        x: usize,
        staging: &'s mut [i8],
    ) -> &'s [i8] {
        let (clips @ [_, across], first) = self.find(y, x);
        if !self.is_whole(clips) {
            staging.fill(self.zero_point);
        } else if self.run(across)[0] == staging.len() {
            // SAFETY: the one run lies in the image.
            return unsafe {
                core::slice::from_raw_parts(self.input.as_ptr().add(first), staging.len())
            };
        }
        // SAFETY: it has this function's contract.
        unsafe { self.copy_taps((clips, first), staging.as_mut_ptr()) };
        staging
    }

    /// The taps of an output that lie in the image, down and across, and where the first of them starts.
    #[inline(always)]
    pub(crate) fn find(&self, y: usize, x: usize) -> ([Clip; 2], usize) {
        let Window { rows, columns } = self.window;
        let clips @ [down, across] = [clip(rows, y), clip(columns, x)];
        let pixel = down.position.wrapping_mul(columns.input).wrapping_add(across.position);
        (clips, pixel.wrapping_mul(self.pixel_step))
    }

    /// Whether a patch with these taps has no padding.
    #[inline(always)]
    pub(crate) fn is_whole(&self, [down, across]: [Clip; 2]) -> bool {
        down.taps == self.window.rows.kernel && across.taps == self.window.columns.kernel
    }

    /// The length and the number of the runs in a row of a patch.
    #[inline(always)]
    fn run(&self, across: Clip) -> [usize; 2] {
        match self.is_adjacent() {
            true => [across.taps * self.channels, across.taps.min(1)],
            false => [self.channels, across.taps],
        }
    }

    /// Copies the taps that were [found](Self::find) to their places in `patch`, and leaves its padding.
    ///
    /// # Safety
    ///
    /// The fields are as the type describes, and `patch` has room for every tap.
    #[inline(always)]
    pub(crate) unsafe fn copy_taps(
        &self,
        ([down, across], first): ([Clip; 2], usize),
        patch: *mut i8,
    ) {
        let (Window { rows, columns }, channels) = (self.window, self.channels);
        let ([length, runs], row_length) = (self.run(across), columns.kernel * channels);
        let step = (columns.input * self.pixel_step).wrapping_mul(rows.dilation);
        let mut from = self.input.as_ptr().wrapping_add(first);
        let mut to = patch.wrapping_add(down.skipped * row_length + across.skipped * channels);
        for _ in (0..runs).take_while(|_| down.taps != 0) {
            // SAFETY: these taps lie in the image, and `patch` has room for all.
            unsafe { copy_runs(from, to, length, down.taps, step, row_length) };
            from = from.wrapping_add(columns.dilation.wrapping_mul(self.pixel_step));
            to = to.wrapping_add(channels);
        }
    }
}
