//! The stored form of a chain, `rushlight::chain.v1`. `docs/format.md` gives every field.
//!
//! ```text
//! table:     | Header | LayerRecord ... | StepRecord or MoveRecord ... |
//! constants: | one layer's bias, scales and weights | the next one's | ...
//! ```
//!
//! It names each layer's kernel, and never says how that tiles it. Nothing here may change: a new layout
//! is a new [`Kind`].

use bytemuck::{Pod, Zeroable};

use crate::kind::{Class, Kind};
use crate::layer::{Axis, Convolution, OutputRange, Travel, Window};
use crate::quantized::TransposedAxis;
use crate::tensor::DType;
use crate::{Isa, Result};

/// The start of a table. Only `layers` matters to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The number of [`LayerRecord`]s.
    pub layers: u32,
    /// The [code](Self::isa_code) of the instruction set that it was laid out for.
    pub isa: u32,
    /// What the optimizer aimed for: 0 for its default, 1 for speed, 2 for RAM, 3 for a budget of flash.
    /// [`NAMES_KERNELS`](Self::NAMES_KERNELS) is added to it.
    pub goal: u32,
    /// The optimizer's budget of RAM in bytes, or 0.
    pub ram_budget: u32,
}

impl Header {
    /// Without this flag, a chain was laid out for a device that chose its loops, and now runs on general ones.
    pub const NAMES_KERNELS: u32 = 1 << 8;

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
            Isa::Xtensa => 7,
        }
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

impl Widths {
    /// The bytes of an element of the operand and of the output, for such a `detail`.
    #[inline(always)]
    pub(crate) fn of(detail: i32) -> [usize; 2] {
        let width = |narrow: Self| 2 - usize::from(detail == narrow as i32);
        [width(Self::Widening), width(Self::Narrowing)]
    }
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

    /// Its kind, unless a later release wrote it.
    pub fn kind(&self) -> Option<Kind> {
        Kind::ALL.get(usize::from(self.kind)).copied()
    }

    fn is(&self, class: Class) -> bool {
        self.kind().is_some_and(|kind| kind.class() == class)
    }

    /// The rows and the columns, unchecked.
    #[inline(always)]
    pub fn travels(&self) -> [Travel; 2] {
        [Travel::stored(&self.rows), Travel::stored(&self.columns)]
    }

    /// The window of any layer but a transposed convolution.
    #[inline(always)]
    pub fn window(&self) -> Result<Window> {
        Ok(Window { rows: Axis::stored(&self.rows)?, columns: Axis::stored(&self.columns)? })
    }

    /// The shape of a convolution with its channels and groups, over `window`.
    #[inline(always)]
    pub fn shape(&self, window: Window) -> Convolution {
        let (input_channels, output_channels) =
            (self.input_channels as usize, self.output_channels as usize);
        Convolution { window, input_channels, output_channels, groups: self.detail as u32 as usize }
    }

    /// The output's zero point and limits.
    #[inline(always)]
    pub fn output_range(&self) -> Result<OutputRange> {
        OutputRange::new(self.output[0].into(), self.output[1].into(), self.output[2].into())
    }

    /// The bytes of an element of its operands, and of its output.
    #[inline(always)]
    pub fn widths(&self) -> [usize; 2] {
        match self.kind() {
            Some(Kind::Int16Unary) => Widths::of(self.detail),
            Some(Kind::Quantize | Kind::QuantizeByDivision) => [4, 1],
            Some(Kind::Requantize) => self.rescaled_widths(),
            Some(Kind::SoftmaxToInt16) => [1, 2],
            Some(Kind::Dequantize) => [1, 4],
            Some(Kind::Move | Kind::MoveRows | Kind::SmallCopy | Kind::StridedCopy) => {
                [self.unit(); 2]
            }
            kind => [kind.map_or(1, Kind::width); 2],
        }
    }

    /// Those of a rescaling, whose detail has two bits for the logarithm of each.
    #[inline(always)]
    pub(crate) fn rescaled_widths(&self) -> [usize; 2] {
        [1 << (self.detail & 3).min(2), 1 << (self.detail >> 2 & 3).min(2)]
    }

    /// The bytes of an element of a copy.
    #[inline(always)]
    pub(crate) fn unit(&self) -> usize {
        1 << (self.detail as u32).min(2)
    }

    /// The types of those. A layer that only moves elements has one of their width.
    pub fn dtypes(&self) -> [DType; 2] {
        self.widths().map(|width| match width {
            1 => DType::I8,
            2 => DType::I16,
            _ if self.kind() == Some(Kind::Requantize) => DType::I32,
            _ => DType::F32,
        })
    }

    /// The rows, columns and channels of what `step` writes.
    pub fn written(&self, step: &StepRecord) -> [u32; 3] {
        let is_last = u32::from(step.first_row) + u32::from(step.rows) == self.rows[1].into();
        match self.is(Class::Global) {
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
        let inputs = match self.is(Class::Transposed) {
            true => TransposedAxis::checked(rows).and_then(|it| it.band(outputs)).map(|it| it.0),
            false => Axis::checked(rows).and_then(|it| it.band(outputs)).map(|it| it.0),
        };
        let len = (inputs.map_or(0, |it| it.len()) * columns.input)
            .saturating_mul(self.input_channels as usize);
        let second = match self.is(Class::Binary) {
            true if self.detail != 0 => self.detail as u32 as usize,
            true => len,
            false => self.state_channels().saturating_mul(columns.input),
        };
        [(step.input, len), (step.extra, second)]
            .map(|(at, len)| (at, len.saturating_mul(self.widths()[0])))
    }

    /// The multiply-accumulates of `step`, padding included.
    pub fn macs(&self, step: &StepRecord) -> u64 {
        let ([rows, columns], inputs) = (self.travels(), u64::from(self.input_channels));
        let each = (rows.kernel * columns.kernel) as u64 * u64::from(self.output_channels);
        let pixels = u64::from(step.rows) * columns.output as u64;
        let (pixels, inputs) = match self.kind().map(Kind::class) {
            Some(Class::Convolution) => {
                (pixels, inputs.checked_div(self.detail as u64).unwrap_or(0))
            }
            Some(Class::Linear) => (pixels, inputs),
            Some(Class::Recurrent) => return self.recurrent_macs(),
            // Each input meets every weight, and the step has its rows' share of them.
            Some(Class::Transposed) => {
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
