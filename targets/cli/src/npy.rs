//! NumPy's `.npy` files, in either byte order and either dim order.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use rushlight::tensor::{DType, DimOrder};
use rushlight::{TensorInfo, TensorRef};
use rushlight_compiler::host::is_lfs_pointer;

use crate::files::write_file;
use crate::value::Array;

pub const LFS_POINTER: &str = "it is a Git LFS pointer: fetch the file with `git lfs pull`";

/// NumPy's own limit on a header's bytes.
const MAX_HEADER: usize = 10_000;
/// A plain array's header opens two. Parsing takes time exponential in their nesting.
const MAX_BRACKETS: usize = 6;

/// Each dtype that NumPy has, with its type string less the byte order.
const TYPES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// Reads an array. One of more than `max_elements` is refused before memory goes into it.
pub fn read(mut file: impl Read, max_elements: usize) -> Result<Array> {
    let mut start = Vec::new();
    file.by_ref().take(MAX_HEADER as u64).read_to_end(&mut start)?;
    ensure!(!is_lfs_pointer(&start), LFS_POINTER);
    ensure!(
        !start.starts_with(b"PK"),
        "it is an archive, such as a .pt file: save the array with numpy.save"
    );
    let mut brackets = (0..start.len()).filter(|&at| b"{[(".contains(&start[at]));
    let mut reader = Cursor::new(&start[..brackets.nth(MAX_BRACKETS).unwrap_or(start.len())]);
    let header = NpyHeader::from_reader(&mut reader)
        .context("it is not a valid .npy file of numbers, nor named .npz, .bin or .raw")?;
    let rest = start[reader.position() as usize..].chain(file);
    let npyz::DType::Plain(stored) = header.dtype() else { bail!("it holds records") };
    let code = &stored.to_string()[1..];
    let (dtype, _) = *TYPES.iter().find(|(_, name)| *name == code).with_context(|| {
        format!("its elements are of type '{stored}', which is not a type of number")
    })?;

    let sizes = header.shape().iter().map(|&size| size.try_into().unwrap_or(u32::MAX));
    let sizes: Vec<u32> = sizes.collect();
    let mut order = DimOrder::contiguous(sizes.len())?.to_vec();
    if header.order() == Order::Fortran {
        order.reverse();
    }
    let info = TensorInfo::with_dim_order(dtype, &sizes, &order)?;
    ensure!(info.numel() <= max_elements, "it holds {info}, which is more than the method takes");
    let (len, mut elements) = (info.byte_len(), Vec::new());
    let found = rest.take(len as u64).read_to_end(&mut elements)?;
    ensure!(found == len, "it is truncated: {found} of {len} bytes of elements");

    if stored.endianness() == Endianness::Big {
        let parts = if code.starts_with('c') { 2 } else { 1 };
        elements.chunks_exact_mut(dtype.width() / parts).for_each(<[u8]>::reverse);
    }
    Ok(TensorRef::from_bytes(info, &elements)?.into())
}

/// Writes `array`. NumPy has no `bfloat16`, so that widens to `float32`, which is exact; other
/// dtypes that it lacks are written as unsigned integers that hold their bits.
pub fn write(path: &Path, array: &Array) -> Result<()> {
    write_file(path, &serialize(array)?)
}

fn serialize(array: &Array) -> Result<Vec<u8>> {
    let dtype = array.tensor().info().dtype();
    let array = array.row_major(if dtype == DType::BF16 { DType::F32 } else { dtype })?;
    let tensor = array.tensor().tensor()?;
    let code = match TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) {
        Some((_, code)) => format!("<{code}"),
        None => format!("<u{}", tensor.dtype().width()),
    };
    let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(code.parse()?));
    let mut file = options.shape(&shape).writer(Vec::new()).write_header_only()?;
    file.extend_from_slice(tensor.bytes());
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(file: &[u8]) -> Result<Array> {
        read(file, 100)
    }

    fn file(descr: &str, fortran: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}}}\n");
        let len = (header.len() as u16).to_le_bytes();
        [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), elements].concat()
    }

    #[test]
    fn byte_order_and_dim_order_do_not_matter() {
        for bytes in [
            file("<i2", "False", "(2, 3)", &[1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0]),
            file(">i2", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]),
        ] {
            let array = parse(&bytes).unwrap().row_major(DType::I16).unwrap();
            assert_eq!(array.tensor().data::<i16>().unwrap(), [1, 2, 3, 4, 5, 6]);
        }
    }

    #[test]
    fn every_type_and_rank_survives_a_round_trip() {
        for (dtype, _) in TYPES {
            for shape in [&[][..], &[0], &[2, 1]] {
                let info = TensorInfo::new(dtype, shape).unwrap();
                let array = Array::from(TensorRef::from_bytes(info, &[1; 32]).unwrap());
                let again = parse(&serialize(&array).unwrap()).unwrap();
                assert_eq!(*again.tensor().info(), info);
                assert_eq!(again.tensor().bytes(), array.tensor().bytes());
            }
        }
    }

    #[test]
    fn bad_files_name_the_cause() {
        for (bytes, cause) in [
            (file("<f4", "False", "(3,)", &[0; 8]), "truncated: 8 of 12"),
            (file("<f4", "False", "(101,)", &[]), "float32[101], which is more"),
            (file("<U2", "False", "(1,)", &[0; 8]), "'<U2'"),
            (file("<f4", "False", "(65536, 65536)", &[]), "over the limit"),
            (file("<f4", "False", "(4294967296, 4294967296, 2)", &[]), "over the limit"),
            (file("<f4", "False", &"{".repeat(60), &[]), "not a valid .npy"),
            (file("<f4", "False", "(-1,)", &[]), "not a valid .npy"),
            (file("<f4", "Maybe", "()", &[0; 4]), "not a valid .npy"),
            (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "not a valid .npy"),
            (b"PK\x03\x04".to_vec(), "numpy.save"),
            (b"1,2,3,4,5,6,7,8".to_vec(), "not a valid .npy"),
        ] {
            let message = format!("{:#}", parse(&bytes).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }
}
