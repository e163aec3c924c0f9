//! The elementwise functions, each as a WGSL expression of `a`, `b` and `c`.

/// The numbers that a shader variant computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Numbers {
    /// Only `float32`, with no conversion.
    F32,
    /// Any dtype, computed in `float32`.
    Floats,
    /// Only `uint32`, with no conversion: indices, counts, and the bits of anything else.
    U32,
    /// Any integer or bool, computed in 64 bits.
    Integers,
}

const FLOATS: &[Numbers] = &[Numbers::F32, Numbers::Floats];
const INTEGERS: &[Numbers] = &[Numbers::Integers];
const NUMBERS: &[Numbers] = &[Numbers::F32, Numbers::Floats, Numbers::Integers];
const ALL: &[Numbers] = &[Numbers::F32, Numbers::Floats, Numbers::U32, Numbers::Integers];
/// For a function that takes or gives a bool, and so never has one dtype of float throughout.
const MIXED: &[Numbers] = &[Numbers::Floats, Numbers::Integers];

macro_rules! functions {
    ($($name:ident: $variants:expr => $expression:literal,)*) => {
        /// A function of up to three numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($name,)*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The variants that it has, the specialised ones first.
            pub fn variants(self) -> &'static [Numbers] {
                match self {
                    $(Self::$name => $variants,)*
                }
            }

            pub fn expression(self) -> &'static str {
                match self {
                    $(Self::$name => $expression,)*
                }
            }
        }
    };
}

functions! {
    Identity: ALL => "a",
    Abs: NUMBERS => "magnitude(a)",
    Neg: NUMBERS => "negate(a)",
    Sign: NUMBERS => "subtract(truth(less(Number(), a)), truth(less(a, Number())))",
    Ceil: FLOATS => "rounded(a, ceil(unflushed(a)))",
    Floor: FLOATS => "rounded(a, floor(unflushed(a)))",
    Trunc: FLOATS => "rounded(a, trunc(real(a)))",
    Round: FLOATS => "rounded(a, round(real(a)))",
    Exp: FLOATS => "exponential(a)",
    Log: FLOATS => "logarithm(a)",
    Sqrt: FLOATS => "square_root(a)",
    Rsqrt: FLOATS => "divide(ONE, square_root(a))",
    Reciprocal: FLOATS => "divide(ONE, a)",
    Square: NUMBERS => "multiply(a, a)",
    Cube: FLOATS => "multiply(multiply(a, a), a)",
    Tanh: FLOATS => "hyperbolic_tangent(a)",
    Erf: FLOATS => "error_function(a)",
    Sigmoid: FLOATS => "sigmoid(a)",
    Gelu: FLOATS => "gelu(a)",
    GeluTanh: FLOATS => "gelu_by_tanh(a)",
    Relu: NUMBERS => "maximum(a, Number())",
    LeakyRelu: FLOATS => "select(multiply(a, b), a, less(0u, a))",

    AddScaled: NUMBERS => "add(a, multiply(c, b))",
    SubScaled: NUMBERS => "subtract(a, multiply(c, b))",
    Mul: NUMBERS => "multiply(a, b)",
    Div: FLOATS => "divide(a, b)",
    Maximum: NUMBERS => "maximum(a, b)",
    Minimum: NUMBERS => "minimum(a, b)",
    Clamp: NUMBERS => "minimum(maximum(a, b), c)",
    Select: MIXED => "select(c, b, is_set(a))",

    IsNan: MIXED => "truth(is_nan(a))",
    IsInf: MIXED => "truth(is_infinite(a))",
    Eq: MIXED => "truth(equal(a, b))",
    Ne: MIXED => "truth(!equal(a, b))",
    Lt: MIXED => "truth(less(a, b))",
    Le: MIXED => "truth(less(a, b) || equal(a, b))",
    Gt: MIXED => "truth(less(b, a))",
    Ge: MIXED => "truth(less(b, a) || equal(a, b))",
    LogicalNot: MIXED => "truth(!is_set(a))",
    LogicalAnd: MIXED => "truth(is_set(a) && is_set(b))",
    LogicalOr: MIXED => "truth(is_set(a) || is_set(b))",
    LogicalXor: MIXED => "truth(is_set(a) != is_set(b))",
    BitwiseAnd: INTEGERS => "a & b",
    BitwiseOr: INTEGERS => "a | b",
    BitwiseXor: INTEGERS => "a ^ b",

    // Steps of softmax and normalization.
    // The sum of exponentials is at least 1, so the device's own division will do.
    Softmax: FLOATS => "number(real(exponential(subtract(a, b))) / real(c))",
    LogSoftmax: FLOATS => "subtract(subtract(a, b), logarithm(c))",
    InverseDeviation: FLOATS => "divide(ONE, square_root(add(a, b)))",
}
