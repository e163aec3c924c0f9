//! The `f32` matrix product behind convolution and `mm`.
//!
//! The left matrix is read where it lies, a row at a time. The right one is packed into a panel of
//! [`DEPTH`] by [`LANES`] on the stack, so it can be a convolution's patches and no scratch is needed.

use crate::driver::float::{Band, LANES, Lanes, ZERO, add_scaled, tile};

/// Rows in a panel, which takes 1 KB of a device's stack.
pub const DEPTH: usize = if cfg!(target_os = "none") { 64 } else { 256 };

/// The right matrix, and where each of its columns' results go.
pub trait Columns {
    /// Goes back to the first column, for rows `first..first + len`.
    fn start(&mut self, first: usize, len: usize);

    /// Packs the next columns into `panel`, and gives their offsets in the output's first row.
    /// Returns how many there were, at most [`LANES`].
    fn pack(&mut self, panel: &mut [Lanes], offsets: &mut [usize; LANES]) -> usize;
}

/// The left matrix, with contiguous rows.
pub struct Rows<'a> {
    pub data: &'a [f32],
    pub offset: usize,
    pub stride: usize,
    pub count: usize,
    pub len: usize,
    /// What each row's results start from; zero if it is empty.
    pub bias: &'a [f32],
    /// The distance in the output between the results of neighbouring rows.
    pub out_stride: usize,
}

/// `out = bias + rows * columns`, where the rows are not empty.
#[inline(never)]
pub fn gemm(rows: &Rows<'_>, columns: &mut dyn Columns, out: &mut [f32]) {
    let (mut panel, mut offsets) = ([ZERO; DEPTH], [0; LANES]);
    let depth = rows.len.div_ceil(rows.len.div_ceil(DEPTH).max(1)).next_multiple_of(2).max(2);
    for first in (0..rows.len).step_by(depth) {
        let panel = &mut panel[..depth.min(rows.len - first).min(DEPTH)];
        columns.start(first, panel.len());
        while let width @ 1.. = columns.pack(panel, &mut offsets) {
            multiply(rows, first, panel, &offsets[..width.min(LANES)], out);
        }
    }
}

/// All rows, from their element `first` on, times one panel.
#[inline(never)]
fn multiply(rows: &Rows<'_>, first: usize, panel: &[Lanes], offsets: &[usize], out: &mut [f32]) {
    let Rows { data, stride, out_stride, count, .. } = *rows;
    let run = offsets
        .first()
        .filter(|_| offsets.len() == LANES && offsets.array_windows().all(|[a, b]| a + 1 == *b));
    let (mut start, mut target, mut biases) =
        (rows.offset + first, 0, rows.bias.as_chunks::<4>().0.iter());
    for _ in 0..count / 4 {
        let bias = (first == 0).then(|| biases.next().unwrap_or(&[0.0; 4]));
        match run {
            Some(offset) => {
                tile(data, (start, stride), panel, bias, out, (target + offset, out_stride))
            }
            None => {
                scattered(data, (start, stride), panel, bias, out, (target, out_stride), offsets)
            }
        }
        (start, target) = (start.wrapping_add(4 * stride), target.wrapping_add(4 * out_stride));
    }
    for row in count / 4 * 4..count {
        let bias = (first == 0).then(|| rows.bias.get(row).copied().unwrap_or(0.0));
        let mut sums = [bytemuck::must_cast([bias.unwrap_or(0.0); LANES])];
        if bias.is_none() {
            exchange(&mut sums, out, (target, 0), offsets, |sum, slot| *sum = *slot);
        }
        for (values, &weight) in panel.iter().zip(data.get(start..).unwrap_or_default()) {
            add_scaled(&mut sums[0], weight, values);
        }
        exchange(&mut sums, out, (target, 0), offsets, |sum, slot| *slot = *sum);
        (start, target) = (start.wrapping_add(stride), target.wrapping_add(out_stride));
    }
}

/// As [`tile`], where each row's results lie at `offsets` from its target.
#[inline(never)]
fn scattered(
    data: &[f32],
    rows: Band,
    panel: &[Lanes],
    bias: Option<&[f32; 4]>,
    out: &mut [f32],
    targets: Band,
    offsets: &[usize],
) {
    let mut sums = [ZERO; 4];
    if bias.is_none() {
        exchange(&mut sums, out, targets, offsets, |sum, slot| *sum = *slot);
    }
    tile(data, rows, panel, bias, sums.as_flattened_mut().as_flattened_mut(), (0, LANES));
    exchange(&mut sums, out, targets, offsets, |sum, slot| *slot = *sum);
}

/// Calls `copy` with each sum and its place in `out`.
#[inline(always)]
fn exchange<const N: usize>(
    sums: &mut [Lanes; N],
    out: &mut [f32],
    (target, stride): Band,
    offsets: &[usize],
    copy: impl Fn(&mut f32, &mut f32),
) {
    for (lane, offset) in (0..LANES).zip(offsets) {
        let mut row = |row: usize| {
            if let (Some(sums), Some(slot)) =
                (sums.get_mut(row), out.get_mut(target + offset + row * stride))
            {
                copy(&mut sums.as_flattened_mut()[lane], slot);
            }
        };
        row(0);
        row(1);
        row(2);
        row(3);
    }
}
