//! Has a convolution pad its input itself, where a padded copy was made for it.

use super::sliding::{Family, Sliding};
use crate::graph::Graph;
use crate::movement::padding;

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

        let (amounts, value) = padding(graph, pad)?;
        let own = match sliding.family {
            Family::FloatConvolution => 0.0,
            Family::Int8Convolution { zero_point } => zero_point as f64,
            Family::Pooling => return None,
        };
        (value == own).then_some(())?;
        for (dim, amounts) in amounts.into_iter().enumerate() {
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
