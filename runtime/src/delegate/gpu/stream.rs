//! One instance's work on the device, in order: batches of dispatches, and the copies around them.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use wgpu::BufferUsages as Usages;

use super::buffers::{Buffer, Pool};
use super::copy;
use super::device::{BINDINGS, Gpu, PARAMETER_BYTES};
use super::serial::{SERIAL_BYTES, Serial};
use super::shader::Shader;
use crate::ErrorKind;
use crate::ops::Result;

/// The error with which a kernel or an operator leaves an instruction to the CPU.
pub const DECLINED: ErrorKind = ErrorKind::MissingOperator;
/// The most steps of one thread's loop. Drivers end work that runs for long, and Mesa's software
/// device silently leaves a shader's loops after 65,535 steps.
pub const MAX_STEPS: usize = 1 << 15;
/// Threads in a workgroup, as in `grid.wgsl`.
pub const GROUP: usize = 256;
pub const MAX_BUFFER_BYTES: usize =
    wgpu::Limits::defaults().max_storage_buffer_binding_size as usize;
const MAX_GROUPS: usize = wgpu::Limits::defaults().max_compute_workgroups_per_dimension as usize;
/// Dispatches in one submission.
const BATCH: usize = 256;

/// What an instance has asked of its GPU since [`use_gpu`](crate::Instance::use_gpu).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuActivity {
    /// Instructions that ran on the GPU.
    pub delegated: u64,
    /// Instructions that ran on the CPU.
    pub on_cpu: u64,
    /// Shaders that were started for them.
    pub dispatches: u64,
    /// How often the host waited for the GPU.
    pub round_trips: u64,
    /// Bytes sent to the GPU.
    pub uploaded_bytes: u64,
    /// Bytes read back.
    pub downloaded_bytes: u64,
    /// The time that both took. For a transfer below 1 MiB, only the host's part counts.
    pub transfer_time: Duration,
}

/// Whole words of a buffer.
pub struct Piece {
    pub buffer: Buffer,
    pub bytes: Range<usize>,
}

struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    buffers: wgpu::BindGroup,
    groups: [u32; 2],
}

/// Work that is recorded and not yet submitted.
#[derive(Default)]
struct Batch {
    /// Small uploads, which go before the dispatches.
    uploads: Vec<(wgpu::Buffer, Vec<u8>)>,
    dispatches: Vec<Dispatch>,
    parameters: Vec<u8>,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.uploads.is_empty() && self.dispatches.is_empty()
    }
}

pub struct Stream {
    gpu: Gpu,
    pool: RefCell<Pool>,
    readback: RefCell<Option<wgpu::Buffer>>,
    parameters: wgpu::Buffer,
    /// One for each binding, for a shader that does not use it.
    placeholders: Vec<Buffer>,
    batch: RefCell<Batch>,
    serial: Serial,
    /// Whether work has been handed to the device and not waited for.
    is_busy: Cell<bool>,
    /// The first failure. Work that was under way is lost with it.
    fault: Cell<Option<ErrorKind>>,
    activity: Cell<GpuActivity>,
}

