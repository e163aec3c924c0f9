//! Counts the elements that a quantized program clamps to the ends of their tensors' ranges.
//!
//! Where floats are quantized, the count is exact. An integer layer clamps inside its kernel, so there
//! the elements that lie at an end are counted. An end at zero is left out, since a ReLU puts half its
//! results there, and so is one that a [label](Label::is_bounded) calls the model's own.

use std::collections::BTreeMap;
use std::fmt;

use rushlight::format::{Entry, Instruction};
use rushlight::tensor::{DType, Scalar};
use rushlight::{Method, MethodInfo, Program, Result, Step, TensorRef, Value};
use rushlight_kernels::chain::{Chain, Kind, LayerRecord};

use super::quantization::{Direction, Quantization, integer_limits};
use crate::selection::chain_at;
use crate::{Label, labels_of};

/// The operators that quantize floats. Their first arguments are the floats, the scale and the zero point.
const QUANTIZING: [&str; 3] = [
    "cortex_m::quantize_per_tensor.out",
    "quantized_decomposed::quantize_per_tensor.out",
    "rushlight::quantize.v1",
];

/// How often one tensor was clamped.
#[derive(Clone, Debug, PartialEq)]
pub struct Clamped {
    /// The module that computes it, or else its input or instruction.
    pub tensor: String,
    /// The least and the greatest value that it can hold.
    pub range: [f64; 2],
    /// The elements that were clamped, in all executions.
    pub clamped: u64,
    /// All its elements, in all executions.
    pub elements: u64,
}

/// Such as `(input 0): 3 of 16 elements (18.8%), to the range from -2.500 to 2.500`.
impl fmt::Display for Clamped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tensor, range: [low, high], clamped, elements } = self;
        let share = 100.0 * *clamped as f64 / *elements as f64;
        write!(f, "{tensor}: {clamped} of {elements} elements ({share:.1}%), ")?;
        write!(f, "to the range from {low:.3} to {high:.3}")
    }
}

/// The counts of one method, over any number of executions.
pub struct Saturation {
    labels: BTreeMap<(u32, u16), Label>,
    /// The scale of each input that is quantized.
    inputs: Vec<Option<Quantization>>,
    /// That of each layer which quantizes floats, by its instruction and its number.
    quantizing: BTreeMap<(u32, u16), Quantization>,
    /// In the order in which the tensors are computed.
    tensors: Vec<Clamped>,
}

impl Saturation {
    /// Has counted nothing yet.
    pub fn new<'a>(program: &Program<'a>, method: &MethodInfo<'a>) -> Self {
        let input = |index| Quantization::of(program, method, Direction::Input, index);
        let inputs = (0..method.input_values().len()).map(input).collect();
        let mut quantizing = BTreeMap::new();
        for index in 0..method.instruction_count() {
            let Some(chain) = chain_at(program, method, index) else { continue };
            let layers = (0..).zip(chain.layers());
            quantizing.extend(
                layers.filter_map(|(at, layer)| Some(((index, at), scale_of(&chain, layer)?))),
            );
        }
        Self { labels: labels_of(program, method), inputs, quantizing, tensors: Vec::new() }
    }

    /// The tensors that have been clamped.
    pub fn clamped(&self) -> impl Iterator<Item = &Clamped> {
        self.tensors.iter().filter(|it| it.clamped > 0)
    }

    /// Whether any tensor had a scale that the file tells.
    pub fn has_watched(&self) -> bool {
        !self.tensors.is_empty()
    }

    /// Starts an execution: counts in the method's integer inputs, which are all set.
    pub fn begin(&mut self, method: &Method<'_, '_>) {
        for (index, &value) in method.info().input_values().iter().enumerate() {
            if let Some((scale, tensor)) = self.inputs[index].zip(tensor(method, value)) {
                let count = at_the_ends(&tensor, scale, [false; 2]);
                self.add(&format!("(input {index})"), scale, count);
            }
        }
    }

    /// As [`Method::step`], and counts what that step clamps.
    pub fn step(&mut self, method: &mut Method<'_, '_>) -> Result<Step> {
        let (index, band, info) = (method.position(), method.next_band(), *method.info());
        let Ok(Instruction::Kernel { operator, args }) = info.instruction(index) else {
            return method.step();
        };
        let args = info.split_scratch(args).0;
        let label = self.labels.get(&(index, band.map_or(0, |it| it.layer()))).cloned();
        let name = match &label {
            Some(label) if !label.module.is_empty() => label.module.to_string(),
            Some(_) => "(model)".to_owned(),
            None => format!("(instruction {index})"),
        };
        let floats = match &band {
            Some(band) => self
                .quantizing
                .get(&(index, band.layer()))
                .copied()
                .zip(as_tensor(method.band_input(band))),
            None if info
                .operator(operator)
                .is_ok_and(|it| QUANTIZING.iter().any(|name| it.is(name))) =>
            {
                quantized_by(method, args)
            }
            None => None,
        };
        // A call may write over its floats, so they are read first.
        if let Some((scale, floats)) = floats {
            let count =
                beyond_the_ends(&floats, scale, label.map_or([false; 2], |it| it.is_bounded));
            self.add(&name, scale, count);
            return method.step();
        }
        let step = method.step()?;
        if let Some(Label { quantization: Some((scale, zero_point)), is_bounded, .. }) = label {
            let result = match &band {
                Some(band) => as_tensor(method.band_value(band)),
                None => first_result(&info, args).and_then(|value| tensor(method, value)),
            };
            if let Some(result) = result
                && let Some((min, max)) = integer_limits(result.info().dtype())
            {
                let scale = Quantization { scale: scale.into(), zero_point, min, max };
                self.add(&name, scale, at_the_ends(&result, scale, is_bounded));
            }
        }
        Ok(step)
    }

    /// The bands of a tensor, and its copies in a module, have one entry.
    fn add(&mut self, name: &str, scale: Quantization, [clamped, elements]: [usize; 2]) {
        let real = |code: i32| scale.scale * (f64::from(code) - f64::from(scale.zero_point));
        let range = [scale.min, scale.max].map(|code| f64::from(real(code) as f32));
        let known = self.tensors.iter().position(|it| it.range == range && it.tensor == name);
        let at = known.unwrap_or_else(|| {
            self.tensors.push(Clamped { tensor: name.to_owned(), range, clamped: 0, elements: 0 });
            self.tensors.len() - 1
        });
        self.tensors[at].clamped += clamped as u64;
        self.tensors[at].elements += elements as u64;
    }
}

