//! The calls of a compiled model, for a program that needs the interpreter.

use core::ops::Range;

use rushlight_kernels::tensor::{DType, Scalar};

use super::Memory;
use super::lent::{self, Lent};
use crate::method::Parked;
use crate::ops::Operator;
use crate::{
    ErrorKind, Loader, Method, Place, Program, Result, Step, TensorInfo, TensorRef, Value,
};

/// All of an interpreted model that lies in flash.
pub struct Source {
    /// The program.
    pub bytes: &'static [u8],
    /// Its external weights, or nothing.
    pub data: &'static [u8],
    /// Parses those.
    pub program: fn(&Self) -> Result<Program<'static>>,
    /// The built-in operators that it calls.
    pub operators: &'static [Operator],
    /// The bytes of each bank. The last is the arena.
    pub bank_sizes: &'static [u32],
}

/// Its first variant is all zeros, which an `Option`'s need not be.
#[repr(u8)]
#[allow(clippy::large_enum_variant, reason = "there is no heap")]
enum Load {
    Pending = 0,
    Done(Parked),
}

/// It loads its program at the first call. The functions are those of [`Compiled`](super::Compiled).
pub struct Interpreted<M, const B: usize> {
    load: Load,
    custom: Option<&'static [Operator]>,
    random: u64,
    /// The method whose inputs were set last, and those of them that the caller fills in place.
    lent: (usize, Lent),
    /// Whether no execution has started since.
    is_filling: bool,
    memory: M,
}

/// An output with each slice as its addresses, so that it outlives the method that gave it.
enum Found {
    Tensor(DType, [Range<usize>; 3]),
    String(Range<usize>),
    Other(Option<Scalar>),
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

impl Found {
    fn of(value: Value<'_>) -> Self {
        match value {
            Value::Tensor(TensorRef { info, bytes }) => {
                let parts = [bytemuck::must_cast_slice(info.sizes), info.dim_order, bytes];
                Self::Tensor(info.dtype, parts.map(addresses))
            }
            Value::String(text) => Self::String(addresses(text)),
            Value::Scalar(scalar) => Self::Other(Some(scalar)),
            Value::None => Self::Other(None),
        }
    }

    /// The value again, from the memories that it may lie in.
    fn value<'m>(&self, homes: impl Iterator<Item = &'m [u8]> + Clone) -> Option<Value<'m>> {
        let find = |at: &Range<usize>| match at.len() {
            0 => Some(bytemuck::must_cast_slice::<u64, u8>(&[])),
            len => homes.clone().find_map(|home| {
                home.get(at.start.wrapping_sub(home.as_ptr().addr())..)?.get(..len)
            }),
        };
        Some(match self {
            Self::Tensor(dtype, [sizes, dim_order, bytes]) => {
                let sizes = bytemuck::try_cast_slice(find(sizes)?).ok()?;
                let info = TensorInfo { dtype: *dtype, sizes, dim_order: find(dim_order)? };
                Value::Tensor(TensorRef { info, bytes: find(bytes)? })
            }
            Self::String(text) => Value::String(find(text)?),
            Self::Other(scalar) => scalar.map_or(Value::None, Value::Scalar),
        })
    }
}

#[allow(missing_docs)]
impl<M: Memory<B>, const B: usize> Interpreted<M, B> {
    pub const fn new(memory: M) -> Self {
        Self {
            load: Load::Pending,
            custom: None,
            random: 0,
            lent: (0, Lent::NONE),
            is_filling: false,
            memory,
        }
    }

    /// Has the next call load the program again, with these operators of the firmware's own.
    pub fn set_operators(&mut self, custom: &'static [Operator]) {
        (self.load, self.custom) = (Load::Pending, Some(custom));
        self.is_filling = false;
    }

