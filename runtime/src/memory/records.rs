//! The little about a method that changes while it runs; all else is read from the file.
//!
//! Records are 32-bit words, so their size is the same on the host as on a device. A method with
//! static shapes and no computed scalar has only the first two of these parts:
//!
//! | Part | Words |
//! |---|---|
//! | Each operator's index in the table | 1 an operator |
//! | Which inputs are set | 1 for 32 inputs |
//! | Which values have a [`Slot`], and how many earlier ones do | 2 for 32 values |
//! | Slots | 4 each |
//! | Sizes of dynamic tensors | 1 a dimension |
//! | Sizes of the running instruction's outputs, until it succeeds | the most that one needs |

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::Scalar;

use crate::error::KindResult as Result;
use crate::format::Long;
use crate::value::copy_prefix;
use crate::{ErrorKind, FULL};

/// What is known of one value beyond what the file says.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    /// What `payload` holds: one of the constants below.
    pub tag: u32,
    /// A scalar's bits; or a tensor's place, and its address in a caller's buffer if not 0.
    pub payload: [u32; 2],
    /// Where a dynamic tensor's sizes start among all sizes.
    pub sizes: u32,
}

impl Slot {
    /// The file's value or place holds.
    pub const AS_IN_FILE: u32 = 0;
    const BOOL: u32 = 1;
    const INT: u32 = 2;
    const FLOAT: u32 = 3;
    /// An alias of the tensor with this value index.
    pub const VIEW: u32 = 4;
    /// An unplanned tensor at this address.
    pub const UNPLANNED: u32 = 5;
    /// A constant at this offset in the `.ptd` file.
    pub const EXTERNAL: u32 = 6;

    pub fn scalar(&self) -> Option<Scalar> {
        match self.tag {
            Self::BOOL => Some(Scalar::Bool(self.payload[0] != 0)),
            Self::INT => Some(Scalar::Int(Long(self.payload).int())),
            Self::FLOAT => Some(Scalar::Float(Long(self.payload).float())),
            _ => None,
        }
    }

    /// Equal scalars, NaN included, have equal bits.
    pub fn bits(scalar: Scalar) -> (u32, [u32; 2]) {
        match scalar {
            Scalar::Bool(value) => (Self::BOOL, [value.into(), 0]),
            Scalar::Float(value) => (Self::FLOAT, bytemuck::must_cast(value)),
            Scalar::Int(value) => (Self::INT, bytemuck::must_cast(value)),
            _ => (Self::AS_IN_FILE, [0; 2]),
        }
    }
}

/// The records of the method that an instance has lent its memory to.
#[derive(Default)]
pub struct Records<'a> {
    pub operators: &'a [u32],
    pub inputs_set: &'a mut [u32],
    /// A bit for each value that has a slot, and the number of slots before this group of 32.
    pub directory: &'a mut [[u32; 2]],
    pub slots: &'a mut [Slot],
    pub sizes: &'a mut [u32],
}

impl Records<'_> {
    fn position(&self, index: u32) -> Option<usize> {
        let [mask, first] = *self.directory.get(index as usize / 32)?;
        let bit = 1 << (index % 32);
        (mask & bit != 0).then(|| (first + (mask & (bit - 1)).count_ones()) as usize)
    }

    #[inline]
    pub fn slot(&self, index: u32) -> Option<&Slot> {
        if self.slots.is_empty() { None } else { self.slots.get(self.position(index)?) }
    }

    pub fn slot_mut(&mut self, index: u32) -> Result<&mut Slot> {
        self.position(index)
            .and_then(|position| self.slots.get_mut(position))
            .ok_or(ErrorKind::BadIndex)
    }

    pub fn set_scalar(&mut self, index: u32, scalar: Scalar) -> Result<()> {
        let slot = self.slot_mut(index)?;
        (slot.tag, slot.payload) = Slot::bits(scalar);
        Ok(())
    }

    /// `sizes` has the rank of dynamic tensor `index`, and no more elements than its bound.
    pub fn set_sizes(&mut self, index: u32, sizes: &[u32]) -> Result<()> {
        let start = self.slot_mut(index)?.sizes as usize;
        copy_prefix(self.sizes.get_mut(start..).unwrap_or_default(), sizes);
        Ok(())
    }

    /// Forgets the inputs, computed scalars, views and caller's buffers of the last execution.
    pub fn rewind(&mut self) {
        self.inputs_set.fill(0);
        for slot in self.slots.iter_mut().take_while(|_| FULL) {
            slot.payload[1] = 0;
            if slot.tag <= Slot::VIEW {
                slot.tag = Slot::AS_IN_FILE;
            }
        }
    }
}
