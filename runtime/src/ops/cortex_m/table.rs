//! Declares the operators that have a decoder: each with its binding, its decoder and its slow path.

use rushlight_kernels::quantized;
use rushlight_kernels::tensor::{DType, DTypes};

use super::convolution::{DENSE, DEPTHWISE, Form};
use super::image::{CHANNELS_LAST, NHWC};
use super::{add, decoded, elementwise, general, linear, pool, transposed};
use crate::ops::Kind::{self, Bool, Float, Int, Ints, Later, Out, Tensor, Unused};
use crate::ops::Operator;
use crate::ops::family::{INT8, family};

const INTEGERS: DTypes = DTypes::of(&[DType::I8, DType::I16]);
const CONVERSION: &[Kind] = &[Tensor, Float, Int, Int, Int, Int, Out];
/// `input, kernel, stride, padding, ceil_mode, zero_point, multiplier, shift, scratch, out`.
/// Up to ExecuTorch 1.4 there is no `ceil_mode`, and what follows it stands one place earlier.
const AVERAGE: &[Kind] = &[Tensor, Ints, Ints, Ints, Bool, Int, Int, Later, Unused, Out];
const MAXIMUM: &[Kind] = &[Tensor, Ints, Ints, Ints, Ints, Bool, Int, Int, Int, Int, Out];

family! {
    "cortex_m::quantized_add.out": add::KINDS for INT8 => add::add,
        with_decoder(decoded::elementwise::ADD),
        with_general(general::ADD),
        in_place();
    + dense::<false>("cortex_m::quantized_conv2d.out");
    + dense::<true>("cortex_m::quantized_conv2d_nhwc.out");
    + depthwise::<false>("cortex_m::quantized_depthwise_conv2d.out");
    + depthwise::<true>("cortex_m::quantized_depthwise_conv2d_nhwc.out");
    "cortex_m::quantized_linear.out": linear::KINDS for INT8 => linear::linear,
        with_scratch(linear::scratch),
        with_decoder(decoded::layers::LINEAR),
        with_general(general::LINEAR);
    "cortex_m::quantize_per_tensor.out": CONVERSION for DTypes::of(&[DType::F32]) =>
        elementwise::quantize::<D>,
        with_decoder(decoded::elementwise::QUANTIZE),
        with_general(general::QUANTIZE);
    "cortex_m::dequantize_per_tensor.out": CONVERSION for INTEGERS => elementwise::dequantize::<D>,
        with_decoder(decoded::elementwise::DEQUANTIZE),
        with_general(general::DEQUANTIZE);
    "cortex_m::quantized_mul.out"(Tensor, Int, Tensor, Int, Int, Int, Int, Out) for INT8 =>
        elementwise::multiply,
        with_decoder(decoded::elementwise::MULTIPLY),
        with_general(general::MULTIPLY),
        in_place();
    "cortex_m::quantized_div.out"(Tensor, Int, Tensor, Int, Int, Float, Out) for INTEGERS =>
        elementwise::divide::<D>, with_general(general::DIVIDE);
    "cortex_m::quantized_activation.out"(Tensor, Tensor, Out) for INT8 => elementwise::activation,
        with_decoder(decoded::elementwise::ACTIVATION),
        with_general(general::ACTIVATION),
        in_place();
    "cortex_m::softmax.out"(Tensor, Int, Int, Int, Int, Int, Int, Out) for INT8 =>
        elementwise::softmax,
        with_decoder(decoded::elementwise::SOFTMAX),
        with_general(general::SOFTMAX);
    "cortex_m::quantized_avg_pool2d.out": AVERAGE for INT8 =>
        |call| pool::average(call, CHANNELS_LAST),
        with_decoder(decoded::pool::average::<false>()),
        with_general(general::POOLING);
    "cortex_m::quantized_avg_pool2d_nhwc.out": AVERAGE for INT8 => |call| pool::average(call, NHWC),
        with_decoder(decoded::pool::average::<true>()),
        with_general(general::POOLING_NHWC);
    "cortex_m::quantized_max_pool2d.out": MAXIMUM for INT8 =>
        |call| pool::maximum(call, CHANNELS_LAST),
        with_decoder(decoded::pool::maximum::<false>()),
        with_general(general::POOLING);
    "cortex_m::quantized_max_pool2d_nhwc.out": MAXIMUM for INT8 => |call| pool::maximum(call, NHWC),
        with_decoder(decoded::pool::maximum::<true>()),
        with_general(general::POOLING_NHWC);
    "cortex_m::quantized_transpose_conv2d.out": transposed::KINDS for INT8 =>
        |call| transposed::run(call, CHANNELS_LAST),
        with_scratch(|args, isa| transposed::scratch(args, CHANNELS_LAST, isa)),
        with_decoder(decoded::layers::transposed::<false>()),
        with_general(general::CONVOLUTION);
    "cortex_m::quantized_transpose_conv2d_nhwc.out": transposed::KINDS for INT8 =>
        |call| transposed::run(call, NHWC),
        with_scratch(|args, isa| transposed::scratch(args, NHWC, isa)),
        with_decoder(decoded::layers::transposed::<true>()),
        with_general(general::CONVOLUTION_NHWC);
}

const fn dense<const IS_NHWC: bool>(name: &'static str) -> Operator {
    Operator::new(name, DENSE, |call| Form::of(IS_NHWC, false).run(call, quantized::convolve))
        .with_scratch(|args, isa| Form::of(IS_NHWC, false).scratch(args, isa))
        .with_decoder(decoded::layers::convolution::<IS_NHWC, false>())
        .with_general(if IS_NHWC { general::CONVOLUTION_NHWC } else { general::CONVOLUTION })
        .for_dtypes(INT8)
}

const fn depthwise<const IS_NHWC: bool>(name: &'static str) -> Operator {
    Operator::new(name, DEPTHWISE, |call| Form::of(IS_NHWC, true).run(call, quantized::depthwise))
        .with_scratch(|args, isa| Form::of(IS_NHWC, true).scratch(args, isa))
        .with_decoder(decoded::layers::convolution::<IS_NHWC, true>())
        .with_general(if IS_NHWC { general::CONVOLUTION_NHWC } else { general::CONVOLUTION })
        .for_dtypes(INT8)
}