/// What a submission moves between host and device, beside its batch.
enum Transfer<'a> {
    None,
    /// Before the dispatches.
    Upload(&'a wgpu::Buffer, &'a [u8]),
    /// After the dispatches: the pieces, one after the other, into a buffer that the host can map.
    Download(&'a [Piece], &'a wgpu::Buffer),
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let placeholder = |_| gpu.create_buffer(16, Usages::STORAGE).map(Arc::new);
        let placeholders: Vec<_> = (0..2 * BINDINGS).map(placeholder).collect::<Result<_>>()?;
        Ok(Self {
            gpu: gpu.clone(),
            pool: RefCell::default(),
            readback: RefCell::default(),
            parameters: gpu
                .create_buffer(BATCH * PARAMETER_BYTES, Usages::UNIFORM | Usages::COPY_DST)?,
            serial: Serial::new(gpu, placeholders.iter().map(Arc::as_ref))?,
            placeholders,
            batch: RefCell::default(),
            is_busy: Cell::default(),
            fault: Cell::default(),
            activity: Cell::default(),
        })
    }

    /// Fails if the device has failed since the last [`reset`](Self::reset).
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), Err)
    }

    /// Drops the recorded work, the free buffers and the memory of a failure.
    pub fn reset(&mut self) {
        (self.pool, self.readback, self.batch, self.fault) = Default::default();
        self.serial.reset();
    }

    pub fn activity(&self) -> GpuActivity {
        self.activity.get()
    }

    pub fn count(&self, change: impl FnOnce(&mut GpuActivity)) {
        let mut activity = self.activity.get();
        change(&mut activity);
        self.activity.set(activity);
    }

    /// Remembers a failure of the device, which is how it is told from a declined instruction.
    fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|&fault| self.fault.set(self.fault.get().or(Some(fault))))
    }

    /// A buffer to bind where nothing is read.
    pub fn placeholder(&self) -> &Buffer {
        &self.placeholders[0]
    }

    /// A buffer of at least `bytes`, holding anything.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        DECLINED.unless(bytes <= MAX_BUFFER_BYTES)?;
        if let Some(free) = self.pool.borrow().reuse(bytes) {
            return Ok(free);
        }
        let fits = || self.pool.borrow().has_room(bytes, self.gpu.memory_limit);
        if !fits() {
            self.pool.borrow_mut().shrink();
            self.finish()?;
            DECLINED.unless(fits())?;
        }
        self.allocate_past_limit(bytes)
    }

    /// As [`allocate`](Self::allocate), whatever the memory limit.
    pub fn allocate_past_limit(&self, bytes: usize) -> Result<Buffer> {
        let mut pool = self.pool.borrow_mut();
        pool.reuse(bytes).map_or_else(|| self.watch(pool.grow(&self.gpu, bytes)), Ok)
    }

    /// Records a dispatch of `threads`, rounded up to whole groups.
    pub fn dispatch<P: Pod>(
        &self,
        shader: Shader,
        parameters: &P,
        reads: &[&Buffer],
        writes: &[&Buffer],
        threads: usize,
    ) -> Result<()> {
        const { assert!(size_of::<P>() <= PARAMETER_BYTES) };
        self.record(
            shader,
            bytemuck::bytes_of(parameters),
            [reads, writes],
            threads.div_ceil(GROUP),
        )
    }

    fn record(
        &self,
        shader: Shader,
        parameters: &[u8],
        buffers: [&[&Buffer]; 2],
        groups: usize,
    ) -> Result<()> {
        if groups == 0 {
            return Ok(());
        } else if self.batch.borrow().dispatches.len() == BATCH {
            // The host stays at most two batches ahead, however long the method loops.
            self.wait()?;
            self.submit(Transfer::None)?;
        }
        let pipeline = self.watch(self.gpu.pipeline(shader))?;
        let mut batch = self.batch.borrow_mut();
        let offset = batch.parameters.len();
        let storage = std::array::from_fn(|slot| {
            let given = buffers[slot / BINDINGS].get(slot % BINDINGS).copied();
            given.unwrap_or(&self.placeholders[slot])
        });
        let buffers =
            self.watch(self.pool.borrow_mut().bind(&self.gpu, &self.parameters, storage))?;

        let rows = groups.div_ceil(MAX_GROUPS);
        let groups = [groups.div_ceil(rows) as u32, rows as u32];
        batch.dispatches.push(Dispatch { pipeline, buffers, groups });
        self.count(|activity| activity.dispatches += 1);
        batch.parameters.extend_from_slice(parameters);
        batch.parameters.resize(offset + PARAMETER_BYTES, 0);
        Ok(())
    }

    /// Submits the batch and `transfer`, as the three command buffers that [`Serial`] describes.
    fn submit(&self, transfer: Transfer<'_>) -> Result<()> {
        self.check()?;
        let (gpu, Batch { uploads, dispatches, parameters }) = (&self.gpu, self.batch.take());
        let (serial_parameters, numbers) = self.serial.next();
        self.is_busy.set(true);
        let _queue = gpu.claim_queue();
        self.watch(gpu.guard(|| {
            if gpu.keeps_command_buffer() {
                uploads.iter().for_each(|(to, words)| gpu.queue.write_buffer(to, 0, words));
                // If there is no staging buffer, the guard reports why.
                if let Transfer::Upload(to, bytes) = transfer
                    && let Some(len) = NonZeroU64::new(padded(bytes.len()) as u64)
                    && let Some(mut staging) = gpu.queue.write_buffer_with(to, 0, len)
                {
                    copy::send(bytes, staging.slice(..));
                }
                gpu.queue.write_buffer(&self.parameters, 0, &parameters);
                gpu.queue.write_buffer(serial_parameters, 0, bytemuck::bytes_of(&numbers));
            }
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            if gpu.keeps_command_buffer() {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                let offsets = (0..).step_by(PARAMETER_BYTES);
                for (Dispatch { pipeline, buffers, groups: [x, y] }, offset) in
                    dispatches.iter().zip(offsets)
                {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, buffers, &[offset]);
                    pass.dispatch_workgroups(*x, *y, 1);
                }
                self.serial.advance(&mut pass);
            }
            if let Transfer::Download(pieces, readback) = transfer
                && gpu.keeps_command_buffer()
            {
                let mut end = SERIAL_BYTES as u64;
                for Piece { buffer, bytes } in pieces {
                    let (start, len) = (bytes.start as u64, bytes.len() as u64);
                    encoder.copy_buffer_to_buffer(buffer, start, readback, end, len);
                    end += len;
                }
                self.serial.copy(&mut encoder, readback);
            }
            gpu.queue.submit([encoder.finish()]);
        }))
    }

    /// Waits until all that is recorded has run.
    pub fn finish(&self) -> Result<()> {
        if !self.batch.borrow().is_empty() {
            self.submit(Transfer::None)?;
        }
        if self.is_busy.get() {
            self.wait()?;
        }
        self.check()
    }

    fn wait(&self) -> Result<()> {
        self.is_busy.set(false);
        self.count(|activity| activity.round_trips += 1);
        self.watch(self.gpu.wait())
    }

    /// Submits the batch if it has dispatches, which may read what an upload would overwrite.
    pub fn submit_dispatches(&self) -> Result<()> {
        let is_needless = self.batch.borrow().dispatches.is_empty();
        if is_needless { Ok(()) } else { self.submit(Transfer::None) }
    }

    /// Writes `bytes` to the start of `buffer` with the next submission, ahead of all its dispatches.
    pub fn write_later(&self, buffer: &Buffer, bytes: &[u8]) {
        let mut words = vec![0; padded(bytes.len())];
        words[..bytes.len()].copy_from_slice(bytes);
        self.batch.borrow_mut().uploads.push(((**buffer).clone(), words));
    }

    /// As [`write_later`](Self::write_later), but submits the batch and waits for it.
    pub fn write_now(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.submit(Transfer::Upload(buffer, bytes))?;
        self.wait()
    }

    /// Calls `read` with the bytes of `pieces`, one after the other, once all earlier work has run.
    pub fn read(&self, pieces: &[Piece], read: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let len: usize = pieces.iter().map(|piece| piece.bytes.len()).sum();
        let mapped = (SERIAL_BYTES + len) as u64;
        let readback = match self.readback.take().filter(|readback| readback.size() >= mapped) {
            Some(readback) => readback,
            None => {
                let size = SERIAL_BYTES + len.next_power_of_two();
                self.watch(self.gpu.create_buffer(size, Usages::MAP_READ | Usages::COPY_DST))?
            }
        };
        self.submit(Transfer::Download(pieces, &readback))?;
        self.expose(&readback, mapped)?;
        let view = readback.get_mapped_range(..mapped).map_err(|_| ErrorKind::DelegateFailed);
        let result = self.watch(view.and_then(|view| self.serial.check(&view).map(read)))?;
        self.watch(self.gpu.guard(|| readback.unmap()))?;
        self.readback.replace(Some(readback));
        result
    }

    /// Waits until the host can read the first `len` bytes of `buffer`.
    fn expose(&self, buffer: &wgpu::Buffer, len: u64) -> Result<()> {
        // Whichever thread is polling the device runs the callback.
        let (sender, receiver) = std::sync::mpsc::channel();
        let notify = move |mapped| _ = sender.send(mapped);
        self.watch(self.gpu.guard(|| buffer.map_async(wgpu::MapMode::Read, ..len, notify)))?;
        self.wait()?;
        self.watch(ErrorKind::DelegateFailed.unless(matches!(receiver.recv(), Ok(Ok(())))))
    }
}

/// The device copies whole words.
fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT as usize)
}
