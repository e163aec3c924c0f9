//! The device and its pipelines. `wgpu` panics on an error that nobody catches, so every call of
//! it that can fail is made inside [`Gpu::guard`].

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pollster::block_on;
use wgpu::wgt::PollType;

use super::cost::{Pace, Task, Work};
use super::shader::Shader;
use crate::ErrorKind;
use crate::ops::Result;

/// Buffers that a shader can read, and also the number that it can write.
pub const BINDINGS: usize = 4;
/// Bytes of parameters that a dispatch has: a multiple of the default limits' alignment.
pub const PARAMETER_BYTES: usize = 768;

/// The host's GPU: Metal on Apple machines, and Vulkan elsewhere.
///
/// Clones share the device and its compiled pipelines, and may be used on several threads.
///
/// ```no_run
/// use rushlight::{Instance, delegate::Gpu};
///
/// fn first_score(instance: &mut Instance<'_>, pixels: &[f32]) -> rushlight::Result<f32> {
///     instance.use_gpu(&Gpu::new()?)?;
///     let mut forward = instance.method("forward")?;
///     forward.set_input(0, pixels)?;
///     Ok(forward.execute()?.get(0)?[0])
/// }
/// ```
#[derive(Clone)]
pub struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The parameters, then [`BINDINGS`] buffers to read and as many to write.
    pub(super) bindings: wgpu::BindGroupLayout,
    pub(super) threshold: Option<usize>,
    pub(super) memory_limit: usize,
    /// What is done to a shader's WGSL before it is compiled. Outside tests, nothing.
    rewrite: fn(String) -> String,
    pipelines: Arc<Mutex<HashMap<Shader, wgpu::ComputePipeline>>>,
    paces: Arc<Mutex<HashMap<Task, Pace>>>,
    health: Arc<Health>,
    /// Held from a submission's first write until it is submitted.
    submitting: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Health {
    lost: AtomicBool,
    last_fault: Mutex<Option<String>>,
    /// For tests: the number of the command buffer to lose, where the next is 1. Zero loses none.
    doomed: AtomicUsize,
}

