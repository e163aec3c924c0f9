//! Why a kernel refused its arguments.

use core::fmt;

/// The result of a kernel.
pub type Result<T> = core::result::Result<T, Error>;

/// Why a kernel refused its arguments. Kernels return these and never panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
// As a whole word it shares registers with a result. As a byte it has results copied bytewise.
#[repr(u32)]
pub enum Error {
    /// An argument lies outside the values that the operation accepts.
    InvalidArgument,
    /// The operands' shapes or ranks do not fit together.
    ShapeMismatch,
    /// The output does not have the shape of the result.
    OutputShape,
    /// The result has more elements than the output can hold.
    OutputTooSmall,
    /// A dimension number lies outside `-rank..rank`.
    DimOutOfRange,
    /// A dimension is named twice.
    RepeatedDim,
    /// A shape has more than [`MAX_RANK`](crate::tensor::MAX_RANK) dimensions.
    RankTooLarge,
    /// A size or an offset does not fit the address space.
    SizeOverflow,
    /// A dim order is not a permutation of the dimensions.
    InvalidDimOrder,
    /// The operation needs its operand in another dim order.
    UnsupportedLayout,
    /// A tensor does not have the dtype that the operation needs.
    DtypeMismatch,
    /// The operation is not defined for this dtype, or was built without it.
    UnsupportedDtype,
    /// A buffer is shorter than the tensor laid over it.
    BufferTooSmall,
    /// A buffer is not aligned for its elements.
    Misaligned,
    /// The scratch buffer is smaller than the size function says.
    ScratchTooSmall,
    /// An index lies outside the dimension that it indexes.
    IndexOutOfRange,
    /// Indices that must be distinct are not.
    DuplicateIndex,
    /// An integer was divided by zero.
    DivisionByZero,
    /// A reduction that has no identity was given no elements.
    EmptyReduction,
    /// A step or stride is zero.
    ZeroStep,
    /// A value does not fit the dtype that must hold it.
    ValueOutOfRange,
    /// A zero point, multiplier, shift or activation range lies outside its limits.
    InvalidQuantization,
}

impl Error {
    /// The cause, in words.
    pub const fn message(self) -> &'static str {
        match self {
            Self::InvalidArgument => "an argument is outside the values that the operation accepts",
            Self::ShapeMismatch => "the operands' shapes do not fit together",
            Self::OutputShape => "the output does not have the shape of the result",
            Self::OutputTooSmall => "the result has more elements than the output can hold",
            Self::DimOutOfRange => "a dimension number is out of range",
            Self::RepeatedDim => "a dimension is named twice",
            Self::RankTooLarge => "a tensor has more than 16 dimensions",
            Self::SizeOverflow => "a size is too large",
            Self::InvalidDimOrder => "a dim order is not a permutation",
            Self::UnsupportedLayout => {
                "an operand is in a dim order that the operation cannot take"
            }
            Self::DtypeMismatch => "a tensor has the wrong dtype",
            Self::UnsupportedDtype => {
                "the operation does not take this dtype, or was built without it"
            }
            Self::BufferTooSmall => "a buffer is shorter than its tensor",
            Self::Misaligned => "a buffer is not aligned for its elements",
            Self::ScratchTooSmall => "the scratch buffer is too small",
            Self::IndexOutOfRange => "an index is out of range",
            Self::DuplicateIndex => "an index occurs twice",
            Self::DivisionByZero => "an integer was divided by zero",
            Self::EmptyReduction => "the reduction needs at least one element",
            Self::ZeroStep => "a step or stride is zero",
            Self::ValueOutOfRange => "a value does not fit its dtype",
            Self::InvalidQuantization => "a quantization parameter is out of range",
        }
    }

    /// Fails with this error unless `condition` holds.
    ///
    /// ```
    /// use rushlight_kernels::Error;
    /// assert_eq!(Error::ZeroStep.unless(1 == 2), Err(Error::ZeroStep));
    /// ```
    #[inline(always)]
    pub const fn unless(self, condition: bool) -> Result<()> {
        if condition { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for Error {}
