//! Operators that take a part of a tensor, or add to its borders.

use super::indexing::OUT_OF_RANGE;
use super::prelude::*;
use super::reduce::{listed_dimensions, named_dimension};
use crate::tflite::file::MAX_RANK;

/// What a constant `[rank, 2]` adds before and after each dimension.
pub fn amounts(emitter: &Emitter, list: &Operand, rank: usize) -> Result<Vec<[usize; 2]>> {
    let numbers = emitter.integers(list)?;
    well_formed(numbers.len() == 2 * rank && numbers.iter().all(|&it| it >= 0), SHAPES)?;
    Ok(numbers.as_chunks().0.iter().map(|pair: &[i64; 2]| pair.map(|it| it as usize)).collect())
}

/// The element of the output that stands for zero.
pub fn stored_zero(node: &Node) -> Result<Arg> {
    Ok(if node.outputs[0].has_scale() { node.output_grid()?.zero_point } else { 0 }.into())
}

pub fn pad(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let x = node.input(0)?;
    let amounts = amounts(emitter, node.list(1)?, x.rank())?;
    if !node.has(2) {
        return emitter.pad(x, &amounts, stored_zero(node)?);
    }
    let value = node.input_of(2, x.dtype())?.reshaped(&[])?;
    let mut as_type = |dtype| emitter.map_to("aten::_to_copy.out", &value, args![false, ()], dtype);
    let value = if x.dtype() == DType::F32 {
        f64::from(emitter.elements::<f32>(&value)?[0]).into()
    } else {
        let value = as_type(DType::I64)?;
        emitter.elements::<i64>(&value)?[0].into()
    };
    emitter.pad(x, &amounts, value)
}

pub fn mirror_pad(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let mut x = node.input(0)?.clone();
    // `REFLECT`, the mode 0, does not repeat the edge.
    let skipped = usize::from(!node.options.flag(0)?);
    for (dim, [before, after]) in
        amounts(emitter, node.list(1)?, x.rank())?.into_iter().enumerate().rev()
    {
        let size = x.shape()[dim];
        well_formed(before.max(after) + skipped <= size, "it mirrors more than its input has")?;
        if before + after > 0 {
            let positions =
                emitter.positions(before + size + after, |at| match at.checked_sub(before) {
                    None => before - 1 - at + skipped,
                    Some(inside) if inside < size => inside,
                    Some(beyond) => 2 * size - 1 - beyond - skipped,
                })?;
            x = emitter.take(&x, dim, &positions)?;
        }
    }
    Ok(x)
}

/// The positions `start`, `start + step` and so on of one dimension.
#[derive(Clone, Copy, PartialEq)]
struct Run {
    start: i64,
    step: i64,
    len: usize,
}

impl Run {
    fn whole(len: usize) -> Self {
        Self { start: 0, step: 1, len }
    }
}

/// A run of each dimension, all of which lie inside `x`.
fn cut(emitter: &mut Emitter, x: &Operand, runs: &[Run]) -> Result<Operand> {
    let sizes = x.shape();
    let dims: Vec<_> = (0..x.rank()).filter(|&dim| runs[dim] != Run::whole(sizes[dim])).collect();
    match dims[..] {
        [] => Ok(x.clone()),
        [dim] if runs[dim].step == 1 => {
            emitter.narrow(x, dim, runs[dim].start as usize, runs[dim].len)
        }
        _ => {
            let list =
                |item: fn(Run) -> i64| Vec::from_iter(dims.iter().map(|&dim| item(runs[dim])));
            // A negative end would count from the back, unless it lies before the whole dimension.
            let ends = list(|run| match run.start + run.step * run.len as i64 {
                ..0 => i32::MIN.into(),
                end => end,
            });
            let args = args![x, list(|run| run.start), ends, &dims[..], list(|run| run.step)];
            let shape: Vec<_> = runs.iter().map(|run| run.len).collect();
            emitter.call("rushlight::slice.out", args, describe(x.dtype(), &shape))
        }
    }
}

pub fn slice(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let x = node.input(0)?;
    let (starts, lens) = (emitter.integers(node.list(1)?)?, emitter.integers(node.list(2)?)?);
    well_formed(starts.len() == x.rank() && lens.len() == x.rank(), SHAPES)?;
    let run = |((start, len), size): ((i64, i64), usize)| {
        let len = if len == -1 { size as i64 - start } else { len };
        well_formed(start >= 0 && len >= 0 && start + len <= size as i64, SHAPES)?;
        Ok(Run { start, step: 1, len: len as usize })
    };
    let runs = starts.into_iter().zip(lens).zip(x.shape()).map(run).collect::<Result<Vec<_>>>()?;
    cut(emitter, x, &runs)
}

