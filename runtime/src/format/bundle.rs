//! A `.bpte` file: a program with inputs and expected outputs.

use core::fmt;

use rushlight_kernels::tensor::{DType, Scalar};

use super::flatbuffer::{Table, Tables};
use super::schema::Field::{Children, Union};
use super::schema::{self, BYTE, BYTES, LONG, Schema, UNREAD, WORDS};
use super::{container, text};
use crate::error::KindResult;
use crate::{ErrorKind, Result, TensorInfo, TensorRef, Value};

const SUITES: usize = 1;
const PROGRAM: usize = 2;
const SUITE_METHOD: usize = 0;
const SUITE_CASES: usize = 1;
const CASE_INPUTS: usize = 0;
const CASE_OUTPUTS: usize = 1;
const TENSOR_DTYPE: usize = 0;
const TENSOR_SIZES: usize = 1;
const TENSOR_DATA: usize = 2;
const TENSOR_DIM_ORDER: usize = 3;

pub(super) const SCHEMA: &Schema = &[
    &[UNREAD, Children(1), BYTES],
    &[BYTES, Children(2)],        // 1: a suite
    &[Children(3), Children(3)],  // 2: a case
    &[BYTE, Union(4)],            // 3: a value
    &[BYTE, WORDS, BYTES, BYTES], // 4: a tensor, then an int, a bool and a double
    &[LONG],
    &[BYTE],
    &[LONG],
];

/// A program with test cases. A value's dtype and sizes are checked as it is read.
#[derive(Clone, Copy)]
pub struct Bundle<'a> {
    program: &'a [u8],
    suites: Tables<'a>,
}

impl<'a> Bundle<'a> {
    /// Reads a `.bpte` file, which must be [aligned](crate::Aligned) as a program is.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let root = Table::root(container::open(bytes, *b"BP08", ErrorKind::NotABundle)?);
        schema::check(root.words, SCHEMA)?;
        Ok(Self { program: root.bytes(PROGRAM), suites: root.tables(SUITES) })
    }

    /// The bytes of the program, for [`Program::parse`](crate::Program::parse).
    pub fn program(&self) -> &'a [u8] {
        self.program
    }

    /// The cases of each method that has some.
    #[inline(always)]
    pub fn suites(&self) -> impl ExactSizeIterator<Item = Result<Suite<'a>>> + use<'a> {
        each(self.suites, |suites, index| {
            let suite = suites.at(index);
            Ok(Suite { method: suite.bytes(SUITE_METHOD), cases: suite.tables(SUITE_CASES) })
        })
    }
}

/// The cases of one method.
#[derive(Clone, Copy)]
pub struct Suite<'a> {
    method: &'a [u8],
    cases: Tables<'a>,
}

impl<'a> Suite<'a> {
    /// The method's name.
    pub fn method(&self) -> &'a str {
        text(self.method)
    }

    /// The cases, in the order that they are meant to run in.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = Result<Case<'a>>> + use<'a> {
        each(self.cases, |cases, index| {
            let case = cases.at(index);
            Ok(Case { inputs: case.tables(CASE_INPUTS), outputs: case.tables(CASE_OUTPUTS) })
        })
    }
}

/// The inputs of one execution, and the outputs that it should give.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    inputs: Tables<'a>,
    outputs: Tables<'a>,
}

impl<'a> Case<'a> {
    /// The inputs, in order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = Result<Value<'a>>> + use<'a> {
        each(self.inputs, value)
    }

    /// The expected outputs, in order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Result<Value<'a>>> + use<'a> {
        each(self.outputs, value)
    }
}

fn each<'a, T>(
    list: Tables<'a>,
    read: impl Fn(&Tables<'a>, u32) -> KindResult<T>,
) -> impl ExactSizeIterator<Item = Result<T>> {
    (0..list.len()).map(move |index| Ok(read(&list, index)?))
}

#[inline(never)]
fn value<'a>(list: &Tables<'a>, index: u32) -> KindResult<Value<'a>> {
    let (kind, body) = list.union(index);
    Ok(match kind {
        1 => {
            let dtype =
                DType::from_code(body.u8(TENSOR_DTYPE)).ok_or(ErrorKind::UnsupportedTensor)?;
            let info = TensorInfo::with_dim_order(
                dtype,
                body.words(TENSOR_SIZES),
                body.bytes(TENSOR_DIM_ORDER),
            )?;
            TensorRef::from_bytes(info, body.bytes(TENSOR_DATA))?.into()
        }
        2 => Scalar::Int(body.i64(0)).into(),
        3 => Scalar::Bool(body.u8(0) != 0).into(),
        4 => Scalar::Float(body.long(0).float()).into(),
        _ => return Err(ErrorKind::BadIndex),
    })
}

impl fmt::Debug for Bundle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.suites()).finish()
    }
}

impl fmt::Debug for Suite<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Suite({:?}, {} cases)", self.method(), self.cases.len())
    }
}

impl fmt::Debug for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Case({} inputs, {} outputs)", self.inputs.len(), self.outputs.len())
    }
}