fn first_result(info: &MethodInfo<'_>, args: &[u32]) -> Option<u32> {
    match info.values().get(*args.last()?).ok()? {
        Entry::TensorList(results) => results.first().copied(),
        _ => args.last().copied(),
    }
}

fn as_tensor(value: Value<'_>) -> Option<TensorRef<'_>> {
    if let Value::Tensor(tensor) = value { Some(tensor) } else { None }
}

fn tensor<'m>(method: &'m Method<'_, '_>, value: u32) -> Option<TensorRef<'m>> {
    as_tensor(method.value(value).ok()?)
}

/// How many integers lie at an end of `scale`, and how many there are.
fn at_the_ends(tensor: &TensorRef<'_>, scale: Quantization, is_bounded: [bool; 2]) -> [usize; 2] {
    let watched = |end: usize| {
        Some([scale.min, scale.max][end]).filter(|&it| it != scale.zero_point && !is_bounded[end])
    };
    let (ends, dtype) = ([watched(0), watched(1)], tensor.info().dtype());
    let code = |bytes: &[u8]| match dtype {
        DType::I8 => i32::from(bytes[0].cast_signed()),
        DType::U8 => i32::from(bytes[0]),
        DType::I16 => i32::from(i16::from_le_bytes([bytes[0], bytes[1]])),
        _ => i32::from(u16::from_le_bytes([bytes[0], bytes[1]])),
    };
    let codes = tensor.bytes().chunks_exact(dtype.width()).map(code);
    [codes.clone().filter(|&it| ends.contains(&Some(it))).count(), codes.len()]
}

/// That of a layer which quantizes floats.
fn scale_of<'a>(chain: &Chain<'a>, layer: &'a LayerRecord) -> Option<Quantization> {
    let factor = f64::from(f32::from_bits(*chain.constants(layer).rest().first()? as u32));
    let scale = match layer.kind()? {
        Kind::Quantize => 1.0 / factor,
        Kind::QuantizeByDivision => factor,
        _ => return None,
    };
    Some(Quantization {
        scale,
        zero_point: layer.output[0].into(),
        min: i8::MIN.into(),
        max: i8::MAX.into(),
    })
}

/// The scale and the floats of a call that quantizes them.
fn quantized_by<'m>(
    method: &'m Method<'_, '_>,
    args: &[u32],
) -> Option<(Quantization, TensorRef<'m>)> {
    let &[input, scale, zero_point, .., output] = args else { return None };
    let (Value::Scalar(Scalar::Float(scale)), Value::Scalar(Scalar::Int(zero_point))) =
        (method.value(scale).ok()?, method.value(zero_point).ok()?)
    else {
        return None;
    };
    let (min, max) = integer_limits(method.info().tensor(output).ok()?.info.dtype())?;
    let scale = Quantization { scale, zero_point: zero_point.try_into().ok()?, min, max };
    Some((scale, tensor(method, input)?))
}

/// How many floats lie beyond an end of `scale`, and how many there are.
fn beyond_the_ends(
    floats: &TensorRef<'_>,
    scale: Quantization,
    is_bounded: [bool; 2],
) -> [usize; 2] {
    let (floats, Quantization { min, max, .. }) = (floats.data::<f32>().unwrap_or_default(), scale);
    let is_beyond = |real: &&f32| {
        let code = scale.unclamped((**real).into());
        (code < min.into() && !is_bounded[0]) || (code > max.into() && !is_bounded[1])
    };
    [floats.iter().filter(is_beyond).count(), floats.len()]
}
