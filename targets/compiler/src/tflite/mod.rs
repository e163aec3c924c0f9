//! Imports TensorFlow Lite models, with the integer results of TensorFlow Lite Micro.
//!
//! [`file`] reads the FlatBuffer. [`subgraph`] walks the operators, finds each in [`table`], and has
//! [`lower`] write its calls and layers through an [`emitter`]. The memory planner then places the tensors.
//!
//! Each value goes with the tensor whose scale and zero point it has, and is [rescaled](rescale) when
//! it becomes the value of another. [`function`] holds each lowering to the scales of its operator.

mod calls;
mod control;
mod emitter;
mod file;
mod flatbuffer;
mod function;
mod lower;
mod node;
mod operand;
mod quantization;
mod reason;
mod rescale;
mod state;
mod storage;
mod subgraph;
mod table;
mod weights;

use std::collections::{BTreeSet, HashMap};

use rushlight::Isa;
use rushlight::limits::MAX_METHODS;

use self::emitter::Emitter;
pub use self::file::is_tflite;
use self::file::{Model, Signature};
use self::quantization::Grid;
use self::reason::{Causes, ensure, well_formed};
use self::state::{SHARED_MEMORY, Variables};
use self::subgraph::{Slot, Walker, description};
pub use self::table::BUILTINS;
use self::table::Lowering;
use crate::budget::{Budget, Share};
use crate::graph::{Graph, Setting, Signatures};
use crate::ir::{Method, Port};
use crate::plan::{Memories, plan};
use crate::write::{Header, write_program};
use crate::{AlignedBytes, DType, Error};

/// Turns a TensorFlow Lite model into a program (`.pte`), or refuses it with all of the causes.
///
/// A model with several signatures gets a method for each, named by its key. Any other has the one
/// method `forward`.
pub fn import_tflite(file: &[u8]) -> Result<AlignedBytes, Error> {
    let model = Model::parse(file).map_err(|reason| Error::NotImported { causes: vec![reason] })?;
    import(&model, file.len())
}

fn import(model: &Model, file_len: usize) -> Result<AlignedBytes, Error> {
    let mut causes = Causes::default();
    let methods = lower(model, &Budget::for_file(file_len), &mut causes);
    let methods = methods.map_err(|reason| causes.add("the model".to_owned(), reason));
    causes.check()?;
    assemble(methods.unwrap_or_default(), file_len)
}

/// A method of the program.
struct Entry<'a> {
    name: &'a str,
    subgraph: usize,
    signature: Option<&'a Signature>,
}

/// The first is that of the first subgraph, which is all that TensorFlow Lite Micro runs.
fn entries<'a>(model: &'a Model) -> reason::Result<Vec<Entry<'a>>> {
    let entry =
        |it: &'a Signature| Entry { name: &it.key, subgraph: it.subgraph, signature: Some(it) };
    let mut entries: Vec<_> = model.signatures.iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.subgraph != 0);
    if entries.first().is_none_or(|entry| entry.subgraph != 0) {
        entries.insert(0, Entry { name: "forward", subgraph: 0, signature: None });
    } else if let [only] = &mut entries[..] {
        only.name = "forward";
    }
    ensure!(entries.len() <= MAX_METHODS, "it has over {MAX_METHODS} signatures");
    let names = BTreeSet::from_iter(entries.iter().map(|entry| entry.name));
    well_formed(names.len() == entries.len(), "two signatures have the same key")?;
    Ok(entries)
}

