//! Writes the constants of a chain's layers as `docs/format.md` lays them out, without the compiler.

use bytemuck::cast_slice_mut;
use rushlight_kernels::kernel::blocked::{BlockScaling, RectifiedScale};
use rushlight_kernels::quantized::Requantization;

use crate::fence::{CAPACITY, Fences};

/// A layer's constants as they are gathered, in an unfenced buffer.
pub struct Words {
    buffer: &'static mut [i32],
    len: usize,
}

impl Words {
    pub fn new(fences: &mut Fences) -> Self {
        Self { buffer: fences.unfenced(|it| it.buffer(CAPACITY / 4, || 0)), len: 0 }
    }

    pub fn all(&self) -> &[i32] {
        &self.buffer[..self.len]
    }

    pub fn all_mut(&mut self) -> &mut [i32] {
        &mut self.buffer[..self.len]
    }

    pub fn take(&mut self, count: usize) -> &mut [i32] {
        self.len += count;
        &mut self.buffer[self.len - count..self.len]
    }

    pub fn extend(&mut self, words: impl IntoIterator<Item = i32>) {
        words.into_iter().for_each(|word| self.take(1)[0] = word);
    }

    pub fn bytes(&mut self, bytes: &[i8]) {
        cast_slice_mut(self.take(bytes.len().div_ceil(4)))[..bytes.len()].copy_from_slice(bytes);
    }

    /// The crossed weights of eight channels, given the `weight` of each for each input.
    pub fn crossed_block(&mut self, steps: usize, weight: impl Fn(usize, usize) -> i32) {
        for step in [steps - 1].into_iter().chain(0..steps - 1) {
            for pair in (0..8).step_by(2) {
                let halfword = |at| (256 * weight(pair + 1, at) + weight(pair, at) + 128) as i16;
                let halfwords = [0, 2, 1, 3].map(|at| halfword(4 * step + at));
                self.extend(bytemuck::cast::<_, [i32; 2]>(halfwords));
            }
        }
    }

    /// The bias, less the share of the input's zero point in each sum.
    pub fn folded_bias(
        &mut self,
        bias: Option<&[i32]>,
        weights: &[i8],
        depth: usize,
        zero_point: i32,
    ) {
        self.extend(weights.chunks(depth).enumerate().map(|(channel, weights)| {
            let sum: i32 = weights.iter().map(|&weight| i32::from(weight)).sum();
            bias.map_or(0, |bias| bias[channel]).wrapping_sub(zero_point * sum)
        }));
    }

    /// Turns the folded biases, the multipliers and the shifts, which are all that it holds, into what the
    /// heads of blocks have. `None` if a channel has no rectified form.
    pub fn scale_blocks(&mut self, scaling: BlockScaling, zero_point: i8) -> Option<()> {
        let channels = self.len / 3;
        for at in (0..channels).map(|channel| [0, 1, 2].map(|part| part * channels + channel)) {
            let [bias, multiplier, shift] = at.map(|at| self.buffer[at]);
            let stored = match scaling {
                BlockScaling::Regular => [bias, multiplier.wrapping_mul(2), -shift - 1],
                BlockScaling::Shifted if shift < 0 => [bias, multiplier, 1 - 256 * shift],
                BlockScaling::Shifted => [bias, multiplier, 1 + shift],
                BlockScaling::Rectified => {
                    let form =
                        RectifiedScale::fit(Requantization { multiplier, shift }, zero_point)?;
                    [bias + form.offset, multiplier, form.addend]
                }
            };
            at.into_iter().zip(stored).for_each(|(at, word)| self.buffer[at] = word);
        }
        Some(())
    }

    /// The heads and the blocks, for groups of `each` channels and runs of `run` weights. They take
    /// the place of the folded biases and of both words of the scales, which are all that it holds.
    pub fn blocks(&mut self, weights: &[i8], depth: usize, each: usize, run: usize) {
        let channels = self.len / 3;
        let firsts = (0..channels).filter(|channel| (channel % each).is_multiple_of(4));
        let blocks = firsts.map(|first| {
            let (start, end) = (first - first % each, first + (each - first % each).min(4));
            let low = start.max(end.saturating_sub(4));
            [low, low + 1, end - 2, end - 1]
        });
        for lanes in blocks.clone() {
            let [bias, first, second] =
                [0, 1, 2].map(|part| lanes.map(|channel| self.buffer[part * channels + channel]));
            for pair in bias.chunks(2) {
                self.extend([pair[0].wrapping_add(pair[1].wrapping_mul(256)), pair[1]]);
            }
            self.extend(first.into_iter().zip(second).flat_map(<[i32; 2]>::from));
        }
        for lanes in blocks {
            let block: &mut [i16] = cast_slice_mut(self.take(2 * depth / run * run_words(run)));
            block.fill(128);
            for (pair, at) in (0..depth).flat_map(|at| [(0, at), (1, at)]) {
                let [low, high] = [0, 1].map(|it| weights[lanes[2 * pair + it] * depth + at]);
                let place = halfword(run, at);
                block[place / 2 * 4 + 2 * pair + place % 2] += 256 * i16::from(high);
                block[place / 2 * 4 + 2 * pair + place % 2] += i16::from(low);
            }
        }
        self.extend([0]);
        self.buffer.copy_within(3 * channels..self.len, 0);
        self.len -= 3 * channels;
    }

    /// The exceptions and the pairs, for groups of `each` channels and runs of `run` weights.
    pub fn pairs(&mut self, weights: &[i8], depth: usize, each: usize, run: usize) {
        let firsts =
            (0..weights.len() / depth).filter(|channel| (channel % each).is_multiple_of(2));
        let firsts = firsts.map(|first| first - usize::from(first % each == each - 1));
        let both = |first: usize, at| [0, depth].map(|next| weights[first * depth + next + at]);
        let is_exception = |[low, high]: [i8; 2]| high == i8::MIN && low < 0;

        let count = self.len;
        self.extend([0]);
        for first in firsts.clone() {
            for at in (0..depth).filter(|&at| is_exception(both(first, at))) {
                self.extend([first as i32 + 1, halfword(run, at) as i32]);
            }
        }
        self.extend([i32::MAX, 0]);
        self.buffer[count] = (self.len - count) as i32 / 2;
        for first in firsts {
            let pair: &mut [i16] = cast_slice_mut(self.take(depth / run * run_words(run)));
            for at in 0..depth {
                let weights @ [low, high] = both(first, at);
                let high = i16::from(high) + i16::from(is_exception(weights));
                pair[halfword(run, at)] = 256 * high + i16::from(low);
            }
        }
    }
}

fn run_words(run: usize) -> usize {
    run / 4 * 2 + (run % 4).min(2)
}

/// Where a pair with runs of `run` weights has the weights for input `at`.
fn halfword(run: usize, at: usize) -> usize {
    2 * run_words(run) * (at / run) + at % run / 4 * 4 + [0, 2, 1, 3][at % run % 4]
}
