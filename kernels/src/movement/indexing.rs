//! NumPy's advanced indexing, `x[i, :, j]`, to read and to write.
//!
//! An index is an integer tensor, whose negative values count from the end, or a mask, which covers
//! as many dimensions as it has and stands for the list of its set positions. The indices broadcast
//! against each other to the shape of the *picks*; each pick names a block of the other dimensions.
//! Picks are resolved a buffer at a time, so there is no scratch and no list of tensors.

use super::copy_runs;
use super::transfer::{Indices, Transfer, mover, offset_at, offsets_from, walkable, writer};
use super::views::resolve_index;
use crate::index::{Runs, advance, broadcast};
use crate::tensor::convert::CHUNK;
use crate::tensor::{DType, Layout, MAX_RANK, Shape, Tensor, TensorMut};
use crate::{Error, Result};

/// The `i`th index of a list; `None` takes a whole dimension.
pub type IndexList<'a, 'b> = &'b dyn Fn(usize) -> Result<Option<Tensor<'a>>>;

fn is_mask(index: &Tensor<'_>) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

/// Indices checked against the shape that they index.
pub struct Indexing<'a, 'b> {
    list: IndexList<'a, 'b>,
    count: usize,
    indexed: Shape,
    picks: Shape,
    /// A bit for each dimension that an index covers.
    covered: u32,
    /// A bit for each index that is a mask with just one element set.
    lone: u32,
    /// Where the picks' dimensions stand in the result: in place of the covered ones if those are
    /// neighbours, and otherwise first.
    place: usize,
}

impl<'a, 'b> Indexing<'a, 'b> {
    /// Checks the `count` indices of `list` against the shape `indexed`.
    pub fn new(indexed: &Shape, list: IndexList<'a, 'b>, count: usize) -> Result<Self> {
        Error::ShapeMismatch.unless(count <= MAX_RANK)?;
        let (mut picks, mut covered, mut lone, mut dim) = (Shape::default(), 0u32, 0, 0);
        for i in 0..count {
            let index = list(i)?;
            let span =
                index.as_ref().filter(|index| is_mask(index)).map_or(1, |mask| mask.shape().rank());
            let sizes = indexed.get(dim..dim + span).ok_or(Error::ShapeMismatch)?;
            if let Some(index) = index {
                picks = if is_mask(&index) {
                    Error::ShapeMismatch.unless(**index.shape() == *sizes)?;
                    let set = super::count_set(&index)?;
                    lone |= u32::from(set == 1) << i;
                    broadcast::common_shape(&picks, &[set])?
                } else {
                    broadcast::common_shape(&picks, index.shape())?
                };
                covered |= ((1 << span) - 1) << dim;
            }
            dim += span;
        }
        let first = covered.trailing_zeros() % 32;
        let neighbours = ((covered >> first) + 1).is_power_of_two();
        let place = if neighbours { first as usize } else { 0 };
        Ok(Self { list, count, indexed: indexed.clone(), picks, covered, lone, place })
    }

    /// The items for the dimensions that no index covers.
    fn uncovered<T>(
        &self,
        items: impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone,
    ) -> impl DoubleEndedIterator<Item = T> + Clone {
        let covered = self.covered;
        items.enumerate().filter(move |(dim, _)| covered >> dim & 1 == 0).map(|(_, item)| item)
    }

    /// The shape of the result.
    pub fn shape(&self) -> Result<Shape> {
        let rest = self.uncovered(self.indexed.iter());
        Shape::from_sizes(
            rest.clone()
                .take(self.place)
                .chain(self.picks.iter())
                .chain(rest.skip(self.place))
                .copied(),
        )
    }

    /// `out = input[indices]`.
    pub fn get(&self, input: &Tensor<'_>, out: &mut TensorMut<'_>) -> Result<()> {
        let transfer = mover(input, out)?;
        let (bytes, layout) = out.parts();
        let mut copier =
            Copier { dtype: Some(input.dtype()), transfer, from: input.bytes(), to: bytes };
        self.walk(input.layout(), layout, false, &mut copier)
    }

    /// `out[indices] = values`, or `+=` with `accumulate`. The values broadcast to the result's shape.
    pub fn put<const D: u32>(
        &self,
        values: &Tensor<'_>,
        accumulate: bool,
        out: &mut TensorMut<'_>,
    ) -> Result<()> {
        let transfer = writer::<D>(values, out, accumulate)?;
        let (bytes, layout) = out.parts();
        let dtype = Some(values.dtype()).filter(|_| !accumulate);
        let mut copier = Copier { dtype, transfer, from: values.bytes(), to: bytes };
        self.walk(
            layout,
            &values.layout().broadcast_to(&walkable(self.shape()?)?)?,
            true,
            &mut copier,
        )
    }

    /// Copies each pick's block from `indexed` to `result`, or with `put` the other way.
    fn walk(
        &self,
        indexed: &Layout,
        result: &Layout,
        put: bool,
        copier: &mut Copier<'_>,
    ) -> Result<()> {
        Error::ShapeMismatch.unless(*indexed.shape() == self.indexed)?;
        Error::OutputShape.unless(*result.shape() == self.shape()?)?;
        if result.numel() == 0 {
            return Ok(());
        }
        let added = self.picks.rank();
        let places =
            Layout::from_axes(result.axes().skip(self.place).take(added), result.offset())?;
        let mut axes = heapless::Vec::<_, MAX_RANK>::new();
        for (dim, (size, stride)) in self.uncovered(indexed.axes()).enumerate() {
            let (_, other) = result.axis(if dim < self.place { dim } else { dim + added })?;
            let _ = axes.push((size, if put { [stride, other] } else { [other, stride] }));
        }
        let mut block = Runs::from_axes(&mut axes.iter().copied(), [0, 0], true);
        let mut cursors = [0; MAX_RANK];
        let (mut done, total) = (0, places.numel());
        while done < total {
            let mut buffer = [indexed.offset(); CHUNK];
            let offsets = &mut buffer[..CHUNK.min(total - done)];
            self.resolve(indexed, done, &mut cursors, offsets)?;
            for (&picked, place) in offsets.iter().zip(offsets_from(&places, done)) {
                copier.copy(&mut block, if put { [picked, place] } else { [place, picked] })?;
            }
            done += offsets.len();
        }
        Ok(())
    }

    /// Adds every index's share to the offsets of the picks from `start` on. Each mask goes on from
    /// the position in its cursor.
    fn resolve(
        &self,
        indexed: &Layout,
        start: usize,
        cursors: &mut [usize],
        offsets: &mut [usize],
    ) -> Result<()> {
        let mut dim = 0;
        for (i, cursor) in cursors.iter_mut().enumerate().take(self.count) {
            match (self.list)(i)? {
                None => dim += 1,
                Some(mask) if is_mask(&mask) => {
                    let span = mask.shape().rank();
                    let covered =
                        Layout::from_axes(indexed.axes().skip(dim).take(span), indexed.offset())?;
                    // A mask's list lies along the picks' last dimension, so it repeats.
                    let positions = |from| (from..).zip(offsets_from(mask.layout(), from));
                    let set = |&(_, at): &(usize, usize)| {
                        mask.bytes().get(at).is_some_and(|&byte| byte != 0)
                    };
                    for offset in offsets.iter_mut() {
                        let (position, _) = positions(*cursor)
                            .chain(positions(0))
                            .find(set)
                            .ok_or(Error::IndexOutOfRange)?;
                        // A lone position serves every pick, and is not searched for again.
                        *cursor = position + usize::from(self.lone >> i & 1 == 0);
                        *offset = offset.wrapping_add(
                            offset_at(&covered, position).wrapping_sub(indexed.offset()),
                        );
                    }
                    dim += span;
                }
                Some(index) => {
                    let ((size, stride), indices) = (indexed.axis(dim)?, Indices::of(&index)?);
                    let layout = index.layout().broadcast_to(&self.picks)?;
                    for (offset, at) in offsets.iter_mut().zip(offsets_from(&layout, start)) {
                        *offset = advance(*offset, stride, resolve_index(indices.get(at)?, size)?);
                    }
                    dim += 1;
                }
            }
        }
        Ok(())
    }
}

/// Brings blocks across: as whole runs if it has a dtype, and otherwise element by element.
struct Copier<'a> {
    dtype: Option<DType>,
    transfer: Transfer,
    from: &'a [u8],
    to: &'a mut [u8],
}

impl Copier<'_> {
    fn copy(&mut self, block: &mut Runs<2>, [to, from]: [usize; 2]) -> Result<()> {
        let (len, [to_stride, from_stride]) = (block.len(), block.strides());
        if len == 1 {
            return (self.transfer)(self.to, to, self.from, from);
        }
        block.restart([to, from]);
        if let Some(dtype) = self.dtype {
            return copy_runs(dtype, block, self.from, self.to);
        }
        block.try_for_each(|[to, from]| {
            (0..len).try_for_each(|step| {
                (self.transfer)(
                    self.to,
                    advance(to, to_stride, step),
                    self.from,
                    advance(from, from_stride, step),
                )
            })
        })
    }
}
