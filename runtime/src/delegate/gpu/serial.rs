//! Proves that the device has run all of a stream's work, by a serial number that it must advance.
//!
//! On Metal, the system may end a command buffer early, and `wgpu` does not report that. One
//! submission is several command buffers, of which any one can be lost. So each has a part to play:
//!
//! | Command buffer | What it does last | If it is lost |
//! |---|---|---|
//! | The writes | Sends the previous number and the next | The pass sees the numbers of an earlier submission |
//! | The compute pass | Stores the next number, if the device holds the previous | The device keeps an old number, so no later pass advances it |
//! | The copy to the host | Copies the device's number, after the data | The host sees the number of an earlier copy |
//!
//! Data is used only if it comes with the number of the latest submission.

use std::cell::Cell;

use wgpu::BufferUsages as Usages;

use super::device::{BINDINGS, Gpu, PARAMETER_BYTES};
use super::shader::{Plain, Shader};
use crate::ErrorKind;
use crate::ops::Result;

/// The room for the number at the start of a read-back buffer, which keeps the data aligned.
pub const SERIAL_BYTES: usize = 8;

pub struct Serial {
    /// The number on the device.
    number: wgpu::Buffer,
    parameters: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    buffers: wgpu::BindGroup,
    /// The number of the latest submission. None has zero, which a new buffer holds.
    latest: Cell<u32>,
    /// Whether the next submission depends on no earlier one.
    starts_chain: Cell<bool>,
}

impl Serial {
    /// `unused` has a buffer for each binding.
    pub fn new<'a>(gpu: &Gpu, unused: impl Iterator<Item = &'a wgpu::Buffer>) -> Result<Self> {
        let number = gpu.create_buffer(SERIAL_BYTES, Usages::STORAGE | Usages::COPY_SRC)?;
        let parameters = gpu.create_buffer(PARAMETER_BYTES, Usages::UNIFORM | Usages::COPY_DST)?;
        let mut storage: Vec<_> = unused.collect();
        storage[BINDINGS] = &number;
        Ok(Self {
            pipeline: gpu.pipeline(Shader::Plain(Plain::Advance))?,
            buffers: gpu.bind(&parameters, storage)?,
            number,
            parameters,
            latest: Cell::new(0),
            starts_chain: Cell::new(true),
        })
    }

    /// Forgets any lost work, for a stream that has dropped all its buffers.
    pub fn reset(&self) {
        self.starts_chain.set(true);
    }

    /// Numbers a new submission, and returns the last write that it must make.
    pub fn next(&self) -> (&wgpu::Buffer, [u32; 2]) {
        let previous = if self.starts_chain.take() { 0 } else { self.latest.get() };
        self.latest.set(self.latest.get().checked_add(1).unwrap_or(1));
        (&self.parameters, [previous, self.latest.get()])
    }

    /// Ends the submission's pass. Dispatches run one after another.
    pub fn advance(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.buffers, &[0]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Ends the submission's copy to `readback`.
    pub fn copy(&self, encoder: &mut wgpu::CommandEncoder, readback: &wgpu::Buffer) {
        encoder.copy_buffer_to_buffer(&self.number, 0, readback, 0, SERIAL_BYTES as u64);
    }

    /// The data in `readback`, if no work before it was lost.
    pub fn check<'a>(&self, readback: &'a [u8]) -> Result<&'a [u8]> {
        let data = readback.get(SERIAL_BYTES..);
        data.filter(|_| readback.starts_with(&self.latest.get().to_le_bytes()))
            .ok_or(ErrorKind::GpuInterrupted)
    }
}
