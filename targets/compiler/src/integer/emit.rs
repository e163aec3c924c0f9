//! Writes the integer layers and calls. All of their tensors are row-major, and a [`View`] says what the bytes mean.

use std::collections::HashMap;

use rushlight_kernels::tensor::MAX_RANK;

use super::curve;
use super::grid::{Target, all_codes};
use super::strides::{Axis, Strides, inverse, permuted};
use crate::DType;
use crate::builder::{Arg, add_args, args, layer};
use crate::graph::{Graph, Kind};
use crate::ir::{Call, Instruction, Layer, Step, Tensor, ValueId};
use crate::layers::{has_stock_call, stock_call};

/// Int8 or int16 elements that lie somewhere in a `buffer`, a row-major tensor that never changes once computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub buffer: ValueId,
    pub strides: Strides,
}

impl View {
    pub fn sizes(&self) -> Vec<usize> {
        self.strides.sizes()
    }

    pub fn with(&self, strides: Strides) -> Self {
        Self { buffer: self.buffer, strides }
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        self.with(self.strides.permute(order))
    }

    /// Fails where it would need a copy, which adding dimensions of size 1 or joining some never does.
    pub fn reshape(&self, sizes: &[usize]) -> Option<Self> {
        Some(self.with(self.strides.reshape(sizes)?))
    }
}

/// What a padded copy was made from.
#[derive(Clone)]
pub struct Padded {
    pub source: View,
    /// Before and after each dimension.
    pub amounts: Vec<[usize; 2]>,
    pub fill: i16,
}

/// A row-major tensor, unless it has more elements or dimensions than a program may.
pub fn tensor(dtype: DType, sizes: &[usize]) -> Option<Tensor> {
    let numel = sizes.iter().try_fold(1, |numel: usize, &size| numel.checked_mul(size))?;
    let is_valid =
        (1..=i32::MAX as usize / dtype.width()).contains(&numel) && sizes.len() <= MAX_RANK;
    is_valid.then(|| Tensor::new(dtype, &Vec::from_iter(sizes.iter().map(|&size| size as i32))))
}

/// A row-major constant of int8 or int16.
pub fn stored(dtype: DType, sizes: &[usize], codes: &[i16]) -> Option<Tensor> {
    Some(match dtype {
        DType::I16 => tensor(dtype, sizes)?.data(codes),
        _ => tensor(dtype, sizes)?.data(&Vec::from_iter(codes.iter().map(|&code| code as i8))),
    })
}

/// Collects instructions. Its caches hold within one basic block.
pub struct Emitter<'a, 'g> {
    pub graph: &'a mut Graph<'g>,
    pub instructions: Vec<Instruction>,
    pub pads: HashMap<View, Padded>,
    copies: HashMap<(ValueId, usize, Vec<Axis>), ValueId>,
    look_ups: HashMap<(ValueId, Layer), ValueId>,
}

impl<'a, 'g> Emitter<'a, 'g> {
    pub fn new(graph: &'a mut Graph<'g>) -> Self {
        let (instructions, pads, copies, look_ups) = Default::default();
        Self { graph, instructions, pads, copies, look_ups }
    }

    /// That of a view's codes: int8 or int16.
    pub fn dtype(&self, view: &View) -> DType {
        self.graph.tensor(view.buffer).map_or(DType::I8, |buffer| buffer.dtype)
    }

    /// A new planned tensor.
    pub fn planned(&mut self, tensor: Tensor) -> ValueId {
        let storage = self.graph.add_storage(Kind::Once, ValueId::ABSENT);
        self.graph.add_planned(tensor, storage, 0)
    }

    /// A new buffer whose dimensions lie in `order`, and a tensor of these sizes for a call to fill.
    pub fn planned_in_order(
        &mut self,
        dtype: DType,
        sizes: &[usize],
        order: &[usize],
    ) -> Option<(View, ValueId)> {
        let buffer = self.planned(tensor(dtype, &permuted(sizes, order))?);
        let view = View { buffer, strides: Strides::dense(sizes, order) };
        let out = self.ordered(&view, dtype, order)?;
        Some((view, out))
    }

    pub fn call_into(&mut self, operator: &str, args: Vec<Arg>, out: ValueId) {
        let arguments = [add_args(&mut self.graph.method, args), vec![out]].concat();
        self.instructions.push(Instruction::Kernel(Call::new(operator, arguments)));
    }

