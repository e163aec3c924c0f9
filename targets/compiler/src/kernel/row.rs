//! What the host knows of a kernel, and the parts that many kernels share.

use std::ops::Range;
use std::sync::Arc;

use rushlight::Isa;
use rushlight_kernels::chain::{Kind, LayerRecord, StoredConstants};
use rushlight_kernels::quantized::{self, Convolution, Requantization};

use crate::cost::{Costs, Estimate, when};
use crate::ir::{Filter, Layer, Operation, Packed};

/// The host's half of a row of the table. The kernel's code and stack are measured, and lie in `sizes`.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Whether it has a loop for an instruction set. It is chosen only for those.
    pub is_tuned: fn(Isa) -> bool,
    /// The kernel whose loop it runs on the others. With none, it runs a plain one.
    pub fallback: Option<Kind>,
    /// Whether it takes every band of a layer, as far as the shapes tell.
    pub applies: fn(&Layer) -> bool,
    /// The constants of such a layer, unless they are beyond what its loop computes exactly.
    pub pack: fn(&Layer) -> Option<Packed>,
    /// What stored constants compute, unless they are malformed.
    pub unpack: fn(&mut Stored) -> Option<Operation>,
    /// The bytes of scratch that a step is planned with at the least. It ignores the band's own.
    pub scratch: fn(&Band, Isa) -> usize,
    /// Whether it goes faster with more.
    pub gains_by_scratch: fn(Isa) -> bool,
    /// How far before its input a step's output may start, if the two can overlap.
    pub lead: fn(&Band) -> Option<usize>,
    /// The time of a step.
    pub cycles: fn(Costs, &Band) -> Estimate,
    /// That of a whole layer as a stock call runs it, if a call chooses its loop in another way.
    pub stock_cycles: Option<fn(Costs, &Band) -> Estimate>,
    /// The bytes that a step reads from flash if its constants take so many, and outgrow the cache.
    pub flash_reads: fn(&Band, usize) -> usize,
}

impl Kernel {
    /// The defaults: for every core, but for no layer, and without scratch.
    pub const BASE: Self = Self {
        is_tuned: |_| true,
        fallback: None,
        applies: |_| false,
        pack: |_| Some(Packed::of(0, Vec::new())),
        unpack: |_| None,
        scratch: |_, _| 0,
        gains_by_scratch: |_| false,
        lead: |_| None,
        cycles: |_, _| Estimate::default(),
        stock_cycles: None,
        flash_reads: |_, bytes| bytes,
    };
}

/// Some rows of a layer, as an estimate sees them.
#[derive(Clone)]
pub struct Band<'a> {
    pub layer: &'a Layer,
    pub rows: Range<usize>,
    /// The bytes that its step has.
    pub scratch: usize,
    /// That of its [constants](Packed::segment).
    pub segment: usize,
}

impl<'a> Band<'a> {
    /// All of a layer, with no scratch.
    pub fn whole(layer: &'a Layer) -> Self {
        Self { layer, rows: 0..layer.rows.output, scratch: 0, segment: 0 }
    }

    pub fn shape(&self) -> Convolution {
        self.layer.shape(&self.rows)
    }

    /// Those of a layer that has weights.
    pub fn filter(&self) -> &'a Filter {
        self.layer.filter().expect("the kernel applies to the layer")
    }

    pub fn pixels(&self) -> usize {
        self.rows.len() * self.layer.columns.output
    }

    /// The elements of the result; for a global pooling, those that it reads.
    pub fn outputs(&self) -> usize {
        self.pixels() * self.layer.output_channels
    }

    pub fn taps(&self) -> usize {
        self.layer.rows.kernel * self.layer.columns.kernel
    }

    /// A `count` of things that take longer unless every scale is regular.
    pub fn if_irregular(&self, count: usize) -> usize {
        when(self.filter().irregular() > 0, count)
    }

    /// Holding the outputs to their limits, in a pass of its own.
    pub fn clamping(&self, costs: Costs) -> Estimate {
        costs.of("clamp", &[("outputs", when(self.filter().output.is_limited(), self.outputs()))])
    }
}

/// A layer of a file, as it is read back.
pub struct Stored<'a> {
    pub record: &'a LayerRecord,
    pub constants: StoredConstants<'a>,
    /// Unpacking sets it to that of the [constants](Packed::segment).
    pub segment: usize,
}

impl Stored<'_> {
    /// That of the whole layer, as the device has it.
    pub fn shape(&self) -> Option<Convolution> {
        let window = self.record.window().ok()?;
        let shape = self.record.shape(window.band(0..window.rows.output).ok()?.1);
        shape.group_channels().ok().map(|_| shape)
    }

    /// The convolution with a stored `filter` and these `weights` in place of its own.
    pub fn convolution(&self, filter: quantized::Filter, weights: &[i8]) -> Option<Operation> {
        let filter = Filter::from_stored(&quantized::Filter { weights, ..filter })?;
        Some(Operation::Convolution {
            filter: Arc::new(filter),
            groups: self.record.detail as u32 as usize,
        })
    }
}

impl Packed {
    /// Those of a layer in int8 without weights, whose outputs have the zero point 0 and no limits. The table
    /// fills in the kind.
    pub fn of(detail: usize, head: Vec<i32>) -> Self {
        let (kind, output, detail) = (Kind::Convolution, [0, i8::MIN, i8::MAX], detail as i32);
        Self {
            kind,
            flags: 0,
            input_zero_point: 0,
            output,
            detail,
            head,
            weights: Vec::new(),
            segment: 0,
        }
    }

    /// Those of a layer in int8 that has this `filter`.
    pub fn weighted(filter: &Filter, detail: usize, head: Vec<i32>, weights: Vec<i32>) -> Self {
        Self {
            flags: if filter.irregular() == 0 { LayerRecord::REGULAR } else { 0 },
            input_zero_point: filter.input_zero_point,
            output: filter.output.int8().to_array(),
            weights,
            ..Self::of(detail, head)
        }
    }

    /// Likewise with the usual head: the bias, which `is_folded` or not, the multipliers and the shifts.
    pub fn by_channel(layer: &Layer, is_folded: bool, weights: Vec<i32>) -> Option<Self> {
        let filter = layer.filter()?;
        let plain = || filter.bias.iter().map(|&bias| bias as i32).collect();
        let mut head: Vec<i32> = if is_folded { filter.folded_bias(0) } else { plain() };
        head.extend(filter.scales.iter().map(|scale| scale.multiplier));
        head.extend(filter.scales.iter().map(|scale| scale.shift));
        Some(Self::weighted(filter, layer.groups(), head, weights))
    }
}

/// A scale as the constants hold it.
pub fn scale_words(scale: Requantization) -> [i32; 2] {
    [scale.multiplier, scale.shift]
}

/// The sum of the magnitudes of some weights.
pub fn magnitude(weights: &[i8]) -> u64 {
    weights.iter().map(|weight| u64::from(weight.unsigned_abs())).sum()
}

/// Bytes, padded to whole words.
pub fn byte_words(bytes: &[i8]) -> Vec<i32> {
    let mut words = vec![0; bytes.len().div_ceil(4)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
