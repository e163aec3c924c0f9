//! The cycles of the integer calls that no chain has a layer for.

use super::operands::{Operands, elements, size_from_end};
use super::table::{Costs, Estimate};
use crate::DType;

/// What a call takes to start, and for its elements. `None` for one that has no estimate here.
pub fn parts(costs: Costs, it: &Operands<'_>) -> Option<[Estimate; 2]> {
    let (inputs, outputs) = (elements(it.input), elements(it.out));
    let rows = inputs / size_from_end(it.input, 0).max(1);
    let (kernel, counts) = match it.name {
        _ if it.call.operator.starts_with("aten::") => return None,
        "quantize" => ("quantize by dividing", vec![("elements", outputs)]),
        "quantize_per_tensor" => ("quantize", vec![("elements", outputs)]),
        "dequantize_per_tensor" => ("dequantize", vec![("elements", outputs)]),
        "requantize" => ("requantize", vec![("elements", outputs)]),
        "quantized_prelu" => ("prelu", vec![("elements", outputs)]),
        "quantized_div" => ("integer division", vec![("elements", outputs)]),
        "quantized_resize" => (
            "resize",
            vec![("pixels", outputs / size_from_end(it.out, 0).max(1)), ("elements", outputs)],
        ),
        "quantized_sum" | "average_pool" => {
            let kernel = if it.name == "quantized_sum" { "integer sum" } else { "window average" };
            (kernel, vec![("inputs", inputs), ("outputs", outputs), ("rows", rows)])
        }
        "quantized_softmax" | "softmax" | "log_softmax" | "int16_softmax" | "quantized_l2_norm" => {
            let kernel = match it.name {
                "softmax" if it.call.operator.starts_with("rushlight::") => "tabled softmax",
                "log_softmax" => "tabled log softmax",
                "int16_softmax" => "int16 softmax",
                "quantized_l2_norm" => "l2 norm",
                _ => "fixed-point softmax",
            };
            (kernel, vec![("rows", rows), ("elements", inputs)])
        }
        "normalize" => {
            let groups = (*it.input.sizes.first()? as usize).saturating_mul(it.int(3)? as usize);
            ("normalize", vec![("groups", groups.min(inputs)), ("elements", inputs)])
        }
        "quantized_batch_matmul" | "int16_matmul" => {
            let kernel = if it.name == "int16_matmul" { "int16 matmul" } else { "int8 matmul" };
            let products = outputs.saturating_mul(size_from_end(it.input, 0));
            (kernel, vec![("rows", rows), ("outputs", outputs), ("products", products)])
        }
        "lstm" | "gru" | "quantized_lstm" | "int16_lstm" => {
            // At each step every weight is used once.
            let (kernel, input, weights) = match it.name {
                "lstm" => ("lstm", 0, 2),
                "gru" => ("gru", 0, 2),
                "int16_lstm" => ("int16 lstm", 1, 3),
                _ => ("tflite lstm", 1, 3),
            };
            let (input, [forward, recurrent]) =
                (it.tensor(input)?, [it.tensor(weights)?, it.tensor(weights + 1)?]);
            let steps = elements(input) / size_from_end(input, 0).max(1);
            let [inputs, units] = [forward, recurrent].map(|it| size_from_end(it, 0));
            let gates = steps.saturating_mul(size_from_end(forward, 1));
            (
                kernel,
                vec![
                    ("steps", steps),
                    ("units", steps.saturating_mul(units)),
                    ("products", gates.saturating_mul(inputs + units)),
                    ("last products", gates.saturating_mul(inputs % 4 + units % 4)),
                    ("vectors", gates.saturating_mul(inputs.div_ceil(16) + units.div_ceil(16))),
                ],
            )
        }
        "float_lstm" => {
            let (input, units) = (it.tensor(1)?, elements(it.tensor(5)?) / 4);
            let steps = elements(input) / size_from_end(input, 0).max(1);
            let weights = elements(it.tensor(3)?) + elements(it.tensor(4)?);
            let [units, products] = [units, weights].map(|each| steps.saturating_mul(each));
            ("float lstm", vec![("steps", steps), ("units", units), ("products", products)])
        }
        "quantized_svdf" => {
            let (batch, features) = (size_from_end(it.tensor(1)?, 1), it.tensor(2)?);
            let is_wide = it.input.dtype == DType::I16;
            (
                if is_wide { "svdf with int16 state" } else { "svdf" },
                vec![
                    ("filters", batch * size_from_end(features, 1)),
                    ("products", batch.saturating_mul(elements(features))),
                    ("state", inputs),
                    ("outputs", batch * elements(it.tensor(5)?)),
                ],
            )
        }
        _ => return None,
    };
    Some([costs.of(kernel, &[("start", 1)]), costs.of(kernel, &counts)])
}
