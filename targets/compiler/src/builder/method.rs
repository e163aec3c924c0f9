//! The values, instructions and test cases of one method.

use rushlight::format::notes::{LeastSize, TiedSize};

use crate::ir::{Call, Case, Datum, Delegate, Instruction, Method, Place, Tensor, Value, ValueId};

/// Something that can be passed to an operator.
///
/// | Rust | Value |
/// |---|---|
/// | [`ValueId`] | that value |
/// | `()`, `None` | None |
/// | `i64`, `f64`, `bool`, `&str` | Int, Double, Bool, String |
/// | [`Tensor`] | a constant if it has data; otherwise unplanned, unless it has a place |
/// | an array, slice or `Vec` of `i64`, `f64`, `bool` | IntList, DoubleList, BoolList |
/// | the same of `ValueId`, `Option<ValueId>` | TensorList, OptionalTensorList |
pub trait Argument {
    /// Adds the value to `method`, unless it is there already.
    fn add_to(&self, method: &mut MethodBuilder) -> ValueId;
}

/// Builds one method; [`ProgramBuilder::method`](super::ProgramBuilder::method) makes it.
#[derive(Clone, Debug)]
pub struct MethodBuilder {
    pub(crate) method: Method,
    cases: Vec<Case>,
    /// Tensors that get a place once all the given places are known.
    to_place: Vec<ValueId>,
    /// Views, each with its base and its offset in bytes from there.
    views: Vec<(ValueId, ValueId, u64)>,
    memory_sizes: Option<Vec<u64>>,
}

impl MethodBuilder {
    /// Memories with higher ids are not listed, which makes a tensor in one a fault of the file.
    const MAX_MEMORY_ID: u32 = 255;

    pub(crate) fn new(name: &str) -> Self {
        Self {
            method: Method { name: name.to_owned(), ..Method::default() },
            cases: Vec::new(),
            to_place: Vec::new(),
            views: Vec::new(),
            memory_sizes: None,
        }
    }

    /// Adds a value exactly as given: a scalar, a list, a constant, or an unplanned tensor.
    pub fn value(&mut self, value: impl Argument) -> ValueId {
        value.add_to(self)
    }

    /// Adds a planned tensor, in memory 1 unless it has a [place](Tensor::at).
    ///
    /// One that is read before it is written is state, and its data is its initial value.
    pub fn tensor(&mut self, tensor: Tensor) -> ValueId {
        let placed = tensor.place.is_some();
        let id = self.value(tensor);
        self.to_place.extend((!placed).then_some(id));
        id
    }

    /// Adds a tensor that lies `offset` bytes into the planned tensor `base`.
    pub fn view(&mut self, base: ValueId, offset: u64, tensor: Tensor) -> ValueId {
        let id = self.value(tensor);
        self.views.push((id, base, offset));
        id
    }

    /// Adds a list of Int values, which instructions may compute.
    pub fn int_list(&mut self, items: &[ValueId]) -> ValueId {
        self.method.add(Value::IntList(items.to_vec()))
    }

    /// Adds a planned tensor as the next input.
    pub fn input(&mut self, tensor: Tensor) -> ValueId {
        let id = self.tensor(tensor);
        self.input_value(id)
    }

    /// Makes any value the next input: a scalar, say, or an unplanned tensor.
    pub fn input_value(&mut self, value: impl Argument) -> ValueId {
        let id = self.value(value);
        self.method.inputs.push(id);
        id
    }

    /// Has dynamic input number `input` refuse a size below `size` along `dim`. The upper bound
    /// as `size` makes the dimension a fixed one.
    pub fn least_size(&mut self, input: u32, dim: u32, size: u32) {
        self.method.least_sizes.push(LeastSize { input, dim, size });
    }

    /// Ties the size of a dynamic input to those before it that have the same variable.
    pub fn tied_size(&mut self, tied: TiedSize) {
        self.method.tied_sizes.push(tied);
        self.method.tied_sizes.sort_by_key(|it| it.variable);
    }

    /// Makes a value the next output.
    pub fn output(&mut self, value: impl Argument) {
        let id = self.value(value);
        self.method.outputs.push(id);
    }

    /// Calls an operator such as `aten::add.out` into a new planned tensor, which it returns.
    ///
    /// `arguments` come in schema order, with defaults filled in and without `out`.
    pub fn compute(&mut self, operator: &str, arguments: &[&dyn Argument], out: Tensor) -> ValueId {
        let out = self.tensor(out);
        self.call(operator, arguments, &[out]);
        out
    }

