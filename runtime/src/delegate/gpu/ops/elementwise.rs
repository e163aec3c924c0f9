//! Elementwise operators. Dtypes and their promotion are those that the CPU's functions declare.

use rushlight_kernels::elementwise::{
    self as cpu, Operator, Yields, common_dtype, functions as of,
};
use rushlight_kernels::tensor::{self, DType, Layout, Scalar, TensorMut};

use crate::delegate::gpu::call::{Call, Outputs, Table, only};
use crate::delegate::gpu::function::Function::{self, *};
use crate::delegate::gpu::kernels::Operand;
use crate::delegate::gpu::stream::DECLINED;
use crate::ops::Result;

/// An operator whose function has one name on the CPU and on the GPU.
macro_rules! plain {
    ($function:ident, $($name:literal),+) => {
        (&[$($name),+], |call| plain::<of::$function>(call, $function))
    };
}

pub const OPERATORS: Table = &[
    plain!(Abs, "aten::abs.out"),
    plain!(Neg, "aten::neg.out"),
    plain!(Sign, "aten::sign.out"),
    plain!(Ceil, "aten::ceil.out"),
    plain!(Floor, "aten::floor.out"),
    plain!(Trunc, "aten::trunc.out"),
    plain!(Round, "aten::round.out"),
    plain!(Exp, "aten::exp.out"),
    plain!(Log, "aten::log.out"),
    plain!(Sqrt, "aten::sqrt.out"),
    plain!(Rsqrt, "aten::rsqrt.out"),
    plain!(Reciprocal, "aten::reciprocal.out"),
    plain!(Tanh, "aten::tanh.out"),
    plain!(Erf, "aten::erf.out"),
    plain!(Sigmoid, "aten::sigmoid.out"),
    plain!(Relu, "aten::relu.out"),
    plain!(IsNan, "aten::isnan.out"),
    plain!(IsInf, "aten::isinf.out"),
    plain!(LogicalNot, "aten::logical_not.out"),
    plain!(Mul, "aten::mul.out", "aten::mul.Scalar_out"),
    plain!(Div, "aten::div.out", "aten::div.Scalar_out"),
    plain!(Maximum, "aten::maximum.out"),
    plain!(Minimum, "aten::minimum.out"),
    plain!(Eq, "aten::eq.Tensor_out", "aten::eq.Scalar_out"),
    plain!(Ne, "aten::ne.Tensor_out", "aten::ne.Scalar_out"),
    plain!(Lt, "aten::lt.Tensor_out", "aten::lt.Scalar_out"),
    plain!(Le, "aten::le.Tensor_out", "aten::le.Scalar_out"),
    plain!(Gt, "aten::gt.Tensor_out", "aten::gt.Scalar_out"),
    plain!(Ge, "aten::ge.Tensor_out", "aten::ge.Scalar_out"),
    plain!(LogicalAnd, "aten::logical_and.out"),
    plain!(LogicalOr, "aten::logical_or.out"),
    plain!(LogicalXor, "aten::logical_xor.out"),
    plain!(BitwiseAnd, "aten::bitwise_and.Tensor_out", "aten::bitwise_and.Scalar_out"),
    plain!(BitwiseOr, "aten::bitwise_or.Tensor_out", "aten::bitwise_or.Scalar_out"),
    plain!(BitwiseXor, "aten::bitwise_xor.Tensor_out", "aten::bitwise_xor.Scalar_out"),
    (&["aten::add.out", "aten::add.Scalar_out"], |call| scaled::<of::Add>(call, AddScaled, [0, 1])),
    (&["aten::sub.out", "aten::sub.Scalar_out"], |call| scaled::<of::Sub>(call, SubScaled, [0, 1])),
    (&["aten::rsub.Scalar_out"], |call| scaled::<of::Sub>(call, SubScaled, [1, 0])),
    (&["aten::bitwise_not.out"], invert),
    (&["aten::leaky_relu.out"], |call| {
        let operands = [call.operand(0)?, call.operand(1)?.unrounded()];
        apply::<of::LeakyRelu>(call, LeakyRelu, &operands, meet(&operands[..1])?)
    }),
    (&["aten::gelu.out"], |call| match call.string(1)? {
        b"none" => unary::<of::Gelu>(call, Gelu),
        b"tanh" => unary::<of::GeluTanh>(call, GeluTanh),
        _ => Err(DECLINED),
    }),
    (&["aten::pow.Tensor_Scalar_out"], power),
    (&["aten::clamp.out", "aten::clamp.Tensor_out"], clamp),
    (&["aten::hardtanh.out"], |call| {
        DECLINED.unless(call.info(0)?.dtype().is_float())?;
        clamp(call)
    }),
    (&["aten::where.self_out"], |call| select(call, [0, 1, 2], 1..3)),
    (&["aten::masked_fill.Scalar_out"], |call| select(call, [1, 2, 0], 2..3)),
];

fn operands(call: &Call<'_>, positions: impl IntoIterator<Item = usize>) -> Result<Vec<Operand>> {
    positions.into_iter().map(|position| call.operand(position)).collect()
}

