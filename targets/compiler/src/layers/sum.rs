//! `rushlight::quantized_sum.v1` over all pixels of an image, which a chain can take row by row.

use super::arguments::Arguments;
use super::{Lifted, Reason};
use crate::graph::Graph;
use crate::ir::{Call, Layer, Operation, Pooling};

/// `None` for any other call, and for a sum of several images or rows.
pub fn read(graph: &Graph, call: &Call) -> Option<Result<Lifted, Reason>> {
    let args = &Arguments { graph, call };
    if call.operator != "rushlight::quantized_sum.v1" {
        return None;
    }
    let (input, pixels, channels): (_, usize, usize) =
        (args.tensor(0).ok()?, args.int(1).ok()?, args.int(2).ok()?);
    if pixels.checked_mul(channels)? as u64 != input.bytes() {
        return None;
    }
    let outermost = input.long_dims().next().map(|dim| input.sizes[dim] as usize);
    let rows = outermost.filter(|&rows| rows != 0 && pixels.is_multiple_of(rows)).unwrap_or(1);
    let lift = || {
        let zero_points = [args.zero_point(3)?, args.zero_point(6)?];
        let operation = Operation::Global(Pooling::Sum { zero_points, scale: args.scale(4)? });
        let layer = Layer::over([rows, pixels / rows, channels], operation);
        Ok(Lifted::one(layer, &[args.id(0)?], args.id(args.out())?))
    };
    Some(lift())
}
