//! The two layers of an SVDF.

use bytemuck::Pod;
use rushlight::Isa;
use rushlight_kernels::chain::Kind;
use rushlight_kernels::kernel::crossed::CrossedMatrix;
use rushlight_kernels::kernel::recurrent::{StoredMatrix, StoredSvdfFeatures, StoredSvdfSums};
use rushlight_kernels::quantized::{RowMajor, SvdfHistory};

use super::matrix::{self, Unpack};
use super::{operation, recurrent};
use crate::cost::Estimate;
use crate::ir::{Operation, Packed, Recurrent};
use crate::kernel::row::{Kernel, Stored, byte_words};

const BLOCK: usize = SvdfHistory::BLOCK;

pub const fn svdf_features<const IS_CROSSED: bool>() -> Kernel {
    Kernel {
        is_tuned: |isa| !IS_CROSSED || isa == Isa::Dsp,
        fallback: if IS_CROSSED { Some(Kind::SvdfFeatures) } else { None },
        applies: |layer| matches!(recurrent(layer), Some(Recurrent::SvdfFeatures { .. })),
        pack: |layer| {
            let Recurrent::SvdfFeatures { width, history, matrix } = recurrent(layer)? else {
                return None;
            };
            let [head, weights] = matrix::pack(matrix, IS_CROSSED)?;
            let head = [bytemuck::cast_slice(&[*history]), &[*width as i32], &head[..]].concat();
            Some(Packed { weights, ..Packed::of(matrix.bias.len(), head) })
        },
        unpack: |stored| match IS_CROSSED {
            true => unpack_features::<CrossedMatrix>(stored),
            false => unpack_features::<RowMajor>(stored),
        },
        cycles: |costs, band| {
            let Some(Recurrent::SvdfFeatures { matrix, .. }) = recurrent(band.layer) else {
                return Estimate::default();
            };
            let (batch, filters) = (band.pixels(), matrix.bias.len());
            let counts =
                [("start", 1), ("filters", batch * filters), ("bytes of state", band.outputs())];
            matrix::cycles(costs, matrix, filters.div_ceil(BLOCK), IS_CROSSED).times(batch as f64)
                + costs.of("svdf features", &counts)
        },
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}

fn unpack_features<'a, M: StoredMatrix<'a> + Unpack>(stored: &mut Stored<'a>) -> Option<Operation> {
    let (record, constants) = (stored.record, &mut stored.constants);
    let it = StoredSvdfFeatures::<M>::read(record, constants).ok()?;
    let matrix = it.matrix.unpack([record.input_channels as usize, record.detail as usize])?;
    Some(operation(Recurrent::SvdfFeatures {
        width: it.width as usize,
        history: *it.history,
        matrix,
    }))
}

/// For a state of `T`.
pub const fn svdf_sums<T: Pod + Into<i16>>() -> Kernel {
    Kernel {
        applies: |layer| matches!(recurrent(layer), Some(&Recurrent::SvdfSums { width, .. }) if width == size_of::<T>()),
        pack: |layer| {
            let Recurrent::SvdfSums { width, weights, bias, scale, output } = recurrent(layer)?
            else {
                return None;
            };
            let bytes = weights.iter().flat_map(|it| it.to_le_bytes().into_iter().take(*width));
            let weights = byte_words(&Vec::from_iter(bytes.map(|byte| byte as i8)));
            let head = [&scale[..], bias].concat();
            Some(Packed { weights, output: output.to_array(), ..Packed::of(bias.len(), head) })
        },
        unpack: |stored| {
            let it = StoredSvdfSums::<T>::read(stored.record, &mut stored.constants).ok()?;
            Some(operation(Recurrent::SvdfSums {
                width: size_of::<T>(),
                weights: it.weights.iter().map(|&weight| weight.into()).collect(),
                bias: it.bias.to_vec(),
                scale: *it.scale,
                output: it.output,
            }))
        },
        cycles: |costs, band| {
            let (units, bytes) =
                (band.outputs(), band.layer.input_channels / band.layer.output_channels);
            let length = bytes / size_of::<T>();
            costs.of(
                if size_of::<T>() == 1 { "svdf sums" } else { "int16 svdf sums" },
                &[
                    ("start", 1),
                    ("units", units),
                    ("products", units * length),
                    ("last products", units * (length % 8)),
                    ("vectors", units * bytes.div_ceil(16)),
                ],
            )
        },
        flash_reads: |band, bytes| band.pixels() * bytes,
        ..Kernel::BASE
    }
}
