//! The layers of mixed precision: those with int16 activations or int4 weights.
//!
//! ExecuTorch has no operators for them. So a layer's record and constants are its only stored form,
//! whether it is a step of a chain or the argument of a call. [`MixedLayer`] reads them for both.

mod elementwise;
mod layer;
mod pooling;
mod weighted;

pub use elementwise::{Int16Binary, Int16Unary};
use layer::Access;
pub use layer::{MixedLayer, Whole};
pub use pooling::{Int16GlobalPool, Int16Pool};
pub use weighted::{Int4Convolution, Int16Convolution, Int16Depthwise, Weighted};

use crate::layer::Source;
pub use crate::plan::interleaved::scratch_words;
use crate::step::{Step, StoredConstants};
use crate::{Error, Isa, Result};

/// Declares each kind's function.
macro_rules! steps {
    ($($name:ident: $layer:ident,)*) => {$(
        #[inline(always)]
        pub(super) fn $name(step: &mut Step, constants: &mut StoredConstants) -> Result<()> {
            run(&$layer::read(step.layer, constants, step.rows()?)?, step)
        }
    )*};
}

steps! {
    int4_convolution: Int4Convolution,
    int16_convolution: Int16Convolution,
    int16_depthwise: Int16Depthwise,
    int16_pool: Int16Pool,
    int16_global_pool: Int16GlobalPool,
    int16_unary: Int16Unary,
    int16_binary: Int16Binary,
}

/// Runs or checks one step.
#[inline(always)]
fn run<'a, L: MixedLayer<'a>>(layer: &L, step: &mut Step) -> Result<()> {
    let ([input, second, output], [from, to]) = (layer.lengths(), layer.widths());
    let odd = step.record.input & (from as u32 - 1) | step.record.output & (to as u32 - 1);
    Error::Misaligned.unless(odd == 0 && (second == 0 || step.record.extra.is_multiple_of(2)))?;
    let operands = match L::ACCESS {
        Access::Elementwise if input == output => {
            let elements = step.elements(output, second)?;
            return elements.map_or(Ok(()), |it| layer.run(it.inputs, it.output, &mut []));
        }
        Access::Apart => {
            step.operands([input, output], |isa| Ok(layer.scratch_words(isa).saturating_mul(4)))?
        }
        _ => {
            let words = layer.scratch_words(Isa::NATIVE);
            Error::ScratchTooSmall.unless(words <= step.record.scratch_words.into())?;
            step.own_operands([input, output])?
        }
    };
    let Some(it) = operands else { return Ok(()) };
    layer.run([Source::Slice(it.input), Source::Slice(&[])], it.output, it.scratch)
}
