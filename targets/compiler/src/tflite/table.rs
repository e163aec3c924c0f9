//! The builtin operators of TensorFlow Lite Micro's resolver, and what becomes of each.

use rushlight_kernels::tensor::DTypes;

use self::Lowering::{AssignVariable, CallOnce, If, ReadVariable, VariableHandle, While};
use super::file::OperatorCode;
use super::function::Function::{self, Computes, Joins, Moves, Splits};
use super::function::Inputs::{All, At};
use super::lower::{
    activation, arithmetic, convert, convolution, indexing, matrix, pool, recurrent, reduce,
    resize, rows, shape, slices,
};
use super::quantization::Clamp;
use super::reason::{Result, ensure, quoted};
use crate::DType::{Bool, F32, I8, I16, I32, I64, U8};

const CUSTOM: i32 = 32;

const ANY: DTypes = DTypes::ALL;
const BOOL: DTypes = DTypes::of(&[Bool]);
const FLOAT: DTypes = DTypes::of(&[F32]);
const REAL: DTypes = FLOAT.with(I8);
const SIGNALS: DTypes = REAL.with(I16);
const INDICES: DTypes = DTypes::of(&[I32, I64]);
const UNSCALED: DTypes = INDICES.with(F32);
const NUMBERS: DTypes = UNSCALED.with(I8);
const ORDERED: DTypes = NUMBERS.with(I16);
const COMPARED: DTypes = NUMBERS.with(Bool);
const STORED: DTypes = DTypes::of(&[I8, U8, I16]);
const CONVERTED: DTypes = STORED.with(I32).with(F32);

/// Those that are no functions of tensors are the business of [`subgraph`](super::subgraph).
#[derive(Clone, Copy)]
pub enum Lowering {
    Function(Function),
    If,
    While,
    CallOnce,
    VariableHandle,
    ReadVariable,
    AssignVariable,
}

/// An operator that Rushlight imports.
pub struct Builtin {
    /// TensorFlow Lite's name for it.
    pub name: &'static str,
    code: i32,
    /// The latest version of it that the importer knows.
    pub version: i32,
    /// The dtypes of the tensor that it works on.
    pub dtypes: DTypes,
    pub(super) lowering: Lowering,
}

macro_rules! lowering {
    ($kind:ident) => { $kind };
    ($kind:ident $arguments:tt) => { Lowering::Function($kind $arguments) };
}

macro_rules! builtins {
    ($(
        $name:ident = $code:literal, $version:literal, $dtypes:ident
            => $kind:ident $(($($argument:expr),+))?;
    )*) => {
        /// Every operator that Rushlight imports, by name.
        pub const BUILTINS: &[Builtin] = &[$(Builtin {
            name: stringify!($name),
            code: $code,
            version: $version,
            dtypes: $dtypes,
            lowering: lowering!($kind $(($($argument),+))?),
        }),*];
    };
}

