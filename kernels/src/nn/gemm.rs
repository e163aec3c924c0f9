//! The `f32` matrix product behind convolution and `mm`.
//!
//! The left matrix is read where it lies, a row at a time. The right one is packed into a panel of
//! [`DEPTH`] by [`LANES`] on the stack, so it can be a convolution's patches and no scratch is needed.

use crate::index::advance;

const ON_DEVICE: bool = cfg!(target_os = "none");
/// Groups of four columns in a tile. A Cortex-M4 holds 16 sums, 4 columns and a weight in its 32
/// registers; a host holds 8 vectors of sums in its 16.
const GROUPS: usize = if ON_DEVICE { 1 } else { 2 };
/// Columns in a tile.
pub const LANES: usize = 4 * GROUPS;
/// Rows in a panel, which takes 1 KB of a device's stack.
pub const DEPTH: usize = if ON_DEVICE { 64 } else { 256 };

/// One row of a panel or of a tile.
pub type Lanes = [[f32; 4]; GROUPS];
pub const ZERO: Lanes = [[0.0; 4]; GROUPS];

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
    pub stride: isize,
    pub count: usize,
    pub len: usize,
    /// What each row's results start from; zero past its end.
    pub bias: &'a [f32],
    /// The distance in the output between the results of neighbouring rows.
    pub out_stride: isize,
}

/// `out = bias + rows * columns`, where the rows are not empty.
pub fn gemm(rows: &Rows<'_>, columns: &mut dyn Columns, out: &mut [f32]) {
    let (mut panel, mut offsets) = ([ZERO; DEPTH], [0; LANES]);
    let depth = rows.len.div_ceil(rows.len.div_ceil(DEPTH).max(1)).next_multiple_of(4).max(4);
    for first in (0..rows.len).step_by(depth) {
        let panel = &mut panel[..depth.min(rows.len - first).min(DEPTH)];
        columns.start(first, panel.len());
        while let width @ 1.. = columns.pack(panel, &mut offsets) {
            let offsets = &offsets[..width.min(LANES)];
            for top in (0..rows.count).step_by(4) {
                // A tile past the last row computes that row again, and drops the result.
                let row = |index: usize| {
                    let start =
                        advance(rows.offset, rows.stride, (top + index).min(rows.count - 1));
                    rows.data.get(start + first..).unwrap_or_default()
                };
                let mut sums = [ZERO; 4];
                tile([row(0), row(1), row(2), row(3)], panel, &mut sums);
                for (index, sums) in (top..rows.count).zip(&sums) {
                    let start = advance(0, rows.out_stride, index);
                    let bias = (first == 0).then(|| rows.bias.get(index).copied().unwrap_or(0.0));
                    store(sums, bias, start, offsets, out);
                }
            }
        }
    }
}

/// Writes `sums` on top of `bias`, or else of what is there.
#[inline(always)]
fn store(sums: &Lanes, bias: Option<f32>, start: usize, offsets: &[usize], out: &mut [f32]) {
    for (&sum, &offset) in sums.as_flattened().iter().zip(offsets) {
        if let Some(slot) = out.get_mut(start.wrapping_add(offset)) {
            *slot = bias.unwrap_or(*slot) + sum;
        }
    }
}

/// `sums += weight * values`, spelled out because firmware is built without loop unrolling.
#[inline(always)]
pub fn add_scaled(sums: &mut Lanes, weight: f32, values: &Lanes) {
    for ([a, b, c, d], [w, x, y, z]) in sums.iter_mut().zip(values) {
        (*a, *b, *c, *d) = (*a + weight * w, *b + weight * x, *c + weight * y, *d + weight * z);
    }
}

/// Four rows times the panel. On a Cortex-M4 it takes 2.6 instructions a MAC: a multiply and an
/// add are a cycle faster there than the fused instruction.
#[inline(never)]
fn tile(rows: [&[f32]; 4], panel: &[Lanes], out: &mut [Lanes; 4]) {
    let [Some(a), Some(b), Some(c), Some(d)] = [0, 1, 2, 3].map(|row| rows[row].get(..panel.len()))
    else {
        return;
    };
    let mut sums = [ZERO; 4];
    macro_rules! step {
        ($values:expr, $a:expr, $b:expr, $c:expr, $d:expr) => {
            add_scaled(&mut sums[0], $a, $values);
            add_scaled(&mut sums[1], $b, $values);
            add_scaled(&mut sums[2], $c, $values);
            add_scaled(&mut sums[3], $d, $values);
        };
    }
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let ((c, c_rest), (d, d_rest)) = (c.as_chunks::<4>(), d.as_chunks::<4>());
    let (fours, rest) = panel.as_chunks::<4>();
    for ((((values, a), b), c), d) in fours.iter().zip(a).zip(b).zip(c).zip(d) {
        step!(&values[0], a[0], b[0], c[0], d[0]);
        step!(&values[1], a[1], b[1], c[1], d[1]);
        step!(&values[2], a[2], b[2], c[2], d[2]);
        step!(&values[3], a[3], b[3], c[3], d[3]);
    }
    for ((((values, a), b), c), d) in rest.iter().zip(a_rest).zip(b_rest).zip(c_rest).zip(d_rest) {
        step!(values, *a, *b, *c, *d);
    }
    *out = sums;
}
