//! A function for each [`Kind`] of layer. It turns the stored record into the layer's own type, works
//! out what its step reads and writes, and calls the loop.

mod constants;
mod elementwise;
mod pooling;
mod weighted;

pub use constants::StoredConstants;

use super::format::Kind;
use super::step::Step;
use crate::{Error, Result};

type Kernel = fn(&mut Step<'_, '_>, &mut StoredConstants<'_>) -> Result<()>;

/// The kinds of layer that a firmware has code for. It is a value, so the linker drops the others.
pub struct KernelSet([Option<Kernel>; Kind::ALL.len()]);

impl KernelSet {
    /// The kinds whose numbers are the bits of `kinds`. It is meant for compile time.
    pub const fn of(kinds: u32) -> Self {
        let (mut kernels, mut number) = ([None; _], 0);
        while number < kernels.len() {
            if kinds >> number & 1 != 0 {
                kernels[number] = Some(kernel(Kind::ALL[number].0));
            }
            number += 1;
        }
        Self(kernels)
    }

    /// Whether it has every kind in `kinds`.
    pub fn has_all(&self, kinds: u32) -> bool {
        (0..32).all(|number| kinds >> number & 1 == 0 || self.get(number).is_ok())
    }

    #[inline(always)]
    pub(super) fn get(&self, kind: u8) -> Result<Kernel> {
        self.0.get(usize::from(kind)).copied().flatten().ok_or(Error::InvalidArgument)
    }
}

const fn kernel(kind: Kind) -> Kernel {
    match kind {
        Kind::Convolution => weighted::convolution,
        Kind::PairedConvolution => weighted::paired_convolution,
        Kind::Depthwise => weighted::depthwise,
        Kind::Transposed => weighted::transposed,
        Kind::Linear => weighted::linear,
        Kind::PairedLinear => weighted::paired_linear,
        Kind::AveragePool => pooling::average,
        Kind::MaxPool => pooling::maximum,
        Kind::GlobalAverage => pooling::global_average,
        Kind::GlobalMax => pooling::global_maximum,
        Kind::GlobalSum => pooling::global_sum,
        Kind::Add => elementwise::add,
        Kind::Multiply => elementwise::multiply,
        Kind::LookUp => elementwise::look_up,
        Kind::Concatenate => elementwise::concatenate,
        Kind::Softmax => elementwise::softmax,
        Kind::ColumnConvolution => weighted::column_convolution,
    }
}
