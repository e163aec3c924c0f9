//! Watches an execution, one instruction or one step of a chain at a time.
//!
//! [`Method::execute_traced`] is a loop of its own around [`Method::step`], so firmware that never
//! calls it pays nothing: no byte of flash and no branch.
//!
//! ```
//! use rushlight::trace::{Event, Tracer};
//!
//! /// Finds the instruction that takes longest, which is what a watchdog must allow for.
//! struct Longest {
//!     clock: fn() -> u32,
//!     start: u32,
//!     ticks: u32,
//! }
//!
//! impl Tracer for Longest {
//!     fn before(&mut self, _: &Event<'_>) {
//!         self.start = (self.clock)();
//!     }
//!
//!     fn after(&mut self, _: &Event<'_>) {
//!         self.ticks = self.ticks.max((self.clock)().wrapping_sub(self.start));
//!     }
//! }
//! ```

use core::ops::Range;

use rushlight_kernels::chain::{Kind, LayerRecord, StepRecord};
use rushlight_kernels::tensor::DType;

use crate::format::{Entry, Instruction, MethodInfo};
use crate::ops::COPY_INDEX;
use crate::{
    Method, OperatorName, Outputs, PLANNED_SCRATCH, Result, Step, TensorInfo, TensorRef, Value,
};

/// What [`Method::execute_traced`] calls around each instruction.
pub trait Tracer {
    /// The instruction is about to run.
    fn before(&mut self, _event: &Event<'_>) {}

    /// The instruction has run, and did not fail.
    fn after(&mut self, _event: &Event<'_>) {}
}

/// One step of a chain: some rows of one of its layers.
#[derive(Clone, Copy, Debug)]
pub struct Band<'a> {
    step: &'a StepRecord,
    layer: &'a LayerRecord,
    sizes: [u32; 3],
}

impl Band<'_> {
    /// The layer's number in its chain.
    pub fn layer(&self) -> u16 {
        self.step.layer
    }

    /// What the layer computes, such as `depthwise`.
    pub fn kind(&self) -> &'static str {
        self.layer.kind().map_or("", Kind::name)
    }

    /// The rows that it computes. A global pooling counts those of its input.
    pub fn rows(&self) -> Range<u32> {
        self.step.first_row.into()..u32::from(self.step.first_row) + u32::from(self.step.rows)
    }
}

/// One instruction of a traced execution, or one step of it if it is a chain.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    index: u32,
    band: Option<&'a Band<'a>>,
    /// What the band has written.
    rows: Option<Value<'a>>,
    info: &'a MethodInfo<'a>,
    value: &'a dyn Fn(u32) -> Result<Value<'a>>,
    #[cfg(feature = "std")]
    ran_on_gpu: bool,
}

impl<'a> Event<'a> {
    /// The instruction's index in its method.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The step, if the instruction is a chain.
    pub fn band(&self) -> Option<&Band<'a>> {
        self.band
    }

    /// Whether the instruction has run, and on the [GPU](crate::Instance::use_gpu).
    #[cfg(feature = "std")]
    pub fn ran_on_gpu(&self) -> bool {
        self.ran_on_gpu
    }

    /// The operator that it calls. A move, a jump and a delegate call have none.
    pub fn operator(&self) -> Option<OperatorName<'a>> {
        let Ok(Instruction::Kernel { operator, .. }) = self.info.instruction(self.index) else {
            return None;
        };
        self.info.operator(operator).ok()
    }

    /// The values that an operator or a move writes, as they are now. A later instruction may
    /// reuse their bytes. A step of a chain writes one tensor, of rows, columns and channels.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Value<'a>> + use<'a> {
        let (value, (listed, single)) = (self.value, written(self.info, self.index));
        let rows = self.rows;
        let count = if rows.is_some() { 1 } else { listed.len() + usize::from(single.is_some()) };
        (0..count).map(move |at| {
            let index = listed.get(at).copied().or(single);
            rows.or_else(|| value(index?).ok()).unwrap_or(Value::None)
        })
    }
}

/// The indices of an instruction's results: a list, or else one.
fn written<'a>(info: &MethodInfo<'a>, index: u32) -> (&'a [u32], Option<u32>) {
    let last = match info.instruction(index) {
        // Every other operator's result is its last argument.
        Ok(Instruction::Kernel { operator, args })
            if info.operator(operator).is_ok_and(|name| name.is(COPY_INDEX)) =>
        {
            args.first().copied()
        }
        Ok(Instruction::Kernel { args, .. }) => info.split_scratch(args).0.last().copied(),
        Ok(Instruction::Move { to, .. }) => Some(to),
        _ => None,
    };
    let Some(last) = last else { return (&[], None) };
    match info.values().get(last) {
        Ok(Entry::TensorList(items) | Entry::OptionalTensorList(items)) => (items, None),
        _ => (&[], Some(last)),
    }
}

