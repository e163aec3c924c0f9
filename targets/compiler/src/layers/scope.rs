//! Which of a method's float calls become layers.

use rushlight::Isa;

use crate::DType;
use crate::graph::Graph;
use crate::ir::{Instruction, Tensor};

#[derive(Clone, Copy)]
pub struct Scope {
    /// Whether calls that compute in float do. On a host, the stock operators are as quick, and a GPU can
    /// take them over. In a quantized method, they stay so that tools can point them out.
    pub has_floats: bool,
    /// Whether the conversions at a quantized method's ends do.
    pub has_conversions: bool,
}

impl Scope {
    pub fn of(graph: &Graph, isa: Isa) -> Self {
        let is_quantized = graph.method.instructions.iter().any(|instruction| match instruction {
            Instruction::Kernel(call) => {
                ["quantize", "cortex_m::", "int16_"].iter().any(|it| call.operator.contains(it))
            }
            Instruction::Step(step) => {
                !step.layer().only_moves() && step.layer().elements() != [DType::F32; 2]
            }
            _ => false,
        });
        let is_board = isa != Isa::Portable;
        Self { has_floats: is_board && !is_quantized, has_conversions: is_board }
    }

    /// Whether a layer may copy the elements of a tensor.
    pub fn moves(self, tensor: &Tensor) -> bool {
        !tensor.dynamic && (self.has_floats || matches!(tensor.dtype, DType::I8 | DType::I16))
    }
}
