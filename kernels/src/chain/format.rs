//! The stored form of a chain, `rushlight::chain.v1`. `docs/format.md` gives every field.
//!
//! ```text
//! table:     | Header | LayerRecord ... | StepRecord or MoveRecord ... |
//! constants: | one layer's bias, scales and weights | the next one's | ...
//! ```
//!
//! It says what each layer is, and never how a loop tiles it. Nothing here may change: a new layout
//! is a new [`Kind`].

use bytemuck::{Pod, Zeroable};

use crate::layer::{Axis, BlockScaling, OutputRange, Travel, Window};
use crate::quantized::TransposedAxis;
use crate::{Isa, Result};

/// The start of a table. Only `layers` matters to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The number of [`LayerRecord`]s.
    pub layers: u32,
    /// The [code](Self::isa_code) of the instruction set that it was laid out for.
    pub isa: u32,
    /// What the optimizer aimed for: 0 for its default, 1 for speed at any size of file, 2 for RAM.
    pub goal: u32,
    /// The optimizer's budget of RAM in bytes, or 0.
    pub ram_budget: u32,
}

impl Header {
    /// How `isa` is stored.
    pub const fn isa_code(isa: Isa) -> u32 {
        match isa {
            Isa::Portable => 0,
            Isa::Dsp => 1,
            Isa::Helium => 2,
            Isa::Armv6m => 3,
            Isa::Armv7m => 4,
            Isa::Rv32 => 5,
            Isa::Rv32Vector => 6,
        }
    }
}

/// What a layer computes. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    /// Dense or grouped, with a folded bias.
    Convolution = 0,
    /// The same, with [paired weights](crate::layer::PairedWeights).
    PairedConvolution = 1,
    /// Each input channel on its own.
    Depthwise = 2,
    /// A transposed convolution, with a bias that is not folded.
    Transposed = 3,
    /// One scale for all outputs, and a folded bias.
    Linear = 4,
    /// The same, with paired weights.
    PairedLinear = 5,
    /// The mean of each window, without its padding.
    AveragePool = 6,
    /// The largest of each window.
    MaxPool = 7,
    /// The mean of each channel. A step adds some input rows to a running sum.
    GlobalAverage = 8,
    /// The largest of each channel, likewise.
    GlobalMax = 9,
    /// The sum of two operands.
    Add = 10,
    /// The product of two operands.
    Multiply = 11,
    /// A table of 256 entries.
    LookUp = 12,
    /// One piece of a concatenation of channels.
    Concatenate = 13,
    /// Over the channels of each pixel.
    Softmax = 14,
    /// A convolution whose weights go down each column of the window first. Windows then overlap
    /// along a row of outputs, which suits Helium in bands of few rows.
    ColumnConvolution = 15,
    /// As [`GlobalAverage`](Self::GlobalAverage), with each sum scaled and not divided.
    GlobalSum = 16,
    /// A 3x3 convolution whose weights are [`Expansion::Winograd`](crate::layer::Expansion::Winograd).
    WinogradConvolution = 17,
    /// A convolution whose weights are [`Expansion::Spaced`](crate::layer::Expansion::Spaced).
    SpacedConvolution = 18,
    /// A convolution whose weights are [`Expansion::Fitted`](crate::layer::Expansion::Fitted).
    FittedConvolution = 19,
    /// A linear layer whose weights are [`Crossed`](crate::layer::Crossed).
    CrossedLinear = 20,
    /// A dense or grouped convolution of int8 with int4 weights, as [`mixed`](super::mixed) reads it.
    Int4Convolution = 21,
    /// The same of int16 with int8 weights.
    Int16Convolution = 22,
    /// Each channel of int16 on its own.
    Int16Depthwise = 23,
    /// The mean, the largest or the scaled sum of each window of int16.
    Int16Pool = 24,
    /// The same of each whole channel.
    Int16GlobalPool = 25,
    /// A function of one int16, or a conversion from or to int8.
    Int16Unary = 26,
    /// A function of two int16.
    Int16Binary = 27,
    /// A convolution whose constants are [in blocks](crate::layer::BlockedFilter) of four channels.
    BlockedConvolution = 28,
    /// The same under a ReLU, with [rectified](BlockScaling::Rectified) scales.
    RectifiedConvolution = 29,
    /// The same with [any](BlockScaling::Shifted) scales.
    ShiftedConvolution = 30,
}

