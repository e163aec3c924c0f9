//! The tuned `f32` convolution over one or two dimensions, in any dim order.
//!
//! A table gives each weight's offset from the corner of a window, so the inner loops do not know
//! the layout; and only windows that touch the padding check their taps.

use super::gemm::{Columns, DEPTH, Rows, gemm};
use super::image::Image;
use super::window::Slide;
use crate::driver::float::{LANES, Lanes};
use crate::index::advance;

/// One weight's place in a window.
#[derive(Clone, Copy, Default)]
pub struct Tap {
    pub offset: usize,
    pub y: u32,
    pub x: u32,
}

/// A convolution whose arguments are checked.
pub struct Job<'a> {
    pub input: (&'a [f32], Image),
    pub weight: (&'a [f32], Image),
    pub bias: &'a [f32],
    pub output: Image,
    pub slides: [Slide; 2],
    pub groups: usize,
}

impl Job<'_> {
    /// Each group as a product of its `filters`, of `len` weights each, with the patches.
    #[inline(never)]
    pub fn multiply(&self, len: usize, filters: usize, out: &mut [f32]) {
        let (input, weight) = (&self.input.1, &self.weight.1);
        let mut patches = Patches {
            job: self,
            interior: self.interior(),
            taps: [Tap::default(); DEPTH],
            starts: [0; 2],
            next: [0; 3],
            corner: Tap::default(),
            target: 0,
        };
        for group in 0..self.groups {
            patches.starts = [
                input.at([0, group * weight.sizes[1], 0, 0]),
                self.output.at([0, group * filters, 0, 0]),
            ];
            let rows = Rows {
                data: self.weight.0,
                offset: weight.at([group * filters, 0, 0, 0]),
                stride: weight.strides[0] as usize,
                count: filters,
                len,
                bias: self.bias.get(group * filters..).unwrap_or_default(),
                out_stride: self.output.strides[1] as usize,
            };
            gemm(&rows, &mut patches, out);
        }
    }

    /// The weight's channel, y and x dimensions, innermost in memory first.
    pub fn weight_order(&self) -> [usize; 3] {
        let (strides, mut order) = (&self.weight.1.strides, [3, 2, 1]);
        for turn in 0..3 {
            let first = turn % 2;
            if strides[order[first] % 4] > strides[order[first + 1] % 4] {
                order.swap(first, first + 1);
            }
        }
        order
    }

    /// The places of a filter's weights, from number `first` on.
    pub fn find_taps(&self, first: usize, taps: &mut [Tap]) {
        let Self { input: (_, input), weight: (_, weight), slides: [down, across], .. } = self;
        let order = self.weight_order();
        for (mut index, tap) in (first..).zip(taps) {
            let mut at = [0; 4];
            for dim in order {
                let size = weight.sizes[dim % 4].max(1);
                (at[dim % 4], index) = (index % size, index / size);
            }
            let (y, x) = (at[2] * down.dilation as usize, at[3] * across.dilation as usize);
            *tap = Tap {
                offset: advance(input.pixel(y, x), input.strides[1], at[1]),
                y: y as u32,
                x: x as u32,
            };
        }
    }

    /// The first tap of the first window of output row `y`, in batch `n`. Coordinates in the padding
    /// before the image wrap around.
    pub fn corner(&self, n: usize, y: usize) -> Tap {
        let ([down, across], input) = (&self.slides, &self.input.1);
        let (top, left) = (down.position(y, 0) as usize, across.position(0, 0) as usize);
        Tap {
            offset: advance(input.pixel(top, left), input.strides[0], n),
            y: top as u32,
            x: left as u32,
        }
    }

    /// A window lies wholly on the image if its corner is above and left of these coordinates.
    pub fn interior(&self) -> [u32; 2] {
        core::array::from_fn(|axis| {
            let reach = (self.weight.1.sizes[axis + 2] - 1) * self.slides[axis].dilation as usize;
            self.input.1.sizes[axis + 2].saturating_sub(reach) as u32
        })
    }

    /// From one window of a row to the next.
    pub fn step(&self) -> Tap {
        let x = self.slides[1].stride;
        Tap { offset: self.input.1.pixel(0, x as usize), y: 0, x }
    }
}

