//! Spells a layer as a call of a stock operator, which runs with no chain. `read.rs` is the inverse.

use rushlight_kernels::chain::{Kind, StoredConstants};
use rushlight_kernels::quantized::{Add, Requantization, Travel};

use crate::builder::{Arg, args};
use crate::ir::{Binary, Filter, Layer, Operation, Output, Pooling, Tensor};
use crate::kernel;

/// The operator that runs a whole layer of each kind on int16.
pub const INT16_OPERATORS: [(Kind, &str); 6] = [
    (Kind::Int16Convolution, "rushlight::int16_convolution.v1"),
    (Kind::Int16Depthwise, "rushlight::int16_depthwise_convolution.v1"),
    (Kind::Int16Pool, "rushlight::int16_pool.v1"),
    (Kind::Int16GlobalPool, "rushlight::int16_global_pool.v1"),
    (Kind::Int16Unary, "rushlight::int16_unary.v1"),
    (Kind::Int16Binary, "rushlight::int16_binary.v1"),
];

const LINEAR: &str = "cortex_m::quantized_linear.out";

/// A call without its output. `T` is how the caller refers to its tensors.
pub struct StockCall<T> {
    pub operator: String,
    pub args: Vec<Arg<T>>,
}

impl<T: Clone> StockCall<T> {
    /// The call of `layer` on a batch. `input` describes its first operand, which for a convolution in int8
    /// is an image or, if that has one scale, a matrix. One that `is_depthwise` gets that operator.
    ///
    /// `None` for a layer with int16 that is too large.
    pub fn of(layer: &Layer, operands: Vec<T>, input: &Tensor, is_depthwise: bool) -> Option<Self> {
        let suffix = if input.dim_order.is_sorted() { "_nhwc" } else { "" };
        let on_images = |(name, rest)| (format!("cortex_m::quantized_{name}{suffix}.out"), rest);
        let (operator, rest) = match layer.operation {
            _ if layer.widths() != [1; 2] => stored(layer).map(|it| (it.0.into(), args![it.1]))?,
            Operation::Convolution { ref filter, .. } if input.sizes.len() == 2 => {
                (LINEAR.into(), linear(filter, 0))
            }
            Operation::OffsetLinear { ref filter, weight_offset } => {
                (LINEAR.into(), linear(filter, weight_offset))
            }
            Operation::Convolution { ref filter, .. } | Operation::Transposed(ref filter) => {
                on_images(convolution(layer, filter, is_depthwise))
            }
            Operation::Global(Pooling::Sum { zero_point, scale }, output) => {
                let pixels = layer.rows.input * layer.columns.input;
                let rest =
                    args![pixels, layer.input_channels, zero_point, scale, output.zero_point];
                ("rushlight::quantized_sum.v1".into(), rest)
            }
            Operation::Pool(pooling, output) | Operation::Global(pooling, output) => {
                on_images(pool(layer, pooling, output))
            }
            Operation::LookUp(ref table) => {
                ("cortex_m::quantized_activation.out".into(), args![list(&table[..])])
            }
            Operation::Softmax(it) => {
                // The input's zero point cancels out.
                ("cortex_m::softmax.out".into(), args![-1, 0, -128, it.scale, it.least_difference])
            }
            Operation::Binary { function, .. } => return Self::binary(function, &operands, None),
            _ => return None,
        };
        Some(Self { operator, args: operands.into_iter().map(Arg::Tensor).chain(rest).collect() })
    }

    /// A sum or a product in int8. With the `limits` of its result it is no layer, but an operator that
    /// broadcasts its two operands in any way, and holds a product to those limits too.
    pub fn binary(function: Binary, operands: &[T], limits: Option<[i32; 2]>) -> Option<Self> {
        let [a, b] = [0, 1].map(|at| Arg::Tensor(operands[at].clone()));
        let (name, args) = match function {
            Binary::Add(Add { left, right, requantization, output }) => {
                let [zero_point, min, max] = output.to_array();
                let a = args![a, left.zero_point, left.requantization];
                let b = args![b, right.zero_point, right.requantization];
                ("add", [a, b, args![zero_point, requantization, min, max]].concat())
            }
            Binary::Multiply(it) => {
                let operands = args![a, it.left_zero_point, b, it.right_zero_point];
                let limits = limits.map_or(args![], |[min, max]| args![min, max]);
                ("mul", [operands, args![it.output_zero_point, it.requantization], limits].concat())
            }
            _ => return None,
        };
        let operator = match limits {
            None => format!("cortex_m::quantized_{name}.out"),
            Some(_) => format!("rushlight::quantized_{name}.v1"),
        };
        Some(Self { operator, args })
    }

    /// Has a convolution or a linear layer in int8 read its weights from a tensor that is computed while
    /// the model runs. A linear layer then needs [its bias set](Self::set_bias) too.
    pub fn set_weights(&mut self, weights: T) {
        self.args[1] = Arg::Tensor(weights);
    }

