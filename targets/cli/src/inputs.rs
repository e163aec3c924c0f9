//! `--input`: arrays from `.npy` files, `.npz` archives and raw dumps, as a method takes them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use rushlight::tensor::{DType, Scalar};
use rushlight::{MethodInfo, Program, TensorInfo, TensorRef, ValueInfo};
use rushlight_compiler::host::{Input, is_lfs_pointer};
use zip::ZipArchive;

use crate::model::check_input_count;
use crate::npy;
use crate::output::printable;
use crate::value::{Array, Owned};

/// An array with up to this many elements is read even if no input is so large.
const ALWAYS_READ: usize = 1 << 20;

/// The value of one `--input`.
#[derive(Clone)]
pub struct InputFile {
    pub path: PathBuf,
    /// One array of an `.npz` archive.
    array: Option<String>,
}

impl From<OsString> for InputFile {
    fn from(text: OsString) -> Self {
        match text.to_str().and_then(|text| text.rsplit_once(".npz:")) {
            Some((stem, array)) if !Path::new(&text).exists() => {
                Self { path: format!("{stem}.npz").into(), array: Some(array.to_owned()) }
            }
            _ => Self { path: text.into(), array: None },
        }
    }
}

/// The order of the elements in a raw dump.
#[derive(Clone, Copy, ValueEnum)]
pub enum RawOrder {
    /// As firmware fills the input: in the dim order that `inspect` shows
    Device,
    /// As NumPy's `tofile` writes an array of the input's shape
    RowMajor,
}

impl InputFile {
    fn name(&self) -> String {
        let array = self.array.as_ref().map_or(String::new(), |array| format!(":{array}"));
        format!("{}{array}", self.path.display())
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
    }

    fn open(&self) -> Result<BufReader<File>> {
        Ok(BufReader::new(File::open(&self.path).context("cannot read the file")?))
    }

    fn open_archive(&self) -> Result<ZipArchive<BufReader<File>>> {
        let mut file = self.open()?;
        ensure!(!is_lfs_pointer(file.fill_buf()?), npy::LFS_POINTER);
        ZipArchive::new(file).context("it is not a valid .npz archive")
    }

    /// This, or for a whole archive, each of its arrays in the order of the inputs.
    fn expand(&self) -> Result<Vec<Self>> {
        if self.array.is_some() || !self.has_extension("npz") {
            return Ok(vec![self.clone()]);
        }
        let names = array_names(&self.open_archive()?)?;
        let ordered = in_input_order(&names).with_context(|| {
            format!(
                "it holds the arrays {names:?}, and nothing says which input each is: give \
                 each as --input {}:NAME",
                self.path.display()
            )
        })?;
        Ok(ordered.into_iter().map(|array| Self { array: Some(array), ..self.clone() }).collect())
    }

    /// The array, and what reading it took for granted.
    fn read(
        &self,
        port: &ValueInfo<'_>,
        order: Option<RawOrder>,
    ) -> Result<(Array, Option<String>)> {
        let max_elements = match port {
            ValueInfo::Tensor { info, .. } => info.numel().max(ALWAYS_READ),
            _ => ALWAYS_READ,
        };
        if let Some(name) = &self.array {
            let mut archive = self.open_archive()?;
            let names = array_names(&archive)?;
            ensure!(names.contains(name), "the archive has no such array; it has {names:?}");
            Ok((npy::read(archive.by_name(&format!("{name}.npy"))?, max_elements)?, None))
        } else if self.has_extension("bin") || self.has_extension("raw") {
            read_raw(self.open()?, port, order, max_elements)
        } else {
            Ok((npy::read(self.open()?, max_elements)?, None))
        }
    }
}

fn array_names(archive: &ZipArchive<BufReader<File>>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in archive.file_names() {
        names.extend(name?.strip_suffix(".npy").map(str::to_owned));
    }
    Ok(names)
}

