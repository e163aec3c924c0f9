//! Finds where a quantized model still computes in float.

use std::collections::BTreeSet;

use rushlight::format::Instruction;
use rushlight::{MethodInfo, Program};

use crate::selection::chain_at;

/// A call that takes or gives floats in a quantized method, and is no conversion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FloatCall {
    /// Its place among the method's instructions.
    pub index: usize,
    /// Its operator.
    pub operator: String,
    /// Whether it comes after the method has begun to work in integers, and before it last does so.
    /// One that does not may only prepare the input, or read the result.
    pub is_inside: bool,
}

/// The float calls of a method. It has none unless it is quantized: some call has a tensor of int8
/// or int16, or says by its name that it converts.
pub fn float_calls<'a>(program: &Program<'a>, method: &MethodInfo<'a>) -> Vec<FloatCall> {
    let calls =
        (0..method.instruction_count()).filter_map(|index| match method.instruction(index) {
            Ok(Instruction::Kernel { operator, args }) => {
                Some((index as usize, method.operator(operator).ok()?.to_string(), args))
            }
            _ => None,
        });
    let (mut integer, mut floats) = (Vec::new(), Vec::new());
    for (index, operator, args) in calls {
        let dtypes =
            || args.iter().filter_map(|&value| Some(method.tensor(value).ok()?.info.dtype()));
        let is_own_integer = operator.starts_with("rushlight::")
            && dtypes().any(|it| matches!(it, crate::DType::I8 | crate::DType::I16));
        let name = operator.split_once("::").map_or("", |(_, name)| name);
        if let Some(chain) = chain_at(program, method, index as u32) {
            integer.extend(chain.kinds().any(|kind| kind.is_quantized()).then_some(index));
        } else if name.contains("quantize") || is_own_integer {
            integer.push(index);
        } else if operator.starts_with("quantized_decomposed::") {
            // Its other operators take integers, and compute in float.
            integer.push(index);
            floats.push((index, operator));
        } else if dtypes().any(|dtype| dtype.is_float()) {
            floats.push((index, operator));
        }
    }
    let Some((&first, &last)) = integer.first().zip(integer.last()) else { return Vec::new() };
    let call = |(index, operator)| FloatCall {
        index,
        operator,
        is_inside: (first..last).contains(&index),
    };
    floats.into_iter().map(call).collect()
}

/// The operators that compute in float in a quantized method. Storing state does not count, and
/// neither does copying an input or an output.
pub fn float_operators<'a>(program: &Program<'a>, method: &MethodInfo<'a>) -> BTreeSet<String> {
    let computes = |call: &FloatCall| {
        let is_copy = ["copy", "clone", "et_view"].iter().any(|word| call.operator.contains(word));
        call.operator != "aten::copy_" && (call.is_inside || !is_copy)
    };
    float_calls(program, method).into_iter().filter(computes).map(|call| call.operator).collect()
}
