//! Copies a grid of elements between two buffers, with one check of bounds for the whole grid.
//!
//! On a Cortex-M, a check for each element or short row costs more than the copy. Rows of words
//! move eight at a time, which takes two `ldm` and two `stm`.

use crate::{Error, Result};

/// A loop: its count, and the step that it takes in the target and in the source.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub count: usize,
    pub steps: [isize; 2],
}

/// Copies between two buffers, at any number of starting offsets.
pub(crate) struct Grid<'a> {
    to: &'a mut [u8],
    from: &'a [u8],
    width: usize,
    /// Along a row, and from row to row. Steps are in bytes, and neither count is zero.
    axes: [Axis; 2],
    /// In each buffer, the least start that keeps the grid inside, and how many follow it.
    starts: [(usize, usize); 2],
}

/// Rows of at least this many bytes go to `memcpy`, where words have no loop of their own.
const SHORT_ROW: usize = 16;
/// A host's `memcpy` overtakes the loop over words from this many bytes on. Firmware's never does.
const LONG_ROW: usize = if cfg!(target_os = "none") { usize::MAX } else { 128 };

impl<'a> Grid<'a> {
    /// `width` is a power of two up to 16, and steps count elements. An empty grid is an error.
    #[inline]
    pub fn new(to: &'a mut [u8], from: &'a [u8], width: usize, axes: [Axis; 2]) -> Result<Self> {
        let addresses = to.as_ptr().addr() | from.as_ptr().addr();
        Error::InvalidArgument.unless(width.is_power_of_two() && width <= 16)?;
        Error::Misaligned.unless(addresses & (width - 1) & 3 == 0)?;
        let starts = |k: usize, bytes: usize| {
            let (mut least, mut spare) = (0, (bytes >> width.trailing_zeros()).checked_sub(1)?);
            for Axis { count, steps } in &axes {
                let reach = count.checked_sub(1)?.checked_mul(steps[k].unsigned_abs())?;
                spare = spare.checked_sub(reach)?;
                least += if steps[k] < 0 { reach } else { 0 };
            }
            Some((least, spare))
        };
        let (Some(a), Some(b)) = (starts(0, to.len()), starts(1, from.len())) else {
            return Err(Error::IndexOutOfRange);
        };
        let in_bytes = |Axis { count, steps: [a, b] }| Axis {
            count,
            steps: [a.wrapping_mul(width as isize), b.wrapping_mul(width as isize)],
        };
        Ok(Self { to, from, width, axes: [in_bytes(axes[0]), in_bytes(axes[1])], starts: [a, b] })
    }

    /// Copies the grid whose first element has these offsets in the target and in the source.
    #[inline]
    pub fn copy(&mut self, [to, from]: [usize; 2]) -> Result<()> {
        let inside = |start: usize, (least, spare)| start.wrapping_sub(least) <= spare;
        Error::IndexOutOfRange
            .unless(inside(to, self.starts[0]) && inside(from, self.starts[1]))?;
        let (width, [row, rows]) = (self.width, self.axes);
        let to = self.to.as_mut_ptr().wrapping_add(to * width);
        let from = self.from.as_ptr().wrapping_add(from * width);
        let is_dense = row.steps[0] == width as isize && row.steps[1] == width as isize;
        let bytes = row.count.wrapping_mul(width);
        // SAFETY: the check above puts every element of the grid inside its buffer, and the buffers
        // are disjoint, since one is borrowed mutably. `new` checked that elements are aligned as
        // the unit that moves them, and each branch covers exactly the grid's bytes.
        unsafe {
            if width == 1 && super::native_lanes::copy_bytes(to, from, &self.axes) {
                return Ok(());
            } else if is_dense && bytes >= if width < 4 { SHORT_ROW } else { LONG_ROW } {
                repeat(to, from, rows, |to, from| to.copy_from_nonoverlapping(from, bytes));
            } else if is_dense && width >= 4 {
                let (whole, rest) = (bytes / 32, bytes % 32 / 4);
                cover(strip::<[u32; 8]>, to, from, Axis { count: whole, steps: [32; 2] }, rows);
                let (to, from) = (to.wrapping_add(whole * 32), from.wrapping_add(whole * 32));
                cover(word_strip, to, from, Axis { count: rest, steps: [4; 2] }, rows);
            } else {
                let strip: Strip = match width {
                    1 => strip::<u8>,
                    2 => strip::<u16>,
                    4 => word_strip,
                    8 => strip::<[u32; 2]>,
                    _ => strip::<[u32; 4]>,
                };
                cover(strip, to, from, row, rows);
            }
        }
        Ok(())
    }
}

/// Copies one unit at each step of an axis.
///
/// # Safety
///
/// Every unit must be aligned, readable in the source and writable in the target.
type Strip = unsafe fn(*mut u8, *const u8, &Axis);

