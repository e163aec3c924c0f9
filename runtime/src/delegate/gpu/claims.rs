//! Decides at load which instructions go to the GPU.
//!
//! A run is a stretch of instructions that the GPU has operators for, and costs one round trip. It is
//! claimed whole if it is [estimated](super::cost) to be quicker there, with its tensors at their upper
//! bounds, or if those add up to a threshold that the user has set.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::call::Run;
use super::cost::{Job, Load};
use super::device::Gpu;
use super::{ops, probe};
use crate::TensorInfo;
use crate::format::{Entry, MethodInfo, Values};
use crate::memory::Frame;
use crate::ops::{Kind, Result};
use crate::resolve::{Callee, LinkedProgram, ResolvedCall};

/// What the GPU runs of one method.
#[derive(Default)]
pub struct Claims {
    /// For each instruction.
    operators: Vec<Option<Run>>,
    /// By the first instruction of each run that has a dynamic input.
    gates: HashMap<usize, Gate>,
    /// The instructions of the latest run whose input was too small.
    skipped: Range<usize>,
}

/// A run pays only if a tensor that it reads has so many elements.
struct Gate {
    value: u32,
    least: usize,
    end: usize,
}

/// A run, as it is gathered.
#[derive(Default)]
struct Stretch {
    instructions: Range<usize>,
    elements: usize,
    load: Load,
    /// Each tensor that it uses, by its value index.
    tensors: BTreeMap<u32, Use>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    /// Whether the run reads what was there before it.
    is_input: bool,
    is_written: bool,
    /// Whether the run's last use of it is to read it.
    is_consumed: bool,
}

impl Claims {
    pub fn new<'a>(gpu: &Gpu, linked: &LinkedProgram<'a>, method: &MethodInfo<'a>) -> Result<Self> {
        let (mut claims, mut runs, mut is_open) = (Self::default(), Vec::<Stretch>::new(), false);
        // The last instruction that reads each value.
        let mut last_reads: HashMap<u32, usize> = HashMap::new();
        for index in 0..method.instruction_count() {
            ResolvedCall::with(linked, method, index, None, |resolved| {
                let (index, arguments) =
                    (index as usize, tensor_arguments(&resolved, &method.values)?);
                let tensors = arguments.iter().map(|&(_, value)| Ok(method.tensor(value)?.info));
                let tensors = tensors.collect::<Result<Vec<TensorInfo<'_>>>>()?;
                let name = match resolved.callee {
                    Callee::Operator(operator) if !linked.is_custom(operator) => operator.name(),
                    _ => "",
                };
                let claim = ops::find(name, &tensors);
                claims.operators.push(claim.map(|(run, _)| run));
                let reads = arguments.iter().filter(|(kind, _)| !kind.is_output());
                last_reads.extend(reads.map(|&(_, value)| (value, index)));
                if claim.is_some() && !is_open {
                    runs.push(Stretch { instructions: index..index, ..Stretch::default() });
                }
                is_open = claim.is_some() || is_open && tensors.is_empty();
                if let Some(((_, work), run)) = claim.zip(runs.last_mut()) {
                    let last_input = arguments.iter().rposition(|(kind, _)| !kind.is_output());
                    let (inputs, outputs) = tensors.split_at(last_input.map_or(0, |at| at + 1));
                    let dim = sorted_dim(name, &resolved, &method.values);
                    run.load.compute(work, &Job { operator: name, inputs, outputs, dim });
                    run.add(index, &arguments, &tensors);
                }
                Ok(())
            })?;
        }
        last_reads.extend(method.output_values().iter().map(|&value| (value, usize::MAX)));
        for run in runs {
            let instructions = run.instructions.clone();
            let pays = match gpu.threshold {
                Some(threshold) => run.elements >= threshold,
                None => claims.weigh(run, gpu, method, &last_reads)?,
            };
            if !pays {
                claims.operators[instructions].fill(None);
            }
        }
        Ok(claims)
    }

    /// Whether a run is quicker on the GPU. If that depends on a dynamic input, it gets a gate.
    fn weigh(
        &mut self,
        Stretch { instructions, mut load, tensors, .. }: Stretch,
        gpu: &Gpu,
        method: &MethodInfo<'_>,
        last_reads: &HashMap<u32, usize>,
    ) -> Result<bool> {
        let mut largest_dynamic = None;
        for (value, Use { is_input, is_written, is_consumed }) in tensors {
            let entry = method.tensor(value)?;
            // Weights are sent only once, and so is state that has a first value.
            if entry.is_constant() || entry.data_index != 0 {
                continue;
            } else if is_input {
                load.upload(&entry.info);
                if entry.dynamic {
                    largest_dynamic = largest_dynamic.max(Some((entry.info.numel(), value)));
                }
            }
            // A result that nothing reads under its own index is read through a view.
            let is_read_later = last_reads.get(&value).is_some_and(|&at| at >= instructions.end);
            if is_written && (is_read_later || !is_consumed) {
                load.download(&entry.info);
            }
        }
        let Some(share) = load.break_even(&|task| gpu.pace(task, probe::measure))? else {
            return Ok(false);
        };
        if let Some((bound, value)) = largest_dynamic {
            let gate =
                Gate { value, least: (bound as f64 * share) as usize, end: instructions.end };
            self.gates.insert(instructions.start, gate);
        }
        Ok(true)
    }

    /// Whether instruction `index` runs on the GPU if its tensors are large enough.
    pub fn contains(&self, index: usize) -> bool {
        matches!(self.operators.get(index), Some(Some(_)))
    }

    /// The operator that runs instruction `index` on the GPU, with the sizes that tensors have now.
    pub fn operator(&mut self, index: usize, frame: &Frame<'_>) -> Option<Run> {
        if let Some(&Gate { value, least, end }) = self.gates.get(&index) {
            let is_small = frame.tensor(value).is_ok_and(|it| it.info.numel() < least);
            self.skipped = if is_small { index..end } else { 0..0 };
        }
        self.operators.get(index).copied().flatten().filter(|_| !self.skipped.contains(&index))
    }
}

