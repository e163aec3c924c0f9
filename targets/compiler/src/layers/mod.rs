//! Between calls and [`Layer`]s. [`read`] has the layers of an integer operator's call, stock or stored by 0.1.0,
//! and [`spell`] is its inverse. [`floats`] and [`copies`] have those of other calls.

mod copies;
mod floats;
mod read;
mod recurrent;
mod scope;
mod spell;

use std::collections::BTreeMap;

pub use self::copies::whole_copy;
pub use self::floats::is_float_convolution;
use self::read::Lifted;
pub use self::scope::Scope;
pub use self::spell::{StockCall, has_stock_call};
use crate::arguments::{Arguments, MALFORMED, Reason};
use crate::builder::{add_args, layer};
use crate::cost::{self, Costs, Estimate};
use crate::graph::{Graph, Kind, Uses};
use crate::ir::{Call, Instruction, Layer, MAX_BYTES, Operation, Step, Tensor, ValueId};
use crate::kernel;

/// The most images in a batch, each of which becomes a layer of its own.
const MAX_BATCH: usize = 256;

/// How many calls of each operator stay as they are, for each reason.
pub type LeftAlone = BTreeMap<(String, Reason), usize>;

/// Replaces every call that can be a layer, and says which of the others might have been.
///
/// A front end that writes into the graph gives each layer one step, whatever its batch and its operands. Such
/// a step is divided into images here, or becomes a stock call if no chain can run it.
pub fn lift(graph: &mut Graph, scope: Scope) -> LeftAlone {
    let mut left = LeftAlone::new();
    let fits =
        graph.storages.iter().map(|storage| storage.size).sum::<u64>() < MAX_BYTES as u64 / 2;
    let quantizes =
        |&at: &usize| graph.call(at).is_some_and(|it| it.operator.contains("::quantize_"));
    let (uses, last_quantizing) = (graph.uses(), (0..graph.len()).rfind(quantizes));
    graph.replace(|graph, index, instruction| {
        if let Instruction::Kernel(call) = instruction
            && let Some(lifted) =
                read_other(&Arguments { graph, call }, scope, &uses, last_quantizing > Some(index))
            && let Ok(steps) = checked(lifted).and_then(|lifted| steps(graph, lifted, fits))
        {
            return Some(steps);
        }
        let lifted = match instruction {
            Instruction::Kernel(call)
                if fits && let Some(it) = recurrent::lift(graph, call, scope) =>
            {
                match it {
                    Ok(instructions) => return Some(instructions),
                    Err(reason) => Err(reason),
                }
            }
            Instruction::Kernel(call) => read(graph, call)?,
            Instruction::Step(step) if graph.is_added(step.call.output) => {
                checked(Lifted::one(step.layer().clone(), &step.inputs, step.call.output))
            }
            _ => return None,
        };
        let reason =
            match lifted.and_then(|lifted| steps(graph, with_constant(graph, lifted), fits)) {
                Ok(steps) => return Some(steps),
                Err(reason) => reason,
            };
        let call = match instruction {
            Instruction::Kernel(call) => call.clone(),
            Instruction::Step(it) => stock_call(graph, it.layer(), &it.inputs, it.call.output)?,
            _ => return None,
        };
        *left.entry((call.operator.clone(), reason)).or_default() += 1;
        Some(vec![Instruction::Kernel(call)])
    });
    left
}

/// The stock call that runs `layer` on some tensors of a graph.
pub fn stock_call(
    graph: &mut Graph,
    layer: &Layer,
    inputs: &[ValueId],
    output: ValueId,
) -> Option<Call> {
    let is_depthwise = layer.groups() > 1 && layer.groups() == layer.input_channels;
    let call = StockCall::of(layer, inputs.to_vec(), graph.tensor(inputs[0])?, is_depthwise)?;
    Some(Call::new(&call.operator, [add_args(&mut graph.method, call.args), vec![output]].concat()))
}

/// The time of a call that has lost its scratch arguments.
pub fn cycles_of_call(costs: Costs, graph: &Graph, call: &Call) -> Estimate {
    let lifted = read(graph, call).and_then(Result::ok);
    let Some(Lifted { layers, output, kind, .. }) = lifted.filter(|it| !it.layers.is_empty())
    else {
        return cost::call_parts(costs, graph, call).into_iter().sum();
    };
    let batch = graph.tensor(output).map_or(0, Tensor::bytes) as usize
        / layers[layers.len() - 1].output_bytes();
    let work = layers
        .iter()
        .map(|it| kernel::stock(costs, kind.unwrap_or_else(|| kernel::general(it)), it));
    // On Helium, the interpreter mostly decodes int8 calls before the first execution.
    let is_decoded =
        costs.isa == rushlight::Isa::Helium && !costs.is_compiled && layers[0].widths() == [1; 2];
    let arguments =
        if is_decoded { Estimate::default() } else { cost::reading(costs, graph, call) };
    work.sum::<Estimate>().times(batch as f64) + arguments
}

/// `None` for a call that is no layer of any kind.
fn read(graph: &Graph, call: &Call) -> Option<Result<Lifted, Reason>> {
    const FLOAT: [&str; 6] = [
        "aten::convolution.",
        "rushlight::convolution.",
        "aten::mm.",
        "aten::addmm.",
        "aten::bmm.",
        "aten::linear.",
    ];
    if FLOAT.iter().any(|name| call.operator.starts_with(name)) {
        return Some(Err("a chain has no float layer for it in this method, or with these shapes"));
    }
    // A caller's own operator may have any name.
    if !graph.signatures.of(call).is_pure {
        return None;
    }
    let args = &Arguments { graph, call };
    let lifted = read::read(args).or_else(|| {
        Some(kernel::legacy::read_call(args)?.and_then(|layers| Lifted::of(args, layers)))
    })?;
    Some(lifted.and_then(checked))
}

