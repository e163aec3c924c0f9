//! Writes the calls of one method. A cheap call on constants is run at once, and gives a constant.

use std::collections::HashMap;

use bytemuck::Pod;

use super::operand::{Arg, Operand, args};
use super::reason::{Reason, Result, ensure, malformed, well_formed};
use crate::budget::Budget;
use crate::builder::{add_args, evaluate};
use crate::ir::{Tensor, Value, ValueId};
use crate::write::{Header, write_program};
use crate::{AlignedBytes, Argument, DType, MethodBuilder};

pub const MAX_TENSOR_BYTES: u64 = 1 << 30;
/// What one call costs of the budget, in which a byte that is computed or copied costs 1.
const CALL_STEPS: u64 = 1000;
/// What each of its arguments, or of their items, adds.
const ARGUMENT_STEPS: u64 = 50;
/// A result this small is folded whatever it is computed from. Shapes and indices are.
const FREE_BYTES: u64 = 256;
/// Words in the names of the operators whose time grows faster than their operands.
const COSTLY: [&str; 5] = ["conv", "pool", "linear", "matmul", "mm."];

pub const TOO_LARGE: &str = "it is too large or too deeply nested to import";

pub struct Emitter<'a> {
    pub method: MethodBuilder,
    pub budget: &'a Budget,
    /// The description that each planned tensor was made with.
    homes: HashMap<ValueId, Tensor>,
    views: HashMap<(Option<ValueId>, Tensor), ValueId>,
    /// Whether results that are larger than their operands are folded too.
    pub folds_all: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(name: &str, budget: &'a Budget) -> Self {
        let (homes, views) = Default::default();
        Self { method: MethodBuilder::new(name), budget, homes, views, folds_all: false }
    }

    pub fn spend(&self, steps: u64) -> Result<()> {
        self.budget.spend(steps).ok_or_else(|| TOO_LARGE.to_owned())
    }

    /// A new planned tensor. With data or a place, it is state.
    pub fn planned(&mut self, description: Tensor) -> Result<Operand> {
        check_size(&description)?;
        let tensor = Tensor { data: None, place: None, ..description.clone() };
        let id = self.method.tensor(description);
        self.homes.insert(id, tensor.clone());
        self.views.insert((Some(id), tensor.clone()), id);
        Ok(Operand { tensor, home: Some(id) })
    }

    pub fn input(&mut self, description: Tensor) -> Result<Operand> {
        let operand = self.planned(description)?;
        let id = self.id(&operand);
        self.method.input_value(id);
        Ok(operand)
    }

    pub fn output(&mut self, operand: &Operand) {
        let id = self.id(operand);
        self.method.output(id);
    }

    /// The operand as the call that computed it described it. An element-wise call that takes it so
    /// needs no view, which lets the optimizer follow an image from one layer to the next.
    pub fn as_computed(&self, operand: &Operand) -> Operand {
        let home = operand.home.map(|id| &self.homes[&id]).filter(|it| it.dtype == operand.dtype());
        Operand { tensor: home.unwrap_or(&operand.tensor).clone(), home: operand.home }
    }

    /// A constant's elements.
    pub fn elements<T: Pod>(&self, operand: &Operand) -> Result<Vec<T>> {
        let data = operand.tensor.data.as_deref().ok_or(
            "a shape, an axis or a weight that must be constant is computed while the model runs: \
             convert the model with fixed shapes and frozen weights",
        )?;
        self.spend(data.len() as u64)?;
        Ok(data.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    /// The elements of a constant of sizes or positions, held to 32 bits.
    pub fn integers(&self, operand: &Operand) -> Result<Vec<i64>> {
        well_formed(
            matches!(operand.dtype(), DType::I32 | DType::I64),
            "a size is not an integer",
        )?;
        Ok(if operand.dtype() == DType::I32 {
            self.elements::<i32>(operand)?.into_iter().map(i64::from).collect()
        } else {
            let held = |number: i64| number.clamp(i32::MIN.into(), i32::MAX.into());
            self.elements(operand)?.into_iter().map(held).collect()
        })
    }

    /// A constant list of `len` positions.
    pub fn positions(&self, len: usize, position: impl Fn(usize) -> usize) -> Result<Operand> {
        self.spend((len as u64).saturating_mul(16))?;
        Ok(Operand::constant(&[len], &Vec::from_iter((0..len).map(|at| position(at) as i32))))
    }

    /// Calls an operator with one result, which `out` describes.
    pub fn call(&mut self, operator: &str, args: Vec<Arg>, out: Tensor) -> Result<Operand> {
        let out = Tensor { data: None, ..out };
        check_size(&out)?;
        let operands = || args.iter().flat_map(Arg::tensors);
        let bytes: u64 = operands().map(|operand| operand.tensor.bytes()).sum();
        let is_folded = operands().all(|operand| operand.home.is_none())
            && (self.folds_all || out.bytes() <= bytes.max(FREE_BYTES))
            && !COSTLY.iter().any(|word| operator.contains(word));
        if is_folded {
            self.spend(CALL_STEPS + 4 * (bytes + out.bytes()))?;
            let mut alone = Self::new("", self.budget);
            let result = alone.planned(out.clone())?;
            alone.call_into(operator, args, &[&result])?;
            alone.output(&result);
            let file = write_program(&[alone.method.finish()], Header::default());
            let data =
                evaluate(&AlignedBytes::from(&file[..]), |_| true).map_err(unfoldable)?.pop();
            return Ok(Operand { tensor: Tensor { data, ..out }, home: None });
        }
        let result = self.planned(out)?;
        self.call_into(operator, args, &[&result]).map(|()| result)
    }

    /// Calls an operator whose results are planned already.
    pub fn call_into(&mut self, operator: &str, args: Vec<Arg>, outs: &[&Operand]) -> Result<()> {
        let ids = self.ids(args)?;
        let arguments: Vec<_> = ids.iter().map(|id| id as &dyn Argument).collect();
        let outs: Vec<_> = outs.iter().map(|out| self.id(out)).collect();
        self.method.call(operator, &arguments, &outs);
        Ok(())
    }

    /// Calls an operator that changes its first argument.
    pub fn update(&mut self, operator: &str, args: Vec<Arg>) -> Result<()> {
        let ids = self.ids(args)?;
        let arguments: Vec<_> = ids.iter().chain(&ids[..1]).map(|id| id as &dyn Argument).collect();
        self.method.call_exactly(operator, &arguments);
        Ok(())
    }

    /// Gives state its next value.
    pub fn assign(&mut self, state: &Operand, value: &Operand) -> Result<()> {
        well_formed(state.dtype() == value.dtype(), "a variable changes its type")?;
        self.update("aten::copy_", args![state, value.reshaped(&state.shape())?, false])
    }

    /// Overwrites `to`, which is no state.
    pub fn overwrite(&mut self, to: &Operand, from: &Operand) -> Result<()> {
        well_formed(to.dtype() == from.dtype(), "a subgraph's tensor changes its type")?;
        self.call_into("aten::alias_copy.out", args![from.reshaped(&to.shape())?], &[to])
    }

    /// A planned copy.
    pub fn copy(&mut self, operand: &Operand) -> Result<Operand> {
        let copy = self.planned(Tensor { data: None, ..operand.tensor.clone() })?;
        self.overwrite(&copy, operand).map(|()| copy)
    }

    /// Goes on at `target` if `condition` is false or absent. Returns the jump's own index.
    pub fn jump_unless(&mut self, condition: Option<&Operand>, target: usize) -> Result<usize> {
        let Some(condition) = condition else { return Ok(self.method.jump_unless(false, target)) };
        let is_flag = condition.dtype() == DType::Bool && condition.count() == 1;
        well_formed(is_flag, "its condition is not a single bool")?;
        let id = self.id(condition);
        Ok(self.method.jump_unless(id, target))
    }

    fn id(&mut self, Operand { tensor, home }: &Operand) -> ValueId {
        *self.views.entry((*home, tensor.clone())).or_insert_with(|| match *home {
            Some(home) => self.method.view(home, 0, tensor.clone()),
            None => self.method.value(tensor),
        })
    }

    fn ids(&mut self, args: Vec<Arg>) -> Result<Vec<ValueId>> {
        let items: usize = args.iter().map(|arg| arg.tensors().len().max(1)).sum();
        // Each use of a constant may compare it with an equal one, many bytes at a time.
        let constants = args.iter().flat_map(Arg::tensors).filter(|it| it.home.is_none());
        let compared: u64 = constants.map(|operand| operand.tensor.bytes() / 64).sum();
        self.spend(CALL_STEPS + ARGUMENT_STEPS * items as u64 + compared)?;
        let resolve = |arg| match arg {
            // Equal constants become one value.
            Arg::Plain(Value::Tensor(tensor)) => self.id(&Operand { tensor, home: None }).into(),
            arg => arg.resolved(|operand| self.id(&operand)),
        };
        let args = args.into_iter().map(resolve).collect();
        Ok(add_args(&mut self.method.method, args))
    }
}

pub fn check_size(tensor: &Tensor) -> Result<()> {
    let bytes = tensor.checked_bytes().unwrap_or(u64::MAX);
    ensure!(bytes != 0, "a tensor has no elements: remove the layer that makes it");
    ensure!(bytes <= MAX_TENSOR_BYTES, "a tensor is over the limit of 1 GiB");
    Ok(())
}

fn unfoldable(error: rushlight::Error) -> Reason {
    malformed(format_args!("it fails on its constants ({})", error.kind()))
}
