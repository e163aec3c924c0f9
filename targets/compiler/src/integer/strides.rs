//! Where the elements of a tensor lie in a buffer, after any reshapes, permutations and slices.
//!
//! A dimension may consist of several axes, outermost first. Flattening a channels-last image of 8
//! channels and 5 pixels gives one dimension with the axes (size 8, stride 1) and (size 5, stride 8).
//! So few reshapes need a copy, and a row of such changes needs only one.

/// So many positions, `stride` elements apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
}

/// Every axis has at least two positions, and none continues the next in its dimension. So equal
/// arrangements compare equal. There is at least one element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strides {
    offset: usize,
    dims: Vec<Vec<Axis>>,
}

/// The same positions in the same order, in the fewest axes.
fn merged(axes: impl IntoIterator<Item = Axis>) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for axis in axes.into_iter().filter(|axis| axis.size > 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == axis.size * axis.stride => {
                *outer = Axis { size: outer.size * axis.size, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}

fn size(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<usize> = (0..order.len()).collect();
    inverse.sort_by_key(|&at| order[at]);
    inverse
}

/// The items at the positions in `order`.
pub fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&at| items[at].clone()).collect()
}

impl Strides {
    /// No size is zero.
    pub fn row_major(sizes: &[usize]) -> Self {
        let axis =
            |dim: usize| Axis { size: sizes[dim], stride: sizes[dim + 1..].iter().product() };
        Self { offset: 0, dims: (0..sizes.len()).map(|dim| merged([axis(dim)])).collect() }
    }

    /// Without gaps, with the dimensions in `order`, outermost first.
    pub fn dense(sizes: &[usize], order: &[usize]) -> Self {
        Self::row_major(&permuted(sizes, order)).permute(&inverse(order))
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.dims.iter().map(|axes| size(axes)).collect()
    }

    pub fn numel(&self) -> usize {
        self.dims.iter().map(|axes| size(axes)).product()
    }

    /// The fewest axes that visit the elements in row-major order.
    pub fn axes(&self) -> Vec<Axis> {
        merged(self.dims.concat())
    }

    pub fn is_row_major(&self) -> bool {
        matches!(self.axes()[..], [] | [Axis { stride: 1, .. }])
    }

    /// The dimensions from the outermost in memory to the innermost. Those that do not advance, such
    /// as the ones of size 1, come first.
    pub fn order(&self) -> Vec<usize> {
        let stride = |dim: usize| self.dims[dim].iter().map(|axis| axis.stride).find(|&it| it > 0);
        let mut order: Vec<usize> = (0..self.dims.len()).collect();
        order.sort_by_key(|&dim| std::cmp::Reverse(stride(dim).unwrap_or(usize::MAX)));
        order
    }

    /// The offset of each element, in row-major order.
    pub fn offsets(&self) -> Vec<usize> {
        self.axes().iter().fold(vec![self.offset], |starts, axis| {
            let mut offsets = Vec::with_capacity(starts.len() * axis.size);
            for start in starts {
                offsets.extend((0..axis.size).map(|at| start + at * axis.stride));
            }
            offsets
        })
    }