    fn with<T>(
        &mut self,
        source: &Source,
        method: usize,
        then: impl FnOnce(&mut Method<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        // Another method takes the memory that the inputs lie in.
        self.is_filling &= self.lent.0 == method;
        if let Load::Pending = self.load {
            self.load(source)?;
        }
        self.resume(source, method, then)
    }

    // This and the next have large frames, which must not lie on the stack together.
    #[inline(never)]
    fn load(&mut self, source: &Source) -> Result<()> {
        let loader = Loader::new((source.program)(source)?, source.operators);
        let loader = loader.custom_operators(self.custom.unwrap_or_default());
        self.load = Load::Done(Parked::load(loader, &mut self.memory.banks(source.bank_sizes))?);
        Ok(())
    }

    #[inline(never)]
    fn resume<T>(
        &mut self,
        source: &Source,
        method: usize,
        then: impl FnOnce(&mut Method<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let Load::Done(parked) = &mut self.load else { return Err(ErrorKind::NoStorage.into()) };
        parked.resume(&mut self.memory.banks(source.bank_sizes), &mut self.random, method, then)
    }

    /// The bytes of an input, which then counts as set, and the inputs that are lent so far.
    fn take_input(
        &mut self,
        source: &Source,
        method: usize,
        index: usize,
    ) -> Result<(&mut [u8], &mut Lent)> {
        let at =
            self.with(source, method, |it| it.input_bytes_mut(index).map(|it| addresses(it)))?;
        if !self.is_filling {
            (self.lent, self.is_filling) = ((method, Lent::NONE), true);
        }
        let bytes = self.memory.banks(source.bank_sizes).into_iter().find_map(|bank| {
            let start = if at.is_empty() { 0 } else { at.start.wrapping_sub(bank.as_ptr().addr()) };
            bank.get_mut(start..)?.get_mut(..at.len())
        });
        Ok((bytes.ok_or(ErrorKind::NoStorage)?, &mut self.lent.1))
    }

    pub fn input(&mut self, source: &Source, method: usize, index: usize) -> Result<&mut [u8]> {
        let (bytes, lent) = self.take_input(source, method, index)?;
        lent.remove(index);
        Ok(bytes)
    }

    pub fn lend(&mut self, source: &Source, method: usize, index: usize) -> Result<&mut [u8]> {
        let (bytes, lent) = self.take_input(source, method, index)?;
        lent.add(index, bytes);
        Ok(bytes)
    }

    /// The outputs are lost.
    pub fn lend_again(&mut self, source: &Source) -> Result<()> {
        let (method, mut lent) = self.lent;
        lent.try_for_each(|index| {
            let len = self.with(source, method, |it| Ok(it.input_info(index)?.byte_len()))?;
            if len >= lent::SHORTEST { self.lend(source, method, index).map(drop) } else { Ok(()) }
        })
    }

    /// Sets an input that is not a tensor of a fixed shape.
    pub fn set(&mut self, source: &Source, method: usize, index: usize, to: Value) -> Result<()> {
        self.with(source, method, |method| method.set_value(index, to))
    }

    /// Calls `then` to take an execution further. Before its start, the lent inputs must be filled.
    fn advance<T>(
        &mut self,
        source: &Source,
        method: usize,
        then: impl FnOnce(&mut Method<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let unchecked =
            if self.is_filling && self.lent.0 == method { self.lent.1 } else { Lent::NONE };
        let mut is_filling = true;
        let result = self.with(source, method, |it| {
            for index in unchecked {
                if lent::is_unfilled(it.input_bytes_mut(index)?) {
                    return Err(ErrorKind::InputNotFilled.at(method, Place::Input(index as u32)));
                }
            }
            let result = then(it);
            // These two refuse to start, and leave the inputs as they are.
            let refusals = [ErrorKind::InputNotSet, ErrorKind::StateSpoiled];
            is_filling = result.as_ref().is_err_and(|error| refusals.contains(&error.kind()));
            result
        });
        self.is_filling &= is_filling;
        result
    }

    pub fn step(&mut self, source: &Source, method: usize) -> Result<Step> {
        self.advance(source, method, |method| method.step())
    }

    pub fn run(&mut self, source: &Source, method: usize) -> Result<()> {
        self.advance(source, method, |method| method.execute().map(drop))
    }

    /// Calls `visit` with the number and the bytes of each tensor output.
    pub fn visit_outputs(
        &mut self,
        source: &Source,
        method: usize,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.with(source, method, |method| {
            let outputs = method.outputs()?;
            for index in 0..outputs.len() {
                if let Value::Tensor(tensor) = outputs.value(index)? {
                    visit(index, tensor.bytes());
                }
            }
            Ok(())
        })
    }

    pub fn outputs<const N: usize>(
        &mut self,
        source: &Source,
        method: usize,
    ) -> Result<[Value<'_>; N]> {
        let mut found = [const { Found::Other(None) }; N];
        self.with(source, method, |method| {
            let outputs = method.outputs()?;
            (0..)
                .zip(&mut found)
                .try_for_each(|(at, it)| outputs.value(at).map(|v| *it = Found::of(v)))
        })?;
        let banks = self.memory.banks(source.bank_sizes).map(|bank| &*bank);
        let (homes, mut values) =
            (banks.into_iter().chain([source.bytes, source.data]), [Value::None; N]);
        for (value, found) in values.iter_mut().zip(&found) {
            *value = found.value(homes.clone()).ok_or(ErrorKind::NoStorage)?;
        }
        Ok(values)
    }

    pub fn reset(&mut self, source: &Source) -> Result<()> {
        self.is_filling = false;
        match &mut self.load {
            Load::Pending => Ok(()),
            Load::Done(parked) => parked.reset(&mut self.memory.banks(source.bank_sizes)),
        }
    }

    pub fn cancel(&mut self) {
        self.is_filling = false;
        if let Load::Done(parked) = &mut self.load {
            parked.cancel();
        }
    }

    pub fn seed(&mut self, seed: u64) {
        self.random = seed;
    }
}
