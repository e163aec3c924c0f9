//! Which taps of a window lie in the image rather than in its padding.

use super::Axis;

/// The taps that read the input: they follow each other.
#[derive(Clone, Copy)]
pub(crate) struct Clip {
    /// The taps before them.
    pub skipped: usize,
    /// How many there are.
    pub taps: usize,
    /// The input that the first reads, unless there is none.
    pub position: usize,
}

impl Axis {
    /// Clips a window of `taps` taps that starts where that of `output` does.
    pub(crate) fn clip(&self, output: usize, taps: usize) -> Clip {
        let start = output * self.stride;
        let mut bounds =
            [self.padding, self.padding + self.input].map(|at| at.saturating_sub(start));
        if self.dilation > 1 {
            bounds = [bounds[0].div_ceil(self.dilation), bounds[1].div_ceil(self.dilation)];
        }
        let (skipped, end) = (bounds[0].min(taps), bounds[1].min(taps));
        Clip { skipped, taps: end - skipped, position: self.position(output, skipped) }
    }

    /// The taps of `output`, and how many outputs from it on are known to have the same ones.
    pub(crate) fn run(&self, output: usize) -> (Clip, usize) {
        let clip = self.clip(output, self.kernel);
        if clip.taps < self.kernel {
            return (clip, 1);
        }
        let room = self.input - clip.position - self.span();
        (clip, (room / self.stride.max(1) + 1).min(self.output - output))
    }
}
