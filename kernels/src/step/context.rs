//! One step as its layer's function sees it, whether the step is being checked or run.

use core::ops::Range;

use super::constants::StoredConstants;
use super::memory::{Elements, Operands, Places};
use super::record::{LayerRecord, StepRecord};
use crate::layer::{
    Convolution, ConvolutionJob, Filter, Measured, Requantization, Window, product,
};
use crate::{Error, Isa, Result};

/// What a check has found so far.
pub(crate) struct Findings {
    isa: Isa,
    /// The most bytes that a step needs whose own scratch is too small.
    pub spare_scratch: usize,
    /// The constants before this word have been checked, which so happens once for each.
    checked: usize,
}

impl Findings {
    pub fn new(isa: Isa) -> Self {
        Self { isa, spare_scratch: 0, checked: 0 }
    }
}

pub(crate) struct Step<'s> {
    pub layer: &'s LayerRecord,
    pub record: &'s StepRecord,
    pub places: Places<'s>,
    pub spare: &'s mut [i32],
    /// Present in a check.
    pub findings: Option<&'s mut Findings>,
    /// [`band_window`], as a call that all layers with a window share.
    pub window_of: fn(&LayerRecord, &StepRecord) -> Result<Window>,
}

/// The rows that a step computes, which lie among its layer's.
#[inline(always)]
fn rows(layer: &LayerRecord, record: &StepRecord) -> Result<Range<usize>> {
    let first = usize::from(record.first_row);
    let end = first + usize::from(record.rows);
    Error::IndexOutOfRange.unless(first < end && end <= layer.rows[1].into())?;
    Ok(first..end)
}

/// The window that computes just those rows.
#[inline(always)]
pub(crate) fn band_window(layer: &LayerRecord, record: &StepRecord) -> Result<Window> {
    Ok(layer.window()?.band(rows(layer, record)?)?.1)
}

impl Step<'_> {
    /// The rows that it computes, which lie among its layer's.
    #[inline(always)]
    pub fn rows(&self) -> Result<Range<usize>> {
        rows(self.layer, self.record)
    }

    /// The pixels of its rows, in a layer without a window.
    #[inline(always)]
    pub fn pixels(&self) -> Result<usize> {
        self.rows().map(|rows| (rows.end - rows.start) * usize::from(self.layer.columns[1]))
    }

    /// The elements that it writes, likewise.
    #[inline(always)]
    pub fn outputs(&self) -> Result<usize> {
        product(self.pixels()?, self.layer.output_channels as usize)
    }

    /// The elements that its rows of a linear layer read and write.
    #[inline(always)]
    pub fn row_lengths(&self) -> Result<[usize; 2]> {
        let (rows, layer) = (self.pixels()?, self.layer);
        let [inputs, outputs] = [layer.input_channels as usize, layer.output_channels as usize];
        Error::ShapeMismatch.unless(inputs != 0 && outputs != 0)?;
        Ok([product(rows, inputs)?, product(rows, outputs)?])
    }

    /// The convolution that computes just its rows.
    #[inline(always)]
    pub fn band(&self) -> Result<Convolution> {
        Ok(self.layer.shape((self.window_of)(self.layer, self.record)?))
    }

    /// Runs or checks a convolution of this `shape`, whose weights are a byte each.
    #[inline(always)]
    pub fn convolve(
        &mut self,
        (shape, constants): (&Convolution, &StoredConstants),
        is_folded: bool,
        least_scratch: impl FnOnce(Isa) -> Result<usize>,
        run: impl FnOnce(&mut ConvolutionJob) -> Result<()>,
    ) -> Result<()> {
        let sizes = Measured::new(shape)?;
        // A copy stays in registers, and nothing reads on.
        let filter = &constants.clone().filter(sizes.depth()?, is_folded)?;
        match self.operands(sizes.lengths(), least_scratch)? {
            Some(it) => {
                run(&mut ConvolutionJob::new(sizes, filter, it.input, it.output, it.scratch)?)
            }
            None => self.check_scales(filter),
        }
    }

    /// Its operands, of these lengths; or in a check `None`, once they are known to fit. Only a check
    /// asks for the `least_scratch`, which fails for a shape that the kernel does not take.
    #[inline(always)]
    pub fn operands(
        &mut self,
        [input, output]: [usize; 2],
        least_scratch: impl FnOnce(Isa) -> Result<usize>,
    ) -> Result<Option<Operands<'_>>> {
        let operands = self.places.lend(input, output)?;
        if let Some(findings) = &mut self.findings {
            let least = least_scratch(findings.isa.planned())?;
            if least > 4 * usize::from(self.record.scratch_words) {
                findings.spare_scratch = findings.spare_scratch.max(least);
            }
            return Ok(None);
        }
        let mut operands = operands.ok_or(Error::BufferTooSmall)?;
        if self.spare.len() > operands.scratch.len() {
            operands.scratch = self.spare;
        }
        Ok(Some(operands))
    }

    /// Likewise with its own scratch, whatever its size.
    #[inline(always)]
    pub fn own_operands(&mut self, [input, output]: [usize; 2]) -> Result<Option<Operands<'_>>> {
        self.places.lend(input, output)
    }

    /// Likewise for an element-wise layer, whose second input has `second` elements.
    #[inline(always)]
    pub fn elements(&mut self, len: usize, second: usize) -> Result<Option<Elements<'_>>> {
        self.places.lend_pair([len, second, len])
    }

    /// In a check, refuses a shift that is out of range, and a scale that is not as regular as the
    /// layer says.
    #[inline(never)]
    pub fn check_scales(&mut self, filter: &Filter) -> Result<()> {
        let start = self.layer.constants as usize;
        let Some(findings) = self.findings.as_mut().filter(|it| start >= it.checked) else {
            return Ok(());
        };
        findings.checked = start + filter.shifts.len();
        filter.multipliers.iter().zip(filter.shifts).try_for_each(|(&multiplier, &shift)| {
            let scale = Requantization { multiplier, shift };
            Error::InvalidQuantization
                .unless(scale.is_regular() || !filter.is_regular)
                .and(scale.check())
        })
    }
}
