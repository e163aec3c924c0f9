//! The distinct rows of a matrix: sort them, and number the runs of equal ones. Only the number of
//! runs is read back.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::DType;

use super::keys::{Encoding, Keys};
use super::reduce::Folding;
use super::sort::{BLOCKS, Sorted};
use crate::delegate::gpu::fold::Fold;
use crate::delegate::gpu::shader::Keyed;
use crate::delegate::gpu::stream::{GROUP, Stream};
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

/// The elements that a group takes at a time, as in `runs.wgsl`.
const TILE: usize = 4 * GROUP;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct RunParameters {
    encoding: Encoding,
    len: u32,
    block: u32,
    blocks: u32,
    is_marked: u32,
    splits_nan: u32,
    has_order: u32,
    wants_inverse: u32,
    wants_starts: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RowParameters {
    encoding: Encoding,
    threads: u32,
    rows: u32,
    columns: u32,
    bits: u32,
    has_order: u32,
}

/// Which rows count as one, and what is wanted beside them.
#[derive(Clone, Copy)]
pub struct Grouping {
    /// Whether all equal rows do, and not only neighbours.
    pub sorted: bool,
    pub inverse: bool,
    pub counts: bool,
}

pub struct Unique {
    /// The first row of each group.
    pub rows: Tensor,
    /// Each input row's group, as `U32`.
    pub inverse: Option<Tensor>,
    /// The size of each group, as `U32`.
    pub counts: Option<Tensor>,
}

/// Where a run starts.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// At an element that does not equal the one before it, which a NaN never does.
    Unequal,
    /// Likewise, but all NaNs are equal, as they are to a sort.
    OtherKey,
    /// At a mark that is set.
    Marked,
}

/// The runs of a vector. Each tensor has room for a run at every element, or is not asked for and empty.
struct Runs {
    /// The first element of each or, for marks, the item of that.
    firsts: Tensor,
    /// Each item's run.
    inverse: Tensor,
    /// The place at which each starts.
    starts: Tensor,
    /// Their number.
    total: Tensor,
}

impl Stream {
    /// Groups the rows of a row-major matrix that is not empty. A row with a NaN equals none.
    pub fn unique(&self, matrix: &Tensor, grouping: Grouping) -> Result<Unique> {
        let ([rows, columns], keys) = (matrix.layout.shape().sizes()?, Keys::of(matrix.clone())?);
        let runs = match columns {
            1 => self.runs_of_elements(&keys, Start::Unequal, grouping)?,
            _ => self.runs_of_rows(&keys, grouping)?,
        };
        let total = self.download_word(&runs.total.buffer)? as usize;
        let leading = |all: &Tensor| all.layout.narrow(0, 0, total, 1).map(|it| all.view(it));

        let mut distinct = leading(&runs.firsts)?.reshaped(&[total, 1])?;
        if columns > 1 {
            let gathered = self.tensor(matrix.dtype, &[total, columns])?;
            distinct = self.on_rows(Keyed::Gather, &keys, Some(&distinct), gathered)?;
        }
        let lengths = || {
            let starts = Keys::of(runs.starts.reshaped(&[rows, 1])?)?;
            self.on_rows(Keyed::Lengths, &starts, None, self.words(total)?)
        };
        let counts = grouping.counts.then(lengths).transpose()?;
        Ok(Unique { rows: distinct, inverse: grouping.inverse.then_some(runs.inverse), counts })
    }

    fn runs_of_elements(&self, keys: &Keys, start: Start, grouping: Grouping) -> Result<Runs> {
        if !grouping.sorted {
            return self.runs(keys, None, start, grouping);
        }
        let Sorted { values, order } =
            self.sort_rows(keys, keys.tensor.numel(), grouping.inverse)?;
        let sorted = Keys { tensor: values, ..*keys };
        self.runs(&sorted, grouping.inverse.then_some(&order), start, grouping)
    }

