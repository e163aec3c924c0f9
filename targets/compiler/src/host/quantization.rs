//! What the integers of a quantized input or output stand for, as far as its file tells.

use rushlight::format::{Entry, Instruction};
use rushlight::tensor::{DType, Scalar};
use rushlight::{MethodInfo, Program, ValueInfo};

use crate::ir::Port;

/// Which of a method's ports is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// An input.
    Input,
    /// An output.
    Output,
}

impl Direction {
    /// `input` or `output`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }
}

/// `real = scale * (integer - zero_point)`, for integers from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    /// Positive, and finite as an `f32`.
    pub scale: f64,
    /// The integer that stands for zero.
    pub zero_point: i32,
    /// The least integer that quantizing gives.
    pub min: i32,
    /// The greatest.
    pub max: i32,
}

/// The scale, the zero point and the two limits, each where the file has it.
type Parameters = [Option<Scalar>; 4];

impl Quantization {
    /// That of port `index`, if it is a tensor of integers and the file tells.
    pub fn of(
        program: &Program<'_>,
        method: &MethodInfo<'_>,
        direction: Direction,
        index: usize,
    ) -> Option<Self> {
        let value = *match direction {
            Direction::Input => method.input_values().get(index)?,
            Direction::Output => method.output_values().get(index)?,
        };
        let (least, greatest) = integer_limits(method.tensor(value).ok()?.info.dtype())?;
        let port = format!("{}{index}", direction.name());
        let [Some(Scalar::Float(scale)), zero_point, min, max] =
            noted(program, method, direction, index)
                .and_then(imported)
                .or_else(|| recorded(program, method, &port))
                .or_else(|| converted(method, direction, value))?
        else {
            return None;
        };
        let integer = |scalar| match scalar {
            Some(Scalar::Int(number)) => i32::try_from(number).ok(),
            _ => None,
        };
        let (min, max) = (
            integer(min).map_or(least, |min| min.max(least)),
            integer(max).map_or(greatest, |max| max.min(greatest)),
        );
        let is_valid = scale > 0.0 && (scale as f32).is_normal() && min <= max;
        is_valid.then_some(Self { scale, zero_point: integer(zero_point)?, min, max })
    }

    /// The integer for `real` before it is clamped, with the roundings of PyTorch's
    /// `quantize_per_tensor` on a `float32`.
    pub(super) fn unclamped(&self, real: f64) -> f64 {
        let steps = (real as f32 * (1.0 / self.scale) as f32).round_ties_even();
        f64::from(steps) + f64::from(self.zero_point)
    }
}

/// The range of each dtype that tensors are quantized to.
pub(super) fn integer_limits(dtype: DType) -> Option<(i32, i32)> {
    match dtype {
        DType::I8 => Some((i8::MIN.into(), i8::MAX.into())),
        DType::U8 => Some((0, u8::MAX.into())),
        DType::I16 => Some((i16::MIN.into(), i16::MAX.into())),
        DType::U16 => Some((0, u16::MAX.into())),
        _ => None,
    }
}

fn noted(
    program: &Program<'_>,
    method: &MethodInfo<'_>,
    direction: Direction,
    index: usize,
) -> Option<Port> {
    let before = if direction == Direction::Output { method.input_values().len() } else { 0 };
    Port::nth_in(program.noted_ports(method).ok()?, before + index)
}

/// The name that an imported model gives port `index`.
pub fn port_name(
    program: &Program<'_>,
    method: &MethodInfo<'_>,
    direction: Direction,
    index: usize,
) -> Option<String> {
    Some(noted(program, method, direction, index)?.name).filter(|name| !name.is_empty())
}

/// From what an imported model says of the port.
fn imported(port: Port) -> Option<Parameters> {
    let (scale, zero_point) = port.quantization?;
    let scale = Scalar::Float(f32::from_bits(scale).into());
    Some([Some(scale), Some(Scalar::Int(zero_point.into())), None, None])
}

/// From the constant methods that ExecuTorch's `QuantizeInputs` and `QuantizeOutputs` add, such as
/// `encode_input0_scale`. For `forward`, the method's name may be left out.
fn recorded(program: &Program<'_>, method: &MethodInfo<'_>, port: &str) -> Option<Parameters> {
    let read = |prefix: String| {
        ["scale", "zp", "quant_min", "quant_max"].map(|key| {
            let getter = program.method(&format!("{prefix}_{key}")).ok()?;
            match getter.outputs().next()? {
                ValueInfo::Scalar(scalar) if getter.instruction_count() == 0 => Some(scalar),
                _ => None,
            }
        })
    };
    let bare = (method.name() == "forward").then(|| port.to_owned());
    let prefixes = [format!("{}_{port}", method.name())].into_iter().chain(bare);
    prefixes.map(read).find(|[scale, ..]| scale.is_some())
}

/// From the calls that dequantize the input `value`, or quantize the output, if they all agree.
fn converted(method: &MethodInfo<'_>, direction: Direction, value: u32) -> Option<Parameters> {
    let calls = || {
        (0..method.instruction_count()).filter_map(|index| match method.instruction(index) {
            Ok(Instruction::Kernel { operator, args }) => {
                Some((operator, method.split_scratch(args).0))
            }
            _ => None,
        })
    };
    let conversions = calls().filter_map(|(operator, args)| {
        let (tensor, name) = match direction {
            Direction::Input => (args.first()?, "dequantize_per_tensor.out"),
            Direction::Output => (args.last()?, "quantize_per_tensor.out"),
        };
        let operator = method.operator(operator).ok().filter(|_| *tensor == value)?;
        let is_in = |space: &&str| operator.is(&format!("{space}::{name}"));
        ["quantized_decomposed", "cortex_m"].iter().find(|space| is_in(space))?;
        args.get(1..)?.first_chunk::<4>()
    });
    let conversions: Vec<_> = conversions.collect();
    let first = conversions.first()?;
    // A number that is an input or a call's result is known only as the method runs.
    let results = calls().filter_map(|(_, args)| args.last());
    if method.input_values().iter().chain(results).any(|value| first.contains(value)) {
        return None;
    }
    let read = |values: &[u32; 4]| {
        values.map(|value| match method.values().get(value) {
            Ok(Entry::Scalar(scalar)) => Some(scalar),
            _ => None,
        })
    };
    conversions.iter().all(|other| read(other) == read(first)).then(|| read(first))
}
