//! The tuned `f32` convolution over one or two dimensions, in any dim order.
//!
//! A table gives each weight's offset from the corner of a window, so the inner loops do not know
//! the layout; and only windows that touch the padding check their taps.

use super::gemm::{Columns, DEPTH, LANES, Lanes, Rows, ZERO, gemm};
use super::image::Image;
use super::window::Slide;
use crate::index::advance;

/// One weight's place in a window.
#[derive(Clone, Copy, Default)]
struct Tap {
    offset: usize,
    y: u32,
    x: u32,
}

/// A window's first tap. Coordinates in the padding before the image wrap around.
#[derive(Clone, Copy, Default)]
struct Corner {
    offset: usize,
    y: u32,
    x: u32,
    /// Whether no tap lies in the padding.
    inside: bool,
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

struct Patches<'a> {
    job: &'a Job<'a>,
    /// The weight's channel, y and x dimensions, innermost in memory first.
    order: [usize; 3],
    taps: [Tap; DEPTH],
    /// How far below the image's size a corner must be for its window to lie inside.
    inside: [u32; 2],
    /// Where the group starts in the input and in the output.
    starts: [usize; 2],
    /// The next output's batch, y and x.
    next: [usize; 3],
}

impl Job<'_> {
    /// Runs the convolution, unless its weights do not lie filter by filter.
    pub fn run(&self, out: &mut [f32]) -> Option<()> {
        let (input, weight) = (&self.input.1, &self.weight.1);
        let mut order = [3, 2, 1];
        for (a, b) in [(0, 1), (1, 2), (0, 1)] {
            if weight.strides[order[a] % 4] > weight.strides[order[b] % 4] {
                order.swap(a, b);
            }
        }
        let len = order.iter().try_fold(1, |len, &dim| {
            (weight.sizes[dim % 4] == 1 || weight.strides[dim % 4] == len as isize)
                .then(|| len * weight.sizes[dim % 4])
        })?;
        let mut inside = [0; 2];
        for (axis, (slide, inside)) in self.slides.iter().zip(&mut inside).enumerate() {
            // Coordinates in the padding must not wrap back into the image.
            i32::try_from(input.sizes[axis + 2] as i64 + slide.added()).ok()?;
            let reach = slide.position(0, weight.sizes[axis + 2] - 1) + i64::from(slide.padding[0]);
            *inside = (input.sizes[axis + 2] as i64 - reach).max(0) as u32;
        }

        let mut patches = Patches {
            job: self,
            order,
            taps: [Tap::default(); DEPTH],
            inside,
            starts: [0; 2],
            next: [0; 3],
        };
        let filters = weight.sizes[0].checked_div(self.groups)?;
        if weight.sizes[1] == 1 && filters < 4 && len <= DEPTH {
            patches.depthwise(len, filters, out);
            return Some(());
        }
        for group in 0..self.groups {
            patches.starts = [
                input.at([0, group * weight.sizes[1], 0, 0]),
                self.output.at([0, group * filters, 0, 0]),
            ];
            let rows = Rows {
                data: self.weight.0,
                offset: weight.at([group * filters, 0, 0, 0]),
                stride: weight.strides[0],
                count: filters,
                len,
                bias: self.bias.get(group * filters..).unwrap_or_default(),
                out_stride: self.output.strides[1],
            };
            gemm(&rows, &mut patches, out);
        }
        Some(())
    }
}