    fn runs_of_rows(&self, keys: &Keys, grouping: Grouping) -> Result<Runs> {
        let [rows, columns] = keys.tensor.layout.shape().sizes()?;
        let sort = || self.sort_rows(&self.row_keys(keys)?, rows, true).map(|sorted| sorted.order);
        let order = grouping.sorted.then(sort).transpose()?;
        let marks = self.tensor(DType::U32, &[rows, columns])?;
        let marks = self.on_rows(Keyed::Mark, keys, order.as_ref(), marks)?;
        let marks =
            self.reduce(Folding::new(Fold::Max, DType::U32), &marks, Dims::new([1], 2)?)?.values;
        self.runs(&Keys::of(marks)?, order.as_ref(), Start::Marked, grouping)
    }

    /// The runs of all of `keys`, whose items are in `order` or else their own places.
    fn runs(
        &self,
        keys: &Keys,
        order: Option<&Tensor>,
        start: Start,
        grouping: Grouping,
    ) -> Result<Runs> {
        let len = keys.tensor.numel();
        let block = len.div_ceil(BLOCKS).next_multiple_of(TILE);
        let blocks = len.div_ceil(block);
        let parameters = RunParameters {
            encoding: keys.encoding(),
            len: len as u32,
            block: block as u32,
            blocks: blocks as u32,
            is_marked: (start == Start::Marked).into(),
            splits_nan: (start == Start::Unequal).into(),
            has_order: order.is_some().into(),
            wants_inverse: grouping.inverse.into(),
            wants_starts: grouping.counts.into(),
        };
        let (elements, counts, threads) =
            (&keys.tensor.buffer, self.words(blocks)?, blocks * GROUP);
        let shader = keys.shader(Keyed::CountRuns);
        self.dispatch(shader, &parameters, &[elements], &[&counts.buffer], threads)?;

        let runs = Runs {
            firsts: self.tensor(keys.tensor.dtype, &[len])?,
            inverse: self.words_if(grouping.inverse, len)?,
            starts: self.words_if(grouping.counts, len)?,
            total: self.words(1)?,
        };
        let reads = [elements, self.buffer_of(order), &counts.buffer];
        let writes = [&runs.firsts, &runs.inverse, &runs.starts, &runs.total].map(|it| &it.buffer);
        self.dispatch(keys.shader(Keyed::NumberRuns), &parameters, &reads, &writes, threads)?;
        Ok(runs)
    }

    /// A column of keys that order as the rows of `keys` do.
    ///
    /// Each round joins pairs of columns, after shrinking keys of two words to their ranks. So the
    /// work is at most twice that of sorting the elements, however long the rows are.
    fn row_keys(&self, keys: &Keys) -> Result<Keys> {
        let mut keys = keys.clone();
        while let [rows, columns @ 2..=usize::MAX] = keys.tensor.layout.shape().sizes()? {
            if keys.tensor.words() == 2 {
                let grouping = Grouping { sorted: true, inverse: true, counts: false };
                let ranks = self.runs_of_elements(&keys, Start::OtherKey, grouping)?.inverse;
                let bits = ranks.numel().next_power_of_two().ilog2();
                keys = Keys { tensor: ranks.reshaped(&[rows, columns])?, bits, ..keys };
            }
            let bits = 2 * keys.bits;
            let dtype = if bits <= u32::BITS { DType::U32 } else { DType::U64 };
            let pairs = self.tensor(dtype, &[rows, columns.div_ceil(2)])?;
            keys = Keys { tensor: self.on_rows(Keyed::Pair, &keys, None, pairs)?, bits, ..keys };
        }
        Ok(keys)
    }

    /// Fills `result` by an entry point of `rows.wgsl`, and returns it.
    fn on_rows(
        &self,
        shader: Keyed,
        matrix: &Keys,
        order: Option<&Tensor>,
        result: Tensor,
    ) -> Result<Tensor> {
        let [rows, columns] = matrix.tensor.layout.shape().sizes()?;
        let parameters = RowParameters {
            encoding: matrix.encoding(),
            threads: result.numel() as u32,
            rows: rows as u32,
            columns: columns as u32,
            bits: matrix.bits,
            has_order: order.is_some().into(),
        };
        let reads = [&matrix.tensor.buffer, self.buffer_of(order)];
        self.dispatch(
            matrix.shader(shader),
            &parameters,
            &reads,
            &[&result.buffer],
            result.numel(),
        )?;
        Ok(result)
    }
}
