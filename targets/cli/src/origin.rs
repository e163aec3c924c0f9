//! The module and the scale behind each step of an execution, as far as the file tells.

use std::collections::BTreeMap;
use std::fmt;

use rushlight::{MethodInfo, Program};
use rushlight_compiler::selection::chain_at;
use rushlight_compiler::{Label, labels_of};
use serde::Serialize;

use crate::output::printable;

#[derive(Default, Serialize)]
pub struct Origin {
    /// The path of the module in the model. It is empty for the model's own `forward`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zero_point: Option<i32>,
}

/// Such as `features.0 (2.353e-2, -128)`.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = printable(self.module.as_deref().unwrap_or_default());
        match self.scale.zip(self.zero_point) {
            Some((scale, zero)) => {
                f.write_str(format!("{module} ({scale:.3e}, {zero})").trim_start())
            }
            None => f.write_str(&module),
        }
    }
}

pub struct Origins<'a> {
    program: Program<'a>,
    method: MethodInfo<'a>,
    labels: BTreeMap<(u32, u16), Label>,
    /// The layers of the steps that the running chain has left, the next one last.
    pending: Vec<u16>,
}

impl<'a> Origins<'a> {
    pub fn new(program: Program<'a>, method: MethodInfo<'a>) -> Self {
        Self { program, method, labels: labels_of(&program, &method), pending: Vec::new() }
    }

    /// That of an instruction, or of one `layer` if it is a chain.
    pub fn of(&self, index: u32, layer: Option<u16>) -> Origin {
        let Some(label) = self.labels.get(&(index, layer.unwrap_or(0))) else {
            return Origin::default();
        };
        let (scale, zero_point) = label.quantization.unzip();
        Origin { module: Some(label.module.to_string()), scale, zero_point }
    }

    /// That of the step which instruction `index` has just taken. Every step is asked for, in order.
    pub fn of_next(&mut self, index: u32) -> Origin {
        if self.pending.is_empty()
            && let Some(chain) = chain_at(&self.program, &self.method, index)
        {
            self.pending.extend(chain.steps(0).map(|(step, _)| step.layer));
            self.pending.reverse();
        }
        let layer = self.pending.pop();
        self.of(index, layer)
    }
}
