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
use rushlight_kernels::tensor::{Scalar, cast_elements_mut};

use crate::format::{Entry, Long, MethodInfo};
use crate::limits::align;
use crate::method::Site;
use crate::ops::{Kind, Result};
use crate::value::copy_prefix;
use crate::{ErrorKind, FULL, Loader};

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

/// Why a value has a slot.
#[derive(Clone, Copy)]
enum Need {
    /// It is a scalar that is written, or a view.
    Slot,
    /// It has this many sizes that change.
    Sizes(usize),
    /// It is unplanned, and takes this many bytes after the method's first bank.
    Storage(usize),
    /// Its data is external.
    External,
}

/// How much a method needs beyond its plan. A value that has several needs is counted for each.
#[derive(Default)]
pub struct Needs {
    parts: [usize; 6],
    /// Bytes of unplanned tensors.
    pub storage: usize,
    /// Whether a tensor in RAM has an initial value.
    pub initial_data: bool,
}

impl Needs {
    #[cfg_attr(not(feature = "full"), inline(always))]
    pub fn of<'a>(loader: &Loader<'a>, method: &MethodInfo<'a>) -> Result<Self> {
        let (mut slots, mut sizes, mut rank, mut storage) = (0usize, 0usize, 0, 0usize);
        let (initial_data, outputs) = walk(loader, method, &mut |_, need| {
            slots = slots.saturating_add(4);
            match need {
                Need::Sizes(count) => {
                    (sizes, rank) = (sizes.saturating_add(count), rank.max(count))
                }
                Need::Storage(bytes) => storage = storage.saturating_add(align(bytes)),
                Need::Slot | Need::External => {}
            }
            Ok(())
        })?;
        let directory = if slots > 0 { method.values.count().div_ceil(32) as usize * 2 } else { 0 };
        let (operators, inputs) =
            (method.operator_count() as usize, method.input_values().len().div_ceil(32));
        Ok(Self {
            parts: [operators, inputs, directory, slots, sizes, rank * outputs],
            storage,
            initial_data,
        })
    }

    pub fn record_bytes(&self) -> usize {
        self.parts.iter().fold(0usize, |words, &part| words.saturating_add(part)).saturating_mul(4)
    }
}

/// Visits every need of `method` in a fixed order. Returns whether a tensor has an initial value,
/// and the most outputs that a call has.
fn walk<'a>(
    loader: &Loader<'a>,
    method: &MethodInfo<'a>,
    visit: &mut dyn FnMut(u32, Need) -> Result<()>,
) -> Result<(bool, usize)> {
    if !FULL {
        return Ok((false, 1));
    }
    let (mut initial_data, mut outputs) = (false, 0);
    for index in 0..method.values.count() {
        let Entry::Tensor(tensor) = method.values.get(index)? else { continue };
        if tensor.dynamic {
            visit(index, Need::Sizes(tensor.info.rank()))?;
        }
        let external = tensor.is_external();
        if tensor.allocation.is_some() {
            initial_data |= external || tensor.data_index != 0;
        } else if external {
            visit(index, Need::External)?;
        } else if tensor.data_index == 0 && !tensor.name().is_empty() {
            // State that the exporter was told not to plan.
            visit(index, Need::Storage(tensor.info.byte_len()))?;
        }
    }

    let ports = method.output_values();
    let mut written = |index: u32, input: bool| match method.values.get(index)? {
        Entry::Scalar(_) | Entry::None => visit(index, Need::Slot),
        Entry::Tensor(tensor) if tensor.is_unplanned() && tensor.info.numel() > 0 => {
            let callers = loader.caller_buffers && (input || ports.contains(&index));
            visit(index, if callers { Need::Slot } else { Need::Storage(tensor.info.byte_len()) })
        }
        _ => Ok(()),
    };
    for &index in method.input_values() {
        written(index, true)?;
    }
    let mut views = false;
    for index in 0..method.instruction_count() {
        Site::with(loader, method, index, None, |site| {
            outputs = outputs.max(site.outputs.len());
            match site.kind(site.outputs.start) {
                // A loop's results are only ever changed in place. Anything else that is has
                // been given its memory as an input, as state, or where it was written.
                Kind::InOut => match site.written(&method.values)? {
                    [own] if ports.contains(own) && !method.input_values().contains(own) => {
                        written(*own, false)
                    }
                    _ => Ok(()),
                },
                Kind::View => {
                    views = true;
                    Ok(())
                }
                _ => site
                    .written(&method.values)?
                    .iter()
                    .try_for_each(|&index| written(index, false)),
            }
        })?;
    }
    for index in (0..method.instruction_count()).take_while(|_| views) {
        Site::with(loader, method, index, None, |site| match site.written(&method.values)? {
            &[view] if site.kind(site.outputs.start) == Kind::View => visit(view, Need::Slot),
            _ => Ok(()),
        })?;
    }
    Ok((initial_data, outputs))
}

