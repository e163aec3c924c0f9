//! An operator's one declaration.

use core::fmt;
use core::ops::Range;

use rushlight_kernels::Isa;
use rushlight_kernels::chain::KernelSet;
use rushlight_kernels::tensor::DTypes;

use super::decoder::{Decoder, HAS_DECODERS};
use super::{Args, Call, Result};
use crate::format::Tag;
use crate::limits::MAX_OUTPUTS;
use crate::{ErrorKind, FULL, PLANNED_SCRATCH};

/// What an operator takes an argument for. A call whose arguments do not fit is refused at load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Kind {
    /// `Tensor`
    Tensor,
    /// `Tensor?`
    OptTensor,
    /// `Tensor[]` or `Tensor?[]`
    Tensors,
    /// `Scalar`
    Scalar,
    /// `int`, `SymInt`, or an enum such as `ScalarType`
    Int,
    /// `float`
    Float,
    /// `bool`
    Bool,
    /// `Scalar?`, `int?`, `float?`, `bool?` or an optional enum
    OptScalar,
    /// `int[]`
    Ints,
    /// `int[]?`
    OptInts,
    /// `float[]` or `float[]?`
    Floats,
    /// `bool[]`
    Bools,
    /// `str` or `str?`
    Str,
    /// Anything.
    Any,
    /// Never read. Those that stand directly before the outputs may be absent from a file.
    Unused,
    /// An argument that a later ExecuTorch added. It may be absent, as `Unused` may.
    #[doc(hidden)]
    Later,
    /// `Tensor(a!)`: an output. An operator's outputs follow each other.
    Out,
    /// `Tensor(a!)[]`: the only output. The operator runs once for each [part](Call::part).
    Outs,
    /// `Tensor(a!) self`: the only output, whose elements the operator also reads.
    InOut,
    /// The only output, a scalar that the operator [sets](Call::set_scalar).
    ScalarOut,
    /// The only output, which the operator makes an alias of an input.
    #[doc(hidden)]
    View,
}

impl Kind {
    /// Whether the operator writes an argument of this kind.
    pub const fn is_output(self) -> bool {
        matches!(self, Self::Out | Self::Outs | Self::InOut | Self::ScalarOut | Self::View)
    }

    /// Whether a call may leave it out, if only such arguments follow it before the outputs.
    #[doc(hidden)]
    pub const fn may_be_absent(self) -> bool {
        matches!(self, Self::Unused | Self::Later)
    }

    #[inline]
    pub(crate) fn accepts(self, tag: Tag) -> bool {
        tag.is_in(self.tags())
    }

    /// As a call, it is one look-up in a table.
    #[cfg_attr(target_os = "none", inline(never))]
    fn tags(self) -> u16 {
        const NONE: u16 = Tag::NONE.bit();
        match self {
            Self::Tensor | Self::Out | Self::InOut | Self::View => Tag::TENSOR.bit(),
            Self::OptTensor => Tag::TENSOR.bit() | NONE,
            Self::Tensors => Tag::TENSOR_LISTS,
            Self::Outs => Tag::TENSOR_LIST.bit(),
            // A scalar can change its type while the method runs.
            Self::Scalar | Self::Int | Self::Float | Self::Bool | Self::ScalarOut => Tag::SCALARS,
            Self::OptScalar => Tag::SCALARS | NONE,
            Self::Ints => Tag::INT_LIST.bit(),
            Self::OptInts => Tag::INT_LIST.bit() | NONE,
            Self::Floats => Tag::FLOAT_LIST.bit() | NONE,
            Self::Bools => Tag::BOOL_LIST.bit(),
            Self::Str => Tag::STRING.bit() | NONE,
            Self::Any | Self::Unused | Self::Later => Tag::ALL,
        }
    }
}

/// How an input may share bytes with an operator's first output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Not at all.
    None,
    /// Exactly, with the same sizes, dim order and element width; see [`Call::is_output`].
    SameElements,
    /// Anywhere inside it; see [`Call::offset_in_output`].
    Enclosed,
    /// In any way, with any output: the operator checks its own accesses.
    Any,
}

