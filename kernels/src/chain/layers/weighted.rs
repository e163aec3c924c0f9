//! The layers that have weights.

use super::StoredConstants;
use crate::arch::{self, Loops, Native, scratch};
use crate::chain::format::LayerRecord;
use crate::chain::memory::Operands;
use crate::chain::step::Step;
use crate::layer::{
    Axis, BlockScaling, BlockedJob, BlockedShape, Convolution, ConvolutionJob, LinearJob, Measured,
    OverlappingJob, PairLayout, PairedJob, Travel, Window,
};
use crate::quantized::{self, TransposedAxis, TransposedConvolution};
use crate::{Error, Isa, Result};

/// The convolution that computes just the step's rows.
#[inline(always)]
pub(super) fn band(step: &Step, constants: &StoredConstants) -> Result<Convolution> {
    Ok(constants.shape(step.layer.window()?.band(step.rows()?)?.1))
}

/// What differs between the convolutions whose weights are not paired.
struct Plain {
    is_folded: bool,
    least_scratch: fn(&Convolution, Isa) -> usize,
    run: fn(&mut ConvolutionJob) -> Result<()>,
}

#[inline(always)]
fn plain(step: &mut Step, constants: &mut StoredConstants, kind: &Plain) -> Result<()> {
    let shape = &band(step, constants)?;
    let sizes = Measured::new(shape)?;
    // A copy stays in registers, and nothing reads on.
    let filter = &constants.clone().filter(sizes.depth()?, kind.is_folded)?;
    match step.operands(sizes.lengths(), |isa| Ok((kind.least_scratch)(shape, isa)))? {
        Some(Operands { input, output, scratch }) => {
            (kind.run)(&mut ConvolutionJob::measured(sizes, filter, input, output, scratch)?)
        }
        None => step.check_scales(filter),
    }
}

/// Firmware asks only for its own instruction set, and so links no other's sizes.
#[inline(always)]
fn own(isa: Isa) -> Isa {
    if cfg!(target_os = "none") { Isa::NATIVE } else { isa }
}

/// The pixels of a step that is run, if its layer is pointwise and the loops take it as one tile.
#[inline(always)]
fn one_tile(step: &Step) -> Option<usize> {
    let layer = step.layer;
    if !layer.is_pointwise() || layer.detail != 1 || step.findings.is_some() {
        return None;
    }
    let channels = [layer.input_channels as usize, layer.output_channels as usize];
    let scratch = 4 * usize::from(step.record.scratch_words);
    step.pixels().ok().filter(|&pixels| Native::is_one_tile(pixels, channels, scratch))
}

/// Such a step, as one row of pixels. Most of that shape is constant, which spares the arithmetic of windows.
#[inline(always)]
fn pointwise(step: &mut Step, constants: &StoredConstants, pixels: usize) -> Result<()> {
    let columns = Axis::checked(Travel { input: pixels, output: pixels, ..*Axis::SINGLE })?;
    let [input_channels, output_channels] =
        [step.layer.input_channels as usize, step.layer.output_channels as usize];
    let window = Window { rows: Axis::SINGLE, columns };
    let shape = &Convolution { window, input_channels, output_channels, groups: 1 };
    let sizes = Measured::new(shape)?;
    let filter = &constants.clone().filter(input_channels, true)?;
    let Some(it) = step.own_operands(sizes.lengths())? else { return Ok(()) };
    Native::convolve_one_tile(&mut ConvolutionJob::measured(
        sizes, filter, it.input, it.output, it.scratch,
    )?)
}

#[inline(always)]
pub(super) fn convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    const KIND: Plain = Plain {
        is_folded: true,
        least_scratch: |shape, isa| scratch::least_convolution(shape, own(isa)),
        run: Native::convolve,
    };
    if let Some(pixels) = one_tile(step) {
        return pointwise(step, constants, pixels);
    }
    plain(step, constants, &KIND)
}

#[inline(always)]
pub(super) fn column_convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    const KIND: Plain = Plain {
        is_folded: true,
        least_scratch: |shape, isa| scratch::least_column_convolution(shape, own(isa)),
        run: Native::convolve_by_columns,
    };
    plain(step, constants, &KIND)
}

#[inline(always)]
fn depthwise_by(
    run: fn(&mut ConvolutionJob) -> Result<()>,
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let least_scratch = |shape: &Convolution, isa| scratch::least_depthwise(shape, own(isa));
    Error::ShapeMismatch.unless(step.layer.detail as u32 == step.layer.input_channels)?;
    plain(step, constants, &Plain { is_folded: false, least_scratch, run })
}

#[inline(always)]
pub(super) fn depthwise(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    depthwise_by(Native::depthwise_tuned, step, constants)
}

/// As [`depthwise`], for any layer: also one whose steps may write over their input.
#[inline(always)]
pub(super) fn overlapping_depthwise(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    Error::ShapeMismatch.unless(step.layer.detail as u32 == step.layer.input_channels)?;
    let shape = &band(step, constants)?;
    let sizes = Measured::new(shape)?;
    let filter = &constants.clone().filter(sizes.depth()?, false)?;
    let distance = step.record.input.wrapping_sub(step.record.output) as usize;
    if step.layer.flags & LayerRecord::OVERLAPS_INPUT != 0
        && distance < sizes.lengths()[1]
        && let Some([lead, len]) = OverlappingJob::extent(sizes)
        && lead == distance
    {
        let least = |isa| Ok(scratch::least_overlapping_depthwise(shape, own(isa)));
        if let Some(it) = step.operands([0, len], least)? {
            return Native::depthwise_overlapping(&mut OverlappingJob::new(
                sizes, filter, it.output, it.scratch,
            )?);
        }
    } else {
        let least = |isa| Ok(scratch::least_depthwise(shape, own(isa)));
        if let Some(Operands { input, output, scratch }) = step.operands(sizes.lengths(), least)? {
            return Native::depthwise_tuned(&mut ConvolutionJob::measured(
                sizes, filter, input, output, scratch,
            )?);
        }
    }
    step.check_scales(filter)
}

