//! Brings the patches of three pixels, or of one, to where the loops read them.

use core::slice;

use super::native;
use crate::arguments::interleaved::Runs;
use crate::driver::patches::{Patches, copy_runs};
use crate::layer::Window;

/// A window reads no padding if it starts in the image, before this row and this column.
#[inline(always)]
pub(super) fn unpadded_starts(Window { rows, columns }: &Window) -> [usize; 2] {
    [
        (rows.input + 1).saturating_sub(rows.span()),
        (columns.input + 1).saturating_sub(columns.span()),
    ]
}

/// Goes through the pixels of one group, row by row.
pub(super) struct Stager<'a> {
    patches: &'a Patches<'a>,
    /// The words of a patch.
    words: usize,
    /// Room for three patches, or for the only one.
    staging: *mut i32,
    /// The bytes of a row of the window, and from one of those to the next in the image.
    run: usize,
    step: usize,
    /// A window that starts before this row and this column has no padding, and its rows are runs.
    inside: [usize; 2],
    /// The next pixel's row and column.
    next: [usize; 2],
}

impl<'a> Stager<'a> {
    #[inline(always)]
    pub fn new(patches: &'a Patches<'a>, words: usize, staging: *mut i32) -> Self {
        let (rows, columns) = (&patches.window.rows, &patches.window.columns);
        Self {
            patches,
            words,
            staging,
            run: columns.kernel * patches.channels,
            step: columns.input.wrapping_mul(patches.pixel_step).wrapping_mul(rows.dilation),
            inside: if patches.is_adjacent() { unpadded_starts(patches.window) } else { [0; 2] },
            next: [0; 2],
        }
    }

    /// The patches of the next `pixels`, from 1 to 3. Missing ones repeat the last. Each is one run,
    /// unless they are to be merged, which can take a window's rows from the image.
    ///
    /// # Safety
    ///
    /// There are so many pixels left, the input has every pixel, and the room is as its field says.
    #[inline(always)]
    pub unsafe fn stage(&mut self, pixels: usize) -> Runs {
        let (rows, columns) = (&self.patches.window.rows, &self.patches.window.columns);
        let is_merged = native::MERGES && pixels > 1;
        let by_rows = self.run.is_multiple_of(4) && (is_merged || rows.kernel == 1);
        let (words, count) = if by_rows { (self.run / 4, rows.kernel) } else { (self.words, 1) };
        let mut runs = Runs { starts: [core::ptr::null(); 3], words, steps: [0; 3], count };
        let mut last = (core::ptr::null(), 0);
        for lane in 0..3 {
            if lane < pixels {
                let ([y, x], own) =
                    (self.next, self.staging.wrapping_add(lane * self.words).cast());
                let (top, left) = (rows.position(y, 0), columns.position(x, 0));
                self.next = if x + 1 == columns.output { [y + 1, 0] } else { [y, x + 1] };
                // SAFETY: a window that is inside lies in the image, and `own` has room for a patch.
                last = unsafe {
                    if top < self.inside[0] && left < self.inside[1] {
                        let first = (top * columns.input + left) * self.patches.pixel_step;
                        let from = self.patches.input.as_ptr().add(first);
                        if by_rows {
                            (from, self.step)
                        } else {
                            copy_runs(from, own, self.run, rows.kernel, self.step, self.run);
                            (own.cast_const(), self.run)
                        }
                    } else {
                        let room = slice::from_raw_parts_mut(own, 4 * self.words);
                        (self.patches.gather(y, x, room).as_ptr(), self.run)
                    }
                };
            }
            (runs.starts[lane], runs.steps[lane]) = last;
        }
        runs
    }
}