impl Stretch {
    /// Adds the instruction `index`.
    fn add(&mut self, index: usize, arguments: &[(Kind, u32)], tensors: &[TensorInfo<'_>]) {
        self.instructions.end = index + 1;
        self.elements =
            tensors.iter().fold(self.elements, |sum, it| sum.saturating_add(it.numel()));
        for &(kind, value) in arguments {
            let known = self.tensors.entry(value).or_default();
            known.is_input |= !kind.is_output() && !known.is_written;
            known.is_written |= kind.is_output();
            known.is_consumed = !kind.is_output();
        }
    }
}

/// The dimension along which a call of `operator` sorts.
fn sorted_dim(operator: &str, resolved: &ResolvedCall<'_>, values: &Values<'_>) -> Option<i64> {
    let position = match operator {
        "aten::sort.values" => 1,
        "aten::sort.values_stable" | "aten::topk.values" => 2,
        _ => return None,
    };
    let Entry::Scalar(dim) = values.get(*resolved.args.get(position)?).ok()? else { return None };
    Some(dim.to())
}

/// The tensors whose elements an instruction uses, each with the kind of its argument.
pub fn tensor_arguments(
    resolved: &ResolvedCall<'_>,
    values: &Values<'_>,
) -> Result<Vec<(Kind, u32)>> {
    let mut tensors = Vec::new();
    if let Callee::Operator(operator) = resolved.callee
        && (operator.output_kind() == Kind::View || operator.name().starts_with("aten::sym_"))
    {
        return Ok(tensors);
    }
    for (position, index) in resolved.args.iter().enumerate() {
        let items = match values.get(*index)? {
            Entry::Tensor(_) => std::slice::from_ref(index),
            Entry::TensorList(items) | Entry::OptionalTensorList(items) => items,
            _ => &[],
        };
        let items = items.iter().filter(|&&item| values.tensor(item).is_ok());
        tensors.extend(items.map(|&item| (resolved.kind(position), item)));
    }
    Ok(tensors)
}