pub fn strided_slice(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, sizes) = (node.input(0)?, node.input(0)?.shape());
    let list = |index| emitter.integers(node.list(index)?);
    let (begins, ends, steps) = (list(1)?, list(2)?, list(3)?);
    let entries = begins.len();
    well_formed([ends.len(), steps.len()] == [entries; 2] && entries <= MAX_RANK, SHAPES)?;
    let mask =
        |slot| node.options.get::<u32>(slot).map(|bits| move |at: usize| bits >> at & 1 != 0);
    let (lacks_begin, lacks_end, is_ellipsis) = (mask(0)?, mask(1)?, mask(2)?);
    let (is_new, shrinks, is_offset) = (mask(3)?, mask(4)?, node.options.flag(5)?);

    let (mut runs, mut shape) = (Vec::new(), Vec::new());
    let keep_whole = |runs: &mut Vec<Run>, shape: &mut Vec<usize>, end: usize| {
        let whole = sizes.get(runs.len()..end).unwrap_or_default();
        runs.extend(whole.iter().copied().map(Run::whole));
        shape.extend(whole);
    };
    for at in 0..entries {
        if is_ellipsis(at) {
            let later = (at + 1..entries).filter(|&at| !is_new(at)).count();
            keep_whole(&mut runs, &mut shape, x.rank().saturating_sub(later));
            continue;
        } else if is_new(at) {
            shape.push(1);
            continue;
        }
        let (size, step) =
            (*sizes.get(runs.len()).ok_or_else(|| malformed(SHAPES))? as i64, steps[at]);
        well_formed(step != 0, "a stride is zero")?;
        // A run backwards goes from the last position to the one before the first.
        let (first, beyond) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let place = |at: i64| {
            if at < 0 { at + size } else { at }.clamp(first.min(beyond), first.max(beyond))
        };
        let start = if lacks_begin(at) { first } else { place(begins[at]) };
        let end = if lacks_end(at) {
            beyond
        } else {
            place(ends[at] + if is_offset { start } else { 0 })
        };
        if shrinks(at) {
            well_formed(lacks_begin(at) || (-size..size).contains(&begins[at]), OUT_OF_RANGE)?;
            runs.push(Run { start, step: 1, len: 1 });
        } else {
            let len = ((end - start + step - step.signum()) / step).max(0) as usize;
            runs.push(Run { start, step, len });
            shape.push(len);
        }
    }
    keep_whole(&mut runs, &mut shape, x.rank());
    cut(emitter, x, &runs)?.reshaped(&shape)
}

pub fn reverse(emitter: &mut Emitter, node: &Node) -> Result<Operand> {
    let (x, dims) = (node.input(0)?, listed_dimensions(emitter, node)?);
    emitter.call("aten::flip.out", args![x, &dims[..]], describe(x.dtype(), &x.shape()))
}

/// Consecutive pieces along `dim`, which make up all of it.
fn divide(emitter: &mut Emitter, x: &Operand, dim: usize, lens: &[usize]) -> Result<Vec<Operand>> {
    well_formed(lens.iter().sum::<usize>() == x.shape()[dim], SHAPES)?;
    let mut end = 0;
    let piece = |&len: &usize| {
        end += len;
        emitter.narrow(x, dim, end - len, len)
    };
    lens.iter().map(piece).collect()
}

pub fn split(emitter: &mut Emitter, node: &Node) -> Result<Vec<Operand>> {
    let (x, pieces) = (node.input(1)?, node.outputs.len());
    let dim = named_dimension(emitter, node, 0, x)?;
    divide(emitter, x, dim, &vec![x.shape()[dim] / pieces; pieces])
}

pub fn split_by_sizes(emitter: &mut Emitter, node: &Node) -> Result<Vec<Operand>> {
    let (x, lens) = (node.input(0)?, emitter.integers(node.list(1)?)?);
    let dim = named_dimension(emitter, node, 2, x)?;
    well_formed(lens.len() == node.outputs.len() && lens.iter().all(|&len| len >= -1), SHAPES)?;
    // A size of -1 takes what the others leave.
    let rest = x.shape()[dim].saturating_sub(lens.iter().map(|&len| len.max(0) as usize).sum());
    let lens: Vec<_> = lens.into_iter().map(|len| len.try_into().unwrap_or(rest)).collect();
    divide(emitter, x, dim, &lens)
}

pub fn unpack(emitter: &mut Emitter, node: &Node) -> Result<Vec<Operand>> {
    let (x, mut shape) = (node.input(0)?, node.input(0)?.shape());
    let dim = dimension(node.options.get::<i32>(1)?.into(), x.rank())?;
    shape.remove(dim);
    let pieces = divide(emitter, x, dim, &vec![1; node.outputs.len()])?;
    pieces.iter().map(|piece| piece.reshaped(&shape)).collect()
}
