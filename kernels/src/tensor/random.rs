//! Seeded tensors in random layouts, for property tests against naive references.

#![cfg(test)]

use fastrand::Rng;

use super::{DimOrder, Element, Layout, Tensor, TensorMut, View, ViewMut};
use crate::index::Dims;

/// Up to four sizes below `limit`; now and then one is zero.
pub(crate) fn shape(rng: &mut Rng, limit: usize) -> Vec<usize> {
    (0..rng.usize(..5)).map(|_| if rng.u8(..16) == 0 { 0 } else { rng.usize(1..limit) }).collect()
}

/// A layout in any dim order, with some dimensions flipped.
pub(crate) fn layout(rng: &mut Rng, shape: &[usize]) -> Layout {
    let mut order: Vec<u8> = (0..shape.len() as u8).collect();
    rng.shuffle(&mut order);
    let mut layout = Layout::with_dim_order(shape, DimOrder::new(&order).unwrap()).unwrap();
    for (dim, &size) in shape.iter().enumerate() {
        if size > 0 && rng.u8(..6) == 0 {
            layout = layout.narrow(dim, size - 1, size, -1).unwrap();
        }
    }
    layout
}

/// The coordinates of every element, in row-major order.
pub(crate) fn all_coordinates(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |prefixes, &size| {
        let extend = |prefix: Vec<usize>| (0..size).map(move |at| [&prefix[..], &[at]].concat());
        prefixes.into_iter().flat_map(extend).collect()
    })
}

/// A tensor that owns its memory.
pub(crate) struct Sample<T> {
    data: Vec<T>,
    layout: Layout,
}

impl<T: Element> Sample<T> {
    /// Elements drawn from `element`, in a random layout.
    pub(crate) fn new(
        rng: &mut Rng,
        shape: &[usize],
        mut element: impl FnMut(&mut Rng) -> T,
    ) -> Self {
        let layout = layout(rng, shape);
        Self { data: (0..layout.extent()).map(|_| element(rng)).collect(), layout }
    }

    /// An output in a random layout, holding a value that no kernel may rely on.
    pub(crate) fn output(rng: &mut Rng, shape: &[usize]) -> Self {
        Self::new(rng, shape, |_| 77.cast())
    }

    pub(crate) fn view(&self) -> View<'_, T> {
        View::with_layout(&self.data, self.layout.clone()).unwrap()
    }

    pub(crate) fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::with_layout(&mut self.data, self.layout.clone()).unwrap()
    }

    /// The elements of each output of a reduction.
    pub(crate) fn lanes(&self, split: &Split) -> Vec<Vec<T>> {
        split.lanes().iter().map(|lane| lane.iter().map(|at| self.get(at)).collect()).collect()
    }

    pub(crate) fn tensor(&self) -> Tensor<'_> {
        self.view().into()
    }

    pub(crate) fn tensor_mut(&mut self) -> TensorMut<'_> {
        let bytes = bytemuck::cast_slice_mut(&mut self.data);
        TensorMut::from_bytes(T::DTYPE, bytes, self.layout.clone()).unwrap()
    }

    pub(crate) fn get(&self, coordinates: &[usize]) -> T {
        self.data[self.layout.offset_of(coordinates).unwrap()]
    }

    /// The elements in row-major order.
    pub(crate) fn to_vec(&self) -> Vec<T> {
        self.view().iter().collect()
    }
}

/// A random choice of the dimensions to reduce.
pub(crate) struct Split {
    pub(crate) dims: Dims,
    sizes: Vec<usize>,
}

impl Split {
    pub(crate) fn new(rng: &mut Rng, shape: &[usize]) -> Self {
        let chosen = (0..shape.len() as i64).filter(|_| rng.bool());
        Self { dims: Dims::new(chosen, shape.len()).unwrap(), sizes: shape.to_vec() }
    }

    /// One dimension, and its number from the front or from the end.
    pub(crate) fn one(rng: &mut Rng, shape: &[usize]) -> (Self, i64) {
        let rank = shape.len().max(1) as i64;
        let dim = rng.i64(-rank..rank);
        (Self::along(shape, dim), dim)
    }

    pub(crate) fn along(shape: &[usize], dim: i64) -> Self {
        Self { dims: Dims::new([dim], shape.len()).unwrap(), sizes: shape.to_vec() }
    }

    /// The sizes of the reduced or of the kept dimensions, with 1 for the others.
    fn only(&self, reduced: bool) -> Vec<usize> {
        let size = |(dim, &size)| if self.dims.contains(dim) == reduced { size } else { 1 };
        self.sizes.iter().enumerate().map(size).collect()
    }

    pub(crate) fn shape(&self, keepdim: bool) -> Vec<usize> {
        let sizes = self.only(false).into_iter().enumerate();
        sizes.filter(|&(dim, _)| keepdim || !self.dims.contains(dim)).map(|(_, n)| n).collect()
    }

    /// For each output, the coordinates of its elements.
    pub(crate) fn lanes(&self) -> Vec<Vec<Vec<usize>>> {
        let steps = all_coordinates(&self.only(true));
        let lane = |first: Vec<usize>| {
            steps.iter().map(|step| first.iter().zip(step).map(|(a, b)| a + b).collect()).collect()
        };
        all_coordinates(&self.only(false)).into_iter().map(lane).collect()
    }
}
