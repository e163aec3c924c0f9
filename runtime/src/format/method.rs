//! One method of a program: ExecuTorch's execution plan.

use core::fmt;

use super::flatbuffer::{Table, Tables};
use super::{Entry, Instruction, Long, Payload, TensorEntry, Values, text};
use crate::error::KindResult as Result;
use crate::{ErrorKind, ValueInfo};

const NAME: usize = 0;
const CONTAINER: usize = 1;
const VALUES: usize = 2;
const INPUTS: usize = 3;
const OUTPUTS: usize = 4;
const CHAINS: usize = 5;
const OPERATORS: usize = 6;
const DELEGATES: usize = 7;
const BANK_SIZES: usize = 8;
const CHAIN_INSTRUCTIONS: usize = 2;
const OPERATOR_NAME: usize = 0;
const OPERATOR_OVERLOAD: usize = 1;

/// An operator's name as a program spells it. It displays as `aten::add.out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperatorName<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) overload: &'a [u8],
}

impl OperatorName<'_> {
    /// Whether this is the operator that displays as `full_name`.
    pub fn is(&self, full_name: &str) -> bool {
        match full_name.as_bytes().split_at_checked(self.name.len()) {
            Some((name, [])) => self.overload.is_empty() && name == self.name,
            Some((name, [b'.', overload @ ..])) => overload == self.overload && name == self.name,
            _ => false,
        }
    }
}

/// What a program says of one method.
#[derive(Clone, Copy)]
pub struct MethodInfo<'a> {
    pub(crate) index: usize,
    table: Table<'a>,
    pub(crate) values: Values<'a>,
    instructions: Tables<'a>,
}

impl<'a> MethodInfo<'a> {
    #[inline(always)]
    pub(super) fn new(list: &Tables<'a>, index: u32) -> Self {
        let table = list.at(index);
        let instructions = table.tables(CHAINS).at(0).tables(CHAIN_INSTRUCTIONS);
        Self { index: index as usize, table, values: Values(table.tables(VALUES)), instructions }
    }

    /// The exporter writes one, and only the first is read.
    pub(crate) fn chain_count(&self) -> u32 {
        self.table.count(CHAINS)
    }

    /// The method's name.
    pub fn name(&self) -> &'a str {
        text(self.name_bytes())
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = ValueInfo<'a>> + use<'a> {
        self.ports(self.input_values())
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = ValueInfo<'a>> + use<'a> {
        self.ports(self.output_values())
    }

    fn ports(&self, indices: &'a [u32]) -> impl ExactSizeIterator<Item = ValueInfo<'a>> + use<'a> {
        let method = *self;
        indices.iter().map(move |&index| match method.values.get(index) {
            Ok(Entry::Scalar(scalar)) => ValueInfo::Scalar(scalar),
            Ok(Entry::String(text)) => ValueInfo::String(text),
            Ok(Entry::Tensor(tensor)) => ValueInfo::Tensor {
                info: tensor.info,
                dynamic: tensor.dynamic,
                unplanned: tensor.is_unplanned(),
            },
            _ => ValueInfo::None,
        })
    }

    /// The operators that the method names.
    pub fn operators(&self) -> impl Iterator<Item = OperatorName<'a>> + use<'a> {
        let method = *self;
        (0..).map_while(move |index| method.operator(index).ok())
    }

    /// The backend of each part of the method that was lowered to one.
    pub fn backends(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let method = *self;
        (0..).map_while(move |index| Some(method.delegate(index).ok()?.backend()))
    }

    /// Bytes that the memory plan asks for, over all banks.
    pub fn planned_bytes(&self) -> usize {
        let sizes = self.bank_sizes().iter();
        sizes.fold(0, |total, size| total.saturating_add(size.size().unwrap_or(0)))
    }

    /// The number of instructions.
    pub fn instruction_count(&self) -> u32 {
        self.instructions.len()
    }
}

/// The plan itself, for the compiler and the tools.
#[doc(hidden)]
impl<'a> MethodInfo<'a> {
    pub fn name_bytes(&self) -> &'a [u8] {
        self.table.bytes(NAME)
    }

    /// The encoded nesting of the inputs and of the outputs in Python.
    pub fn containers(&self) -> [&'a [u8]; 2] {
        let table = self.table.table(CONTAINER);
        [table.bytes(0), table.bytes(1)]
    }

    pub fn values(&self) -> &Values<'a> {
        &self.values
    }

    pub fn tensor(&self, index: u32) -> Result<TensorEntry<'a>> {
        self.values.tensor(index)
    }

    pub fn input_values(&self) -> &'a [u32] {
        self.table.words(INPUTS)
    }

    pub fn output_values(&self) -> &'a [u32] {
        self.table.words(OUTPUTS)
    }

    #[cfg_attr(not(all(feature = "full", target_os = "none")), inline(always))]
    pub fn instruction(&self, index: u32) -> Result<Instruction<'a>> {
        Instruction::new(&self.instructions, index)
    }

    /// Takes planned scratch off a call's arguments, which then end with the call's result. It
    /// stands in for the return value, so it is a tensor after the output that repeats no argument.
    pub fn split_scratch(&self, args: &'a [u32]) -> (&'a [u32], Option<u32>) {
        let is_tensor = |&value: &u32| self.tensor(value).is_ok();
        match args.split_last() {
            Some((last, own @ [.., out]))
                if is_tensor(out) && is_tensor(last) && !own.contains(last) =>
            {
                (own, Some(*last))
            }
            _ => (args, None),
        }
    }

    pub fn operator_count(&self) -> u32 {
        self.table.count(OPERATORS)
    }

    pub fn operator(&self, index: u32) -> Result<OperatorName<'a>> {
        let table = self.table.tables(OPERATORS).get(index).ok_or(ErrorKind::BadIndex)?;
        Ok(OperatorName {
            name: table.bytes(OPERATOR_NAME),
            overload: table.bytes(OPERATOR_OVERLOAD),
        })
    }

    /// Whether instruction `index` only copies state onto itself. The optimizer leaves such calls to say which tensors
    /// are state, and nothing needs to run them.
    #[doc(hidden)]
    pub fn is_idle(&self, index: u32) -> bool {
        let Ok(Instruction::Kernel { operator, args: &[state, update, ..] }) =
            self.instruction(index)
        else {
            return false;
        };
        self.operator(operator).is_ok_and(|name| name.is("aten::copy_"))
            && matches!((self.tensor(state), self.tensor(update)), (Ok(state), Ok(update))
                if state.allocation.is_some() && state.allocation == update.allocation && !state.dynamic && !update.dynamic && state.info == update.info)
    }

    /// The instructions that the interpreter runs: all but the [idle](Self::is_idle) ones at the end.
    #[doc(hidden)]
    pub fn busy_count(&self) -> u32 {
        let count = self.instruction_count();
        (1..count).rfind(|&index| !self.is_idle(index)).map_or(count.min(1), |last| last + 1)
    }

    /// A delegate's name and compile specs; [`Program::payload`](super::Program::payload) adds its bytes.
    pub fn delegate(&self, index: u32) -> Result<Payload<'a>> {
        Payload::new(&self.table.tables(DELEGATES), index)
    }

    /// The size of each bank, from memory id 1 on.
    pub fn bank_sizes(&self) -> &'a [Long] {
        self.table.longs(BANK_SIZES).get(1..).unwrap_or_default()
    }
}

impl fmt::Debug for MethodInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MethodInfo({:?}, {} instructions)", self.name(), self.instruction_count())
    }
}
