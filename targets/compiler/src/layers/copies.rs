//! Reads the calls that only move elements as layers.

use rushlight_kernels::tensor::resolve_dim;

use super::read::Lifted;
use crate::DType;
use crate::arguments::Arguments;
use crate::builder::layer;
use crate::graph::Graph;
use crate::ir::{Layer, Operation, Step, Tensor, ValueId, image_of};
use crate::movement::{padding, parts};

/// The most pieces of a concatenation.
const MAX_PIECES: usize = 128;

/// The `output` is the call's, and has a fixed shape.
pub fn read(args: &Arguments, output: &Tensor) -> Option<Lifted> {
    if args.call.operator == "aten::cat.out" {
        return concatenation(args, output);
    }
    let input = args.tensor(0).ok().filter(|it| it.dtype == output.dtype && it.bytes() > 0)?;
    let layer = pad(args, input, output).or_else(|| {
        let (offset, axes) = sources(args, input, output)?;
        layer::copy(input.dtype, input.shape().iter().product(), offset, &axes)
    });
    Lifted::of(args, vec![layer?]).ok()
}

/// The step that copies a tensor to another with the same layout.
pub fn whole_copy(graph: &Graph, from: ValueId, to: ValueId) -> Option<Step> {
    let (dtype, len) = graph.tensor(from).map(|it| (it.dtype, it.shape().iter().product()))?;
    Some(Step::whole(layer::copy(dtype, len, 0, &[[len, 1]])?, vec![from], to))
}

/// The output's first element in the input, and the size and the step of its dimensions in memory.
fn sources(args: &Arguments, input: &Tensor, output: &Tensor) -> Option<(usize, Vec<[usize; 2]>)> {
    let (graph, sizes, mut offset) = (args.graph, output.shape(), 0);
    let own = input.axes()?;
    // Each input may stand for several outputs in a row.
    let repeating = |dim: usize| {
        let [size, step] = *own.get(dim).filter(|_| own.len() == sizes.len())?;
        sizes[dim].is_multiple_of(size).then(|| vec![[size, step], [sizes[dim] / size, 0]])
    };
    let by_dim: Vec<Vec<[usize; 2]>> = match args.call.operator.as_str() {
        "aten::expand_copy.out" => {
            input.broadcast_axes(&sizes)?.into_iter().map(|it| vec![it]).collect()
        }
        "aten::as_strided_copy.out" if input.is_row_major() => {
            let [own_sizes, steps] = [1, 2].map(|at| graph.ints(args.id(at).ok()?));
            offset = if args.is_none(3) { 0 } else { args.int(3).ok()? };
            (own_sizes?.into_iter().eq(sizes.iter().map(|&it| it as i64))).then_some(())?;
            let axis = |(&size, step): (&usize, i64)| Some(vec![[size, step.try_into().ok()?]]);
            sizes
                .iter()
                .zip(steps.filter(|it| it.len() == sizes.len())?)
                .map(axis)
                .collect::<Option<_>>()?
        }
        // Resizing to the nearest by a whole factor, as the importer and PyTorch spell it.
        "aten::index_select.out" => {
            let dim = resolve_dim(args.int(1).ok()?, sizes.len()).ok()?;
            let indices = args.constant::<i64>(2).or_else(|_| {
                args.constant::<i32>(2).map(|it| it.into_iter().map(i64::from).collect())
            });
            let (times, indices) = (repeating(dim)?[1][0], indices.ok()?);
            let is_even = indices.into_iter().eq((0..sizes[dim]).map(|at| (at / times) as i64));
            (is_even && input.with_size(dim, sizes[dim]).sizes == output.sizes).then_some(())?;
            (0..sizes.len()).map(repeating).collect::<Option<_>>()?
        }
        "aten::upsample_nearest2d.vec_out" => {
            let asked = graph.ints(args.id(1).ok()?)?;
            let is_as_asked = output.sizes.get(2..)?.iter().map(|&it| i64::from(it)).eq(asked);
            (is_as_asked && args.is_none(2) && input.sizes.get(..2) == output.sizes.get(..2))
                .then_some(())?;
            (0..sizes.len()).map(repeating).collect::<Option<_>>()?
        }
        _ => {
            let [part] = &parts(graph, args.call, &input.layout()?, &[output])?[..] else {
                return None;
            };
            let mut long = part.axes().filter(|&(size, _)| size != 1);
            let mut axis = |size: usize| match size {
                1 => Some(Vec::new()),
                _ => Some(vec![[size, long.next().filter(|it| it.0 == size)?.1.try_into().ok()?]]),
            };
            offset = part.offset();
            sizes
                .iter()
                .map(|&size| axis(size))
                .collect::<Option<_>>()
                .filter(|_| long.next().is_none())?
        }
    };
    Some((offset, output.order().into_iter().flat_map(|dim| by_dim[dim].clone()).collect()))
}

/// Only one whose value has equal bytes.
fn pad(args: &Arguments, input: &Tensor, output: &Tensor) -> Option<Layer> {
    let (amounts, value) = padding(args.graph, args.call)?;
    let byte = if input.dtype == DType::I8 { value as i8 } else { 0 };
    let is_alike = input.sizes.len() == output.sizes.len() && input.has_dim_order(output.order());
    (is_alike && value.to_bits() == f64::from(byte).to_bits()).then_some(())?;
    let dim = |dim: usize| {
        let [before, after] = amounts[dim].map(|it| u32::try_from(it).ok());
        let all = [before? as usize, input.sizes[dim] as usize, after? as usize];
        (all.iter().sum::<usize>() == output.sizes[dim] as usize).then_some(all)
    };
    layer::pad(input.dtype, &output.order().into_iter().map(dim).collect::<Option<Vec<_>>>()?, byte)
}

/// Not one along the outermost dimension. That may cost nothing, since its pieces can be computed where it wants
/// them.
fn concatenation(args: &Arguments, output: &Tensor) -> Option<Lifted> {
    let dim = resolve_dim(args.int(1).ok()?, output.sizes.len()).ok()?;
    let ids: &[ValueId] = args.graph.literal(args.id(0).ok()?)?.items();
    let outer =
        output.sizes_in(&Vec::from_iter(output.order().into_iter().take_while(|&it| it != dim)));
    let pixels: usize = outer.iter().product();
    let bytes = output.bytes() as usize / pixels;
    let image = image_of(outer.into_iter().chain([bytes]));
    (image[0] > 1 && image[2] == bytes && ids.len() <= MAX_PIECES).then_some(())?;
    let width = |&id: &ValueId| {
        let piece = args.graph.tensor(id).filter(|_| args.graph.extent(id).is_some())?;
        let fits = piece.is_laid_out_as(&output.with_size(dim, *piece.sizes.get(dim)? as usize));
        fits.then_some(piece.bytes() as usize / pixels)
    };
    let widths = ids.iter().map(width).collect::<Option<_>>()?;
    Some(Lifted::one(Layer::over(image, Operation::Concatenate(widths)), ids, args.id(2).ok()?))
}
