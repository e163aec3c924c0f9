//! Products of complex matrices, an element at a time.

use crate::Result;
use crate::elementwise::{Complex, read, write};
use crate::index::{Runs, advance};
use crate::tensor::{Layout, Scalar, Tensor, TensorMut};

/// As [`matmul`](super::matmul), which has checked the shapes and dtypes.
pub(super) fn products<const D: u32>(
    left: &Tensor<'_>,
    right: &Tensor<'_>,
    addend: Option<(&Tensor<'_>, [Scalar; 2])>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    let at = |tensor: &Tensor<'_>, offset| read::<D>(tensor.dtype(), tensor.bytes(), offset);
    let [beta, alpha] = addend.map_or([0.0, 1.0], |(_, factors)| factors.map(Scalar::to::<f64>));
    let (bytes, layout) = out.parts();
    let absent = Layout::contiguous(&[])?;
    let added =
        addend.map_or(&absent, |(addend, _)| addend.layout()).broadcast_to(layout.shape())?;
    let [rows, columns] = [2, 1].map(|back| layout.rank().wrapping_sub(back));
    let ((depth, across), (_, down)) = (left.layout().axis(columns)?, right.layout().axis(rows)?);
    // Each result starts at its row of `left` and its column of `right`.
    let stride = |layout: &Layout, dim| layout.axis(dim).unwrap_or_default().1;
    let mut axes = layout.axes().enumerate().map(|(dim, (size, own))| {
        let row = if dim == columns { 0 } else { stride(left.layout(), dim) };
        let column = if dim == rows { 0 } else { stride(right.layout(), dim) };
        (size, [own, row, column, stride(&added, dim)])
    });
    let starts = [layout, left.layout(), right.layout(), &added].map(Layout::offset);
    for [to, row, column, place] in Runs::from_axes(&mut axes, starts, true).elements() {
        let mut sum = Complex::ZERO;
        for k in 0..depth {
            sum += at(left, advance(row, across, k))? * at(right, advance(column, down, k))?;
        }
        sum *= alpha;
        // A factor of zero hides NaN, as in BLAS.
        if let Some((addend, _)) = addend.filter(|_| beta != 0.0) {
            sum += at(addend, place)? * beta;
        }
        write::<D>(left.dtype(), bytes, to, sum)?;
    }
    Ok(())
}
