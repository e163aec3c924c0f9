//! The arguments of the loops for int16 activations and int4 weights.

/// The channels whose sums are requantized together.
pub(crate) const BLOCK: usize = 32;

/// The patches of three pixels, each as some runs of whole words.
#[repr(C)]
pub(crate) struct Runs {
    /// Each pixel's first.
    pub starts: [*const i8; 3],
    /// Those of one run, at least 1.
    pub words: usize,
    /// For each pixel, the bytes from one run to the next.
    pub steps: [usize; 3],
    /// At least 1.
    pub count: usize,
}

/// The arguments of a loop that sums products, for three pixels or for one.
///
/// It sets `sums[pixel * BLOCK + channel]` for both channels of each pair, and perhaps of one more. With int4 weights, the
/// sums are `INT4_SHIFT` bits too far left.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Products {
    /// Each pixel's inputs, in the order of the weights, and readable for all of the `words`. Where three
    /// are merged, the first is all of them.
    pub patches: [*const i8; 3],
    /// The first pair.
    pub weights: *const i32,
    /// The words of each pair that count, at least 1.
    pub words: usize,
    /// From one pair to the next.
    pub pair_bytes: usize,
    pub sums: *mut i32,
    /// From 1 to half a block.
    pub pairs: usize,
    /// The inputs that those words have weights for.
    pub depth: usize,
}

/// The arguments of a loop that sums the products of a depthwise layer, as [`Products`] says.
#[cfg(any(arm_dsp, arm_helium))]
#[repr(C)]
pub(crate) struct TapProducts {
    /// For each tap, the input pixel that each of the three outputs reads.
    pub pixels: *const [*const i8; 3],
    /// What is added to each of those, to reach the first channel.
    pub offset: usize,
    /// It keeps the later fields where [`Products`] has them.
    pub unused: usize,
    /// The first pair.
    pub weights: *const i32,
    /// At least 1.
    pub taps: usize,
    /// From one pair to the next.
    pub pair_bytes: usize,
    pub sums: *mut i32,
    /// Up to half a block, for a multiple of `DEPTHWISE_GRAIN` channels.
    pub pairs: usize,
}

/// The arguments of a loop that requantizes the sums of three pixels, or of one if the first two have the
/// same output.
#[repr(C)]
pub(crate) struct Sums {
    pub sums: *const i32,
    /// These three and the outputs start at the block's first channel.
    pub bias: *const i32,
    pub multipliers: *const i32,
    pub shifts: *const i32,
    pub outputs: [*mut i8; 3],
    /// From 1 to a block.
    pub channels: usize,
    pub zero_point: i32,
    pub limits: [i32; 2],
}

/// A loop that takes [`Sums`].
pub(crate) type Requantize = unsafe extern "C" fn(&Sums);

impl Sums {
    /// For the `channels` from `first` on, of three pixels of elements that are `width` bytes wide.
    #[inline(always)]
    pub fn new(
        sums: *const i32,
        filter: &crate::layer::InterleavedFilter,
        [first, channels]: [usize; 2],
        (&[a, b, c], width): (&[*mut i8; 3], usize),
    ) -> Self {
        let at = first * width;
        Self {
            sums,
            bias: filter.bias.as_ptr().wrapping_add(first),
            multipliers: filter.multipliers.as_ptr().wrapping_add(first),
            shifts: filter.shifts.as_ptr().wrapping_add(first),
            outputs: [a.wrapping_add(at), b.wrapping_add(at), c.wrapping_add(at)],
            channels,
            zero_point: filter.header.output_zero_point,
            limits: filter.header.limits,
        }
    }
}
