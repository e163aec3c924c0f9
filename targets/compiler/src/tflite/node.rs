//! One operator of a subgraph, as its lowering sees it.

use std::cell::Cell;

use rushlight_kernels::tensor::DTypes;

use super::emitter::Emitter;
use super::file::Declared;
use super::flatbuffer::Table;
use super::operand::{Operand, SHAPES};
use super::quantization::{Clamp, Grid};
use super::reason::{Result, ensure, malformed, well_formed};
use super::rescale::agree;
use crate::DType;

pub struct Node<'a> {
    /// TensorFlow Lite's name for the operator.
    name: &'static str,
    /// Each is row-major.
    pub inputs: Vec<Option<(Operand, &'a Declared)>>,
    /// There is at least one.
    pub outputs: Vec<&'a Declared>,
    pub options: Table<'a>,
    /// For each input, and then for the first output, whether the lowering has read its scale.
    read: Vec<Cell<bool>>,
}

/// The dimension that `axis` stands for. A negative one counts from the end.
pub fn dimension(axis: i64, rank: usize) -> Result<usize> {
    let dim = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    dim.filter(|&dim| dim < rank).ok_or_else(|| malformed("an axis is out of range"))
}

impl<'a> Node<'a> {
    /// Fails unless the tensor that the operator works on has one of its `dtypes`.
    pub fn new(
        (name, dtypes): (&'static str, DTypes),
        inputs: Vec<Option<(Operand, &'a Declared)>>,
        outputs: Vec<&'a Declared>,
        options: Table<'a>,
    ) -> Result<Self> {
        let read = vec![Cell::new(false); inputs.len() + 1];
        let node = Self { name, inputs, outputs, options, read };
        let dtype = node.main_dtype()?;
        let remedy = match dtype {
            DType::I8 => "leave this layer in float32",
            _ => "convert the model to int8 or to float32",
        };
        ensure!(dtypes.contains(dtype), "{} is not supported here: {remedy}", dtype.name());
        Ok(node)
    }

    /// That of the tensor that the operator works on.
    pub fn main_dtype(&self) -> Result<DType> {
        Ok(self.port(if self.name == "TRANSPOSE_CONV" { 2 } else { 0 })?.0.dtype())
    }

    /// Whether each channel of its input stays whole and in its turn, so that it may have its own scale.
    pub fn keeps_channels(&self) -> bool {
        ["EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE"].contains(&self.name)
    }

    pub fn has(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(_)))
    }

    fn port(&self, index: usize) -> Result<&(Operand, &'a Declared)> {
        let port = self.inputs.get(index).and_then(Option::as_ref);
        port.ok_or_else(|| malformed("it lacks an input"))
    }

    /// An input that lists sizes or axes, and may be empty. A scale means nothing to it.
    pub fn list(&self, index: usize) -> Result<&Operand> {
        self.mark_read(index);
        Ok(&self.port(index)?.0)
    }

    /// An input that has elements.
    pub fn input(&self, index: usize) -> Result<&Operand> {
        let operand = &self.port(index)?.0;
        ensure!(operand.count() != 0, "a tensor has no elements: remove the layer that makes it");
        Ok(operand)
    }

    pub fn input_of(&self, index: usize, dtype: DType) -> Result<&Operand> {
        let operand = self.input(index)?;
        well_formed(operand.dtype() == dtype, "the types of its tensors do not fit together")?;
        Ok(operand)
    }

    /// The first two inputs, which have one dtype.
    pub fn pair(&self) -> Result<[&Operand; 2]> {
        Ok([self.input(0)?, self.input_of(1, self.input(0)?.dtype())?])
    }

    /// All inputs, which have one dtype.
    pub fn all(&self) -> Result<Vec<Operand>> {
        let dtype = self.input(0)?.dtype();
        (0..self.inputs.len()).map(|index| self.input_of(index, dtype).cloned()).collect()
    }

