//! A call of the original program, with what is known of its tensors.

use std::collections::HashMap;

use rushlight_kernels::tensor::resolve_dim;

use super::constant::Constant;
use super::emit::Emitter;
use super::form::{Form, Operand};
use crate::ir::{Call, Tensor, Value, ValueId};

/// Each reader gives `None` for an argument that is absent, of another kind, or not known before the run.
pub struct Node<'n, 'a, 'g> {
    pub emitter: &'n mut Emitter<'a, 'g>,
    pub call: &'n Call,
    /// The operator without its namespace and its overload.
    pub name: &'n str,
    /// Those of the tensors that it reads which have a form.
    pub forms: HashMap<ValueId, Form>,
    /// Its first result, whose shape is static and has elements.
    pub out: Tensor,
    /// Whether the emitted calls compute the result itself, so that they take the call's place.
    pub is_replaced: bool,
}

impl Node<'_, '_, '_> {
    pub fn sizes(&self) -> Vec<usize> {
        self.out.shape()
    }

    pub fn id(&self, position: usize) -> Option<ValueId> {
        self.call.arguments.get(position).copied()
    }

    pub fn literal(&self, position: usize) -> Option<&Value> {
        self.emitter.graph.literal(self.id(position)?)
    }

    pub fn is_none(&self, position: usize) -> bool {
        self.literal(position) == Some(&Value::None)
    }

    pub fn tensor(&self, position: usize) -> Option<&Tensor> {
        self.emitter.graph.tensor(self.id(position)?)
    }

    pub fn form(&self, position: usize) -> Option<Form> {
        self.forms.get(&self.id(position)?).cloned()
    }

    pub fn operand(&mut self, position: usize) -> Option<Operand> {
        self.form(position)?.operand(self.emitter)
    }

    /// For an operation that has no int16 form.
    pub fn int8_operand(&mut self, position: usize) -> Option<Operand> {
        self.operand(position).filter(|it| !it.grid.is_int16())
    }

    /// Some of the call's arguments, with another value for each tensor, those in lists included.
    pub fn substituted(
        &mut self,
        arguments: &[ValueId],
        substitute: impl Fn(&mut Self, ValueId) -> Option<ValueId>,
    ) -> Option<Vec<ValueId>> {
        let replace = |node: &mut Self, id: ValueId| match node.emitter.graph.literal(id) {
            _ if node.emitter.graph.tensor(id).is_some() => substitute(node, id),
            literal => literal.map(|_| id),
        };
        let argument = |&id: &ValueId| {
            let mut list = self.emitter.graph.value(id).clone();
            let (Value::IntList(ids) | Value::TensorList(ids) | Value::OptionalTensorList(ids)) =
                &mut list
            else {
                return replace(self, id);
            };
            *ids = ids.iter().map(|&id| replace(self, id)).collect::<Option<_>>()?;
            Some(self.emitter.graph.method.add(list))
        };
        arguments.iter().map(argument).collect()
    }

    /// A constant tensor, or a scalar as a tensor without dimensions.
    pub fn constant(&self, position: usize) -> Option<Constant> {
        let scalar = |number: f64| Constant::of(&Tensor::of(&[], &[number]));
        match (self.form(position), self.literal(position)) {
            (Some(Form::Constant(constant)), _) => Some(constant),
            (_, Some(&Value::Int(number))) => scalar(number as f64),
            (_, Some(&Value::Double(bits))) => scalar(f64::from_bits(bits)),
            (_, Some(&Value::Bool(truth))) => scalar(truth.into()),
            _ => None,
        }
    }

    /// A scalar, or a constant whose elements are all the same.
    pub fn number(&self, position: usize) -> Option<f64> {
        let budget = &self.emitter.graph.budget;
        self.constant(position)?.uniform(budget)?.numbers(budget)?.pop()
    }

    /// The `count` elements of a constant; or `default` for each, if the argument is `None`.
    pub fn numbers_or(&self, position: usize, count: usize, default: f64) -> Option<Vec<f64>> {
        self.emitter.graph.budget.spend(count as u64)?;
        if self.is_none(position) {
            return Some(vec![default; count]);
        }
        self.constant(position)?.numbers(&self.emitter.graph.budget).filter(|it| it.len() == count)
    }

    pub fn int(&self, position: usize) -> Option<i64> {
        self.emitter.graph.int(self.id(position)?)
    }

    pub fn bool(&self, position: usize) -> Option<bool> {
        Some(self.number(position)? != 0.0)
    }

    pub fn ints(&self, position: usize) -> Option<Vec<i64>> {
        self.emitter.graph.ints(self.id(position)?)
    }

    /// `count` sizes, for all of which a single one may stand.
    pub fn sizes_at(&self, position: usize, count: usize) -> Option<Vec<usize>> {
        let items = self.ints(position).filter(|it| it.len() == count || it.len() == 1)?;
        let size = |&item: &i64| u16::try_from(item).ok().map(usize::from);
        items.iter().cycle().take(count).map(size).collect()
    }

    /// A dimension of a tensor of this `rank`.
    pub fn dim(&self, position: usize, rank: usize) -> Option<usize> {
        resolve_dim(self.int(position)?, rank).ok().filter(|&dim| dim < rank)
    }

    /// Several dimensions, none twice.
    pub fn dims(&self, position: usize, rank: usize) -> Option<Vec<usize>> {
        let dim = |dim| resolve_dim(dim, rank).ok().filter(|&dim| dim < rank);
        let dims: Vec<usize> = self.ints(position)?.into_iter().map(dim).collect::<Option<_>>()?;
        (1..dims.len()).all(|at| !dims[..at].contains(&dims[at])).then_some(dims)
    }
}
