//! `where`, which moves elements of one dtype without looking at them.

use bytemuck::Pod;

use super::complex::{Cell, encode};
use super::functions::Select;
use super::operand::{Walk, walk};
use super::{Operand, common_dtype, map_as};
use crate::arch::fpu::eights::{self, Side};
use crate::arguments::rows::{Rows, RowsMut, Table};
use crate::index::advance;
use crate::tensor::{DType, DTypes, TensorMut, cast_elements, cast_elements_mut};
use crate::{Error, Result};

/// The dtypes in the mask `D` whose elements take `width` bytes.
const fn has_width(mask: u32, width: usize) -> bool {
    let mut code = 0;
    while code < 32 {
        match DType::from_code(code) {
            Some(dtype) if dtype.width() == width && DTypes::from_bits(mask).contains(dtype) => {
                return true;
            }
            _ => code += 1,
        }
    }
    false
}

/// `a` where `condition` holds and elsewhere `b`, meeting in `common` if that is given.
pub fn choose<const D: u32>(
    operands @ [condition, a, b]: [Operand<'_>; 3],
    common: Option<DType>,
    out: &mut TensorMut<'_>,
) -> Result<()> {
    Error::DtypeMismatch.unless(matches!(condition.dtype(out.dtype()), DType::Bool | DType::U8))?;
    let common = common.map_or_else(|| common_dtype(&[a, b], out), Ok)?;
    let mut cells = [Cell::default(); 2];
    let mut sources = [None; 2];
    let mut same = common == out.dtype();
    for ((source, cell), operand) in sources.iter_mut().zip(&mut cells).zip([a, b]) {
        *source = match operand {
            Operand::Tensor(tensor) => {
                same &= tensor.dtype() == common;
                Some(tensor.bytes())
            }
            Operand::Scalar(scalar) => {
                *cell = encode::<D>(scalar, out.dtype())?;
                Some(bytemuck::bytes_of(&*cell))
            }
            Operand::Output => None,
        };
    }
    let (Operand::Tensor(condition), true) = (condition, same) else {
        return map_as::<D, Select>(common, &operands, &[], out);
    };
    let (out, layout) = out.parts();
    let (runs, mask) = (&mut walk(&operands, layout)?, condition.bytes());
    match common.width() {
        1 => choose_as::<u8>(runs, mask, sources, out),
        2 if const { has_width(D, 2) } => choose_as::<u16>(runs, mask, sources, out),
        4 if const { has_width(D, 4) } => choose_as::<u32>(runs, mask, sources, out),
        8 if const { has_width(D, 8) } => choose_as::<u64>(runs, mask, sources, out),
        16 if const { has_width(D, 16) } => choose_as::<Cell>(runs, mask, sources, out),
        _ => Err(Error::UnsupportedDtype),
    }
}

/// A source of `None` is the output itself.
fn choose_as<T: Pod>(
    runs: &mut Walk,
    mask: &[u8],
    [a, b]: [Option<&[u8]>; 2],
    out: &mut [u8],
) -> Result<()> {
    let (a, b) = (a.map(cast_elements::<T>).transpose()?, b.map(cast_elements::<T>).transpose()?);
    let out = cast_elements_mut::<T>(out)?;
    let (len, strides) = (runs.len(), runs.strides());
    let (rows, row_strides) = runs.take_rows();
    let grid = Grid { len, rows, row_strides };
    for starts in runs {
        let done = match (a, b, strides) {
            (Some(a), Some(b), [1, 1, 1, 1]) => grid.sweep::<T, 1, 1>(starts, mask, a, b, out),
            (Some(a), Some(b), [1, 1, 1, 0]) => grid.sweep::<T, 1, 0>(starts, mask, a, b, out),
            (Some(a), Some(b), [1, 1, 0, 1]) => grid.sweep::<T, 0, 1>(starts, mask, a, b, out),
            _ => (0..rows).try_for_each(|row| {
                (0..len).try_for_each(|step| {
                    let at = |k: usize| {
                        advance(advance(starts[k], row_strides[k], row), strides[k], step)
                    };
                    let (source, from) =
                        if *mask.get(at(1))? != 0 { (a, at(2)) } else { (b, at(3)) };
                    if let Some(source) = source {
                        *out.get_mut(at(0))? = *source.get(from)?;
                    }
                    Some(())
                })
            }),
        };
        done.ok_or(Error::IndexOutOfRange)?;
    }
    Ok(())
}

/// The two innermost dimensions of a walk.
struct Grid {
    len: usize,
    rows: usize,
    row_strides: [isize; 4],
}

impl Grid {
    /// The output and the mask run forwards; `a` and `b` have the strides `A` and `B`, 0 or 1.
    #[inline(never)]
    fn sweep<T: Pod, const A: usize, const B: usize>(
        &self,
        starts: [usize; 4],
        mask: &[u8],
        a: &[T],
        b: &[T],
        out: &mut [T],
    ) -> Option<()> {
        let len = self.len;
        let table = |k: usize, len| Table {
            start: starts[k],
            stride: self.row_strides[k],
            count: self.rows,
            len,
        };
        let (mut rows, mut masks) =
            (RowsMut::new(out, table(0, len))?, Rows::new(mask, table(1, len))?);
        let mut lefts = Rows::new(a, table(2, if A == 0 { 1 } else { len }))?;
        let mut rights = Rows::new(b, table(3, if B == 0 { 1 } else { len }))?;
        while let Some(mut out) = rows.next_row() {
            let (mut mask, mut a, mut b) = (masks.next()?, lefts.next()?, rights.next()?);
            let (a_first, b_first) = (*a.first()?, *b.first()?);
            // Spelled out, since a build for size unrolls nothing.
            macro_rules! sweep {
                ($count:literal in $word:ty: $($i:literal)*) => {
                    while out.len() >= $count {
                        let (group, rest) = out.split_first_chunk_mut::<$count>()?;
                        // One load brings all the flags of a group.
                        let flags = <$word>::from_le_bytes(*mask.first_chunk()?);
                        let x = a.get(..=($count - 1) * A)?;
                        let y = b.get(..=($count - 1) * B)?;
                        $(
                            let p = if A == 0 { a_first } else { *x.get($i)? };
                            let q = if B == 0 { b_first } else { *y.get($i)? };
                            group[$i] = if flags & 0xff << (8 * $i) != 0 { p } else { q };
                        )*
                        (out, mask) = (rest, mask.get($count..)?);
                        (a, b) = (a.get($count * A..)?, b.get($count * B..)?);
                    }
                };
            }
            if cfg!(arm_fpu) && size_of::<T>() == size_of::<f32>() {
                let side = |run, stride| {
                    let run: &[f32] = bytemuck::try_cast_slice(run).ok()?;
                    Some(if stride == 0 { Side::Repeat(*run.first()?) } else { Side::Run(run) })
                };
                let (groups, _) = bytemuck::try_cast_slice_mut(out).ok()?.as_chunks_mut();
                eights::select(mask, [side(a, A)?, side(b, B)?], groups)?;
                let done = len - len % 8;
                (out, mask) = (out.get_mut(done..)?, mask.get(done..)?);
                (a, b) = (a.get(done * A..)?, b.get(done * B..)?);
            } else {
                sweep!(8 in u64: 0 1 2 3 4 5 6 7);
            }
            sweep!(1 in u8: 0);
        }
        Some(())
    }
}