impl Patches<'_> {
    /// The next output's window, and its offset in the output.
    #[inline(always)]
    fn advance(&mut self) -> Option<(Corner, usize)> {
        let Job { input: (_, input), output, slides: [down, across], .. } = self.job;
        let [n, y, x] = self.next;
        if n == output.sizes[0] {
            return None;
        }
        self.next = match (x + 1 < output.sizes[3], y + 1 < output.sizes[2]) {
            (true, _) => [n, y, x + 1],
            (false, true) => [n, y + 1, 0],
            (false, false) => [n + 1, 0, 0],
        };
        let (top, left) = (down.position(y, 0) as isize, across.position(x, 0) as isize);
        let offset = advance(self.starts[0], input.strides[0], n)
            .wrapping_add(input.pixel(top as usize, left as usize));
        let inside = (top as u32) < self.inside[0] && (left as u32) < self.inside[1];
        let out = advance(self.starts[1], output.strides[0], n).wrapping_add(output.pixel(y, x));
        Some((Corner { offset, y: top as u32, x: left as u32, inside }, out))
    }

    /// Four channels at a time, which share each tap's offset and its bounds check.
    fn depthwise(&mut self, len: usize, multiplier: usize, out: &mut [f32]) {
        let Job { input: (data, input), weight: (weights, weight), bias, output, .. } = *self.job;
        let (channels, height, width) =
            (weight.sizes[0], input.sizes[2] as u32, input.sizes[3] as u32);
        let mut packed = [[0.0; 4]; DEPTH];
        self.start(0, len);
        for first in (0..channels).step_by(4) {
            let lanes = [0, 1, 2, 3].map(|lane| (first + lane).min(channels - 1));
            for (tap, packed) in packed.iter_mut().take(len).enumerate() {
                *packed = lanes.map(|channel| {
                    weights.get(weight.at([channel, 0, 0, 0]) + tap).copied().unwrap_or(0.0)
                });
            }
            let starts = lanes.map(|channel| input.at([0, channel / multiplier.max(1), 0, 0]));
            let planes = starts.map(|start| data.get(start..).unwrap_or_default());
            let shortest = planes.iter().map(|plane| plane.len()).min().unwrap_or(0);
            let planes = planes.map(|plane| plane.get(..shortest).unwrap_or_default());
            let (bias, targets) = (
                lanes.map(|channel| bias.get(channel).copied().unwrap_or(0.0)),
                lanes.map(|channel| output.at([0, channel, 0, 0])),
            );
            self.next = [0; 3];
            while let Some((corner, offset)) = self.advance() {
                let taps = self.taps.iter().zip(&packed).take(len);
                let sums = if corner.inside {
                    accumulate(&planes, corner.offset, taps, bias)
                } else {
                    accumulate(
                        &planes,
                        corner.offset,
                        taps.filter(|(tap, _)| corner.covers(tap, height, width)),
                        bias,
                    )
                };
                for (sum, target) in sums.into_iter().zip(&targets) {
                    if let Some(slot) = out.get_mut(target.wrapping_add(offset)) {
                        *slot = sum;
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn accumulate<'a>(
    planes: &[&[f32]; 4],
    corner: usize,
    taps: impl Iterator<Item = (&'a Tap, &'a [f32; 4])>,
    mut sums: [f32; 4],
) -> [f32; 4] {
    let len = planes[0].len();
    let (a, Some(b), Some(c), Some(d)) =
        (planes[0], planes[1].get(..len), planes[2].get(..len), planes[3].get(..len))
    else {
        return sums;
    };
    for (tap, weights) in taps {
        let at = corner.wrapping_add(tap.offset);
        if at < len {
            sums = [
                sums[0] + a[at] * weights[0],
                sums[1] + b[at] * weights[1],
                sums[2] + c[at] * weights[2],
                sums[3] + d[at] * weights[3],
            ];
        }
    }
    sums
}

impl Corner {
    /// Whether `tap` lies in the image rather than its padding.
    #[inline(always)]
    fn covers(&self, tap: &Tap, height: u32, width: u32) -> bool {
        self.y.wrapping_add(tap.y) < height && self.x.wrapping_add(tap.x) < width
    }
}

impl Columns for Patches<'_> {
    fn start(&mut self, first: usize, len: usize) {
        let Job { input: (_, input), weight: (_, weight), slides: [down, across], .. } = self.job;
        for (mut index, tap) in (first..first + len).zip(&mut self.taps) {
            let mut at = [0; 4];
            for dim in self.order.map(|dim| dim % 4) {
                let size = weight.sizes[dim].max(1);
                (at[dim], index) = (index % size, index / size);
            }
            let (y, x) = (at[2] * down.dilation as usize, at[3] * across.dilation as usize);
            *tap = Tap {
                offset: advance(input.pixel(y, x), input.strides[1], at[1]),
                y: y as u32,
                x: x as u32,
            };
        }
        self.next = [0; 3];
    }

    fn pack(&mut self, panel: &mut [Lanes], offsets: &mut [usize; LANES]) -> usize {
        let mut corners = [Corner::default(); LANES];
        let (mut count, mut adjacent) = (0, true);
        while count < LANES {
            let Some((corner, offset)) = self.advance() else { break };
            (corners[count], offsets[count]) = (corner, offset);
            adjacent &= corner.inside && corner.offset == corners[0].offset.wrapping_add(count);
            count += 1;
        }
        let (data, input) = &self.job.input;
        if adjacent && count == LANES {
            for (values, tap) in panel.iter_mut().zip(&self.taps) {
                let run = data
                    .get(corners[0].offset.wrapping_add(tap.offset)..)
                    .and_then(<[f32]>::first_chunk::<LANES>);
                *values = run.map_or(ZERO, |run| bytemuck::must_cast(*run));
            }
            return count;
        }
        let (height, width) = (input.sizes[2] as u32, input.sizes[3] as u32);
        for (lane, corner) in corners.iter().enumerate().take(count) {
            let read = |tap: &Tap| {
                data.get(corner.offset.wrapping_add(tap.offset)).copied().unwrap_or(0.0)
            };
            let slots = panel
                .iter_mut()
                .map(|values| &mut values.as_flattened_mut()[lane % LANES])
                .zip(&self.taps);
            if corner.inside {
                slots.for_each(|(slot, tap)| *slot = read(tap));
            } else {
                slots.for_each(|(slot, tap)| {
                    *slot = if corner.covers(tap, height, width) { read(tap) } else { 0.0 }
                });
            }
        }
        count
    }
}