/// Bytes of scratch for a call on a core with this instruction set.
type Scratch = fn(&Args<'_>, Isa) -> Result<usize>;

/// How an operator's kernel wants its tensors.
#[derive(Clone, Copy)]
pub enum Layouts {
    /// The first argument and the output are images in this dim order.
    Images(&'static [u8; 4]),
    /// As `Images`, and the second argument holds row-major weights.
    Convolution(&'static [u8; 4]),
    /// The arguments at these positions and the output are row-major.
    RowMajor([usize; 2]),
    /// The first argument lies as the output does.
    AsOutput,
    /// The arguments at these positions have the output's sizes, and lie as it does.
    Broadcast([usize; 2]),
    /// As `Broadcast`, but one of them may be shorter if it repeats in memory.
    Repeating([usize; 2]),
    /// In the first argument and the output, the dimension that argument 1 names is innermost.
    Rows,
}

/// A loop for zero points that the output's or an operand's dtype cannot hold.
pub struct WideZeroPoints {
    /// The positions of the zero points.
    pub positions: &'static [usize],
    pub run: fn(&mut Call<'_>) -> Result<()>,
}

/// What an operator declares of its [slow path](super::general).
pub struct General {
    pub layouts: Layouts,
    pub wide: Option<WideZeroPoints>,
}

/// An operator's name, arguments, kernel, scratch need and in-place rule.
#[derive(Clone, Copy)]
pub struct Operator {
    name: &'static str,
    kinds: &'static [Kind],
    pub(crate) run: fn(&mut Call<'_>) -> Result<()>,
    pub(crate) scratch: Option<Scratch>,
    decoder: [Option<&'static Decoder>; HAS_DECODERS as usize],
    general: [Option<&'static General>; FULL as usize],
    kernels: [Option<&'static KernelSet>; PLANNED_SCRATCH as usize],
    dtypes: DTypes,
    overlap: Overlap,
    first_output: u8,
    outputs: u8,
    /// How many arguments before the outputs may be absent.
    optional: u8,
    repeats_result: bool,
}

impl Operator {
    /// Declares the operator `namespace::name.overload`, with its arguments in schema order.
    ///
    /// Only the first [`MAX_OUTPUTS`] outputs that follow each other are lent to `run`.
    pub const fn new(
        name: &'static str,
        kinds: &'static [Kind],
        run: fn(&mut Call<'_>) -> Result<()>,
    ) -> Self {
        let (mut first, mut optional, mut outputs) = (0, 0, 0);
        while first < kinds.len() && !kinds[first].is_output() {
            optional = if kinds[first].may_be_absent() { optional + 1 } else { 0 };
            first += 1;
        }
        while outputs < MAX_OUTPUTS
            && first + outputs < kinds.len()
            && kinds[first + outputs].is_output()
        {
            outputs += 1;
        }
        Self {
            name,
            kinds,
            run,
            scratch: None,
            decoder: [None; _],
            general: [None; _],
            kernels: [None; _],
            dtypes: DTypes::ALL,
            overlap: Overlap::None,
            first_output: first as u8,
            outputs: outputs as u8,
            optional,
            repeats_result: outputs > 0 && !matches!(kinds[first], Kind::ScalarOut | Kind::View),
        }
    }

    /// The operator needs as many bytes of [scratch](Call::scratch) as `size` says.
    ///
    /// `size` runs at load, where dynamic tensors have their upper bounds, computed scalars have
    /// meaningless values, and only constants have data. An error from it refuses the program.
    pub const fn with_scratch(self, size: fn(&Args<'_>, Isa) -> Result<usize>) -> Self {
        Self { scratch: Some(size), ..self }
    }

    pub(super) const fn with_decoder(self, decoder: &'static Decoder) -> Self {
        Self { decoder: [Some(decoder); _], ..self }
    }

    #[inline(always)]
    pub(crate) fn decoder(&self) -> Option<&'static Decoder> {
        *self.decoder.first()?
    }

    /// Declares how to run the calls that its kernel does not take as they are.
    pub(super) const fn with_general(self, general: &'static General) -> Self {
        Self { general: [Some(general); _], ..self }
    }

    #[inline(always)]
    pub(crate) fn general(&self) -> Option<&'static General> {
        *self.general.first()?
    }

    /// Makes it a [chain](super::chain), whose steps the interpreter runs with these kernels.
    pub(super) const fn with_kernels(self, kernels: &'static KernelSet) -> Self {
        Self { kernels: [Some(kernels); _], ..self }
    }

    #[inline(always)]
    pub(crate) fn kernels(&self) -> Option<&'static KernelSet> {
        *self.kernels.first()?
    }

    /// The dtypes that its main input may have, for the manual.
    #[doc(hidden)]
    pub const fn for_dtypes(self, dtypes: DTypes) -> Self {
        Self { dtypes, ..self }
    }

    #[doc(hidden)]
    pub const fn with_overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// Its output may lie over an input of the same dtype and layout.
    pub(super) const fn in_place(self) -> Self {
        self.with_overlap(Overlap::SameElements)
    }

    /// Its calls do not end with the return value.
    #[doc(hidden)]
    pub const fn without_result(self) -> Self {
        Self { repeats_result: false, ..self }
    }

    /// The full name, such as `aten::add.out`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The arguments, in schema order.
    pub const fn kinds(&self) -> &'static [Kind] {
        self.kinds
    }

    #[doc(hidden)]
    pub const fn dtypes(&self) -> DTypes {
        self.dtypes
    }

    #[doc(hidden)]
    pub const fn overlap(&self) -> Overlap {
        self.overlap
    }

    #[doc(hidden)]
    pub const fn has_scratch(&self) -> bool {
        self.scratch.is_some() || self.has_slow_path()
    }

    #[doc(hidden)]
    pub const fn has_slow_path(&self) -> bool {
        !matches!(self.general.as_slice(), [] | [None])
    }

    /// Whether its calls end with the return value: the output again, or a list of the outputs.
    #[doc(hidden)]
    pub const fn repeats_result(&self) -> bool {
        self.repeats_result
    }

    /// The kind of its outputs.
    #[doc(hidden)]
    pub fn output_kind(&self) -> Kind {
        self.kinds.get(self.first_output as usize).copied().unwrap_or(Kind::Unused)
    }

    /// A call's arguments without the return value, and which of them are outputs.
    #[doc(hidden)]
    pub fn split<'a>(&self, args: &'a [u32]) -> Result<(&'a [u32], Range<usize>)> {
        let args = args
            .get(..args.len().wrapping_sub(self.repeats_result.into()))
            .ok_or(ErrorKind::ArgumentCount)?;
        let absent = self.kinds.len().wrapping_sub(args.len());
        ErrorKind::ArgumentCount.unless(absent <= self.optional.into())?;
        let first = usize::from(self.first_output).wrapping_sub(absent);
        Ok((args, first..first.wrapping_add(self.outputs.into())))
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.kinds)
    }
}