    /// `order` has each dimension once.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self { offset: self.offset, dims: permuted(&self.dims, order) }
    }

    /// The sizes that make each axis of `dims` a dimension of its own.
    pub fn axis_sizes(&self, dims: std::ops::Range<usize>) -> Vec<usize> {
        self.dims[dims].iter().flatten().map(|axis| axis.size).collect()
    }

    /// `None` if the count differs, or if a new dimension would end inside an axis that it does not divide.
    pub fn reshape(&self, sizes: &[usize]) -> Option<Self> {
        let (mut axes, mut dims) = (self.axes(), vec![Vec::new(); sizes.len()]);
        for (dim, &size) in dims.iter_mut().zip(sizes).rev() {
            let mut rest = size;
            while rest != 1 {
                let Axis { size, stride } = axes.pop()?;
                let taken = size.min(rest);
                if size.checked_rem(taken)? != 0 || rest % taken != 0 {
                    return None;
                }
                axes.extend(
                    (size > taken).then(|| Axis { size: size / taken, stride: stride * taken }),
                );
                dim.insert(0, Axis { size: taken, stride });
                rest /= taken;
            }
        }
        axes.is_empty().then_some(Self { offset: self.offset, dims })
    }

    /// `len` positions along `dim`, `step` apart. `None` if they leave the dimension, or cut across
    /// its inner axes.
    pub fn slice(&self, dim: usize, start: usize, len: usize, step: usize) -> Option<Self> {
        let (mut axes, mut start, mut offset) = (&self.dims.get(dim)?[..], start, self.offset);
        let last = len.checked_sub(1)?.checked_mul(step)?.checked_add(start)?;
        if last >= size(axes) {
            return None;
        }
        let (span, mut kept) = (last - start, Vec::new());
        while let [outer, inner @ ..] = axes {
            let block = size(inner);
            offset += start / block * outer.stride;
            if start % block + span < block {
                (axes, start) = (inner, start % block);
                continue;
            } else if block > 1 && (step != 1 || start % block != 0 || !len.is_multiple_of(block)) {
                return None;
            }
            kept = [&[Axis { size: len / block, stride: outer.stride * step }], inner].concat();
            break;
        }
        let mut dims = self.dims.clone();
        dims[dim] = merged(kept);
        Some(Self { offset, dims })
    }

    /// Broadcast to `sizes`, as NumPy does it.
    pub fn expand(&self, sizes: &[usize]) -> Option<Self> {
        let added = sizes.len().checked_sub(self.dims.len())?;
        let own = std::iter::repeat_n(Vec::new(), added).chain(self.dims.iter().cloned());
        let dims = own.zip(sizes).map(|(axes, &wanted)| match size(&axes) {
            1 if wanted > 0 => Some(merged([Axis { size: wanted, stride: 0 }])),
            size => (size == wanted).then_some(axes),
        });
        Some(Self { offset: self.offset, dims: dims.collect::<Option<_>>()? })
    }

    /// With size 1 in each dimension that only repeats an element.
    pub fn unexpanded(&self) -> Self {
        let advances = |axes: &&Vec<Axis>| axes.iter().any(|axis| axis.stride > 0);
        let dims = self.dims.iter().map(|axes| Some(axes).filter(advances).cloned());
        Self { offset: self.offset, dims: dims.map(Option::unwrap_or_default).collect() }
    }

    /// With each position along `dim` so many `times` in a row.
    pub fn repeat_each(&self, dim: usize, times: usize) -> Self {
        let mut dims = self.dims.clone();
        dims[dim] = merged(dims[dim].iter().copied().chain([Axis { size: times, stride: 0 }]));
        Self { offset: self.offset, dims }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets of the elements whose coordinates `source` maps to those of `old`.
    fn gathered(
        old: &Strides,
        sizes: &[usize],
        source: impl Fn(&[usize]) -> Vec<usize>,
    ) -> Vec<usize> {
        let offsets = old.offsets();
        let offset = |mut index: usize| {
            let mut at = sizes.to_vec();
            for size in at.iter_mut().rev() {
                (index, *size) = (index / *size, index % *size);
            }
            offsets
                [source(&at).iter().zip(old.sizes()).fold(0, |flat, (at, size)| flat * size + at)]
        };
        (0..sizes.iter().product()).map(offset).collect()
    }

    #[test]
    fn changes_in_a_row_select_the_elements_that_each_alone_would() {
        let (random, mut made) = (&mut fastrand::Rng::with_seed(1), [0; 4]);
        for _ in 0..600 {
            let mut old = Strides::row_major(&[(); 3].map(|()| [1, 2, 3, 4, 6][random.usize(..5)]));
            for _ in 0..6 {
                let (sizes, kind, dim) = (old.sizes(), random.usize(..4), random.usize(..3));
                let mut order = [0, 1, 2];
                random.shuffle(&mut order);
                let (start, step) = (random.usize(..sizes[dim]), random.usize(1..3));
                let len = random.usize(1..=(sizes[dim] - start).div_ceil(step));
                let mut divisor =
                    |of: usize| (1..=random.usize(1..=of)).rfind(|&it| of.is_multiple_of(it));
                let first = divisor(old.numel()).unwrap();
                let second = divisor(old.numel() / first).unwrap();
                let new = match kind {
                    0 => Some(old.permute(&order)),
                    1 => old.slice(dim, start, len, step),
                    2 => Some(old.repeat_each(dim, 2)),
                    _ => old.reshape(&[first, second, old.numel() / first / second]),
                };
                let Some(new) = new else { continue };
                let along = |at: &[usize], position: usize| {
                    Vec::from_iter((0..3).map(|it| if it == dim { position } else { at[it] }))
                };
                let expected = match kind {
                    0 => gathered(&old, &new.sizes(), |at| permuted(at, &inverse(&order))),
                    1 => gathered(&old, &new.sizes(), |at| along(at, start + at[dim] * step)),
                    2 => gathered(&old, &new.sizes(), |at| along(at, at[dim] / 2)),
                    _ => old.offsets(),
                };
                assert_eq!(new.offsets(), expected, "{old:?} to {new:?}");
                assert!(kind != 1 || new.sizes()[dim] == len);
                (old, made[kind]) = (new, made[kind] + 1);
            }
        }
        assert!(made.iter().all(|&count| count > 500), "{made:?}");
    }
}