builtins! {
    ABS = 101, 5, SIGNALS => Computes(activation::abs);
    ADD = 0, 5, ORDERED => Computes(|e, n| arithmetic::add(e, n, false));
    ADD_N = 106, 1, REAL => Computes(arithmetic::add_n);
    ARG_MAX = 56, 3, ORDERED => Computes(|e, n| reduce::position_of(e, n, "aten::argmax.out"));
    ARG_MIN = 79, 3, ORDERED => Computes(|e, n| reduce::position_of(e, n, "aten::argmin.out"));
    ASSIGN_VARIABLE = 144, 1, ANY => AssignVariable;
    AVERAGE_POOL_2D = 1, 3, SIGNALS => Computes(|e, n| pool::pool(e, n, false));
    BATCH_MATMUL = 126, 4, SIGNALS => Computes(matrix::batch_matmul);
    BATCH_TO_SPACE_ND = 37, 4, ANY => Moves(0, shape::batch_to_space);
    BROADCAST_ARGS = 145, 1, INDICES => Computes(shape::broadcast_args);
    BROADCAST_TO = 130, 3, ANY => Moves(0, |e, n| shape::broadcast(e, n, [0, 1]));
    CALL_ONCE = 129, 1, ANY => CallOnce;
    CAST = 53, 8, ANY => Computes(convert::cast);
    CEIL = 104, 1, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::ceil.out"));
    CONCATENATION = 2, 5, ANY => Joins(All, shape::concatenate);
    CONV_2D = 3, 8, SIGNALS => Computes(|e, n| convolution::convolve(e, n, false));
    COS = 108, 1, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::cos.out"));
    CUMSUM = 128, 1, REAL => Computes(reduce::cumulative_sum);
    DEPTHWISE_CONV_2D = 4, 7, SIGNALS => Computes(|e, n| convolution::convolve(e, n, true));
    DEPTH_TO_SPACE = 5, 2, ANY => Moves(0, shape::depth_to_space);
    DEQUANTIZE = 6, 8, STORED => Computes(convert::dequantize);
    DIV = 42, 2, NUMBERS => Computes(arithmetic::divide);
    DYNAMIC_UPDATE_SLICE = 151, 5, ANY => Joins(At(&[0, 1]), indexing::update_slice);
    ELU = 111, 1, REAL => Computes(activation::elu);
    EMBEDDING_LOOKUP = 7, 5, ANY => Computes(indexing::embedding_lookup);
    EQUAL = 71, 5, COMPARED => Computes(|e, n| arithmetic::compare(e, n, "eq"));
    EXP = 47, 2, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::exp.out"));
    EXPAND_DIMS = 70, 1, ANY => Moves(0, shape::as_declared);
    FILL = 94, 4, ANY => Joins(At(&[1]), |e, n| shape::broadcast(e, n, [1, 0]));
    FLOOR = 8, 1, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::floor.out"));
    FLOOR_DIV = 90, 3, UNSCALED => Computes(arithmetic::floor_divide);
    FLOOR_MOD = 95, 2, UNSCALED => Computes(|e, n| arithmetic::same_as(e, n, "aten::remainder.Tensor_out"));
    FULLY_CONNECTED = 9, 14, SIGNALS => Computes(matrix::fully_connected);
    GATHER = 36, 7, ANY => Moves(0, indexing::gather);
    GATHER_ND = 107, 5, ANY => Moves(0, indexing::gather_nd);
    GREATER = 61, 2, NUMBERS => Computes(|e, n| arithmetic::compare(e, n, "gt"));
    GREATER_EQUAL = 62, 3, NUMBERS => Computes(|e, n| arithmetic::compare(e, n, "ge"));
    HARD_SWISH = 117, 1, REAL => Computes(activation::hard_swish);
    IF = 118, 1, ANY => If;
    L2_NORMALIZATION = 11, 2, REAL => Computes(rows::l2_normalize);
    L2_POOL_2D = 12, 1, FLOAT => Computes(pool::l2_pool);
    LEAKY_RELU = 98, 2, SIGNALS => Computes(activation::leaky_relu);
    LESS = 58, 3, NUMBERS => Computes(|e, n| arithmetic::compare(e, n, "lt"));
    LESS_EQUAL = 63, 2, NUMBERS => Computes(|e, n| arithmetic::compare(e, n, "le"));
    LOG = 73, 2, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::log.out"));
    LOGICAL_AND = 86, 1, BOOL => Computes(|e, n| arithmetic::same_as(e, n, "aten::logical_and.out"));
    LOGICAL_NOT = 87, 1, BOOL => Computes(|e, n| activation::same_as(e, n, "aten::logical_not.out"));
    LOGICAL_OR = 84, 1, BOOL => Computes(|e, n| arithmetic::same_as(e, n, "aten::logical_or.out"));
    LOGISTIC = 14, 3, SIGNALS => Computes(activation::logistic);
    LOG_SOFTMAX = 50, 2, REAL => Computes(rows::log_softmax);
    MAXIMUM = 55, 4, ORDERED => Joins(All, |e, n| arithmetic::extremum(e, n, "maximum"));
    MAX_POOL_2D = 17, 3, SIGNALS => Computes(|e, n| pool::pool(e, n, true));
    MEAN = 40, 3, SIGNALS => Computes(|e, n| reduce::sum(e, n, true));
    MINIMUM = 57, 4, ORDERED => Joins(All, |e, n| arithmetic::extremum(e, n, "minimum"));
    MIRROR_PAD = 100, 3, ANY => Moves(0, slices::mirror_pad);
    MUL = 18, 7, ORDERED => Computes(arithmetic::multiply);
    NEG = 59, 1, UNSCALED => Computes(|e, n| activation::same_as(e, n, "aten::neg.out"));
    NOT_EQUAL = 72, 4, COMPARED => Computes(|e, n| arithmetic::compare(e, n, "ne"));
    PACK = 83, 4, ANY => Joins(All, shape::pack);
    PAD = 34, 5, ANY => Joins(At(&[0, 2]), slices::pad);
    PADV2 = 60, 5, ANY => Joins(At(&[0, 2]), slices::pad);
    PRELU = 54, 1, SIGNALS => Computes(arithmetic::prelu);
    QUANTIZE = 114, 5, CONVERTED => Computes(convert::quantize);
    READ_VARIABLE = 143, 1, ANY => ReadVariable;
    REDUCE_ALL = 140, 1, BOOL => Computes(|e, n| reduce::extreme(e, n, "aten::amin.out"));
    REDUCE_MAX = 82, 3, ORDERED => Moves(0, |e, n| reduce::extreme(e, n, "aten::amax.out"));
    REDUCE_MIN = 89, 3, ORDERED => Moves(0, |e, n| reduce::extreme(e, n, "aten::amin.out"));
    RELU = 19, 3, SIGNALS => Computes(|e, n| activation::relu(e, n, Clamp::RELU));
    RELU6 = 21, 3, SIGNALS => Computes(|e, n| activation::relu(e, n, Clamp::RELU6));
    RESHAPE = 22, 1, ANY => Moves(0, shape::reshape);
    RESIZE_BILINEAR = 23, 4, REAL => Computes(resize::bilinear);
    RESIZE_NEAREST_NEIGHBOR = 97, 4, ANY => Moves(0, resize::nearest);
    REVERSE_V2 = 105, 3, ANY => Moves(0, slices::reverse);
    ROUND = 116, 1, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::round.out"));
    RSQRT = 76, 3, SIGNALS => Computes(activation::rsqrt);
    SELECT_V2 = 123, 2, ANY => Joins(At(&[1, 2]), arithmetic::select);
    SHAPE = 77, 1, ANY => Computes(shape::shape);
    SIN = 66, 1, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::sin.out"));
    SLICE = 65, 7, ANY => Moves(0, slices::slice);
    SOFTMAX = 25, 3, SIGNALS => Computes(rows::softmax);
    SPACE_TO_BATCH_ND = 38, 4, ANY => Joins(At(&[0]), shape::space_to_batch);
    SPACE_TO_DEPTH = 26, 2, ANY => Moves(0, shape::space_to_depth);
    SPLIT = 49, 4, ANY => Splits(1, slices::split);
    SPLIT_V = 102, 2, ANY => Splits(0, slices::split_by_sizes);
    SQRT = 75, 2, FLOAT => Computes(|e, n| activation::same_as(e, n, "aten::sqrt.out"));
    SQUARE = 92, 1, UNSCALED => Computes(activation::square);
    SQUARED_DIFFERENCE = 99, 2, ORDERED => Computes(arithmetic::squared_difference);
    SQUEEZE = 43, 2, ANY => Moves(0, shape::as_declared);
    STRIDED_SLICE = 45, 8, ANY => Moves(0, slices::strided_slice);
    SUB = 41, 5, ORDERED => Computes(|e, n| arithmetic::add(e, n, true));
    SUM = 74, 2, SIGNALS => Computes(|e, n| reduce::sum(e, n, false));
    SVDF = 27, 4, REAL => Computes(recurrent::svdf);
    TANH = 28, 3, SIGNALS => Computes(activation::tanh);
    TRANSPOSE = 39, 7, ANY => Moves(0, shape::transpose);
    TRANSPOSE_CONV = 67, 5, SIGNALS => Computes(convolution::transposed);
    UNIDIRECTIONAL_SEQUENCE_LSTM = 44, 4, SIGNALS => Computes(recurrent::lstm);
    UNPACK = 88, 4, ANY => Splits(0, slices::unpack);
    VAR_HANDLE = 142, 1, ANY => VariableHandle;
    WHILE = 119, 1, ANY => While;
    ZEROS_LIKE = 93, 1, ANY => Computes(shape::zeros_like);
}

