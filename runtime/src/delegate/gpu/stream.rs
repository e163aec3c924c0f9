//! One instance's work on the device, in order: buffers, transfers and batches of dispatches.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use wgpu::BufferUsages as Usages;

use super::DECLINED;
use super::device::{BINDINGS, Gpu, PARAMETER_BYTES};
use super::serial::{SERIAL_BYTES, Serial};
use super::shader::Shader;
use crate::ErrorKind;
use crate::ops::Result;

/// Threads in a workgroup, as in `grid.wgsl`.
pub const GROUP: usize = 256;
const MAX_BUFFER_BYTES: usize = wgpu::Limits::defaults().max_storage_buffer_binding_size as usize;
const MAX_GROUPS: usize = wgpu::Limits::defaults().max_compute_workgroups_per_dimension as usize;
/// Dispatches in one submission.
const BATCH: usize = 256;
/// A transfer of this many bytes is waited for apart from other work, so that its time is known.
const LARGE_TRANSFER: usize = 1 << 20;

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

/// Device memory. It returns to its stream's pool when the last clone is dropped.
pub type Buffer = Arc<wgpu::Buffer>;

/// Buffers by their size, a power of two. Work runs in order, so one that only the pool holds can
/// be written again while earlier work has yet to read it.
type Pool = HashMap<usize, Vec<Buffer>>;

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
    /// After the dispatches.
    Download {
        from: &'a wgpu::Buffer,
        bytes: Range<usize>,
        readback: &'a wgpu::Buffer,
    },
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
        let size = bytes.next_power_of_two().max(256);
        let is_free = |buffer: &Buffer| Arc::strong_count(buffer) == 1;
        let mut pool = self.pool.borrow_mut();
        if let Some(free) = pool.get(&size).and_then(|same| same.iter().find(|it| is_free(it))) {
            return Ok(Arc::clone(free));
        }
        let fits = |pool: &Pool| {
            let held: usize = pool.iter().map(|(size, buffers)| size * buffers.len()).sum();
            held.saturating_add(size) <= self.gpu.memory_limit
        };
        if !fits(&pool) {
            // The device takes a buffer back only when no work refers to it.
            pool.values_mut().for_each(|buffers| buffers.retain(|buffer| !is_free(buffer)));
            self.finish()?;
            DECLINED.unless(fits(&pool))?;
        }
        let usage = Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST;
        let buffer = Arc::new(self.watch(self.gpu.create_buffer(size, usage))?);
        pool.entry(size).or_default().push(Arc::clone(&buffer));
        Ok(buffer)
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
        let storage = self.placeholders.iter().enumerate().map(|(slot, placeholder)| {
            let given = buffers[slot / BINDINGS].get(slot % BINDINGS).copied();
            &**given.unwrap_or(placeholder)
        });
        let buffers = self.watch(self.gpu.bind(&self.parameters, offset, storage))?;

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
                if let Transfer::Upload(to, words) = transfer {
                    gpu.queue.write_buffer(to, 0, words);
                }
                gpu.queue.write_buffer(&self.parameters, 0, &parameters);
                gpu.queue.write_buffer(serial_parameters, 0, bytemuck::bytes_of(&numbers));
            }
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            if gpu.keeps_command_buffer() {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                for Dispatch { pipeline, buffers, groups: [x, y] } in &dispatches {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, buffers, &[]);
                    pass.dispatch_workgroups(*x, *y, 1);
                }
                self.serial.advance(&mut pass);
            }
            if let Transfer::Download { from, bytes, readback } = transfer
                && gpu.keeps_command_buffer()
            {
                let (start, len) = (bytes.start as u64, bytes.len() as u64);
                encoder.copy_buffer_to_buffer(from, start, readback, SERIAL_BYTES as u64, len);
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

    /// A buffer that starts with `words`, whose length is a multiple of 4.
    pub fn upload(&self, words: &[u8]) -> Result<Buffer> {
        let (buffer, large) = (self.allocate(words.len())?, words.len() >= LARGE_TRANSFER);
        if large {
            self.finish()?;
        } else if !self.batch.borrow().dispatches.is_empty() {
            // A write goes ahead of the next submission, which may read what the buffer held.
            self.submit(Transfer::None)?;
        }
        let start = Instant::now();
        if large {
            self.submit(Transfer::Upload(&buffer, words))?;
            self.wait()?;
        } else {
            self.batch.borrow_mut().uploads.push(((*buffer).clone(), words.to_vec()));
        }
        self.count(|activity| {
            activity.uploaded_bytes += words.len() as u64;
            activity.transfer_time += start.elapsed();
        });
        Ok(buffer)
    }

    /// Calls `read` with `bytes` of `buffer`, which are whole words, once all earlier work has run.
    pub fn download<T>(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let (len, large) = (bytes.len() as u64, bytes.len() >= LARGE_TRANSFER);
        if large {
            self.finish()?;
        }
        let mut start = Instant::now();
        let mapped = SERIAL_BYTES as u64 + len;
        let readback = match self.readback.take().filter(|readback| readback.size() >= mapped) {
            Some(readback) => readback,
            None => {
                let size = SERIAL_BYTES + bytes.len().next_power_of_two();
                self.watch(self.gpu.create_buffer(size, Usages::MAP_READ | Usages::COPY_DST))?
            }
        };
        self.submit(Transfer::Download { from: buffer, bytes, readback: &readback })?;
        self.expose(&readback, mapped)?;
        if !large {
            start = Instant::now();
        }
        let view = readback.get_mapped_range(..mapped).map_err(|_| ErrorKind::DelegateFailed);
        let result = self.watch(view.and_then(|view| self.serial.check(&view).map(read)))?;
        self.watch(self.gpu.guard(|| readback.unmap()))?;
        self.readback.replace(Some(readback));
        self.count(|activity| {
            activity.downloaded_bytes += len;
            activity.transfer_time += start.elapsed();
        });
        Ok(result)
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
