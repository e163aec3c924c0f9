//! The `.ptd` file: the data of external tensors, by name, a segment each.

use std::collections::BTreeMap;

use super::flatbuffer::Field::{Absent, Byte, Long, Ref, Word};
use super::flatbuffer::Writer;
use super::{append_aligned, fill_header};
use crate::ir::{Method, Value};

/// The bytes kept for the header, which is where the FlatBuffer is said to begin.
const HEADER: usize = 48;

pub fn write_data(methods: &[Method]) -> Vec<u8> {
    let tensors: BTreeMap<_, _> = (methods.iter().flat_map(|method| &method.values))
        .filter_map(|value| match value {
            Value::Tensor(tensor) if tensor.external => {
                Some((tensor.name.as_deref()?, (tensor, tensor.data.as_deref()?)))
            }
            _ => None,
        })
        .collect();

    let mut out = Writer::default();
    let mut bytes = Vec::new();
    let segments = out.tables(tensors.values(), |out, (_, data)| {
        out.table(&[Long(append_aligned(&mut bytes, data)), Long(data.len() as u64)])
    });
    let named = out.tables(tensors.iter().zip(0..), |out, ((name, (tensor, _)), segment)| {
        let (sizes, dim_order) = (out.scalars(&tensor.sizes), out.scalars(&tensor.dim_order));
        let layout = out.table(&[Byte(tensor.dtype.code()), sizes, dim_order]);
        let name = out.string(name);
        out.table(&[name, Word(segment), Ref(layout)])
    });

    let mut file = out.finish(&[Absent, segments, named], "FT01", HEADER);
    let (start, end) = (HEADER as u64, file.len() as u64);
    fill_header(&mut file, b"FH01", &[start, end - start, end, bytes.len() as u64]);
    file.extend(bytes);
    file
}
