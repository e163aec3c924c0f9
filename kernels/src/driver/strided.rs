//! Copies a grid of elements between two buffers, with one check of bounds for the whole grid.
//!
//! On a Cortex-M, a check for each element or short row costs more than the copy. A grid is covered
//! by up to three passes, each with the widest unit that the rest of a row still holds.

use super::patches::copy_runs;
use super::{Loops, Native};
pub(crate) use crate::arguments::strided::Axis;
use crate::arguments::strided::{Pass, each_unit, elements};
use crate::layer::product;
use crate::{Error, Result};

/// Dense rows of at least this many bytes go to `memcpy`, unless their elements are whole words.
const SHORT_ROW: usize = 16;
/// A host's `memcpy` overtakes the loops over words from this many bytes on. Firmware's never does.
const LONG_ROW: usize = if cfg!(target_os = "none") { usize::MAX } else { 256 };

/// Copies as many bytes as both have.
#[inline(always)]
pub(crate) fn copy_run(to: &mut [i8], from: &[i8]) {
    // SAFETY: both slices have so many bytes.
    unsafe {
        Native::move_bytes(to.as_mut_ptr().cast(), from.as_ptr().cast(), to.len().min(from.len()))
    }
}

/// Copies so many `rows` of `len` bytes, of which there are some. The `steps` from row to row are those of `to` and of
/// `from`.
#[inline(always)]
pub(crate) fn copy_rows(
    to: &mut [i8],
    from: &[i8],
    [rows, len]: [usize; 2],
    steps: [usize; 2],
) -> Result<()> {
    let last = rows.checked_sub(1).filter(|_| len != 0).ok_or(Error::ShapeMismatch)?;
    let holds = |bytes: usize, step| Ok(bytes.checked_sub(len) >= Some(product(last, step)?));
    Error::IndexOutOfRange.unless(holds(to.len(), steps[0])? && holds(from.len(), steps[1])?)?;
    // SAFETY: both slices hold the last row, and so all.
    unsafe { copy_runs(from.as_ptr(), to.as_mut_ptr(), len, rows, steps[1], steps[0]) };
    Ok(())
}

/// Copies between two buffers, at any number of starting offsets.
pub(crate) struct Grid<'a> {
    to: &'a mut [u8],
    from: &'a [u8],
    width: usize,
    /// Along a row, and from row to row.
    axes: [Axis; 2],
    /// In each buffer, the least start that keeps the grid inside, and how many follow it.
    starts: [(usize, usize); 2],
    /// Empty until a copy needs them.
    passes: heapless::Vec<Pass, 3>,
}

impl<'a> Grid<'a> {
    /// `width` is a power of two up to 16, and steps count elements. An empty grid is an error.
    #[inline(always)]
    pub fn new(to: &'a mut [u8], from: &'a [u8], width: usize, axes: [Axis; 2]) -> Result<Self> {
        let addresses = to.as_ptr().addr() | from.as_ptr().addr();
        Error::InvalidArgument.unless(width.is_power_of_two() && width <= 16)?;
        Error::Misaligned.unless(addresses & (width - 1) & 3 == 0)?;
        let allowed = |k: usize, bytes: usize| {
            let reach =
                |Axis { count, steps }| count.checked_sub(1)?.checked_mul(steps[k].unsigned_abs());
            let (along, across) = (reach(axes[0])?, reach(axes[1])?);
            let spare = (bytes / width).checked_sub(along)?.checked_sub(across)?.checked_sub(1)?;
            let backwards = |axis: Axis, reach| if axis.steps[k] < 0 { reach } else { 0 };
            Some((backwards(axes[0], along) + backwards(axes[1], across), spare))
        };
        let (Some(a), Some(b)) = (allowed(0, to.len()), allowed(1, from.len())) else {
            return Err(Error::IndexOutOfRange);
        };
        Ok(Self { to, from, width, axes, starts: [a, b], passes: heapless::Vec::new() })
    }

