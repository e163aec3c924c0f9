//! Unrolled `f32` loops for the operators that networks spend their time in.
//!
//! They apply when every tensor is `f32` and runs forwards or stands still along the output's
//! innermost dimension. A call covers two dimensions, so that short rows cost little.

use super::Operand;
use super::operand::walk;
use super::operator::{Job, Operator, Parameters};
use crate::Result;
use crate::arch::fpu::eights::{Group, Side, apply};
use crate::arguments::rows::{Rows, RowsMut, Table};
use crate::tensor::{DType, TensorMut, cast_elements_mut};

#[derive(Clone, Copy)]
enum Kind {
    Run,
    Repeat,
    Output,
}

/// Where an operand's rows lie.
#[derive(Clone, Copy)]
struct Lane<'a> {
    kind: Kind,
    data: &'a [f32],
    start: usize,
    row_stride: isize,
}

/// `rows` runs of `len` elements.
pub(super) struct Block<'a> {
    lanes: [Lane<'a>; 2],
    start: usize,
    row_stride: isize,
    rows: usize,
    len: usize,
    parameters: Parameters<f32>,
}

/// Runs the job and returns true, unless it is not one for these loops.
pub(super) fn run(
    job: &Job<'_>,
    out: &mut TensorMut<'_>,
    rows: fn(&Block<'_>, &mut [f32]) -> bool,
) -> Result<bool> {
    if job.common != DType::F32 || out.dtype() != DType::F32 {
        return Ok(false);
    }
    let (out, layout) = out.parts();
    let out = cast_elements_mut(out)?;
    let mut runs = walk(job.operands, layout)?;
    let ([out_stride, strides @ ..], len) = (runs.strides(), runs.len());
    let (count, [row_stride, row_strides @ ..]) = runs.take_rows();
    let mut scalars = [0.0; 2];
    let mut lanes = [Lane { kind: Kind::Output, data: &[], start: 0, row_stride: 0 }; 2];
    for (k, (operand, scalar)) in job.operands.iter().zip(&mut scalars).enumerate().take(2) {
        let (kind, data) = match (operand, strides[k]) {
            (Operand::Output, _) => continue,
            (Operand::Scalar(value), _) => {
                *scalar = value.to();
                (Kind::Repeat, core::slice::from_ref(&*scalar))
            }
            (Operand::Tensor(tensor), stride @ (0 | 1)) if tensor.dtype() == DType::F32 => {
                (if stride == 0 { Kind::Repeat } else { Kind::Run }, tensor.data()?)
            }
            _ => return Ok(false),
        };
        lanes[k] = Lane { kind, data, start: 0, row_stride: row_strides[k] };
    }
    let parameters = job.parameters();
    let mut block = Block { lanes, start: 0, row_stride, rows: count, len, parameters };
    for [start, a, b, _] in &mut runs {
        (block.start, block.lanes[0].start, block.lanes[1].start) = (start, a, b);
        // The answer is the same for every block, so nothing is written before a refusal.
        if out_stride != 1 || !rows(&block, out) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs `O` over a block, unless it has no loop for these kinds of operands.
pub(super) fn rows<O: Operator>(block: &Block<'_>, out: &mut [f32]) -> bool {
    use Kind::*;
    let kinds = (block.lanes[0].kind, block.lanes[1].kind);
    let done = if const { O::UNROLLED == 1 } {
        match kinds.0 {
            Run => sweep::<O, &[f32], Itself>(block, out),
            Output => sweep::<O, Itself, Itself>(block, out),
            Repeat => None,
        }
    } else {
        match kinds {
            (Run, Run) => sweep::<O, &[f32], &[f32]>(block, out),
            (Run, Repeat) => sweep::<O, &[f32], f32>(block, out),
            (Repeat, Run) => sweep::<O, f32, &[f32]>(block, out),
            (Output, Run) => sweep::<O, Itself, &[f32]>(block, out),
            (Output, Repeat) => sweep::<O, Itself, f32>(block, out),
            (Run, Output) => sweep::<O, &[f32], Itself>(block, out),
            _ => None,
        }
    };
    done.is_some()
}

/// One row of an operand.
trait Feed<'a>: Copy {
    /// The part of the operand's memory that `table` describes for a run.
    fn narrow(table: Table) -> Table;

    fn open(row: &'a [f32]) -> Option<Self>;

    /// Element `at`, where the output holds `held`.
    fn element(self, at: usize, held: f32) -> Option<f32>;

    /// The row without its first `count` elements.
    #[inline(always)]
    fn skip(self, _count: usize) -> Option<Self> {
        Some(self)
    }

    /// The row as [`apply`] takes it.
    fn side(self) -> Side<'a>;
}

impl<'a> Feed<'a> for &'a [f32] {
    #[inline(always)]
    fn narrow(table: Table) -> Table {
        table
    }

    #[inline(always)]
    fn open(row: &'a [f32]) -> Option<Self> {
        Some(row)
    }

    #[inline(always)]
    fn element(self, at: usize, _: f32) -> Option<f32> {
        self.get(at).copied()
    }

    #[inline(always)]
    fn skip(self, count: usize) -> Option<Self> {
        self.get(count..)
    }

    #[inline(always)]
    fn side(self) -> Side<'a> {
        Side::Run(self)
    }
}

impl<'a> Feed<'a> for f32 {
    #[inline(always)]
    fn narrow(table: Table) -> Table {
        Table { len: 1, ..table }
    }

    #[inline(always)]
    fn open(row: &[f32]) -> Option<Self> {
        row.first().copied()
    }

    #[inline(always)]
    fn element(self, _: usize, _: f32) -> Option<f32> {
        Some(self)
    }

    #[inline(always)]
    fn side(self) -> Side<'a> {
        Side::Repeat(self)
    }
}

