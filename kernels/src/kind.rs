//! The table of kernels. A *kernel* is one loop for one kind of layer, with its own form of constants.
//!
//! The host names a kernel for each layer of a chain, so the device chooses nothing, and firmware links
//! only what its models name. Every kernel gives the right bits on every core. Where it has no tuned
//! loop, it runs a general or a plain one.

/// Calls `$then!` with the rows of the table. The columns are:
///
/// - the variant of [`Kind`] and its stored number, which never changes;
/// - the name that tools print;
/// - its [`Class`], and the bytes of an element;
/// - the function in this crate's folder `kernel` that runs a step. The compiler's folder `kernel` has a
///   function at the same path, with all that the host knows of it.
#[macro_export]
#[doc(hidden)]
macro_rules! with_kernels {
    ($then:ident) => { $then! {
        Convolution = 0, "convolution", Convolution, 1, convolution::general;
        PairedConvolution = 1, "paired_convolution", Convolution, 1, legacy::paired_convolution;
        AnyDepthwise = 2, "any_depthwise", Convolution, 1, legacy::any_depthwise;
        Transposed = 3, "transposed_convolution", Transposed, 1, transposed::general;
        Linear = 4, "linear", Linear, 1, linear::general;
        PairedLinear = 5, "paired_linear", Linear, 1, legacy::paired_linear;
        AveragePool = 6, "average_pool", Unary, 1, pooling::average;
        MaxPool = 7, "max_pool", Unary, 1, pooling::maximum;
        GlobalAverage = 8, "global_average", Global, 1, pooling::global_average;
        GlobalMax = 9, "global_max", Global, 1, pooling::global_maximum;
        Add = 10, "add", Binary, 1, elementwise::add;
        Multiply = 11, "multiply", Binary, 1, elementwise::multiply;
        LookUp = 12, "look_up", Unary, 1, look_up::shared;
        Concatenate = 13, "concatenate", Unary, 1, movement::concatenate;
        Softmax = 14, "softmax", Unary, 1, softmax::computed::<true>;
        ColumnConvolution = 15, "column_convolution", Convolution, 1, convolution::by_columns;
        GlobalSum = 16, "global_sum", Global, 1, pooling::global_sum;
        WinogradConvolution = 17, "winograd_convolution", Convolution, 1, expanded::winograd;
        SpacedConvolution = 18, "spaced_convolution", Convolution, 1, expanded::spaced;
        FittedConvolution = 19, "fitted_convolution", Convolution, 1, expanded::fitted;
        AnyCrossedLinear = 20, "any_crossed_linear", Linear, 1, legacy::any_crossed_linear;
        Int4Convolution = 21, "int4_convolution", Convolution, 1, mixed::int4_convolution;
        Int16Convolution = 22, "int16_convolution", Convolution, 2, mixed::int16_convolution;
        Int16Depthwise = 23, "int16_depthwise_convolution", Convolution, 2, mixed::int16_depthwise;
        Int16Pool = 24, "int16_pool", Unary, 2, mixed::int16_pool;
        Int16GlobalPool = 25, "int16_global_pool", Global, 2, mixed::int16_global_pool;
        Int16Unary = 26, "int16_unary", Unary, 2, mixed::int16_unary;
        Int16Binary = 27, "int16_binary", Binary, 2, mixed::int16_binary;
        BlockedConvolution = 28, "blocked_convolution", Convolution, 1, blocked::regular;
        RectifiedConvolution = 29, "rectified_convolution", Convolution, 1, blocked::rectified;
        ShiftedConvolution = 30, "shifted_convolution", Convolution, 1, blocked::shifted;
        CrossedLinear = 31, "crossed_linear", Linear, 1, crossed::linear::<true>;
        ScaledCrossedLinear = 32, "scaled_crossed_linear", Linear, 1, crossed::linear::<false>;
        FittedAdd = 33, "fitted_add", Binary, 1, elementwise::fitted_add;
        SmallSoftmax = 34, "small_softmax", Unary, 1, softmax::computed::<false>;
        Depthwise = 35, "depthwise", Convolution, 1, depthwise::general;
        SlidingDepthwise = 36, "sliding_depthwise", Convolution, 1, depthwise::sliding::<1, false>;
        StridedDepthwise = 37, "strided_depthwise", Convolution, 1, depthwise::sliding::<2, false>;
        IrregularSlidingDepthwise = 38, "irregular_sliding_depthwise", Convolution, 1, depthwise::sliding::<1, true>;
        IrregularStridedDepthwise = 39, "irregular_strided_depthwise", Convolution, 1, depthwise::sliding::<2, true>;
        PixelDepthwise = 40, "pixel_depthwise", Convolution, 1, depthwise::by_pixels;
        PlaneDepthwise = 41, "plane_depthwise", Convolution, 1, depthwise::by_planes::<1>;
        TiledDepthwise = 42, "tiled_depthwise", Convolution, 1, depthwise::tiled;
        GatheredDepthwise = 43, "gathered_depthwise", Convolution, 1, depthwise::gathered;
        OverlappingDepthwise = 44, "overlapping_depthwise", Convolution, 1, depthwise::overlapping;
        PointwiseConvolution = 45, "pointwise_convolution", Convolution, 1, convolution::pointwise;
        PixelConvolution = 46, "pixel_convolution", Convolution, 1, convolution::by_pixels;
        StripConvolution = 47, "strip_convolution", Convolution, 1, convolution::by_strips;
        SpreadConvolution = 48, "spread_convolution", Convolution, 1, convolution::spread;
        IndirectConvolution = 49, "indirect_convolution", Convolution, 1, convolution::indirect;
        PlaneDepthwiseBy3 = 50, "plane_depthwise_by_3", Convolution, 1, depthwise::by_planes::<3>;
        PlaneDepthwiseBy4 = 51, "plane_depthwise_by_4", Convolution, 1, depthwise::by_planes::<4>;
        PlaneDepthwiseBy5 = 52, "plane_depthwise_by_5", Convolution, 1, depthwise::by_planes::<5>;
        Move = 53, "move", Unary, 1, movement::run;
        StridedCopy = 54, "strided_copy", Unary, 1, movement::strided;
        Pad = 55, "pad", Unary, 1, movement::pad;
        AddConstant = 56, "add_constant", Unary, 1, elementwise::add_constant;
        MultiplyConstant = 57, "multiply_constant", Unary, 1, elementwise::multiply_constant;
        Quantize = 58, "quantize", Unary, 4, conversion::quantize::<false>;
        QuantizeByDivision = 59, "quantize_by_division", Unary, 4, conversion::quantize::<true>;
        Dequantize = 60, "dequantize", Unary, 1, conversion::dequantize;
        FloatConvolution = 61, "float_convolution", Convolution, 4, float::convolution;
        FloatDepthwise = 62, "float_depthwise", Convolution, 4, float::depthwise;
        FloatAveragePool = 63, "float_average_pool", Unary, 4, float::pool::<false>;
        FloatMaxPool = 64, "float_max_pool", Unary, 4, float::pool::<true>;
        FloatGlobalAverage = 65, "float_global_average", Global, 4, float::global_pool::<false>;
        FloatGlobalMax = 66, "float_global_max", Global, 4, float::global_pool::<true>;
        FloatClamp = 67, "float_clamp", Unary, 4, float::clamp;
        FloatSigmoid = 68, "float_sigmoid", Unary, 4, float::saturating::<false>;
        FloatTanh = 69, "float_tanh", Unary, 4, float::saturating::<true>;
        FloatSoftmax = 70, "float_softmax", Unary, 4, float::softmax::<false>;
        FloatLogSoftmax = 71, "float_log_softmax", Unary, 4, float::softmax::<true>;
        FloatBinary = 72, "float_binary", Binary, 4, float::binary::<false>;
        FloatBinaryConstant = 73, "float_binary_constant", Unary, 4, float::binary::<true>;
        FloatLinear = 74, "float_linear", Linear, 4, float::linear;
        SvdfFeatures = 75, "svdf_features", Recurrent, 1, recurrent::svdf_features::<false>;
        CrossedSvdfFeatures = 76, "crossed_svdf_features", Recurrent, 1, recurrent::svdf_features::<true>;
        SvdfSums = 77, "svdf_sums", Recurrent, 1, recurrent::svdf_sums::<i8>;
        Int16SvdfSums = 78, "int16_svdf_sums", Recurrent, 1, recurrent::svdf_sums::<i16>;
        Lstm = 79, "lstm", Recurrent, 1, recurrent::lstm::<false>;
        CrossedLstm = 80, "crossed_lstm", Recurrent, 1, recurrent::lstm::<true>;
        Int16Lstm = 81, "int16_lstm", Recurrent, 1, recurrent::int16_lstm;
        FloatLstm = 82, "float_lstm", Recurrent, 4, recurrent::float_lstm;
        Requantize = 83, "requantize", Unary, 1, rescale::requantize;
        SoftmaxToInt16 = 84, "softmax_to_int16", Unary, 1, rescale::softmax_to_int16;
        DotLinear = 85, "dot_linear", Linear, 1, linear::by_dots;
        StoredSoftmax = 86, "stored_softmax", Unary, 1, softmax::stored;
        LoweredSoftmax = 87, "lowered_softmax", Unary, 1, softmax::lowered::<false>;
        LoweredLogSoftmax = 88, "lowered_log_softmax", Unary, 1, softmax::lowered::<true>;
        ChannelLookUp = 89, "channel_look_up", Unary, 1, look_up::by_channel;
        MoveRows = 90, "move_rows", Unary, 1, movement::rows;
        Extremum = 91, "extremum", Binary, 1, elementwise::extremum::<false>;
        ExtremumConstant = 92, "extremum_constant", Unary, 1, elementwise::extremum::<true>;
        Prelu = 93, "prelu", Unary, 1, elementwise::prelu;
        Bilinear = 94, "bilinear", Unary, 1, resize::bilinear;
        SignalDepthwise = 95, "signal_depthwise", Convolution, 1, signal::depthwise;
        SmallCopy = 96, "small_copy", Unary, 1, movement::small;
    } };
}

