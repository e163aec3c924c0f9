//! Finds where the exporter left part of an int8 model in float, which it does without a warning.

use std::collections::BTreeMap;

use rushlight::MethodInfo;
use rushlight::format::Instruction;

use crate::instruction::instruction_name;
use crate::output::counted;

/// A warning for each operator that computes on floats after the method has begun to work in
/// int8, or before it does so again. Float code at either end only prepares or reads the result,
/// unless it is as heavy as a convolution.
pub fn float_fallbacks(method: &MethodInfo<'_>) -> Vec<String> {
    let names: Vec<_> =
        (0..method.instruction_count()).map(|at| instruction_name(method, at)).collect();
    let quantizes =
        |name: &String| name.contains("quantize") || name == rushlight::ops::chain::NAME;
    let Some((first, last)) =
        names.iter().position(quantizes).zip(names.iter().rposition(quantizes))
    else {
        return Vec::new();
    };
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (at, name) in names.iter().enumerate() {
        let heavy = ["convolution", "mm.", "linear"].iter().any(|part| name.contains(part));
        if name.starts_with("aten::")
            && (heavy || (first..last).contains(&at))
            && reads_floats(method, at)
        {
            places.entry(name).or_default().push(at);
        }
    }
    let warn = |(name, places): (_, Vec<_>)| {
        let (calls, first) = (counted(places.len(), "call"), places[0]);
        format!("{name} runs in float in this quantized model ({calls}, from instruction {first})")
    };
    places.into_iter().map(warn).collect()
}

fn reads_floats(method: &MethodInfo<'_>, at: usize) -> bool {
    let Ok(Instruction::Kernel { args, .. }) = method.instruction(at as u32) else { return false };
    args.iter()
        .any(|&value| method.tensor(value).is_ok_and(|tensor| tensor.info.dtype().is_float()))
}