/// `names` by input, if there is only one or they are numbered, as `numpy.savez` numbers its own.
fn in_input_order(names: &[String]) -> Option<Vec<String>> {
    if names.len() <= 1 {
        return Some(names.to_vec());
    }
    let present: HashSet<_> = names.iter().collect();
    let numbered = |prefix| (0..names.len()).map(|index| format!("{prefix}{index}")).collect();
    let mut orders = ["arr_", "input_", "input"].into_iter().map(numbered);
    orders.find(|order: &Vec<_>| order.iter().all(|name| present.contains(name)))
}

/// Reads exactly the bytes of `port`, in its dtype.
fn read_raw(
    mut file: BufReader<File>,
    port: &ValueInfo<'_>,
    order: Option<RawOrder>,
    max_elements: usize,
) -> Result<(Array, Option<String>)> {
    let start = file.fill_buf()?;
    ensure!(!is_lfs_pointer(start), npy::LFS_POINTER);
    if start.starts_with(b"\x93NUMPY") {
        return Ok((npy::read(file, max_elements)?, None));
    }
    let ValueInfo::Tensor { info, .. } = port else { bail!("a raw dump cannot give one {port}") };
    let (len, mut bytes) = (info.byte_len(), Vec::new());
    let found = file.take(len as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        found == len,
        "a raw dump of {info} has {len} bytes, and this has {}; a .npy file can have another dtype",
        if found > len { "more".to_owned() } else { found.to_string() }
    );
    let stored = match order {
        Some(RawOrder::Device) => *info,
        None if !info.is_contiguous() => bail!(
            "the input has dim order {:?}, and a raw dump does not tell its own: give \
             --raw-order device or --raw-order row-major",
            info.dim_order()
        ),
        _ => TensorInfo::new(info.dtype(), info.sizes())?,
    };
    let change = format!("read {len} raw bytes as {info} in dim order {:?}", stored.dim_order());
    Ok((TensorRef::from_bytes(stored, &bytes)?.into(), Some(change)))
}

/// The values that `files` give the inputs of `method`. Each conversion is reported on standard error.
pub fn read(
    files: &[InputFile],
    raw_order: Option<RawOrder>,
    program: &Program<'_>,
    method: &MethodInfo<'_>,
) -> Result<Vec<Owned>> {
    let mut arrays = Vec::new();
    for file in files {
        arrays.extend(file.expand().with_context(|| format!("cannot use {}", file.name()))?);
    }
    check_input_count(arrays.len(), method)?;
    let read = |index, file: &InputFile, port| {
        let (array, assumption) = file.read(&port, raw_order)?;
        let Some(input) = Input::of(program, method, index) else { return number(&array, &port) };
        let converted = input.convert(&array.tensor())?;
        for change in assumption.iter().chain(&converted.changes) {
            eprintln!("input {index} ({}): {change}", printable(&file.name()));
        }
        Ok(Owned::Tensor(converted.tensor().into()))
    };
    let values = arrays.iter().zip(method.inputs()).enumerate().map(|(index, (file, port))| {
        read(index, file, port)
            .with_context(|| format!("cannot use {} as input {index}", file.name()))
    });
    values.collect()
}

/// The number for `port`, which comes as an array of one element.
fn number(array: &Array, port: &ValueInfo<'_>) -> Result<Owned> {
    let example = match *port {
        ValueInfo::Scalar(example) => Some(example),
        // The exporter declares an `int` that it keeps symbolic as `None`.
        ValueInfo::None => Some(Scalar::Int(0)),
        _ => None,
    };
    let info = *array.tensor().info();
    let first = |dtype| array.row_major(dtype);
    Ok(Owned::Scalar(match (example, info.dtype(), info.numel()) {
        (Some(Scalar::Bool(_)), DType::Bool, 1) => Scalar::Bool(array.tensor().bytes()[0] != 0),
        (Some(Scalar::Int(_)), dtype, 1) if dtype.is_integer() => {
            Scalar::Int(first(DType::I64)?.tensor().data()?[0])
        }
        (Some(Scalar::Float(_)), dtype, 1) if dtype.is_integer() || dtype.is_float() => {
            Scalar::Float(first(DType::F64)?.tensor().data()?[0])
        }
        _ => bail!("it holds {info}, and the method takes one {port} there"),
    }))
}
