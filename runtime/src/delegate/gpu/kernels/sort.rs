//! Stable sorts of each row, which are exact for every dtype: a bitonic network for short rows, and
//! a radix sort for the others.

use bytemuck::{Pod, Zeroable};

use super::keys::{Encoding, Keys};
use crate::delegate::gpu::buffers::Buffer;
use crate::delegate::gpu::shader::Keyed;
use crate::delegate::gpu::stream::{GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The longest row that a group sorts alone, as in `bitonic.wgsl`.
const SLOTS: usize = 4 * GROUP;
/// These two are as in `radix.wgsl` and `tile.wgsl`.
const DIGIT_BITS: u32 = 8;
const TILE: usize = 8 * GROUP;
/// About so many groups share a pass. They fill a large GPU, and leave few counts to add up.
pub(super) const BLOCKS: usize = 1024;
/// The most blocks whose counts one lane adds up.
const STRETCH: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BitonicParameters {
    encoding: Encoding,
    rows: u32,
    len: u32,
    levels: u32,
    wants_order: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RadixParameters {
    encoding: Encoding,
    rows: u32,
    len: u32,
    block: u32,
    blocks: u32,
    team: u32,
    shift: u32,
    has_spread: u32,
    wants_order: u32,
}

/// The result of a sort, in the shape of its input.
pub(super) struct Sorted {
    pub values: Tensor,
    /// The `U32` column that each value came from. It is empty unless it is asked for.
    pub order: Tensor,
}

impl Stream {
    /// Sorts each row along the last dimension; gives the values, and their `U32` indices.
    pub fn sort(&self, input: &Tensor, descending: bool) -> Result<[Tensor; 2]> {
        let keys = Keys { descending, ..Keys::of(self.contiguous(input)?)? };
        let Sorted { values, order } =
            self.sort_rows(&keys, input.shape().last().copied().unwrap_or(1), true)?;
        Ok([values, order.reshaped(input.shape())?])
    }

    /// Sorts each `len` elements of `keys`.
    pub(super) fn sort_rows(&self, keys: &Keys, len: usize, wants_order: bool) -> Result<Sorted> {
        if len > SLOTS {
            return self.radix_sort(keys, len, wants_order);
        }
        let (rows, padded) = (keys.tensor.numel() / len, len.next_power_of_two());
        let parameters = BitonicParameters {
            encoding: keys.encoding(),
            rows: rows as u32,
            len: len as u32,
            levels: padded.ilog2(),
            wants_order: wants_order.into(),
        };
        let sorted = self.room_to_sort(keys, wants_order)?;
        let (reads, writes) =
            ([&keys.tensor.buffer], [&sorted.values.buffer, &sorted.order.buffer]);
        let threads = (rows * padded).div_ceil(SLOTS) * GROUP;
        self.dispatch(keys.shader(Keyed::Bitonic), &parameters, &reads, &writes, threads)?;
        Ok(sorted)
    }

    fn room_to_sort(&self, keys: &Keys, wants_order: bool) -> Result<Sorted> {
        let values = self.tensor(keys.tensor.dtype, keys.tensor.shape())?;
        Ok(Sorted { order: self.words_if(wants_order, values.numel())?, values })
    }

    fn radix_sort(&self, keys: &Keys, len: usize, wants_order: bool) -> Result<Sorted> {
        let rows = keys.tensor.numel() / len;
        let block = (rows * len.div_ceil(TILE)).div_ceil(BLOCKS) * TILE;
        let blocks = len.div_ceil(block);
        let team = blocks.div_ceil(STRETCH).next_power_of_two();
        // Wide integers often hold small numbers. Floats differ in their high bits.
        let has_spread = matches!(keys.bits, 32 | 64) && !keys.tensor.dtype.is_float();
        let mut parameters = RadixParameters {
            encoding: keys.encoding(),
            rows: rows as u32,
            len: len as u32,
            block: block as u32,
            blocks: blocks as u32,
            team: team as u32,
            shift: 0,
            has_spread: has_spread.into(),
            wants_order: wants_order.into(),
        };
        let (counts, spread) = (self.words((rows * (blocks + 1)) << DIGIT_BITS)?, self.words(4)?);
        let run = |shader, parameters: &RadixParameters, reads: &[&Buffer], writes: &[&Buffer]| {
            let groups = rows * if shader == Keyed::RadixAccumulate { team } else { blocks };
            self.dispatch(keys.shader(shader), parameters, reads, writes, groups * GROUP)
        };
        let (counts, none) = (&counts.buffer, self.placeholder());
        let mut to = self.room_to_sort(keys, wants_order)?;
        if has_spread {
            self.fill(0.into(), &spread)?;
            let writes = [counts, &to.order.buffer, &spread.buffer];
            run(Keyed::RadixSurvey, &parameters, &[&keys.tensor.buffer], &writes)?;
        }

        // Passes that the survey finds needless write nothing, so all alternate between two buffers.
        let mut done: Option<Sorted> = None;
        loop {
            let (values, order) = match &done {
                Some(done) => (&done.values.buffer, &done.order.buffer),
                None => (&keys.tensor.buffer, none),
            };
            let reads = [values, none, none, &spread.buffer];
            run(Keyed::RadixCount, &parameters, &reads, &[counts])?;
            run(Keyed::RadixAccumulate, &parameters, &reads, &[counts])?;
            let reads = [values, order, counts, &spread.buffer];
            run(Keyed::RadixScatter, &parameters, &reads, &[&to.values.buffer, &to.order.buffer])?;
            parameters.shift += DIGIT_BITS;
            if parameters.shift >= keys.bits {
                return Ok(to);
            }
            parameters.encoding = Keys { tensor: to.values.clone(), ..*keys }.encoding();
            to = done.replace(to).map_or_else(|| self.room_to_sort(keys, wants_order), Ok)?;
        }
    }
}
