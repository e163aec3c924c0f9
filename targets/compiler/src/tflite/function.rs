//! Lowers an operator that is a function of tensors, and sees to it that no scale is left out.

use super::emitter::Emitter;
use super::file::Declared;
use super::node::Node;
use super::operand::Operand;
use super::quantization::Grid;
use super::reason::{Result, malformed, well_formed};
use super::rescale::agree;

type Lower<T> = fn(&mut Emitter, &Node) -> Result<T>;

/// A lowering, and who applies the scales and zero points of its tensors.
#[derive(Clone, Copy)]
pub enum Function {
    /// The lowering does. The operator is refused if it has a scale that the lowering has not read.
    Computes(Lower<Operand>),
    /// The result is made of stored values of the input at this position. It is rescaled afterwards.
    Moves(usize, Lower<Operand>),
    /// Likewise, with several results.
    Splits(usize, Lower<Vec<Operand>>),
    /// The result is made of stored values of these inputs, which first get the output's scale.
    Joins(Inputs, Lower<Operand>),
}

#[derive(Clone, Copy)]
pub enum Inputs {
    All,
    At(&'static [usize]),
}

impl Function {
    /// Each result, with the tensor whose scale and zero point it has.
    pub fn lower<'a>(
        self,
        emitter: &mut Emitter,
        mut node: Node<'a>,
    ) -> Result<Vec<(Operand, &'a Declared)>> {
        let (results, declared) = match (self, &node.outputs[..]) {
            (Self::Computes(lower), &[output]) => {
                let result = lower(emitter, &node)?;
                node.check_scales_are_read()?;
                (vec![result], output)
            }
            (Self::Moves(index, lower), [_]) => {
                (vec![lower(emitter, &node)?], source(&node, index)?)
            }
            (Self::Splits(index, lower), _) => (lower(emitter, &node)?, source(&node, index)?),
            (Self::Joins(inputs, lower), &[output]) => {
                rescale_inputs(emitter, &mut node, inputs)?;
                (vec![lower(emitter, &node)?], output)
            }
            _ => return Err(malformed("it has too many or too few inputs or outputs")),
        };
        Ok(results.into_iter().map(|result| (result, declared)).collect())
    }
}

/// An input whose elements change places. So they all have to have one scale.
fn source<'a>(node: &Node<'a>, index: usize) -> Result<&'a Declared> {
    let declared = node.declared(index)?;
    if declared.has_scale() && !node.keeps_channels() {
        Grid::of(declared)?;
    }
    Ok(declared)
}

fn rescale_inputs(emitter: &mut Emitter, node: &mut Node, inputs: Inputs) -> Result<()> {
    let (output, mut first) = (node.outputs[0], None);
    for index in 0..node.inputs.len() {
        if !node.has(index) || matches!(inputs, Inputs::At(listed) if !listed.contains(&index)) {
            continue;
        }
        let from = source(node, index)?;
        if from.has_scale() && !output.has_scale() {
            let is_alike = agree(first.get_or_insert(from), from);
            well_formed(is_alike, "its inputs differ in scale, and its output has none")?;
        }
        node.inputs[index] = Some((emitter.rescale(node.input(index)?, from, output)?, output));
    }
    Ok(())
}
