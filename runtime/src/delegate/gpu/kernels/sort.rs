//! Stable sorts of each row, which are exact for every dtype: a bitonic network for short rows, and
//! a radix sort for the others. The network also finds a row's first elements without sorting it all.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::tensor::Layout;

use super::keys::{Encoding, Keys};
use crate::delegate::gpu::buffers::Buffer;
use crate::delegate::gpu::shader::Keyed;
use crate::delegate::gpu::stream::{DECLINED, GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The longest row that a group sorts alone, as in `bitonic.wgsl`.
const SLOTS: usize = 4 * GROUP;
/// The most elements that the network selects from a longer row. Its steps grow as the square of
/// their logarithm, so for many the radix sort does less.
const MAX_SELECTED: usize = 64;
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
    parts: u32,
    levels: u32,
    kept: u32,
    kept_levels: u32,
    result_len: u32,
    has_origins: u32,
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

/// The result of a sort, in row-major order.
pub(super) struct Sorted {
    pub values: Tensor,
    /// The `U32` column that each value came from. It is empty unless it is asked for.
    pub order: Tensor,
}

impl Stream {
    /// The first `kept` of each row along the last dimension in sorted order, and their `U32` indices.
    pub fn sort(&self, input: &Tensor, descending: bool, kept: usize) -> Result<[Tensor; 2]> {
        let mut keys = Keys { descending, ..Keys::of(self.contiguous(input)?)? };
        let last = input.rank().checked_sub(1).ok_or(DECLINED)?;
        let mut len = input.shape()[last];
        DECLINED.unless((1..=len).contains(&kept))?;
        if len > SLOTS && kept > MAX_SELECTED {
            let Sorted { values, order } = self.radix_sort(&keys, len, true)?;
            let layout = Layout::contiguous(input.shape())?.narrow(last, 0, kept, 1)?;
            return Ok([values.view(layout.clone()), order.view(layout)]);
        }
        let (rows, mut origins) = (input.numel() / len, None);
        loop {
            let Sorted { values, order } =
                self.bitonic(&keys, len, kept, origins.as_ref(), true)?;
            if len <= SLOTS {
                let shape = input.layout.shape().with_size(last, kept)?;
                return Ok([values.reshaped(&shape)?, order.reshaped(&shape)?]);
            }
            (len, keys.tensor, origins) = (values.numel() / rows, values, Some(order));
        }
    }

    /// Sorts each `len` elements of `keys`.
    pub(super) fn sort_rows(&self, keys: &Keys, len: usize, wants_order: bool) -> Result<Sorted> {
        match len > SLOTS {
            true => self.radix_sort(keys, len, wants_order),
            false => self.bitonic(keys, len, len, None, wants_order),
        }
    }

    /// The first `kept` of each [`SLOTS`] elements in rows of `len`, or of fewer at a row's end. Their
    /// order is that of `origins`, if there are any, and else their columns.
    fn bitonic(
        &self,
        keys: &Keys,
        len: usize,
        kept: usize,
        origins: Option<&Tensor>,
        wants_order: bool,
    ) -> Result<Sorted> {
        let (rows, parts) = (keys.tensor.numel() / len, len.div_ceil(SLOTS));
        let padded = len.next_power_of_two().min(SLOTS);
        let result_len = len / SLOTS * kept + kept.min(len % SLOTS);
        let parameters = BitonicParameters {
            encoding: keys.encoding(),
            rows: rows as u32,
            len: len as u32,
            parts: parts as u32,
            levels: padded.ilog2(),
            kept: kept as u32,
            kept_levels: kept.next_power_of_two().ilog2(),
            result_len: result_len as u32,
            has_origins: origins.is_some().into(),
            wants_order: wants_order.into(),
        };
        let sorted = self.room_to_sort(keys, rows * result_len, wants_order)?;
        let reads = [&keys.tensor.buffer, self.buffer_of(origins)];
        let writes = [&sorted.values.buffer, &sorted.order.buffer];
        let threads = (rows * parts * padded).div_ceil(SLOTS) * GROUP;
        self.dispatch(keys.shader(Keyed::Bitonic), &parameters, &reads, &writes, threads)?;
        Ok(sorted)
    }

    fn room_to_sort(&self, keys: &Keys, len: usize, wants_order: bool) -> Result<Sorted> {
        let values = self.tensor(keys.tensor.dtype, &[len])?;
        Ok(Sorted { values, order: self.words_if(wants_order, len)? })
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
        let room = || self.room_to_sort(keys, rows * len, wants_order);
        let mut to = room()?;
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
            to = done.replace(to).map_or_else(room, Ok)?;
        }
    }
}