impl<'a> Method<'_, 'a> {
    /// The step that [`step`](Self::step) runs next, if it is one of a chain.
    pub fn next_band(&mut self) -> Option<Band<'a>> {
        let index = Some(self.position()).filter(|_| PLANNED_SCRATCH)?;
        let (step, layer) = self.next_step(index)?;
        Some(Band { step, layer, sizes: layer.written(step) })
    }

    /// The rows that `band` writes, as they are now.
    #[doc(hidden)]
    pub fn band_value<'s>(&'s self, band: &'s Band<'_>) -> Value<'s> {
        self.rows_at(band, band.step.output, band.layer.dtypes()[1])
    }

    /// Likewise the rows that it reads, if its layer takes one element for each that it writes.
    #[doc(hidden)]
    pub fn band_input<'s>(&'s self, band: &'s Band<'_>) -> Value<'s> {
        self.rows_at(band, band.step.input, band.layer.dtypes()[0])
    }

    fn rows_at<'s>(&'s self, band: &'s Band<'_>, address: u32, dtype: DType) -> Value<'s> {
        let value = || {
            let info = TensorInfo::with_dim_order(dtype, &band.sizes, &[0, 1, 2]).ok()?;
            TensorRef::from_bytes(
                info,
                self.chain_bytes(address, info.byte_len()).unwrap_or_default(),
            )
            .ok()
        };
        value().map_or(Value::None, Value::Tensor)
    }

    /// As [`execute`](Self::execute), and tells `tracer` of each instruction.
    pub fn execute_traced(&mut self, tracer: &mut impl Tracer) -> Result<Outputs<'_>> {
        if self.info().instruction_count() == 0 {
            return self.execute();
        }
        loop {
            let (index, band) = (self.position(), self.next_band());
            self.lend_event(index, band.as_ref(), |event| tracer.before(event));
            #[cfg(feature = "std")]
            let delegated = self.delegated();
            let step = self.step()?;
            #[cfg(feature = "std")]
            self.fetch_from_gpu(written(self.info(), index))?;
            self.lend_event(index, band.as_ref(), |event| {
                #[cfg(feature = "std")]
                let event = &Event { ran_on_gpu: self.delegated() > delegated, ..*event };
                tracer.after(event);
            });
            if step == Step::Done {
                return self.outputs();
            }
        }
    }

    fn lend_event(&self, index: u32, band: Option<&Band<'_>>, to: impl FnOnce(&Event<'_>)) {
        to(&Event {
            index,
            band,
            rows: band.map(|band| self.band_value(band)),
            info: self.info(),
            value: &|value| self.value(value),
            #[cfg(feature = "std")]
            ran_on_gpu: false,
        });
    }
}

/// A tracer that logs each instruction and the ticks that it took, at `defmt`'s level `info`.
#[cfg(feature = "defmt")]
pub struct Log<C> {
    clock: C,
    start: u32,
}

#[cfg(feature = "defmt")]
impl<C: FnMut() -> u32> Log<C> {
    /// Times with `clock`, which counts up and may wrap, such as `DWT::cycle_count`.
    pub fn new(clock: C) -> Self {
        Self { clock, start: 0 }
    }
}

#[cfg(feature = "defmt")]
impl<C: FnMut() -> u32> Tracer for Log<C> {
    fn before(&mut self, _: &Event<'_>) {
        self.start = (self.clock)();
    }

    fn after(&mut self, event: &Event<'_>) {
        let (ticks, index) = ((self.clock)().wrapping_sub(self.start), event.index());
        match event.operator() {
            _ if let Some(band) = event.band() => defmt::info!(
                "instruction {=u32}, layer {=u16} ({=str}), rows {}: {=u32} ticks",
                index,
                band.layer(),
                band.kind(),
                band.rows(),
                ticks
            ),
            Some(name) => defmt::info!("instruction {=u32}, {}: {=u32} ticks", index, name, ticks),
            None => defmt::info!("instruction {=u32}: {=u32} ticks", index, ticks),
        }
    }
}

/// As `namespace::name.overload`.
#[cfg(feature = "defmt")]
impl defmt::Format for OperatorName<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let text = |bytes| str::from_utf8(bytes).unwrap_or("?");
        let dot = if self.overload.is_empty() { "" } else { "." };
        defmt::write!(f, "{=str}{=str}{=str}", text(self.name), dot, text(self.overload));
    }
}
