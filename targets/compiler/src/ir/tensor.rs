//! Descriptions of tensors: in a program, and in a test case.

use rushlight_kernels::tensor::{DType, DimOrder, Element, Layout};

use super::Data;

/// Where a planned tensor lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub memory: u32,
    pub offset: u64,
}

/// A tensor's dtype, shape and dim order, and optionally its data and its place.
///
/// Nothing is checked until the runtime loads the program.
///
/// ```
/// use rushlight_compiler::{DType, Tensor};
///
/// let image = Tensor::new(DType::I8, &[1, 3, 32, 32]).dim_order(&[0, 2, 3, 1]);
/// let weights = Tensor::of(&[2, 2], &[1f32, 0.0, 0.0, 1.0]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub(crate) dtype: DType,
    pub(crate) sizes: Vec<i32>,
    pub(crate) dim_order: Vec<u8>,
    pub(crate) dynamic: bool,
    /// A constant's elements, or the initial value of a tensor that also has a place.
    pub(crate) data: Option<Data>,
    pub(crate) place: Option<Place>,
    pub(crate) name: Option<String>,
    /// Whether the data lies in a `.ptd` file, under `name`.
    pub(crate) external: bool,
}

impl Tensor {
    /// A contiguous tensor with no data.
    pub fn new(dtype: DType, sizes: &[i32]) -> Self {
        Self {
            dtype,
            sizes: sizes.to_vec(),
            dim_order: (0..sizes.len()).map(|dim| dim as u8).collect(),
            dynamic: false,
            data: None,
            place: None,
            name: None,
            external: false,
        }
    }

    /// A contiguous tensor that holds `elements`.
    pub fn of<T: Element>(sizes: &[i32], elements: &[T]) -> Self {
        Self::new(T::DTYPE, sizes).data(elements)
    }

    /// Sets the data to the bytes of `elements`, in memory order, whatever the dtype.
    #[must_use]
    pub fn data<T: bytemuck::NoUninit>(mut self, elements: &[T]) -> Self {
        self.data = Some(bytemuck::cast_slice::<T, u8>(elements).into());
        self
    }

    /// Sets the order of the dimensions in memory, outermost first.
    #[must_use]
    pub fn dim_order(mut self, order: &[u8]) -> Self {
        self.dim_order = order.to_vec();
        self
    }

    /// Lets the shape change at run time; the sizes are then upper bounds.
    #[must_use]
    pub fn dynamic(mut self) -> Self {
        self.dynamic = true;
        self
    }

    /// Places the tensor `offset` bytes into `memory`. Memory ids start at 1.
    #[must_use]
    pub fn at(mut self, memory: u32, offset: u64) -> Self {
        self.place = Some(Place { memory, offset });
        self
    }

    /// Names the tensor. Methods share state if they name the same tensors in memory 2.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Keeps the data in the `.ptd` file under `name`, and out of the program.
    #[must_use]
    pub fn external(mut self, name: &str) -> Self {
        self.external = true;
        self.named(name)
    }

    /// So many int8 elements in a row, as a layer takes its tensors.
    pub(crate) fn bytes_of(len: usize) -> Self {
        Self::new(DType::I8, &[len as i32])
    }

    /// So many bytes of elements of a `dtype`, in a row.
    pub(crate) fn flat(dtype: DType, bytes: usize) -> Self {
        Self::new(dtype, &[(bytes / dtype.width()) as i32])
    }

    /// So many words in a row, as a layer takes its scratch.
    pub(crate) fn words_of(len: usize) -> Self {
        Self::new(DType::I32, &[len as i32])
    }

    /// The size in bytes, at the upper bound; `None` for a negative size or an overflow.
    pub(crate) fn checked_bytes(&self) -> Option<u64> {
        let width = self.dtype.width() as u64;
        self.sizes.iter().try_fold(width, |bytes, &size| bytes.checked_mul(size.try_into().ok()?))
    }

    /// The size in bytes of a tensor that the runtime has verified.
    pub(crate) fn bytes(&self) -> u64 {
        self.checked_bytes().unwrap_or(0)
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.sizes.iter().map(|&size| size as usize).collect()
    }

    /// Its dim order, as indices.
    pub(crate) fn order(&self) -> Vec<usize> {
        self.dim_order.iter().map(|&dim| dim.into()).collect()
    }

    /// The sizes of the dimensions that `order` lists.
    pub(crate) fn sizes_in(&self, order: &[usize]) -> Vec<usize> {
        order.iter().map(|&dim| self.sizes[dim] as usize).collect()
    }

    /// Where the elements lie; `None` if the shape is dynamic.
    pub(crate) fn layout(&self) -> Option<Layout> {
        let layout = Layout::with_dim_order(&self.shape(), DimOrder::new(&self.dim_order).ok()?);
        layout.ok().filter(|_| !self.dynamic)
    }

    /// The size and the stride of each dimension; `None` if the shape is dynamic.
    pub(crate) fn axes(&self) -> Option<Vec<[usize; 2]>> {
        Some(self.layout()?.axes().map(|(size, stride)| [size, stride as usize]).collect())
    }

    /// Likewise once it is broadcast to `sizes`, if it can be.
    pub(crate) fn broadcast_axes(&self, sizes: &[usize]) -> Option<Vec<[usize; 2]>> {
        let own = std::iter::repeat_n([1, 0], sizes.len().checked_sub(self.sizes.len())?)
            .chain(self.axes()?);
        let axis = |([own, step], &size): ([usize; 2], &usize)| match own {
            1 => Some([size, 0]),
            _ => (own == size).then_some([size, step]),
        };
        own.zip(sizes).map(axis).collect()
    }

    /// The dimensions longer than 1, outermost first: all of the dim order that matters.
    pub(crate) fn long_dims(&self) -> impl Iterator<Item = usize> {
        self.dim_order.iter().map(|&dim| usize::from(dim)).filter(|&dim| self.sizes[dim] != 1)
    }

    /// Whether the elements lie as they would in `order`. Dimensions of size 1 fit anywhere.
    pub(crate) fn has_dim_order(&self, order: impl IntoIterator<Item = usize>) -> bool {
        self.long_dims().eq(order.into_iter().filter(|&dim| self.sizes.get(dim) != Some(&1)))
    }

    pub(crate) fn is_row_major(&self) -> bool {
        self.has_dim_order(0..self.sizes.len())
    }

    /// Whether the positions along `dim` are runs of bytes that follow each other.
    pub(crate) fn is_outermost(&self, dim: usize) -> bool {
        let outer = self.dim_order.iter().map(|&dim| usize::from(dim)).take_while(|&d| d != dim);
        outer.into_iter().all(|outer| self.sizes[outer] == 1)
    }

    /// Whether each element lies at the same byte offset in both tensors.
    pub(crate) fn is_laid_out_as(&self, other: &Self) -> bool {
        (self.dtype, &self.sizes, self.dynamic) == (other.dtype, &other.sizes, other.dynamic)
            && (self.dim_order == other.dim_order
                || !self.dynamic && self.long_dims().eq(other.long_dims()))
    }

    /// The same dtype and dim order with `size` positions along `dim`, and no data or place.
    pub(crate) fn with_size(&self, dim: usize, size: usize) -> Self {
        let mut tensor = Self::new(self.dtype, &self.sizes).dim_order(&self.dim_order);
        tensor.sizes[dim] = size as i32;
        tensor
    }
}

/// An input or an expected output of a bundle's test case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Datum {
    /// A tensor with its data.
    Tensor(Tensor),
    /// An integer.
    Int(i64),
    /// A truth value.
    Bool(bool),
    /// A float.
    Double(f64),
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}
