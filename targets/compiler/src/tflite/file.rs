//! The parts of a `.tflite` file that the importer uses. Slots are those of TensorFlow Lite's schema.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use rushlight::limits::{MAX_BYTES, MAX_PORTS};

use super::flatbuffer::{Reader, Table, limits};
use super::reason::{Result, ensure, malformed, quoted, well_formed};
use crate::DType;
use crate::ir::Data;

const SCHEMA_VERSION: u32 = 3;
/// The most tensors, and the most operators, in all subgraphs together.
pub const MAX_ITEMS: usize = 1 << 17;
pub const MAX_RANK: usize = 8;

/// Each `TensorType` by its code, with its dtype if the importer takes it.
const TYPES: [(&str, Option<DType>); 21] = [
    ("float32", Some(DType::F32)),
    ("float16", None),
    ("int32", Some(DType::I32)),
    ("uint8", Some(DType::U8)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("int16", Some(DType::I16)),
    ("complex64", None),
    ("int8", Some(DType::I8)),
    ("float64", None),
    ("complex128", None),
    ("uint64", None),
    ("resource", None),
    ("variant", None),
    ("uint32", Some(DType::U32)),
    ("uint16", None),
    ("int4", None),
    ("bfloat16", None),
    ("int2", None),
    ("uint4", None),
];

/// The code of `VAR_HANDLE`, the one operator whose options have text.
const VAR_HANDLE: i32 = 142;

/// Holding one proves that every index of a tensor, an operator code or a signature's subgraph is in
/// range.
pub struct Model<'a> {
    pub codes: Vec<OperatorCode>,
    pub subgraphs: Vec<Subgraph<'a>>,
    pub signatures: Vec<Signature>,
}

pub struct OperatorCode {
    pub builtin: i32,
    pub custom: String,
    pub version: i32,
}

pub struct Subgraph<'a> {
    pub tensors: Vec<Declared>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator<'a>>,
}

pub struct Operator<'a> {
    pub code: usize,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Table<'a>,
    /// For a `VAR_HANDLE`, a number that is the same for the same container and name.
    pub variable: usize,
}

/// A tensor as the file declares it.
#[derive(Clone)]
pub struct Declared {
    pub name: String,
    /// Its `TensorType`.
    pub type_code: u8,
    shape: Vec<i32>,
    /// Whether the converter left a size open, so that the shape is only an example.
    pub is_open: bool,
    pub data: Option<Data>,
    /// Whether a layer keeps its state in it.
    pub is_variable: bool,
    /// What else keeps it from being read.
    encoding: Option<&'static str>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    /// The dimension that has a scale for each position, if there are several scales.
    pub quantized_dimension: usize,
}

pub struct Signature {
    pub key: String,
    pub subgraph: usize,
    /// Names with their tensors: those of the inputs, and those of the outputs.
    pub ports: [Vec<(String, usize)>; 2],
}

impl Declared {
    pub fn is_resource(&self) -> bool {
        self.type_name() == "resource"
    }

    /// Whether it is a constant of int4, which is read as int8.
    pub fn is_packed(&self) -> bool {
        self.type_name() == "int4" && self.data.is_some() && !self.is_variable
    }

    fn type_name(&self) -> &'static str {
        TYPES.get(usize::from(self.type_code)).map_or("an unknown type", |it| it.0)
    }

    pub fn dtype(&self) -> Result<DType> {
        if let Some(encoding) = self.encoding {
            return Err(format!("a tensor is {encoding}: convert the model without that option"));
        }
        if self.is_packed() {
            return Ok(DType::I8);
        }
        let dtype = TYPES.get(usize::from(self.type_code)).and_then(|it| it.1);
        dtype.ok_or_else(|| {
            let name = self.type_name();
            format!("tensors of {name} are not supported: convert the model to int8 or to float32")
        })
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        ensure!(self.shape.len() <= MAX_RANK, "a tensor has over {MAX_RANK} dimensions");
        let sizes = self.shape.iter().map(|&size| size.try_into().ok()).collect::<Option<_>>();
        sizes.ok_or_else(|| {
            let name = quoted(&self.name);
            format!("tensor \"{name}\" has a negative size: convert the model with fixed shapes")
        })
    }
}

/// Whether `file` says that it is a TensorFlow Lite model.
pub fn is_tflite(file: &[u8]) -> bool {
    file.get(4..8) == Some(b"TFL3")
}

impl<'a> Model<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(is_tflite(file), "the file lacks the identifier TFL3");
        ensure!(file.len() <= MAX_BYTES, "the file is over the limit of 2 GiB");
        let limits = limits(file.len());
        let (items, variables) = Default::default();
        let parser = Parser { reader: Reader::new(file, &limits), items, variables };
        let (reader, root) = (&parser.reader, &parser.reader.table_at(0)?);
        let version: u32 = root.get(0)?;
        ensure!(
            version == SCHEMA_VERSION,
            "the file has version {version} of the schema, and this release reads version \
             {SCHEMA_VERSION}: use a later Rushlight, or an earlier converter"
        );
        let codes = reader.tables(root, 1, |code| {
            parser.count(2)?;
            Ok(OperatorCode {
                // Old files have only the field of one byte.
                builtin: code.get::<i32>(3)?.max(code.get::<i8>(0)?.into()),
                custom: reader.text(&code, 1)?,
                version: code.get_or(2, 1)?,
            })
        })?;
        let buffers = reader.tables(root, 4, |buffer| {
            // An offset of 0 or 1 says that the data is in the table, and not after the FlatBuffer.
            let bytes = match buffer.get::<u64>(1)? as usize {
                0 | 1 => reader.bytes(&buffer, 0)?,
                offset => reader.range(offset, buffer.get::<u64>(2)? as usize)?,
            };
            Ok((!bytes.is_empty()).then(|| Data::from(bytes)))
        })?;
        let subgraphs = reader.tables(root, 2, |it| parser.subgraph(&it, &codes, &buffers))?;
        well_formed(!subgraphs.is_empty(), "the model has no subgraph")?;
        let signatures = reader.tables(root, 7, |it| parser.signature(&it, &subgraphs))?;
        Ok(Self { codes, subgraphs, signatures })
    }
}

