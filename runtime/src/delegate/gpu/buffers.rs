//! One stream's device memory, and the bind groups that name it. Both are kept for the next execution.

use std::collections::HashMap;
use std::sync::Arc;

use wgpu::BufferUsages as Usages;

use super::device::{BINDINGS, Gpu};
use crate::ops::Result;

/// Device memory. It returns to its pool when the last clone is dropped.
pub type Buffer = Arc<wgpu::Buffer>;

/// The bind groups that are kept. A loop whose buffers keep changing would otherwise add them forever.
const MAX_BIND_GROUPS: usize = 1 << 12;

#[derive(Default)]
pub struct Pool {
    /// By their size, a power of two. Work runs in order, so one that only the pool holds can be
    /// written again while earlier work has yet to read it.
    buffers: HashMap<usize, Vec<Buffer>>,
    /// By the addresses of their buffers, so they are all dropped when a buffer is.
    bind_groups: HashMap<[usize; 2 * BINDINGS], wgpu::BindGroup>,
}

fn is_free(buffer: &Buffer) -> bool {
    Arc::strong_count(buffer) == 1
}

/// The size of the buffer that holds so many `bytes`.
fn size_for(bytes: usize) -> usize {
    bytes.next_power_of_two().max(256)
}

impl Pool {
    /// A free buffer of at least `bytes`.
    pub fn reuse(&self, bytes: usize) -> Option<Buffer> {
        self.buffers.get(&size_for(bytes))?.iter().find(|it| is_free(it)).cloned()
    }

    /// Whether a new buffer of `bytes` would leave the pool within `limit`.
    pub fn has_room(&self, bytes: usize, limit: usize) -> bool {
        let held: usize = self.buffers.iter().map(|(size, buffers)| size * buffers.len()).sum();
        held.saturating_add(size_for(bytes)) <= limit
    }

    /// A new buffer of at least `bytes`.
    pub fn grow(&mut self, gpu: &Gpu, bytes: usize) -> Result<Buffer> {
        let usage = Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST;
        let buffer = Arc::new(gpu.create_buffer(size_for(bytes), usage)?);
        self.buffers.entry(size_for(bytes)).or_default().push(Arc::clone(&buffer));
        Ok(buffer)
    }

    /// Drops the free buffers. The device takes each back once no work refers to it.
    pub fn shrink(&mut self) {
        self.buffers.values_mut().for_each(|buffers| buffers.retain(|buffer| !is_free(buffer)));
        self.bind_groups.clear();
    }

    /// The bind group of `storage`. `parameters` is the same buffer in every call.
    pub fn bind(
        &mut self,
        gpu: &Gpu,
        parameters: &wgpu::Buffer,
        storage: [&Buffer; 2 * BINDINGS],
    ) -> Result<wgpu::BindGroup> {
        let key = storage.map(|buffer| Arc::as_ptr(buffer).addr());
        if let Some(known) = self.bind_groups.get(&key) {
            return Ok(known.clone());
        } else if self.bind_groups.len() == MAX_BIND_GROUPS {
            self.bind_groups.clear();
        }
        let bind_group = gpu.bind(parameters, storage.map(Arc::as_ref))?;
        self.bind_groups.insert(key, bind_group.clone());
        Ok(bind_group)
    }
}