fn lower(model: &Model, budget: &Budget, causes: &mut Causes) -> reason::Result<Vec<Method>> {
    let entries = entries(model)?;
    let variables = &mut Variables::new(entries.len() > 1);
    // The subgraphs that initialize variables run now, on constants.
    let operators = model.subgraphs.iter().flat_map(|subgraph| &subgraph.operators);
    let calls_once = operators.filter(|operator| {
        model.codes[operator.code]
            .admitted()
            .is_ok_and(|it| matches!(it.lowering, Lowering::CallOnce))
    });
    let initializers = calls_once.map(|operator| operator.options.get::<u32>(0));
    for index in initializers.collect::<reason::Result<BTreeSet<_>>>()? {
        let mut emitter = Emitter::new("", budget);
        emitter.folds_all = true;
        variables.start_method();
        Walker { model, emitter, variables, causes, depth: 0 }.run(index as usize, Vec::new())?;
    }

    let mut methods = Vec::new();
    for entry in &entries {
        variables.start_method();
        let emitter = Emitter::new(entry.name, budget);
        methods.push(method(Walker { model, emitter, variables, causes, depth: 0 }, entry)?);
    }
    for method in methods.iter_mut().filter(|_| variables.shared_bytes > 0) {
        method.memories.resize(SHARED_MEMORY as usize + 1, 0);
        method.memories[SHARED_MEMORY as usize] = variables.shared_bytes;
    }
    Ok(methods)
}

fn method(mut walker: Walker, entry: &Entry) -> reason::Result<Method> {
    let subgraph = &walker.model.subgraphs[entry.subgraph];
    let input = |&tensor: &usize| {
        let declared = &subgraph.tensors[tensor];
        let input = description(declared).and_then(|it| walker.emitter.input(it));
        let refuse = |reason| walker.causes.add("an input".to_owned(), reason);
        input.map_err(refuse).map_or(Slot::Unknown, |input| Slot::Tensor(input, declared))
    };
    let inputs = subgraph.inputs.iter().map(input).collect();
    for output in walker.run(entry.subgraph, inputs)? {
        if matches!(output, Slot::Unknown) {
            continue;
        }
        let mut output = output.operand()?.clone();
        if output.home.is_none() || walker.variables.hold(&output) {
            output = walker.emitter.copy(&output)?;
        }
        walker.emitter.output(&output);
    }

    let mut ports = Vec::new();
    for (side, tensors) in [&subgraph.inputs, &subgraph.outputs].into_iter().enumerate() {
        let named = entry.signature.iter().flat_map(|signature| &signature.ports[side]);
        let names: HashMap<_, _> = named.map(|(name, tensor)| (*tensor, name)).collect();
        for tensor in tensors {
            let declared = &subgraph.tensors[*tensor];
            let name = names.get(tensor).map_or(&declared.name, |name| name);
            walker.emitter.spend(16 * name.len() as u64)?;
            let grid = Grid::of(declared).ok().filter(|_| declared.dtype() != Ok(DType::F32));
            let quantization = grid.map(|grid| ((grid.scale as f32).to_bits(), grid.zero_point));
            ports.push(Port { name: name.clone(), quantization });
        }
    }
    Ok(Method { ports, ..walker.emitter.method.finish() })
}

/// Plans the memory of methods whose tensors each have bytes of their own, and writes the file.
fn assemble(methods: Vec<Method>, file_len: usize) -> Result<AlignedBytes, Error> {
    let shared_memory = methods.iter().any(|it| it.memories.len() > 2).then_some(SHARED_MEMORY);
    let header = Header { shares_state: Some(shared_memory.is_some()), ..Header::default() };
    let verified = |methods: &[Method]| {
        let bytes = AlignedBytes::from(&write_program(methods, header)[..]);
        let program = rushlight::Program::parse(&bytes)?;
        let refused = |cause: rushlight::Error| Error::Refused {
            cause,
            description: cause.describe(&program).to_string(),
        };
        let loader = rushlight::Loader::new(program, rushlight::ops::all());
        loader.requirements(Isa::Portable).map_err(refused)?;
        Ok::<_, Error>(bytes)
    };
    // A graph is made only of a method that the runtime has verified.
    verified(&methods)?;
    let (signatures, setting) = (Signatures::new(&[]), Setting { shared_memory, portable: false });
    let memories = Memories { banks: Vec::new(), shared: shared_memory, alignment: 4 };
    let shares: Vec<_> = Share::all(&methods, file_len).collect();
    let planned = methods.into_iter().zip(shares).map(|(method, share)| {
        let graph = Graph::new(method, &signatures, setting, share)?;
        let plan = plan(&graph, &memories)?;
        Ok(graph.lower(&plan.places, plan.memories))
    });
    verified(&planned.collect::<Result<Vec<_>, Error>>()?)
}

#[cfg(test)]
mod tests;