/// The dtype in which `operands` meet, which depends only on their dtypes and on which are 0-D.
fn meet(operands: &[Operand]) -> Result<DType> {
    let zeros = bytemuck::bytes_of(&[0u64; 2]);
    let stand_ins = operands.iter().map(|operand| {
        let (dtype, rank) = operand.tensor().map_or((DType::U8, 0), |it| (it.dtype, it.rank()));
        Ok(tensor::Tensor::from_bytes(dtype, zeros, Layout::contiguous(&[1][..rank.min(1)])?)?)
    });
    let stand_ins = stand_ins.collect::<Result<Vec<_>>>()?;
    let operands = operands.iter().zip(&stand_ins);
    let operands: Vec<_> = operands
        .map(|(it, stand_in)| it.scalar().map_or(stand_in.into(), cpu::Operand::Scalar))
        .collect();
    Ok(common_dtype(&operands, &TensorMut::new(&mut [0u8], &[])?)?)
}

/// Whether `dtype` holds `scalar` without wrapping, truncation or overflow. Operators differ in what
/// they do with one that it does not hold.
fn holds(dtype: DType, scalar: Scalar) -> bool {
    let kept = |value: i64| match dtype {
        DType::Bool => value & 1,
        DType::U8 | DType::U16 | DType::U32 => value & ((1 << (8 * dtype.width())) - 1),
        _ => value << (64 - 8 * dtype.width()) >> (64 - 8 * dtype.width()),
    };
    match scalar {
        _ if dtype.is_float() => {
            let (size, greatest) = (scalar.to::<f64>().abs(), f32::MAX.into());
            !size.is_finite() || size <= if dtype == DType::F16 { 65504.0 } else { greatest }
        }
        Scalar::Int(value) => kept(value) == value,
        _ => matches!(scalar, Scalar::Bool(_)),
    }
}

/// Runs `function`, which takes and gives the dtypes that `F` does.
fn apply<F: Operator>(
    call: &Call<'_>,
    function: Function,
    operands: &[Operand],
    meet: DType,
) -> Outputs {
    DECLINED.unless(F::DTYPES.contains(meet))?;
    let meet = if F::YIELDS == Yields::Float && !meet.is_float() { DType::F32 } else { meet };
    let result = if F::YIELDS == Yields::Bool { DType::Bool } else { meet };
    let held = operands.iter().filter_map(Operand::scalar).all(|scalar| holds(meet, scalar));
    DECLINED.unless(held && result == call.output(0)?.dtype())?;
    only(call.gpu.map(function, operands, meet, result)?)
}

/// Every argument but the output is an operand.
fn plain<F: Operator>(call: &Call<'_>, function: Function) -> Outputs {
    let mut operands = operands(call, 0..call.len() - 1)?;
    let meet = meet(&operands)?;
    if let [_, second] = &mut operands[..]
        && F::KEEPS_SCALAR
        && meet.is_float()
        && second.tensor().is_none_or(|tensor| tensor.numel() == 1)
    {
        *second = second.clone().unrounded();
    }
    apply::<F>(call, function, &operands, meet)
}

fn unary<F: Operator>(call: &Call<'_>, function: Function) -> Outputs {
    apply::<F>(call, function, &[call.operand(0)?], call.info(0)?.dtype())
}

/// Two operands, and an `alpha` that takes no part in promotion.
fn scaled<F: Operator>(call: &Call<'_>, function: Function, [a, b]: [usize; 2]) -> Outputs {
    let operands = operands(call, [a, b, 2])?;
    // PyTorch subtracts by negating `alpha`, which for the least integer wraps.
    DECLINED.unless(!matches!(call.scalar(2)?, Scalar::Bool(_) | Scalar::Int(i64::MIN)))?;
    apply::<F>(call, function, &operands, meet(&operands[..2])?)
}

fn invert(call: &Call<'_>) -> Outputs {
    let dtype = call.info(0)?.dtype();
    let ones: i64 = match dtype {
        DType::Bool => 1,
        DType::U8 | DType::U16 | DType::U32 => (1 << (8 * dtype.width())) - 1,
        _ => -1,
    };
    apply::<of::BitwiseXor>(call, BitwiseXor, &[call.operand(0)?, ones.into()], dtype)
}

/// The exponents that need no logarithm. Half precision takes other paths in PyTorch.
fn power(call: &Call<'_>) -> Outputs {
    let dtype = call.info(0)?.dtype();
    match call.float(1)? {
        2.0 if dtype != DType::Bool => unary::<of::Square>(call, Square),
        _ if dtype != DType::F32 => Err(DECLINED),
        3.0 => unary::<of::Cube>(call, Cube),
        0.5 => unary::<of::Sqrt>(call, Sqrt),
        -0.5 => unary::<of::Rsqrt>(call, Rsqrt),
        -1.0 => unary::<of::Reciprocal>(call, Reciprocal),
        _ => Err(DECLINED),
    }
}

fn clamp(call: &Call<'_>) -> Outputs {
    let operands = operands(call, (0..3).filter(|&position| !call.is_none(position)))?;
    let function = match (call.is_none(1), call.is_none(2)) {
        (true, true) => return Err(DECLINED),
        (true, false) => Minimum,
        (false, true) => Maximum,
        (false, false) => Clamp,
    };
    apply::<of::Clamp>(call, function, &operands, meet(&operands)?)
}

/// The condition and the two choices are at `positions`; those in `deciding` give the dtype.
fn select(call: &Call<'_>, positions: [usize; 3], deciding: std::ops::Range<usize>) -> Outputs {
    DECLINED.unless(call.info(positions[0])?.dtype() == DType::Bool)?;
    let operands = operands(call, positions)?;
    apply::<of::Select>(call, Select, &operands, meet(&operands[deciding])?)
}
