//! The operators and the features of the format, against the outputs of eager PyTorch.

mod dim_order;
mod fixtures;
mod manual;
mod unsampled;