/// The codes and names of TensorFlow Lite's other operators, up to those of StableHLO.
const OTHERS: &str = "\
    10:HASHTABLE_LOOKUP 13:LOCAL_RESPONSE_NORMALIZATION 15:LSH_PROJECTION 16:LSTM \
    20:RELU_N1_TO_1 24:RNN 29:CONCAT_EMBEDDINGS 30:SKIP_GRAM 31:CALL 33:EMBEDDING_LOOKUP_SPARSE \
    35:UNIDIRECTIONAL_SEQUENCE_RNN 46:BIDIRECTIONAL_SEQUENCE_RNN 48:TOPK_V2 51:DELEGATE \
    52:BIDIRECTIONAL_SEQUENCE_LSTM 64:SELECT 68:SPARSE_TO_DENSE 69:TILE 78:POW 80:FAKE_QUANT \
    81:REDUCE_PROD 85:ONE_HOT 91:REDUCE_ANY 96:RANGE 103:UNIQUE 109:WHERE 110:RANK \
    112:REVERSE_SEQUENCE 113:MATRIX_DIAG 115:MATRIX_SET_DIAG 120:NON_MAX_SUPPRESSION_V4 \
    121:NON_MAX_SUPPRESSION_V5 122:SCATTER_ND 124:DENSIFY 125:SEGMENT_SUM \
    127:PLACEHOLDER_FOR_GREATER_OP_CODES 131:RFFT2D 132:CONV_3D 133:IMAG 134:REAL \
    135:COMPLEX_ABS 136:HASHTABLE 137:HASHTABLE_FIND 138:HASHTABLE_IMPORT 139:HASHTABLE_SIZE \
    141:CONV_3D_TRANSPOSE 146:RANDOM_STANDARD_NORMAL 147:BUCKETIZE 148:RANDOM_UNIFORM \
    149:MULTINOMIAL 150:GELU 152:RELU_0_TO_1 153:UNSORTED_SEGMENT_PROD 154:UNSORTED_SEGMENT_MAX \
    155:UNSORTED_SEGMENT_SUM 156:ATAN2 157:UNSORTED_SEGMENT_MIN 158:SIGN 159:BITCAST \
    160:BITWISE_XOR 161:RIGHT_SHIFT";

