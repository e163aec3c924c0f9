//! The `.bpte` file: a program with its test cases.

use super::flatbuffer::Field::{Byte, Long, Word};
use super::flatbuffer::{Offset, Writer};
use crate::ir::{Case, Datum};

const VERSION: u32 = 2;

/// `suites` holds each method's name and cases, in the order in which they run.
pub fn write_bundle(program: &[u8], suites: &[(String, Vec<Case>)]) -> Vec<u8> {
    let mut out = Writer::default();
    let program = out.aligned_bytes(program);
    let suites = out.tables(suites, |out, (method, cases)| {
        let cases = out.tables(cases, |out, case| {
            let fields = [&case.inputs, &case.outputs].map(|data| out.tables(data, write_datum));
            out.table(&fields)
        });
        let method = out.string(method);
        out.table(&[method, cases])
    });
    out.finish(&[Word(VERSION), suites, program], "BP08", 0)
}

fn write_datum(out: &mut Writer, datum: &Datum) -> Offset {
    match datum {
        Datum::Tensor(tensor) => {
            let fields = [
                Byte(tensor.dtype.code()),
                out.scalars(&tensor.sizes),
                out.aligned_bytes(tensor.data.as_deref().unwrap_or_default()),
                out.scalars(&tensor.dim_order),
            ];
            out.union(1, &fields)
        }
        Datum::Int(value) => out.union(2, &[Long(*value as u64)]),
        Datum::Bool(value) => out.union(3, &[Byte(u8::from(*value))]),
        Datum::Double(value) => out.union(4, &[Long(value.to_bits())]),
    }
}
