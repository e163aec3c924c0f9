//! Elements as the unsigned integers that they are sorted and compared by; `keys.wgsl` is the other half.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::DType::*;
use rushlight_kernels::tensor::DTypes;

use crate::delegate::gpu::shader::{Keyed, Shader};
use crate::delegate::gpu::stream::DECLINED;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Encoding {
    offset: u32,
    mask: u32,
    sign: u32,
    infinity: u32,
    descending: u32,
    padding: [u32; 3],
}

/// A row-major tensor that is read as keys.
#[derive(Clone)]
pub struct Keys {
    pub tensor: Tensor,
    /// How many of a key's low bits may be set.
    pub bits: u32,
    pub descending: bool,
}

impl Keys {
    pub fn of(tensor: Tensor) -> Result<Self> {
        DECLINED.unless(DTypes::REAL.contains(tensor.dtype))?;
        let bits = if tensor.dtype == Bool { 1 } else { 8 * tensor.dtype.width() as u32 };
        Ok(Self { tensor, bits, descending: false })
    }

    /// The variant of `shader` that reads these.
    pub fn shader(&self, shader: Keyed) -> Shader {
        Shader::Keyed(shader, self.tensor.words())
    }

    pub fn encoding(&self) -> Encoding {
        let dtype = self.tensor.dtype;
        let last_bits = u32::BITS.min(8 * dtype.width() as u32);
        let is_signed = !matches!(dtype, Bool | U8 | U16 | U32 | U64);
        Encoding {
            offset: self.tensor.offset(),
            mask: if dtype == Bool { 1 } else { u32::MAX >> (u32::BITS - last_bits) },
            sign: u32::from(is_signed) << (last_bits - 1),
            infinity: match dtype {
                F16 => 0x7c00,
                BF16 => 0x7f80,
                F32 => 0x7f80_0000,
                F64 => 0x7ff0_0000,
                _ => 0,
            },
            descending: self.descending.into(),
            padding: [0; 3],
        }
    }
}
