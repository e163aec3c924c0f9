//! Has a convolution pad its input itself, where a padded copy was made for it.

use super::sliding::{Family, Sliding};
use crate::graph::Graph;
use crate::ir::{Call, Value};

pub fn fold_pads(graph: &mut Graph) {
    let (uses, blocks) = (graph.uses(), graph.blocks());
    graph.rewrite(|graph, index, call| {
        let mut sliding = Sliding::of(graph, call)?;
        let padded = call.arguments[0];
        let &[writer] = &uses[graph.own_storage(padded)?].writers[..] else { return None };
        let pad = graph.call(writer).filter(|pad| pad.arguments.last() == Some(&padded))?;
        let source = *pad.arguments.first()?;
        let (input, output) = (graph.tensor(source)?, graph.tensor(padded)?);
        // The convolution now reads the source later than the pad did, and while it writes.
        let (read, written) = (graph.extent(source), graph.extent(*call.arguments.last()?));
        let is_apart = read.zip(written).is_none_or(|(read, written)| !read.overlaps(&written));
        let is_unchanged =
            graph.settled(source).is_some() || index == writer + 1 && !input.dynamic && is_apart;
        (is_unchanged && blocks[writer + 1] == blocks[index + 1]).then_some(())?;
        (input.dtype == output.dtype && input.sizes.len() == output.sizes.len()).then_some(())?;

        for (dim, amounts) in amounts(graph, pad, sliding.family)?.into_iter().enumerate() {
            let [Ok(before), Ok(after)] = amounts.map(u32::try_from) else { return None };
            let size = i64::from(input.sizes[dim]);
            (size > 0 && size + amounts[0] + amounts[1] == output.sizes[dim].into())
                .then_some(())?;
            if amounts != [0, 0] {
                let window = sliding.windows.get_mut(dim.checked_sub(sliding.first_dim)?)?;
                window.padding[0] += before as usize;
                window.padding[1] += after as usize;
            }
        }
        let mut call = call.clone();
        call.arguments[0] = source;
        sliding.write_padding(graph, &mut call);
        Some(vec![call])
    });
}

/// What `pad` adds before and after each dimension, if it adds what `family` pads with.
fn amounts(graph: &Graph, pad: &Call, family: Family) -> Option<Vec<[i64; 2]>> {
    let input = graph.tensor(pad.arguments[0])?;
    let mut amounts = vec![[0, 0]; input.sizes.len()];
    match (pad.operator.as_str(), &pad.arguments[..], family) {
        ("aten::constant_pad_nd.out", &[_, pairs, value, _], Family::FloatConvolution) => {
            matches!(graph.literal(value)?, Value::Int(0) | Value::Double(0)).then_some(())?;
            let pairs = graph.ints(pairs)?;
            let (pairs, []) = pairs.as_chunks::<2>() else { return None };
            (pairs.len() <= amounts.len()).then_some(())?;
            amounts.iter_mut().rev().zip(pairs).for_each(|(amount, pair)| *amount = *pair);
        }
        (
            "cortex_m::pad.out",
            &[_, before, after, value, out],
            Family::Int8Convolution { zero_point },
        ) => {
            let (before, after) = (graph.ints(before)?, graph.ints(after)?);
            (graph.int(value)? == zero_point).then_some(())?;
            // The amounts are in NHWC order wherever the input could be read that way.
            let channels_last = matches!(input.sizes[..], [_, 1, _, _] | [_, _, 1, 1])
                || input.dim_order.starts_with(&[0, 2]);
            let dims = if channels_last { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
            for (position, dim) in dims.into_iter().enumerate() {
                *amounts.get_mut(dim)? = [*before.get(position)?, *after.get(position)?];
            }
            (input.dim_order == graph.tensor(out)?.dim_order).then_some(())?;
        }
        _ => return None,
    }
    Some(amounts)
}
