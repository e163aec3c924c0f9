//! A dense, grouped or depthwise convolution, for images of any size.

use bytemuck::{Pod, Zeroable};

use super::{fold, pack, size, take, take_bytes};
use crate::quantized::convolution::words;
use crate::quantized::{
    Axis, Convolution, ConvolutionJob, Filter, OutputRange, Window, convolve, depthwise,
};
use crate::{Error, Isa, Result, arch};

/// The start of a [`FoldedConvolution`]'s words. Pairs are for the rows and the columns.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    /// Not zero if images are contiguous NHWC tensors, and not PyTorch's channels-last ones.
    nhwc: i32,
    /// The sizes of the weights: `[O, H, W, I / groups]`, or `[1, H, W, O]` if it is depthwise.
    sizes: [i32; 4],
    stride: [i32; 2],
    dilation: [i32; 2],
    before: [i32; 2],
    after: [i32; 2],
    input_offset: i32,
    /// The output's zero point, minimum and maximum.
    output: [i32; 3],
}

/// All of a convolution but the size of its image.
///
/// In words: a header; for each output channel a bias, then multipliers, shifts and, unless it is
/// depthwise, folded biases; and the weights.
pub struct FoldedConvolution<'a, const DEPTHWISE: bool> {
    header: &'a Header,
    filter: Filter<'a>,
    /// Empty if it is depthwise.
    folded: &'a [i32],
}

impl<'a, const DEPTHWISE: bool> FoldedConvolution<'a, DEPTHWISE> {
    /// The words of a layer whose weights have these `sizes`. `geometry` is the stride, the dilation
    /// and the padding before and after, each for the rows and the columns.
    pub fn write(
        nhwc: bool,
        sizes: [i32; 4],
        geometry: [i32; 8],
        filter: &Filter,
    ) -> impl Iterator<Item = i32> {
        let Filter { weights, bias, multipliers, shifts, input_offset, output } = *filter;
        let output = output.to_array().map(i32::from);
        let [stride, dilation, before, after] = bytemuck::must_cast(geometry);
        let header = Header {
            nhwc: nhwc.into(),
            sizes,
            stride,
            dilation,
            before,
            after,
            input_offset,
            output,
        };
        let header: [i32; size_of::<Header>() / 4] = bytemuck::must_cast(header);
        let own =
            (0..shifts.len()).map(move |at| bias.and_then(|bias| bias.get(at)).map_or(0, |&b| b));
        let folded =
            fold(if DEPTHWISE { &[] } else { weights }, shifts.len(), bias, [input_offset, 0]);
        let scales = multipliers.iter().chain(shifts).copied();
        header.into_iter().chain(own).chain(scales).chain(folded).chain(pack(weights))
    }

    /// Reads a layer's words.
    #[inline(never)]
    pub fn read(words: &'a [i32]) -> Result<Self> {
        let (header, mut words) =
            words.split_first_chunk::<{ size_of::<Header>() / 4 }>().ok_or(Error::ShapeMismatch)?;
        let header: &Header = bytemuck::must_cast_ref(header);
        let (channels, [zero_point, min, max]) =
            (size(header.sizes[if DEPTHWISE { 3 } else { 0 }]), header.output);
        let (bias, multipliers) = (take(&mut words, channels)?, take(&mut words, channels)?);
        let shifts = take(&mut words, channels)?;
        let folded = take(&mut words, if DEPTHWISE { 0 } else { channels })?;
        let count = header.sizes.iter().fold(1, |count, &word| size(word).saturating_mul(count));
        let filter = Filter {
            weights: take_bytes(&mut words, count)?,
            bias: Some(bias),
            multipliers,
            shifts,
            input_offset: header.input_offset,
            output: OutputRange::new(zero_point, min, max)?,
        };
        Error::ShapeMismatch.unless(words.is_empty())?;
        Ok(Self { header, filter, folded })
    }

    /// Whether its images are contiguous NHWC tensors, and not PyTorch's channels-last ones.
    pub fn is_nhwc(&self) -> bool {
        self.header.nhwc != 0
    }

    /// The multiply-accumulates of one output element.
    pub fn depth(&self) -> usize {
        self.filter.weights.len().checked_div(self.filter.shifts.len()).unwrap_or(0)
    }

    /// Its shape on an image of this height, width and channels.
    #[inline(never)]
    pub fn shape(&self, [height, width, input_channels]: [usize; 3]) -> Result<Convolution> {
        let Header { sizes, stride, dilation, before, after, .. } = self.header;
        let axis = |k: usize, input| {
            let padding = [size(before[k]), size(after[k])];
            Axis::new(input, size(sizes[1 + k]), size(stride[k]), size(dilation[k]), padding)
        };
        let group_inputs = size(sizes[if DEPTHWISE { 0 } else { 3 }]);
        let groups = input_channels.checked_div(group_inputs).unwrap_or(0);
        Error::ShapeMismatch.unless(groups != 0 && groups * group_inputs == input_channels)?;
        Ok(Convolution {
            window: Window { rows: axis(0, height)?, columns: axis(1, width)? },
            input_channels,
            output_channels: self.filter.shifts.len(),
            groups,
        })
    }

    /// The bytes of scratch that [`run`](Self::run) needs on `isa`.
    pub fn scratch_bytes(shape: &Convolution, isa: Isa) -> usize {
        if DEPTHWISE { shape.depthwise_scratch_bytes(isa) } else { shape.scratch_bytes(isa) }
    }

    /// As [`convolve`] or [`depthwise`].
    #[inline(never)]
    pub fn run(
        &self,
        shape: &Convolution,
        input: &[i8],
        output: &mut [i8],
        scratch: &mut [u8],
    ) -> Result<()> {
        if DEPTHWISE {
            return depthwise(shape, &self.filter, input, output, scratch);
        } else if Isa::NATIVE != Isa::Helium {
            return convolve(shape, &self.filter, input, output, scratch);
        }
        // Helium's kernel pads with the job's zero point and folds only the filter's offset.
        let filter = Filter { bias: Some(self.folded), ..self.filter };
        let scratch = words(scratch, shape.scratch_bytes(Isa::NATIVE))?;
        shape.run(&filter, input, output, scratch, |job| {
            let filter = &Filter { input_offset: 0, ..*job.filter };
            let (output, scratch) = (&mut *job.output, &mut *job.scratch);
            arch::native::convolve(&mut ConvolutionJob { filter, output, scratch, ..*job });
        })
    }
}