impl Tap {
    /// This tap, in the window whose corner is `corner`.
    #[inline(always)]
    pub fn in_window(&self, corner: &Self) -> Self {
        Self {
            offset: self.offset.wrapping_add(corner.offset),
            y: self.y.wrapping_add(corner.y),
            x: self.x.wrapping_add(corner.x),
        }
    }
}

/// The windows of one group, as the columns of a matrix.
struct Patches<'a> {
    job: &'a Job<'a>,
    interior: [u32; 2],
    taps: [Tap; DEPTH],
    /// Where the group starts in the input and in the output.
    starts: [usize; 2],
    /// The next output's batch, y and x; and, unless it starts a row, its window and its offset.
    next: [usize; 3],
    corner: Tap,
    target: usize,
}

impl Columns for Patches<'_> {
    fn start(&mut self, first: usize, len: usize) {
        self.job.find_taps(first, &mut self.taps[..len.min(DEPTH)]);
        self.next = [0; 3];
    }

    fn pack(&mut self, panel: &mut [Lanes], offsets: &mut [usize; LANES]) -> usize {
        let (job, output, step) = (self.job, &self.job.output, self.job.step());
        let (mut corners, mut count) = ([Tap::default(); LANES], 0);
        while let [n, y, x] = self.next
            && n < output.sizes[0]
            && count < LANES
        {
            if x == 0 {
                self.corner = job.corner(n, y);
                self.corner.offset = self.corner.offset.wrapping_add(self.starts[0]);
                self.target =
                    advance(self.starts[1], output.strides[0], n).wrapping_add(output.pixel(y, 0));
            }
            (corners[count], offsets[count], count) = (self.corner, self.target, count + 1);
            (self.corner, self.target) =
                (step.in_window(&self.corner), self.target.wrapping_add_signed(output.strides[3]));
            self.next = match (x + 1 < output.sizes[3], y + 1 < output.sizes[2]) {
                (true, _) => [n, y, x + 1],
                (false, true) => [n, y + 1, 0],
                (false, false) => [n + 1, 0, 0],
            };
        }
        if count > 0 {
            // A short last tile reads its first window again.
            let start = |lane: usize| corners[if lane < count { lane } else { 0 }].offset;
            gather(job.input.0, &self.taps, core::array::from_fn(start), panel);
        }
        let ([rows, columns], [.., height, width]) = (self.interior, job.input.1.sizes);
        for (lane, corner) in corners.iter().enumerate().take(count) {
            if corner.y >= rows || corner.x >= columns {
                clear_padding([height as u32, width as u32], &self.taps, *corner, lane, panel);
            }
        }
        count
    }
}

/// Fills each row of `panel` with what lies under one tap of the windows at `starts`. A tap in the
/// padding reads some other element.
#[inline(never)]
fn gather(data: &[f32], taps: &[Tap], starts: [usize; LANES], panel: &mut [Lanes]) {
    let is_run = starts.array_windows().all(|[a, b]| a.wrapping_add(1) == *b);
    let runs = if is_run { data.len().saturating_sub(LANES - 1) } else { 0 };
    for (values, tap) in panel.iter_mut().zip(taps) {
        let first = starts[0].wrapping_add(tap.offset);
        if first < runs
            && let Some(run) = data.get(first..).and_then(<[f32]>::first_chunk::<LANES>)
        {
            *values = bytemuck::must_cast(*run);
            continue;
        }
        for (four, starts) in values.iter_mut().zip(starts.as_chunks::<4>().0) {
            let mut read = |lane: usize| {
                if let Some(value) = data.get(starts[lane].wrapping_add(tap.offset)) {
                    four[lane] = *value;
                }
            };
            read(0);
            read(1);
            read(2);
            read(3);
        }
    }
}

/// Puts zero in one lane of `panel` for each tap of its window that misses the image.
#[inline(never)]
fn clear_padding(
    [height, width]: [u32; 2],
    taps: &[Tap],
    corner: Tap,
    lane: usize,
    panel: &mut [Lanes],
) {
    for (values, tap) in panel.iter_mut().zip(taps) {
        let Tap { y, x, .. } = tap.in_window(&corner);
        if y >= height || x >= width {
            values.as_flattened_mut()[lane % LANES] = 0.0;
        }
    }
}
