//! Brings the windows of a convolution into its columns, three pixels at a time.

use super::micro;
use crate::arguments::im2col::{Columns, Runs};
use crate::driver::patches::Patches;
use crate::layer::{Axis, Window};

/// Walks over the output pixels. A window that lies in the image whole is widened from there, and any
/// other is gathered first.
pub(super) struct Stage<'a> {
    patches: &'a Patches<'a>,
    /// A patch, in whole quads.
    staging: &'a mut [i8],
    /// The next pixel, or the end of the row before it.
    y: usize,
    x: usize,
    /// A window lies in the image whole if it starts above this row, and left of this column.
    ends: [usize; 2],
    /// It is then read in place if it also starts before this pixel.
    in_place_end: usize,
    /// How many windows of this row are read in place from the next one on, and where that one starts.
    ahead: usize,
    next: *const i8,
    in_place: Runs,
    gathered: Runs,
}

impl<'a> Stage<'a> {
    /// # Safety
    ///
    /// `patches` is as its type describes, and `staging` has as many quads as a patch reaches into.
    #[inline(always)]
    pub(super) unsafe fn new(patches: &'a Patches<'a>, staging: &'a mut [i8], offset: i32) -> Self {
        let Window { rows, columns } = patches.window;
        let length = columns.kernel * patches.channels;
        let below = columns.input.wrapping_mul(patches.pixel_step).wrapping_mul(rows.dilation);
        let in_place_end = if !patches.is_adjacent() && columns.kernel > 1 {
            0
        } else if length.is_multiple_of(4) {
            usize::MAX
        } else {
            // The last word that is read ends up to three bytes after the window.
            let reach = (rows.kernel - 1).wrapping_mul(below).wrapping_add(length + 2);
            patches.input.len().saturating_sub(reach) / patches.pixel_step.max(1)
        };
        let (gap, step) =
            (below.wrapping_sub(length), columns.stride.wrapping_mul(patches.pixel_step));
        let end = |axis: &Axis| (axis.input + 1).saturating_sub(axis.span());
        Self {
            in_place: Runs { offset, count: rows.kernel, length, gap, step },
            gathered: Runs { offset, count: 1, length: staging.len(), gap: 0, step: 0 },
            ends: [end(rows), end(columns)],
            in_place_end,
            patches,
            staging,
            ahead: 0,
            next: patches.input.as_ptr(),
            y: 0,
            x: 0,
        }
    }

    #[inline(always)]
    fn wrap(&mut self) {
        if self.x == self.patches.window.columns.output {
            (self.y, self.x) = (self.y + 1, 0);
        }
    }

    /// Goes back to the last pixel that was staged.
    #[inline(always)]
    pub(super) fn step_back(&mut self) {
        (self.x, self.ahead) = (self.x - 1, 0);
    }

    /// Finds the windows that are read in place from the next one on.
    #[inline(always)]
    fn look_ahead(&mut self) {
        self.wrap();
        let Window { rows, columns } = self.patches.window;
        let (top, left) = (rows.position(self.y, 0), columns.position(self.x, 0));
        if top < self.ends[0] {
            let row = top * columns.input;
            let end = self.in_place_end.saturating_sub(row).min(self.ends[1]);
            if left < end {
                let windows = (end - left - 1) / columns.stride.max(1) + 1;
                self.ahead = windows.min(columns.output - self.x);
                let start = (row + left) * self.patches.pixel_step;
                self.next = self.patches.input.as_ptr().wrapping_add(start);
            }
        }
    }

    /// The next pixel's patch, in whole quads.
    ///
    /// # Safety
    ///
    /// There is a next pixel. If `widen` is called again, none was ahead.
    #[inline(never)]
    pub(super) unsafe fn gather(&mut self) -> *const i8 {
        self.wrap();
        self.x += 1;
        // SAFETY: `new` has its contract.
        unsafe { self.patches.gather(self.y, self.x - 1, self.staging).as_ptr() }
    }

    /// Widens the patches of the next three pixels.
    ///
    /// # Safety
    ///
    /// There are three more, and `wide` has an element for each quad of a patch.
    #[inline(always)]
    pub(super) unsafe fn widen(&mut self, wide: &mut Columns) {
        let mut lane = 0;
        while lane < 3 {
            if self.ahead == 0 {
                self.look_ahead();
            }
            let (mut from, mut count, runs);
            (from, count) = (self.next, self.ahead.min(3 - lane));
            if count != 0 {
                self.next = from.wrapping_add(count.wrapping_mul(self.in_place.step));
                (self.ahead, self.x) = (self.ahead - count, self.x + count);
                runs = &self.in_place;
            } else {
                // SAFETY: there is a next pixel, and none is ahead.
                (from, count) = (unsafe { self.gather() }, 1);
                runs = &self.gathered;
            }
            // SAFETY: the runs lie in the image, with the three bytes after them unless they are whole
            // quads; or there is one, which is a whole patch. `count` lanes are left.
            unsafe {
                micro::widen(from, wide.as_mut_ptr().cast::<[i32; 2]>().add(lane), count, runs);
            }
            lane += count;
        }
    }
}
