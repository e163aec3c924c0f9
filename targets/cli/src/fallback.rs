//! Finds where the exporter left part of an int8 model in float, which it does without a warning.

use std::collections::BTreeMap;

use rushlight::{MethodInfo, Program};
use rushlight_compiler::host::{FloatCall, float_calls};

use crate::output::counted;

/// A warning for each operator that computes on floats after the method has begun to work in
/// int8, or before it does so again. Float code at either end only prepares or reads the result,
/// unless it is as heavy as a convolution.
pub fn float_fallbacks<'a>(program: &Program<'a>, method: &MethodInfo<'a>) -> Vec<String> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for FloatCall { index, operator, is_inside } in float_calls(program, method) {
        let heavy = ["convolution", "mm.", "linear"].iter().any(|part| operator.contains(part));
        if operator.starts_with("aten::") && (heavy || is_inside) {
            places.entry(operator).or_default().push(index);
        }
    }
    let warn = |(name, places): (_, Vec<_>)| {
        let (calls, first) = (counted(places.len(), "call"), places[0]);
        format!("{name} runs in float in this quantized model ({calls}, from instruction {first})")
    };
    places.into_iter().map(warn).collect()
}
