//! The cycles of a finished program, step by step: what `optimize` prints, and the fitter compares with
//! measurements.

use rushlight::format::Instruction as Stored;
use rushlight::ops::{self, Operator};
use rushlight::{Isa, Loader, MethodInfo, Program, Step};

use crate::budget::Share;
use crate::chain::{StepEstimates, join_raised, raise};
pub use crate::cost::{Costs, Estimate};
use crate::graph::{BORROWING_VIEW, Graph, Setting, Signatures};
use crate::ir::{Call, Instruction, Method};
use crate::read::read_methods;
use crate::selection::is_static;
use crate::{AlignedBytes, Error, layers, passes};

/// A method with a loop runs on the host, to count the turns, until it has taken so many steps or so many
/// of a board's cycles. One that needs a larger arena does not run.
const MOST_STEPS: usize = 1 << 16;
const MOST_CYCLES: u64 = 1 << 30;
const MOST_BYTES: usize = 1 << 26;

/// A method as a graph of calls and whole layers, with the estimates of the chains that it had.
pub(crate) fn recover<'g>(
    mut method: Method,
    signatures: &'g Signatures,
    (setting, share): (Setting, Share),
    costs: Costs,
) -> Result<(Graph<'g>, StepEstimates), Error> {
    let raised = raise(&mut method, costs, share.rewrites());
    let raised = raised.ok_or_else(|| Error::UnreadableChain { method: method.name.clone() })?;
    let mut graph = Graph::new(method, signatures, setting, share)?;
    join_raised(&mut graph);
    Ok((graph, raised))
}

/// For each method of a verified program, the estimates of the steps of one execution. A step in a loop
/// has the sum of its turns. A program that cannot be compiled is estimated for the interpreter.
pub fn steps(bytes: &[u8], custom: &[Operator], costs: Costs) -> Result<Vec<Vec<Estimate>>, Error> {
    let program = Program::parse(bytes)?;
    let methods = read_methods(&program, custom, bytes.len()).map_err(rushlight::Error::from)?;
    let costs = Costs { is_compiled: costs.is_compiled && is_static(&program), ..costs };
    let shared_memory = Loader::new(program, &[]).shares_state()?.then_some(2);
    let (signatures, setting) =
        (Signatures::new(custom), Setting { shared_memory, portable: false });
    let shares = Vec::from_iter(Share::all(&methods, bytes.len()));
    let mut steps_left = MOST_STEPS;

    let of_method = |((method, share), info): ((Method, Share), MethodInfo<'_>)| {
        let instructions = method.instructions.clone();
        let (mut graph, mut chains) = recover(method, &signatures, (setting, share), costs)?;
        passes::normalize(&mut graph);
        // The interpreter enters a method's first chain before the execution.
        let first_chain = chains.keys().min().copied();
        let mut calls = (0..graph.len()).filter_map(|index| graph.call(index));
        let once = instructions.iter().enumerate().take(info.busy_count() as usize).map(
            |(index, instruction)| {
                if let Some(mut steps) = chains.remove(&index) {
                    let first = steps.first_mut().filter(|_| Some(index) != first_chain);
                    first.into_iter().for_each(|step| *step += costs.entering());
                    return steps;
                }
                match instruction {
                    Instruction::Kernel(_) => {
                        let is_left_out = |it: &&Call| {
                            it.operator == BORROWING_VIEW || info.is_idle(index as u32)
                        };
                        let call =
                            calls.next().filter(|it| !(costs.is_compiled && is_left_out(it)));
                        Vec::from_iter(call.map(|call| layers::cycles_of_call(costs, &graph, call)))
                    }
                    _ if costs.is_compiled => Vec::new(),
                    _ => vec![costs.interpreting(&[("jumps and moves", 1)])],
                }
            },
        );
        let once = Vec::from_iter(once);
        let mut turns = vec![0; once.len()];
        if has_loop(&info) {
            // A run that fails has still counted some turns.
            _ = count_turns(&program, info.name(), &once, &mut turns, &mut steps_left);
        }
        let repeated = once.into_iter().zip(turns).flat_map(|(steps, turns)| {
            let factor = (turns as f64 / steps.len() as f64).max(1.0);
            steps.into_iter().map(move |step| step.times(factor))
        });
        let mut all = Vec::from_iter(repeated);
        all.first_mut().into_iter().for_each(|step| *step += costs.execution());
        Ok(all)
    };
    methods.into_iter().zip(shares).zip(program.methods()).map(of_method).collect()
}

/// The cycles of one execution of every method.
pub(crate) fn total(bytes: &[u8], custom: &[Operator], costs: Costs) -> Result<u64, Error> {
    Ok(steps(bytes, custom, costs)?.into_iter().flatten().sum::<Estimate>().cycles())
}

fn has_loop(method: &MethodInfo<'_>) -> bool {
    (0..method.instruction_count()).any(|index| {
        matches!(method.instruction(index), Ok(Stored::JumpFalse { target, .. }) if target <= index)
    })
}

/// Adds the steps that each instruction takes in an execution on zeros. `once` has their estimates.
fn count_turns(
    program: &Program<'_>,
    method: &str,
    once: &[Vec<Estimate>],
    turns: &mut [usize],
    steps_left: &mut usize,
) -> Option<()> {
    let loader = Loader::new(*program, ops::all());
    let size =
        Some(loader.requirements(Isa::NATIVE).ok()?.total()).filter(|&it| it <= MOST_BYTES)?;
    let mut arena = AlignedBytes::zeroed(size);
    let mut instance = loader.load(&mut arena).ok()?;
    let mut method = instance.method(method).ok()?;
    let info = *method.info();
    for (index, input) in info.inputs().enumerate() {
        match input {
            rushlight::ValueInfo::Scalar(example) => {
                method.set_value(index, example.into()).ok()?
            }
            _ => method.input_bytes_mut(index).ok()?.fill(0),
        }
    }
    let mut cycles = 0;
    loop {
        let index = method.position() as usize;
        let steps = once.get(index)?;
        cycles += steps.get(turns[index].checked_rem(steps.len())?)?.cycles();
        (*steps_left, turns[index]) = (steps_left.checked_sub(1)?, turns[index] + 1);
        if cycles > MOST_CYCLES || method.step().ok()? == Step::Done {
            return Some(());
        }
    }
}
