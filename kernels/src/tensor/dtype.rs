//! Element types as run-time values, and sets of them.

use core::fmt;

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $width:literal, $name:literal;)*) => {
        /// The type of a tensor's elements. The discriminants are PyTorch's `ScalarType` numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        // A whole word leaves no padding, which would be copied bytewise, in what holds one.
        #[repr(u32)]
        pub enum DType {
            $(#[doc = concat!("`torch.", $name, "`")] $variant = $code,)*
        }

        impl DType {
            /// The dtype with PyTorch's `ScalarType` number `code`.
            #[inline]
            pub const fn from_code(code: u8) -> Option<Self> {
                const CODES: u32 = 0 $(| 1 << $code)*;
                if code >= 32 || CODES >> code & 1 == 0 {
                    return None;
                }
                // SAFETY: it is one of the discriminants. A `match` would link a table of them.
                #[allow(unsafe_code)]
                Some(unsafe { core::mem::transmute::<u32, Self>(code as u32) })
            }

            /// Bytes in one element: a power of two.
            #[inline]
            pub const fn width(self) -> usize {
                const WIDTHS: [u8; 32] = {
                    let mut widths = [0; 32];
                    $(widths[$code] = $width;)*
                    widths
                };
                WIDTHS[self as usize % 32] as usize
            }

            /// PyTorch's name, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

dtypes! {
    U8 = 0, 1, "uint8";
    I8 = 1, 1, "int8";
    I16 = 2, 2, "int16";
    I32 = 3, 4, "int32";
    I64 = 4, 8, "int64";
    F16 = 5, 2, "float16";
    F32 = 6, 4, "float32";
    F64 = 7, 8, "float64";
    Complex32 = 8, 4, "complex32";
    Complex64 = 9, 8, "complex64";
    Complex128 = 10, 16, "complex128";
    Bool = 11, 1, "bool";
    BF16 = 15, 2, "bfloat16";
    Bits16 = 22, 2, "bits16";
    F8E5M2 = 23, 1, "float8_e5m2";
    F8E4M3Fn = 24, 1, "float8_e4m3fn";
    F8E5M2Fnuz = 25, 1, "float8_e5m2fnuz";
    F8E4M3Fnuz = 26, 1, "float8_e4m3fnuz";
    U16 = 27, 2, "uint16";
    U32 = 28, 4, "uint32";
    U64 = 29, 8, "uint64";
}

impl DType {
    /// PyTorch's `ScalarType` number.
    #[inline]
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The alignment, in bytes, that a tensor's memory needs.
    #[inline]
    pub const fn alignment(self) -> usize {
        if self.width() < 8 { self.width() } else { 8 }
    }

    /// The least and the greatest value of an integer dtype, as far as an `i64` reaches.
    pub(crate) const fn limits(self) -> Option<[i64; 2]> {
        let unused = 64 - 8 * self.alignment();
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Some([i64::MIN >> unused, i64::MAX >> unused])
            }
            Self::U8 | Self::U16 | Self::U32 => Some([0, (u64::MAX >> unused) as i64]),
            Self::U64 => Some([0, i64::MAX]),
            _ => None,
        }
    }

    /// Whether this is `F16`, `BF16`, `F32` or `F64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        DTypes::FLOAT.contains(self)
    }

    /// Whether this is a signed or unsigned integer; `Bool` is not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        DTypes::INTEGER.contains(self)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of dtypes.
///
/// Its [`bits`](Self::bits) are the const parameter `D` of the kernels that choose code by dtype at
/// run time: code for a dtype outside `D` is never compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct DTypes(u32);

impl DTypes {
    /// No dtype.
    pub const NONE: Self = Self(0);
    /// Every dtype.
    pub const ALL: Self = Self(u32::MAX);
    /// `F16`, `BF16`, `F32` and `F64`.
    pub const FLOAT: Self = Self::of(&[DType::F16, DType::BF16, DType::F32, DType::F64]);
    /// The signed and unsigned integers.
    pub const INTEGER: Self = {
        use DType::*;
        Self::of(&[U8, U16, U32, U64, I8, I16, I32, I64])
    };
    /// The floats and the integers.
    pub const NUMBER: Self = Self::FLOAT.union(Self::INTEGER);
    /// The floats, the integers and `Bool`: every [`Element`](super::Element).
    pub const REAL: Self = Self::NUMBER.with(DType::Bool);
    /// The complex dtypes.
    pub const COMPLEX: Self = Self::of(&[DType::Complex32, DType::Complex64, DType::Complex128]);

    /// The set of `dtypes`.
    pub const fn of(mut dtypes: &[DType]) -> Self {
        let mut set = Self::NONE;
        while let [first, rest @ ..] = dtypes {
            (set, dtypes) = (set.with(*first), rest);
        }
        set
    }

    /// The set with bit `code` for each of its dtypes.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// Bit `code` is set for each dtype in the set.
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// This set and `dtype`.
    pub const fn with(self, dtype: DType) -> Self {
        Self(self.0 | 1 << dtype.code())
    }

    /// The dtypes in either set.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the sets share a dtype.
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether `dtype` is in the set.
    #[inline]
    pub const fn contains(self, dtype: DType) -> bool {
        self.0 >> dtype.code() & 1 != 0
    }

    /// The dtypes in the set, by rising code.
    pub fn iter(self) -> impl Iterator<Item = DType> {
        (0..32).filter_map(DType::from_code).filter(move |&dtype| self.contains(dtype))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Error, Result};

    #[test]
    fn codes_round_trip() {
        assert_eq!(DTypes::ALL.iter().count(), 21);
        assert!(DTypes::ALL.iter().all(|dtype| DType::from_code(dtype.code()) == Some(dtype)));
        assert_eq!(DType::from_code(12), None);
    }

    #[test]
    fn dispatch_honours_the_mask() {
        fn width<const D: u32>(dtype: DType) -> Result<usize> {
            crate::dispatch!(D, dtype, T in real => Ok(size_of::<T>()))
        }
        for dtype in DTypes::REAL.iter() {
            assert_eq!(width::<{ DTypes::ALL.bits() }>(dtype), Ok(dtype.width()));
        }
        assert_eq!(width::<{ DTypes::FLOAT.bits() }>(DType::I8), Err(Error::UnsupportedDtype));
    }
}