    /// The buffer that an instruction is about to fill.
    fn result(&mut self, dtype: DType, sizes: &[usize]) -> Option<View> {
        self.graph.budget.spend(1000)?;
        Some(View {
            buffer: self.planned(tensor(dtype, sizes)?),
            strides: Strides::row_major(sizes),
        })
    }

    /// Calls an operator whose output is a new tensor.
    pub fn call(
        &mut self,
        operator: &str,
        args: Vec<Arg>,
        dtype: DType,
        sizes: &[usize],
    ) -> Option<View> {
        let result = self.result(dtype, sizes)?;
        self.call_into(operator, args, result.buffer);
        Some(result)
    }

    /// Runs a layer on a batch, into a new tensor. It becomes one step, which [`lift`](crate::layers::lift)
    /// divides into images.
    pub fn layer(&mut self, layer: Layer, operands: &[&View], sizes: &[usize]) -> Option<View> {
        self.graph.budget.spend(layer.filter().map_or(0, |it| it.weights.len()) as u64)?;
        let inputs = operands.iter().map(|view| self.dense(view)).collect::<Option<Vec<_>>>()?;
        let result = self.result(layer.elements()[1], sizes)?;
        // A call on constants can be folded, and one call is quicker than a sum for each image.
        let is_call = inputs.iter().all(|&id| self.graph.extent(id).is_none())
            || layer.is_int8_sum() && result.strides.numel() > layer.output_channels;
        self.instructions.push(match is_call {
            true => Instruction::Kernel(stock_call(self.graph, &layer, &inputs, result.buffer)?),
            false if !has_stock_call(&layer) => return None,
            false => Instruction::Step(Step::whole(layer, inputs, result.buffer)),
        });
        Some(result)
    }

    pub fn constant(&mut self, dtype: DType, sizes: &[usize], codes: &[i16]) -> Option<View> {
        let buffer = self.graph.add_constant(stored(dtype, sizes, codes)?);
        Some(View { buffer, strides: Strides::row_major(sizes) })
    }

    /// The elements of `base` from `offset` on, as the tensor `wanted`.
    pub fn alias(&mut self, base: ValueId, offset: usize, wanted: Tensor) -> Option<ValueId> {
        let own = self.graph.tensor(base)?;
        let offset = offset * own.dtype.width();
        if own.is_laid_out_as(&wanted) && own.dim_order == wanted.dim_order {
            return Some(base);
        } else if let Some(extent) = self.graph.extent(base) {
            let offset = extent.bytes.start + offset as u64;
            return Some(self.graph.add_planned(wanted, extent.storage, offset));
        }
        self.graph.budget.spend(wanted.bytes())?;
        let bytes = own.data.as_ref()?.get(offset..)?.get(..wanted.bytes() as usize)?;
        let part = wanted.data(bytes);
        Some(self.graph.add_constant(part))
    }

    /// The same elements in row-major order, copied unless they lie so already.
    pub fn row_major(&mut self, view: &View) -> Option<View> {
        if view.strides.is_row_major() {
            return Some(view.clone());
        }
        let (sizes, offset, axes) = (view.sizes(), view.strides.offset(), view.strides.axes());
        let key = (view.buffer, offset, axes.clone());
        if !self.copies.contains_key(&key) {
            let (lengths, strides): (Vec<_>, Vec<_>) =
                axes.iter().map(|it| (it.size, it.stride)).unzip();
            let (dtype, args) =
                (self.dtype(view), args![view.buffer, &lengths[..], &strides[..], offset]);
            let result = self.call("aten::as_strided_copy.out", args, dtype, &lengths)?;
            // A look-up on the copy divides it into rows by these sizes.
            let buffer = self.alias(result.buffer, 0, tensor(dtype, &sizes)?)?;
            self.copies.insert(key.clone(), buffer);
        }
        Some(View { buffer: self.copies[&key], strides: Strides::row_major(&sizes) })
    }

    /// A row-major tensor of these `sizes` that holds the view's elements.
    pub fn dense_as(&mut self, view: &View, sizes: &[usize]) -> Option<ValueId> {
        let wanted = tensor(self.dtype(view), sizes)
            .filter(|_| sizes.iter().product::<usize>() == view.strides.numel())?;
        let View { buffer, strides } = self.row_major(view)?;
        self.alias(buffer, strides.offset(), wanted)
    }

