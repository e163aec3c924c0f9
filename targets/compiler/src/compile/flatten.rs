//! Resolves all that the interpreter looks up as it runs: operators, arguments, views and places.

use rushlight::compiled::tables::{MAX_BANK_BYTES, MAX_INPUTS, Span};
use rushlight::format::{Entry, Instruction, Tag, Values};
use rushlight::limits::ALIGNMENT;
use rushlight::ops::{self, Kind, Operator};
use rushlight::tensor::Scalar;
use rushlight::{MethodInfo, Program, TensorInfo};
use rushlight_kernels::chain::Chain;

use super::state::Access;
use super::steps;

/// Why a program needs the interpreter.
pub type Reason = String;

/// Where a tensor's elements are.
#[derive(Clone, Copy)]
pub enum Home<'a> {
    Ram(Span),
    Constant(&'a [u8]),
    Nowhere,
}

/// An argument, as it is at the time of its call.
pub enum Operand<'a> {
    Tensor(TensorInfo<'a>, Home<'a>),
    /// A list of ints or of tensors, some of which may be absent.
    List(Tag, Vec<Option<Operand<'a>>>),
    /// Any other value, with its bytes.
    Literal(Tag, Vec<u8>),
}

pub struct Call<'a> {
    pub instruction: u32,
    pub operator: &'static Operator,
    pub arguments: Vec<Operand<'a>>,
    pub first_output: usize,
    /// The tensors that it writes.
    pub outputs: Vec<Operand<'a>>,
    pub scratch: Span,
}