#[derive(Clone, Copy)]
struct Itself;

impl<'a> Feed<'a> for Itself {
    #[inline(always)]
    fn narrow(table: Table) -> Table {
        Table { start: 0, stride: 0, len: 0, ..table }
    }

    #[inline(always)]
    fn open(_: &[f32]) -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    fn element(self, _: usize, held: f32) -> Option<f32> {
        Some(held)
    }

    #[inline(always)]
    fn side(self) -> Side<'a> {
        Side::Output
    }
}

#[inline(never)]
fn sweep<'a, O: Operator, A: Feed<'a>, B: Feed<'a>>(
    block: &Block<'a>,
    out: &mut [f32],
) -> Option<()> {
    let Block { lanes: [left, right], start, row_stride, rows: count, len, parameters } = *block;
    let table = |start, stride| Table { start, stride, count, len };
    let mut rows = RowsMut::new(out, table(start, row_stride))?;
    let mut lefts = Rows::new(left.data, A::narrow(table(left.start, left.row_stride)))?;
    let mut rights = Rows::new(right.data, B::narrow(table(right.start, right.row_stride)))?;
    while let Some(row) = rows.next_row() {
        let (groups, rest) = row.as_chunks_mut();
        let (a, b) = (A::open(lefts.next()?)?, B::open(rights.next()?)?);
        let sides = [a.side(), b.side()];
        if O::ARITHMETIC.and_then(|operation| apply(operation, sides, groups)).is_none() {
            let (mut x, mut y) = (a, b);
            for group in groups {
                let (after_x, after_y, held): (_, _, Group) = (x.skip(8)?, y.skip(8)?, *group);
                // Spelled out, since a build for size unrolls nothing.
                macro_rules! each {
                    ($($i:literal)*) => {
                        [$(O::float([x.element($i, held[$i])?, y.element($i, held[$i])?, 0.0], &parameters)),*]
                    };
                }
                (*group, x, y) = (each!(0 1 2 3 4 5 6 7), after_x, after_y);
            }
        }
        for (i, slot) in (len - len % 8..).zip(rest) {
            *slot = O::float([a.element(i, *slot)?, b.element(i, *slot)?, 0.0], &parameters);
        }
    }
    Some(())
}