impl Kind {
    /// Every kind, in the order of their numbers, with its name.
    pub const ALL: [(Self, &'static str); 31] = [
        (Self::Convolution, "convolution"),
        (Self::PairedConvolution, "paired_convolution"),
        (Self::Depthwise, "depthwise"),
        (Self::Transposed, "transposed_convolution"),
        (Self::Linear, "linear"),
        (Self::PairedLinear, "paired_linear"),
        (Self::AveragePool, "average_pool"),
        (Self::MaxPool, "max_pool"),
        (Self::GlobalAverage, "global_average"),
        (Self::GlobalMax, "global_max"),
        (Self::Add, "add"),
        (Self::Multiply, "multiply"),
        (Self::LookUp, "look_up"),
        (Self::Concatenate, "concatenate"),
        (Self::Softmax, "softmax"),
        (Self::ColumnConvolution, "column_convolution"),
        (Self::GlobalSum, "global_sum"),
        (Self::WinogradConvolution, "winograd_convolution"),
        (Self::SpacedConvolution, "spaced_convolution"),
        (Self::FittedConvolution, "fitted_convolution"),
        (Self::CrossedLinear, "crossed_linear"),
        (Self::Int4Convolution, "int4_convolution"),
        (Self::Int16Convolution, "int16_convolution"),
        (Self::Int16Depthwise, "int16_depthwise_convolution"),
        (Self::Int16Pool, "int16_pool"),
        (Self::Int16GlobalPool, "int16_global_pool"),
        (Self::Int16Unary, "int16_unary"),
        (Self::Int16Binary, "int16_binary"),
        (Self::BlockedConvolution, "blocked_convolution"),
        (Self::RectifiedConvolution, "rectified_convolution"),
        (Self::ShiftedConvolution, "shifted_convolution"),
    ];

    /// The kind of a convolution in blocks.
    pub fn in_blocks(scaling: BlockScaling) -> Self {
        match scaling {
            BlockScaling::Rectified => Self::RectifiedConvolution,
            BlockScaling::Regular => Self::BlockedConvolution,
            BlockScaling::Shifted => Self::ShiftedConvolution,
        }
    }

    /// The form of its scales, if it is a convolution in blocks.
    pub fn block_scaling(self) -> Option<BlockScaling> {
        BlockScaling::ALL.into_iter().find(|&scaling| Self::in_blocks(scaling) == self)
    }
}

/// The detail of a layer of the kind [`Int16Unary`](Kind::Int16Unary).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Widths {
    /// From int16 to int16.
    Same = 0,
    /// From int8 to int16.
    Widening = 1,
    /// From int16 to int8.
    Narrowing = 2,
}

/// One layer, over its whole image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct LayerRecord {
    /// A [`Kind`].
    pub kind: u8,
    /// The constants below.
    pub flags: u8,
    /// Of a convolution or a linear layer.
    pub input_zero_point: i8,
    /// The output's zero point, minimum and maximum.
    pub output: [i8; 3],
    /// Zero.
    pub reserved: [u8; 2],
    /// The fields of a [`Travel`], in their order. A layer without a window has a pointwise one.
    pub rows: [u16; 6],
    /// Likewise.
    pub columns: [u16; 6],
    /// The channels of an input pixel.
    pub input_channels: u32,
    /// The channels of an output pixel.
    pub output_channels: u32,
    /// A convolution's groups, a linear layer's weight offset, the length of a second operand that
    /// repeats or else 0, or the first channel of a piece of a concatenation.
    pub detail: i32,
    /// The word at which its constants start.
    pub constants: u32,
    /// For the optimizer: the address of each whole operand, or the layer that computes it.
    pub sources: [u32; 2],
    /// For the optimizer: the address of the whole output, or [`NOWHERE`](Self::NOWHERE).
    pub result: u32,
}