    pub fn dense(&mut self, view: &View) -> Option<ValueId> {
        self.dense_as(view, &view.sizes())
    }

    /// A tensor with the view's sizes and elements, whose dimensions lie in `order`.
    pub fn ordered(&mut self, view: &View, dtype: DType, order: &[usize]) -> Option<ValueId> {
        let View { buffer, strides } = self.row_major(&view.permute(order))?;
        let order: Vec<u8> = order.iter().map(|&dim| dim as u8).collect();
        self.alias(buffer, strides.offset(), tensor(dtype, &view.sizes())?.dim_order(&order))
    }

    /// The view after a change of its strides. If they do not allow it, a copy's will.
    pub fn moved(
        &mut self,
        view: &View,
        change: &dyn Fn(&Strides) -> Option<Strides>,
    ) -> Option<View> {
        if let Some(strides) = change(&view.strides) {
            return Some(view.with(strides));
        }
        let sizes = view.sizes();
        let orders = [view.strides.order(), (0..sizes.len()).collect()];
        let order =
            orders.into_iter().find(|order| change(&Strides::dense(&sizes, order)).is_some())?;
        let copy = self.row_major(&view.permute(&order))?.permute(&inverse(&order));
        Some(copy.with(change(&copy.strides)?))
    }

    /// Replaces each code by its entry in `table`, which gives codes of `dtype`. From int8 that is
    /// exact, and from int16 within a step.
    pub fn look_up(&mut self, view: &View, table: &[i16], dtype: DType) -> Option<View> {
        if self.dtype(view) == DType::I16 {
            return self.follow(
                view,
                &Vec::from_iter(table.iter().map(|&it| f64::from(it))),
                dtype,
            );
        } else if dtype == DType::I16 {
            return self.map(view, |sizes| Some(curve::widening(sizes, table)));
        } else if table.iter().copied().eq(all_codes(dtype)) {
            return Some(view.clone());
        }
        let table = <[i16; 256]>::try_from(table).ok()?.map(|code| code as i8);
        self.map(view, |sizes| Some(layer::look_up(sizes, table)))
    }

    /// Replaces each int16 code by a code of `dtype` that is near its entry in `positions`.
    pub fn follow(&mut self, view: &View, positions: &[f64], dtype: DType) -> Option<View> {
        self.graph.budget.spend(positions.len() as u64)?;
        let codes = positions.iter().map(|it| it.round() as i16);
        if dtype == DType::I16 && codes.eq(all_codes(dtype)) {
            return Some(view.clone());
        }
        self.map(view, |sizes| curve::fitted(sizes, positions, dtype))
    }

    /// Runs the function of one element that `layer` makes for a buffer's sizes.
    fn map(&mut self, view: &View, layer: impl FnOnce(&[usize]) -> Option<Layer>) -> Option<View> {
        // All views of a buffer share one pass over it, but a view of a part has its own.
        let (mut view, mut sizes) = (view.clone(), self.graph.tensor(view.buffer)?.shape());
        if view.strides.numel() < sizes.iter().product() {
            let (order, own) = (view.strides.order(), view.sizes());
            sizes = permuted(&own, &order);
            let buffer = self.dense_as(&view.permute(&order), &sizes)?;
            view = View { buffer, strides: Strides::dense(&own, &order) };
        }
        let key = (view.buffer, layer(&sizes)?);
        if !self.look_ups.contains_key(&key) {
            let whole = view.with(Strides::row_major(&sizes));
            let result = self.layer(key.1.clone(), &[&whole], &sizes)?;
            self.look_ups.insert(key.clone(), result.buffer);
        }
        Some(View { buffer: self.look_ups[&key], ..view })
    }

    /// Holds the result of an int8 operator that has no limits of its own to the target's.
    pub fn clamped(&mut self, view: &View, Target { min, max, .. }: Target) -> Option<View> {
        let table = Vec::from_iter(all_codes(DType::I8).map(|code| code.clamp(min, max)));
        self.look_up(view, &table, DType::I8)
    }
}

/// The dim order for the result of an operation on several views: that of the largest, and among
/// those of the latest, which is the likeliest to come from a layer.
pub fn common_order(views: &[View]) -> Option<Vec<usize>> {
    let rank = |view: &&View| {
        let sizes = view.strides.unexpanded().sizes();
        (sizes.iter().filter(|&&size| size > 1).count(), view.buffer)
    };
    Some(views.iter().max_by_key(rank)?.strides.order())
}