/// The layers of a call that is no integer operator's. Such a call is not reported if it has none.
fn read_other(
    args: &Arguments,
    scope: Scope,
    uses: &[Uses],
    quantizes_later: bool,
) -> Option<Lifted> {
    let (graph, results) = (args.graph, args.graph.results(args.call));
    let output = graph.tensor(*results.first()?).filter(|it| it.bytes() > 0 && !it.dynamic)?;
    graph.signatures.of(args.call).is_pure.then_some(())?;
    let is_float = scope.has_floats && output.dtype == crate::DType::F32;
    let lifted = None
        .or_else(|| is_float.then(|| floats::read(args, uses))?)
        .or_else(|| {
            (scope.moves(output) && results.len() == 1).then(|| copies::read(args, output))?
        })
        .or_else(|| {
            scope.has_conversions.then(|| floats::conversion(args, uses, quantizes_later))?
        })?;
    let written = graph.extent(lifted.output)?;
    lifted
        .inputs
        .iter()
        .all(|&id| graph.extent(id).is_some_and(|it| !it.overlaps(&written)))
        .then_some(lifted)
}

/// Moves a constant operand of a sum or a product in int8 into its layer.
fn with_constant(graph: &Graph, lifted: Lifted) -> Lifted {
    let moved = || {
        let ([own], &[first, second]) = (&lifted.layers[..], &lifted.inputs[..]) else {
            return None;
        };
        let Operation::Binary { function, period } = own.operation else { return None };
        let constant = |id| {
            graph.tensor(id).filter(|it| {
                it.dtype == crate::DType::I8 && own.element == it.dtype && !it.external
            })?;
            graph.constant::<i8>(id)
        };
        let (input, function, constant) = match constant(second) {
            Some(constant) => (first, function, constant),
            None => (second, function.commuted().filter(|_| period.is_none())?, constant(first)?),
        };
        (constant.len() == own.input_bytes()[1]).then_some(())?;
        Some(Lifted::one(
            layer::with_constant(own, function, &constant).checked()?,
            &[input],
            lifted.output,
        ))
    };
    moved().unwrap_or(lifted)
}

fn checked(lifted: Lifted) -> Result<Lifted, Reason> {
    let layers = lifted.layers.into_iter().map(|layer| layer.upright().checked());
    let layers = layers.collect::<Option<_>>();
    Ok(Lifted {
        layers: layers.ok_or("it is malformed, or has over 65,535 rows or columns")?,
        ..lifted
    })
}

/// The steps that run the layers on each image of the batch, if the method `fits` a chain's addresses.
fn steps(
    graph: &mut Graph,
    Lifted { layers, inputs, output, .. }: Lifted,
    fits: bool,
) -> Result<Vec<Instruction>, Reason> {
    fits.then_some(()).ok_or("its method has more than 256 MiB of tensors")?;
    let (first, last) = layers.first().zip(layers.last()).ok_or(MALFORMED)?;
    let ids: Vec<_> = inputs.iter().copied().chain([output]).collect();
    let lengths: Vec<_> = first.input_bytes().into_iter().chain([last.output_bytes()]).collect();
    let dtype = |at: usize| if at < inputs.len() { first.element } else { last.elements()[1] };
    let (takes_any, mut extents) = (layers.iter().all(Layer::only_moves), Vec::new());
    for (at, &id) in ids.iter().enumerate() {
        let tensor =
            graph.tensor(id).filter(|it| it.dtype == dtype(at) || takes_any).ok_or(MALFORMED)?;
        if tensor.dynamic {
            return Err("its shapes can change");
        }
        extents.push(
            graph.extent(id).ok_or("an operand is a constant, or lies in the caller's memory")?,
        );
    }
    let batch = (extents[inputs.len()].bytes.end - extents[inputs.len()].bytes.start) as usize
        / last.output_bytes();
    let is_whole = |(extent, &len): (&crate::graph::Extent, &usize)| {
        extent.bytes.end - extent.bytes.start == (batch * len) as u64
    };
    if batch == 0 || !extents.iter().zip(&lengths).all(is_whole) {
        return Err(MALFORMED);
    } else if batch > MAX_BATCH {
        return Err("its batch has over 256 images");
    }

    let mut steps = Vec::new();
    for image in 0..batch {
        let mut part = |at: usize| match batch {
            1 => ids[at],
            _ => {
                let offset = extents[at].bytes.start + (image * lengths[at]) as u64;
                graph.add_planned(Tensor::flat(dtype(at), lengths[at]), extents[at].storage, offset)
            }
        };
        let (mut inputs, output): (Vec<_>, _) =
            ((0..inputs.len()).map(&mut part).collect(), part(inputs.len()));
        for (index, layer) in layers.iter().enumerate() {
            let result = if index + 1 == layers.len() {
                output
            } else {
                let storage = graph.add_storage(Kind::Once, output);
                graph.add_planned(
                    Tensor::flat(layer.elements()[1], layer.output_bytes()),
                    storage,
                    0,
                )
            };
            let inputs = std::mem::replace(&mut inputs, vec![result]);
            steps.push(Instruction::Step(Step::whole(layer.clone(), inputs, result)));
        }
    }
    Ok(steps)
}
