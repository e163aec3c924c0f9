//! The cycles of the calls that only move elements. Most are strided copies.

use super::operands::{Operands, Walk, broadcast_strides, elements, resolve, strides};
use super::table::{Costs, Estimate};
use super::work::when;
use crate::ir::Tensor;

/// Dense rows of narrow elements go to `memcpy` from so many bytes on.
const SHORT_ROW: usize = 16;

/// A copy of the elements of `shape`, between layouts with these strides: the target's, and the source's.
/// One of the two starts at `offset`.
fn strided(costs: Costs, shape: &Tensor, strides: [&[isize]; 2], offset: isize) -> Estimate {
    let Walk { len, steps, rows, row_steps, grids, .. } = Walk::of(&shape.sizes, strides);
    let (width, starts) = (shape.dtype.width(), row_steps.into_iter().chain([offset]));
    let is_aligned = starts.into_iter().all(|it| it.wrapping_mul(width as isize) % 4 == 0);
    costs.of("strided copy", &[("dimensions", shape.sizes.len())])
        + strided_copy(costs, width, [grids, rows, len], steps == [1; 2], is_aligned)
}

/// A copy of so many grids, with so many rows in all, of `len` elements each.
pub fn strided_copy(
    costs: Costs,
    width: usize,
    [grids, rows, len]: [usize; 3],
    is_dense: bool,
    is_aligned: bool,
) -> Estimate {
    let (elements, is_words) = (rows * len, is_dense && width >= 4);
    let is_long = is_dense && !is_words && len * width >= SHORT_ROW;
    let is_single = !is_words && !is_long;
    costs.of(
        "strided copy",
        &[
            ("grids", grids),
            ("long rows", when(is_long, rows)),
            ("aligned bytes", when(is_long && is_aligned, elements * width)),
            ("unaligned bytes", when(is_long && !is_aligned, elements * width)),
            ("rows of words", when(is_words, rows)),
            ("words in eights", when(is_words, rows * (len * width / 32 * 8))),
            ("last words", when(is_words, rows * (len * width % 32 / 4))),
            ("short rows", when(is_single, rows.min(grids * len.max(8)))),
            ("single bytes", when(is_single && width == 1, elements)),
            ("single halfwords", when(is_single && width == 2, elements)),
            ("single words", when(is_single && width > 2, elements)),
        ],
    )
}

