//! Feeds an elementwise loop of int8 whose second operand repeats, and whose operands may be its
//! output.

use crate::layer::Source;

/// A loop over its two operands, its output and their length, which is not zero.
///
/// The pointers lead to so many elements. An operand is the output or lies apart from it.
pub(crate) type Loop<'a> = &'a dyn Fn(*const i8, *const i8, *mut i8, usize);

/// A period of up to half this length is laid out several times, to pay for a loop's set-up.
const LONG_PERIOD: usize = 192;

impl Source<'_> {
    /// Where its elements are, if `output` is where those of the output are.
    #[inline(always)]
    pub(crate) fn start(self, output: *const i8) -> *const i8 {
        match self {
            Self::InPlace => output,
            Self::Slice(values) => values.as_ptr(),
        }
    }
}

/// Covers `output` with calls of `kernel`. `left` is as long as it, and `right` starts again.
#[inline(never)]
pub(crate) fn for_each(left: Source, right: Source, output: &mut [i8], kernel: Loop) {
    let length = output.len().min(left.len(output.len()));
    let mut buffer;
    let mut right = right;
    if let Source::Slice(period) = right
        && (1..=LONG_PERIOD / 2).contains(&period.len())
        && length >= 4 * LONG_PERIOD
    {
        buffer = [0; LONG_PERIOD];
        let copies = buffer.chunks_exact_mut(period.len());
        let filled =
            copies.map(|copy| copy.iter_mut().zip(period).for_each(|(a, b)| *a = *b)).count();
        right = Source::Slice(buffer.get(..filled * period.len()).unwrap_or(period));
    }
    let (output, period, mut done) = (output.as_mut_ptr(), right.len(length), 0);
    let (left, right) = (left.start(output), right.start(output));
    while done < length && period > 0 {
        let count = period.min(length - done);
        kernel(left.wrapping_add(done), right, output.wrapping_add(done), count);
        done += count;
    }
}