impl LayerRecord {
    /// A flag: every scale is [regular](crate::layer::Requantization::is_regular).
    pub const REGULAR: u8 = 1;
    /// A flag: the next layer takes turns with this one.
    pub const JOINS_NEXT: u8 = 2;
    /// A flag for each source: it is the number of a layer that takes turns with this one.
    pub const SOURCE_IS_LAYER: [u8; 2] = [4, 8];
    /// A flag: in place of its weights stands the word at which they start, among another layer's.
    pub const SHARES_WEIGHTS: u8 = 16;
    /// A flag of a depthwise layer: a step's output may start its
    /// [lead](crate::layer::Convolution::lead) before its input.
    pub const OVERLAPS_INPUT: u8 = 32;
    /// The result of a layer whose output only ever lies in a line buffer.
    pub const NOWHERE: u32 = u32::MAX;

    /// Its kind and the kind's name, unless a later release wrote it.
    pub fn kind(&self) -> Option<(Kind, &'static str)> {
        Kind::ALL.get(usize::from(self.kind)).copied()
    }

    /// The rows and the columns, unchecked.
    #[inline(always)]
    pub fn travels(&self) -> [Travel; 2] {
        [Travel::stored(&self.rows), Travel::stored(&self.columns)]
    }

    /// Whether each output reads just the input at its own position.
    #[inline(always)]
    pub fn is_pointwise(&self) -> bool {
        // In words: the input and the output, the kernel and the stride, the dilation and the padding.
        let steps: [u32; 2] = bytemuck::must_cast([1u16, 1, 1, 0]);
        let [rows, columns]: [[u32; 3]; 2] = bytemuck::must_cast([self.rows, self.columns]);
        let are_equal = |sizes: u32| sizes == sizes.rotate_right(16);
        (rows[1], rows[2]) == (steps[0], steps[1])
            && (columns[1], columns[2]) == (steps[0], steps[1])
            && are_equal(rows[0])
            && are_equal(columns[0])
    }

    /// The window of any layer but a transposed convolution.
    #[inline(always)]
    pub fn window(&self) -> Result<Window> {
        Ok(Window { rows: Axis::stored(&self.rows)?, columns: Axis::stored(&self.columns)? })
    }

    /// The output's zero point and limits.
    #[inline(always)]
    pub fn output_range(&self) -> Result<OutputRange> {
        OutputRange::new(self.output[0].into(), self.output[1].into(), self.output[2].into())
    }

    /// The bytes of an element of its operands, and of its output.
    #[inline(always)]
    pub fn widths(&self) -> [usize; 2] {
        let is_unary = self.kind == Kind::Int16Unary as u8;
        match self.detail {
            detail if is_unary && detail == Widths::Widening as i32 => [1, 2],
            detail if is_unary && detail == Widths::Narrowing as i32 => [2, 1],
            _ if (Kind::Int16Convolution as u8..=Kind::Int16Binary as u8).contains(&self.kind) => {
                [2; 2]
            }
            _ => [1; 2],
        }
    }

    /// The rows, columns and channels of what `step` writes.
    pub fn written(&self, step: &StepRecord) -> [u32; 3] {
        let is_global =
            [Kind::GlobalAverage, Kind::GlobalMax, Kind::GlobalSum, Kind::Int16GlobalPool]
                .iter()
                .any(|&kind| kind as u8 == self.kind);
        let is_last = u32::from(step.first_row) + u32::from(step.rows) == self.rows[1].into();
        match is_global {
            true => [is_last.into(), 1, self.output_channels],
            false => [step.rows.into(), self.columns[1].into(), self.output_channels],
        }
    }

