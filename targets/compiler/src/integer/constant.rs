//! Tensors that are known while compiling: weights, and what is computed from them alone.

use std::rc::Rc;

use bytemuck::{Pod, pod_read_unaligned};

use super::emit::tensor;
use super::grid::Grid;
use super::strides::Strides;
use crate::DType;
use crate::budget::Budget;
use crate::ir::{Data, Tensor};

#[derive(Clone)]
pub struct Constant {
    pub dtype: DType,
    data: Data,
    pub strides: Strides,
    /// The scale that each element of `data` was dequantized with.
    scales: Option<Rc<[f32]>>,
    /// The grid of them all, if they were dequantized from 8 or 16 bits with one scale.
    pub grid: Option<Grid>,
}

/// The elements in `bytes` as numbers.
pub fn numbers(dtype: DType, bytes: &[u8]) -> Option<Vec<f64>> {
    fn all<T: Pod>(bytes: &[u8], widen: fn(T) -> f64) -> Vec<f64> {
        bytes.chunks_exact(size_of::<T>()).map(|it| widen(pod_read_unaligned(it))).collect()
    }
    Some(match dtype {
        DType::Bool => all(bytes, |byte: u8| (byte != 0).into()),
        DType::U8 => all::<u8>(bytes, f64::from),
        DType::I8 => all::<i8>(bytes, f64::from),
        DType::I16 => all::<i16>(bytes, f64::from),
        DType::I32 => all::<i32>(bytes, f64::from),
        DType::I64 => all(bytes, |number: i64| number as f64),
        DType::F32 => all::<f32>(bytes, f64::from),
        DType::F64 => all::<f64>(bytes, f64::from),
        _ => return None,
    })
}

impl Constant {
    /// A tensor with data, and at least one element.
    pub fn of(tensor: &Tensor) -> Option<Self> {
        let data = tensor.data.clone().filter(|data| data.len() as u64 >= tensor.bytes())?;
        let strides =
            (tensor.bytes() > 0).then(|| Strides::dense(&tensor.shape(), &tensor.order()))?;
        Some(Self { dtype: tensor.dtype, data, strides, scales: None, grid: None })
    }

    /// `scales * (codes - zero_points)` in float32, all three of one shape.
    pub fn dequantized(parts: [&Self; 3], grid: Option<Grid>, budget: &Budget) -> Option<Self> {
        // The two that repeat are spread without a copy of their own.
        let codes = parts[0].numbers(budget)?;
        let [scales, zero_points] = [parts[1], parts[2]].map(|part| {
            let distinct = numbers(part.dtype, &part.data)?;
            Some(part.strides.offsets().into_iter().map(move |at| distinct[at]))
        });
        let scales: Rc<[f32]> = scales?.map(|scale| scale as f32).collect();
        let steps = codes.into_iter().zip(zero_points?).map(|(code, zero)| (code - zero) as f32);
        let values: Vec<f32> =
            steps.zip(scales.iter()).map(|(steps, scale)| steps * scale).collect();
        let constant = Self::of(&tensor(DType::F32, &parts[0].strides.sizes())?.data(&values))?;
        Some(Self { scales: Some(scales), grid, ..constant })
    }

    pub fn with(&self, strides: Strides) -> Self {
        Self { strides, ..self.clone() }
    }

    /// A copy in row-major order, if the budget allows one.
    pub fn row_major(&self, budget: &Budget) -> Option<Self> {
        let (width, numel) = (self.dtype.width(), self.strides.numel());
        // Elements that the file does not hold are charged at the memory that their numbers take.
        budget.spend(numel as u64 + 32 * numel.saturating_sub(self.data.len() / width) as u64)?;
        if self.strides.is_row_major() && numel * width == self.data.len() {
            return Some(self.clone());
        }
        let (offsets, mut bytes) = (self.strides.offsets(), Vec::with_capacity(numel * width));
        for &offset in &offsets {
            bytes.extend_from_slice(&self.data[offset * width..][..width]);
        }
        Some(Self {
            data: bytes[..].into(),
            strides: Strides::row_major(&self.strides.sizes()),
            scales: self.scales.as_ref().map(|all| offsets.iter().map(|&at| all[at]).collect()),
            ..*self
        })
    }

    /// After a change of its strides, through a copy if they do not allow it.
    pub fn moved(
        &self,
        change: &dyn Fn(&Strides) -> Option<Strides>,
        budget: &Budget,
    ) -> Option<Self> {
        if let Some(strides) = change(&self.strides) {
            return Some(self.with(strides));
        }
        let copy = self.row_major(budget)?;
        Some(copy.with(change(&copy.strides)?))
    }

    pub fn tensor(&self, budget: &Budget) -> Option<Tensor> {
        let tensor = tensor(self.dtype, &self.strides.sizes())?;
        Some(Tensor { data: Some(self.row_major(budget)?.data), ..tensor })
    }

    /// The elements in row-major order.
    pub fn numbers(&self, budget: &Budget) -> Option<Vec<f64>> {
        numbers(self.dtype, &self.row_major(budget)?.data)
    }

    /// Its first element as a tensor of one, if all are the same.
    pub fn uniform(&self, budget: &Budget) -> Option<Self> {
        let Self { data, strides, .. } = self.with(self.strides.unexpanded()).row_major(budget)?;
        let first = &data[..self.dtype.width()];
        // Type promotion tells a tensor without dimensions from the others.
        let one = tensor(self.dtype, &[1][..strides.sizes().len().min(1)])?.data(first);
        Self::of(&one).filter(|_| data.chunks(first.len()).all(|element| element == first))
    }

    /// For each position along the first dimension, a scale and the whole steps of it that the
    /// elements are. `None` unless they were dequantized so.
    pub fn channels(&self, budget: &Budget) -> Option<Vec<(f64, Vec<i16>)>> {
        let (copy, count) = (self.row_major(budget)?, *self.strides.sizes().first()?);
        let (values, scales) = (numbers(copy.dtype, &copy.data)?, copy.scales?);
        let depth = values.len() / count;
        let channel = |(values, scales): (&[f64], &[f32])| {
            let scale = f64::from(scales[0]);
            let is_shared =
                scale > 0.0 && scale.is_finite() && scales.iter().all(|&it| it == scales[0]);
            let steps =
                values.iter().map(|value| i16::try_from((value / scale).round() as i64).ok());
            Some((scale, steps.collect::<Option<_>>().filter(|_| is_shared)?))
        };
        values.chunks(depth).zip(scales.chunks(depth)).map(channel).collect()
    }
}