/// What a call takes to start, and for its elements. `None` for one that is no copy.
pub fn parts(costs: Costs, it: &Operands<'_>) -> Option<[Estimate; 2]> {
    let Operands { graph, call, input, out, .. } = *it;
    let (from, to) = (&strides(input), &strides(out));
    let start = |kernel| costs.of(kernel, &[("start", 1)]);
    let into_out = |from: &[isize], offset| strided(costs, out, [to, from], offset);
    let out_of_input = || strided(costs, input, [to, from], 0);
    let all = |ids| Vec::into_iter(ids).filter_map(|id| graph.tensor(id));
    Some(match it.name {
        "move_bytes" => [Estimate::default(), moved_bytes(costs, input.bytes() as usize)],
        // New state that is computed in place is copied onto itself.
        "copy_" if graph.extent(call.arguments[0]) == graph.extent(call.arguments[1]) => {
            [start("copy in place"), Estimate::default()]
        }
        "copy_" | "copy" => [start("copy"), into_out(&broadcast_strides(it.tensor(1)?, out), 0)],
        "alias_copy" | "clone" | "detach_copy" | "lift_fresh_copy" | "expand_copy"
        | "_clone_dim_order" | "_to_dim_order_copy" | "_to_copy"
            if input.dtype == out.dtype =>
        {
            [start("clone"), into_out(&broadcast_strides(input, out), 0)]
        }
        "view_copy" | "squeeze_copy" | "unsqueeze_copy" | "repeat" => {
            [start("clone"), into_out(to, 0)]
        }
        "slice_copy" | "narrow_copy" => {
            let (dim, first) = (it.dim(1)?, it.int(2).unwrap_or(0) as isize);
            let mut from = from.clone();
            let offset = first.wrapping_mul(from[dim]);
            from[dim] = from[dim].wrapping_mul(it.int(4).unwrap_or(1) as isize);
            [start("slice"), into_out(&from, offset)]
        }
        "slice" | "flip" => [start("general slice"), into_out(from, 0)],
        "select_copy" => {
            let dim = it.dim(1)?;
            [start("slice"), into_out(&[&from[..dim], &from[dim + 1..]].concat(), 0)]
        }
        "split_copy" | "split_with_sizes_copy" => {
            let pieces = all(graph.results(call))
                .map(|it| (start("slice"), strided(costs, it, [&strides(it), from], 0)));
            let (starts, work): (Vec<_>, Vec<_>) = pieces.unzip();
            [starts, work].map(|it| it.into_iter().sum())
        }
        "permute_copy" | "transpose" => {
            let dims = it.ints(1)?.into_iter().map(|dim| Some(from[resolve(dim, input)?]));
            let kernel = if it.name == "transpose" { "int8 transpose" } else { "permute" };
            [start(kernel), into_out(&dims.collect::<Option<Vec<_>>>()?, 0)]
        }
        "transpose_copy" => {
            let mut from = from.clone();
            from.swap(it.dim(1)?, it.dim(2)?);
            [start("permute"), into_out(&from, 0)]
        }
        "as_strided_copy" => {
            let from = Vec::from_iter(it.ints(2)?.into_iter().map(|stride| stride as isize));
            [start("general slice"), into_out(&from, it.int(3).unwrap_or(0) as isize)]
        }
        "cat" | "stack" => {
            let (dim, mut first) = (resolve(it.int(1)?, out)?, 0isize);
            let pieces = Vec::from_iter(all(graph.flatten(call.arguments[0])));
            let work = pieces.iter().map(|piece| {
                let offset = first.wrapping_mul(to[dim]);
                first += piece.sizes.get(dim).map_or(1, |&size| size as isize);
                strided(costs, piece, [to, &strides(piece)], offset)
            });
            let counts = [
                ("start", 1),
                ("pieces", pieces.len()),
                ("dimensions", pieces.len() * out.sizes.len()),
            ];
            [costs.of("cat", &counts), work.sum()]
        }
        "pad" => {
            let filling = costs.of("int8 pad", &[("bytes", elements(out))]);
            [start("int8 pad"), filling + out_of_input()]
        }
        "constant_pad_nd" => {
            let borders = it.ints(1)?.into_iter().filter(|&amount| amount != 0).count();
            let added = elements(out).saturating_sub(elements(input));
            let counts = [("start", 1), ("borders", borders)];
            [costs.of("pad", &counts), costs.of("pad", &[("elements", added)]) + out_of_input()]
        }
        "index_select" | "embedding" => {
            let dim = if it.name == "embedding" { 0 } else { it.dim(1)? };
            let indices = elements(it.tensor(if it.name == "embedding" { 1 } else { 2 })?);
            let slice = input.with_size(dim, 1);
            let to = if it.name == "embedding" { from } else { to };
            let each = strided(costs, &slice, [to, from], from[dim])
                + costs.of("index select", &[("indices", 1)]);
            [start("index select"), each.times(indices as f64)]
        }
        "index_put_" | "index_put" => {
            let work = costs.of("other operator", &[("elements", elements(it.tensor(2)?))]);
            let copy = if it.name == "index_put" { out_of_input() } else { Estimate::default() };
            [start("other operator"), work + copy]
        }
        "index" | "gather" => [start("gather"), costs.of("gather", &[("elements", elements(out))])],
        "full" | "full_like" | "zeros" | "ones" | "fill" | "scalar_tensor" => {
            [start("fill"), costs.of("fill", &[("bytes", out.bytes() as usize)])]
        }
        _ => return None,
    })
}

fn moved_bytes(costs: Costs, len: usize) -> Estimate {
    costs.of("move bytes", &[("start", 1), ("bytes", len)])
}

/// A call of `move_bytes` that the search would add.
pub fn move_call(costs: Costs, len: usize) -> Estimate {
    costs.reading_arguments(2, 3) + moved_bytes(costs, len)
}

/// A slice that the search would add, of rows of words.
pub fn gather(costs: Costs, len: usize) -> Estimate {
    costs.reading_arguments(2, 6)
        + costs.of("slice", &[("start", 1)])
        + costs.of("strided copy", &[("dimensions", 4), ("last words", len / 4)])
}