/// What a tool can know of a layer's operands and work without knowing its kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It has weights under a window, and its record's `detail` is its groups.
    Convolution,
    /// It has a weight for each input channel and each output channel.
    Linear,
    /// Each input pixel meets every weight.
    Transposed,
    /// It has one operand and no weights.
    Unary,
    /// It has two operands, of which the second may repeat.
    Binary,
    /// It reduces a whole image to one pixel, which its last step writes.
    Global,
    /// It has one row, with a column for each sequence of a batch, and its channels count bytes or floats. A
    /// second operand is its old state.
    Recurrent,
}

macro_rules! kinds {
    ($($kind:ident = $number:literal, $name:literal, $class:ident, $width:literal, $path:path;)*) => {
        /// A kernel, as a layer's record names it. `docs/format.md` has each one's constants.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Kind {
            $(#[doc = $name] $kind = $number,)*
        }

        impl Kind {
            /// Whether it only moves elements, of whatever type.
            pub const fn only_moves(self) -> bool {
                matches!(self, Self::Concatenate | Self::Move | Self::MoveRows | Self::SmallCopy | Self::StridedCopy | Self::Pad)
            }

            /// Whether it takes or gives quantized elements.
            pub const fn is_quantized(self) -> bool {
                matches!(self, Self::Quantize | Self::QuantizeByDivision) || !self.only_moves() && self.width() < 4
            }

            /// Every kind, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// An identifier, by which tools and symbols know it.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What its operands are.
            pub const fn class(self) -> Class {
                [$(Class::$class),*][self as usize]
            }

            /// The bytes of an element, unless [the record](crate::chain::LayerRecord::widths) says otherwise.
            pub(crate) const fn width(self) -> usize {
                [$($width),*][self as usize]
            }
        }

        const _: () = { $(assert!(Kind::ALL[$number] as u8 == $number);)* };
    };
}
with_kernels!(kinds);
