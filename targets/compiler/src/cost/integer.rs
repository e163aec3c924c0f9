//! The cycles of the int8 calls that lowering leaves between chains, fitted to `profile` on `m4` and `m55`.

use rushlight::Isa;

use super::total;
use crate::DType;
use crate::graph::Graph;
use crate::ir::Call;

/// All but the reading of its arguments. `None` for any other call.
pub fn work(graph: &Graph, call: &Call, isa: Isa) -> Option<u64> {
    let input = graph.tensor(*call.arguments.first()?).filter(|it| it.dtype == DType::I8)?;
    let outputs = graph.tensor(*call.arguments.last()?)?.bytes() as usize;
    let (inputs, row) = (input.bytes() as usize, *input.sizes.last()? as usize);
    let rows = inputs.checked_div(row)?;
    // Counts, each with its cycles without Helium and with it.
    let terms = match call.operator.as_str() {
        "aten::as_strided_copy.out" => vec![(outputs, [6.5, 2.5])],
        "cortex_m::quantized_batch_matmul.out" => {
            vec![(outputs, [55.0, 22.0]), (outputs.saturating_mul(row), [2.4, 0.25])]
        }
        "rushlight::average_pool.v1" | "rushlight::quantized_sum.v1" => {
            vec![(inputs, [4.0, 0.8]), (outputs, [60.0, 40.0])]
        }
        "rushlight::log_softmax.v1" => vec![(inputs, [40.0, 26.0]), (rows, [350.0, 200.0])],
        "rushlight::normalize.v1" => {
            let groups = (input.sizes[0] as usize)
                .saturating_mul(graph.int(*call.arguments.get(3)?)? as usize);
            vec![(inputs, [18.0, 7.5]), (groups.min(inputs), [900.0, 450.0])]
        }
        "rushlight::quantized_add.v1" | "rushlight::quantized_sub.v1" => {
            vec![(outputs, [20.0, 7.0])]
        }
        "rushlight::quantized_resize.v1" => vec![(outputs, [26.0, 9.0])],
        "rushlight::quantized_mul.v1" => vec![(outputs, [16.0, 5.0])],
        "rushlight::softmax.v1" => vec![(inputs, [35.0, 25.0]), (rows, [320.0, 220.0])],
        _ => return None,
    };
    let at = usize::from(isa == Isa::Helium);
    Some(terms.into_iter().map(|(count, cycles)| total(&[(count, cycles[at])])).sum())
}