impl Health {
    fn note(&self, fault: &dyn fmt::Display) {
        *lock(&self.last_fault) = Some(fault.to_string());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// The [memory limit](Self::with_memory_limit) unless another is set: 2 GiB.
    pub const DEFAULT_MEMORY_LIMIT: usize = 1 << 31;

    /// Opens the fastest adapter, with WebGPU's default limits and no optional feature.
    ///
    /// The environment variable `WGPU_POWER_PREF=low` prefers an integrated GPU.
    pub fn new() -> crate::Result<Self> {
        ErrorKind::NoGpu.unless(!wgpu::Instance::enabled_backend_features().is_empty())?;
        let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
        options.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(options.with_env());
        let power_preference =
            wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let wanted = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = block_on(instance.request_adapter(&wanted)).map_err(|_| ErrorKind::NoGpu)?;
        let (device, queue) =
            block_on(adapter.request_device(&Default::default())).map_err(|_| ErrorKind::NoGpu)?;

        let health = Arc::<Health>::default();
        let (on_error, on_loss) = (Arc::clone(&health), Arc::clone(&health));
        device.on_uncaptured_error(Arc::new(move |error| on_error.note(&error)));
        device.set_device_lost_callback(move |_, message| {
            on_loss.lost.store(true, Ordering::Relaxed);
            on_loss.note(&message);
        });
        let bindings = bindings(&device);
        Ok(Self {
            device,
            queue,
            bindings,
            threshold: None,
            memory_limit: Self::DEFAULT_MEMORY_LIMIT,
            rewrite: std::convert::identity,
            pipelines: Arc::default(),
            paces: Arc::default(),
            health,
            submitting: Arc::default(),
        })
    }

    /// Delegates each run of instructions that reads and writes at least so many `elements` in all, and
    /// so with zero all that it can. Otherwise the choice is by times that are measured on this machine.
    #[must_use]
    pub fn with_threshold(self, elements: usize) -> Self {
        Self { threshold: Some(elements), ..self }
    }

    /// Leaves to the CPU an instruction that would take an instance's tensors on the GPU past this
    /// many `bytes`.
    #[must_use]
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: bytes, ..self }
    }

    /// How many pipelines have been compiled. A second execution adds none.
    pub fn compiled_pipelines(&self) -> usize {
        lock(&self.pipelines).len()
    }

    /// The driver's own words for the latest failure, which an [`Error`](crate::Error) cannot hold.
    pub fn last_fault(&self) -> Option<String> {
        lock(&self.health.last_fault).clone().filter(|fault| !fault.is_empty())
    }

    /// Destroys the device, so that tests can see what its loss does.
    #[doc(hidden)]
    pub fn destroy(&self) {
        self.device.destroy();
    }

    /// Loses the `number`th command buffer from now, so that tests can see what Metal may do.
    /// Returns whether the one that an earlier call named is still to come.
    #[doc(hidden)]
    pub fn lose_command_buffer(&self, number: usize) -> bool {
        self.health.doomed.swap(number, Ordering::Relaxed) != 0
    }

    /// Replaces the measurements, so that tests can tell what is claimed. A unit of work takes the CPU a
    /// second. On the GPU, only reading back takes time: so many `seconds` for each run.
    #[doc(hidden)]
    #[must_use]
    pub fn with_round_trip(self, seconds: f64) -> Self {
        let [free, second] = [0.0, 1.0].map(|per_unit| Pace { fixed: 0.0, per_unit });
        let work = Work::ALL.map(|it| [(Task::Cpu(it), second), (Task::Gpu(it), free)]);
        let transfers = [(Task::Upload, free), (Task::Download, Pace { fixed: seconds, ..free })];
        let paces = Mutex::new(work.into_iter().flatten().chain(transfers).collect());
        Self { threshold: None, paces: paces.into(), ..self }
    }

    /// Passes each shader's WGSL through `rewrite`, so that tests can change the order of its threads.
    #[doc(hidden)]
    #[must_use]
    pub fn with_rewritten_shaders(self, rewrite: fn(String) -> String) -> Self {
        Self { rewrite, pipelines: Arc::default(), ..self }
    }

    /// The name and the WGSL of every shader variant, for tests that translate them.
    #[doc(hidden)]
    pub fn shaders() -> impl Iterator<Item = (String, String)> {
        Shader::all().into_iter().map(|shader| (format!("{shader:?}"), shader.source()))
    }

    /// The pace of `task`, which `measure` gives the first time that it is asked for.
    pub(super) fn pace(
        &self,
        task: Task,
        measure: fn(&Self, Task) -> Result<Pace>,
    ) -> Result<Pace> {
        // The lock also keeps two threads' measurements from slowing each other.
        Ok(match lock(&self.paces).entry(task) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(slot) => *slot.insert(measure(self, task)?),
        })
    }

    /// Calls `work`, and fails if anything that it asked of the device did.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let mut scopes =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let done = work();
        // A failed allocation makes later calls invalid, so it is the first to be looked at.
        scopes.reverse();
        let error = scopes.map(|scope| block_on(scope.pop())).into_iter().flatten().next();
        if error.is_some() {
            // A loss is announced only while the device is polled.
            self.wait()?;
        }
        ErrorKind::GpuLost.unless(!self.health.lost.load(Ordering::Relaxed))?;
        let Some(error) = error else { return Ok(done) };
        self.health.note(&error);
        Err(match error {
            wgpu::Error::OutOfMemory { .. } => ErrorKind::GpuOutOfMemory,
            _ => ErrorKind::DelegateFailed,
        })
    }

    /// Whether the next command buffer is to be encoded, as all are outside tests.
    pub(super) fn keeps_command_buffer(&self) -> bool {
        let count_down = |left: usize| left.checked_sub(1);
        self.health.doomed.try_update(Ordering::Relaxed, Ordering::Relaxed, count_down) != Ok(1)
    }

    /// Has the queue to itself. Otherwise another thread's submission would take this one's writes
    /// along, and their loss would break the wrong [chain](super::serial).
    pub(super) fn claim_queue(&self) -> MutexGuard<'_, ()> {
        lock(&self.submitting)
    }

    pub(super) fn create_buffer(
        &self,
        size: usize,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: size as u64,
            usage,
            mapped_at_creation: false,
        };
        self.guard(|| self.device.create_buffer(&descriptor))
    }

    /// Binds `parameters`, at an offset that each dispatch gives, and a buffer of `storage` for each other binding.
    pub(super) fn bind<'a>(
        &self,
        parameters: &'a wgpu::Buffer,
        storage: impl IntoIterator<Item = &'a wgpu::Buffer>,
    ) -> Result<wgpu::BindGroup> {
        let window = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: parameters,
            offset: 0,
            size: NonZeroU64::new(PARAMETER_BYTES as u64),
        });
        let storage = storage.into_iter().map(wgpu::Buffer::as_entire_binding);
        let entries: Vec<_> = (0..)
            .zip([window].into_iter().chain(storage))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &self.bindings, entries: &entries };
        self.guard(|| self.device.create_bind_group(&descriptor))
    }

    /// Waits for all that has been submitted.
    pub(super) fn wait(&self) -> Result<()> {
        // `wgpu::Device::poll` panics if the device is lost, and the layer below it does not.
        let device = self.device.as_core().ok_or(ErrorKind::NoGpu)?;
        let polled = device.poll(PollType::wait_indefinitely());
        let polled = polled.inspect_err(|error| self.health.note(error));
        ErrorKind::GpuLost.unless(polled.is_ok() && !self.health.lost.load(Ordering::Relaxed))
    }

    /// The pipeline of `shader`, which is compiled the first time that it is asked for.
    pub(super) fn pipeline(&self, shader: Shader) -> Result<wgpu::ComputePipeline> {
        let mut pipelines = lock(&self.pipelines);
        if let Some(pipeline) = pipelines.get(&shader) {
            return Ok(pipeline.clone());
        }
        let pipeline = self.guard(|| self.compile(shader))?;
        pipelines.insert(shader, pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, shader: Shader) -> wgpu::ComputePipeline {
        let name = format!("{shader:?}");
        let label = Some(name.as_str());
        let source = wgpu::ShaderSource::Wgsl((self.rewrite)(shader.source()).into());
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&self.bindings)],
            ..Default::default()
        });
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &self
                .device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
            entry_point: Some(shader.entry_point()),
            // Every shader writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}

fn bindings(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: binding <= BINDINGS },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..=2 * BINDINGS).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

/// The adapter's name and backend, and whether it is only software.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.device.adapter_info();
        let software = if info.device_type == wgpu::DeviceType::Cpu { ", in software" } else { "" };
        write!(f, "{} on {:?}{software}", info.name, info.backend)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({self})")
    }
}