    /// The bytes that `step` writes.
    pub fn written_bytes(&self, step: &StepRecord) -> usize {
        let sizes = self.written(step).into_iter();
        sizes.fold(self.widths()[1], |bytes, size| bytes.saturating_mul(size as usize))
    }

    /// The address and the length of each operand that `step` reads, if the chain has been checked.
    pub fn read(&self, step: &StepRecord) -> [(u32, usize); 2] {
        let (first, [rows, columns]) = (usize::from(step.first_row), self.travels());
        let outputs = first..first + usize::from(step.rows);
        let inputs = match self.kind == Kind::Transposed as u8 {
            true => TransposedAxis::checked(rows).and_then(|it| it.band(outputs)).map(|it| it.0),
            false => Axis::checked(rows).and_then(|it| it.band(outputs)).map(|it| it.0),
        };
        let len = (inputs.map_or(0, |it| it.len()) * columns.input)
            .saturating_mul(self.input_channels as usize);
        let second = match [Kind::Add as u8, Kind::Multiply as u8, Kind::Int16Binary as u8]
            .contains(&self.kind)
        {
            true if self.detail != 0 => self.detail as u32 as usize,
            true => len,
            false => 0,
        };
        [(step.input, len), (step.extra, second)]
            .map(|(at, len)| (at, len.saturating_mul(self.widths()[0])))
    }

    /// The multiply-accumulates of `step`, padding included.
    pub fn macs(&self, step: &StepRecord) -> u64 {
        let ([rows, columns], inputs) = (self.travels(), u64::from(self.input_channels));
        let each = (rows.kernel * columns.kernel) as u64 * u64::from(self.output_channels);
        let pixels = u64::from(step.rows) * columns.output as u64;
        let (pixels, inputs) = match self.kind().map(|(kind, _)| kind) {
            Some(
                Kind::Convolution
                | Kind::PairedConvolution
                | Kind::BlockedConvolution
                | Kind::RectifiedConvolution
                | Kind::ShiftedConvolution
                | Kind::ColumnConvolution
                | Kind::WinogradConvolution
                | Kind::SpacedConvolution
                | Kind::FittedConvolution
                | Kind::Depthwise
                | Kind::Int4Convolution
                | Kind::Int16Convolution
                | Kind::Int16Depthwise,
            ) => (pixels, inputs.checked_div(self.detail as u64).unwrap_or(0)),
            Some(Kind::Linear | Kind::PairedLinear | Kind::CrossedLinear) => (pixels, inputs),
            // Each input meets every weight, and the step has its rows' share of them.
            Some(Kind::Transposed) => {
                let before = |row: u64| row * rows.input as u64 / rows.output.max(1) as u64;
                let first = u64::from(step.first_row);
                (
                    (before(first + u64::from(step.rows)) - before(first)) * columns.input as u64,
                    inputs,
                )
            }
            _ => (0, 0),
        };
        each.saturating_mul(pixels).saturating_mul(inputs)
    }
}

/// An address is the index of a bank above this many bits, and an offset in that bank below them.
pub const OFFSET_BITS: u32 = 29;

/// One band of rows of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct StepRecord {
    /// The number of its [`LayerRecord`].
    pub layer: u16,
    /// How many rows of output it computes. A global pooling counts rows of input.
    pub rows: u16,
    /// The first of them.
    pub first_row: u16,
    /// The length of its scratch.
    pub scratch_words: u16,
    /// The address of the first row that it reads.
    pub input: u32,
    /// The address of the first row that it writes.
    pub output: u32,
    /// The address of its second operand if it has two, or else of its scratch.
    pub extra: u32,
}

/// A copy of the rows that a line buffer keeps. The two places may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct MoveRecord {
    /// [`MARK`](Self::MARK), where a step has its layer.
    pub mark: u16,
    /// The number of bytes.
    pub len: u16,
    /// The address of the source.
    pub from: u32,
    /// The address of the target.
    pub to: u32,
}

impl MoveRecord {
    /// It is no layer's number.
    pub const MARK: u16 = u16::MAX;
}