    /// Copies the grid whose first element has these offsets in the target and in the source.
    #[inline]
    pub fn copy(&mut self, [to, from]: [usize; 2]) -> Result<()> {
        let inside = |start: usize, (least, spare)| start.wrapping_sub(least) <= spare;
        Error::IndexOutOfRange
            .unless(inside(to, self.starts[0]) && inside(from, self.starts[1]))?;
        let to = self.to.as_mut_ptr().wrapping_add(to * self.width);
        let from = self.from.as_ptr().wrapping_add(from * self.width);
        // SAFETY: the check above puts every element of the grid inside its buffer, and a mutable
        // buffer overlaps no other.
        if self.width == 1 && unsafe { Native::copy_bytes(to, from, &self.axes) } {
            return Ok(());
        }
        if self.passes.is_empty() {
            plan(self.width, self.axes[0], self.axes[1], &mut self.passes);
        }
        for pass in &self.passes {
            // SAFETY: a pass covers only elements of the grid, and its unit needs no more alignment
            // than an element was found to have.
            unsafe { (pass.run)(to.offset(pass.offsets[0]), from.offset(pass.offsets[1]), pass) };
        }
        Ok(())
    }
}

#[inline(never)]
fn plan(width: usize, row: Axis, rows: Axis, passes: &mut heapless::Vec<Pass, 3>) {
    let in_bytes = |Axis { count, steps: [a, b] }| Axis {
        count,
        steps: [a.wrapping_mul(width as isize), b.wrapping_mul(width as isize)],
    };
    let mut add = |run, offsets, span, along: Axis| {
        if along.count > 0 {
            let _ = passes.push(Pass { offsets, span, ..Pass::new(run, along, in_bytes(rows)) });
        }
    };
    let (is_dense, bytes) = (row.steps[0] == 1 && row.steps[1] == 1, row.count.wrapping_mul(width));
    let units = |unit: usize, bytes: usize| Axis { count: bytes / unit, steps: [unit as isize; 2] };
    if is_dense && bytes >= if width < 4 { SHORT_ROW } else { LONG_ROW } {
        add(whole_rows as _, [0; 2], bytes as isize, units(1, 1));
    } else if is_dense && width >= 4 {
        add(words::<16> as _, [0; 2], 0, units(64, bytes));
        add(words::<8> as _, [bytes as isize & !63; 2], 0, units(32, bytes & 63));
        add(elements::<u32> as _, [bytes as isize & !31; 2], 0, units(4, bytes & 31));
    } else {
        let fours = if width == 4 && row.steps[0] == 1 { row.count / 4 } else { 0 };
        let Axis { count, steps } = in_bytes(row);
        let times = |count: usize| steps.map(|step| step.wrapping_mul(count as isize));
        add(gathered_words as _, [0; 2], steps[1], Axis { count: fours, steps: times(4) });
        let run = match width {
            1 => elements::<u8>,
            2 => elements::<u16>,
            4 => elements::<u32>,
            8 => elements::<[u32; 2]>,
            _ => elements::<[u32; 4]>,
        };
        add(run, times(4 * fours), 0, Axis { count: count - 4 * fours, steps });
    }
}

/// Units of `span` bytes. This and the loops below have the contract of [`Pass::run`].
unsafe fn whole_rows(to: *mut u8, from: *const u8, pass: &Pass) {
    // SAFETY: the caller vouches for each unit, and a mutable buffer overlaps no other.
    each_unit(to, from, pass, |(to, from)| unsafe {
        to.copy_from_nonoverlapping(from, pass.span as usize);
    });
}

/// Units of 8 or 16 words. The FPU's registers move either in two instructions.
unsafe fn words<const N: usize>(to: *mut u8, from: *const u8, pass: &Pass) {
    // SAFETY: as in `whole_rows`. Loads and stores of the FPU change no bit, even of a NaN.
    #[cfg(arm_fpu)]
    each_unit(to, from, pass, |(to, from)| unsafe {
        core::arch::asm!(
            "vldmia {from}, {{s0-s{last}}}",
            "vstmia {to}, {{s0-s{last}}}",
            from = in(reg) from, to = in(reg) to, last = const N - 1,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _,
            out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            options(nostack, preserves_flags),
        );
    });
    // SAFETY: the caller vouches for the same units.
    #[cfg(not(arm_fpu))]
    unsafe {
        elements::<[u32; N]>(to, from, pass);
    }
}

/// Units of four words that are neighbours in the target only, as in a transposition.
unsafe fn gathered_words(to: *mut u8, from: *const u8, pass: &Pass) {
    let span = pass.span;
    // SAFETY: as in `whole_rows`.
    each_unit(to, from, pass, |(to, from)| unsafe {
        let word = |at: isize| from.offset(span.wrapping_mul(at)).cast::<u32>().read();
        to.cast::<[u32; 4]>().write([word(0), word(1), word(2), word(3)]);
    });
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
