//! The test of each row of the table of kernels.

use fastrand::Rng;
use rushlight_kernels::Isa;
use rushlight_kernels::chain::Kind::{self, *};

use crate::fence::Fences;
use crate::{
    add, chain, crossed, elementwise, expanded, float_layers, mixed, recurrent, rescale, unpadded,
    weighted,
};

/// Draws one layer, and panics if the kernel gets it wrong.
type Test = fn(&mut Rng, &mut Fences, Kind);

/// Whether this core runs `kind` on a plain loop, or on a general one that has its own cases. Few are enough then.
pub fn falls_back(kind: Kind) -> bool {
    match kind {
        BlockedConvolution
        | RectifiedConvolution
        | ShiftedConvolution
        | WinogradConvolution
        | SpacedConvolution
        | FittedConvolution
        | PlaneDepthwise
        | PlaneDepthwiseBy3
        | PlaneDepthwiseBy4
        | PlaneDepthwiseBy5
        | PixelDepthwise
        | SlidingDepthwise
        | StridedDepthwise
        | IrregularSlidingDepthwise
        | IrregularStridedDepthwise
        | SignalDepthwise
        | CrossedLinear
        | ScaledCrossedLinear
        | CrossedSvdfFeatures
        | CrossedLstm => Isa::NATIVE != Isa::Dsp,
        ColumnConvolution | StripConvolution | SpreadConvolution | IndirectConvolution
        | PointwiseConvolution | PixelConvolution | GatheredDepthwise | OverlappingDepthwise => {
            Isa::NATIVE != Isa::Helium
        }
        TiledDepthwise => matches!(Isa::NATIVE, Isa::Dsp | Isa::Helium),
        FloatConvolution | FloatDepthwise | FloatLinear | FloatLstm => !cfg!(target_abi = "eabihf"),
        PairedConvolution | PairedLinear | AnyDepthwise => true,
        _ => false,
    }
}

/// The number of cases, and the test. The match has no default, so a new kernel needs a line here.
pub fn test_of(kind: Kind) -> Option<(u64, Test)> {
    Some(match kind {
        Convolution => (600, weighted::dense),
        BlockedConvolution | RectifiedConvolution | ShiftedConvolution => (350, weighted::dense),
        ColumnConvolution | StripConvolution | SpreadConvolution | IndirectConvolution => {
            (250, weighted::dense)
        }
        PointwiseConvolution | PixelConvolution | PairedConvolution => (150, weighted::dense),
        WinogradConvolution => (300, |random, fences, _| expanded::winograd(random, fences)),
        SpacedConvolution => (400, |random, fences, _| expanded::spaced(random, fences)),
        FittedConvolution => (400, |random, fences, _| expanded::fitted(random, fences)),
        Depthwise => (500, weighted::depthwise),
        PlaneDepthwise | PlaneDepthwiseBy3 | PlaneDepthwiseBy4 | PlaneDepthwiseBy5 => {
            (200, weighted::depthwise)
        }
        PixelDepthwise | TiledDepthwise | GatheredDepthwise => (250, weighted::depthwise),
        SlidingDepthwise | StridedDepthwise => (150, weighted::depthwise),
        IrregularSlidingDepthwise | IrregularStridedDepthwise => (100, weighted::depthwise),
        OverlappingDepthwise => (500, weighted::overlapping),
        AnyDepthwise => (200, weighted::overlapping),
        Linear => (300, weighted::linear),
        PairedLinear => (100, weighted::linear),
        CrossedLinear | ScaledCrossedLinear => (200, crossed::linear),
        AnyCrossedLinear => (40, crossed::linear),
        Int4Convolution => (300, |random, fences, _| mixed::int4(random, fences)),
        Int16Convolution | Int16Depthwise => (300, mixed::int16),
        GlobalAverage | GlobalMax => (100, chain::global_pool),
        FloatConvolution | FloatDepthwise | FloatLinear => (200, float_layers::weighted),
        SvdfFeatures | CrossedSvdfFeatures => (150, recurrent::svdf_features),
        SvdfSums | Int16SvdfSums => (150, recurrent::svdf_sums),
        Lstm | CrossedLstm | Int16Lstm => (100, recurrent::lstm),
        FloatLstm => (60, |random, fences, _| recurrent::float_lstm(random, fences)),
        DotLinear => (200, unpadded::dot_linear),
        SignalDepthwise => (300, unpadded::signal_depthwise),
        FittedAdd => (200, add::fitted),
        ChannelLookUp => (100, elementwise::look_up_by_channel),
        Requantize => (200, rescale::requantize),
        // These call what stock operators do, which `FUNCTIONS` tests.
        Transposed | GlobalSum | AveragePool | MaxPool | Add | Multiply | LookUp | Int16Binary
        | AddConstant | MultiplyConstant | StridedCopy | Quantize | QuantizeByDivision
        | Dequantize | MoveRows | SmallCopy | Extremum | ExtremumConstant | Bilinear => {
            return None;
        }
        // These are plain Rust on every core, and are tested on the host.
        Concatenate | Softmax | SmallSoftmax | Int16Pool | Int16GlobalPool | Int16Unary | Move
        | Pad | FloatAveragePool | FloatMaxPool | FloatGlobalAverage | FloatGlobalMax
        | FloatClamp | FloatSigmoid | FloatTanh | FloatSoftmax | FloatLogSoftmax | FloatBinary
        | FloatBinaryConstant | SoftmaxToInt16 | StoredSoftmax | LoweredSoftmax
        | LoweredLogSoftmax | Prelu => return None,
    })
}
