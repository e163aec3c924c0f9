//! Errors and values in words. Firmware that formats none of them links none of this.

use core::fmt::{self, Display, Formatter};

use rushlight_kernels::chain::Kind;

use crate::format::{Instruction, MethodInfo};
use crate::tensor::Scalar;
use crate::{Error, ErrorKind, Mismatch, OperatorName, Place, Program, TensorInfo, ValueInfo};

impl Error {
    /// The error in words, with the names and shapes that `program` has for its place.
    pub fn describe<'a>(&self, program: &Program<'a>) -> impl Display + use<'a> {
        Description {
            error: *self,
            method: self.method().and_then(|index| program.methods().nth(index)),
        }
    }
}

struct Description<'a> {
    error: Error,
    method: Option<MethodInfo<'a>>,
}

impl Description<'_> {
    /// What the program calls the place, or expects there.
    fn annotate(&self, method: &MethodInfo<'_>, f: &mut Formatter<'_>) -> Option<fmt::Result> {
        Some(match self.error.place() {
            Place::Instruction(index) => match method.instruction(index).ok()? {
                Instruction::Kernel { operator, .. } => {
                    write!(f, " ({})", method.operator(operator).ok()?)
                }
                Instruction::Delegate { delegate, .. } => {
                    write!(f, " ({})", method.delegate(delegate).ok()?.backend().escape_debug())
                }
                _ => return None,
            },
            Place::Value(index) => {
                let name =
                    Some(method.tensor(index).ok()?.name()).filter(|name| !name.is_empty())?;
                write!(f, " ({})", name.escape_ascii())
            }
            Place::Input(index) => write!(f, " ({})", method.inputs().nth(index as usize)?),
            Place::Output(index) => write!(f, " ({})", method.outputs().nth(index as usize)?),
            Place::Program | Place::Method => return None,
        })
    }
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let error = &self.error;
        if let Some(index) = error.method() {
            match &self.method {
                Some(method) => write!(f, "method {:?}", method.name())?,
                None => write!(f, "method {index}")?,
            }
            match error.place() {
                Place::Value(index) => write!(f, ", value {index}")?,
                Place::Instruction(index) => write!(f, ", instruction {index}")?,
                Place::Input(index) => write!(f, ", input {index}")?,
                Place::Output(index) => write!(f, ", output {index}")?,
                Place::Program | Place::Method => {}
            }
            self.method.as_ref().and_then(|method| self.annotate(method, f)).transpose()?;
            if let Some(index) = error.argument() {
                write!(f, ", argument {index}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(error.kind().message())?;
        if let Some(number) = error.missing_layer() {
            match Kind::ALL.get(number) {
                Some(kind) => write!(f, ": {}", kind.name())?,
                None => write!(f, ": number {number}, which is of a later version")?,
            }
        }
        if let Some((needed, given)) = error.sizes() {
            let unit = if error.kind() == ErrorKind::InputLength { "elements" } else { "bytes" };
            write!(f, ": {needed} {unit} needed, {given} given")?;
        }
        Ok(())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Description { error: *self, method: None }.fmt(f)
    }
}

impl Display for ErrorKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for Error {}
impl core::error::Error for ErrorKind {}

/// As `namespace::name.overload`; bytes that are not printable ASCII are escaped.
impl Display for OperatorName<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let dot = if self.overload.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.name.escape_ascii(), self.overload.escape_ascii())
    }
}

/// As `float32[1, 3, 8, 8]`.
impl Display for TensorInfo<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.sizes())
    }
}

impl Display for ValueInfo<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor { info, dynamic: true, .. } => write!(f, "up to {info}"),
            Self::Tensor { info, .. } => info.fmt(f),
            Self::Scalar(Scalar::Bool(_)) => f.write_str("bool"),
            Self::Scalar(Scalar::Int(_)) => f.write_str("int"),
            Self::Scalar(_) => f.write_str("float"),
            Self::String(_) => f.write_str("str"),
            Self::None => f.write_str("None"),
        }
    }
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kind => f.write_str("it is another kind of value"),
            Self::Dtype { expected, found } => write!(f, "its dtype is {found}, not {expected}"),
            Self::Shape => f.write_str("it has another shape"),
            Self::Element { index } => write!(f, "element {index} is outside the tolerance"),
        }
    }
}