    /// Calls an operator with `arguments`, then `outs`, then the return value as the exporter
    /// writes it: the one out again, or a list of them.
    pub fn call(&mut self, operator: &str, arguments: &[&dyn Argument], outs: &[ValueId]) {
        let mut arguments = self.add_all(arguments);
        arguments.extend(outs);
        arguments.push(if let [out] = outs { *out } else { self.value(outs) });
        self.push(Instruction::Kernel(Call::new(operator, arguments)));
    }

    /// Calls an operator with `arguments` and nothing else, as the primitives are called.
    pub fn call_exactly(&mut self, operator: &str, arguments: &[&dyn Argument]) {
        let arguments = self.add_all(arguments);
        self.push(Instruction::Kernel(Call::new(operator, arguments)));
    }

    /// Calls a backend, which is given `data` when the program loads.
    pub fn delegate(&mut self, backend: &str, data: &[u8], arguments: &[&dyn Argument]) {
        let (delegate, arguments) = (self.method.delegates.len(), self.add_all(arguments));
        self.method.delegates.push(Delegate { backend: backend.to_owned(), data: data.to_vec() });
        self.push(Instruction::Delegate { delegate, arguments });
    }

    /// Copies one value to another, as a branch does with its result.
    pub fn move_value(&mut self, from: ValueId, to: ValueId) {
        self.push(Instruction::Move { from, to });
    }

    /// Marks a tensor as no longer needed.
    pub fn free(&mut self, value: ValueId) {
        self.push(Instruction::Free(value));
    }

    /// The index that the next instruction gets.
    pub fn position(&self) -> usize {
        self.method.instructions.len()
    }

    /// Continues at instruction `target` if `condition` is false; returns the jump's own index.
    pub fn jump_unless(&mut self, condition: impl Argument, target: usize) -> usize {
        let condition = self.value(condition);
        self.push(Instruction::JumpFalse { condition, target });
        self.position() - 1
    }

    /// Points the jump at index `jump` to the next instruction. Any other instruction stays as is.
    pub fn land(&mut self, jump: usize) {
        let here = self.position();
        if let Some(Instruction::JumpFalse { target, .. }) = self.method.instructions.get_mut(jump)
        {
            *target = here;
        }
    }

    /// States the sizes of memories 1, 2, and so on, which otherwise just hold their tensors.
    pub fn memory_sizes(&mut self, sizes: &[u64]) {
        self.memory_sizes = Some([&[0], sizes].concat());
    }

    /// Adds a test case for [`build_bundle`](super::ProgramBuilder::build_bundle).
    pub fn case(&mut self, inputs: &[Datum], outputs: &[Datum]) {
        self.cases.push(Case { inputs: inputs.to_vec(), outputs: outputs.to_vec() });
    }

    fn add_all(&mut self, arguments: &[&dyn Argument]) -> Vec<ValueId> {
        arguments.iter().map(|argument| argument.add_to(self)).collect()
    }

    fn push(&mut self, instruction: Instruction) {
        self.method.instructions.push(instruction);
    }

    pub(super) fn suite(&self) -> Option<(String, Vec<Case>)> {
        (!self.cases.is_empty()).then(|| (self.method.name.clone(), self.cases.clone()))
    }

    /// The method with every place and memory size filled in.
    pub(crate) fn finish(&self) -> Method {
        let mut method = self.method.clone();
        let mut end = Self::extents(&method).get(1).copied().unwrap_or(0);
        for id in &self.to_place {
            if let Value::Tensor(tensor) = &mut method.values[id.index()] {
                let offset = end.checked_next_multiple_of(16).unwrap_or(end);
                tensor.place = Some(Place { memory: 1, offset });
                end = offset.saturating_add(tensor.checked_bytes().unwrap_or(0));
            }
        }
        for &(view, base, offset) in &self.views {
            if let Some(&Value::Tensor(Tensor { place: Some(base), .. })) =
                method.values.get(base.index())
                && let Value::Tensor(view) = &mut method.values[view.index()]
            {
                view.place = Some(Place { offset: base.offset.wrapping_add(offset), ..base });
            }
        }
        method.memories = self.memory_sizes.clone().unwrap_or_else(|| Self::extents(&method));
        method
    }

    /// Where the last placed tensor of each memory ends.
    fn extents(method: &Method) -> Vec<u64> {
        let mut extents = vec![0];
        for value in &method.values {
            if let Value::Tensor(tensor @ Tensor { place: Some(place), .. }) = value
                && (1..=Self::MAX_MEMORY_ID).contains(&place.memory)
            {
                let memory = place.memory as usize;
                extents.resize(extents.len().max(memory + 1), 0);
                let end = place.offset.saturating_add(tensor.checked_bytes().unwrap_or(0));
                extents[memory] = extents[memory].max(end);
            }
        }
        extents
    }
}