impl OperatorCode {
    fn builtin(&self) -> Option<&'static Builtin> {
        BUILTINS.iter().find(|builtin| builtin.code == self.builtin)
    }

    /// TensorFlow's name for it.
    pub fn name(&self) -> String {
        let prefix = format!("{}:", self.builtin);
        let other = || OTHERS.split(' ').find_map(|entry| entry.strip_prefix(&prefix));
        match self.builtin().map(|builtin| builtin.name).or_else(other) {
            Some(name) => name.to_owned(),
            None if self.builtin == CUSTOM => quoted(&self.custom),
            None => format!("builtin operator {}", self.builtin),
        }
    }

    /// Its entry in the table, or why there is none for it.
    pub fn admitted(&self) -> Result<&'static Builtin> {
        let Some(builtin) = self.builtin() else { return Err(self.remedy().to_owned()) };
        ensure!(
            self.version <= builtin.version,
            "version {} of the operator is newer than this release knows, which is {}: use a later \
             Rushlight, or an earlier converter",
            self.version,
            builtin.version
        );
        Ok(builtin)
    }

    fn remedy(&self) -> &'static str {
        match &self.custom {
            _ if self.builtin != CUSTOM => {
                "TensorFlow Lite Micro has no such operator, and neither has the importer: write \
                 the layer with the operators that the manual lists"
            }
            name if name.starts_with("Flex") => {
                "a Flex operator needs all of TensorFlow: write the layer with builtin operators, \
                 and convert without SELECT_TF_OPS"
            }
            name if ["edgetpu-custom-op", "ethos-u"].contains(&&**name) => {
                "the model was compiled for an accelerator: use the file that its compiler was given"
            }
            _ => {
                "custom operators are not imported: cut the model before or after them, and \
                 compute that part in the firmware"
            }
        }
    }
}