struct Parser<'a, 'o> {
    reader: Reader<'a, 'o>,
    /// How many tensors, operators and other tables have been read.
    items: [Cell<usize>; 3],
    variables: RefCell<HashMap<[&'a [u8]; 2], usize>>,
}

fn index(number: impl TryInto<usize>, count: usize, what: &str) -> Result<usize> {
    let index = number.try_into().ok().filter(|&index| index < count);
    index.ok_or_else(|| malformed(format_args!("the file refers to {what} that it lacks")))
}

impl<'a> Parser<'a, '_> {
    fn count(&self, kind: usize) -> Result<()> {
        self.items[kind].update(|count| count + 1);
        let what = ["tensors", "operators", "subgraphs, signatures and operator codes"][kind];
        ensure!(self.items[kind].get() <= MAX_ITEMS, "the model has over {MAX_ITEMS} {what}");
        Ok(())
    }

    fn variable(&self, name: [&'a [u8]; 2]) -> usize {
        let next = self.variables.borrow().len();
        *self.variables.borrow_mut().entry(name).or_insert(next)
    }

    fn subgraph(
        &self,
        table: &Table,
        codes: &[OperatorCode],
        buffers: &[Option<Data>],
    ) -> Result<Subgraph<'a>> {
        self.count(2)?;
        let reader = &self.reader;
        let tensors = reader.tables(table, 0, |tensor| self.tensor(&tensor, buffers))?;
        let tensor = |number: i32| index(number, tensors.len(), "a tensor");
        let list = |table: &Table, slot| {
            let numbers = reader.numbers::<i32>(table, slot)?;
            ensure!(numbers.len() <= MAX_PORTS, "a list has over {MAX_PORTS} inputs or outputs");
            Ok(numbers.into_iter())
        };
        let required = |table: &Table, slot| list(table, slot)?.map(tensor).collect::<Result<_>>();
        let operators = reader.tables(table, 3, |operator| {
            self.count(1)?;
            let code = index(operator.get::<u32>(0)?, codes.len(), "an operator code")?;
            let inputs = list(&operator, 1)?.map(|it| (it != -1).then(|| tensor(it)).transpose());
            let options =
                if operator.flag(3)? { reader.table(&operator, 4)? } else { Table::default() };
            Ok(Operator {
                code,
                inputs: inputs.collect::<Result<_>>()?,
                outputs: required(&operator, 2)?,
                options,
                variable: match codes[code].builtin {
                    VAR_HANDLE => {
                        self.variable([reader.bytes(&options, 0)?, reader.bytes(&options, 1)?])
                    }
                    _ => 0,
                },
            })
        })?;
        let (inputs, outputs) = (required(table, 1)?, required(table, 2)?);
        Ok(Subgraph { tensors, inputs, outputs, operators })
    }

    fn tensor(&self, table: &Table, buffers: &[Option<Data>]) -> Result<Declared> {
        self.count(0)?;
        let (reader, quantization) = (&self.reader, &self.reader.table(table, 4)?);
        let data = match table.get::<u32>(2)? {
            0 if buffers.is_empty() => None,
            buffer => buffers[index(buffer, buffers.len(), "a buffer")?].clone(),
        };
        let encodings = [
            (table.has(6), "sparse"),
            (quantization.flag(4)?, "quantized by blocks or in a custom way"),
            (table.get::<u32>(10)? != 0, "stored in another file"),
        ];
        Ok(Declared {
            name: reader.text(table, 3)?,
            type_code: table.get(1)?,
            shape: reader.numbers(table, 0)?,
            is_open: reader.numbers::<i32>(table, 7)?.contains(&-1),
            data,
            is_variable: table.flag(5)?,
            encoding: encodings.into_iter().find(|it| it.0).map(|it| it.1),
            scales: reader.numbers(quantization, 2)?,
            zero_points: reader.numbers(quantization, 3)?,
            quantized_dimension: quantization.get::<u32>(6)? as usize,
        })
    }

    fn signature(&self, table: &Table, subgraphs: &[Subgraph]) -> Result<Signature> {
        let reader = &self.reader;
        let subgraph = index(table.get::<u32>(4)?, subgraphs.len(), "a subgraph")?;
        let ports = |slot| {
            reader.tables(table, slot, |port| {
                self.count(2)?;
                Ok((reader.text(&port, 0)?, port.get::<u32>(1)? as usize))
            })
        };
        self.count(2)?;
        Ok(Signature { key: reader.text(table, 2)?, subgraph, ports: [ports(0)?, ports(1)?] })
    }
}
