//! One instance's work on the device, in order: buffers, transfers and batches of dispatches.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use wgpu::BufferUsages as Usages;

use super::DECLINED;
use super::device::{BINDINGS, Gpu, PARAMETER_BYTES};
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
    dispatches: Vec<Dispatch>,
    parameters: Vec<u8>,
}

pub struct Stream {
    gpu: Gpu,
    pool: RefCell<Pool>,
    readback: RefCell<Option<wgpu::Buffer>>,
    parameters: wgpu::Buffer,
    /// One for each binding, for a shader that does not use it.
    placeholders: Vec<Buffer>,
    batch: RefCell<Batch>,
    /// Whether work has been handed to the device and not waited for.
    is_busy: Cell<bool>,
    /// The first failure. Work that was under way is lost with it.
    fault: Cell<Option<ErrorKind>>,
    activity: Cell<GpuActivity>,
}

fn create(gpu: &Gpu, size: usize, usage: Usages) -> Result<wgpu::Buffer> {
    let descriptor =
        wgpu::BufferDescriptor { label: None, size: size as u64, usage, mapped_at_creation: false };
    gpu.guard(|| gpu.device.create_buffer(&descriptor))
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let placeholder = |_| create(gpu, 16, Usages::STORAGE).map(Arc::new);
        Ok(Self {
            gpu: gpu.clone(),
            pool: RefCell::default(),
            readback: RefCell::default(),
            parameters: create(gpu, BATCH * PARAMETER_BYTES, Usages::UNIFORM | Usages::COPY_DST)?,
            placeholders: (0..2 * BINDINGS).map(placeholder).collect::<Result<_>>()?,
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
        let buffer = Arc::new(self.watch(create(&self.gpu, size, usage))?);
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
            self.submit(|_| {})?;
        }
        let pipeline = self.watch(self.gpu.pipeline(shader))?;
        let mut batch = self.batch.borrow_mut();
        let offset = batch.parameters.len();
        let window = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &self.parameters,
            offset: offset as u64,
            size: NonZeroU64::new(PARAMETER_BYTES as u64),
        });
        let storage = self.placeholders.iter().enumerate().map(|(slot, placeholder)| {
            let given = buffers[slot / BINDINGS].get(slot % BINDINGS).copied();
            given.unwrap_or(placeholder).as_entire_binding()
        });
        let entries: Vec<_> = (0..)
            .zip([window].into_iter().chain(storage))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.gpu.bindings,
            entries: &entries,
        };
        let buffers =
            self.watch(self.gpu.guard(|| self.gpu.device.create_bind_group(&descriptor)))?;

        let rows = groups.div_ceil(MAX_GROUPS);
        let groups = [groups.div_ceil(rows) as u32, rows as u32];
        batch.dispatches.push(Dispatch { pipeline, buffers, groups });
        batch.parameters.extend_from_slice(parameters);
        batch.parameters.resize(offset + PARAMETER_BYTES, 0);
        Ok(())
    }

    /// Submits the recorded dispatches, and after them whatever `then` encodes.
    fn submit(&self, then: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.check()?;
        let Batch { dispatches, parameters } = self.batch.take();
        self.is_busy.set(true);
        self.watch(self.gpu.guard(|| {
            let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
            if !dispatches.is_empty() {
                self.gpu.queue.write_buffer(&self.parameters, 0, &parameters);
                let mut pass = encoder.begin_compute_pass(&Default::default());
                for Dispatch { pipeline, buffers, groups: [x, y] } in &dispatches {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, buffers, &[]);
                    pass.dispatch_workgroups(*x, *y, 1);
                }
            }
            then(&mut encoder);
            self.gpu.queue.submit([encoder.finish()]);
        }))
    }

    /// Waits until all that is recorded has run.
    pub fn finish(&self) -> Result<()> {
        if self.is_busy.get() || !self.batch.borrow().dispatches.is_empty() {
            self.submit(|_| {})?;
            self.wait()?;
        }
        self.check()
    }

    fn wait(&self) -> Result<()> {
        self.is_busy.set(false);
        self.watch(self.gpu.wait())
    }

    /// A buffer that starts with `words`, whose length is a multiple of 4.
    pub fn upload(&self, words: &[u8]) -> Result<Buffer> {
        let (buffer, large) = (self.allocate(words.len())?, words.len() >= LARGE_TRANSFER);
        if large {
            self.finish()?;
        } else if !self.batch.borrow().dispatches.is_empty() {
            // A write goes ahead of the next submission, which may read what the buffer held.
            self.submit(|_| {})?;
        }
        let start = Instant::now();
        self.is_busy.set(true);
        self.watch(self.gpu.guard(|| self.gpu.queue.write_buffer(&buffer, 0, words)))?;
        if large {
            self.finish()?;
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
        let readback = match self.readback.take().filter(|readback| readback.size() >= len) {
            Some(readback) => readback,
            None => {
                let size = bytes.len().next_power_of_two();
                self.watch(create(&self.gpu, size, Usages::MAP_READ | Usages::COPY_DST))?
            }
        };
        self.submit(|encoder| {
            encoder.copy_buffer_to_buffer(buffer, bytes.start as u64, &readback, 0, len);
        })?;
        self.expose(&readback, len)?;
        if !large {
            start = Instant::now();
        }
        let view = readback.get_mapped_range(..len).map_err(|_| ErrorKind::DelegateFailed);
        let result = read(&self.watch(view)?);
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