/// Covers a grid with strips: along the rows, or across them if they are too short to pay for one.
///
/// # Safety
///
/// That of [`Strip`], for every unit of the grid.
#[inline(always)]
pub(super) unsafe fn cover(strip: Strip, to: *mut u8, from: *const u8, row: Axis, rows: Axis) {
    let (along, across) = if row.count < rows.count.min(8) { (rows, row) } else { (row, rows) };
    // SAFETY: the caller vouches for the grid, which is the same whichever axis is the inner one.
    repeat(to, from, across, |to, from| unsafe { strip(to, from, &along) });
}

/// Calls `visit` at each step of `axis`.
#[inline(always)]
fn repeat(
    mut to: *mut u8,
    mut from: *const u8,
    Axis { count, steps }: Axis,
    mut visit: impl FnMut(*mut u8, *const u8),
) {
    for _ in 0..count {
        visit(to, from);
        (to, from) = (to.wrapping_offset(steps[0]), from.wrapping_offset(steps[1]));
    }
}

/// A [`Strip`] of units `U`.
#[inline(never)]
pub(super) unsafe fn strip<U: Copy>(to: *mut u8, from: *const u8, axis: &Axis) {
    // SAFETY: the caller vouches for each unit, and the two buffers are disjoint.
    repeat(to, from, *axis, |to, from| unsafe {
        to.cast::<U>().copy_from_nonoverlapping(from.cast(), 1);
    });
}

/// A [`Strip`] of words. It gathers four at a time into a dense target, as a transposition does.
#[inline(never)]
unsafe fn word_strip(to: *mut u8, from: *const u8, &Axis { count, steps }: &Axis) {
    let fours = if steps[0] == 4 { count / 4 } else { 0 };
    let gather = Axis { count: fours, steps: [16, steps[1].wrapping_mul(4)] };
    let after = |k: usize| gather.steps[k].wrapping_mul(fours as isize);
    let rest = Axis { count: count - 4 * fours, steps };
    // SAFETY: the two loops together visit the words that the caller vouches for.
    unsafe {
        repeat(to, from, gather, |to, from| {
            let word = |at: isize| from.offset(steps[1].wrapping_mul(at)).cast::<u32>().read();
            to.cast::<[u32; 4]>().write([word(0), word(1), word(2), word(3)]);
        });
        let (to, from) = (to.wrapping_offset(after(0)), from.wrapping_offset(after(1)));
        repeat(to, from, rest, |to, from| to.cast::<u32>().write(from.cast::<u32>().read()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Grids of every width and kind of row, at every kind of start: inside, or refused.
    #[test]
    fn a_grid_is_copied_exactly_or_not_at_all() {
        const LEN: isize = 400;
        let mut rng = fastrand::Rng::with_seed(7);
        let source: Vec<u32> = (0..4 * LEN).map(|_| rng.u32(..)).collect();
        let mut copied = 0;
        for _ in 0..4000 {
            let (width, len, rows) = (1 << rng.usize(..5), rng.isize(1..45), rng.isize(1..12));
            let steps = [[1, 1], [1, 1], [1, 3], [1, 0], [2, -1], [-1, 1]][rng.usize(..6)];
            let gaps = [(len * steps[0] + steps[0]) * [1, -1][rng.usize(..2)], rng.isize(-9..9)];
            let starts = [rng.isize(0..LEN + 9), rng.isize(0..LEN + 9)];
            let from = &bytemuck::cast_slice::<_, u8>(&source)[..LEN as usize * width];

            let (mut expected, mut fits) = (vec![0; from.len()], true);
            for (row, at) in (0..rows).flat_map(|row| (0..len).map(move |at| (row, at))) {
                let offsets = [0, 1].map(|k| starts[k] + row * gaps[k] + at * steps[k]);
                fits &= offsets.iter().all(|offset| (0..LEN).contains(offset));
                if fits {
                    let [a, b] = offsets.map(|offset| offset as usize * width);
                    expected[a..a + width].copy_from_slice(&from[b..b + width]);
                }
            }
            let mut target = vec![0u32; source.len()];
            let to = &mut bytemuck::cast_slice_mut(&mut target)[..from.len()];
            let axes = [(len, steps), (rows, gaps)];
            let axes = axes.map(|(count, steps)| Axis { count: count as usize, steps });
            let result = Grid::new(to, from, width, axes)
                .and_then(|mut grid| grid.copy(starts.map(|start| start as usize)));
            assert_eq!(result, Error::IndexOutOfRange.unless(fits));
            assert!(if fits { *to == *expected } else { to.iter().all(|&byte| byte == 0) });
            copied += usize::from(fits);
        }
        assert!(copied > 1000);
    }
}
