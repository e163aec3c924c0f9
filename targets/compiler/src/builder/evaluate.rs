//! Computes constants on the host, with the runtime's own kernels.

use rushlight::{ErrorKind, Isa, Loader, Program, Value, ops};

use crate::AlignedBytes;
use crate::ir::Data;

/// The bytes of the outputs of a `file` whose method `""` has no input. It fails unless `allows` the
/// size of the arena.
pub fn evaluate(file: &[u8], allows: impl FnOnce(usize) -> bool) -> rushlight::Result<Vec<Data>> {
    let loader = Loader::new(Program::parse(file)?, ops::all());
    let size = loader.requirements(Isa::NATIVE)?.total();
    let mut arena = AlignedBytes::zeroed(if allows(size) { size } else { 0 });
    let mut instance = loader.load(&mut arena)?;
    let mut method = instance.method("")?;
    let outputs = method.execute()?;
    let bytes = |index| match outputs.value(index)? {
        Value::Tensor(tensor) => Ok(tensor.bytes().into()),
        _ => Err(ErrorKind::ArgumentKind.into()),
    };
    (0..outputs.len()).map(bytes).collect()
}
