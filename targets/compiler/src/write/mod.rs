//! Writes ExecuTorch's three files. Fields stand in the order of their schema's declaration.

mod bundle;
mod data;
mod flatbuffer;
mod program;

pub(crate) use bundle::write_bundle;
pub(crate) use data::write_data;
pub(crate) use program::{Constants, Header, write_program};

/// What the runtime asks of a constant's address.
const CONSTANT_ALIGNMENT: usize = 16;

/// Appends `bytes` at the next multiple of [`CONSTANT_ALIGNMENT`], and returns that offset.
fn append_aligned(file: &mut Vec<u8>, bytes: &[u8]) -> u64 {
    let offset = file.len().next_multiple_of(CONSTANT_ALIGNMENT);
    file.resize(offset, 0);
    file.extend_from_slice(bytes);
    offset as u64
}

/// Fills in the header that follows a file's identifier: its magic, its length, then `fields`.
fn fill_header(file: &mut [u8], magic: &[u8; 4], fields: &[u64]) {
    let length = 8 + 8 * fields.len();
    file[8..12].copy_from_slice(magic);
    file[12..16].copy_from_slice(&(length as u32).to_le_bytes());
    file[16..8 + length].copy_from_slice(bytemuck::cast_slice(fields));
}
