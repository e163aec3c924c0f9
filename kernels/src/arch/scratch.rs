//! The scratch that each instruction set needs, in bytes: a multiple of 4. It is compiled for
//! every target, so that a host can answer for a board, and it takes shapes that are not checked.

use crate::Isa;
use crate::quantized::Convolution;

pub(crate) fn convolution(_shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => 0,
        Isa::Helium => 0,
    }
}

pub(crate) fn depthwise(_shape: &Convolution, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => 0,
        Isa::Helium => 0,
    }
}

pub(crate) fn linear(_rows: usize, _inputs: usize, _outputs: usize, isa: Isa) -> usize {
    match isa {
        Isa::Portable | Isa::Dsp => 0,
        Isa::Helium => 0,
    }
}
