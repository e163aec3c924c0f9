//! The forms in which the head of a [block](super::BlockedFilter) stores a channel's scale.

use super::rectified::RectifiedScale;
use crate::layer::{OutputRange, Requantization};

/// How the sums of a block become outputs. Each way has a kind of layer and a loop of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum BlockScaling {
    /// Under a ReLU: the multiplier and the addend of a [`RectifiedScale`].
    Rectified,
    /// For [regular](Requantization::is_regular) scales: twice the multiplier, and one less than the
    /// right shift.
    Regular,
    /// For any scale: the multiplier, and a word whose two low bytes are one more than the left shift,
    /// and the right shift. The sums have to have room for the former.
    Shifted,
}

impl BlockScaling {
    /// The quickest comes first.
    pub const ALL: [Self; 3] = [Self::Rectified, Self::Regular, Self::Shifted];

    /// What is added to a channel's bias, and the two words of its scale. `None` if this way does not
    /// give the outputs of `scale` for every sum up to the magnitude `largest`, the bias included.
    pub fn encode(
        self,
        scale: Requantization,
        range: OutputRange,
        largest: u64,
    ) -> Option<(i32, [i32; 2])> {
        let Requantization { multiplier, shift } = scale;
        if !self.suits(scale, range, largest) {
            return None;
        }
        Some(match self {
            Self::Rectified => {
                let form = RectifiedScale::fit(scale, range.zero_point)?;
                (form.offset, [form.multiplier, form.addend])
            }
            Self::Regular => (0, [multiplier << 1, !shift]),
            Self::Shifted => (0, [multiplier, Self::shifts(shift)]),
        })
    }

    /// A quick test that [`encode`](Self::encode) starts with. After it, only a rare rectified scale fails.
    pub fn suits(self, scale: Requantization, range: OutputRange, largest: u64) -> bool {
        let limit = u64::from(RectifiedScale::LIMIT);
        scale.check().is_ok()
            && match self {
                Self::Rectified => {
                    range.min >= range.zero_point
                        && RectifiedScale::takes(scale)
                        && largest <= limit
                }
                Self::Regular => scale.is_regular(),
                Self::Shifted => largest <= limit >> scale.shift.max(0),
            }
    }

    /// The inverse of [`encode`](Self::encode), unless the words stand for no scale.
    pub fn decode(
        self,
        [first, second]: [i32; 2],
        zero_point: i8,
    ) -> Option<(i32, Requantization)> {
        let (scale, offset) = match self {
            Self::Rectified => RectifiedScale::unfit(first, second, zero_point)?,
            Self::Regular => (Self::regular([first, second]), 0),
            Self::Shifted => {
                let scale = Self::shifted([first, second]);
                Some((scale, 0)).filter(|_| second == Self::shifts(scale.shift))?
            }
        };
        Some((offset, scale))
    }

    /// The output for a `sum` that has the stored bias, in plain Rust.
    #[inline(always)]
    #[cfg(not(arm_dsp))]
    pub(crate) fn apply(self, sum: i32, words: [i32; 2], range: OutputRange) -> i8 {
        match self {
            Self::Rectified => {
                let output = RectifiedScale::apply(sum, words[0], words[1]);
                output.max(range.min.into()).min(range.max.into()) as i8
            }
            Self::Regular => range.narrow(Self::regular(words).apply(sum)),
            Self::Shifted => range.narrow(Self::shifted(words).apply(sum)),
        }
    }

    fn shifts(shift: i32) -> i32 {
        (shift.max(0) + 1) | (-shift).max(0) << 8
    }

    #[inline(always)]
    fn regular([doubled, shift]: [i32; 2]) -> Requantization {
        Requantization { multiplier: (doubled as u32 >> 1) as i32, shift: !shift }
    }

    #[inline(always)]
    fn shifted([multiplier, shifts]: [i32; 2]) -> Requantization {
        Requantization { multiplier, shift: (shifts & 0xff) - 1 - (shifts >> 8 & 0xff) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_that_is_stored_as_its_neighbour_keeps_its_outputs() {
        let scale = Requantization { multiplier: 1_384_484_736, shift: -7 };
        let range = OutputRange::new(-128, -128, 127).unwrap();
        let (offset, words) = BlockScaling::Rectified.encode(scale, range, 1 << 20).unwrap();
        for sum in -100..60_000 {
            let output = BlockScaling::Rectified.apply(sum + offset, words, range);
            assert_eq!(output, range.narrow(scale.apply(sum)), "{sum}");
        }
        assert_eq!(BlockScaling::Rectified.decode(words, -128).map(|it| it.0), Some(offset));
    }
}
