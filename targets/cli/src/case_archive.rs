//! A model's cases in an `.npz` archive: `case0_input0`, `case0_output0`, `case1_input0` and so on.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rushlight::{MethodInfo, ValueInfo};
use rushlight_compiler::{Datum, Tensor};
use zip::ZipArchive;

use crate::npy;

/// An array with up to this many elements is read even if its input or output is smaller.
const ALWAYS_READ: usize = 1 << 20;
/// The most bytes of all arrays together.
const MAX_BYTES: usize = 1 << 30;

/// The inputs and the expected outputs of each case of `method`.
pub fn read(path: &Path, method: &MethodInfo<'_>) -> Result<Vec<[Vec<Datum>; 2]>> {
    let file = BufReader::new(File::open(path)?);
    let mut archive = ZipArchive::new(file).context("it is not a valid .npz archive")?;
    let (arrays, ports) = (archive.len(), method.inputs().len() + method.outputs().len());
    ensure!(
        arrays > 0 && arrays.checked_rem(ports) == Some(0),
        "it has {arrays} arrays, but each case of method {:?} needs {ports}: case0_input0, \
         case0_output0 and so on",
        method.name()
    );
    let mut total = 0;
    let mut datum = |name: String, port: ValueInfo<'_>| {
        let most = if let ValueInfo::Tensor { info, .. } = port { info.numel() } else { 1 };
        let file = archive.by_name(&format!("{name}.npy"));
        let array =
            npy::read(file.with_context(|| format!("it lacks {name}"))?, most.max(ALWAYS_READ));
        let array = array.context(name)?;
        let (info, bytes) = (*array.tensor().info(), array.tensor().bytes());
        total += bytes.len();
        ensure!(total <= MAX_BYTES, "its arrays are over the limit of 1 GiB");
        let tensor = Tensor::new(info.dtype(), bytemuck::cast_slice(info.sizes()));
        Ok(Datum::Tensor(tensor.dim_order(info.dim_order()).data(bytes)))
    };
    let case = |case| {
        let mut side = |kind: &str, ports: Vec<ValueInfo<'_>>| {
            let ports = ports.into_iter().enumerate();
            ports
                .map(|(at, port)| datum(format!("case{case}_{kind}{at}"), port))
                .collect::<Result<_>>()
        };
        Ok([side("input", method.inputs().collect())?, side("output", method.outputs().collect())?])
    };
    (0..arrays / ports).map(case).collect()
}