/// Whether [`sliding_depthwise`] takes every band of a layer.
pub(super) fn slides<const STRIDE: usize>(
    layer: &LayerRecord,
    constants: &mut StoredConstants,
    isa: Isa,
) -> bool {
    let Ok(window @ Window { rows, .. }) = layer.window() else { return false };
    // No band lies wholly in the padding, or is an image of two rows, which has too little scratch.
    let has_rows = rows.padding.max(rows.padding_after()) <= 1 && rows.input > 2;
    let is_regular = layer.flags & LayerRecord::REGULAR != 0;
    let is_apart = layer.flags & LayerRecord::OVERLAPS_INPUT == 0;
    isa == Isa::Dsp
        && has_rows
        && is_apart
        && is_regular
        && scratch::sliding_stride(&constants.shape(window)) == Some(STRIDE)
}

#[inline(always)]
pub(super) fn sliding_depthwise<const STRIDE: usize>(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    depthwise_by(Native::depthwise_sliding::<STRIDE>, step, constants)
}

#[inline(always)]
pub(super) fn paired_convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let shape = &band(step, constants)?;
    let filter = &constants.filter(0, true)?;
    let weights = constants.pairs(&PairLayout::of(shape), shape.groups)?;
    let least = |_| Ok(scratch::least_paired_convolution(shape));
    match step.operands(shape.lengths(), least)? {
        Some(it) => arch::convolve_paired(&mut PairedJob::new(
            (shape, filter),
            weights,
            it.input,
            it.output,
            it.scratch,
        )?),
        None => {
            Error::InvalidQuantization.unless(filter.is_regular)?;
            shape.group_channels().and(step.check_scales(filter))
        }
    }
}

#[inline(always)]
fn in_blocks(
    scaling: BlockScaling,
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    let shape = &band(step, constants)?;
    let sizes = Measured::new(shape)?;
    let blocked = &BlockedShape::new(sizes)?;
    let filter = &constants.clone().blocks_of(blocked)?;
    let least = |isa| Ok(scratch::least_blocked_convolution(shape, isa));
    let Some(it) = step.operands(sizes.lengths(), least)? else { return Ok(()) };
    let job = &mut BlockedJob::new(blocked, filter, it.input, it.output, it.scratch)?;
    Native::convolve_blocked(job, scaling)
}

#[inline(always)]
pub(super) fn blocked_convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    in_blocks(BlockScaling::Regular, step, constants)
}

#[inline(always)]
pub(super) fn rectified_convolution(
    step: &mut Step,
    constants: &mut StoredConstants,
) -> Result<()> {
    in_blocks(BlockScaling::Rectified, step, constants)
}

#[inline(always)]
pub(super) fn shifted_convolution(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    in_blocks(BlockScaling::Shifted, step, constants)
}

#[inline(always)]
pub(super) fn transposed(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let [rows, columns] = step.layer.travels();
    let shape = &TransposedConvolution {
        rows: TransposedAxis::checked(rows)?.band(step.rows()?)?.1,
        columns: TransposedAxis::checked(columns)?,
        input_channels: step.layer.input_channels as usize,
        output_channels: step.layer.output_channels as usize,
    };
    let filter = &constants.filter(shape.depth(), false)?;
    Error::ShapeMismatch.unless(!filter.weights.is_empty())?;
    match step.operands(shape.lengths(), |isa| shape.scratch_bytes(isa))? {
        Some(it) => {
            let (input, scratch) = (it.input, bytemuck::must_cast_slice_mut(it.scratch));
            quantized::transposed_convolve(shape, filter, input, it.output, scratch)
        }
        None => step.check_scales(filter),
    }
}

/// The elements that the step's rows of a linear layer read and write.
#[inline(always)]
pub(super) fn row_lengths(step: &Step) -> Result<[usize; 2]> {
    let (rows, layer) = (step.pixels()?, step.layer);
    let [inputs, outputs] = [layer.input_channels as usize, layer.output_channels as usize];
    Error::ShapeMismatch.unless(inputs != 0 && outputs != 0)?;
    Ok([rows.saturating_mul(inputs), rows.saturating_mul(outputs)])
}

#[inline(always)]
pub(super) fn linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, lengths) = (&constants.linear(false)?, row_lengths(step)?);
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let job = LinearJob::new(layer, it.input, it.output, it.scratch)?;
    job.map_or(Ok(()), |mut job| Native::linear(&mut job))
}

#[inline(always)]
pub(super) fn paired_linear(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
    let (layer, lengths) = (&constants.linear(true)?, row_lengths(step)?);
    let weights = constants.pairs(&PairLayout::of_row(layer.inputs), 1)?;
    Error::InvalidQuantization
        .unless(layer.requantization.is_regular() && layer.weight_offset == 0)?;
    let Some(it) = step.own_operands(lengths)? else { return Ok(()) };
    let (mut input, mut output) = (it.input, it.output);
    while let (Some(row), Some(result)) =
        (input.split_off(..layer.inputs), output.split_off_mut(..layer.outputs))
    {
        arch::linear_paired(layer, weights, row, result)?;
    }
    Ok(())
}
