//! Kernels that move elements without computing on them. They take every dtype.

mod concat;
mod copy;
mod fill;
mod gather;
mod indexing;
mod masked;
mod pad;
mod permute;
mod pieces;
mod random;
mod repeat;
mod roll;
mod shuffle;
mod slice;
#[cfg(test)]
mod tests;
mod transfer;
mod triangle;
#[doc(hidden)]
pub mod views;

pub use copy::copy;
#[doc(hidden)]
pub use copy::{cast, convert, copy_reshaped, copy_runs};
pub use repeat::{
    expand, expand_shape, repeat, repeat_interleave, repeat_interleave_shape, repeat_shape,
};
pub use slice::{slice, slice_assign, slice_grad};
#[doc(hidden)]
pub use {
    concat::Join,
    fill::{arange, arange_len, fill},
    gather::{gather, scatter, scatter_value, take, taken_shape},
    indexing::Indexing,
    masked::{count_set, masked_len, masked_scatter, masked_select, nonzero},
    pad::{Border, pad_border, pad_constant, padded_shape},
    permute::{permute, permute_shape},
    random::{dropout, normal, uniform},
    repeat::repeated_positions,
    roll::roll,
    shuffle::Shuffle,
    triangle::tril,
};

pub(crate) use {
    gather::each_row,
    transfer::{offset_at, offsets_from},
};
