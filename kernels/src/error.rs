//! Why a kernel refused its arguments.

use core::fmt;

/// The result of a kernel.
pub type Result<T> = core::result::Result<T, Error>;

macro_rules! errors {
    ($($(#[$detail:meta])* $variant:ident = $message:literal;)*) => {
        /// Why a kernel refused its arguments. Kernels return these and never panic.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        // As a whole word it shares registers with a result. As a byte it has results copied bytewise.
        #[repr(u32)]
        pub enum Error {
            $(#[doc = concat!("Reads: ", $message, ".")] $(#[$detail])* $variant,)*
        }

        impl Error {
            /// The cause, in words.
            pub const fn message(self) -> &'static str {
                match self {
                    $(Self::$variant => $message,)*
                }
            }
        }
    };
}

errors! {
    InvalidArgument = "an argument is outside the values that the operation accepts";
    ShapeMismatch = "the operands' shapes do not fit together";
    OutputShape = "the output does not have the shape of the result";
    OutputTooSmall = "the result has more elements than the output can hold";
    /// The range is `-rank..rank`.
    DimOutOfRange = "a dimension number is out of range";
    RepeatedDim = "a dimension is named twice";
    /// See [`MAX_RANK`](crate::tensor::MAX_RANK).
    RankTooLarge = "a tensor has more than 16 dimensions";
    /// A size or an offset does not fit the address space.
    SizeOverflow = "a size is too large";
    InvalidDimOrder = "a dim order is not a permutation";
    UnsupportedLayout = "an operand is in a dim order that the operation cannot take";
    DtypeMismatch = "a tensor has the wrong dtype";
    UnsupportedDtype = "the operation does not take this dtype, or was built without it";
    BufferTooSmall = "a buffer is shorter than its tensor";
    Misaligned = "a buffer is not aligned for its elements";
    /// The kernel's size function says how much it needs.
    ScratchTooSmall = "the scratch buffer is too small";
    IndexOutOfRange = "an index is out of range";
    DuplicateIndex = "an index occurs twice";
    DivisionByZero = "an integer was divided by zero";
    EmptyReduction = "the reduction needs at least one element";
    ZeroStep = "a step or stride is zero";
    ValueOutOfRange = "a value does not fit its dtype";
    /// That is a zero point, a multiplier, a shift or an activation range.
    InvalidQuantization = "a quantization parameter is out of range";
}

impl Error {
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
