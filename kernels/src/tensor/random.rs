//! Seeded tensors in random layouts, for property tests against naive references.

use fastrand::Rng;

use super::{DimOrder, Element, Layout, Tensor, TensorMut, View};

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