pub enum Item<'a> {
    Chain(Chain<'a>),
    Call(Call<'a>),
}

/// A method without anything left to look up.
#[derive(Default)]
pub struct Flat<'a> {
    pub inputs: Vec<Home<'a>>,
    pub items: Vec<Item<'a>>,
    pub outputs: Vec<Home<'a>>,
    /// The tensors that start with a value.
    pub initial: Vec<(Span, &'a [u8])>,
    /// Every access to RAM, in order.
    pub accesses: Vec<(Span, Access)>,
    pub bank_sizes: Vec<usize>,
}

pub struct Flattener<'a, 'c> {
    program: Program<'a>,
    method: MethodInfo<'a>,
    custom: &'c [Operator],
    /// The scratch of the calls that have less of their own.
    spare: Span,
    /// Each tensor's, by its value's index.
    homes: Vec<Home<'a>>,
    flat: Flat<'a>,
}

fn text(cause: rushlight::ErrorKind) -> Reason {
    cause.message().into()
}

impl<'a, 'c> Flattener<'a, 'c> {
    /// `method` is verified, and its calls share so many bytes of `spare` scratch.
    pub fn run(
        program: &Program<'a>,
        method: MethodInfo<'a>,
        custom: &'c [Operator],
        spare: usize,
    ) -> Result<Flat<'a>, Reason> {
        let sizes = method.bank_sizes().iter().map(|size| size.size().map_err(text));
        let mut bank_sizes: Vec<usize> = sizes.collect::<Result<_, _>>()?;
        bank_sizes.resize(bank_sizes.len().max(1), 0);
        let flat = Flat { bank_sizes, ..Flat::default() };
        let mut it = Self {
            program: *program,
            method,
            custom,
            spare: Span::default(),
            homes: Vec::new(),
            flat,
        };
        it.spare = it.allocate(spare)?;
        for index in 0..method.values().count() {
            let home = it.first_home(index)?;
            it.homes.push(home);
        }
        if method.input_values().len() > MAX_INPUTS {
            return Err(format!("it has more than {MAX_INPUTS} inputs"));
        }
        it.flat.inputs = it.ports(method.input_values(), Access::Write)?;
        for index in 0..method.instruction_count() {
            match method.instruction(index).map_err(text)? {
                Instruction::Kernel { operator, args } => it.kernel(index, operator, args)?,
                Instruction::Free { .. } => {}
                _ => return Err("it has control flow".into()),
            }
        }
        it.flat.outputs = it.ports(method.output_values(), Access::Read)?;
        Ok(it.flat)
    }

    /// New bytes at the end of the first bank.
    fn allocate(&mut self, len: usize) -> Result<Span, Reason> {
        let offset = self.flat.bank_sizes[0].next_multiple_of(ALIGNMENT);
        self.flat.bank_sizes[0] = offset + len;
        if self.flat.bank_sizes.iter().any(|&size| size >= MAX_BANK_BYTES) {
            return Err(format!("it needs a bank of {MAX_BANK_BYTES} bytes or more"));
        }
        Ok(Span { bank: 0, offset: offset as u32, len: len as u32 })
    }

    /// Where the file puts value `index`.
    fn first_home(&mut self, index: u32) -> Result<Home<'a>, Reason> {
        let Ok(tensor) = self.method.tensor(index) else { return Ok(Home::Nowhere) };
        let (len, data) =
            (tensor.info.byte_len(), self.program.tensor_data(&tensor).map_err(text)?);
        Ok(match (tensor.allocation, data) {
            _ if tensor.dynamic => return Err("a tensor's shape changes".into()),
            _ if len == 0 => Home::Ram(Span::default()),
            (Some(place), _) => {
                let span =
                    Span { bank: place.memory_id - 1, offset: place.offset, len: len as u32 };
                self.flat.initial.extend(data.map(|data| (span, data)));
                self.flat.accesses.extend(data.map(|_| (span, Access::Read)));
                Home::Ram(span)
            }
            (None, Some(data)) => Home::Constant(data),
            // State that the exporter was told not to plan.
            (None, None) if !tensor.name().is_empty() => Home::Ram(self.allocate(len)?),
            (None, None) => Home::Nowhere,
        })
    }

    /// Notes an access to tensor `index`. An unplanned one gets its bytes as it is first written.
    fn access(&mut self, index: u32, access: Access) -> Result<(TensorInfo<'a>, Home<'a>), Reason> {
        let tensor = self.method.tensor(index);
        let info = tensor.or(Err("an input or an output is not a tensor"))?.info;
        let mut home = self.homes[index as usize];
        if let (Home::Nowhere, Access::Write) = (home, access) {
            home = Home::Ram(self.allocate(info.byte_len())?);
            self.homes[index as usize] = home;
        }
        match home {
            Home::Ram(span) => self.flat.accesses.push((span, access)),
            Home::Constant(_) if access == Access::Read => {}
            _ => return Err("a tensor has no place in RAM".into()),
        }
        Ok((info, home))
    }

    fn ports(&mut self, values: &[u32], access: Access) -> Result<Vec<Home<'a>>, Reason> {
        values.iter().map(|&index| Ok(self.access(index, access)?.1)).collect()
    }

    /// The items of a list of tensors, or else the value itself.
    fn members(&self, index: u32) -> Vec<u32> {
        self.method.values().tensor_list(index).map_or(vec![index], <[u32]>::to_vec)
    }

    fn kernel(&mut self, instruction: u32, operator: u32, args: &'a [u32]) -> Result<(), Reason> {
        let name = self.method.operator(operator).map_err(text)?;
        let is_own = self.custom.iter().any(|it| name.is(it.name()));
        let found = ops::all().iter().find(|it| !is_own && name.is(it.name()));
        let operator = found.ok_or("it calls an operator of the firmware's own")?;
        let (own, outputs) = operator.split(args).map_err(text)?;
        let written = own[outputs.clone()].iter().flat_map(|&index| self.members(index));
        let written: Vec<u32> = written.collect();
        match operator.output_kind() {
            Kind::ScalarOut => return Err("it computes with sizes or scalars".into()),
            Kind::View => return self.view(own[0], written[0]),
            _ if operator.name() == ops::chain::NAME => {
                let chain = ops::chain::read(&self.program, &self.method, own).map_err(text)?;
                self.ports(&self.members(own[2]), Access::Read)?;
                self.flat.accesses.extend(steps::extents(&chain).map(|it| (it, Access::Extent)));
                self.ports(&written, Access::Write)?;
                self.flat.items.push(Item::Chain(chain));
                return Ok(());
            }
            _ => {}
        }

        let kinds = (0..own.len()).map(|position| match outputs.contains(&position) {
            true => operator.output_kind(),
            false => operator.kinds()[position],
        });
        let kinds: Vec<Kind> = kinds.collect();
        let is_read = |kind: &Kind| !matches!(kind, Kind::Unused | Kind::Out | Kind::Outs);
        for (&index, _) in own.iter().zip(&kinds).filter(|(_, kind)| is_read(kind)) {
            let mut tensors = self.members(index);
            tensors.retain(|&it| self.method.tensor(it).is_ok());
            self.ports(&tensors, Access::Read)?;
        }
        let mut results = Vec::new();
        for &index in &written {
            let (info, home) = self.access(index, Access::Write)?;
            results.push(Operand::Tensor(info, home));
        }
        if self.method.is_idle(instruction) {
            return Ok(());
        }
        let arguments = own.iter().zip(&kinds).map(|(&it, &kind)| self.operand(it, kind));
        let arguments = arguments.collect::<Result<_, _>>()?;
        let stand_in = args.get(own.len()).filter(|&it| Some(it) != own.get(outputs.start));
        let scratch = match stand_in.map(|&index| self.homes.get(index as usize)) {
            Some(Some(&Home::Ram(planned)))
                if planned.len > self.spare.len && planned.offset % ALIGNMENT as u32 == 0 =>
            {
                planned
            }
            _ => self.spare,
        };
        self.flat.accesses.push((scratch, Access::Extent));
        let first_output = outputs.start;
        let call =
            Call { instruction, operator, arguments, first_output, outputs: results, scratch };
        self.flat.items.push(Item::Call(call));
        Ok(())
    }

    /// From here on, `view` has the bytes of `base`.
    fn view(&mut self, base: u32, view: u32) -> Result<(), Reason> {
        let [from, to] = [base, view].map(|index| self.method.tensor(index).map(|it| it.info));
        let (from, to) = (from.map_err(text)?, to.map_err(text)?);
        let is_in_order = from.is_contiguous() || !to.is_contiguous();
        if (from.dtype(), from.numel()) != (to.dtype(), to.numel()) || !is_in_order {
            return Err("a view does not fit its base".into());
        }
        self.homes[view as usize] = self.homes[base as usize];
        Ok(())
    }

    fn operand(&self, index: u32, kind: Kind) -> Result<Operand<'a>, Reason> {
        let (values, tag) = (self.method.values(), self.method.values().tag(index));
        let list = |items: &mut dyn Iterator<Item = u32>| {
            let item = |it| (it != Values::ABSENT).then(|| self.operand(it, kind)).transpose();
            Ok(Operand::List(tag, items.map(item).collect::<Result<_, Reason>>()?))
        };
        let bytes = match values.get(index).map_err(text)? {
            // A constant that is never read takes no flash.
            Entry::Tensor(it) if kind == Kind::Unused => {
                return Ok(Operand::Tensor(it.info, Home::Nowhere));
            }
            Entry::Tensor(it) => return Ok(Operand::Tensor(it.info, self.homes[index as usize])),
            Entry::IntList(items) => return list(&mut items.iter().map(|item| item.index())),
            Entry::TensorList(items) | Entry::OptionalTensorList(items) => {
                return list(&mut items.iter().copied());
            }
            Entry::Scalar(Scalar::Float(number)) => number.to_le_bytes().into(),
            Entry::Scalar(number) => number.to::<i64>().to_le_bytes().into(),
            Entry::None => Vec::new(),
            _ => values.items(index, Tag::ALL).map_err(text)?.into(),
        };
        Ok(Operand::Literal(tag, bytes))
    }
}