    pub fn declared(&self, index: usize) -> Result<&'a Declared> {
        Ok(self.port(index)?.1)
    }

    pub fn output_dtype(&self) -> Result<DType> {
        self.outputs[0].dtype()
    }

    pub fn grid(&self, index: usize) -> Result<Grid> {
        self.mark_read(index);
        Grid::of(self.declared(index)?)
    }

    pub fn output_grid(&self) -> Result<Grid> {
        self.mark_output_read();
        Grid::of(self.outputs[0])
    }

    /// Says that the scale and the zero point of an input are applied, or cannot change the result.
    pub fn mark_read(&self, index: usize) {
        self.read[..self.inputs.len()].get(index).inspect(|is_read| is_read.set(true));
    }

    pub fn mark_output_read(&self) {
        self.read[self.inputs.len()].set(true);
    }

    /// For an operator whose stored results are right if all its numbers have the same scale and no
    /// zero point: marks the scales as read if that is so.
    pub fn cancel_common_scale(&self) {
        let tensors = self.inputs.iter().flatten().map(|it| it.1).chain([self.outputs[0]]);
        let mut grids = tensors.filter(|it| it.dtype() != Ok(DType::Bool)).map(Grid::of);
        if let Some(Ok(first @ Grid { zero_point: 0, .. })) = grids.next()
            && grids.all(|grid| grid.is_ok_and(|grid| grid.is_near(first)))
        {
            self.read.iter().for_each(|is_read| is_read.set(true));
        }
    }

    /// Fails if a tensor is quantized, and the lowering has not asked how.
    pub fn check_scales_are_read(&self) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| input.as_ref().map(|it| it.1));
        for (index, tensor) in inputs.chain([Some(self.outputs[0])]).enumerate() {
            if let Some(tensor) = tensor.filter(|it| !self.read[index].get() && it.is_quantized()) {
                let is_input = index < self.inputs.len();
                return Err(format!(
                    "it cannot apply the scale and the zero point of its {} {}: convert the model \
                     to int8 or to float32",
                    tensor.dtype()?.name(),
                    if is_input { format!("input {index}") } else { "output".to_owned() }
                ));
            }
        }
        Ok(())
    }

    /// Whether the stored values of an input serve for the output.
    pub fn keeps_scale(&self, index: usize) -> Result<bool> {
        Ok(agree(self.declared(index)?, self.outputs[0]))
    }

    /// `result`, which has the scale of the input at `index`, on that of the output.
    pub fn onto_output(
        &self,
        emitter: &mut Emitter,
        result: &Operand,
        index: usize,
    ) -> Result<Operand> {
        if self.declared(index)?.has_scale() {
            self.grid(index)?;
        }
        self.mark_output_read();
        emitter.rescale(result, self.declared(index)?, self.outputs[0])
    }

    /// `result`, which a kernel always writes on the grid `fixed`, on that of the output.
    pub fn fixed_onto_output(
        &self,
        emitter: &mut Emitter,
        result: &Operand,
        fixed: Grid,
    ) -> Result<Operand> {
        let output = self.output_grid()?;
        // Some converters write 1/65535 for 1/65536, and TensorFlow Lite Micro takes one for the other.
        let is_near = (output.scale / fixed.scale - 1.0).abs() < (2.0 * fixed.scale).min(1e-3);
        if is_near && output.zero_point == fixed.zero_point {
            return Ok(result.clone());
        }
        emitter.convert(result, fixed, output, result.dtype())
    }

    /// The fused activation in a slot of the options.
    pub fn clamp(&self, slot: usize) -> Result<Clamp> {
        Clamp::from_code(self.options.get(slot)?)
    }

    /// An option that is at least 1, such as a stride.
    pub fn positive(&self, slot: usize, default: i32) -> Result<usize> {
        let number = usize::try_from(self.options.get_or(slot, default)?).unwrap_or(0);
        well_formed(number != 0, "a stride, a dilation or a size is not positive")?;
        Ok(number)
    }

    /// The shape of the first output: `sizes` if they are constant, or else as the file declares it.
    pub fn requested_shape(&self, sizes: Result<Vec<i64>>) -> Result<Vec<usize>> {
        let Ok(sizes) = sizes else { return self.outputs[0].shape() };
        well_formed(sizes.len() <= super::file::MAX_RANK, SHAPES)?;
        sizes.into_iter().map(|size| size.try_into().map_err(|_| malformed(SHAPES))).collect()
    }
}
