//! Decides at load which instructions go to the GPU.
//!
//! A run is a stretch of instructions that the GPU has operators for, and costs one round trip. It
//! is claimed whole if its tensors, at their upper bounds, add up to the threshold.

use super::ops::{self, Run};
use crate::TensorInfo;
use crate::format::{Entry, MethodInfo, Values};
use crate::ops::{Kind, Result};
use crate::resolve::{Callee, LinkedProgram, ResolvedCall};

/// For each instruction of a method, the operator that runs it on the GPU.
pub type Claims = Vec<Option<Run>>;

pub fn claims<'a>(
    linked: &LinkedProgram<'a>,
    method: &MethodInfo<'a>,
    threshold: usize,
) -> Result<Claims> {
    let mut claims = Claims::new();
    let (mut start, mut elements) = (0, 0usize);
    let mut end_run = |claims: &mut Claims, elements: usize| {
        if elements < threshold {
            claims[start..].fill(None);
        }
        start = claims.len();
    };
    for index in 0..method.instruction_count() {
        ResolvedCall::with(linked, method, index, None, |resolved| {
            let mut tensors: Vec<TensorInfo<'_>> = Vec::new();
            for (_, value) in tensor_arguments(&resolved, &method.values)? {
                tensors.push(method.tensor(value)?.info);
            }
            let claim = match resolved.callee {
                Callee::Operator(operator) if !linked.is_custom(operator) => {
                    ops::find(operator.name(), &tensors)
                }
                _ => None,
            };
            if claim.is_some() {
                elements = tensors.iter().fold(elements, |sum, it| sum.saturating_add(it.numel()));
            } else if !tensors.is_empty() {
                end_run(&mut claims, std::mem::take(&mut elements));
            }
            claims.push(claim);
            Ok(())
        })?;
    }
    end_run(&mut claims, elements);
    Ok(claims)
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