    /// Likewise its bias, or none.
    pub fn set_bias(&mut self, bias: Option<T>) {
        self.args[2] = bias.into();
        if self.operator == LINEAR {
            self.args[3] = ().into();
        }
    }
}

/// Whether a stock operator takes `layer`. One in int8 may have any size.
pub fn has_stock_call(layer: &Layer) -> bool {
    layer.widths() == [1; 2] || stored(layer).is_some()
}

/// The operator for a layer with int16, and its argument after the operands: the layer's record, and then
/// its constants.
fn stored(layer: &Layer) -> Option<(&'static str, Tensor)> {
    let layer = layer.clone().checked()?;
    let packed = kernel::pack(kernel::general(&layer), &layer)?;
    let (record, constants) = (packed.record(&layer), [packed.head, packed.weights].concat());
    // The device's reader has limits of its own.
    kernel::unpack(&record, StoredConstants::new(&record, &constants))?;
    let all = [bytemuck::cast_slice(&[record]), &constants[..]].concat();
    let operator = INT16_OPERATORS.iter().find(|it| it.0 == packed.kind)?.1;
    Some((operator, Tensor::of(&[all.len().try_into().ok()?], &all)))
}

fn list<E: rushlight_kernels::tensor::Element>(elements: &[E]) -> Tensor {
    Tensor::of(&[elements.len() as i32], elements)
}

/// Its bias goes with the inputs as they are stored, which saves the operator from folding it.
fn linear<T>(filter: &Filter, weight_offset: i32) -> Vec<Arg<T>> {
    let Output { zero_point, limits: [min, max] } = filter.output;
    let weights = Tensor::of(&[filter.bias.len() as i32, filter.depth() as i32], &filter.weights);
    let (bias, offset) =
        (list(&filter.folded_bias(weight_offset)), -i32::from(filter.input_zero_point));
    let Requantization { multiplier, shift } = filter.scales[0];
    let [multiplier, shift] = [multiplier, shift].map(|it| vec![i64::from(it)]);
    args![weights, (), bias, offset, weight_offset, zero_point, multiplier, shift, max, min]
}

fn convolution<T>(layer: &Layer, filter: &Filter, depthwise: bool) -> (&'static str, Vec<Arg<T>>) {
    let both = |field: fn(&Travel) -> usize| [&layer.rows, &layer.columns].map(field);
    let ([rows, columns], stride) = (both(|it| it.kernel), both(|it| it.stride));
    let (before, dilation) = (both(|it| it.padding), both(|it| it.dilation));
    let (inputs, outputs) = (layer.input_channels, layer.output_channels);
    let (sizes, weights) = match depthwise {
        true => ([1, rows, columns, outputs], &filter.transposed(filter.depth()).weights),
        false => ([outputs, rows, columns, inputs / layer.groups()], &filter.weights),
    };
    let weights = Tensor::of(&sizes.map(|size| size as i32), weights);
    let bias = list(&Vec::from_iter(filter.bias.iter().map(|&bias| bias as i32)));
    let (name, mut rest) = if let Operation::Transposed(_) = layer.operation {
        let extra = both(|it| it.output + 2 * it.padding - (it.input - 1) * it.stride - it.span());
        ("transpose_conv2d", args![weights, bias, stride, before, extra, dilation])
    } else {
        let sides = [before, both(Travel::padding_after)];
        let padding = if sides[0] == sides[1] { &before } else { sides.as_flattened() };
        let mut rest = args![weights, bias, stride, padding, dilation];
        rest.extend(depthwise.then(|| (outputs / inputs).into()));
        (if depthwise { "depthwise_conv2d" } else { "conv2d" }, rest)
    };
    let (multipliers, shifts): (Vec<_>, Vec<_>) =
        filter.scales.iter().map(|it| (it.multiplier, it.shift)).unzip();
    let (Output { zero_point, limits: [min, max] }, offset) =
        (filter.output, -i32::from(filter.input_zero_point));
    rest.extend(args![offset, zero_point, list(&multipliers), list(&shifts), min, max]);
    (name, rest)
}

/// The operators pad both ends alike, and `ceil_mode` adds a last window that reaches further.
fn pool<T>(layer: &Layer, pooling: Pooling, output: Output) -> (&'static str, Vec<Arg<T>>) {
    let mut window = [layer.rows, layer.columns];
    if layer.is_global() {
        window = window.map(|it| Travel { output: 1, kernel: it.input, stride: it.input, ..it });
    }
    let both = |field: fn(Travel) -> usize| window.map(field);
    let ceil_mode = window.iter().any(|it| it.padding_after() > it.padding);
    let mut rest = args![both(|it| it.kernel), both(|it| it.stride), both(|it| it.padding)];
    // Neither rescales, so the zero points make no difference.
    if pooling == Pooling::Maximum {
        let [min, max] = output.limits;
        rest.extend(args![both(|it| it.dilation), ceil_mode, 0, 0, min, max]);
        return ("max_pool2d", rest);
    }
    rest.extend(args![ceil_mode, 0, Requantization { multiplier: 1 << 30, shift: 1 }]);
    ("avg_pool2d", rest)
}
