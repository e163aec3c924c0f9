//! What firmware must know of a method's input or output, for `inspect` and the C header.

use std::fmt;

use rushlight::{MethodInfo, Program, ValueInfo};
use rushlight_compiler::host::{Direction, Quantization, port_name};

pub struct Port<'a> {
    /// Only an imported model has names.
    pub name: Option<String>,
    pub value: ValueInfo<'a>,
    pub quantization: Option<Quantization>,
}

impl<'a> Port<'a> {
    /// The inputs or the outputs of `method`.
    pub fn all(program: &Program<'a>, method: &MethodInfo<'a>, direction: Direction) -> Vec<Self> {
        let values: Vec<_> = match direction {
            Direction::Input => method.inputs().collect(),
            Direction::Output => method.outputs().collect(),
        };
        let port = |(index, value)| Self {
            name: port_name(program, method, direction, index),
            value,
            quantization: Quantization::of(program, method, direction, index),
        };
        values.into_iter().enumerate().map(port).collect()
    }

    /// The type, with the dim order that firmware must lay the elements out in, unless row-major.
    pub fn type_name(&self) -> String {
        match self.value {
            ValueInfo::Tensor { info, .. } if !info.is_contiguous() => {
                format!("{} in dim order {:?}", self.value, info.dim_order())
            }
            value => value.to_string(),
        }
    }
}

/// Such as `int8[1, 3, 8, 8] in dim order [0, 2, 3, 1] (NHWC), scale 0.5, zero point -128`.
impl fmt::Display for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.type_name())?;
        if let ValueInfo::Tensor { info, .. } = self.value {
            if info.is_contiguous() && info.rank() > 1 {
                f.write_str(" row-major")?;
            } else if info.dim_order() == [0, 2, 3, 1] {
                f.write_str(" (NHWC)")?;
            }
        }
        match self.quantization {
            Some(it) => write!(f, ", scale {}, zero point {}", it.scale as f32, it.zero_point),
            None => Ok(()),
        }
    }
}
