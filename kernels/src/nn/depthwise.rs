//! The tuned `f32` convolution whose filters each see one channel.
//!
//! Four filters run together, and share each tap's offset and its bounds checks.

use super::patches::{Job, Tap};

/// The most weights in a filter: 7 by 7 fits.
pub const MAX_TAPS: usize = 49;

/// A tap, and its weight in each of four filters.
type Weighted = (Tap, [f32; 4]);

/// Each filter has `len` weights, and each channel has `multiplier` filters.
#[inline(never)]
pub fn convolve(job: &Job<'_>, len: usize, multiplier: usize, out: &mut [f32]) {
    let Job { input: (data, input), weight: (weights, weight), bias, output, .. } = job;
    let mut taps = [Tap::default(); MAX_TAPS];
    let mut weighted = [(Tap::default(), [0.0; 4]); MAX_TAPS];
    let (taps, count) = (&mut taps[..len.min(MAX_TAPS)], weight.sizes[0]);
    job.find_taps(0, taps);
    for first in (0..count).step_by(4) {
        // Lanes past the last filter compute that one again.
        let filters = [0, 1, 2, 3].map(|lane| (first + lane).min(count - 1));
        let starts = filters.map(|filter| weight.at([filter, 0, 0, 0]));
        for (index, (tap, slot)) in taps.iter().zip(&mut weighted).enumerate() {
            let of = |lane: usize| weights.get(starts[lane] + index).copied().unwrap_or(0.0);
            *slot = (*tap, [of(0), of(1), of(2), of(3)]);
        }
        let row = Row {
            planes: filters.map(|filter| {
                data.get(input.at([0, filter / multiplier.max(1), 0, 0])..).unwrap_or_default()
            }),
            size: [input.sizes[2] as u32, input.sizes[3] as u32],
            interior: job.interior(),
            taps: &weighted[..taps.len()],
            bias: filters.map(|filter| bias.get(filter).copied().unwrap_or(0.0)),
            step: job.step(),
            targets: filters.map(|filter| output.strides[1] as usize * filter),
            outputs: (output.sizes[3], output.strides[3] as usize),
        };
        for n in 0..output.sizes[0] {
            for y in 0..output.sizes[2] {
                row.run(
                    job.corner(n, y),
                    out.get_mut(output.at([n, 0, y, 0])..).unwrap_or_default(),
                );
            }
        }
    }
}

/// What the rows of four filters' outputs have in common.
struct Row<'a> {
    planes: [&'a [f32]; 4],
    /// The input's height and width.
    size: [u32; 2],
    interior: [u32; 2],
    taps: &'a [Weighted],
    bias: [f32; 4],
    step: Tap,
    /// Where each filter's outputs start.
    targets: [usize; 4],
    /// How many outputs a row has, and how far apart.
    outputs: (usize, usize),
}

impl Row<'_> {
    #[inline(never)]
    fn run(&self, mut corner: Tap, out: &mut [f32]) {
        for x in 0..self.outputs.0 {
            let [p, q, r, s] = if corner.y < self.interior[0] && corner.x < self.interior[1] {
                self.window::<false>(corner)
            } else {
                self.window::<true>(corner)
            };
            let mut store = |lane: usize, sum| {
                if let Some(slot) = out.get_mut(self.targets[lane] + x * self.outputs.1) {
                    *slot = sum;
                }
            };
            store(0, p);
            store(1, q);
            store(2, r);
            store(3, s);
            corner = self.step.in_window(&corner);
        }
    }

    /// The four results of the window at `corner`. Only one that is `CLIPPED` touches the padding.
    #[inline(always)]
    fn window<const CLIPPED: bool>(&self, corner: Tap) -> [f32; 4] {
        let ([a, b, c, d], [height, width], [mut p, mut q, mut r, mut s]) =
            (self.planes, self.size, self.bias);
        // Later planes start later, so the last is the shortest.
        if let (Some(a), Some(b), Some(c)) = (a.get(..d.len()), b.get(..d.len()), c.get(..d.len()))
        {
            for (tap, weights) in self.taps {
                let Tap { offset, y, x } = tap.in_window(&corner);
                if (!CLIPPED || y < height && x < width) && offset < d.len() {
                    (p, q) = (p + a[offset] * weights[0], q + b[offset] * weights[1]);
                    (r, s) = (r + c[offset] * weights[2], s + d[offset] * weights[3]);
                }
            }
        }
        [p, q, r, s]
    }
}