/// The records of the method that an instance has lent its memory to.
#[derive(Default)]
pub struct Records<'a> {
    pub operators: &'a [u32],
    pub inputs_set: &'a mut [u32],
    /// A bit for each value that has a slot, and the number of slots before this group of 32.
    directory: &'a mut [[u32; 2]],
    slots: &'a mut [Slot],
    pub sizes: &'a mut [u32],
}

impl<'a> Records<'a> {
    /// Lays out the records of `method` in `bytes`, and its unplanned tensors from `address` on.
    /// Also returns the words for the running instruction's output sizes.
    pub fn new<'p>(
        loader: &Loader<'p>,
        method: &MethodInfo<'p>,
        bytes: &'a mut [u8],
        mut address: usize,
    ) -> Result<(Self, &'a mut [u32])> {
        bytes.fill(0);
        let mut words: &mut [u32] = cast_elements_mut(bytes)?;
        let parts = Needs::of(loader, method)?.parts;
        let mut take = |part: usize| match FULL || part < 2 {
            true => words.split_off_mut(..parts[part]).unwrap_or_default(),
            false => &mut [],
        };
        let [operators, inputs_set, directory, slots, sizes, staging] =
            [take(0), take(1), take(2), take(3), take(4), take(5)];
        for (index, entry) in (0..).zip(&mut *operators) {
            *entry = loader.find(&method.operator(index)?).unwrap_or(u32::MAX);
        }
        let directory = directory.as_chunks_mut().0;
        let slots = bytemuck::must_cast_slice_mut(slots.as_chunks_mut::<4>().0);
        let mut records = Self { operators, inputs_set, directory, slots, sizes };
        if !FULL || records.slots.is_empty() {
            return Ok((records, staging));
        }

        walk(loader, method, &mut |index, _| {
            records.directory.get_mut(index as usize / 32).ok_or(ErrorKind::BadIndex)?[0] |=
                1 << (index % 32);
            Ok(())
        })?;
        records.directory.iter_mut().fold(0, |before, [mask, first]| {
            *first = before;
            before + mask.count_ones()
        });
        let mut sizes = 0;
        walk(loader, method, &mut |index, need| {
            let slot = records.slot_mut(index)?;
            match need {
                Need::Slot => {}
                Need::Sizes(count) => {
                    slot.sizes = sizes as u32;
                    records.set_sizes(index, method.tensor(index)?.info.sizes)?;
                    sizes += count;
                }
                Need::Storage(bytes) => {
                    (slot.tag, slot.payload[0]) = (Slot::UNPLANNED, address as u32);
                    address += align(bytes);
                }
                Need::External => {
                    let data =
                        loader.program.tensor_data(&method.tensor(index)?)?.unwrap_or_default();
                    let offset =
                        data.as_ptr().addr().wrapping_sub(loader.program.data.as_ptr().addr());
                    (slot.tag, slot.payload[0]) = (Slot::EXTERNAL, offset as u32);
                }
            }
            Ok(())
        })?;
        Ok((records, staging))
    }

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
