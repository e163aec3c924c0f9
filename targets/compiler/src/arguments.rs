//! Reads the arguments of a call, or gives the reason why they make no layer.

use bytemuck::Pod;
use rushlight_kernels::quantized::{OutputRange, Requantization};
use rushlight_kernels::tensor::Element;

use crate::graph::Graph;
use crate::ir::{Call, Tensor, Value, ValueId};

/// Why a call stays as it is. It completes the sentence "It was left alone because …".
pub type Reason = &'static str;

pub const MALFORMED: Reason = "its arguments are out of range, or do not fit together";
pub const DIM_ORDER: Reason = "an operand lies in a dim order that its loop does not take";

pub struct Arguments<'a, 'g> {
    pub graph: &'a Graph<'g>,
    pub call: &'a Call,
}

impl Arguments<'_, '_> {
    pub fn id(&self, position: usize) -> Result<ValueId, Reason> {
        self.call.arguments.get(position).copied().ok_or(MALFORMED)
    }

    /// The position of the output.
    pub fn out(&self) -> usize {
        self.call.arguments.len() - 1
    }

    pub fn tensor(&self, position: usize) -> Result<&Tensor, Reason> {
        self.graph.tensor(self.id(position)?).ok_or(MALFORMED)
    }

    pub fn is_none(&self, position: usize) -> bool {
        self.id(position).is_ok_and(|id| self.graph.literal(id) == Some(&Value::None))
    }

    /// An `int` or a `bool`.
    pub fn int<T: TryFrom<i64>>(&self, position: usize) -> Result<T, Reason> {
        let value = match self.graph.literal(self.id(position)?) {
            Some(&Value::Int(value)) => value,
            Some(&Value::Bool(value)) => value.into(),
            Some(_) => return Err(MALFORMED),
            None => return Err("an argument is computed while it runs"),
        };
        value.try_into().or(Err(MALFORMED))
    }

    /// A `Scalar`, as float32 computes with it.
    pub fn float(&self, position: usize) -> Option<f32> {
        self.graph.number(self.id(position).ok()?).map(|value| value as f32)
    }

    /// An `int[]`, whose items repeat if they are one or two.
    pub fn ints<T: TryFrom<i64> + Copy, const N: usize>(
        &self,
        position: usize,
    ) -> Result<[T; N], Reason> {
        let items = self.graph.ints(self.id(position)?).ok_or(MALFORMED)?;
        if items.len() != N && !(1..N.min(3)).contains(&items.len()) {
            return Err(MALFORMED);
        }
        let items = items.into_iter().cycle().take(N).map(|item| item.try_into().ok());
        items.collect::<Option<Vec<T>>>().and_then(|items| items.try_into().ok()).ok_or(MALFORMED)
    }

    pub fn zero_point(&self, position: usize) -> Result<i8, Reason> {
        self.int::<i64>(position)?.try_into().or(Err("a zero point lies outside int8"))
    }

    /// The multiplier at `position`, and the shift after it.
    pub fn scale(&self, position: usize) -> Result<Requantization, Reason> {
        Ok(Requantization { multiplier: self.int(position)?, shift: self.int(position + 1)? })
    }

    /// The zero point, and the positions of the minimum and the maximum.
    pub fn range(&self, zero_point: i8, [min, max]: [usize; 2]) -> Result<OutputRange, Reason> {
        OutputRange::new(zero_point.into(), self.int(min)?, self.int(max)?).or(Err(MALFORMED))
    }

    /// The elements of a row-major constant.
    pub fn constant<T: Element + Pod>(&self, position: usize) -> Result<Vec<T>, Reason> {
        let tensor = self.tensor(position)?;
        match tensor {
            _ if tensor.dtype != T::DTYPE => Err(MALFORMED),
            _ if !tensor.is_row_major() => Err(DIM_ORDER),
            Tensor { external: true, .. } => Err("its weights lie in an external file"),
            Tensor { place: Some(_), .. } | Tensor { data: None, .. } => {
                Err("its weights are not constant")
            }
            _ => self
                .graph
                .constant(self.id(position)?)
                .ok_or("the optimizer's budget of work is spent"),
        }
    }

    /// The batch, height, width and channels of an image, which is contiguous if `nhwc` and else
    /// PyTorch's channels-last.
    pub fn image(&self, position: usize, nhwc: bool) -> Result<[usize; 4], Reason> {
        let (tensor, order) =
            (self.tensor(position)?, if nhwc { [0, 1, 2, 3] } else { [0, 2, 3, 1] });
        match tensor.sizes.len() {
            4 if tensor.has_dim_order(order) => Ok(order.map(|dim| tensor.sizes[dim] as usize)),
            4 => Err(DIM_ORDER),
            _ => Err(MALFORMED),
        }
    }

    /// Fails unless the output is an image of these sizes.
    pub fn expect_image(&self, nhwc: bool, sizes: [usize; 4]) -> Result<(), Reason> {
        if self.image(self.out(), nhwc)? == sizes { Ok(()) } else { Err(MALFORMED) }
    }

    /// The rows of a call that takes each row of `inputs` elements to one of `outputs`.
    pub fn rows(&self, [inputs, outputs]: [usize; 2]) -> Result<usize, Reason> {
        let (input, output) = (self.tensor(0)?, self.tensor(self.out())?);
        match input.sizes.split_last().zip(output.sizes.split_last()) {
            _ if !input.is_row_major() || !output.is_row_major() => Err(DIM_ORDER),
            Some(((&a, outer), (&b, same)))
                if [a as usize, b as usize] == [inputs, outputs] && outer == same =>
            {
                Ok(outer.iter().fold(1, |rows: usize, &size| rows.saturating_mul(size as usize)))
            }
            _ => Err(MALFORMED),
        }
    }
}
